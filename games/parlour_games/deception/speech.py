"""Speech generation for Deception's bots, and parsing of the card-marker links that a speech argues."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from random import Random

from parlour_games.claims.stance_parser import NEGATION, WORD
from parlour_games.deception.board import DeceptionBoard, Tile
from parlour_games.deception.marker_model import Hypothesis
from parlour_games.engine import Said

LINK_LINES = (
    "To me, “{marker}” must mean the {card}.",
    "The {card} would explain “{marker}”.",
    "I read “{marker}” as the {card}.",
    "Why mark “{marker}”, unless it's the {card}?",
    "“{marker}” would go with the {card}.",
)
CONFIDENT_LINES = (
    "I accuse {who}.",
    "I think {who} is the Murderer.",
    "{who} looks guilty to me.",
    "My suspect is {who}.",
)
UNCERTAIN_LINES = (
    "I'm wary of {who}.",
    "For now I suspect {who}.",
    "That makes {who} look suspicious.",
    "I have doubts about {who}.",
)
SUMMARY_LINES = ("My case: {who}, with the {means} and the {clue}.", "I make it {who}'s {means} and {clue}.")
AGREE_LINES = (
    "I'm with {speaker} on this.",
    "{speaker} may be on to something.",
    "I came to the same name as {speaker}.",
)
DENY_LINES = ("I didn't do it, {speaker}.", "You're looking at the wrong cards, {speaker}.", "Not me, {speaker}.")


def parse_speech_links(board: DeceptionBoard, speech: Said) -> list[tuple[str, Tile]]:
    """Return each (card, tile) whose card and marker `speech` names in one sentence without negation. The speaker's
    own cards are excluded."""
    cards = [card for hand in board.cards.values() if hand.seat != speech.seat for card in (*hand.means, *hand.clues)]
    tiles = board.marked
    links = find_links(speech.words, tuple(cards), tuple([tile.marker for tile in tiles]))
    return [(card, tiles[index]) for card, index in links]


@lru_cache(maxsize=1024)
def find_links(text: str, cards: tuple[str, ...], markers: tuple[str, ...]) -> list[tuple[str, int]]:
    """Return (card, marker index) for each link in `text`. Cached, because every bot parses the same speech."""
    links: list[tuple[str, int]] = []
    for sentence in re.split(r"[.;!?\n]", text.casefold().replace("’", "'")):
        named_cards = [card for card in cards if card.casefold() in sentence]
        named_markers = {
            index: marker
            for index, marker in enumerate(markers)
            if named_cards and re.search(rf"\b{re.escape(marker.casefold())}\b", sentence)
        }
        for name in (*named_cards, *named_markers.values()):
            sentence = sentence.replace(name.casefold(), "")
        if len(named_cards) == 1 and not any(map(NEGATION.fullmatch, WORD.findall(sentence))):
            links += [(named_cards[0], index) for index in named_markers]
    return links


def compose_link_argument(
    board: DeceptionBoard, card: str, markers: Sequence[str], previous_text: str, rng: Random
) -> str:
    """Return a sentence linking `card` to the first two `markers` that are not in `previous_text`, or "" if there
    are none. It avoids the last speaker's wording."""
    markers = [marker for marker in markers if marker not in previous_text]
    recent_text = previous_text + (board.speech.words if board.speech else "")
    templates = [
        template
        for template in LINK_LINES
        if max(template.replace("{marker}", "{card}").split("{card}"), key=len) not in recent_text
    ]
    return rng.choice(templates or LINK_LINES).format(marker="” and “".join(markers[:2]), card=card) if markers else ""


def compose_speech(
    board: DeceptionBoard,
    hypothesis: Hypothesis,
    markers: Mapping[str, Sequence[str]],
    is_confident: bool,
    last_suspects: list[str],
    rng: Random,
) -> str:
    """Return an argument for `hypothesis`. `markers` holds each card's markers, best first, and `last_suspects` the
    seats that the last speaker accused."""
    last_speech = board.speech
    opening = ""
    if last_speech and last_speech.seat != board.viewer and board.viewer in last_suspects:
        opening = rng.choice(DENY_LINES).format(speaker=last_speech.seat)
    elif (
        last_speech and last_speech.seat != board.viewer and hypothesis.suspect in last_suspects and rng.random() < 0.5
    ):
        opening = rng.choice(AGREE_LINES).format(speaker=last_speech.seat)
    verdicts = [line.format(who=hypothesis.suspect) for line in (CONFIDENT_LINES if is_confident else UNCERTAIN_LINES)]
    verdict = rng.choice([line for line in verdicts if not last_speech or line not in last_speech.words] or verdicts)
    means_argument = compose_link_argument(board, hypothesis.means, markers[hypothesis.means], "", rng)
    clue_argument = compose_link_argument(board, hypothesis.clue, markers[hypothesis.clue], means_argument, rng)
    if board.presenting:
        summary = rng.choice(SUMMARY_LINES).format(who=hypothesis.suspect, means=hypothesis.means, clue=hypothesis.clue)
        parts = [summary, rng.choice((means_argument, clue_argument)), verdict]
    else:
        parts = [opening, means_argument, clue_argument, verdict]
    return " ".join(filter(None, parts))
