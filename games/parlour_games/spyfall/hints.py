"""Parsing of location hints from free-text Spyfall questions and answers, and their likelihood per location."""

import re
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from parlour_games.bots.deals import Vector
from parlour_games.claims.stance_parser import NEGATION
from parlour_games.spyfall.cards import LOCATIONS, load_toml_resource


def compile_whole_word(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{pattern})\b")


class Topic(NamedTuple):
    """A pair of opposite location traits, with the pattern that detects the topic and the questions that raise it."""

    traits: tuple[str, ...]
    pattern: re.Pattern[str]
    questions: tuple[str, ...]

    @property
    def neutral_hint(self) -> str:
        """The hint that neither trait clearly applies."""
        return "/".join(self.traits)


TOPIC_DATA = load_toml_resource("topics.toml")["topics"]
TOPICS = tuple(
    Topic(tuple(topic_data["traits"]), compile_whole_word(topic_data["about"]), tuple(topic_data["questions"]))
    for topic_data in TOPIC_DATA
)
TOPIC_OF = {hint: topic for topic in TOPICS for hint in (*topic.traits, topic.neutral_hint)}
OPPOSITE = {trait: other for topic in TOPICS for trait, other in (topic.traits, topic.traits[::-1])}
TRAIT_PATTERNS = {
    name: compile_whole_word(trait["words"])
    for topic_data in TOPIC_DATA
    for name, trait in topic_data["traits"].items()
}
ANSWERS = {name: tuple(trait["answers"]) for topic_data in TOPIC_DATA for name, trait in topic_data["traits"].items()}

NOUNS: dict[str, list[str]] = {}
"""The locations associated with each item, job and location name."""
for location in LOCATIONS.values():
    for noun in (*location.things, *location.jobs, location.name):
        NOUNS.setdefault(noun.lower(), []).append(location.name)
NOUN_BY_SINGULAR = {noun.removesuffix("s"): noun for noun in sorted(NOUNS, key=len, reverse=True)}
NOUN_PATTERN = compile_whole_word(f"({'|'.join(map(re.escape, NOUN_BY_SINGULAR))})s?")
HEDGE_PATTERN = compile_whole_word("varies|depends|sometimes|bit of both|half and half|hard to say")
YES_PATTERN = re.compile(
    r"\W*(?:oh\W+)?(?:yes|yeah|yep|sure|definitely|absolutely|of course|very|always|plenty|lots)\b"
)
NO_PATTERN = re.compile(r"\W*(?:oh\W+)?(?:no|nope|nah|never|not|hardly|none|(?:definitely|absolutely|of course) not)\b")


def normalize_text(text: str) -> str:
    return text.lower().replace("’", "'")


def is_negated(text: str, offset: int) -> bool:
    clause_prefix = re.split(r"[.,;:!?]|\bbut\b", text[:offset])[-1]
    return any(NEGATION.fullmatch(word) or word == "without" for word in clause_prefix.split()[-4:])


def find_traits(text: str) -> list[str]:
    """Return the traits that `text` asserts. If it asserts both traits of a topic, both are omitted."""
    traits = {
        OPPOSITE[trait] if is_negated(text, word_match.start()) else trait: None
        for trait, pattern in TRAIT_PATTERNS.items()
        for word_match in pattern.finditer(text)
    }
    return [trait for trait in traits if OPPOSITE[trait] not in traits]


def find_nouns(text: str) -> tuple[str, ...]:
    return tuple(
        {NOUN_BY_SINGULAR[noun[1]]: None for noun in NOUN_PATTERN.finditer(text) if not is_negated(text, noun.start())}
    )


@lru_cache(maxsize=1024)
def classify_question(question: str) -> Topic | None:
    """Return the topic of `question`, or None if it matches no topic."""
    text = normalize_text(question)
    trait_topics = [topic for topic in TOPICS if any(TRAIT_PATTERNS[trait].search(text) for trait in topic.traits)]
    return next(iter(trait_topics or [topic for topic in TOPICS if topic.pattern.search(text)]), None)


@lru_cache(maxsize=4096)
def parse_hints(question: str, answer: str | None = None) -> tuple[str, ...]:
    """Return the hints in `answer` or, if `answer` is None, the nouns that `question` mentions."""
    if answer is None:
        return find_nouns(normalize_text(question))
    text, topic = normalize_text(answer), classify_question(question)
    hints = find_traits(text)
    if topic and not set(hints) & set(topic.traits):
        asked_traits = [trait for trait in topic.traits if TRAIT_PATTERNS[trait].search(normalize_text(question))]
        if HEDGE_PATTERN.search(text):
            hints.append(topic.neutral_hint)
        elif len(asked_traits) == 1 and (NO_PATTERN.match(text) or YES_PATTERN.match(text)):
            hints.append(OPPOSITE[asked_traits[0]] if NO_PATTERN.match(text) else asked_traits[0])
    return (*hints, *find_nouns(text))


def get_true_hint(location: str, topic: Topic) -> str:
    """Return the hint that truthfully answers a question on `topic` at `location`."""
    return next((trait for trait in topic.traits if trait in LOCATIONS[location].traits), topic.neutral_hint)


@cache
def compute_hint_likelihood(hint: str) -> Vector:
    """Return the probability that a local gives `hint` at each location. None is zero, because players judge traits
    differently and a location's item list is not exhaustive."""
    if hint not in TOPIC_OF:
        return np.array([1.0 if name in NOUNS[hint] else 0.15 for name in LOCATIONS])
    topic = TOPIC_OF[hint]
    true_hints = [get_true_hint(name, topic) for name in LOCATIONS]
    return np.array(
        [
            0.8 if true_hint == hint else 0.15 if topic.neutral_hint in (true_hint, hint) else 0.04
            for true_hint in true_hints
        ]
    )
