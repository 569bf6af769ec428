"""An `Environment` as an OpenEnv environment and server."""

import copy
from typing import Any
from uuid import uuid4

from openenv.core import env_server
from pydantic import Field

from parlour_games.environment import Environment, Observation

MAX_REPLY_LENGTH = 100_000


class ReplyAction(env_server.Action):
    text: str = Field(max_length=MAX_REPLY_LENGTH, description="The reply of the seat in the last observation.")


class SeatObservation(env_server.Observation):
    """The next decision of a controlled seat or, once `done`, the scores."""

    seat: str = ""
    kind: str = ""
    messages: list[dict[str, str]] = []
    reply_schema: dict[str, Any] = {}
    scores: dict[str, float] = Field(default={}, description="The unweighted scores of all controlled seats together.")
    seat_rewards: dict[str, float] = Field(default={}, description="The reward of each controlled seat by itself.")


class OpenEnvEnvironment(env_server.Environment):
    """Observes one controlled seat at a time. The reward, for all controlled seats together, comes at the end."""

    SUPPORTS_CONCURRENT_SESSIONS = True

    def __init__(self, environment: Environment) -> None:
        super().__init__()
        self.environment = copy.copy(environment)
        self._state = env_server.State()

    @property
    def state(self) -> env_server.State:
        """The episode's id and step count. A client can read it, so it has no secret of the match."""
        return self._state

    def reset(self, seed: int | None = None, episode_id: str | None = None, **kwargs: Any) -> SeatObservation:
        self._state = env_server.State(episode_id=episode_id or uuid4().hex)
        sampling_seed = str(kwargs.get("sampling_seed", ""))
        return self._convert_observations(self.environment.reset(seed, sampling_seed=sampling_seed))

    def step(self, action: ReplyAction, timeout_s: float | None = None, **kwargs: Any) -> SeatObservation:
        seat = next(iter(self.environment.observe()), "")
        observations = self.environment.step({seat: action.text})
        self._state.step_count += 1
        return self._convert_observations(observations)

    def _convert_observations(self, observations: dict[str, Observation]) -> SeatObservation:
        if observations:
            seat, kind, messages, schema = next(iter(observations.values()))
            return SeatObservation(seat=seat, kind=kind, messages=messages, reply_schema=schema, reward=0.0)
        environment, scores = self.environment, self.environment.compute_scores()
        seat_rewards = {seat: environment.compute_reward(seat) for seat in environment.seats}
        return SeatObservation(
            done=True, reward=environment.compute_weighted_reward(scores), scores=scores, seat_rewards=seat_rewards
        )


def create_app(environment: Environment, max_sessions: int = 64) -> Any:
    """Return an ASGI application that gives each WebSocket session its own copy of `environment`."""
    return env_server.create_fastapi_app(
        lambda: OpenEnvEnvironment(environment), ReplyAction, SeatObservation, max_concurrent_envs=max_sessions
    )
