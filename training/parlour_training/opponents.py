"""Opponents' policies, and the choice of one for each deal."""

from collections.abc import Callable, Mapping, Sequence
from random import Random
from typing import NamedTuple

from parlour_games.agents import AgentSpec, ConfigurationError
from parlour_games.engine import Policy
from parlour_training.opponent_specs import OwnWeights, WeightedOpponent, get_opponent_names

PolicyFactory = Callable[[AgentSpec], Policy]
"""Creates the policies of agents other than the run's own model."""
SidePolicies = Policy | Mapping[str, Policy]
"""One policy for all sides, or one per side."""
OwnPolicyFactory = Callable[[OwnWeights], Mapping[str, SidePolicies]]
"""Returns the run's own policies of one kind, by display name."""


class Opponent(NamedTuple):
    name: str
    policies: SidePolicies
    weight: float = 1.0


def get_side_policy(policies: SidePolicies, side: str) -> Policy:
    return policies[side] if isinstance(policies, Mapping) else policies


def create_side_policies(adapters: Mapping[str, str], create_policy: Callable[[str], Policy]) -> dict[str, Policy]:
    """Return each side's policy. Sides with the same adapter share a policy object, and so a batch."""
    policies = {name: create_policy(name) for name in dict.fromkeys(adapters.values())}
    return {side: policies[name] for side, name in adapters.items()}


def create_opponents(
    specs: Sequence[WeightedOpponent], policy_factory: PolicyFactory, own_factory: OwnPolicyFactory | None = None
) -> list[Opponent]:
    """Return the opponents that `specs` name. The snapshots in the pool share their entry's weight equally."""
    opponents = []
    for spec, name in zip(specs, get_opponent_names(specs), strict=True):
        if isinstance(spec.agent, AgentSpec):
            opponents.append(Opponent(name, policy_factory(spec.agent), spec.weight))
        elif own_factory:
            pool = own_factory(spec.agent)
            opponents += [Opponent(key, policies, spec.weight / len(pool)) for key, policies in pool.items()]
        else:
            raise ConfigurationError(f"The opponent {spec.agent} exists only in a training run.")
    return opponents


def choose_opponent(opponents: Sequence[Opponent], deal_seed: str) -> Opponent:
    """Sample the opponent of a deal. All episodes of a group share it, so that its rewards are comparable."""
    return Random(f"{deal_seed}/opponent").choices(opponents, [opponent.weight for opponent in opponents])[0]
