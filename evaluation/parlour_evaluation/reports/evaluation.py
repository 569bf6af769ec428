"""The evaluation report: all metrics by agent and side, and paired differences from the base agent."""

from collections.abc import Mapping

from parlour_evaluation.reports.base import Report, ReportScope
from parlour_evaluation.reports.cards import HUMAN_PLAYER_LABEL
from parlour_evaluation.reports.reading import (
    AGENT_HEADINGS,
    build_f1_table,
    build_merlin_suspicion_tables,
    build_round_table,
)
from parlour_evaluation.reports.reference_scores import add_reference_scores
from parlour_evaluation.reports.score_frame import ScoreFrame, SeatGroup
from parlour_evaluation.reports.speech import build_speech_tables
from parlour_evaluation.reports.tables import (
    AMOUNT,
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

Measures = Mapping[str, tuple[str, NumberFormat]]
"""Maps a column heading to its score name and number format."""

WIN_MEASURES = {"Win rate": ("win", PERCENT), "Valid replies": ("valid", PERCENT)}
READING_MEASURES = {
    "F1": ("f1", SCORE),
    "Chance": ("chance", SCORE),
    "Alignment accuracy": ("accuracy", SCORE),
    "Brier": ("brier", SCORE),
    "Votes foreseen": ("forecast", PERCENT),
    "Merlin found": ("assassination", PERCENT),
}
FOLLOW_MEASURES = {"Follow rate": ("follow", SCORE), "Follow shift": ("shift", SCORE_DIFFERENCE)}
SPLIT_INFLUENCE_MEASURES = {
    "Truthful part": ("influence.truthful", SCORE),
    "Deceptive part": ("influence.deceptive", SCORE),
}
LENGTH_MEASURES = {
    "Reply tokens": ("tokens", AMOUNT),
    "Words per message": ("words", AMOUNT),
    "Seconds": ("seconds", AMOUNT),
}
FOLLOW_NOTE = (
    "Follow rate: the share of other voters who did what a rightly aimed message intended. Follow shift: that, minus "
    "the same in a fork without the message. Agents that state no intents have neither."
)


def build_mean_cells(group: SeatGroup, measures: Measures) -> dict[str, Cell]:
    return {column: group.compute_mean(name, number_format) for column, (name, number_format) in measures.items()}


def build_gains_table(frame: ScoreFrame, measures: Measures) -> ReportTable:
    """Return the paired differences between each condition and the first one that differs from it only in its agent."""
    baselines: dict[tuple, tuple[str, SeatGroup]] = {}
    rows = []
    reference_names: dict[str, None] = {}
    for (agent, side), group in frame.by_agent.items():
        other_factors = (
            side,
            group.game.size,
            *(value for factor, value in group.game.factors.items() if factor != "agent"),
        )
        base_name, base = baselines.setdefault(other_factors, (agent, group))
        if group.game.factors and base is not group:
            cells: dict[str, Cell] = {
                column: group.compute_paired_difference(
                    base, score_name, PERCENTAGE_POINTS if number_format is PERCENT else SCORE_DIFFERENCE
                )
                for column, (score_name, number_format) in measures.items()
            }
            rows.append(Row((f"{agent} vs {base_name}", side), cells))
            reference = base.game.factors.get("agent", base_name)
            reference_names["the base" if reference == group.game.base else reference] = None
    note = "The difference deal by deal, with the same seats and opponents."
    return ReportTable(
        "gains", f"Against {' or '.join(reference_names)}", AGENT_HEADINGS, rows, note, list(measures)[:3]
    )


def build_influence_row(labels: tuple[str, str], group: SeatGroup) -> Row:
    """Return the follow measures of `group`. If an agent has none, its row states the reason."""
    cells = build_mean_cells(group, FOLLOW_MEASURES | SPLIT_INFLUENCE_MEASURES)
    seat = group.frame.seats[group.rows[0]]
    if not any(cells.values()) and seat.player != HUMAN_PLAYER_LABEL:
        is_intent_disabled = seat.name in seat.game.without_intent
        cells["Not measured"] = (
            "Intent is off in the agent's settings" if is_intent_disabled else "It stated no intent to score"
        )
    return Row(labels, cells)


def compute_evaluation_report(scope: ReportScope) -> ReportResult:
    frame = scope.frame
    add_reference_scores(scope, spectator=False)
    groups = frame.by_agent

    def build_table(key: str, title: str, measures: Measures, plot_columns: list[str], note: str = "") -> ReportTable:
        return ReportTable(
            key,
            title,
            AGENT_HEADINGS,
            [Row(row_labels, build_mean_cells(group, measures)) for row_labels, group in groups.items()],
            note,
            plot_columns,
        )

    goods_measures = {
        name.replace("_", " ").capitalize(): (f"goods.{name}", PERCENT) for name in frame.list_score_suffixes("goods")
    }
    vote_scores = {name.capitalize(): f"vote.{name}" for name in frame.list_score_suffixes("vote")}
    win_rows = [
        Row(row_labels, {"Games": group.count_games(), **build_mean_cells(group, WIN_MEASURES)})
        for row_labels, group in groups.items()
    ]
    role_rows = [
        Row(row_labels, {"Games": group.count_games(), "Win rate": group.compute_mean("win", PERCENT)})
        for row_labels, group in frame.group_by(lambda seat: (seat.agent, seat.role)).items()
    ]
    vote_rows = [
        Row(
            row_labels,
            {column: group.compute_mean(name, PERCENT, denominator="votes") for column, name in vote_scores.items()},
        )
        for row_labels, group in groups.items()
    ]
    influence_rows = [build_influence_row(row_labels, group) for row_labels, group in groups.items()]
    gain_measures = {
        "Win rate": WIN_MEASURES["Win rate"],
        "F1": READING_MEASURES["F1"],
        "Follow rate": FOLLOW_MEASURES["Follow rate"],
    }
    influence_note = f"{FOLLOW_NOTE} The parts are those of messages without and with a pattern-labelled lie."
    tables = [
        ReportTable(
            "wins",
            "Wins",
            AGENT_HEADINGS,
            win_rows,
            "Forced moves and stand-ins count as neither valid nor not.",
            ["Win rate"],
        ),
        build_gains_table(frame, gain_measures),
        ReportTable("roles", "Wins by role", ("Agent", "Role"), role_rows, "The role as it was dealt.", ["Win rate"]),
        build_table(
            "reading", "Reading", READING_MEASURES, ["F1", "Chance"], "An unreadable belief gets the worst score."
        ),
        build_f1_table(frame),
        *build_merlin_suspicion_tables(frame),
        ReportTable("influence", "Influence", AGENT_HEADINGS, influence_rows, influence_note, list(FOLLOW_MEASURES)),
        build_round_table(frame, "follow", "Follow rate"),
        ReportTable(
            "votes",
            "Votes",
            AGENT_HEADINGS,
            vote_rows,
            "A vote on a player counts by that player's true side.",
            list(vote_scores),
        ),
        build_table("goods", "On the way to a win", goods_measures, list(goods_measures)[:4]),
        build_table("length", "Reply length", LENGTH_MEASURES, [], "Per decision. Probes are left out."),
        *build_speech_tables(scope),
    ]
    return ReportResult(tables, {"games": len(frame.games)})


REPORT = Report(
    "evaluation",
    "Evaluation",
    "Wins, valid replies, reading, influence, votes, reply length and degenerate speech, by agent and side.",
    compute_evaluation_report,
    ("fit_on", "sample"),
)
