"""Supervised stages, time budgets, starts and snapshots, on a tiny model."""

import json
import shutil
from itertools import count

import pytest
import torch
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file

from parlour_games.agents import AgentSpec, ConfigurationError, LanguagePolicy
from parlour_games.agents.example_requests import collect_example_requests
from parlour_games.batch import play
from parlour_games.bots import BotPolicy
from parlour_games.engine import Match
from parlour_games.inference.model_loader import load_model
from parlour_games.registry import get_game
from parlour_training.lineage import WEIGHTS_FILE, load_agent_spec, read_lineage, summarize_lineage
from parlour_training.recipe import Stage, find_recipe, parse_recipe
from parlour_training.schedule import StageProgress
from parlour_training.start import read_start
from parlour_training.trainer import Trainer
from tests.training.helpers import StopTrainingError, load_flat_weights, run_training

TWO_STAGES = {
    "supervised": {"steps": 2, "deals": 2, "learning_rate": 0.05, "warmup": 1},
    "snapshots": {"count": 2, "deals": 3},
    "grpo.steps": 2,
    "grpo.kl": 0.1,
    "grpo.learning_rate": 0.05,
}


def play_bot_matches(game_count):
    return [play(Match(get_game("avalon").setup(5, seed)), BotPolicy("naive")) for seed in range(game_count)]


def read_weights(directory):
    return {name: weight.tolist() for name, weight in load_file(directory / WEIGHTS_FILE).items()}


@pytest.fixture(scope="module")
def two_stage_run(recipe, tmp_path_factory):
    directory = tmp_path_factory.mktemp("stages")
    return directory, *run_training(recipe(changes=TWO_STAGES), directory)


def test_supervised_table_without_grpo_table_omits_grpo():
    recipe = parse_recipe('[agent]\nmodel = "m"\n[task]\ngame = "werewolf"\n[supervised]\nminutes = 5')
    assert list(recipe.stages) == ["supervised"]
    assert recipe.metric == "win"
    assert recipe.supervised.steps == 1_000_000


def test_supervised_stage_ends_in_a_checkpoint_that_is_the_kl_reference(two_stage_run):
    directory, _, reports = two_stage_run
    sft_lineage, summary = (
        read_lineage(directory / "checkpoint-sft"),
        summarize_lineage(read_lineage(directory / "checkpoint")),
    )
    assert sft_lineage["steps"] == {"supervised": 2}
    assert summarize_lineage(sft_lineage)["after"] == summary["sft"]
    assert summary["grpo_gain"] == pytest.approx(summary["after"] - summary["sft"])
    assert reports[3].metrics["kl"] == pytest.approx(0, abs=1e-9)
    assert reports[4].metrics["kl"] > 0


def test_warm_start_keeps_the_base_as_kl_reference(recipe, tmp_path):
    changes = {"warm_start": TWO_STAGES["supervised"], "grpo.steps": 1, "evaluation.deals": 2}
    _, reports = run_training(recipe(changes=changes), tmp_path)
    assert reports[3].metrics["kl"] > 1e-4
    assert not (tmp_path / "checkpoint-sft").exists()


def test_resumed_two_stage_run_matches_an_uninterrupted_run(recipe, two_stage_run, tmp_path):
    for stop_at in 2, 4:
        with pytest.raises(StopTrainingError):
            run_training(recipe(changes=TWO_STAGES), tmp_path, stop_at=stop_at)
    _, reports = run_training(recipe(changes=TWO_STAGES), tmp_path)
    assert reports[-1].metrics["kl"] == two_stage_run[2][-1].metrics["kl"]
    assert read_lineage(tmp_path / "checkpoint") == read_lineage(two_stage_run[0] / "checkpoint")


def test_stage_ends_with_the_snapshot_that_is_best_on_validation_deals(recipe, tmp_path, monkeypatch):
    scores = iter([0.9, 0.2, 0.6, 0.4])
    monkeypatch.setattr(
        "parlour_training.snapshots.SnapshotSeries._validate_adapters", lambda *args: {"score": next(scores)}
    )
    changes = {"snapshots.count": 3, "grpo.steps": 3, "grpo.entropy": 0.1, "evaluation.deals": 2}
    run_training(recipe(changes=changes), tmp_path)
    assert read_lineage(tmp_path / "checkpoint")["selected_snapshot"] == "grpo-snapshot-2"
    assert read_weights(tmp_path / "checkpoint") == read_weights(tmp_path / "checkpoint-grpo-snapshot-2")
    assert read_weights(tmp_path / "checkpoint") != read_weights(tmp_path / "checkpoint-grpo-snapshot-3")


def test_validation_held_out_and_imitated_games_are_disjoint(recipe, tmp_path):
    games = play_bot_matches(10)
    changes = {"supervised": {"collection": "avalon", "decisions": ["vote"]}, "snapshots.count": 1}
    trainer = Trainer(recipe("avalon-reading-imported-cpu", changes), 0, tmp_path, games, demonstrations=games)
    collector = trainer.rollout_collector

    def get_played_seeds(deal_seeds):
        return {episode.match.setup.seed for (episode,) in collector.collect_groups(deal_seeds, 1, BotPolicy())}

    splits = [get_played_seeds(collector.get_held_out_seeds(9)), get_played_seeds(collector.get_validation_seeds(9))]
    splits.append({record.setup.seed for record in trainer.supervised_data.records.values()})
    assert list(map(len, splits)) == [2, 2, 6]
    assert len(set.union(*splits)) == 10


@pytest.mark.parametrize("result", ["won", "lost"])
def test_collection_is_filtered_by_side_result_and_decision(recipe, tmp_path, result):
    games_by_winner = {"good": [], "evil": []}
    for seed in count():
        game = play(Match(get_game("avalon").setup(5, seed)), BotPolicy("strong"))
        games_by_winner[game.ended.winner].append(game)
        if all(games_by_winner.values()):
            break
    games = games_by_winner["good"][:2] + games_by_winner["evil"][:2]
    stage = {"collection": "games", "side": "evil", "result": result, "decisions": ["vote"], "deals": 6}
    data = (
        trainer := Trainer(recipe(changes={"supervised": stage}), 0, tmp_path, demonstrations=games)
    ).supervised_data
    selected_games = [game for game in games if (game.ended.winner == "evil") == (result == "won")]
    data.stage = data.stage.model_copy(update={"deals": len(selected_games)})

    calls = data.collect_recorded_calls(1, trainer.sampler.backend)

    expected_moves = [
        answer.reply.move
        for game in selected_games
        for answer in game.answers
        if answer.kind == "vote" and game.sides[answer.seat] == "evil"
    ]
    assert expected_moves
    assert sorted(json.loads(call.raw)["move"] for call in calls) == sorted(expected_moves)


def test_teacher_results_partition_its_decisions(recipe, tmp_path):
    counts = {}
    for result in "any", "won", "lost":
        trainer = Trainer(recipe(changes={"supervised.result": result, "task.opponents": "strong"}), 0, tmp_path)
        counts[result] = len(
            trainer.supervised_data.collect_teacher_calls(list("abcdefgh"), trainer.sampler.backend, ())
        )
    assert 0 < counts["won"] < counts["any"]
    assert counts["won"] + counts["lost"] == counts["any"]


def test_games_that_the_start_was_trained_on_are_not_held_out(recipe, tmp_path):
    games = play_bot_matches(6)
    stage = {"collection": "avalon", "decisions": ["vote"], "steps": 1, "deals": 1}
    trainer = Trainer(recipe(changes={"supervised": stage, "grpo.steps": 0}), 0, tmp_path, demonstrations=games)
    trainer.run_training("sft", tmp_path / "sft", bool)
    with pytest.raises(ConfigurationError, match="The start was trained on 6"):
        Trainer(recipe("avalon-reading-imported-cpu", {"start": str(tmp_path / "sft")}), 0, tmp_path, games)


def test_time_budget_ends_a_stage_and_sets_its_decay():
    progress, final_steps = StageProgress("supervised", Stage(minutes=1)), []
    while not progress.is_complete:
        final_steps.append(progress.get_optimiser_settings().steps)
        progress.steps, progress.seconds = progress.steps + 1, progress.seconds + 14
    assert progress.steps == 5
    assert final_steps == [200, 5, 5, 5, 5]


def test_run_stops_at_its_time_budget(recipe, tmp_path):
    changes = {"supervised": {"minutes": 1e-9, "deals": 1}, "grpo.steps": 0, "evaluation.deals": 2}
    _, reports = run_training(recipe(changes=changes), tmp_path)
    assert [(report.step, report.total) for report in reports[1:]] == [(1, 1)]
    assert "1 step of imitating strong." in (tmp_path / "checkpoint" / "README.md").read_text()


def test_start_is_the_kl_reference_and_the_score_before_training(recipe, two_stage_run, tmp_path):
    start_directory = two_stage_run[0] / "checkpoint"
    changes = {"start": str(start_directory), "grpo.steps": 1, "lora.rank": 1}
    _, reports = run_training(recipe(changes=changes), tmp_path)
    lineage, start_lineage = read_lineage(tmp_path / "checkpoint"), read_lineage(start_directory)
    assert lineage["start"]["sha256"] == start_lineage["sha256"]
    assert lineage["held_out"]["f1"]["before"] == start_lineage["held_out"]["f1"]["after"]
    assert reports[1].metrics["kl"] == pytest.approx(0, abs=1e-9)
    assert read_weights(tmp_path / "checkpoint-start") == read_weights(start_directory)


@pytest.fixture(scope="module")
def outside_adapter(tiny, tmp_path_factory):
    directory = tmp_path_factory.mktemp("outside")
    config = LoraConfig(r=3, target_modules=["q_proj", "v_proj"], lora_dropout=0.5, init_lora_weights=False)
    get_peft_model(load_model(tiny)[0], config).save_pretrained(directory)
    return directory


def test_outside_adapter_is_continued_with_its_own_shape(recipe, outside_adapter, tmp_path):
    changes = {"start": str(outside_adapter), "grpo.steps": 1, "grpo.entropy": 0.1, "evaluation.deals": 2}
    _, reports = run_training(recipe(changes=changes), tmp_path)
    start_weights = torch.cat([weight.flatten() for weight in load_file(outside_adapter / WEIGHTS_FILE).values()])
    assert 0 < (load_flat_weights(tmp_path) - start_weights).abs().max() < 0.1
    assert reports[1].metrics["sampler_gap"] < 1e-4


@pytest.mark.parametrize(
    ("config_changes", "message"),
    [
        ({"peft_type": "IA3"}, 'must have "peft_type": "LORA"'),
        ({"modules_to_save": ["lm_head"]}, "sets modules_to_save"),
        ({"init_lora_weights": "pissa"}, "sets init_lora_weights"),
        ({"r": 4}, "cannot be loaded"),
        ({"target_modules": ["q_proj"]}, "does not match agent.model"),
        ({"target_modules": ["q_proj", "k_proj", "v_proj"]}, "does not match agent.model"),
        ({"target_modules": ["query"]}, "does not match agent.model"),
    ],
)
def test_unusable_start_is_refused(recipe, outside_adapter, tmp_path, config_changes, message):
    path = shutil.copytree(outside_adapter, tmp_path / "start") / "adapter_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | config_changes))
    with pytest.raises(ConfigurationError, match=message):
        Trainer(recipe(changes={"start": str(path.parent)}), 0, tmp_path)


def test_start_for_another_hub_model_is_refused(outside_adapter, tmp_path):
    path = shutil.copytree(outside_adapter, tmp_path / "start") / "adapter_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"base_model_name_or_path": "lab/model-base"}))
    with pytest.raises(ConfigurationError, match="trained on lab/model-base"):
        read_start(path.parent, "lab/model-instruct")


def test_checkpoint_of_a_greedy_recipe_samples_its_speech(two_stage_run):
    class RecordingBackend:
        context, count = 100_000, len

        def complete(self, prompts):
            temperatures.extend(prompt.temperature for prompt in prompts)
            raise StopTrainingError

    assert parse_recipe(find_recipe("avalon-reading-cpu")[1]).agent.temperature == 0
    temperatures, spec = [], load_agent_spec(two_stage_run[0] / "checkpoint")
    speech, vote, _ = collect_example_requests(get_game("avalon"))
    with pytest.raises(StopTrainingError):
        LanguagePolicy(spec, RecordingBackend()).answer([speech, vote])
    assert temperatures == [1, 0]
    assert "speech_temperature" not in AgentSpec().model_dump()
