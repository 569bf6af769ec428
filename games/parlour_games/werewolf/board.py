"""Werewolf's board: the game state as known to one viewer."""

from collections import Counter
from dataclasses import dataclass, field

from parlour_games.engine import Board, Event, Phase, Removed, Role, View, Voted, format_list
from parlour_games.werewolf.events import Dawned, OrderSet, PotionUsed, Shielded, VictimShown
from parlour_games.werewolf.night import ANTIDOTE
from parlour_games.werewolf.state import ABSTAIN, DEAD, EXILED, NO_ONE, OUT, SHOT


@dataclass
class Day:
    """The public events of one night and the following day."""

    number: int
    dawned: bool = False
    dead: list[str] = field(default_factory=list)
    exiled: list[str] = field(default_factory=list)
    shot: list[str] = field(default_factory=list)
    self_destructed: list[str] = field(default_factory=list)
    votes: list[Voted] = field(default_factory=list)


class WerewolfBoard(Board):
    def __init__(self, view: View) -> None:
        super().__init__(view)
        self.days: list[Day] = []
        self.order: tuple[str, ...] = ()
        self.victim = ""
        """The wolves' victim in the current night, or "" if unknown to the viewer."""
        self.shielded = ""
        self.potions: dict[str, PotionUsed] = {}
        self.potions_tonight: list[PotionUsed] = []

    def see(self, event: Event) -> None:
        super().see(event)
        match event:
            case Phase(night=True):
                self.days.append(Day(event.round))
                self.order, self.vote = (), None
            case Phase():
                self.vote = None
            case Voted() if self.phase.night:
                self.victim = "" if event.result == NO_ONE else event.result
            case Voted():
                self.days[-1].votes.append(event)
                self.order = ()
            case Removed():
                day = self.days[-1]
                {DEAD: day.dead, EXILED: day.exiled, SHOT: day.shot, OUT: day.self_destructed}[event.how].append(
                    event.seat
                )
            case OrderSet():
                self.order = event.speakers
            case Dawned():
                self.days[-1].dawned = True
                self.victim, self.shielded, self.potions_tonight = "", "", []
            case VictimShown():
                self.victim = event.victim
            case Shielded():
                self.shielded = event.target
            case PotionUsed():
                self.potions[event.potion] = event
                self.potions_tonight.append(event)

    @property
    def role_counts(self) -> list[tuple[Role, int]]:
        return list(Counter(self.cast).items())

    @property
    def shot(self) -> bool:
        return SHOT in self.removed_seats.values()

    def marks(self, seat: str) -> list[str]:
        conditions = {"attacked": seat == self.victim, "shielded": seat == self.shielded}
        potion_marks = [
            "saved" if use.potion == ANTIDOTE else "poisoned" for use in self.potions_tonight if use.target == seat
        ]
        return [mark for mark, applies in conditions.items() if applies] + potion_marks

    def digest(self) -> str:
        lines = []
        for day in self.days:
            if day.dawned:
                lines.append(f"Night {day.number}: {format_list(day.dead)} died.")
            for vote in day.votes:
                ballot_texts = [f"{voter} for {choice}" for voter, choice in vote.ballots if choice != ABSTAIN]
                lines.append(f"Day {day.number} votes: {', '.join(ballot_texts) or 'none'}.")
            lines += [f"Day {day.number}: {seat} was {self.removed_seats[seat]}." for seat in (*day.exiled, *day.shot)]
            lines += [f"Day {day.number}: {seat}, a wolf, self-destructed." for seat in day.self_destructed]
        lines += [f"The {use.potion} went to {use.target}." for use in self.potions.values()]
        if self.victim:
            lines.append(f"The wolves attacked {self.victim} tonight.")
        return "\n".join([*lines, f"Alive: {', '.join(self.living)}\n"])
