"""Report and leaderboard pages. The query parameter `table` selects a table download or a statistic's source games."""

from typing import Any

from django.core.paginator import Paginator
from django.db.models import Count, QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils.http import urlencode

from parlour.accounts.access import researcher_required
from parlour.matches.access import get_listed_matches
from parlour.matches.models import Collection, Match
from parlour_evaluation.reports.base import (
    COMMON_OPTIONS,
    GeneratedReport,
    Report,
    ReportOptions,
    count_games_by_size,
    generate_report,
    list_games_present,
)
from parlour_evaluation.reports.registry import REPORTS
from parlour_evaluation.reports.rendering import build_download_response, build_report_context
from parlour_evaluation.reports.tables import Statistic
from parlour_games.engine import InvalidInputError
from parlour_games.registry import GAMES

COLLECTION_OPTIONS = {"fit_on": "Fit the reader on", "baseline": "Games without memory"}


def render_source_games(
    request: HttpRequest, generated_report: GeneratedReport, context: dict[str, Any]
) -> HttpResponse:
    """Render the source games of the cell that the query's `table`, `row` and `column` identify."""
    table, column = generated_report.get_table(request.GET["table"]), request.GET.get("column", "")
    row = next((row for row in table.rows if row.name == request.GET.get("row")), None)
    statistic = row.cells.get(column) if row else None
    if not isinstance(statistic, Statistic):
        raise InvalidInputError("The report has no such figure.")
    page = Paginator(list(statistic.games), 50).get_page(request.GET.get("page"))
    matches = Match.objects.defer("setup", "meta").in_bulk([int(pk) for pk, _ in page])
    if table.has_long_text:
        return redirect(matches[page[0][0]])
    games = [(matches[pk], None if value is None else float(value)) for pk, value in page]
    details = {"table": table, "row": row, "column": table.format_heading(column), "figure": statistic}
    return render(request, "reports/games.html", context | details | {"page": page, "games": games})


def render_report(
    request: HttpRequest, report: Report, matches: QuerySet[Match], template: str, **context: Any
) -> HttpResponse:
    available_games = list_games_present(matches)
    options = {name: request.GET[name] for name in (*COMMON_OPTIONS, *report.option_names) if request.GET.get(name)}
    options.setdefault("game", next((game.name for game in available_games if report.supports_game(game)), ""))
    game = GAMES.get(options["game"])
    sizes = count_games_by_size(matches, game) if game else {}
    if report.name == "leaderboard" and sizes:  # Ratings of different sizes are not comparable, so a page has one.
        options.setdefault("players", str(max(sizes, key=sizes.__getitem__)))
    context |= {"sizes": [str(size) for size in sizes], "players": options.get("players", "")}
    context |= {
        "report": report,
        "present": available_games,
        "game": game,
        "back": f"{request.path}?{urlencode(options)}",
    }
    if "table" in request.GET:
        try:
            generated_report = generate_report(report, matches, options)
            if "format" in request.GET:
                return build_download_response(generated_report, request.GET["table"], request.GET["format"])
            return render_source_games(request, generated_report, context)
        except InvalidInputError as error:
            raise Http404(str(error)) from None
    context |= build_report_context(report, matches, options, request.path)
    choices, result_data = (context["result"].choices, context["result"].data) if "result" in context else ({}, {})
    collections = Collection.objects.order_by("-id").values_list("name", flat=True)[:200]
    context["controls"] = [
        {
            "name": name,
            "label": COLLECTION_OPTIONS.get(name, name.capitalize()),
            "value": result_data.get(name) or options.get(name, ""),
            "choices": collections if name in COLLECTION_OPTIONS else choices.get(name, []),
            "blank": "" if name in result_data else "This collection" if name in COLLECTION_OPTIONS else "All",
            "numeric": ReportOptions.model_fields[name].annotation is int,
        }
        for name in report.option_names
    ]
    context["reports"] = [other for other in REPORTS.values() if game is None or other.supports_game(game)]
    return render(request, template, context)


@researcher_required
def list_report_collections(request: HttpRequest) -> HttpResponse:
    collections = Collection.objects.annotate(size=Count("matches")).filter(size__gt=0).order_by("-id")
    return render(request, "reports/index.html", {"page": Paginator(collections, 30).get_page(request.GET.get("page"))})


@researcher_required
def show_report(request: HttpRequest, pk: int, name: str) -> HttpResponse:
    collection = get_object_or_404(Collection, pk=pk)
    if name not in REPORTS:
        raise Http404
    archive_url = f"{reverse('archive')}?{urlencode({'collection': collection.name})}"
    matches = collection.matches.all()
    return render_report(
        request, REPORTS[name], matches, "reports/report.html", collection=collection, archive=archive_url
    )


def show_leaderboard(request: HttpRequest) -> HttpResponse:
    return render_report(request, REPORTS["leaderboard"], get_listed_matches(request.user), "reports/leaderboard.html")
