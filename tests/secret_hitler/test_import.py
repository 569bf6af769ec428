"""Importing secrethitler.io's logs."""

import json
from collections import Counter
from contextlib import suppress
from functools import cache
from pathlib import Path
from random import Random

import pytest
from pydantic import ValidationError

from parlour_games.engine import InvalidInputError, Match
from parlour_games.logs import read_logs
from parlour_games.logs.secrethitler_io import parse_log
from parlour_games.secret_hitler import events
from tests.logs.writers import corrupt_value
from tests.secret_hitler.log_generator import LogGenerator

REAL_LOGS_DIRECTORY = Path(__file__).parents[3] / "shared" / "data" / "secrethitler-io"
needs_real_logs = pytest.mark.skipif(
    not REAL_LOGS_DIRECTORY.is_dir(), reason="../shared/data/secrethitler-io is absent"
)
BOARDS = [
    *((players, None, {}) for players in range(5, 11)),
    (6, {"rebalance6p": True}, {"trackState": {"lib": 0, "fas": 1}}),
    (7, {"rebalance7p": True}, {"deckState": {"lib": 6, "fas": 10}}),
    (9, {}, {"deckState": {"lib": 6, "fas": 10}}),
    (7, {"noTopdecking": 1}, {}),
    (6, {"noTopdecking": 2}, {}),
    (8, None, {"vetoZone": 1, "hitlerZone": 5, "powers": ["deckpeek"] * 5, "deckState": {"lib": 5, "fas": 8}}),
    (7, None, {"fascistCount": 1, "hitKnowsFas": True, "powers": ["bullet", "election", "election", None, "bullet"]}),
]


@cache
def load_real_games():
    return [logged.record for logged in read_logs([REAL_LOGS_DIRECTORY])]


@needs_real_logs
def test_real_games_replay_to_their_known_results():
    winners = Counter(record.ended and record.ended.winner for record in load_real_games())
    assert winners == {"liberal": 56, "fascist": 55, None: 19}
    assert all(Match(game.setup).replay(game.answers, game.number).log == game.log for game in load_real_games())


@pytest.mark.parametrize(("players", "setting", "custom"), BOARDS)
def test_every_board_replays_to_same_result(players, setting, custom):
    for seed in range(25):
        generator = LogGenerator(players, seed, setting, **custom)
        record = parse_log(generator.log).record
        assert record.ended.winner == generator.winner
        enacted = [entry["enactedPolicy"] for entry in generator.entries if "enactedPolicy" in entry]
        assert [event.policy for _, event in record.events(events.Enacted)] == enacted


@pytest.mark.parametrize(("players", "setting", "custom"), [BOARDS[0], BOARDS[5], BOARDS[-2]])
def test_abandoned_game_is_imported_up_to_last_move(players, setting, custom):
    for seed in range(3):
        generator = LogGenerator(players, seed, setting, **custom)
        all_moves = [
            answer for answer in parse_log(generator.log).record.answers if not answer.kind.startswith("claim")
        ]
        for entries in [[], *generator.snapshots[:-2]]:
            record = parse_log(generator.log | {"logs": entries}).record
            moves = [answer for answer in record.answers if not answer.kind.startswith("claim")]
            assert record.ended is None
            assert moves == all_moves[: len(moves)]
            assert sum(move.kind == "nominate" for move in moves) == sum("chancellorId" in entry for entry in entries)


def find_first_entry(generator, key):
    return next(
        (number, entry) for number, entry in enumerate(generator.entries, 1) if entry.get(key) not in (None, [])
    )


def invert_policies(cards):
    return [{"liberal": "fascist", "fascist": "liberal"}[card] for card in cards]


@pytest.mark.parametrize(
    ("key", "change", "message"),
    [
        ("chancellorId", lambda entry: entry["presidentId"], "cannot make that move"),
        ("chancellorId", lambda entry: -1, "no player number -1"),
        ("votes", lambda entry: entry["votes"][1:], "number of votes"),
        ("votes", lambda entry: [None] * 7, "no vote for"),
        ("presidentHand", lambda entry: invert_policies(entry["presidentHand"]), "cards drawn"),
        ("chancellorHand", lambda entry: entry["presidentHand"], "cards passed|cannot make"),
        ("enactedPolicy", lambda entry: None, "the rules ask User3 to enact"),
        ("investigationId", lambda entry: entry["presidentId"], "cannot make that move"),
    ],
)
def test_illegal_move_error_names_election(key, change, message):
    generator = LogGenerator(7, 1)
    number, entry = find_first_entry(generator, key)
    entry[key] = change(entry)
    with pytest.raises(InvalidInputError, match=f"Election ({number}|{number + 1}): .*({message})"):
        parse_log(generator.log)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda log: log["logs"][1].update(presidentId=5), "Election 2: the log has User5 stand"),
        (lambda log: log["logs"][0].update(execution=3), "Election 1: the log has User0 execute"),
        (lambda log: log["logs"][0].update(chancellorVeto=True), "Election 1"),
        (lambda log: log["logs"][1]["deckState"].reverse(), "deck that is left"),
        (lambda log: log["logs"][0].update(deckState=["liberal"] * 17), "11 fascist and 6 liberal"),
        (lambda log: log["logs"].append(log["logs"][0]), "already over"),
        (lambda log: log["players"][0].update(role="merlin"), "no role 'merlin'"),
        (lambda log: log["gameSetting"].update(avalonSH={"withPercival": False}), "avalonSH"),
        (lambda log: log["gameSetting"].update(monarchistSH=True), "monarchistSH"),
        (lambda log: log["gameSetting"].update(noTopdecking=[3]), "noTopdecking"),
        (lambda log: log["gameSetting"].update(rebalance7p=True), "rebalance7p"),
        (lambda log: log["customGameSettings"].update(powers=["peekdrop"] * 5), "peekdrop"),
        (lambda log: log["customGameSettings"].update(vetoZone=9), "customGameSettings.*veto_zone"),
    ],
)
def test_invalid_log_or_unsupported_variant_is_rejected(change, message):
    log = LogGenerator(7, 1).log
    change(log)
    with pytest.raises(InvalidInputError, match=message):
        parse_log(log)


def test_integers_accept_floats_and_strings_but_not_booleans():
    log = LogGenerator(7, 1).log
    for convert in (float, str):
        saved = [entry | {"presidentId": convert(entry["presidentId"])} for entry in log["logs"]]
        assert parse_log(log | {"logs": saved, "gameSetting": {"noTopdecking": convert(0)}}).key == parse_log(log).key
    with pytest.raises(ValidationError, match="presidentId"):
        parse_log(log | {"logs": [log["logs"][0] | {"presidentId": True}]})


def test_corrupted_log_is_rejected_or_keeps_winner():
    generator, rng = LogGenerator(7, 1), Random(0)
    for _ in range(300):
        log = json.loads(json.dumps(generator.log))
        corrupt_value(log, rng)
        with suppress(InvalidInputError, ValidationError):
            ended = parse_log(log).record.ended
            assert ended is None or ended.winner == generator.winner


def test_late_claim_is_assigned_to_its_session():
    generator = LogGenerator(5, 4)
    on_time = parse_log(generator.log).record
    number, entry = find_first_entry(generator, "presidentClaim")
    later = next(other for other in generator.entries[number:] if other["presidentId"] == entry["presidentId"])
    assert not later["presidentHand"]
    later["presidentClaim"] = entry.pop("presidentClaim")
    assert parse_log(generator.log).record.log == on_time.log
