"""Bulk storage and retrieval of match records, and collection lookup."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from django.db import transaction
from django.db.models import Count, Exists, OuterRef, QuerySet, Value
from django.utils import timezone

from parlour.agents.models import Agent, AgentVersion
from parlour.core.name_lookup import find_by_name
from parlour.core.signals import matches_stored, pre_publish
from parlour.matches.models import CallLog, Collection, Match, Seat, Transcript
from parlour_games import serial
from parlour_games.engine import InvalidInputError, Record
from parlour_games.engine.prompt_pool import PromptPool
from parlour_games.provenance import get_match_provenance, summarize_provenance


@dataclass(frozen=True)
class AgentPlayer:
    """An agent version that plays under another `label`, or with `overrides` applied to its settings."""

    version: AgentVersion
    label: str
    overrides: Mapping[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        return self.label


SeatPlayer = AgentPlayer | AgentVersion | Agent | str


@dataclass
class PlayedMatch:
    """A record with its provenance. Each value of `players` is a stored agent or a plain label."""

    record: Record
    players: Mapping[str, SeatPlayer]
    meta: dict[str, Any] = field(default_factory=dict)
    source_key: str | None = None
    played_at: datetime | None = None
    has_people: bool = False
    provenance: dict[str, Any] | None = None
    """None if this process produced `record`. Otherwise what its export recorded, which may be empty."""


def get_or_create_collection(name: str) -> Collection:
    name = name.strip()
    if not 0 < len(name) <= 100 or not name.isprintable():
        raise InvalidInputError("A collection's name needs 1 to 100 printable characters.")
    return get_collection_or_none(name) or Collection.objects.get_or_create(name=name)[0]


def get_collection_or_none(name: str) -> Collection | None:
    """Return the collection called `name`, or None. Raise `InvalidInputError` if `name` is ambiguous."""
    collections = find_by_name(Collection.objects.order_by("id"), name)
    if len(collections) > 1:
        raise InvalidInputError(
            f"{name!r} could be any of the collections {', '.join(map(str, collections))}. Type one exactly."
        )
    return collections[0] if collections else None


def get_collection(name: str) -> Collection:
    if collection := get_collection_or_none(name):
        return collection
    known_names = ", ".join(Collection.objects.order_by("-id").values_list("name", flat=True)[:20]) or "none yet"
    raise InvalidInputError(f"There is no collection called {name!r}. The latest are: {known_names}.")


def format_lineup(labels: Iterable[str]) -> str:
    """Return the distinct `labels`, each between line breaks, truncated to fit an index entry.

    They are sorted, so that the order does not reveal the seating.
    """
    return "\n".join(["", *sorted(set(filter(None, labels))), ""])[:600]


def get_outcome_fields(record: Record, provenance: dict[str, Any] | None = None) -> dict[str, Any]:
    """Return the `Match` fields that are set when it ends. `provenance` is as in `PlayedMatch`."""
    ended = record.ended
    outcome = {"state": Match.State.FINISHED, "winner": ended.winner} if ended else {"state": Match.State.UNFINISHED}
    return {**outcome, "provenance": get_match_provenance(record) if provenance is None else provenance or None}


def set_seat_results(seats: Iterable[Seat], record: Record) -> None:
    """Set each seat's dealt `role`, final `side` and `won` from `record`, without saving."""
    dealt, sides, ended = record.dealt, record.sides, record.ended
    for seat in seats:
        seat.role, seat.side = dealt[seat.name].role, sides[seat.name]
        seat.won = seat.name in ended.winners if ended else None


def write_transcripts(matches: Sequence[tuple[Match, Record]]) -> None:
    transcripts, call_logs = [], []
    for match, record in matches:
        events = [serial.dump_entry(entry) for entry in record.log]
        answers = [serial.dump_answer(answer, call=False) for answer in record.answers]
        transcripts.append(Transcript(match=match, events=events, answers=answers))
        pool = PromptPool()
        calls = [
            (index, serial.dump_pooled_call(answer.reply.call, pool))
            for index, answer in enumerate(record.answers)
            if answer.reply.call
        ]
        if calls:
            call_logs.append(CallLog(match=match, calls=calls))
    Transcript.objects.bulk_create(transcripts)
    CallLog.objects.bulk_create(call_logs)
    matches_stored.send_robust(Match, games=matches)


def build_seat_fields(player: SeatPlayer) -> dict[str, Any]:
    """Return the `Seat` fields that identify `player`. A string is only a label, and is credited to no agent."""
    if isinstance(player, Agent):
        player = player.pin_version()
    fields: dict[str, Any] = {"label": str(player)[:200]}
    if isinstance(player, AgentPlayer):
        fields["overrides"], player = dict(player.overrides) or None, player.version
    if isinstance(player, AgentVersion):
        fields |= {"agent": player.agent, "agent_version": player}
    return fields


@transaction.atomic
def save_matches(
    games: Sequence[PlayedMatch],
    *,
    collection: Collection | None = None,
    visibility: str = Match.Visibility.STAFF,
    demo: bool = False,
) -> list[Match]:
    """Store `games` in one transaction. Batches of tens to a few hundred games are fastest."""
    distinct_players = {id(player): player for played in games for player in played.players.values()}
    seat_fields = {key: build_seat_fields(player) for key, player in distinct_players.items()}
    matches = Match.objects.bulk_create(
        Match(
            game=played.record.game.name,
            size=len(played.record.seats),
            visibility=visibility,
            ever_public=visibility != Match.Visibility.STAFF,
            lineup=format_lineup(seat_fields[id(player)]["label"] for player in played.players.values()),
            created=played.played_at or timezone.now(),
            source_key=played.source_key,
            has_people=played.has_people,
            demo=demo,
            setup=serial.dump_setup(played.record.setup),
            meta=played.meta,
            **get_outcome_fields(played.record, played.provenance),
        )
        for played in games
    )
    seats: list[Seat] = []
    for match, played in zip(matches, games, strict=True):
        for index, name in enumerate(played.record.seats):
            fields = seat_fields[id(played.players[name])] if name in played.players else {}
            seats.append(Seat(match_id=match.pk, index=index, name=name, **fields))
        set_seat_results(seats[-match.size :], played.record)
    Seat.objects.bulk_create(seats)
    write_transcripts([(match, played.record) for match, played in zip(matches, games, strict=True)])
    if collection:
        collection.matches.add(*matches)
    return matches


def publish_matches(matches: QuerySet[Match]) -> int:
    """Make `matches` public and return their count. A `pre_publish` receiver may raise `InvalidInputError`."""
    pre_publish.send(Match, matches=matches)
    return matches.update(visibility=Match.Visibility.PUBLIC, ever_public=True)


def summarize_match_provenance(matches: QuerySet[Match]) -> dict[str, Any]:
    """Return `summarize_provenance` for `matches`, in one query."""
    return summarize_provenance(matches.order_by().values_list("provenance").annotate(Count("id")))


def iterate_records(matches: QuerySet[Match], *, calls: bool = False) -> Iterator[tuple[Match, Record]]:
    """Yield (match, record) for the ended matches among `matches`, oldest first, loading them in chunks."""
    ended_matches = matches.exclude(state__in=Match.ACTIVE_STATES).select_related("transcript").order_by("id")
    # `with_calls` saves one query for each match between bots, which has no calls.
    annotated = ended_matches.annotate(
        with_calls=Exists(CallLog.objects.filter(match=OuterRef("pk"))) if calls else Value(False)
    )
    for match in annotated.iterator(chunk_size=100):
        record = match.load_record(calls=match.with_calls)
        # The two rows refer to each other, so the large transcript would stay until a full garbage collection.
        Match.transcript.related.delete_cached_value(match)
        yield match, record
