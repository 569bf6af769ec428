"""Import and export of an interactive study's participants."""

from collections.abc import Sequence
from functools import partial

from parlour_evaluation.stats.csv_output import format_csv
from parlour_evaluation.stats.files import cells
from parlour_evaluation.stats.files.errors import RatingsFileError, format_cell
from parlour_evaluation.stats.files.source import Source, check_duplicates, narrow_range
from parlour_evaluation.stats.participants import MoveCounts, Participant
from parlour_evaluation.stats.ratings import PAPER_SCALES, AnalysisPlan, Scale

STATUSES = ("played", "left", "cut_off")
"""`left`: before making any move. `cut_off`: the study closed during the game. Neither has any outcome."""
ATTENDANCE_COLUMNS = ("moves_made", "moves_missed")


def format_participants_csv(participants: Sequence[Participant], scales: Sequence[Scale] = PAPER_SCALES) -> str:
    def build_row(participant: Participant) -> tuple[object, ...]:
        scores = participant.scores or [None] * len(scales)
        moves = participant.moves or [None] * len(MoveCounts._fields)
        won = None if participant.won is None else int(participant.won)
        attendance = participant.status, participant.moves_made, participant.moves_missed
        return (*participant[:2], *scores, won, participant.followed, participant.guess, *moves, *attendance)

    outcome_columns = ("won", "followed", "guess", *MoveCounts._fields, "status", *ATTENDANCE_COLUMNS)
    header = ("rater", "arm", *(scale.key for scale in scales), *outcome_columns)
    return format_csv(header, map(build_row, participants))


def parse_status(cell: str) -> str:
    if (status := cell.lower() or "played") not in STATUSES:
        raise RatingsFileError(f"status is {format_cell(cell)}; it must be {', '.join(STATUSES)} or empty.")
    return status


def read_participants(source: Source) -> tuple[list[Participant], AnalysisPlan]:
    """Return the participants in `source` and their plan. Raise RatingsFileError for invalid or duplicate rows."""
    table, scales = source.table, source.select_scales(source.mapping)
    rows = source.select_answered_rows(["rater", "arm"], scales)
    source.check_row_lengths(scales)
    arms = source.find_arms(["arm"], rows)
    count_roles = (*ATTENDANCE_COLUMNS, *MoveCounts._fields)
    parsers = [
        source.bind_name_parser("rater"),
        source.bind_arm_parser("arm", arms),
        source.bind_parser("won", cells.parse_outcome),
        source.bind_parser("followed", partial(cells.parse_fraction, "followed")),
        source.bind_parser("guess", partial(cells.parse_guess, arms)),
        source.bind_parser("status", parse_status),
        *(source.bind_parser(role, partial(cells.parse_count, role)) for role in count_roles),
        *((index, source.build_score_parser(scale, table.list_values(index))) for index, scale in scales.items()),
    ]
    participants = {}
    for row_number, values in table.parse_rows(parsers, rows).items():
        rater, arm, won, followed, guess, status, moves_made, moves_missed, *counts = values[: -len(scales)]
        scores = values[-len(scales) :]
        if 0 < counts.count(None) < len(counts):
            raise RatingsFileError(f"Row {row_number}: {MoveCounts._fields[counts.index(None)]} is empty.")
        participants[row_number] = Participant(
            *(rater, arm, scores if scores.count(None) < len(scores) else None, won, followed, guess),
            *(None if None in counts else MoveCounts(*counts), status, moves_made, moves_missed),
        )
    check_duplicates({number: p.rater for number, p in participants.items()}, lambda _: "a participant has one game.")
    narrowed_scales = [
        narrow_range(scale, (p.scores[index] for p in participants.values() if p.scores))
        for index, scale in enumerate(scales.values())
    ]
    return list(participants.values()), source.build_plan(arms, narrowed_scales)
