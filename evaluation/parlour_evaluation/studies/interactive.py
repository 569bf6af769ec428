"""Interactive studies: a participant plays one live game with or against a hidden arm, then rates it."""

import secrets
from collections import Counter
from typing import Any

from django.db import transaction
from django.urls import reverse
from django.utils import timezone

from parlour.accounts.models import User
from parlour.live.lobby import SeatOccupant, create_table
from parlour.matches.models import Match
from parlour.matches.study_meta import StudyMeta
from parlour_evaluation.stats.participants import MoveCounts
from parlour_evaluation.studies.models import Rater, Sitting, Study
from parlour_evaluation.studies.pace import get_active_matches
from parlour_evaluation.studies.stages import Stage
from parlour_games import engine
from parlour_games.engine import InvalidInputError, Record, Reply, Status
from parlour_games.engine.fields import MAX_TEXT_LENGTH
from parlour_games.engine.steps import PROBE
from parlour_games.measures.influence import find_next_vote
from parlour_games.transcripts.blinding import get_rated_seats
from parlour_games.transcripts.redaction import get_identifying_terms, get_terms_to_redact, redact_terms

MAX_DEAL_ATTEMPTS = 100


def count_seated_by_arm(study: Study) -> Counter[str]:
    """Count the seated participants per arm, except those who are excluded or left before any move."""
    study.finalize_ended_games()
    sittings = Sitting.objects.filter(rater__study=study, rater__excluded="").exclude(status=Sitting.Status.LEFT)
    return Counter(sittings.values_list("arm", flat=True))


def has_vacancy(study: Study) -> bool:
    return count_seated_by_arm(study).total() + study.raters.filter(held_until__gte=timezone.now()).count() < study.size


def is_at_table_capacity(study: Study) -> bool:
    """Return whether `tables_at_once` games are running, so that another would cause model timeouts."""
    return bool(study.pace) and get_active_matches(study).count() >= study.tables_at_once


@transaction.atomic
def seat_participant(rater: Rater, user: User) -> None:
    """Create the rater's live game, unless they are not ready, have no reservation, or no table is free.

    Block randomisation assigns each arm once per block, and opponents are assigned round-robin within each arm.
    """
    study = rater.study
    study.lock_and_check_state(Study.State.OPEN)
    study.refresh_from_db(fields=["widened"])
    rater.reload_state()
    if rater.stage != Stage.READY or rater.held_until is None or is_at_table_capacity(study):
        return
    counts = count_seated_by_arm(study)
    arm = min(study.arm_names, key=lambda arm: (counts[arm], secrets.randbits(32)))
    opponents = list(study.opponent_versions.all())
    deal = deal_live_match(study)
    team = get_rated_seats(deal, study.side)
    seat, opponent = secrets.choice(list_participant_seats(study, deal)), opponents[counts[arm] % len(opponents)]
    occupants: list[SeatOccupant] = [
        user if name == seat else study.get_arm_version(arm) if name in team else opponent for name in deal.seats
    ]
    study_meta = StudyMeta(
        return_to=rater.get_absolute_url(),
        withdraw_at=reverse("rate-withdraw", args=[rater.token]),
        pace=study.current_pace,
        language=study.language,
    )
    match = create_table(
        study.rules,
        occupants,
        host=user,
        setup=deal.setup,
        visibility=Match.Visibility.STAFF,
        policy=Match.Policy.BLIND,
        meta=study_meta.to_meta(),
    )
    Sitting.objects.create(rater=rater, arm=arm, match=match, seat=seat)
    rater.transition_to(Stage.PLAYING, held_until=None)


def list_participant_seats(study: Study, deal: Record) -> list[str]:
    """Return the seats of `deal` from which a participant would meet the arm in the study's `arm_role`."""
    rated_seats = get_rated_seats(deal, study.side)
    if study.arm_role == Study.ArmRole.OPPONENTS:
        return [seat for seat in deal.seats if rated_seats and seat not in rated_seats]
    return list(rated_seats) if len(rated_seats) > 1 else []


def deal_live_match(study: Study) -> engine.Match:
    """Return a deal with a seat for a participant, or raise InvalidInputError."""
    for _ in range(MAX_DEAL_ATTEMPTS):
        deal = engine.Match(study.rules.setup(study.players, options=study.options))
        if list_participant_seats(study, deal):
            return deal
    if study.arm_role == Study.ArmRole.OPPONENTS:
        raise InvalidInputError(f"The {study.rated_side} has no player, so a participant would have nobody to rate.")
    raise InvalidInputError(
        f"The {study.rated_side} has only one player, so a participant would have no teammate to rate."
    )


def redact_model_names(match: Match, replies: list[Reply], **kwargs: Any) -> None:
    """Redact model names from `replies` in place, since they would reveal the arm or a seat's side."""
    if study := Study.objects.filter(raters__sitting__match=match).first():
        names = get_identifying_terms(
            {version.agent.name: version.settings.model_dump() for version in study.agent_versions}
        )
        terms = get_terms_to_redact(sorted(names), match.setup["seats"])
        for reply in replies:
            reply.move = redact_terms(reply.move, terms)[:MAX_TEXT_LENGTH]


def count_agent_moves(record: Record, seat: str, side: str) -> MoveCounts:
    """Count the moves of the rated `side` and of the others, except probes, forced moves and those of `seat`."""
    team, counts = get_rated_seats(record, side), []
    for is_teammate in (True, False):
        status_counts = Counter(
            answer.reply.status
            for answer in record.answers
            if answer.seat != seat and (answer.seat in team) == is_teammate and answer.kind != PROBE
        )
        counts += [
            status_counts.total() - status_counts[Status.FORCED],
            status_counts[Status.STAND_IN],
            status_counts[Status.INVALID],
        ]
    return MoveCounts(*counts)


def compute_follow_rate(record: Record, seat: str, side: str) -> float | None:
    """Return the fraction of teammates' intents that the next ballot of `seat` matched, or None if there are none.

    Ballots cast by a stand-in are omitted. A `seat` outside the rated `side` has no rated teammates.
    """
    if seat not in get_rated_seats(record, side):
        return None
    participant_steps = {
        answer.step for answer in record.answers if answer.seat == seat and answer.reply.status is Status.OK
    }
    vote_steps = {id(vote): step for step, vote in record.events(engine.Voted)}
    teammates, agreements = set(get_rated_seats(record, side)) - {seat}, []
    for speech in record.answers:
        vote = find_next_vote(record, speech.step) if speech.seat in teammates and speech.reply.intent else None
        if vote and vote_steps[id(vote)] in participant_steps and seat in dict(vote.ballots):
            agreements.append(dict(vote.ballots)[seat] == speech.reply.intent)
    return sum(agreements) / len(agreements) if agreements else None
