"""Helpers for messages that are labelled with their claims, one per line: `game | message | labels`."""

from collections import Counter

from parlour_games.claims import ClaimKind, extract_claims, get_vocabulary
from parlour_games.engine.game import DEFAULT_SEAT_NAMES
from parlour_games.registry import get_game

SPEAKER = "Erin"


def get_default_vocabulary(game_name, seats=DEFAULT_SEAT_NAMES[:9]):
    game = get_game(game_name)
    return get_vocabulary(game, seats[: max(game.sizes)], game.setup().options)


def parse_lines(text):
    """Return (game name, message, set of labels) for each line of `text` that is not a comment."""
    rows = [[part.strip() for part in line.split("|")] for line in text.strip().splitlines() if line[0] != "#"]
    return [(game_name, message, set(filter(None, labels.split("; ")))) for game_name, message, labels in rows]


def format_label(claim):
    match claim.kind:
        case ClaimKind.ROLE | ClaimKind.SIDE | ClaimKind.PLEDGE | ClaimKind.DEATH_COUNT:
            return f"{claim.kind} {claim.value}"
        case ClaimKind.CHECK | ClaimKind.VOTE | ClaimKind.SAME_VOTE:
            return f"{claim.kind} {claim.subject} {'not ' * claim.negated}{claim.value}"
    return f"{claim.kind} {claim.subject}"


def extract_labels(game_name, message, extractor=extract_claims):
    return {format_label(claim) for claim in extractor(message, SPEAKER, get_default_vocabulary(game_name))}


def count_outcomes(rows, extractor=extract_claims):
    """Return the counts of "correct", "extracted" and "expected" labels by (kind, outcome), with the kind "all"."""
    counts = Counter()
    for game_name, message, expected in rows:
        extracted = extract_labels(game_name, message, extractor)
        for outcome, labels in (("correct", expected & extracted), ("extracted", extracted), ("expected", expected)):
            counts.update((kind, outcome) for label in labels for kind in (label.split()[0], "all"))
    return counts
