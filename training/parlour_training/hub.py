"""Upload of a checkpoint to a Hugging Face hub. The variables HF_ENDPOINT and HF_TOKEN select the hub and the user."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from httpx2 import HTTPError
from huggingface_hub import HfApi
from huggingface_hub.errors import HfHubHTTPError, LocalTokenNotFoundError, OfflineModeIsEnabled

from parlour_games.agents import ConfigurationError
from parlour_training.lineage import LINEAGE_FILE, WEIGHTS_FILE, read_lineage
from parlour_training.model_card import MODEL_CARD_FILE, render_model_card
from parlour_training.start import CONFIG_FILE, TRAINED_GAMES_FILE

MODEL_FILE_PATTERNS = ["*.safetensors", "*.safetensors.index.json", CONFIG_FILE]
"""An update deletes these files unless it replaces them: an adapter beside merged weights would be applied twice."""


@contextmanager
def translate_hub_errors(repository_id: str) -> Iterator[None]:
    try:
        yield
    except LocalTokenNotFoundError:
        raise ConfigurationError("There is no hub token. Set HF_TOKEN, or log in with: hf auth login") from None
    except (HTTPError, OfflineModeIsEnabled, RuntimeError, ValueError) as error:
        if isinstance(error, HfHubHTTPError) and error.response.status_code == 409:
            raise ConfigurationError(f"{repository_id} already exists. Add --update to replace its model.") from None
        raise ConfigurationError(f"{repository_id} cannot be uploaded: {str(error)[:500]}") from error


def copy_adapter_files(checkpoint_directory: Path, output_directory: Path) -> None:
    """Verify the checkpoint, and copy its adapter and lineage with a current card. Raises `ConfigurationError`."""
    lineage = read_lineage(checkpoint_directory)
    output_directory.mkdir()
    for name in WEIGHTS_FILE, CONFIG_FILE, LINEAGE_FILE, TRAINED_GAMES_FILE:
        if (checkpoint_directory / name).exists():
            shutil.copyfile(checkpoint_directory / name, output_directory / name)
    (output_directory / MODEL_CARD_FILE).write_text(render_model_card(lineage), encoding="utf-8")


def push_directory(
    directory: Path, repository_id: str, *, public: bool = False, update: bool = False
) -> dict[str, str]:
    """Upload `directory` to a new model repository, and return its "repository" id, "url" and "commit".

    With `update`, the repository may exist, and then keeps its visibility. Raises `ConfigurationError` on any failure.
    """
    api = HfApi(token=True)
    with translate_hub_errors(repository_id):
        url = api.create_repo(repository_id, private=not public, exist_ok=update)
        commit = api.upload_folder(
            repo_id=url.repo_id,
            folder_path=directory,
            commit_message="Upload a Parlour checkpoint",
            delete_patterns=MODEL_FILE_PATTERNS if update else None,
        )
    return {"repository": url.repo_id, "url": str(url), "commit": commit.oid}
