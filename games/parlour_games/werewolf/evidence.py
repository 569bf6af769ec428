"""Werewolf's evidence for the reference reader: deal likelihoods from votes, deaths and claims."""

import numpy as np

from parlour_games.bots.deals import DealSpace, Vector
from parlour_games.engine import Event, Phase, Said, View, Voted
from parlour_games.measures.evidence import Evidence
from parlour_games.werewolf.board import WerewolfBoard
from parlour_games.werewolf.claims import ClaimTracker
from parlour_games.werewolf.events import Dawned, OrderSet, Shot, VictimShown
from parlour_games.werewolf.roles import SEER


def get_ongoing_game_mask(board: WerewolfBoard, deals: DealSpace) -> Vector:
    """Return 1 for each deal whose number of living wolves implies that neither side has won yet, otherwise 0."""
    wolf_counts = deals.count_hidden(board.living)
    winning_count = len(board.living) / 2 if board.options["win"] == "parity" else len(board.living)
    return ((wolf_counts > 0) & (wolf_counts < winning_count)).astype(float)


class WerewolfEvidence(Evidence):
    board: WerewolfBoard
    # Good players' votes are correlated, so their default rates are lower than the observed frequencies.
    rates = {
        "a good player abstains": 0.05,
        "a wolf abstains": 0.05,
        "a good player votes for a wolf on day 1": 0.45,
        "a good player votes for a wolf later": 0.45,
        "a wolf votes for a wolf on day 1": 0.04,
        "a wolf votes for a wolf later": 0.07,
        "a lone death in the night is a wolf's": 0.03,
        "one of two deaths in the night is a wolf's": 0.6,
        "the pack attacks a wolf": 0.03,
        "the Hunter shoots a wolf": 0.55,
        "a good player claims to be the Seer": 0.15,
        "a wolf claims to be the Seer": 0.2,
        "a good player claims another power": 0.05,
        "a wolf claims another power": 0.03,
        "a good player claims a good player's role": 0.002,
        "a wolf claims a packmate's role": 0.01,
        "a good player reports a check falsely": 0.01,
        "a wolf reports a check falsely": 0.6,
    }

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self.claim_tracker = ClaimTracker(self.board)

    def see(self, event: Event) -> None:
        super().see(event)
        match event:
            case Voted() if not self.board.phase.night:
                self.observe_vote(event)
            case Said(channel=""):
                self.observe_speech(event)
            case Dawned(dead=(seat,)):
                self.observe_selection("a lone death in the night is a wolf's", seat, self.board.living)
            case Dawned(dead=(_, _)):
                wolf_counts = self.deals.count_hidden(event.dead)
                self.observe("one of two deaths in the night is a wolf's", 1, wolf_counts > 0)
                self.observe("the pack attacks a wolf", 1, wolf_counts > 1)
            case VictimShown():
                self.observe_selection("the pack attacks a wolf", event.victim, self.board.living)
            case Shot():
                self.observe_selection("the Hunter shoots a wolf", event.target, self.board.living)
            case OrderSet() | Phase(night=True):
                self.weigh(get_ongoing_game_mask(self.board, self.deals))

    def observe_selection(
        self, behaviour: str, selected: str, candidates: tuple[str, ...], deal_mask: Vector | int = 1
    ) -> None:
        """Observe whether `selected` is a wolf, then a uniform choice among the `candidates` on that side. Only the
        deals in `deal_mask` are updated."""
        wolf_counts, is_wolf = self.deals.count_hidden(candidates), self.deals.get_hidden_indicator(selected)
        self.observe(behaviour, deal_mask * ((wolf_counts > 0) & (wolf_counts < len(candidates))), is_wolf)
        self.weigh(np.where(is_wolf, wolf_counts, len(candidates) - wolf_counts) ** -deal_mask)

    def get_side_indicators(self, seat: str) -> dict[str, Vector]:
        return {
            "a good player": 1 - self.deals.get_hidden_indicator(seat),
            "a wolf": self.deals.get_hidden_indicator(seat),
        }

    def observe_vote(self, vote: Voted) -> None:
        voters = dict(vote.ballots)
        tied_seats = tuple(seat for seat in self.board.living if seat not in voters)
        period = "on day 1" if self.board.phase.round == 1 else "later"
        for voter, choice in vote.ballots:
            candidates = tied_seats or tuple(seat for seat in voters if seat != voter)
            for side, deal_mask in self.get_side_indicators(voter).items():
                self.observe(f"{side} abstains", deal_mask, choice not in candidates)
                if choice in candidates:
                    self.observe_selection(f"{side} votes for a wolf {period}", choice, candidates, deal_mask)

    def observe_speech(self, speech: Said) -> None:
        seat, tracker = speech.seat, self.claim_tracker
        can_claim = tracker.claims.get(seat) not in tracker.special_roles
        previous_check_count = len(tracker.checks[seat])
        tracker.record_speech(speech)
        sides = self.get_side_indicators(seat)
        for role in tracker.special_roles if can_claim else ():
            claimed, rivals = tracker.claims.get(seat) == role, set(tracker.get_claimants(role)) - {seat}
            wolf_counts = self.deals.count_hidden(rivals)
            role_label = "to be the Seer" if role == SEER.name else "another power"
            rival_conditions = (
                (wolf_counts < len(rivals), "a good player's role"),
                (wolf_counts > 0, "a packmate's role"),
            )
            for (side, deal_mask), (claimed_by_own_side, rival_label) in zip(
                sides.items(), rival_conditions, strict=True
            ):
                self.observe(f"{side} claims {rival_label}", deal_mask * claimed_by_own_side, claimed)
                self.observe(f"{side} claims {role_label}", deal_mask * ~claimed_by_own_side, claimed)
        for target, is_wolf in list(tracker.checks[seat].items())[previous_check_count:]:
            for side, deal_mask in sides.items():
                self.observe(
                    f"{side} reports a check falsely", deal_mask, self.deals.get_hidden_indicator(target) != is_wolf
                )
