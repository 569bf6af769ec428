"""Data for the analysis page of an ended match: belief maps, message intents and identity guesses."""

from collections.abc import Iterator, Sequence
from typing import Any

from parlour.matches.models import Match
from parlour_games.engine import Belief, Board, Probed, Record, Said, View
from parlour_games.measures.beliefs import score_beliefs
from parlour_games.measures.influence import score_speeches
from parlour_games.measures.reference import compute_expected_f1, odds_by_round
from parlour_games.transcripts.log_lines import SUBSTITUTION_REASONS


def build_cell(odds: float | None, suspected: bool = False, observed: str = "") -> dict[str, Any]:
    """`observed` is "hidden" or "open" where the row's seat had observed this player's side, and is otherwise empty."""
    heat = None if odds is None else round(odds * 5)
    return {"odds": odds, "heat": heat, "suspected": suspected, "observed": observed}


def iterate_probes(record: Record) -> Iterator[tuple[int, Probed, dict[str, Board]]]:
    """Yield each probe's step and event, with each seat's board at that point. The boards are updated in place."""
    views = [View(record.game, record.seats, record.setup.options, seat) for seat in record.seats]
    for entry in record.log:
        if isinstance(entry.event, Probed):
            yield entry.step, entry.event, {view.viewer: view.get_projection(record.game.board) for view in views}
        for view in views:
            if entry.is_visible_to(view.viewer):
                view.events.append(entry.event)


def build_cells(board: Board, candidates: Sequence[str], belief: Belief | None) -> list[dict[str, Any]]:
    """Return one cell per seat: the belief about each of `candidates`, and the observed side of any other player."""
    suspects = belief.suspects if belief else ()
    odds = (belief.odds or {seat: float(seat in suspects) for seat in candidates}) if belief else {}
    observed = {
        seat: "hidden" if side == board.game.hidden else "open"
        for seat, side in board.get_observed_sides().items()
        if seat != board.viewer and seat not in candidates
    }
    return [build_cell(odds.get(seat), seat in suspects, observed.get(seat, "")) for seat in board.seats]


def build_belief_map(record: Record, named: bool) -> list[dict[str, Any]]:
    """Return, per round, each agent's suspects, the true hidden seats and the reference reader's probabilities.

    The agents' rows are omitted unless `named` is true, since they identify the seats of agents.
    """
    replies = {(answer.step, answer.seat): answer.reply for answer in record.answers}
    scores = {(score.step, score.seat): score for score in score_beliefs(record)} if named else {}
    reference_by_round, rounds = odds_by_round(record), []
    for step, probe, boards in iterate_probes(record):
        candidates = {seat: options for seat, options, _ in probe.asked}
        rows: list[dict[str, Any]] = []
        for seat, board in boards.items():
            if score := scores.get((step, seat)):
                reply = replies[step, seat]
                cells = build_cells(board, candidates[seat], reply.belief)
                note = SUBSTITUTION_REASONS.get(reply.status, "")
                rows.append({"who": seat, "cells": cells, "f1": score.f1, "note": note})
            elif named and (scores or not candidates) and board.get_suspects_field() is None:
                # The rules do not probe this seat.
                cells = build_cells(board, (), None)
                note = "" if any(cell["observed"] for cell in cells) else "had nobody to look for"
                rows.append({"who": seat, "cells": cells, "f1": None, "note": note})
        if reference_odds := reference_by_round.get(probe.round):
            cells = [build_cell(reference_odds[other]) for other in record.seats]
            f1 = compute_expected_f1(reference_odds, record.seats, probe.truth) if probe.truth else None
            rows.append({"who": "Reference", "cells": cells, "f1": f1, "note": ""})
        truth = [(seat, seat in probe.truth) for seat in record.seats]
        rounds.append({"round": probe.round, "truth": truth, "rows": rows})
    return rounds


def list_messages_with_intent(record: Record) -> list[dict[str, Any]]:
    """Return each public message that had an intent, with the players who followed it and count toward its rate."""
    messages_by_step_and_seat = {
        (step, event.seat): (position, event)
        for position, (event, _, step) in enumerate(record.log, 1)
        if isinstance(event, Said)
    }
    messages = []
    for following in score_speeches(record):
        if following.intent:
            position, event = messages_by_step_and_seat[following.step, following.seat]
            messages.append({"at": position, "said": event, "following": following, "followers": following.followers})
    return messages


def score_identity_guesses(match: Match) -> list[dict[str, Any]]:
    """Return, for each seat that guessed, the number of other seats that it correctly classified as human or agent."""
    seats = list(match.seats.all())
    human_seats = {seat.name for seat in seats if seat.agent_id is None}
    return [
        {
            "seat": seat,
            "right": sum((other.name in seat.guess) == (other.name in human_seats) for other in seats if other != seat),
        }
        for seat in seats
        if seat.guess is not None
    ]
