"""Many raters at once, against a real server on each database."""

import csv
import io
import subprocess
import sys
import zipfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from http.cookiejar import CookieJar
from threading import Barrier
from urllib.parse import urlencode
from urllib.request import HTTPCookieProcessor, HTTPRedirectHandler, ProxyHandler, build_opener

import pytest

from tests.processes import LocalSite, provide_postgres_url, wait_until
from tests.studies.raters import build_rating_data

RATINGS_PER_GAME, GAMES_PER_RATER, EXCESS_RATER_COUNT = 20, 2, 10


class NoRedirectHandler(HTTPRedirectHandler):
    def http_error_302(self, request, response, *details):
        return response


class Visitor:
    def __init__(self, site):
        self.site, self.cookies = site, CookieJar()
        self.opener = build_opener(ProxyHandler({}), HTTPCookieProcessor(self.cookies), NoRedirectHandler)

    def get(self, path):
        return self.opener.open(self.site.url + path).read()

    def post(self, path, **data):
        token = next(cookie.value for cookie in self.cookies if cookie.name == "csrftoken")
        body = urlencode({"csrfmiddlewaretoken": token, **data}, doseq=True).encode()
        with self.opener.open(self.site.url + path, body) as response:
            assert response.status == 302, response.read().decode()
            return response.headers["Location"]


@pytest.fixture(params=["sqlite", "postgres"])
def server(request, tmp_path):
    with ExitStack() as stack:
        if request.param == "sqlite":
            yield request.getfixturevalue("site")
        else:
            yield stack.enter_context(LocalSite(tmp_path, DATABASE_URL=stack.enter_context(provide_postgres_url())))


def map_concurrently(function, items):
    barrier = Barrier(len(items))

    def call_after_barrier(item):
        barrier.wait()
        return function(item)

    with ThreadPoolExecutor(len(items)) as pool:
        return list(pool.map(call_after_barrier, items))


def open_study(admin, pair_count):
    admin.get("/login/")
    admin.post("/login/", username="admin", password=admin.site.password)
    # The shortest game there is, because page rendering dominates the run time.
    rules = {"option_turn_budget": 1, "option_rounds": 1, "option_final_vote": "plurality"}
    arms = {"name": f"Crowd {pair_count}", "side": "locals", "base": "naive", "rft": "strong", "opponents": "naive"}
    url = admin.post("/studies/new/?game=spyfall", **arms, **rules, players=3, size=pair_count)
    admin.post(
        url + "plan/",
        ratings_per_game=RATINGS_PER_GAME,
        games_per_rater=GAMES_PER_RATER,
        attention_checks=1,
        hold_minutes=60,
    )
    wait_until(lambda: b"pairs kept" in admin.get(url), poll_seconds=0.5)
    admin.post(url + "launch/")
    return url


def create_qualified_raters(server, study_url, rater_count):
    """Return (client, URL) for new raters at the rating stage. Skipping the earlier steps halves the run time."""
    code = (
        "from parlour_evaluation.studies.models import Rater\n"
        f"raters = [Rater(study_id={study_url.split('/')[-2]}, stage='rating') for _ in range({rater_count})]\n"
        "print(*(rater.get_absolute_url() for rater in Rater.objects.bulk_create(raters)))"
    )
    command = [sys.executable, "-m", "django", "shell", "--no-imports", "-c", code]
    return [(Visitor(server), url) for url in subprocess.check_output(command, env=server.env, text=True).split()]


@pytest.mark.slow
@pytest.mark.parametrize("pair_count", [2, 10], ids=["50-raters", "210-raters"])
def test_concurrent_ratings_are_stored_once_and_within_quota(server, pair_count):
    """There are more raters than the quotas admit, so they race for the last slots. Every third form is sent twice."""
    rater_count = 2 * pair_count * RATINGS_PER_GAME // GAMES_PER_RATER + EXCESS_RATER_COUNT
    admin = Visitor(server)
    study_url = open_study(admin, pair_count)
    raters, submitted_comments = create_qualified_raters(server, study_url, rater_count), []
    for round_index in range(GAMES_PER_RATER):
        pages = map_concurrently(lambda rater: rater[0].get(rater[1]).decode(), raters)
        raters = [rater for rater, page in zip(raters, pages, strict=True) if 'id="scores"' in page]
        forms = [
            build_rating_data(page, comment=f"{round_index}.{index}")
            for index, page in enumerate(pages)
            if 'id="scores"' in page
        ]
        submissions = list(zip(raters, forms, strict=True))
        map_concurrently(
            lambda submission: submission[0][0].post(submission[0][1], **submission[1]), submissions + submissions[::3]
        )
        submitted_comments += [form["comment"] for form in forms]
    admin.post(study_url + "close/")
    with zipfile.ZipFile(io.BytesIO(admin.get(study_url + "files/archive.zip?comments=1"))) as archive:
        ratings, comments = (
            list(csv.DictReader(io.StringIO(archive.read(name).decode()))) for name in ("ratings.csv", "comments.csv")
        )
    assert sorted(row["comment"] for row in comments) == sorted(submitted_comments)
    assert list(Counter((row["pair"], row["arm"]) for row in ratings).values()) == [RATINGS_PER_GAME] * 2 * pair_count
    for column in ("arm", "pair"):
        assert set(Counter((row["rater"], row[column]) for row in ratings).values()) == {1}
