"""Database models of rating studies.

Each module imports only those after it: jobs, study, raters, responses, pairs, arms. Foreign keys in the other
direction are lazy string references.
"""

from parlour_evaluation.studies.models.arms import MAX_ARM_NAME_LENGTH, MAX_ARMS, PAPER_ARM_NAMES, Arm
from parlour_evaluation.studies.models.jobs import ModelRater, Pairing
from parlour_evaluation.studies.models.pairs import MAX_PAIRS, Item, Pair
from parlour_evaluation.studies.models.raters import (
    PROLIFIC_RESERVATION_TIMEOUT,
    TOKEN_LENGTH,
    Rater,
    Withdrawal,
    hash_token,
    release_reservations,
)
from parlour_evaluation.studies.models.responses import Assignment, Form, Sitting
from parlour_evaluation.studies.models.study import (
    MAX_STEP_SECONDS,
    PACE_CATEGORIES,
    Study,
    check_games_per_rater,
    validate_plain_code,
)

__all__ = [
    "MAX_ARMS",
    "MAX_ARM_NAME_LENGTH",
    "MAX_PAIRS",
    "MAX_STEP_SECONDS",
    "PACE_CATEGORIES",
    "PAPER_ARM_NAMES",
    "PROLIFIC_RESERVATION_TIMEOUT",
    "TOKEN_LENGTH",
    "Arm",
    "Assignment",
    "Form",
    "Item",
    "ModelRater",
    "Pair",
    "Pairing",
    "Rater",
    "Sitting",
    "Study",
    "Withdrawal",
    "check_games_per_rater",
    "hash_token",
    "release_reservations",
    "validate_plain_code",
]
