"""A job's saved state is stored in S3, and is deleted with the job."""

from datetime import timedelta

import pytest

from parlour.core import storage
from parlour.work import leases
from parlour_training.jobs.models import TrainingJob
from parlour_training.recipe import find_recipe
from tests.test_loop import s3  # noqa: F401

pytestmark = pytest.mark.django_db


@pytest.fixture
def cancelled_job(s3, settings, monkeypatch, tmp_path, small):  # noqa: F811
    """A job on S3 storage that saved at step 2 and was cancelled at step 3."""
    for name, value in s3.items():
        monkeypatch.setenv(name, value)
    # A lease renewal would block on the test's transaction.
    monkeypatch.setattr(leases, "LEASE_DURATION", timedelta(hours=1))
    backend = {"BACKEND": "storages.backends.s3.S3Storage", "OPTIONS": {"bucket_name": "lab"}}
    settings.STORAGES = settings.STORAGES | {"default": backend}
    settings.MEDIA_ROOT = tmp_path / "first-machine"
    [job] = TrainingJob.objects.create_from_recipe(*find_recipe("avalon-reading-cpu"), small, [0])
    job.on_step = lambda number: number == 3 and job.cancel()
    job.claim_and_run()
    assert job.state == "cancelled"
    return job


def test_job_resumes_on_another_machine(cancelled_job, settings, tmp_path):
    settings.MEDIA_ROOT, steps = tmp_path / "second-machine", []
    cancelled_job.on_step = steps.append
    cancelled_job.resume()
    cancelled_job.claim_and_run()
    assert cancelled_job.state == "done"
    assert steps == [3, 4]
    assert not list(storage.list_stored_files(cancelled_job.state_directory))


def test_only_a_stopped_job_is_deleted_with_its_state(cancelled_job, admin_client):
    url = f"/api/v1/training/jobs/{cancelled_job.pk}/"
    cancelled_job.resume()
    assert admin_client.delete(url).status_code == 400
    assert list(storage.list_stored_files(cancelled_job.state_directory))
    cancelled_job.cancel()
    assert admin_client.delete(url).status_code == 204
    assert not list(storage.list_stored_files(cancelled_job.state_directory))
