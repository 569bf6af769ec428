"""The page that compares the jobs of a sweep."""

from collections.abc import Sequence
from statistics import fmean

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_list_or_404, redirect, render
from django.views.decorators.http import require_POST

from parlour.accounts.access import admin_required, researcher_required
from parlour.core.charts import COLOURS, Series
from parlour_games.rewards import get_reward_title
from parlour_training.jobs.metric_charts import DIAGNOSTICS, Chart, MetricHistory, render_line_charts
from parlour_training.jobs.models import TrainingJob
from parlour_training.jobs.sweeps import ESTIMATE_KEYS, Combination, group_by_combination, rank_combinations
from parlour_training.model_card import format_estimate
from parlour_training.sweeps import format_setting, format_settings

MAX_LEGEND_LENGTH = 60


def average_series(name: str, runs: Sequence[Series]) -> Series:
    """Return the mean of `runs` at each step that all of them have."""
    points = [dict(zip(series.xs, series.values, strict=True)) for series in runs]
    steps = [step for step in points[0] if all(run.get(step) is not None for run in points)] if points else []
    return Series(name, [fmean(run[step] or 0 for run in points) for step in steps], steps)


def build_sweep_charts(combinations: Sequence[Combination]) -> list[Chart]:
    """Return curves with one line per combination: the mean of its finished jobs or, if it has none, its first job."""
    lines: dict[str, list[Series]] = {}
    shares_metric = len({combination.metric for combination in combinations}) == 1
    for combination in combinations:
        histories = [MetricHistory(job) for job in combination.finished_jobs or combination.jobs[:1]]
        short_settings = {key.rpartition(".")[2]: value for key, value in combination.settings.items()}
        name = format_settings(short_settings)[-MAX_LEGEND_LENGTH:]
        if shares_metric:
            lines.setdefault(f"{get_reward_title(combination.metric)}, held out", []).append(
                average_series(name, [history.build_held_out_series(name) for history in histories])
            )
        for key, title in ({"reward": "Reward", "imitation_loss": "Supervised loss"} | DIAGNOSTICS).items():
            lines.setdefault(title, []).append(
                average_series(name, [history.build_series(key, name) for history in histories])
            )
    return render_line_charts(lines)


@researcher_required
def show_sweep(request: HttpRequest, sweep: int) -> HttpResponse:
    """Render a sweep's page. An htmx poll gets 204 if no job has progressed."""
    jobs = get_list_or_404(TrainingJob.objects.select_related("checkpoint").defer("text").order_by("id"), sweep=sweep)
    active_count = sum(job.active for job in jobs)
    progress_key = f"{sum(job.done for job in jobs)}-{active_count}"
    if request.GET.get("seen") == progress_key:
        return HttpResponse(status=204)
    combinations = group_by_combination(jobs)
    ranked = rank_combinations(combinations)
    plotted = (ranked + [item for item in combinations if item not in ranked])[: len(COLOURS)]
    rows = []
    for combination in combinations:
        estimates = combination.compute_estimates()
        texts = [format_estimate(estimates[key]) if key in estimates else "– " for key in ESTIMATE_KEYS]
        rows.append(
            {
                "settings": list(map(format_setting, combination.settings.values())),
                "jobs": combination.jobs,
                "metric": get_reward_title(combination.metric),
                "estimates": [text.split(" ", 1) for text in texts],
                "is_best": len(ranked) > 1 and combination is ranked[0],
            }
        )
    context = {
        "sweep": sweep,
        "jobs": jobs,
        "active_count": active_count,
        "finished_count": sum(len(combination.finished_jobs) for combination in combinations),
        "seen": progress_key,
        "keys": list(combinations[0].settings),
        "metrics": list(dict.fromkeys(row["metric"] for row in rows)),
        "rows": rows,
        "has_best": len(ranked) > 1,
        "plotted_count": len(plotted),
        "charts": build_sweep_charts([combination for combination in combinations if combination in plotted]),
    }
    return render(request, "training/sweep.html", context)


@admin_required
@require_POST
def control_sweep(request: HttpRequest, sweep: int, action: str) -> HttpResponse:
    for job in get_list_or_404(TrainingJob.objects.order_by("id"), sweep=sweep):
        {"cancel": job.cancel, "resume": job.resume}[action]()
    return redirect("training-sweep", sweep)
