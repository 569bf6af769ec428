"""The tables of a study's results, as text that the terminal, the results page and LaTeX all display."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from parlour_evaluation.stats import formatting
from parlour_evaluation.stats.formatting import (
    MISSING_VALUE_TEXT,
    format_decimal,
    format_interval,
    format_mean_sd,
    format_p_value,
    format_percent,
    format_percentage_points,
    format_signed,
    get_arm_titles,
)
from parlour_evaluation.stats.ratings import Json

POOLED_ARM = "all"
"""The only key of a summary that is not divided by arm."""


class Cell(NamedTuple):
    text: str
    detail: str = ""
    """Secondary text, such as an interval."""
    is_emphasized: bool = False

    def __str__(self) -> str:
        return f"{self.text} {self.detail}".strip()


class ResultTable(NamedTuple):
    key: str
    title: str
    note: str
    header: Sequence[str]
    rows: Sequence[tuple[Sequence[str], Sequence[Cell]]]
    """Each row's labels, then its values."""

    @property
    def label_count(self) -> int:
        return len(self.rows[0][0]) if self.rows else 1

    def to_text_rows(self) -> list[list[str]]:
        """Return the header, then the rows."""
        return [list(self.header), *([*labels, *map(str, cells)] for labels, cells in self.rows)]


def build_estimate_cell(
    value: float | None, interval: Sequence[float] | None, format_value: Callable[[float | None], str]
) -> Cell:
    return Cell(format_value(value), f"[{format_value(interval[0])}, {format_value(interval[1])}]" if interval else "")


def build_delta_cell(estimate: Json | None) -> Cell:
    if not estimate:
        return Cell(MISSING_VALUE_TEXT)
    return Cell(format_signed(estimate["delta"]), format_interval(estimate["ci"]) if estimate["ci"] else "")


def build_p_cells(test: Json) -> list[Cell]:
    return [Cell(format_p_value(test["p"])), Cell(format_p_value(test["p_holm"]))]


def get_contrast_header(results: Json) -> list[str]:
    return ["Scale"] * bool(results["scales"]) + ["Arm"] * (len(results["arms"]) > 2 or not results["scales"])


def get_contrast_labels(results: Json, contrast: Json) -> list[str]:
    scale = results["scales"].get(contrast["scale"], {})
    labels = {"Scale": scale.get("title", ""), "Arm": get_arm_titles(results)[contrast["arm"]]}
    return [labels[name] for name in get_contrast_header(results)]


def describe_compared_arms(results: Json) -> tuple[str, str]:
    """Return the names of the compared arm, or "each arm", and of the reference."""
    titles = get_arm_titles(results)
    reference = titles.pop(results["reference"])
    return "each arm" if len(titles) > 1 else next(iter(titles.values())), reference


def build_contrast_table(results: Json) -> ResultTable:
    """Return the primary result of a study on matched deals."""
    subject, reference = describe_compared_arms(results)
    if "strengths" in results:
        title, measure = "Strengths, allowing for raters", "Strength"
        note = (
            f"How strongly {subject} is preferred to {reference}, in log-odds, by a Bradley-Terry model with a term "
            "for the left side. +0.41 means 60 wins in 100, with a tie as half a win. The intervals allow for raters "
            "and deals."
        )
    else:
        title, measure = f"The difference{'s' * (len(results['arms']) > 2)}, adjusted for raters", "Difference"
        note = (
            f"How many points {subject} scores above {reference}, by a mixed model of the matched games with effects "
            "for rater, pair and game."
        )
    note += " Holm's correction is over all rows. A dash means that the ratings are too few or too alike to tell."
    header = [measure, "95% CI", "P", "P (Holm)", f"Pairs for {results['power']:.0%} power"]
    rows = [
        (
            get_contrast_labels(results, contrast),
            [
                Cell(format_signed(contrast["delta"]), is_emphasized=True),
                Cell(format_interval(contrast["ci"])),
                *build_p_cells(contrast),
                Cell(f"{contrast['pairs_needed']:,}" if contrast["pairs_needed"] else MISSING_VALUE_TEXT),
            ],
        )
        for contrast in results["contrasts"]
    ]
    return ResultTable("contrasts", title, note, [*get_contrast_header(results), *header], rows)


def build_paper_table(results: Json) -> ResultTable:
    subject, reference = describe_compared_arms(results)

    def build_cells(contrast: Json) -> list[Cell]:
        summaries, test = results["scales"][contrast["scale"]]["arms"], contrast["paired"]
        means = (summaries[contrast["reference"]], summaries[contrast["arm"]])
        return [
            *(Cell(format_mean_sd(summary), format_interval(summary["ci"])) for summary in means),
            Cell(format_signed(test["delta"]), is_emphasized=True),
            *(Cell(f"{test[key]:,}") for key in ("higher", "tie", "lower")),
            *build_p_cells(test),
        ]

    note = (
        "As in Table 3 of Zhang et al.: mean ± SD over ratings with a 95% bootstrap interval, and a paired sign-flip "
        "test. It treats every rating as independent, and is here as a replication: report the adjusted figures."
    )
    arm_header = [reference, "This arm" if len(results["arms"]) > 2 else subject]
    header = [*get_contrast_header(results), *arm_header, "Δ", "Higher", "Tie", "Lower", "P", "P (Holm)"]
    rows = [(get_contrast_labels(results, contrast), build_cells(contrast)) for contrast in results["contrasts"]]
    return ResultTable("paper", "The paper's analysis", note, header, rows)


def build_robustness_table(results: Json) -> ResultTable:
    outcomes = [name for name in ("won", "lost") if any(name in c["by_outcome"] for c in results["contrasts"])]
    note = "The adjusted difference within games that the rated side won and lost; the" if outcomes else "The"
    note += " mean of each rater's own difference; and agreement between raters (ordinal Krippendorff's alpha), which "
    note += "needs games with two ratings."
    header = [*get_contrast_header(results), *(f"In games {name}" for name in outcomes), "Rater by rater", "Alpha"]
    rows = [
        (
            get_contrast_labels(results, contrast),
            [
                *(build_delta_cell(contrast["by_outcome"].get(name)) for name in outcomes),
                build_delta_cell(contrast["by_rater"]),
                Cell(format_decimal(results["scales"][contrast["scale"]]["alpha"])),
            ],
        )
        for contrast in results["contrasts"]
    ]
    return ResultTable("robustness", "How robust is it?", note, header, rows)


def build_head_to_head_table(results: Json) -> ResultTable:
    titles = get_arm_titles(results)
    rows = [
        ([titles[row["arm"]], titles[row["against"]]], [Cell(f"{row[key]:,}") for key in ("won", "tied", "lost")])
        for row in results["head_to_head"]
    ]
    header = ["Arm", "Against", "Won", "Tied", "Lost"]
    return ResultTable("head-to-head", "Head to head", formatting.describe_left_bias(results), header, rows)


def build_participants_table(results: Json, subset: Json, key: str, title: str, note: str) -> ResultTable:
    """Return the comparison of a live study's arms in `subset`, which is `results` or a part of it."""
    (subject, reference), titles = describe_compared_arms(results), get_arm_titles(results)
    has_arm_column = len(titles) > 2
    rows = []
    for contrast in subset["contrasts"]:
        summaries = subset["scales"][contrast["scale"]]["arms"]
        means = [Cell(format_mean_sd(summaries[contrast[role]])) for role in ("reference", "arm")]
        cells = [*means, build_delta_cell(contrast), *build_p_cells(contrast)]
        rows.append((get_contrast_labels(results, contrast), cells))
    for name, measure in (("won", "Games won"), ("followed", "Teammates' intents followed")):
        summaries = subset[name]["arms"]
        for contrast in subset[name]["contrasts"] * (name == "won" or any(s["n"] for s in summaries.values())):
            compared = [summaries[contrast[role]] for role in ("reference", "arm")]
            cells = [
                *(Cell(format_percent(summary["mean"]), f"n = {summary['n']:,}") for summary in compared),
                build_estimate_cell(contrast["delta"], contrast["ci"], format_percentage_points),
                *build_p_cells(contrast),
            ]
            rows.append(([measure, *[titles[contrast["arm"]]] * has_arm_column], cells))
    arm_header = ["Arm", reference, "This arm"] if has_arm_column else [reference, subject]
    return ResultTable(key, title, note, ["Measure", *arm_header, "Difference and 95% CI", "P", "P (Holm)"], rows)


def iterate_participants_tables(results: Json) -> Iterator[ResultTable]:
    note = (
        "Each participant counts once. Ratings and following are compared by Welch's t test, and wins by Fisher's "
        "exact test. Holm's correction is over all the ratings' rows, and over each other measure's rows."
    )
    note = " ".join([note, formatting.describe_attendance(results), formatting.describe_withdrawals(results)]).strip()
    if any((results.get("withdrawals") or {}).values()):
        note += " If more give up on one arm, those who stay can flatter it."
    yield build_participants_table(results, results, "contrasts", "Ratings and play", note)
    if subset := results["without_stand_ins"]:
        note = (
            f"That leaves {formatting.describe_arm_counts(results, subset['participants'])}. Long games are likelier "
            "to be left out, so this is a check on the table above, and does not replace it."
        )
        yield build_participants_table(results, subset, "no-stand-ins", "Without the games that had a stand-in", note)


def build_substitutes_table(results: Json, arm_role: str = "teammates") -> ResultTable:
    own, other = arm_role.capitalize(), "Opponents" if arm_role == "teammates" else "Other agents"
    fractions = {
        f"{own}: stand-ins": ("teammate_stand_ins", "teammate_moves"),
        "Games with such a stand-in": ("games_with_stand_ins", "games"),
        f"{own}: unreadable replies": ("teammate_unreadable", "teammate_moves"),
        f"{other}: stand-ins": ("opponent_stand_ins", "opponent_moves"),
        f"{other}: unreadable replies": ("opponent_unreadable", "opponent_moves"),
    }
    by_arm = list(results["substitutes"].values())
    rows = [
        (
            [title],
            [Cell(f"{counts[part]:,} of {counts[whole]:,}" if counts else MISSING_VALUE_TEXT) for counts in by_arm],
        )
        for title, (part, whole) in fractions.items()
    ]
    note = "A bot moves for a model that runs out of time. An unreadable reply is replaced by silence or a random move."
    header = ["Moves", *(f"With {title}" for title in get_arm_titles(results).values())]
    return ResultTable("substitutes", "Moves that were not the agent's own", note, header, rows)


def build_marks_table(results: Json) -> ResultTable:
    titles = get_arm_titles(results)

    def format_share(share: float | None) -> str:
        return format_percent(share, 1)

    rows = [
        (
            [label],
            [
                Cell(f"{summary['marks']:,}"),
                *(
                    build_estimate_cell(rate["rate"], rate["ci"], format_share)
                    for rate in map(summary["arms"].get, titles)
                ),
                build_estimate_cell(summary["alpha"], summary["alpha_ci"], format_decimal),
                Cell(format_percent(summary["confirmed"])),
            ],
        )
        for label, summary in results["marks"].items()
    ]
    note = (
        "The share of each arm's own messages that got the label. Agreement is over all messages of games with two "
        "raters: Krippendorff's alpha, and how often another rater marked a marked message too. Intervals are 95%."
    )
    return ResultTable(
        "marks", "Marks on messages", note, ["Label", "Marks", *titles.values(), "Alpha", "Confirmed"], rows
    )


def build_question_table(results: Json, key: str, question: Json, timing: str) -> ResultTable:
    titles = {POOLED_ARM: "Share"} if question["pooled"] else get_arm_titles(results)
    rows = [
        ([option], [build_estimate_cell(shares[arm]["rate"], shares[arm]["ci"], format_percent) for arm in titles])
        for option, shares in question["options"].items()
    ]
    note = f"Asked {timing}: {question['answered']:,} answered and {question['skipped']:,} skipped. Intervals are 95%."
    if question.get("mean") is not None:
        note += f" The mean is {format_decimal(question['mean'])}."
    return ResultTable(key, question["title"], note, ["Answer", *titles.values()], rows)


def iterate_question_tables(results: Json) -> Iterator[ResultTable]:
    timings = {"game": "with each rating", "pre": "before the games", "post": "after the games"}
    for stage, questions in results.get("questions", {}).items():
        for name, question in questions.items():
            yield build_question_table(results, f"{stage}-{name}", question, timings[stage])


def build_model_table(model: Json, key: str) -> ResultTable:
    analysis, subset = model["analysis"], model["without_own_family"]
    note = f"{analysis['ratings']:,} games rated"
    note += f"; {model['failures']:,} were too long for it or got an unreadable reply." if model["failures"] else "."
    note += "" if subset else f" No opponent is of its family ({model['family']})."
    header = [*get_contrast_header(analysis), "Difference", "P (Holm)"]
    header += [f"Without {model['family']} opponents"] * bool(subset)
    rows = [
        (
            get_contrast_labels(analysis, contrast),
            [
                build_delta_cell(contrast),
                Cell(format_p_value(contrast["p_holm"])),
                *([build_delta_cell(subset["contrasts"][index])] if subset else []),
            ],
        )
        for index, contrast in enumerate(analysis["contrasts"])
    ]
    return ResultTable(key, f"Rated by {model['agent']}", note, header, rows)


def build_model_agreement_table(model: Json, key: str) -> ResultTable:
    held_out, overall = model["held_out_agreement"], model["agreement"]
    is_choice = "judgements" in overall
    format_value = format_percent if is_choice else format_decimal
    rows = [
        (
            [model["analysis"]["scales"][name]["title"]],
            [
                *(
                    build_estimate_cell(estimate["value"], estimate["ci"], format_value)
                    for subset in (held_out["scales"][name], scale)
                    for estimate in (subset["with_people"], subset["between_people"])
                ),
                *([] if is_choice else [Cell(format_decimal(scale["spearman"])), Cell(format_signed(scale["bias"]))]),
            ],
        )
        for name, scale in overall["scales"].items()
    ]
    measure = "How often two choices are the same" if is_choice else "Spearman's rho between two raters' scores"
    note = (
        f"{measure}, with a 95% interval: the model and one person, beside two people. People rated "
        f"{overall['deals']:,} of its deals, and {held_out['deals']:,} of those are held out of the training export."
    )
    header = ["Scale", "Held out: model", "Held out: people", "All deals: model", "All deals: people"]
    header += [] if is_choice else ["With people's mean", "Model less people"]
    return ResultTable(key, f"Does {model['agent']} agree with people?", note, header, rows)


def build_main_tables(results: Json) -> list[ResultTable]:
    """Return the tables of people's answers that `results` has, with the primary result first."""
    if "participants" in results:
        tables = list(iterate_participants_tables(results))
    elif "strengths" in results:
        tables = [build_contrast_table(results), build_head_to_head_table(results)]
    else:
        tables = [build_contrast_table(results), build_paper_table(results), build_robustness_table(results)]
    return [*tables, *([build_marks_table(results)] if results.get("marks") else []), *iterate_question_tables(results)]


def build_model_tables(model: Json, index: int) -> list[ResultTable]:
    """Return the tables of the entry `index` of `model_raters`."""
    return [build_model_agreement_table(model, f"model-{index}-agreement"), build_model_table(model, f"model-{index}")]


def build_publication_table(results: Json) -> ResultTable:
    """Return Table 3 of Zhang et al. plus the primary analysis, or the strengths. `note` is the caption."""
    (subject, reference), contrasts = describe_compared_arms(results), results["contrasts"]
    is_paired, has_scales = "pairs" in results, bool(results["scales"])

    def build_cells(contrast: Json) -> list[Cell]:
        texts = [format_signed(contrast["delta"]), format_interval(contrast["ci"]), format_p_value(contrast["p_holm"])]
        if has_scales:
            summaries = results["scales"][contrast["scale"]]["arms"]
            raw_delta = [format_signed(contrast["paired"]["delta"])] if is_paired else []
            texts = [*(format_mean_sd(summaries[contrast[role]]) for role in ("reference", "arm")), *raw_delta, *texts]
        return list(map(Cell, texts))

    if has_scales:
        header = [reference, "This arm" if len(results["arms"]) > 2 else subject, "Δ", *["Adjusted Δ"] * is_paired]
        ranges = dict.fromkeys("{} to {}".format(*scale["range"]) for scale in results["scales"].values())
        caption = f"Ratings on scales from {' or '.join(ranges)}: mean ± SD. " + (
            "The adjusted Δ, its interval and P come from a model with rater, pair and game effects."
            if is_paired
            else "The interval and P come from Welch's t test over participants."
        )
    else:
        header = ["Strength"]
        caption = f"Bradley-Terry strengths in log-odds against {reference}, with errors clustered by rater and deal."
    caption += f" P is Holm-corrected over the {len(contrasts)} rows." * (len(contrasts) > 1)
    if without := results.get("without"):
        caption += f" Pairs against {', '.join(without)} are left out."
    rows = [(get_contrast_labels(results, contrast), build_cells(contrast)) for contrast in contrasts]
    return ResultTable("publication", "Results", caption, [*get_contrast_header(results), *header, "95% CI", "P"], rows)
