"""The two formats of Avalon logs."""

import json
from collections import Counter
from datetime import UTC, datetime
from functools import cache
from random import Random

import pytest

from parlour_games.engine import OMNISCIENT, PUBLIC
from parlour_games.logs.export import check_by_replay
from tests.logs.writers import (
    MULTI_ROUND_OPTIONS,
    SHARED_DATA_DIRECTORY,
    build_multi_round_log,
    build_online_log,
    corrupt_value,
    needs_real_logs,
    play_bot_game,
    read_games_and_failures,
    write_json,
)


@pytest.fixture
def import_log(tmp_path):
    def import_single_log(log):
        games, failures = read_games_and_failures(write_json(tmp_path / "log", log))
        [item] = games + failures
        return item

    return import_single_log


@cache
def play_until_assassination(**options):
    """Return a match that reaches the assassination. The result is cached, so callers must not mutate it."""
    games = (play_bot_game(seed, **options) for seed in range(100))
    return next(game for game in games if game.answers[-1].kind == "assassinate")


@pytest.mark.parametrize("players", range(5, 11))
@pytest.mark.parametrize(
    ("writer", "options"),
    [
        (build_multi_round_log, MULTI_ROUND_OPTIONS),
        (build_multi_round_log, MULTI_ROUND_OPTIONS | {"discussion_rounds": 2}),
        (build_online_log, {"discussion": "none"}),
    ],
)
def test_game_round_trips_with_identical_events(import_log, writer, options, players):
    for seed in range(6):
        match = play_bot_game(seed, players, "random" if seed % 3 else "naive", **options)
        assert import_log(writer(match)).record.log == match.log


def test_reasoning_and_timing_are_imported(import_log):
    logged = import_log(build_multi_round_log(play_bot_game(1, **MULTI_ROUND_OPTIONS)))
    assert "A secret" not in "".join(event.line for event in logged.record.get_view(OMNISCIENT).events)
    first_replies = {answer.kind: answer.reply for answer in reversed(logged.record.answers)}
    assert first_replies["propose"].thought == "A secret plan."
    assert first_replies["vote"].thought == "A secret reason."
    assert first_replies["speak"].seconds == 1.5
    assert logged.played_at == datetime(2026, 1, 2, 3, 4, 1, tzinfo=UTC)
    assert logged.players["Bob"] == ("model", "some-model")
    assert logged.extras["reasoning_effort"] == "low"


def test_key_distinguishes_games_with_same_id(import_log):
    first_log, second_log = (build_multi_round_log(play_bot_game(seed, **MULTI_ROUND_OPTIONS)) for seed in (1, 61))
    assert first_log["game_id"] == second_log["game_id"]
    assert import_log(first_log).key != import_log(second_log).key
    assert import_log(first_log).key == import_log(dict(reversed(first_log.items()))).key


def test_public_options_do_not_reveal_deal(import_log):
    games = [
        play_bot_game(seed, roles="minion servant percival merlin morgana", discussion="none") for seed in range(4)
    ]
    casts = {import_log(build_online_log(game)).record.get_view(PUBLIC).options["roles"] for game in games}
    assert casts == {"merlin,percival,servant,morgana,minion"}


def test_both_timestamp_formats_are_parsed(import_log):
    log = build_online_log(play_bot_game(0, discussion="none"))
    wrapped = log | {"timeCreated": {"__datatype__": "timestamp", "value": log["timeCreated"]}}
    assert import_log(log).played_at == import_log(wrapped).played_at == datetime(2020, 9, 13, 12, 26, 40, tzinfo=UTC)


def test_flagged_assassin_may_target_another_flagged_assassin(import_log):
    log = build_online_log(play_until_assassination(discussion="none"))
    evil = [card for card in log["outcome"]["roles"] if card["role"] in ("ASSASSIN", "EVIL MINION")]
    for card in evil:
        card["assassin"] = True
    for target in evil:
        log["outcome"] |= {"assassinated": target["name"], "state": "GOOD_WIN"}
        assert import_log(log).record.ended.winner == "good"


@pytest.mark.parametrize("flagged_count", [0, 2])
def test_assassin_that_log_does_not_name_is_unknown(import_log, flagged_count):
    log = build_online_log(play_until_assassination(discussion="none", roles="merlin servant servant minion minion"))
    evil = [card for card in log["outcome"]["roles"] if card["role"] == "EVIL MINION"]
    evil.sort(key=lambda card: card["name"])
    for card in evil:
        card["assassin"] = card is evil[0]
    named = import_log(log)
    for card in evil:
        card["assassin"] = flagged_count > 0
    unnamed = import_log(log)
    assert named.record.log[-2].event.assassin == evil[0]["name"]
    assert unnamed.record.log[-2].event.assassin is None
    assert "assassinate" not in [answer.kind for answer in unnamed.record.answers]
    assert unnamed.record.ended == named.record.ended
    assert unnamed.key == named.key
    check_by_replay(unnamed.record)


def test_cancelled_game_is_unfinished(import_log):
    log = build_online_log(play_bot_game(0, discussion="none"))
    log["missions"][1:] = [
        {"state": "PENDING", "proposals": [log["missions"][1]["proposals"][0] | {"state": "PENDING"}]}
    ]
    log["outcome"] |= {"state": "CANCELED", "assassinated": None}
    record = import_log(log).record
    assert record.ended is None
    assert record.answers[-1].kind == "propose"


def test_invalid_seat_names_are_replaced(import_log):
    text = (
        json.dumps(build_online_log(play_bot_game(0, discussion="none")))
        .replace("Bob", "[GAME] <b>")
        .replace("Dave", "reject")
    )
    assert import_log(json.loads(text)).record.seats == ("Alice", "Player 2", "Carol", "reject 4", "Erin")


def get_first_proposal(log):
    return log["missions"][0]["proposals"][0]


def make_good_player_fail(log):
    good = {player["name"] for player in log["players"] if player["is_good"]}
    cards = (card for mission in log["missions"] for card in mission["quest_actions"])
    next(card for card in cards if card["player"] in good)["action"] = "fail"


@pytest.mark.parametrize(
    ("corrupt", "reason"),
    [
        (
            lambda log: log.update(winner="good" if log["winner"] == "evil" else "evil"),
            "The end: the log gives the winner",
        ),
        (lambda log: log.update(assassin_phase=None), "its moves stop where the rules ask"),
        (lambda log: log["missions"].append(log["missions"][0]), "discussion: the log has Alice speak, but the rules"),
        (lambda log: get_first_proposal(log)["team_members"].pop(), "Mission 1, proposal 1: "),
        (lambda log: get_first_proposal(log).update(leader="Zed"), "'Zed' is not one of the players"),
        (
            lambda log: get_first_proposal(log)["votes"].pop(),
            "Mission 1, proposal 1: the log has Alice, Bob, Carol and Dave vote",
        ),
        (
            lambda log: get_first_proposal(log)["votes"].append(get_first_proposal(log)["votes"][0]),
            "Mission 1, proposal 1: the log has",
        ),
        (lambda log: get_first_proposal(log).update(votes=[]), "Mission 1, proposal 1: the log has nobody vote"),
        (
            lambda log: get_first_proposal(log).update(vote_result="tied"),
            "Mission 1, proposal 1: the log gives the vote's result",
        ),
        (lambda log: log["missions"][1]["proposals"][0].update(leader=get_first_proposal(log)["leader"]), "to propose"),
        (lambda log: log["missions"][0].update(fail_count=5), "Mission 1: the log gives the number of fail cards as 5"),
        (lambda log: log["players"][0].update(role="lancelot"), "no role 'lancelot'"),
        (lambda log: log["players"][1].update(name="Alice"), "same name"),
        (lambda log: log["players"].pop(), "not 4"),
        (lambda log: log["missions"][0].pop("discussion"), "missions.0.discussion: Field required"),
        (make_good_player_fail, "cannot make that move (card): 'fail' is not one of: success"),
    ],
)
def test_rule_violation_error_names_move(import_log, corrupt, reason):
    log = build_multi_round_log(play_until_assassination(**MULTI_ROUND_OPTIONS))
    corrupt(log)
    assert reason in import_log(log).reason


@pytest.mark.parametrize(
    ("writer", "options"), [(build_multi_round_log, MULTI_ROUND_OPTIONS), (build_online_log, {"discussion": "none"})]
)
def test_corrupted_log_is_rejected_or_keeps_winner(import_log, writer, options):
    match, rng, failure_count = play_until_assassination(**options), Random(0), 0
    for _ in range(250):
        log = writer(match)
        corrupt_value(log, rng)
        item = import_log(log)
        failure_count += hasattr(item, "reason")
        assert hasattr(item, "reason") or item.record.ended.winner == match.ended.winner
    assert failure_count > 100


@needs_real_logs
@pytest.mark.parametrize(
    ("directory_name", "winners", "reflection_count"),
    [("multi-round-avalon", {"evil": 73, "good": 35}, 70), ("avalongame-online", {"evil": 165, "good": 135}, 0)],
)
def test_real_games_reach_their_recorded_winners(directory_name, winners, reflection_count):
    games, failures = read_games_and_failures(SHARED_DATA_DIRECTORY / directory_name)
    distinct = {game.key: game for game in games}.values()
    assert not failures
    assert Counter(game.record.ended.winner for game in distinct) == winners
    assert sum("reflections" in game.extras for game in distinct) == reflection_count
