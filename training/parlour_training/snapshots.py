"""Snapshots: frozen copies of the policy during a run, with their scores on validation deals."""

from statistics import fmean

from parlour_games.rewards import REWARDS
from parlour_games.serial import Json
from parlour_training.adapter_store import AdapterStore
from parlour_training.adapters import POLICY_ADAPTER, SideAdapters, copy_adapter
from parlour_training.evaluation import summarize_score
from parlour_training.evaluator import Evaluator
from parlour_training.opponents import Opponent, create_side_policies
from parlour_training.recipe import Snapshots
from parlour_training.schedule import StageProgress


class SnapshotSeries:
    """A run's snapshots. Each record has these keys:

    - "name", "stage", "index" (within the stage) and "step";
    - "adapters": the adapter of each side, which is also the suffix of its directory;
    - "strength": the metric's estimate by fixed opponent and then by side, which is "" outside self-play;
    - "score": the mean of those, weighted by opponent, or None if no deal could be scored;
    - "cross_play": the estimates of the pairs that it adds to the matrix, with the "row" and "column" steps.
    """

    def __init__(self, settings: Snapshots, evaluator: Evaluator) -> None:
        self.settings, self.evaluator, self.recipe = settings, evaluator, evaluator.recipe
        self.records: list[Json] = []

    def get_stage_records(self, stage_name: str) -> list[Json]:
        return [record for record in self.records if record["stage"] == stage_name]

    def is_due(self, progress: StageProgress) -> bool:
        """Return whether the stage has completed an interval since its last snapshot. A warm start has none."""
        last_index = max((record["index"] for record in self.get_stage_records(progress.name)), default=0)
        return progress.name != "warm_start" and progress.count_completed_intervals(self.settings.count) > last_index

    def take_snapshot(self, progress: StageProgress, step: int, adapters: SideAdapters, store: AdapterStore) -> Json:
        """Copy, save and validate `adapters`, and return the new record."""
        index = progress.count_completed_intervals(self.settings.count)
        name = f"{progress.name}-snapshot-{index}"
        copies = {source: name if source == POLICY_ADAPTER else f"{name}-{source}" for source in adapters.values()}
        for source, destination in copies.items():
            copy_adapter(store.model, source, destination)
            store.save_adapter(destination)
        record: Json = {"name": name, "stage": progress.name, "index": index, "step": step}
        record["adapters"] = {side: copies[source] for side, source in adapters.items()}
        self.records.append(record)
        if index == 0 and self.get_stage_records("supervised"):  # These weights have been validated.
            record |= {key: self.select_snapshot("supervised")[key] for key in ("strength", "score")}
        else:
            record |= self._validate_adapters(record["adapters"])
        record["cross_play"] = self._play_earlier_snapshots(record)
        return record

    def select_snapshot(self, stage_name: str) -> Json:
        """Return the record that the stage ends with. Ties go to the later one; the initial one is no candidate."""
        candidates = [record for record in reversed(self.get_stage_records(stage_name)) if record["index"]]
        scored = [record for record in candidates if record["score"] is not None and self.settings.select == "best"]
        sign = -1 if REWARDS[self.recipe.metric].penalty else 1
        return max(scored, key=lambda record: sign * record["score"], default=candidates[0])

    def get_pool(self) -> dict[str, SideAdapters]:
        """Return the adapters of GRPO's latest snapshots, by display name."""
        records = self.get_stage_records("grpo")[-self.settings.pool :]
        return {f"the snapshot of step {record['step']}": record["adapters"] for record in records}

    def restore_records(self, records: list[Json], store: AdapterStore) -> None:
        self.records = records
        for name in dict.fromkeys(name for record in records for name in record["adapters"].values()):
            store.load_adapter(name)

    def _validate_adapters(self, adapters: SideAdapters) -> Json:
        evaluator, metric = self.evaluator, self.recipe.metric
        deal_seeds = evaluator.collector.get_validation_seeds(self.settings.deals)
        strength, means, weights = {}, [], []
        for opponent in evaluator.create_fixed_opponents():
            strength[opponent.name] = {
                side: summarize_score(evaluator.score_deals(deal_seeds, adapters, [opponent], [side]), metric)
                for side in evaluator.collectors
            }
            side_means = [
                mean for estimate in strength[opponent.name].values() if (mean := estimate["mean"]) is not None
            ]
            means += side_means
            weights += [opponent.weight] * len(side_means)
        return {"strength": strength, "score": fmean(means, weights) if means else None}

    def _play_earlier_snapshots(self, record: Json) -> list[Json]:
        """The row plays the trained seats (in self-play, the first side), and the column plays all other seats."""
        evaluator = self.evaluator
        deal_seeds = evaluator.collector.get_validation_seeds(self.settings.cross_play_deals)
        if not (self.recipe.has_cross_play and record["stage"] == "grpo" and deal_seeds):
            return []
        earlier_records, cells = self.get_stage_records("grpo")[:-1], []
        pairs = [pair for other in earlier_records for pair in ((record, other), (other, record))]
        for row, column in *pairs, (record, record):
            opponent = Opponent("", create_side_policies(column["adapters"], evaluator.sampler.get_evaluation_policy))
            scores = evaluator.score_deals(deal_seeds, row["adapters"], [opponent], list(evaluator.collectors)[:1])
            cells.append({"row": row["step"], "column": column["step"], **summarize_score(scores, self.recipe.metric)})
        return cells
