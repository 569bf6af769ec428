"""Summaries of single- and multiple-choice answers: the share of each option, per arm."""

from collections.abc import Collection, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from parlour_evaluation.stats.marks import summarize_rate
from parlour_evaluation.stats.ratings import Json, encode_labels


class ChoiceAnswer(NamedTuple):
    rater: str
    game: Hashable
    arm: str
    selected: Collection[str] | None
    """The selected options, or None if the question was skipped."""


def summarize_choices(answers: Sequence[ChoiceAnswer], options: Sequence[str], arms: Sequence[str]) -> Json:
    """Return the count and share of each of `options` in each arm, with clustered intervals."""
    summaries: Json = {option: {} for option in options}
    for arm in arms:
        answered = [answer for answer in answers if answer.arm == arm and answer.selected is not None]
        raters = encode_labels(answer.rater for answer in answered)
        games = encode_labels(answer.game for answer in answered)
        for option, summary in summaries.items():
            is_selected = np.array([option in (answer.selected or ()) for answer in answered], dtype=np.float64)
            counts = {"n": len(answered), "count": int(is_selected.sum())}
            summary[arm] = counts | summarize_rate(is_selected, raters, games)
    return {"skipped": sum(answer.selected is None for answer in answers), "options": summaries}
