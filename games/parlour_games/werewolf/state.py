"""Werewolf's full game state, including hidden information. Only the rules access it."""

from collections import Counter
from collections.abc import Iterable

from parlour_games.engine import EVERYONE, Removed, Revealed, Role, Table
from parlour_games.werewolf.script import Script

NO_ONE, ABSTAIN = "nobody", "abstain"
DEAD, EXILED, SHOT, OUT = "dead", "exiled", "shot", "out"
"""The values of `Removed.how`. `OUT` is for a wolf who self-destructs."""


class GameState:
    def __init__(self, table: Table) -> None:
        self.table = table
        self.script = Script(table.given.get("days", ()))
        self.living = table.seats
        self.shielded = ""
        self.has_antidote = self.has_poison = True
        self.hunter_has_shot = False

    def get_living_holders(self, *roles: Role) -> tuple[str, ...]:
        """Return the living seats that hold one of `roles`."""
        return tuple([seat for seat in self.living if self.table.roles[seat] in roles])

    def get_other_seats(self, seat: str) -> tuple[str, ...]:
        return tuple([other for other in self.living if other != seat])

    def remove_player(self, seat: str, cause: str, is_revealed: bool = False) -> None:
        self.living = self.get_other_seats(seat)
        self.table.emit(Removed(seat, cause), audience=EVERYONE)
        if is_revealed or self.table.options["reveal_on_death"]:
            self.reveal_role(seat)

    def reveal_role(self, seat: str) -> None:
        role = self.table.roles[seat]
        self.table.emit(Revealed(seat, role.name, role.side), audience=EVERYONE)

    def get_most_voted(self, ballots: Iterable[str]) -> tuple[str, ...]:
        """Return the choices with the highest vote count, in seat order and then `NO_ONE`. Empty if all abstain."""
        counts = Counter([ballot for ballot in ballots if ballot != ABSTAIN])
        max_count = max(counts.values(), default=None)
        return tuple([choice for choice in (*self.living, NO_ONE) if counts.get(choice, 0) == max_count])
