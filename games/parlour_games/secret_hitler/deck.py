"""Secret Hitler's policy deck: shuffling and drawing."""

from collections import Counter

from parlour_games.engine import EVERYONE, InvalidInputError, Table
from parlour_games.secret_hitler.events import Cards, Shuffled, format_policy_counts
from parlour_games.secret_hitler.roles import count_unplayed_policies


class Deck:
    """The policy deck. `given["decks"]` optionally lists the known cards, from the top, after each shuffle."""

    def __init__(self, table: Table, track: dict[str, int]) -> None:
        self.table = table
        self.track = track
        self.shuffle_count = 0
        self.cards = self.shuffle_unplayed()

    def shuffle_unplayed(self) -> Cards:
        """Return all policies that are not on the board, shuffled. No player holds cards during a shuffle.

        Raise `InvalidInputError` if `given["decks"]` lists cards that are not available.
        """
        unplayed = Counter(count_unplayed_policies(self.table.options, self.track))
        given_decks = self.table.given.get("decks", ())
        top_cards = tuple(given_decks[self.shuffle_count]) if self.shuffle_count < len(given_decks) else ()
        self.shuffle_count += 1
        if not Counter(top_cards) <= unplayed:
            raise InvalidInputError(
                f"Shuffle {self.shuffle_count} must hold {format_policy_counts(list(unplayed.elements()))} policies."
            )
        remaining_cards = list((unplayed - Counter(top_cards)).elements())
        self.table.rng(f"deck {self.shuffle_count}").shuffle(remaining_cards)
        return (*top_cards, *remaining_cards)

    def draw_cards(self, count: int) -> Cards:
        drawn, self.cards = self.cards[:count], self.cards[count:]
        return drawn

    def reshuffle_if_needed(self) -> None:
        if len(self.cards) < 3:
            self.cards = self.shuffle_unplayed()
            self.table.emit(Shuffled(len(self.cards)), audience=EVERYONE)
