"""The `Pairing` job: plays a study's pairs of games, or matches them from the arms' collections."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean

from django.db import transaction

from parlour.agents.models import Agent, AgentVersion
from parlour.matches import repository
from parlour.matches.batch import MatchRequest, play_matches
from parlour.matches.models import Collection, Match
from parlour_evaluation.eta import EtaEstimator
from parlour_evaluation.game_filters import list_exclusion_reasons
from parlour_evaluation.studies.lifecycle import launch_study
from parlour_evaluation.studies.models import MAX_PAIRS, Item, Pair, Pairing, Study
from parlour_evaluation.studies.pair_filters import apply_pair_filters
from parlour_evaluation.studies.speech import store_paired_speech_summaries
from parlour_games import engine
from parlour_games.batch import play
from parlour_games.bots import BotPolicy
from parlour_games.engine import InvalidInputError, Record
from parlour_games.logs.replay import IMPORT_SEED
from parlour_games.serial import dump_setup
from parlour_games.transcripts.blinding import collect_private_parts, get_rated_seats


def generate_pairs(job: Pairing) -> None:
    """Create the practice game and the pairs, then filter them. A demo study is also launched."""
    study = job.study
    if study.practice is None:
        create_practice_games(study)
    collections = {arm.name: arm.collection for arm in study.arms.all() if arm.collection}
    if study.arm_versions:
        play_pairs(job, study.arm_versions)
    elif len(collections) == len(study.arm_names):
        pair_existing_games(job, collections)
    else:
        raise InvalidInputError("One of the study's collections has been deleted.")
    store_paired_speech_summaries(study)
    with transaction.atomic():
        job.report_progress()
        study.lock_and_check_state(Study.State.DRAFT)
        apply_pair_filters(study)
        if study.demo:
            job.report_progress(state=Pairing.State.DONE)
            launch_study(study)


@transaction.atomic
def create_practice_games(study: Study) -> None:
    """Have bots play a separate deal, so that the practice anchors raters to no arm. A comparison gets two games."""
    setup = study.rules.setup(study.players, f"{study.seed}/practice", study.options)
    [study.practice] = repository.save_matches(list(play_matches([(setup, {}, {})])), demo=study.demo)
    if study.is_comparison:
        request: MatchRequest = setup, {"all": Agent.objects.get_by_name("naive")}, {}
        [study.right_practice] = repository.save_matches(list(play_matches([request])), demo=study.demo)
    study.save(update_fields=["practice", "right_practice"])


def play_pairs(job: Pairing, arms: dict[str, AgentVersion]) -> None:
    """Play the games that are not stored yet. Each pair has its own seed, and opponents are assigned round-robin."""
    study, opponents = job.study, list(job.study.opponent_versions.all())
    stored_games = set(Item.objects.filter(pair__study=study).values_list("pair__number", "arm"))

    def iterate_match_requests() -> Iterator[MatchRequest]:
        for number in range(1, study.size + 1):
            setup = study.rules.setup(study.players, f"{study.seed}/{number}", study.options)
            for arm, agent in arms.items():
                if (number, arm) not in stored_games:
                    agents_by_side = {study.side: agent, "all": opponents[(number - 1) % len(opponents)]}
                    yield setup, agents_by_side, {"study": study.pk, "pair": number, "arm": arm}

    job.report_progress(done=len(stored_games), total=len(arms) * study.size, ends=None)
    estimator, expected_steps = EtaEstimator(job.done / job.total), estimate_steps_per_game(study)

    def report_eta(active_matches: Iterable[engine.Match]) -> None:
        """Report an ETA from step counts, as games can end minutes apart. Reporting also detects a deleted draft."""
        if estimator.is_report_due():
            partial_games = sum(min(match.number / expected_steps, 0.9) for match in active_matches)
            job.report_progress(ends=estimator.estimate_end_time((job.done + partial_games) / job.total))

    for played in play_matches(iterate_match_requests(), max_concurrency=16, on_step=report_eta):
        with transaction.atomic():
            job.report_progress(done=job.done + 1)
            [match] = repository.save_matches([played], demo=study.demo)
            add_pair_item(study, played.meta["pair"], played.meta["arm"], match, played.record)


def estimate_steps_per_game(study: Study) -> float:
    """Return the mean step count of six games between bots."""
    setups = (study.rules.setup(study.players, seed, study.options) for seed in range(6))
    return fmean(play(engine.Match(setup), BotPolicy()).number for setup in setups)


def pair_existing_games(job: Pairing, arms: dict[str, Collection]) -> None:
    """Pair the games of the collections that have the same `build_pairing_key`, in their stored order."""
    study = job.study
    matches_by_arm = {
        arm: collection.matches.filter(game=study.game).exclude(state__in=Match.ACTIVE_STATES)
        for arm, collection in arms.items()
    }
    game_count = sum(matches.count() for matches in matches_by_arm.values())
    if game_count > len(arms) * MAX_PAIRS:
        raise InvalidInputError(
            f"A study can have {MAX_PAIRS:,} pairs at most; these collections have {game_count:,} games."
        )
    with transaction.atomic():
        job.report_progress(done=0, total=game_count)
        study.pairs.all().delete()
    pair_numbers: dict[tuple[str, int], int] = {}
    for arm, matches in matches_by_arm.items():
        occurrences: Counter[str] = Counter()
        for match, record in repository.iterate_records(matches, calls=True):
            key = build_pairing_key(study, match, record)
            occurrences[key] += 1
            pair_number = pair_numbers.setdefault((key, occurrences[key]), len(pair_numbers) + 1)
            with transaction.atomic():
                job.report_progress(done=job.done + 1)
                add_pair_item(study, pair_number, arm, match, record)


def build_pairing_key(study: Study, match: Match, record: Record) -> str:
    """Return what the games of a pair share: the setup, and the players outside the rated side.

    No two imported games share a deal, so they pair on seat names and options, which a rater could tell apart. A
    comparison shows one deal, so it makes no such exception.
    """
    setup = dump_setup(record.setup)
    if record.setup.seed == IMPORT_SEED and not study.is_comparison:
        setup["given"] = {}
    return json.dumps([setup, get_opponent_labels(match, get_rated_seats(record, study.side))], sort_keys=True)


def get_opponent_labels(match: Match, rated_seats: Sequence[str]) -> list[str]:
    if match.setup["seed"] == IMPORT_SEED:
        return ["imported players"]
    return [seat.label for seat in match.seats.all() if seat.name not in rated_seats]


def add_pair_item(study: Study, pair_number: int, arm: str, match: Match, record: Record) -> None:
    rated_seats, specs = get_rated_seats(record, study.side), match.meta.get("agents", {})
    opponents = sorted(set(get_opponent_labels(match, rated_seats)))
    pair_defaults = {
        "opponent": " + ".join(opponents),
        "opponent_models": [specs.get(name, {}).get("model", name) for name in opponents],
    }
    model_seats = {seat.name for seat in match.seats.all() if specs.get(seat.label, {}).get("kind", "bot") != "bot"}
    Item.objects.create(
        pair=Pair.objects.get_or_create(study=study, number=pair_number, defaults=pair_defaults)[0],
        arm=arm,
        match=match,
        won=2 * len(set(rated_seats) & set(record.side_winners)) > len(rated_seats) if record.ended else None,
        faults=list_exclusion_reasons(record, rated_seats, model_seats),
        parts=sorted(collect_private_parts(answer for answer in record.answers if answer.seat in rated_seats)),
    )
