import os

import pytest

from parlour_training.recipe import find_recipe, parse_recipe
from tests.tiny_model import write_tiny_model

# The tolerances here are float32's, and a GPU would compute in bfloat16.
os.environ.setdefault("CUDA_VISIBLE_DEVICES", "")


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    return write_tiny_model(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="session")
def small(tiny):
    """Recipe overrides that minimize the run time."""
    sizes = {"grpo.steps": 4, "grpo.groups": 2, "grpo.group_size": 4, "evaluation.deals": 4, "machine.save_every": 2}
    return sizes | {"agent.model": tiny, "machine.bfloat16": False, "evaluation.speech_samples": 0}


@pytest.fixture(scope="session")
def recipe(small):
    def build_small_recipe(name="avalon-reading-cpu", changes=None):
        return parse_recipe(find_recipe(name)[1], small | (changes or {}))

    return build_small_recipe
