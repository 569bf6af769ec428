"""Matches with a chosen deal, played move by move."""

from parlour_games.engine import PUBLIC, Choice, Match, Reply, Text


class ScriptedMatch(Match):
    def __init__(self, game, deal, seed=0, **options):
        players = len(deal) - (3 if game.name == "one-night" else 0)
        super().__init__(game.setup(players, seed, options, {"deal": list(deal), "first": "Alice"}))

    def get_asks(self, kind):
        return {ask.seat: ask for ask in self.step.asks if ask.kind == kind} if self.step else {}

    def submit_moves(self, **moves):
        """Advance one step. Seats missing from `moves` send empty text, pass, or choose the first option."""

        def get_default_move(field):
            if isinstance(field, Text):
                return ""
            if not isinstance(field, Choice):
                return field.options[: field.size]
            return next((move for move in ("pass", "abstain", "nobody") if move in field.options), field.options[0])

        self.advance(
            {ask.seat: Reply(get_default_move(ask.field)) for ask in self.step.asks}
            | {seat: Reply(move) for seat, move in moves.items()}
        )
        return self

    def advance_until(self, kind):
        while self.step and not self.get_asks(kind):
            self.submit_moves()
        return self

    def get_visible_events(self, kind, viewer=PUBLIC):
        return [event for event in self.get_view(viewer).events if isinstance(event, kind)]
