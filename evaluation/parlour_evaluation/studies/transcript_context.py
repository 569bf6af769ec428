"""Template context for the rating page: the players of a deal, and each blinded game's log split by phase."""

from collections.abc import Container, Sequence
from typing import Any, NamedTuple

from django.utils.translation import gettext as _

from parlour.matches.models import Match
from parlour.matches.rendering import render_votes
from parlour_evaluation.studies.blinding import build_blinded_record
from parlour_evaluation.studies.models import Study
from parlour_evaluation.studies.rater_forms import format_mark
from parlour_games.engine import OMNISCIENT, Phase, Record
from parlour_games.transcripts.blinding import get_blinded_log_lines, get_rated_seats, list_messages
from parlour_games.transcripts.log_lines import LogLine


class PlayerDisplay(NamedTuple):
    name: str
    portrait_index: int
    role: str
    side_css_class: str
    rated: bool


class MarkCheckbox(NamedTuple):
    value: str
    label: str
    checked: bool


class PhaseSection(NamedTuple):
    title: str
    night: bool
    lines: list[tuple[LogLine, list[MarkCheckbox]]]


class GameDisplay(NamedTuple):
    title: str
    """Empty unless two games are compared."""
    id_prefix: str
    sections: list[PhaseSection]
    votes: str


def build_transcript_context(study: Study, matches: Sequence[Match], checked_marks: Container[str]) -> dict[str, Any]:
    """Return `games`, with an entry for each of `matches` from left to right, and `cast`, which they share."""
    records = [build_blinded_record(study, match) for match in matches]
    headings = [(_("Game A"), "left-"), (_("Game B"), "right-")] if study.is_comparison else [("", "")]
    games = [
        GameDisplay(
            *headings[index],
            build_sections(record, index, study.mark_labels, checked_marks),
            render_votes(record.get_view(OMNISCIENT)),
        )
        for index, record in enumerate(records)
    ]
    return {"cast": build_cast(study, records[0]) if records else {}, "games": games}


def build_sections(
    record: Record, game_index: int, mark_labels: Sequence[str], checked_marks: Container[str]
) -> list[PhaseSection]:
    message_indexes = {id(message): index for index, message in enumerate(list_messages(record))}
    sections = [PhaseSection(_("Set-up"), True, [])]
    for line in get_blinded_log_lines(record):
        if isinstance(line.event, Phase):
            sections.append(PhaseSection(line.event.title, line.event.night, []))
            continue
        checkboxes = []
        if (message_index := message_indexes.get(id(line.event))) is not None:
            values = {label: format_mark(game_index, message_index, label) for label in mark_labels}
            checkboxes = [MarkCheckbox(value, label, value in checked_marks) for label, value in values.items()]
        sections[-1].lines.append((line, checkboxes))
    return [section for section in sections if section.lines]


def build_cast(study: Study, record: Record) -> dict[str, PlayerDisplay]:
    rated_seats = get_rated_seats(record, study.side)
    return {
        card.seat: PlayerDisplay(
            card.seat, index, card.role, get_side_css_class(study, card.side), card.seat in rated_seats
        )
        for index, card in enumerate(record.dealt[seat] for seat in record.seats)
    }


def get_side_css_class(study: Study, side: str) -> str:
    return "side-hidden" if side == study.rules.hidden else "side-open"
