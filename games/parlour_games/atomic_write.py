"""Atomic writes of a file or directory: write to a temporary path, then rename."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def write_atomically(path: Path, *, overwrite: bool = True, fsync: bool = True) -> Iterator[Path]:
    """Yield a temporary path for a file or directory, and rename it to `path` if the block succeeds.

    Missing parent directories are created. `fsync` flushes the files to disk before the rename. `overwrite=False`,
    which is for files only, raises `FileExistsError` if `path` exists.
    """
    temporary_directory = path.with_name(f".{path.name}.{os.getpid()}.partial")
    shutil.rmtree(temporary_directory, ignore_errors=True)
    temporary_directory.mkdir(parents=True)
    try:
        yield (temporary_path := temporary_directory / path.name)
        if fsync:
            for file_path in filter(Path.is_file, temporary_directory.rglob("*")):
                with file_path.open("rb+") as file:
                    os.fsync(file.fileno())
        if not overwrite:
            path.touch(exist_ok=False)  # Not `os.link`: FAT and network shares have no hard links.
        temporary_path.replace(path)
    finally:
        shutil.rmtree(temporary_directory, ignore_errors=True)
