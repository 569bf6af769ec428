"""Scorecard precomputation: scores each game when it is stored, so that reports need not read transcripts."""

import json
from collections.abc import Sequence
from itertools import batched
from typing import Any, NamedTuple

import numpy as np
from django.db import transaction
from django.db.models import QuerySet
from tqdm import tqdm

from parlour.agents.models import AgentVersion
from parlour.matches import repository
from parlour.matches.models import Match, Seat
from parlour_evaluation.reports.experiment_tag import read_tag
from parlour_evaluation.reports.models import Duel, Scorecard
from parlour_games.engine import Record
from parlour_games.logs.replay import IMPORT_SEED
from parlour_games.logs.types import compute_digest
from parlour_games.measures.scorecard import compute_scorecard
from parlour_games.measures.validity import list_substituted_seats

VERSION = 6
"""Scoring version. Increment it when a measure changes: reports then rescore stale games on demand."""
HUMAN_PLAYER_LABEL = "people"
IMPORTED_SUFFIX = " (imported)"


def get_nested_value(data: object, *keys: str) -> Any:
    """Return the value at the path `keys`, or None. `data` can have any shape, since `Match.meta` may be imported."""
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data


class Occupant(NamedTuple):
    """A seat's player: its display name in reports, and its agent settings if known."""

    name: str
    config: Any


def identify_occupant(
    match: Match, seat: str, label: str, version: AgentVersion | None, overrides: dict[str, Any] | None
) -> Occupant:
    """Return the occupant of `seat`. All humans share one label: imported ones have no stable identifier, and the
    site's users are not ranked."""
    name = label.removesuffix(" (forecasts)")  # Stored by 0.2.0 and earlier.
    if version:
        variant = "".join(name.partition(" (")[1:])
        return Occupant(f"{version}{variant}", version.config | (overrides or {}))
    if match.has_people and get_nested_value(match.meta, "kinds", seat) in (None, "person"):
        return Occupant(HUMAN_PLAYER_LABEL, None)
    return Occupant(name or "unknown", get_nested_value(match.meta, "agents", label))


def mark_imported(name: str) -> str:
    return name if name == HUMAN_PLAYER_LABEL else name + IMPORTED_SUFFIX


def score_match(match: Match, record: Record, occupants: dict[str, Occupant]) -> tuple[Scorecard, Duel]:
    """Return the unsaved `Scorecard` and `Duel` rows of `match`."""
    players, is_imported = {seat: occupant.name for seat, occupant in occupants.items()}, "kinds" in match.meta
    tag, dealt, sides, ended = read_tag(match.meta), record.dealt, record.sides, record.ended
    if tag and tag.moment is not None:
        record = Record(record.setup, record.log, [answer for answer in record.answers if answer.step == tag.moment])

    model_configs = {
        seat: config | (tag.overrides if tag and seat in tag.focal else {})
        for seat, (_, config) in occupants.items()
        if isinstance(config, dict) and config.get("kind") != "bot"
    }

    def get_seats_with_scaffold(scaffold: str) -> list[str]:
        return [seat for seat, config in model_configs.items() if config.get(scaffold)]

    scores_by_seat = compute_scorecard(
        record,
        get_seats_with_scaffold("intent"),
        get_seats_with_scaffold("forecast"),
        get_seats_with_scaffold("belief"),
        get_seats_with_scaffold("odds"),
    )
    for seat, measured in tag.measured.items() if tag else ():
        scores = scores_by_seat.get(seat, {})
        # A bot that states no intents has no follow rate, so its follow shift is omitted too.
        scores.update((name, values) for name, values in measured.items() if name != "shift" or "follow" in scores)
    score_names = sorted({name for scores in scores_by_seat.values() for name, values in scores.items() if values})
    totals = [
        [(sum(values := scores.get(name, ())), len(values)) for name in score_names]
        for scores in scores_by_seat.values()
    ]
    opponents = {seat: name for seat, name in players.items() if tag and seat not in tag.focal}
    facts = {
        "seats": [(seat, players[seat], dealt[seat].role, sides[seat]) for seat in record.seats],
        # Imported logs share one placeholder seed but not their deals. The source key is used instead, so that every
        # site draws the same sample.
        "deal": (match.source_key or match.code) if record.setup.seed == IMPORT_SEED else record.setup.seed,
        "setting": compute_digest(record.seats, dict(record.setup.options), opponents),
        "trial": tag and tag.model_dump(include={"condition", "factors", "focal", "faults", "base"}),
        "imported": is_imported,
        "without_intent": [seat for seat, config in model_configs.items() if not config.get("intent")],
    }
    winners = record.side_winners
    if is_imported:
        players = {seat: mark_imported(name) for seat, name in players.items()}
    # Humans share one label, so the match code keeps their games on one seed from counting as duplicates.
    deal_digest = compute_digest(
        facts["deal"], record.seats, dict(record.setup.options), players, match.has_people and match.code
    )
    # Training rollouts are unranked: their weights are temporary, and opponents may have made most of the moves.
    is_ranked = ended and "training_job" not in match.meta and not list_substituted_seats(record)
    teams = sorted({(players[seat], sides[seat], seat in winners) for seat in record.seats}) if is_ranked else []
    return (
        Scorecard(match=match, facts=facts, names=json.dumps(score_names), totals=np.array(totals, "<f8").tobytes()),
        Duel(match=match, version=VERSION, deal=deal_digest, teams=json.dumps(teams)),
    )


@transaction.atomic
def save_scorecards(games: Sequence[tuple[Match, Record]], **signal_kwargs: object) -> None:
    """Upsert the `Scorecard` and `Duel` of each game. This is the receiver of the `matches_stored` signal."""
    matches = {match.pk: match for match, _ in games}
    occupants: dict[int, dict[str, Occupant]] = {pk: {} for pk in matches}
    seat_queryset = Seat.objects.filter(match__in=matches).order_by()
    seats = list(seat_queryset.values_list("match", "name", "label", "agent_version", "overrides"))
    versions = AgentVersion.objects.select_related("agent").in_bulk({seat[3] for seat in seats} - {None})
    for pk, seat, label, version_id, overrides in seats:
        occupants[pk][seat] = identify_occupant(matches[pk], seat, label, versions.get(version_id), overrides)
    rows = [score_match(match, record, occupants[match.pk]) for match, record in games]
    upsert_kwargs: dict[str, Any] = {"update_conflicts": True, "unique_fields": ["match"]}
    Scorecard.objects.bulk_create(
        [card for card, _ in rows], update_fields=["facts", "names", "totals"], **upsert_kwargs
    )
    Duel.objects.bulk_create([duel for _, duel in rows], update_fields=["version", "deal", "teams"], **upsert_kwargs)


def rescore_stale_matches(matches: QuerySet[Match]) -> None:
    """Score those `matches` that have no scores for the current `VERSION`."""
    ids = list(matches.exclude(duel__version=VERSION).filter(transcript__isnull=False).values_list("id", flat=True))
    for batch in batched(tqdm(ids, unit="game", delay=1, leave=False), 50, strict=False):
        save_scorecards(list(repository.iterate_records(Match.objects.filter(id__in=batch), calls=True)))
