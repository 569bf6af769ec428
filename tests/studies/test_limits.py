"""Exceeding a limit in docs/studies.md gives an error message."""

import os
import subprocess
import sys
import zipfile

import pytest
from django.test import Client

from parlour.core.rate_limits import RateLimit
from parlour_evaluation.studies import rater_views
from parlour_games.engine import InvalidInputError
from tests.studies.raters import RaterClient, build_rating_data, create_draft_study, create_open_study
from tests.studies.test_ratings_file import HEADER

MEMORY_LIMITED_SCRIPT = """
import resource, sys
from pathlib import Path
import django
django.setup()
from parlour_evaluation.studies.analysis_command import ReadOptions, analyze_file
resource.setrlimit(resource.RLIMIT_DATA, (400_000_000,) * 2)
for path in sys.argv[1:]:
    try:
        analyze_file(Path(path), ReadOptions())
    except ValueError as error:
        print(str(error).splitlines()[-1])
"""


def test_oversized_files_are_rejected_within_a_memory_limit(tmp_path):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(20_000_000_000)
    archive = zipfile.ZipFile(tmp_path / "bomb", "w", zipfile.ZIP_DEFLATED, compresslevel=1)
    with archive, archive.open("ratings.csv", "w") as file:
        file.writelines([bytes(1_000_000)] * 500)
    (tmp_path / "wide").write_text(HEADER + "," * 49_000_000)
    (tmp_path / "wrong").write_text(HEADER + "x\n" * 24_000_000)
    env = os.environ | {"PARLOUR_HOME": str(tmp_path), "DJANGO_SETTINGS_MODULE": "parlour.settings"}
    files = [tmp_path / name for name in ("huge", "bomb", "wide", "wrong")]
    process = subprocess.run(
        [sys.executable, "-c", MEMORY_LIMITED_SCRIPT, *files],
        env=env | {"OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )
    for file in files:
        file.unlink()
    assert process.stdout.splitlines() == [
        *["A ratings file can have 50 MB at most."] * 2,
        "A line can have 100,000 characters at most. Is this a CSV file?",
        "Row 1002 and many before it lack the header's delimiter.",
    ], process.stderr


@pytest.mark.parametrize("kind", ["read", "play"])
def test_study_size_is_limited(db, kind):
    with pytest.raises(InvalidInputError, match="from 2 to 2,000"):
        create_draft_study(kind=kind, size=10**9)


def test_invitation_and_wording_sizes_are_limited(admin_client, monkeypatch):
    url = (study := create_draft_study(kind="play")).get_absolute_url()
    for names in ("a\n" * 501, "a" * 101):
        assert "up to 500 names" in admin_client.post(url + "invite/", {"names": names}, follow=True).text
    assert "at most 20000 characters" in admin_client.post(url + "wording/", {"consent": "a" * 20_001}).text
    monkeypatch.setattr("parlour_evaluation.studies.models.study.MAX_RATERS", 2)
    assert "2 raters at most" in admin_client.post(url + "invite/", {"names": "a\nb\nc"}, follow=True).text
    assert not study.raters.exists()


def test_joins_drafts_and_comment_length_are_limited(db, monkeypatch):
    study = create_open_study(size=2)
    person = RaterClient(study).pass_comprehension_check()
    form = build_rating_data(person.get_page())
    assert "at most 2000 characters" in person.post_step(**form, comment="a" * 2001).text
    monkeypatch.setattr(rater_views, "DRAFT_RATE_LIMIT", RateLimit("one-draft", 1, 10**9))
    assert [person.client.post(person.url + "draft/", form).status_code for _ in range(2)] == [204, 429]
    monkeypatch.setattr(rater_views, "JOIN_RATE_LIMIT", RateLimit("no-joins", 0, 10**9))
    assert "Too many people have joined" in Client().post(f"/join/{study.link}/", {"agree": ""}).text


@pytest.mark.parametrize("depth", [500, 200_000])
def test_deeply_nested_options_are_rejected(admin_client, depth):
    options = '"options": {"roles": %s}' % ("[" * depth + "]" * depth)
    study = '"name": "x", "game": "avalon", "base": "naive", "rft": "strong", "opponents": ["naive"], "size": 2'
    for path, body in (
        ("studies", f"{{{study}, {options}}}"),
        ("experiments", f'{{"plan": {{"preset": "evaluation", "agents": ["strong"], {options}}}}}'),
    ):
        assert admin_client.post(f"/api/v1/{path}/", body, "application/json").status_code == 400
