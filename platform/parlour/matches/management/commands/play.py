"""`parlour play`: play games between agents, and store them."""

from collections import Counter
from itertools import batched
from typing import Any

from django.core.management import CommandError, CommandParser
from tqdm import tqdm

from parlour.agents.models import Agent
from parlour.core.argument_types import parse_key_value, parse_positive_int
from parlour.core.base_command import ParlourCommand
from parlour.matches import repository
from parlour.matches.batch import play_matches
from parlour.matches.models import Match
from parlour_games.agents import BackendUnavailableError, ConfigurationError
from parlour_games.measures.validity import count_valid_replies
from parlour_games.registry import GAMES, get_game


class Command(ParlourCommand):
    help = "Play games between agents and store them. Seats that are not named get the strong bot."
    result_keys = ("games", "winners", "valid_rate")

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("game", help=", ".join(GAMES))
        parser.add_argument("--players", type=int)
        parser.add_argument("--games", type=parse_positive_int, default=1)
        parser.add_argument("--seed", help="The same seed gives the same deals.")
        parser.add_argument("--set", type=parse_key_value, action="append", default=[], metavar="OPTION=VALUE")
        agent_help = "WHO is a seat's name or number, a role, a side, or `all`."
        parser.add_argument(
            "--agent", type=parse_key_value, action="append", default=[], metavar="WHO=AGENT", help=agent_help
        )
        parser.add_argument("--collection", metavar="NAME")
        parser.add_argument("--public", action="store_true", help="Show the games to everyone, not only to staff.")

    def run(self, **options: Any) -> dict[str, Any]:
        game, seed, game_count = get_game(options["game"]), options["seed"], options["games"]
        player_count, game_options = options["players"], dict(options["set"])
        game.setup(player_count, options=game_options)
        agents = {selector: Agent.objects.get_by_name(name) for selector, name in options["agent"]}
        collection = repository.get_or_create_collection(options["collection"]) if options["collection"] else None
        visibility = Match.Visibility.PUBLIC if options["public"] else Match.Visibility.STAFF
        model_versions = {agent.pin_version() for agent in agents.values() if agent.kind != "bot"}
        # Games with models are slow and costly, so each is stored as soon as it ends.
        batch_size = 1 if model_versions else 100

        setups = (
            game.setup(player_count, None if seed is None else f"{seed}/{index}", game_options)
            for index in range(game_count)
        )
        games = tqdm(play_matches((setup, agents, {}) for setup in setups), total=game_count, unit="game", delay=1)
        winners = Counter(dict.fromkeys(game.sides, 0))
        valid_total = reply_total = 0
        try:
            for batch in batched(games, batch_size, strict=False):
                matches = repository.save_matches(batch, collection=collection, visibility=visibility)
                winners.update(match.winner for match in matches)
                for played in batch:
                    # Count only model seats: bot replies are always valid, and would inflate the rate.
                    seats = [seat for seat, agent in played.players.items() if agent in model_versions]
                    valid_count, reply_count = count_valid_replies(played.record, seats)
                    valid_total, reply_total = valid_total + valid_count, reply_total + reply_count
        except (ConfigurationError, BackendUnavailableError) as error:
            raise CommandError(f"{error} Games stored before this: {winners.total()}.") from error
        return {
            "games": game_count,
            "winners": dict(winners),
            "valid_rate": valid_total / reply_total if reply_total else 1.0,
        }

    def format_result(self, result: dict[str, Any]) -> str:
        wins = ", ".join(f"{side} {count}" for side, count in result["winners"].items())
        return f"Games: {result['games']}. Wins: {wins}. Valid replies: {result['valid_rate']:.1%}."
