"""The memories report: each tournament player's post-game reflections.

A tournament's `Match.meta` has a `tournament` id, a 1-based `game_number`, and `reflections`: for each seat, its
`self_assessment` and its `observations` by seat. Games that were not imported also have each seat's initial `notes`.
"""

from collections.abc import Iterator
from itertools import batched
from typing import NotRequired, TypedDict

from pydantic import TypeAdapter, ValidationError

from parlour.matches.models import Match
from parlour_evaluation.reports.base import OptionError, Report, ReportScope
from parlour_evaluation.reports.score_frame import GameRow, SeatRow
from parlour_evaluation.reports.tables import COUNT, Cell, ReportResult, ReportTable, Row, Statistic
from parlour_games.engine import InvalidInputError


class Reflection(TypedDict):
    self_assessment: str
    observations: dict[str, str]
    error: NotRequired[str]


class ReflectionMeta(TypedDict):
    reflections: NotRequired[dict[str, Reflection]]
    notes: NotRequired[dict[str, str]]


REFLECTION_META_ADAPTER = TypeAdapter(ReflectionMeta)


def group_games_by_tournament(scope: ReportScope) -> dict[str, list[GameRow]]:
    """Return the games, in order, of each tournament that has reflections.

    Raises `InvalidInputError` if there is none, and `OptionError` if the `tournament` option is not one of them.
    """
    ids_with_reflections = set(scope.matches.filter(meta__has_key="reflections").values_list("id", flat=True))
    tournaments: dict[str, list[GameRow]] = {
        game.tournament: [] for game in scope.frame.games if game.id in ids_with_reflections
    }
    tournaments.pop("", None)
    if not tournaments:
        raise InvalidInputError(
            "No game here has reflections. Run a memory tournament, or import one with its player_memories.json."
        )
    if scope.options.tournament not in ("", *tournaments):
        raise OptionError("tournament", f"The tournaments with reflections are: {', '.join(sorted(tournaments))}.")
    for game in sorted(scope.frame.games, key=lambda game: game.number):
        tournaments.get(game.tournament, []).append(game)
    return dict(sorted(tournaments.items()))


def iterate_reflections(
    scope: ReportScope, games: list[GameRow]
) -> Iterator[tuple[GameRow, dict[str, SeatRow], ReflectionMeta]]:
    """Yield (game, seats by name, validated meta). Raises `InvalidInputError` if a game's reflections are malformed."""
    for batch in batched(games, 200, strict=False):
        metas = dict(Match.objects.filter(id__in=[game.id for game in batch]).values_list("id", "meta"))
        for game in batch:
            try:
                meta = REFLECTION_META_ADAPTER.validate_python(metas[game.id])
            except ValidationError:
                raise InvalidInputError(
                    f"The reflections on game {game.number} of {game.tournament} cannot be read."
                ) from None
            yield game, {seat.name: seat for seat in scope.frame.get_game_seats(game)}, meta


def compute_memories_report(scope: ReportScope) -> ReportResult:
    tournaments = group_games_by_tournament(scope)
    tournament = scope.options.tournament or next(iter(tournaments))
    games = list(iterate_reflections(scope, tournaments[tournament]))
    players = sorted({seat for _, seats, _ in games for seat in seats})
    player = scope.options.player or players[0]
    if player not in players:
        raise OptionError("player", f"That tournament's players are: {', '.join(players)}.")
    rows = []
    for game, seats, meta in games:
        if player in seats:
            reflection = meta.get("reflections", {}).get(player, {"self_assessment": "", "observations": {}})
            error_text = f"The reflection could not be read. {reflection['error']}" if "error" in reflection else None
            cells: dict[str, Cell] = {
                "Replay": Statistic(game.number, COUNT, 1, [(game.id, None)]),
                "Role": seats[player].role,
                "Notes brought": meta.get("notes", {}).get(player) or None,
                "Self-assessment": reflection["self_assessment"] or error_text,
            }
            observation_cells = {
                f"On {seat}": reflection["observations"].get(seat) for seat in players if seat != player
            }
            rows.append(Row([f"Game {game.number}"], {**cells, **observation_cells}))
    table = ReportTable("memory", f"What {player} wrote", ["Game"], rows, f"In {tournament}.", has_long_text=True)
    return ReportResult(
        [table], {"tournament": tournament, "player": player}, {"tournament": list(tournaments), "player": players}
    )


REPORT = Report(
    "memories", "Memories", "One player's memory, game by game.", compute_memories_report, ("tournament", "player")
)
