"""Reading logs from directories and files: encodings, layouts, invalid input and size limits."""

import json
import os
import re
import subprocess
import sys
import tracemalloc
from io import BufferedReader, BytesIO
from unicodedata import normalize

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from parlour_games.engine import InvalidInputError
from parlour_games.logs import json_stream, read_logs
from parlour_games.logs.reading import is_game_path
from tests.logs.writers import (
    MULTI_ROUND_OPTIONS,
    build_multi_round_log,
    build_online_log,
    play_bot_game,
    read_games_and_failures,
    write_json,
    write_tournament,
)

GAME_JSON = json.dumps(build_online_log(play_bot_game(0, discussion="none")))
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**53), 2**53) | st.floats(-1e9, 1e9) | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=6,
)
BYTE_FRAGMENTS = [
    b"{",
    b"}",
    b"[",
    b"]",
    b":",
    b",",
    b'"games"',
    b'"',
    b"\\ud83d",
    b"\r",
    b"\n",
    b"null",
    b"1e999",
    b"9" * 30,
]
hypothesis_settings = settings(max_examples=150, derandomize=True, deadline=None)


@pytest.mark.parametrize(
    ("name", "text", "count"),
    [
        ("log", GAME_JSON, 1),
        ("log.txt", "\ufeff" + json.dumps(json.loads(GAME_JSON), indent=2).replace("\n", "\r\n"), 1),
        ("list.json", f"[{GAME_JSON}, {GAME_JSON}]", 2),
        ("joined.json", f"{GAME_JSON}\n{GAME_JSON}", 2),
        ("lines.jsonl", f"\ufeff{GAME_JSON}\r\n\r\n{GAME_JSON}", 2),
        ("list.jsonl", f"\r\n[\n{GAME_JSON},\n{GAME_JSON}\n]", 2),
    ],
    ids=lambda value: str(value)[:12],
)
def test_all_file_layouts_give_same_game(tmp_path, name, text, count):
    (tmp_path / name).write_bytes(text.encode())
    games, failures = read_games_and_failures(tmp_path)
    assert [game.record.log for game in games] == [play_bot_game(0, discussion="none").log] * count
    assert failures == []


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("cut.json", GAME_JSON[:500].encode(), "cut short"),
        ("cut.jsonl", GAME_JSON[:500].encode(), "Line 1. It is cut short"),
        ("empty.json", b"", "empty"),
        ("blank.json", b" \n", "empty"),
        ("blank.jsonl", b" \n", "empty"),
        ("picture.png", b"\x89PNG\r\n\x1a\n\0\0", "not JSON"),
        ("notes.txt", b"Alice was Merlin.", "not JSON"),
        ("wide.json", GAME_JSON.encode("utf-16"), "is in UTF-16. Save it as UTF-8"),
        ("wide.jsonl", f"{GAME_JSON}\n{GAME_JSON}".encode("utf-16"), "is in UTF-16. Save it as UTF-8"),
        ("comma.json", GAME_JSON[:-1].encode() + b",}", "trailing comma"),
        ("quoted.json", b'{"a": "so, ]" "b": 1}', "after key and value"),
        ("word_and_comma.json", b'{"a": tru,}', "invalid string"),
        ("cut_in_a_word.jsonl", b'{"format": "parl\r\n', "Line 1. It is cut short"),
        ("nan.jsonl", b'{"time": NaN}', """near '{"time": NaN}'"""),
        ("word.json", GAME_JSON.replace('"APPROVED"', '"PASSED"').encode(), "or 'PENDING'. It is 'PASSED'."),
        ("latin.json", GAME_JSON.replace("Bob", "Zoë").encode("latin-1"), "UTF-8"),
        ("nan.json", b'{"time": NaN}', "NaN"),
        ("other.json", b'{"name": "a package"}', "no game in a format that Parlour reads"),
        ("number.json", b"7", "no game in a format"),
        ("deep.json", b"[" * 100_000, "nested more than 200 deep"),
        ("deep.jsonl", b'{"a":' * 100_000, "nested more than 200 deep"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_invalid_file_is_reported_and_other_files_are_imported(tmp_path, name, content, reason):
    (tmp_path / name).write_bytes(content)
    (tmp_path / "z").write_text(GAME_JSON)
    games, [failure] = read_games_and_failures(tmp_path)
    assert len(games) == 1
    assert failure.file == str(tmp_path / name)
    assert reason in failure.reason


def test_non_regular_file_is_rejected_without_blocking(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "loop").symlink_to(tmp_path)
    reasons = [failure.reason for failure in read_games_and_failures(tmp_path, tmp_path / "absent")[1]]
    assert [reason[:20] for reason in reasons] == [
        "This is not a plain ",
        "Links to folders are",
        "It cannot be read: N",
    ]


@hypothesis_settings
@given(st.lists(st.dictionaries(st.text(max_size=3), VALUES, max_size=3), max_size=3), st.sampled_from([None, 1]))
def test_streaming_and_whole_file_parsers_round_trip_json(items, indent):
    text = json.dumps({"games": items}, indent=indent, ensure_ascii=bool(indent)).encode()
    *games, _ = json_stream.iter_objects(BufferedReader(BytesIO(text)), is_game_path)
    assert [value for _, value, _ in games] == json_stream.parse_json(text)["games"] == items


@hypothesis_settings
@given(st.lists(st.sampled_from(BYTE_FRAGMENTS) | st.binary(max_size=3), max_size=12).map(b"".join))
def test_arbitrary_bytes_parse_or_raise_invalid_input(text):
    for reader in (
        json_stream.parse_json,
        lambda text: list(json_stream.iter_objects(BufferedReader(BytesIO(text)), is_game_path)),
    ):
        try:
            reader(text)
        except InvalidInputError as error:
            assert re.search("not JSON|cut short", str(error))


MEMORY_LIMITED_SCRIPT = """
import resource, sys
from parlour_games.logs import read_logs
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
for refusal in read_logs(sys.argv[1:]):
    print(refusal.reason)
"""


def test_oversized_files_are_rejected_within_memory_limit(tmp_path):
    cases = {
        "long.json": (b'{"a": "' + b"a" * 2**24, "One game can take 8 MiB at most."),
        "wide.json": (b'{"a": [' + b"123456789012345," * 2**20, "One game can take 8 MiB at most."),
        "long.jsonl": (b'{"a": "', "Line 1: a line can take 256 MiB at most."),
        "deep.json": (b"[" * 2**24, "The JSON is nested more than 200 deep."),
    }
    for name, (prefix, _) in cases.items():
        (tmp_path / name).write_bytes(prefix)
        # Extend to a 4 GiB sparse file, which uses no extra disk space.
        os.truncate(tmp_path / name, 2**32)
    command = [sys.executable, "-c", MEMORY_LIMITED_SCRIPT, *cases]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    output = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True).stdout
    assert output.splitlines() == [reason for _, reason in cases.values()]


def test_game_before_oversized_game_is_imported(tmp_path, monkeypatch):
    monkeypatch.setattr(json_stream, "MAX_OBJECT_BYTES", 2**20)
    monkeypatch.setattr(json_stream, "MAX_LINE_BYTES", 2**20)
    for name in ("big.json", "big.jsonl"):
        (tmp_path / name).write_text(f'{GAME_JSON}\n{{"a": "{"a" * 2**21}"}}')
        games, [failure] = read_games_and_failures(tmp_path / name)
        assert len(games) == 1
        assert "1 MiB at most" in failure.reason


@pytest.mark.parametrize(("name", "text"), [("table.json", json.dumps([{}] * 5000)), ("text.jsonl", "word\n" * 5000)])
def test_reading_stops_after_100_failures(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    failures = read_games_and_failures(tmp_path)[1]
    assert len(failures) == 101
    assert "the rest is not read" in failures[-1].reason


def test_auxiliary_files_are_skipped_unless_passed_explicitly(tmp_path):
    write_tournament(tmp_path)
    for name in ("LICENSE", "README.md", "tournament_summary.txt", ".DS_Store"):
        (tmp_path / name).write_text("Not a game.")
    assert (
        read_games_and_failures(tmp_path)[1]
        == read_games_and_failures(tmp_path / "all_games.json", tmp_path / "player_memories.json")[1]
        == []
    )
    assert "not JSON" in read_games_and_failures(tmp_path / "LICENSE")[1][0].reason
    assert "holds reflections" in read_games_and_failures(tmp_path / "player_memories.json")[1][0].reason


def test_invalid_game_does_not_affect_other_games(tmp_path):
    logs = write_tournament(tmp_path)
    logs[1]["missions"].pop()
    games, [failure] = read_games_and_failures(write_json(tmp_path / "all_games.json", {"games": logs}))
    assert [game.extras["game_number"] for game in games] == [1, 3]
    assert failure.reason.startswith("Game 2. ")
    (tmp_path / "three.jsonl").write_text(f"{GAME_JSON}\n{GAME_JSON[:99]}\n{GAME_JSON}\n")
    games, [failure] = read_games_and_failures(tmp_path / "three.jsonl")
    assert len(games) == 2
    assert failure.reason[:8] == "Line 2. "


@pytest.mark.parametrize("tail", ["", "\0\0\0"])
def test_games_before_truncation_are_imported(tmp_path, tail):
    write_tournament(tmp_path)
    path = tmp_path / "all_games.json"
    path.write_text(path.read_text()[:-200] + tail)
    games, [failure] = read_games_and_failures(tmp_path)
    assert len(games) == 2
    assert failure.reason.endswith("Games kept from before that: 2.")


def test_reflections_are_attached_to_their_games(tmp_path):
    logs = write_tournament(tmp_path)
    write_json(tmp_path / "game_02.json", logs[1])
    games, _ = read_games_and_failures(tmp_path)
    assert [(game.extras["tournament"], game.extras["game_number"]) for game in games] == [
        ("cup", n) for n in (1, 2, 3, 2)
    ]
    assert games[2].extras["reflections"]["Bob"]["self_assessment"] == "Bob on game 3."
    assert list(games[2].extras["reflections"]["Bob"]["observations"]) == ["Alice", "Carol", "Dave", "Erin"]


def test_tournament_file_names_allow_case_changes_and_copy_suffix(tmp_path):
    logs = write_tournament(tmp_path)
    write_json(tmp_path / "game_02.json", logs[1])
    before = [game.extras for game in read_games_and_failures(tmp_path)[0]]
    for path in list(tmp_path.iterdir()):
        path.rename(path.with_name(path.name.upper()))
    games, failures = read_games_and_failures(tmp_path)
    assert [game.extras for game in games] == before
    assert failures == []
    games, _ = read_games_and_failures(write_json(tmp_path / "copy" / "All_Games (1).JSON", {"games": logs}))
    assert [game.extras["tournament"] for game in games] == ["avalon_tournament_20260102_030400"] * 3


def test_names_are_unicode_normalized(tmp_path):
    for form in ("NFC", "NFD"):
        (tmp_path / form).write_text(GAME_JSON.replace("Bob", normalize(form, "Zoë")), encoding="utf-8")
    (first, second), _ = read_games_and_failures(tmp_path)
    assert first.key == second.key
    assert first.record.seats[1] == "Zoë"


def test_invalid_reflections_are_rejected_and_games_are_imported(tmp_path):
    logs, memories = write_tournament(tmp_path), tmp_path / "player_memories.json"
    write_json(tmp_path / "all_games.json", {"games": logs[::-1]})
    for reason in ("another deal", "cut short"):
        games, [failure] = read_games_and_failures(tmp_path)
        assert failure.file == str(memories)
        assert reason in failure.reason
        assert ["reflections" in game.extras for game in games] == [False] * 3
        memories.write_text(memories.read_text()[:-50])


def test_memory_is_independent_of_game_count(tmp_path):
    log = build_multi_round_log(play_bot_game(0, **MULTI_ROUND_OPTIONS))

    def measure_peak_memory(count):
        path = write_json(tmp_path / "all_games.json", {"games": [log] * count})
        tracemalloc.start()
        assert sum(1 for _ in read_logs([path])) == count
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak_bytes

    assert measure_peak_memory(200) < measure_peak_memory(50) + 1_500_000
