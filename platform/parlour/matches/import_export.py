"""Import and export: conversion between stored matches and `LoggedGame` records."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby

from django.db import DataError, IntegrityError, transaction
from django.db.models import Q, QuerySet
from django.utils import timezone
from django.utils.crypto import salted_hmac

from parlour.matches import repository
from parlour.matches.models import Collection, Match, Seat
from parlour.matches.study_meta import PRIVATE_META_KEYS
from parlour_games.logs import ImportFailure, LoggedGame, Player

LOCAL_KEY_PREFIX = "parlour:"
"""This prefix plus `Match.code` is the export key of a match that was played on this site."""
IMPORT_BATCH_SIZE = 100
"""Batch size limit, in games plus model calls. A call is about as large as a game."""
PSEUDONYM_PATTERN = re.compile(r"person-[0-9a-f]{10}")


def export_matches(matches: QuerySet[Match]) -> Iterator[LoggedGame]:
    """Yield the ended matches among `matches`, except anonymous ones that are still masked."""
    matches = matches.exclude(masked_until__gt=timezone.now()).prefetch_related("seats__agent", "seats__agent_version")
    for match, record in repository.iterate_records(matches, calls=True):
        meta = {name: value for name, value in match.meta.items() if name not in PRIVATE_META_KEYS}
        credit, kinds = meta.pop("credit", ""), meta.pop("kinds", {})
        players = {}
        for seat in match.seats.all():
            kind = kinds.get(seat.name) or get_player_kind(seat, match)
            players[seat.name] = Player(kind, get_pseudonym(seat) if kind == "person" else seat.label)
        key = match.source_key or LOCAL_KEY_PREFIX + match.code
        yield LoggedGame(
            record,
            key,
            players,
            match.created,
            credit,
            meta,
            match.visibility,
            match.ever_public,
            provenance=match.provenance or {},
        )


def get_player_kind(seat: Seat, match: Match) -> str:
    if seat.agent:
        return "model" if seat.is_model else "bot"
    return "person" if match.has_people else "model"


def get_pseudonym(seat: Seat) -> str:
    """Return a name that is the same for one user in all exports of this site, and is keyed by its SECRET_KEY."""
    if seat.user_id is None and (seat.label == seat.name or PSEUDONYM_PATTERN.fullmatch(seat.label)):
        return seat.label  # An imported label that reveals no more than its source did.
    identity = f"user:{seat.user_id}" if seat.user_id else f"label:{seat.label}"
    return f"person-{salted_hmac('parlour.export', identity, algorithm='sha256').hexdigest()[:10]}"


def convert_logged_match(logged_game: LoggedGame) -> repository.PlayedMatch:
    """An imported seat has only a label: an agent of the same name on this site need not be the same agent."""
    kinds = {seat: player.kind for seat, player in logged_game.players.items()}
    labels = {seat: player.name for seat, player in logged_game.players.items()}
    meta = logged_game.extras | {"credit": logged_game.credit, "kinds": kinds}
    return repository.PlayedMatch(
        logged_game.record,
        labels,
        meta,
        logged_game.key,
        logged_game.played_at,
        "person" in kinds.values(),
        logged_game.provenance,
    )


@dataclass
class MatchImporter:
    """One import run. `winner_counts` and `unfinished_count` count only new games."""

    collection: Collection | None = None
    visibility: str | None = None
    """Overrides the visibility of new games. By default an export keeps its own, and other logs are staff-only."""
    winner_counts: Counter[str] = field(default_factory=Counter)
    unfinished_count: int = 0
    duplicate_count: int = 0
    rejected_files: list[ImportFailure] = field(default_factory=list)

    def import_all(self, items: Iterable[LoggedGame | ImportFailure]) -> None:
        batch: list[LoggedGame] = []
        batch_cost = 0
        for item in items:
            if isinstance(item, ImportFailure):
                self.rejected_files.append(item)
                continue
            batch.append(item)
            batch_cost += 1 + sum(answer.reply.call is not None for answer in item.record.answers)
            if batch_cost >= IMPORT_BATCH_SIZE:
                self.import_batch(batch)
                batch, batch_cost = [], 0
        self.import_batch(batch)

    def import_batch(self, batch: list[LoggedGame]) -> None:
        try:
            new_matches = self.save_batch(batch)
        except (DataError, IntegrityError) as error:
            # A game has a value that the database rejects, or a concurrent import has stored it.
            if len(batch) == 1:
                reason = f"The database cannot hold the game {batch[0].key}: {str(error).splitlines()[0]}"
                self.rejected_files.append(ImportFailure(batch[0].file, reason))
            else:
                for logged_game in batch:
                    self.import_batch([logged_game])
            return
        self.duplicate_count += len(batch) - len(new_matches)
        self.unfinished_count += sum(not match.winner for match in new_matches)
        self.winner_counts.update(match.winner for match in new_matches if match.winner)

    @transaction.atomic
    def save_batch(self, batch: list[LoggedGame]) -> list[Match]:
        existing_by_key = find_matches_by_key([logged_game.key for logged_game in batch])
        new_games_by_key: dict[str, LoggedGame] = {}
        for logged_game in batch:
            # Merge `extras`: a tournament file has reflections that the game's own file lacks, and either may be first.
            if match := existing_by_key.get(logged_game.key):
                if logged_game.extras.keys() - match.meta.keys():
                    match.meta = logged_game.extras | match.meta
                    match.save(update_fields=["meta"])
            else:
                first_game = new_games_by_key.setdefault(logged_game.key, logged_game)
                first_game.extras = logged_game.extras | first_game.extras
        if self.collection:
            self.collection.matches.add(*existing_by_key.values())
        new_matches: list[Match] = []
        for visibility, games in groupby(
            new_games_by_key.values(), lambda logged_game: self.visibility or logged_game.visibility
        ):
            new_matches += repository.save_matches(
                [convert_logged_match(logged_game) for logged_game in games],
                collection=self.collection,
                visibility=visibility,
            )
        ever_public_ids = [
            match.pk
            for match, logged_game in zip(new_matches, new_games_by_key.values(), strict=True)
            if logged_game.ever_public
        ]
        Match.objects.filter(pk__in=ever_public_ids, ever_public=False).update(ever_public=True)
        return new_matches


def find_matches_by_key(keys: list[str]) -> dict[str, Match]:
    codes = [key.removeprefix(LOCAL_KEY_PREFIX) for key in keys if key.startswith(LOCAL_KEY_PREFIX)]
    matches = Match.objects.filter(Q(source_key__in=keys) | Q(code__in=codes)).only("source_key", "code", "meta")
    return {key: match for match in matches for key in (match.source_key, LOCAL_KEY_PREFIX + match.code) if key}
