"""Rating response models: `Assignment` for a game that is read, `Sitting` for one that is played live."""

from django.db import models

from parlour.matches.models import Match, new_code
from parlour_evaluation.studies.models.arms import MAX_ARM_NAME_LENGTH
from parlour_evaluation.studies.models.pairs import Item, Pair
from parlour_evaluation.studies.stages import Stage
from parlour_games.engine import Status
from parlour_games.serial import load_reply


class Form(models.Model):
    """One rater's answers about one game: a draft until `submitted` is set, and immutable after."""

    code = models.CharField(max_length=14, default=new_code, help_text="Its only name in a rater's pages.")
    answers = models.JSONField(default=dict)
    check_asked = models.PositiveSmallIntegerField(null=True, blank=True)
    opened = models.DateTimeField(null=True, blank=True)
    submitted = models.DateTimeField(null=True, blank=True)

    class Meta:
        abstract = True


class Assignment(Form):
    """A game assigned to a rater, or two games of one pair to compare, with `item` on the left.

    Once `lapsed`, it only records that they saw the pair, and uses no quota.
    """

    rater = models.ForeignKey("Rater", models.CASCADE, related_name="assignments", db_index=False)
    pair = models.ForeignKey(Pair, models.CASCADE, related_name="+")
    item = models.ForeignKey(Item, models.CASCADE, related_name="assignments")
    right_item = models.ForeignKey(Item, models.CASCADE, null=True, blank=True, related_name="+")
    lapsed = models.BooleanField(default=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["rater", "pair"], name="one_game_of_a_pair_per_rater")]

    def __str__(self) -> str:
        return self.code

    @property
    def matches(self) -> list[Match]:
        """The games on its page, from left to right."""
        return [item.match for item in (self.item, self.right_item) if item]


class Sitting(Form):
    """A participant's live game, in which one arm plays the rated side."""

    class Status(models.TextChoices):
        PLAYING = "playing"
        PLAYED = "played"
        LEFT = "left", "Left before any move"
        CUT_OFF = "cut_off", "In progress when the study closed"

    status = models.CharField(max_length=7, choices=Status, default=Status.PLAYING)
    rater = models.OneToOneField("Rater", models.CASCADE, related_name="sitting")
    arm = models.CharField(max_length=MAX_ARM_NAME_LENGTH, help_text="The name of its arm.")
    match = models.OneToOneField(Match, models.CASCADE, related_name="sitting")
    seat = models.CharField(max_length=40)

    def __str__(self) -> str:
        return self.code

    @property
    def matches(self) -> list[Match]:
        return [self.match]

    def count_own_moves(self) -> tuple[int, int]:
        """Return how many moves the participant made, and how many a stand-in made for them."""
        replies = self.match.answers.filter(seat=self.seat).values_list("reply", flat=True)
        statuses = [load_reply(reply).status for reply in replies]
        return statuses.count(Status.OK), statuses.count(Status.STAND_IN)

    def finalize_status(self) -> None:
        """Set `status` and advance the rater's stage. Call it under the study's lock, after the match has ended."""
        made_count, missed_count = self.count_own_moves()
        # A participant can be eliminated before their first turn, so having made no move does not imply leaving.
        has_left = not made_count and (missed_count or self.match.seats.filter(name=self.seat, away=True).exists())
        self.status = self.Status.LEFT if has_left else self.Status.PLAYED
        self.save(update_fields=["status"])
        if self.rater.stage == Stage.PLAYING:
            is_finished = self.match.state == Match.State.FINISHED
            self.rater.transition_to(Stage.STOPPED if not is_finished else Stage.LEFT if has_left else Stage.RATING)
