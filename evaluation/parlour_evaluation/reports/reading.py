"""The reading report: hidden-side identification (F1) by round, for chance, the reference reader and the agents."""

from parlour_evaluation.reports.base import Report, ReportScope
from parlour_evaluation.reports.reference_scores import add_reference_scores
from parlour_evaluation.reports.score_frame import ScoreFrame, SeatGroup
from parlour_evaluation.reports.tables import SCORE, Cell, Json, ReportResult, ReportTable, Row, Statistic

AGENT_HEADINGS = ("Agent", "Side")


def build_round_cells(group: SeatGroup, score_name: str) -> dict[str, Cell]:
    return {
        round_number: group.compute_mean(f"{score_name}.{round_number}", SCORE)
        for round_number in group.frame.list_score_suffixes(score_name)
    }


def build_round_table(
    frame: ScoreFrame, score_name: str, title: str, note: str = "", baselines: dict[str, str] | None = None
) -> ReportTable:
    """Return `score_name` by round for each agent. `baselines` maps further score names to their row labels."""
    rows = [Row(labels, build_round_cells(group, score_name)) for labels, group in frame.by_agent.items()]
    if baselines:
        for (side, _), group in frame.group_by(lambda seat: (seat.reported_side, seat.game.size)).items():
            for baseline_score, label in baselines.items():
                labels = group.game.append_size_label(label), side
                rows.append(Row(labels, build_round_cells(group, baseline_score), is_baseline=True))
    x_axis_label = frame.round_name.capitalize()
    return ReportTable(
        f"{score_name}-by-round",
        f"{title} by {frame.round_name}",
        AGENT_HEADINGS,
        rows,
        note,
        x_axis_label=x_axis_label,
    )


def build_f1_table(frame: ScoreFrame) -> ReportTable:
    note = (
        "F1 of naming the hidden side, among the players whose side a seat did not know. The reference reader sees "
        "what the same seats saw, in a random sample of the games if there are many."
    )
    return build_round_table(frame, "f1", "Reading", note, {"reference": "Reference reader", "chance": "Chance"})


def build_merlin_suspicion_tables(frame: ScoreFrame) -> list[ReportTable]:
    note = "How often the Assassin's stated belief named Merlin. Only agents with the belief scaffold state one."
    table = build_round_table(frame, "hunt", "Merlin suspected,", note, {"hunt_chance": "Chance"})
    return [table] if frame.list_score_suffixes("hunt") else []


def compute_reading_report(scope: ReportScope) -> ReportResult:
    frame, fit = scope.frame, add_reference_scores(scope, spectator=True)
    all_seats = frame.select_all_seats()
    focal_seats = frame.group_by(lambda seat: 0).get(0, all_seats)

    def extract_round_values(group: SeatGroup, score_name: str, field: str = "value") -> Json:
        return {
            round_number: cell.to_json()[field]
            for round_number, cell in build_round_cells(group, score_name).items()
            if isinstance(cell, Statistic)
        }

    def summarize_scores(group: SeatGroup, f1_name: str, brier_name: str) -> Json:
        fields = {"f1_by_round": "value", "ci_by_round": "ci", "games_by_round": "games"}
        summary = {key: extract_round_values(group, f1_name, field) for key, field in fields.items()}
        return summary | {"brier_by_round": extract_round_values(group, brier_name)}

    chance_by_round = extract_round_values(all_seats, "spectator_chance")
    groups_by_size = frame.group_by_size(range(len(frame.seats)))
    data = {
        "games": len(frame.games),
        "chance": next(iter(chance_by_round.values()), None),
        "chance_by_round": chance_by_round,
        "reference": fit and summarize_scores(all_seats, "spectator", "spectator_brier") | fit,
        "agents": summarize_scores(focal_seats, "f1", "brier")
        | {
            "chance_by_round": extract_round_values(focal_seats, "chance"),
            "reference_f1_by_round": extract_round_values(focal_seats, "reference"),
        },
        "by_players": {
            str(group.game.size): {
                "games": len(group.games),
                "chance_by_round": extract_round_values(group, "spectator_chance"),
                "reference": fit and summarize_scores(group, "spectator", "spectator_brier"),
            }
            for group in groups_by_size.values()
        },
    }
    tables = [
        build_f1_table(frame),
        build_round_table(frame, "accuracy", "Alignment accuracy", "The share of unknown players placed rightly."),
        build_round_table(frame, "brier", "Brier score", "For agents that give probabilities. Lower is better."),
        *build_merlin_suspicion_tables(frame),
    ]
    note = f"The F1 of a spectator who names players at random. {scope.game.title} has no reference reader."
    if fit:
        validation_note = "cross-validated" if fit["cross_validated"] else "none of which it scores"
        note = (
            f"F1 from the public moves alone. The reader is fitted on {fit['fitted_games']:,} games, {validation_note}."
        )
        if fit["scored_games"] < len(frame.games):
            note += f" It scores a random {fit['scored_games']:,} of the {len(frame.games):,}; `sample` changes that."
    if chance_by_round:
        rows = []
        for group in groups_by_size.values():
            rows.append(Row([group.game.append_size_label("Reference reader")], build_round_cells(group, "spectator")))
            chance_cells = build_round_cells(group, "spectator_chance")
            rows.append(Row([group.game.append_size_label("Chance")], chance_cells, is_baseline=bool(fit)))
        x_axis_label = frame.round_name.capitalize()
        tables.insert(
            0,
            ReportTable("spectator", "What a spectator could read", ["Reader"], rows, note, x_axis_label=x_axis_label),
        )
    return ReportResult(tables, data)


REPORT = Report(
    "reading",
    "Reading",
    "F1 by round: chance, the reference reader and the agents.",
    compute_reading_report,
    ("fit_on", "sample"),
)
