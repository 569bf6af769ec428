"""A Celery message broker on the file system: Kombu's transport, made safe for concurrent access.

Kombu writes a message in place, so a worker can read it while it is empty, and crash. It also moves each message
through the system's temporary directory. This transport writes atomically, and stays in the broker's directory.
"""

import time
from pathlib import Path
from queue import Empty
from typing import Any
from uuid import uuid4

from kombu.transport import filesystem
from kombu.utils.json import dumps, loads

from parlour_games.atomic_write import write_atomically


class Channel(filesystem.Channel):
    def ensure_directory(self, name: str) -> Path:
        path = Path(self.transport_options["folder"], name)
        path.mkdir(parents=True, exist_ok=True)
        return path

    @property
    def control_folder(self) -> Path:
        return self.ensure_directory(".control")

    def list_messages(self, queue: str) -> list[Path]:
        """Return the message files of `queue`, oldest first. Names that start with a dot are still being written."""
        return sorted(self.ensure_directory(queue).glob("[!.]*"))

    def _put(self, queue: str, message: Any, **kwargs: Any) -> None:  # type: ignore[override]
        path = self.ensure_directory(queue) / f"{time.time_ns()}-{uuid4().hex}"
        with write_atomically(path, fsync=False) as temporary_path:
            temporary_path.write_text(dumps(message))

    def _get(self, queue: str, timeout: float | None = None) -> Any:
        for message_path in self.list_messages(queue):
            try:
                claimed_path = message_path.rename(self.ensure_directory(".moving") / message_path.name)
            except FileNotFoundError:
                continue  # Another worker claimed it.
            text = claimed_path.read_text()
            claimed_path.unlink()
            if text:  # A power failure can leave an empty file.
                return loads(text)
        raise Empty

    def _size(self, queue: str) -> int:
        return len(self.list_messages(queue))


class Transport(filesystem.Transport):
    Channel = Channel
