"""Loading of a closed study's answers, under pseudonyms, as the records that the statistics take."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from typing import Any, NamedTuple

from django.db.models import QuerySet

from parlour.matches.models import Match
from parlour.matches.repository import iterate_records
from parlour_evaluation.stats.marks import Reading
from parlour_evaluation.stats.participants import Participant
from parlour_evaluation.stats.preferences import Judgement
from parlour_evaluation.stats.ratings import AnalysisPlan, Rating, Scale
from parlour_evaluation.studies.interactive import compute_follow_rate, count_agent_moves
from parlour_evaluation.studies.model_rater import get_model_scales
from parlour_evaluation.studies.models import Assignment, ModelRater, Sitting, Study
from parlour_evaluation.studies.questions import Question
from parlour_games.engine import InvalidInputError
from parlour_games.transcripts.blinding import get_rated_seats, list_messages

HELD_OUT_INTERVAL = 4
"""One kept deal in this many is held out."""


class RatedGame(NamedTuple):
    pair: str
    """The pair's name, or "" for a live game."""
    arm: str
    opponent: str
    won: bool | None
    match_id: int
    participant_seat: str = ""

    def __str__(self) -> str:
        return self.pair and f"{self.pair}-{self.arm}"


class Submission(NamedTuple):
    """One submitted form: about one game, or two in a side-by-side study."""

    rater: str
    rater_id: int
    is_excluded: bool
    games: tuple[RatedGame, ...]
    answers: dict[str, Any]


def build_plan(study: Study, questions: Iterable[Question]) -> AnalysisPlan:
    scales = [Scale(scale.name, scale.title, scale.points[0], scale.points[-1]) for scale in questions]
    return AnalysisPlan(study.labels, scales, study.arm_names[0])


def get_study_matches(study: Study) -> QuerySet[Match]:
    """Return the games that were rated, or played to their end, in `study`."""
    if study.is_interactive:
        return Match.objects.filter(sitting__rater__study=study, sitting__status=Sitting.Status.PLAYED)
    return Match.objects.filter(pk__in=study.get_kept_items().values("match"))


@dataclass
class StudyData:
    """A closed study's answers. Each part is loaded once, on first use. Raises InvalidInputError unless closed."""

    study: Study

    def __post_init__(self) -> None:
        if self.study.state != Study.State.CLOSED:
            raise InvalidInputError("Results stay hidden until the study is closed.")

    @cached_property
    def plan(self) -> AnalysisPlan:
        return build_plan(self.study, self.study.scales)

    @cached_property
    def model_plan(self) -> AnalysisPlan:
        return build_plan(self.study, get_model_scales(self.study))

    @cached_property
    def pseudonyms(self) -> dict[int, str]:
        """By rater id, numbered independently of arrival."""
        rater_ids = self.study.raters.order_by("token").values_list("pk", flat=True)
        return {pk: f"R{number:04}" for number, pk in enumerate(rater_ids, 1)}

    @cached_property
    def games(self) -> dict[int, RatedGame]:
        """The games of the kept pairs, by item id, in pair and arm order."""
        pairs = {pair.pk: (str(pair), pair.opponent) for pair in self.study.pairs.filter(kept=True)}
        rows = self.study.get_kept_items().order_by("pair", "arm").values_list("pk", "pair", "arm", "won", "match")
        return {pk: RatedGame(pairs[pair][0], arm, pairs[pair][1], won, match) for pk, pair, arm, won, match in rows}

    @cached_property
    def held_out_pairs(self) -> set[str]:
        """The names of the held-out pairs. They depend only on the study's seed and pairs, so are fixed at launch."""
        names = {game.pair for game in self.games.values()}
        shuffled = sorted(names, key=lambda name: blake2b(f"{self.study.seed}/{name}".encode()).digest())
        return set(shuffled[1::HELD_OUT_INTERVAL])

    @cached_property
    def all_submissions(self) -> list[Submission]:
        """The forms of included and excluded raters, sorted by pseudonym."""
        if self.study.is_interactive:
            sittings = Sitting.objects.filter(rater__study=self.study, status=Sitting.Status.PLAYED)
            rows = [
                (rater, excluded, (RatedGame("", arm, "", None, match, seat),), answers)
                for rater, excluded, arm, match, seat, answers in sittings.exclude(submitted=None).values_list(
                    "rater", "rater__excluded", "arm", "match", "seat", "answers"
                )
            ]
        else:
            assignments, games = Assignment.objects.filter(rater__study=self.study).exclude(submitted=None), self.games
            rows = [
                (rater, excluded, (games[left], games[right]) if right else (games[left],), answers)  # type: ignore[misc]
                for rater, excluded, left, right, answers in assignments.values_list(
                    "rater", "rater__excluded", "item", "right_item", "answers"
                )
            ]
        submissions = [
            Submission(self.pseudonyms[rater], rater, bool(excluded), games, answers)
            for rater, excluded, games, answers in rows
        ]
        return sorted(submissions, key=lambda submission: (submission.rater, submission.games[0].pair))

    def get_submissions(self, excluded: bool = False) -> list[Submission]:
        return [submission for submission in self.all_submissions if submission.is_excluded == excluded]

    def get_ratings(self, excluded: bool = False) -> list[Rating]:
        """Return the ratings of the included raters, or of the excluded ones if `excluded`."""
        keys = [scale.key for scale in self.plan.scales]
        return [
            Rating(rater, *game[:3], tuple(map(answers.get, keys)), game.won, answers.get("guess") or "")
            for rater, _, _, (game,), answers in self.get_submissions(excluded)
        ]

    def get_judgements(self, excluded: bool = False) -> list[Judgement]:
        """Return the side-by-side choices of the included raters, or of the excluded ones if `excluded`."""
        return [
            Judgement(rater, left.pair, left.arm, right.arm, answers["choice"], left.opponent)
            for rater, _, _, (left, right), answers in self.get_submissions(excluded)
        ]

    def get_model_ratings(self, run: ModelRater) -> list[Rating]:
        rater = str(run.agent_version)
        return [
            Rating(rater, *game[:3], tuple(run.scores[str(pk)]), game.won)
            for pk, game in self.games.items()
            if str(pk) in run.scores
        ]

    @cached_property
    def participants(self) -> list[Participant]:
        """Every seated, non-excluded participant in their assigned arm, including dropouts (intention to treat)."""
        sittings = Sitting.objects.filter(rater__study=self.study, rater__excluded="").order_by("rater__token")
        return list(map(self._build_participant, sittings))

    def _build_participant(self, sitting: Sitting) -> Participant:
        rater, side = self.pseudonyms[sitting.rater_id], self.study.side
        if sitting.status != Sitting.Status.PLAYED:
            return Participant(rater, sitting.arm, None, None, None, status=sitting.status)
        record, answers = sitting.match.load_record(), sitting.answers if sitting.submitted else {}
        return Participant(
            rater,
            sitting.arm,
            tuple(answers.get(scale.key) for scale in self.plan.scales) if answers else None,
            sitting.seat in record.side_winners if record.ended else None,
            compute_follow_rate(record, sitting.seat, side),
            answers.get("guess") or "",
            count_agent_moves(record, sitting.seat, side),
            sitting.status,
            *sitting.count_own_moves(),
        )

    @cached_property
    def speakers(self) -> dict[int, list[tuple[str, bool]]]:
        """By match id: each markable message's seat, and whether that seat is on the rated side."""
        study, speakers = self.study, {}
        for match, record in iterate_records(get_study_matches(study)):
            rated_seats = get_rated_seats(record, study.side)
            speakers[match.pk] = [(message.seat, message.seat in rated_seats) for message in list_messages(record)]
        return speakers

    def get_readings(self, submissions: Iterable[Submission]) -> list[Reading]:
        """Return the marks in `submissions`, with one entry for each game of each form."""
        readings = []
        for submission in submissions:
            for position, game in enumerate(submission.games):
                speakers, marks = self.speakers[game.match_id], dict[str, list[int]]()
                for game_index, message_index, label in submission.answers.get("marks") or ():
                    if game_index == position:
                        marks.setdefault(label, []).append(message_index)
                arm_messages = {
                    index
                    for index, (seat, is_rated) in enumerate(speakers)
                    if is_rated and seat != game.participant_seat
                }
                readings.append(Reading(submission.rater, game.match_id, game.arm, len(speakers), arm_messages, marks))
        return readings
