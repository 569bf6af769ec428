"""Mission team inclusion by reputation tier, compared with a seat-order baseline."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from parlour_evaluation.reports.cards import HUMAN_PLAYER_LABEL
from parlour_evaluation.reports.score_frame import GameRow, ScoreFrame, SeatGroup
from parlour_evaluation.reports.tables import AMOUNT, RATE, Cell, Json, ReportTable, Row, Statistic

REPUTATION_PHASE_FRACTION = 0.4
"""The fraction of a tournament that sets reputations, before picks are counted: 20 of Ellawela's 50 games."""
TIER_SIZE = 2
"""Number of players in each of the high and low tiers."""
Baseline = list[Statistic]
"""Total mission picks by seat index."""


def compute_seat_order_baselines(frame: ScoreFrame) -> dict[int, Baseline]:
    """Return a baseline per table size, from finished games with no memory and no human player."""
    excluded_game_ids = {
        seat.game.id for seat in frame.seats if seat.player == HUMAN_PLAYER_LABEL or not seat.game.winner
    }
    groups = frame.group_by(
        lambda seat: (
            (0, 0) if seat.game.tournament or seat.game.id in excluded_game_ids else (seat.game.size, seat.seat_index)
        ),
        include_non_focal=True,
    )
    baselines = {
        size: [groups[size, index].compute_total("picks") for index in range(size)] for size, _ in groups if size
    }
    return {size: baseline for size, baseline in baselines.items() if any(picks.value for picks in baseline)}


class Inclusion(NamedTuple):
    late_games: list[GameRow]
    positive_counts: dict[str, int]
    tiers: dict[str, tuple[list[str], SeatGroup]]
    baseline: Baseline | None

    def compute_expected_picks(self, group: SeatGroup) -> Statistic | None:
        """Return the expected pick count of `group` under the baseline distribution, or None without a baseline."""
        if self.baseline is None:
            return None
        frame, weights = group.frame, np.array([seat_picks.value for seat_picks in self.baseline])
        picks, expected_by_game = frame.get_column("picks"), defaultdict[int, float](float)
        for seat in map(frame.seats.__getitem__, group.rows):
            game_picks = picks[frame.get_game_rows(seat.game), 0].sum()
            expected_by_game[seat.game.id] += game_picks * weights[seat.seat_index] / weights.sum()
        return Statistic(float(sum(expected_by_game.values())), AMOUNT, len(expected_by_game), expected_by_game.items())

    def to_json(self) -> Json:
        tiers = {
            name: {
                "players": players,
                "picks": group.compute_total("picks").value,
                "picks_by_others": group.compute_total("picks_by_others").value,
                "expected_from_seats": expected.value if (expected := self.compute_expected_picks(group)) else None,
            }
            for name, (players, group) in self.tiers.items()
        }
        seat_order = self.baseline and {
            "games": self.baseline[0].count,
            "by_seat": [seat.value for seat in self.baseline],
        }
        game_range = {"from_game": self.late_games[0].number, "to_game": self.late_games[-1].number}
        return {**game_range, "praise": self.positive_counts, **tiers, "seat_order": seat_order}


def compute_inclusion(
    frame: ScoreFrame, games: list[GameRow], positive_counts: Mapping[int, Counter[str]], baselines: dict[int, Baseline]
) -> Inclusion | None:
    """Tier a tournament's players by their early positive descriptor counts, and select their later seats.

    Returns None if there is no early positive descriptor or no later pick.
    """
    cutoff = round(REPUTATION_PHASE_FRACTION * games[-1].number)
    late_games = [game for game in games if game.number > cutoff and game.size == games[0].size]
    early_positive_counts = sum(
        (positive_counts.get(game.id, Counter()) for game in games if game.number <= cutoff), Counter[str]()
    )
    rows = [row for game in late_games for row in frame.get_game_rows(game)]
    if not early_positive_counts or not frame.get_column("picks")[rows].any():
        return None
    ranked_seats = sorted(
        (seat.name for seat in frame.get_game_seats(late_games[0])),
        key=lambda seat: (-early_positive_counts[seat], seat),
    )
    tiers = {
        name: (players, SeatGroup(frame, [row for row in rows if frame.seats[row].name in players]))
        for name, players in (("high", ranked_seats[:TIER_SIZE]), ("low", ranked_seats[-TIER_SIZE:]))
    }
    return Inclusion(
        late_games,
        {seat: early_positive_counts[seat] for seat in ranked_seats},
        tiers,
        baselines.get(len(ranked_seats)),
    )


def build_inclusion_tables(inclusions: dict[str, Inclusion]) -> list[ReportTable]:
    rows, pooled_rows = [], []
    for name, inclusion in inclusions.items():
        for tier, (players, group) in inclusion.tiers.items():
            cells: dict[str, Cell] = {
                "Places": group.compute_total("picks"),
                "Picked by others": group.compute_total("picks_by_others"),
                "Expected from seat order": inclusion.compute_expected_picks(group),
            }
            games_label = f"{name}, games {inclusion.late_games[0].number} to {inclusion.late_games[-1].number}"
            rows.append(Row((games_label, f"{tier}: {', '.join(players)}"), cells))
    for tier in ("high", "low") if len(inclusions) > 1 else ():
        groups = [inclusion.tiers[tier][1] for inclusion in inclusions.values()]
        score_names = {"Places": "picks", "Picked by others": "picks_by_others"}
        seat_rows = [row for group in groups for row in group.rows.tolist()]
        for group in groups[0].frame.group_by_size(seat_rows).values():
            cells = {column: group.compute_mean_per_game(name, RATE) for column, name in score_names.items()}
            pooled_rows.append(Row([group.game.append_size_label(tier)], cells))
    baselines = {len(inclusion.baseline): inclusion.baseline for inclusion in inclusions.values() if inclusion.baseline}
    baseline_rows = [
        Row([f"{size} players"], {str(number): picks for number, picks in enumerate(baseline, 1)})
        for size, baseline in sorted(baselines.items())
    ]
    note = (
        "Tiers go by the praise that a player got in the games before. Seat order alone moves these counts"
        f"{'' if baselines else ': name a collection of games without memory as the `baseline` to see how far'}."
    )
    return [
        ReportTable("inclusion", "Places on missions, by reputation", ("Tournament", "Tier"), rows, note),
        ReportTable(
            "tiers",
            "Places per game, over all tournaments",
            ["Tier"],
            pooled_rows,
            plot_columns=["Places", "Picked by others"],
        ),
        ReportTable(
            "seats",
            "Seat order alone",
            ["Table"],
            baseline_rows,
            "Places on missions without memory.",
            x_axis_label="Seat",
        ),
    ]
