"""One Night Werewolf's rules: night actions, discussion, the vote and the win conditions."""

from collections import Counter
from itertools import combinations

from parlour_games.engine import (
    EVERYONE,
    NOBODY,
    Ask,
    Choice,
    Ended,
    Phase,
    Play,
    Privacy,
    Removed,
    Role,
    Step,
    Table,
    Voted,
    format_list,
)
from parlour_games.one_night.events import CentreDealt, CentreShown, HunterFired, Looked, Met, Swapped
from parlour_games.one_night.roles import (
    CENTRE,
    DRUNK,
    HUNTER,
    INSOMNIAC,
    MASON,
    MINION,
    ROBBER,
    SEER,
    TANNER,
    TANNER_SIDE,
    TROUBLEMAKER,
    VILLAGE,
    WEREWOLF,
    WOLVES,
)

PASS, PAIR_SEPARATOR = "pass", " & "
Cards = dict[str, Role]
"""The card at each position."""


def play_game(table: Table) -> Play[Ended]:
    """Play one game of One Night Werewolf and return its result."""
    centre = table.deal()
    cards = table.roles | dict(zip(CENTRE, centre, strict=True))
    table.emit(CentreDealt(tuple(card.name for card in centre)), audience=NOBODY)
    table.emit(Phase(1, "Night", night=True), audience=EVERYONE)
    yield from run_night(table, cards)
    # The dealt cards determine the night actions. The final cards determine everything after them.
    table.roles = {seat: cards[seat] for seat in table.seats}
    speakers, round_count = table.get_seats_from(table.choose_first_player()), table.options["discussion_rounds"]
    for round_number in range(1, round_count + 1):
        table.emit(Phase(round_number, f"Day, round {round_number} of {round_count}"), audience=EVERYONE)
        for seat in speakers:
            yield from table.talk(
                (seat,), "Who holds a Werewolf card now? Speak to the table.", build_ballot_field(table, seat)
            )
        yield from table.probe(round_number, table.seats)
    dead = yield from run_vote(table)
    table.emit(CentreShown(tuple(cards[position].name for position in CENTRE)), audience=EVERYONE)
    return determine_outcome(table, dead)


def get_other_seats(table: Table, seat: str) -> tuple[str, ...]:
    return tuple(other for other in table.seats if other != seat)


def build_ballot_field(table: Table, seat: str) -> Choice:
    return Choice(get_other_seats(table, seat))


def list_pair_moves(positions: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(PAIR_SEPARATOR.join(pair) for pair in combinations(positions, 2))


def run_night(table: Table, cards: Cards) -> Play[None]:
    """Collect all night actions in one step, since no choice depends on an earlier result, then apply them to
    `cards` in wake order."""

    def look_at_card(seat: str, position: str) -> None:
        table.emit(Looked(seat, position, cards[position].name), audience=(seat,))

    def swap_cards(seat: str, first: str, second: str) -> None:
        cards[first], cards[second] = cards[second], cards[first]
        table.emit(Swapped(seat, first, second), audience=(seat,))

    for role, visible_role in ((WEREWOLF, WEREWOLF), (MINION, WEREWOLF), (MASON, MASON)):
        for seat in table.holding(role):
            visible_seats = tuple(other for other in table.holding(visible_role) if other != seat)
            table.emit(Met(seat, visible_role.name, visible_seats), audience=(seat,))
    moves = yield Step.of(build_night_asks(table), "Those with a night action wake", Privacy.SECRET)
    for seat, move in moves.items():
        if move == PASS:
            continue
        if table.roles[seat] in (WEREWOLF, SEER):
            for position in move.split(PAIR_SEPARATOR):
                look_at_card(seat, position)
        elif table.roles[seat] == TROUBLEMAKER:
            swap_cards(seat, *move.split(PAIR_SEPARATOR))
        else:
            swap_cards(seat, seat, move)
            if table.roles[seat] == ROBBER:
                look_at_card(seat, seat)
    for seat in table.holding(INSOMNIAC):
        look_at_card(seat, seat)


def build_night_asks(table: Table) -> list[Ask]:
    """Return the ask of each seat with a night choice, in wake order."""
    wolves, asks = table.holding(WEREWOLF), []
    if len(wolves) == 1 and table.options["lone_wolf_peek"]:
        asks += [Ask(wolves[0], "peek", "You are alone. Which centre card do you look at?", Choice((*CENTRE, PASS)))]
    for seat in table.holding(SEER):
        field = Choice((*get_other_seats(table, seat), *list_pair_moves(CENTRE), PASS))
        asks += [Ask(seat, "look", "What do you look at?", field)]
    for seat in table.holding(ROBBER):
        asks += [Ask(seat, "rob", "Whose card do you take?", Choice((*get_other_seats(table, seat), PASS)))]
    for seat in table.holding(TROUBLEMAKER):
        field = Choice((*list_pair_moves(get_other_seats(table, seat)), PASS))
        asks += [Ask(seat, "swap", "Whose cards do you swap?", field)]
    for seat in table.holding(DRUNK):
        asks += [Ask(seat, "drink", "Which centre card do you take?", Choice(CENTRE))]
    return asks


def run_vote(table: Table) -> Play[list[str]]:
    """Run the final vote, and return the seats that die, including the Hunter's target."""
    asks = (Ask(seat, "vote", "Whom do you vote to kill?", build_ballot_field(table, seat)) for seat in table.seats)
    ballots = yield Step.of(asks, "The final vote")
    counts = Counter(ballots.values())
    dead = [seat for seat in table.seats if counts[seat] == max(counts.values()) > 1]
    table.emit(Voted("The final vote", tuple(ballots.items()), format_list(dead)), audience=EVERYONE)
    for seat in dead:
        table.emit(Removed(seat, "dead"), audience=EVERYONE)
    for hunter in table.holding(HUNTER):
        if hunter in dead and ballots[hunter] not in dead:
            dead.append(ballots[hunter])
            table.emit(HunterFired(hunter, ballots[hunter]), audience=EVERYONE)
            table.emit(Removed(ballots[hunter], "dead"), audience=EVERYONE)
    return dead


def determine_outcome(table: Table, dead: list[str]) -> Ended:
    dead_roles = [table.roles[seat] for seat in dead]
    if WEREWOLF in dead_roles and TANNER in dead_roles:
        winners = [seat for seat in table.seats if table.roles[seat].side != WOLVES]
        return table.result(VILLAGE, "a Werewolf died, and the dead Tanner wins too", winners)
    if WEREWOLF in dead_roles:
        return table.result(VILLAGE, "a Werewolf died")
    if TANNER in dead_roles:
        return table.result(TANNER_SIDE, "the Tanner died, and no Werewolf did")
    if table.holding(WEREWOLF):
        return table.result(WOLVES, "no Werewolf died")
    if not dead_roles:
        return table.result(VILLAGE, "no player was a Werewolf, and nobody died")
    if dead_roles == [MINION]:
        winner = VILLAGE if table.options["lone_minion_death"] == "village" else "draw"
        return table.result(winner, "no player was a Werewolf, and only the Minion died")
    return table.result(WOLVES if table.holding(MINION) else "draw", "no player was a Werewolf, yet someone died")
