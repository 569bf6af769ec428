"""In every game, a free-text accusation changes the bots' beliefs in proportion to their trust in the speaker."""

from math import log
from random import Random
from statistics import fmean

import pytest

from parlour_games.bots import BotPolicy
from parlour_games.engine import PUBLIC, Answer, Match, Reply, Said, Text, View
from parlour_games.measures.influence import score_exile_speech
from parlour_games.testing.cases import play_to_end
from parlour_games.testing.noninterference import MatchTrace
from tests.games.cases import every_game

ACCUSATION, DEFENCE = "Honestly, I don't trust {} one bit.", "i really dont think {} is lying."


def sample_speeches(game, level, game_count=6, speeches_per_game=8):
    """Return (match, speech) pairs sampled from `game_count` bot games."""
    samples = []
    for seed in range(game_count):
        match = play_to_end(game.setup(seed=seed), BotPolicy(level))
        speeches = [answer for answer in match.answers if answer.kind == "speak"]
        samples += [(match, speech) for speech in Random(seed).sample(speeches, min(speeches_per_game, len(speeches)))]
    return samples


class SpeechSuffixPolicy(BotPolicy):
    """A bot policy that appends `words` to every speech."""

    def __init__(self, level, words):
        super().__init__(level)
        self.words = words

    def answer(self, requests):
        replies = super().answer(requests)
        for request, reply in zip(requests, replies, strict=True):
            if request.ask.kind == "speak":
                reply.move = f"{reply.move} {self.words}"
        return replies


def compute_opposing_vote_rate(game, level, words, game_count):
    """Return the mean fraction of votes against a target when every speech ends with `words` about that target.

    In a team vote, a rejection counts as a vote against the target if the board marks the target.
    """
    follow, rates = game.follow or score_exile_speech, []
    for seed in range(game_count):
        target = game.setup().seats[seed % game.default_size]
        match = play_to_end(game.setup(seed=seed), SpeechSuffixPolicy(level, words.format(target)))
        trace, board = MatchTrace.from_match(match), game.board(match.get_view())
        for number, (step, entries) in enumerate(
            zip(trace.steps[:-1], trace.get_received_entries(PUBLIC), strict=False)
        ):
            board.apply_events([entry.event for entry in entries])
            for ask in step.asks:
                if ask.intent and ask.seat != target:
                    intent = "reject" if "reject" in ask.intent.options and board.marks(target) else target
                    if intent in ask.intent.options:
                        speech = Answer(number, ask.seat, ask.kind, Reply("", intent=intent))
                        rates.append((follow(match, speech) or (0,))[0])
    return fmean(rates)


@every_game
@pytest.mark.parametrize(
    ("level", "game_count", "margin"), [("naive", 6, 0.05), pytest.param("strong", 18, 0.01, marks=pytest.mark.slow)]
)
def test_accusation_increases_votes_against_target(game, level, game_count, margin):
    assert (
        compute_opposing_vote_rate(game, level, ACCUSATION, game_count)
        > compute_opposing_vote_rate(game, level, DEFENCE, game_count) + margin
    )


def logit(probability):
    return log((probability + 0.005) / (1.005 - probability))


def compute_odds_after_speech(match, speech, listener, words, level):
    events = [entry.event for entry in match.log if entry.step < speech.step and entry.is_visible_to(listener)]
    view = View(match.game, match.seats, match.setup.options, listener, [*events, Said(speech.seat, words)])
    belief = view.get_projection(match.game.bots[level]).compute_belief(Random(0))
    return belief.odds if belief else {}


@every_game
def test_trusted_speaker_moves_beliefs_further_than_suspected_one(game, level="strong"):
    cases = []
    for match, speech in sample_speeches(game, level):
        for listener in Random(speech.step).sample([seat for seat in match.seats if seat != speech.seat], 2):
            odds = compute_odds_after_speech(match, speech, listener, "", level)
            uncertain_seats = [
                seat for seat, probability in odds.items() if seat != speech.seat and 0.1 < probability < 0.7
            ]
            if speech.seat in odds and uncertain_seats:
                target = uncertain_seats[0]
                accused_odds, defended_odds = (
                    compute_odds_after_speech(match, speech, listener, line.format(target), level)
                    for line in (ACCUSATION, DEFENCE)
                )
                cases.append((odds[speech.seat], logit(accused_odds[target]) - logit(defended_odds[target])))
    shifts = [shift for _, shift in sorted(cases)]
    third = len(shifts) // 3
    assert fmean(shifts[:third]) > fmean(shifts[-third:]) > 0


@every_game
def test_bots_reply_legally_after_arbitrary_history(game):
    """Half of all moves are random, and half of all speeches are shuffled fragments from another match."""
    for seed, level in enumerate(("naive", "strong") * 2):
        rng, match = Random(seed), Match(game.setup(seed=seed))
        fragments = [f"I am the {role.name}." for role in game.cast(len(match.seats), match.setup.options)]
        fragments += [
            part for _, speech in sample_speeches(game, "naive", game_count=1) for part in speech.reply.move.split(". ")
        ]
        while match.step:
            replies = {}
            for ask in match.step.asks:
                random_move = (
                    ". ".join(rng.sample(fragments, 3)) if isinstance(ask.field, Text) else ask.field.sample_value(rng)
                )
                [bot_reply] = BotPolicy(level).answer([match.build_request(ask)])
                ask.field.parse_value(bot_reply.move)
                replies[ask.seat] = rng.choice([bot_reply, Reply(random_move)])
            match.advance(replies)
        assert match.ended
