"""The demo study that a new site creates on first start, with no ratings."""

from typing import Any

from django.conf import settings

from parlour.agents.models import Agent
from parlour_evaluation.studies.creation import create_study
from parlour_evaluation.studies.models import Study
from parlour_games.avalon import AVALON


def create_demo_study(**kwargs: Any) -> None:
    """Create the draft on `site_started`. The batch worker then plays its games and launches it."""
    marker = settings.HOME / "demo-study-offered"
    bots = {name: Agent.objects.get_by_name(name) for name in ("naive", "strong")}
    if not settings.DEMO or marker.exists() or Study.objects.exists():
        return
    create_study(
        name="Demo: naive against strong bots",
        demo=True,
        game=AVALON.name,
        base=bots["naive"],
        rft=bots["strong"],
        opponents=[bots["strong"]],
        size=12,
        ratings_per_game=5,
        games_per_rater=4,
        attention_checks=1,
    )
    marker.touch()
