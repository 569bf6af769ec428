"""Opponent mixes, the frozen base, snapshot pools and self-play, on a tiny model."""

import re
from collections import Counter

import pytest
import torch

from parlour_games.agents import make_policy
from parlour_games.agents.example_requests import collect_example_requests
from parlour_games.bots import BotPolicy
from parlour_games.registry import get_game
from parlour_training.adapters import POLICY_ADAPTER, get_adapter_weights
from parlour_training.lineage import read_lineage, summarize_lineage
from parlour_training.opponents import Opponent, choose_opponent
from parlour_training.recipe import InvalidRecipeError, Recipe, find_recipe, parse_recipe
from parlour_training.rollouts import RolloutCollector
from parlour_training.trainer import Trainer
from tests.training.helpers import SHORT_GAME, StopTrainingError, run_training

RECIPE_TEXT = find_recipe("avalon-outcome-cpu")[1]


@pytest.fixture(scope="module")
def short_recipe(recipe):
    def build_recipe(**task):
        return recipe("avalon-outcome-cpu", SHORT_GAME | {"task": SHORT_GAME["task"] | task})

    return build_recipe


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"task.opponents": []}, "task.opponents: List should have at least 1 item"),
        ({"task.opponents": ["base", "clever"]}, "task.opponents.1.agent: A bot's level is one of"),
        ({"task.opponents": [{"agent": "base", "wieght": 2}]}, "Did you mean weight?"),
        ({"task.opponents": [{"agent": {"modle": "x"}}]}, "Did you mean model?"),
        ({"task.opponents": [{"agent": "base", "weight": 0}]}, "task.opponents.0.weight: Input should be greater"),
        ({"evaluation.opponents": "snapshots"}, "must be fixed"),
        ({"task.self_play": "shared", "task.trained": "good"}, 'self_play needs trained = "any"'),
        ({"task.opponents": "snapshots", "snapshots.count": 0}, "needs snapshots.count above 0"),
        ({"grpo.steps": 0}, "only in a recipe with [supervised]"),
        ({"supervised.side": "wolves"}, "supervised.side: 'wolves' is not one of"),
        ({"supervised.decisions": ["voet"]}, "supervised.decisions: Avalon has no decision 'voet'"),
        ({"supervised": {"collection": "a", "teacher": "naive"}}, "a teacher or a collection"),
        ({"supervised.steps": 1, "warm_start.steps": 1}, "not both"),
        ({"reward": {}}, "GRPO needs at least one reward"),
    ],
)
def test_invalid_stage_or_opponent_is_reported(changes, message):
    with pytest.raises(InvalidRecipeError, match=re.escape(message)):
        parse_recipe(RECIPE_TEXT, changes)


def test_mix_survives_storage_and_hides_its_servers():
    remote = {"kind": "remote", "model": "m", "base_url": "http://127.0.0.1:9/private"}
    recipe = parse_recipe(RECIPE_TEXT, {"task.opponents": ["base", "snapshots", {"agent": remote, "weight": 2}]})
    assert Recipe.model_validate(recipe.model_dump(mode="json")) == recipe
    assert "private" not in str(recipe.dump_public_settings())
    assert [opponent.weight for opponent in recipe.fixed_opponents] == [1, 2]


def test_opponents_are_drawn_by_weight():
    opponents = [Opponent("a", BotPolicy(), 3), Opponent("b", BotPolicy(), 1)]
    counts = Counter(choose_opponent(opponents, f"deal/{index}").name for index in range(2000))
    assert counts["a"] == pytest.approx(1500, abs=60)


def test_whole_group_meets_one_opponent():
    task = parse_recipe(RECIPE_TEXT, {"task.opponents": ["naive", "random"]}).task
    groups = RolloutCollector(task).collect_groups(list("abcdef"), 3, BotPolicy())
    assert {frozenset(episode.opponent for episode in group) for group in groups} == {
        frozenset(["naive"]),
        frozenset(["random"]),
    }


def test_base_opponent_is_the_model_without_the_trained_adapter(short_recipe, tmp_path):
    trainer = Trainer(short_recipe(opponents="base"), 0, tmp_path)
    for weight in get_adapter_weights(trainer.learner.model, POLICY_ADAPTER).values():
        weight.normal_(0, 0.1, generator=torch.Generator().manual_seed(0))
    vote = collect_example_requests(get_game("one-night"))[1]
    (opponent,) = trainer.create_training_opponents()

    trained, base, expected = (
        policy.answer([vote])[0].call.logprobs
        for policy in (trainer.sampler.get_evaluation_policy(), opponent.policies, make_policy(trainer.recipe.agent))
    )

    assert base == pytest.approx(expected, abs=1e-4)
    assert trained != pytest.approx(expected, abs=1e-3)


def test_pool_holds_the_latest_snapshots_and_fills_the_cross_play_matrix(recipe, tmp_path):
    changes = SHORT_GAME | {"task": SHORT_GAME["task"] | {"opponents": "snapshots"}, "evaluation.opponents": "naive"}
    changes["snapshots"] = SHORT_GAME["snapshots"] | {"pool": 1}
    _, reports = run_training(recipe("avalon-outcome-cpu", changes), tmp_path)
    records = read_lineage(tmp_path / "checkpoint")["snapshots"]
    assert [report.group["opponent"] for report in reports[1:]] == [f"the snapshot of step {step}" for step in (0, 1)]
    assert sorted((cell["row"], cell["column"]) for record in records for cell in record["cross_play"]) == [
        (row, column) for row in range(3) for column in range(3)
    ]
    assert [list(record["strength"]) for record in records] == [["naive"]] * 3


@pytest.fixture(scope="module")
def self_play_run(short_recipe, tmp_path_factory):
    directory = tmp_path_factory.mktemp("self-play")
    return directory, *run_training(short_recipe(self_play="separate"), directory)


def test_self_play_advantages_are_taken_within_a_side(short_recipe, tmp_path, monkeypatch):
    """One side's rewards are far above the other's, which must not affect any advantage."""
    monkeypatch.setattr(
        "parlour_training.trainer.score_groups",
        lambda groups, *rest: [
            [{"reward": 100 * group_index + index % 2} for index in range(len(group))]
            for group_index, group in enumerate(groups)
        ],
    )
    _, group = Trainer(short_recipe(self_play="shared"), 0, tmp_path).run_grpo_step(1)
    assert [item.advantage > 0 for item in group] == [False, True] * 4
    assert len({item.episode.side for item in group}) == 2
    assert len({item.episode.match for item in group}) == 4
    for episode, _, _ in group:
        assert {episode.match.dealt[answer.seat].side for answer in episode.answers} == {episode.side}


def test_each_side_samples_from_and_trains_its_own_adapter(self_play_run):
    directory, trainer, reports = self_play_run
    first_side, second_side = trainer.recipe.task.sides
    first, second = read_lineage(directory / "checkpoint"), read_lineage(directory / f"checkpoint-side-{second_side}")
    assert [first["side"], second["side"]] == [first_side, second_side]
    assert first["sha256"] != second["sha256"]
    assert reports[2].metrics["sampler_gap"] < 1e-4
    assert reports[2].metrics["base_gap"] > 1e-3
    assert list(summarize_lineage(first)["sides"]) == [first_side, second_side]
    assert list(first["snapshots"][-1]["strength"]["random"]) == [first_side, second_side]


def test_resumed_self_play_matches_an_uninterrupted_run(short_recipe, self_play_run, tmp_path):
    with pytest.raises(StopTrainingError):
        run_training(short_recipe(self_play="separate"), tmp_path, stop_at=2)
    run_training(short_recipe(self_play="separate"), tmp_path)
    for directory in self_play_run[0].glob("checkpoint*"):
        weights_path = f"{directory.name}/adapter_model.safetensors"
        assert (tmp_path / weights_path).read_bytes() == (self_play_run[0] / weights_path).read_bytes()
    assert read_lineage(tmp_path / "checkpoint") == read_lineage(self_play_run[0] / "checkpoint")
