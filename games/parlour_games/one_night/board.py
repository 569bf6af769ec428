"""One Night Werewolf's board: the game state as known to one viewer."""

from parlour_games.engine import OMNISCIENT, Board, Dealt, Ended, Event, Role, Subset, View
from parlour_games.one_night.events import CentreDealt, CentreShown, Looked, Met, Swapped
from parlour_games.one_night.roles import CENTRE, ROLES, WOLVES


class OneNightBoard(Board):
    def __init__(self, view: View) -> None:
        super().__init__(view)
        self.dealt: dict[str, str] = {}
        self.cards: dict[str, str] = {}
        """The last card that the viewer knew at each position. Another player's swap may have moved it since."""
        self.night: list[Met | Looked | Swapped] = []

    def see(self, event: Event) -> None:
        super().see(event)
        match event:
            case Dealt():
                self.dealt[event.seat] = self.cards[event.seat] = event.role
            case CentreDealt() | CentreShown():
                self.cards |= zip(CENTRE, event.roles, strict=True)
            case Met():
                self.cards |= dict.fromkeys(event.others, event.role)
            case Looked():
                self.cards[event.place] = event.role
            case Swapped():
                swapped_positions = {event.first: event.second, event.second: event.first}
                self.cards = {swapped_positions.get(position, position): role for position, role in self.cards.items()}
            case Ended():
                self.cards |= self.roles
                self.hints = {}
        if isinstance(event, Met | Looked | Swapped):
            self.night.append(event)
            self.update_known_roles()

    def update_known_roles(self) -> None:
        """Copy `cards` to `roles` for the viewer's own seat (all seats if omniscient), and to `hints` for others."""
        for seat in self.seats:
            if seat not in self.cards:
                continue
            if self.viewer in (OMNISCIENT, seat):
                self.roles[seat], self.sides[seat] = self.cards[seat], ROLES[self.cards[seat].lower()].side
            else:
                self.hints[seat] = f"seen as {self.cards[seat]}"

    @property
    def centre(self) -> list[Role | None]:
        """The centre cards, with None for each that the viewer has not seen."""
        return [ROLES.get(self.cards.get(position, "").lower()) for position in CENTRE]

    @property
    def role_counts(self) -> list[tuple[Role, int]]:
        """Each role in the game with its card count, in wake order."""
        return [(role, self.cast.count(role)) for role in ROLES.values() if role in self.cast]

    def marks(self, seat: str) -> list[str]:
        if seat in self.dealt and self.dealt[seat] != self.roles[seat]:
            return [f"dealt {self.dealt[seat]}"]
        was_swapped = any(isinstance(event, Swapped) and seat in (event.first, event.second) for event in self.night)
        return ["swapped"] if was_swapped else []

    def get_suspects_field(self) -> Subset | None:
        """Return the probe field over the seats whose cards the viewer has not seen. The number of them on the
        wolves' side is secret, so the field's size is its expected value."""
        unseen_seats = tuple(seat for seat in self.seats if seat not in self.cards and seat != self.viewer)
        unseen_hidden_count = self.hidden_count - sum(
            ROLES[card.lower()].side == WOLVES for card in self.cards.values()
        )
        if not unseen_hidden_count or len(unseen_seats) < 2:
            return None
        expected_count = round(unseen_hidden_count * len(unseen_seats) / (len(self.cast) - len(self.cards)))
        return Subset(unseen_seats, min(max(expected_count, 1), len(unseen_seats) - 1))

    def get_observed_sides(self) -> dict[str, str]:
        return {seat: ROLES[self.cards[seat].lower()].side for seat in self.seats if seat in self.cards}

    def digest(self) -> str:
        cards = f"Cards, three of them in the centre: {', '.join(role.name for role in self.cast)}\n"
        return cards + "".join(f"{event.text()}\n" for event in self.night)
