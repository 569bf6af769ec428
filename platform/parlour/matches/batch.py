"""Batch play of stored agents in memory, without live tables."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from parlour.agents.models import Agent, AgentVersion
from parlour.matches.repository import PlayedMatch
from parlour_games import engine
from parlour_games.batch import assign_to_seats, play_many

MatchRequest = tuple[engine.Setup, Mapping[str, Agent | AgentVersion], dict[str, Any]]
"""A set-up, the agents by seat, role, side or `all`, and the `meta` to store with the match."""


def play_matches(
    requests: Iterable[MatchRequest],
    max_concurrency: int = 64,
    on_step: Callable[[Iterable[engine.Match]], None] = lambda active_matches: None,
) -> Iterator[PlayedMatch]:
    """Play `requests`, and yield each match as it ends, for `repository.save_matches`.

    Unassigned seats get the strong bot. `on_step` receives the active matches before each step, and may raise to cancel
    them.
    """
    default_agent: Agent | AgentVersion = Agent.objects.get_default_bot()
    versions: dict[Agent | AgentVersion, AgentVersion] = {}
    policies: dict[Agent | AgentVersion, engine.Policy] = {}
    active_matches: dict[engine.Match, PlayedMatch] = {}

    def iterate_matches() -> Iterator[tuple[engine.Match, dict[str, engine.Policy]]]:
        for setup, assignments, meta in requests:
            match = engine.Match(setup)
            agents = assign_to_seats(match, assignments, default_agent)
            for agent in set(agents.values()) - policies.keys():
                policies[agent] = agent.build_policy()
                versions[agent] = agent.pin_version() if isinstance(agent, Agent) else agent
            players = {seat: versions[agent] for seat, agent in agents.items()}
            specs = {str(versions[agent]): agent.public_config for agent in agents.values()}
            active_matches[match] = PlayedMatch(match, players, {"agents": specs, **meta})
            yield match, {seat: policies[agent] for seat, agent in agents.items()}

    def should_stop(match: engine.Match) -> bool:
        on_step(active_matches)
        return False

    for match in play_many(iterate_matches(), max_concurrency, should_stop):
        yield active_matches.pop(match)
