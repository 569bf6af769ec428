"""The data of a supervised stage: the decisions of a teacher, or of the players in a collection of recorded games."""

from collections.abc import Iterable, Sequence
from hashlib import blake2b
from random import Random

from parlour_games.agents import ConfigurationError
from parlour_games.agents.demonstrations import disable_unstated_scaffolds, iterate_decisions
from parlour_games.agents.local import LocalBackend
from parlour_games.engine import Call, InvalidInputError, Record
from parlour_games.engine.steps import PROBE
from parlour_training import distributed
from parlour_training.imitation import TeacherPolicy, build_target_call
from parlour_training.opponents import Opponent
from parlour_training.recipe import Recipe, Supervised, WarmStart
from parlour_training.rollouts import RolloutCollector, compute_record_hash, find_matching_seats


class SupervisedData:
    """Provides each step's target calls for `stage`. `recorded` holds the games of its collection, if it has one."""

    def __init__(
        self, recipe: Recipe, stage: WarmStart, seed: int, collector: RolloutCollector, recorded: Iterable[Record]
    ) -> None:
        self.recipe, self.seed = recipe, seed
        self.stage = stage if isinstance(stage, Supervised) else Supervised(**dict(stage))
        task, side = recipe.task, self.stage.side
        if side or task.self_play:
            task = task.select_seats(side or "any")
        if self.stage.decisions and task.decisions:
            task = task.model_copy(update={"decisions": [*task.decisions, *self.stage.decisions]})
        self.collector = collector.copy_with_task(task, play_to_end=self.stage.result != "any")
        self.unreplayable_count = 0
        self.records = self._select_records(recorded) if self.stage.collection else {}
        """The collection's games that have a decision to imitate, by hash."""

    @property
    def collection_hash(self) -> str:
        return blake2b(b"".join(self.records)).hexdigest()

    def is_imitated(self, kind: str) -> bool:
        """Return whether decisions of `kind` are imitated. Probes must be rewarded or named in a list of decisions."""
        if kinds := self.stage.decisions:
            return kind in kinds
        if kinds := self.recipe.task.decisions:
            return kind in kinds and (kind != PROBE or self.recipe.trains_probes or not self.recipe.grpo.steps)
        return kind != PROBE or self.recipe.trains_probes

    def collect_teacher_calls(
        self, deal_seeds: Sequence[str], backend: LocalBackend, opponents: Sequence[Opponent]
    ) -> list[Call | None]:
        """Play the deals, and return a target call per imitated decision: None where the model cannot write it."""
        policy = self.collector.policy_factory(self.stage.teacher)
        teacher = TeacherPolicy(policy, self.recipe.agent, backend, self.is_imitated)
        return [
            answer.reply.call
            for (episode,) in self.collector.collect_groups(deal_seeds, 1, teacher, opponents)
            for answer in episode.answers
            if self.is_imitated(answer.kind) and self._has_selected_result(episode.match, answer.seat)
        ]

    def collect_recorded_calls(self, step: int, backend: LocalBackend) -> list[Call | None]:
        """Return the target calls of this process's games of `step`, counted from 1. Each epoch is shuffled anew."""
        calls: list[Call | None] = []
        for offset in distributed.get_local_indices(self.stage.deals):
            epoch, index = divmod((step - 1) * self.stage.deals + offset, len(self.records))
            record = Random(f"epoch/{self.seed}/{epoch}").sample(list(self.records.values()), len(self.records))[index]
            seats = self._select_seats(record)
            for request, (_, seat, kind, reply) in iterate_decisions(record):
                if seat in seats and self.is_imitated(kind):
                    agent = disable_unstated_scaffolds(self.recipe.agent, request, reply)
                    calls.append(build_target_call(agent, backend, request, reply))
        return calls

    def _select_records(self, recorded: Iterable[Record]) -> dict[bytes, Record]:
        collector, records = self.collector, {}
        reserved_hashes = set(map(compute_record_hash, collector.recorded[True] + collector.validation_records))
        for record in recorded:
            if record.game is not collector.game or (key := compute_record_hash(record)) in reserved_hashes:
                continue
            try:
                answers = [answer for _, answer in iterate_decisions(record)]
            except InvalidInputError:
                self.unreplayable_count += 1
                continue
            seats = self._select_seats(record)
            if any(answer.seat in seats and self.is_imitated(answer.kind) for answer in answers):
                records[key] = record
        if not records:
            raise ConfigurationError(
                f"The collection {self.stage.collection} has no game of {collector.game.title} with a decision to "
                "imitate. Check supervised.side, supervised.result and supervised.decisions."
                + (f" {self.unreplayable_count} games cannot be replayed." if self.unreplayable_count else "")
            )
        return dict(sorted(records.items()))

    def _select_seats(self, record: Record) -> list[str]:
        seats = find_matching_seats(record, self.collector.task.trained)
        return [seat for seat in seats if self._has_selected_result(record, seat)]

    def _has_selected_result(self, record: Record, seat: str) -> bool:
        result = ("won" if seat in record.side_winners else "lost") if record.ended else "any"
        return self.stage.result in ("any", result)
