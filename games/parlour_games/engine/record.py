"""The record of a match: its setup, its event log, and its answers with their model calls."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING, NamedTuple

from parlour_games.engine.events import OMNISCIENT, PUBLIC, Audience, Dealt, Ended, Event, LogEntry
from parlour_games.engine.fields import Move
from parlour_games.engine.game import Setup
from parlour_games.engine.prompt_pool import PooledPrompt, PromptPool
from parlour_games.engine.view import View


class Status(StrEnum):
    OK = "ok"
    FORCED = "forced"
    """Only one move was legal. The reply is excluded from the validity rate and from training."""
    INVALID = "invalid"
    """A format failure. The move is a legal substitute."""
    STAND_IN = "stand_in"
    """A bot answered for an absent person or an unavailable model. The reply is excluded from their scores."""


@dataclass(slots=True)
class Belief:
    """The players suspected of being on the hidden side and, optionally, a probability for each candidate."""

    suspects: tuple[str, ...]
    odds: dict[str, float] | None = None
    roles: dict[str, str] | None = None
    """The guessed holder of each role that the seat must identify, such as Merlin. `suspects` may then be empty."""


@dataclass
class Call:
    """The record of one model call. Token ids and log-probabilities are None unless the backend returns them.

    Once a call is in a record, its prompt is in a `PromptPool`: `messages` and `prompt_ids` are rebuilt on each read.
    """

    messages: list[dict[str, str]]
    raw: str
    template: str = ""
    schema: dict | None = None
    prompt_ids: list[int] | None = field(default_factory=lambda: None)  # A class attribute would bypass `__getattr__`.
    reply_ids: list[int] | None = None
    logprobs: list[float] | None = None
    prompt_tokens: int = 0
    cached_tokens: int = 0
    reply_tokens: int = 0
    dropped_lines: int = 0
    """The number of old speech lines that were truncated to fit the prompt in the context window."""
    error: str = ""
    """Why the reply was a format failure."""
    max_tokens: int = 0
    """The reply's token limit. Together with `schema`, it determines the grammar's token masks."""
    fallbacks: list[str] | None = None
    """Request features that the server rejected and that this call omitted or replaced, such as "seed"."""
    provenance: dict[str, str] | None = None
    """The "model" that was requested and, if known, its hub "revision" or the server's "snapshot" and "fingerprint"."""

    def get_pooled_prompt(self, pool: PromptPool) -> PooledPrompt:
        """Return the prompt in the pool that already holds it, or else add it to `pool`."""
        if "messages" in vars(self) or "prompt_ids" in vars(self):
            return PooledPrompt.create(pool, self.messages, self.prompt_ids)
        return self._prompt

    def set_pooled_prompt(self, prompt: PooledPrompt) -> None:
        self._prompt = prompt
        vars(self).pop("messages", None)
        vars(self).pop("prompt_ids", None)

    if not TYPE_CHECKING:  # Type checkers would accept any attribute name.

        def __getattr__(self, name):
            if name == "messages":
                return self._prompt.build_messages()
            if name == "prompt_ids":
                return self._prompt.build_ids()
            raise AttributeError(name)


@dataclass(slots=True)
class Reply:
    """A policy's response to an ask. Only `move` is passed to the rules; the other fields are private."""

    move: Move
    status: Status = Status.OK
    belief: Belief | None = None
    intent: str | None = None
    thought: str = ""
    seconds: float | None = None
    call: Call | None = None
    forecast: dict[str, str] | None = None
    """How the agent expects each other player to vote in this step."""
    labels: dict[str, str] | None = None
    """An imported log's own labels of this message, such as `{"persuasion": "assertion", "deception": "omission"}`."""


class Answer(NamedTuple):
    step: int
    seat: str
    kind: str
    reply: Reply


class Record:
    """The events and answers of a match so far. Measures and pages read it without running the rules."""

    def __init__(self, setup: Setup, log: list[LogEntry], answers: list[Answer]) -> None:
        self.setup = setup
        self.game = setup.game
        self.seats = setup.seats
        self.log = log
        self.answers = answers
        self._views: dict[str, View] = {}

    def get_view(self, viewer: str = PUBLIC) -> View:
        """Return the cached view of a seat, `PUBLIC` or `OMNISCIENT`. Later events are appended to it in place."""
        if viewer not in self._views:
            visible_events = [entry.event for entry in self.log if entry.is_visible_to(viewer)]
            self._views[viewer] = View(self.game, self.seats, self.setup.options, viewer, visible_events)
        return self._views[viewer]

    def append_event(self, event: Event, audience: Audience, step: int) -> None:
        """Append `event` to the log, and to the cached views of the viewers in `audience`."""
        self.log.append(LogEntry(event, audience, step))
        is_public = PUBLIC in audience
        for view in self._views.values():
            if is_public or view.viewer in audience or view.viewer == OMNISCIENT:
                view.events.append(event)

    def events[E: Event](self, event_class: type[E]) -> Iterator[tuple[int, E]]:
        """Yield (step, event) for every event of type `event_class`, regardless of its audience."""
        return ((step, event) for event, _, step in self.log if isinstance(event, event_class))

    @property
    def ended(self) -> Ended | None:
        last_event = self.log[-1].event if self.log else None
        return last_event if isinstance(last_event, Ended) else None

    @property
    def side_winners(self) -> tuple[str, ...]:
        """The seats on the winning side. Win rates use these, even in a game that is decided by points."""
        if not (ended := self.ended):
            return ()
        winning_side_seats = tuple(seat for seat, _, side in ended.roles if side == ended.winner)
        return winning_side_seats if self.game.by_points else ended.winners

    @property
    def dealt(self) -> dict[str, Dealt]:
        """The first `Dealt` event of each seat."""
        first_deals: dict[str, Dealt] = {}
        for _, event in self.events(Dealt):
            first_deals.setdefault(event.seat, event)
            if len(first_deals) == len(self.seats):
                break
        return first_deals

    @property
    def sides(self) -> dict[str, str]:
        """Each seat's side at the end, or as dealt while the match is unfinished."""
        if self.ended:
            return {seat: side for seat, _, side in self.ended.roles}
        return {seat: card.side for seat, card in self.dealt.items()}
