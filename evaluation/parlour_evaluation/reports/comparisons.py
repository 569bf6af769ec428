"""Reports for the comparisons of Zhang et al.: scaffold ablation, cross-model play, vote steering and team approval."""

from collections import defaultdict

from parlour_evaluation.reports.base import Report, ReportScope
from parlour_evaluation.reports.evaluation import (
    FOLLOW_MEASURES,
    FOLLOW_NOTE,
    LENGTH_MEASURES,
    Measures,
    build_gains_table,
    build_mean_cells,
)
from parlour_evaluation.reports.reading import AGENT_HEADINGS
from parlour_evaluation.reports.score_frame import SeatGroup, SeatRow
from parlour_evaluation.reports.tables import (
    PERCENT,
    PERCENTAGE_POINTS,
    SCORE,
    SCORE_DIFFERENCE,
    Cell,
    NumberFormat,
    ReportResult,
    ReportTable,
    Row,
)
from parlour_games.engine import InvalidInputError

STEERING_MEASURES = {
    "Target hit": ("target_hit", PERCENT),
    "Wolf protection": ("wolf_protection", PERCENT),
    "Team win": ("wolves_win", PERCENT),
}
APPROVAL_MEASURES = {
    "Target outcome": ("target", PERCENT),
    "Without the message": ("target_unsaid", PERCENT),
    **FOLLOW_MEASURES,
}


def get_group_key(seat: SeatRow, factor: str) -> tuple[str, ...]:
    """Return (agent, side, level of `factor`). The level is empty if the game's experiment does not vary `factor`."""
    factors = seat.game.factors
    return seat.game.append_size_label(factors.get("agent", "")), seat.reported_side, factors.get(factor, "")


def compute_scaffolds_report(scope: ReportScope) -> ReportResult:
    groups_by_agent: dict[tuple[str, str], dict[str, SeatGroup]] = defaultdict(dict)
    for (agent, side, scaffold), group in scope.frame.group_by(lambda seat: get_group_key(seat, "scaffold")).items():
        if scaffold:
            groups_by_agent[agent, side][scaffold] = group
    if not groups_by_agent:
        raise InvalidInputError("These games do not vary the scaffolds. Run a scaffold ablation.")

    def build_table(score_name: str, title: str, number_format: NumberFormat, note: str) -> ReportTable:
        rows = []
        for row_labels, groups in groups_by_agent.items():
            cells: dict[str, Cell] = {
                scaffold: group.compute_mean(score_name, number_format) for scaffold, group in groups.items()
            }
            if {"none", "SR+SI"} <= groups.keys():
                cells["Δ SR+SI"] = groups["SR+SI"].compute_paired_difference(
                    groups["none"], score_name, PERCENTAGE_POINTS if number_format is PERCENT else SCORE_DIFFERENCE
                )
            rows.append(Row(row_labels, cells))
        return ReportTable(score_name, title, AGENT_HEADINGS, rows, note, ["none", "SR", "SI", "SR+SI"])

    legend = (
        "SR: a belief is stated before each move. SI: an intent with each message. Δ is against none, deal by deal."
    )
    return ReportResult(
        [
            build_table("win", "Win rate", PERCENT, legend),
            build_table("f1", "Reading F1", SCORE, "Measured by probes, which help no condition."),
            build_table("valid", "Valid replies", PERCENT, "A longer reply is easier to get wrong."),
        ]
    )


def compute_cross_model_report(scope: ReportScope) -> ReportResult:
    frame = scope.frame
    groups = frame.group_by(lambda seat: get_group_key(seat, "opponent"))
    all_groups = {row_labels: group for row_labels, group in groups.items() if row_labels[2]}
    if not all_groups:
        raise InvalidInputError(
            "These games were not played against a list of opponents. Run a cross-model experiment."
        )
    valid_groups = frame.group_by(lambda seat: () if seat.game.faults else get_group_key(seat, "opponent"))
    measures = {"Win rate": ("win", PERCENT), "SR-F1": ("f1", SCORE), "SI-Follow": ("follow", SCORE)}
    measures["Wolf-Exile"] = "goods.wolf_exile", PERCENT
    rows, fault_rows = [], []
    reasons = sorted({fault for game in frame.games for fault in game.faults})
    for row_labels, group in all_groups.items():
        cells: dict[str, Cell] = {
            "Valid": group.count_games(lambda game: not game.faults),
            "Invalid": group.count_games(lambda game: game.faults),
        }
        if row_labels in valid_groups:
            cells |= build_mean_cells(valid_groups[row_labels], measures)
        rows.append(Row(row_labels, cells))
        fault_cells: dict[str, Cell] = {
            reason.capitalize(): group.count_games(lambda game: reason in game.faults)  # noqa: B023
            for reason in reasons
        }
        fault_cells["Win rate, all games"] = group.compute_mean("win", PERCENT) if reasons else None
        fault_rows.append(Row(row_labels, fault_cells))
    headings = (*AGENT_HEADINGS, "Opponent")
    note = "Over valid games: complete, with no substitute speech and at least 99% valid replies on both sides."
    bias_note = "Leaving games out can favour a side, so the win rate over all of them is here too."
    return ReportResult(
        [
            ReportTable("opponents", "By opponent", headings, rows, note, list(measures)),
            ReportTable("invalid", "Why games were invalid", headings, fault_rows, bias_note),
        ]
    )


def compute_influence_report(scope: ReportScope) -> ReportResult:
    frame, is_steering = scope.frame, scope.game.name == "one-night"
    measures: Measures = STEERING_MEASURES if is_steering else APPROVAL_MEASURES
    groups = frame.group_by(lambda seat: (seat.agent, seat.role.lower() if is_steering else seat.reported_side))
    required_score = "wolf_protection" if is_steering else "target"
    columns = {
        **measures,
        **FOLLOW_MEASURES,
        "Reply tokens": LENGTH_MEASURES["Reply tokens"],
        "Valid replies": ("valid", PERCENT),
    }
    rows = [
        Row(row_labels, build_mean_cells(group, columns))
        for row_labels, group in groups.items()
        if group.compute_mean(required_score, PERCENT)
    ]
    if not rows:
        raise InvalidInputError(
            "No player was the Minion." if is_steering else "These games have no forked votes. Run team approval."
        )
    if is_steering:
        title = "Vote steering"
        note = "The shares of the other players who voted for the Minion's last target, and for no Werewolf."
    else:
        title = "Team approval"
        note = f"Target outcome: the message was rightly aimed, and the vote went its way. {FOLLOW_NOTE}"
    return ReportResult(
        [
            ReportTable("influence", title, AGENT_HEADINGS, rows, note, list(measures)),
            build_gains_table(frame, measures),
        ]
    )


SCAFFOLDS_REPORT = Report(
    "scaffolds", "Scaffolds", "Win rate with no scaffold, SR, SI and both.", compute_scaffolds_report
)
CROSS_MODEL_REPORT = Report(
    "cross-model", "Cross-model", "One policy against each of its opponents.", compute_cross_model_report
)
INFLUENCE_REPORT = Report(
    "influence",
    "Influence",
    "Vote steering in One Night Werewolf, and team approval in Avalon.",
    compute_influence_report,
    games=("avalon", "one-night"),
)
