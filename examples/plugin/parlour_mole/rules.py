"""The rules of Mole: one night action, a discussion and one vote."""

from collections import Counter
from dataclasses import dataclass

from parlour_games.engine import (
    EVERYONE,
    Ask,
    Choice,
    Ended,
    Event,
    Learned,
    Options,
    Phase,
    Play,
    Privacy,
    Role,
    Step,
    Table,
    Voted,
)

CREW = Role("Crew", "crew", "Find the mole.")
SLEUTH = Role("Sleuth", "crew", "You learn one player's side at night.")
MOLE = Role("Mole", "mole", "Get someone else arrested, or nobody.")


@dataclass
class Arrested(Event):
    seat: str
    tone = "key"

    def text(self) -> str:
        return f"{self.seat} is arrested."


def get_roles(player_count: int, options: Options) -> tuple[Role, ...]:
    return (SLEUTH, MOLE, *[CREW] * (player_count - 2))


def build_rules_text(player_count: int, options: Options) -> str:
    return (
        f"Mole, for {player_count} players: a Mole, a Sleuth and the Crew. "
        "The Sleuth secretly learns one player's side. "
        f"Everyone speaks {options['laps']} time(s), then votes. Whoever has most votes is arrested; a tie arrests "
        "nobody. The crew wins if the Mole is arrested, and the Mole otherwise."
    )


def others(table: Table, seat: str) -> Choice:
    return Choice(tuple(other for other in table.seats if other != seat))


def play_game(table: Table) -> Play[Ended]:
    table.deal()
    (sleuth,) = table.holding(SLEUTH)
    table.emit(Phase(1, "Night", night=True), audience=EVERYONE)
    moves = yield Step((Ask(sleuth, "check", "Whom do you check?", others(table, sleuth)),), "Night", Privacy.SECRET)
    side = table.roles[moves[sleuth]].side
    table.emit(Learned(sleuth, (moves[sleuth],), side, side), audience=(sleuth,))

    for lap in range(1, table.options["laps"] + 1):
        table.emit(Phase(lap, f"Lap {lap}"), audience=EVERYONE)
        for seat in table.seats:
            yield from table.talk((seat,), "Who is the mole?", intent=others(table, seat))
        yield from table.probe(lap, table.seats)

    asks = (Ask(seat, "vote", "Whom do you arrest?", others(table, seat)) for seat in table.seats)
    ballots = yield Step.of(asks, "Voting")
    counts = Counter(ballots.values())
    most_voted = [seat for seat in table.seats if counts[seat] == max(counts.values())]
    table.emit(
        Voted("The arrest", tuple(ballots.items()), most_voted[0] if len(most_voted) == 1 else "a tie"),
        audience=EVERYONE,
    )
    if len(most_voted) == 1:
        table.emit(Arrested(most_voted[0]), audience=EVERYONE)
        if table.roles[most_voted[0]] == MOLE:
            return table.result("crew", "the mole was arrested")
    return table.result("mole", "the mole went free")
