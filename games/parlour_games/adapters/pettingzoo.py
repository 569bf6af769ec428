"""An `Environment` as a PettingZoo AEC environment."""

import json
import string
from random import Random
from typing import Any

from gymnasium import spaces
from pettingzoo import AECEnv

from parlour_games.engine import PUBLIC
from parlour_games.engine.transcript import Transcript
from parlour_games.environment import Environment, Observation

MAX_SAMPLE_LENGTH = 64


class UnicodeText(spaces.Text):
    """A space that contains every string. Its samples are short printable ASCII."""

    def __init__(self) -> None:
        super().__init__(MAX_SAMPLE_LENGTH, min_length=0, charset=string.printable)

    def contains(self, value: object) -> bool:
        return isinstance(value, str)


def create_observation_space() -> spaces.Dict:
    message_space = spaces.Dict(role=UnicodeText(), content=UnicodeText())
    return spaces.Dict(kind=UnicodeText(), messages=spaces.Sequence(message_space), schema=UnicodeText())


class PettingZooEnv(AECEnv):
    """The agents are the controlled seats, and an action is reply text.

    Every agent terminates, and gets its reward, when the match ends: an eliminated player can still win. Its final
    `info` has the "scores" by reward name.
    """

    def __init__(self, environment: Environment, render_mode: str | None = None) -> None:
        super().__init__()
        self.environment, self.render_mode = environment, render_mode
        self.metadata = {"name": f"parlour_{environment.game.name}", "render_modes": ["ansi"]}
        self.possible_agents = list(environment.seat_names)
        self.observation_spaces = {seat: create_observation_space() for seat in self.possible_agents}
        self.action_spaces = {seat: UnicodeText() for seat in self.possible_agents}
        self._seed_generator = Random()
        self._observations: dict[str, Observation] = {}

    def observation_space(self, agent: str) -> spaces.Dict:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> UnicodeText:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        """Start a match. `seed` also seeds the later resets that have none. `options` is ignored."""
        if seed is not None:
            self._seed_generator.seed(int(seed))
        observations = self.environment.reset(self._seed_generator.getrandbits(128) if seed is None else seed)
        self.agents = list(self.environment.seats)
        self.rewards = dict.fromkeys(self.agents, 0.0)
        self._cumulative_rewards = dict.fromkeys(self.agents, 0.0)
        self.terminations = dict.fromkeys(self.agents, False)
        self.truncations = dict.fromkeys(self.agents, False)
        self.infos: dict[str, dict[str, Any]] = {seat: {} for seat in self.agents}
        self._update_state(observations)

    def observe(self, agent: str) -> dict[str, Any]:
        """Return the agent's prompt and its reply schema as JSON. All values are empty if it has no decision."""
        if not (observation := self._observations.get(agent)):
            return {"kind": "", "messages": (), "schema": ""}
        messages, schema = tuple(observation.messages), json.dumps(observation.schema)
        return {"kind": observation.kind, "messages": messages, "schema": schema}

    def step(self, action: str | None) -> None:
        if self.terminations[self.agent_selection]:
            self._was_dead_step(action)
        elif action is None:
            raise ValueError(f"{self.agent_selection} has not terminated, so its action must be reply text.")
        else:
            self._update_state(self.environment.step({self.agent_selection: action}))

    def render(self) -> str:
        """Return the public transcript."""
        return self.environment.match.get_view(PUBLIC).get_projection(Transcript).text

    def close(self) -> None:
        """There is no resource to release."""

    def _update_state(self, observations: dict[str, Observation]) -> None:
        self._observations = observations
        self.agent_selection = next(iter(observations or self.agents), "")
        if not observations:
            for seat in self.agents:
                scores = self.environment.compute_scores(seat)
                self.rewards[seat] = self.environment.compute_weighted_reward(scores)
                self.terminations[seat], self.infos[seat] = True, {"scores": scores}
            self._accumulate_rewards()
