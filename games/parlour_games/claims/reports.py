"""Patterns for statements about the public record: deaths, past votes, and what other players said."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import attrgetter

from parlour_games.claims.checks import iterate_results
from parlour_games.claims.clauses import ADVERBS, NEGATION, SEAT, SEAT_LIST, Clause, find_named_seats, get_seat
from parlour_games.claims.identity import DETERMINERS, UNCERTAINTY_PATTERN
from parlour_games.claims.pledges import parse_pledge
from parlour_games.claims.stance_parser import stances
from parlour_games.claims.types import Claim, ClaimKind
from parlour_games.claims.vocabulary import Vocabulary

NUMBERS = {"one": 1, "two": 2, "three": 3, "four": 4, "five": 5}
ROUND_PATTERN = re.compile(rf"\b(?:day|night) (\d{{1,3}}|{'|'.join(NUMBERS)})\b")
SUBJECTS = rf"(?P<subjects>{SEAT_LIST}|\bi\b)(?: who)?{ADVERBS}"
OBJECT = rf"(?P<object>{SEAT}(?!'s)|me\b)"
DEATH_PATTERN = re.compile(
    rf"{SUBJECTS}(?: has| have)? (?:died|went out|(?:is|are|was|were|got|been){ADVERBS}(?P<negation> not)? "
    r"(?:dead|killed|murdered|eaten|poisoned|shot|exiled|lynched|executed|eliminated|voted out))\b"
    rf"|\b(?:we lost|(?:wolves|pack) (?:killed|got|ate|took)|we (?:exiled|lynched|voted out)|with(?= {SEAT} gone))"
    rf" (?P<victims>{SEAT_LIST})|(?P<owner>{SEAT})'s death"
)
VOTE_CAUSE_PATTERN = re.compile(r"exiled|lynched|voted out|went out")
NIGHT_CAUSE_PATTERN = re.compile(r"night|morning|wolves|pack|eaten|poisoned")
DEATH_COUNT_PATTERNS = {
    "0": re.compile(
        r"\b(?:(?:nobody|no one|noone) (?:died|was killed)|no (?:deaths?|body|kill)\b|(?:quiet|peaceful) night"
        r"|every(?:one|body) (?:woke up|survived))"
    ),
    "2": re.compile(r"\b(?:(?:two|2) (?:in one night|deaths|(?:people |players |of us )?died)|a costly night)"),
}
VOTE_PATTERN = re.compile(
    rf"{SUBJECTS}(?:'s vote went to| (?:voted(?: for| against| out| to exile)?|went after)"
    rf"|(?P<negation> (?:didn't|did not|never) (?:voted?(?: for| against)?|join the vote on))) {OBJECT}"
)
OTHER_VOTE_PATTERN = re.compile(rf"^when ({SEAT}) went out, ({SEAT}) (?:was voting|voted) elsewhere")
SAME_VOTE_PATTERN = re.compile(
    rf"({SEAT}) voted (?:the same way as|with|like) ({SEAT})|({SEAT}) and ({SEAT}) (?:cast the same vote"
    rf"|voted together)"
)
AGREEMENT_PATTERN = re.compile(
    rf"\b(?:i(?:'m| am| agree| stand) with|i'll (?:follow|go along with)|the one(?= {SEAT} gave)"
    rf"|before(?= {SEAT} said))"
    rf" ({SEAT})|({SEAT}) (?:may be|is) on ?to something|({SEAT}) (?:is right|gave us a name)"
)
ATTACK_PATTERN = re.compile(
    rf"({SEAT}) (?:is very keen to see me gone|(?:is |for |keeps )pushing me)|^why me, ({SEAT})"
)
ENDORSEMENT_PATTERN = re.compile(
    rf"({SEAT}) is \w+(?: today)?, on ({SEAT})'s word|only word for ({SEAT}) came from ({SEAT})"
)
QUOTED_STANCE_PATTERN = re.compile(
    rf"\b(?:(?P<accusation>accus\w+|suspect\w+|named|pointed at|want\w+(?= \w+ (?:out|gone)))"
    rf"|trust\w+|defend\w+|cleared|vouch\w+ for) {OBJECT}"
)
QUOTED_CHECK_PATTERN = re.compile(r"\b(?:check|inspect|investigat|result|vision|came (?:up|back))")


def parse_reports(
    clauses: Sequence[Clause], speaker: str, vocabulary: Vocabulary, suspect: str | None
) -> Iterator[Claim]:
    """Yield the death, vote and hearsay claims in `clauses`.

    `suspect` is the seat that the message argues against, or None. Agreement with a player ("I'm with Bob") is hearsay
    that this player accused `suspect`.
    """
    for _, clause_group in groupby(clauses, attrgetter("sentence_index")):
        sentence_clauses = list(clause_group)
        sentence = "".join(clause.text + clause.separator for clause in sentence_clauses)
        round_match = ROUND_PATTERN.search(sentence)
        round_number = (NUMBERS.get(round_match[1]) or int(round_match[1])) if round_match else 0
        for clause in sentence_clauses:
            if clause.is_own_assertion and not UNCERTAINTY_PATTERN.search(clause.text):
                yield from parse_deaths(clause.text, speaker, vocabulary.seats, round_number)
                if not vocabulary.team_ballots:
                    yield from parse_votes(clause.text, speaker, vocabulary.seats, round_number)
        for source in dict.fromkeys(clause.source for clause in sentence_clauses):
            if source:
                text = ", ".join(clause.text for clause in sentence_clauses if clause.source == source)
                source_seat = get_seat(source, vocabulary.seats)
                for quoted in parse_quoted_claims(text, source_seat, speaker, vocabulary):
                    yield Claim.create_hearsay(source_seat, quoted)
        if not sentence_clauses[0].is_conditional or sentence.startswith("unless"):
            yield from parse_implied_reports(sentence, speaker, vocabulary, suspect)


def parse_deaths(text: str, speaker: str, seats: tuple[str, ...], round_number: int) -> Iterator[Claim]:
    for match in DEATH_PATTERN.finditer(text):
        cause = "vote" if VOTE_CAUSE_PATTERN.search(match[0]) else "night" if NIGHT_CAUSE_PATTERN.search(text) else ""
        for seat in find_named_seats(match[0], seats) or [speaker]:
            yield Claim(ClaimKind.DEATH, seat, cause, negated=bool(match["negation"]))
    for count, pattern in DEATH_COUNT_PATTERNS.items():
        if pattern.search(text):
            yield Claim(ClaimKind.DEATH_COUNT, "", count, round_number)


def parse_votes(text: str, speaker: str, seats: tuple[str, ...], round_number: int) -> Iterator[Claim]:
    for match in VOTE_PATTERN.finditer(text):
        [target] = find_named_seats(match["object"], seats) or [speaker]
        for voter in find_named_seats(match["subjects"], seats) or [speaker]:
            yield Claim(ClaimKind.VOTE, voter, target, round_number, bool(match["negation"]))
    if same_vote := SAME_VOTE_PATTERN.search(text):
        voter, other_voter = find_named_seats(same_vote[0], seats)
        yield Claim(ClaimKind.SAME_VOTE, voter, other_voter, round_number)


def create_stance_claim(seat: str, is_accusation: bool, vocabulary: Vocabulary) -> Claim:
    kind = ClaimKind.ACCUSATION if is_accusation else ClaimKind.DEFENCE
    return Claim(kind, seat, vocabulary.get_side(is_accusation))


def parse_quoted_claims(text: str, source: str, speaker: str, vocabulary: Vocabulary) -> Iterator[Claim]:
    """Yield the claims that `text`, which starts with its report verb's subject, attributes to the seat `source`."""
    seats = vocabulary.seats
    source_placeholder, speaker_placeholder = (f"_{seats.index(seat)}_" for seat in (source, speaker))
    if re.match(rf"{SEAT}(?: \w+)? ?{NEGATION}", text):
        return
    # "I" is the source in a direct quotation, and the speaker in indirect speech.
    first_person = source_placeholder if " they said " in text else speaker_placeholder
    text = re.sub(r"\b(?:i|me)\b", first_person, re.sub(r"\bi(?:'m| am)\b", "i is", text))
    role_pattern = (
        rf"(?:claim\w*(?: to be)?|came out as|{source_placeholder}(?: is|'s| was)){ADVERBS}"
        rf" {DETERMINERS}({vocabulary.role_pattern})\b"
    )
    if role := re.search(role_pattern, text):
        yield Claim(ClaimKind.ROLE, source, vocabulary.roles_by_word[role[1]].name)
    content = text[role.end() :] if role else text.partition(source_placeholder)[2]
    if QUOTED_CHECK_PATTERN.search(content):
        for seat, is_hidden in iterate_results(content, vocabulary, []):
            yield Claim(ClaimKind.CHECK, seat, vocabulary.get_side(is_hidden))
    elif stance := QUOTED_STANCE_PATTERN.search(content):
        yield create_stance_claim(get_seat(stance["object"], seats), bool(stance["accusation"]), vocabulary)
    elif pledge := parse_pledge(re.sub(r".*?\b(?=vot|approv|reject|exil)", "", content, count=1), vocabulary)[0]:
        yield pledge
    else:
        placeholders = tuple(f"_{index}_" for index in range(len(seats)))
        for placeholder, sign in stances(re.sub(rf"(called {SEAT})", r"\1 is", content), placeholders).items():
            if placeholder != source_placeholder:
                yield create_stance_claim(get_seat(placeholder, seats), sign > 0, vocabulary)


def parse_implied_reports(sentence: str, speaker: str, vocabulary: Vocabulary, suspect: str | None) -> Iterator[Claim]:
    """Yield the claims about other players' words and votes that `sentence` presupposes without a report verb."""
    seats = vocabulary.seats
    if match := OTHER_VOTE_PATTERN.search(sentence):
        target, voter = find_named_seats(match[0], seats)
        yield Claim(ClaimKind.VOTE, voter, target, negated=True)
    match = AGREEMENT_PATTERN.search(sentence)
    if match and suspect and not vocabulary.team_ballots and "?" not in sentence:
        [source] = find_named_seats(match[0], seats)
        yield Claim.create_hearsay(source, create_stance_claim(suspect, True, vocabulary))
    if match := ATTACK_PATTERN.search(sentence):
        yield Claim.create_hearsay(find_named_seats(match[0], seats)[0], create_stance_claim(speaker, True, vocabulary))
    if match := ENDORSEMENT_PATTERN.search(sentence):
        seat, source = find_named_seats(match[0], seats)
        yield Claim.create_hearsay(source, create_stance_claim(seat, False, vocabulary))
    role = rf"{DETERMINERS}({vocabulary.role_pattern})s?\b"
    role_claimants = (
        rf"{SEAT_LIST} can't both be {role}|{SEAT} about being {role}|{SEAT}'s {role} claim"
        rf"|nobody else claims {role}, so i trust {SEAT}|(?:of|one) {role}(?: claim)?,(?: and)? i believe {SEAT}"
    )
    if match := re.search(role_claimants, sentence):
        role_name = vocabulary.roles_by_word[next(filter(None, match.groups()))].name
        for seat in find_named_seats(match[0], seats):
            yield Claim.create_hearsay(seat, Claim(ClaimKind.ROLE, seat, role_name))
