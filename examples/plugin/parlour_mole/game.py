"""Mole's board, bots and `Game` definition."""

from random import Random

from parlour_games.bots import Reasoner
from parlour_games.bots.bot import ranked
from parlour_games.engine import Ask, Board, Event, Game, Option, Record, Reply
from parlour_mole import rules


class MoleBoard(Board):
    arrested = ""

    def see(self, event: Event) -> None:
        super().see(event)
        if isinstance(event, rules.Arrested):
            self.arrested = event.seat

    def marks(self, seat: str) -> list[str]:
        return ["arrested"] if seat == self.arrested else []


class NaiveBot(Reasoner):
    """Votes for the seat with the highest probability of being the mole, given its knowledge and the speeches."""

    def on_vote(self, ask: Ask, rng: Random) -> str:
        odds = self.deals.odds(self.cover() if self.hidden else self.posterior())
        return ranked((seat for seat in self.seats if seat != self.me), odds, rng)[0]


class StrongBot(NaiveBot):
    """Votes like `NaiveBot`, and also names its suspect in each speech."""

    def on_speak(self, ask: Ask, rng: Random) -> Reply:
        suspect = self.on_vote(ask, rng)
        return Reply(f"I suspect {suspect}.", intent=suspect)


def compute_intermediate_outcomes(record: Record, seat: str) -> dict[str, float]:
    return {"stayed_free": float(all(arrest.seat != seat for _, arrest in record.events(rules.Arrested)))}


MOLE = Game(
    name="mole",
    title="Mole",
    blurb="One of you is a mole, and you have one arrest.",
    how_to_play=(
        "One player is the mole. The Sleuth checks one player at night.",
        "Talk, then vote to arrest someone.",
    ),
    sizes=range(4, 7),
    default_size=5,
    sides=("crew", "mole"),
    hidden="mole",
    cast=rules.get_roles,
    play=rules.play_game,
    rules_text=rules.build_rules_text,
    options=(Option("laps", 2, "How often each player speaks.", range(1, 4)),),
    events=(rules.Arrested,),
    board=MoleBoard,
    bots={"naive": NaiveBot, "strong": StrongBot},
    goods=compute_intermediate_outcomes,
)
