"""Upload and download of checkpoint files between Django's storage backend (such as S3) and the local disk.

Models load from a directory under MEDIA_ROOT. The default backend stores files there, so nothing is copied.
"""

import shutil
from collections.abc import Iterator
from pathlib import Path

from django.conf import settings
from django.core.files import File
from django.core.files.storage import FileSystemStorage, default_storage
from filelock import FileLock

from parlour_games.atomic_write import write_atomically


def list_stored_files(directory: str) -> Iterator[str]:
    """Yield the storage names of all files under `directory`, except temporary ones, whose names start with a dot."""
    try:
        subdirectories, file_names = default_storage.listdir(directory)
    except FileNotFoundError:
        return
    yield from (f"{directory}/{name}" for name in file_names if not name.startswith("."))
    for name in subdirectories:
        if not name.startswith("."):
            yield from list_stored_files(f"{directory}/{name}")


def upload_directory(directory: str) -> None:
    """Upload the files in MEDIA_ROOT/`directory` that the storage does not have yet."""
    for path in (settings.MEDIA_ROOT / directory).iterdir():
        if not default_storage.exists(name := f"{directory}/{path.name}"):
            with path.open("rb") as source:
                default_storage.save(name, File(source))


def is_remote() -> bool:
    return not isinstance(default_storage, FileSystemStorage)


def upload_file(name: str) -> None:
    """Replace the storage's copy of MEDIA_ROOT/`name`. S3 replaces an object atomically."""
    if is_remote():
        with (settings.MEDIA_ROOT / name).open("rb") as source:
            default_storage.save(name, File(source))


def copy_from_storage(name: str, path: Path) -> None:
    with default_storage.open(name) as source, path.open("wb") as destination:
        shutil.copyfileobj(source, destination)


def download_file(name: str) -> None:
    """Replace MEDIA_ROOT/`name` atomically with the storage's copy, if there is one."""
    if is_remote() and default_storage.exists(name):
        with write_atomically(settings.MEDIA_ROOT / name) as temporary_path:
            copy_from_storage(name, temporary_path)


def delete_directory(directory: str) -> None:
    """Delete `directory` from the storage and from this machine."""
    for name in list(list_stored_files(directory)):
        default_storage.delete(name)
    shutil.rmtree(settings.MEDIA_ROOT / directory, ignore_errors=True)


def download_directory(directory: str) -> Path:
    """Return the local path of the stored `directory`. If it is missing, download it atomically first."""
    path = settings.MEDIA_ROOT / directory
    if not path.exists() and (names := list(list_stored_files(directory))):
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.parent / ".fetching"):
            if not path.exists():
                with write_atomically(path) as temporary_directory:
                    temporary_directory.mkdir()
                    for name in names:
                        copy_from_storage(name, temporary_directory / Path(name).name)
    return path
