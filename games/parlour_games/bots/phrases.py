"""Speech templates for bots, sampled so as not to repeat recent messages."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from random import Random

PLACEHOLDER_PATTERN = re.compile(r"\{\w+\}")


@lru_cache(maxsize=4096)
def get_longest_literal(template: str) -> str:
    """Return the longest part of `template` that contains no placeholder."""
    return max(PLACEHOLDER_PATTERN.split(template), key=len)


class Phrases:
    """`lines` maps each kind of remark to its templates, with `{placeholders}`. `speeches` are the messages so far."""

    def __init__(self, lines: Mapping[str, Sequence[str]], speeches: Sequence[str], rng: Random) -> None:
        self.lines = lines
        self.recent_text = " ".join(speeches[-6:])
        self.rng = rng

    def list_unused(self, kind: str, **values: object) -> list[str]:
        """Format with `values` the templates of `kind` whose longest literal is in none of the recent messages."""
        unused_templates = [
            template for template in self.lines[kind] if get_longest_literal(template) not in self.recent_text
        ]
        return [template.format(**values) for template in unused_templates]

    def say(self, kind: str, **values: object) -> str:
        """Return a random line of `kind`, formatted with `values`. Templates not used recently are preferred."""
        lines = self.list_unused(kind, **values) or [template.format(**values) for template in self.lines[kind]]
        return self.rng.choice(lines)

    def choose_unused(self, remarks: Iterable[tuple[str, dict]], **values: object) -> str:
        """Return a random unused line for one of `remarks`, each (kind, values), or "" if all were used recently."""
        lines = [line for kind, remark_values in remarks for line in self.list_unused(kind, **values, **remark_values)]
        return self.rng.choice(lines) if lines else ""
