"""The `Report` type, its options and scope, and `generate_report`, which selects the matches and runs a report."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, NamedTuple

from django.db.models import Count, QuerySet
from django.utils import timezone
from pydantic import BaseModel, Field, StringConstraints, ValidationError

from parlour.matches import repository
from parlour.matches.models import Match
from parlour_evaluation.reports.cards import rescore_stale_matches
from parlour_evaluation.reports.provenance import ReportProvenance
from parlour_evaluation.reports.score_frame import ScoreFrame
from parlour_evaluation.reports.tables import Json, ReportResult, ReportTable
from parlour_games.engine import Game, InvalidInputError
from parlour_games.registry import GAMES, get_game

OptionText = Annotated[str, StringConstraints(max_length=500, pattern=r"^[^\x00]*$")]

COMMON_OPTIONS = ("game", "players")


class OptionError(InvalidInputError):
    """The value of the report option `option` does not occur in the selected games."""

    def __init__(self, option: str, message: str) -> None:
        super().__init__(message)
        self.option = option


class ReportOptions(BaseModel):
    """Report options, parsed from command-line flags or from the query string of a page or API request."""

    game: OptionText = Field("", description="Needed if the collection has several.")
    players: int = Field(0, ge=0, le=100, description="Only this table size. By default each has its own rows.")
    fit_on: OptionText = Field("", description="A collection to fit the reference reader on, instead of this one.")
    sample: int = Field(0, ge=0, description="Games for the reference reader to score, drawn at random.")
    tournament: OptionText = Field("", description="Only this one of the collection's tournaments.")
    baseline: OptionText = Field(
        "", description="A collection of games without memory, to show what seat order alone does."
    )
    player: OptionText = Field("", description="Whose memory to show.")


def filter_reportable_matches(matches: QuerySet[Match]) -> QuerySet[Match]:
    """Return the ended `matches`, excluding those still anonymous, since a report would identify their players."""
    return matches.exclude(masked_until__gt=timezone.now()).filter(
        state__in=[Match.State.FINISHED, Match.State.UNFINISHED]
    )


def list_games_present(matches: QuerySet[Match]) -> list[Game]:
    return [game for name, game in GAMES.items() if filter_reportable_matches(matches).filter(game=name).exists()]


def count_games_by_size(matches: QuerySet[Match], game: Game) -> dict[int, int]:
    return dict(
        filter_reportable_matches(matches)
        .filter(game=game.name)
        .order_by("size")
        .values_list("size")
        .annotate(Count("id"))
    )


@dataclass
class ReportScope:
    """The input of a report: the ended matches of one game, and the options."""

    matches: QuerySet[Match]
    game: Game
    options: ReportOptions

    @cached_property
    def frame(self) -> ScoreFrame:
        rescore_stale_matches(self.matches)
        return ScoreFrame(self.matches, self.game.round_name)

    def with_collection(self, collection: str) -> ReportScope:
        """Return a scope for the same game in `collection`. Raises `InvalidInputError` if it has no such matches."""
        matches = filter_reportable_matches(repository.get_collection(collection).matches.filter(game=self.game.name))
        if not matches.exists():
            raise InvalidInputError(f"The collection {collection!r} has no games of {self.game.title}.")
        return ReportScope(matches, self.game, self.options)


class Report(NamedTuple):
    name: str
    title: str
    description: str
    compute: Callable[[ReportScope], ReportResult]
    """Raises `InvalidInputError` if the games have no data for this report."""
    option_names: tuple[str, ...] = ()
    """The options that it accepts in addition to `COMMON_OPTIONS`."""
    games: tuple[str, ...] = ()
    """The names of the supported games. Empty if all are supported."""

    def supports_game(self, game: Game) -> bool:
        return not self.games or game.name in self.games


class GeneratedReport(NamedTuple):
    report: Report
    game: Game
    result: ReportResult

    def to_json(self, *, with_provenance: bool = True) -> Json:
        tables = {table.key: table.to_json() for table in self.result.tables}
        data = {"report": self.report.name, "game": self.game.name, **self.result.data, "tables": tables}
        provenance = self.result.provenance
        return data | {"provenance": provenance.summary} if with_provenance and provenance else data

    def get_table(self, key: str) -> ReportTable:
        tables = {table.key: table for table in self.result.tables}
        if key not in tables:
            raise InvalidInputError(f"Choose one of this report's tables: {', '.join(tables)}.")
        return tables[key]


def generate_report(report: Report, matches: QuerySet[Match], raw_options: Mapping[str, Any]) -> GeneratedReport:
    """Run `report` on the reportable `matches` of one game.

    Raises `InvalidInputError` if `raw_options` are invalid, the game is ambiguous, or no match is selected.
    """
    try:
        options = ReportOptions.model_validate(
            {name: raw_options[name] for name in (*COMMON_OPTIONS, *report.option_names) if raw_options.get(name)}
        )
    except ValidationError as error:
        raise InvalidInputError(f"{error.errors()[0]['loc'][0]}: {error.errors()[0]['msg']}.") from None
    available_games = list_games_present(matches)
    if not available_games:
        match = filter_reportable_matches(matches).first()
        raise InvalidInputError(match.rules.missing_plugin if match else "There are no games here that have ended.")
    available_games = [game for game in available_games if report.supports_game(game)]
    if not available_games:
        raise InvalidInputError(
            f"This report is for games of {' or '.join(GAMES[name].title for name in report.games)}."
        )
    game = get_game(options.game) if options.game else available_games[0]
    if game not in available_games or (len(available_games) > 1 and not options.game):
        game_names = ", ".join(available.name for available in available_games)
        raise InvalidInputError(f"Choose a game with --game or ?game=. Available games: {game_names}.")
    selected_matches = filter_reportable_matches(matches).filter(game=game.name)
    if options.players:
        selected_matches = selected_matches.filter(size=options.players)
        if not selected_matches.exists():
            sizes = ", ".join(map(str, count_games_by_size(matches, game)))
            raise InvalidInputError(f"No game here has {options.players} players. The table sizes are: {sizes}.")
    result = report.compute(ReportScope(selected_matches, game, options))
    result.provenance = ReportProvenance(selected_matches)
    return GeneratedReport(report, game, result)
