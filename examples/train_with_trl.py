"""Train a model with TRL's GRPOTrainer on whole games of One Night Werewolf, against bots.

python examples/train_with_trl.py [--model MODEL] [--steps N]
"""

from argparse import ArgumentParser

from datasets import Dataset
from peft import LoraConfig
from trl import GRPOConfig, GRPOTrainer

from parlour_games.adapters.trl import GameRollouts, get_game_rewards
from parlour_games.agents import CPU_MODEL
from parlour_games.environment import Environment


def create_trainer(model: str, step_count: int, output_directory: str, max_reply_tokens: int = 32) -> GRPOTrainer:
    environment = Environment(
        "one-night",
        options={"discussion_rounds": 1},
        seats=1,
        agent={"style": "digest"},
        rewards={"win": 1, "format": 0.5},
    )
    config = GRPOConfig(
        output_dir=output_directory,
        max_steps=step_count,
        num_generations=8,  # Four games on each deal, with two rows each.
        per_device_train_batch_size=8,
        max_completion_length=max_reply_tokens,
        learning_rate=1e-4,
        logging_steps=1,
        bf16=False,
        report_to="none",
    )
    return GRPOTrainer(
        model,
        reward_funcs=get_game_rewards,
        rollout_func=GameRollouts(environment, rows_per_game=2),
        train_dataset=Dataset.from_dict({"prompt": [f"deal-{index}" for index in range(1000)]}),
        args=config,
        peft_config=LoraConfig(r=8, target_modules="all-linear", task_type="CAUSAL_LM"),
    )


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=CPU_MODEL)
    parser.add_argument("--steps", type=int, default=1)
    parser.add_argument("--out", default="runs/trl")
    arguments = parser.parse_args()
    create_trainer(arguments.model, arguments.steps, arguments.out).train()
