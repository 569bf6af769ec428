"""Exports of a closed study: the LaTeX table and the anonymised ZIP archive."""

import io
import json
import zipfile
from collections.abc import Callable, Iterable, Iterator

from parlour.matches.repository import summarize_match_provenance
from parlour_evaluation.game_filters import EXCLUSION_DESCRIPTIONS
from parlour_evaluation.stats.csv_output import format_csv
from parlour_evaluation.stats.files.participants import format_participants_csv
from parlour_evaluation.stats.files.preferences import format_judgements_csv
from parlour_evaluation.stats.files.ratings import format_ratings_csv
from parlour_evaluation.stats.files.reader import ARCHIVE_PLAN_FILE, format_plan
from parlour_evaluation.stats.latex import format_latex_table
from parlour_evaluation.stats.ratings import Json
from parlour_evaluation.stats.tables import build_publication_table
from parlour_evaluation.studies.anonymization import get_identifying_words, remove_names
from parlour_evaluation.studies.blinding import build_blinded_record
from parlour_evaluation.studies.design_file import export_design, format_design
from parlour_evaluation.studies.figures import list_figures
from parlour_evaluation.studies.methods import render_methods_text
from parlour_evaluation.studies.models import Item, Study
from parlour_evaluation.studies.progress import summarize_progress
from parlour_evaluation.studies.questions import Question
from parlour_evaluation.studies.result_data import StudyData, Submission, get_study_matches
from parlour_evaluation.studies.results import analyze_study_data, list_descriptive_questions
from parlour_games.transcripts.blinding import format_blinded_transcript

PLAN_FIELDS = (
    "kind", "demo", "game", "players", "options", "side", "labels", "size", "consent", "instructions", "questions",
    "ratings_per_game", "games_per_rater", "attention_checks", "shown_parts", "withdrawals",
)  # fmt: skip
ANSWER_COLUMNS = ("rater", "stage", "game", "question", "answer")


def render_latex_table(results: Json) -> str:
    table = build_publication_table(results)
    return format_latex_table(table.to_text_rows(), table.label_count, table.note)


def build_zip(files: Iterable[tuple[str, str]]) -> bytes:
    """Return a ZIP file of each (name, text) in `files`."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files:
            archive.writestr(name, text)
    return buffer.getvalue()


def build_archive(study: Study, include_comments: bool = False) -> bytes:
    return build_zip(iterate_archive_files(StudyData(study), include_comments))


def summarize_study_provenance(study: Study) -> Json:
    """Return `summarize_match_provenance` for the games that were rated or played in `study`."""
    return summarize_match_provenance(get_study_matches(study))


def build_name_remover(study: Study) -> Callable[[int, str], str]:
    """Return a function that removes all raters' names from a text, given the id of the rater whom it is about."""
    raters = {rater.pk: rater for rater in study.raters.all()}
    words_by_rater = {pk: get_identifying_words(rater) for pk, rater in raters.items()}
    # A seat name is redacted only from the text of a rater who has that name.
    seats = study.rules.setup(study.players, options=study.options).seats
    all_words = set().union(*words_by_rater.values()) - {seat.casefold() for seat in seats}
    return lambda pk, text: text and remove_names(text, (words_by_rater[pk], all_words), raters[pk].label)


def iterate_archive_files(data: StudyData, include_comments: bool) -> Iterator[tuple[str, str]]:
    """Yield (file name, text). Names, links, Prolific ids, timestamps and live-game messages are omitted."""
    study, results, remove_rater_names = data.study, analyze_study_data(data), build_name_remover(data.study)
    yield "results.json", json.dumps(results, indent=1)
    plan_fields = PLAN_FIELDS + ("pace",) * bool(study.pace)
    yield "plan.json", json.dumps({name: getattr(study, name) for name in plan_fields}, indent=1)
    yield ARCHIVE_PLAN_FILE, json.dumps(format_plan(data.plan), indent=1)
    # The contact line names the researcher, and archives are shared for blind review.
    yield "design.json", format_design({key: value for key, value in export_design(study).items() if key != "contact"})
    yield "provenance.json", json.dumps(summarize_study_provenance(study), indent=1)
    yield "methods.txt", render_methods_text(data, results)
    yield "table.tex", render_latex_table(results)
    yield from ((name, figure.render(results)) for name, figure in list_figures(results).items())
    columns = ("stage", "ratings", "median_seconds", "checks", "failed_checks")
    rater_rows = sorted(
        (data.pseudonyms[row["id"]], *(row[name] for name in columns), remove_rater_names(row["id"], row["excluded"]))
        for row in summarize_progress(study)["raters"]
    )
    yield "raters.csv", format_csv(("rater", *columns, "excluded"), rater_rows)
    yield from iterate_answer_files(data)
    if include_comments:
        yield "comments.csv", format_comments_csv(data, remove_rater_names)
    if study.is_interactive:
        yield "participants.csv", format_participants_csv(data.participants, data.plan.scales)
    else:
        yield from iterate_game_and_rating_files(data)


def get_game_names(submission: Submission) -> str:
    return " vs ".join(map(str, submission.games))


def iterate_answers(
    data: StudyData, game_question_names: list[str], is_selected: Callable[[Question], bool], with_excluded: bool
) -> Iterator[tuple[int, str, str, str, object]]:
    """Yield (rater id, stage, game, question name, answer), with one row per selected option.

    The questions are `game_question_names`, and those of the questionnaires for which `is_selected` is true.
    """
    study = data.study
    submissions = data.all_submissions if with_excluded else data.get_submissions()
    forms = [(s.rater_id, "game", get_game_names(s), game_question_names, s.answers) for s in submissions]
    raters = study.raters.all() if with_excluded else study.raters.filter(excluded="")
    for stage, questions in (("pre", study.pre_questions), ("post", study.post_questions)):
        names = [question.name for question in questions if is_selected(question)]
        rows = raters.order_by("token").values_list("pk", f"{stage}_answers")
        forms += [(pk, stage, "", names, answers) for pk, answers in rows]
    for rater_id, stage, game, names, answers in forms:
        for name in names:
            answer = answers.get(name)
            for value in answer if isinstance(answer, list) else [answer] * (answer not in (None, "")):
                yield rater_id, stage, game, name, value


def iterate_answer_files(data: StudyData) -> Iterator[tuple[str, str]]:
    """Yield the included raters' marks and their answers to descriptive questions, if the study has any."""
    names = [question.name for question in list_descriptive_questions(data.study)]
    answers = iterate_answers(data, names, lambda question: question.type != "text", with_excluded=False)
    if rows := [(data.pseudonyms[pk], *values) for pk, *values in answers]:
        yield "answers.csv", format_csv(ANSWER_COLUMNS, rows)
    if data.study.mark_labels:
        marks = [
            (submission.rater, game.pair, game.arm, index + 1, data.speakers[game.match_id][index][0], label)
            for submission in data.get_submissions()
            for position, index, label in submission.answers.get("marks") or ()
            for game in [submission.games[position]]
        ]
        yield "marks.csv", format_csv(("rater", "pair", "arm", "message", "speaker", "label"), marks)


def format_comments_csv(data: StudyData, remove_rater_names: Callable[[int, str], str]) -> str:
    names = ["comment", *(question.name for question in data.study.game_questions if question.type == "text")]
    answers = iterate_answers(data, names, lambda question: question.type == "text", with_excluded=True)
    rows = [
        (data.pseudonyms[pk], game, remove_rater_names(pk, str(text)), stage, name)
        for pk, stage, game, name, text in answers
    ]
    return format_csv(("rater", "game", "comment", "stage", "question"), sorted(rows))


def describe_faults(item: Item) -> str:
    return "; ".join(EXCLUSION_DESCRIPTIONS[fault] for fault in item.faults)


def iterate_game_and_rating_files(data: StudyData) -> Iterator[tuple[str, str]]:
    study = data.study
    for prefix, excluded in (("", False), ("excluded-", True)):
        if study.is_comparison:
            yield f"{prefix}preferences.csv", format_judgements_csv(data.get_judgements(excluded))
        else:
            yield f"{prefix}ratings.csv", format_ratings_csv(data.get_ratings(excluded), data.plan.scales)
    for run in study.model_raters.all():
        ratings = format_ratings_csv(data.get_model_ratings(run), data.model_plan.scales)
        yield f"model-labelled/{run.agent_version}.csv", ratings
    items = Item.objects.filter(pair__study=study).select_related("pair", "match").order_by("pair", "arm")
    held_out = data.held_out_pairs
    rows = [
        (
            str(item.pair),
            item.arm,
            item.pair.opponent,
            item.pair.kept,
            describe_faults(item),
            str(item.pair) in held_out,
        )
        for item in items
    ]
    yield "games.csv", format_csv(("pair", "arm", "opponent", "kept", "faults", "held_out"), rows)
    for item in items.filter(pair__kept=True).select_related("match__transcript").iterator(100):
        yield f"games/{item}.txt", format_blinded_transcript(build_blinded_record(study, item.match), study.side)
