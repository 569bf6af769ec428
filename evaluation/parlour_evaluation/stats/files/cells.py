"""Parsers for single cells, as survey tools, spreadsheets and statistics programs write them.

Each takes a cell from `normalize_cell`, and raises RatingsFileError with a message that lacks only the row number.
"""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress

from parlour_evaluation.stats.analysis import UNSURE
from parlour_evaluation.stats.files.errors import RatingsFileError, format_cell
from parlour_evaluation.stats.ratings import Scale

MISSING_VALUE_PATTERN = re.compile(
    r"|\.|NA|<NA>|N/A|n/a|NaN|nan|NULL|null|None|\\N|#NULL!|#N/A|#NV|#N/D|#N/B|#Н/Д|#SAKNAS!|#N/DISP"
)
"""Missing-value markers of spreadsheets, R, SPSS and pandas. Case-sensitive, because "Nan" and "Na" are names."""
SKIPPED_ANSWERS = frozenset(
    ("-", "--", "–", "—", "-99", "-999", "na", "n/a", "n.a.", "skipped", "no answer", "not applicable")
) | {"prefer not to say", "prefer not to answer", "don't know", "don’t know"}
"""Further markers of a skipped answer, in lower case. Qualtrics writes -99 for a question that was seen and skipped."""
FORMULA_ERROR_PATTERN = re.compile(r"-?[iI]nf(inity)?|#[¡¿]?[^\W\d][\w/]*[!?]|#{3,}|#WERT|Err:\d{3}")
INTEGER_PATTERN = re.compile(r"([0-9]+)[.,](?!000$)0+")
"""An integer with a zero fraction, such as "4.0". "1,000" does not match, since it may mean one thousand."""
NUMBER = r"([-+−]?[0-9]{1,9})"
SCORE_PATTERNS = [
    re.compile(pattern)
    for pattern in (
        rf"{NUMBER}(?:[.,]0+)?",  # 4
        rf"[(\[]?{NUMBER} ?[-–—=:.,)\](]+ ?[^\W\d].*",  # 4 - Agree, 4) Agree, (4) Agree, 4 (Agree)
        rf"{NUMBER} [^\W\d]\D*",  # 4 stars
        rf"[^\W\d]\D* ?[(\[]{NUMBER}[)\]]",  # Agree (4)
        rf"[^\W\d]\D*(?: [-–—] | ?[=:] ?){NUMBER}",  # Agree - 4
    )
]
NEUTRAL_LABELS = "neutral|neither agree nor disagree|neither disagree nor agree|neither agree or disagree|undecided"
LABEL_SETS = [
    ["strongly disagree", "disagree", NEUTRAL_LABELS, "agree", "strongly agree"],
    ["strongly disagree", "somewhat disagree", NEUTRAL_LABELS, "somewhat agree", "strongly agree"],
    ["extremely bad", "somewhat bad", "neither good nor bad", "somewhat good", "extremely good"],
    [
        *("strongly disagree", "disagree", "somewhat disagree|slightly disagree", NEUTRAL_LABELS),
        *("somewhat agree|slightly agree", "agree", "strongly agree"),
    ],
]
"""Standard answer labels, lowest point first, for exports that have no numbers. `|` separates synonyms."""
TRUE_WORDS = "1 true t yes y won win wahr ja vrai oui verdadero verdadeiro sí si sim vero waar sant prawda истина"
FALSE_WORDS = "0 false f no n lost loss falsch nein faux non falso não onwaar nee falskt fałsz ложь"
BOOLEANS_BY_TEXT = dict.fromkeys(TRUE_WORDS.split(), True) | dict.fromkeys(FALSE_WORDS.split(), False)
GUESS_SYNONYMS = {"the original": "base", "the newer version": "rft"} | dict.fromkeys(
    (UNSURE, "not sure", "i can't tell", "i can’t tell", "can't tell", "don't know", "don’t know"), UNSURE
)


def normalize_cell(cell: str) -> str:
    """Collapse whitespace, remove format characters, apply NFKC, and strip a zero fraction ("4.0" becomes "4").

    Also removes the guards with which exports keep a cell as text: `="007"`, and an apostrophe before a formula sign.
    """
    if cell.isascii() and cell.isalnum():
        return cell
    visible = "".join(character for character in cell.rstrip("\0") if unicodedata.category(character) != "Cf")
    text = " ".join(unicodedata.normalize("NFKC", visible).split())
    text = re.sub(r"""^="(.*)"$|^'([-=+@].*)""", r"\1\2", text)
    return match[1] if (match := INTEGER_PATTERN.fullmatch(text)) else text


def is_missing(cell: str) -> bool:
    return bool(MISSING_VALUE_PATTERN.fullmatch(cell))


def is_skipped(cell: str) -> bool:
    return is_missing(cell) or cell.lower() in SKIPPED_ANSWERS


def parse_name(role: str, cell: str) -> str:
    if is_missing(cell) or FORMULA_ERROR_PATTERN.fullmatch(cell):
        raise RatingsFileError(f"the {role} is {format_cell(cell)}; it needs a name or a number.")
    return cell


def extract_score(cell: str) -> int | None:
    """Return the integer in a cell such as "4" or "4 - Agree", or None if it does not have exactly one."""
    matches = (pattern.fullmatch(cell[:200]) for pattern in SCORE_PATTERNS)
    return next((int(match[1].replace("−", "-")) for match in matches if match), None)


def find_label_points(cells: Iterable[str], point_count: int | None) -> tuple[dict[str, int], int]:
    """Return the index of each label, and the point count, of the first of `LABEL_SETS` that has the most of `cells`.

    Only sets with `point_count` points are considered, unless it is None. The mapping is empty if none has any.
    """
    words = {cell.lower() for cell in cells}
    candidates = [
        ({synonym: index for index, label in enumerate(labels) for synonym in label.split("|")}, len(labels))
        for labels in LABEL_SETS
        if point_count in (None, len(labels))
    ]
    return max([({}, 0), *candidates], key=lambda candidate: len(words & candidate[0].keys()))


def parse_score(scale: Scale, label_points: Mapping[str, int], cell: str) -> int | None:
    """Return the score, or None if it was skipped. `label_points` has the index of each label that has no number."""
    if is_skipped(cell):
        return None
    if cell.lower() in label_points:
        score: int | None = scale.low + label_points[cell.lower()]
    else:
        score = extract_score(re.sub(rf" ?/ ?{scale.high}$", "", cell))
    if score is None or not scale.low <= score <= scale.high:
        hint = f" For another range, name it in --scales, as in {scale.key}:0-10." * (score in range(11))
        raise RatingsFileError(
            f"{scale.key} is {format_cell(cell)}; it must be a whole number from {scale.low} to {scale.high}, "
            f"or empty if skipped.{hint}"
        )
    return score


def parse_outcome(cell: str) -> bool | None:
    if cell.lower() not in BOOLEANS_BY_TEXT and not is_skipped(cell):
        raise RatingsFileError(f"won is {format_cell(cell)}; it must be true, false or empty.")
    return BOOLEANS_BY_TEXT.get(cell.lower())


def parse_guess(arms: Collection[str], cell: str) -> str:
    guesses = {text: guess for text, guess in GUESS_SYNONYMS.items() if guess in (*arms, UNSURE)}
    guesses |= {arm.casefold(): arm for arm in arms}
    if cell.casefold() not in guesses and not is_skipped(cell):
        raise RatingsFileError(f"the guess is {format_cell(cell)}; it must be {', '.join(arms)}, unsure or empty.")
    return guesses.get(cell.casefold(), "")


def parse_fraction(role: str, cell: str) -> float | None:
    if is_missing(cell):
        return None
    with suppress(ValueError):
        if 0 <= (value := float(cell.replace(",", "."))) <= 1:
            return value
    raise RatingsFileError(f"{role} is {format_cell(cell)}; it must be a share from 0 to 1, or empty.")


def parse_count(role: str, cell: str) -> int | None:
    if is_missing(cell):
        return None
    if not cell.isdecimal() or len(cell) > 9:
        raise RatingsFileError(f"{role} is {format_cell(cell)}; it must be a count.")
    return int(cell)
