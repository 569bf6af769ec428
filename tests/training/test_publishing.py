"""`parlour checkpoint merge` and `parlour checkpoint push`."""

import shutil

import pytest
import torch
from django.conf import settings
from django.core.management import CommandError
from huggingface_hub import ModelCard, constants
from peft import PeftModel
from transformers import AutoModelForCausalLM, AutoTokenizer

from parlour.agents.models import Agent
from parlour_games.build_info import get_build_info
from parlour_training.lineage import WEIGHTS_FILE, read_lineage
from parlour_training.model_card import render_model_card
from tests.logs.writers import run_command
from tests.training.helpers import run_training
from tests.training.mock_hub import COMMIT, TOKEN, MockHub

pytestmark = pytest.mark.django_db


@pytest.fixture(scope="module")
def checkpoint_directory(recipe, tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("run")
    run_training(recipe(changes={"grpo.steps": 1, "grpo.learning_rate": 0.1, "evaluation.deals": 2}), output_directory)
    return output_directory / "checkpoint"


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """A mock hub. The client's endpoint, token and telemetry settings are replaced, so it contacts nothing else."""
    with MockHub() as hub:
        overrides = {"ENDPOINT": hub.url, "HF_HUB_OFFLINE": False, "HF_TOKEN_PATH": str(tmp_path / "no-token")}
        for name, value in (overrides | {"HF_HUB_DISABLE_TELEMETRY": True, "HF_HUB_DISABLE_XET": True}).items():
            monkeypatch.setattr(constants, name, value)
        monkeypatch.setenv("HF_TOKEN", TOKEN)
        yield hub


def compute_logits(model):
    with torch.no_grad():
        return model(torch.arange(40)[None]).logits


def download_repository(hub, repository_id, output_directory):
    for path, content in hub.files[repository_id].items():
        (output_directory / path).write_bytes(content)
    return output_directory


def test_merged_model_computes_the_same_logits_as_the_adapter(checkpoint_directory, tiny, tmp_path):
    Agent.objects.create(name="trained", config={"kind": "local", "model": tiny, "adapter": "checkpoints/merge-test"})
    shutil.copytree(checkpoint_directory, settings.MEDIA_ROOT / "checkpoints/merge-test", dirs_exist_ok=True)
    run_command("checkpoint", "merge", "trained", "--out", tmp_path)
    base = AutoModelForCausalLM.from_pretrained(tiny)
    base_logits, expected = compute_logits(base), compute_logits(PeftModel.from_pretrained(base, checkpoint_directory))
    assert not torch.allclose(base_logits, expected, atol=1e-2)
    torch.testing.assert_close(
        compute_logits(AutoModelForCausalLM.from_pretrained(tmp_path)), expected, atol=1e-4, rtol=0
    )
    assert AutoTokenizer.from_pretrained(tmp_path).chat_template
    assert ModelCard.load(tmp_path / "README.md").data.library_name == "transformers"


def test_merge_never_overwrites_a_directory(checkpoint_directory, tmp_path):
    (tmp_path / "notes.txt").write_text("Keep this.")
    with pytest.raises(CommandError, match="not an empty directory"):
        run_command("checkpoint", "merge", checkpoint_directory, "--out", tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_agent_without_an_adapter_is_refused(tmp_path):
    with pytest.raises(CommandError, match="strong is not a checkpoint"):
        run_command("checkpoint", "merge", "strong", "--out", tmp_path)


def test_card_names_the_base_revision_and_the_software(checkpoint_directory):
    lineage = read_lineage(checkpoint_directory)
    assert ModelCard(render_model_card(lineage)).data.base_model is None  # The hub rejects a local path.
    card = ModelCard(render_model_card(lineage | {"base": "lab/tiny", "base_revision": "a" * 40}))
    assert card.data.base_model == "lab/tiny"
    assert "a" * 40 in card.text
    assert f"Parlour {get_build_info()['version']}" in card.text


def test_pushed_adapter_is_private_and_intact(hub, checkpoint_directory, tmp_path):
    result = run_command("checkpoint", "push", checkpoint_directory, "reader")
    assert result == {"repository": "me/reader", "url": f"{hub.url}/me/reader", "commit": COMMIT}
    assert hub.visibilities == {"me/reader": "private"}
    assert read_lineage(download_repository(hub, "me/reader", tmp_path)) == read_lineage(checkpoint_directory)
    assert ModelCard.load(tmp_path / "README.md").data.library_name == "peft"


def test_existing_repository_is_replaced_only_with_update(hub, checkpoint_directory, tmp_path):
    arguments = "checkpoint", "push", checkpoint_directory, "lab/reader"
    run_command(*arguments, "--public")
    assert hub.visibilities == {"lab/reader": "public"}
    with pytest.raises(CommandError, match="Add --update"):
        run_command(*arguments)
    run_command(*arguments, "--update", "--merged", "--dtype", "bfloat16")
    assert WEIGHTS_FILE not in hub.files["lab/reader"]
    assert (
        AutoModelForCausalLM.from_pretrained(download_repository(hub, "lab/reader", tmp_path)).dtype == torch.bfloat16
    )


@pytest.mark.parametrize(
    ("token", "repository_id", "message"),
    [
        ("", "lab/reader", "Set HF_TOKEN"),
        ("hf_wrong", "lab/reader", "Invalid credentials"),
        (TOKEN, "a/b/c", "Repo id"),
    ],
)
def test_failed_push_names_the_cause(hub, checkpoint_directory, monkeypatch, token, repository_id, message):
    monkeypatch.setenv("HF_TOKEN", token)
    with pytest.raises(CommandError, match=message):
        run_command("checkpoint", "push", checkpoint_directory, repository_id)
    assert hub.files == {}


def test_corrupt_checkpoint_is_not_pushed(hub, checkpoint_directory, tmp_path):
    shutil.copytree(checkpoint_directory, tmp_path / "copy")
    (tmp_path / "copy" / WEIGHTS_FILE).write_bytes(b"truncated")
    with pytest.raises(CommandError, match="have changed"):
        run_command("checkpoint", "push", tmp_path / "copy", "lab/reader")
    assert hub.files == {}
