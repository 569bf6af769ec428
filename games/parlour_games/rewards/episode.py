"""`Episode`: the input of every reward function."""

from collections.abc import Container
from dataclasses import dataclass, field
from functools import cached_property

from parlour_games.batch import SeatPolicies
from parlour_games.engine import Answer, Match, Phase, Status
from parlour_games.measures.beliefs import BeliefScore, score_beliefs
from parlour_games.measures.truthfulness import LabelledMessage, label_messages


def list_decisions(match: Match, seats: Container[str], kinds: Container[str] = ()) -> list[Answer]:
    """Return the answers of `seats` that were not forced. If `kinds` is not empty, return only those of its kinds."""
    return [
        answer
        for answer in match.answers
        if answer.seat in seats and answer.reply.status is not Status.FORCED and (not kinds or answer.kind in kinds)
    ]


@dataclass
class Episode:
    """One rollout: a match, and the decisions that the trained model made in it."""

    match: Match
    seats: tuple[str, ...]
    """The seats that are trained."""
    answers: list[Answer]
    """The decisions that the model made. Forced moves are not among them."""
    seat_policies: SeatPolicies
    """The policies that continue the match in a fork."""
    played_to_end: bool = True
    """False if play stops once the decision can be scored. The few matches that end by then are a biased sample."""
    opponent: str = ""
    """The display name of the opponent."""
    side: str = ""
    """In self-play, the side of `seats`: the match then has one episode per side."""
    judge_scores: dict[str, float] = field(default_factory=dict)
    """From the recipe's model rater, in [0, 1]: "judge", and "judge.SCALE" for each scale. Empty if it gave none."""

    def has_decision(self, step: int, seat: str) -> bool:
        return (step, seat) in self._decision_keys

    def get_round(self, answer: Answer) -> int:
        """Return the number of the round in which `answer` was given."""
        return max((phase.round for step, phase in self.match.events(Phase) if step < answer.step), default=0)

    @cached_property
    def _decision_keys(self) -> set[tuple[int, str]]:
        return {(answer.step, answer.seat) for answer in self.answers}

    @cached_property
    def speeches(self) -> list[Answer]:
        return [answer for answer in self.answers if answer.kind == "speak"]

    @cached_property
    def labelled_messages(self) -> list[LabelledMessage]:
        """The model's public messages, with their pattern-labelled claims."""
        messages = label_messages(self.match) if self.speeches else []
        return [message for message in messages if self.has_decision(message.step, message.seat)]

    @cached_property
    def readings(self) -> list[BeliefScore]:
        """The scores of the beliefs that the model stated."""
        return [score for score in score_beliefs(self.match) if self.has_decision(score.step, score.seat)]
