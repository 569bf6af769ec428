"""`parlour export --format chat`, `--format parquet` and `parlour show`."""

import json

import numpy
import pandas
import pyarrow.parquet
import pytest
from django.core.management import CommandError

from parlour.agents.models import Agent
from parlour.core.base_command import ResultError
from parlour.matches.models import Collection, Match, Transcript
from parlour_games.engine import Said
from parlour_games.exports import parquet
from parlour_games.measures.scorecard import compute_scorecard
from parlour_games.placeholder import describe_plugin_game
from parlour_games.plugins import Plugin
from parlour_games.registry import GAMES
from tests.agents.helpers import ScriptedServer
from tests.logs.writers import build_online_log, play_bot_game, run_command, write_json

pytestmark = pytest.mark.django_db


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def play_game(game="avalon", *arguments):
    run_command("play", game, "--seed", 1, "--collection", "all", *(arguments or ("--agent", "all=naive")))
    return Match.objects.latest("id")


def export(*arguments):
    return run_command("export", "--collection", "all", *arguments)


def export_chat(*arguments):
    export("--format", "chat", "--out", "chat.jsonl.gz", *arguments)
    return pandas.read_json("chat.jsonl.gz", lines=True)


def export_table(name):
    export("--out", f"{name}.parquet")
    return pandas.read_parquet(f"{name}.parquet")


@pytest.fixture
def model_match():
    with ScriptedServer() as server:
        Agent.objects.create(name="hosted", config=server.build_spec(intent=True, belief=True).model_dump())
        yield play_game("one-night", "--agent", "Alice=hosted")
        server.shutdown()


def test_exports_of_every_game_load_in_datasets(tmp_path):
    from datasets import Dataset

    for name in GAMES:
        play_game(name)
    chat_result = export("--format", "chat", "--out", "chat.jsonl")
    table_result = export("--format", "parquet", "--out", "tables")
    assert chat_result["exported"] == len(GAMES)
    assert table_result["exported"] == len(GAMES)
    chat = Dataset.from_json("chat.jsonl", cache_dir=tmp_path)
    assert len(chat) == chat_result["lines"]
    assert {tuple(message["role"] for message in row) for row in chat["messages"]} == {("system", "user", "assistant")}
    for name, row_count in table_result["rows"].items():
        table = Dataset.from_parquet(f"tables/{name}.parquet", cache_dir=tmp_path)
        assert len(table) == row_count
        assert set(table["game"]) == set(GAMES)


def test_chat_has_the_moves_of_people(tmp_path):
    log_path = write_json(tmp_path / "log", build_online_log(play_bot_game(0, discussion="none")))
    run_command("import", log_path, "--collection", "all")
    votes = [answer.reply.move for answer in Match.objects.get().load_record().answers if answer.kind == "vote"]
    play_game()
    chat = export_chat("--played-by", "person", "--decisions", "vote")
    assert [json.loads(messages[-1]["content"]) for messages in chat.messages] == [{"move": vote} for vote in votes]
    assert chat.credit.str.contains("avalongame.online").all()


def test_chat_keeps_recorded_prompts_unless_an_agent_is_named(model_match):
    calls = [answer.reply.call for answer in model_match.load_record(calls=True).answers if answer.reply.call]
    expected = [[*call.messages, {"role": "assistant", "content": call.raw}] for call in calls]
    assert list(export_chat("--played-by", "model").messages) == expected
    Agent.objects.create(name="terse", config={"kind": "local", "model": "any", "style": "digest"})
    assert all("Reply in JSON" in messages[0]["content"] for messages in export_chat("--agent", "terse").messages)


def test_chat_can_be_limited_to_the_winning_side():
    match = play_game()
    assert set(export_chat("--winners").side) == {match.winner}


def test_game_that_does_not_replay_is_reported_and_the_rest_are_exported():
    changed_match, intact_match = play_game(), play_game("werewolf")
    changed_match.update_and_notify(setup=changed_match.setup | {"seed": "another deal"})
    with pytest.raises(ResultError) as failure:
        export_chat()
    assert failure.value.result["exported"] == 1
    assert failure.value.result["failures"][0]["game_id"] == f"parlour:{changed_match.code}"
    assert set(pandas.read_json("chat.jsonl.gz", lines=True).game) == {intact_match.game}


def test_game_whose_plugin_is_missing_is_shown_and_tabulated():
    match = play_game()
    description = describe_plugin_game(match.load_record().setup, Plugin(None, "parlour-gone", "1.0"))
    match.update_and_notify(game="gone", setup=match.setup | {"game": "gone", "plugin": description})
    match.transcript.events = [event | {"text": "Stored text."} for event in match.transcript.events]
    match.transcript.save()
    assert "Stored text." in run_command("show", text=True)
    assert all(export("--format", "parquet", "--out", "tables")["rows"].values())
    with pytest.raises(ResultError) as failure:
        export_chat()
    assert "needs the plugin parlour-gone" in failure.value.result["failures"][0]["reason"]


def test_messages_table_has_each_message_with_its_round_belief_and_intent():
    record = play_game("avalon", "--agent", "all=strong").load_record()
    messages = export_table("messages")
    assert list(messages.text) == [event.words for _, event in record.events(Said)]
    assert list(messages.speaker) == [event.seat for _, event in record.events(Said)]
    speeches = [answer.reply for answer in record.answers if answer.kind == "speak"]
    public_messages = messages[messages.channel.isna()]
    assert list(public_messages.intent) == [reply.intent for reply in speeches]
    assert (
        tuple(public_messages.suspects.dropna().iloc[0])
        == next(item.belief for item in speeches if item.belief).suspects
    )
    assert messages["round"].iloc[0] == 1
    assert messages["round"].is_monotonic_increasing


def test_decision_scores_average_to_the_scorecard_by_round():
    scores = compute_scorecard(play_game("avalon", "--agent", "all=strong").load_record())
    decisions = export_table("decisions")
    for column, name in ("f1", "f1"), ("follow_rate", "follow"):
        means = decisions.groupby(["seat", "round"])[column].mean().dropna()
        assert len(means) > 3
        for (seat, round_number), mean in means.items():
            assert mean == pytest.approx(pandas.Series(scores[seat][f"{name}.{round_number}"]).mean())


def test_scores_table_equals_the_scores_that_reports_use(model_match):
    names = json.loads(model_match.scorecard.names)
    totals = numpy.frombuffer(model_match.scorecard.totals, "<f8").reshape(model_match.size, -1, 2)
    expected = {
        (seat, name): total / count
        for seat, seat_totals in zip(model_match.setup["seats"], totals, strict=True)
        for name, (total, count) in zip(names, seat_totals, strict=True)
        if count
    }
    assert export_table("scores").set_index(["seat", "score"])["mean"].to_dict() == pytest.approx(expected)


def test_moves_outside_an_experiments_moment_are_not_attributed_to_its_agent():
    match = play_game()
    step, seat, _, _ = match.load_record().answers[0]
    match.update_and_notify(meta=match.meta | {"trial": {"moment": step, "focal": [seat]}})
    decisions = export_table("decisions")
    assert list(decisions[(decisions.seat == seat) & (decisions.player != "")].step) == [step]


def test_row_groups_are_written_incrementally(monkeypatch):
    play_game("one-night", "--games", "3", "--agent", "all=naive")
    expected = export_table("decisions")
    monkeypatch.setattr(parquet, "BATCH_ROW_COUNT", 1)
    monkeypatch.setattr(parquet, "ROW_GROUP_BYTES", 1)
    assert export_table("decisions").to_json() == expected.to_json()
    assert pyarrow.parquet.ParquetFile("decisions.parquet").num_row_groups == 3


def test_empty_collection_gives_empty_tables():
    Collection.objects.create(name="all")
    assert export_table("games").shape == (0, len(parquet.SCHEMAS["games"]))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--winners --out old", "needs --format chat"),
        ("--format chat --decisions vote,speek --out old", "no decision 'speek'. They have: .*speak"),
        ("--format chat --agent nobody --out old", "no agent called"),
        ("--format parquet --out old", "a directory or a .parquet file"),
        ("--format parquet --out missing/tables", "cannot be written"),
    ],
)
def test_invalid_arguments_leave_existing_files_unchanged(tmp_path, arguments, message):
    play_game("one-night")
    (tmp_path / "old").write_text("earlier")
    with pytest.raises(CommandError, match=message):
        export(*arguments.split())
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("old", "earlier")]


def test_control_characters_and_surrogates_in_a_thought_are_harmless():
    match = play_game()
    transcript = Transcript.objects.get()
    transcript.answers[0]["thought"] = "Zoë \x1b[2J \ud83d"
    transcript.save()
    assert export_table("decisions").thought[0] == "Zoë \x1b[2J ?"
    assert r"Zoë \x1b[2J \ud83d" in run_command("show", match.code, text=True)


def test_show_finds_a_match_by_code_address_or_exported_id():
    match, latest_match = play_game(), play_game("werewolf")
    for identifier in match.code.upper(), f"parlour:{match.code}", f"http://site{match.get_absolute_url()}?view=all":
        assert run_command("show", identifier)["code"] == match.code
    assert run_command("show")["code"] == latest_match.code
    with pytest.raises(CommandError, match="There is no match 'nothing'"):
        run_command("show", "nothing")


@pytest.mark.parametrize(("view", "viewer"), [("public", "*"), ("bob", "Bob")])
def test_show_prints_only_what_the_viewer_saw(view, viewer):
    record = play_game("werewolf").load_record()
    result = run_command("show", "--view", view)
    assert [line["text"] for line in result["lines"]] == [event.text() for event in record.get_view(viewer).events]
    assert [seat["seat"] for seat in result["seats"] if seat["role"]] == [viewer] * (viewer in record.seats)
    assert all(text.startswith(viewer) for line in result["lines"] for text in line["reasoning"])


def test_show_refuses_a_match_in_progress():
    match = play_game()
    match.update_and_notify(state=Match.State.LIVE)
    with pytest.raises(CommandError, match="in progress"):
        run_command("show", match.code)
