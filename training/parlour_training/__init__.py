"""Reinforcement learning: rollouts, rewards, GRPO and recipes. Only the `jobs` subpackage uses Django."""
