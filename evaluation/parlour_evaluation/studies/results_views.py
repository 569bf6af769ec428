"""Researcher views of a study's results and downloads."""

import json
from collections.abc import Callable

from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.utils.http import content_disposition_header

from parlour_evaluation.stats import formatting, tables
from parlour_evaluation.stats.csv_output import format_csv
from parlour_evaluation.stats.ratings import Json
from parlour_evaluation.studies import exports, training_export
from parlour_evaluation.studies.figures import list_figures
from parlour_evaluation.studies.methods import render_methods_text
from parlour_evaluation.studies.models import Study
from parlour_evaluation.studies.progress import summarize_progress
from parlour_evaluation.studies.result_data import StudyData
from parlour_evaluation.studies.results import analyze_study_data
from parlour_evaluation.studies.views import with_study
from parlour_games.provenance import describe_mixed_components

CONTENT_TYPES = {
    "csv": "text/csv",
    "json": "application/json",
    "svg": "image/svg+xml",
    "tex": "application/x-tex",
    "zip": "application/zip",
}


def list_headline_counts(results: Json) -> list[tuple[str, int]]:
    if "participants" in results:
        titles = formatting.get_arm_titles(results)
        counts = [(f"With {titles[arm]}", count) for arm, count in results["participants"].items()]
        return [*counts, ("Gave a rating", results["ratings"])]
    if "strengths" in results:
        return [("Comparisons", results["ratings"]), ("Raters", results["raters"]), ("Deals", results["pairs"])]
    pair_titles = ("Complete pairs", "Half-rated pairs")
    if len(results["arms"]) > 2:
        pair_titles = ("Deals with two or more games rated", "Deals with one")
    totals = [results[key] for key in ("ratings", "raters", "pairs", "half_rated_pairs")]
    return list(zip(("Ratings", "Raters", *pair_titles), totals, strict=True))


def build_results_context(results: Json, get_figure_url: Callable[[str, str], str]) -> Json:
    """Return the context of `studies/result_sections.html`. `get_figure_url` takes a figure's file name and SVG."""
    primary_table, *other_tables = tables.build_main_tables(results)
    return {
        "analysis": results,
        "counts": list_headline_counts(results),
        "skipped": formatting.describe_skipped_answers(results),
        "primary_table": primary_table,
        "other_tables": other_tables,
        "figures": [
            {"name": name, "figure": figure, "svg": (svg := figure.render(results)), "url": get_figure_url(name, svg)}
            for name, figure in list_figures(results).items()
        ],
        "guesses": results.get("guesses"),
        "chance": 1 / len(results["arms"]),
    }


@with_study
def show_results(request: HttpRequest, study: Study) -> HttpResponse:
    data, without = StudyData(study), request.GET.getlist("without")
    results = analyze_study_data(data, without)
    context = build_results_context(
        results, lambda name, svg: reverse("study-file", args=[study.pk, name], query=request.GET)
    )
    if study.is_interactive and study.has_models:
        context["other_tables"].append(tables.build_substitutes_table(results, study.arm_role))
    context |= {
        "study": study,
        "scales": data.plan.scales,
        "pooling_warnings": describe_mixed_components(exports.summarize_study_provenance(study)),
        "methods": render_methods_text(data, results),
        "models": [
            model | {"tables": tables.build_model_tables(model, index)}
            for index, model in enumerate(results.get("model_raters", ()))
        ],
    }
    return render(request, "studies/results.html", context)


@with_study
def download_study_file(request: HttpRequest, study: Study, name: str) -> HttpResponse:
    if name != "raters.csv" and study.state != Study.State.CLOSED:
        raise PermissionDenied("Results stay hidden until the study is closed.")
    content = build_study_file(request, study, name)
    disposition = content_disposition_header(True, f"study-{study.pk}-{name}")
    return HttpResponse(content, CONTENT_TYPES[name.rpartition(".")[2]], headers={"Content-Disposition": disposition})


def build_study_file(request: HttpRequest, study: Study, name: str) -> str | bytes:
    """Return the content of the download `name`. Raise Http404 if `study` has no such file."""
    match name:
        case "raters.csv":
            return format_rater_roster(request, study)
        case "archive.zip":
            return exports.build_archive(study, request.GET.get("comments") == "1")
        case "preferences.zip":
            files = training_export.format_preference_files(StudyData(study), request.GET.get("scale", ""))
            return exports.build_zip((file_name, "".join(lines)) for file_name, lines in files.items())
        case "judge.json":
            run = training_export.find_model_rater(study, request.GET.get("rater", ""))
            judge = training_export.export_judge(run)
            if not request.user.is_superuser:
                judge["agent"] = run.agent_version.public_config
            return json.dumps(judge, indent=1)
    results = analyze_study_data(StudyData(study), request.GET.getlist("without"))
    if name == "table.tex":
        return exports.render_latex_table(results)
    if figure := list_figures(results).get(name):
        return figure.render(results)
    raise Http404


def format_rater_roster(request: HttpRequest, study: Study) -> str:
    """Return a CSV of raters' links and Prolific ids, for invitations and payment. It contains no scores."""
    columns = ("name", "link", "stage", "ratings", "median_seconds", "checks", "failed_checks", "excluded", "payment")
    rows = [
        row | {"link": row["link"] and request.build_absolute_uri(row["link"])}
        for row in summarize_progress(study)["raters"]
    ]
    return format_csv(columns, ([row[column] for column in columns] for row in rows))
