"""Verification of claims about the public record: deaths, past votes, and what other players said."""

from collections import Counter, defaultdict

from parlour_games.claims import Claim, ClaimKind, Vocabulary, get_stances
from parlour_games.claims.clauses import find_named_seats, replace_seat_names
from parlour_games.claims.extractor import SEER
from parlour_games.engine import Event, Phase, Removed, Said, Voted

REMOVALS_BY_CAUSE = {"night": ("dead",), "vote": ("exiled", "executed")}
"""The values of `Removed.how` that fit each cause of a death claim."""


class PublicFacts:
    """The public events and claims of a match so far."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self.round = 0
        self.removals: dict[str, str] = {}
        self.death_counts: Counter[int] = Counter()
        """The number of deaths in each night so far."""
        self.votes: list[tuple[int, dict[str, str]]] = []
        """The round and the ballots of each vote."""
        self.messages_by_seat: dict[str, list[tuple[str, tuple[Claim, ...]]]] = defaultdict(list)

    def record_event(self, event: Event) -> None:
        match event:
            case Phase():
                self.round = event.round
                if event.night:
                    self.death_counts[event.round] = 0
            case Removed():
                self.removals[event.seat] = event.how
                if event.how in REMOVALS_BY_CAUSE["night"]:
                    self.death_counts[self.round] += 1
            case Voted():
                self.votes.append((self.round, dict(event.ballots)))

    def record_message(self, message: Said, claims: tuple[Claim, ...]) -> None:
        self.messages_by_seat[message.seat].append((message.words, claims))

    def verify_claim(self, claim: Claim) -> bool | None:
        """Return whether the death, vote or hearsay `claim` is true so far, or None if it cannot be checked."""
        votes = [ballots for round_number, ballots in self.votes if claim.round in (0, round_number)]
        match claim.kind:
            case ClaimKind.DEATH:
                removal = self.removals.get(claim.subject)
                return (
                    removal is not None and removal in REMOVALS_BY_CAUSE.get(claim.value, (removal,))
                ) != claim.negated
            case ClaimKind.DEATH_COUNT if self.death_counts:
                return self.death_counts.get(claim.round or self.round) == int(claim.value)
            case ClaimKind.VOTE if claim.negated:
                relevant_votes = [ballots for ballots in votes if claim.value in ballots.values()] or votes
                return any(ballots.get(claim.subject) != claim.value for ballots in relevant_votes)
            case ClaimKind.VOTE:
                return any(ballots.get(claim.subject) == claim.value for ballots in votes)
            case ClaimKind.SAME_VOTE:
                return any(ballots.get(claim.subject, "") == ballots.get(claim.value) for ballots in votes)
            case ClaimKind.HEARSAY if claim.quoted:
                return self.verify_hearsay(claim.subject, claim.quoted)
        return None

    def verify_hearsay(self, source: str, quoted: Claim) -> bool | None:
        """Return whether `source` has made the claim `quoted`.

        Return None if a message of theirs mentions its topic in words from which no claim about it was extracted.
        """
        is_checkable = True
        for words, claims in self.messages_by_seat[source]:
            if self.implies_claim(claims, quoted):
                return True
            if quoted.kind is ClaimKind.ROLE:
                is_mentioned, topic = quoted.value.casefold() in words.casefold(), quoted.value
            else:
                seats, topic = self.vocabulary.seats, quoted.subject
                is_mentioned = not topic or topic in find_named_seats(replace_seat_names(words, seats), seats)
            all_claims = [*claims, *(claim.quoted for claim in claims if claim.quoted)]
            is_checkable &= not is_mentioned or any(topic in (claim.subject, claim.value) for claim in all_claims)
        return False if is_checkable else None

    def implies_claim(self, claims: tuple[Claim, ...], quoted: Claim) -> bool:
        """Return whether `claims` include `quoted` or imply it, as a check implies an accusation and a Seer claim."""
        if quoted.kind in (ClaimKind.ACCUSATION, ClaimKind.DEFENCE):
            expected_stance = 1 if quoted.kind is ClaimKind.ACCUSATION else -1
            return get_stances(claims, self.vocabulary).get(quoted.subject) == expected_stance
        if quoted.kind is ClaimKind.ROLE and quoted.value == SEER:
            return any(claim == quoted or claim.kind is ClaimKind.CHECK for claim in claims)
        return quoted in claims
