"""Between-subjects analysis of an interactive study: each participant is one observation of one arm."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
lazy from scipy import stats

from parlour_evaluation.stats import clustered
from parlour_evaluation.stats.analysis import add_holm_p_values, describe_scale, reverse_contrast, summarize_guesses
from parlour_evaluation.stats.ratings import ARMS, PAPER_PLAN, PAPER_SPAN, AnalysisPlan, Json, clip_difference
from parlour_games.engine import InvalidInputError


class MoveCounts(NamedTuple):
    """Counts of the agents' moves in one game: all, made by a stand-in, and replaced as unparsable."""

    teammate_moves: int
    teammate_stand_ins: int
    teammate_unreadable: int
    opponent_moves: int
    opponent_stand_ins: int
    opponent_unreadable: int


class Participant(NamedTuple):
    """One participant's outcomes. `scores` is None without a rating, and `followed` without a teammate intent."""

    rater: str
    arm: str
    scores: tuple[int | None, ...] | None
    won: bool | None
    followed: float | None
    guess: str = ""
    moves: MoveCounts | None = None
    status: str = "played"
    moves_made: int | None = None
    moves_missed: int | None = None
    """The number of the participant's turns that a stand-in played."""

    @property
    def has_fallback_moves(self) -> bool:
        return bool(self.moves and self.moves.teammate_stand_ins + self.moves.opponent_stand_ins)


def analyze_participants(
    participants: Sequence[Participant], without: Collection[str] = (), plan: AnalysisPlan = PAPER_PLAN
) -> Json:
    """Return the arm comparison, attrition and substitution counts. Raise InvalidInputError if `without` is set."""
    if without:
        raise InvalidInputError("Only a study of paired games can be analysed without an opponent.")
    participants = [
        p if p.status == "played" else Participant(p.rater, p.arm, None, None, None, status=p.status)
        for p in participants
    ]
    without_fallback = [participant for participant in participants if not participant.has_fallback_moves]
    return {
        "arms": dict(plan.arms),
        "reference": plan.reference,
        **compare_arms(participants, plan),
        "left_before_moving": count_by_arm((p for p in participants if p.status == "left"), plan),
        "missed_turns": count_by_arm((p for p in participants if p.moves_missed), plan),
        "cut_off": count_by_arm((p for p in participants if p.status == "cut_off"), plan),
        "substitutes": {
            arm: summarize_substitutions([p.moves for p in participants if p.arm == arm and p.moves])
            for arm in plan.arms
        },
        # Secondary analysis only: timeouts can depend on the arm and on the game, so this subset is not random.
        "without_stand_ins": compare_arms(without_fallback, plan)
        if len(without_fallback) < len(participants)
        else None,
    }


def count_by_arm(participants: Iterable[Participant], plan: AnalysisPlan) -> dict[str, int]:
    counts = Counter(participant.arm for participant in participants)
    return {arm: counts[arm] for arm in plan.arms}


def compare_arms(participants: Sequence[Participant], plan: AnalysisPlan) -> Json:
    """Return the tests of each arm against the reference for each scale, the win rate and the follow rate."""
    arms = list(plan.two_arm_keys.values()) or plan.ordered_arms
    groups = {arm: [p for p in participants if p.arm == arm] for arm in arms}
    scales, contrasts = {}, []
    for index, scale in enumerate(plan.scales):
        answers = {arm: [p.scores[index] for p in group if p.scores] for arm, group in groups.items()}
        values = {arm: [score for score in scores if score is not None] for arm, scores in answers.items()}
        skipped_count = sum(scores.count(None) for scores in answers.values())
        comparison = compare_with_reference(values, partial(run_welch_test, span=scale.span))
        for arm, scores in values.items():
            clusters = np.arange(len(scores))
            interval = clustered.compute_mean_interval(np.array(scores), clusters, clusters, scale)
            comparison["arms"][arm]["adjusted_ci"] = interval
        contrasts += [{"scale": scale.key, **contrast} for contrast in comparison["contrasts"]]
        scales[scale.key] = describe_scale(scale, skipped_count) | {"arms": comparison["arms"]}
    add_holm_p_values(contrasts)
    wins = {arm: [p.won for p in group if p.won is not None] for arm, group in groups.items()}
    follow_rates = {arm: [p.followed for p in group if p.followed is not None] for arm, group in groups.items()}
    outcomes = {
        "won": compare_with_reference(wins, compare_win_rates),
        "followed": compare_with_reference(follow_rates, partial(run_welch_test, span=1)),
    }
    for outcome in outcomes.values():
        add_holm_p_values(outcome["contrasts"])
    if plan.two_arm_keys:
        outcome_contrasts = [outcome["contrasts"][0] for outcome in outcomes.values()]
        for result, contrast in zip([*scales.values(), *outcomes.values()], contrasts + outcome_contrasts, strict=True):
            result |= dict(zip(ARMS, result["arms"].values(), strict=True))
            result |= {key: contrast[key] for key in ("delta", "ci", "p", "p_holm")}
    if arms[0] != plan.reference:
        for contrast_list in (contrasts, *(outcome["contrasts"] for outcome in outcomes.values())):
            contrast_list[:] = map(reverse_contrast, contrast_list)
    guesses = [(p.guess, p.arm) for p in participants if p.scores or p.guess]
    return {
        "participants": count_by_arm(participants, plan),
        "ratings": sum(p.scores is not None for p in participants),
        "skipped": sum(scale["skipped"] for scale in scales.values()),
        "scales": scales,
        "contrasts": contrasts,
        **outcomes,
        "guesses": summarize_guesses(guesses, np.arange(len(guesses)), np.arange(len(guesses))),
    }


def compare_with_reference[T: float](values: dict[str, list[T]], run_test: Callable[[list[T], list[T]], Json]) -> Json:
    """Summarise each arm's `values`, and apply `run_test` to the first arm's and each other arm's."""
    reference, *other_arms = values
    return {
        "arms": {arm: summarize_values(arm_values) for arm, arm_values in values.items()},
        "contrasts": [
            {"arm": arm, "reference": reference, **run_test(values[reference], values[arm])} for arm in other_arms
        ],
    }


def summarize_substitutions(games: Sequence[MoveCounts]) -> Json | None:
    """Sum the move counts of `games`, or return None if empty. Stand-in moves dilute the ratings of an arm."""
    totals = dict(zip(MoveCounts._fields, map(sum, zip(*games, strict=True)), strict=False))
    affected_count = sum(game.teammate_stand_ins > 0 for game in games)
    return {"games": len(games), "games_with_stand_ins": affected_count, **totals} if games else None


def summarize_values(values: Sequence[float]) -> Json:
    mean = float(np.mean(values)) if values else None
    return {"n": len(values), "mean": mean, "sd": float(np.std(values, ddof=1)) if len(values) > 1 else None}


def compare_means(base: Sequence[float], rft: Sequence[float]) -> Json:
    delta = float(np.mean(rft) - np.mean(base)) if base and rft else None
    return {"delta": delta, "ci": None, "p": None}


def run_welch_test(base: Sequence[float], rft: Sequence[float], span: int = PAPER_SPAN) -> Json:
    """Run Welch's t test, with `ci` clipped to ±`span`. It needs two values per arm, and variation in some arm."""
    comparison = compare_means(base, rft)
    if min(len(base), len(rft)) > 1 and (np.ptp(base) or np.ptp(rft)):
        test = stats.ttest_ind(rft, base, equal_var=False)
        comparison |= {"ci": clip_difference(test.confidence_interval(), span), "p": float(test.pvalue)}
    return comparison


def compare_win_rates(base: Sequence[bool], rft: Sequence[bool]) -> Json:
    """Compare win rates by Fisher's exact test, with Newcombe's interval from each arm's Wilson interval."""
    comparison = compare_means(base, rft)
    if base and rft:
        bounds = np.array(
            [stats.binomtest(sum(wins), len(wins)).proportion_ci(method="wilson") for wins in (base, rft)]
        )
        (base_lower_margin, base_upper_margin), (rft_lower_margin, rft_upper_margin) = np.abs(
            bounds - [[np.mean(base)], [np.mean(rft)]]
        )
        delta = comparison["delta"]
        comparison["ci"] = [
            delta - np.hypot(rft_lower_margin, base_upper_margin),
            delta + np.hypot(rft_upper_margin, base_lower_margin),
        ]
        comparison["p"] = float(stats.fisher_exact([[sum(wins), len(wins) - sum(wins)] for wins in (base, rft)]).pvalue)
    return comparison
