"""The `Rater` model: stage transitions, reservations, exclusion and withdrawal."""

from datetime import datetime, timedelta
from hashlib import sha256
from typing import Any

from django.db import models, transaction
from django.db.models import QuerySet
from django.shortcuts import get_object_or_404
from django.urls import reverse
from django.utils import timezone

from parlour.accounts.models import User
from parlour.matches.models import Match, new_code
from parlour_evaluation.studies.models.responses import Assignment, Sitting
from parlour_evaluation.studies.stages import FINAL_PAYMENTS, TRANSITIONS, Payment, Stage, get_payment

TOKEN_LENGTH = 24
PROLIFIC_RESERVATION_TIMEOUT = timedelta(minutes=3)
"""Prolific replaces a returned submission at once, so a reservation expires soon after the last heartbeat."""


class Rater(models.Model):
    """A person in a study. The secret `token` in their link is their only credential."""

    study = models.ForeignKey("Study", models.CASCADE, related_name="raters")
    token = models.CharField(max_length=TOKEN_LENGTH, unique=True, default=new_code)
    label = models.CharField(max_length=100, blank=True, help_text="Whom a personal link was made for.")
    prolific_pid = models.CharField(max_length=64, blank=True)
    prolific_study = models.CharField(max_length=64, blank=True)
    prolific_session = models.CharField(max_length=64, blank=True)
    stage = models.CharField(max_length=18, choices=Stage, default=Stage.CONSENT)
    consented = models.DateTimeField(null=True, blank=True)
    failed_tries = models.PositiveSmallIntegerField(default=0)
    held_until = models.DateTimeField(null=True, blank=True)
    excluded = models.CharField(max_length=500, blank=True, help_text="The reason, if they are.")
    pre_answers = models.JSONField(default=dict, blank=True, help_text="To the questionnaire before the games.")
    post_answers = models.JSONField(default=dict, blank=True, help_text="To the questionnaire after the games.")

    class Meta:
        ordering = ["id"]
        constraints = [
            models.UniqueConstraint(
                fields=["study", "prolific_pid"], condition=~models.Q(prolific_pid=""), name="one_rater_per_prolific_id"
            )
        ]

    def __str__(self) -> str:
        return self.label or self.prolific_pid or f"Rater {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("rate", args=[self.token])

    def update_columns(self, **fields: Any) -> None:
        """Write only `fields`, to both the row and this instance."""
        Rater.objects.filter(pk=self.pk).update(**fields)
        vars(self).update(fields)

    def reload_state(self) -> None:
        """Read the mutable state again. Raise Http404 if the rater has withdrawn."""
        fields = ("stage", "failed_tries", "held_until", "excluded")
        current = get_object_or_404(Rater.objects.only(*fields), pk=self.pk)
        vars(self).update({name: getattr(current, name) for name in fields})

    @property
    def payment(self) -> Payment:
        return get_payment(self.stage, bool(self.excluded))

    @property
    def payment_code(self) -> str:
        codes = {Payment.COMPLETION: self.study.completion_code, Payment.SCREEN_OUT: self.study.screened_code}
        return codes.get(self.payment, "")

    @property
    def pending_assignments(self) -> QuerySet[Assignment]:
        return self.assignments.filter(lapsed=False, submitted=None).order_by("id")

    def compute_reservation_expiry(self) -> datetime:
        if self.prolific_pid:
            return timezone.now() + PROLIFIC_RESERVATION_TIMEOUT
        return self.study.compute_reservation_expiry()

    @transaction.atomic
    def transition_to(self, stage: str, **fields: Any) -> bool:
        """Move to `stage`. Return False if another request has changed the stage or `failed_tries` first."""
        if stage not in TRANSITIONS.get(self.stage, ()):
            raise ValueError(f"No transition from stage {self.stage!r} to {stage!r}.")
        self.study.lock_and_check_state()
        queryset = Rater.objects.filter(pk=self.pk)
        if not queryset.filter(stage=self.stage, failed_tries=self.failed_tries).update(stage=stage, **fields):
            return False
        vars(self).update(fields, stage=stage)
        if stage in FINAL_PAYMENTS or stage == Stage.POST_QUESTIONNAIRE:
            release_reservations(queryset)
        return True

    @transaction.atomic
    def exclude(self, reason: str) -> None:
        """Exclude the rater's ratings and release their games. Raise InvalidInputError unless open or paused."""
        self.study.lock_and_check_state(self.study.State.OPEN, self.study.State.PAUSED)
        self.update_columns(excluded=reason)
        release_reservations(Rater.objects.filter(pk=self.pk))

    @transaction.atomic
    def reinstate(self) -> None:
        """Undo `exclude`: the ratings count again, and the rater resumes at the same stage."""
        self.study.lock_and_check_state(self.study.State.OPEN, self.study.State.PAUSED)
        self.update_columns(excluded="")

    @transaction.atomic
    def withdraw(self) -> None:
        """Delete the rater's data, including any live game. Only the study's counters and a `Withdrawal` remain."""
        self.study.lock_and_check_state()
        seated_arm = Sitting.objects.filter(rater=self).values_list("arm", flat=True).first()
        guest_ids = list(
            User.objects.filter(is_guest=True, seats__match__sitting__rater=self).values_list("pk", flat=True)
        )
        # Lock the match row first, as a move does. Django's cascade reaches it last, which could deadlock.
        if match := Match.objects.select_for_update(of=["self"]).filter(sitting__rater=self).first():
            match.delete()
        User.objects.filter(pk__in=guest_ids, seats=None).delete()
        if not Rater.objects.filter(pk=self.pk).delete()[0]:
            return
        prolific_digest = self.study.hash_prolific_id(self.prolific_pid) if self.prolific_pid else ""
        Withdrawal.objects.create(
            token_digest=hash_token(self.token), study=self.study, prolific_digest=prolific_digest
        )
        if self.consented:
            self.study.increment_withdrawals(seated_arm)


class Withdrawal(models.Model):
    """The tombstone of a deleted rater. Their link confirms the withdrawal, and their Prolific id cannot rejoin."""

    token_digest = models.CharField(max_length=64, primary_key=True)
    study = models.ForeignKey("Study", models.CASCADE, related_name="tombstones")
    prolific_digest = models.CharField(max_length=64, blank=True)

    def __str__(self) -> str:
        return self.token_digest


def release_reservations(raters: QuerySet[Rater]) -> None:
    """Return the unrated games or the live seat of `raters` to the pool. Opened games keep their drafts."""
    pending = Assignment.objects.filter(rater__in=raters, submitted=None)
    pending.filter(opened=None).delete()
    pending.update(lapsed=True)
    raters.update(held_until=None)


def hash_token(token: str) -> str:
    return sha256(token.encode()).hexdigest()
