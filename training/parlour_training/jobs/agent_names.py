"""Replaces the names of the site's agents in a recipe with their settings, which are the same on every worker."""

import os
from pathlib import Path
from typing import Any

from parlour.agents.models import Agent
from parlour_evaluation.studies.study_lookup import find_study
from parlour_evaluation.studies.training_export import export_judge, find_model_rater
from parlour_games.agents import ConfigurationError
from parlour_games.agents.python_agents import list_bot_levels
from parlour_games.errors import InvalidInputError
from parlour_training.opponent_specs import MAX_OPPONENTS, OWN_WEIGHTS
from parlour_training.recipe import InvalidRecipeError
from parlour_training.start import read_start

PLAYER_KEYS = ("task", "opponents"), ("evaluation", "opponents"), ("warm_start", "teacher"), ("supervised", "teacher")


def resolve_agent_names(data: dict[str, Any]) -> dict[str, Any]:
    """Return the unvalidated recipe `data` with names resolved. Raises `InvalidRecipeError` for an unusable start."""
    data = dict(data)
    for table, key in PLAYER_KEYS:
        if isinstance(data.get(table), dict) and key in data[table]:
            data[table] = data[table] | {key: resolve_players(data[table][key])}
    if isinstance(start := data.get("start"), str) and start and isinstance(data.get("agent"), dict):
        data["start"] = resolve_start(start, str(data["agent"].get("model")))
    if isinstance(judge := data.get("judge"), dict) and isinstance(judge.get("source"), str):
        data["judge"] = resolve_judge(judge)
    return data


def resolve_judge(judge: dict[str, Any]) -> dict[str, Any]:
    """Replace a `source` of the form STUDY or STUDY/AGENT with that model rater's judge file. A path is kept."""
    source = judge["source"]
    if source.endswith(".json") or os.path.isfile(os.path.expanduser(source)) or judge.keys() - {"source", "scales"}:
        return judge
    study_name, rater_name = source.rsplit("/", 1) if "/" in source else (source, "")
    try:
        return export_judge(find_model_rater(find_study(study_name), rater_name)) | {"scales": judge.get("scales")}
    except InvalidInputError as error:
        raise InvalidRecipeError(f"judge.source: {error}") from None


def find_agent(name: str) -> Agent | None:
    return Agent.objects.filter(name=name.strip().lower()).first() if name.isprintable() else None


def format_opponent_name(name: str) -> str:
    """Return the name of the agent whose adapter has the storage path `name`, or else `name` itself."""
    return str(Agent.with_deleted.filter(config__adapter=name).order_by("id").first() or name) if name else name


def resolve_player(value: Any) -> Any:
    is_agent_name = isinstance(value, str) and value not in (*OWN_WEIGHTS, *list_bot_levels())
    return agent.config if is_agent_name and (agent := find_agent(value)) else value


def resolve_players(value: Any) -> Any:
    if not isinstance(value, list) or len(value) > MAX_OPPONENTS:
        return resolve_player(value)
    entries = [{"agent": entry} if isinstance(entry, str) else entry for entry in value]
    return [
        entry | {"agent": resolve_player(entry["agent"])} if isinstance(entry, dict) and "agent" in entry else entry
        for entry in entries
    ]


def resolve_start(start: str, model: str) -> str:
    """Return the storage path of CHECKPOINT or CHECKPOINT:SNAPSHOT, or else the absolute path of a directory."""
    if not start.isprintable():
        raise InvalidRecipeError("start: Give a checkpoint's name or a directory, in printable characters.")
    agent_name, _, snapshot_name = start.partition(":")
    if (agent := find_agent(agent_name)) and agent.is_checkpoint:
        if agent.config["model"] not in (model, os.path.abspath(os.path.expanduser(model))):
            raise InvalidRecipeError(
                f"start: {agent} was trained on {agent.config['model']}, but agent.model is {model}."
            )
        records = agent.checkpoint.lineage.get("snapshots", []) if hasattr(agent, "checkpoint") else []
        snapshot_names = list(dict.fromkeys(name for record in records for name in record["adapters"].values()))
        if snapshot_name and snapshot_name not in snapshot_names:
            choices = ", ".join(snapshot_names) or "none"
            raise InvalidRecipeError(f"start: {agent} has no snapshot {snapshot_name[:40]!r}. It has: {choices}.")
        return agent.config["adapter"] + (f"-{snapshot_name}" if snapshot_name else "")
    path = os.path.abspath(os.path.expanduser(start))
    if os.path.isdir(path):
        try:
            read_start(Path(path), model)
        except ConfigurationError as error:
            raise InvalidRecipeError(str(error)) from None
    elif not os.path.isabs(start):  # An absolute path may exist only on the worker.
        raise InvalidRecipeError(f"start: There is no checkpoint or directory {start[:100]!r}.")
    return path
