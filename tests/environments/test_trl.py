"""The TRL adapter and its example, with the real `GRPOTrainer` and a tiny model."""

from statistics import fmean

import pytest

pytest.importorskip("trl", reason="TRL comes with the bench extra")
from parlour_games.adapters.trl import GameRollouts
from parlour_games.agents import ConfigurationError
from parlour_games.environment import Environment
from parlour_games.rewards import REWARDS, reward
from tests.tiny_model import write_tiny_model
lazy from examples.train_with_trl import create_trainer


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return write_tiny_model(tmp_path_factory.mktemp("tiny"))


@pytest.fixture
def trainer(tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("TRL_EXPERIMENTAL_SILENCE", "1")
    return create_trainer(tiny, 1, str(tmp_path), max_reply_tokens=4)


def test_example_trains_one_step_on_whole_games(trainer, monkeypatch):
    # A random model's games can all have the same result, which would give no gradient.
    score = reward("Checksum")(lambda episode: sum(sum(answer.reply.call.raw.encode()) for answer in episode.answers))
    monkeypatch.setitem(REWARDS, "checksum", score)
    trainer.rollout_func.environment.weights["checksum"] = 0.001
    trainer.train()
    environments = [rollout.environment for rollout in trainer.rollout_func.rollouts]
    assert [environment.done for environment in environments] == [True] * 4
    assert len({environment.match.setup.seed for environment in environments}) == 1
    expected_reward = fmean(environment.compute_reward() for environment in environments)
    assert trainer.state.log_history[0]["reward"] == pytest.approx(expected_reward, abs=1e-5)
    assert any(weight.any() for name, weight in trainer.model.named_parameters() if "lora_B" in name)


def test_rows_are_the_prompts_and_replies_of_their_games(trainer):
    rows, tokenizer = trainer.rollout_func(["deal"] * 4, trainer), trainer.processing_class
    for index, (prompt_ids, completion_ids) in enumerate(zip(rows["prompt_ids"], rows["completion_ids"], strict=True)):
        answers = trainer.rollout_func.rollouts[index // 2].environment.build_episode().answers
        replies_by_prompt = {
            tokenizer.apply_chat_template(call.messages, tokenize=False, add_generation_prompt=True): call.raw
            for call in (answer.reply.call for answer in answers)
        }
        expected_text = tokenizer.decode(completion_ids, skip_special_tokens=True).replace("\0", "")
        assert replies_by_prompt[tokenizer.decode(prompt_ids)] == expected_text


def test_group_of_one_game_is_rejected(trainer):
    trainer.model.train()
    with pytest.raises(ConfigurationError, match="at least twice"):
        GameRollouts(Environment("avalon"), rows_per_game=4)(["deal"] * 4, trainer)
