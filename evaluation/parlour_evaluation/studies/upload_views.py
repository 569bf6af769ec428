"""The page that analyses an uploaded ratings file. The browser sends the file with each change; it is never stored."""

import re
from base64 import b64encode
from collections.abc import Mapping
from contextlib import suppress
from hashlib import blake2b
from itertools import islice
from json import dumps

from django import forms
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import render

from parlour.accounts.access import researcher_required
from parlour.core.limits import MAX_FORM_BYTES
from parlour_evaluation.stats.files.columns import FIXED_ROLES
from parlour_evaluation.stats.files.reader import analyze_source, list_roles, open_source
from parlour_evaluation.stats.files.source import Layout, ReadOptions, Source, parse_scale_request
from parlour_evaluation.stats.ratings import PAPER_SCALES, Json
from parlour_evaluation.studies.exports import render_latex_table
from parlour_evaluation.studies.results_views import build_results_context
from parlour_games.engine import InvalidInputError

COLUMN_FIELD_PREFIX, NO_COLUMN = "column-", "none"
SAMPLE_ROW_COUNT = 3
LAYOUT_TITLES = {
    Layout.WIDE: "One row per rating",
    Layout.LONG: "One row per score",
    Layout.PREFERENCES: "Side-by-side choices",
    Layout.PARTICIPANTS: "Live participants",
}
COMMAND_HINT_PATTERN = re.compile(r" ?\b[A-Z][^.]* --(column|scales|sheet|reference)\b[^.]*\.")
"""A sentence about an option of the command. The page has a field for each option instead."""


class ReadOptionsForm(forms.Form):
    layout = forms.ChoiceField(required=False, choices=[("", "Automatic"), *LAYOUT_TITLES.items()])
    scales = forms.CharField(
        required=False, max_length=4000, help_text="Such as: trust:1-7, fun. By default, the paper's five."
    )
    reference = forms.CharField(label="Reference arm", required=False, max_length=200, help_text="By default, base.")
    sheet = forms.CharField(required=False, max_length=200, help_text="Only if several sheets hold ratings.")

    def build_options(self) -> ReadOptions:
        """Return the posted options. Raise InvalidInputError if one is invalid."""
        if not self.is_valid():
            raise InvalidInputError("Correct the options below.")
        values = self.cleaned_data
        scales = [name for name in values["scales"].split(",") if name.strip()]
        # The previous response may have had fields for scales that are no longer listed.
        roles = [role.key for role in FIXED_ROLES]
        roles += [scale.key for scale in [parse_scale_request(name, PAPER_SCALES) for name in scales] or PAPER_SCALES]
        posted = {role: self.data.get(COLUMN_FIELD_PREFIX + role) for role in roles}
        columns = {role: "" if value == NO_COLUMN else value for role, value in posted.items() if value}
        layout = Layout(values["layout"]) if values["layout"] else None
        return ReadOptions(columns, scales, values["reference"], values["sheet"], layout=layout)


def build_mapping_rows(source: Source, posted: Mapping[str, object]) -> list[Json]:
    """Return, for each role, its field's name and value, its automatic column and the first values in its column."""
    mapping, sample_rows = source.mapping, []
    with suppress(InvalidInputError):  # The analysis reports the same error.
        sample_rows = list(islice(source.table.rows.values(), SAMPLE_ROW_COUNT))
    rows = []
    for role in list_roles(source):
        index, value = mapping.indices.get(role), posted.get(COLUMN_FIELD_PREFIX + role, "")
        found = "several match" if role in mapping.candidates else "not found"
        automatic = "Automatic" if value else f"{found if index is None else mapping.get_name(index)[:60]} (automatic)"
        rows.append(
            {
                "role": role,
                "name": COLUMN_FIELD_PREFIX + role,
                "value": value,
                "automatic": automatic,
                "samples": [] if index is None else [row[index][:30] for row in sample_rows],
            }
        )
    return rows


def build_data_url(content_type: str, text: str) -> str:
    return f"data:{content_type};base64,{b64encode(text.encode()).decode()}"


def build_preview_context(data: bytes, posted: QueryDict) -> Json:
    """Return the column mapping of the file `data` under the `posted` options, and its results or its errors."""
    digest = blake2b(data, digest_size=8).hexdigest()
    posted = posted if posted.get("digest") == digest else QueryDict()  # The options belong to the previous file.
    context: Json = {"digest": digest, "form": (form := ReadOptionsForm(posted))}
    try:
        source = open_source(data, form.build_options())
        context |= {
            "layout": LAYOUT_TITLES[source.layout],
            "mapping": build_mapping_rows(source, posted),
            "columns": [
                (f"#{index + 1}", " / ".join(dict.fromkeys(filter(None, names)))[:80])
                for index, names in enumerate(source.table.headers)
            ],
        }
        results = analyze_source(source)
    except InvalidInputError as error:
        return context | {"errors": COMMAND_HINT_PATTERN.sub("", str(error)).splitlines()}
    context |= build_results_context(results, lambda name, svg: build_data_url("image/svg+xml", svg))
    return context | {
        "notes": [COMMAND_HINT_PATTERN.sub("", note) for note in source.table.notes],
        "latex_url": build_data_url("application/x-tex", render_latex_table(results)),
        "json_url": build_data_url("application/json", dumps(results, indent=1)),
    }


@researcher_required
def analyze_upload(request: HttpRequest) -> HttpResponse:
    context: Json = {"max_bytes": MAX_FORM_BYTES}
    if upload := request.FILES.get("file"):
        context |= build_preview_context(upload.read(), request.POST)
    return render(request, "studies/upload.html" + "#preview" * ("HX-Request" in request.headers), context)
