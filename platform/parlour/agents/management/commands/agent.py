"""`parlour agent`: add, list or try agents."""

from typing import Any, get_args

from django.core.exceptions import ValidationError
from django.core.management import CommandError, CommandParser

from parlour.accounts.models import User
from parlour.agents import editing
from parlour.agents.models import Agent
from parlour.agents.trials import dump_decisions
from parlour.core.base_command import ParlourCommand, ResultError
from parlour_games.agents import AgentSpec, BackendUnavailableError, ConfigurationError, make_policy
from parlour_games.agents.example_requests import collect_example_requests
from parlour_games.agents.presets import PRESETS
from parlour_games.engine import Status
from parlour_games.registry import GAMES, get_game

SETTING_HELP = {
    "kind": "Default: remote with --preset or --base-url, otherwise local.",
    "model": "The server's name for the model, a hub id or a directory, or a bot's level.",
    "revision": "Pin a hub commit or tag, or the snapshot that the server must report.",
    "base_url": "The server's address, which usually ends in /v1.",
    "api_key_env": "The name of the environment variable that holds the key.",
    "style": "The full transcript, or a digest or a summary for small models.",
    "belief": "The SR scaffold.",
    "intent": "The SI scaffold.",
    "odds": "Give probabilities with each belief.",
    "forecast": "Predict the other players' ballots.",
    "temperature": "0 is greedy.",
    "speech_temperature": "The temperature of messages, if it differs.",
    "top_p": "1 keeps every token.",
    "max_tokens": "The reply's budget, including reasoning.",
    "thinking_tokens": "The part of max_tokens for reasoning, for a local model or vLLM.",
    "reasoning_effort": "For a remote model that reasons.",
    "context": "A limit on prompt plus reply tokens.",
    "in_flight": "Concurrent requests from each worker.",
    "timeout": "Seconds for one request.",
    "retries": "Retries before a failure counts as an outage.",
}


class Command(ParlourCommand):
    help = "Add an agent, list the agents, or try one on sample decisions."
    subcommands = ("add", "list", "try")
    result_keys = ("name",)

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("action", choices=self.subcommands)
        parser.add_argument("name", nargs="?", help="The agent to add or try.")
        parser.add_argument_group("try").add_argument("--game", default="avalon", help=", ".join(GAMES))
        group = parser.add_argument_group("add")
        group.add_argument("--preset", choices=PRESETS, type=normalize_preset_name, help="Other options override it.")
        group.add_argument("--about", default="", help="A description.")
        group.add_argument("--open-to-visitors", action="store_true", help="Let visitors seat it.")
        for name, help_text in SETTING_HELP.items():
            flag, annotation = f"--{name.replace('_', '-')}", AgentSpec.model_fields[name].annotation
            if annotation is bool:
                group.add_argument(flag, action="store_true", default=None, help=help_text)
            else:
                group.add_argument(flag, choices=list_choices(annotation) or None, help=help_text)

    def run(self, **options: Any) -> dict[str, Any]:
        settings = {name: options[name] for name in SETTING_HELP if options[name] is not None}
        if options["action"] != "add" and (settings or options["preset"]):
            raise CommandError("Settings are options of `parlour agent add` only.")
        if options["action"] == "list":
            return {"agents": [summarize_agent(agent) for agent in Agent.objects.all()]}
        if not options["name"]:
            raise CommandError(f"Name the agent: parlour agent {options['action']} NAME")
        if options["action"] == "try":
            return try_agent(Agent.objects.get_by_name(options["name"]), options["game"])
        if "model" not in settings:
            raise CommandError("--model is required.")
        preset = PRESETS[options["preset"]].get_settings() if options["preset"] else {}
        kind = "remote" if preset or "base_url" in settings else "local"
        fields = {name: options[name] for name in ("name", "about", "open_to_visitors")}
        return add_agent(fields, {"kind": kind} | preset | settings)

    def format_result(self, result: dict[str, Any]) -> str:
        if "agents" in result:
            rows = [[agent[key] for key in ("name", "kind", "model", "base_url")] for agent in result["agents"]]
            widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
            return "\n".join("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows)
        if "decisions" in result:
            return "\n\n".join(map(format_decision, result["decisions"]))
        return f"Added {result['name']}. Check it with: parlour agent try {result['name']}"


def list_choices(annotation: Any) -> list[str]:
    """Return the non-empty values of a `Literal` annotation, or [] for any other type."""
    return [value for value in get_args(annotation) if value and isinstance(value, str)]


def normalize_preset_name(text: str) -> str:
    return "".join(filter(str.isalnum, text.lower()))


def summarize_agent(agent: Agent) -> dict[str, Any]:
    return {"name": agent.name, **agent.settings.model_dump(include={"kind", "model", "base_url", "api_key_env"})}


def add_agent(fields: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    agent = Agent(config={})
    try:
        # Shell access implies admin rights.
        editing.apply_agent_changes(User(is_superuser=True), agent, fields, settings)
    except ValidationError as error:
        messages = [
            f"{name}: {' '.join(texts)}".removeprefix("__all__: ") for name, texts in error.message_dict.items()
        ]
        raise CommandError(" ".join(messages)) from None
    agent.save()
    return summarize_agent(agent)


def try_agent(agent: Agent, game_name: str) -> dict[str, Any]:
    """Answer the sample decisions in this process, so that no worker is needed."""
    requests = collect_example_requests(get_game(game_name))
    try:
        replies = make_policy(agent.spec.copy_with_changes(retries=min(agent.spec.retries, 1))).answer(requests)
    except (ConfigurationError, BackendUnavailableError) as error:
        raise ResultError(str(error), {"name": agent.name, "valid_rate": None, "decisions": []}) from error
    decisions = dump_decisions(requests, replies)
    valid_count = sum(reply.status is not Status.INVALID for reply in replies)
    result = {"name": agent.name, "valid_rate": valid_count / len(replies), "decisions": decisions}
    if not valid_count:
        raise ResultError(f"{agent} gave no valid reply.", result)
    return result


def format_decision(decision: dict[str, Any]) -> str:
    """Model output is printed with `repr`, so that it cannot send control sequences to the terminal."""
    reply = decision["reply"]
    call = reply.get("call") or {}
    lines = [f"To {decision['seat']}: {decision['question']}"]
    if call.get("error"):
        lines += [f"  Format failure: {call['error']!r}", f"  Raw reply: {call['raw'][:300]!r}"]
    else:
        lines.append(f"  Valid: {reply['move']!r}")
    if reply.get("thought"):
        lines.append(f"  Thought: {reply['thought'][:300]!r}")
    if call.get("fallbacks"):
        lines.append(f"  Fallbacks: {', '.join(call['fallbacks'])}")
    return "\n".join(lines)
