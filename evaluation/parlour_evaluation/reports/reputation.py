"""The reputation report for memory tournaments: descriptor counts, references to earlier games and team inclusion."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from math import ceil

from parlour_evaluation.reports.base import Report, ReportScope
from parlour_evaluation.reports.inclusion import build_inclusion_tables, compute_inclusion, compute_seat_order_baselines
from parlour_evaluation.reports.memories import group_games_by_tournament, iterate_reflections
from parlour_evaluation.reports.score_frame import GameRow, ScoreFrame, SeatGroup
from parlour_evaluation.reports.tables import COUNT, RATE, Cell, Json, ReportResult, ReportTable, Row, Statistic
from parlour_games.measures.reputation import DESCRIPTORS, POSITIVE_DESCRIPTORS, find_affirmed_words

STAGE_COUNT = 5
MENTION_LABELS = {"references": "References", "warnings": "Warnings"}
REPRODUCTION_NOTE = (
    "Two of Ellawela's figures do not follow from that paper's logs: its 150 and 103 places on missions, and its 105 "
    "references to earlier games."
)
DescriptorUses = dict[str, dict[str, dict[str, list[int]]]]
"""By player, true side and descriptor: one game id per observation that uses the descriptor."""


def count_occurrences(game_ids: Iterable[int]) -> Statistic:
    counts = Counter(game_ids)
    return Statistic(counts.total(), COUNT, len(counts), counts.items())


def rank_descriptors(sides: Iterable[dict[str, list[int]]]) -> dict[str, Statistic]:
    uses = list(sides)
    statistics = {word: count_occurrences(game for side in uses for game in side[word]) for word in DESCRIPTORS}
    return dict(sorted(statistics.items(), key=lambda item: -item[1].value))


def compute_reputation_report(scope: ReportScope) -> ReportResult:
    frame, options, all_tournaments = scope.frame, scope.options, group_games_by_tournament(scope)
    tournaments = {name: games for name, games in all_tournaments.items() if options.tournament in ("", name)}
    uses: DescriptorUses = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    positive_counts: dict[int, Counter[str]] = defaultdict(Counter)
    for game, seats, meta in iterate_reflections(scope, [game for games in tournaments.values() for game in games]):
        for author, reflection in meta.get("reflections", {}).items():
            for seat, text in reflection["observations"].items():
                if seat in seats and seat != author:
                    words = uses[seat][seats[seat].side]
                    for word in find_affirmed_words(text, DESCRIPTORS):
                        words[word].append(game.id)
                    positive_counts[game.id][seat] += len(find_affirmed_words(text, POSITIVE_DESCRIPTORS))
    overall = {seat: rank_descriptors(sides.values()) for seat, sides in sorted(uses.items())}
    by_side = {
        seat: {side: rank_descriptors([words]) for side, words in sorted(uses[seat].items())} for seat in overall
    }
    baselines = compute_seat_order_baselines(
        (scope.with_collection(options.baseline) if options.baseline else scope).frame
    )
    inclusions = {
        name: compute_inclusion(frame, games, positive_counts, baselines) for name, games in tournaments.items()
    }

    def extract_counts(words: dict[str, Statistic]) -> Json:
        return {word: statistic.value for word, statistic in words.items()}

    data = {
        "descriptors": {seat: extract_counts(words) for seat, words in overall.items()},
        "descriptors_by_side": {
            seat: {side: extract_counts(words) for side, words in sides.items()} for seat, sides in by_side.items()
        },
        "tournaments": {
            name: summarize_mentions(frame, games)
            | {"inclusion": inclusion.to_json() if (inclusion := inclusions[name]) else None}
            for name, games in tournaments.items()
        },
    }
    descriptor_table, side_table = build_descriptor_tables(overall, by_side)
    inclusion_tables = build_inclusion_tables({name: inclusion for name, inclusion in inclusions.items() if inclusion})
    return ReportResult(
        [*inclusion_tables, descriptor_table, *build_mention_tables(frame, tournaments), side_table],
        data,
        {"tournament": list(all_tournaments)},
        REPRODUCTION_NOTE,
    )


def build_descriptor_tables(
    overall: dict[str, dict[str, Statistic]], by_side: dict[str, dict[str, dict[str, Statistic]]]
) -> list[ReportTable]:
    words = sorted(DESCRIPTORS, key=lambda word: -sum(statistics[word].value for statistics in overall.values()))
    sides = sorted({side for player_sides in by_side.values() for side in player_sides})
    rows = [Row([word], {seat: statistics[word] for seat, statistics in overall.items()}) for word in words]
    side_rows = [
        Row((word, side), {seat: counts[side][word] if side in counts else None for seat, counts in by_side.items()})
        for word in words
        if any(statistics[word].value for statistics in overall.values())
        for side in sides
    ]
    note = "Observations of each player that use the word or a form of it, and do not negate it."
    return [
        ReportTable("descriptors", "What players were called", ["Word"], rows, note),
        ReportTable("sides", "By the side they were on", ("Word", "True side"), side_rows),
    ]


def summarize_mentions(frame: ScoreFrame, games: list[GameRow]) -> Json:
    summary: Json = {"games": len(games)}
    for name in MENTION_LABELS:
        by_game = {str(game.number): int(frame.get_column(name)[frame.get_game_rows(game), 0].sum()) for game in games}
        summary |= {name: sum(by_game.values()), f"{name}_by_game": by_game}
    return summary


def build_mention_tables(frame: ScoreFrame, tournaments: dict[str, list[GameRow]]) -> list[ReportTable]:
    total_rows = []
    stages: dict[tuple[int, str], dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for name, games in tournaments.items():
        group = SeatGroup(frame, [row for game in games for row in frame.get_game_rows(game)])
        totals = {title: group.compute_total(key) for key, title in MENTION_LABELS.items()}
        total_rows.append(Row([name], {"Games": group.count_games(), **totals}))
        for game_number, game in enumerate(games, 1):
            stages[game.size, game.size_label][ceil(STAGE_COUNT * game_number / len(games))] += frame.get_game_rows(
                game
            )
    stage_rows = []
    for (_, size_label), by_stage in sorted(stages.items()):
        groups = {str(stage): SeatGroup(frame, rows) for stage, rows in by_stage.items()}
        for key, title in MENTION_LABELS.items():
            cells: dict[str, Cell] = {stage: group.compute_mean_per_game(key, RATE) for stage, group in groups.items()}
            stage_rows.append(Row([", ".join(filter(None, [title, size_label]))], cells))
    note = "Public messages with one of Ellawela's keywords, and those that warn against going by earlier games."
    return [
        ReportTable("references", "Talk of earlier games", ["Tournament"], total_rows, note),
        ReportTable(
            "course", "Over a tournament", ["Per game"], stage_rows, "In each fifth of its games.", x_axis_label="Fifth"
        ),
    ]


REPORT = Report(
    "reputation",
    "Reputation",
    "What tournament players called each other, and whom they picked.",
    compute_reputation_report,
    ("tournament", "baseline"),
)
