"""An intervention's effects: paired differences between its branches, with intervals clustered by deal."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from parlour_evaluation.interventions.models import CONTROL, EDITED, PLACEBO, Intervention
from parlour_evaluation.reports.intervals import compute_confidence_interval
from parlour_evaluation.reports.provenance import ReportProvenance
from parlour_evaluation.reports.tables import PERCENT, PERCENTAGE_POINTS, ReportResult, ReportTable, Row, Statistic
from parlour_games.engine.events import format_side_name

MEASURE_TITLES = {
    "target_suspicion": "Suspicion of the message's target",
    "speaker_suspicion": "Suspicion of its speaker",
    "belief_f1": "Listeners' F1",
    "following": "Ballots that follow the message",
    "changed_ballots": "Ballots that differ from the control's",
    "speaker_wins": "The speaker's side wins",
}
CONTRASTS = {"Edit": (EDITED, CONTROL), "Placebo": (PLACEBO, CONTROL), "Edit minus placebo": (EDITED, PLACEBO)}


class PairOutcomes(NamedTuple):
    match_id: int
    deal: str
    side: str
    outcomes: dict[str, dict[str, float | None]]
    keeps_claims: bool | None


def compute_statistic(pairs: Sequence[PairOutcomes], measure: str, branch: str, baseline: str = "") -> Statistic:
    """Return the mean of `measure` in `branch`, minus that in `baseline` if one is given."""
    values = np.array([pair.outcomes[branch][measure] for pair in pairs], float)
    if baseline:
        values -= np.array([pair.outcomes[baseline][measure] for pair in pairs], float)
    deals = np.unique([pair.deal for pair in pairs], return_inverse=True)[1]
    interval = compute_confidence_interval(values, deals, is_proportion=not baseline)
    interval = interval and (max(interval[0], -1), min(interval[1], 1))
    games = list(zip((pair.match_id for pair in pairs), values.tolist(), strict=True))
    number_format = PERCENTAGE_POINTS if baseline else PERCENT
    return Statistic(float(values.mean()), number_format, len(dict(games)), games, interval)


def build_table(key: str, title: str, pairs: Sequence[PairOutcomes]) -> ReportTable:
    """A row uses the messages for which its measure is defined in every branch, so that its columns are paired."""
    rows = []
    for measure, label in MEASURE_TITLES.items():
        if scored := [pair for pair in pairs if all(branch[measure] is not None for branch in pair.outcomes.values())]:
            contrasts = {name: compute_statistic(scored, measure, *branches) for name, branches in CONTRASTS.items()}
            control = None if measure == "changed_ballots" else compute_statistic(scored, measure, CONTROL)
            rows.append(Row([label], {"Messages": f"{len(scored):,}", "Control": control, **contrasts}))
    return ReportTable(key, title, ["Measure"], rows)


def build_result(intervention: Intervention) -> ReportResult:
    """Return the tables for the pairs that have been played, for all speakers and for each side."""
    played = intervention.pairs.filter(outcomes__isnull=False)
    pairs = [PairOutcomes(*row) for row in played.values_list(*PairOutcomes._fields)] if intervention.source else []
    title, sides = str(intervention), sorted({pair.side for pair in pairs})
    tables = [build_table("all", title, pairs)]
    for side in sides if len(sides) > 1 else ():
        side_pairs = [pair for pair in pairs if pair.side == side]
        tables.append(build_table(side, f"{title}: speakers on the {format_side_name(side)}", side_pairs))
    data: dict[str, Any] = {
        "messages": len(pairs),
        "games": len({pair.match_id for pair in pairs}),
        "placebos_with_same_claims": sum(bool(pair.keeps_claims) for pair in pairs),
        "writer_failures": intervention.pairs.filter(texts={}).count(),
        "skipped_games": intervention.skipped_games,
    }
    wording = f"a paraphrase by {intervention.plan.writer}" if intervention.plan.writer else "a swap of English phrases"
    note = (
        f"{data['messages']:,} messages from {data['games']:,} games. The control plays on from the original message. "
        f"Edit and Placebo are changes from it. The placebo is {wording}, and {data['placebos_with_same_claims']:,} "
        "of them make the same pattern-labelled claims as the original. Intervals are clustered by game."
    )
    if data["writer_failures"]:
        note += f" {data['writer_failures']:,} messages are left out, because the writer's reply was invalid."
    if data["skipped_games"]:
        note += f" {data['skipped_games']:,} games are left out, because the current rules cannot replay them."
    return ReportResult(tables, data, note=note, provenance=ReportProvenance(played))


def serialize_result(result: ReportResult) -> dict[str, Any]:
    tables = {table.key: table.to_json() for table in result.tables}
    return result.data | {"tables": tables, "provenance": result.provenance and result.provenance.summary}
