"""A model field for zlib-compressed JSON."""

import json
import zlib
from typing import Any

from django.db import models


def decompress_json(blob: bytes) -> Any:
    return json.loads(zlib.decompress(blob))


class PackedJSON(models.BinaryField):
    """Compressed JSON, for values that are always read whole.

    Compression reduces a record to a tenth of its size. Unlike Postgres's jsonb, it preserves key order, which grammars
    depend on, and accepts every character that a model may generate.
    """

    def get_prep_value(self, value: Any) -> bytes | None:
        return None if value is None else zlib.compress(json.dumps(value, separators=(",", ":")).encode(), 1)

    def from_db_value(self, value: bytes | None, expression: Any, connection: Any) -> Any:
        return None if value is None else decompress_json(value)
