"""Formatting of statistics, and sentences about results, for the terminal, templates and LaTeX."""

from collections.abc import Mapping, Sequence

from parlour_evaluation.stats.ratings import ARMS, Json
from parlour_games.engine import format_list

MISSING_VALUE_TEXT = "–"


def format_decimal(value: float | None) -> str:
    """Return `value` with two decimals and a Unicode minus sign, or `MISSING_VALUE_TEXT` for a non-number."""
    return f"{value:z.2f}".replace("-", "−") if isinstance(value, int | float) else MISSING_VALUE_TEXT


def format_signed(value: float | None) -> str:
    return (
        f"+{format_decimal(value)}" if isinstance(value, int | float) and round(value, 2) > 0 else format_decimal(value)
    )


def format_interval(bounds: Sequence[float] | None) -> str:
    return f"[{format_decimal(bounds[0])}, {format_decimal(bounds[1])}]" if bounds else MISSING_VALUE_TEXT


def format_p_value(p: float | None) -> str:
    if not isinstance(p, int | float):
        return MISSING_VALUE_TEXT
    return "<0.0001" if p < 0.0001 else f"{p:.{4 if p < 0.01 else 3}f}"


def format_mean_sd(summary: Json) -> str:
    mean = format_decimal(summary["mean"])
    return mean if summary["sd"] is None else f"{mean} ± {format_decimal(summary['sd'])}"


def format_percent(share: float | None, digits: int = 0) -> str:
    return f"{share:.{digits}%}" if isinstance(share, int | float) else MISSING_VALUE_TEXT


def format_percentage_points(difference: float | None) -> str:
    """Format a difference between two proportions: 0.12 becomes "+12 pp"."""
    if not isinstance(difference, int | float):
        return MISSING_VALUE_TEXT
    return f"{100 * difference:+z.0f} pp".replace("-", "−")


def get_arm_titles(results: Json) -> dict[str, str]:
    """Return each arm's display name: its key, or its label if the keys are the generic `ARMS`."""
    labels = results["arms"]
    has_generic_keys = set(labels) == set(ARMS) and len(set(labels.values())) == len(labels)
    return dict(labels) if has_generic_keys else {arm: arm for arm in labels}


def describe_arm_counts(results: Json, counts: Mapping[str, int], preposition: str = "with") -> str:
    """Return text such as "3 with naive and 4 with strong"."""
    return format_list([f"{counts[arm]:,} {preposition} {title}" for arm, title in get_arm_titles(results).items()])


def describe_substituted_moves(results: Json, arm_role: str = "teammates") -> str:
    """Return one sentence per arm of an interactive study, counting its players' moves that were substituted."""
    return " ".join(
        f"Of {counts['teammate_moves']:,} moves by {arm_role} from {get_arm_titles(results)[arm]}, a bot made "
        f"{counts['teammate_stand_ins']:,} for want of a reply in time (in {counts['games_with_stand_ins']:,} of "
        f"{counts['games']:,} games), and {counts['teammate_unreadable']:,} replaced an unreadable reply."
        for arm, counts in results["substitutes"].items()
        if counts
    )


def describe_results_without_fallback_moves(results: Json) -> str:
    """Describe the analysis that omits games with a stand-in move, or return "" if there were none."""
    if not (subset := results["without_stand_ins"]):
        return ""
    key, scale = next(iter(subset["scales"].items()))
    counts, titles = describe_arm_counts(results, subset["participants"]), get_arm_titles(results)
    text = f"Leaving out the games in which a bot moved for any model leaves {counts}"
    differences = [
        f"{format_signed(contrast['delta'])}, 95% CI {format_interval(contrast['ci'])}"
        + f" for {titles[contrast['arm']]}" * (len(titles) > 2)
        for contrast in subset["contrasts"]
        if contrast["scale"] == key and contrast["ci"]
    ]
    if not differences:
        return f"{text}, whose ratings give no interval for the difference."
    return f"{text}, who differ in {scale['title'].lower()} by {'; '.join(differences)}."


def describe_withdrawals(results: Json) -> str:
    """Describe the withdrawals per arm. Return "" for a participants file, which has no rows for them."""
    if "withdrawals" not in results:
        return ""
    if (counts := results["withdrawals"]) is None:
        return "Withdrawals were not counted for each policy."
    if not any(counts.values()):
        return "Nobody withdrew after being seated."
    by_arm = describe_arm_counts(results, counts, "from").replace(" from ", " withdrew from ", 1)
    return f"After being seated, a further {by_arm}; they are left out of the analysis."


def describe_attendance(results: Json) -> str:
    """Return a sentence for each kind of participant who did not play a whole game, with counts by arm."""
    outcomes = {
        "left_before_moving": "left before making any move, and count in no comparison",
        "cut_off": "were still playing when the study closed, and count in no comparison",
        "missed_turns": "played but left some turns to a bot, and stay in their arm",
    }
    return " ".join(
        f"Of those seated, {describe_arm_counts(results, results[key])} {outcome}."
        for key, outcome in outcomes.items()
        if any(results[key].values())
    )


def describe_skipped_answers(results: Json) -> str:
    """Return a sentence that counts the skipped answers by scale, or "" if there are none."""
    if not (count := results["skipped"]):
        return ""
    by_scale = ", ".join(f"{s['title']}: {s['skipped']:,}" for s in results["scales"].values() if s["skipped"])
    text = f"{count:,} {'answer was' if count == 1 else 'answers were'} skipped"
    return f"{text} ({by_scale}). The other answers of the same ratings are kept." if by_scale else f"{text}."


def describe_left_bias(results: Json) -> str:
    bias = results["left_bias"]
    text = f"Raters chose the left game {bias['left']:,} times, the right {bias['right']:,} and a tie {bias['tie']:,}."
    if bias["score"] is None:
        warning = " The arms did not change sides, so a left-right bias cannot be told apart from their strengths."
        return text + warning * bool(results["ratings"])
    interval = f" (95% CI {format_interval(bias['ci'])}, P {format_p_value(bias['p'])})" * bool(bias["ci"])
    return f"{text} Being on the left is worth {format_signed(bias['score'])} log-odds{interval}."
