"""Rater views. The URL with a rater's token always renders the page of their current stage."""

import secrets
import threading
from functools import wraps
from typing import Any

from django.contrib import messages
from django.contrib.auth import login
from django.db import transaction
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import translation
from django.utils.crypto import salted_hmac
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from parlour.accounts.access import ViewFunction
from parlour.accounts.guests import get_or_create_request_user
from parlour.core.errors import LimitExceededError
from parlour.core.rate_limits import RateLimit, get_client_address
from parlour.matches.models import new_code
from parlour_evaluation.studies import assignment, interactive, pace, participation, rubric
from parlour_evaluation.studies.models import TOKEN_LENGTH, Assignment, Rater, Sitting, Study, Withdrawal, hash_token
from parlour_evaluation.studies.rater_forms import (
    MAX_MARKS,
    ComprehensionCheckForm,
    ProlificForm,
    QuestionnaireForm,
    RatingForm,
)
from parlour_evaluation.studies.stages import ACTIVE_STAGES, FINAL_PAYMENTS, Stage
from parlour_evaluation.studies.transcript_context import build_transcript_context, get_side_css_class
from parlour_games.engine import InvalidInputError

JOIN_RATE_LIMIT = RateLimit("raters", 1000, 3600)
DRAFT_RATE_LIMIT = RateLimit("drafts", 100, 10)
REQUEST_SEMAPHORE = threading.Semaphore(3)
PROLIFIC_COMPLETION_URL = "https://app.prolific.com/submissions/complete?cc="


def limit_concurrency(view: ViewFunction) -> ViewFunction:
    """Limit concurrent requests to `view` with `REQUEST_SEMAPHORE`, and disable caching.

    Raters arrive in bursts and contend for the study's row lock. Waiting on the semaphore instead holds no database
    connection and cannot time out.
    """

    @never_cache
    @wraps(view)
    def wrapped_view(request: HttpRequest, **kwargs: Any) -> HttpResponseBase:
        with REQUEST_SEMAPHORE:
            return view(request, **kwargs)

    return wrapped_view


def with_rater(view: ViewFunction) -> ViewFunction:
    """Replace the `token` URL argument with its `Rater`, and activate the study's language.

    A withdrawn rater's token gets a 410 confirmation page.
    """

    @limit_concurrency
    @wraps(view)
    def resolve_token(request: HttpRequest, token: str) -> HttpResponseBase:
        if rater := Rater.objects.select_related("study").filter(token=token).first():
            with translation.override(rater.study.language):
                return view(request, rater)
        withdrawal = get_object_or_404(Withdrawal, token_digest=hash_token(token))
        with translation.override(withdrawal.study.language):
            return render_notice(request, withdrawal.study, None, "withdrawn", status=410)

    return resolve_token


def render_rater_page(
    request: HttpRequest, study: Study, rater: Rater | None, page_name: str, **context: Any
) -> HttpResponse:
    """Render a stage's page. Its `form_id` goes into the URL, so a history entry never shows a later stage's form."""
    context = {"study": study, "rater": rater, "step": page_name, **context}
    if rater and page_name != "withdraw":
        form_id = context.get("code") or f"{rater.stage}-{rater.failed_tries}"
        if request.method == "GET" and request.GET.get("form", form_id) != form_id:
            return render_notice(request, study, rater, "stale")
        context["form_id"] = form_id
    return render(request, f"studies/rater/{page_name}.html", context)


def render_notice(
    request: HttpRequest, study: Study, rater: Rater | None, reason: str, code: str = "", status: int = 200
) -> HttpResponse:
    """Render the notice for `reason`, with the rater's payment code, or with `code` if `rater` is None."""
    code = rater.payment_code if rater else code
    context = {
        "study": study,
        "rater": rater,
        "reason": reason,
        "code": code,
        "prolific": PROLIFIC_COMPLETION_URL + code,
    }
    return render(request, "studies/rater/notice.html", context, status=status)


def render_consent_page(request: HttpRequest, study: Study, rater: Rater | None, **context: Any) -> HttpResponse:
    game_count = study.count_games_per_rater(study.pairs.filter(kept=True).count())
    return render_rater_page(request, study, rater, "consent", game_count=game_count, **context)


def has_withdrawn(study: Study, rater_fields: dict[str, str]) -> bool:
    """Return whether this person withdrew. Rejoining would reset the check, and could show both games of a pair."""
    identity_filter = Q(token_digest=hash_token(rater_fields.get("token", "")))
    if rater_fields["prolific_pid"]:
        identity_filter |= Q(prolific_digest=study.hash_prolific_id(rater_fields["prolific_pid"]))
    return study.tombstones.filter(identity_filter).exists()


@limit_concurrency
def join_study(request: HttpRequest, link: str) -> HttpResponse:
    """Handle the study's public link. Nothing is stored about a visitor until they consent."""
    study = get_object_or_404(Study, link=link)
    with translation.override(study.language):
        return handle_join_request(request, study)


def handle_join_request(request: HttpRequest, study: Study) -> HttpResponse:
    prolific_form = ProlificForm(request.GET)
    if not prolific_form.is_valid():
        return render_notice(request, study, None, "bad_link")
    rater_fields, session_key = prolific_form.get_model_fields(), f"rater-{study.pk}"
    prolific_pid = rater_fields["prolific_pid"]
    session_rater = study.raters.filter(token=request.session.get(session_key, "")).first()
    with transaction.atomic():
        study.lock_and_check_state()
        prolific_rater = prolific_pid and study.raters.filter(prolific_pid=prolific_pid).first()
        if "ticket" in request.POST:
            # `ticket` is an idempotency key: resubmitting one consent page creates at most one rater.
            digest = salted_hmac(study.link, request.POST["ticket"], algorithm="sha256").hexdigest()
            rater_fields["token"] = digest[:TOKEN_LENGTH]
            if duplicate_rater := study.raters.filter(token=rater_fields["token"]).first():
                return redirect(duplicate_rater)
        if has_withdrawn(study, rater_fields):
            return render_notice(request, study, None, "withdrawn")
        is_link_open = study.prolific_open if prolific_pid else study.link_open
        can_join = (
            not prolific_rater and study.state == Study.State.OPEN and is_link_open and participation.has_vacancy(study)
        )
        if can_join and "agree" in request.POST:
            try:
                if not JOIN_RATE_LIMIT.try_acquire(get_client_address(request)):
                    raise InvalidInputError(_("Too many people have joined from your address. Try again in an hour."))
                rater = study.create_rater(**rater_fields)
            except InvalidInputError as error:
                messages.error(request, str(error))
            else:
                participation.record_consent(rater)
                request.session[session_key] = rater.token
                return redirect(rater)
    if prolific_rater:
        # A Prolific id is not secret, so the browser session or Prolific's session id must match too.
        prolific_session = rater_fields["prolific_session"]
        is_same_rater = prolific_rater == session_rater or (
            prolific_session and secrets.compare_digest(prolific_session, prolific_rater.prolific_session)
        )
        return redirect(prolific_rater) if is_same_rater else render_notice(request, study, None, "started")
    resumable_rater = None if prolific_pid else session_rater
    if not can_join:
        reason = study.state if study.state != Study.State.OPEN else "full" if is_link_open else "link_closed"
        return redirect(resumable_rater) if resumable_rater else render_notice(request, study, None, reason)
    if "decline" in request.POST:
        return render_notice(request, study, None, "declined")
    return render_consent_page(request, study, None, resumable=resumable_rater, ticket=new_code())


@with_rater
def dispatch_rater_stage(request: HttpRequest, rater: Rater) -> HttpResponse:
    """Renew the rater's reservation, then call the handler of their stage or render a notice."""
    study = rater.study
    study.finalize_ended_games()
    has_reservation = participation.renew_reservation(rater)
    is_paused = study.state == Study.State.PAUSED
    requested_stop = is_paused and "stop" in request.POST and rater.stage in ACTIVE_STAGES
    if requested_stop or not has_reservation:
        return advance_stage(rater, Stage.STOPPED)
    if rater.stage == Stage.DONE and request.method == "POST":  # A duplicate of the last submission.
        return redirect(rater)
    if rater.stage in FINAL_PAYMENTS:
        return render_notice(request, study, rater, rater.stage)
    if rater.excluded:
        return render_notice(request, study, rater, "excluded")
    if study.state != Study.State.OPEN and not (is_paused and continues_in_pause(request, rater)):
        return render_notice(request, study, rater, study.state)
    step, handler = STAGE_HANDLERS[Stage(rater.stage)]
    if request.method == "POST" and request.POST.get("step") != step:
        return redirect(rater)
    try:
        return handler(request, study, rater)
    except (InvalidInputError, LimitExceededError) as error:
        if study.state != Study.State.OPEN:  # It was paused or closed during this request.
            return redirect(rater)
        messages.error(request, str(error))
        return render_notice(request, study, rater, "retry")


def continues_in_pause(request: HttpRequest, rater: Rater) -> bool:
    """Return whether a paused study handles this request: a displayed form, a live game or the last questions."""
    if rater.stage in participation.get_unreserved_stages(rater.study):
        return True
    return request.method == "POST" and rater.stage not in (Stage.CONSENT, Stage.READY)


def advance_stage(rater: Rater, stage: str, **fields: Any) -> HttpResponse:
    """Transition to `stage` and redirect. A duplicate submission has no further effect."""
    rater.transition_to(stage, **fields)
    return redirect(rater)


def handle_consent_stage(request: HttpRequest, study: Study, rater: Rater) -> HttpResponse:
    if not participation.has_vacancy(study):
        return render_notice(request, study, rater, "full")
    if "agree" in request.POST:
        participation.record_consent(rater)
        return redirect(rater)
    if request.POST:
        return render_notice(request, study, None, "declined")
    return render_consent_page(request, study, rater)


def handle_guide_stage(request: HttpRequest, study: Study, rater: Rater) -> HttpResponse:
    if request.POST:
        return advance_stage(rater, Stage.CHECK)
    if study.is_interactive:
        pace.preload_local_models(study)
    return render_rater_page(request, study, rater, "guide", **build_guide_context(study))


def build_guide_context(study: Study) -> dict[str, Any]:
    roles = dict.fromkeys(study.rules.cast(study.players, study.rules.parse_options(study.players, study.options)))
    return {
        "roles": [(role, get_side_css_class(study, role.side)) for role in roles],
    }


def render_transcript_page(
    request: HttpRequest, study: Study, rater: Rater | None, form: RatingForm, **context: Any
) -> HttpResponse:
    transcript_context = build_transcript_context(study, form.matches, form.get_marks()) | {"max_marks": MAX_MARKS}
    return render_rater_page(
        request, study, rater, "game", form=form, **transcript_context, **build_guide_context(study), **context
    )


def handle_practice_stage(request: HttpRequest, study: Study, rater: Rater) -> HttpResponse:
    # Every second rater gets a comparison's practice games in reverse, so that the better bots favour neither side.
    matches = study.practice_matches[:: -1 if rater.pk % 2 else 1]
    form = RatingForm(study, matches, None, request.POST or None)
    if form.is_valid():
        return advance_stage(rater, Stage.RATING)
    return render_transcript_page(request, study, rater, form, step="practice")


def get_first_game_stage(study: Study) -> Stage:
    return Stage.READY if study.is_interactive else Stage.PRACTICE


def handle_questionnaire_stage(request: HttpRequest, study: Study, rater: Rater) -> HttpResponse:
    is_before_games = rater.stage == Stage.PRE_QUESTIONNAIRE
    form = QuestionnaireForm(study.pre_questions if is_before_games else study.post_questions, request.POST or None)
    if not form.is_valid():
        return render_rater_page(request, study, rater, "questionnaire", form=form, step=rater.stage)
    if is_before_games:
        return advance_stage(rater, get_first_game_stage(study), pre_answers=form.cleaned_data)
    return advance_stage(rater, Stage.DONE, post_answers=form.cleaned_data)


def handle_check_stage(request: HttpRequest, study: Study, rater: Rater) -> HttpResponse:
    form = ComprehensionCheckForm(study, request.POST or None)
    if not form.is_valid():
        return render_rater_page(request, study, rater, "check", form=form, **build_guide_context(study))
    if request.POST.get("try") != str(rater.failed_tries):
        return redirect(rater)
    if form.is_passed():
        return advance_stage(rater, Stage.PRE_QUESTIONNAIRE if study.pre_questionnaire else get_first_game_stage(study))
    failed_tries = rater.failed_tries + 1
    next_stage = Stage.CHECK if failed_tries < rubric.MAX_CHECK_ATTEMPTS else Stage.SCREENED
    return advance_stage(rater, next_stage, failed_tries=failed_tries)


def get_rater_forms(rater: Rater, code: str) -> QuerySet:
    """Return a queryset of the rater's opened sitting or unlapsed assignment with this `code`."""
    forms = (
        Sitting.objects.exclude(opened=None) if rater.study.is_interactive else rater.assignments.filter(lapsed=False)
    )
    return forms.filter(rater=rater, code=code if code.isalnum() else "")


def submit_rating(request: HttpRequest, study: Study, rater: Rater) -> HttpResponse:
    """Store the answers on the form identified by the posted `code`, which may not be the current one."""
    forms = get_rater_forms(rater, request.POST.get("code", ""))
    stored_form = forms.first()
    if stored_form is None:
        if "code" in request.POST:
            messages.warning(request, _("That game went to someone else while you were away, so it needs no rating."))
        return redirect(rater)
    form = RatingForm(study, stored_form.matches, stored_form.check_asked, request.POST)
    if stored_form.submitted:
        if not form.is_valid() or form.cleaned_data != stored_form.answers:
            messages.warning(request, _("You had already submitted that rating, so it stays as it was."))
    elif form.is_valid():
        participation.store_answers(rater, forms, form.cleaned_data, final=True)
    else:
        return render_rating_page(request, rater, stored_form, form)
    return redirect(rater)


def handle_rating_stage(request: HttpRequest, study: Study, rater: Rater) -> HttpResponse:
    if request.POST:
        return submit_rating(request, study, rater)
    if study.is_interactive:
        if rater.sitting.opened is None:
            assignment.open_form(rater.sitting, study.attention_checks > 0)
        return render_rating_page(request, rater, rater.sitting)
    stored_form = assignment.open_next_game(rater)
    return render_rating_page(request, rater, stored_form) if stored_form else advance_stage(rater, Stage.STOPPED)


def render_rating_page(
    request: HttpRequest, rater: Rater, stored_form: Assignment | Sitting, form: RatingForm | None = None
) -> HttpResponse:
    context: dict[str, Any]
    if isinstance(stored_form, Sitting):
        context = {"own_seat": stored_form.seat}
    else:
        assignments = rater.assignments.filter(lapsed=False)
        context = {"number": assignments.exclude(submitted=None).count() + 1, "total": assignments.count()}
    form = form or RatingForm(rater.study, stored_form.matches, stored_form.check_asked, initial=stored_form.answers)
    return render_transcript_page(request, rater.study, rater, form, step="rating", code=stored_form.code, **context)


def offer_seat(request: HttpRequest, study: Study, rater: Rater) -> HttpResponse:
    if (is_at_capacity := interactive.is_at_table_capacity(study)) or not request.POST:
        return render_rater_page(request, study, rater, "sit", busy=is_at_capacity)
    interactive.seat_participant(rater, get_or_create_request_user(request))
    return redirect(rater)


def resume_game(request: HttpRequest, study: Study, rater: Rater) -> HttpResponse:
    match = rater.sitting.match
    user = get_object_or_404(match.seats, name=rater.sitting.seat).user
    if user and user.is_guest and not request.user.is_authenticated:
        login(request, user)  # The participant has returned in another browser.
    return redirect(match) if user == request.user else render_notice(request, study, rater, "seated")


STAGE_HANDLERS = {
    Stage.CONSENT: ("consent", handle_consent_stage),
    Stage.GUIDE: ("guide", handle_guide_stage),
    Stage.CHECK: ("check", handle_check_stage),
    Stage.PRE_QUESTIONNAIRE: (Stage.PRE_QUESTIONNAIRE, handle_questionnaire_stage),
    Stage.PRACTICE: ("practice", handle_practice_stage),
    Stage.READY: ("rating", offer_seat),
    Stage.PLAYING: ("rating", resume_game),
    Stage.RATING: ("rating", handle_rating_stage),
    Stage.POST_QUESTIONNAIRE: (Stage.POST_QUESTIONNAIRE, handle_questionnaire_stage),
}
"""For each stage, the `step` value that its form posts, and its view."""


@require_POST
@with_rater
def save_draft(request: HttpRequest, rater: Rater) -> HttpResponse:
    """Autosave a draft. Return 204, 409 if it can no longer be edited, 422 if invalid, or 429 if rate limited."""
    if not DRAFT_RATE_LIMIT.try_acquire(rater.token):
        return HttpResponse(status=429)
    participation.renew_reservation(rater)
    forms = get_rater_forms(rater, request.POST.get("code", ""))
    if (stored_form := forms.first()) is None:
        return HttpResponse(status=409)
    form = RatingForm(rater.study, stored_form.matches, stored_form.check_asked, request.POST, draft=True)
    if not form.is_valid():
        return HttpResponse(status=422)
    try:
        is_stored = participation.store_answers(rater, forms, form.cleaned_data, final=False)
    except InvalidInputError:
        is_stored = False
    return HttpResponse(status=204 if is_stored else 409)


@require_POST
@with_rater
def record_heartbeat(request: HttpRequest, rater: Rater) -> HttpResponse:
    """Renew the reservation of a rater whose page is in use."""
    if not DRAFT_RATE_LIMIT.try_acquire(rater.token):
        return HttpResponse(status=429)
    return HttpResponse(status=204 if participation.renew_reservation(rater) else 409)


@with_rater
def withdraw_rater(request: HttpRequest, rater: Rater) -> HttpResponse:
    if request.method != "POST":
        return render_rater_page(request, rater.study, rater, "withdraw")
    rater.withdraw()
    request.session.pop(f"rater-{rater.study_id}", None)
    return render_notice(request, rater.study, None, "withdrawn", code=rater.payment_code)
