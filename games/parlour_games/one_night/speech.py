"""Speech generation for One Night Werewolf's bots."""

from collections.abc import Iterator, Mapping
from random import Random

from parlour_games.bots.phrases import Phrases
from parlour_games.one_night.claims import NightClaim
from parlour_games.one_night.night_model import NightPosterior
from parlour_games.one_night.roles import (
    CENTRE,
    DRUNK,
    INSOMNIAC,
    MASON,
    MINION,
    ROBBER,
    SEER,
    TROUBLEMAKER,
    VILLAGER,
    WEREWOLF,
)

LINES = {
    "claim": ("I was the {role}.", "I started as the {role}.", "My card was the {role}.", "I was dealt the {role}."),
    "villager": (
        "I was a Villager, so I have nothing to report.",
        "I started as a plain Villager.",
        "I was dealt a Villager card and slept soundly.",
        "My card was a Villager. Dull, but true.",
    ),
    "confess": ("I was a {role}, but that card has moved.", "I started as a {role}, and I think that card is gone."),
    "retract": ("Forget what I told you.", "All right, that story was made up.", "Time for the truth."),
    "confessed": ("{who} admits to the {role} card, and I doubt that it ever moved.",),
    "saw player": ("I looked at {who} and saw the {card}.", "I checked {who}, and the card there was the {card}."),
    "saw centre": ("I looked at {first} and {second}, and saw the {card} and the {other}.",),
    "robbed": ("I robbed {who} and got the {card}.", "I took the card in front of {who}, and it was the {card}."),
    "swapped": ("I swapped {first} and {second}.", "I switched the cards of {first} and {second}."),
    "drank": ("I took {place}, so I have no idea what I am now.", "I swapped with {place}, blind."),
    "partner": ("I woke with {who}.", "My partner is {who}."),
    "woke": ("When I looked again I had the {card}.", "I checked at dawn and had the {card}."),
    "wait": (
        "I'll keep my card to myself until I've heard more.",
        "I want the other stories on the table before I tell mine.",
        "You first. I'll say what I did next time round.",
    ),
    "too early": (
        "Let's hear the rest.",
        "Who's next?",
        "Make of that what you will.",
        "No suspect yet.",
        "I'll hold my fire until more of you have spoken.",
    ),
    "my rival": ("{who} claims my card, so {who} is lying.", "There is only one {role}. {who} is a fake."),
    "wrong about me": ("{who} has my card wrong, so {who} is lying.", "That was never my card. I don't trust {who}."),
    "rivals": (
        "{who} and {rival} both claim the {role}. I think {who} is lying.",
        "Two claims for one {role}, and I believe {rival}. So {who} is a fake.",
    ),
    "crowded": (
        "Too many of us claim to be a {role}. {who} is the one I doubt.",
        "Count the {role} claims: there aren't that many cards. I suspect {who}.",
    ),
    "contradicted": (
        "{other} puts the {card} with {who}. I believe {other}.",
        "If {other} is right, the {card} card was in front of {who}.",
    ),
    "seen by me": ("I know what I found, and I don't trust {who}.",),
    "in centre": ("{other} puts the {role} in the centre, so {who} looks like a liar.",),
    "moved": (
        "I think {source} started on the wrong side. That swap sends the card to {who}.",
        "Follow the swap: what {source} started with is now in front of {who}.",
        "If that swap happened, {who} holds the card that {source} was dealt. I don't like that card.",
    ),
    "moved by me": ("I doubt the card that {source} started with, and I moved it to {who}.",),
    "moved from me": ("The swap by {other} put my old card in front of {who}.", "Thanks to {other}, {who} has it now."),
    "silent": (
        "{who} still hasn't claimed a card. That looks suspicious.",
        "No story from {who}, which worries me.",
        "What is {who} waiting for? I'm wary of {who}.",
    ),
    "unconfirmed": (
        "Nothing backs up {who}'s story. I suspect {who}.",
        "Anyone can say {role}. I doubt {who}.",
        "The other stories fit together, and {who} is left over.",
        "By elimination, I suspect {who}.",
        "I can't place {who}, and that worries me.",
    ),
    "agree": (
        "That reasoning works for me.",
        "I come to the same answer.",
        "I've gone through the stories too, and it's {who}.",
        "I can't make it add up any other way.",
        "Let's not split the vote now.",
    ),
    "unmoved": ("I've heard nothing to change my mind.", "Same answer as before.", "I still think I have it right."),
    "deny": ("You're wrong about me.", "I've told you my card.", "Killing me won't win you this."),
    "no wolves": (
        "The stories all fit, so the Werewolf cards may be in the centre. Let's each point to the next seat.",
        "I doubt that any of us is a Werewolf. If each votes for the next seat, nobody dies.",
        "Everyone checks out. One vote each, for the next seat, and we all live.",
        "I can't find a liar among us. Point to the next seat and spare everyone.",
        "My bet is that the wolves are in the centre. I'm pointing to the next seat.",
        "Killing an innocent loses this. Let's pass our votes round the table.",
        "No story is out of place, so I say we all point one seat along.",
    ),
    "call": (
        "My vote goes to {who}.",
        "I'm voting for {who}.",
        "Let's vote for {who}.",
        "Vote {who} out with me.",
        "My vote is on {who}.",
    ),
}


class SpeechGenerator(Phrases):
    """Generates the text of one bot's speech."""

    def __init__(self, own_seat: str, claims: Mapping[str, NightClaim], speeches: list[str], rng: Random) -> None:
        super().__init__(LINES, speeches, rng)
        self.me, self.claims = own_seat, claims

    def compose_claim(self, claim: NightClaim, retracts: bool = False) -> str:
        """Return text that `parse_night_claim` parses back to `claim`."""
        kind = {VILLAGER.name: "villager", WEREWOLF.name: "confess", MINION.name: "confess"}.get(claim.role, "claim")
        parts = (
            self.say("retract") if retracts else "",
            self.say(kind, role=claim.role),
            self.describe_night_action(claim),
        )
        return " ".join(filter(None, parts))

    def describe_night_action(self, claim: NightClaim) -> str:
        positions, cards = list(claim.seen), list(claim.seen.values())
        match claim.role:
            case SEER.name if positions and positions[0] in CENTRE:
                return self.say("saw centre", first=positions[0], second=positions[1], card=cards[0], other=cards[1])
            case SEER.name | ROBBER.name | MASON.name if positions:
                kind = {SEER.name: "saw player", ROBBER.name: "robbed", MASON.name: "partner"}[claim.role]
                return self.say(kind, who=positions[0], card=cards[0])
            case TROUBLEMAKER.name if claim.swap:
                return self.say("swapped", first=claim.swap[0], second=claim.swap[1])
            case DRUNK.name:
                return self.say("drank", place=claim.swap[1])
            case INSOMNIAC.name:
                return self.say("woke", card=claim.woke_as)
        return ""

    def compose_reason(self, target: str, posterior: NightPosterior, card_counts: Mapping[str, int]) -> str:
        """Return a reason, based on the claims, to believe that `target` holds a Werewolf card."""
        claim = self.claims.get(target)
        kind = "silent" if not claim else "confessed" if claim.role in (WEREWOLF.name, MINION.name) else "unconfirmed"
        fallback = self.say(kind, who=target, role=claim and claim.role)
        reasons = list(self.iter_reasons(target, posterior, card_counts))
        return self.choose_unused(reasons, who=target) or (self.say("agree", who=target) if reasons else fallback)

    def iter_reasons(
        self, target: str, posterior: NightPosterior, card_counts: Mapping[str, int]
    ) -> Iterator[tuple[str, dict]]:
        for other, claim in self.claims.items():
            if target in claim.swap and posterior.liar[other] < 0.5 and claim.role != DRUNK.name:
                source = claim.swap[claim.swap[0] == target]
                if source == self.me and self.claims[source].role == WEREWOLF.name:
                    yield "moved from me", {"other": other}
                elif source != self.me and posterior.liar[source] > 0.3:
                    yield "moved" if other != self.me else "moved by me", {"other": other, "source": source}
        target_claim = self.claims.get(target)
        for other, claim in self.claims.items():
            card = claim.seen.get(target)
            if card and (card != target_claim.role if target_claim else card == WEREWOLF.name):
                yield "seen by me" if other == self.me else "contradicted", {"other": other, "card": card}
            if not target_claim or other == target:
                continue
            if other == self.me and target_claim.seen.get(other, claim.role) != claim.role:
                yield "wrong about me", {}
            elif claim.role == target_claim.role and card_counts[target_claim.role] == 1:
                yield "my rival" if other == self.me else "rivals", {"rival": other, "role": target_claim.role}
            elif (
                other != self.me
                and card_counts[target_claim.role] == 1
                and target_claim.role in map(claim.seen.get, CENTRE)
            ):
                yield "in centre", {"other": other, "role": target_claim.role}
        if target_claim and 1 < card_counts[target_claim.role] < sum(
            claim.role == target_claim.role for claim in self.claims.values()
        ):
            yield "crowded", {"role": target_claim.role}
