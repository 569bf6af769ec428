"""Backup and restore of the resume state of unfinished training jobs."""

from zipfile import ZipFile

import pytest
from django.db import connections

from parlour.operations import backups
from parlour_training.jobs.models import TrainingJob

pytestmark = pytest.mark.django_db


@pytest.fixture
def state_path(tmp_path, settings, monkeypatch):
    monkeypatch.setattr(connections["default"], "transaction_mode", "IMMEDIATE", raising=False)  # A backup changes it.
    settings.MEDIA_ROOT = tmp_path / "storage"
    path = settings.MEDIA_ROOT / TrainingJob(pk=1, name="recipe").state_directory / "state.pt"
    path.parent.mkdir(parents=True)
    path.write_text("step 1")
    return path


def restore_files(backup_path):
    with ZipFile(backup_path) as archive:
        backups.load_files(archive)


def test_resume_state_is_restored(state_path, tmp_path):
    assert backups.create_backup(tmp_path / "backup.zip")["files"] == 1
    state_path.unlink()
    restore_files(tmp_path / "backup.zip")
    assert state_path.read_text() == "step 1"


def test_restore_replaces_later_state_of_the_same_size(state_path, tmp_path):
    backups.create_backup(tmp_path / "backup.zip")
    state_path.write_text("step 2")
    restore_files(tmp_path / "backup.zip")
    assert state_path.read_text() == "step 1"


def test_resume_state_is_not_newer_than_the_rows(state_path, tmp_path, monkeypatch):
    def dump_table_while_training(model):
        state_path.write_text("step 2")
        return []

    monkeypatch.setattr(backups, "dump_table", dump_table_while_training)
    backups.create_backup(tmp_path / "backup.zip")
    restore_files(tmp_path / "backup.zip")
    assert state_path.read_text() == "step 1"


def test_backup_skips_state_deleted_after_the_listing(state_path, tmp_path, monkeypatch):
    names_by_directory = {"runs": list(backups.list_stored_files("runs")), "checkpoints": []}
    monkeypatch.setattr(backups, "list_stored_files", names_by_directory.get)
    state_path.unlink()
    assert backups.create_backup(tmp_path / "backup.zip")["files"] == 0
