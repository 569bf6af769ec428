"""Models for matches, seats, answers, transcripts and collections."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any

from django.conf import settings
from django.db import models
from django.db.models import F
from django.urls import reverse
from django.utils import timezone
from django.utils.crypto import get_random_string

from parlour.agents.models import Agent, AgentVersion, format_agent_name
from parlour.matches import notifications
from parlour.matches.fields import PackedJSON
from parlour.matches.study_meta import StudyMeta
from parlour_games import serial
from parlour_games.engine import Call, Game, Record, Reply
from parlour_games.engine.prompt_pool import PromptPool
from parlour_games.registry import GAMES

MAX_TIMESTAMP = datetime(9000, 1, 1, tzinfo=UTC)


def new_code() -> str:
    """Return a random code. It must be unguessable, since it alone protects an unlisted match or an invitation."""
    return get_random_string(14, "abcdefghijkmnpqrstuvwxyz23456789")


class Collection(models.Model):
    name = models.CharField(max_length=100, unique=True)
    created = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.name


class Match(models.Model):
    """A live match is stored as its `setup` and `Answer` rows. An ended match has a `Transcript`."""

    class State(models.TextChoices):
        WAITING = "waiting"
        LIVE = "live"
        FINISHED = "finished"
        UNFINISHED = "unfinished"

    class Visibility(models.TextChoices):
        PUBLIC = "public"
        UNLISTED = "unlisted"
        STAFF = "staff", "Staff only"

    class Policy(models.TextChoices):
        """At a blind table, players never learn who the agents are, and a model timeout yields no bot speech."""

        STANDARD = "standard"
        BLIND = "blind"

    ACTIVE_STATES = (State.WAITING, State.LIVE)

    code = models.CharField(max_length=14, unique=True, default=new_code)
    game = models.CharField(max_length=40)
    size = models.PositiveSmallIntegerField()
    state = models.CharField(max_length=10, choices=State)
    visibility = models.CharField(max_length=10, choices=Visibility)
    ever_public = models.BooleanField(default=False, help_text="Anyone but staff may have seen it: no study takes it.")
    winner = models.CharField(max_length=40, blank=True)
    lineup = models.TextField(blank=True, help_text="The seats' different labels, a line each, for lists and search.")
    created = models.DateTimeField(default=timezone.now)
    collections = models.ManyToManyField(Collection, related_name="matches")
    source_key = models.CharField(max_length=200, unique=True, null=True, blank=True)
    has_people = models.BooleanField(default=False)
    masked_until = models.DateTimeField(null=True, blank=True, help_text="Set at an anonymous table.")

    host = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, blank=True, related_name="+")
    origin = models.CharField(  # noqa: DJ001 (SQLite adds a column that may be null without copying the table)
        max_length=16, null=True, blank=True, help_text="Until it ends, a code for the address that set it."
    )
    invitation = models.CharField(max_length=14, blank=True)
    policy = models.CharField(max_length=10, choices=Policy, default=Policy.STANDARD)
    demo = models.BooleanField(default=False)
    version = models.PositiveIntegerField(default=0, help_text="Goes up with every change, secret ones too.")
    step = models.PositiveIntegerField(default=0)
    opened_at = models.DateTimeField(default=timezone.now, help_text="When the current step began.")
    due_at = models.DateTimeField(null=True, blank=True, help_text="When the clock should next look at it.")
    model_seconds = models.FloatField(null=True, blank=True, help_text="How long its models take in open steps.")

    setup = models.JSONField()
    meta = models.JSONField(default=dict, blank=True, help_text="Only `credit` is ever shown outside the staff.")
    provenance = models.JSONField(
        null=True, blank=True, help_text="From `get_match_provenance`. Null if it was not recorded."
    )

    class Meta:
        indexes = [
            models.Index(fields=["due_at"], name="match_due", condition=models.Q(due_at__isnull=False)),
            models.Index(fields=["state", "visibility"], name="match_state"),
            # Covering index for the archive's order and filters, so that counting and pagination read no table rows.
            models.Index(
                fields=["visibility", "-id", "state", "game", "winner", "masked_until", "code", "lineup"],
                name="match_archive",
            ),
        ]

    def __str__(self) -> str:
        return f"{self.game} {self.code}"

    def get_absolute_url(self) -> str:
        return reverse("match", args=[self.code])

    @property
    def rules(self) -> Game:
        """The game, or a placeholder if its plugin is unavailable."""
        return GAMES.get(self.game) or serial.load_game(self.setup)

    @property
    def is_active(self) -> bool:
        return self.state in self.ACTIVE_STATES

    @property
    def is_masked(self) -> bool:
        """Whether it is still secret which seats are human."""
        return self.masked_until is not None and self.masked_until > timezone.now()

    @property
    def players(self) -> list[str]:
        """The distinct player labels, or an empty list for a masked or blind table."""
        is_blind = self.has_people and self.visibility == self.Visibility.STAFF and self.source_key is None
        return [] if self.is_masked or is_blind else [label for label in self.lineup.split("\n") if label]

    @property
    def study_meta(self) -> StudyMeta:
        """The rater's links and the pace of a study's table, read from the current `meta`."""
        return StudyMeta.from_meta(self.meta)

    def update_and_notify(self, **fields: object) -> None:
        """Update `fields`, increment `version` and notify subscribers. A concurrent step commit then conflicts."""
        Match.objects.filter(pk=self.pk).update(version=F("version") + 1, **fields)
        notifications.notify_change()

    def load_record(self, *, calls: bool = False) -> Record:
        """Return the record of an ended match. Model calls are large, so they are loaded only if `calls` is true."""
        transcript, setup = self.transcript, serial.load_setup(self.setup)
        answers = [serial.load_answer(data) for data in transcript.answers]
        if calls:
            for index, call in self.load_calls(range(len(answers))).items():
                answers[index].reply.call = call
        return Record(setup, [serial.load_entry(setup.game, data) for data in transcript.events], answers)

    def load_calls(self, indexes: Iterable[int]) -> dict[int, Call]:
        """Return an ended match's calls by index into `load_record().answers`. Prompts are rebuilt lazily."""
        pool = PromptPool()
        logs = CallLog.objects.filter(match=self)
        calls = {index: serial.load_call(data, pool) for log in logs for index, data in log.calls}
        return {index: calls[index] for index in indexes if index in calls}

    def load_live_calls(self, pool: PromptPool) -> dict[tuple[int, str], Call]:
        """Return the calls in this match's `Answer` rows by (step, seat), and add their prompts to `pool`."""
        rows = self.answers.filter(call__isnull=False).order_by("id").values_list("step", "seat", "call")
        return {(step, seat): serial.load_call(data, pool) for step, seat, data in rows}

    def dump_live_calls(self, replies: Mapping[str, Reply]) -> dict[str, Any]:
        """Return `Answer.call` by seat for the `replies` that have a call and no row yet in the current step.

        Each value depends on all earlier ones: lock this match's row first, and insert in the order of `replies`.
        """
        calls = {seat: reply.call for seat, reply in replies.items() if reply.call}
        if not calls:
            return {}
        pool = PromptPool()
        self.load_live_calls(pool)
        answered_seats = set(self.answers.filter(step=self.step).values_list("seat", flat=True))
        return {seat: serial.dump_pooled_call(call, pool) for seat, call in calls.items() if seat not in answered_seats}


class Seat(models.Model):
    """A seat of an agent, a user or, in an imported game, neither. `role` is set when the match ends."""

    match = models.ForeignKey(Match, models.CASCADE, related_name="seats", db_index=False)
    index = models.PositiveSmallIntegerField()
    name = models.CharField(max_length=40)
    label = models.CharField(max_length=200, blank=True)
    agent = models.ForeignKey(Agent, models.PROTECT, null=True, blank=True, related_name="seats")
    agent_version = models.ForeignKey(AgentVersion, models.PROTECT, null=True, blank=True, related_name="seats")
    overrides = models.JSONField(null=True, blank=True, help_text="Settings that differed from `agent_version`'s.")
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, blank=True, related_name="seats")
    role = models.CharField(max_length=40, blank=True)
    side = models.CharField(max_length=40, blank=True)
    won = models.BooleanField(null=True, blank=True)

    ready = models.BooleanField(default=False)
    away = models.BooleanField(default=False)
    notes = models.TextField(blank=True)
    guess = models.JSONField(null=True, blank=True, help_text="The seats that this player took for people's.")
    lease_until = models.DateTimeField(null=True, blank=True, help_text="A worker has this seat's model thinking.")

    class Meta:
        ordering = ["index"]
        constraints = [models.UniqueConstraint(fields=["match", "index"], name="one_seat_per_place")]

    def __str__(self) -> str:
        return self.name

    @property
    def player(self) -> str:
        return format_agent_name(self.label) if self.agent_id else self.label

    @property
    def is_model(self) -> bool:
        return self.agent_version is not None and self.agent_version.kind != "bot"

    @property
    def runs_in_worker(self) -> bool:
        return self.agent_version is not None and self.agent_version.runs_in_worker


class Answer(models.Model):
    """A reply at a live table. The unique constraint makes resubmission idempotent."""

    match = models.ForeignKey(Match, models.CASCADE, related_name="answers", db_index=False)
    step = models.PositiveIntegerField()
    seat = models.CharField(max_length=40)
    kind = models.CharField(max_length=40)
    reply: Any = PackedJSON()
    call: Any = PackedJSON(null=True, blank=True)
    """From `Match.dump_live_calls`. It moves to the `CallLog` when the match ends."""

    class Meta:
        constraints = [models.UniqueConstraint(fields=["match", "step", "seat"], name="one_answer_per_ask")]

    def __str__(self) -> str:
        return f"{self.seat}, step {self.step}"


class Transcript(models.Model):
    """An ended match's events and answers, in one row for fast reads and writes."""

    match = models.OneToOneField(Match, models.CASCADE, primary_key=True)
    events: Any = PackedJSON()
    answers: Any = PackedJSON()

    def __str__(self) -> str:
        return f"Transcript {self.pk}"


class CallLog(models.Model):
    """An ended match's prompts and raw replies, as (index of the answer, `serial.dump_pooled_call`)."""

    match = models.OneToOneField(Match, models.CASCADE, primary_key=True)
    calls: Any = PackedJSON()

    def __str__(self) -> str:
        return f"Calls {self.pk}"
