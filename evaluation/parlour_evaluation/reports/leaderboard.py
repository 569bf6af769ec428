"""The leaderboard report: Bradley-Terry ratings per side and table size, with repeated deals deduplicated."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import compress

from django.db.models import Count, Min, QuerySet

from parlour.matches.models import Match
from parlour_evaluation.reports.base import Report, ReportScope
from parlour_evaluation.reports.bradley_terry import Entrant, Teams, fit_ratings
from parlour_evaluation.reports.cards import rescore_stale_matches
from parlour_evaluation.reports.intervals import Z_95, compute_wilson_interval
from parlour_evaluation.reports.tables import COUNT, PERCENT, RATING, Cell, ReportResult, ReportTable, Row, Statistic
from parlour_games.engine import InvalidInputError

NOTE = (
    "Bradley-Terry ratings on the Elo scale, with 1000 as the average of both sides: a lead of 191 over an opponent "
    "wins three games in four. Players who share a side share its result, and all people count as one player. "
    "Each table size is rated separately, and a deal that the same players repeat counts once. The order is by the "
    "lower end of the interval."
)
POOLS_NOTE = " Players of different pools have never met, not even through others, so their ratings cannot be compared."


def compute_leaderboard(scope: ReportScope) -> ReportResult:
    rescore_stale_matches(scope.matches)
    ranked_matches = scope.matches.order_by().filter(duel__teams__isnull=False).exclude(duel__teams="[]")
    first_ids = ranked_matches.values("duel__deal").annotate(first_id=Min("id")).values("first_id")
    matches = Match.objects.order_by().filter(id__in=first_ids)
    counts_by_size: dict[int, Counter[str]] = defaultdict(Counter)
    for size, teams_json, count in matches.values_list("size", "duel__teams").annotate(Count("id")):
        counts_by_size[size][teams_json] = count
    standings = [
        (size, *standing)
        for size in sorted(counts_by_size)
        for standing in rate_table_size(matches.filter(size=size), counts_by_size[size])
    ]
    if not standings:
        raise InvalidInputError("No game here has been won yet.")
    has_pools = any(pool > 1 for _, _, pool, _ in standings)
    label_mask = [True, len(counts_by_size) > 1, has_pools]
    rows: dict[str, list[Row]] = defaultdict(list)
    for size, (player, side), pool, cells in standings:
        rows[side].append(Row([*compress([player, f"{size} players", f"pool {pool}"], label_mask)], cells))
    labels = [*compress(["Player", "Table", "Pool"], label_mask)]
    tables = [
        ReportTable(side, side.capitalize(), labels, rows[side], plot_columns=["Rating"]) for side in scope.game.sides
    ]
    return ReportResult(
        tables,
        {"games": sum(size_counts.total() for size_counts in counts_by_size.values())},
        note=NOTE + POOLS_NOTE * has_pools,
    )


def rate_table_size(matches: QuerySet[Match], counts: Counter[str]) -> list[tuple[Entrant, int, dict[str, Cell]]]:
    """Return each entrant with its pool and cells, best first. `counts` has the number of `matches` by `Duel.teams`."""
    results: dict[Teams, int] = {}
    # By entrant and `Duel.teams` value: the mean of the entrant's distinct outcomes in that game.
    win_fractions: dict[Entrant, dict[str, float]] = defaultdict(dict)
    for teams_json, count in counts.items():
        teams = tuple(map(tuple, json.loads(teams_json)))
        results[teams] = count
        for player, side, _ in teams:
            outcomes = [won for *entrant, won in teams if entrant == [player, side]]
            win_fractions[player, side][teams_json] = sum(outcomes) / len(outcomes)
    ratings = fit_ratings(results)

    def iterate_entrant_games(entrant: Entrant) -> Iterator[tuple[int, float]]:
        """Yield (match id, win fraction) lazily, so that the query runs only if the source games are requested."""
        for pk, teams_json in matches.values_list("id", "duel__teams"):
            if teams_json in win_fractions[entrant]:
                yield pk, win_fractions[entrant][teams_json]

    def build_cells(entrant: Entrant) -> dict[str, Cell]:
        game_count = sum(counts[teams_json] for teams_json in win_fractions[entrant])
        wins = sum(counts[teams_json] * win_fraction for teams_json, win_fraction in win_fractions[entrant].items())
        win_rate = wins / game_count
        rating, margin, _ = ratings[entrant]
        return {
            "Rating": Statistic(
                rating, RATING, game_count, iterate_entrant_games(entrant), (rating - margin, rating + margin)
            ),
            "Win rate": Statistic(
                win_rate,
                PERCENT,
                game_count,
                iterate_entrant_games(entrant),
                compute_wilson_interval(win_rate, game_count, Z_95),
            ),
            "Games": Statistic(game_count, COUNT, game_count, iterate_entrant_games(entrant)),
        }

    # Sort by the interval's lower bound, so that an entrant with few games does not rank first by chance.
    ranked_entrants = sorted(
        ratings, key=lambda entrant: (ratings[entrant].pool, ratings[entrant].margin - ratings[entrant].value)
    )
    return [(entrant, ratings[entrant].pool, build_cells(entrant)) for entrant in ranked_entrants]


REPORT = Report(
    "leaderboard", "Leaderboard", "A rating for each player and side, with its uncertainty.", compute_leaderboard
)
