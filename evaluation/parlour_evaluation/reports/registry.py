"""The registry of reports, by name."""

from parlour_evaluation.reports import (
    comparisons,
    evaluation,
    leaderboard,
    memories,
    reading,
    reputation,
    tournaments,
    truthfulness,
)

REPORTS = {
    report.name: report
    for report in [
        evaluation.REPORT,
        reading.REPORT,
        comparisons.SCAFFOLDS_REPORT,
        comparisons.CROSS_MODEL_REPORT,
        comparisons.INFLUENCE_REPORT,
        truthfulness.REPORT,
        tournaments.MEMORY_REPORT,
        reputation.REPORT,
        tournaments.DECEPTION_REPORT,
        memories.REPORT,
        leaderboard.REPORT,
    ]
}
