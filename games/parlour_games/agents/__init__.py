"""Agents: bots and language models, with their prompts and settings. Importing this package does not import torch."""

from parlour_games.agents.backend import Backend, Completion, Prompt
from parlour_games.agents.factory import make_language_policy, make_policy
from parlour_games.agents.policy import LanguagePolicy
from parlour_games.agents.spec import CPU_MODEL, GPU_MODEL, AgentSpec
from parlour_games.errors import BackendUnavailableError, ConfigurationError

__all__ = [
    "CPU_MODEL",
    "GPU_MODEL",
    "AgentSpec",
    "Backend",
    "BackendUnavailableError",
    "Completion",
    "ConfigurationError",
    "LanguagePolicy",
    "Prompt",
    "make_language_policy",
    "make_policy",
]  # fmt: skip
