"""Training through the site's pages, API and command, with the worker's task run in this process."""

import io
import json
import re
import shutil
import zipfile
from html import unescape
from pathlib import Path

import numpy as np
import pytest
import torch
from django.core.management import CommandError, call_command
from django.urls import reverse
from filelock import FileLock

from parlour.agents.models import Agent
from parlour.core.charts import COLOURS
from parlour.matches.models import Match
from parlour.work.errors import JobInterruptedError
from parlour.work.recovery import requeue_expired_jobs
from parlour.work.tasks import run_queued_jobs
from parlour_evaluation.reports.cards import rescore_stale_matches
from parlour_evaluation.reports.models import Duel
from parlour_games.rewards import REWARDS, Episode
from parlour_training.jobs import metric_charts
from parlour_training.jobs.models import Checkpoint, Step, TrainingJob
from parlour_training.jobs.runner import acquire_gpu, make_site_policy, save_progress
from parlour_training.recipe import find_recipe
from parlour_training.trainer import StepReport

pytestmark = pytest.mark.django_db
RECIPE_NAME, RECIPE_TEXT = find_recipe("avalon-reading-cpu")
JOBS_URL = "/api/v1/training/jobs/"


@pytest.fixture(autouse=True)
def temporary_storage(settings, tmp_path):
    settings.MEDIA_ROOT = tmp_path / "storage"


@pytest.fixture
def create_job(small):
    return lambda seed=0, **fields: TrainingJob.objects.create_from_recipe(
        RECIPE_NAME, RECIPE_TEXT, small, [seed], **fields
    )[0]


def run_command(*args):
    call_command(*args, "--json", stdout=(out := io.StringIO()))
    return json.loads(out.getvalue())


def test_form_queues_one_job_per_seed_and_each_creates_an_agent(admin_client, tiny):
    form = {"name": "first", "recipe": RECIPE_TEXT.replace("\n", "\r\n"), "seeds": "3, 4", "priority": 0, "model": tiny}
    form |= {"steps": 2, "deals": 4, "opponents": Agent.objects.get_by_name("naive").pk}
    assert admin_client.post("/training/new/", form).status_code == 302
    run_queued_jobs("train")

    jobs = list(TrainingJob.objects.order_by("id"))
    assert [(job.seed, job.state, job.done, job.error) for job in jobs] == [(3, "done", 2, ""), (4, "done", 2, "")]
    assert jobs[0].recipe.task.opponents.model == "naive"
    checkpoint = jobs[0].checkpoint
    assert checkpoint.agent.spec.copy_with_changes(adapter="") == checkpoint.base.spec
    assert checkpoint.base.spec == jobs[0].recipe.agent.copy_with_changes(speech_temperature=1)
    page = admin_client.get(jobs[0].get_absolute_url()).text
    assert all(
        title in page for title in ("Reading F1, held out", "Entropy", "KL from the reference", "Sample rollouts")
    )
    example = jobs[0].steps.get(number=1).example
    assert example.visibility == Match.Visibility.STAFF
    assert admin_client.get(example.get_absolute_url()).status_code == 200
    assert "Over 2 seeds" in admin_client.get("/training/compare/", {"job": [job.pk for job in jobs]}).text
    page = " ".join(admin_client.get(checkpoint.get_absolute_url()).text.split())
    assert "Reading F1" in page
    assert "decision only: probe" in page
    assert 'name="alone"' in page
    assert "size=5" in page
    assert "side=good" in page
    assert "as Servant, against naive" in page
    assert len({path.stat().st_mode for path in checkpoint.directory.iterdir()}) == 1
    admin_client.post("/play/", {"game": "avalon", "agent": str(checkpoint), "alone": ""})
    seated = Match.objects.latest("id").seats.exclude(agent=None).values_list("agent__name", flat=True)
    assert sorted(seated) == [str(checkpoint), "strong", "strong", "strong"]
    download = admin_client.get(reverse("download-checkpoint", args=[checkpoint.pk]))
    names = {Path(name).name for name in zipfile.ZipFile(io.BytesIO(download.getvalue())).namelist()}
    assert names == {"README.md", "adapter_config.json", "adapter_model.safetensors", "parlour.json"}


@pytest.mark.parametrize(
    ("invalid_data", "message"),
    [
        ({"recipe": RECIPE_TEXT.replace("group_size", "groupsize")}, "Did you mean group_size?"),
        ({"recipe": find_recipe("avalon-reading-imported-cpu")[1]}, "There is no collection"),
        ({"seeds": "1, 1"}, "different seeds"),
        ({"seeds": "9" * 30}, "different seeds"),
        ({"seeds": "-1"}, "whole numbers"),
    ],
)
def test_invalid_form_queues_nothing_and_keeps_its_input(admin_client, invalid_data, message):
    page = admin_client.post(
        "/training/new/", {"name": "kept", "recipe": RECIPE_TEXT, "seeds": "0", "priority": 0} | invalid_data
    )
    assert message in page.text.partition("Edit the recipe")[0]
    assert 'value="kept"' in page.text
    assert not TrainingJob.objects.exists()


def test_train_command_creates_an_agent_that_plays_after_storage_is_moved(small, settings, tmp_path):
    result = run_command("train", RECIPE_NAME, "--seed", "5", *(f"--set={key}={value}" for key, value in small.items()))
    assert result["metric"] == "f1"
    assert result["chance"] == 0.5
    assert result["seed"] == 5
    assert 0 <= result["before"] <= 1
    assert 0 <= result["after"] <= 1
    assert [path.name for path in (settings.MEDIA_ROOT / "runs").iterdir()] == []
    settings.MEDIA_ROOT = Path(shutil.move(settings.MEDIA_ROOT, tmp_path / "moved"))
    played = run_command("play", "avalon", "--set", "discussion=none", "--agent", f"good={result['checkpoint']}")
    assert played["valid_rate"] == 1
    with pytest.raises(CommandError, match="cannot be loaded"):
        run_command("train", RECIPE_NAME, "--set=agent.model=/no/such/model")


def test_training_runs_on_a_stored_collection(small):
    run_command("play", "avalon", "--games", "6", "--agent", "all=naive", "--collection", "avalon")
    result = run_command(
        "train", "avalon-reading-imported-cpu", *(f"--set={key}={value}" for key, value in small.items())
    )
    assert result["metric"] == "alignment"
    assert result["deals"] == 2


def test_cancelled_job_resumes_to_the_same_weights(admin_client, create_job):
    uninterrupted, job = create_job(), create_job()
    uninterrupted.claim_and_run()
    job.on_step = lambda number: number == 3 and admin_client.post(reverse("cancel-training", args=[job.pk]))
    job.claim_and_run()
    assert job.state == "cancelled"
    assert job.done == 3
    assert Checkpoint.objects.count() == 1

    admin_client.post(reverse("resume-training", args=[job.pk]))
    run_queued_jobs("train")

    assert list(job.steps.values_list("number", flat=True)) == [0, 1, 2, 3, 4]
    assert len({checkpoint.lineage["sha256"] for checkpoint in Checkpoint.objects.all()}) == 1
    assert Checkpoint.objects.count() == 2
    assert Match.objects.count() == 8


def test_job_fails_after_repeated_worker_crashes_at_one_step(small, monkeypatch):
    class WorkerKilled(BaseException):
        pass

    def evaluate_held_out(trainer, phase):
        if phase == "after":
            raise WorkerKilled
        return {}

    monkeypatch.setattr("parlour_training.trainer.Trainer.evaluate_held_out", evaluate_held_out)
    (job,) = TrainingJob.objects.create_from_recipe(RECIPE_NAME, RECIPE_TEXT, small | {"machine.save_every": 10}, [0])
    for _ in range(job.MAX_WORKER_FAILURES + 1):
        with pytest.raises(WorkerKilled):
            run_queued_jobs("train")
        job.as_queryset().update(lease_until=job.created)
        requeue_expired_jobs()
    job.refresh_from_db()
    assert job.state == "failed"
    assert job.done == 3
    assert "lack of memory" in job.error


def trigger_allocation_error():
    with pytest.raises(RuntimeError) as caught:
        torch.empty(2**60, dtype=torch.uint8)
    return caught.value


@pytest.mark.parametrize(
    ("target", "error", "message"),
    [
        ("parlour_training.checkpoints.render_model_card", OSError(28, "No space left on device"), "No space left"),
        (
            "parlour_training.learner.Learner.step_optimiser",
            torch.OutOfMemoryError("CUDA"),
            "ran out of memory. Set machine",
        ),
        (
            "parlour_training.learner.Learner.step_optimiser",
            trigger_allocation_error(),
            "ran out of memory. Set machine",
        ),
    ],
)
def test_disk_or_memory_error_fails_the_job_without_a_checkpoint(create_job, monkeypatch, target, error, message):
    def fail(*args):
        raise error

    job = create_job()
    with monkeypatch.context() as patch:
        patch.setattr(target, fail)
        job.claim_and_run()
    assert job.state == "failed"
    assert message in job.error
    assert not Agent.objects.filter(name=str(job)).exists()
    job.resume()
    run_queued_jobs("train")
    assert Checkpoint.objects.get().directory.is_dir()


def test_job_with_a_custom_reward_resumes_and_renders_after_its_removal(admin_client, small, monkeypatch):
    changes = small | {"reward.own": 1, "evaluation.metric": "own"}
    with monkeypatch.context() as patch:
        patch.setitem(REWARDS, "own", REWARDS["f1"]._replace(title="My own", score=lambda episode: np.mean([0, 1])))
        done, waiting = TrainingJob.objects.create_from_recipe(RECIPE_NAME, RECIPE_TEXT, changes, [0, 1])
        done.on_step = lambda number: number == 3 and done.cancel()
        done.claim_and_run()
        done.resume()
        TrainingJob.objects.get(pk=done.pk).claim_and_run()
        assert "My own, held out" in admin_client.get(done.get_absolute_url()).text

    run_queued_jobs("train")
    waiting.refresh_from_db()
    assert waiting.state == "failed"
    assert "There is no reward called 'own'" in waiting.error
    assert "own, held out" in admin_client.get(done.get_absolute_url()).text
    assert ">own</th>" in admin_client.get(Checkpoint.objects.get().get_absolute_url()).text
    for page in (JOBS_URL, waiting.get_absolute_url(), f"/training/compare/?job={done.pk}&job={waiting.pk}"):
        assert admin_client.get(page).status_code == 200


def test_checkpoint_name_collision_gets_a_suffix(create_job):
    job = create_job()
    Agent.objects.create(name=f"{job}-base", config={})
    job.claim_and_run()
    assert job.checkpoint.agent.name == f"{job}-1"
    assert job.checkpoint.base.name == f"{job}-1-base"


def test_gpu_is_locked_by_one_job_at_a_time(create_job, monkeypatch, tmp_path):
    device_indices, job = [], create_job()
    monkeypatch.setattr(
        "parlour_training.jobs.runner.create_gpu_locks", lambda: [FileLock(tmp_path / name) for name in "ab"]
    )
    monkeypatch.setattr(torch.cuda, "set_device", device_indices.append)
    # The third acquisition blocks, and its ownership check raises because the job is not running.
    with acquire_gpu(job), acquire_gpu(job), pytest.raises(JobInterruptedError), acquire_gpu(job):
        pass
    with acquire_gpu(job):
        assert device_indices == [0, 1, 0]


def test_job_page_shows_warnings_and_supports_polling(admin_client, create_job):
    job = create_job()
    job.as_queryset().update(state="running", done=30)
    Step.objects.bulk_create(
        Step(job=job, number=n, metrics={"reward": n, "entropy": 1 / n**2, "flat_groups": 1, "sampler_gap": 0})
        for n in range(1, 31)
    )
    job.refresh_from_db()
    assert metric_charts.MetricHistory(job).compute_reward_gain() == {"early": 8, "late": 23, "gain": 15}

    def poll_job_page(seen, state="running"):
        return admin_client.get(job.get_absolute_url(), {"seen": seen, "state": state})

    assert "same reward" in poll_job_page("").text
    assert "Entropy has collapsed" in poll_job_page("").text
    assert poll_job_page("30-30").status_code == 204
    assert "HX-Refresh" in poll_job_page("30-30", "queued")


def test_job_page_charts_warm_start_loss_and_score_histograms(admin_client, create_job):
    job = create_job()
    job.as_queryset().update(state="running", done=3)
    base_metrics = {"reward": 0, "entropy": 1, "flat_groups": 0, "sampler_gap": 0}
    low, high = ({"spread": {"followed.2": counts}} for counts in ([3, 1] + [0] * 9, [0] * 10 + [4]))
    rows = [{"imitation_loss": 2}, base_metrics | low, base_metrics | high]
    Step.objects.bulk_create(Step(job=job, number=number, metrics=row) for number, row in enumerate(rows, 1))
    page = admin_client.get(job.get_absolute_url()).text
    assert "Imitation: loss per decision" in page
    assert "Follow rate of episodes, early and late" in page
    assert "First steps, Round 2: 3 of 4 episodes near 0<" in page
    assert "Last steps, Round 2: 4 of 4 episodes near 1<" in page


def test_only_runs_of_the_same_recipe_are_pooled(create_job, small):
    (other,) = TrainingJob.objects.create_from_recipe(*find_recipe("werewolf-joint-6-cpu"), small, [0])
    jobs = first, second, _ = create_job(0), create_job(1), other
    for job, row in zip(jobs, ({"round.1": 0.25}, {"round.1": 0.75}, {"round.1": 1, "win": 1}), strict=True):
        job.done, held_out = 2, {"held_out": {"mean": 0.5, "ci": None}}
        Step.objects.bulk_create(Step(job=job, number=n, metrics={"reward": 0} | held_out | row) for n in (1, 2))
    charts = dict(metric_charts.build_comparison_charts([metric_charts.MetricHistory(job) for job in jobs]))
    assert "Last steps, Round 1: 0.5<" in charts[f"Reading F1, early and late: {first}, {second}"]
    assert "Last steps, Round 1: 1<" in charts[f"Reading F1, early and late: {other}"]

    def get_line_colours(title):
        return re.findall(r'<polyline points="[^"]+" fill="none" stroke="(#\w+)"', charts[title])

    assert get_line_colours("Reading F1, held out") == list(COLOURS[:2])
    assert get_line_colours("Win rate, held out") == get_line_colours("Win rate") == [COLOURS[2]]


@pytest.mark.parametrize(("metric", "interval"), [("f1", [-1, 1]), ("margin", [-1.0745, 1.4745])])
def test_pooled_gain_interval_is_clamped_to_the_metric_range(create_job, monkeypatch, metric, interval):
    monkeypatch.setattr(Checkpoint, "result", property(lambda checkpoint: checkpoint.lineage))
    jobs = create_job(0), create_job(1)
    for job, gain in zip(jobs, (0.1, 0.3), strict=True):
        result = {"metric": metric, "before": 0.5, "after": 0.5 + gain, "gain": gain}
        job.checkpoint = Checkpoint(lineage=result | {"gain_ci": [gain - 0.1, gain + 0.1]})
    assert metric_charts.pool_seed_results([metric_charts.MetricHistory(job) for job in jobs])["ci"] == pytest.approx(
        interval, abs=1e-4
    )


def test_checkpoint_opponent_is_referenced_by_storage_path(admin_client, create_job, tiny, settings):
    first = create_job()
    first.claim_and_run()
    form = {"name": "again", "seeds": "0", "priority": 0, "model": tiny, "steps": 1, "deals": 2}
    admin_client.post(
        reverse("new-training-job"), form | {"recipe": first.text, "opponents": first.checkpoint.agent.pk}
    )
    second = TrainingJob.objects.get(name="again")
    assert second.recipe.task.opponents.adapter == first.adapter
    assert make_site_policy(second.recipe.task.opponents).backend.adapter == str(settings.MEDIA_ROOT / first.adapter)
    (third,) = TrainingJob.objects.create_from_recipe(
        RECIPE_NAME, RECIPE_TEXT, {"task.opponents": first.checkpoint.agent.config}, [0]
    )
    third.as_queryset().update(state="running")
    record = first.steps.get(number=1).example.load_record()
    save_progress(third, StepReport(1, {}, Episode(record, ("Alice",), [], {}, opponent=first.adapter)))
    labels = third.steps.get().example.seats.values_list("label", flat=True)
    assert list(labels) == [f"{third}, step 1", *[str(first.checkpoint)] * 4]


def test_checkpoint_links_use_its_task_settings_and_rollouts_are_unranked(admin_client, small, monkeypatch):
    changes = small | {"grpo.steps": 1, "grpo.groups": 1, "grpo.group_size": 2, "evaluation.deals": 2}
    (job,) = TrainingJob.objects.create_from_recipe(*find_recipe("werewolf-joint-6-cpu"), changes, [0])
    job.claim_and_run()
    rollout = job.steps.get(number=1).example
    assert rollout.winner
    assert rollout.duel.teams == "[]"
    Duel.objects.update(version=2, teams='[["as 0.1.0 stored it", "good", true]]')
    rescore_stale_matches(Match.objects.all())
    assert Duel.objects.get().teams == "[]"

    page = unescape(admin_client.get(job.checkpoint.get_absolute_url()).text)
    monkeypatch.delattr("parlour.core.storage.download_directory")  # No page may download the weights.
    for label in "Evaluate", "Open a study":
        url = re.search(rf'href="([^"]+)"\s*>\s*{label}', page)[1]
        form = admin_client.get(url).context["form"]
        assert 'value="6" selected' in str(form["players"])
        assert form["side"].value() == "good"
        data = {field.name: field.value() for field in form if field.value() not in (None, False)}
        data |= {"name": label}
        data |= {"base": ""} if "study" in label else {"start": admin_client.post(url, data).context["digest"]}
        assert admin_client.post(url, data).status_code == 302
    admin_client.post("/play/", dict(re.findall(r'name="(game|size|agent)" value="([^"]+)"', page)))
    assert Match.objects.latest("id").size == 6


@pytest.mark.parametrize(
    ("name", "size", "side"),
    [("werewolf-joint-6", 6, "good"), ("one-night-steering", 6, "wolves"), ("avalon-outcome", 5, None)],
)
def test_task_reports_its_size_and_side(recipe, name, size, side):
    task = recipe(f"{name}-cpu").task
    assert task.size == size
    assert task.side == side


def test_api_creates_cancels_resumes_and_reads_jobs(admin_client, small):
    def post_json(path, data=None):
        return admin_client.post(path, data or {}, content_type="application/json")

    assert (
        "Did you mean steps?"
        in post_json(JOBS_URL, {"name": RECIPE_NAME, "changes": {"grpo.step": 1}}).json()["detail"]
    )
    assert post_json(JOBS_URL, {"name": "pyproject"}).status_code == 404
    first, second = post_json(JOBS_URL, {"name": RECIPE_NAME, "changes": small, "seeds": [1, 2]}).json()
    assert post_json(f"{JOBS_URL}{second['id']}/cancel/").json()["state"] == "cancelled"
    run_queued_jobs("train")
    done = admin_client.get(f"{JOBS_URL}{first['id']}/").json()
    assert [step["number"] for step in admin_client.get(f"{JOBS_URL}{done['id']}/steps/").json()["results"]] == [
        *range(5)
    ]
    checkpoint = f"/api/v1/training/checkpoints/{done['checkpoint']}/"
    assert admin_client.get(checkpoint).json()["result"]["seed"] == 1
    assert admin_client.get(f"{checkpoint}download/").getvalue().startswith(b"PK")
    assert post_json(f"{JOBS_URL}{second['id']}/resume/").json()["state"] == "queued"
    assert admin_client.get(f"/api/v1/training/recipes/{RECIPE_NAME}/").json()["text"] == RECIPE_TEXT


def test_researchers_have_read_only_access_and_others_have_none(client, researcher, django_user_model):
    opponents = {"kind": "remote", "model": "m", "base_url": "http://127.0.0.1:9/private"}
    text = RECIPE_TEXT + '\nservers = ["http://127.0.0.1:9/private"]'
    (job,) = TrainingJob.objects.create_from_recipe(RECIPE_NAME, text, {"task.opponents": opponents}, [0])
    pages = [
        "/training/",
        job.get_absolute_url(),
        JOBS_URL,
        f"{JOBS_URL}{job.pk}/steps/",
        "/api/v1/training/checkpoints/",
    ]
    actions = [
        "/training/new/",
        JOBS_URL,
        *(
            f"{root}{job.pk}/{action_name}/"
            for root in (JOBS_URL, "/training/jobs/")
            for action_name in ("cancel", "resume")
        ),
    ]
    private = [*pages, "/training/compare/", "/training/checkpoints/1/", "/training/checkpoints/1/download/"]
    assert {client.get(page).status_code for page in private} <= {302, 401}
    client.force_login(django_user_model.objects.create_user("player"))
    assert {client.get(page).status_code for page in private} == {403}
    client.force_login(researcher)
    for page in pages:
        response = client.get(page)
        assert response.status_code == 200, page
        assert "/private" not in response.text, page
    assert {client.post(action).status_code for action in actions} == {403}
