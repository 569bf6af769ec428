"""Prompts are deduplicated in memory, in the database and in exports, and read back exactly."""

import json
import pickle
import tracemalloc
from dataclasses import replace
from importlib import import_module
from random import Random
from zlib import crc32

import pytest
from django.apps import apps
from hypothesis import given, settings
from hypothesis import strategies as st

from parlour.matches import repository
from parlour.matches.models import Answer, CallLog, Match
from parlour_games import engine, serial
from parlour_games.agents import AgentSpec, Completion, LanguagePolicy
from parlour_games.batch import play
from parlour_games.engine import Call, Reply
from parlour_games.engine.prompt_pool import PromptPool
from parlour_games.logs import json_stream
from parlour_games.registry import GAMES
from tests.agents.helpers import StubBackend, get_first_valid_value
from tests.logs.writers import run_command


class VerboseBackend(StubBackend):
    """Makes long, distinct speeches, returns token ids, and keeps a checksum of each prompt."""

    def __init__(self, context=1_000_000):
        self.context, self.rng, self.checksums = context, Random(0), []

    def complete(self, prompts):
        return [Completion(self.create_call(prompt), 0.5) for prompt in prompts]

    def create_call(self, prompt):
        reply = json.dumps(get_first_valid_value(prompt.schema)).replace("Hello.", self.rng.randbytes(400).hex(" ", 4))
        ids = [crc32(word.encode()) % 50_000 for word in prompt.messages[-1]["content"].split()]
        call = prompt.create_call(reply, prompt_ids=ids)
        self.checksums.append(compute_checksum(call))
        return call


def compute_checksum(call):
    return crc32(json.dumps([call.messages, call.prompt_ids]).encode())


def play_game(round_count, backend):
    setup = GAMES["avalon"].setup(5, "0", {"discussion_rounds": round_count})
    return play(engine.Match(setup), LanguagePolicy(AgentSpec(kind="local", model="verbose"), backend))


def save_game(game):
    return repository.save_matches(
        [repository.PlayedMatch(game, {})], collection=repository.get_or_create_collection("all")
    )[0]


def get_checksums(record):
    return sorted(compute_checksum(answer.reply.call) for answer in record.answers if answer.reply.call)


MESSAGES = st.lists(st.fixed_dictionaries({"role": st.just("user"), "content": st.text("ab\n\r\u2028\0")}), max_size=3)
CALLS = st.builds(Call, MESSAGES, st.just(""), prompt_ids=st.none() | st.lists(st.integers(0, 2)))


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(CALLS))
def test_any_calls_load_as_they_were_dumped(calls):
    dump_pool, load_pool = PromptPool(), PromptPool()
    dumped = json.loads(json.dumps([serial.dump_pooled_call(call, dump_pool) for call in calls]))
    assert [serial.load_call(data, load_pool) for data in dumped] == calls


def test_pooled_call_can_be_copied_pickled_and_changed():
    expected = Call([{"role": "user", "content": "a\nb"}], "raw", prompt_ids=[1, 2])
    call = serial.load_call(serial.dump_pooled_call(expected, PromptPool()), PromptPool())
    assert replace(call) == expected
    assert pickle.loads(pickle.dumps(call)) == expected
    call.prompt_ids = [3]
    assert serial.load_call(serial.dump_pooled_call(call, PromptPool()), PromptPool()).prompt_ids == [3]


@pytest.mark.parametrize(
    "delta",
    [
        {"prefix": 5, "chunks": []},
        {"prefix": -1, "chunks": []},
        {"prefix": 0, "chunks": [[1]]},
        {"prefix": 0, "chunks": ["a" * 2**20, *[1] * 200]},
    ],
)
def test_invalid_delta_is_rejected(delta):
    with pytest.raises(ValueError, match="a prompt"):
        PromptPool().load_delta(delta, str)


@pytest.mark.django_db
@pytest.mark.parametrize("context", [1_000_000, 4000], ids=["whole transcript", "truncated transcript"])
def test_prompts_are_exact_after_storage_export_and_import(tmp_path, context):
    backend = VerboseBackend(context)
    game = play_game(2, backend)
    expected = sorted(backend.checksums)
    assert get_checksums(game) == expected
    assert get_checksums(save_game(game).load_record(calls=True)) == expected
    run_command("export", "--collection", "all", "--out", tmp_path / "out.jsonl")
    Match.objects.all().delete()
    run_command("import", tmp_path / "out.jsonl")
    assert get_checksums(Match.objects.get().load_record(calls=True)) == expected


@pytest.mark.django_db
def test_export_size_and_loaded_memory_are_linear_in_game(tmp_path):
    sizes, peaks = [], []
    for round_count in (2, 8):
        Match.objects.all().delete()
        match = save_game(play_game(round_count, VerboseBackend()))
        run_command("export", "--collection", "all", "--out", tmp_path / "out.jsonl")
        sizes.append((tmp_path / "out.jsonl").stat().st_size)
        tracemalloc.start()
        match.load_record(calls=True)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert sizes[1] < 4 * sizes[0]
    assert peaks[1] < 4 * peaks[0]


@pytest.mark.django_db
def test_export_line_has_no_size_limit(tmp_path, monkeypatch):
    run_command("play", "werewolf", "--games", 2, "--collection", "all")
    run_command("export", "--collection", "all", "--out", tmp_path / "out.jsonl")
    monkeypatch.setattr(json_stream, "MAX_LINE_BYTES", 100)
    assert run_command("import", tmp_path / "out.jsonl")["duplicates"] == 2


@pytest.mark.django_db
def test_live_rows_store_line_once_and_ignore_repeated_reply():
    match = Match.objects.create(game="avalon", size=5, setup={})
    first, second = (Call([{"role": "user", "content": f"Shared line.\n{seat}"}], "") for seat in "AB")
    Answer.objects.create(match=match, step=0, seat="Old", reply={}, call=serial.dump_call(first))
    for calls in ({"A": first}, {"A": second, "B": second}):
        for seat, data in match.dump_live_calls({seat: Reply("", call=call) for seat, call in calls.items()}).items():
            Answer.objects.create(match=match, step=0, seat=seat, reply={}, call=data)
    assert match.load_live_calls(PromptPool()) == {(0, "Old"): first, (0, "A"): first, (0, "B"): second}
    assert "Shared line." not in str(Answer.objects.get(seat="B").call)


@pytest.mark.django_db
def test_migration_pools_large_call_logs(monkeypatch):
    game = play_game(1, VerboseBackend())
    match = save_game(game)
    expected = json.dumps(CallLog.objects.get().calls)
    CallLog.objects.update(
        calls=[
            (index, serial.dump_call(answer.reply.call))
            for index, answer in enumerate(game.answers)
            if answer.reply.call
        ]
    )
    assert get_checksums(match.load_record(calls=True)) == get_checksums(game)
    migration = import_module("parlour.matches.migrations.0007_pool_prompts")
    monkeypatch.setattr(migration, "MIN_COMPRESSED_BYTES", 100)
    migration.pool_prompts(apps, None)
    assert json.dumps(CallLog.objects.get().calls) == expected
