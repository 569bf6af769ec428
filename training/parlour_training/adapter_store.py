"""The directories of a run's frozen adapters. Each is a sibling of the checkpoint directory, with a suffix."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from parlour_games.atomic_write import write_atomically
from parlour_training import distributed
from parlour_training.adapters import get_adapter_weights, load_adapter
from parlour_training.checkpoints import save_adapter


class AdapterStore:
    """Keeps adapters on the local disk. A subclass can mirror them to other storage."""

    def __init__(self, model: Any, checkpoint_directory: Path) -> None:
        self.model, self.checkpoint_directory = model, checkpoint_directory

    def get_directory(self, name: str) -> Path:
        return self.checkpoint_directory.with_name(f"{self.checkpoint_directory.name}-{name}")

    @contextmanager
    def replace_directory(self, name: str) -> Iterator[Path]:
        """Yield the path at which to write the adapter `name`. An interrupted run's directory is deleted first."""
        shutil.rmtree(directory := self.get_directory(name), ignore_errors=True)
        yield directory

    def save_adapter(self, name: str) -> None:
        if distributed.is_main_process():
            with self.replace_directory(name) as directory, write_atomically(directory) as temporary_directory:
                save_adapter(temporary_directory, self.model, get_adapter_weights(self.model, name))

    def load_adapter(self, name: str) -> None:
        load_adapter(self.model, name, self.get_directory(name))
