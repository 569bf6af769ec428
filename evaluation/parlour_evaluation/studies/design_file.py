"""A study's design as a JSON or TOML file. The form, the API and `parlour study create` share its serializer."""

import json
import tomllib
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import IO, Any

from rest_framework import serializers

from parlour.agents.models import Agent
from parlour.matches.models import Collection
from parlour_evaluation.studies.creation import ArmSource, create_study
from parlour_evaluation.studies.models import MAX_ARM_NAME_LENGTH, MAX_ARMS, Arm, Study
from parlour_evaluation.studies.questions import MAX_REPORTED_ERRORS
from parlour_games.engine import InvalidInputError

FORMAT_VERSION = 1
MAX_DESIGN_BYTES = 1_000_000
READING_PLAN_KEYS = ("ratings_per_game", "games_per_rater")
AGENT_ARM_KEYS = ("players", "options", "opponents", "size")
"""The keys that a study of collections takes from its games."""


def build_name_field(model: Any, **kwargs: Any) -> serializers.SlugRelatedField:
    return serializers.SlugRelatedField(
        slug_field="name",
        queryset=model.objects.all(),
        required=False,
        error_messages={"does_not_exist": f"There is no {model._meta.verbose_name} called {{value!r}}."},
        **kwargs,
    )


class StrictSerializer(serializers.Serializer):
    """A serializer that refuses unknown keys."""

    def to_internal_value(self, data: Any) -> Any:
        accepted_keys = [name for name, field in self.fields.items() if not field.read_only]
        if isinstance(data, Mapping) and (unknown_keys := [key for key in data if key not in accepted_keys]):
            message = f"Unknown key. Accepted keys: {', '.join(accepted_keys)}."
            raise serializers.ValidationError({unknown_keys[0][:100]: [message]})
        return super().to_internal_value(data)


class ArmSerializer(StrictSerializer):
    name = serializers.CharField(
        max_length=MAX_ARM_NAME_LENGTH, required=False, help_text="By default, that of its agent or collection."
    )
    agent, collection = build_name_field(Agent), build_name_field(Collection)

    def validate(self, attrs: dict[str, Any]) -> ArmSource:
        sources = [attrs[key] for key in ("agent", "collection") if key in attrs]
        if len(sources) != 1:
            raise serializers.ValidationError("Give either an agent or a collection.")
        return ArmSource(attrs.get("name", sources[0].name), sources[0])

    def to_representation(self, instance: Arm) -> dict[str, str]:
        version = instance.agent_version
        return {"name": instance.name} | ({"agent": version.agent.name} if version else {"collection": instance.label})


class DesignSerializer(StrictSerializer, serializers.ModelSerializer):
    format = serializers.ChoiceField(
        [FORMAT_VERSION],
        required=False,
        write_only=True,
        help_text="The version of the design format.",
        error_messages={"invalid_choice": f"This version of Parlour reads only format {FORMAT_VERSION}."},
    )
    arms = serializers.ListSerializer[Any](
        child=ArmSerializer(), max_length=MAX_ARMS, required=False, help_text="The first is the reference."
    )
    opponents = build_name_field(Agent, many=True)
    options = serializers.DictField(required=False)

    class Meta:
        model = Study
        fields = [
            "format", "name", "kind", "game", "side", "arms", "arm_role", *AGENT_ARM_KEYS, *READING_PLAN_KEYS,
            "attention_checks", "hold_minutes", "language", "contact", "consent", "instructions", "preference_prompt",
            "questions", "pre_questionnaire", "post_questionnaire", "mark_labels",
        ]  # fmt: skip
        extra_kwargs = {name: {"required": False} for name in ("players", "side", "consent", "instructions")}

    def create(self, validated_data: dict[str, Any]) -> Study:
        validated_data.pop("format", None)
        return create_study(**validated_data)


def export_design(study: Study) -> dict[str, Any]:
    """Return the design of `study`, without the keys that do not apply to it. It has no seed, link or payment code."""
    unused_keys = {*READING_PLAN_KEYS} if study.is_interactive else {"arm_role"}
    if not study.is_comparison:
        unused_keys.add("preference_prompt")
    if not study.arm_versions:
        unused_keys.update(AGENT_ARM_KEYS)
    design = {key: value for key, value in DesignSerializer(study).data.items() if key not in unused_keys}
    return {"format": FORMAT_VERSION, **design}


def format_design(design: dict[str, Any]) -> str:
    """Return the text of the file for `design`: indented JSON with a fixed key order, which suits version control."""
    return json.dumps(design, indent=2, ensure_ascii=False) + "\n"


def build_json_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Return `pairs` as a dict. Raise ValueError for a repeated key, whose first value `json` would discard."""
    if duplicates := [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]:
        raise ValueError(f"the key {duplicates[0][:100]!r} occurs twice")
    return dict(pairs)


def read_design(file: IO[bytes]) -> dict[str, Any]:
    """Parse `file` as JSON if it starts with a brace, and otherwise as TOML. Raise InvalidInputError if that fails."""
    data = file.read(MAX_DESIGN_BYTES + 1)
    if len(data) > MAX_DESIGN_BYTES:
        raise InvalidInputError(f"A design file can have {MAX_DESIGN_BYTES:,} bytes at most.")
    try:
        text = data.decode(json.detect_encoding(data)).replace("\r\n", "\n")
    except UnicodeDecodeError:
        raise InvalidInputError("The design file is not Unicode text. Save it as UTF-8.") from None
    is_json = text.lstrip().startswith("{")
    try:
        return json.loads(text, object_pairs_hook=build_json_object) if is_json else tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
        raise InvalidInputError(f"The design file is not valid {'JSON' if is_json else 'TOML'}: {cause}.") from None


def iterate_error_messages(errors: Any, path: str = "") -> Iterator[str]:
    """Yield a message such as "arms[1].agent: ..." for each error in a serializer's nested `errors`."""
    if isinstance(errors, str):
        yield f"{path.removeprefix('.')}: {errors}"
        return
    for key, value in errors.items() if isinstance(errors, Mapping) else enumerate(errors):
        is_own_error = isinstance(value, str) or key == "non_field_errors"
        suffix = "" if is_own_error else f"[{key}]" if isinstance(key, int) else f".{key}"
        yield from iterate_error_messages(value, path + suffix)


def create_study_from_design(design: dict[str, Any], name: str | None = None, **fields: Any) -> Study:
    """Create a draft from `design`, with another `name` if given, and with the further `Study` `fields`.

    Raise InvalidInputError if the design is invalid.
    """
    serializer = DesignSerializer(data=design | {"name": name} if name else design)
    if not serializer.is_valid():
        raise InvalidInputError(" ".join(islice(iterate_error_messages(serializer.errors), MAX_REPORTED_ERRORS)))
    return serializer.save(**fields)
