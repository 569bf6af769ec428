"""Views for training jobs and checkpoints."""

import json

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import FileResponse, Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from parlour.accounts.access import admin_required, researcher_required
from parlour_evaluation.reports.tables import F1_NOTE
from parlour_games import rewards
from parlour_games.agents import ConfigurationError
from parlour_games.engine import InvalidInputError, format_list
from parlour_games.engine.events import format_side_name
from parlour_games.provenance import describe_provenance
from parlour_games.registry import get_game
from parlour_training.evaluation import PER_ROUND_SCORES
from parlour_training.jobs import metric_charts
from parlour_training.jobs.agent_names import format_opponent_name
from parlour_training.jobs.downloads import build_zip_response
from parlour_training.jobs.forms import JobForm
from parlour_training.jobs.models import Checkpoint, TrainingJob
from parlour_training.jobs.performance import summarize_performance
from parlour_training.jobs.snapshot_tables import SnapshotTables
from parlour_training.jobs.sweeps import create_jobs
from parlour_training.model_card import build_score_table, describe_stages, format_estimate
from parlour_training.opponent_specs import get_opponent_names, list_opponents
from parlour_training.recipe import InvalidRecipeError, find_recipe, list_builtin_recipes, parse_recipe

DEFAULT_RECIPE = "avalon-reading-cpu"
MAX_COMPARED = 8
JOB_QUERYSET = TrainingJob.objects.select_related("checkpoint__agent", "checkpoint__base")


@researcher_required
def list_jobs(request: HttpRequest) -> HttpResponse:
    page = Paginator(JOB_QUERYSET.defer("text"), 50).get_page(request.GET.get("page"))
    return render(request, "training/jobs.html", {"page": page, "polling": any(job.active for job in page)})


@admin_required
def create_job(request: HttpRequest) -> HttpResponse:
    name = request.GET.get("recipe", DEFAULT_RECIPE)
    if name not in list_builtin_recipes():
        raise Http404
    text = find_recipe(name)[1]
    form = JobForm(request.POST or None, initial={"name": name, "recipe": text})
    if form.is_valid():
        data = form.cleaned_data
        try:
            job_fields = {"priority": data["priority"], "owner": request.user}
            jobs = create_jobs(data["name"], data["recipe"], form.get_recipe_overrides(), data["seeds"], **job_fields)
        except InvalidInputError as error:
            for line in str(error).splitlines():
                form.add_error("recipe" if isinstance(error, InvalidRecipeError) else None, line)
        else:
            for job in jobs:
                job.enqueue()
            return redirect(jobs[0]) if len(jobs) == 1 else redirect("training-sweep", jobs[0].sweep)
    context = {"form": form, "chosen": name, "recipes": list(list_builtin_recipes()), "about": parse_recipe(text).about}
    return render(request, "training/new.html", context)


@researcher_required
def show_job(request: HttpRequest, pk: int) -> HttpResponse:
    """Render a job's page. An htmx poll gets the progress fragment if there are new steps, and otherwise 204."""
    job = get_object_or_404(JOB_QUERYSET.all(), pk=pk)
    progress_key = f"{job.done}-{job.steps.count()}"
    is_polling = "seen" in request.GET
    if is_polling and request.GET.get("state") != job.state:
        return HttpResponse(status=204, headers={"HX-Refresh": "true"})
    if is_polling and request.GET["seen"] == progress_key:
        return HttpResponse(status=204)
    history = metric_charts.MetricHistory(job)
    context = {
        "job": job,
        "seen": progress_key,
        "history": history,
        "performance": summarize_performance(history.rows),
        "snapshots": SnapshotTables(job.recipe, history.rows),
        "has_groups": job.steps.filter(group__isnull=False).exists(),
        "metric": rewards.get_reward_title(job.recipe.metric),
        "f1_note": F1_NOTE,
        "latest": history.held_out[max(history.held_out)] if history.held_out else None,
        "examples": job.steps.exclude(example=None).values_list("number", "example__code"),
        "settings": json.dumps(job.recipe.dump_public_settings(), indent=2),
    }
    return render(request, "training/progress.html" if is_polling else "training/job.html", context)


@researcher_required
def show_group(request: HttpRequest, pk: int) -> HttpResponse:
    """Render the group of the query's `step`, or of the nearest step that has one. The default is the latest."""
    job = get_object_or_404(TrainingJob.objects.defer("text"), pk=pk)
    step_numbers = list(job.steps.filter(group__isnull=False).values_list("number", flat=True))
    if not step_numbers:
        raise Http404
    query = request.GET.get("step", "")
    requested_number = int(query) if query.isdecimal() and len(query) < 10 else step_numbers[-1]
    index = min(range(len(step_numbers)), key=lambda index: abs(step_numbers[index] - requested_number))
    step = job.steps.get(number=step_numbers[index])
    context = {
        "job": job,
        "step": step,
        "step_numbers": step_numbers,
        "previous": step_numbers[index - 1] if index else None,
        "next": step_numbers[index + 1] if index + 1 < len(step_numbers) else None,
        "opponent": format_opponent_name(step.group["opponent"]) if step.group else "",
        "titles": {name: rewards.get_reward_title(name) for name in job.recipe.scores},
    }
    return render(request, "training/group.html", context)


@admin_required
@require_POST
def control_job(request: HttpRequest, pk: int, action: str) -> HttpResponse:
    job = get_object_or_404(TrainingJob, pk=pk)
    {"cancel": job.cancel, "resume": job.resume}[action]()
    return redirect(job)


@admin_required
@require_POST
def delete_job(request: HttpRequest, pk: int) -> HttpResponse:
    job = get_object_or_404(TrainingJob, pk=pk)
    try:
        job.delete_with_files()
    except InvalidInputError as error:
        messages.error(request, str(error))
        return redirect(job)
    messages.success(request, f"Deleted the job {job}.")
    return redirect("training")


@researcher_required
def compare_jobs(request: HttpRequest) -> HttpResponse:
    ids = [pk for pk in request.GET.getlist("job") if pk.isdecimal() and len(pk) < 10]
    jobs = JOB_QUERYSET.filter(pk__in=ids[: MAX_COMPARED + 1]).order_by("id")
    if not 2 <= len(jobs) <= MAX_COMPARED:
        messages.error(request, f"Tick from 2 to {MAX_COMPARED} jobs to compare.")
        return redirect("training")
    histories = [metric_charts.MetricHistory(job) for job in jobs]
    pooled_gain = metric_charts.pool_seed_results(histories)
    pooled_grpo_gain = metric_charts.pool_seed_results(histories, "grpo_gain")
    context = {
        "histories": histories,
        "charts": metric_charts.build_comparison_charts(histories),
        "seeds": pooled_gain,
        "gain": pooled_gain and format_estimate(pooled_gain),
        "grpo_gain": pooled_grpo_gain and format_estimate(pooled_grpo_gain),
    }
    return render(request, "training/compare.html", context)


@researcher_required
def show_checkpoint(request: HttpRequest, pk: int) -> HttpResponse:
    checkpoint = get_object_or_404(Checkpoint.objects.select_related("job", "agent", "base"), pk=pk)
    lineage = checkpoint.lineage
    columns, texts = build_score_table(lineage)
    cells = {name: [text.split(" ", 1) for text in row] for name, row in texts.items()}
    titles = {
        name: rewards.get_reward_title(name)
        for name in [lineage["metric"], *rewards.REWARDS, *lineage["recipe"]["reward"]]
    }
    for prefix, score in PER_ROUND_SCORES.items():
        titles |= {
            key: f"{score}, {metric_charts.format_metric_label(key).lower()}"
            for key in metric_charts.find_keys_with_prefix([cells], prefix)
        }
    titles |= {
        key: f"{titles[lineage['metric']]}, {format_side_name(key.removeprefix('side.'))}"
        for key in metric_charts.find_keys_with_prefix([cells], "side.")
    }
    rows = [
        (titles[name], lineage["held_out"][name]["after"]["deals"], list(zip(columns, cells[name], strict=False)))
        for name in titles
        if name in cells
    ]
    software = describe_provenance(lineage["provenance"]) if "provenance" in lineage else ""
    context = {"checkpoint": checkpoint, "software": software, "columns": columns, "rows": rows, "f1_note": F1_NOTE}
    opponents = get_opponent_names(list_opponents(checkpoint.job.recipe.task.opponents))
    context |= {"stages": describe_stages(lineage), "opponents": format_list(map(format_opponent_name, opponents))}
    return render(request, "training/checkpoint.html", context | {"game": get_game(lineage["recipe"]["task"]["game"])})


@researcher_required
def download_checkpoint(request: HttpRequest, pk: int) -> HttpResponse | FileResponse:
    checkpoint = get_object_or_404(Checkpoint, pk=pk)
    try:
        return build_zip_response(checkpoint)
    except ConfigurationError as error:
        messages.error(request, str(error))
        return redirect(checkpoint)
