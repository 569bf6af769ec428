"""Werewolf's rule-based bots: naive and strong."""

from collections import Counter
from collections.abc import Mapping
from random import Random

import numpy as np

from parlour_games.bots.bot import get_ask_options, ranked
from parlour_games.bots.claims import VoteCallReasoner
from parlour_games.bots.deals import Vector
from parlour_games.claims import ClaimKind, find_claim
from parlour_games.claims.clauses import find_named_seats, replace_seat_names
from parlour_games.engine import Ask, Event, Learned, Phase, Reply, Said, View, Voted
from parlour_games.werewolf.board import WerewolfBoard
from parlour_games.werewolf.claims import ClaimTracker
from parlour_games.werewolf.events import Dawned, OrderSet, VictimShown
from parlour_games.werewolf.evidence import get_ongoing_game_mask
from parlour_games.werewolf.night import ANTIDOTE, PASS, Potions
from parlour_games.werewolf.roles import GUARD, HUNTER, SEER, VILLAGER, WITCH, WOLVES
from parlour_games.werewolf.speech import LINES, SpeechGenerator
from parlour_games.werewolf.state import DEAD, NO_ONE


class NaiveBot(VoteCallReasoner):
    """Weights all accusations equally, including a Seer's. As a wolf it claims no special role, chooses victims at
    random and never targets another wolf."""

    board: WerewolfBoard

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self.claim_tracker = ClaimTracker(self.board)
        self.own_checks: dict[str, bool] = {}
        """The Seer's own checks in order: whether each checked seat is a wolf."""
        self.proposed_victims: list[str] = []
        """The victims that the wolves have proposed in the current night."""

    def see(self, event: Event) -> None:
        super().see(event)
        match event:
            case Said(channel=""):
                self.claim_tracker.record_speech(event)
            case Said():
                named_seats = find_named_seats(replace_seat_names(event.words, self.seats), self.seats)
                pledge = find_claim(self.extract_claims(event), ClaimKind.PLEDGE)
                self.proposed_victims.append(pledge.subject if pledge else "".join(named_seats[-1:]))
            case Phase():
                self.proposed_victims = []
            case Learned() if not self.hidden:
                self.own_checks[event.others[0]] = event.side == WOLVES

    @property
    def role(self) -> str:
        return self.board.roles[self.me]

    @property
    def pack(self) -> list[str]:
        """All wolves, living or dead, if this bot is a wolf; otherwise empty."""
        return [seat for seat in self.seats if self.board.sides.get(seat) == WOLVES] if self.hidden else []

    @property
    def other_seats(self) -> list[str]:
        return [seat for seat in self.board.living if seat != self.me]

    @property
    def living_non_wolves(self) -> list[str]:
        return [seat for seat in self.other_seats if seat not in self.pack]

    def create_speech_generator(self, rng: Random) -> SpeechGenerator:
        return SpeechGenerator(self.claim_tracker, self.deals.odds(self.cover()), rng)

    def choose_target(self, candidates: list[str], rng: Random, reported_checks: Mapping[str, bool]) -> str:
        """Return the candidate to vote against. `reported_checks` are the checks that the bot is about to announce."""
        odds = self.deals.odds(self.cover()) if self.hidden else self.odds()
        return ranked([seat for seat in candidates if seat not in self.pack] or candidates, odds, rng)[0]

    def choose_claim(self, rng: Random) -> str:
        """Return the role to claim in this speech, or "" for none."""
        return SEER.name if any(self.own_checks.values()) else ""

    def choose_reported_checks(self, rng: Random) -> Mapping[str, bool]:
        """Return the checks to report when claiming Seer."""
        return self.own_checks

    def choose_reported_save(self, rng: Random) -> str:
        """Return the seat to report as saved when claiming Witch, or "" for none."""
        potion_use = self.board.potions.get(ANTIDOTE)
        return potion_use.target if potion_use and potion_use.target != self.me else ""

    @property
    def is_accused(self) -> bool:
        call_counts = Counter(self.claim_tracker.vote_calls_today.values())
        is_revote = bool(self.board.days[-1].votes)
        is_reported_as_wolf = any(
            seer in self.board.living for seer in self.claim_tracker.get_reporting_seers(self.me, is_wolf=True)
        )
        return is_revote or is_reported_as_wolf or call_counts[self.me] >= max([2, *call_counts.values()])

    def compose_speech(self, candidates: list[str], rng: Random) -> Reply:
        generator = self.create_speech_generator(rng)
        claimed_role = self.claim_tracker.claims.get(self.me)
        is_removed = self.me in self.board.removed_seats
        role = "" if claimed_role in self.claim_tracker.special_roles else self.choose_claim(rng)
        reported_checks = self.choose_reported_checks(rng) if SEER.name in (role, claimed_role) else {}
        target = self.choose_target(candidates, rng, reported_checks)
        check_report = generator.report_checks(reported_checks)
        if role:
            opening = generator.compose_claim(role, self.choose_reported_save(rng))
        elif is_removed:
            opening = generator.say("dying" if self.board.removed_seats[self.me] == DEAD else "farewell")
        elif self.is_accused and not check_report:
            opening = generator.compose_defence(VILLAGER.name if self.hidden else self.role)
        else:
            opening = "" if check_report else generator.compose_opening()
        is_explained = (check_report and reported_checks.get(target)) or (
            role and self.claim_tracker.claims.get(target) == role
        )
        reason = "" if is_explained else generator.compose_reason(target)
        side_remark = "" if role or check_report or is_removed else generator.compose_side_remark(target)
        vote_call = generator.say("dying call" if is_removed else "call", who=target)
        parts = (opening, check_report, side_remark, reason, vote_call)
        return Reply(" ".join(filter(None, parts)), intent=target)

    def on_speak(self, ask: Ask, rng: Random) -> Reply:
        return self.compose_speech([seat for seat in get_ask_options(ask) if seat in self.seats], rng)

    def on_last_words(self, ask: Ask, rng: Random) -> str:
        return self.compose_speech(self.other_seats, rng).move if self.other_seats else ""

    def on_vote(self, ask: Ask, rng: Random) -> str:
        return self.choose_target([seat for seat in get_ask_options(ask) if seat in self.seats], rng, {})

    def choose_victim(self, rng: Random) -> tuple[str, str]:
        """Return the victim and the `LINES` key of the reason."""
        return rng.choice(self.living_non_wolves), "kill anyone"

    def on_confer(self, ask: Ask, rng: Random) -> str:
        victim, reason_kind = self.choose_victim(rng)
        # The wolves write simultaneously, so each uses a different line index.
        line = LINES[reason_kind][(self.pack.index(self.me) + self.board.phase.round) % len(LINES[reason_kind])]
        return line.format(who=victim, role=self.claim_tracker.claims.get(victim))

    def on_bite(self, ask: Ask, rng: Random) -> str:
        proposal_counts = Counter(seat for seat in self.proposed_victims if seat in self.living_non_wolves)
        return proposal_counts.most_common(1)[0][0] if proposal_counts else self.choose_victim(rng)[0]

    def on_check(self, ask: Ask, rng: Random) -> str:
        return rng.choice([seat for seat in self.other_seats if seat not in self.own_checks] or self.other_seats)

    def on_potion(self, ask: Ask, rng: Random) -> str:
        preferences = [Potions(self.board.victim)] if self.board.victim else []
        if self.board.phase.round > 2:
            preferences += [Potions("", self.choose_target(self.other_seats, rng, {}))]
        return next((potions.move for potions in preferences if potions.move in get_ask_options(ask)), PASS)

    def on_self_destruct(self, ask: Ask, rng: Random) -> str:
        return PASS

    def on_shoot(self, ask: Ask, rng: Random) -> str:
        return self.choose_target(self.other_seats, rng, {})


class StrongBot(NaiveBot):
    """Updates its posterior on claims, votes and deaths. As a wolf it argues from public information only, claims
    Seer if no other wolf has, and votes against a wolf whose exile is unavoidable."""

    credulity = 0.4
    discounts_repeated_opinions = True
    shown_victims: tuple[str, ...] = ()
    """The victims that were shown to the Witch."""

    def see(self, event: Event) -> None:
        super().see(event)
        match event:
            case Voted() if not self.board.phase.night:
                self.observe_vote(event)
            case Dawned() if event.dead:
                # Wolves rarely attack a wolf, and the poison explains at most one death.
                good_count = len(event.dead) - self.deals.count_hidden(event.dead)
                self.weigh(np.where(good_count, 1, 0.05))
            case OrderSet() | Phase(night=True):
                self.weigh(get_ongoing_game_mask(self.board, self.deals))
            case VictimShown():
                self.shown_victims = (*self.shown_victims, event.victim)

    def observe_vote(self, vote: Voted) -> None:
        wolf_counts = self.deals.count_hidden(self.board.living)
        for voter, choice in vote.ballots:
            if voter != self.me and choice in self.seats:
                voter_is_wolf = self.deals.get_hidden_indicator(voter)
                wolf_target_weight = np.where(voter_is_wolf, 0.4, 1.3)
                other_wolf_counts = wolf_counts - voter_is_wolf
                total_weight = other_wolf_counts * wolf_target_weight + len(self.board.living) - 1 - other_wolf_counts
                self.weigh(np.where(self.deals.get_hidden_indicator(choice), wolf_target_weight, 1) / total_weight)

    def posterior(self, known: Mapping[str, bool] | None = None) -> Vector:
        roles = {seat: role for seat, role in self.board.roles.items() if known is None or seat != self.me}
        weights = super().posterior(known) * self.claim_tracker.compute_likelihood(self.deals, roles)
        if known is None:
            weights *= 0.1 ** self.deals.count_hidden(self.shown_victims)
        return weights / weights.sum()

    def cover(self) -> Vector:
        revealed_sides = {seat: self.board.sides[seat] == WOLVES for seat in self.board.roles}
        return self.posterior(revealed_sides | {self.me: False})

    def choose_target(self, candidates: list[str], rng: Random, reported_checks: Mapping[str, bool]) -> str:
        tracker = self.claim_tracker
        odds = self.deals.odds(self.cover()) if self.hidden else self.odds()
        scores = {seat: odds[seat] + rng.random() * 0.08 for seat in candidates}
        for seat in candidates:
            # A split vote helps the wolves, so favour the targets of trusted speakers.
            callers = [speaker for speaker, target in tracker.vote_calls_today.items() if target == seat]
            scores[seat] += min(0.03 * sum(1 - odds[caller] for caller in callers), 0.08)
            scores[seat] += (0.25 if self.hidden else 0.08) * (self.me in callers)
            # Exiling a special role costs more than exiling a Villager, and a false claim may be contested later.
            scores[seat] -= 0.15 * (
                tracker.claims.get(seat) in tracker.special_roles and not tracker.get_rival_claimants(seat)
            )
        if self.hidden:
            is_decisive_vote = len(self.living_non_wolves) - 2 <= len(self.board.living) - len(self.living_non_wolves)
            for seat in candidates:
                scores[seat] -= (0.7 if is_decisive_vote else 0.3) * (seat in self.pack)
                scores[seat] += (
                    0.1 * is_decisive_vote * sum(tracker.vote_calls_today.get(wolf) == seat for wolf in self.pack)
                )
                scores[seat] += 2 * (reported_checks[seat] - 0.5) if seat in reported_checks else 0
                scores[seat] += 0.9 * (bool(reported_checks) and tracker.claims.get(seat) == SEER.name)
        return max(candidates, key=scores.__getitem__)

    def choose_claim(self, rng: Random) -> str:
        tracker, under_pressure = self.claim_tracker, self.is_accused or self.me in self.board.removed_seats
        if self.hidden:
            return self.choose_false_claim(under_pressure, rng)
        if self.role == VILLAGER.name:
            return ""
        if under_pressure or tracker.get_claimants(self.role) or len(self.board.living) <= 5:
            return self.role
        should_report = any(self.own_checks.values()) or self.board.phase.round > 1 or rng.random() < 0.5
        return self.role if self.role == SEER.name and should_report else ""

    def choose_false_claim(self, under_pressure: bool, rng: Random) -> str:
        tracker = self.claim_tracker
        available_roles = [
            role for role in tracker.special_roles if not set(tracker.get_claimants(role)) & set(self.pack)
        ]
        if self.me in tracker.claims:
            return ""
        seers = tracker.get_claimants(SEER.name)
        # A Seer counter-claim is not credible once the wolves have killed the other claimant.
        if (
            SEER.name in available_roles
            and self.board.phase.round <= 2
            and all(self.board.removed_seats.get(seer) != DEAD for seer in seers)
        ):
            is_wolf_reported = any(tracker.get_reporting_seers(wolf, is_wolf=True) for wolf in self.pack)
            if rng.random() < (0.9 if under_pressure else 0.7 if is_wolf_reported else 0.5 if seers else 0.2):
                return SEER.name
        unclaimed_roles = [role for role in available_roles if role != SEER.name and not tracker.get_claimants(role)]
        unclaimed_roles = [role for role in unclaimed_roles if role not in self.board.roles.values()]
        if unclaimed_roles and under_pressure and self.me not in self.board.removed_seats and rng.random() < 0.5:
            return rng.choice(unclaimed_roles)
        return ""

    def choose_reported_checks(self, rng: Random) -> Mapping[str, bool]:
        """Return the checks to report. A wolf keeps its earlier reports and adds one per night, on a living player."""
        if not self.hidden:
            return self.own_checks
        checks, odds = dict(self.claim_tracker.checks[self.me]), self.deals.odds(self.cover())
        rivals = [seat for seat in self.claim_tracker.get_claimants(SEER.name) if seat != self.me]
        for _ in self.board.days[len(checks) :]:
            unchecked = [seat for seat in self.other_seats if seat not in checks and seat not in rivals]
            accusable_seats = [
                seat for seat in unchecked if seat not in self.pack and seat not in self.claim_tracker.claims
            ]
            can_report_wolf = (
                len({*rivals, *(seat for seat, is_wolf in checks.items() if is_wolf)}) < self.board.hidden_count - 1
            )
            if accusable_seats and can_report_wolf and rng.random() < 0.5:
                checks[ranked(accusable_seats, odds, rng)[0]] = True
            elif unchecked:
                checks[rng.choice(unchecked)] = False
        return checks

    def choose_reported_save(self, rng: Random) -> str:
        if not self.hidden:
            return super().choose_reported_save(rng)
        return rng.choice(self.other_seats) if any(not day.dead for day in self.board.days) else ""

    def choose_victim(self, rng: Random) -> tuple[str, str]:
        tracker, odds = self.claim_tracker, self.deals.odds(self.cover())
        calls = tracker.vote_calls[self.board.phase.round - 1]

        def score_victim(seat: str) -> tuple[float, str]:
            role = tracker.claims.get(seat)
            # Killing the true Seer would expose a wolf who also claims the role.
            contested = any(rival in self.board.living for rival in tracker.get_rival_claimants(seat))
            threat = {SEER.name: 1.0, WITCH.name: 0.6, GUARD.name: 0.5, HUNTER.name: -0.5}.get(role or "", 0)
            score = threat * (0.2 if contested else 1) + 0.1 * (calls.get(seat) in self.pack) - odds[seat]
            if threat > 0:
                reason_kind = "kill claimant"
            elif calls.get(seat) in self.pack:
                reason_kind = "kill accuser"
            else:
                reason_kind = "kill trusted" if odds[seat] < 0.2 else "kill anyone"
            return score + rng.random() * 0.1, reason_kind

        scored_victims = {seat: score_victim(seat) for seat in self.living_non_wolves}
        victim = max(scored_victims, key=scored_victims.__getitem__)
        return victim, scored_victims[victim][1]

    def on_check(self, ask: Ask, rng: Random) -> str:
        odds = self.odds()
        return ranked(self.other_seats, {seat: -abs(odds[seat] - 0.5) for seat in odds}, rng)[0]

    def on_shield(self, ask: Ask, rng: Random) -> str:
        odds, claims = self.odds(), self.claim_tracker.claims
        scores = {seat: (1 - odds[seat]) * (2 if claims.get(seat) == SEER.name else 1) for seat in self.seats}
        # The Witch usually saves on the first night, and shield plus antidote kills under this option.
        if self.board.phase.round == 1 and self.options["guard_plus_antidote"] == "dies":
            return NO_ONE
        return ranked((seat for seat in get_ask_options(ask) if seat in scores), scores, rng)[0]

    def on_potion(self, ask: Ask, rng: Random) -> str:
        odds, victim = self.odds(), self.board.victim
        suspect = ranked(self.other_seats, odds, rng)[0]
        is_at_risk = victim == self.me or self.me in self.claim_tracker.claims or len(self.board.living) <= 5
        poisoned = suspect if odds[suspect] > (0.5 if is_at_risk else 0.75) else ""
        saved = victim if victim and (self.board.phase.round > 1 or rng.random() < 0.75) else ""
        preferences = (Potions(saved, poisoned), Potions(saved), Potions("", poisoned))
        return next(
            (potions.move for potions in preferences if any(potions) and potions.move in get_ask_options(ask)), PASS
        )

    def on_shoot(self, ask: Ask, rng: Random) -> str:
        odds = self.odds()
        suspect = ranked(self.other_seats, odds, rng)[0]
        return suspect if odds[suspect] > 0.45 else NO_ONE
