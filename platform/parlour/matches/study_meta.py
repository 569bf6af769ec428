"""Typed access to the keys that a study stores in `Match.meta` of its live tables."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Self

PRIVATE_META_KEYS = ("return_to", "withdraw_at")
"""The keys whose values contain the rater's token. Exports omit them."""


@dataclass(frozen=True)
class StudyMeta:
    """The field names are the stored keys. A table that is not part of a study has the defaults."""

    return_to: str = ""
    """The URL of the rater's study page."""
    withdraw_at: str = ""
    """The URL of the rater's withdrawal page."""
    pace: dict[str, int] = field(default_factory=dict)
    """The step duration in seconds, by pace category: "message", "move" or "secret"."""
    language: str = "en"
    """The language of the table's page, apart from the game's own text."""

    @classmethod
    def from_meta(cls, meta: Mapping[str, Any]) -> Self:
        return cls(**{key.name: meta[key.name] for key in fields(cls) if meta.get(key.name)})

    def to_meta(self) -> dict[str, Any]:
        """Return the entries to store in `Match.meta`."""
        return asdict(self)
