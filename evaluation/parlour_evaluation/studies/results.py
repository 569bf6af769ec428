"""Analysis of a closed study. All per-arm results come from this module."""

from collections.abc import Collection, Sequence
from statistics import fmean

from parlour_evaluation.stats.analysis import analyze_ratings
from parlour_evaluation.stats.choices import ChoiceAnswer, summarize_choices
from parlour_evaluation.stats.marks import analyze_marks
from parlour_evaluation.stats.model_agreement import compute_choice_agreement, compute_model_agreement
from parlour_evaluation.stats.participants import analyze_participants
from parlour_evaluation.stats.preferences import PREFERENCE_KEY, analyze_preferences
from parlour_evaluation.stats.ratings import Json
from parlour_evaluation.stats.tables import POOLED_ARM
from parlour_evaluation.studies.judge_overlap import describe_judge_overlap
from parlour_evaluation.studies.models import ModelRater, Study
from parlour_evaluation.studies.questions import Question
from parlour_evaluation.studies.result_data import StudyData, Submission


def compute_results(study: Study, without: Collection[str] = (), target_power: float = 0.8) -> Json:
    """Return the analysis, omitting the opponents in `without`. Raise InvalidInputError unless `study` is closed."""
    return analyze_study_data(StudyData(study), without, target_power)


def analyze_study_data(data: StudyData, without: Collection[str] = (), target_power: float = 0.8) -> Json:
    study = data.study
    if study.is_interactive:
        results = analyze_participants(data.participants, without, data.plan)
        results["withdrawals"] = count_withdrawals(study)
    else:
        if study.is_comparison:
            results = analyze_preferences(data.get_judgements(), data.plan, without, target_power)
        else:
            results = analyze_ratings(data.get_ratings(), without, target_power, data.plan)
        runs = [run for run in study.model_raters.all() if run.scores]
        results["model_raters"] = [analyze_model_ratings(data, run, without) for run in runs]
    submissions = [submission for submission in data.get_submissions() if submission.games[0].opponent not in without]
    if study.mark_labels:
        results["marks"] = analyze_marks(data.get_readings(submissions), study.mark_labels, study.arm_names)
    if any((questions := summarize_questions(data, submissions)).values()):
        results["questions"] = questions
    return results


def count_withdrawals(study: Study) -> Json | None:
    """Return withdrawals after seating per arm, or None if unknown. Unequal attrition biases the comparison."""
    counts = {arm.name: arm.withdrawals for arm in study.arms.all()}
    return None if None in counts.values() else counts


def list_descriptive_questions(study: Study) -> list[Question]:
    """Return the questions on the rating form that are neither free text nor scales that compare the arms."""
    return [question for question in study.game_questions if question.type != "text" and question not in study.scales]


def summarize_questions(data: StudyData, submissions: Sequence[Submission]) -> Json:
    """Return the distribution of answers to each descriptive question, by stage ("game", "pre" or "post") and name."""
    study = data.study
    form_rows = [
        (submission.rater, submission.games[0].match_id, submission.games[0].arm, submission.answers)
        for submission in submissions
    ]
    summaries = {
        "game": {
            question.name: summarize_question(question, form_rows, () if study.is_comparison else study.arm_names)
            for question in list_descriptive_questions(study)
        }
    }
    for stage, questions in (("pre", study.pre_questions), ("post", study.post_questions)):
        raters = study.raters.filter(excluded="").values_list("pk", f"{stage}_answers") if questions else []
        rows = [(data.pseudonyms[pk], pk, "", answers) for pk, answers in raters if answers]
        summaries[stage] = {q.name: summarize_question(q, rows, ()) for q in questions if q.type != "text"}
    return summaries


def summarize_question(question: Question, rows: Sequence[tuple[str, int, str, Json]], arms: Sequence[str]) -> Json:
    """`rows` holds (rater, game id, arm, answers). Without `arms`, all rows are pooled."""
    values = [answers.get(question.name) for *_, answers in rows]
    selections = [
        None if value in (None, "", []) else value if isinstance(value, list) else [str(value)] for value in values
    ]
    answers = [
        ChoiceAnswer(rater, game, arm if arms else POOLED_ARM, selected)
        for (rater, game, arm, _), selected in zip(rows, selections, strict=True)
    ]
    summary = summarize_choices(answers, question.options or list(map(str, question.points)), arms or [POOLED_ARM])
    if question.type == "scale":
        scores = [value for value in values if isinstance(value, int)]
        summary["mean"] = fmean(scores) if scores else None
    return {"title": question.title, "pooled": not arms, "answered": len(rows) - summary["skipped"], **summary}


def compute_agreement(
    data: StudyData, run: ModelRater, without: Collection[str] = (), pairs: Collection[str] | None = None
) -> Json:
    """Return the agreement of `run` with people, and of people with each other, over `pairs` or else all pairs."""
    model_ratings = [rating for rating in data.get_model_ratings(run) if rating.opponent not in without]
    if not data.study.is_comparison:
        return compute_model_agreement(data.get_ratings(), model_ratings, data.plan.scales, pairs)
    model_scores = {(rating.pair, rating.arm): rating.scores[0] or 0 for rating in model_ratings}
    agreement = compute_choice_agreement(data.get_judgements(), model_scores, pairs)
    counts = {key: agreement.pop(key) for key in ("judgements", "deals")}
    return counts | {"scales": {PREFERENCE_KEY: agreement}}


def analyze_model_ratings(data: StudyData, run: ModelRater, without: Collection[str]) -> Json:
    """Analyse a model's ratings, with and without opponents of its family, and compare them with people's."""
    ratings = [rating for rating in data.get_model_ratings(run) if rating.opponent not in without]
    opponents = run.study.pairs.filter(kept=True).values_list("opponent", "opponent_models")
    same_family = {
        name for name, models in opponents if run.family and any(run.family in model.lower() for model in models)
    }
    same_family &= {rating.opponent for rating in ratings}
    return {
        "agent": str(run.agent_version),
        "label": "model-labelled",
        "failures": len(run.failures),
        "family": run.family,
        "warning": describe_judge_overlap(run),
        "agreement": compute_agreement(data, run, without),
        "held_out_agreement": compute_agreement(data, run, without, data.held_out_pairs),
        "analysis": analyze_ratings(ratings, plan=data.model_plan),
        "without_own_family": analyze_ratings(ratings, same_family, plan=data.model_plan) if same_family else None,
    }
