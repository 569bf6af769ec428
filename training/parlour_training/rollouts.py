"""Rollout collection. A group is several episodes from one deal, with the same trained seats and opponents."""

from collections.abc import Container, Iterable, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from hashlib import blake2b
from random import Random
from typing import NamedTuple

from parlour_games.agents import ConfigurationError, make_policy
from parlour_games.batch import collect_replies, play_many
from parlour_games.engine import Ask, Match, Policy, Probed, Record, Reply, Request, Status
from parlour_games.engine.steps import PROBE
from parlour_games.measures.influence import compute_follow_rate
from parlour_games.registry import get_game
from parlour_games.rewards import Episode
from parlour_games.rewards.episode import list_decisions
from parlour_training.opponent_specs import list_opponents
from parlour_training.opponents import (
    Opponent,
    PolicyFactory,
    SidePolicies,
    choose_opponent,
    create_opponents,
    get_side_policy,
)
from parlour_training.recipe import Task

HELD_OUT_PREFIX = "held-out"
"""Deal seeds with this prefix are never trained on, and are the same for every run."""
VALIDATION_PREFIX = "validation"
"""Deal seeds with this prefix are used only to compare snapshots."""
MAX_DEAL_ATTEMPTS = 100
MAX_CONCURRENCY = 256


class StartState(NamedTuple):
    """A group's initial state: a new deal, or the `step` of a played match at which the model decides."""

    record: Record
    seats: tuple[str, ...]
    opponent: Opponent
    step: int | None = None


class RoutingPolicy:
    """Routes requests whose kind is in `kinds` to `model`, and all others to `fallback`."""

    def __init__(self, kinds: Sequence[str], model: Policy, fallback: Policy) -> None:
        self.kinds, self.model, self.fallback = kinds, model, fallback

    def select_policy(self, ask: Ask) -> Policy:
        """Batch play calls this, and not `answer`, so that a server gets each request as soon as it is ready."""
        return self.model if ask.kind in self.kinds else self.fallback

    def answer(self, requests: Sequence[Request]) -> list[Reply]:
        return [self.select_policy(request.ask).answer([request])[0] for request in requests]


class RolloutCollector:
    """Plays the episodes of one task. All randomness derives from deal seeds, so resuming needs no RNG state."""

    def __init__(
        self,
        task: Task,
        recorded: Iterable[Record] = (),
        play_to_end: bool = False,
        policy_factory: PolicyFactory = make_policy,
        needs_validation: bool = False,
        trained_hashes: Container[bytes] = (),
    ) -> None:
        """`trained_hashes` identifies the games of `recorded` that the run's start was trained on."""
        self.task = task
        self.policy_factory = policy_factory
        self.play_to_end = play_to_end
        """Whether to play the match to its end after a single decision."""
        self.game = get_game(task.game)
        self.recorded: dict[bool, list[Record]] = {True: [], False: []}
        """The collection's records: held-out ones under True, training ones under False."""
        self.validation_records: list[Record] = []
        self.collection_hash = ""
        """A hash of those records, to detect a changed collection on resume."""
        if task.collection:
            records_by_hash = {
                compute_record_hash(record): record
                for record in recorded
                if record.game is self.game and self._find_decision_steps(record)
            }
            self.collection_hash = blake2b(b"".join(sorted(records_by_hash))).hexdigest()
            for index, key in enumerate(sorted(records_by_hash)):
                is_unseen = key not in trained_hashes
                if is_unseen and needs_validation and index % 5 == 1:
                    self.validation_records.append(records_by_hash[key])
                else:
                    self.recorded[is_unseen and index % 5 == 0].append(records_by_hash[key])
            if len(self.recorded[True]) < 2 or (needs_validation and len(self.validation_records) < 2):
                seen_count = sum(key in trained_hashes for key in records_by_hash)
                raise ConfigurationError(
                    f"The collection {task.collection} has {len(records_by_hash)} games of {self.game.title} with "
                    f"such a decision. It needs at least {6 + needs_validation}, since one in five is held out."
                    + (f" The start was trained on {seen_count}, which cannot be held out." if seen_count else "")
                )

    @cached_property
    def opponents(self) -> list[Opponent]:
        """The opponents to use if `collect_groups` is given none."""
        return create_opponents(list_opponents(self.task.opponents), self.policy_factory)

    def copy_with_task(self, task: Task, play_to_end: bool = False) -> "RolloutCollector":
        """Return a collector for `task` that keeps this one's split of the collection."""
        collector = copy(self)
        collector.task, collector.play_to_end = task, self.play_to_end or play_to_end
        if task.collection:
            collector.recorded = self.recorded | {
                False: [*filter(collector._find_decision_steps, self.recorded[False])]
            }
        return collector

    def get_held_out_seeds(self, deal_count: int) -> list[str]:
        """Return up to `deal_count` seeds. Each recorded game is used at most once, so that scores are independent."""
        count = min(deal_count, len(self.recorded[True])) if self.task.collection else deal_count
        return [f"{HELD_OUT_PREFIX}/{index}" for index in range(count)]

    def get_validation_seeds(self, deal_count: int) -> list[str]:
        """Return up to `deal_count` seeds of deals that are neither trained on nor held out."""
        count = min(deal_count, len(self.validation_records)) if self.task.collection else deal_count
        return [f"{VALIDATION_PREFIX}/{index}" for index in range(count)]

    def collect_groups(
        self, deal_seeds: Sequence[str], group_size: int, model: SidePolicies, opponents: Sequence[Opponent] = ()
    ) -> list[list[Episode]]:
        """Return a group of `group_size` episodes for each of `deal_seeds`; in self-play, one for each of its sides."""
        starts = [
            (start, f"{deal_seed}/{index}")
            for deal_seed, start in self._sample_start_states(deal_seeds, opponents or self.opponents).items()
            for index in range(group_size)
        ]
        episodes = (
            self._play_full_games(starts, model)
            if self.task.moment == "all"
            else self._play_single_decisions(starts, model)
        )
        groups = [episodes[offset : offset + group_size] for offset in range(0, len(episodes), group_size)]
        return [part for group in groups for part in split_by_side(group)] if self.task.self_play else groups

    def _sample_start_states(self, deal_seeds: Sequence[str], opponents: Sequence[Opponent]) -> dict[str, StartState]:
        """Return a start state per seed. A deal in which no trained seat has a trained decision is sampled again."""
        start_states: dict[str, StartState] = {}
        for attempt in range(MAX_DEAL_ATTEMPTS):
            missing = {seed: choose_opponent(opponents, seed) for seed in deal_seeds if seed not in start_states}
            for deal_seed, record in zip(missing, self._create_records(missing, attempt), strict=True):
                if start := self._choose_start_state(record, missing[deal_seed], Random(f"{deal_seed}/start")):
                    start_states[deal_seed] = start
            if len(start_states) == len(deal_seeds):
                return {deal_seed: start_states[deal_seed] for deal_seed in deal_seeds}
        raise ConfigurationError(
            f"In {MAX_DEAL_ATTEMPTS} deals no seat of task.trained = {self.task.trained!r} was asked for any of "
            f"task.decisions = {self.task.decisions}. A seat that knows every side is never probed."
        )

    def _create_records(self, opponents_by_seed: dict[str, Opponent], attempt: int) -> Sequence[Record]:
        task = self.task
        if task.collection:
            reserved = {f"{HELD_OUT_PREFIX}/{index}": record for index, record in enumerate(self.recorded[True])}
            reserved |= {f"{VALIDATION_PREFIX}/{index}": record for index, record in enumerate(self.validation_records)}
            if not self.recorded[False]:
                raise ConfigurationError(f"No game of the collection {task.collection} has a decision to train on.")
            return [reserved.get(seed) or Random(seed).choice(self.recorded[False]) for seed in opponents_by_seed]
        matches = {
            Match(self.game.setup(task.players, f"{seed}/{attempt}", task.options)): opponent.policies
            for seed, opponent in opponents_by_seed.items()
        }
        if task.moment != "all":
            tables = ((match, assign_by_side(match, policies)) for match, policies in matches.items())
            list(play_many(tables, MAX_CONCURRENCY))
        return list(matches)

    def _choose_start_state(self, record: Record, opponent: Opponent, rng: Random) -> StartState | None:
        trains_all_seats = self.task.seats == "all" or self.task.self_play
        if self.task.moment == "all":
            seats = find_matching_seats(record, self.task.trained)
            return StartState(record, seats if trains_all_seats else (rng.choice(seats),), opponent) if seats else None
        steps_by_seat = self._find_decision_steps(record)
        if not steps_by_seat:
            return None
        seat = rng.choice(list(steps_by_seat))
        step = steps_by_seat[seat][-1] if self.task.moment == "last" else rng.choice(steps_by_seat[seat])
        deciding_seats = tuple(other_seat for other_seat, steps in steps_by_seat.items() if step in steps)
        return StartState(record, deciding_seats if trains_all_seats else (seat,), opponent, step)

    def _find_decision_steps(self, record: Record) -> dict[str, list[int]]:
        """Return, for each eligible seat, the steps at which it had one of `task.decisions`."""
        decisions = {
            (answer.step, answer.seat)
            for answer in record.answers
            if self._is_trained_kind(answer.kind) and answer.reply.status != Status.FORCED
        }
        if self._is_trained_kind(PROBE):  # An imported game has probes, but no answers to them.
            decisions |= {(step, seat) for step, probe in record.events(Probed) for seat, _, _ in probe.asked}
        steps = {
            seat: sorted(step for step, asked_seat in decisions if asked_seat == seat)
            for seat in find_matching_seats(record, self.task.trained)
        }
        return {seat: seat_steps for seat, seat_steps in steps.items() if seat_steps}

    def _is_trained_kind(self, kind: str) -> bool:
        return not self.task.decisions or kind in self.task.decisions

    def _play_full_games(self, starts: list[tuple[StartState, str]], model: SidePolicies) -> list[Episode]:
        def route_decisions(policy: Policy, fallback: Policy) -> Policy:
            return RoutingPolicy(self.task.decisions, policy, fallback) if self.task.decisions else policy

        episodes = []
        for (record, seats, opponent, _), sampling_seed in starts:
            seat_policies, model_policies = assign_by_side(record, opponent.policies), assign_by_side(record, model)
            seat_policies |= {seat: route_decisions(model_policies[seat], seat_policies[seat]) for seat in seats}
            match = Match(record.setup, sampling_seed)
            episodes.append(Episode(match, seats, [], seat_policies, opponent=opponent.name))
        list(play_many(((episode.match, episode.seat_policies) for episode in episodes), MAX_CONCURRENCY))
        for episode in episodes:
            episode.answers = list_decisions(episode.match, episode.seats, self.task.decisions)
        return episodes

    def _play_single_decisions(self, starts: list[tuple[StartState, str]], model: SidePolicies) -> list[Episode]:
        episodes = {}
        for (record, seats, opponent, step), sampling_seed in starts:
            match = Match(record.setup, sampling_seed).replay(record.answers, step)
            seat_policies = assign_by_side(record, opponent.policies)
            episodes[match] = Episode(match, seats, [], seat_policies, self.play_to_end, opponent=opponent.name)
        replies = collect_replies(
            (
                match,
                ask,
                (assign_by_side(match, model) if ask.seat in episode.seats else episode.seat_policies)[ask.seat],
            )
            for match, episode in episodes.items()
            for ask in (match.step.asks if match.step else ())
            if ask.seat in episode.seats or ask.kind != PROBE
        )
        for match, episode in episodes.items():
            answer_count = len(match.answers)
            match.advance(replies[match])
            episode.answers = [answer for answer in match.answers[answer_count:] if answer.seat in episode.seats]
        matches = ((match, episode.seat_policies) for match, episode in episodes.items())

        def should_stop(match: Match) -> bool:
            return not self.play_to_end and is_scorable(episodes[match])

        list(play_many(matches, MAX_CONCURRENCY, until=should_stop))
        return list(episodes.values())


def find_matching_seats(record: Record, trained: str) -> tuple[str, ...]:
    """Return the seats that were dealt the role or side `trained`, or all seats if it is "any"."""
    trained = trained.strip().casefold()
    return tuple(seat for seat, card in record.dealt.items() if trained in ("any", card.side, card.role.casefold()))


def assign_by_side(record: Record, policies: SidePolicies) -> dict[str, Policy]:
    """Return each seat's policy. It depends on the side as dealt, so it reveals no later change of side."""
    return {seat: get_side_policy(policies, card.side) for seat, card in record.dealt.items()}


def split_by_side(group: Sequence[Episode]) -> list[list[Episode]]:
    """Split a self-play `group` into one group per side, so that advantages compare a side only with itself."""

    def select_side(episode: Episode, side: str) -> Episode:
        seats = find_matching_seats(episode.match, side)
        answers = [answer for answer in episode.answers if answer.seat in seats]
        return replace(episode, seats=seats, answers=answers, side=side)

    match = group[0].match
    sides = [side for side in match.game.sides if find_matching_seats(match, side)]
    return [[select_side(episode, side) for episode in group] for side in sides]


def is_scorable(episode: Episode) -> bool:
    """Return whether the episode can be scored: a speech needs the next vote, and other decisions need nothing."""
    return all(compute_follow_rate(episode.match, speech) is not None for speech in episode.speeches)


def compute_record_hash(record: Record) -> bytes:
    """Return a hash of the game's events, so that the held-out split does not depend on storage or order."""
    return blake2b("".join(entry.event.line for entry in record.log).encode()).digest()
