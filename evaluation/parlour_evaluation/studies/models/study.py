"""The `Study` model: its configuration, row lock and state transitions."""

from datetime import datetime, timedelta
from functools import cached_property
from math import ceil
from typing import Any

from django.conf import settings
from django.core.validators import MaxValueValidator, MinValueValidator, RegexValidator
from django.db import models, transaction
from django.db.models import QuerySet
from django.shortcuts import get_object_or_404
from django.urls import reverse
from django.utils import timezone
from django.utils.crypto import salted_hmac
from django.utils.translation import gettext as _

from parlour.agents.models import Agent, AgentVersion
from parlour.core.limits import MAX_TABLES_PER_SITE
from parlour.matches.models import Match, new_code
from parlour_evaluation.studies import languages, rubric
from parlour_evaluation.studies.models.arms import PAPER_ARM_NAMES
from parlour_evaluation.studies.models.pairs import Item
from parlour_evaluation.studies.models.raters import Rater
from parlour_evaluation.studies.models.responses import Sitting
from parlour_evaluation.studies.questions import Question, parse_mark_labels, parse_questions
from parlour_evaluation.studies.stages import ACTIVE_STAGES, Stage
from parlour_games.engine import Game, InvalidInputError, format_list
from parlour_games.logs.replay import IMPORT_SEED
from parlour_games.registry import get_game

MAX_RATERS = 20_000
MAX_STEP_SECONDS = 600
"""Upper bound on the time limit of an agent's step in live play."""
PACE_CATEGORIES = ("message", "move", "secret")
validate_plain_code = RegexValidator(r"\A[A-Za-z0-9_-]*\Z", "Use letters, digits, hyphens and underscores only.")


def build_range_validators(minimum: int, maximum: int) -> list[Any]:
    return [MinValueValidator(minimum), MaxValueValidator(maximum)]


def build_seconds_field(step_description: str, default: int) -> models.PositiveSmallIntegerField[int, int]:
    return models.PositiveSmallIntegerField(
        f"seconds for {step_description}", default=default, validators=build_range_validators(1, MAX_STEP_SECONDS)
    )


def check_games_per_rater(game_count: int, arm_count: int) -> None:
    """Raise InvalidInputError unless a rater with `game_count` tasks can see each arm equally often."""
    if game_count % arm_count:
        expected = "an even number" if arm_count == 2 else f"a multiple of {arm_count}"
        raise InvalidInputError(f"Give {expected} of games per rater, so that each arm is seen equally often.")


class Study(models.Model):
    """A blind comparison of arms. Launch freezes its wording, pairs and plan; results are hidden until it closes."""

    class Kind(models.TextChoices):
        READ = rubric.READ, "Raters read games"
        COMPARE = rubric.COMPARE, "Raters compare two games side by side"
        PLAY = rubric.PLAY, "Participants play live"

    class ArmRole(models.TextChoices):
        TEAMMATES = rubric.TEAMMATES
        OPPONENTS = rubric.OPPONENTS

    class State(models.TextChoices):
        DRAFT = "draft"
        OPEN = "open"
        PAUSED = "paused"
        CLOSED = "closed"

    name = models.CharField(max_length=100, help_text="Raters never see it.")
    kind = models.CharField(max_length=7, choices=Kind, default=Kind.READ)
    state = models.CharField(max_length=6, choices=State, default=State.DRAFT)
    demo = models.BooleanField(default=False)
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, blank=True, related_name="+")
    created = models.DateTimeField(default=timezone.now)
    launched = models.DateTimeField(null=True, blank=True)
    closed = models.DateTimeField(null=True, blank=True)

    game = models.CharField(max_length=40)
    players = models.PositiveSmallIntegerField()
    options = models.JSONField(default=dict)
    side = models.CharField(max_length=40, help_text="The side that is rated.")
    arm_role = models.CharField(
        max_length=9, choices=ArmRole, default=ArmRole.TEAMMATES, help_text="What the arm is to a live participant."
    )
    opponents = models.ManyToManyField(Agent, blank=True, related_name="+")
    # Pinned at creation: games use these versions even if the agents above are edited.
    opponent_versions = models.ManyToManyField(AgentVersion, blank=True, related_name="+")
    size = models.PositiveIntegerField(default=0, help_text="The pairs to play, or the participants to seat.")
    seed = models.CharField(max_length=14, default=new_code)
    practice = models.ForeignKey(Match, models.PROTECT, null=True, blank=True, related_name="+")
    right_practice = models.ForeignKey(Match, models.PROTECT, null=True, blank=True, related_name="+")
    hidden_words = models.JSONField(default=list)
    shown_parts = models.JSONField(default=list, help_text="The private parts that all arms have.")

    language = models.CharField(max_length=15, default="en", help_text="Of raters' pages.")
    consent = models.TextField("consent text", max_length=20_000)
    contact = models.CharField(max_length=300, blank=True, help_text="Who runs the study, and how to reach them.")
    instructions = models.TextField(max_length=20_000)
    preference_prompt = models.CharField("question about the two games", max_length=300, blank=True)
    questions = models.JSONField(default=list, blank=True, help_text="Asked about each game or comparison.")
    pre_questionnaire = models.JSONField(default=list, blank=True, help_text="Asked once, before the games.")
    post_questionnaire = models.JSONField(default=list, blank=True, help_text="Asked once, after the games.")
    mark_labels = models.JSONField(default=list, blank=True, help_text="The labels that raters can put on a message.")
    ratings_per_game = models.PositiveSmallIntegerField(
        default=2,
        validators=build_range_validators(1, 50),
        help_text="With two or more, the results say how far raters agree.",
    )
    games_per_rater = models.PositiveSmallIntegerField(
        default=6,
        validators=build_range_validators(2, 200),
        help_text="A multiple of the number of arms.",
    )
    attention_checks = models.PositiveSmallIntegerField(
        default=2, validators=build_range_validators(0, 5), help_text="For each rater, on at most every second game."
    )
    hold_minutes = models.PositiveIntegerField(
        "minutes of absence",
        default=60,
        validators=build_range_validators(5, 43_200),
        help_text="After this long away, a rater's remaining games can go to others.",
    )
    message_seconds = build_seconds_field("a message", 30)
    move_seconds = build_seconds_field("an open move", 20)
    secret_seconds = build_seconds_field("a secret step", 30)
    widened = models.JSONField(default=dict, blank=True, help_text="The steps that now last longer than planned.")
    tables_at_once = models.PositiveSmallIntegerField(
        default=8,
        validators=build_range_validators(1, MAX_TABLES_PER_SITE),
        help_text="Others wait, so that the models keep the pace.",
    )
    link = models.CharField(max_length=14, unique=True, default=new_code)
    link_open = models.BooleanField("Anyone with the open link may take part", default=True)
    prolific_open = models.BooleanField("People who come from Prolific may take part", default=True)
    completion_code = models.CharField(
        max_length=40,
        blank=True,
        validators=[validate_plain_code],
        help_text="From Prolific. Shown to those who finish, and to those whom the study stops.",
    )
    screened_code = models.CharField(
        "screen-out code",
        max_length=40,
        blank=True,
        validators=[validate_plain_code],
        help_text="For a failed comprehension check, or a live game left before any move. "
        "Without one, they are asked to return their submission.",
    )
    withdrawals = models.PositiveIntegerField(default=0)

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("study", args=[self.pk])

    @property
    def rules(self) -> Game:
        return get_game(self.game)

    @property
    def rated_side(self) -> str:
        """A phrase such as "good side", in the active language."""
        return (_("%(side)s' side") if self.side.endswith("s") else _("%(side)s side")) % {"side": self.side}

    @property
    def is_interactive(self) -> bool:
        return self.kind == self.Kind.PLAY

    @property
    def is_comparison(self) -> bool:
        return self.kind == self.Kind.COMPARE

    @property
    def is_machine_translated(self) -> bool:
        return languages.is_machine_translated(self.language)

    @property
    def shown_parts_text(self) -> str:
        """The private data that raters see, as text such as "beliefs and intents", in the active language."""
        nouns = {"belief": _("beliefs"), "role-belief": _("role-beliefs"), "intent": _("intents")}
        shown_nouns = sorted({nouns[part.split()[-1]] for part in self.shown_parts})
        return format_list(shown_nouns, _("and")) if shown_nouns else ""

    @cached_property
    def labels(self) -> dict[str, str]:
        """The name of each arm's agent version or collection, by arm name, in the order of `arm_names`."""
        return {arm.name: arm.label for arm in self.arms.all()}

    @cached_property
    def arm_names(self) -> tuple[str, ...]:
        """The arms' names. The first is the reference."""
        return tuple(self.labels)

    @property
    def asks_guess(self) -> bool:
        """Whether raters guess the arm. The question presumes an original and a newer system, as in the paper."""
        return self.arm_names == PAPER_ARM_NAMES and not self.is_comparison

    @property
    def game_questions(self) -> list[Question]:
        return parse_questions(self.questions)

    @property
    def pre_questions(self) -> list[Question]:
        return parse_questions(self.pre_questionnaire)

    @property
    def post_questions(self) -> list[Question]:
        return parse_questions(self.post_questionnaire)

    @property
    def scales(self) -> list[Question]:
        """The scales on which each game is rated. A comparison has none."""
        return [question for question in self.game_questions if question.type == "scale" and not self.is_comparison]

    def normalize_questions(self) -> None:
        """Validate the questions and mark labels, and fill in their defaults. Raise InvalidInputError if invalid."""
        for key in ("questions", "pre_questionnaire", "post_questionnaire"):
            setattr(self, key, [question.to_json() for question in parse_questions(getattr(self, key), key)])
        self.mark_labels = parse_mark_labels(self.mark_labels)
        if not self.is_comparison and not self.scales:
            raise InvalidInputError("questions: at least one must be a scale, on which the arms are compared.")
        if optional_names := [scale.name for scale in self.scales if not scale.required]:
            raise InvalidInputError(f"questions: the scale {optional_names[0]!r} rates a game, so it must be required.")

    @property
    def practice_matches(self) -> list[Match]:
        return [match for match in (self.practice, self.right_practice) if match]

    @cached_property
    def arm_versions(self) -> dict[str, AgentVersion]:
        """Each arm's agent version, by arm name. Empty if the arms are collections."""
        arms = self.arms.select_related("agent_version__agent")
        return {arm.name: arm.agent_version for arm in arms if arm.agent_version}

    @cached_property
    def agent_versions(self) -> list[AgentVersion]:
        return [*self.arm_versions.values(), *self.opponent_versions.all()]

    def get_arm_version(self, arm: str) -> AgentVersion:
        return self.arm_versions[arm]

    @property
    def has_models(self) -> bool:
        return any(agent.runs_in_worker for agent in self.agent_versions)

    @property
    def has_active_model_raters(self) -> bool:
        return any(run.active for run in self.model_raters.all())

    @property
    def pace(self) -> dict[str, int]:
        """The planned time limit in seconds per step category, so that response times reveal neither arm nor side.

        Empty without a calibration job: bots respond instantly, and uncalibrated models might miss the limits.
        """
        is_calibrated = self.is_interactive and hasattr(self, "pairing")
        return {category: getattr(self, f"{category}_seconds") for category in PACE_CATEGORIES} if is_calibrated else {}

    @property
    def current_pace(self) -> dict[str, int]:
        """`pace`, with the extensions in `widened` applied."""
        return self.pace | self.widened

    def get_kept_items(self) -> QuerySet[Item]:
        return Item.objects.filter(pair__study=self, pair__kept=True)

    @property
    def has_unmatched_deals(self) -> bool:
        """Whether its pairs are of imported games, which share neither their deal nor their opponents."""
        return not self.is_comparison and self.get_kept_items().filter(match__setup__seed=IMPORT_SEED).exists()

    def count_games_per_rater(self, pair_count: int) -> int:
        """Return `games_per_rater`, capped so that a rater sees no pair twice and each arm equally often."""
        return min(self.games_per_rater, pair_count - pair_count % len(self.arm_names))

    def count_planned_ratings(self, pair_count: int) -> int:
        """Return the number of ratings or comparisons that fills the quota of every game."""
        return len(self.arm_names) * pair_count * self.ratings_per_game

    def count_required_raters(self, pair_count: int) -> int:
        game_count = self.count_games_per_rater(pair_count)
        return ceil(self.count_planned_ratings(pair_count) / game_count) if game_count else 0

    def compute_reservation_expiry(self) -> datetime:
        return timezone.now() + timedelta(minutes=self.hold_minutes)

    def lock_and_check_state(self, *allowed_states: str) -> None:
        """Lock the study's row and reload `state`. Must be called inside a transaction.

        Raise InvalidInputError if `allowed_states` is given and excludes the state, or Http404 if the study is deleted.
        """
        self.state = get_object_or_404(Study.objects.select_for_update().only("state"), pk=self.pk).state
        if allowed_states and self.state not in allowed_states:
            raise InvalidInputError(
                f"The study is {'not launched yet' if self.state == self.State.DRAFT else self.state}."
            )

    def set_state(self, state: str, **fields: Any) -> None:
        Study.objects.filter(pk=self.pk).update(state=state, **fields)
        self.refresh_from_db()

    @transaction.atomic
    def pause(self) -> None:
        self.lock_and_check_state(self.State.OPEN)
        self.set_state(self.State.PAUSED)

    @transaction.atomic
    def resume(self) -> None:
        self.lock_and_check_state(self.State.PAUSED)
        self.raters.filter(held_until__isnull=False).update(held_until=self.compute_reservation_expiry())
        # Reset the extended time limits, or one outage would slow every later game.
        self.set_state(self.State.OPEN, widened={})

    @transaction.atomic
    def close(self) -> None:
        """Close the study permanently. Reopening after seeing the results would allow optional stopping."""
        self.lock_and_check_state(self.State.OPEN, self.State.PAUSED)
        self.finalize_ended_games()
        Sitting.objects.filter(rater__study=self, status=Sitting.Status.PLAYING).update(status=Sitting.Status.CUT_OFF)
        self.raters.filter(stage__in=ACTIVE_STAGES).update(stage=Stage.STOPPED, held_until=None)
        self.set_state(self.State.CLOSED, closed=timezone.now())

    def finalize_ended_games(self) -> None:
        """Record the status of each live game that has ended, and move its participant to the next stage."""
        playing = Sitting.objects.filter(rater__study=self, status=Sitting.Status.PLAYING)
        ended = playing.exclude(match__state__in=Match.ACTIVE_STATES).select_related("match", "rater")
        if self.is_interactive and ended.exists():
            with transaction.atomic():
                self.lock_and_check_state()
                for sitting in ended:
                    sitting.finalize_status()

    def hash_prolific_id(self, prolific_pid: str) -> str:
        """Return an HMAC of `prolific_pid`, keyed by `seed` so that it cannot be matched across studies."""
        return salted_hmac("withdrawal", prolific_pid, self.seed, algorithm="sha256").hexdigest()

    @transaction.atomic
    def create_rater(self, **fields: Any) -> Rater:
        """Create a rater. Raise InvalidInputError if the study is closed or already has `MAX_RATERS`."""
        self.lock_and_check_state(self.State.DRAFT, self.State.OPEN, self.State.PAUSED)
        if self.raters.count() >= MAX_RATERS:
            raise InvalidInputError(f"A study can have {MAX_RATERS:,} raters at most.")
        return self.raters.create(**fields)

    def increment_withdrawals(self, seated_arm: str | None) -> None:
        """Count one withdrawal in the database, and also against `seated_arm` if the rater had a live game."""
        for queryset in (Study.objects.filter(pk=self.pk), self.arms.filter(name=seated_arm)):
            queryset.update(withdrawals=models.F("withdrawals") + 1)
