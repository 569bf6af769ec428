"""Template contexts and file download responses for reports."""

from collections.abc import Mapping
from typing import Any

from django.db.models import QuerySet
from django.http import HttpResponse
from django.utils.http import content_disposition_header, urlencode
from django.utils.safestring import mark_safe

from parlour.matches.models import Match
from parlour_evaluation.reports.base import (
    GeneratedReport,
    OptionError,
    Report,
    generate_report,
)
from parlour_evaluation.reports.formats import FORMATS
from parlour_evaluation.reports.plots import render_plot
from parlour_evaluation.reports.tables import ReportTable
from parlour_games.engine import InvalidInputError


def build_table_context(table: ReportTable, url: str) -> dict[str, Any]:
    url += urlencode({"table": table.key})
    rows = [
        (
            row,
            [
                (column, row.cells.get(column), f"{url}&{urlencode({'row': row.name, 'column': column})}")
                for column in table.columns
            ],
        )
        for row in table.rows
    ]
    return {
        "table": table,
        "address": url,
        "headings": [table.format_heading(column) for column in table.columns],
        "rows": rows,
        "plot": mark_safe(render_plot(table)) if table.has_plot else "",
        "beside": table.has_plot and len(table.labels) + len(table.columns) <= 7,
    }


def build_report_context(
    report: Report, matches: QuerySet[Match], options: Mapping[str, str], report_url: str
) -> dict[str, Any]:
    """Return the context of `reports/body.html`, with any input error as `refusal`. Links are based on `report_url`."""
    try:
        result = generate_report(report, matches, options).result
    except OptionError as error:  # The form can submit a value from the previous tournament: use the default.
        return build_report_context(
            report, matches, {name: value for name, value in options.items() if name != error.option}, report_url
        )
    except InvalidInputError as error:
        return {"error_message": str(error)}
    return {
        "result": result,
        "sections": [build_table_context(table, f"{report_url}?{urlencode(options)}&") for table in result.tables],
        "error_message": "" if result.tables else "These games have nothing for this report.",
    }


def build_download_response(generated_report: GeneratedReport, table_key: str, format_name: str) -> HttpResponse:
    """Return one table as an attachment. Raises `InvalidInputError` for an unknown `table_key` or `format_name`."""
    if format_name not in FORMATS:
        raise InvalidInputError(f"Choose a format from: {', '.join(FORMATS)}.")
    return build_table_response(generated_report.get_table(table_key), format_name, generated_report.report.name)


def build_table_response(table: ReportTable, format_name: str, file_prefix: str) -> HttpResponse:
    formatter, extension, media_type = FORMATS[format_name]
    # Without a byte order mark, Excel decodes UTF-8 with the system code page.
    content = formatter(table).encode("utf-8-sig" if format_name == "csv" else "utf-8")
    disposition = content_disposition_header(True, f"{file_prefix}-{table.key}.{extension}") or ""
    return HttpResponse(content, f"{media_type}; charset=utf-8", headers={"Content-Disposition": disposition})
