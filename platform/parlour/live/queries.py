"""Raw SQL queries that run on every move. The ORM takes longer to build them than the database does to run them."""

from collections.abc import Sequence
from typing import Any

from django.db import connection
from django.http import Http404

from parlour.agents.models import AgentVersion
from parlour.matches.fields import decompress_json
from parlour.matches.models import Match, Seat
from parlour_games import serial
from parlour_games.engine import Answer


def fetch_rows(sql: str, parameters: Sequence[int]) -> list[Any]:
    with connection.cursor() as cursor:
        cursor.execute(sql, parameters)
        return cursor.fetchall()


def build_id_condition(ids: Sequence[int]) -> str:
    return f"id IN ({', '.join(['%s'] * len(ids)) or 'NULL'})"


def load_match_versions(match_ids: Sequence[int]) -> list[tuple[int, int]]:
    return fetch_rows(f"SELECT id, version FROM matches_match WHERE {build_id_condition(match_ids)}", match_ids)


def load_match(match_id: int) -> Match:
    for match in Match.objects.raw("SELECT * FROM matches_match WHERE id = %s", [match_id]):
        return match
    raise Http404


def load_answers(match_id: int, first_step: int, last_step: int) -> list[Answer]:
    """Return the answers of the steps from `first_step` to `last_step`, inclusive."""
    sql = "SELECT step, seat, kind, reply FROM matches_answer WHERE match_id = %s AND step BETWEEN %s AND %s"
    rows = fetch_rows(sql, [match_id, first_step, last_step])
    return [Answer(step, seat, kind, serial.load_reply(decompress_json(reply))) for step, seat, kind, reply in rows]


def load_seats(match: Match) -> list[Seat]:
    """Return the seats by index, with `match` and `agent_version` set. `agent` is not loaded: use `agent_id`."""
    seats = list(Seat.objects.raw('SELECT * FROM matches_seat WHERE match_id = %s ORDER BY "index"', [match.pk]))
    version_ids = list({seat.agent_version_id for seat in seats if seat.agent_version_id})
    versions = AgentVersion.objects.raw(
        f"SELECT * FROM agents_agentversion WHERE {build_id_condition(version_ids)}", version_ids
    )
    versions_by_id = {version.pk: version for version in versions}
    for seat in seats:
        seat.match = match
        seat.agent_version = versions_by_id[seat.agent_version_id] if seat.agent_version_id else None
    return seats
