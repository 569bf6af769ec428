"""The experiment job's entry point and persistence: loads stored trials to resume, and saves games and progress."""

from dataclasses import replace
from typing import Any

from django.db import transaction
from django.db.models.functions import Greatest

from parlour.matches import repository
from parlour_evaluation.eta import EtaEstimator
from parlour_evaluation.experiments.models import Experiment
from parlour_evaluation.experiments.plan import Condition
from parlour_evaluation.experiments.presets import list_conditions
from parlour_evaluation.experiments.runner import ExperimentRunner
from parlour_evaluation.experiments.schedule import TrialSchedule
from parlour_evaluation.experiments.token_budget import TokenBudget
from parlour_evaluation.experiments.trials import Trial, TrialPlayer
from parlour_evaluation.game_filters import EXCLUSION_DESCRIPTIONS, list_exclusion_reasons
from parlour_evaluation.reports.experiment_tag import AGENT_FACTORS, Tag
from parlour_games.engine import InvalidInputError


def get_play_overrides(player: repository.AgentPlayer) -> dict[str, Any]:
    """Return the overrides that affect play. `forecast` is excluded, since it only adds a measurement."""
    return {name: value for name, value in player.overrides.items() if name != "forecast"}


def run_experiment(experiment: Experiment) -> None:
    """Play and store the missing games of `experiment`. `Experiment.get_runner_path` names this function."""
    execution = ExperimentExecution(experiment)
    try:
        execution.runner.run_all_trials()
    finally:
        # Update the row directly: after a cancellation, `report_progress` raises `JobInterruptedError`.
        experiment.as_queryset().update(tokens=Greatest("tokens", execution.token_budget.used_tokens), outage="")


class ExperimentExecution:
    """Connects an `ExperimentRunner` to the database for one attempt at an experiment."""

    def __init__(self, experiment: Experiment) -> None:
        self.experiment, self.plan = experiment, experiment.plan
        self.conditions = list_conditions(self.plan)
        self.versions = experiment.get_versions()
        if missing_names := [name for name in self.plan.agent_names if name not in self.versions]:
            raise InvalidInputError(f"There is no agent called {missing_names[0]!r}. Add it, and resume.")
        self.source_prefix = experiment.source_prefix
        stored_matches = experiment.collection.matches.filter(source_key__startswith=self.source_prefix)
        validity_by_trial, reflections = {}, {}
        for tag, game_reflections in stored_matches.values_list("meta__trial", "meta__reflections").iterator():
            validity_by_trial[key := (tag["condition"], tag["deal"])] = not tag["faults"]
            if game_reflections:
                reflections[key] = game_reflections
        self.schedule = TrialSchedule(self.plan, self.conditions, validity_by_trial)
        self.token_budget = TokenBudget(experiment.budget, experiment.tokens)
        experiment.report_progress(done=self.schedule.done, total=self.schedule.total, ends=None)
        self.eta_estimator = EtaEstimator(self.compute_progress_fraction())
        self.runner = ExperimentRunner(
            self.plan,
            {name: version.spec for name, version in self.versions.items()},
            self.schedule,
            self.token_budget,
            tokens_per_game=experiment.cost_estimate.tokens / experiment.cost_estimate.games,
            reflections=reflections,
            save_trial=self.save_trial,
            on_progress=self.report_if_due,
        )

    def compute_progress_fraction(self) -> float:
        """Return the fraction of the estimated tokens used, clamped between the fractions of games finished and
        started.

        Token usage shows progress long before any game finishes.
        """
        estimated_tokens, done, total = self.experiment.cost_estimate.tokens, self.schedule.done, self.schedule.total
        started = done + sum(series.running_count for series in self.schedule.all_series)
        return min(
            max(done / total, self.token_budget.used_tokens / estimated_tokens if estimated_tokens else 0),
            started / total,
        )

    def report_if_due(self, outage: str) -> None:
        """Report progress if the report interval has elapsed or the `outage` message has changed."""
        if self.eta_estimator.is_report_due() or outage != self.experiment.outage:
            self.report_progress(outage=outage)

    def report_progress(self, **fields: Any) -> None:
        self.experiment.report_progress(
            tokens=self.token_budget.used_tokens,
            ends=self.eta_estimator.estimate_end_time(self.compute_progress_fraction()),
            **fields,
        )

    def save_trial(self, trial: Trial) -> bool:
        """Save the game and the progress in one transaction, and return whether the game is valid.

        Raises `JobInterruptedError` and saves nothing if this worker no longer owns the job.
        """
        condition, players = self.conditions[trial.condition], trial.players
        model_seats = {seat for seat, player in players.items() if player.spec.kind != "bot"}
        faults = [] if trial.moment is not None else list_exclusion_reasons(trial.match, trial.focal, model_seats)
        labels = {name: str(version) for name, version in self.versions.items()}
        factors = [(key, labels[value] if key in AGENT_FACTORS else value) for key, value in condition.factors.items()]
        agent_players = {seat: self.build_agent_player(player, condition) for seat, player in players.items()}
        tag = Tag.model_validate(
            {
                **{name: getattr(trial, name) for name in ("condition", "deal", "focal", "moment", "measured")},
                "factors": factors,
                "faults": [EXCLUSION_DESCRIPTIONS[fault] for fault in faults],
                "base": labels.get(self.plan.base, ""),
                "overrides": self.build_agent_player(trial.focal_player, condition).overrides,
            }
        )
        meta = {
            "agents": {
                player.label: player.version.public_config | get_play_overrides(player)
                for player in agent_players.values()
            },
            "experiment": self.experiment.name,
            "trial": tag.model_dump(),
            **self.build_tournament_meta(trial, condition),
        }
        played_match = repository.PlayedMatch(
            trial.match, agent_players, meta, f"{self.source_prefix}{trial.condition}:{trial.deal}"
        )
        with transaction.atomic():
            self.report_progress(done=self.schedule.done + self.schedule.counts_toward_target(not faults))
            [match] = repository.save_matches([played_match], collection=self.experiment.collection)
            if arms := self.experiment.arms:
                arm = "base" if condition.agent == self.plan.base else "rft"
                repository.get_collection(arms[arm]).matches.add(match)
        return not faults

    def build_agent_player(self, player: TrialPlayer, condition: Condition) -> repository.AgentPlayer:
        version = self.versions[player.agent]
        agent_player = repository.AgentPlayer(
            version, str(version), condition.overrides if player.label != player.agent else {}
        )
        if get_play_overrides(agent_player):
            return replace(agent_player, label=f"{version} ({condition.variant})")
        return agent_player

    def build_tournament_meta(self, trial: Trial, condition: Condition) -> dict[str, Any]:
        """Return the tournament fields of `Match.meta`, under the same keys as an imported tournament."""
        effort = trial.focal_player.spec.reasoning_effort
        meta: dict[str, Any] = {"reasoning_effort": effort} if effort else {}
        if condition.memory:
            tournament_index, game_index = divmod(trial.deal, self.plan.games)
            meta["tournament"] = f"{self.experiment.name}: {condition.name} #{tournament_index + 1}"
            meta |= {"game_number": game_index + 1, "reflections": trial.reflections, "notes": trial.match.memories}
        return meta
