"""Sweeps: expands the recipe overrides that list several values into one set of overrides per combination."""

import json
import math
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from hashlib import blake2b
from itertools import product
from pathlib import Path
from typing import Any

from parlour_training.recipe import InvalidRecipeError, Recipe, parse_override, parse_recipe

Overrides = dict[str, Any]

MAX_SWEEP_RUNS = 100
UNQUOTED_LIST_PATTERN = re.compile(r"\[([^\s,\[\]]+(, *[^\s,\[\]]+)*),?\]")
"""A list of strings whose quotation marks are missing, as after a shell has removed them."""


def split_values(text: str) -> list[object]:
    return [parse_override(f"item={item}")[1] for item in text.split(",") if item.strip()]


def list_rejected_keys(validate: Callable[[Overrides], object], overrides: Overrides) -> list[str]:
    """Return the keys of `overrides` whose own values `validate` rejects."""
    try:
        validate(overrides)
    except InvalidRecipeError as error:
        locations = [f"{line.partition(':')[0]}." for line in str(error).splitlines()]
        # A game's errors are located at the table `task`, and quote the start of the value.
        return [
            key
            for key, value in overrides.items()
            if any(location.startswith(f"{key}.") for location in locations)
            or (isinstance(value, str) and f"'{value[:12].lower()}" in str(error).lower())
        ]
    return []


def find_swept_values(validate: Callable[[Overrides], object], overrides: Overrides) -> dict[str, list[object]]:
    """Return the values of each swept key: one whose list, or comma-separated string, is not itself a valid value."""
    candidates = {
        key: value if isinstance(value, list) else split_values(value)
        for key, value in overrides.items()
        if value and (isinstance(value, list) or (isinstance(value, str) and "," in value.strip(", ")))
    }
    swept: dict[str, list[object]] = {}
    # An invalid value can hide another key's error, so validation is repeated.
    while candidates:
        rejected_keys = list_rejected_keys(validate, overrides | {key: values[0] for key, values in swept.items()})
        if not (new_keys := [key for key in rejected_keys if key in candidates]):
            break
        swept |= {key: candidates.pop(key) for key in new_keys}
    return {key: swept[key] for key in overrides if key in swept}


def expand_sweep(
    text: str, changes: Mapping[str, Any], seed_count: int = 1, resolve_names: Callable[[dict], dict] | None = None
) -> list[Overrides]:
    """Return `changes` once per combination of its swept values, for `parse_recipe` with the same arguments.

    Raises `InvalidRecipeError` if a value is repeated, or there would be more than `MAX_SWEEP_RUNS` runs.
    """
    overrides = {
        key: split_values(found[1])
        if isinstance(value, str) and (found := UNQUOTED_LIST_PATTERN.fullmatch(value))
        else value
        for key, value in changes.items()
    }
    swept = find_swept_values(partial(parse_recipe, text, resolve_names=resolve_names), overrides)
    if (run_count := seed_count * math.prod(map(len, swept.values()))) > MAX_SWEEP_RUNS and swept:
        raise InvalidRecipeError(f"A sweep can have {MAX_SWEEP_RUNS} runs at most, and this one has {run_count:,}.")
    for key, values in swept.items():
        if any(value in values[:index] for index, value in enumerate(values)):
            raise InvalidRecipeError(f"{key}: The sweep repeats a value.")
    return [overrides | dict(zip(swept, values, strict=True)) for values in product(*swept.values())]


def select_server_recipe(recipes: Sequence[Recipe]) -> Recipe:
    """Return the recipe whose rollout servers suit all of `recipes`. Raises `InvalidRecipeError` if there is none."""
    if len({(recipe.agent.model, recipe.agent.revision, recipe.agent.context) for recipe in recipes}) > 1:
        raise InvalidRecipeError("With --vllm-servers, a sweep must have one agent.model, revision and context.")
    return max(recipes, key=lambda recipe: recipe.lora.rank)


def flatten_settings(settings: Mapping[str, Any], prefix: str = "") -> Overrides:
    """Return the values of the nested `settings` by dotted key."""
    flattened: Overrides = {}
    for key, value in settings.items():
        flattened |= flatten_settings(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flattened


def select_differing_settings(runs: Sequence[Overrides]) -> list[Overrides]:
    """Return each of `runs` with only the keys whose values differ among them. A missing value becomes None."""
    keys = dict.fromkeys(key for run in runs for key in run)
    differing_keys = [key for key in keys if any(run.get(key) != runs[0].get(key) for run in runs)]
    return [{key: run.get(key) for key in differing_keys} for run in runs]


def format_setting(value: object) -> str:
    return value if isinstance(value, str) else "default" if value is None else json.dumps(value, ensure_ascii=False)


def get_run_directory(output_directory: Path, settings: Overrides) -> Path:
    """Return the subdirectory for the swept `settings`, or `output_directory` itself if there are none."""
    if not settings:
        return output_directory
    text = format_settings(settings).replace(", ", ",")
    name = re.sub(r"[^\w.=,+-]", "_", text, flags=re.ASCII)[:120]
    return output_directory / (name if name == text else f"{name}-{blake2b(text.encode(), digest_size=4).hexdigest()}")


def format_settings(settings: Overrides) -> str:
    return ", ".join(f"{key}={format_setting(value)}" for key, value in settings.items())
