"""An agent written in Python, which can play any game."""

from collections.abc import Sequence

from parlour_games.engine import Choice, Reply, Request, Said


class Conformist:
    """Votes for the player whom the speeches name most often, and otherwise plays at random."""

    def answer(self, requests: Sequence[Request]) -> list[Reply]:
        return [self.choose_reply(request) for request in requests]

    def choose_reply(self, request: Request) -> Reply:
        field, rng = request.ask.field, request.create_rng()
        if request.ask.kind != "vote" or not isinstance(field, Choice):
            return Reply(field.sample_value(rng))
        speeches = " ".join(event.words for event in request.view.events if isinstance(event, Said))
        return Reply(max(field.options, key=lambda option: (speeches.count(option), rng.random())))
