"""Researcher views for creating and running studies."""

from functools import wraps
from typing import Any

from django import forms
from django.contrib import messages
from django.core.paginator import Paginator
from django.db import transaction
from django.db.models import Count, Q
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils import translation
from django.utils.http import content_disposition_header
from django.views.decorators.http import require_POST

from parlour.accounts.access import ViewFunction, researcher_required
from parlour.live.forms import parse_game_parameter, parse_size_parameter
from parlour_evaluation.studies import rater_views
from parlour_evaluation.studies.creation import create_study
from parlour_evaluation.studies.design_file import create_study_from_design, export_design, format_design, read_design
from parlour_evaluation.studies.forms import (
    SOURCES,
    DesignFileForm,
    ExclusionForm,
    InviteForm,
    ModelRaterForm,
    NewStudyForm,
    RecruitingForm,
    build_plan_form,
)
from parlour_evaluation.studies.languages import get_language_choices
from parlour_evaluation.studies.lifecycle import STATE_TRANSITIONS, launch_study
from parlour_evaluation.studies.models import ModelRater, Pairing, Study
from parlour_evaluation.studies.pair_filters import count_dropped_games, describe_withheld_parts
from parlour_evaluation.studies.progress import summarize_plan, summarize_progress
from parlour_evaluation.studies.rater_forms import ComprehensionCheckForm, QuestionnaireForm, RatingForm
from parlour_evaluation.studies.stages import Stage
from parlour_evaluation.studies.wording_forms import WordingForm
from parlour_games.engine import InvalidInputError
from parlour_games.registry import GAMES

PROLIFIC_QUERY = "?PROLIFIC_PID={{%PROLIFIC_PID%}}&STUDY_ID={{%STUDY_ID%}}&SESSION_ID={{%SESSION_ID%}}"


def with_study(view: ViewFunction) -> ViewFunction:
    """Require a researcher, and replace `pk` with its `Study`. Show an InvalidInputError on the study's page."""

    @researcher_required
    @wraps(view)
    def wrapped_view(request: HttpRequest, pk: int, **kwargs: Any) -> Any:
        study = get_object_or_404(Study, pk=pk)
        try:
            return view(request, study, **kwargs)
        except InvalidInputError as error:
            messages.error(request, str(error))
            return redirect(study)

    return wrapped_view


def require_valid_form(form: forms.BaseForm) -> dict[str, Any]:
    """Return `form.cleaned_data`, or raise InvalidInputError with all of its field errors."""
    if not form.is_valid():
        raise InvalidInputError(
            " ".join(f"{form[name].label}: {' '.join(map(str, errors))}" for name, errors in form.errors.items())
        )
    return form.cleaned_data


def save_form_fields(form: forms.ModelForm, *extra_fields: str) -> None:
    """Save only the form's fields and `extra_fields`, so that a concurrent launch or withdrawal is not overwritten."""
    form.instance.save(update_fields=[*form.fields, *extra_fields])


@researcher_required
def list_studies(request: HttpRequest) -> HttpResponse:
    studies = Study.objects.annotate(people=Count("raters", filter=Q(raters__consented__isnull=False))).order_by("-id")
    page = Paginator(studies.prefetch_related("arms"), 30).get_page(request.GET.get("page"))
    return render(request, "studies/index.html", {"page": page})


@researcher_required
def show_study_form(request: HttpRequest) -> HttpResponse:
    game, source = parse_game_parameter(request.GET), request.GET.get("source", "agents")
    if source not in SOURCES:
        raise Http404
    initial = {name: value for name, value in request.GET.items() if name.startswith(("base", "rft", "side"))}
    size = parse_size_parameter(game, request.GET)
    form = (
        DesignFileForm(*(request.POST, request.FILES) if request.POST or request.FILES else ())
        if source == "file"
        else NewStudyForm(game, source, request.POST or None, initial=initial | {"players": size})
    )
    if form.is_valid():
        try:
            if isinstance(form, NewStudyForm):
                return redirect(create_study(owner=request.user, **form.get_model_fields()))
            design = read_design(form.cleaned_data["design"])
            return redirect(create_study_from_design(design, form.cleaned_data["name"], owner=request.user))
        except InvalidInputError as error:
            form.add_error(None, str(error))
    context = {"form": form, "game": game, "games": GAMES.values(), "source": source, "sources": SOURCES}
    return render(request, "studies/new.html", context)


@with_study
def show_study(request: HttpRequest, study: Study) -> HttpResponse:
    return render_detail(request, study)


@with_study
def download_design(request: HttpRequest, study: Study) -> HttpResponse:
    disposition = content_disposition_header(True, f"study-{study.pk}-design.json")
    return HttpResponse(
        format_design(export_design(study)), "application/json", headers={"Content-Disposition": disposition}
    )


def render_detail(request: HttpRequest, study: Study, **invalid_forms: forms.BaseForm) -> HttpResponse:
    """Render the study's page. A form in `invalid_forms` replaces the unbound one, so that its input is kept."""
    if invalid_forms:
        study = get_object_or_404(Study, pk=study.pk)  # Validating a ModelForm changes its instance.
    link = request.build_absolute_uri(reverse("study-join", args=[study.link]))
    progress = summarize_progress(study)
    context = {
        "study": study,
        "job": getattr(study, "pairing", None),
        "made": study.pairs.count(),
        "drops": count_dropped_games(study),
        "withheld": describe_withheld_parts(study),
        "language": get_language_choices().get(study.language, study.language),
        "plan": summarize_plan(study),
        "progress": progress,
        "page": Paginator(progress["raters"], 50).get_page(request.GET.get("page")),
        "link": link,
        "prolific_link": link + PROLIFIC_QUERY,
        "site": request.build_absolute_uri("/").rstrip("/"),
        "plan_form": build_plan_form(study),
        "recruiting_form": RecruitingForm(instance=study),
        "invite_form": InviteForm(),
        "model_form": ModelRaterForm(),
        **invalid_forms,
        "invalid_form": next(iter(invalid_forms.values()), None),
    }
    return render(request, "studies/study.html", context)


@with_study
def poll_pairing_progress(request: HttpRequest, study: Study) -> HttpResponse:
    """Return the job's progress fragment for htmx polling, or a page refresh once the job is inactive."""
    job = getattr(study, "pairing", None)
    if job and job.active:
        return render(request, "studies/pairing.html", {"study": study, "job": job})
    return HttpResponse(status=204, headers={"HX-Refresh": "true"})


@require_POST
@with_study
def handle_study_action(request: HttpRequest, study: Study, action: str) -> HttpResponse:
    if action == "close":
        return close_study(request, study)
    if action in STATE_TRANSITIONS:
        STATE_TRANSITIONS[action](study)
    elif action == "retry" and hasattr(study, "pairing"):
        study.pairing.resume()
    elif action == "delete":
        with transaction.atomic():
            # Lock the job row before the study row, as a worker does. The reverse order could deadlock.
            Pairing.objects.select_for_update().filter(study=study).first()
            study.lock_and_check_state(Study.State.DRAFT, *[Study.State.CLOSED] * study.demo)
            study.delete()
        return redirect("studies")
    else:
        raise Http404
    return redirect(study)


@transaction.atomic
def close_study(request: HttpRequest, study: Study) -> HttpResponse:
    """Close the study, unless more games are running than the posted `playing` count that the user confirmed."""
    study.lock_and_check_state(Study.State.OPEN, Study.State.PAUSED)
    confirmed_count = request.POST.get("playing", "")
    is_valid_count = confirmed_count.isdecimal() and len(confirmed_count) < 10
    if is_valid_count and summarize_progress(study)["playing"] > int(confirmed_count):
        raise InvalidInputError(
            "A game has started since this page was loaded, so the study is not closed. Check again below."
        )
    study.close()
    return redirect("study-results", study.pk)


@require_POST
@with_study
@transaction.atomic
def set_plan(request: HttpRequest, study: Study) -> HttpResponse:
    """Save the plan. The Launch button also posts this form, so that the displayed plan is the one frozen."""
    study.lock_and_check_state(Study.State.DRAFT)
    if not (form := build_plan_form(study, request.POST)).is_valid():
        return render_detail(request, study, plan_form=form)
    save_form_fields(form)
    if "launch" in request.POST:
        launch_study(study)
        return redirect(study)
    return redirect(f"{study.get_absolute_url()}#plan")


@require_POST
@with_study
@transaction.atomic
def set_recruiting(request: HttpRequest, study: Study) -> HttpResponse:
    study.lock_and_check_state()
    if not (form := RecruitingForm(request.POST, instance=study)).is_valid():
        return render_detail(request, study, recruiting_form=form)
    save_form_fields(form)
    messages.success(request, "Saved.")
    return redirect(study)


@with_study
def edit_wording(request: HttpRequest, study: Study) -> HttpResponse:
    form = WordingForm(request.POST or None, instance=study)
    if form.is_valid():
        with transaction.atomic():
            study.lock_and_check_state(Study.State.DRAFT)
            save_form_fields(form, *form.formsets)
        messages.success(request, "The wording is saved.")
        return redirect(request.path if "continue" in request.POST else study)
    return render(request, "studies/wording.html", {"study": study, "form": form})


@require_POST
@with_study
@transaction.atomic
def invite_raters(request: HttpRequest, study: Study) -> HttpResponse:
    if not (form := InviteForm(request.POST)).is_valid():
        return render_detail(request, study, invite_form=form)
    for name in form.cleaned_data["names"]:
        study.create_rater(label=name)
    return redirect(f"{study.get_absolute_url()}#raters")


@require_POST
@with_study
def exclude_rater(request: HttpRequest, study: Study, rater: int) -> HttpResponse:
    get_object_or_404(study.raters, pk=rater).exclude(require_valid_form(ExclusionForm(request.POST))["reason"])
    return redirect(f"{study.get_absolute_url()}#raters")


@require_POST
@with_study
def reinstate_rater(request: HttpRequest, study: Study, rater: int) -> HttpResponse:
    get_object_or_404(study.raters, pk=rater).reinstate()
    return redirect(f"{study.get_absolute_url()}#raters")


@require_POST
@with_study
@transaction.atomic
def add_model_rater(request: HttpRequest, study: Study) -> HttpResponse:
    study.lock_and_check_state(Study.State.OPEN, Study.State.PAUSED, Study.State.CLOSED)
    if not (form := ModelRaterForm(request.POST)).is_valid():
        return render_detail(request, study, model_form=form)
    version, defaults = form.cleaned_data["agent"].pin_version(), {"family": form.cleaned_data["family"]}
    run, created = ModelRater.objects.get_or_create(
        study=study, agent_version=version, defaults=defaults | {"owner": request.user}
    )
    (run.enqueue if created else run.resume)()
    return redirect(f"{study.get_absolute_url()}#models")


@with_study
def list_model_runs(request: HttpRequest, study: Study) -> HttpResponse:
    """Return the model raters' progress fragment for htmx polling."""
    return render(request, "studies/model_raters.html", {"study": study})


@with_study
def preview_rater_page(request: HttpRequest, study: Study, step: str) -> HttpResponse:
    """Render the rater page for `step` without storing anything."""
    steps = {
        "consent": "Consent",
        "guide": "Guide",
        "check": "Check",
        Stage.PRE_QUESTIONNAIRE: study.pre_questionnaire and "Before",
        "practice": not study.is_interactive and "Practice",
        "rating": "Rating",
        Stage.POST_QUESTIONNAIRE: study.post_questionnaire and "After",
        "done": "Done",
    }
    names = [name for name, title in steps.items() if title]
    if step not in names:
        raise Http404
    if request.method == "POST":
        return redirect("study-preview", study.pk, names[min(names.index(step) + 1, len(names) - 1)])
    request.preview = {"steps": [(name, steps[name]) for name in names], "step": step}  # type: ignore[attr-defined]
    with translation.override(study.language):
        return render_preview(request, study, step)


def render_preview(request: HttpRequest, study: Study, step: str) -> HttpResponse:
    match step:
        case "consent":
            return rater_views.render_consent_page(request, study, None)
        case "guide" | "check":
            return rater_views.render_rater_page(
                request, study, None, step, form=ComprehensionCheckForm(study), **rater_views.build_guide_context(study)
            )
        case Stage.PRE_QUESTIONNAIRE | Stage.POST_QUESTIONNAIRE:
            questions = study.pre_questions if step == Stage.PRE_QUESTIONNAIRE else study.post_questions
            return rater_views.render_rater_page(
                request, study, None, "questionnaire", form=QuestionnaireForm(questions), step=step
            )
        case "done":
            return rater_views.render_notice(request, study, None, step, code=study.completion_code)
    matches = study.practice_matches
    if step == "rating" and (pair := study.pairs.filter(kept=True).first()):
        matches = [item.match for item in pair.items.order_by("match__code")[: len(matches)]]
    form = RatingForm(study, matches, 3 if step == "rating" and study.attention_checks else None)
    position = {"number": 1, "total": summarize_plan(study)["games_each"]}
    return rater_views.render_transcript_page(request, study, None, form, step=step, **position)
