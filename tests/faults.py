"""Fault injection: kill each service under load and count lost data. Takes minutes: pytest -s tests/faults.py"""

import csv
import io
import json
import re
import threading
import time
import zipfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count, cycle
from urllib.error import URLError

import httpx2
import psutil
import pytest
from playwright.sync_api import expect

from parlour.live.state import PLACEHOLDER_ASK_KIND
from parlour_evaluation.stats.ratings import SCALES
from parlour_games.registry import GAMES
from tests.agents.helpers import ScriptedServer, build_error_response, get_first_valid_value, respond_with_valid_json
from tests.processes import ClusterSite, LocalSite, wait_until
from tests.studies.raters import CORRECT_CHECK_ANSWERS, build_rating_data
from tests.studies.test_crowd import Visitor, open_study
from tests.tiny_model import write_tiny_model

LIVE_GAME_COUNT, HUMAN_PLAYER_COUNT, TRAINING_STEP_COUNT = 50, 5, 400
# The training worker is killed first, so that its job is still running on a fast machine.
CHILD_COMMANDS = ["worker train", "web", "worker live", "worker models", "worker batch", "clock"]
SERVICES = ["train-0", "web-0", "web-1", "live-0", "models-0", "batch-0", "clock-0", "redis", "postgres"]


def retry_until_success(operation):
    """Call `operation` until it raises no connection or HTTP error, and return its result."""
    for _ in range(400):
        with suppress(httpx2.HTTPError, URLError, OSError):
            return operation()
        time.sleep(0.5)
    raise AssertionError("The request still fails after 400 attempts.")


class ApiClient:
    def __init__(self, site, **login):
        self.client = httpx2.Client(base_url=f"{site.url}/api/v1/", trust_env=False, timeout=60)
        self.client.headers["Authorization"] = f"Token {self('tokens/', login)['token']}"

    def __call__(self, path, body=None):
        def send_request():
            response = self.client.get(path) if body is None else self.client.post(path, json=body)
            if response.status_code >= 500:
                response.raise_for_status()
            if response.status_code == 409:
                return None
            assert response.is_success, response.text
            return response.json()

        return retry_until_success(send_request)


class LoadGenerator:
    def __init__(self, site, model):
        self.site, self.api = site, ApiClient(site, username="admin", password=site.password)
        self.stop_event = threading.Event()
        self.moves, self.ratings = [], []
        self.api("agents/", {"name": "remote", "config": model.build_spec(timeout=5).model_dump(mode="json")})

    def count_live_matches(self):
        return self.api("matches/?state=live")["count"]

    def iterate_matches(self):
        """Yield the matches that are not staff-only. This excludes study games and rollouts, which may be partial."""
        for number in count(1):
            page = self.api(f"matches/?page={number}")
            yield from (match for match in page["results"] if match["visibility"] != "staff")
            if not page["next"]:
                return

    def replenish_tables(self):
        games = cycle(GAMES.values())
        for number in count():
            while self.count_live_matches() >= LIVE_GAME_COUNT and not self.stop_event.wait(1):
                pass
            if self.stop_event.is_set():
                return
            game = GAMES["avalon"] if number % 10 == 0 else next(games)
            first_agent = "remote" if number % 10 == 0 else "strong"
            self.api("tables/", {"game": game.name, "seats": [first_agent] + ["strong"] * (game.default_size - 1)})

    def play_as_guest(self):
        """Play matches as a guest, and append each acknowledged move to `self.moves`."""
        guest = ApiClient(self.site)
        while not self.stop_event.is_set():
            table = guest("tables/", {"game": "avalon", "seats": ["@me"] + ["strong"] * 4})
            while (table := guest(f"tables/{table['code']}/"))["state"] == "live":
                if ask := table["ask"]:
                    move = (
                        get_first_valid_value(ask["schema"])
                        if ask["kind"] != "speak"
                        else f"Said at step {ask['step']}."
                    )
                    if guest(f"tables/{table['code']}/answer/", {"step": ask["step"], "move": move}):
                        # Answers to placeholder asks are not stored in the record.
                        self.moves += [(table["code"], ask["step"], move)] * (ask["kind"] != PLACEHOLDER_ASK_KIND)
                time.sleep(0.3)

    def simulate_raters(self, link):
        for number in count():
            if self.stop_event.wait(2):
                return
            visitor = Visitor(self.site)
            if b"agree" not in retry_until_success(lambda: visitor.get(link)):  # noqa: B023
                return
            self.simulate_rater(visitor, link, number)

    def simulate_rater(self, visitor, link, number):
        url = retry_until_success(lambda: visitor.post(link, agree=""))
        for step, answers in (
            ("guide", {}),
            ("check", CORRECT_CHECK_ANSWERS | {"try": 0}),
            ("practice", dict.fromkeys(SCALES, 3)),
        ):
            retry_until_success(lambda: visitor.post(url, step=step, **answers))  # noqa: B023
        while 'id="scores"' in (page := retry_until_success(lambda: visitor.get(url)).decode()):
            form = build_rating_data(page, comment=f"rating {number}.{len(self.ratings)}")
            retry_until_success(lambda: visitor.post(url, **form))  # noqa: B023
            self.ratings.append(form["comment"])
            time.sleep(1)


def kill_service(site, name):
    """Kill service `name`. `parlour up` restarts its children; cluster services are restarted here, as by Compose."""
    if isinstance(site, ClusterSite):
        site.programs[name].kill()
        time.sleep(3)
        site.programs[name].start()
    else:
        children = psutil.Process(site.process.pid).children()
        next(child for child in children if f"-m parlour {name}" in " ".join(child.cmdline())).kill()


@pytest.mark.parametrize("site_class", [LocalSite, ClusterSite], ids=["embedded", "postgres-and-redis"])
def test_no_data_is_lost_when_services_are_killed(site_class, tmp_path, new_page):
    model = ScriptedServer()
    with site_class(tmp_path / "home", PARLOUR_PACE="0.5", OMP_NUM_THREADS="1") as site, ThreadPoolExecutor(16) as pool:
        load, admin = LoadGenerator(site, model), Visitor(site)
        api, study = load.api, open_study(admin)
        link = re.search(r"/join/\w+/", admin.get(study).decode())[0]
        changes = {
            "agent.model": write_tiny_model(tmp_path / "tiny"),
            "grpo.steps": TRAINING_STEP_COUNT,
            "evaluation.deals": 4,
        }
        api("training/jobs/", {"name": "avalon-reading-cpu", "changes": changes})
        job = f"training/jobs/{api('training/jobs/')['results'][0]['id']}/"
        wait_until(lambda: api(job)["done"] > 0, 180)
        pages = [new_page() for _ in range(3)]
        for page, url in zip(pages, cycle([site.url, site.other_url]), strict=False):
            code = api("tables/", {"game": "avalon", "seats": ["strong"] * 7})["code"]
            page.goto(f"{url}/matches/{code}/")
        futures = [
            pool.submit(load.replenish_tables),
            pool.submit(load.simulate_raters, link),
            *(pool.submit(load.play_as_guest) for _ in range(HUMAN_PLAYER_COUNT)),
        ]
        try:
            wait_until(lambda: load.count_live_matches() >= LIVE_GAME_COUNT)
            interruptions = 0
            for name in SERVICES if site_class is ClusterSite else CHILD_COMMANDS:
                interruptions += ("train" in name or name == "postgres") and api(job)["state"] == "running"
                kill_service(site, name)
                pages[0].wait_for_timeout(6000)
            for script in (lambda body: time.sleep(60), lambda body: build_error_response(500, "Down")):
                model.script = script
                pages[0].wait_for_timeout(25_000)
        finally:
            model.script = respond_with_valid_json
            load.stop_event.set()
        for task in futures:
            task.result()
        wait_until(lambda: not load.count_live_matches() and api(job)["state"] not in ("queued", "running"), 1200, 2)

        for page in pages:
            expect(page.get_by_role("heading", name="Game over")).to_be_visible()
            streamed = page.locator("#log li").all_inner_texts()
            page.get_by_role("link", name="Open the replay").click()
            page.wait_for_url("**at=start")
            page.goto(page.url.replace("at=start", "at=end"))
            assert page.locator("#log li").all_inner_texts() == streamed
        stored = Counter(
            (code, answer["step"], json.dumps(answer["move"]))
            for code in {code for code, _, _ in load.moves}
            for answer in api(f"matches/{code}/decisions/?page_size=200")["results"]
            if answer["seat"] == "Alice"
        )
        admin.post(study + "close/")
        with zipfile.ZipFile(io.BytesIO(admin.get(study + "files/archive.zip"))) as archive:
            comments = [row["comment"] for row in csv.DictReader(io.StringIO(archive.read("comments.csv").decode()))]
        state_counts = Counter(match["state"] for match in load.iterate_matches())
        counts = {
            "games finished": state_counts.pop("finished"),
            "games not finished": state_counts.total(),
            "moves acknowledged": len(load.moves),
            "moves lost or doubled": sum(stored[code, step, json.dumps(move)] != 1 for code, step, move in load.moves),
            "ratings acknowledged": len(load.ratings),
            "ratings lost or doubled": sum(comments.count(comment) != 1 for comment in load.ratings),
            "job interrupted": interruptions,
            "job resumed": api(job)["attempt"] - 1,
        }
        print(counts)
        assert counts["games not finished"] == 0
        assert counts["moves lost or doubled"] == 0
        assert counts["ratings lost or doubled"] == 0
        assert api(job)["state"] == "done"
        assert api("training/checkpoints/")["count"] == 1
        assert 1 <= counts["job resumed"] <= interruptions
