"""The evaluation report's tables of degenerate speech: its rates, and sample messages."""

from itertools import islice

from parlour.matches import repository
from parlour_evaluation.reports.base import ReportScope
from parlour_evaluation.reports.reading import AGENT_HEADINGS
from parlour_evaluation.reports.score_frame import SeatGroup
from parlour_evaluation.reports.tables import COUNT, PERCENT, Cell, ReportTable, Row, Statistic
from parlour_games.measures.degeneracy import FAULTS, classify_messages, sample_messages

MAX_SAMPLED_GROUP_COUNT = 12
SAMPLES_PER_GROUP = 3
SPEECH_NOTE = (
    "The shares of public messages that loop, that repeat the speaker's last message or the one just before, and that "
    "have no words."
)


def build_speech_tables(scope: ReportScope) -> list[ReportTable]:
    """Return the rates of degenerate messages by agent and side, and sample messages of the first groups."""
    rate_rows = [
        Row(labels, {fault.capitalize(): group.compute_mean(f"speech.{fault}", PERCENT) for fault in FAULTS})
        for labels, group in scope.frame.by_agent.items()
    ]
    games_by_group = {
        labels: game_index
        for labels, group in scope.frame.by_agent.items()
        if (game_index := select_sample_game(group)) is not None
    }
    sample_rows = [
        Row(labels, build_sample_cells(scope, scope.frame.by_agent[labels], game_index))
        for labels, game_index in islice(games_by_group.items(), MAX_SAMPLED_GROUP_COUNT)
    ]
    sample_note = "Unedited, from the first game with a looping or repeated message, or else the first with talk."
    return [
        ReportTable("speech", "Degenerate speech", AGENT_HEADINGS, rate_rows, SPEECH_NOTE),
        ReportTable("samples", "Sample messages", AGENT_HEADINGS, sample_rows, sample_note, has_long_text=True),
    ]


def select_sample_game(group: SeatGroup) -> int | None:
    """Return the frame index of the game to sample, or None if every message of `group` is empty."""
    fault_counts = group.sum_by_game("speech.looping") + group.sum_by_game("speech.repeated")
    spoken_counts = group.sum_by_game("speech.empty", 1) - group.sum_by_game("speech.empty")
    candidates = group.games[(fault_counts if fault_counts.any() else spoken_counts) > 0]
    return int(candidates[0]) if len(candidates) else None


def build_sample_cells(scope: ReportScope, group: SeatGroup, game_index: int) -> dict[str, Cell]:
    frame = scope.frame
    game_id = frame.games[game_index].id
    seats = {frame.seats[row].name for row in group.rows[frame.game_index_by_row[group.rows] == game_index]}
    [(_, record)] = repository.iterate_records(scope.matches.filter(id=game_id))
    messages = [message for message in classify_messages(record) if message.seat in seats and message.words]
    samples = sample_messages(messages, SAMPLES_PER_GROUP)
    return {
        "Games": Statistic(1, COUNT, 1, [(game_id, None)]),
        **{
            f"Message {number}": f"{sample.seat}{f' ({sample.fault})' if sample.fault else ''}: {sample.words}"
            for number, sample in enumerate(samples, 1)
        },
    }
