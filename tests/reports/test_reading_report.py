import pytest
from django.core.management import CommandError

from parlour.matches.models import Match
from tests.logs.writers import (
    MULTI_ROUND_OPTIONS,
    SHARED_DATA_DIRECTORY,
    build_multi_round_log,
    needs_real_logs,
    play_bot_game,
    run_command,
    write_json,
)

pytestmark = pytest.mark.django_db


def play_collection(collection, seed, game="avalon", games=12):
    run_command("play", game, "--games", games, "--seed", seed, "--collection", collection)


def run_reading_report(collection, *options):
    return run_command("report", "reading", "--collection", collection, *options)


def test_agents_are_compared_with_chance_and_the_reference_reader():
    play_collection("bots", 1)
    result = run_reading_report("bots")
    agents, reference = result["agents"], result["reference"]
    assert result["chance"] == pytest.approx(0.4)
    assert reference["games_by_round"]["1"] == agents["games_by_round"]["1"] == 12
    assert agents["chance_by_round"]["3"] == 0.5
    assert min(scores["3"] for scores in (agents["f1_by_round"], agents["reference_f1_by_round"])) > 0.5
    assert reference["ci_by_round"]["3"][0] < reference["f1_by_round"]["3"] < reference["ci_by_round"]["3"][1]
    assert run_reading_report("bots", "--sample", 5)["reference"]["games_by_round"]["1"] == 5
    assert "Reading by mission" in run_command("report", "reading", "--collection", "bots", text=True)


def test_report_is_cached_until_its_games_change(django_assert_max_num_queries):
    play_collection("bots", 1, games=3)
    first = run_reading_report("bots")
    with django_assert_max_num_queries(20) as queries:
        assert run_reading_report("bots") == first
    assert not any('"events"' in query["sql"] for query in queries)
    play_collection("bots", 2, games=1)
    assert run_reading_report("bots")["reference"]["games_by_round"]["1"] == 4


def test_games_in_the_training_set_are_cross_validated():
    for collection, seed in (("bots", 1), ("same deals", 1), ("other deals", 2)):
        play_collection(collection, seed)
    cross_validated = run_reading_report("bots")["reference"]
    assert cross_validated["cross_validated"]
    for name in ("bots", "same deals"):
        assert (
            run_reading_report("bots", "--fit-on", name)["reference"]["f1_by_round"] == cross_validated["f1_by_round"]
        )
    assert not run_reading_report("bots", "--fit-on", "other deals")["reference"]["cross_validated"]


def test_reimported_logs_give_the_same_scores(tmp_path):
    logs = write_json(
        tmp_path / "games.json",
        [build_multi_round_log(play_bot_game(seed, **MULTI_ROUND_OPTIONS)) for seed in range(12)],
    )
    references = []
    for _ in range(2):
        Match.objects.all().delete()
        run_command("import", logs, "--collection", "logs")
        references.append(run_reading_report("logs", "--sample", 4)["reference"])
    assert references[0] == references[1]


def test_mixed_collection_requires_a_game_and_the_reference_is_optional():
    play_collection("mixed", 1, games=1)
    play_collection("mixed", 1, "deception", games=2)
    play_collection("other", 1, "deception", games=1)
    with pytest.raises(CommandError, match=r"--game.*: avalon, deception"):
        run_reading_report("mixed")
    with pytest.raises(CommandError, match="no games of Avalon"):
        run_reading_report("mixed", "--game", "avalon", "--fit-on", "other")
    assert run_reading_report("mixed", "--game", "avalon")["games"] == 1
    result = run_reading_report("mixed", "--game", "deception")
    assert result["reference"] is None
    assert result["agents"]["games_by_round"]["1"] == 2


@needs_real_logs
@pytest.mark.parametrize(
    ("directory", "min_round_3_f1", "min_round_4_f1"),
    [("avalongame-online", 0.6, 0.68), ("multi-round-avalon", 0.85, 0.95)],
)
def test_reference_reader_reaches_minimum_f1_on_held_out_real_games(directory, min_round_3_f1, min_round_4_f1):
    run_command("import", SHARED_DATA_DIRECTORY / directory, "--collection", "real")
    scores = run_reading_report("real")["reference"]["f1_by_round"]
    assert scores["3"] > min_round_3_f1
    assert scores["4"] > min_round_4_f1


@pytest.mark.parametrize(("game", "chance"), [("spyfall", 1 / 5), ("deception", None), ("one-night", None)])
def test_chance_needs_no_reference_reader(game, chance):
    play_collection("bots", 1, game, games=2)
    result = run_reading_report("bots")
    assert 0 < result["chance"] < 1
    assert result["chance"] == result["chance_by_round"]["1"]
    assert chance is None or result["chance"] == pytest.approx(chance)
