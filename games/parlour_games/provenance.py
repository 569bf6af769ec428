"""Provenance: the software and the models that produced a result, and its summary over many matches."""

from collections import Counter
from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import BaseModel, StringConstraints

from parlour_games.build_info import get_build_info
from parlour_games.engine import Record
from parlour_games.plugins import get_plugin_versions

Json = dict[str, Any]
Identifier = Annotated[str, StringConstraints(max_length=1000, pattern=r"^[^\x00]*$")]

MODEL_VERSION_KEYS = ("revision", "snapshot", "fingerprint")
"""The keys of `Call.provenance` other than "model"."""
UNRECORDED = "unrecorded"
MAX_LISTED_VALUES = 4


class MatchProvenance(BaseModel):
    """The schema of `get_match_provenance`, for validating imported data."""

    version: Identifier
    commit: Identifier
    plugins: dict[Identifier, Identifier]
    models: list[dict[Identifier, Identifier]]


def get_software_provenance() -> Json:
    """Return this process's Parlour "version" and "commit", and "plugins": each plugin package's version by name."""
    return {**get_build_info(), "plugins": dict(get_plugin_versions())}


def get_match_provenance(record: Record) -> Json:
    """Return `get_software_provenance()` with "models": the distinct `Call.provenance` values of `record`."""
    calls = (answer.reply.call for answer in record.answers)
    models = {tuple(sorted(call.provenance.items())) for call in calls if call and call.provenance}
    return get_software_provenance() | {"models": [dict(items) for items in sorted(models)]}


def format_parlour_version(provenance: Json) -> str:
    """Format the version and the abbreviated commit, as in "0.3.0+1a2b3c4d5e6f-dirty"."""
    commit, separator, suffix = provenance["commit"].partition("-")
    return (provenance["version"] or "unknown") + (f"+{commit[:12]}{separator}{suffix}" if commit else "")


def list_components(provenance: Json | None) -> list[tuple[str, str]]:
    """Return the distinct (component, value) pairs of `provenance`, which is empty or None if it was not recorded."""
    if not provenance:
        return [("Parlour", UNRECORDED)]
    components = [("Parlour", format_parlour_version(provenance))]
    components += [(f"plugin {name}", version) for name, version in provenance["plugins"].items()]
    for model in provenance.get("models", ()):
        components += [(f"{model.get('model')} {key}", model[key]) for key in MODEL_VERSION_KEYS if key in model]
    return list(dict.fromkeys(components))


def describe_provenance(provenance: Json | None) -> str:
    return ", ".join(map(" ".join, list_components(provenance)))


def summarize_provenance(counted_provenances: Iterable[tuple[Json | None, int]]) -> Json:
    """Summarize (match provenance, match count) pairs.

    The result has "generated_by", this process's software; "games", the match count by component and value; and
    "mixed", the components that have several values.
    """
    counts: dict[str, Counter[str]] = {}
    for provenance, match_count in counted_provenances:
        for component, value in list_components(provenance):
            counts.setdefault(component, Counter())[value] += match_count
    components = sorted(counts, key=lambda component: (component != "Parlour", component))
    return {
        "generated_by": get_software_provenance(),
        "games": {
            name: dict(sorted(counts[name].items(), key=lambda item: (-item[1], item[0]))) for name in components
        },
        "mixed": [component for component in components if len(counts[component]) > 1],
    }


def describe_mixed_components(summary: Json) -> list[str]:
    """Return one sentence for each mixed component of a `summarize_provenance` result."""
    sentences = []
    for component in summary["mixed"]:
        values = [f"{value} ({count:,})" for value, count in summary["games"][component].items()]
        if len(values) > MAX_LISTED_VALUES:
            values[MAX_LISTED_VALUES:] = [f"and {len(values) - MAX_LISTED_VALUES:,} more"]
        subject = f"{component}s" if component.endswith(MODEL_VERSION_KEYS) else f"{component} versions"
        sentences.append(f"Games from different {subject} are pooled: {', '.join(values)}.")
    return sentences
