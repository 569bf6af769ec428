"""Step processing for live matches, with optimistic locking.

Any process may call `advance_match` at any time. On a version conflict, it reloads the match and retries.
"""

import logging
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta

from django.db import Error, transaction
from django.db.models import F
from django.http import Http404
from django.utils import timezone

from parlour.live import signals
from parlour.live.state import PLACEHOLDER_ASK_KIND, LiveState, load_live_state
from parlour.live.timing import StepDeadlines, compute_deadlines, get_pace_category
from parlour.matches import notifications, repository
from parlour.matches.models import Answer, Match, Seat
from parlour.work import leases
from parlour.work.celery import enqueue_task
from parlour_games import serial
from parlour_games.batch import collect_replies
from parlour_games.bots import BotPolicy
from parlour_games.engine import Ask, Reply, Status, Text
from parlour_games.engine.prompt_pool import PromptPool
from parlour_games.engine.steps import PROBE
from parlour_games.plugins import PluginError

logger = logging.getLogger(__name__)
FALLBACK_POLICY = BotPolicy("strong")
GUESS_WINDOW = timedelta(minutes=10)
RETRY_INTERVAL = timedelta(seconds=5)
PLUGIN_RETRY_INTERVAL = timedelta(minutes=1)


class VersionConflictError(Exception):
    """`Match.version` changed between reading the match and committing the step."""


def advance_match(match_id: int) -> None:
    """Process steps until the match ends, or has to wait for a reply or a deadline."""
    while match := Match.objects.filter(pk=match_id, state=Match.State.LIVE).first():
        try:
            with load_live_state(match) as state:
                if state.game.number != match.step:
                    return abort_match(state, "The rules of this game changed while it was being played.")
                if not process_step(state):
                    return None
        except VersionConflictError, Http404:
            continue
        except Error:
            raise
        except PluginError as error:  # The match resumes when the plugin is installed again.
            logger.warning("Match %s is paused: %s", match_id, error)
            Match.objects.filter(pk=match_id).update(due_at=timezone.now() + PLUGIN_RETRY_INTERVAL)
            return None
        except Exception as error:  # Rules and bots are deterministic, so a retry would fail in the same way.
            logger.exception("Could not advance match %s", match_id)
            with suppress(VersionConflictError), load_live_state(match) as state:
                abort_match(state, f"A fault in the rules or in a bot: {error!r}")
    return None


def process_step(state: LiveState) -> bool:
    """Store the replies that are due, and close the step if it is complete. Return whether it was closed."""
    match, now, deadlines = state.match, timezone.now(), compute_deadlines(state)
    if (
        match.study_meta.pace
        and now >= deadlines.model_deadline
        and state.pending_model_seats
        and (step := state.game.step)
    ):
        signals.pace_deadline_missed.send(
            Match, match=match, kind=get_pace_category(step), seconds=(now - match.opened_at).total_seconds()
        )
        match.meta = Match.objects.filter(pk=match.pk).values_list("meta", flat=True).first() or match.meta
        deadlines = compute_deadlines(state)
    replies, timed_out_seats = collect_due_replies(state, deadlines, now)
    pending_seats = [
        state.seats[name]
        for name, ask in state.pending_asks.items()
        if name not in replies and not (ask.kind == PROBE and now >= deadlines.model_deadline)
    ]
    if pending_seats or now < deadlines.earliest_close:
        model_seats = [seat for seat in state.pending_model_seats if seat in pending_seats]
        unleased_seats = [seat for seat in model_seats if seat.lease_until is None or seat.lease_until <= now]
        for seat in unleased_seats:
            seat.lease_until = leases.fresh()
        due_times = [*deadlines, *(seat.lease_until for seat in model_seats if seat.lease_until)]
        with transaction.atomic():
            commit_step(
                state,
                replies,
                timed_out_seats,
                changed=bool(replies or unleased_seats),
                due_at=min(due_time for due_time in due_times if due_time > now),
            )
            enqueue_model_tasks(match, unleased_seats)
        return False

    all_replies = state.replies | replies
    state.game.advance(
        {seat: reply for seat, reply in all_replies.items() if state.asks[seat].kind != PLACEHOLDER_ASK_KIND}
    )
    with transaction.atomic():
        commit_step(
            state,
            replies,
            timed_out_seats,
            changed=True,
            step=match.step + 1,
            opened_at=now,
            due_at=now + RETRY_INTERVAL,
        )
        if state.game.step is None:
            finalize_match(state)
        elif any(seat.runs_in_worker for seat in state.seats.values()):
            match.seats.update(lease_until=None)
    match.step += 1
    return True


def collect_due_replies(
    state: LiveState, deadlines: StepDeadlines, now: datetime
) -> tuple[dict[str, Reply], list[str]]:
    """Return the due replies of bots and of the fallback policy by seat, and the human seats to mark as away."""
    due_requests, substituted_seats, timed_out_seats = [], [], []
    for name, ask in state.pending_asks.items():
        seat = state.seats[name]
        if seat.agent_version and (not seat.runs_in_worker or ask.field.forced is not None):
            if now >= deadlines.earliest_close:
                due_requests.append(
                    (state.game, ask, FALLBACK_POLICY if seat.runs_in_worker else seat.agent_version.build_policy())
                )
        elif now >= (
            deadlines.model_deadline
            if seat.agent_id
            else deadlines.earliest_close
            if seat.away
            else deadlines.human_deadline
        ):
            if ask.kind != PROBE:
                due_requests.append((state.game, ask, FALLBACK_POLICY))
                substituted_seats.append(name)
            # Marking a seat as away after a secret step would reveal that it had to act in that step.
            if not seat.agent_id and not state.has_fixed_duration:
                timed_out_seats.append(name)
    replies = collect_replies(due_requests).get(state.game, {})
    for name in substituted_seats:
        # A study participant would rate the fallback bot's message as the model's.
        is_rated = state.match.policy == Match.Policy.BLIND and state.seats[name].runs_in_worker
        is_silent = is_rated and isinstance(state.asks[name].field, Text)
        replies[name] = Reply("" if is_silent else replies[name].move, Status.STAND_IN)
    return replies, timed_out_seats


def commit_step(
    state: LiveState, replies: Mapping[str, Reply], timed_out_seats: list[str], changed: bool, **fields: object
) -> None:
    """Store `replies` and the match's `fields`. Raise `VersionConflictError` if the match changed since it was read.

    If `changed` is true, increment `Match.version` and notify subscribers.
    """
    match = state.match
    if not Match.objects.filter(pk=match.pk, version=match.version).update(version=match.version + changed, **fields):
        raise VersionConflictError
    insert_answers(match, state.asks, replies)
    if timed_out_seats:
        match.seats.filter(name__in=timed_out_seats).update(away=True)
    if changed:
        notifications.notify_change()


def insert_answers(match: Match, asks: Mapping[str, Ask], replies: Mapping[str, Reply]) -> None:
    calls = match.dump_live_calls(replies)
    rows = [
        Answer(
            match=match,
            step=match.step,
            seat=seat,
            kind=asks[seat].kind,
            reply=serial.dump_reply(reply, call=False),
            call=calls.get(seat),
        )
        for seat, reply in replies.items()
    ]
    Answer.objects.bulk_create(rows, ignore_conflicts=True)


def submit_replies(match: Match, asks: Mapping[str, Ask], replies: Mapping[str, Reply], **fields: object) -> bool:
    """Store human or model `replies`, and advance the match. Return False if their step has already ended."""
    with transaction.atomic():
        current_match = Match.objects.filter(pk=match.pk, step=match.step, state=Match.State.LIVE)
        if not current_match.update(version=F("version") + 1, due_at=timezone.now() + timedelta(seconds=1), **fields):
            return False
        insert_answers(match, asks, replies)
        notifications.notify_change()
    advance_match(match.pk)
    return True


def enqueue_model_tasks(match: Match, seats: list[Seat]) -> None:
    """Save the leases of `seats`, and enqueue one task per agent version, so that its seats form one batch."""
    Seat.objects.bulk_update(seats, ["lease_until"])
    for version in {seat.agent_version for seat in seats if seat.agent_version}:
        queue = "models" if version.kind == "local" else "live"
        enqueue_task("parlour.live.tasks.generate_model_replies", match.pk, match.step, version.pk, queue=queue)


def finalize_match(state: LiveState) -> None:
    """Write the transcript, the seat results and the outcome of a match that has ended."""
    match, game = state.match, state.game
    calls = match.load_live_calls(PromptPool())
    for answer in game.answers:
        answer.reply.call = calls.get((answer.step, answer.seat))
    repository.write_transcripts([(match, game)])
    match.answers.filter(call__isnull=False).update(call=None)
    repository.set_seat_results(state.seats.values(), game)
    Seat.objects.bulk_update(state.seats.values(), ["role", "side", "won"])
    masked_until = match.masked_until and timezone.now() + GUESS_WINDOW
    match.update_and_notify(
        **repository.get_outcome_fields(game), due_at=None, origin=None, masked_until=masked_until, meta=match.meta
    )


@transaction.atomic
def abort_match(state: LiveState, reason: str) -> None:
    """End the match as unfinished, keeping its transcript and storing `reason` in `meta["stopped"]`."""
    commit_step(state, {}, [], changed=True)
    state.match.meta["stopped"] = reason
    finalize_match(state)
