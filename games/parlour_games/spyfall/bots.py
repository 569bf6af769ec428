"""Spyfall's rule-based bots: naive and strong.

All bots compute the same joint posterior over (spy, location) from public speech. A local conditions it on the true
location, and the spy on its own seat.
"""

from random import Random

import numpy as np

from parlour_games.bots import Reasoner
from parlour_games.bots.bot import get_ask_options, ranked
from parlour_games.bots.deals import Vector
from parlour_games.bots.phrases import Phrases
from parlour_games.engine import Ask, Event, Reply, Said, View
from parlour_games.spyfall.board import SpyfallBoard
from parlour_games.spyfall.cards import LOCATIONS
from parlour_games.spyfall.events import Accused, RoundBegan
from parlour_games.spyfall.hints import (
    NOUNS,
    TOPIC_OF,
    TOPICS,
    Topic,
    classify_question,
    compute_hint_likelihood,
    get_true_hint,
    parse_hints,
)
from parlour_games.spyfall.rules import ACCUSE, ACQUIT, CONVICT, GUESS, NO_ONE, PASS
from parlour_games.spyfall.speech import LINES

LOCATION_NAMES = list(LOCATIONS)
EVASION_LIKELIHOOD_RATIO = 1.3
"""Likelihood ratio of evading a question, for the spy relative to a local."""


class NaiveBot(Reasoner):
    """Chooses targets and topics at random, mentions items at the location, and weights accusations above hints. As
    the spy it answers for a random location, and guesses only after the last question."""

    board: SpyfallBoard
    accusation_threshold = 0.35
    """Spy probability required to accuse, as a fraction of the distance from the prior to 1."""
    hint_weight = 0.4
    """Weight of the hints' log-likelihood, relative to the players' stances."""

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self.prior_spy_probability = 1 / (len(self.seats) - 1)
        """Prior probability that a given other player is the spy."""
        self.reset_round()

    def reset_round(self) -> None:
        unused = [name not in self.board.previous_locations for name in LOCATION_NAMES]
        self.joint_posterior = np.outer(np.ones(len(self.seats)), unused) / len(self.seats) / sum(unused)
        """Joint probability of each spy (rows) and location (columns), given only public speech."""
        self.given_hints: set[tuple[str, str]] = set()
        self.asked_topics: list[Topic | None] = []
        self.answerers: list[str] = []
        self.log_likelihood[:] = 0
        self.stance_matrix[:] = 0

    def see(self, event: Event) -> None:
        super().see(event)
        match event:
            case RoundBegan():
                self.reset_round()
            case Said():
                self.observe_speech(event)
            case Accused() if event.accuser != self.me:
                self.stance_matrix[self.deals.index[event.accuser], self.deals.index[event.suspect]] = 1

    def observe_speech(self, speech: Said) -> None:
        """Update the joint posterior with the hints in `speech`. A local's hint depends on the true location; the
        spy's depends only on the earlier speeches."""
        row, exchange = self.deals.index[speech.seat], [part.words for part in self.board.exchange]
        hints = parse_hints(*exchange)
        if len(exchange) == 2:
            topic = classify_question(exchange[0])
            self.asked_topics.append(topic)
            self.answerers.append(speech.seat)
            if not hints or (topic and topic not in map(TOPIC_OF.get, hints)):
                self.joint_posterior[row] *= EVASION_LIKELIHOOD_RATIO
        for hint in [hint for hint in hints if (speech.seat, hint) not in self.given_hints]:
            self.given_hints.add((speech.seat, hint))
            likelihood = np.tile(compute_hint_likelihood(hint), (len(self.seats), 1))
            likelihood[row] = self.compute_location_posterior(speech.seat) @ compute_hint_likelihood(hint)
            self.joint_posterior *= likelihood
            self.joint_posterior /= self.joint_posterior.sum()
        spy_probabilities = (
            self.joint_posterior[:, LOCATION_NAMES.index(self.board.location)]
            if self.board.location
            else self.joint_posterior.sum(axis=1)
        )
        self.log_likelihood = self.hint_weight * np.log(spy_probabilities)

    def compute_location_posterior(self, spy: str) -> Vector:
        """Return the probability of each location, given that `spy` is the spy."""
        row = self.joint_posterior[self.deals.index[spy]]
        return row / row.sum()

    def get_location_probabilities(self) -> dict[str, float]:
        return dict(zip(LOCATION_NAMES, self.compute_location_posterior(self.me).round(6).tolist(), strict=True))

    def get_public_probabilities(self) -> dict[str, float]:
        """Return the spy probabilities to speak and act on. The spy uses those of a local who lacks the location."""
        return self.deals.odds(self.cover())

    def choose_suspect(self, rng: Random) -> str:
        return ranked((seat for seat in self.seats if seat != self.me), self.get_public_probabilities(), rng)[0]

    def choose_topic(self, rng: Random) -> Topic:
        return rng.choice([topic for topic in TOPICS if topic not in self.asked_topics] or TOPICS)

    def choose_assumed_location(self, topic: Topic | None, rng: Random) -> str:
        """Return the location that the spy assumes when answering."""
        return rng.choice(LOCATION_NAMES)

    def choose_mentioned_item(self, location: str, rng: Random) -> str | None:
        """Return an item at `location` to mention in the answer, or None."""
        return rng.choice(LOCATIONS[location].things) if not self.hidden and rng.random() < 0.4 else None

    def on_speak(self, ask: Ask, rng: Random) -> Reply:
        assert self.board.turn
        phrases = Phrases(LINES, [" ".join(speech.words for speech in self.board.round_speeches[-24:])], rng)
        odds = self.get_public_probabilities()
        suspect, *_, trusted = ranked((seat for seat in self.seats if seat != self.me), odds, rng)
        intent = suspect if odds[suspect] > self.prior_spy_probability + 0.15 else NO_ONE
        side_remark = phrases.say("suspect", who=suspect) if intent != NO_ONE and rng.random() < 0.4 else ""
        if self.board.exchange:
            parts = [*self.compose_answer(classify_question(self.board.exchange[0].words), phrases), side_remark]
        else:
            if odds[trusted] < self.prior_spy_probability / 3 and rng.random() < 0.2:
                side_remark = phrases.say("trust", who=trusted)
            question = phrases.say(f"ask {self.choose_topic(rng).neutral_hint}")
            parts = [side_remark, phrases.say("address", who=self.board.turn.target, question=question)]
        return Reply(" ".join(filter(None, parts)), intent=intent)

    def compose_answer(self, topic: Topic | None, phrases: Phrases) -> list[str]:
        """Return the sentences of an answer on `topic`. If `topic` is None or the bot withholds its answer, it gives
        the least informative hint instead."""
        location = self.board.location or self.choose_assumed_location(topic, phrases.rng)
        hint, item = topic and get_true_hint(location, topic), self.choose_mentioned_item(location, phrases.rng)
        if hint and not self.should_withhold(hint, phrases.rng):
            return [phrases.say(hint), phrases.say("thing", thing=item) if item else ""]
        traits = LOCATIONS[location].traits
        previous_hints = [hint for _, hint in self.given_hints]
        safety = {trait: self.compute_hint_probability(trait) - 0.15 * previous_hints.count(trait) for trait in traits}
        return [phrases.say("dodge" if topic else "puzzled"), phrases.say(ranked(traits, safety, phrases.rng)[0])]

    def should_withhold(self, hint: str, rng: Random) -> bool:
        return False

    def compute_hint_probability(self, hint: str) -> float:
        """Return the marginal probability of `hint` given public speech. A likelier hint tells the spy less."""
        return round(float(self.joint_posterior.sum(axis=0) @ compute_hint_likelihood(hint)), 6)

    def should_guess(self) -> bool:
        return self.board.remaining_question_count == 0

    def on_poll(self, ask: Ask, rng: Random) -> str:
        if GUESS in get_ask_options(ask) and self.should_guess():
            return GUESS
        prior = self.prior_spy_probability
        spy_probability = self.get_public_probabilities()[self.choose_suspect(rng)]
        is_confident = spy_probability > prior + self.accusation_threshold * (1 - prior)
        return ACCUSE if is_confident and ACCUSE in get_ask_options(ask) and rng.random() < 0.5 else PASS

    def on_accuse(self, ask: Ask, rng: Random) -> str:
        return self.choose_suspect(rng)

    def on_vote(self, ask: Ask, rng: Random) -> str:
        is_likely_spy = self.get_public_probabilities()[self.board.accused] > self.prior_spy_probability
        return CONVICT if self.hidden or is_likely_spy else ACQUIT

    def on_guess(self, ask: Ask, rng: Random) -> str:
        return ranked(LOCATION_NAMES, self.get_location_probabilities(), rng)[0]


class StrongBot(NaiveBot):
    """Questions its suspects on topics that a spy would get wrong, and gives specific hints only when suspected. As
    the spy it gives the likeliest answer, and guesses when it is confident or likely to be convicted."""

    credulity = 0.5
    accusation_threshold = 0.75
    hint_weight = 1.0

    def compute_own_suspicion(self) -> float:
        """Return the probability that this bot is the spy, as estimated from public speech by a local."""
        spy_given_location = self.joint_posterior[self.deals.index[self.me]] / np.maximum(
            self.joint_posterior.sum(axis=0), 1e-300
        )
        suspicion = spy_given_location[LOCATION_NAMES.index(self.board.location)] if self.board.location else None
        return round(
            float(self.compute_location_posterior(self.me) @ spy_given_location if suspicion is None else suspicion), 6
        )

    def on_target(self, ask: Ask, rng: Random) -> str:
        odds = self.get_public_probabilities()
        scores = {seat: odds[seat] - 0.15 * self.answerers.count(seat) for seat in get_ask_options(ask)}
        return ranked(get_ask_options(ask), scores, rng)[0]

    def choose_topic(self, rng: Random) -> Topic:
        """Return the topic to ask about. A local asks a suspect about an uncertain topic, and asks other players
        about the topic that is least informative to the spy."""
        assert self.board.turn
        is_testing_target = (
            self.hidden or self.get_public_probabilities()[self.board.turn.target] > 0.95 * self.prior_spy_probability
        )

        def compute_cost(topic: Topic) -> float:
            true_hints = [get_true_hint(self.board.location, topic)] if self.board.location else topic.traits
            certainty = max(map(self.compute_hint_probability, true_hints))
            repetition_penalty = self.asked_topics.count(topic) + (topic.neutral_hint in true_hints)
            return (certainty if is_testing_target else -certainty) + 0.3 * repetition_penalty + 0.2 * rng.random()

        return min(TOPICS, key=compute_cost)

    def should_withhold(self, hint: str, rng: Random) -> bool:
        """Return whether to withhold `hint`: one that nearly identifies the location or, for the spy, may be wrong."""
        location_weights = self.joint_posterior.sum(axis=0) * compute_hint_likelihood(hint)
        is_revealing = (
            round(location_weights.max() / location_weights.sum(), 6) > 0.35
            and self.compute_hint_probability(hint) < 0.55
        )
        is_risky = self.hidden and self.compute_hint_probability(hint) < 0.45
        return (is_revealing or is_risky) and self.compute_own_suspicion() < 0.5 and rng.random() < 0.6

    def choose_assumed_location(self, topic: Topic | None, rng: Random) -> str:
        odds = self.get_location_probabilities()
        if topic is None:
            return ranked(LOCATION_NAMES, odds, rng)[0]
        hint_probabilities = dict.fromkeys((*topic.traits, topic.neutral_hint), 0.0)
        for name, probability in odds.items():
            hint_probabilities[get_true_hint(name, topic)] += probability
        best_hint = ranked(hint_probabilities, hint_probabilities, rng)[0]
        return ranked((name for name in LOCATION_NAMES if get_true_hint(name, topic) == best_hint), odds, rng)[0]

    def choose_mentioned_item(self, location: str, rng: Random) -> str | None:
        if self.compute_own_suspicion() < 2 / len(self.seats) or rng.random() < 0.4:
            return None
        return rng.choice([item for item in LOCATIONS[location].things if len(NOUNS[item]) > 2])

    def should_guess(self) -> bool:
        max_probability, suspicion = max(self.get_location_probabilities().values()), self.compute_own_suspicion()
        if self.board.remaining_question_count == 0:
            return max_probability > 0.7 - suspicion
        return max_probability > 0.9 or (suspicion > 0.7 and max_probability > 0.4)

    def on_vote(self, ask: Ask, rng: Random) -> str:
        odds = self.get_public_probabilities()
        is_top_suspect = odds[self.board.accused] >= 0.8 * max(odds.values())
        is_confident = self.board.time_up or odds[self.board.accused] > 0.55
        return CONVICT if self.hidden or (is_top_suspect and is_confident) else ACQUIT
