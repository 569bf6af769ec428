"""End-to-end training runs on a tiny model, without Django."""

import json
import subprocess
import sys
import time
from dataclasses import replace

import pytest
import torch

from parlour_games.agents import Completion, ConfigurationError, make_policy
from parlour_games.agents.example_requests import collect_example_requests
from parlour_games.agents.policy import parse_completion
from parlour_games.agents.reply_schema import ReplySchema
from parlour_games.atomic_write import write_atomically
from parlour_games.batch import play
from parlour_games.bots import BotPolicy
from parlour_games.engine import Match, Status
from parlour_games.registry import GAMES, get_game
from parlour_training.imitation import TeacherPolicy
from parlour_training.lineage import WEIGHTS_FILE, load_agent_spec, read_lineage, summarize_lineage
from parlour_training.recipe import list_builtin_recipes
from parlour_training.rollouts import RolloutCollector
from parlour_training.trainer import Trainer
from tests.training.helpers import StopTrainingError, load_flat_weights, run_training

TINY_BUDGET_OVERRIDES = {"task.opponents": "naive", "agent.max_tokens": 8, "warm_start.steps": 1}


def play_bot_matches(count):
    return [play(Match(get_game("avalon").setup(5, seed)), BotPolicy("naive")) for seed in range(count)]


@pytest.fixture(scope="module")
def finished_run(recipe, tmp_path_factory):
    directory = tmp_path_factory.mktemp("run")
    return directory, *run_training(recipe(), directory)


@pytest.mark.parametrize("name", [name for name in list_builtin_recipes() if name.endswith("-cpu")])
def test_every_cpu_recipe_runs_a_step(recipe, tmp_path, name):
    small_recipe = recipe(name, {"grpo.groups": 1, "grpo.group_size": 2, "agent.max_tokens": 8})
    trainer = Trainer(small_recipe, 0, tmp_path, play_bot_matches(6) if small_recipe.task.collection else ())
    metrics, _ = trainer.run_grpo_step(small_recipe.warm_steps + 1)
    assert set(small_recipe.scores) <= metrics.keys()
    assert metrics["format"] == 0
    assert metrics["sampler_gap"] < 1e-4
    assert metrics["computed_tokens"] > 0


def test_training_raises_the_held_out_reward(recipe, tmp_path):
    """Blind bots approve every team, which even a tiny model can learn to predict."""
    changes = {"task.opponents": "blind", "grpo.steps": 15, "grpo.learning_rate": 0.03, "evaluation.deals": 20}
    run_training(recipe("avalon-forecast-cpu", changes | {"lora.skip": 0}), tmp_path)
    summary = summarize_lineage(read_lineage(tmp_path / "checkpoint"))
    assert summary["gain_ci"][0] > 0
    assert summary["after"] > 0.9


def test_resumed_run_matches_an_uninterrupted_run(recipe, finished_run, tmp_path):
    with pytest.raises(StopTrainingError):
        run_training(recipe(), tmp_path, stop_at=3)
    assert not (tmp_path / "checkpoint").exists()
    with pytest.raises(ConfigurationError, match="another recipe or seed"):
        run_training(recipe(), tmp_path, seed=1)

    _, reports = run_training(recipe(), tmp_path)

    assert [report.step for report in reports] == [3, 4]
    assert torch.equal(load_flat_weights(tmp_path), load_flat_weights(finished_run[0]))
    assert read_lineage(tmp_path / "checkpoint") == read_lineage(finished_run[0] / "checkpoint")


@pytest.mark.slow
def test_killed_process_resumes_to_the_same_weights(recipe, small, tmp_path):
    run_training(recipe(changes={"grpo.steps": 30}), tmp_path / "uninterrupted")
    log = tmp_path / "killed" / "metrics.jsonl"
    command = [sys.executable, "-m", "parlour_training", "avalon-reading-cpu", "--out", str(log.parent)]
    command += [f"--set={key}={json.dumps(value)}" for key, value in (small | {"grpo.steps": 30}).items()]
    with subprocess.Popen(command) as process:
        while process.poll() is None and not (log.exists() and log.read_text().count("\n") > 5):
            time.sleep(0.01)
        process.kill()

    _, reports = run_training(recipe(changes={"grpo.steps": 30}), log.parent)

    assert 4 < reports[0].step < 30
    assert torch.equal(load_flat_weights(log.parent), load_flat_weights(tmp_path / "uninterrupted"))


def test_warm_start_imitates_resumes_and_is_reported_separately(recipe, tmp_path):
    """The teacher approves every team, as the opponents do."""
    changes = {"task.opponents": "blind", "grpo.steps": 2, "evaluation.deals": 10, "lora.skip": 0}
    changes |= {"warm_start": {"steps": 12, "deals": 2, "teacher": "blind", "learning_rate": 0.03}}
    warm_start_recipe = recipe("avalon-forecast-cpu", changes)
    trainer, reports = run_training(warm_start_recipe, tmp_path / "uninterrupted")
    for stop_at in 5, 13:
        with pytest.raises(StopTrainingError):
            run_training(warm_start_recipe, tmp_path / "interrupted", stop_at=stop_at)
    run_training(warm_start_recipe, tmp_path / "interrupted")

    assert torch.equal(load_flat_weights(tmp_path / "interrupted"), load_flat_weights(tmp_path / "uninterrupted"))
    assert [report.step for report in reports if "held_out" in report.metrics] == [0, 12, 14]
    groups = trainer.rollout_collector.collect_groups(
        trainer.rollout_collector.get_held_out_seeds(10), 1, trainer.sampler.get_evaluation_policy()
    )
    assert {episode.answers[0].reply.move for (episode,) in groups} == {"approve"}
    summary = summarize_lineage(read_lineage(tmp_path / "uninterrupted" / "checkpoint"))
    assert summary["warm_start"] == reports[12].metrics["held_out"]["mean"]
    assert summary["grpo_gain"] == pytest.approx(summary["after"] - summary["warm_start"])
    assert "Gain from GRPO" in (tmp_path / "uninterrupted" / "checkpoint" / "README.md").read_text()


@pytest.mark.parametrize("game", GAMES.values(), ids=list(GAMES))
def test_teacher_tokens_parse_back_to_its_move(finished_run, game):
    _, trainer, _ = finished_run
    backend = trainer.sampler.backend
    agent = trainer.recipe.agent.copy_with_changes(
        style="digest", belief=True, intent=True, odds=True, forecast=True, max_tokens=999
    )
    teacher, masks = TeacherPolicy(BotPolicy(), agent, backend), []

    class RoundTripPolicy:
        def answer(self, requests):
            replies = teacher.answer(requests)
            for request, reply in zip(requests, replies, strict=True):
                call = replace(reply.call, raw=backend.grammar.decode_tokens(reply.call.reply_ids))
                parsed = parse_completion(request, ReplySchema(agent, request), Completion(call, 0))
                assert parsed.move == request.ask.field.parse_value(reply.move)
                assert parsed.intent == reply.intent
                masks.append(backend.grammar.masks(call))
            return replies

    play(Match(game.setup(seed=2)), RoundTripPolicy(), until=lambda match: len(masks) > 15)
    assert masks


def test_teacher_speech_over_the_token_budget_is_skipped(finished_run):
    _, trainer, _ = finished_run
    speech, vote, _ = collect_example_requests(get_game("avalon"))
    teacher = TeacherPolicy(BotPolicy(), trainer.recipe.agent.copy_with_changes(max_tokens=8), trainer.sampler.backend)
    assert [bool(reply.call) for reply in teacher.answer([speech, vote])] == [False, True]


def test_loaded_checkpoint_and_base_match_training_outputs(finished_run):
    """Both agents share one loaded model, and alternate on the same prompts."""
    directory, trainer, _ = finished_run
    agent = load_agent_spec(directory / "checkpoint")

    def collect_calls(policy):
        groups = trainer.rollout_collector.collect_groups(trainer.rollout_collector.get_held_out_seeds(4), 1, policy)
        return [episode.answers[0].reply.call for (episode,) in groups]

    trained = collect_calls(trainer.sampler.get_evaluation_policy())
    with trainer.learner.model.disable_adapter():
        base = collect_calls(trainer.sampler.get_evaluation_policy())
    assert base[0].logprobs != pytest.approx(trained[0].logprobs, abs=1e-3)
    for spec, expected in [(agent, trained), (agent.copy_with_changes(adapter=""), base)] * 2:
        for served, call in zip(collect_calls(make_policy(spec)), expected, strict=True):
            assert served.prompt_ids == call.prompt_ids
            assert served.schema == call.schema
            assert served.reply_ids == call.reply_ids
            assert served.logprobs == pytest.approx(call.logprobs, abs=1e-4)


def test_reading_prompt_has_no_secrets_and_held_out_deals_are_excluded(finished_run):
    _, trainer, reports = finished_run
    held_out = {
        group[0].match.setup.seed
        for group in trainer.rollout_collector.collect_groups(
            trainer.rollout_collector.get_held_out_seeds(4), 1, BotPolicy()
        )
    }
    for report in reports[1:]:
        match, (answer,) = report.example.match, report.example.answers
        public = match.get_view().get_projection(match.game.board).digest()
        rest = answer.reply.call.messages[-1]["content"].replace(public, "")
        assert [seat for seat in match.seats if seat in rest] == [answer.seat]
        assert match.setup.seed not in held_out


def test_group_shares_its_deal_and_only_trained_seats_use_the_policy(recipe):
    class SeatRecordingPolicy(BotPolicy):
        def answer(self, requests):
            seats_asked.update(request.ask.seat for request in requests)
            return super().answer(requests)

    seats_asked = set()
    (group,) = RolloutCollector(recipe("avalon-outcome-assassin-cpu").task).collect_groups(
        ["deal"], 4, SeatRecordingPolicy()
    )
    assert {episode.match.dealt[seat].role for episode in group for seat in seats_asked} == {"Assassin"}
    assert len({episode.match.setup.seed for episode in group}) == 1
    assert len({str(episode.match.answers) for episode in group}) == 4


def test_invalid_reply_is_trained_on_with_its_sampled_tokens(recipe, tmp_path, monkeypatch):
    monkeypatch.setattr("parlour_games.agents.policy.split_reply", lambda raw: ("", "no answer"))
    trainer = Trainer(recipe(changes={"reward.format": 0.2}), 0, tmp_path)
    groups, scores, _ = trainer.get_rollouts(1)
    (reply,) = (answer.reply for answer in groups[0][0].answers)
    assert reply.status is Status.INVALID
    assert scores[0][0]["reward"] == -0.2
    assert trainer.build_samples(groups[0][:1], [1.0])[0].reply == reply.call.reply_ids


def test_collection_split_is_independent_of_order(recipe):
    task, games = recipe("avalon-reading-imported-cpu").task, play_bot_matches(10)
    collector = RolloutCollector(task, games + games[:3])
    assert collector.recorded == RolloutCollector(task, games[::-1]).recorded
    assert (
        RolloutCollector(task, games[1:]).collection_hash
        != collector.collection_hash
        == RolloutCollector(task, games[::-1]).collection_hash
    )
    held_out = {
        group[0].match.setup.seed
        for group in collector.collect_groups(collector.get_held_out_seeds(100), 1, BotPolicy())
    }
    trained = {
        group[0].match.setup.seed
        for group in collector.collect_groups([f"train/{n}" for n in range(40)], 1, BotPolicy())
    }
    assert len(held_out) == 2
    assert len(trained) == 8
    assert not held_out & trained
    with pytest.raises(ConfigurationError, match="has 3 games"):
        RolloutCollector(task, games[:3])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"task.trained": "Merlin"}, "never probed"),
        ({"task.trained": "Merlin", "task.moment": "all"}, "made no decision"),
        (
            {"task.decisions": ["speak"], "task.options": {}, "reward": {"win": 1}} | TINY_BUDGET_OVERRIDES,
            "nothing to teach",
        ),
        ({"lora.modules": ["query"]}, "no layer 'query'. Choose from: down_proj"),
        ({"agent.model": "/no/such/model"}, "cannot be loaded"),
    ],
)
def test_unusable_recipe_raises_configuration_error(recipe, tmp_path, changes, message):
    with pytest.raises(ConfigurationError, match=message):
        run_training(recipe(changes=changes | {"evaluation.deals": 2}), tmp_path)


def test_failed_atomic_write_keeps_the_original_file(tmp_path):
    (tmp_path / "state.pt").write_text("old")
    with pytest.raises(OSError), write_atomically(tmp_path / "state.pt") as temporary_path:
        temporary_path.write_text("half")
        raise OSError(28, "No space left on device")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("state.pt", "old")]


def test_modified_weights_or_newer_format_are_rejected(finished_run, tmp_path):
    for path in (finished_run[0] / "checkpoint").iterdir():
        (tmp_path / path.name).write_bytes(path.read_bytes())
    lineage = read_lineage(tmp_path)
    assert "Reading F1" in (tmp_path / "README.md").read_text()
    (tmp_path / WEIGHTS_FILE).write_bytes(b"other")
    with pytest.raises(ConfigurationError, match="have changed"):
        read_lineage(tmp_path)
    (tmp_path / "parlour.json").write_text(json.dumps(lineage | {"format": 2}))
    with pytest.raises(ConfigurationError, match="has format 2"):
        read_lineage(tmp_path)
