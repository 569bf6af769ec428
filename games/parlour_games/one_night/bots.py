"""One Night Werewolf's rule-based bots: naive and strong."""

from collections import Counter
from random import Random

import numpy as np

from parlour_games.bots.bot import ranked
from parlour_games.bots.claims import VoteCallReasoner
from parlour_games.claims import ClaimKind, find_claim
from parlour_games.engine import Ask, Event, Reply, Said, View
from parlour_games.one_night.board import OneNightBoard
from parlour_games.one_night.claims import NightClaim, parse_night_claim
from parlour_games.one_night.events import Looked, Met, Swapped
from parlour_games.one_night.night_model import NightPosterior, VoteCall, get_night_model
from parlour_games.one_night.roles import (
    CENTRE,
    INSOMNIAC,
    MASON,
    MINION,
    ROBBER,
    ROLES,
    SEER,
    TANNER,
    TANNER_SIDE,
    TROUBLEMAKER,
    VILLAGE,
    VILLAGER,
    WEREWOLF,
    WOLVES,
)
from parlour_games.one_night.rules import list_pair_moves
from parlour_games.one_night.speech import SpeechGenerator
from parlour_games.one_night.voting import estimate_kill_probabilities


class NaiveBot(VoteCallReasoner):
    """Uses the cards that it saw and the accusations that it hears, and ignores other players' swaps. It claims
    Villager when it is not on the village side."""

    board: OneNightBoard

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self.other_seats = [seat for seat in self.seats if seat != self.me]
        self.night_model = get_night_model(self.seats, self.board.cast)
        self.claims: dict[str, NightClaim] = {}
        self.speeches: list[str] = []
        self.vote_calls: dict[str, str] = {}

    def see(self, event: Event) -> None:
        super().see(event)
        if isinstance(event, Said):
            self.speeches.append(event.words)
            claim, previous_claim = (
                parse_night_claim(event.seat, event.words, self.vocabulary),
                self.claims.get(event.seat),
            )
            # A repeated role claim without details does not replace the earlier details.
            if claim and not (previous_claim and claim == NightClaim(previous_claim.role)):
                self.record_claim(event.seat, claim)

    def record_claim(self, speaker: str, claim: NightClaim) -> None:
        self.claims[speaker] = claim

    def record_vote_call(self, speaker: str, target: str) -> None:
        super().record_vote_call(speaker, target)
        self.vote_calls[speaker] = target

    @property
    def true_claim(self) -> NightClaim:
        """The truthful account of this seat's night."""
        claim = NightClaim(self.board.dealt[self.me])
        for event in self.board.night:
            match event:
                case Met():
                    claim.seen |= dict.fromkeys(event.others, event.role)
                case Swapped():
                    claim.swap = (event.first, event.second)
                case Looked() if claim.role == INSOMNIAC.name:
                    claim.woke_as = event.role
                case Looked():
                    claim.seen[claim.swap[1] if claim.swap else event.place] = event.role
        return claim

    def get_private_posterior(self) -> NightPosterior:
        """Return the posterior given the bot's private information."""
        return self.infer_from_claims({})

    def infer_from_claims(self, claims: dict[str, NightClaim]) -> NightPosterior:
        true_claim = self.true_claim
        known_cards = {self.me: true_claim.role} | true_claim.seen
        observed_seats = self.other_seats if true_claim.role in (WEREWOLF.name, MINION.name) else []
        claims = claims | {self.me: true_claim}
        non_werewolf_seats = [seat for seat in observed_seats if seat not in known_cards]
        return self.night_model.compute_posterior(
            claims,
            self.credulity * self.stance_matrix,
            known_cards,
            non_werewolf_seats,
            self.get_informative_calls(),
            self.me,
        )

    def compute_public_posterior(self, claim: NightClaim | None) -> NightPosterior:
        """Return the posterior of an honest player in this seat who made `claim`. The bot's speech must match it."""
        claims = self.claims | ({self.me: claim} if claim else {})
        known_cards = {self.me: claim.role} if claim else {}
        return self.night_model.compute_posterior(
            claims, self.credulity * self.stance_matrix, known_cards, (), self.get_informative_calls(), self.me
        )

    def get_informative_calls(self) -> list[VoteCall]:
        """Return the vote calls that the bot uses as evidence about their speakers."""
        return []

    def odds(self) -> dict[str, float]:
        return self.get_private_posterior().hidden

    def infer_own_side(self, posterior: NightPosterior) -> str:
        """Return the side that the bot believes it is on."""
        return self.board.sides[self.me]

    def choose_false_claim(self, rng: Random) -> NightClaim:
        return NightClaim(VILLAGER.name)

    def choose_claim(self, side: str, rng: Random) -> NightClaim | None:
        """Return the night claim to make in this speech, or None."""
        if self.me in self.claims:
            return None
        return self.true_claim if side == VILLAGE else self.choose_false_claim(rng)

    def choose_target(self, posterior: NightPosterior, claim: NightClaim | None, rng: Random) -> str:
        if self.infer_own_side(posterior) == VILLAGE:
            return ranked(self.other_seats, posterior.werewolf, rng)[0]
        return ranked(self.other_seats, {seat: -odds for seat, odds in posterior.werewolf.items()}, rng)[0]

    def should_avoid_kill(self, posterior: NightPosterior) -> bool:
        """Return whether to aim for a vote in which nobody dies."""
        return False

    @property
    def next_seat(self) -> str:
        return self.seats[(self.seats.index(self.me) + 1) % len(self.seats)]

    def on_speak(self, ask: Ask, rng: Random) -> Reply:
        posterior = self.get_private_posterior()
        new_claim = self.choose_claim(self.infer_own_side(posterior), rng)
        claim = new_claim or self.claims.get(self.me)
        generator = SpeechGenerator(self.me, self.claims | ({self.me: claim} if claim else {}), self.speeches, rng)
        target, public_posterior = self.choose_target(posterior, claim, rng), self.compute_public_posterior(claim)
        if claim is None:
            return Reply(generator.say("wait"), intent=target)
        is_accused = list(self.vote_calls.values()).count(self.me) > 1
        if new_claim:
            opening = generator.compose_claim(new_claim, retracts=self.me in self.claims)
        else:
            opening = generator.say("deny") if is_accused else ""
        is_last_round = self.board.phase.round == self.options["discussion_rounds"]
        if len(self.speeches) < len(self.seats) - 1 and public_posterior.werewolf[target] < 0.45 and not is_last_round:
            return Reply(f"{opening} {generator.say('too early')}", intent=target)
        if self.should_avoid_kill(posterior):
            return Reply(f"{opening} {generator.say('no wolves')}".strip(), intent=self.next_seat)
        is_unchanged = self.vote_calls.get(self.me) == target and not opening and rng.random() < 0.5
        reason = (
            generator.say("unmoved")
            if is_unchanged
            else generator.compose_reason(target, public_posterior, self.night_model.card_counts)
        )
        return Reply(" ".join(filter(None, (opening, reason, generator.say("call", who=target)))), intent=target)

    def on_vote(self, ask: Ask, rng: Random) -> str:
        posterior = self.get_private_posterior()
        if self.should_avoid_kill(posterior):
            return self.next_seat
        return self.choose_target(posterior, self.claims.get(self.me), rng)

    def on_peek(self, ask: Ask, rng: Random) -> str:
        return rng.choice(CENTRE)

    def on_look(self, ask: Ask, rng: Random) -> str:
        return rng.choice(list_pair_moves(CENTRE) if rng.random() < 0.5 else self.other_seats)

    def on_rob(self, ask: Ask, rng: Random) -> str:
        return rng.choice(self.other_seats)

    def on_swap(self, ask: Ask, rng: Random) -> str:
        return rng.choice(list_pair_moves(tuple(self.other_seats)))


class StrongBot(NaiveBot):
    """Infers the cards from all claims, vote calls and swaps, and casts the vote most likely to kill a Werewolf.
    When lying it makes the claim with the lowest risk. It admits to a Werewolf card that has been swapped away."""

    credulity = 0.2
    discounts_repeated_opinions = True

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self.approximate_model = self.night_model
        """Omits a Robber who took a wolves' card, and is therefore fast enough to score many false claims."""
        self.night_model = get_night_model(self.seats, self.board.cast, include_thefts=True)
        self.past_vote_calls: dict[tuple[str, str], bool] = {}
        self.cached_posterior: NightPosterior | None = None

    def see(self, event: Event) -> None:
        super().see(event)
        self.cached_posterior = None

    def record_claim(self, speaker: str, claim: NightClaim) -> None:
        if claim != self.claims.get(speaker):
            self.past_vote_calls = {
                call: call == (speaker, self.vote_calls.get(speaker)) for call in self.past_vote_calls
            }
        super().record_claim(speaker, claim)

    def record_vote_call(self, speaker: str, target: str) -> None:
        super().record_vote_call(speaker, target)
        # Only an explicit vote call, not a suspicion, shows that the speaker accepts the target's death.
        if self.board.speech and find_claim(self.extract_claims(self.board.speech), ClaimKind.PLEDGE):
            self.past_vote_calls[speaker, target] = True

    def get_informative_calls(self) -> list[VoteCall]:
        return [VoteCall(*call, current) for call, current in self.past_vote_calls.items() if call[0] != self.me]

    def get_private_posterior(self) -> NightPosterior:
        self.cached_posterior = self.cached_posterior or self.infer_from_claims(self.claims)
        return self.cached_posterior

    def on_look(self, ask: Ask, rng: Random) -> str:
        """Look at a player's card, which either exposes a false claim or confirms a true one."""
        return rng.choice(self.other_seats)

    def infer_own_side(self, posterior: NightPosterior) -> str:
        if self.board.sides[self.me] == TANNER_SIDE:
            return TANNER_SIDE
        # Hysteresis: the bot changes sides only when the other side's probability passes 0.6.
        return WOLVES if posterior.hidden[self.me] > (0.4 if self.hidden else 0.6) else VILLAGE

    def choose_claim(self, side: str, rng: Random) -> NightClaim | None:
        previous_claim, true_claim = self.claims.get(self.me), self.true_claim
        if side == VILLAGE and true_claim.role in (WEREWOLF.name, MINION.name):
            true_claim = NightClaim(true_claim.role)
        if previous_claim:
            return true_claim if side == VILLAGE and previous_claim.role != true_claim.role else None
        # The Troublemaker often delays its claim until others have committed; other roles do so occasionally.
        delay_probability = 0.3 if true_claim.role == TROUBLEMAKER.name else 0.05
        if self.board.phase.round == 1 < self.options["discussion_rounds"] - 1 and rng.random() < delay_probability:
            return None
        return true_claim if side == VILLAGE else self.choose_false_claim(rng)

    def list_false_claims(self, rng: Random) -> list[NightClaim]:
        """Return candidate false claims for this seat, with details consistent with the other players' claims."""
        claims = [
            NightClaim(role.name) for role in dict.fromkeys(self.board.cast) if role.name in ("Villager", "Hunter")
        ]
        claimed_roles = {seat: self.claims[seat].role for seat in self.other_seats if seat in self.claims}
        claimed_roles = {seat: role for seat, role in claimed_roles.items() if ROLES[role.lower()].side == VILLAGE}
        for seat in rng.sample(list(claimed_roles), min(len(claimed_roles), 2)):
            claims += [
                NightClaim(SEER.name, {seat: claimed_roles[seat]}),
                NightClaim(ROBBER.name, {seat: claimed_roles[seat]}, (self.me, seat)),
            ]
        claims += [NightClaim(SEER.name, {rng.choice(self.other_seats): WEREWOLF.name})]
        claims += [NightClaim(TROUBLEMAKER.name, swap=tuple(rng.sample(self.other_seats, 2)))]
        claims += [NightClaim(INSOMNIAC.name, woke_as=INSOMNIAC.name), NightClaim(MASON.name)]
        return [claim for claim in claims if self.night_model.card_counts[claim.role]] or [NightClaim(VILLAGER.name)]

    def choose_false_claim(self, rng: Random) -> NightClaim:
        posterior, card_counts = self.get_private_posterior(), self.night_model.card_counts
        wolves = [seat for seat in self.seats if posterior.werewolf[seat] > 0.5]
        claim_counts = Counter(claim.role for claim in self.claims.values())
        claim_counts.update(
            role
            for position, role in self.true_claim.seen.items()
            if position not in self.claims and position not in CENTRE
        )
        safe_roles = [role for position, role in self.true_claim.seen.items() if position in CENTRE]
        if self.true_claim.role == ROBBER.name:
            safe_roles.append(ROBBER.name)

        def compute_risk(claim: NightClaim) -> float:
            """Return the suspicion that `claim` puts on the Werewolves, including the risk of a later counter-claim."""
            werewolf_probabilities = self.approximate_model.compute_posterior(
                self.claims | {self.me: claim}, np.zeros_like(self.stance_matrix), {}
            ).werewolf
            if self.board.sides[self.me] == TANNER.side:
                return -werewolf_probabilities[self.me]
            unclaimed_count = len(self.other_seats) - len(self.claims)
            free_card_count = max(card_counts[claim.role] - claim_counts[claim.role], 1)
            counter_claim_risk = (
                0 if claim.role in safe_roles else unclaimed_count / (unclaimed_count + 3) / free_card_count**2
            )
            return max((werewolf_probabilities[wolf] for wolf in wolves), default=0) + 0.4 * counter_claim_risk * (
                self.me in wolves
            )

        return min(self.list_false_claims(rng), key=lambda claim: compute_risk(claim) + 0.15 * rng.random())

    def choose_target(self, posterior: NightPosterior, claim: NightClaim | None, rng: Random) -> str:
        if self.infer_own_side(posterior) == VILLAGE:
            kill_probabilities = estimate_kill_probabilities(posterior, self.me, self.vote_calls, rng)
            # While discussion remains, weight the bot's own suspicion more, since others may follow its call.
            suspicion_weight = 0.1 if len(self.speeches) >= len(self.seats) * self.options["discussion_rounds"] else 0.5
            return ranked(
                self.other_seats,
                {
                    seat: kill_probabilities[seat] + suspicion_weight * posterior.werewolf[seat]
                    for seat in kill_probabilities
                },
                rng,
            )[0]
        public_odds = self.compute_public_posterior(claim).werewolf
        scores = {seat: public_odds[seat] - 2 * posterior.werewolf[seat] for seat in self.seats}
        # Scattered votes kill nobody, so favour the seats that others have named.
        for speaker, target in self.vote_calls.items():
            scores[target] += 0.1 if speaker == self.me else 0.2
        return ranked(self.other_seats, scores, rng)[0]

    def should_avoid_kill(self, posterior: NightPosterior) -> bool:
        return self.infer_own_side(posterior) == VILLAGE and posterior.no_wolves > max(
            0.35, *posterior.werewolf.values()
        )
