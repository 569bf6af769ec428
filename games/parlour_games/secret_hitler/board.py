"""Secret Hitler's board: the game state as known to one viewer."""

from dataclasses import dataclass
from typing import NamedTuple

from parlour_games.bots.deals import DealSpace, Vector
from parlour_games.engine import Board, Dealt, Ended, Event, Learned, Removed, View, Voted
from parlour_games.secret_hitler import events
from parlour_games.secret_hitler.events import DRAW, ELECTED, HAND, Cards, format_policy_counts
from parlour_games.secret_hitler.roles import (
    FASCIST,
    HITLER,
    INVESTIGATE,
    LIBERAL,
    NO_POWER,
    PEEK,
    POLICIES_TO_WIN,
    count_unplayed_policies,
    get_initial_track,
    get_powers,
)
from parlour_games.secret_hitler.rules import VETO, get_term_limited_seats


class PolicySlot(NamedTuple):
    """One slot of a policy track, with the effects of filling it."""

    number: int
    filled: bool
    effects: tuple[str, ...]


@dataclass
class Session:
    """The public record of one legislative session, or of a policy enacted from the top of the deck."""

    president: str
    chancellor: str
    unplayed_policies: dict[str, int]
    """Count of each policy type that was not on the board at the time of the draw."""
    result: str = ""
    """The enacted policy, or `VETO`."""
    draw: Cards = ()
    hand: Cards = ()
    """The Chancellor's claimed cards. `draw` holds the President's."""

    @property
    def conflict(self) -> bool:
        """Whether the President claims a liberal policy that the Chancellor denies having received."""
        return LIBERAL in self.draw and self.hand == (FASCIST, FASCIST) and self.result == FASCIST

    @property
    def claims(self) -> list[tuple[str, Cards]]:
        return [(self.president, self.draw), (self.chancellor, self.hand)] if self.president else []

    def format_summary(self) -> str:
        if not self.president:
            return f"Top card: {self.result}."
        claim_text = "".join(f" {seat} claims {format_policy_counts(cards)}." for seat, cards in self.claims if cards)
        return f"{self.president} and {self.chancellor}: {self.result}.{claim_text}"


class HitlerBoard(Board):
    def __init__(self, view: View) -> None:
        super().__init__(view)
        self.track = get_initial_track(self.options)
        self.deck = sum(count_unplayed_policies(self.options, self.track).values())
        self.tracker = 0
        self.president = self.chancellor = ""
        self.in_office = False
        self.last_elected: tuple[str, ...] = ()
        self.sessions: list[Session] = []
        self.not_hitler: list[str] = []
        self.investigations: dict[str, tuple[str, str]] = {}
        """Per investigated seat: the investigating President, and the claimed party or ""."""
        self.hitler = ""
        self.held: dict[str, Cards] = {}
        """The policies that the viewer has seen since the last candidacy, keyed by `DRAW`, `HAND` or `PEEK`."""
        self.peek_claim: events.ClaimedCards | None = None

    def see(self, event: Event) -> None:
        super().see(event)
        match event:
            case events.Stood():
                self.president, self.chancellor, self.in_office, self.held = event.president, "", False, {}
            case events.Nominated():
                self.chancellor, self.vote = event.chancellor, None
            case Voted() if event.result == ELECTED:
                self.in_office, self.last_elected = True, (self.president, self.chancellor)
            case events.Stalled():
                self.tracker = event.tracker
            case events.Cleared() | Removed() if event.seat not in self.not_hitler:
                self.not_hitler.append(event.seat)
            case events.Saw():
                self.held[event.how] = event.cards
            case events.VetoAnswered() if event.accepted:
                self.close_session(VETO, self.last_elected)
            case events.Enacted():
                self.close_session(event.policy, event.government)
                self.track[event.policy], self.tracker, self.last_elected = event.count, 0, event.government
            case events.Shuffled():
                self.deck = event.size
            case events.ClaimedCards() if event.how == DRAW:
                self.sessions[-1].draw = event.cards
            case events.ClaimedCards() if event.how == HAND:
                self.sessions[-1].hand = event.cards
            case events.ClaimedCards() if event.how == PEEK:
                self.peek_claim = event
            case events.PowerUsed() if event.power == INVESTIGATE:
                self.investigations[event.target] = (event.president, "")
            case events.ClaimedParty():
                self.investigations[event.target] = (event.seat, event.party)
            case Learned() if event.what == HITLER.name:
                self.hitler = event.others[0]
            case Dealt() if event.role == HITLER.name:
                self.hitler = event.seat
            case Ended():
                self.president, self.chancellor, self.last_elected, self.held = "", "", (), {}
                self.not_hitler = []

    def close_session(self, result: str, government: tuple[str, ...]) -> None:
        president, chancellor = government or ("", "")
        self.sessions.append(Session(president, chancellor, count_unplayed_policies(self.options, self.track), result))
        self.deck -= 3 if government else 1
        self.vote = self.peek_claim = None

    @property
    def in_hitler_zone(self) -> bool:
        """Whether Hitler would win by being elected Chancellor."""
        return self.track[FASCIST] >= self.options["hitler_zone"]

    def count_possible_hitlers(self, deals: DealSpace) -> Vector:
        """Return, per deal, how many fascist seats may still be Hitler. A deal's likelihood is proportional to it."""
        return self.hidden_count - deals.count_hidden(self.not_hitler)

    @property
    def tracks(self) -> dict[str, list[PolicySlot]]:
        effects: dict[tuple[str, int], list[str]] = {
            (policy, slot_count): ["win"] for policy, slot_count in POLICIES_TO_WIN.items()
        }
        for number, power in enumerate(get_powers(len(self.seats), self.options), 1):
            effects[FASCIST, number] = [] if power == NO_POWER else [power]
        effects[FASCIST, self.options["veto_zone"]].append(VETO)
        return {
            policy: [
                PolicySlot(number, number <= self.track[policy], (*effects.get((policy, number), ()),))
                for number in range(1, slot_count + 1)
            ]
            for policy, slot_count in POLICIES_TO_WIN.items()
        }

    @property
    def reports(self) -> list[str]:
        """Text lines for the investigations and for any current claim about the top of the deck."""
        lines = [
            f"{investigator} investigated {seat}{f' and claims {party}' if party else ''}."
            for seat, (investigator, party) in self.investigations.items()
        ]
        return [*lines, self.peek_claim.text()] if self.peek_claim else lines

    def marks(self, seat: str) -> list[str]:
        conditions = {
            "President" if self.in_office else "candidate": seat == self.president,
            "Chancellor" if self.in_office else "nominee": seat == self.chancellor,
            "term limit": not self.in_office and seat in get_term_limited_seats(self.last_elected, len(self.living)),
            "not Hitler": seat in self.not_hitler,
        }
        return [mark for mark, applies in conditions.items() if applies and seat not in self.removed_seats]

    def digest(self) -> str:
        lines = [
            f"Policies: {self.track[LIBERAL]} liberal, {self.track[FASCIST]} fascist. Tracker: {self.tracker} of 3.",
            *(session.format_summary() for session in self.sessions),
            *self.reports,
            *([f"Not Hitler: {', '.join(self.not_hitler)}."] if self.not_hitler else []),
            *(f"You have {events.SOURCE_PHRASES[source]}: {', '.join(cards)}." for source, cards in self.held.items()),
        ]
        return "".join(f"{line}\n" for line in lines) + super().digest()
