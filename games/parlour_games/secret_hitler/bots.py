"""Secret Hitler's rule-based bots: naive and strong."""

from collections.abc import Mapping
from random import Random

import numpy as np

from parlour_games.bots import Reasoner
from parlour_games.bots.bot import get_ask_options, ranked
from parlour_games.bots.deals import Vector
from parlour_games.engine import Ask, Event, Removed, Reply, Said, View, Voted
from parlour_games.secret_hitler import events
from parlour_games.secret_hitler.board import HitlerBoard, Session
from parlour_games.secret_hitler.events import DRAW, HAND, Cards, format_policy_counts
from parlour_games.secret_hitler.roles import EXECUTE, FASCIST, LIBERAL, PEEK, POLICIES_TO_WIN
from parlour_games.secret_hitler.rules import build_hand, remove_policy
from parlour_games.secret_hitler.session_model import compute_session_likelihood
from parlour_games.secret_hitler.speech import compose_speech

OPPOSITE_PARTY = {LIBERAL: FASCIST, FASCIST: LIBERAL}


class NaiveBot(Reasoner):
    """Attributes a policy to both members of its government and believes every claim. As a fascist it discards every
    liberal policy and supports its allies openly."""

    board: HitlerBoard

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self.passed_cards: Cards = ()
        """The cards that the bot last passed to a Chancellor."""
        self.recent_speech = ""
        """The speeches since the last nomination, used to avoid repeating a line."""

    def see(self, event: Event) -> None:
        super().see(event)
        if isinstance(event, events.Discarded):
            self.passed_cards = remove_policy(self.board.held[DRAW], event.policy)
        elif isinstance(event, Said | events.Nominated):
            self.recent_speech = f"{self.recent_speech} {event.words}" if isinstance(event, Said) else ""
        self.observe_event(event)

    def observe_event(self, event: Event) -> None:
        if isinstance(event, events.Enacted) and event.government:
            self.weigh((1.4 if event.policy == FASCIST else 0.7) ** self.deals.count_hidden(event.government))
        elif isinstance(event, events.ClaimedParty):
            self.weigh(np.where(self.deals.get_hidden_indicator(event.target) == (event.party == FASCIST), 2.0, 1.0))

    @property
    def side(self) -> str:
        return self.board.sides[self.me]

    @property
    def government(self) -> tuple[str, str]:
        return self.board.president, self.board.chancellor

    def is_ally(self, seat: str) -> bool:
        return self.hidden and self.board.sides.get(seat) == FASCIST

    def choose_likeliest_ally(self, ask: Ask, rng: Random) -> str:
        return ranked(get_ask_options(ask), self.odds(), rng)[0 if self.hidden else -1]

    def should_approve(self, rng: Random) -> bool:
        if self.hidden:
            return self.board.tracker == 2 or not self.board.sessions or any(map(self.is_ally, self.government))
        odds, prior = self.odds(), self.board.hidden_count / (len(self.seats) - 1)
        return self.board.tracker == 2 or all(odds[seat] < prior + 0.1 for seat in self.government)

    def choose_preferred_policy(self, rng: Random) -> str:
        """Return the policy type that the bot tries to enact."""
        return self.side

    def get_public_probabilities(self) -> dict[str, float]:
        """Return the fascist probability per seat that the bot's speech must be consistent with."""
        return self.deals.odds(self.cover()) if self.hidden else self.odds()

    def on_nominate(self, ask: Ask, rng: Random) -> str:
        return self.choose_likeliest_ally(ask, rng)

    def on_speak(self, ask: Ask, rng: Random) -> Reply:
        approve = self.should_approve(rng)
        words = compose_speech(self.board, self.get_public_probabilities(), approve, self.recent_speech, rng)
        return Reply(words, intent="approve" if approve else "reject")

    def on_vote(self, ask: Ask, rng: Random) -> str:
        return "approve" if self.should_approve(rng) else "reject"

    def on_discard(self, ask: Ask, rng: Random) -> str:
        return OPPOSITE_PARTY[self.choose_preferred_policy(rng)]

    def on_enact(self, ask: Ask, rng: Random) -> str:
        if self.side not in get_ask_options(ask):
            return get_ask_options(ask)[-1]
        preferred_policy = self.choose_preferred_policy(rng)
        return preferred_policy if preferred_policy in get_ask_options(ask) else self.side

    def on_veto(self, ask: Ask, rng: Random) -> str:
        return "refuse" if self.side in self.passed_cards else "accept"

    def on_claim_draw(self, ask: Ask, rng: Random) -> str:
        drawn = self.board.held[DRAW]
        discarded_liberal = self.passed_cards.count(LIBERAL) < min(drawn.count(LIBERAL), 2)
        return format_policy_counts(build_hand(3, drawn.count(LIBERAL) - discarded_liberal))

    def on_claim_hand(self, ask: Ask, rng: Random) -> str:
        hand = self.board.held[HAND]
        return format_policy_counts(build_hand(2, 0) if self.board.sessions[-1].result == FASCIST else hand)

    def on_claim_peek(self, ask: Ask, rng: Random) -> str:
        return format_policy_counts(self.board.held[PEEK])

    def on_claim_party(self, ask: Ask, rng: Random) -> str:
        party = self.board.sides[list(self.board.investigations)[-1]]
        return OPPOSITE_PARTY[party] if self.hidden else party

    def on_investigate(self, ask: Ask, rng: Random) -> str:
        return ranked(get_ask_options(ask), self.odds(), rng)[0]

    def on_special(self, ask: Ask, rng: Random) -> str:
        return self.choose_likeliest_ally(ask, rng)

    def on_execute(self, ask: Ask, rng: Random) -> str:
        return ranked(get_ask_options(ask), self.odds(), rng)[-1 if self.hidden else 0]


class StrongBot(NaiveBot):
    """Updates its posterior on each policy given the deck and the claims, and tracks who may be Hitler. As a fascist
    it votes as a liberal plausibly would until a vote can win the game. As Hitler it plays liberal policies in order
    to be elected later."""

    credulity = 0.2

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self.last_session_likelihood = np.ones(len(self.deals))
        """The likelihood already applied for the last session. Each new claim replaces it."""
        self.hitler_candidate_counts = self.board.count_possible_hitlers(self.deals)

    def observe_event(self, event: Event) -> None:
        is_fascist = self.deals.get_hidden_indicator
        match event:
            case events.Enacted(government=(_, _)) | events.VetoAnswered(accepted=True):
                self.last_session_likelihood = np.ones(len(self.deals))
                self.observe_session(self.board.sessions[-1])
            case events.ClaimedCards() if event.how != PEEK:
                self.observe_session(self.board.sessions[-1])
            case events.ClaimedParty():
                accusation_probability = np.where(
                    is_fascist(event.seat), 0.4 - 0.3 * is_fascist(event.target), 0.01 + 0.98 * is_fascist(event.target)
                )
                self.weigh(accusation_probability if event.party == FASCIST else 1 - accusation_probability)
            case events.PowerUsed() if event.power == EXECUTE:
                self.weigh(1 - 0.8 * is_fascist(event.president) * is_fascist(event.target))
            case events.Cleared() | Removed():
                previous_counts = self.hitler_candidate_counts
                self.hitler_candidate_counts = self.board.count_possible_hitlers(self.deals)
                self.weigh(self.hitler_candidate_counts / np.maximum(previous_counts, 1))
            case Voted() if self.board.sessions:
                dirty = self.deals.count_hidden(self.government) > 0
                for voter, ballot in event.ballots:
                    if voter not in self.government:
                        approval_probability = 0.5 + is_fascist(voter) * np.where(dirty, 0.05, -0.05)
                        self.weigh(approval_probability if ballot == "approve" else 1 - approval_probability)

    def observe_session(self, session: Session) -> None:
        sides = [self.deals.get_hidden_indicator(seat).astype(int) for seat in (session.president, session.chancellor)]
        likelihood = np.maximum(compute_session_likelihood(session)[sides[0], sides[1]], 1e-6)
        self.weigh(likelihood / self.last_session_likelihood)
        self.last_session_likelihood = likelihood

    def compute_hitler_probabilities(self, posterior: Vector) -> dict[str, float]:
        odds = self.deals.odds(posterior / np.maximum(self.hitler_candidate_counts, 1))
        return {seat: 0.0 if seat in self.board.not_hitler else odds[seat] for seat in self.seats}

    def compute_chancellor_risks(self) -> Mapping[str, float]:
        """Return the risk of electing each seat as Chancellor, as estimated by a liberal in this seat."""
        posterior = self.cover() if self.hidden else self.posterior()
        odds, hitler_odds = self.deals.odds(posterior), self.compute_hitler_probabilities(posterior)
        return {seat: odds[seat] + 2 * self.board.in_hitler_zone * hitler_odds[seat] for seat in self.seats}

    def get_public_probabilities(self) -> dict[str, float]:
        """Return the public fascist probabilities. A fascist biases them in favour of its side."""
        odds = super().get_public_probabilities()
        if not self.hidden or not self.board.sessions:
            return odds
        knows_all_sides = self.board.get_suspects_field() is None
        return {seat: odds[seat] + (-0.15 if self.is_ally(seat) else 0.15 * knows_all_sides) for seat in odds}

    def is_one_from_winning(self, policy: str) -> bool:
        return self.board.track[policy] == POLICIES_TO_WIN[policy] - 1

    def on_nominate(self, ask: Ask, rng: Random) -> str:
        risks = dict(self.compute_chancellor_risks())
        for seat in filter(self.is_ally, get_ask_options(ask)):
            is_decisive = (self.board.in_hitler_zone and seat == self.board.hitler) or any(
                map(self.is_one_from_winning, POLICIES_TO_WIN)
            )
            risks[seat] -= 0.7 if is_decisive else 0.1
        return ranked(get_ask_options(ask), risks, rng)[-1]

    def should_approve(self, rng: Random) -> bool:
        board = self.board
        president, chancellor = self.government
        if self.me == president or (self.hidden and board.in_hitler_zone and chancellor == board.hitler):
            return True
        if self.hidden and any(map(self.is_one_from_winning, POLICIES_TO_WIN)):
            return any(map(self.is_ally, self.government))
        if not board.sessions or (self.hidden and self.me == chancellor):
            return True
        odds, risks = self.get_public_probabilities(), self.compute_chancellor_risks()
        prior = board.hidden_count / (len(self.seats) - 1)
        risk_threshold = prior * (2.15, 2.3, 3.2)[board.tracker] + 0.1 * any(map(self.is_ally, self.government))
        return max(odds[president], prior * 0.6) + risks[chancellor] <= risk_threshold

    def choose_preferred_policy(self, rng: Random) -> str:
        track = self.board.track
        if not self.hidden or track[LIBERAL] >= 3 or self.is_one_from_winning(FASCIST):
            return self.side
        if self.me == self.board.hitler:
            return LIBERAL
        partner = self.government[self.me == self.board.president]
        is_exposed = self.me == self.board.chancellor and not self.is_ally(partner)
        return LIBERAL if is_exposed and track[LIBERAL] < 2 else FASCIST

    def on_claim_draw(self, ask: Ask, rng: Random) -> str:
        if self.is_ally(self.board.chancellor) and self.board.sessions[-1].result == FASCIST:
            return format_policy_counts(build_hand(3, 0))
        return super().on_claim_draw(ask, rng)

    def on_claim_party(self, ask: Ask, rng: Random) -> str:
        if not self.hidden:
            return super().on_claim_party(ask, rng)
        may_accuse_falsely = self.me != self.board.hitler and not self.is_ally(list(self.board.investigations)[-1])
        return FASCIST if may_accuse_falsely and rng.random() < 0.4 else LIBERAL

    def on_investigate(self, ask: Ask, rng: Random) -> str:
        odds = self.get_public_probabilities()
        return ranked(get_ask_options(ask), {seat: -abs(odds[seat] - 0.5) for seat in odds}, rng)[0]

    def on_execute(self, ask: Ask, rng: Random) -> str:
        if self.hidden:
            return super().on_execute(ask, rng)
        odds, hitler_odds = self.odds(), self.compute_hitler_probabilities(self.posterior())
        return ranked(get_ask_options(ask), {seat: odds[seat] + 2 * hitler_odds[seat] for seat in odds}, rng)[0]
