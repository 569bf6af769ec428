"""Progress and cancellation of a pairing job before its first game ends."""

from itertools import count

import pytest

from parlour.agents.models import Agent
from parlour.matches.models import Match
from parlour_evaluation import eta
from parlour_evaluation.studies.creation import create_study
from parlour_evaluation.studies.models import Pairing
from tests.site.helpers import collapse_whitespace


@pytest.fixture
def slow_draft(db, monkeypatch):
    """A draft study whose ETA clock advances by 60 seconds on each call."""
    monkeypatch.setattr(eta, "monotonic", count(step=60).__next__)
    get_agent = Agent.objects.get_by_name
    arms = {"base": get_agent("naive"), "rft": get_agent("strong"), "opponents": [get_agent("naive")]}
    return create_study(name="Slow", game="avalon", size=2, **arms)


def add_progress_callback(monkeypatch, callback):
    original_report_progress = Pairing.report_progress

    def report_progress(job, **fields):
        original_report_progress(job, **fields)
        callback(job)

    monkeypatch.setattr(Pairing, "report_progress", report_progress)


def test_eta_is_shown_before_any_game_has_ended(slow_draft, admin_client, monkeypatch):
    pages = []
    progress_url = f"{slow_draft.get_absolute_url()}pairing/"
    add_progress_callback(
        monkeypatch,
        lambda job: (
            job.done or len(pages) > 20 or pages.append(collapse_whitespace(admin_client.get(progress_url).text))
        ),
    )
    slow_draft.pairing.claim_and_run()
    assert "left" not in pages[0]
    assert "0 of 4 games, roughly " in pages[-1]
    assert "hours left" in pages[-1]


def test_deleting_a_draft_frees_its_worker_before_any_game_has_ended(slow_draft, admin_client, monkeypatch):
    done_counts = []

    def delete_draft(job):
        done_counts.append(job.done)
        if job.ends:
            admin_client.post(f"{slow_draft.get_absolute_url()}delete/")

    add_progress_callback(monkeypatch, delete_draft)
    assert slow_draft.pairing.claim_and_run()
    assert set(done_counts) == {0}
    assert not Pairing.objects.exists()
    assert Match.objects.count() <= 1
