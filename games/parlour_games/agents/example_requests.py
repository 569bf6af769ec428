"""Example requests from a match between bots, for previewing an agent's prompts and replies."""

from parlour_games.batch import play
from parlour_games.bots import BotPolicy
from parlour_games.engine import Game, Match, Request
from parlour_games.engine.steps import PROBE


def collect_example_requests(game: Game, seed: int | str = 0) -> list[Request]:
    """Return the requests for the first speech, the next other move and the next probe, if `game` has them."""
    requests: dict[str, Request] = {}

    def collect_requests(match: Match) -> bool:
        for ask in match.step.asks if match.step else ():
            category = ask.kind if ask.kind in ("speak", PROBE) else "move"
            if category not in requests and ask.field.forced is None and (requests or category == "speak"):
                requests[category] = match.fork().build_request(ask)
        return len(requests) == 3

    play(Match(game.setup(seed=seed)), BotPolicy(), until=collect_requests)
    return list(requests.values())
