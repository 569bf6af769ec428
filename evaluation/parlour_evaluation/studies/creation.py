"""Creation and validation of a study, shared by the form view, the API, design files and the demo."""

import re
from collections.abc import Sequence
from math import ceil
from typing import Any, NamedTuple

from django.db import transaction
from django.utils import translation

from parlour.agents.models import Agent
from parlour.matches.models import Collection
from parlour_evaluation.studies import rubric
from parlour_evaluation.studies.interactive import deal_live_match
from parlour_evaluation.studies.languages import check_language
from parlour_evaluation.studies.models import (
    MAX_ARM_NAME_LENGTH,
    MAX_ARMS,
    MAX_PAIRS,
    PAPER_ARM_NAMES,
    Arm,
    Pairing,
    Study,
    check_games_per_rater,
)
from parlour_games.engine import InvalidInputError
from parlour_games.engine.fields import match_option
from parlour_games.registry import get_game

ARM_NAME_PATTERN = re.compile(rf"[^\W_][\w .+-]{{0,{MAX_ARM_NAME_LENGTH - 1}}}(?<! )")
RESERVED_ARM_NAMES = ("reason", "tie", "unsure")
"""Keys and values that occur beside arm names in results."""
PAPER_ARM_KEYS = ("base", "rft", "base_games", "rft_games")


class ArmSource(NamedTuple):
    """An arm's name, and the agent that will play its games or the collection that has them."""

    name: str
    source: Agent | Collection


@transaction.atomic
def create_study(game: str, opponents: Sequence[Agent] = (), arms: Sequence[ArmSource] = (), **fields: Any) -> Study:
    """Create a draft, and enqueue its `Pairing` job if it needs one.

    The first of `arms` is the reference. `fields` are `Study` fields, whose defaults are the paper's design, or
    `PAPER_ARM_KEYS` in place of `arms`. Raise InvalidInputError if the design is invalid.
    """
    paper_sources = {key: source for key in PAPER_ARM_KEYS if (source := fields.pop(key, None))}
    if arms and paper_sources:
        raise InvalidInputError(f"Give either arms or {' and '.join(paper_sources)}.")
    arms = arms or build_paper_arms(paper_sources)
    check_arms(arms)
    study = Study(game=get_game(game).name, **fields)
    study.side = match_option(study.side or study.rules.sides[0], study.rules.sides)
    if study.arm_role != Study.ArmRole.TEAMMATES and not study.is_interactive:
        raise InvalidInputError('arm_role applies only to live play, whose kind is "play".')
    if "games_per_rater" not in fields:
        study.games_per_rater = len(arms) * ceil(study.games_per_rater / len(arms))
    if not study.is_interactive:
        check_games_per_rater(study.games_per_rater, len(arms))
    if collections := [source for _, source in arms if isinstance(source, Collection)]:
        if study.is_interactive or len(collections) < len(arms):
            raise InvalidInputError(
                "Give only collections, and no agents. A study with live play needs agents instead."
            )
        configure_from_collections(study, collections)
    else:
        configure_from_agents(study, len(arms), opponents)
    set_default_wording(study, use_paper_scales="questions" not in fields and not study.is_comparison)
    study.normalize_questions()
    study.save()
    Arm.objects.bulk_create(build_arm(study, index, arm) for index, arm in enumerate(arms))
    study.opponents.set(opponents)
    study.opponent_versions.set([opponent.pin_version() for opponent in opponents])
    if not study.is_interactive or study.has_models:
        Pairing.objects.create(study=study, owner=study.owner).enqueue()
    return study


def build_paper_arms(sources: dict[str, Any]) -> list[ArmSource]:
    """Return the arms `base` and `rft`, from `sources` by `PAPER_ARM_KEYS`, or raise InvalidInputError."""
    if sources.keys() == {"base_games", "rft_games"}:
        return [ArmSource(name, sources[f"{name}_games"]) for name in PAPER_ARM_NAMES]
    if sources.keys() - {"base"} != {"rft"}:
        raise InvalidInputError("Choose either an agent for each arm, or a collection for each arm.")
    return [ArmSource("base", sources.get("base") or find_base_agent(sources["rft"])), ArmSource("rft", sources["rft"])]


def find_base_agent(checkpoint: Agent) -> Agent:
    """Return the agent with the weights that `checkpoint` was trained from, or raise InvalidInputError.

    That is another checkpoint, or the newest local agent with the same settings and no adapter.
    """
    if (row := getattr(checkpoint, "checkpoint", None)) and row.comparison_agent.is_checkpoint:
        if row.comparison_agent.deleted_at:
            raise InvalidInputError(f"{checkpoint} was trained from a deleted checkpoint, so choose the base yourself.")
        return row.comparison_agent
    expected_settings = checkpoint.settings.copy_with_changes(adapter="")
    for agent in Agent.objects.filter(config__kind="local").exclude(pk=checkpoint.pk).order_by("-id"):
        if agent.settings == expected_settings:
            return agent
    raise InvalidInputError(f"No agent matches {checkpoint} without its adapter, so choose the base yourself.")


def check_arms(arms: Sequence[ArmSource]) -> None:
    """Raise InvalidInputError unless there are 2 to `MAX_ARMS` arms, with distinct sources and valid, unique names."""
    if not 2 <= len(arms) <= MAX_ARMS:
        raise InvalidInputError(f"A study has from 2 to {MAX_ARMS} arms, not {len(arms)}.")
    if len({source for _, source in arms}) < len(arms):
        raise InvalidInputError("The arms must differ: an agent or a collection occurs twice.")
    for name, _ in arms:
        if not ARM_NAME_PATTERN.fullmatch(name) or name.casefold() in RESERVED_ARM_NAMES:
            raise InvalidInputError(
                f"An arm cannot be named {name!r}. A name starts with a letter or a digit, can also have spaces and "
                f". + _ -, and is none of: {', '.join(RESERVED_ARM_NAMES)}."
            )
    if len({name.casefold() for name, _ in arms}) < len(arms):
        raise InvalidInputError("The arms' names must differ, by more than case.")


def build_arm(study: Study, index: int, arm: ArmSource) -> Arm:
    """Return an unsaved `Arm`. An agent's version is pinned, so that editing the agent does not change the study."""
    if isinstance(arm.source, Collection):
        return Arm(study=study, index=index, name=arm.name, label=arm.source.name, collection=arm.source)
    version = arm.source.pin_version()
    return Arm(study=study, index=index, name=arm.name, label=str(version), agent_version=version)


def configure_from_agents(study: Study, arm_count: int, opponents: Sequence[Agent]) -> None:
    """Validate the size, table and opponents of `study`, and set their defaults."""
    if not opponents:
        raise InvalidInputError("Choose at least one opponent.")
    if not arm_count <= study.size <= MAX_PAIRS:
        unit = "participants" if study.is_interactive else "pairs"
        raise InvalidInputError(f"The size of this study must be from {arm_count} to {MAX_PAIRS:,} {unit}.")
    study.players = study.players or study.rules.default_size
    study.options = study.rules.parse_options(study.players, study.options)
    if study.is_interactive:
        deal_live_match(study)


def configure_from_collections(study: Study, collections: Sequence[Collection]) -> None:
    """Copy the table size and options of `study` from a stored game. Raise InvalidInputError without one."""
    for collection in reversed(collections):
        sample = collection.matches.filter(game=study.game).first()
        if sample is None:
            raise InvalidInputError(f"The collection {collection} has no games of {study.rules.title}.")
        study.players, study.options = sample.size, sample.setup["options"]


def set_default_wording(study: Study, use_paper_scales: bool) -> None:
    """Fill the empty texts of `study` in its language. Raise InvalidInputError if that has no translation."""
    check_language(study.language)
    with translation.override(study.language):
        study.consent = study.consent or rubric.build_consent_text(study.kind, study.arm_role)
        study.instructions = study.instructions or rubric.build_instructions(study.kind, study.arm_role)
        if study.is_comparison:
            study.preference_prompt = study.preference_prompt or rubric.build_preference_prompt()
        elif study.preference_prompt:
            raise InvalidInputError('preference_prompt applies only to a side-by-side study, whose kind is "compare".')
        if use_paper_scales:
            study.questions = [scale.to_json() for scale in rubric.build_paper_scales()]
