"""The Celery task that runs queued jobs."""

from parlour.work.celery import app
from parlour.work.models import Job, get_job_models


@app.task
def run_queued_jobs(queue: str) -> None:
    """Run the queued jobs of `queue`, by descending priority and then oldest first."""
    while candidates := [
        job
        for job_model in get_job_models()
        if job_model.queue == queue
        for job in job_model._default_manager.filter(state=Job.State.QUEUED).order_by("-priority", "created")[:1]
    ]:
        min(candidates, key=lambda job: (-job.priority, job.created)).claim_and_run()
