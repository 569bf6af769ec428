import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from parlour_games.agents import CPU_MODEL, GPU_MODEL
from parlour_games.registry import GAMES
from parlour_games.rewards import REWARDS
from parlour_training.recipe import (
    BUILTIN_RECIPE_DIRECTORY,
    InvalidRecipeError,
    Recipe,
    Snapshots,
    Supervised,
    find_recipe,
    list_builtin_recipes,
    parse_override,
    parse_recipe,
)

RECIPE_TEXT = find_recipe("Avalon-Reading-CPU")[1]


def test_every_recipe_has_cpu_and_gpu_variants():
    recipes = {name: parse_recipe(find_recipe(name)[1]) for name in list_builtin_recipes()}
    for name, recipe in recipes.items():
        is_cpu = name.endswith("-cpu")
        other_variant = name.removesuffix("-cpu").removesuffix("-long") if is_cpu else f"{name}-cpu"
        assert other_variant in recipes or other_variant == "werewolf-talk"
        assert recipe.agent.model == (CPU_MODEL if is_cpu else GPU_MODEL)
        assert recipe.machine.servers is None
        assert "joint" not in name or "win" not in recipe.reward
        assert Recipe.model_validate(recipe.model_dump(mode="json")) == recipe
    assert {recipe.task.game for recipe in recipes.values() if list(recipe.reward) == ["win"]} == set(GAMES)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"grpo.learning_rte": 1}, "grpo.learning_rte: There is no such key. Did you mean learning_rate?"),
        ({"agent.temprature": 1}, "agent.temprature: There is no such key. Did you mean temperature?"),
        ({"task.opponents": {"modle": "x"}}, "task.opponents.modle: There is no such key. Did you mean model?"),
        ({"warm_start.stpes": 1}, "warm_start.stpes: There is no such key. Did you mean steps?"),
        ({"warm_start.teacher.modle": "x"}, "warm_start.teacher.modle: There is no such key. Did you mean model?"),
        ({"zzz.a": 1}, "zzz: There is no such key. Choose from: about, agent"),
        ({"grpo.steps": "ten"}, "grpo.steps: Input should be a valid integer."),
        ({"grpo.steps": True}, "grpo.steps: Input should be a valid integer."),
        ({"grpo.steps.x": 1}, "steps is not a table"),
        ({"grpo.kl": float("nan")}, "grpo.kl: Input should be a finite number."),
        ({"grpo.group_size": 1}, "grpo.group_size: Input should be greater than or equal to 2."),
        ({"task.game": "chess"}, "There is no game called 'chess'"),
        ({"task.players": 4}, "not 4"),
        ({"task.options.discusion": "none"}, "no option 'discusion'"),
        ({"task.trained": "Seer"}, "'Seer' is not one of: any, good, evil, Merlin"),
        ({"task.opponents": "clever"}, "A bot's level is one of"),
        ({"task.decisions": ["prob"]}, 'needs "probe" among task.decisions'),
        ({"task.decisions": ["probe", "voet"]}, "Avalon has no decision 'voet'"),
        ({"agent.styles": {"prob": "digest"}}, "Avalon has no decision 'prob'"),
        ({"reward.margin": 1, "task": {"game": "werewolf"}}, "only for avalon"),
        ({"reward.f2": 1}, "There is no reward called 'f2'"),
        ({"reward.format": -0.2}, "Penalties are subtracted for you."),
        ({"reward.influence": 1, "task.decisions": []}, "needs agent.intent = true"),
        ({"agent.adapter": "x"}, "no adapter"),
        ({"machine.servers": ["localhost:1"]}, "Give a full address"),
    ],
)
def test_invalid_override_is_reported(changes, message):
    with pytest.raises(InvalidRecipeError, match=re.escape(message)):
        parse_recipe(RECIPE_TEXT, changes)


@pytest.mark.parametrize("text", ["[agent", "a = " + "[" * 50_000, "#" * 200_000, "", "a = " + "9" * 5000])
def test_malformed_text_is_rejected(text):
    with pytest.raises(InvalidRecipeError):
        parse_recipe(text)


def iterate_dotted_keys(table, path=""):
    for key, value in table.items():
        yield path + key
        yield from iterate_dotted_keys(value, f"{path}{key}.") if isinstance(value, dict) else ()


VALUES = st.recursive(
    st.booleans() | st.integers() | st.floats() | st.text(max_size=20) | st.dates(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3),
    max_leaves=4,
)


@settings(derandomize=True, max_examples=400, deadline=None)
@given(
    st.sampled_from(list(iterate_dotted_keys(parse_recipe(RECIPE_TEXT, {"warm_start.steps": 1}).model_dump()))), VALUES
)
def test_any_override_yields_a_serializable_recipe_or_an_error(key, value):
    try:
        recipe = parse_recipe(RECIPE_TEXT, {key: value})
    except InvalidRecipeError as error:
        assert str(error)
    else:
        assert Recipe.model_validate(recipe.model_dump(mode="json")) == recipe


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.integers(0, len(RECIPE_TEXT)), st.integers(0, 30), st.text(max_size=5))
def test_corrupted_text_yields_a_recipe_or_an_error(start, deleted_length, inserted):
    try:
        assert parse_recipe(RECIPE_TEXT[:start] + inserted + RECIPE_TEXT[start + deleted_length :]).reward
    except InvalidRecipeError as error:
        assert str(error)


def test_public_settings_omit_an_unset_warm_start():
    """The public settings identify a saved run, so a new default must not appear in them."""
    assert list(parse_recipe(RECIPE_TEXT).dump_public_settings()) == [
        "about",
        "agent",
        "task",
        "reward",
        "lora",
        "grpo",
        "evaluation",
    ]


def test_recipe_file_accepts_bom_and_crlf_and_reports_read_errors(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_bytes(RECIPE_TEXT.replace("\n", "\r\n").encode("utf-8-sig"))
    name, text = find_recipe(str(path))
    assert name == "mine"
    assert parse_recipe(text) == parse_recipe(RECIPE_TEXT)
    path.write_bytes(RECIPE_TEXT.encode("utf-16"))
    for invalid_path, message in [
        (path, "not UTF-8"),
        (BUILTIN_RECIPE_DIRECTORY, "cannot be read"),
        ("avalon", "There is no recipe"),
    ]:
        with pytest.raises(InvalidRecipeError, match=message):
            find_recipe(str(invalid_path))


def test_model_directory_is_stored_as_an_absolute_path(tmp_path, monkeypatch):
    (tmp_path / "model").mkdir()
    monkeypatch.chdir(tmp_path)
    assert parse_recipe(RECIPE_TEXT, {"agent.model": "model"}).agent.model == str(tmp_path / "model")


def test_command_line_overrides_are_parsed():
    assert dict(map(parse_override, ["a=1", "b = 1e-3", "c=Qwen/x", "d=[]"])) == {
        "a": 1,
        "b": 0.001,
        "c": "Qwen/x",
        "d": [],
    }
    assert dict(map(parse_override, ["a=True", "b=FALSE"])) == {"a": True, "b": False}


def test_manual_documents_every_key_and_reward():
    manual = (Path(__file__).parents[2] / "docs" / "training.md").read_text()
    sections = [Recipe.model_fields[name].annotation for name in ("task", "lora", "grpo", "evaluation", "machine")]
    assert [
        key
        for key in [*REWARDS, *(key for s in [*sections, Supervised, Snapshots] for key in s.model_fields)]
        if f"`{key}`" not in manual
    ] == []
