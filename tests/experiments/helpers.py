from parlour_evaluation.experiments.creation import create_experiment, prepare_plan
from parlour_evaluation.reports.base import generate_report
from parlour_evaluation.reports.registry import REPORTS

SHORT_GAME_SETTINGS = {"game": "one-night", "players": [3], "options": {"discussion_rounds": 1}}
"""A game of about ten decisions."""


def create_test_experiment(preset, budget=None, **settings):
    return create_experiment(*prepare_plan({"preset": preset, "seed": "test", **settings}), budget=budget)


def run_test_experiment(preset, **settings):
    experiment = create_test_experiment(preset, **settings)
    assert experiment.claim_and_run()
    return experiment


def get_matches_by_trial(experiment):
    """Return the matches of `experiment` by (condition, deal), asserting that each key is unique."""
    matches = list(experiment.collection.matches.all())
    matches_by_trial = {(match.meta["trial"]["condition"], match.meta["trial"]["deal"]): match for match in matches}
    assert len(matches_by_trial) == len(matches)
    return matches_by_trial


def get_report_rows(experiment, table, report=None, **options):
    generated = generate_report(
        REPORTS[report or experiment.preset.report], experiment.collection.matches.all(), options
    )
    return {row.name: row.cells for row in generated.get_table(table).rows}
