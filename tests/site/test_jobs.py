"""Job execution, leases and recovery, using a test-only `Job` subclass."""

from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import isolate_apps
from django.utils import timezone
from kombu import Connection

from parlour.work import recovery, tasks
from parlour.work.broker import Transport
from parlour.work.models import Job
from parlour.work.recovery import requeue_expired_jobs


@pytest.fixture
def job_model(db, monkeypatch):
    """A job model that counts to 3 and calls `after_step` after each number."""
    with isolate_apps("parlour.work"):

        class CountingJob(Job):
            owner = None
            progress_log = []
            after_step = staticmethod(lambda job: None)

            class Meta:
                app_label = "work"

            def run(self):
                for number in range(self.done + 1, 4):
                    self.report_progress(done=number, total=3)
                    self.progress_log.append((self.pk, number))
                    self.after_step(self)

    connection.cursor().execute(*connection.schema_editor().table_sql(CountingJob))
    for module in (recovery, tasks):
        monkeypatch.setattr(module, "get_job_models", lambda: [CountingJob])
    return CountingJob


def test_jobs_run_once_in_priority_order(job_model):
    low_priority, high_priority = job_model.objects.create(), job_model.objects.create(priority=1)
    tasks.run_queued_jobs("train")
    assert not job_model.progress_log
    tasks.run_queued_jobs("batch")
    assert not low_priority.claim_and_run()
    assert job_model.progress_log == [(job.pk, number) for job in (high_priority, low_priority) for number in (1, 2, 3)]


def test_cancelled_job_resumes_from_stored_progress(job_model):
    job = job_model.objects.create()
    job.after_step = job_model.cancel
    job.claim_and_run()
    assert job.state == "cancelled"
    assert job.done == 1
    job.resume()
    tasks.run_queued_jobs("batch")
    assert [number for _, number in job_model.progress_log] == [1, 2, 3]


def test_worker_with_expired_lease_cannot_write(job_model):
    def expire_lease_and_rerun(job):
        assert requeue_expired_jobs() == set()
        job_model.objects.update(lease_until=timezone.now() - timedelta(seconds=1))
        assert requeue_expired_jobs() == {"batch"}
        tasks.run_queued_jobs("batch")

    job = job_model.objects.create()
    job.after_step = expire_lease_and_rerun
    job.claim_and_run()
    assert job.state == "done"
    assert job.attempt == 2
    assert [number for _, number in job_model.progress_log] == [1, 2, 3]


def test_unexpected_error_stores_its_type_and_logs_a_traceback(job_model, caplog):
    job = job_model.objects.create()
    job.after_step = lambda job: {}["arm"]
    job.claim_and_run()
    assert job.state == "failed"
    assert job.error == "KeyError: 'arm'"
    assert "Traceback" in caplog.text


def test_job_fails_after_max_worker_failures(job_model):
    job = job_model.objects.create()
    for _ in range(Job.MAX_WORKER_FAILURES + 1):
        assert job_model.objects.filter(state="queued").update(state="running", lease_until=job.created)
        requeue_expired_jobs()
    assert job_model.objects.get().state == "failed"


def test_embedded_broker_is_fifo_and_skips_empty_file(tmp_path):
    with Connection(transport=Transport, transport_options={"folder": str(tmp_path)}) as broker:
        queue = broker.SimpleQueue("live")
        for number in range(20):
            queue.put(number)
        (tmp_path / "live" / "0-truncated").touch()
        assert [queue.get_nowait().payload for _ in range(20)] == list(range(20))


def test_lease_is_clamped_after_the_clock_is_set_back(job_model):
    job_model.objects.create(state="running", lease_until=timezone.now() + timedelta(hours=1))
    requeue_expired_jobs()
    assert job_model.objects.get().lease_until <= timezone.now() + timedelta(seconds=20)
