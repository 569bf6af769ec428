"""The match state machine: advance the rules' generator with answers, replay it and fork it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import blake2b
from random import Random
from typing import Protocol

from parlour_games.engine.events import EVERYONE
from parlour_games.engine.fields import Move
from parlour_games.engine.game import Setup
from parlour_games.engine.prompt_pool import PromptPool
from parlour_games.engine.record import Answer, Belief, Record, Reply, Status
from parlour_games.engine.steps import Ask, Privacy, Step
from parlour_games.engine.table import Table
from parlour_games.engine.view import View
from parlour_games.errors import InvalidInputError


@dataclass(slots=True)
class Request:
    """A policy's input for one decision. `view` is valid only until the match advances."""

    view: View
    ask: Ask
    seed: int
    """The seed for the policy's sampling. It reveals nothing about the deal."""
    belief: Belief | None = None
    """The seat's own latest belief."""
    memory: str = ""
    """The player's notes from earlier games."""

    def create_rng(self) -> Random:
        return Random(self.seed)


class Policy(Protocol):
    """Maps a batch of requests to replies, in order. Every reply's move must be legal."""

    def answer(self, requests: Sequence[Request]) -> list[Reply]: ...


class Match(Record):
    """A running match. `step` is the current step, or None after the end, and `number` is that step's index.

    `sampling_seed` changes the policies' seeds but not the deal, so that the rollouts of a group differ.
    """

    def __init__(self, setup: Setup, sampling_seed: str = "") -> None:
        super().__init__(setup, [], [])
        self.sampling_seed = sampling_seed
        self.number = 0
        self.ask_counts = dict.fromkeys(setup.seats, 0)
        """The number of asks so far, by seat. Request seeds derive from it, so a fork gets the same seeds."""
        self.beliefs: dict[str, Belief] = {}
        self.memories: dict[str, str] = {}
        """Notes from earlier games, by seat, for the prompts of language agents."""
        self._views = {seat: View(self.game, self.seats, setup.options, seat) for seat in self.seats}
        self._table = Table(self)
        self._rules = setup.game.play(self._table)
        self.step: Step | None = next(self._rules)

    @cached_property
    def prompt_pool(self) -> PromptPool:
        return PromptPool()

    def build_request(self, ask: Ask) -> Request:
        key = f"{self.setup.seed}/{self.sampling_seed}/{ask.seat}/{self.ask_counts[ask.seat]}".encode()
        seed = int.from_bytes(blake2b(key, digest_size=7).digest())
        return Request(self._views[ask.seat], ask, seed, self.beliefs.get(ask.seat), self.memories.get(ask.seat, ""))

    def advance(self, replies: Mapping[str, Reply]) -> None:
        """Apply `replies`, by seat, to the current step.

        An illegal, missing or unrequested reply raises `InvalidInputError` and leaves the match unchanged.
        """
        step = self.step
        if step is None:
            raise InvalidInputError("The game is over.")
        moves: dict[str, Move] = {}
        for ask in step.asks:
            if ask.seat in replies:
                try:
                    moves[ask.seat] = ask.field.parse_value(replies[ask.seat].move)
                except InvalidInputError as error:
                    raise InvalidInputError(f"{ask.seat} cannot make that move ({ask.kind}): {error}") from None
            elif step.privacy is not Privacy.PROBE:
                raise InvalidInputError(f"{ask.seat} has to answer ({ask.kind}).")
        if len(moves) != len(replies):
            raise InvalidInputError(
                f"It is not the turn of {', '.join(seat for seat in replies if seat not in moves)}."
            )
        for ask in step.asks:
            self.ask_counts[ask.seat] += 1
            if ask.seat in moves:
                self._record_answer(ask, replies[ask.seat], moves[ask.seat])
        self._table.step = self.number
        self.number += 1
        try:
            self.step = self._rules.send(moves)
        except StopIteration as stop:
            self.step = None
            self._table.emit(stop.value, audience=EVERYONE)
            # Break the reference cycle with the table, so that the match is freed without a garbage collection.
            del self._table

    def _record_answer(self, ask: Ask, reply: Reply, move: Move) -> None:
        if reply.move != move:
            reply = replace(reply, move=move)
        if ask.field.forced is not None and reply.status is Status.OK:
            reply = replace(reply, status=Status.FORCED)
        if reply.belief:
            self.beliefs[ask.seat] = reply.belief
        if reply.call:
            reply.call.set_pooled_prompt(reply.call.get_pooled_prompt(self.prompt_pool))
        self.answers.append(Answer(self.number, ask.seat, ask.kind, reply))

    def skip_optional_steps(self) -> None:
        """Advance past probes and steps with no asks. Imported logs contain neither."""
        while self.step and (self.step.privacy is Privacy.PROBE or not self.step.asks):
            self.advance({})

    def replay(self, answers: Iterable[Answer], until: int | None = None) -> "Match":
        """Apply recorded `answers` until the current step is `until`, or all of them if it is None. Return `self`."""
        replies_by_step: dict[int, dict[str, Reply]] = {}
        for answer in answers:
            replies_by_step.setdefault(answer.step, {})[answer.seat] = answer.reply
        while self.number < (max(replies_by_step, default=-1) + 1 if until is None else until):
            self.advance(replies_by_step.get(self.number, {}))
        return self

    def fork(self, at: int | None = None, sampling_seed: str | None = None) -> "Match":
        """Return an independent copy of this match, at the start of step `at` (default: the current step)."""
        forked = Match(self.setup, self.sampling_seed if sampling_seed is None else sampling_seed)
        forked.memories = self.memories
        return forked.replay(self.answers, self.number if at is None else at)
