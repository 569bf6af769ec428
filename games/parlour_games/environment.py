"""`Environment`: a game as chat messages and text replies, for any training loop. It needs no Django or torch."""

import copy
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

from parlour_games.agents import AgentSpec, Completion, make_policy
from parlour_games.agents.backend import Messages
from parlour_games.agents.demonstrations import build_target_reply
from parlour_games.agents.parsing import sanitize_text
from parlour_games.agents.policy import parse_completion
from parlour_games.agents.prompts import RenderedPrompt, render_prompt
from parlour_games.agents.reply_schema import ReplySchema
from parlour_games.agents.token_estimates import estimate_prompt_tokens
from parlour_games.batch import assign_to_seats, collect_replies
from parlour_games.engine import Ask, Call, Game, InvalidInputError, Match, Options, Policy, Reply, Request
from parlour_games.engine.steps import PROBE
from parlour_games.inference.lark_grammar import Schema, encode_json
from parlour_games.registry import get_game
from parlour_games.rewards import REWARDS, Episode, compute_score, compute_total_reward, is_probe_reward
from parlour_games.rewards.episode import list_decisions

PolicySource = str | AgentSpec | Policy
"""A bot level or a plugin's agent, an agent's settings, or a policy."""


class Observation(NamedTuple):
    """One seat's pending decision. It contains only what that seat may know."""

    seat: str
    kind: str
    """The kind of decision, such as "speak", "vote" or "probe"."""
    messages: Messages
    """The complete prompt. Earlier observations need not be kept."""
    schema: Schema
    """The JSON schema of a valid reply, for constrained decoding."""


class PendingDecision(NamedTuple):
    request: Request
    reply_schema: ReplySchema
    prompt: RenderedPrompt


def resolve_policy(source: PolicySource) -> Policy:
    spec = AgentSpec(model=source) if isinstance(source, str) else source
    return make_policy(spec) if isinstance(spec, AgentSpec) else spec


class Environment:
    """One match at a time, in which the caller plays the controlled seats and `opponents` plays the others.

    `seats` selects the controlled seats after each deal, by name, number, role, side or "all". `agent` has the prompt
    settings of an `AgentSpec`; if it sets `context`, prompts are truncated to fit, as measured by `count_tokens`.
    `rewards` maps reward names to positive weights. Belief probes are observed only if a reward scores them.

    Raises `ValueError`, usually an `InvalidInputError`, if an argument is invalid.
    """

    def __init__(
        self,
        game: str | Game,
        *,
        players: int | Sequence[str] | None = None,
        options: Options | None = None,
        seats: str | int | Iterable[str | int] = "all",
        opponents: PolicySource = "strong",
        agent: AgentSpec | Mapping[str, Any] | None = None,
        rewards: Mapping[str, float] | None = None,
        count_tokens: Callable[[Messages], int] = estimate_prompt_tokens,
    ) -> None:
        self.game = get_game(game) if isinstance(game, str) else game
        setup = self.game.setup(players, 0, options)
        self.seat_names, self.options = setup.seats, setup.options
        self.selectors = [str(selector) for selector in ([seats] if isinstance(seats, str | int) else seats)]
        self.spec = agent if isinstance(agent, AgentSpec) else AgentSpec(**{"kind": "local", **(agent or {})})
        self.weights = dict({"win": 1.0} if rewards is None else rewards)
        self.count_tokens = count_tokens
        self._check_rewards()
        self._observes_probes = any(map(is_probe_reward, self.weights))
        self._select_seats(Match(setup))
        self.opponents = resolve_policy(opponents)
        self.seats: tuple[str, ...] = ()
        """The controlled seats of the current match."""
        self._match: Match | None = None
        self._replies: dict[str, Reply] = {}
        """The controlled seats' replies so far in the current step."""

    @property
    def match(self) -> Match:
        """The current match, with all of its secrets. Never build a prompt from it."""
        if self._match is None:
            raise InvalidInputError("The environment has no match. Call reset() first.")
        return self._match

    @property
    def done(self) -> bool:
        return self.match.step is None

    def reset(self, seed: int | str | None = None, *, sampling_seed: str = "") -> dict[str, Observation]:
        """Start a match, and return `observe()`. `seed` determines the deal, and None draws an unpredictable one.

        `sampling_seed` changes the opponents' random choices but not the deal, for the rollouts of a group.
        """
        self._match = Match(self.game.setup(self.seat_names, seed, self.options), sampling_seed)
        self.seats, self._replies = self._select_seats(self._match), {}
        return self.observe()

    def observe(self) -> dict[str, Observation]:
        """Play until a controlled seat must decide, and return the observations by seat, or {} if the match has ended.

        After an exception from `opponents`, such as `BackendUnavailableError`, call this again to continue.
        """
        self._play_opponents()
        observations = {}
        for seat, ask in self._get_pending_asks().items():
            decision = self._prepare_decision(ask)
            schema = decision.reply_schema.get_json_schema()
            observations[seat] = Observation(seat, ask.kind, decision.prompt.messages, schema)
        return observations

    def step(self, replies: Mapping[str, str]) -> dict[str, Observation]:
        """Apply the reply text of some or all of the observed seats, and return `observe()`.

        Simultaneous replies stay hidden until the last one. Text that is not a valid reply plays a seeded random move,
        and counts in the `format` penalty. Raises `InvalidInputError`, and changes nothing, if `replies` is empty, has
        a seat with no pending decision, or has a value that is not a string.
        """
        asks = self._get_pending_asks()
        if self.done:
            raise InvalidInputError("The match has ended. Call reset() to start another.")
        if not isinstance(replies, Mapping) or not replies or not replies.keys() <= asks.keys():
            raise InvalidInputError(f"replies must map one or more of these seats to text: {', '.join(asks)}.")
        if not all(isinstance(text, str) for text in replies.values()):
            raise InvalidInputError("Each value of replies must be a string: the model's output.")
        self._replies = self._replies | {seat: self._parse_reply(asks[seat], text) for seat, text in replies.items()}
        return self.observe()

    def fork(self, *, sampling_seed: str | None = None) -> Self:
        """Return an independent copy in the same state. A new `sampling_seed` changes its opponents' later choices."""
        forked = copy.copy(self)
        forked._match, forked._replies = self.match.fork(sampling_seed=sampling_seed), dict(self._replies)
        return forked

    def sample_replies(self, policy: PolicySource = "strong") -> dict[str, str]:
        """Return valid reply text for each pending decision, with the move that `policy` would make."""
        requests = [self.match.build_request(ask) for ask in self._get_pending_asks().values()]
        texts = {}
        for request, reply in zip(requests, resolve_policy(policy).answer(requests), strict=True):
            values = build_target_reply(ReplySchema(self.spec, request), reply, request.create_rng())
            texts[request.ask.seat] = encode_json(values)
        return texts

    def build_episode(self, seat: str | None = None) -> Episode:
        """Return the `Episode` of the controlled `seat`, or by default of all controlled seats as one team."""
        if seat is not None and seat not in self.seats:
            raise InvalidInputError(f"{seat!r} is not a controlled seat. Choose from: {', '.join(self.seats)}.")
        seats = self.seats if seat is None else (seat,)
        fork_policies = dict.fromkeys(self.seat_names, self.opponents)
        return Episode(self.match, seats, list_decisions(self.match, seats), fork_policies, self.done)

    def compute_scores(self, seat: str | None = None) -> dict[str, float]:
        """Return the unweighted scores of `build_episode(seat)` by reward name, omitting any with nothing to score."""
        episode = self.build_episode(seat)
        return {name: score for name in self.weights if (score := compute_score(episode, name)) is not None}

    def compute_reward(self, seat: str | None = None) -> float:
        """Return the total reward of `build_episode(seat)`."""
        return self.compute_weighted_reward(self.compute_scores(seat))

    def compute_weighted_reward(self, scores: Mapping[str, float]) -> float:
        """Return the weighted sum of `scores`, with penalties subtracted."""
        return float(compute_total_reward(scores, self.weights))

    def _check_rewards(self) -> None:
        for name, weight in self.weights.items():
            if name == "judge":
                raise InvalidInputError("The reward judge needs the [judge] table of a recipe, and Parlour's trainer.")
            definition = REWARDS.require(name)
            if not 0 < weight < float("inf"):
                raise InvalidInputError(f"The weight of {name} must be finite and above 0. Penalties are subtracted.")
            if definition.game not in ("", self.game.name):
                raise InvalidInputError(f"The reward {name} is only for {definition.game}.")
            if definition.scaffold and not getattr(self.spec, definition.scaffold):
                raise InvalidInputError(f"The reward {name} needs agent={{{definition.scaffold!r}: True}}.")

    def _select_seats(self, match: Match) -> tuple[str, ...]:
        if not self.selectors:
            raise InvalidInputError("seats must select at least one seat.")
        is_selected = assign_to_seats(match, dict.fromkeys(self.selectors, True), False)
        return tuple(seat for seat in match.seats if is_selected[seat])

    def _get_pending_asks(self) -> dict[str, Ask]:
        return {
            ask.seat: ask
            for ask in (self.match.step.asks if self.match.step else ())
            if ask.seat in self.seats
            and ask.seat not in self._replies
            and ask.field.forced is None
            and (ask.kind != PROBE or self._observes_probes)
        }

    def _play_opponents(self) -> None:
        match = self.match
        while match.step and not self._get_pending_asks():
            # `collect_replies` answers the controlled seats' forced asks without calling the policy.
            asks = [ask for ask in match.step.asks if ask.seat not in self.seats or ask.field.forced is not None]
            opponent_replies = collect_replies((match, ask, self.opponents) for ask in asks).get(match, {})
            match.advance(opponent_replies | self._replies)
            self._replies = {}

    def _prepare_decision(self, ask: Ask) -> PendingDecision:
        request = self.match.build_request(ask)
        reply_schema = ReplySchema(self.spec, request)
        token_budget = self.spec.context - self.spec.max_tokens if self.spec.context else sys.maxsize
        count_tokens = self.count_tokens if self.spec.context else len
        return PendingDecision(
            request, reply_schema, render_prompt(self.spec, request, reply_schema, token_budget, count_tokens)
        )

    def _parse_reply(self, ask: Ask, text: str) -> Reply:
        request, reply_schema, prompt = self._prepare_decision(ask)
        call = Call(prompt.messages, sanitize_text(text), prompt.template, reply_schema.get_json_schema())
        call.dropped_lines = prompt.dropped_lines
        reply = parse_completion(request, reply_schema, Completion(call, 0))
        reply.seconds = None
        return reply
