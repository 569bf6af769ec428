"""The runner of `Trial` jobs, which test an agent on sample decisions."""

from collections.abc import Sequence
from typing import Any

from parlour.agents.models import Trial
from parlour_games import serial
from parlour_games.agents import make_policy
from parlour_games.agents.example_requests import collect_example_requests
from parlour_games.engine import Reply, Request
from parlour_games.registry import get_game


def dump_decisions(requests: Sequence[Request], replies: Sequence[Reply]) -> list[dict[str, Any]]:
    return [
        {"seat": request.ask.seat, "question": request.ask.question, "reply": serial.dump_reply(reply)}
        for request, reply in zip(requests, replies, strict=True)
    ]


def run_trial(trial: Trial) -> None:
    requests = collect_example_requests(get_game(trial.game), trial.pk)
    # No retries: a user is waiting for the result.
    replies = make_policy(trial.agent.spec.copy_with_changes(retries=0)).answer(requests)
    trial.report_progress(decisions=dump_decisions(requests, replies))
