"""Detection of a model rater that was the training reward of one of the arms that it rates."""

from collections.abc import Iterator

from parlour.agents.models import Agent, AgentVersion
from parlour.matches.models import Seat
from parlour_evaluation.stats.ratings import Json
from parlour_evaluation.studies.models import ModelRater, Study
from parlour_games.agents import AgentSpec
from parlour_games.engine import format_list


def list_arm_versions(study: Study) -> list[tuple[str, AgentVersion]]:
    """Return each (arm name, agent version) that played the rated side. A collection can have several."""
    if study.arm_versions:
        return list(study.arm_versions.items())
    seats = Seat.objects.filter(match__study_items__pair__study=study, side=study.side).exclude(agent_version=None)
    rows = set(seats.values_list("match__study_items__arm", "agent_version"))
    versions = AgentVersion.objects.in_bulk({pk for _, pk in rows})
    return [(arm, versions[pk]) for arm, pk in sorted(rows)]


def find_lineage(spec: AgentSpec) -> Json | None:
    """Return the lineage of the site's checkpoint that `spec` plays: locally, as a snapshot, or served by its name."""
    checkpoints = Agent.with_deleted.filter(checkpoint__isnull=False)
    matching = [
        (len(adapter), pk)
        for pk, name, adapter in checkpoints.values_list("pk", "name", "config__adapter")
        if adapter and (f"{spec.adapter}-".startswith(f"{adapter}-") or (spec.kind == "remote" and spec.model == name))
    ]
    return checkpoints.values_list("checkpoint__lineage", flat=True).get(pk=max(matching)[1]) if matching else None


def iterate_judges(lineage: Json | None) -> Iterator[Json]:
    """Yield the judge of the checkpoint with `lineage`, and of each checkpoint that it continues."""
    while lineage:
        if judge := lineage.get("judge") or lineage.get("recipe", {}).get("judge"):
            yield judge
        lineage = lineage.get("start")


def describe_judge_overlap(run: ModelRater) -> str:
    """Return a warning if the model of `run` was a reward in the training of any arm, or else ""."""
    spec = run.agent_version.settings
    arms = [
        arm
        for arm, version in list_arm_versions(run.study)
        if version.kind != "bot"
        for judge in iterate_judges(find_lineage(version.settings))
        if (judge["agent"]["model"].casefold(), judge["agent"]["adapter"]) == (spec.model.casefold(), spec.adapter)
    ]
    if not arms:
        return ""
    labels = format_list([run.study.labels[arm] for arm in dict.fromkeys(arms)])
    return (
        f"The model of {run.agent_version} was a reward in the training of {labels}, which learnt to please it. "
        "Its ratings are not independent evidence about that arm."
    )
