"""HTML rendering of boards, seats, log lines and votes. Pages and WebSockets share it, so that their HTML is equal."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from django.template.loader import get_template, render_to_string
from django.utils.translation import get_language
from django.utils.translation import gettext as _

from parlour.matches.access import Audience
from parlour.matches.game_templates import render_game_template
from parlour.matches.models import Seat
from parlour_games.engine import Board, View, Voted
from parlour_games.transcripts.log_lines import LogLine


@dataclass(frozen=True)
class SeatDisplay:
    """The state of a seat that is visible to one audience. It is the cache key of `render_seat`."""

    name: str
    portrait_index: int
    is_own_seat: bool
    label: str
    away: bool
    role: str
    side: str
    out: str
    marks: tuple[str, ...]
    thinking: bool
    speaking: bool
    ballot: str
    won: bool
    language: str

    @property
    def html(self) -> str:
        return render_seat(self)


def render_board(
    view: View, seats: Sequence[Seat], audience: Audience, pending_seats: Sequence[str] = (), status: str = ""
) -> str:
    board = view.get_projection(view.game.board)
    displays = [build_seat_display(board, seat, audience, pending_seats) for seat in seats]
    row_length = (len(displays) + 1) // 2
    context = {
        "board": board,
        "rows": [("far", displays[:row_length]), ("near", displays[row_length:][::-1])],
        "status": status,
    }
    return render_game_template(view.game.name, "matches/board.html", context)


def build_seat_display(board: Board, seat: Seat, audience: Audience, pending_seats: Sequence[str]) -> SeatDisplay:
    name, side = seat.name, board.sides.get(seat.name)
    is_own_seat = audience.is_player and name == audience.viewer
    return SeatDisplay(
        name=name,
        portrait_index=seat.index,
        is_own_seat=is_own_seat,
        label=_("you") if is_own_seat else seat.player if audience.sees_identities else "",
        away=seat.away and audience.sees_identities and not board.ended,
        role=board.roles.get(name) or board.hints.get(name, ""),
        side="" if not side else "hidden" if side == board.game.hidden else "open",
        out=board.removed_seats.get(name, ""),
        marks=tuple(board.marks(name)),
        thinking=name in pending_seats,
        speaking=board.speech is not None and board.speech.seat == name,
        ballot=dict(board.vote.ballots).get(name, "") if board.vote else "",
        won=board.ended is not None and name in board.ended.winners,
        language=get_language() or "",
    )


@lru_cache(10_000)
def render_seat(seat: SeatDisplay) -> str:
    """Render `seat`. Cached, since a move changes few seats and most seat states recur."""
    return render_to_string("matches/seat.html", {"seat": seat})


def render_log_lines(
    lines: Iterable[LogLine], numbered: bool = False, what_if_urls: Mapping[int, str] | None = None
) -> list[str]:
    """`what_if_urls` has the address of the "What if…" form for each editable message, by position."""
    template = get_template("matches/line.html")
    urls = what_if_urls or {}
    return [template.render({"line": line, "numbered": numbered, "what_if_url": urls.get(line.at)}) for line in lines]


def render_votes(view: View) -> str:
    votes = [(vote, dict(vote.ballots)) for vote in view.events if isinstance(vote, Voted)]
    rows = [(vote, [ballots.get(seat, "") for seat in view.seats]) for vote, ballots in votes]
    return render_to_string("matches/votes.html", {"seats": view.seats, "rows": rows})
