from datetime import timedelta

import pytest

from parlour.agents.models import Agent
from parlour.work import leases
from parlour_evaluation.experiments import cost_estimation, runner
from tests.agents.conftest import endpoint, tiny  # noqa: F401


@pytest.fixture(autouse=True)
def dry_run_games(monkeypatch):
    """Estimate costs from one game per condition and opponent. Return the default sample size."""
    default_count = cost_estimation.TARGET_DRY_RUN_GAMES
    monkeypatch.setattr(cost_estimation, "TARGET_DRY_RUN_GAMES", 1)
    return default_count


@pytest.fixture
def remote(db, endpoint, monkeypatch):  # noqa: F811
    """Return a factory of agents on the mock endpoint, with retry delays of 10 ms."""
    # Leases are not renewed in this process, and must outlast a run on a loaded machine.
    monkeypatch.setattr(leases, "LEASE_DURATION", timedelta(hours=1))
    monkeypatch.setattr(runner, "RETRY_DELAYS_SECONDS", (0.01,) * 5)

    def create_agent(name="model", **settings):
        spec = endpoint.build_spec(**{"retries": 0, "intent": True, **settings})
        return Agent.objects.create(name=name, config=spec.model_dump(exclude_defaults=True))

    return create_agent
