from concurrent.futures import Future

import pytest

from parlour_games.avalon import AVALON
from parlour_games.batch import assign_to_seats, play, play_many
from parlour_games.bots import BotPolicy
from parlour_games.engine import InvalidInputError, Match, Reply, Status

GIVEN = {"deal": ["Merlin", "Servant", "Servant", "Assassin", "Minion"], "first": "Alice"}


class RecordingPolicy(BotPolicy):
    def __init__(self):
        super().__init__("blind")
        self.batches = []

    def answer(self, requests):
        self.batches.append([request.ask for request in requests])
        return super().answer(requests)


def generate_tables(policy, count):
    for seed in range(count):
        match = Match(AVALON.setup(seed=seed, options={"discussion": "none"}))
        yield match, dict.fromkeys(match.seats, policy)


def test_assignment_precedence_is_seat_role_side_all():
    match = Match(AVALON.setup(given=GIVEN))
    assignments = {"all": "a", "EVIL": "b", " minion": "c", "Merlin": "d", "1": "e", "carol": "f"}
    assert "".join(assign_to_seats(match, assignments, "-").values()) == "eafbc"
    assert "".join(assign_to_seats(match, {"evil": "b"}, "-").values()) == "---bb"


@pytest.mark.parametrize("selector", ["0", "6", "Mordred", ""])
def test_unknown_selector_error_lists_valid_selectors(selector):
    with pytest.raises(InvalidInputError, match=r"Alice.*Merlin.*good, evil, all"):
        assign_to_seats(Match(AVALON.setup()), {selector: "x"}, "-")


def test_policy_receives_batched_requests_without_forced_moves():
    policy = RecordingPolicy()
    matches = list(play_many(generate_tables(policy, 6)))
    assert [ask.kind for ask in policy.batches[0]] == ["propose"] * 6
    assert all(ask.field.forced is None for batch in policy.batches for ask in batch)
    statuses = [answer.reply.status for match in matches for answer in match.answers]
    assert statuses.count(Status.OK) == sum(map(len, policy.batches)) == len(statuses) - statuses.count(Status.FORCED)
    assert Status.FORCED in statuses


def test_active_matches_do_not_exceed_max_concurrency():
    started_tables, active_counts = [], []
    lazy_tables = (started_tables.append(table) or table for table in generate_tables(RecordingPolicy(), 9))
    for finished_count, _ in enumerate(play_many(lazy_tables, max_concurrency=3)):
        active_counts.append(len(started_tables) - finished_count)
    assert len(active_counts) == 9
    assert max(active_counts) == 3


def test_resumed_match_equals_uninterrupted_match():
    setup = AVALON.setup(seed=1)
    match = play(Match(setup), BotPolicy(), until=lambda match: match.number == 9)
    assert match.number == 9
    assert match.ended is None
    assert play(match, BotPolicy()).log == play(Match(setup), BotPolicy()).log


def test_sampling_seed_changes_play_but_not_deal():
    first, second = (play(Match(AVALON.setup(seed=1), sampling_seed), BotPolicy()) for sampling_seed in "ab")
    assert first.dealt == second.dealt
    assert first.log != second.log


def test_missing_policy_reply_raises_error():
    class NoReplyPolicy:
        def answer(self, requests):
            return []

    with pytest.raises(ValueError, match="shorter"):
        play(Match(AVALON.setup()), NoReplyPolicy())


@pytest.mark.parametrize(
    ("moves", "reason"),
    [
        ({}, "Alice has to answer"),
        ({"Alice": ["Bob"]}, "exactly 2"),
        ({"Alice": ["Alice", "Bob"], "Bob": "approve"}, "not the turn of Bob"),
    ],
)
def test_invalid_answer_leaves_match_unchanged(moves, reason):
    match = Match(AVALON.setup(given=GIVEN))
    before = match.step, list(match.log), dict(match.ask_counts)
    with pytest.raises(InvalidInputError, match=reason):
        match.advance({seat: Reply(move) for seat, move in moves.items()})
    assert (match.step, match.log, match.ask_counts, match.answers) == (*before, [])


def test_delegated_requests_do_not_wait_for_other_matches():
    """The first request is answered only after the other match has ended, so lockstep dispatch would deadlock."""
    stalled = []

    class SubmittingPolicy(BotPolicy):
        def submit(self, request):
            future, (reply,) = Future(), self.answer([request])
            if stalled:
                future.set_result(reply)
            else:
                stalled.append((future, reply))
            return future

    class DelegatingPolicy:
        batched = True

        def select_policy(self, ask):
            return SubmittingPolicy("naive")

    matches = [Match(AVALON.setup(seed=seed)) for seed in range(2)]
    finished = play_many((match, dict.fromkeys(match.seats, DelegatingPolicy())) for match in matches)
    assert next(finished) is matches[1]
    future, reply = stalled[0]
    future.set_result(reply)
    assert next(finished).log == play(Match(matches[0].setup), BotPolicy("naive")).log
