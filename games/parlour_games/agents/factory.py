"""Factory functions that create a policy from an `AgentSpec`."""

__lazy_modules__ = ["parlour_games.agents.shared_models"]

from importlib.util import find_spec

from parlour_games.agents.policy import LanguagePolicy
from parlour_games.agents.python_agents import create_python_policy
from parlour_games.agents.shared_models import get_shared_backend
from parlour_games.agents.spec import AgentSpec
from parlour_games.engine import Policy
from parlour_games.errors import ConfigurationError


def make_policy(spec: AgentSpec) -> Policy:
    """Return the policy for `spec`. Loaded models, KV caches and connections are cached per process and reused."""
    return create_python_policy(spec.model) if spec.kind == "bot" else make_language_policy(spec)


def require_training_extra() -> None:
    """Raise `ConfigurationError` if a package of the `train` extra is not installed."""
    if missing := [name for name in ("torch", "transformers", "peft", "llguidance") if not find_spec(name)]:
        hint = "Install Parlour's train extra; in a checkout: pip install '.[train]'."
        raise ConfigurationError(f"Local models and training need {', '.join(missing)}. {hint}")


def make_language_policy(spec: AgentSpec) -> LanguagePolicy:
    """Return the policy for a local or remote model. Raises `ConfigurationError` if `spec` is a bot."""
    if spec.kind == "bot":
        raise ConfigurationError("A language model is required, but the agent is a bot.")
    if spec.kind == "remote":
        # Python 3.12 ignores `__lazy_modules__`, and GPU images do not have the HTTP client.
        from parlour_games.agents.remote import RemotePolicy

        return RemotePolicy(spec)
    require_training_extra()
    return LanguagePolicy(spec, get_shared_backend(spec.model, spec.adapter, spec.revision))
