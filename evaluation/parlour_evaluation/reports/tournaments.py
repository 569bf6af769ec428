"""Reports for Ellawela's comparisons: evil players' deception, memory against no memory, and reasoning effort."""

from typing import get_args

from parlour_evaluation.reports.base import Report, ReportScope
from parlour_evaluation.reports.evaluation import build_mean_cells
from parlour_evaluation.reports.score_frame import ScoreFrame, SeatGroup, SeatRow
from parlour_evaluation.reports.tables import (
    AMOUNT,
    PERCENT,
    PERCENTAGE_POINTS,
    RATE,
    SCORE,
    SCORE_DIFFERENCE,
    Cell,
    ReportResult,
    ReportTable,
    Row,
)
from parlour_games.agents import AgentSpec

EFFORTS = get_args(AgentSpec.model_fields["reasoning_effort"].annotation)
CLUSTERING_NOTE = "A tournament's games count together, so an interval needs two tournaments or games without memory."


def get_size_and_effort(seat: SeatRow) -> tuple[int, int, str]:
    """Return a sort key: table size, then increasing reasoning effort."""
    effort = seat.game.effort
    return seat.game.size, EFFORTS.index(effort) if effort in EFFORTS else len(EFFORTS), effort


def format_condition_label(seat: SeatRow) -> str:
    """Return the condition's factors, except those that these tables show separately. Empty outside an experiment."""
    return ", ".join(value for name, value in seat.game.factors.items() if name not in ("players", "effort", "memory"))


def build_deception_cells(group: SeatGroup) -> dict[str, Cell]:
    return {
        "Passed early": group.compute_mean("passed_early", PERCENT, fraction=True),
        "Merlin found": group.compute_mean("assassination", PERCENT, fraction=True),
        "Seconds per decision": group.compute_mean("seconds", AMOUNT),
    }


def compute_deception_report(scope: ReportScope) -> ReportResult:
    frame = scope.frame
    groups_by_setting = frame.group_by(lambda seat: (format_condition_label(seat), *get_size_and_effort(seat)))
    rows = [
        Row((f"{agent}, {size} players".removeprefix(", "), effort), build_deception_cells(group))
        for (agent, size, _, effort), group in sorted(groups_by_setting.items())
    ]
    groups_by_tournament = frame.group_by(lambda seat: (*get_size_and_effort(seat), seat.game.tournament))
    tournament_rows = [
        Row((name, effort), build_deception_cells(group))
        for (_, _, effort, name), group in groups_by_tournament.items()
        if name
    ]
    note = (
        "Passed early: games in which an evil player played success on mission 1, 2 or 3. "
        f"Merlin found: of the games that came to an assassination. {CLUSTERING_NOTE}"
    )
    return ReportResult(
        [
            ReportTable(
                "effort", "By size and effort", ("Table", "Effort"), rows, note, ["Passed early", "Merlin found"]
            ),
            ReportTable("tournaments", "By tournament", ("Tournament", "Effort"), tournament_rows),
        ]
    )


def compute_memory_report(scope: ReportScope) -> ReportResult:
    frame, majority = scope.frame, scope.game.sides[0]
    win_column, rows, effect_rows = f"{majority.capitalize()} win", [], []
    for row, seat in enumerate(frame.seats):
        if seat.game.winner:
            frame.add_score("majority_wins", row, seat.game.winner == majority)
    groups = group_by_condition(frame)
    for (name, has_memory), group in groups.items():
        cells = {
            "Games": group.count_games(),
            **build_mean_cells(group, {win_column: ("majority_wins", PERCENT), "F1": ("f1", SCORE)}),
            "References per game": group.compute_mean_per_game("references", RATE),
            **build_deception_cells(group),
            "Valid replies": group.compute_mean("valid", PERCENT),
        }
        rows.append(Row((name, "on" if has_memory else "off"), cells))
        if has_memory and (base := groups.get((name, False))):
            differences = {
                win_column: ("majority_wins", PERCENTAGE_POINTS),
                "F1": ("f1", SCORE_DIFFERENCE),
                "Passed early": ("passed_early", PERCENTAGE_POINTS),
            }
            effect_rows.append(
                Row(
                    [name],
                    {column: group.compute_paired_difference(base, *score) for column, score in differences.items()},
                )
            )
    note = "With memory minus without it, deal by deal."
    return ReportResult(
        [
            ReportTable(
                "conditions",
                "With and without memory",
                ("Table", "Memory"),
                rows,
                CLUSTERING_NOTE,
                [win_column, "Passed early"],
            ),
            ReportTable("effect", "What memory changes", ["Table"], effect_rows, note, [win_column, "F1"]),
        ]
    )


def group_by_condition(frame: ScoreFrame) -> dict[tuple[str, bool], SeatGroup]:
    groups = frame.group_by(
        lambda seat: (format_condition_label(seat), *get_size_and_effort(seat), bool(seat.game.tournament))
    )
    return {
        (", ".join(filter(None, [agent, f"{size} players", effort and f"{effort} effort"])), has_memory): group
        for (agent, size, _, effort, has_memory), group in sorted(groups.items())
    }


DECEPTION_REPORT = Report(
    "deception",
    "Deception",
    "Evil players who pass early missions, assassinations and thinking time, by reasoning effort.",
    compute_deception_report,
    games=("avalon",),
)
MEMORY_REPORT = Report(
    "memory", "Memory", "Memory against none, by number of players and reasoning effort.", compute_memory_report
)
