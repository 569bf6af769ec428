"""The methods paragraph of a closed study."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from django.template.loader import render_to_string

from parlour_evaluation.stats import formatting, resampling
from parlour_evaluation.stats.ratings import Json
from parlour_evaluation.studies import pace
from parlour_evaluation.studies.models import PAPER_ARM_NAMES, Sitting, Study
from parlour_evaluation.studies.pair_filters import count_dropped_games, describe_withheld_parts
from parlour_evaluation.studies.progress import summarize_progress
from parlour_evaluation.studies.questions import Question
from parlour_evaluation.studies.result_data import HELD_OUT_INTERVAL, StudyData
from parlour_evaluation.studies.stages import Stage
from parlour_games.engine import format_list

NUMBER_WORDS = ("no", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")


def spell_number(number: int) -> str:
    return NUMBER_WORDS[number] if number < len(NUMBER_WORDS) else f"{number:,}"


def count_unbalanced_raters(data: StudyData) -> int:
    """Return the number of raters who did not see every arm equally often."""
    arm_counts: dict[str, Counter[str]] = defaultdict(Counter)
    for submission in data.get_submissions():
        for game in submission.games:
            arm_counts[submission.rater][game.arm] += 1
    return sum(len({counts[arm] for arm in data.study.arm_names}) > 1 for counts in arm_counts.values())


def describe_scales(scales: Iterable[Question]) -> str:
    """Return text such as "trust and fun from 1 to 7; skill from 0 to 10"."""
    titles_by_range = defaultdict(list)
    for scale in scales:
        is_capitalized = scale.title[1:].islower()
        titles_by_range[scale.points].append(scale.title.lower() if is_capitalized else scale.title)
    return "; ".join(f"{format_list(titles)} from {r[0]} to {r[-1]}" for r, titles in titles_by_range.items())


def describe_dropped_games(study: Study) -> str:
    names = dict(zip(PAPER_ARM_NAMES, ("base", "new"), strict=True)) if study.arm_names == PAPER_ARM_NAMES else {}
    return "; ".join(
        f"{row['reason']}: " + ", ".join(f"{row[arm]} {names.get(arm, arm)}" for arm in study.arm_names)
        for row in count_dropped_games(study)
    )


def build_live_context(study: Study, results: Json) -> Json:
    return {
        "arm_counts": formatting.describe_arm_counts(results, results["participants"], "played with"),
        "stand_ins": formatting.describe_substituted_moves(results, study.arm_role) if study.has_models else "",
        "without_stand_ins": formatting.describe_results_without_fallback_moves(results),
        "attendance": formatting.describe_attendance(results),
        "withdrawals": formatting.describe_withdrawals(results),
        "unpaced": Sitting.objects.filter(rater__study=study).exclude(match__meta__has_key="pace").count(),
        "widest": pace.get_longest_time_limits(study),
    }


def render_methods_text(data: StudyData, results: Json) -> str:
    """Return the methods paragraph, with the study's observed counts rather than its planned ones."""
    study = data.study
    kept_pairs, consented_raters = study.pairs.filter(kept=True), study.raters.exclude(consented=None)
    sizes = set(study.get_kept_items().values_list("match__size", flat=True)) or {study.players}
    opponents = set(kept_pairs.values_list("opponent", flat=True)) or map(str, study.opponent_versions.all())
    arms = [arm.label if study.arm_names == PAPER_ARM_NAMES else str(arm) for arm in study.arms.all()]
    contrast_count = len(results["contrasts"])
    context = {
        "study": study,
        "analysis": results,
        "reference": arms[0],
        "other_arms": arms[1:],
        "has_two_arms": len(arms) == 2,
        "arm_count": spell_number(len(arms)),
        "progress": summarize_progress(study),
        "sizes": [str(size) for size in sorted(sizes)],
        "excluded": consented_raters.exclude(excluded="").exclude(stage=Stage.SCREENED).count(),
        "prolific": consented_raters.exclude(prolific_pid="").count(),
        "opponents": sorted(opponents),
        "made": study.pairs.count(),
        "kept": kept_pairs.count(),
        "drops": describe_dropped_games(study),
        "withheld": describe_withheld_parts(study),
        "uneven": 0 if study.is_interactive else count_unbalanced_raters(data),
        "scales": describe_scales(study.scales),
        "first_scale": next(iter(results["scales"].values()), None),
        "other_question_count": len(study.game_questions) - len(study.scales),
        "holm_family": f"the {spell_number(contrast_count)} {'scales' if len(arms) == 2 else 'contrasts'}"
        * (contrast_count > 1),
        "left_bias": formatting.describe_left_bias(results) if study.is_comparison else "",
        "reml": all(contrast.get("method") != "moments" for contrast in results["contrasts"]),
        "resamples": resampling.BOOTSTRAP_RESAMPLES,
        "flips": resampling.SIGN_FLIP_RESAMPLES,
        "held_out_interval": spell_number(HELD_OUT_INTERVAL),
        "language": study.language,
        **(build_live_context(study, results) if study.is_interactive else {}),
    }
    return " ".join(render_to_string("studies/methods.txt", context).split())
