"""Redaction of model, agent and vendor names from game messages, which could reveal an arm."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from parlour_games.agents.python_agents import is_bot_level

REDACTION_PLACEHOLDER = "(name removed)"
MODEL_VENDOR_NAMES = (
    "Alibaba", "Anthropic", "ChatGPT", "Claude", "DeepSeek", "Gemini", "Gemma", "GPT", "Grok", "Hugging Face",
    "HuggingFace", "Kimi", "Llama", "Mistral", "OpenAI", "Qwen", "SmolLM", "Tongyi",
)  # fmt: skip
"""Names by which a model may identify itself, regardless of its agent's name."""


def get_model_family(model: str) -> str:
    """Return the first word of a model's name, in lower case: "qwen" for "Qwen/Qwen2.5-7B-Instruct"."""
    return next(iter(re.findall(r"[a-z]{2,}", model.rpartition("/")[2].lower())), "")


def is_builtin_bot(spec: Mapping[str, Any]) -> bool:
    return spec.get("kind", "bot") == "bot" and is_bot_level(spec.get("model", "strong"))


def get_identifying_terms(agents: Mapping[str, Mapping[str, Any]]) -> set[str]:
    """Return the names of `agents` (specs by label), and of their models, adapters and model families.

    The games' own bots are skipped: they never identify themselves, and their names are common words.
    """
    model_specs = {name: spec for name, spec in agents.items() if not is_builtin_bot(spec)}
    paths = [spec.get(key, "") for spec in model_specs.values() for key in ("model", "adapter")]
    # A label such as `gpt v2` starts with the agent's name.
    names = [label.split()[0] for label in model_specs if label.strip()]
    terms = {*model_specs, *names, *paths, *(path.rpartition("/")[2] for path in paths)}
    families = {get_model_family(spec.get("model", "")) for spec in model_specs.values() if spec.get("kind") != "bot"}
    return {term for term in terms | families if len(term) > 2}


@lru_cache(maxsize=64)
def compile_term_pattern(terms: tuple[str, ...]) -> re.Pattern[str]:
    alternatives = "|".join(map(re.escape, sorted(terms, key=len, reverse=True)))
    return re.compile(rf"(?<![a-z0-9])(?:{alternatives})(?![a-z])(?:[-_.]?\w)*", re.I)


def redact_terms(text: str, terms: Iterable[str]) -> str:
    """Replace each of `terms` in `text`, case-insensitively and with any version suffix."""
    nonempty_terms = tuple(filter(None, terms))
    return compile_term_pattern(nonempty_terms).sub(REDACTION_PLACEHOLDER, text) if nonempty_terms else text


def get_terms_to_redact(terms: Iterable[str], seats: Iterable[str]) -> list[str]:
    """Return `terms` and `MODEL_VENDOR_NAMES`, except any that is the name of one of `seats`."""
    seat_names = {seat.casefold() for seat in seats}
    return [term for term in (*terms, *MODEL_VENDOR_NAMES) if term.casefold() not in seat_names]
