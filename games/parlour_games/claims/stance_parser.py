"""A rule-based parser for the players that English text suspects or trusts.

A clause is tokenized into words and groups of names. A group gets its stance from its predicate ("Bob is lying"), or
else from the verb whose object it is ("I don't trust Bob"). Questions, conditionals and reported opinions have none.
"""

import re
from functools import lru_cache
from itertools import pairwise

SUSPECT, TRUST = 1, -1
Token = str | tuple[str, ...]
"""A word, or the players in a group of names."""

ATTRIBUTE_CUES = {
    SUSPECT: r"sus+|sussy|suspects?|suspicious\w*|evils?|bad|wol(?:f|ves|fy)|werewol(?:f|ves)|fascists?|fasc?|hitler"
    r"|spy|spies|minions?|morgana|mordred|murderer|killer|accomplice|culprits?|guilty|liars?|lying|lie[sd]|bluffing"
    r"|fak(?:e|ing)|shady|fishy|dodgy|sketchy|shifty|scummy|evasive|traitors?|saboteur|sabotaged|impost[eo]r|risky"
    r"|untrustworthy|riskiest|dirty|strange|weird|odd|off|out|hiding|worries|bothers|problem",
    TRUST: r"trust(?:ed|worthy)|good|clean(?:est)?|clear(?:ed)?|safe(?:st)?|innocent|honest|loyal|lib(?:eral)?s?|town"
    r"|villagers?|solid|reliable|genuine|fine|ok(?:ay)?|legit|truth(?:ful)?|proven|credible",
}
VERB_CUES = {
    SUSPECT: r"sus|suspect(?:s|ing)?|suspici\w*|accus(?:e|ing)|[dm]istrust|doubts?|wary|worr(?:y|ied)|uneasy|nervous"
    r"|uncomfortable|concerned|s[kc]eptical|exil(?:e|ing)|eliminat(?:e|ing)|lynch(?:ing)?|execut(?:e|ing)|kill(?:ing)?"
    r"|shoot|kick|blam(?:e|ing)|against|avoid(?:ing)?|bench(?:ing)?|exclud(?:e|ing)|drop(?:ping)?|reject(?:ing)?"
    r"|without|rid|vot(?:e|ing)",
    TRUST: r"trust(?:ing)?|believe|buy|vouch(?:ing)?|clear(?:ing)?|comfortable|happy|happiest|confident|faith|fine"
    r"|ok(?:ay)?|prefer|rather|support|approve|send",
}
IDIOMS = {
    # Add a space, so that a later rewrite cannot join these digits to a seat placeholder such as `@3`.
    r",(?=\d)": ", ",
    r"\b(?:no|without a) doubt\b|\bto be (?:honest|clear|frank|safe)\b": ",",
    r"\bnot (?:only|gonna lie)\b|\bno(?:,| wonder)": ",",
    r"\b(?:good|bad|solid|fine|clear|safe|clean|honest|odd) (?:point|idea|question|call|luck"
    r"|morning|catch|reason|info|result|mission|run|success|start|way|chance|game)\w*": "thing",
    r"\bvot\w+ (?:yes|ja)\b": "approve",
    r"\bvot\w+ (?:no|nein)\b": "reject",
    r"\bvot\w+ (?:with|like)\b|\bpoint(?:s|ed)? out\b|\bstart(?:s|ing)? off\b": "with",
    r"(@\d+), (not @\d+),([^.;!]*)": r"\1\3, \2",
    r"\b(?:good|best) with\b": "happy with",
    r"\brather than\b|\binstead of\b": "than",
    r"\b(i|i'd|would|really|not|don'?t) (?:like|love|want)\b(?! to (?:hear|know|ask|put some))": r"\1 prefer",
    r"\bdoubt(?= (?:that|it's)\b)|\bno way\b": "not",
}
CLAUSE_SEPARATOR = re.compile(
    r"[.;!—()\n]|\b(?:but|while|whereas|though|although|because|since|so|then|which|when)\b"
    r"|\band(?= (?:i|we|he|she|they)\b)"
)
NON_ASSERTION_PATTERN = re.compile(
    r"\b(?:if|unless|whether|suppose|assuming)\b(?:(?!\bthen\b)[^,.;!?])*|(?<![^.!?])[^.!?]*\?"
)
NEGATION = re.compile(r"not|never|neither|no|nobody|none|cannot|hardly|less|least|stop|\w+n't|(?:do|ca|is|wo|ai|are)nt")
LINKING_VERB = re.compile(
    r"'s|'re|[:=]|as|(?:is|are|was|were|has|have|does|do|must|might|could|would|should)(?:n'?t)?|can(?:'?t|not)?|may"
    r"|be|being|(?:seem|look|feel|sound|act|smell|read|check|remain|stay|keep|come|strike)(?:s|ed|ing)?|came|felt"
)
FILLER = re.compile(r"both|all|each|also|just|still|really|only|now|who|in|particular|kinda|very|super|,|\w+ly")
REPORTING_VERB = re.compile(r"(?:say|think|claim|call|insist|believe|want)(?:s|ed|ing)?|said|thought|told")
JOINERS = frozenset({",", "and", "or", "nor", "/", "+", "&", "–", "-", "me", "myself", "plus"})
PRONOUNS = frozenset({"he", "him", "she", "her", "they", "them", "you"})
MAX_CUE_DISTANCE = 7
"""The maximum number of words between a name and its cue word."""


def compile_lexicon(patterns: dict[int, str]) -> re.Pattern[str]:
    return re.compile(f"({patterns[SUSPECT]})|({patterns[TRUST]})")


ATTRIBUTE_PATTERN, VERB_PATTERN = compile_lexicon(ATTRIBUTE_CUES), compile_lexicon(VERB_CUES)
REWRITES = [(re.compile(pattern), replacement) for pattern, replacement in IDIOMS.items()]
WORD = re.compile(r"@\d+|'s\b|'re\b|\w+(?:'(?!s\b|re\b)\w+)?|[,:=/+&–-]")


@lru_cache(maxsize=256)
def build_name_pattern(seats: tuple[str, ...]) -> str:
    """Return a regex for any of `seats` in case-folded text. A folded name can end in a combining dot, as İ does."""
    names = sorted((seat.casefold() for seat in seats), key=len, reverse=True)
    return rf"\b(?:{'|'.join(map(re.escape, names))})(?!\w)"


@lru_cache(maxsize=4096)
def stances(text: str, seats: tuple[str, ...]) -> dict[str, int]:
    """Return 1 for each seat that `text` suspects and -1 for each that it trusts. A seat's last stance is kept."""
    names = [seat.casefold() for seat in seats]
    text = text.casefold().replace("’", "'").replace("@", "")
    text, name_count = re.subn(
        rf"(?<!to be ){build_name_pattern(seats)}", lambda match: f"@{names.index(match[0])}", text
    )
    if not name_count:
        return {}
    text = NON_ASSERTION_PATTERN.sub(lambda match: f"{''.join(re.findall(r'@[0-9]+', match[0])[-1:])}.", text)
    for idiom, replacement in REWRITES:
        text = idiom.sub(replacement, text)
    seat_stances: dict[str, int] = {}
    last_names: tuple[str, ...] = ()
    for clause in CLAUSE_SEPARATOR.split(text):
        tokens, last_names = group_name_tokens(WORD.findall(clause), seats, last_names)
        seat_stances |= parse_clause(tokens)
    return seat_stances


def group_name_tokens(
    words: list[str], seats: tuple[str, ...], last_names: tuple[str, ...]
) -> tuple[list[Token], tuple[str, ...]]:
    """Merge each list of names into one token, and replace pronouns with the most recent group.

    `last_names` is that group at the start of `words`. Return the tokens and the group at the end.
    """
    tokens: list[Token] = []
    group_index = None
    for index, word in enumerate(words):
        if word.startswith("@"):
            between = tokens[group_index + 1 :] if group_index is not None else ["nothing"]
            # In "I trust Bob, Carol is lying" and "Bob, Carol is lying", the verb shows that Carol starts a clause.
            next_word = words[index + 1] if index + 1 < len(words) else ""
            has_singular_verb = next_word in ("is", "isn't", "'s", "seems", "looks", "was")
            starts_clause = has_singular_verb and not {"or", "nor"} & set(between)
            if group_index is not None and JOINERS.issuperset(between) and not starts_clause:
                last_names = (*last_names, seats[int(word[1:])])
                tokens[group_index:] = [last_names]
            else:
                last_names, group_index = (seats[int(word[1:])],), len(tokens)
                tokens.append(last_names)
        elif word in PRONOUNS and last_names and (word != "you" or tokens[:1] == [last_names]):
            tokens.append(last_names)
        else:
            tokens.append(word)
    return tokens, last_names


def parse_clause(tokens: list[Token]) -> dict[str, int]:
    name_indexes = [index for index, token in enumerate(tokens) if isinstance(token, tuple)]
    boundaries = [-1, *name_indexes, len(tokens)]
    gaps = [[str(word) for word in tokens[start + 1 : end]] for start, end in pairwise(boundaries)]
    seat_stances: dict[str, int] = {}
    stance = 0
    for group_number, index in enumerate(name_indexes):
        before, after = gaps[group_number], gaps[group_number + 1]
        if group_number and {"not", "than", "over"}.intersection(before[-1:]) and stance:
            stance = -stance
        elif len(after) == 1 and after[0].endswith(("s", "ed")) and after != ["sus"] and index != name_indexes[-1]:
            stance = 0  # The subject of "Bob cleared Carol".
        else:
            prefix = get_speaker_prefix(before, after_name=group_number > 0)
            stance = (
                0 if prefix is None else parse_predicate_stance(prefix, after) or parse_object_stance(prefix, after)
            )
        if stance:
            seat_stances |= dict.fromkeys(tokens[index], stance)
    return seat_stances


def get_speaker_prefix(before: list[str], after_name: bool) -> list[str] | None:
    """Return the speaker's own words in `before`, or None if they report another player's view: "Bob says Carol"."""
    for marker in (",", "i", "i'm", "i'd", "i'll", "we", "let", "my", ":"):
        if marker in before[:-1] or before[-1:] == [marker] != [":"]:
            start = len(before) - 1 - before[::-1].index(marker)
            before, after_name = before[start:], False
    if after_name and "and" in before:
        return before[len(before) - before[::-1].index("and") :]
    if after_name:
        return None if any(REPORTING_VERB.fullmatch(word) for word in before) else []
    return before


def get_word_stance(lexicon: re.Pattern[str], word: str) -> int:
    cue = lexicon.fullmatch(word)
    return 0 if cue is None else SUSPECT if cue[1] else TRUST


def apply_negation(stance: int, words: list[str]) -> int:
    return -stance if sum(bool(NEGATION.fullmatch(word)) for word in words) % 2 else stance


def parse_predicate_stance(before: list[str], after: list[str]) -> int:
    """Return the stance from a name's predicate, as in "Bob is not evil", "I doubt Bob is evil" or "keep Bob off"."""
    words = [word for word in after if not FILLER.fullmatch(word) or word == ","]
    words = words[: words.index(",")] if "," in words else words
    for index, word in enumerate(words[:MAX_CUE_DISTANCE]):
        if stance := get_word_stance(ATTRIBUTE_PATTERN, word):
            if word in ("off", "out") and index and not LINKING_VERB.fullmatch(words[index - 1]):
                continue
            adjacent_words = [*before[-1:], *words[:1]]
            if word == "out" and {"checks", "check", "checked", "rule", "hear"}.intersection(adjacent_words):
                return TRUST
            implied_negation = ["not"] if before[-1:] == ["doubt"] else []
            return apply_negation(stance, [*before[-MAX_CUE_DISTANCE:], *implied_negation, *words[:index]])
        if index == 0 and not (LINKING_VERB.fullmatch(word) or NEGATION.fullmatch(word)):
            break
    return 0


def parse_object_stance(before: list[str], after: list[str]) -> int:
    """Return the stance from the words before a name, as in "I don't trust Bob" or "the wolf is Bob"."""
    for index in range(len(before) - 1, max(len(before) - 2 - MAX_CUE_DISTANCE, -1), -1):
        word, between = before[index], before[index + 1 :]
        stance = get_word_stance(VERB_PATTERN, word)
        if word.startswith("vot") and after[:1] == ["'s"]:
            return 0
        if not stance and any(LINKING_VERB.fullmatch(link) or link == "about" for link in between[-2:]):
            stance = get_word_stance(ATTRIBUTE_PATTERN, word)
        if stance and not (word == "believe" and after and LINKING_VERB.fullmatch(after[0]) and after[0] != "'s"):
            return apply_negation(stance, before[max(index - 5, 0) :])
    return 0
