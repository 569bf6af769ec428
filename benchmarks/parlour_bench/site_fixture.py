"""Test data for `parlour bench pages`: a site with every kind of object. `cases` names its attributes in braces.

Experiments, studies and training jobs are created through commands and the API, as a user creates them.
"""

import json
import re
import secrets
from functools import cached_property
from io import StringIO
from pathlib import Path
from typing import Any

from django.apps import apps
from django.conf import settings
from django.core.management import call_command
from django.test import Client

from parlour.accounts.models import User
from parlour.agents.models import Agent, Trial
from parlour.live.lobby import SeatOccupant, create_table
from parlour.matches import repository
from parlour.matches.batch import play_matches
from parlour.matches.models import MAX_TIMESTAMP, Match, Seat
from parlour.operations.ports import LOOPBACK
from parlour.work.models import Job, get_job_models
from parlour_bench.harness import advance_one_step
from parlour_evaluation.interventions.creation import create_intervention
from parlour_evaluation.interventions.models import Intervention, Pair
from parlour_games.registry import GAMES

PASSWORD = secrets.token_hex(12)
SMALL_TRAINING_ARGS = [
    "--set=grpo.steps=2",
    "--set=grpo.groups=1",
    "--set=grpo.group_size=2",
    "--set=evaluation.deals=2",
]
STUDY_PAYLOAD = {"name": "Bots", "game": "avalon", "base": "naive", "rft": "strong", "opponents": ["strong"], "size": 2}
EXPERIMENT_PLAN = {"preset": "evaluation", "agents": ["strong"], "base": "naive", "games": 5}
PAIR_COUNT = 74
"""The number of pairs in the published rating study."""
TRAINING_STEP_COUNT = 1000


def run_command(*args: str) -> dict[str, Any]:
    call_command(*args, "--json", stdout=(stdout := StringIO()))
    return json.loads(stdout.getvalue())


def create_client(user: User | None) -> Client:
    client = Client(SERVER_NAME=LOOPBACK)
    if user:
        client.force_login(user)
    return client


def build_rating_payload(token: str) -> dict[str, Any]:
    """Return random answers to the rating form that is open for the rater with `token`."""
    page = create_client(None).get(f"/rate/{token}/").text
    scores = {name: 1 + secrets.randbelow(5) for name in re.findall(r'name="(\w+)" value="5"', page)}
    return {"step": "rating", "code": re.findall(r'name="code" value="(\w+)"', page)[0], **scores}


class SiteFixture:
    def __init__(self, model: str) -> None:
        self.model = model
        self.admin = User.objects.create_superuser("admin", password=PASSWORD)
        self.player = User.objects.create_user("player", password=PASSWORD)
        self.client, self.bot = create_client(self.admin), Agent.objects.get_by_name("naive")
        self.play_games()
        self.run_jobs()
        self.create_studies()

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)

    def post_api(self, path: str, **data: Any) -> Any:
        response = self.client.post(f"/api/v1/{path}/", data, "application/json")
        if response.status_code >= 400:
            raise RuntimeError(f"{path}: {response.text}")
        return response.json()

    def play_games(self) -> None:
        lineups = [{}, *({seat_selector: self.bot} for seat_selector in ("all", "1", "2"))] * 2
        self.played = list(play_matches((game.setup(), agents, {}) for game in GAMES.values() for agents in lineups))
        self.originals = repository.save_matches(self.played, visibility=Match.Visibility.PUBLIC)
        self.ended = max(zip(self.originals, self.played, strict=True), key=lambda pair: len(pair[1].record.log))[0]
        Seat.objects.filter(match=self.originals[0], index=0).update(user=self.player)
        self.collection = repository.get_or_create_collection("first")
        self.collection.matches.add(*(match for match in self.originals if match.game == "avalon"))
        self.live = create_table(GAMES["avalon"], [self.bot] * 10, host=None)
        for _ in range(40):
            advance_one_step(self.live)
        self.waiting, self.table = self.new_waiting, self.new_table

    def run_jobs(self) -> None:
        Trial.create_and_enqueue(self.bot, GAMES["avalon"])
        self.experiment = self.new_experiment
        self.run_queued_jobs()
        run_command("train", "avalon-reading-cpu", f"--set=agent.model={self.model}", *SMALL_TRAINING_ARGS)
        job = apps.get_model("training", "TrainingJob").objects.get()
        first_step = job.steps.get(number=1)
        job.steps.bulk_create(
            type(first_step)(job=job, number=step_number, metrics=first_step.metrics)
            for step_number in range(3, TRAINING_STEP_COUNT + 1)
        )
        job.as_queryset().update(done=TRAINING_STEP_COUNT, total=TRAINING_STEP_COUNT, sweep=job.pk)
        self.job, self.other_job = job, self.new_stopped_job

    def create_studies(self) -> None:
        self.draft = self.post_api("studies", **STUDY_PAYLOAD)["id"]
        self.study = self.post_api("studies", **STUDY_PAYLOAD | {"size": 10, "ratings_per_game": 50})["id"]
        self.closed = self.post_api(
            "studies", **STUDY_PAYLOAD | {"size": PAIR_COUNT, "ratings_per_game": 1, "games_per_rater": PAIR_COUNT}
        )["id"]
        self.run_queued_jobs()
        self.link = self.post_api(f"studies/{self.study}/state", move="launch")["link"]
        self.post_api(f"studies/{self.closed}/state", move="launch")
        for rater in [self.create_qualified_rater(self.closed), self.create_qualified_rater(self.closed)]:
            for _ in range(PAIR_COUNT):
                self.client.post(rater.get_absolute_url(), build_rating_payload(rater.token))
        self.post_api(f"studies/{self.closed}/state", move="close")
        self.rater = self.new_rater

    def run_queued_jobs(self) -> None:
        """Run queued jobs in this process. No workers are started, so that they cannot affect the measurements."""
        for job_model in get_job_models():
            for job in job_model._default_manager.filter(state=Job.State.QUEUED):
                job.claim_and_run()

    def cancel_jobs(self) -> None:
        """Cancel queued jobs, which `parlour up` would otherwise run while it is timed."""
        for job_model in get_job_models():
            job_model._default_manager.filter(state=Job.State.QUEUED).update(state=Job.State.CANCELLED)

    def create_qualified_rater(self, study: int) -> Any:
        raters = apps.get_model("studies", "Rater").objects
        return raters.create(study_id=study, stage="rating", consented=self.admin.date_joined)

    @cached_property
    def intervention(self) -> Intervention:
        intervention = create_intervention(str(self.collection), {"edit": "remove", "game": "avalon", "messages": 2})
        intervention.claim_and_run()
        return intervention

    @cached_property
    def pair(self) -> Pair:
        return self.intervention.pairs.earliest("id")

    # Each `new_*` property creates a new object, for requests that modify or consume it.

    @property
    def new_name(self) -> str:
        return f"name-{secrets.token_hex(6)}"

    @property
    def new_user(self) -> User:
        return User.objects.create(username=self.new_name, password=self.player.password)

    @property
    def new_agent(self) -> Agent:
        return Agent.objects.create(name=self.new_name, config=self.bot.config)

    @property
    def new_waiting(self) -> Match:
        occupants: list[SeatOccupant] = [self.admin, self.new_user, None, None, None]
        return create_table(GAMES["avalon"], occupants, host=self.admin)

    @property
    def new_table(self) -> Match:
        """A live table at which it is the admin's turn to speak."""
        occupants: list[SeatOccupant] = [self.admin, *[self.bot] * 4]
        return create_table(GAMES["avalon"], occupants, host=self.admin, options={"discussion": "per_mission"})

    @property
    def new_anonymous(self) -> Match:
        """An ended anonymous match that awaits the admin's guess."""
        (match,) = repository.save_matches(self.played[:1])
        match.seats.filter(index=0).update(user=self.admin, agent=None, agent_version=None)
        match.update_and_notify(has_people=True, masked_until=MAX_TIMESTAMP)
        return match

    @property
    def new_experiment(self) -> int:
        return self.post_api("experiments", plan=EXPERIMENT_PLAN)["id"]

    @property
    def new_stopped_experiment(self) -> int:
        return self.post_api(f"experiments/{self.new_experiment}/cancel")["id"]

    @property
    def new_job(self) -> int:
        return self.post_api("training/jobs", name="avalon-reading-cpu")[0]["id"]

    @property
    def new_stopped_job(self) -> int:
        return self.post_api(f"training/jobs/{self.new_job}/cancel")["id"]

    @property
    def new_draft(self) -> int:
        study = self.post_api("studies", **STUDY_PAYLOAD)["id"]
        apps.get_model("studies", "Pairing").objects.get(study=study).claim_and_run()
        return study

    @property
    def new_rater(self) -> Any:
        return self.create_qualified_rater(self.study)

    @property
    def new_file(self) -> Path:
        self.file = settings.HOME / self.new_name
        return self.file

    @property
    def new_export(self) -> Path:
        """An export file of 100 games that are not in the database."""
        name = self.new_name
        run_command("play", "avalon", "--games=100", f"--collection={name}")
        run_command("export", f"--collection={name}", f"--out={self.new_file}")
        repository.get_collection(name).matches.all().delete()
        return self.file
