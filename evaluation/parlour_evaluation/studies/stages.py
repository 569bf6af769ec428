"""A rater's state machine: the stages, the transitions between them, and the payment that each one earns."""

from django.db import models


class Stage(models.TextChoices):
    CONSENT = "consent", "invited"
    GUIDE = "guide", "reading the guide"
    CHECK = "check", "at the comprehension check"
    PRE_QUESTIONNAIRE = "pre_questionnaire", "at the opening questionnaire"
    PRACTICE = "practice", "practising"
    READY = "ready", "waiting for a table"
    PLAYING = "playing", "playing"
    RATING = "rating", "rating"
    POST_QUESTIONNAIRE = "post_questionnaire", "at the closing questionnaire"
    DONE = "done", "finished"
    STOPPED = "stopped", "could not finish"
    SCREENED = "screened", "failed the comprehension check"
    LEFT = "left", "left before any move"


class Payment(models.TextChoices):
    """Which payment code a rater is shown."""

    NONE = "none"
    PENDING = "pending"
    COMPLETION = "completion"
    SCREEN_OUT = "screen-out"


TRANSITIONS: dict[str, set[str]] = {
    Stage.CONSENT: {Stage.GUIDE},
    Stage.GUIDE: {Stage.CHECK, Stage.STOPPED},
    Stage.CHECK: {Stage.CHECK, Stage.PRE_QUESTIONNAIRE, Stage.PRACTICE, Stage.READY, Stage.SCREENED, Stage.STOPPED},
    Stage.PRE_QUESTIONNAIRE: {Stage.PRACTICE, Stage.READY, Stage.STOPPED},
    Stage.PRACTICE: {Stage.RATING, Stage.STOPPED},
    Stage.READY: {Stage.PLAYING, Stage.STOPPED},
    Stage.PLAYING: {Stage.RATING, Stage.LEFT, Stage.STOPPED},
    Stage.RATING: {Stage.POST_QUESTIONNAIRE, Stage.DONE, Stage.STOPPED},
    Stage.POST_QUESTIONNAIRE: {Stage.DONE, Stage.STOPPED},
}
FINAL_PAYMENTS: dict[str, Payment] = {
    Stage.DONE: Payment.COMPLETION,
    Stage.STOPPED: Payment.COMPLETION,
    Stage.SCREENED: Payment.SCREEN_OUT,
    Stage.LEFT: Payment.SCREEN_OUT,
}
"""The terminal stages. `STOPPED` means that the study prevented completion, so it pays as `DONE` does."""
ACTIVE_STAGES = [stage for stage, targets in TRANSITIONS.items() if Stage.STOPPED in targets]
"""The stages after consent that are not terminal."""


def get_payment(stage: str, excluded: bool) -> Payment:
    """Return the payment for `stage`. Exclusion affects the analysis, and never removes a payment."""
    if stage == Stage.CONSENT:
        return Payment.NONE
    return FINAL_PAYMENTS.get(stage, Payment.COMPLETION if excluded else Payment.PENDING)
