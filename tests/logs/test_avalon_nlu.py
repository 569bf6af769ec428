"""The Avalon-NLU format, and the rules that its games need."""

from collections import Counter
from random import Random

import pytest

from parlour_games.agents.demonstrations import iterate_demonstrations
from parlour_games.avalon import AVALON
from parlour_games.avalon.events import Assassinated, CardPlayed, Led, MissionEnded, Proposed, TeamDrawn
from parlour_games.avalon.measures import has_early_evil_success
from parlour_games.batch import play
from parlour_games.bots import BotPolicy
from parlour_games.engine import OMNISCIENT, Match, Reply, Said, Voted
from parlour_games.logs import LoggedGame
from parlour_games.logs.export import check_by_replay
from parlour_games.logs.reading import READ_ERRORS, read_game
from parlour_games.measures.reference import odds_by_round
from parlour_games.measures.scorecard import compute_scorecard
from tests.logs.writers import SHARED_DATA_DIRECTORY, corrupt_value, needs_real_logs, read_games_and_failures
from tests.werewolf.scripted_match import ScriptedMatch

ROLES = ("merlin", "percival", "servant-1", "servant-2", "morgana", "assassin")
THIRD_SUCCESS = "good won for now, but the assassin..."
HIT = "the assassin identified merlin, thus evil wins!"
MISS = "the assassin didn't find merlin, thus the forces of good win!"
THIRD_FAILURE = "evil has failed three quests and wins!"


def format_proposal(leader, team):
    return f"player-{leader} proposed a party: " + ", ".join(f"player-{member}" for member in team)


def format_vote(approved=True):
    ballots = ", ".join(f"player-{number}: {'yes' if approved or number > 3 else 'no'}" for number in range(1, 7))
    return [f"party vote outcome: {ballots}", "vote succeeded! initiating quest vote!" if approved else "vote failed!"]


def format_mission(leader, team, result="succeeded"):
    return [format_proposal(leader, team), *format_vote(), f"quest {result}!"]


THREE_SUCCESSES = [*format_mission(1, "12"), *format_mission(2, "123"), *format_mission(3, "1234"), THIRD_SUCCESS]


def build_log(*lines):
    """Return a log of `lines`: a string is an announcement, and a pair is a player's number and message."""
    rows = [("system", line) if isinstance(line, str) else (f"player-{line[0]}", line[1]) for line in lines]
    return {
        "users": {
            str(index): {"name": f"player-{index}", "role": role, "index": index} for index, role in enumerate(ROLES, 1)
        },
        "messages": {
            str(number): {"player": player, "msg": text, "mid": text, "quest": 1, "turn": 1}
            for number, (player, text) in enumerate([("system", "game started!"), *rows], 1)
        },
        "beliefs": {"1": {"player": "player-3", "about_player": "player-5", "belief": "evil", "quest": 1, "turn": 2}},
        "persuasion": {
            "1": {"mid": "i am good", "persuasion": "agreement", "deception": None},
            "2": {"mid": "i am good", "persuasion": "assertion", "deception": "commission"},
            "3": {"mid": "fine", "persuasion": "agreement", "deception": None},
        },
    }


def import_record(*lines):
    record = read_game(build_log(*lines)).record
    check_by_replay(record)
    return record


def list_events(record, event_class):
    return [event for _, event in record.events(event_class)]


def test_messages_keep_their_position_and_labels():
    record = import_record(
        (5, "i am good"), format_proposal(1, "12"), (3, "fine"), (3, "really"), *format_vote(), (1, "off we go"),
        *THREE_SUCCESSES[3:], (6, "merlin is 1"), HIT,
    )  # fmt: skip
    kinds = [type(event) for event in list_events(record, (Said, Proposed, Voted, MissionEnded, Assassinated))]
    assert kinds[:7] == [Said, Proposed, Said, Said, Voted, Said, MissionEnded]
    assert kinds[-2:] == [Said, Assassinated]
    assert [answer.reply.labels for answer in record.answers if answer.kind == "speak"][:3] == [
        {"persuasion": "assertion", "deception": "commission"},
        {"persuasion": "agreement"},
        None,
    ]


def test_beliefs_and_credit_are_kept():
    logged = read_game(build_log(*THREE_SUCCESSES, HIT))
    assert logged.extras["beliefs"] == [
        {"seat": "player-3", "about": "player-5", "belief": "evil", "mission": 1, "turn": 2}
    ]
    assert "Stepputtis" in logged.credit


@pytest.mark.parametrize(
    ("line", "target", "winner"),
    [
        (HIT, "player-1", "evil"),
        (MISS, None, "good"),
        ("The Assassin dind't find Merlin, thus Good wins!", None, "good"),
    ],
)
def test_assassination_target_is_known_only_after_a_hit(line, target, winner):
    record = import_record(*THREE_SUCCESSES, line)
    assert list_events(record, Assassinated) == [Assassinated("player-6", target, winner == "evil")]
    assert record.ended.winner == winner


def test_cards_are_unknown():
    missions = [
        format_mission(1, "56", "failed"),
        format_mission(2, "125", "failed"),
        format_mission(3, "1235", "failed"),
    ]
    record = import_record(*sum(missions, []), THIRD_FAILURE)  # noqa: RUF017
    assert [mission.fails for mission in list_events(record, MissionEnded)] == [None] * 3
    assert list_events(record, CardPlayed) == []
    assert {answer.kind for answer in record.answers} == {"propose", "vote"}
    assert has_early_evil_success(record) is None
    assert sum(odds_by_round(record)[1][seat] for seat in ("player-5", "player-6")) > 1


def test_last_proposal_is_voted_on():
    record = import_record(format_proposal(1, "56"), (2, "no"), format_proposal(1, "56"), *THREE_SUCCESSES, MISS)
    assert len(list_events(record, Proposed)) == 5
    assert list_events(record, MissionEnded)[0].team == ("player-1", "player-2")


def test_leaders_follow_the_log():
    record = import_record(*format_mission(1, "12"), *format_mission(4, "123"), *format_mission(4, "1234"))
    assert [lead.leader for lead in list_events(record, Led)] == ["player-1", "player-4", "player-4"]


def test_automatic_proposal_is_not_the_leaders_move():
    record = import_record(
        "automatic party proposal: player-2, player-1", *format_vote(), "quest succeeded!", *format_mission(1, "123")
    )
    assert list_events(record, TeamDrawn) == [TeamDrawn("player-6", ("player-1", "player-2"))]
    assert [answer.seat for answer in record.answers if answer.kind == "propose"] == ["player-1"]
    assert len(odds_by_round(record)) == 2


@pytest.mark.parametrize("announcement", [[], ["quest failed!"]])
def test_five_rejections_fail_the_mission(announcement):
    rejections = [line for leader in range(1, 6) for line in (format_proposal(leader, "12"), *format_vote(False))]
    record = import_record(*rejections, *announcement, *format_mission(6, "123"))
    assert list_events(record, MissionEnded)[0] == MissionEnded(1, (), 0, False)
    assert list_events(record, MissionEnded)[1].number == 2
    assert len(odds_by_round(record)) == 2


def test_lines_after_the_end_change_nothing():
    stray_lines = [format_proposal(4, "12"), *format_vote(False), "a new notice"]
    logged = read_game(build_log(*THREE_SUCCESSES, *stray_lines, HIT, (3, "fine"), *stray_lines, MISS))
    assert logged.record.log == import_record(*THREE_SUCCESSES, HIT).log
    assert logged.extras["messages_after_end"] == [
        {"seat": "player-3", "words": "fine", "labels": {"persuasion": "agreement"}}
    ]


def test_log_that_stops_anywhere_is_unfinished():
    lines = [(1, "hello"), *THREE_SUCCESSES, (6, "hm")]
    assert [import_record(*lines[:count]).ended for count in range(1, len(lines) + 1)] == [None] * len(lines)


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        ([], "no message or proposal"),
        (format_vote(), "Message 2: .* cannot happen at this point"),
        ([format_proposal(1, "12"), "quest failed!"], "Message 3: .* cannot happen at this point"),
        ([format_proposal(1, "123")], "Message 2: .*Choose exactly 2"),
        ([format_proposal(1, "17")], "'player-7' is not one of the players"),
        ([format_proposal(1, "12"), format_vote()[0], "vote failed!"], "vote's result as rejected"),
        ([format_proposal(1, "12"), "party vote outcome: player-1: yes"], "Message 3: the log has player-1 vote"),
        ([*format_mission(1, "12"), HIT], "cannot happen at this point"),
        ([*format_mission(1, "12"), THIRD_FAILURE], "the log says that evil won"),
        (["the lady of the lake speaks"], "is not an announcement"),
    ],
)
def test_impossible_log_is_refused(lines, reason):
    with pytest.raises(READ_ERRORS, match=reason):
        read_game(build_log(*lines))


def test_corrupt_log_is_imported_or_refused():
    outcomes = set()
    for seed in range(200):
        corrupt_value(log := build_log((5, "i am good"), *THREE_SUCCESSES, HIT), Random(seed))
        try:
            outcomes.add(isinstance(read_game(log), LoggedGame))
        except READ_ERRORS:
            outcomes.add(False)
    assert outcomes == {True, False}


def test_fork_with_another_team_plays_cards():
    fork = import_record(*THREE_SUCCESSES, HIT).fork(at=0)
    fork.advance({"player-1": Reply(("player-5", "player-6"))})
    fork.advance(dict.fromkeys(fork.seats, Reply("approve")))
    assert {ask.kind for ask in fork.step.asks} == {"card"}


def test_free_discussion_allows_two_revisions():
    match = ScriptedMatch(AVALON, ["Merlin", "Servant", "Servant", "Assassin", "Minion"], discussion="free")
    for team in (("Alice", "Bob"), ("Alice", "Carol"), ("Alice", "Dave")):
        match.advance_until("propose").submit_moves(Alice=team)
    match.advance_until("vote")
    assert [answer.kind for answer in match.answers] == ["speak", *["propose", *["speak"] * 5] * 3]
    assert "Alice and Dave" in match.step.asks[0].question


def test_repeating_the_team_calls_the_vote():
    match = ScriptedMatch(AVALON, ["Merlin", "Servant", "Servant", "Assassin", "Minion"], discussion="free")
    for _ in range(2):
        match.advance_until("propose").submit_moves(Alice=("Alice", "Bob"))
    assert match.get_asks("vote")
    assert len(list_events(match, Proposed)) == 1


@needs_real_logs
def test_real_games_keep_winners_talk_and_labels():
    games, failures = read_games_and_failures(SHARED_DATA_DIRECTORY / "avalon-nlu")
    assert failures == []
    assert Counter(game.record.ended.winner for game in games) == {"evil": 7, "good": 6}
    labels = [answer.reply.labels for game in games for answer in game.record.answers if answer.kind == "speak"]
    assert len(labels) == 1572
    assert sum("deception" in message_labels for message_labels in labels) == 274
    for game in games:
        check_by_replay(game.record)
        assert game.record.get_view(OMNISCIENT).get_projection(AVALON.board).digest()
        assert compute_scorecard(game.record)
        assert odds_by_round(game.record)
    assert list(iterate_demonstrations(games[0].record))


@pytest.mark.parametrize("level", ["naive", "strong"])
def test_bots_continue_a_game_with_unknown_cards(level):
    record = import_record(*format_mission(1, "15", "failed"), (2, "hm"))
    assert play(Match(record.setup).replay(record.answers), BotPolicy(level)).ended
