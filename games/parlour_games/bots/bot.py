"""Bot base classes and `BotPolicy`. A bot is a projection of its seat's view, and has no other information."""

from collections.abc import Iterable, Mapping, Sequence
from random import Random
from typing import cast

import numpy as np

from parlour_games.bots.deals import DealSpace, Vector
from parlour_games.claims import Claim, extract_own_claims, get_stances, get_vocabulary
from parlour_games.engine import Ask, Belief, Choice, Event, Projection, Reply, Request, Said, View
from parlour_games.engine.steps import PROBE

BOT_LEVELS = ("random", "naive", "strong")


class Bot(Projection):
    """Plays random legal moves and sends empty messages.

    A subclass handles asks of the kind "vote" with a method `on_vote(ask, rng)`, which returns a move, or a `Reply` to
    add an intent. Handlers must not mutate the bot, because it is rebuilt from the view whenever a match is loaded.
    """

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self.me = view.viewer
        self.board = view.game.board(view)
        self.vocabulary = get_vocabulary(view.game, view.seats, view.options)

    def see(self, event: Event) -> None:
        self.board.see(event)

    def extract_claims(self, message: Said) -> tuple[Claim, ...]:
        """Return the claims that the speaker of `message` makes as their own."""
        return extract_own_claims(message.words, message.seat, self.vocabulary)

    def extract_stances(self, message: Said) -> dict[str, int]:
        """Return 1 for each seat that `message` suspects or would vote out, and -1 for each that it trusts."""
        return get_stances(self.extract_claims(message), self.vocabulary)

    def compute_belief(self, rng: Random) -> Belief | None:
        field = self.board.get_suspects_field()
        return Belief(field.sample_value(rng)) if field else None

    def choose_reply(self, ask: Ask, rng: Random) -> Reply:
        if ask.field.forced is not None:
            return Reply(ask.field.forced)
        if ask.kind == PROBE and (belief := self.compute_belief(rng)):
            return Reply(belief.suspects, belief=belief)
        handler = getattr(self, f"on_{ask.kind}", None)
        move = handler(ask, rng) if handler else ask.field.sample_value(rng)
        reply = move if isinstance(move, Reply) else Reply(move)
        if ask.intent:
            reply.belief = self.compute_belief(rng)
        return reply


class Reasoner(Bot):
    """A bot with a posterior over deals, from its private information, the likelihoods given to `weigh`, and speech."""

    credulity = 0.7
    """The log-odds that one accusation adds, if its speaker is certainly not on the hidden side."""

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self.deals = DealSpace(view.seats, self.board.hidden_count)
        self.log_likelihood = np.zeros(len(self.deals))
        self.stance_matrix = np.zeros((len(view.seats), len(view.seats)))
        """The latest stance of each speaker (row) on each player (column), so that repetition adds no evidence."""

    def see(self, event: Event) -> None:
        super().see(event)
        if isinstance(event, Said) and event.seat != self.me and not event.channel:
            for seat, stance in self.extract_stances(event).items():
                if seat != event.seat:
                    self.stance_matrix[self.deals.index[event.seat], self.deals.index[seat]] = stance

    def weigh(self, likelihood: Vector) -> None:
        """Update the posterior with the `likelihood` of a public observation under each deal."""
        self.log_likelihood += np.log(np.maximum(likelihood, 1e-9))

    @property
    def hidden(self) -> bool:
        return self.board.sides.get(self.me) == self.game.hidden

    def posterior(self, known: Mapping[str, bool] | None = None) -> Vector:
        """Return a probability per deal, given `known`: whether each seat is hidden (default: what the board knows).

        A stance counts only in deals where its speaker is not hidden, so its effect scales with trust in the speaker.
        """
        if known is None:
            known = {seat: side == self.game.hidden for seat, side in self.board.sides.items()}
        stance_log_odds = self.deals.compute_stance_log_odds(self.stance_matrix)
        return self.deals.compute_posterior(self.log_likelihood + self.credulity * stance_log_odds, known)

    def odds(self) -> dict[str, float]:
        """Return each seat's probability of being on the hidden side, given all of the bot's information."""
        return self.deals.odds(self.posterior())

    def cover(self) -> Vector:
        """Return the posterior of a majority player with no private information in this seat, for consistent bluffs."""
        return self.posterior({self.me: False})

    def compute_belief(self, rng: Random) -> Belief | None:
        field = self.board.get_suspects_field()
        if not field:
            return None
        odds = self.odds()
        suspects = field.parse_value(ranked(field.options, odds, rng)[: field.size])
        return Belief(suspects, {seat: round(odds[seat], 2) for seat in field.options})


def get_ask_options(ask: Ask) -> tuple[str, ...]:
    """Return the options of `ask.intent` for a speech, and otherwise the legal moves."""
    field = ask.intent or ask.field
    assert isinstance(field, Choice)
    return field.options


def ranked(seats: Iterable[str], scores: Mapping[str, float], rng: Random) -> list[str]:
    """Return `seats` sorted by descending score, with ties broken at random."""
    return sorted(seats, key=lambda seat: (-scores[seat], rng.random()))


class BotPolicy:
    """A policy that plays any game with that game's bot of the given `level`."""

    def __init__(self, level: str = "strong") -> None:
        self.level = level

    def answer(self, requests: Sequence[Request]) -> list[Reply]:
        return [self._get_bot(request.view).choose_reply(request.ask, request.create_rng()) for request in requests]

    def _get_bot(self, view: View) -> Bot:
        return cast("Bot", view.get_projection(view.game.bots.get(self.level, Bot)))
