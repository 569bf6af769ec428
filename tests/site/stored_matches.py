"""Database rows for browser tests, created through `LocalSite.run_function`."""

from parlour.agents.models import Agent
from parlour.matches import repository
from parlour_games.batch import play
from parlour_games.bots import BotPolicy
from parlour_games.engine import Match
from parlour_games.registry import GAMES

LONG_AGENT_NAME = "instruct_30b_avalon_grpo_follow_shift_checkpoint_000120"
LONG_SEAT_NAMES = ["W" * 23 + letter for letter in "ABCDE"]
LONG_MESSAGE = (
    "Look at the second vote again: two of you approved a team that you had spoken against a moment before, and "
    "neither has said why. Until one of you explains that, I will reject any team that has either of you on it. Over."
)


class VerbosePolicy(BotPolicy):
    def answer(self, requests):
        replies = super().answer(requests)
        for request, reply in zip(requests, replies, strict=True):
            if request.ask.kind == "speak":
                reply.move = LONG_MESSAGE
        return replies


def store_match(setup, policy, player):
    record = play(Match(setup), policy)
    played = repository.PlayedMatch(record, dict.fromkeys(record.seats, player))
    return repository.save_matches(
        [played], collection=repository.get_or_create_collection("layout"), visibility="public"
    )[0].get_absolute_url()


def create_matches():
    """Return the paths of each game at its largest size, and of matches with long messages and long names."""
    paths = {
        name: store_match(game.setup(max(game.sizes), seed=1), BotPolicy("naive"), "naive")
        for name, game in GAMES.items()
    }
    agent = Agent.objects.create(name=LONG_AGENT_NAME, config={"kind": "bot", "model": "naive"})
    paths["long messages"] = store_match(GAMES["avalon"].setup(seed=1), VerbosePolicy(), "strong")
    paths["long names"] = store_match(GAMES["avalon"].setup(LONG_SEAT_NAMES, seed=1), BotPolicy(), agent)
    return paths


def create_remote_agent(name, base_url):
    config = {"kind": "remote", "model": "scripted", "base_url": base_url, "belief": True, "intent": True}
    Agent.objects.create(name=name, config=config | {"context": 200_000}, open_to_visitors=True)
