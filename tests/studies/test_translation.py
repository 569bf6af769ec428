"""Raters' pages in another language, and the shipped message catalogue."""

import ast
import gettext
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from django.utils.translation import get_language, templatize

from parlour_evaluation.studies.languages import SHIPPED_LOCALE_DIRECTORY, get_language_choices
from tests.site.helpers import play_until
from tests.studies.raters import RaterClient
from tests.studies.test_designs import QUESTIONNAIRES, create_open_study

ROOT = Path(__file__).parents[2]
CATALOGUE = SHIPPED_LOCALE_DIRECTORY / "es/LC_MESSAGES/django.mo"


def list_source_messages():
    """Return every string that the templates and the source mark for translation."""
    messages = []
    for path in sorted(ROOT.glob("templates/**/*.html")):
        if "translate" in (source := path.read_text("utf-8")):
            literals = re.findall(r"""gettext\(u('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")""", templatize(source))
            messages += map(ast.literal_eval, literals)
    for path in sorted([*ROOT.glob("platform/**/*.py"), *ROOT.glob("evaluation/**/*.py")]):
        if "gettext as _" in (source := path.read_text("utf-8")):
            calls = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call)]
            messages += [call.args[0].value for call in calls if getattr(call.func, "id", "") == "_"]
    return list(dict.fromkeys(messages))


def load_catalogue(path):
    with path.open("rb") as file:
        return {message: text for message, text in gettext.GNUTranslations(file)._catalog.items() if message}


def list_untranslated_messages(html):
    """Return the English messages that occur in `html` as a whole text node, or as a sentence of one."""
    return [
        message
        for message, text in load_catalogue(CATALOGUE).items()
        if message != text and (message in html if message.count(" ") > 3 else f">{message}<" in html)
    ]


def test_catalogue_translates_every_marked_message():
    assert set(list_source_messages()) - set(load_catalogue(CATALOGUE)) == set()


def test_translations_keep_their_placeholders_and_markup():
    pattern = re.compile(r"%\(\w+\)s|<[^>]*>")
    for message, text in load_catalogue(CATALOGUE).items():
        assert sorted(pattern.findall(text)) == sorted(pattern.findall(message)), message


@pytest.mark.skipif(not shutil.which("msgfmt"), reason="gettext is not installed")
def test_compiled_catalogue_matches_its_source(tmp_path):
    subprocess.run(["msgfmt", "--check", "-o", tmp_path / "django.mo", CATALOGUE.with_suffix(".po")], check=True)
    assert load_catalogue(tmp_path / "django.mo") == load_catalogue(CATALOGUE)


def test_raters_pages_are_in_the_studys_language_and_researchers_pages_are_not(admin_client):
    study = create_open_study(size=2, language="es", mark_labels=["mentira"], **QUESTIONNAIRES)
    pages = [admin_client.get(f"/join/{study.link}/").text]
    rater_client = RaterClient(study)
    pages += [rater_client.get_page(), rater_client.complete_introduction().get_page()]
    pages.append(rater_client.post_step("check").text)
    pages += [rater_client.pass_comprehension_check().get_page(), rater_client.submit_rating(overall="").text]
    pages += [rater_client.submit_all_ratings(), rater_client.client.get(rater_client.url + "withdraw/").text]
    for page in pages:
        assert '<html lang="es"' in page
        assert "traducción automática" in page
        assert list_untranslated_messages(page) == []
    assert "Este campo es " in pages[3]
    assert get_language() == "en"
    study_page = admin_client.get(study.get_absolute_url()).text
    assert '<html lang="en"' in study_page
    assert "Spanish (machine-translated)" in study_page


def test_live_table_is_in_the_studys_language(db):
    study = create_open_study(kind="play", language="es")
    rater_client = RaterClient(study).pass_comprehension_check()
    rater_client.post_step("rating")
    match = rater_client.rater.sitting.match
    page = rater_client.client.get(match.get_absolute_url()).text
    assert "Notas privadas" in page
    assert re.search(r'data-now="\d+\.\d+"', page)
    assert list_untranslated_messages(page) == []
    play_until(match)
    assert "Volver al estudio" in rater_client.client.get(match.get_absolute_url()).text


def test_catalogue_in_the_home_directory_adds_a_language(settings, tmp_path):
    settings.LOCALE_PATHS = [tmp_path]
    shutil.copytree(CATALOGUE.parent, tmp_path / "pt_BR/LC_MESSAGES")
    expected = {"en": "English", "es": "Spanish (machine-translated)", "pt-br": "Brazilian Portuguese"}
    assert get_language_choices() == expected
