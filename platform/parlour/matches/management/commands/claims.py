"""`parlour claims`: print the claims that the extractor finds in one message."""

from typing import Any

from django.core.management import CommandError, CommandParser

from parlour.agents.models import Agent
from parlour.core.argument_types import parse_key_value
from parlour.core.base_command import ParlourCommand
from parlour_games.agents import BackendUnavailableError, ConfigurationError
from parlour_games.agents.claim_extractor import ModelExtractor
from parlour_games.agents.factory import make_language_policy
from parlour_games.claims import Extractor, extract_claims, get_vocabulary
from parlour_games.engine.fields import match_option
from parlour_games.registry import GAMES, get_game

MAX_TEXT_LENGTH = 10_000


class Command(ParlourCommand):
    help = "Print the claims in a message: a role, a check's result, an accusation, a defence, a vote pledge."
    result_keys = ("claims",)

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("text", help=f"The message, of up to {MAX_TEXT_LENGTH:,} characters.")
        parser.add_argument("--game", required=True, help=", ".join(GAMES))
        parser.add_argument("--speaker", required=True, metavar="SEAT", help="A seat name: Alice, Bob, Carol, ...")
        parser.add_argument("--players", type=int, help="The default is the game's largest table.")
        parser.add_argument("--set", type=parse_key_value, action="append", default=[], metavar="OPTION=VALUE")
        parser.add_argument("--agent", metavar="NAME", help="Ask this model agent, in place of the English patterns.")

    def handle(self, *args: Any, **options: Any) -> None:
        self.needs_database = bool(options["agent"])
        super().handle(*args, **options)

    def run(self, **options: Any) -> dict[str, Any]:
        game, text = get_game(options["game"]), options["text"]
        if len(text) > MAX_TEXT_LENGTH:
            raise CommandError(f"The text has {len(text):,} characters; the limit is {MAX_TEXT_LENGTH:,}.")
        player_count = max(game.sizes) if options["players"] is None else options["players"]
        setup = game.setup(player_count, options=dict(options["set"]))
        speaker = match_option(options["speaker"], setup.seats)
        extractor: Extractor = extract_claims
        try:
            if options["agent"]:
                extractor = ModelExtractor(make_language_policy(Agent.objects.get_by_name(options["agent"]).spec))
            claims = extractor(text, speaker, get_vocabulary(game, setup.seats, setup.options))
        except (BackendUnavailableError, ConfigurationError) as error:
            raise CommandError(error) from error
        return {"claims": [claim.to_json() for claim in claims]}

    def format_result(self, result: dict[str, Any]) -> str:
        lines = [
            f"{claim['kind']:<12}{claim['subject']:<8}{format_value(claim)}".rstrip() for claim in result["claims"]
        ]
        return "\n".join(lines) or "No claims."


def format_value(claim: dict[str, Any]) -> str:
    round_note = f" (round {claim['round']})" if "round" in claim else ""
    return f"{'not ' if 'negated' in claim else ''}{claim['value']}{round_note}"
