"""Backup verification and restore. test_operations.py has the end-to-end test."""

import json
import os
from contextlib import suppress
from io import BytesIO
from zipfile import ZipFile

import pytest
from django.db import connection, connections
from django.db.migrations.executor import MigrationExecutor
from hypothesis import given, settings
from hypothesis import strategies as st

from parlour.matches.models import Answer, Collection, Transcript
from parlour.operations import backups
from parlour_games.engine import InvalidInputError
from tests.site.helpers import create_test_table, play_until

pytestmark = pytest.mark.django_db


def read_members(archive):
    return {name: archive.read(name) for name in archive.namelist()}


def test_corrupted_backup_is_rejected_or_has_identical_contents(tmp_path, monkeypatch):
    # `create_backup` changes `transaction_mode`, which monkeypatch restores at teardown.
    monkeypatch.setattr(connections["default"], "transaction_mode", "IMMEDIATE", raising=False)
    backups.create_backup(tmp_path / "backup.zip")
    backup_bytes, executor = (tmp_path / "backup.zip").read_bytes(), MigrationExecutor(connection)
    expected = read_members(backups.open_verified_backup(BytesIO(backup_bytes), executor)[0])

    @settings(derandomize=True, database=None, max_examples=40, deadline=None)
    @given(st.integers(0, len(backup_bytes) - 1), st.binary(min_size=1, max_size=4))
    def check_corruption(offset, replacement):
        with suppress(InvalidInputError):
            corrupted = BytesIO(backup_bytes[:offset] + replacement + backup_bytes[offset + len(replacement) :])
            assert read_members(backups.open_verified_backup(corrupted, executor)[0]) == expected

    check_corruption()


@pytest.mark.parametrize("version", [1, backups.FORMAT_VERSION])
def test_compressed_columns_survive_dump_and_load(version):
    play_until(create_test_table(options={"discussion": "none"}))
    Answer.objects.filter(step=0).update(call={"z": "a\nline \0 \ud800 é", "a": [float("inf"), None]})
    for model in (Answer, Transcript):
        rows = list(model.objects.order_by("pk").values())
        lines = [f"{json.dumps(row)}\n".encode() for row in rows] if version == 1 else backups.dump_table(model)
        with ZipFile(BytesIO(), "w") as archive:
            archive.writestr("tables/rows.jsonl", b"".join(lines))
            model.objects.all().delete()
            backups.load_table(archive, "rows", model, version)
        assert rows
        assert list(model.objects.order_by("pk").values()) == rows


def test_has_data_counts_any_row_except_sessions(client):
    client.session.save()
    assert not backups.has_data()
    Collection.objects.create(name="no accounts and no matches")
    assert backups.has_data()


def test_restore_replaces_truncated_file(tmp_path, settings):
    settings.MEDIA_ROOT = tmp_path
    (tmp_path / "weights").write_text("who")
    with ZipFile(BytesIO(), "w") as archive:
        archive.writestr("storage/weights", "whole")
        backups.load_files(archive)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"weights": "whole"}


def test_backup_file_is_private_and_never_overwritten_without_hard_links(tmp_path, monkeypatch):
    monkeypatch.delattr(os, "link")
    with backups.create_private_file(path := tmp_path / "backup.zip") as file:
        file.write(b"first")
    with pytest.raises(FileExistsError), backups.create_private_file(path) as file:
        file.write(b"second")
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == b"first"
    assert path.stat().st_mode & 0o077 == 0
