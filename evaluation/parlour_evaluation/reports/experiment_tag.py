"""The schema of `Match.meta["trial"]`, the experiment metadata of a game. Export and import preserve it."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError

AGENT_FACTORS = ("agent", "opponent")
"""The factors whose values name an agent version."""


class Tag(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    condition: int
    deal: int
    factors: list[tuple[str, str]]
    """A list of pairs, since Postgres jsonb does not preserve key order."""
    focal: list[str]
    """The seats under test."""
    moment: int | None = None
    """The step of the only decision of the `focal` seats, if other agents made their remaining moves."""
    faults: list[str] = []
    """Descriptions of the validity filters that the game fails."""
    measured: dict[str, dict[Literal["shift", "target", "target_unsaid"], list[float]]] = {}
    """Scores that require a counterfactual fork, by seat and score name."""
    base: str = ""
    """The label of the experiment's base agent, if it has one."""
    overrides: dict[str, Any] = {}
    """Settings of the `focal` seats that differ from their agent version's."""


def read_tag(meta: dict[str, Any]) -> Tag | None:
    """Return the tag in `meta`, or None if it is absent or malformed, as it can be in an imported file."""
    try:
        return Tag.model_validate(meta["trial"]) if "trial" in meta else None
    except ValidationError:
        return None
