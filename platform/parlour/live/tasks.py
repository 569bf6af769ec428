"""Celery tasks that advance live matches and generate model replies."""

import logging
import threading
from contextlib import suppress

from django.db import connection
from django.http import Http404
from django.utils import timezone

from parlour.agents.models import AgentVersion
from parlour.live import runner, signals
from parlour.live.state import load_live_state
from parlour.matches.models import Match
from parlour.work import leases
from parlour.work.celery import app
from parlour_games.agents import BackendUnavailableError, ConfigurationError
from parlour_games.engine import Privacy, Text

logger = logging.getLogger(__name__)
# Advancing matches is CPU- and write-bound, so concurrent threads would only add database contention.
advance_lock = threading.Lock()


@app.task
def advance_due_matches(match_ids: list[int]) -> None:
    with advance_lock:
        for match_id, state in Match.objects.filter(id__in=match_ids).values_list("id", "state"):
            try:
                if state == Match.State.WAITING:  # The waiting room timed out.
                    Match.objects.filter(
                        id=match_id, state=state, due_at__lt=timezone.now() + runner.RETRY_INTERVAL
                    ).delete()
                else:
                    runner.advance_match(match_id)
            except Exception:
                logger.exception("Could not advance match %s", match_id)


@app.task
def preload_model(version_id: int) -> None:
    """Load a model before a table needs it. A load error is ignored here: it aborts the table that uses the model."""
    with suppress(AgentVersion.DoesNotExist, ConfigurationError):
        AgentVersion.objects.get(pk=version_id).build_policy()


@app.task(throws=(Http404,))
def generate_model_replies(match_id: int, step: int, version_id: int) -> None:
    """Generate and submit the replies of all pending seats of agent version `version_id` in `step`, as one batch."""
    match = Match.objects.filter(pk=match_id, step=step, state=Match.State.LIVE).first()
    if match is None:
        return
    with load_live_state(match) as state:
        asks = {
            name: ask
            for name, ask in state.pending_asks.items()
            if state.seats[name].agent_version_id == version_id and ask.field.forced is None
        }
        version = next((state.seats[name].agent_version for name in asks), None)
        if version is None:
            return
        seats = match.seats.filter(name__in=asks, match__step=step)
        connection.close()  # Generation can take minutes, and the connection pool is small.
        try:
            with leases.renew_leases_in_background(seats):
                load_started_at = timezone.now()
                policy = version.build_policy()
                load_duration = timezone.now() - load_started_at
                replies = policy.answer([state.game.build_request(ask) for ask in asks.values()])
        except BackendUnavailableError as error:
            logger.warning("%s is unavailable: %s", version, error)
            return  # The lease expires, and the task is enqueued again.
        except ConfigurationError as error:
            match.refresh_from_db(fields=["version"])
            with suppress(runner.VersionConflictError):
                if Match.objects.filter(pk=match_id, step=step, state=Match.State.LIVE).exists():
                    runner.abort_match(state, f"{version}: {error}")
            return
        is_open_step = state.game.step is not None and state.game.step.privacy is Privacy.OPEN
    model_seconds = max(
        (timezone.now() - match.opened_at - load_duration).total_seconds(), 0.7 * (match.model_seconds or 0)
    )
    if text_replies := [
        reply for ask, reply in zip(asks.values(), replies, strict=True) if isinstance(ask.field, Text)
    ]:
        signals.pre_model_message.send(Match, match=match, replies=text_replies)
    fields = {"model_seconds": model_seconds} if is_open_step else {}
    runner.submit_replies(match, asks, dict(zip(asks, replies, strict=True)), **fields)
