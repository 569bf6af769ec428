"""`ScoreFrame`, a columnar store of scorecards. A mean statistic averages within each game, then across games."""

import json
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from django.db.models import QuerySet
from django.db.models.fields.json import KT

from parlour.matches.models import Match
from parlour_evaluation.reports.cards import mark_imported
from parlour_evaluation.reports.experiment_tag import AGENT_FACTORS
from parlour_evaluation.reports.intervals import compute_confidence_interval
from parlour_evaluation.reports.tables import COUNT, NumberFormat, Statistic
from parlour_evaluation.stats.ratings import FloatArray, IntArray, encode_labels


class GameRow(NamedTuple):
    id: int
    size: int
    winner: str
    deal: str
    setting: str
    """A digest of the seats, options and opponents, which can differ between games with one seed."""
    tournament: str
    number: int
    """1-based position in the tournament."""
    effort: str
    condition: int
    factors: dict[str, str]
    """Empty outside an experiment."""
    faults: list[str]
    base: str
    """The experiment's base agent, if it has one."""
    size_label: str
    """Such as `7 players`. Empty if the frame has only one table size."""
    without_intent: list[str]
    """The seats of models that were not asked for intents."""

    def append_size_label(self, label: str) -> str:
        """Return a row's `label` with `size_label` appended, so that no row pools table sizes."""
        return ", ".join(filter(None, [label, self.size_label]))


class SeatRow(NamedTuple):
    game: GameRow
    seat_index: int
    name: str
    player: str
    role: str
    side: str
    is_focal: bool
    """True for the seats under test, and for all seats outside an experiment."""
    agent: str
    """`player` or, in an experiment, the condition's factors except the side, followed by `size_label`."""

    @property
    def reported_side(self) -> str:
        return self.game.factors.get("side", self.side)


def disambiguate_tournament_name(
    tournament: str, source_key: str, experiments_by_tournament: dict[str, list[str]]
) -> str:
    """Return `tournament`, with a number appended if another experiment (from another site) has used the name.

    Records the experiment of `source_key` in `experiments_by_tournament`.
    """
    experiment, experiments = source_key.rsplit(":", 2)[0], experiments_by_tournament[tournament]
    if experiment not in experiments:
        experiments.append(experiment)
    return f"{tournament} ({experiments.index(experiment) + 1})" if experiment != experiments[0] else tournament


class ScoreFrame:
    """The scores of `matches`, with one row per seat and one (sum, count) column per score name."""

    def __init__(self, matches: QuerySet[Match], round_name: str = "round") -> None:
        self.round_name = round_name
        meta_fields = {key: KT(f"meta__{key}") for key in ("tournament", "game_number", "reasoning_effort")}
        scorecard_fields = ("scorecard__facts", "scorecard__names", "scorecard__totals")
        scored_matches = matches.filter(scorecard__isnull=False).annotate(**meta_fields).order_by("id")
        self.games: list[GameRow] = []
        self.seats: list[SeatRow] = []
        self.first_row_by_game: dict[int, int] = {}
        """The index in `seats` of each game's first seat, by game id."""
        blocks: dict[str, tuple[list[int], list[bytes]]] = defaultdict(lambda: ([], []))
        experiments_by_tournament: dict[str, list[str]] = defaultdict(list)
        match_rows = list(scored_matches.values_list("id", "source_key", "winner", *meta_fields, *scorecard_fields))
        has_sizes = len({len(facts["seats"]) for *_, facts, _, _ in match_rows}) > 1
        has_local_games = not all(facts["imported"] for *_, facts, _, _ in match_rows)
        for pk, source_key, winner, tournament, number, effort, facts, names_json, totals in match_rows:
            trial, seats = facts["trial"] or {}, facts["seats"]
            factors = dict(trial.get("factors", ()))
            if facts["imported"] and has_local_games:
                seats = [(name, mark_imported(player), role, side) for name, player, role, side in seats]
                factors |= {key: mark_imported(factors[key]) for key in AGENT_FACTORS if key in factors}
            number = int(number) if str(number).isdecimal() and len(str(number)) < 10 else 0
            if tournament and trial:
                tournament = disambiguate_tournament_name(str(tournament), source_key or "", experiments_by_tournament)
            game = GameRow(
                id=pk,
                size=len(seats),
                winner=winner,
                deal=facts["deal"],
                setting=facts["setting"],
                tournament=str(tournament or ""),
                number=number,
                effort=str(effort or ""),
                condition=trial.get("condition", 0),
                factors=factors,
                faults=trial.get("faults", []),
                base=trial.get("base", ""),
                size_label=f"{len(seats)} players" if has_sizes else "",
                without_intent=facts["without_intent"],
            )
            hidden_factors = ("side", "players") if has_sizes else ("side",)
            condition = ", ".join([value for factor, value in factors.items() if factor not in hidden_factors])
            self.games.append(game)
            self.first_row_by_game[pk] = first_row = len(self.seats)
            for seat_index, (name, player, role, side) in enumerate(seats):
                is_focal, agent = not trial or name in trial["focal"], game.append_size_label(condition or player)
                self.seats.append(SeatRow(game, seat_index, name, player, role, side, is_focal, agent))
            blocks[names_json][0].extend(range(first_row, len(self.seats)))
            blocks[names_json][1].append(totals)
        self.score_blocks: dict[str, list[tuple[IntArray, FloatArray]]] = defaultdict(list)
        for names_json, (rows, blobs) in blocks.items():
            row_indices, score_names = np.array(rows), json.loads(names_json)
            block = np.frombuffer(b"".join(blobs), "<f8").reshape(len(rows), len(score_names), 2)
            for index, name in enumerate(score_names):
                self.score_blocks[name].append((row_indices, block[:, index]))
        self.columns: dict[str, FloatArray] = {}
        self.ids = np.array([game.id for game in self.games], dtype=np.intp)
        self.game_index_by_row = np.repeat(np.arange(len(self.games)), [game.size for game in self.games])
        self.deals = encode_labels((game.deal, game.setting) for game in self.games)
        self.cluster_ids = encode_labels((game.tournament, "" if game.tournament else game.deal) for game in self.games)

    def get_column(self, name: str) -> FloatArray:
        """Return the (sum, count) of the score `name` for each seat, as an array of shape (seats, 2)."""
        if name not in self.columns:
            self.columns[name] = np.zeros((len(self.seats), 2))
            for rows, totals in self.score_blocks.get(name, ()):
                self.columns[name][rows] = totals
        return self.columns[name]

    def add_score(self, name: str, row: int, value: float) -> None:
        self.score_blocks.setdefault(name, [])
        self.get_column(name)[row] += value, 1

    def list_score_suffixes(self, prefix: str) -> list[str]:
        """Return the sorted suffixes of the score names `prefix.*`: round numbers, or kinds of vote or good."""
        suffixes = [name.removeprefix(f"{prefix}.") for name in self.score_blocks if name.startswith(f"{prefix}.")]
        return sorted(suffixes, key=lambda suffix: suffix.zfill(9) if suffix.isdecimal() else suffix)

    def get_game_rows(self, game: GameRow) -> range:
        return range(self.first_row_by_game[game.id], self.first_row_by_game[game.id] + game.size)

    def get_game_seats(self, game: GameRow) -> list[SeatRow]:
        return [self.seats[row] for row in self.get_game_rows(game)]

    @cached_property
    def by_agent(self) -> dict[tuple[str, str], SeatGroup]:
        return self.group_by(lambda seat: (seat.agent, seat.reported_side))

    def group_by_size(self, rows: Iterable[int]) -> dict[str, SeatGroup]:
        """Group these `rows` of `seats` by `size_label`, smallest table first."""
        groups: dict[str, list[int]] = defaultdict(list)
        for row in sorted(rows, key=lambda row: self.seats[row].game.size):
            groups[self.seats[row].game.size_label].append(row)
        return {label: SeatGroup(self, group) for label, group in groups.items()}

    def select_all_seats(self) -> SeatGroup:
        return SeatGroup(self, list(range(len(self.seats))))

    def group_by[K: Hashable](
        self, key: Callable[[SeatRow], K], *, include_non_focal: bool = False
    ) -> dict[K, SeatGroup]:
        """Group the focal seats, or all if `include_non_focal`, by `key`. Sorted by table size, condition, then key."""
        rows_by_key: dict[K, list[int]] = defaultdict(list)
        for row, seat in enumerate(self.seats):
            if include_non_focal or seat.is_focal:
                rows_by_key[key(seat)].append(row)
        groups = {group_key: SeatGroup(self, rows) for group_key, rows in rows_by_key.items()}
        return dict(sorted(groups.items(), key=lambda item: (item[1].game.size, item[1].game.condition, item[0])))


class SeatGroup:
    """A subset of a frame's seat rows, with methods that aggregate their scores."""

    def __init__(self, frame: ScoreFrame, rows: list[int]) -> None:
        self.frame, self.rows = frame, np.array(rows, dtype=np.intp)
        self.games, self.game_index_by_row = np.unique(frame.game_index_by_row[self.rows], return_inverse=True)

    @property
    def game(self) -> GameRow:
        """The group's first game."""
        return self.frame.games[self.games[0]]

    def sum_by_game(self, name: str, component: int = 0) -> FloatArray:
        """Return the per-game totals of the score `name`: of its sums (`component` 0) or of its counts (1)."""
        return np.bincount(self.game_index_by_row, self.frame.get_column(name)[self.rows, component]).astype(float)

    def compute_game_means(self, name: str, denominator: str = "") -> tuple[IntArray, FloatArray]:
        """Return the indices of the games that have the score `name`, and its mean in each.

        If `denominator` names another score, the sum is divided by that score's sum instead of by the count.
        """
        sums = self.sum_by_game(name)
        counts = self.sum_by_game(denominator) if denominator else self.sum_by_game(name, 1)
        has_score = counts > 0
        return self.games[has_score], sums[has_score] / counts[has_score]

    def compute_mean(
        self, name: str, number_format: NumberFormat, *, denominator: str = "", fraction: bool = False
    ) -> Statistic | None:
        return self.build_statistic(*self.compute_game_means(name, denominator), number_format, fraction=fraction)

    def compute_mean_per_game(self, name: str, number_format: NumberFormat) -> Statistic | None:
        return self.build_statistic(self.games, self.sum_by_game(name), number_format)

    def compute_total(self, name: str) -> Statistic:
        sums = self.sum_by_game(name)
        return Statistic(int(sums.sum()), COUNT, len(sums), zip(self.frame.ids[self.games], sums, strict=True))

    def count_games(self, predicate: Callable[[GameRow], object] = lambda game: True) -> Statistic:
        source_games = [
            (game.id, None) for game in map(self.frame.games.__getitem__, self.games.tolist()) if predicate(game)
        ]
        return Statistic(len(source_games), COUNT, len(source_games), source_games)

    def compute_paired_difference(self, base: SeatGroup, name: str, number_format: NumberFormat) -> Statistic | None:
        """Return the mean difference from `base` in the score `name`, paired by deal, or None if no deal has it in
        both.

        If `base` played a deal more than once, its mean for that deal is used.
        """
        (games, values), (base_games, base_values) = self.compute_game_means(name), base.compute_game_means(name)
        deals = self.frame.deals
        is_paired, is_base_paired = np.isin(deals[games], deals[base_games]), np.isin(deals[base_games], deals[games])
        games, values = games[is_paired], values[is_paired]
        base_games, base_values = base_games[is_base_paired], base_values[is_base_paired]
        paired_deals, base_deals = deals[games], deals[base_games]
        base_means = np.bincount(base_deals, base_values)[paired_deals] / np.bincount(base_deals)[paired_deals]
        statistic = self.build_statistic(
            games, values - base_means, number_format, max_difference=2 if name == "shift" else 1
        )
        if statistic:
            all_games, all_values = np.concatenate([games, base_games]), np.concatenate([values, base_values])
            order = np.argsort(deals[all_games], kind="stable")
            statistic.games = zip(self.frame.ids[all_games[order]], all_values[order], strict=True)
        return statistic

    def build_statistic(
        self,
        games: IntArray,
        values: FloatArray,
        number_format: NumberFormat,
        *,
        fraction: bool = False,
        max_difference: float = 1,
    ) -> Statistic | None:
        """Return the mean of `values` with its interval, or None if `games` is empty.

        The interval of a difference is clipped to ±`max_difference`: 1 between proportions, 2 between their shifts.
        """
        if not len(games):
            return None
        bounds = compute_confidence_interval(
            values, self.frame.cluster_ids[games], is_proportion=number_format.is_proportion
        )
        if bounds and number_format.is_difference:
            bounds = max(bounds[0], -max_difference), min(bounds[1], max_difference)
        elif bounds:
            bounds = max(bounds[0], 0.0), bounds[1]
        sources = zip(self.frame.ids[games], values, strict=True)
        return Statistic(float(values.mean()), number_format, len(games), sources, bounds, fraction)
