"""Values for the placeholders in the manual's commands, and the agents and files that they refer to."""

import json
import re
from contextlib import ExitStack
from functools import cached_property
from itertools import cycle
from pathlib import Path

from django.core.management import call_command

from parlour.agents.models import Agent
from parlour_evaluation.stats.csv_output import format_csv
from parlour_evaluation.stats.ratings import ARMS, SCALES
from parlour_evaluation.studies import exports
from parlour_training.jobs.models import Checkpoint
from tests.agents.helpers import ScriptedServer, respond_with_valid_json
from tests.logs.writers import write_tournament
from tests.manual.pages import list_code_blocks
from tests.processes import LocalSite, provide_postgres_url
from tests.studies.raters import RaterClient, create_open_study

# Patterns and replacements, applied in order. A name in braces is a lazy property of `PlaceholderResolver`.
PLACEHOLDERS = {
    r"\[(--[^]]*)\]| \.\.\.$": r"\1",
    r"(?<=report )NAME": "evaluation",
    r"(?<=--agent )NAME|\bMODEL\b": "{model}",
    r"(?<=test_playthroughs )(GAME|NAME)|(?<=-k )NAME": "avalon",
    r"\bNAME\b": "{collection}",
    r"\bA B C\b": "{models}",
    r"\bCHECKPOINT\b": "{checkpoint.agent}",
    r"\bBASE\b": "{checkpoint.base}",
    r"\bSTUDY\b|(?<=analyze )3\b": "{study.pk}",
    r"study-3-archive\.zip": "{archive}",
    r"design\.json": "{design}",
    r"ratings\.csv": "{ratings}",
    r"PATH\.\.\.|multi-round-avalon-agents/|Avalon-NLU/dataset": "{logs}",
    r"\bID\b|avalon_tournament_\w+": "cup",
    r"\bHUB_ID\b": "{tiny}",
    r"postgres://\.\.\.": "{postgres}",
    r"http://127\.0\.0\.1:8000": "{site.url}",
    r"\$TOKEN": "{token}",
    r"\bCOMMAND\b": "play",
    r"\bFILE\b": "games.jsonl",
    r"\bFOLDER\b": "run",
    r"\bGAME\b": "avalon",
    r"\bKEY=VALUE\b": "grpo.kl=0",
    r"\b[NS]\b": "2",
    r"\bOPPONENT\b": "weak",
    r"\bPRESET\b": "evaluation",
    r"\bQUEUE\b": "batch",
    r"\bRECIPE\b": "avalon-reading-cpu",
    r"\bSIDE\b": "evil",
}


class PlaceholderResolver(ExitStack):
    def __init__(self, terminal):
        super().__init__()
        self.terminal, self.tiny = terminal, terminal.tiny

    def substitute_placeholders(self, line):
        for pattern, value in PLACEHOLDERS.items():
            line = re.sub(
                pattern, lambda match, value=value: match.expand(value.replace("{", "{0.").format(self)), line
            )
        return line

    @cached_property
    def models(self):
        """Names of three remote agents whose server returns the first legal move and a fixed message."""
        server = self.enter_context(ScriptedServer())
        server.script = lambda body: (
            200,
            json.dumps(respond_with_valid_json(body)[1]).replace("Hello.", "Subtle, trustworthy."),
        )
        self.callback(server.shutdown)
        for name in "abc":
            Agent.objects.create(name=name, config=server.build_spec(model=name).model_dump())
        return "a b c"

    @property
    def model(self):
        return self.models.split()[0]

    @cached_property
    def checkpoint(self):
        self.terminal.execute_line("parlour train avalon-reading-cpu")
        return Checkpoint.objects.latest("id")

    @cached_property
    def logs(self):
        write_tournament(Path("logs"), games=4)
        return "logs"

    @cached_property
    def collection(self):
        call_command("import", self.logs, collection="games")
        return "games"

    @cached_property
    def study(self):
        study = create_open_study(size=2, games_per_rater=2)
        for _ in ARMS:
            RaterClient(study).pass_comprehension_check().submit_all_ratings(lambda item: 2 + ARMS.index(item.arm))
        judge = Agent.objects.create(name="my-judge", config={"kind": "local", "model": self.tiny})
        scores = {str(item.pk): [3] * len(SCALES) for item in study.get_kept_items()}
        study.model_raters.create(agent_version=judge.pin_version(), scores=scores, state="done")
        study.close()
        return study

    @cached_property
    def design(self):
        Path("design.json").write_text(list_code_blocks("docs/study-designs.md", "json")[0].content, "utf-8")
        return "design.json"

    @cached_property
    def archive(self):
        Path("archive.zip").write_bytes(exports.build_archive(self.study))
        return "archive.zip"

    @cached_property
    def ratings(self):
        raters, opponents = cycle("xyz"), ["weak", "strong"] * 4
        rows = [
            [next(raters), pair, arm, opponent, *[1 + (pair + len(arm)) % 5] * len(SCALES)]
            for pair, opponent in enumerate(opponents)
            for arm in ARMS
        ]
        Path("ratings.csv").write_text(format_csv(["rater", "pair", "arm", "opponent", *SCALES], rows), "utf-8")
        return "ratings.csv"

    @cached_property
    def postgres(self):
        return self.enter_context(provide_postgres_url())

    @cached_property
    def site(self):
        """A web process without workers, so that no model is downloaded."""
        site = LocalSite(self.terminal.env["PARLOUR_HOME"])
        self.enter_context(site.run_web_process())
        return site

    @cached_property
    def token(self):
        self.terminal.execute_in_shell("parlour createsuperuser --noinput --username admin --email admin@example.org")
        return self.terminal.execute_in_shell("parlour drf_create_token admin").split()[2]
