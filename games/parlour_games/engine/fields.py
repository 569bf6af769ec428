"""Answer field types. Each provides a parser, a JSON schema, an HTML form widget and a random legal move."""

import reprlib
from dataclasses import dataclass
from random import Random
from typing import Any, ClassVar

from parlour_games.errors import InvalidInputError

Move = Any
"""A field's parsed value: a string, a tuple of strings, or a mapping from strings to probabilities."""

MAX_TEXT_LENGTH = 2000


def match_option(raw: object, options: tuple[str, ...]) -> str:
    """Return the option equal to `raw`, ignoring case, or raise `InvalidInputError`. Substrings never match."""
    if isinstance(raw, str):
        if raw in options:
            return raw
        normalized = raw.strip().casefold()
        for option in options:
            if option.casefold() == normalized:
                return option
    raise InvalidInputError(f"{reprlib.repr(raw)} is not one of: {', '.join(options)}.")


@dataclass(slots=True)
class Choice:
    """Exactly one of `options`."""

    options: tuple[str, ...]
    widget: ClassVar[str] = "choice"

    @property
    def forced(self) -> str | None:
        return self.options[0] if len(self.options) == 1 else None

    def parse_value(self, raw: object) -> str:
        return match_option(raw, self.options)

    def get_json_schema(self) -> dict[str, Any]:
        return {"type": "string", "enum": list(self.options)}

    def describe_values(self) -> str:
        return f"one of: {', '.join(self.options)}"

    def sample_value(self, rng: Random) -> str:
        return rng.choice(self.options)


@dataclass(slots=True)
class Subset:
    """Exactly `size` distinct options. Values are sorted in the order of `options`, so that order leaks nothing."""

    options: tuple[str, ...]
    size: int
    widget: ClassVar[str] = "subset"

    @property
    def forced(self) -> tuple[str, ...] | None:
        return self.options if len(self.options) == self.size else None

    def parse_value(self, raw: object) -> tuple[str, ...]:
        if not isinstance(raw, list | tuple) or len(raw) != self.size:
            raise InvalidInputError(f"Choose exactly {self.size} of: {', '.join(self.options)}.")
        chosen = {match_option(item, self.options) for item in raw}
        if len(chosen) != self.size:
            raise InvalidInputError(f"Choose {self.size} different ones: one was named twice.")
        return tuple(sorted(chosen, key=self.options.index))

    def get_json_schema(self) -> dict[str, Any]:
        return {
            "type": "array",
            "items": Choice(self.options).get_json_schema(),
            "minItems": self.size,
            "maxItems": self.size,
        }

    def describe_values(self) -> str:
        return f"a list of exactly {self.size} different ones of: {', '.join(self.options)}"

    def sample_value(self, rng: Random) -> tuple[str, ...]:
        return tuple(sorted(rng.sample(self.options, self.size), key=self.options.index))


@dataclass(slots=True)
class Text:
    """One line of free text, of at most `limit` characters. An empty string means that the player says nothing."""

    limit: int = MAX_TEXT_LENGTH
    widget: ClassVar[str] = "text"
    forced: ClassVar[None] = None

    def parse_value(self, raw: object) -> str:
        if not isinstance(raw, str):
            raise InvalidInputError("A message must be text.")
        if len(raw) > self.limit:
            raise InvalidInputError(f"A message can have {self.limit:,} characters at most; this one has {len(raw):,}.")
        if raw.isprintable():
            return raw.strip()
        # Zero-width joiners and non-joiners are part of emoji and of several scripts.
        printable = "".join(char if char.isprintable() or char in "\u200c\u200d" else " " for char in raw)
        return " ".join(printable.split())

    def get_json_schema(self) -> dict[str, Any]:
        return {"type": "string", "maxLength": self.limit}

    def describe_values(self) -> str:
        return "what you say, in a sentence or two"

    def sample_value(self, rng: Random) -> str:
        return ""


@dataclass(slots=True)
class Probabilities:
    """A probability for each option. They need not sum to 1."""

    options: tuple[str, ...]
    widget: ClassVar[str] = "probabilities"
    forced: ClassVar[None] = None

    def parse_value(self, raw: object) -> dict[str, float]:
        values = {match_option(key, self.options): value for key, value in raw.items()} if isinstance(raw, dict) else {}
        is_complete = isinstance(raw, dict) and len(raw) == len(values) == len(self.options)
        if not is_complete or not all(type(value) in (int, float) and 0 <= value <= 1 for value in values.values()):
            raise InvalidInputError(f"Give {self.describe_values()}.")
        return {option: float(values[option]) for option in self.options}

    def get_json_schema(self) -> dict[str, Any]:
        return {
            "type": "object",
            "properties": {option: {"type": "number", "minimum": 0, "maximum": 1} for option in self.options},
            "required": list(self.options),
            "additionalProperties": False,
        }

    def describe_values(self) -> str:
        return f"a probability from 0 to 1 for each of: {', '.join(self.options)}"

    def sample_value(self, rng: Random) -> dict[str, float]:
        return {option: round(rng.random(), 2) for option in self.options}


Field = Choice | Subset | Text | Probabilities
