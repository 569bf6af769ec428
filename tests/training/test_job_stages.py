"""Stages, starts, opponents and self-play as jobs on the site."""

import pytest
from django.urls import reverse

from parlour.agents.models import Agent
from parlour_training.jobs.models import TrainingJob
from parlour_training.jobs.performance import summarize_performance
from parlour_training.jobs.snapshot_tables import SnapshotTables
from parlour_training.lineage import compute_weights_digest
from parlour_training.recipe import InvalidRecipeError, find_recipe
from tests.training.helpers import SHORT_GAME

pytestmark = pytest.mark.django_db


@pytest.fixture
def create_job(small, settings, tmp_path):
    settings.MEDIA_ROOT = tmp_path / "storage"

    def create_small_job(changes, name="avalon-reading-cpu"):
        return TrainingJob.objects.create_from_recipe(*find_recipe(name), small | changes, [0])[0]

    return create_small_job


def get_page_text(client, url, **query):
    return " ".join(client.get(url, query).text.split())


def test_self_play_job_publishes_each_stage_and_side_and_shows_its_groups(admin_client, create_job):
    changes = SHORT_GAME | {"task": SHORT_GAME["task"] | {"self_play": "separate"}, "grpo.steps": 1}
    job = create_job(changes | {"supervised": {"steps": 1, "deals": 1}}, "avalon-outcome-cpu")
    job.claim_and_run()

    assert job.error == ""
    checkpoint, second_side = job.checkpoint, job.recipe.task.sides[1]
    assert [agent.name for agent in checkpoint.extra_agents.values()] == [f"{job}-sft", f"{job}-{second_side}"]
    assert f"base={job}-sft&amp;agent={job}" in get_page_text(admin_client, checkpoint.get_absolute_url())
    job_page = get_page_text(admin_client, job.get_absolute_url())
    for text in "Cross-play", "Against step 2", "against random", "selected", "GRPO: rollouts", "GB of memory":
        assert text in job_page
    group_page = get_page_text(admin_client, reverse("training-group", args=[job.pk]), step="999")
    assert "Step 2 of" in group_page
    assert group_page.count("<article") == 4
    assert group_page.count(">advantage") == 8


def test_job_starts_from_a_checkpoint_and_meets_agents_by_name(create_job, settings):
    first = create_job({"grpo.steps": 1, "grpo.entropy": 0.1, "snapshots": {"count": 1, "deals": 2}})
    first.claim_and_run()
    second = create_job({"start": str(first).upper(), "grpo.steps": 1})
    second.claim_and_run()

    assert second.error == ""
    base = second.checkpoint.comparison_agent
    assert compute_weights_digest(settings.MEDIA_ROOT / base.spec.adapter) == first.checkpoint.lineage["sha256"]
    assert second.checkpoint.result["before"] == first.checkpoint.result["after"]
    third = create_job({"start": f"{first}:grpo-snapshot-1", "task.opponents": ["base", str(first)]})
    assert (settings.MEDIA_ROOT / third.recipe.start).is_dir()
    assert [opponent.agent for opponent in third.recipe.task.opponents] == ["base", first.checkpoint.agent.settings]
    for changes, message in [
        ({"start": f"{first}:grpo-snapshot-9"}, "It has: grpo-snapshot-0, grpo-snapshot-1"),
        ({"start": "strong"}, "There is no checkpoint or directory 'strong'"),
        ({"start": str(settings.MEDIA_ROOT)}, "is not a checkpoint"),
        ({"start": str(first), "agent.model": "lab/other"}, "but agent.model is lab/other"),
    ]:
        with pytest.raises(InvalidRecipeError, match=message):
            create_job(changes)


def test_deleting_a_job_deletes_its_snapshots(create_job, settings):
    job = create_job({"snapshots": {"count": 4, "deals": 2}})
    job.on_step = lambda number: number == 1 and job.cancel()
    job.claim_and_run()
    assert job.list_adapter_directories()
    job.delete_with_files()
    assert list((settings.MEDIA_ROOT / "checkpoints").iterdir()) == []
    assert not Agent.objects.filter(name__startswith=job.name).exists()


def test_performance_is_totalled_by_stage():
    rows = [{"evaluation_seconds": 4}, {"data_seconds": 1, "update_seconds": 5, "computed_tokens": 100}]
    rows += [{"rollout_seconds": 4, "sampled_tokens": 20, "update_seconds": 1, "computed_tokens": 50}] * 2
    stages = summarize_performance(rows).stages
    assert [stage.fraction for stage in stages] == [0.05, 0.25, 0.4, 0.1, 0.2]
    assert [stage.tokens_per_second for stage in stages] == [None, 20, 5, 50, None]


def test_cross_play_rows_are_the_trained_seats(recipe):
    cells = [{"row": row, "column": column, "mean": row / 10 - column / 100} for row in (0, 5) for column in (0, 5)]
    records = [
        {"name": "a", "step": 0, "strength": {}, "cross_play": cells[:1]},
        {"name": "b", "step": 5, "strength": {}, "cross_play": cells[1:]},
    ]
    matrix = SnapshotTables(recipe(), [{"snapshots": records}]).build_matrix()
    assert [[cell["mean"] for cell in row] for row in matrix.values()] == [[0, -0.05], [0.5, 0.45]]


@pytest.mark.parametrize(("name", "is_outside_task"), [("avalon-reading-cpu", True), ("avalon-approval-cpu", False)])
def test_job_reports_its_speech_whether_or_not_it_trains_on_it(admin_client, create_job, name, is_outside_task):
    changes = {"grpo.steps": 1, "grpo.groups": 1, "grpo.group_size": 2, "agent.max_tokens": 20, "evaluation.deals": 2}
    job = create_job(changes | {"evaluation.speech_samples": 2}, name)
    job.claim_and_run()
    speech = job.checkpoint.result["speech"]
    assert speech["messages"] == 2
    assert ("outside_task" in speech) == is_outside_task
    for page_object in job, job.checkpoint:
        page = get_page_text(admin_client, page_object.get_absolute_url())
        assert "Looping" in page
        assert ("never speaks in its task" in page) == is_outside_task
