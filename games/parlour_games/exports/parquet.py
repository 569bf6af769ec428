"""The Parquet export: the tables' schemas, and a writer that holds one row group per table in memory."""

from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path

import pyarrow as pa
from pyarrow.parquet import ParquetWriter

from parlour_games.atomic_write import write_atomically
from parlour_games.exports.context import GameContext, Row
from parlour_games.exports.rows import ROW_ITERATORS
from parlour_games.logs.types import LoggedGame

TEXT, INTEGER, NUMBER = pa.string(), pa.int64(), pa.float64()
GAME_COLUMNS = {"game_id": TEXT, "game": TEXT}
STEP_COLUMNS = GAME_COLUMNS | {"step": INTEGER, "round": INTEGER}
PLAYER_COLUMNS = {"player": TEXT, "player_kind": TEXT, "role": TEXT, "side": TEXT, "won": pa.bool_()}
REPLY_COLUMNS = {
    "status": TEXT,
    "suspects": pa.list_(TEXT),
    "odds": pa.list_(pa.struct({"seat": TEXT, "probability": NUMBER})),
    "role_guesses": pa.list_(pa.struct({"role": TEXT, "seat": TEXT})),
    "intent": TEXT,
    "thought": TEXT,
    "follow_rate": NUMBER,
}
SCHEMAS = {
    "games": pa.schema(
        GAME_COLUMNS
        | {"started": pa.timestamp("us", "UTC"), "player_count": INTEGER, "winner": TEXT, "reason": TEXT}
        | {"seats": pa.list_(pa.struct({"seat": TEXT, **PLAYER_COLUMNS}))}
        | dict.fromkeys(("seed", "options", "credit", "meta", "parlour_version", "parlour_commit", "provenance"), TEXT)
    ),
    "decisions": pa.schema(
        STEP_COLUMNS
        | {"seat": TEXT, **PLAYER_COLUMNS, "kind": TEXT, "move": TEXT, **REPLY_COLUMNS}
        | {"forecast": pa.list_(pa.struct({"seat": TEXT, "vote": TEXT}))}
        | dict.fromkeys(("f1", "accuracy", "brier", "chance_f1", "seconds"), NUMBER)
        | dict.fromkeys(("prompt_tokens", "reply_tokens"), INTEGER)
        | dict.fromkeys(("error", "model", "revision", "snapshot", "fingerprint"), TEXT)
    ),
    "messages": pa.schema(
        STEP_COLUMNS
        | {"speaker": TEXT, **PLAYER_COLUMNS, "channel": TEXT, "text": TEXT, **REPLY_COLUMNS, "labels": TEXT}
    ),
    "scores": pa.schema(
        GAME_COLUMNS | {"seat": TEXT, **PLAYER_COLUMNS, "score": TEXT, "mean": NUMBER, "count": INTEGER}
    ),
}
BATCH_ROW_COUNT = 500
"""Rows are converted to Arrow in small batches, since they take ten times the memory as Python objects."""
ROW_GROUP_BYTES = 4 * 2**20


class TableWriter:
    def __init__(self, writer: ParquetWriter) -> None:
        self.writer = writer
        self.row_count = 0
        self._rows: list[Row] = []
        self._batches: list[pa.RecordBatch] = []
        self._batch_bytes = 0

    def append_rows(self, rows: Iterable[Row]) -> None:
        self._rows += rows
        if len(self._rows) >= BATCH_ROW_COUNT:
            self._convert_rows()
        if self._batch_bytes >= ROW_GROUP_BYTES:
            self.write_row_group()

    def _convert_rows(self) -> None:
        batch = pa.RecordBatch.from_struct_array(pa.array(self._rows, pa.struct(self.writer.schema)))
        self._batches.append(batch)
        self._batch_bytes += batch.nbytes
        self.row_count += len(self._rows)
        self._rows = []

    def write_row_group(self) -> None:
        self._convert_rows()
        if (table := pa.Table.from_batches(self._batches)).num_rows:
            self.writer.write_table(table)
        self._batches, self._batch_bytes = [], 0


def write_tables(games: Iterable[LoggedGame], output_paths: Mapping[str, Path]) -> dict[str, int]:
    """Write `games` as the tables that `output_paths` names, and return each table's row count.

    No file is replaced unless every game was converted.
    """
    with ExitStack() as stack:
        temporary_paths = {name: stack.enter_context(write_atomically(path)) for name, path in output_paths.items()}
        writers = {
            name: TableWriter(stack.enter_context(ParquetWriter(path, SCHEMAS[name], compression="zstd")))
            for name, path in temporary_paths.items()
        }
        for context in map(GameContext, games):
            for name, writer in writers.items():
                writer.append_rows(ROW_ITERATORS[name](context))
        for writer in writers.values():
            writer.write_row_group()
    return {name: writer.row_count for name, writer in writers.items()}
