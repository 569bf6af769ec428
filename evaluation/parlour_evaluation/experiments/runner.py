"""Runs an experiment's games concurrently within its token budget, retrying with backoff during backend outages."""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from typing import Self

from parlour.work.errors import JobError
from parlour_evaluation.experiments import memory
from parlour_evaluation.experiments.plan import Plan
from parlour_evaluation.experiments.player_pool import PlayerPool, build_reflection_spec
from parlour_evaluation.experiments.schedule import TrialKey, TrialSchedule
from parlour_evaluation.experiments.token_budget import TokenBudget, make_budgeted_policy
from parlour_evaluation.experiments.trials import PlaySegment, PlaySegments, Trial
from parlour_games.agents import AgentSpec, BackendUnavailableError, LanguagePolicy
from parlour_games.batch import SeatPolicies, play_many
from parlour_games.engine import Match, Policy

MIN_CONCURRENCY = 32
RETRY_DELAYS_SECONDS = (1, 2, 5, 10, 30, *[60] * 30)
"""Backoff delays during an outage. After the last one, the run fails and can be resumed."""


class RetriesExhaustedError(JobError):
    """Not a `BackendUnavailableError`, so that an enclosing `retry_with_backoff` does not repeat the retries."""


class ExperimentRunner:
    """Plays the trials of `schedule`. It is also the iterator from which `play_many` takes matches.

    `save_trial` stores a game and returns whether it is valid. `on_progress` is called frequently with the outage
    message ("" if none), and can raise to stop the run.
    """

    def __init__(
        self,
        plan: Plan,
        specs: Mapping[str, AgentSpec],
        schedule: TrialSchedule,
        token_budget: TokenBudget,
        *,
        tokens_per_game: float,
        reflections: Mapping[TrialKey, memory.Reflections],
        save_trial: Callable[[Trial], bool],
        on_progress: Callable[[str], None],
    ) -> None:
        self.plan, self.schedule = plan, schedule
        self.token_budget, self.tokens_per_game = token_budget, tokens_per_game
        self.save_trial, self.on_progress = save_trial, on_progress
        self.player_pool = PlayerPool(plan, specs, self.build_budgeted_policy)
        self.max_concurrency = max(MIN_CONCURRENCY, *(2 * spec.in_flight for spec in specs.values()))
        self.histories: dict[TrialKey, list[memory.Reflections]] = defaultdict(list)
        for key in sorted(reflections):
            self.get_reflection_history(key).append(reflections[key])
        self.active_segments: dict[Match, tuple[PlaySegment, PlaySegments]] = {}
        self.ready_matches: deque[Match] = deque()
        self.finished_segment_count = 0

    def build_budgeted_policy(self, spec: AgentSpec) -> Policy:
        return make_budgeted_policy(spec, self.token_budget)

    def get_reflection_history(self, key: TrialKey) -> list[memory.Reflections]:
        """Return the mutable list of reflections for the tournament that contains the trial `key`."""
        return self.histories[key[0], key[1] // self.plan.games]

    def run_all_trials(self) -> None:
        self.retry_with_backoff(self.play_segments)

    def play_segments(self) -> None:
        """Play until no trial is left. When called again after an outage, each active match resumes at its current
        step."""
        self.ready_matches = deque(self.active_segments)
        for match in play_many(self, self.max_concurrency, self.should_pause):
            self.finished_segment_count += 1
            self.start_next_segment(self.active_segments.pop(match)[1])

    def should_pause(self, match: Match) -> bool:
        self.on_progress("")
        return self.active_segments[match][0].until(match)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> tuple[Match, SeatPolicies]:
        # Start fewer games near the token limit, so that few are interrupted when it is reached.
        has_capacity = not self.active_segments or self.token_budget.has_capacity_for(
            self.tokens_per_game * (len(self.active_segments) + 1)
        )
        if not self.ready_matches and has_capacity and (key := self.schedule.claim_next_trial()):
            self.start_next_segment(self.run_trial(key))
        if not self.ready_matches:
            raise StopIteration
        return self.active_segments[self.ready_matches.popleft()][0][:2]

    def start_next_segment(self, segments: PlaySegments) -> None:
        if segment := next(segments, None):
            self.active_segments[segment.match] = segment, segments
            self.ready_matches.append(segment.match)

    def run_trial(self, key: TrialKey) -> PlaySegments:
        """Yield the segments of the trial `key`, then generate its reflections if it has memory, and save it."""
        trial, has_memory = self.player_pool.create_trial(key), self.player_pool.conditions[key[0]].memory
        if has_memory:
            self.retry_with_backoff(lambda: self.load_memory_notes(trial, self.get_reflection_history(key)))
        yield from self.player_pool.generate_segments(trial)
        if has_memory:
            policy, seed = self.build_budgeted_policy(build_reflection_spec(trial)), trial.rng.getrandbits(30)
            assert isinstance(policy, LanguagePolicy)
            trial.reflections = self.retry_with_backoff(lambda: memory.generate_reflections(trial.match, policy, seed))
            self.get_reflection_history(key).append(trial.reflections)
        self.schedule.mark_finished(key, self.save_trial(trial))

    def load_memory_notes(self, trial: Trial, history: list[memory.Reflections]) -> None:
        policy = trial.focal_player.policy
        assert isinstance(policy, LanguagePolicy)

        def count_text_tokens(text: str) -> int:
            return policy.backend.count([{"role": "user", "content": text}])

        # Prompt truncation drops old messages but never notes, so notes get at most a third of the prompt.
        note_budget = min(self.plan.memory_tokens, policy.prompt_token_budget // 3)
        message_overhead = count_text_tokens("")
        for seat in trial.match.seats:
            trial.match.memories[seat] = memory.build_memory_notes(
                history, seat, note_budget, lambda line: count_text_tokens(line) - message_overhead
            )

    def retry_with_backoff[T](self, operation: Callable[[], T]) -> T:
        """Return `operation()`, retrying on `BackendUnavailableError`. The backoff resets whenever a game has advanced.

        Raises `RetriesExhaustedError` after the last of `RETRY_DELAYS_SECONDS`.
        """
        delays, last_progress = iter(RETRY_DELAYS_SECONDS), None
        while True:
            try:
                return operation()
            except BackendUnavailableError as error:
                progress = self.finished_segment_count, sum(match.number for match in self.active_segments)
                if progress != last_progress:
                    delays, last_progress = iter(RETRY_DELAYS_SECONDS), progress
                if (delay := next(delays, None)) is None:
                    raise RetriesExhaustedError(
                        f"{error} All retries failed. Resume when the server is back."
                    ) from None
                deadline = time.monotonic() + delay
                while (remaining_seconds := deadline - time.monotonic()) > 0:
                    self.on_progress(str(error))
                    time.sleep(min(remaining_seconds, 0.5))
