"""The requests and commands that `parlour bench pages` times. A name in braces is an attribute of `SiteFixture`."""

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from django.urls import URLResolver, get_resolver, resolve

from parlour.cli import COMMAND_SUMMARIES as ALL_COMMANDS
from parlour_bench.site_fixture import (
    EXPERIMENT_PLAN,
    PASSWORD,
    SMALL_TRAINING_ARGS,
    STUDY_PAYLOAD,
    build_rating_payload,
)


class RequestCase(NamedTuple):
    user_key: str
    """The name of a user attribute of `SiteFixture`, or "visitor" for an anonymous request."""
    path: str
    data: dict[str, Any] | Callable[..., dict[str, Any]] | None = None
    """The POST data, or a function that builds it from the route's keyword arguments. None for a GET."""

    def __str__(self) -> str:
        return f"{'GET' if self.data is None else 'POST'} {self.path} ({self.user_key})"


def build_get_cases(user_key: str, paths: str) -> list[RequestCase]:
    return [RequestCase(user_key, path) for path in paths.split()]


def build_post_cases(user_key: str, payloads_by_path: dict[str, Any]) -> list[RequestCase]:
    return [RequestCase(user_key, path, payload) for path, payload in payloads_by_path.items()]


GET_CASES = [
    *build_get_cases(
        "visitor",
        """
        / /lobby/ /games/werewolf/ /tables/new/ /leaderboard/ /healthz /login/ /signup/
        /matches/ /matches/?page=1500 /matches/?q=naive /matches/?game=avalon&winner=good /matches/?agent=naive
        /matches/?collection={collection} /matches/{waiting.code}/ /tables/{waiting.code}/news/ /matches/{live.code}/
        /matches/{ended.code}/ /matches/{ended.code}/?view=all /matches/{ended.code}/board/?at=end
        /matches/{ended.code}/analysis/ /join/{link}/ /rate/{rater.token}/ /rate/{rater.token}/withdraw/
        /api/v1/ /api/v1/schema/ /api/v1/games/ /api/v1/games/avalon/ /api/v1/leaderboard/?game=avalon
        /api/v1/matches/ /api/v1/matches/?q=naive /api/v1/matches/{ended.code}/ /api/v1/matches/{ended.code}/events/
        /api/v1/matches/{live.code}/events/ /api/v1/matches/{ended.code}/beliefs/
        /api/v1/collections/ /api/v1/collections/{collection.pk}/
        """,
    ),
    *build_get_cases("player", "/ /matches/?mine /account/ /account/password/"),
    *build_get_cases(
        "admin",
        """
        /workers/ /people/ /matches/ /matches/?q=naive /matches/?game=avalon&winner=good /matches/{table.code}/
        /matches/{ended.code}/decisions/ /matches/{ended.code}/decisions/0/ /leaderboard/
        /agents/+deleted/{bot.pk}/ /studies/{study}/model-runs/
        /agents/ /agents/+new/ /agents/strong/ /agents/smollm2-135m/ /agents/naive/edit/ /agents/naive/copy/
        /agents/naive/trial/ /experiments/ /experiments/new/ /experiments/{experiment}/
        /experiments/{experiment}/progress/ /reports/ /reports/{collection.pk}/evaluation/
        /reports/{collection.pk}/reading/ /reports/{collection.pk}/deception/
        /interventions/ /interventions/{intervention.pk}/ /interventions/{intervention.pk}/{pair.pk}/
        /interventions/what-if/{pair.match.code}/{pair.position}/ /api/v1/interventions/
        /api/v1/interventions/{intervention.pk}/ /api/v1/interventions/{intervention.pk}/results/
        /studies/ /studies/new/ /studies/new/?source=collections /studies/{study}/ /studies/{draft}/pairing/
        /studies/{draft}/wording/ /studies/{draft}/preview/rating/ /studies/{closed}/results/
        /studies/{closed}/files/archive.zip /studies/analyze/ /studies/{study}/design.json
        /training/ /training/new/ /training/jobs/{job.pk}/ /training/compare/?job={job.pk}&job={other_job}
        /training/sweeps/{job.pk}/ /training/jobs/{job.pk}/group/
        /training/checkpoints/{job.checkpoint.pk}/ /training/checkpoints/{job.checkpoint.pk}/download/
        /api/v1/people/ /api/v1/people/{player.pk}/ /api/v1/matches/ /api/v1/matches/{ended.code}/decisions/
        /api/v1/collections/ /api/v1/tables/{table.code}/ /api/v1/agents/ /api/v1/agents/naive/
        /api/v1/agents/naive/trial/ /api/v1/experiments/ /api/v1/experiments/{experiment}/
        /api/v1/reports/ /api/v1/reports/evaluation/?collection={collection}
        /api/v1/studies/ /api/v1/studies/{study}/ /api/v1/studies/{study}/progress/ /api/v1/studies/{closed}/results/
        /api/v1/studies/{study}/design/
        /api/v1/training/recipes/ /api/v1/training/recipes/avalon-outcome/ /api/v1/training/jobs/
        /api/v1/training/jobs/{job.pk}/ /api/v1/training/jobs/{job.pk}/steps/ /api/v1/training/checkpoints/
        /api/v1/training/checkpoints/{job.checkpoint.pk}/ /api/v1/training/checkpoints/{job.checkpoint.pk}/download/
        """,
    ),
]

# The page and the API take the same fields for these.
TABLE_ACTION_PAYLOADS = {
    "{new_waiting.code}/ready/": {"ready": "yes"},
    "{new_waiting.code}/fill/": {},
    "{new_waiting.code}/remove/": {"seat": "Bob"},
    "{new_table.code}/answer/": {"step": 0, "move": "I trust Carol."},
    "{new_table.code}/leave/": {},
    "{table.code}/return/": {},
    "{table.code}/notes/": {"notes": "Bob bluffs."},
    "{new_anonymous.code}/guess/": {"people": ["Bob"]},
}
LOGIN_PAYLOAD = {"username": "{new_user.username}", "password": PASSWORD}
POST_CASES = [
    *build_post_cases(
        "visitor",
        {
            "/login/": LOGIN_PAYLOAD,
            "/signup/": {"username": "{new_name}", "password1": PASSWORD, "password2": PASSWORD},
            "/play/": {"game": "avalon"},
            "/join/{link}/": {"agree": ""},
            "/rate/{new_rater.token}/": build_rating_payload,
            "/rate/{rater.token}/draft/": build_rating_payload,
            "/rate/{rater.token}/heartbeat/": {},
            "/rate/{new_rater.token}/withdraw/": {},
            "/api/v1/tokens/": LOGIN_PAYLOAD,
        },
    ),
    *build_post_cases(
        "new_user",
        {
            "/logout/": {},
            "/tables/{new_waiting.code}/join/": {},
            "/api/v1/tables/{new_waiting.code}/join/": {},
            "/api/v1/tables/": {"game": "avalon", "seats": ["@me", *["strong"] * 4]},
        },
    ),
    *build_post_cases(
        "admin",
        {f"{root}/tables/{path}": data for root in ("", "/api/v1") for path, data in TABLE_ACTION_PAYLOADS.items()},
    ),
    *build_post_cases(
        "admin",
        {
            "/agents/{new_agent}/delete/": {},
            "/agents/naive/trial/": {},
            "/experiments/{new_experiment}/cancel/": {},
            "/experiments/{experiment}/publish/": {},
            "/interventions/{intervention.pk}/cancel/": {},
            "/api/v1/interventions/{intervention.pk}/cancel/": {},
            "/api/v1/interventions/{intervention.pk}/resume/": {},
            "/studies/{new_draft}/launch/": {},
            "/studies/{draft}/plan/": {
                "ratings_per_game": 2,
                "games_per_rater": 2,
                "attention_checks": 1,
                "hold_minutes": 60,
            },
            "/studies/{study}/recruiting/": {"link_open": "on", "prolific_open": "on"},
            "/studies/{study}/invite/": {"names": "{new_name}"},
            "/studies/{study}/exclude/{new_rater.pk}/": {"reason": "Too quick."},
            "/studies/{study}/reinstate/{rater.pk}/": {},
            "/studies/{closed}/models/": {"agent": "smollm2-135m"},
            "/training/jobs/{new_job}/cancel/": {},
            "/training/sweeps/{job.pk}/cancel/": {},
            "/training/sweeps/{job.pk}/resume/": {},
            "/training/jobs/{new_stopped_job}/resume/": {},
            "/training/jobs/{new_stopped_job}/delete/": {},
            "/api/v1/agents/": {"name": "{new_name}", "copy_of": "smollm2-135m"},
            "/api/v1/experiments/": {"plan": EXPERIMENT_PLAN},
            "/api/v1/experiments/estimate/": {"plan": EXPERIMENT_PLAN | {"agents": ["smollm2-135m"]}},
            "/api/v1/experiments/{new_experiment}/cancel/": {},
            "/api/v1/experiments/{new_stopped_experiment}/resume/": {},
            "/api/v1/studies/": STUDY_PAYLOAD,
            "/api/v1/studies/{new_draft}/state/": {"move": "launch"},
            "/api/v1/studies/{study}/invite/": {"names": ["First", "Second"]},
            "/api/v1/studies/{study}/exclude/": {"rater": "{new_rater.pk}", "reason": "Too quick."},
            "/api/v1/studies/{study}/reinstate/": {"rater": "{rater.pk}"},
            "/api/v1/training/jobs/": {"name": "avalon-reading-cpu"},
            "/api/v1/training/jobs/{new_job}/cancel/": {},
            "/api/v1/training/jobs/{new_stopped_job}/resume/": {},
        },
    ),
]

COMMANDS = [
    "--help",
    "up",
    "doctor",
    "plugins",
    "agent list",
    "agent add {new_name} --preset vllm --model base",
    "agent try naive",
    "play avalon",
    "claims Hello --game werewolf --speaker Bob",
    "play avalon --games 100",
    "import {new_export}",
    "export --collection {collection} --out {new_file}",
    "export --collection {collection} --format chat --decisions vote --winners --out {new_file}",
    "export --collection {collection} --format parquet --out {new_file}",
    "show {ended.code}",
    "experiment evaluation --agent strong --base naive --games 5",
    "experiment list",
    "intervene remove --collection {collection} --game avalon --messages 4",
    "report evaluation --collection {collection}",
    "report reading --collection {collection}",
    "report leaderboard --game avalon",
    "study analyze {closed}",
    "study export {closed}",
    f"train avalon-reading-cpu --set=agent.model={{model}} {' '.join(SMALL_TRAINING_ARGS)}",
    "checkpoint merge {job.checkpoint} --out {new_file}",
    "serve smollm2-135m --print",
    # Only start-up is timed: `up` runs web, worker and clock, `load` needs vLLM, and `bench` is this command.
    *(f"{name} --help" for name in ("web", "worker", "clock", "load", "bench")),
]
BACKUP_COMMANDS = ["backup {new_file}", "restore {file}"]


def iterate_routes(resolver: URLResolver, prefix: str = "") -> Iterator[str]:
    for pattern in resolver.url_patterns:
        route = prefix + str(pattern.pattern).removeprefix("^")
        yield from iterate_routes(pattern, route) if isinstance(pattern, URLResolver) else [route]


def list_untimed_targets() -> list[str]:
    """Return the routes and commands that have no benchmark case."""
    paths = [re.sub(r"\{.*?\}", "1", case.path).partition("?")[0] for case in GET_CASES + POST_CASES]
    timed_targets = {resolve(path).route for path in paths} | {line.split()[0] for line in COMMANDS + BACKUP_COMMANDS}
    return [name for name in [*iterate_routes(get_resolver()), *ALL_COMMANDS] if name not in timed_targets]
