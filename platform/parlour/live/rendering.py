"""Rendering of a live match per audience, and of the htmx frames that update its page."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from django.template.loader import render_to_string
from django.utils import timezone, translation

from parlour.live.state import LiveState, load_live_state
from parlour.live.timing import compute_deadlines
from parlour.matches.access import Audience
from parlour.matches.models import Match, Seat
from parlour.matches.rendering import render_board, render_log_lines, render_votes
from parlour_games.engine import Board, Privacy, Record, Voted
from parlour_games.transcripts.log_lines import get_seats_with_visible_reasoning, iterate_log_lines


@dataclass
class RenderedMatch:
    parts: dict[str, str] = field(default_factory=dict)
    """HTML by element id. Each is replaced when it changes."""
    lines: list[str] = field(default_factory=list)
    """The HTML of each log line. Append-only."""
    vote_count: int = 0

    def build_update_frame(self, previous_parts: Mapping[str, str], cursor: int) -> str:
        """Return the htmx partials that update a client with `previous_parts` and `cursor` log lines, if any."""
        swaps = [
            f'<hx-partial hx-target="#{element_id}" hx-swap="innerMorph">{html}</hx-partial>'
            for element_id, html in self.parts.items()
            if previous_parts.get(element_id) != html
        ]
        if new_lines := "".join(self.lines[cursor:]):
            swaps.append(f'<hx-partial hx-target="#log" hx-swap="beforeend">{new_lines}</hx-partial>')
        return "".join(swaps)


def render_server_time() -> str:
    """Return the htmx partial with the current Unix time, from which a page computes the offset of its countdown.

    It is not one of `RenderedMatch.parts`, where it would make every change send a frame, including secret ones.
    """
    element = f'<span data-now="{timezone.now().timestamp()}"></span>'
    return f'<hx-partial hx-target="#server-time" hx-swap="innerHTML">{element}</hx-partial>'


def get_visible_pending_seats(state: LiveState, audience: Audience) -> list[str]:
    """Return the seats to show as pending, in open steps only.

    Where response time could identify an agent, all asked seats are shown until the step ends.
    """
    if state.game.step is None or state.game.step.privacy is not Privacy.OPEN:
        return []
    return list(state.pending_asks if audience.sees_identities and len(state.asks) > 1 else state.asks)


def render_turn_panel(match: Match, record: Record, board: Board, seat: Seat | None, state: LiveState | None) -> str:
    """Render the player's panel: the role, and the pending ask or the result."""
    context: dict[str, Any] = {"match": match, "seat": seat, "ended": board.ended, "over": state is None}
    if seat:
        context["role"] = next((role for role in board.cast if role.name == board.roles.get(seat.name)), None)
        context["hidden"] = board.sides.get(seat.name) == board.game.hidden
        context["side_won"] = board.ended and seat.name in record.side_winners
        context["hints"] = list(board.hints.items())
        if state and (ask := state.pending_asks.get(seat.name)):
            context |= {"ask": ask, "deadline": round(compute_deadlines(state).human_deadline.timestamp())}
    return render_to_string("live/turn.html", context)


def render_match(
    match: Match, record: Record, state: LiveState | None, audience: Audience, previous: RenderedMatch | None
) -> RenderedMatch:
    """Render `record` for `audience`, reusing the log lines and votes of its `previous` rendering."""
    previous = previous or RenderedMatch()
    view = record.get_view(audience.viewer)
    seats = list(state.seats.values() if state else match.seats.all())
    own_seat = next((seat for seat in seats if audience.is_player and seat.name == audience.viewer), None)
    pending_seats = get_visible_pending_seats(state, audience) if state else []
    status = state.game.step.label if state and state.game.step else ""
    vote_count = sum(isinstance(event, Voted) for event in view.events)
    parts = {
        "board": render_board(view, seats, audience, pending_seats, status),
        "turn": render_turn_panel(match, record, view.get_projection(record.game.board), own_seat, state),
        "votes": previous.parts["votes"]
        if previous.parts and vote_count == previous.vote_count
        else render_votes(view),
    }
    log_lines = iterate_log_lines(
        record,
        audience.viewer,
        get_seats_with_visible_reasoning(record, audience.viewer, audience.sees_identities),
        audience.sees_identities,
    )
    return RenderedMatch(
        parts, previous.lines + render_log_lines(islice(log_lines, len(previous.lines), None)), vote_count
    )


def render_for_audiences(
    match: Match, previous_by_audience: Mapping[Audience, RenderedMatch | None]
) -> dict[Audience, RenderedMatch]:
    """Render a started `match`, in its language, for each key of `previous_by_audience`."""
    with (
        translation.override(match.study_meta.language),
        load_live_state(match) if match.state == Match.State.LIVE else nullcontext() as state,
    ):
        record = state.game if state else match.load_record()
        return {
            audience: render_match(match, record, state, audience, previous)
            for audience, previous in previous_by_audience.items()
        }


def render_for_audience(match: Match, audience: Audience) -> RenderedMatch:
    return render_for_audiences(match, {audience: None})[audience]
