"""Populates a benchmark database quickly by duplicating match rows inside SQLite."""

from collections.abc import Sequence
from itertools import cycle, islice
from typing import Any

from django.db import connection, models, transaction
from tqdm import tqdm

from parlour.matches import repository
from parlour.matches.models import Collection, Match, Seat, new_code
from parlour_games.registry import GAMES

BATCH_SIZE = 2000


def copy_rows(model: type[models.Model], match_column: str, **expressions: str) -> None:
    """Duplicate the rows of `model` for each entry in the temporary table `copies`, joined on `match_column`.

    `expressions` maps column names to SQL expressions that replace the original values.
    """
    table, expressions = model._meta.db_table, expressions | {match_column: "copies.id"}
    columns = [field.column for field in model._meta.fields if field.column != "id" or match_column == "id"]
    column_list = ", ".join(f'"{column}"' for column in columns)
    select_list = ", ".join(expressions.get(column or "", f'{table}."{column}"') for column in columns)
    connection.cursor().execute(
        f"INSERT INTO {table} ({column_list}) SELECT {select_list} "
        f"FROM copies CROSS JOIN {table} ON {table}.{match_column} = original"
    )


@transaction.atomic
def add_batch(originals: Sequence[Match], collection: Collection) -> None:
    first_id = Match.objects.latest("id").pk + BATCH_SIZE  # Skip the ids of deleted matches.
    rows = [(pk, match.pk, new_code()) for pk, match in enumerate(islice(cycle(originals), BATCH_SIZE), first_id)]
    cursor = connection.cursor()
    cursor.execute("CREATE TEMP TABLE copies (id INTEGER PRIMARY KEY, original, code)")
    cursor.executemany("INSERT INTO copies VALUES (%s, %s, %s)", rows)
    copy_rows(Match, "id", code="copies.code")
    transcripts_and_scores: list[Any] = [
        relation.related_model for relation in Match._meta.related_objects if relation.one_to_one
    ]
    for model in [Seat, *transcripts_and_scores]:
        copy_rows(model, "match_id")
    cursor.execute("DROP TABLE copies")
    collection.matches.add(*(pk for pk, _, _ in rows))


def populate_archive(originals: Sequence[Match], match_count: int) -> None:
    """Add copies of `originals` until there are `match_count`, in one-game collections. `batch-0` is Avalon."""
    batch_count = Collection.objects.filter(name__startswith="batch-").count()
    for batch_index in tqdm(range(batch_count, match_count // BATCH_SIZE), "Filling the archive"):
        game = list(GAMES)[batch_index % len(GAMES)]
        add_batch(
            [match for match in originals if match.game == game],
            repository.get_or_create_collection(f"batch-{batch_index}"),
        )
    connection.close()
