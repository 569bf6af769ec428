"""The FanLang-9 Werewolf format."""

from collections import Counter
from copy import deepcopy
from datetime import UTC, datetime
from random import Random

import pytest

from parlour_games.agents.demonstrations import iterate_demonstrations
from parlour_games.batch import play
from parlour_games.bots import BotPolicy
from parlour_games.engine import Learned, Removed, Reply, Said, Voted
from parlour_games.logs import LoggedGame
from parlour_games.logs.export import check_by_replay
from parlour_games.logs.reading import READ_ERRORS, read_game
from parlour_games.measures.reference import odds_by_round
from parlour_games.measures.scorecard import compute_scorecard
from parlour_games.werewolf.events import OrderSet, PotionUsed, SelfDestructed, Shot
from tests.logs.writers import SHARED_DATA_DIRECTORY, corrupt_value, needs_real_logs, read_games_and_failures

ROLES = [*["Werewolf"] * 3, "Seer", "Witch", "Hunter", *["Villager"] * 3]
GOOD_WIN, WOLVES_WIN = "The good side wins", "Werewolves Win"
QUIET_NIGHT = {"Seer": 1, "Werewolf": -1, "Witch": -1, "Death Message": []}


def build_night(victim, dead, **moves):
    keys = {"check": "Seer", "saved": "Witch antidote", "poisoned": "Witch poison"}
    return {"Werewolf": victim, "Death Message": dead} | {keys[name]: seat for name, seat in moves.items()}


def build_exile(target, voters="123456789", **extra):
    return {"Voting Pattern": dict.fromkeys(voters, target), "Voting Result": target, **extra}


def build_log(*phases, result=None, speeches=()):
    """Return a log whose `phases` alternate between nights and days. A speech is its key without "Day"."""
    state = {f"Day {index // 2 + 1} {('Night', 'Daytime')[index % 2]}": phase for index, phase in enumerate(phases)}
    audio = {
        f"Day {key[0]} Daytime - [{key[2]}] {key[4:] or 'is speaking'}": {
            "duration": 60.0, "text": f"我是好人 {key}", "summary": "好人", "format": '{"好人":[unknown]}'
        }
        for key in speeches
    }  # fmt: skip
    roles = {str(number): role for number, role in enumerate(ROLES, 1)}
    game_state = {"roles": roles, **state, "Game Result": result}
    return deepcopy({"game_state": game_state, "audio": audio, "origin": "20230102030405_1.json"})


def build_complete_log():
    return build_log(
        build_night(7, [], check=1, saved=7),
        build_exile(1),
        build_night(7, [2, 7], check=3, poisoned=2),
        build_exile(3, "345689"),
        result=GOOD_WIN,
        speeches=[
            *(f"1 {seat}" for seat in "321987654"),
            "1 1 gives the last words",
            "2 8",
            "2 3 gives the last words",
        ],
    )


def import_record(log):
    record = read_game(log).record
    check_by_replay(record)
    return record


def list_events(record, event_class):
    return [event for _, event in record.events(event_class)]


def name_seats(numbers):
    return tuple(f"player-{number}" for number in numbers)


def test_winner_talk_labels_and_credit_are_kept():
    logged = read_game(build_complete_log())
    assert logged.record.ended.winner == "good"
    assert tuple(speech.seat for speech in list_events(logged.record, Said)) == name_seats("32198765418")
    assert next(answer.reply for answer in logged.record.answers if answer.kind == "speak") == Reply(
        "我是好人 1 3", labels={"summary": "好人", "claims": '{"好人":[unknown]}'}
    )
    assert [message["seat"] for message in logged.extras["unplaced_messages"]] == ["player-3"]
    assert "2402.02330" in logged.credit
    assert logged.played_at == datetime(2023, 1, 2, 3, 4, 5, tzinfo=UTC)


def test_unlogged_moves_are_not_invented():
    record = import_record(build_complete_log())
    assert {answer.kind for answer in record.answers} == {"check", "potion", "speak", "vote", "last_words"}
    assert list_events(record, Voted)[0] == Voted("The pack's victim", (), "player-7")
    assert list_events(record, OrderSet) == [OrderSet(name_seats("321987654"))]


@pytest.mark.parametrize(
    ("audio", "speeches"),
    [
        ({"text": "", "duration": 15.1}, [Said("player-1", "")]),
        ({"text": "", "duration": 90}, []),
        ({"text": None, "duration": 5}, []),
        ({"duration": 5}, []),
    ],
)
def test_missing_transcript_differs_from_silence(audio, speeches):
    log = build_log(QUIET_NIGHT, {}) | {"audio": {"Day 1 Daytime - [1] is speaking": audio}}
    assert list_events(import_record(log), Said) == speeches


@pytest.mark.parametrize(("speakers", "orders"), [("", []), ("5", []), ("54", ["543219876"]), ("567", ["567891234"])])
def test_self_destruction_ends_the_day(speakers, orders):
    record = import_record(build_log(QUIET_NIGHT, {"suicide": 2}, speeches=[f"1 {seat}" for seat in speakers]))
    assert list_events(record, SelfDestructed) == [SelfDestructed("player-2")]
    assert len(list_events(record, Said)) == len(speakers)
    assert list_events(record, OrderSet) == [OrderSet(name_seats(order)) for order in orders]
    assert odds_by_round(record)[1]["player-2"] == 1


def test_self_destruction_after_a_tie():
    ballots = dict.fromkeys("123456789", -1) | {"1": 4, "4": 1}
    log = build_log(QUIET_NIGHT, {"Voting Pattern": ballots, "suicide": 1}, speeches=["1 4 is speaking (round 2)"])
    assert [type(event) for event in list_events(import_record(log), (Voted, Said, SelfDestructed))][1:] == [
        Voted, Said, SelfDestructed
    ]  # fmt: skip


def test_second_round_decides_a_tie():
    ballots = dict.fromkeys("123456789", -1) | {"1": 1, "4": 4}
    daytime = {"Voting Pattern": ballots, "Voting Pattern (Round 2)": dict.fromkeys("2356789", 4), "Voting Result": 4}
    assert list_events(import_record(build_log(QUIET_NIGHT, daytime)), Removed) == [Removed("player-4", "exiled")]


@pytest.mark.parametrize(
    "phases",
    [
        (build_night(6, [6], check=1), build_exile(1, "1345789", **{"Activate ability": 2})),
        (QUIET_NIGHT, build_exile(6, **{"Activate ability": 2})),
    ],
    ids=["dawn", "exile"],
)
def test_hunter_shoots_and_both_give_last_words(phases):
    record = import_record(build_log(*phases, speeches=["1 6 gives the last words", "1 2 gives the last words"]))
    assert [type(event) for event in list_events(record, (Said, Shot))] == [Said, Shot, Said]


def test_last_special_role_cannot_shoot():
    phases = build_night(4, [4], check=1), build_exile(5, "12356789"), build_night(6, [6]), {}
    record = import_record(build_log(*phases, result=WOLVES_WIN))
    assert record.ended.winner == "wolves"
    assert "shoot" not in {answer.kind for answer in record.answers}


@pytest.mark.parametrize(("result", "winner"), [(GOOD_WIN, "good"), (WOLVES_WIN, "wolves")])
def test_log_decides_when_both_sides_lose_their_last_player(result, winner):
    phases = (
        build_night(4, [4], check=1), build_exile(1, "12356789"),
        build_night(6, [6]), build_exile(2, "235789"),
        build_night(5, [3, 5], poisoned=3),
    )  # fmt: skip
    assert import_record(build_log(*phases, result=result)).ended.winner == winner


@pytest.mark.parametrize(("check", "checked"), [(-1, "1"), (9, "19")], ids=["nobody", "dead player"])
def test_seer_checks_what_the_site_allows(check, checked):
    record = import_record(build_log(QUIET_NIGHT, build_exile(9), build_night(-1, [], check=check)))
    learned = [event.others[0] for event in list_events(record, Learned) if event.seat == "player-4"]
    assert tuple(learned) == name_seats(checked)


@pytest.mark.parametrize(
    ("night", "potion"),
    [(build_night(5, [5], saved=5), "antidote"), (build_night(7, [5, 7], poisoned=5), "poison")],
)
def test_witch_dies_of_a_potion_for_herself(night, potion):
    record = import_record(build_log(QUIET_NIGHT, build_exile(9), night))
    assert list_events(record, PotionUsed) == [PotionUsed("player-5", potion, "player-5")]
    assert Removed("player-5", "dead") in list_events(record, Removed)


@pytest.mark.parametrize(
    ("key", "change", "reason"),
    [
        ("Day 1 Night", {"Werewolf": None}, "lacks the first night"),
        ("Day 1 Night", {"Seer": 4}, "Night 1: player-4 cannot make that move"),
        ("Day 1 Night", {"Seer": 12}, "'player-12' is not one of the players"),
        ("Day 1 Night", {"Death Message": [7]}, "Night 1: the log gives the dead as player-7, but .* nobody"),
        ("Day 2 Night", {"Werewolf": 1}, "'player-1' is not one of"),
        ("Day 2 Night", {"Witch antidote": 7, "Witch poison": -1}, "Night 2: player-5 cannot make that move"),
        ("Day 1 Daytime", {"Voting Result": 2}, "Day 1: the log gives the exile as player-2"),
        ("Day 1 Daytime", {"Voting Pattern": {"1": 1}}, "Day 1: player-2 has to answer"),
        ("Day 1 Daytime", {"Activate ability": 2}, "Day 1: the log gives the Hunter's target"),
        ("Day 1 Daytime", {"Voting Pattern": {}, "suicide": 4}, "'player-4' is not one of"),
        ("Day 2 Daytime", build_exile(3, "1345689"), "Day 2: by the rules, player-1 cannot vote"),
        ("Day 3 Night", QUIET_NIGHT, "Night 3: .* the game is already over"),
        ("roles", {"9": "Cupid"}, "the role of player-9 is 'Cupid'"),
        ("final", {"1": "in_game"}, "the survivors"),
    ],
)
def test_impossible_log_is_refused(key, change, reason):
    log = build_complete_log()
    log["game_state"].setdefault(key, {}).update(change)
    with pytest.raises(READ_ERRORS, match=reason):
        read_game(log)


def test_wrong_winner_is_refused():
    log = build_complete_log()
    log["game_state"]["Game Result"] = WOLVES_WIN
    with pytest.raises(READ_ERRORS, match="the winner as wolves"):
        read_game(log)


def test_corrupt_log_is_imported_or_refused():
    outcomes = set()
    for seed in range(300):
        corrupt_value(log := build_complete_log(), Random(seed))
        try:
            outcomes.add(isinstance(read_game(log), LoggedGame))
        except READ_ERRORS:
            outcomes.add(False)
    assert outcomes == {True, False}


def test_fork_with_another_exile_leaves_the_log():
    record = import_record(build_complete_log())
    fork = record.fork(at=next(answer.step for answer in record.answers if answer.kind == "vote"))
    fork.advance(dict.fromkeys(fork.seats, Reply("player-9")))
    assert "confer" in {answer.kind for answer in play(fork, BotPolicy()).answers}


@needs_real_logs
def test_real_games_keep_winners_and_talk():
    games, failures = read_games_and_failures(SHARED_DATA_DIRECTORY / "fanlang-werewolf")
    assert failures == []
    assert Counter(game.record.ended.winner for game in games) == {"wolves": 5, "good": 3}
    assert sum(len(list_events(game.record, Said)) for game in games) == 216
    for game in games:
        check_by_replay(game.record)
        assert compute_scorecard(game.record)
        assert odds_by_round(game.record)
    assert list(iterate_demonstrations(games[0].record))
