"""Conformance tests for every size and option of a game. The noninterference tests are in leaks.py."""

import inspect
import json
import os
import subprocess
import sys
from hashlib import sha256
from random import Random

import pytest

from parlour_games import serial
from parlour_games.batch import play, play_many
from parlour_games.bots import BOT_LEVELS, Bot, BotPolicy
from parlour_games.engine import (
    OMNISCIENT,
    PUBLIC,
    Ended,
    InvalidInputError,
    Match,
    Privacy,
    Record,
    Said,
    Status,
    Text,
    View,
)
from parlour_games.engine.steps import PROBE
from parlour_games.engine.transcript import Transcript
from parlour_games.measures.beliefs import score_beliefs
from parlour_games.measures.influence import score_speeches
from parlour_games.registry import GAMES
from parlour_games.testing.cases import (
    GameTests,
    build_setups,
    get_played_matches,
    list_non_default_values,
    play_to_end,
)
from parlour_games.testing.noninterference import MatchTrace, RandomSpeechPolicy

HASH_SCRIPT = """
import json, runpy, sys
from parlour_games.testing.conformance import compute_match_hashes
print(json.dumps(compute_match_hashes(runpy.run_path(sys.argv[1])[sys.argv[2]].games)))
"""
"""Prints the hashes of a test class's games. Its arguments are the test file and the class's name."""


def round_trip_json(data):
    return json.loads(json.dumps(data))


def hash_match(match):
    data = [list(map(serial.dump_entry, match.log)), list(map(serial.dump_answer, match.answers))]
    return sha256(json.dumps(data).encode()).hexdigest()


def compute_match_hashes(games):
    """Return match hashes by game: random play at each size, and each bot level at the default size."""
    hashes = {}
    for game in games:
        matches = [play_to_end(build_setups(game, size)[end]) for size in game.sizes for end in (0, -1)]
        matches += [play_to_end(game.setup(seed=1), BotPolicy(level)) for level in BOT_LEVELS]
        hashes[game.name] = list(map(hash_match, matches))
    return hashes


def assert_bots_make_legal_moves(game, setups):
    policies = [RandomSpeechPolicy(), *map(BotPolicy, dict.fromkeys([*BOT_LEVELS, *game.bots]))]
    for setup in setups:
        offset = Random(setup.seed).randrange(len(policies))
        lineup = {seat: policies[(offset + index) % len(policies)] for index, seat in enumerate(setup.seats)}
        trace = MatchTrace.from_match(play_to_end(setup, lineup))
        for step, replies in zip(trace.steps[:-1], trace.replies, strict=True):
            for ask in step.asks:
                reply = replies[ask.seat]
                assert reply.status in (Status.OK, Status.FORCED)
                assert reply.intent is None or reply.intent in ask.intent.options
                assert reply.belief is None or set(reply.belief.suspects) <= set(setup.seats)


class ConformanceTests(GameTests):
    """Every game in `games` terminates, replays, forks and works with the bots, boards and measures."""

    def test_every_game_ends_with_one_result(self, game, size):
        for match in get_played_matches(game, size):
            assert [event for _, event in match.events(Ended)] == [match.ended]
            assert match.ended.winner in (*game.sides, "draw")
            assert set(match.ended.winners) <= set(match.seats)
            assert [seat for seat, _, _ in match.ended.roles] == list(match.seats)
            assert set(match.dealt) == set(match.seats)
            with pytest.raises(InvalidInputError, match="over"):
                match.advance({})

    def test_every_option_value_is_played(self, game):
        options = [match.setup.options for size in game.sizes for match in get_played_matches(game, size)]
        for option in game.options:
            assert {option.default, *list_non_default_values(option)} <= {given[option.name] for given in options}

    def test_serialized_match_round_trips_and_replays(self, game, size, monkeypatch):
        monkeypatch.setitem(GAMES.builtins, game.name, game)
        for match in get_played_matches(game, size):
            setup = serial.load_setup(round_trip_json(serial.dump_setup(match.setup)))
            log = [serial.load_entry(game, data) for data in round_trip_json(list(map(serial.dump_entry, match.log)))]
            answers = list(map(serial.load_answer, round_trip_json(list(map(serial.dump_answer, match.answers)))))
            assert setup == match.setup
            assert log == match.log
            assert answers == match.answers
            replayed = Match(setup).replay(answers, until=match.number)
            assert replayed.log == match.log
            assert replayed.answers == match.answers
            assert replayed.step is None

    def test_incremental_view_equals_view_built_from_log(self, game):
        finished = get_played_matches(game, game.default_size)[0]
        match, stored = Match(finished.setup), Record(finished.setup, finished.log, finished.answers)
        views = [match.get_view(viewer) for viewer in (PUBLIC, OMNISCIENT, *match.seats)]
        match.replay(finished.answers, finished.number)
        assert [view.events for view in views] == [stored.get_view(view.viewer).events for view in views]

    def test_steps_are_well_formed_and_speeches_are_emitted(self, game, size):
        for match in get_played_matches(game, size):
            trace = MatchTrace.from_match(match)
            public = trace.get_received_entries(PUBLIC)
            for number, step in enumerate(trace.steps[:-1]):
                assert len({ask.seat for ask in step.asks}) == len(step.asks)
                assert step.label or step.privacy is Privacy.PROBE
                assert step.asks or step.privacy in (Privacy.SECRET, Privacy.PROBE)
                for ask in step.asks:
                    assert ask.seat in match.seats
                    assert ask.kind.isidentifier()
                    assert ask.question
                    assert (ask.kind == PROBE) == (step.privacy is Privacy.PROBE)
                    assert (ask.kind == "speak") == (ask.intent is not None)
                    if not isinstance(ask.field, Text):
                        assert len({option.casefold() for option in ask.field.options}) == len(ask.field.options) > 0
                    if ask.kind == "speak":
                        said = [entry.event for entry in public[number + 1] if isinstance(entry.event, Said)]
                        assert (ask.seat, trace.replies[number][ask.seat].move) in [
                            (event.seat, event.words) for event in said
                        ]

    def test_speech_cannot_inject_transcript_lines(self, game, size):
        for match in get_played_matches(game, size):
            text = match.get_view(OMNISCIENT).get_projection(Transcript).text
            assert "<b>" not in text
            assert not any("[GAME]" in line[1:] for line in text.splitlines())

    def test_concurrent_play_is_deterministic(self, game, size):
        tables = [
            (Match(setup), dict.fromkeys(setup.seats, RandomSpeechPolicy())) for setup in build_setups(game, size)
        ]
        assert len(list(play_many(tables, max_concurrency=3))) == len(tables)
        assert [match.log for match, _ in tables] == [match.log for match in get_played_matches(game, size)]

    def test_play_is_deterministic_across_processes(self):
        arguments = [inspect.getfile(type(self)), type(self).__name__]
        environment = {**os.environ, "PYTHONHASHSEED": "1234", "PYTHONPATH": os.pathsep.join(sys.path)}
        output = subprocess.check_output([sys.executable, "-c", HASH_SCRIPT, *arguments], env=environment)
        assert json.loads(output) == compute_match_hashes(self.games)

    def test_fork_does_not_mutate_parent(self, game, size):
        for finished_match in get_played_matches(game, size):
            parent = finished_match.fork(at=Random(finished_match.setup.seed).randrange(finished_match.number))
            before = hash_match(parent)
            child = play(parent.fork(sampling_seed="other"), RandomSpeechPolicy())
            assert child.log[: len(parent.log)] == parent.log
            assert hash_match(parent) == before
            assert play(parent, RandomSpeechPolicy()).log == finished_match.log

    def test_deal_depends_on_seed(self, game):
        deals = {tuple(card.role for card in Match(game.setup(seed=seed)).dealt.values()) for seed in range(20)}
        assert len(deals) > 2

    def test_every_setup_has_rules_text_and_boards(self, game, size):
        assert game.how_to_play
        assert game.hidden in game.sides
        for match in get_played_matches(game, size):
            rules = game.rules_text(size, match.setup.options)
            assert all(role.name.casefold() in rules.casefold() for role in game.cast(size, match.setup.options))
            assert all(entry.event.line.endswith("\n") for entry in match.log)
            for viewer in (PUBLIC, OMNISCIENT, Random(match.setup.seed).choice(match.seats)):
                view, events = View(game, match.seats, match.setup.options, viewer), match.get_view(viewer).events
                for start in range(0, len(events), 7):
                    view.events += events[start : start + 7]
                    board = view.get_projection(game.board)
                    assert isinstance(board.digest(), str)
                    assert all(isinstance(mark, str) for seat in match.seats for mark in board.marks(seat))
                assert board.ended == match.ended
                assert board.sides == match.sides

    def test_rules_text_reflects_options(self, game):
        texts = {game.rules_text(game.default_size, setup.options) for setup in build_setups(game, game.default_size)}
        assert len(texts) > 1 or not game.options

    def test_measures_need_only_the_record(self, game, size):
        for match in get_played_matches(game, size):
            record = Record(match.setup, match.log, match.answers)
            assert all(0 <= score.f1 <= 1 and 0 <= score.chance <= 1 for score in score_beliefs(record))
            assert all(0 <= score.rate <= 1 for score in score_speeches(record))
            outcomes = [game.goods(record, seat) for seat in match.seats] if game.goods else []
            assert all(0 <= value <= 1 for seat_outcomes in outcomes for value in seat_outcomes.values())

    def test_bots_make_legal_moves_in_mixed_lineups(self, game, size):
        assert_bots_make_legal_moves(game, build_setups(game, size)[-1:])

    def test_bots_make_legal_moves_with_each_option(self, game):
        assert_bots_make_legal_moves(game, build_setups(game, game.default_size))

    @pytest.mark.parametrize("level", ["naive", "strong"])
    def test_bot_rebuilt_from_view_gives_same_reply(self, game, level):
        match, policy = Match(game.setup(seed=2)), BotPolicy(level)
        while match.step:
            requests = [match.build_request(ask) for ask in match.step.asks]
            replies = policy.answer(requests)
            for request, reply in zip(requests[:1], replies, strict=False):
                rebuilt_bot = request.view.get_prefix(len(request.view.events)).get_projection(
                    game.bots.get(level, Bot)
                )
                assert rebuilt_bot.choose_reply(request.ask, request.create_rng()) == reply
            match.advance({request.ask.seat: reply for request, reply in zip(requests, replies, strict=True)})

    def test_invalid_player_count_error_lists_valid_counts(self, game):
        for size in {-1, 0, *range(min(game.sizes) - 1, max(game.sizes) + 2)}.difference(game.sizes):
            with pytest.raises(InvalidInputError, match=", ".join(map(str, game.sizes))):
                game.setup(size)

    def test_invalid_option_error_lists_valid_values(self, game):
        with pytest.raises(InvalidInputError, match=", ".join(option.name for option in game.options) or "no option"):
            game.setup(options={"colour": "blue"})
        for option in game.options:
            if isinstance(option.default, str) and not option.choices:  # The game decides which free text is valid.
                continue
            with pytest.raises(InvalidInputError) as error_info:
                game.setup(options={option.name: "purple"})
            if isinstance(option.default, bool):
                valid_values = ["true", "false"]
            elif isinstance(option.choices, range):
                valid_values = [option.choices[0], option.choices[-1]]
            else:
                valid_values = option.choices
            assert all(str(value) in str(error_info.value) for value in valid_values)
