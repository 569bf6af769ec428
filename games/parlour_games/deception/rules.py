"""The rules of Deception: Murder in Hong Kong: the murder, markers, attempts and the Witness guess."""

from collections.abc import Iterable
from itertools import product

from parlour_games.deception import events
from parlour_games.deception.cards import CLUES, MEANS
from parlour_games.deception.roles import ACCOMPLICE, CULPRITS, INVESTIGATORS, MURDERER, SCIENTIST, WITNESS
from parlour_games.deception.tiles import CAUSE, LOCATIONS, SCENES, TILES
from parlour_games.engine import (
    EVERYONE,
    Ask,
    Choice,
    Ended,
    Learned,
    Phase,
    Play,
    Privacy,
    Revealed,
    Step,
    Table,
)

ROUND_COUNT = 3
PASS = "pass"


def get_solution_moves(cards: events.CardsLaid) -> dict[str, tuple[str, str]]:
    """Return every (Means, Clue) pair in `cards`, keyed by move string."""
    return {f"{means} + {clue}": (means, clue) for means, clue in product(cards.means, cards.clues)}


def get_marker_moves(tiles: Iterable[str]) -> dict[str, tuple[str, str]]:
    """Return every (tile, choice) pair on `tiles`, keyed by move string."""
    return {f"{tile}: {choice}": (tile, choice) for tile in tiles for choice in TILES[tile]}


class GameState:
    def __init__(self, table: Table) -> None:
        (self.scientist,), (self.murderer,) = table.holding(SCIENTIST), table.holding(MURDERER)
        self.speakers = table.get_seats_from(self.scientist)[1:]
        self.cards = deal_cards(table, [seat for seat in table.seats if seat != self.scientist])
        self.solution = ("", "")
        self.tile_pile = table.rng("tiles").sample(list(SCENES), 6)
        self.scenes: list[str] = []
        self.seats_with_attempt = list(self.speakers)
        self.solved = False


def play_game(table: Table) -> Play[Ended]:
    """Play one game of Deception and return its result."""
    table.deal()
    reveal_initial_knowledge(table)
    state = GameState(table)
    yield from run_murder(table, state)
    for round_number in range(1, ROUND_COUNT + 1):
        table.emit(Phase(round_number, f"Round {round_number}"), audience=EVERYONE)
        yield from lay_scene(table, state) if round_number == 1 else replace_tile(table, state)
        yield from run_investigation(table, state, round_number)
        if state.solved or not state.seats_with_attempt:
            break
    table.emit(events.SolutionShown(state.murderer, *state.solution), audience=EVERYONE)
    if not state.solved:
        return table.result(CULPRITS, "time ran out" if state.seats_with_attempt else "every attempt missed")
    if table.holding(WITNESS) and (yield from run_witness_guess(table, state, round_number)):
        return table.result(CULPRITS, "the case was solved, but the Witness was found")
    return table.result(INVESTIGATORS, "the case was solved")


def reveal_initial_knowledge(table: Table) -> None:
    (scientist,), culprits = table.holding(SCIENTIST), table.get_seats_on_side(CULPRITS)
    table.emit(Revealed(scientist, SCIENTIST.name, INVESTIGATORS), audience=EVERYONE)
    for role in (MURDERER, ACCOMPLICE, WITNESS):
        for holder in table.holding(role):
            for seat in (scientist,) if role == WITNESS else (scientist, *culprits):
                if seat != holder:
                    table.emit(Learned(seat, (holder,), f"the {role.name}", role.side), audience=(seat,))
    for seat in table.holding(WITNESS):
        # The culprits are listed in seat order, which does not reveal their roles.
        table.emit(Learned(seat, culprits, "culprits", CULPRITS), audience=(seat,))


def deal_cards(table: Table, seats: list[str]) -> dict[str, events.CardsLaid]:
    cards_per_kind = table.options["cards_per_kind"]
    means, clues = (table.rng("cards").sample(list(kind), cards_per_kind * len(seats)) for kind in (MEANS, CLUES))
    hands = {}
    for index, seat in enumerate(seats):
        hands[seat] = events.CardsLaid(seat, tuple(means[index :: len(seats)]), tuple(clues[index :: len(seats)]))
        table.emit(hands[seat], audience=EVERYONE)
    return hands


def run_murder(table: Table, state: GameState) -> Play[None]:
    solution_moves = get_solution_moves(state.cards[state.murderer])
    ask = Ask(state.murderer, "murder", "Pick the Means and the Clue of your crime.", Choice(tuple(solution_moves)))
    table.emit(Phase(1, "The crime", night=True), audience=EVERYONE)
    moves = yield Step((ask,), "The Murderer is choosing", Privacy.SECRET)
    state.solution = solution_moves[moves[state.murderer]]
    table.emit(
        events.Murdered(state.murderer, *state.solution), audience=(state.scientist, *table.get_seats_on_side(CULPRITS))
    )


def ask_scientist(table: Table, state: GameState, kind: str, question: str, options: Iterable[str]) -> Play[str]:
    return (
        yield from table.ask_seat(state.scientist, kind, question, Choice(tuple(options)), "The Scientist is at work")
    )


def lay_tile(table: Table, tile: str) -> None:
    table.emit(events.TileLaid(tile, tuple(TILES[tile])), audience=EVERYONE)


def place_markers(table: Table, state: GameState, tiles: list[str]) -> Play[None]:
    """Ask the Scientist for one marker on each of `tiles`, in any order."""
    while tiles:
        options = get_marker_moves(tiles)
        move = yield from ask_scientist(table, state, "mark", "Place a marker that points to the solution.", options)
        marked = events.Marked(*options[move])
        table.emit(marked, audience=EVERYONE)
        tiles = [tile for tile in tiles if tile != marked.tile]


def lay_scene(table: Table, state: GameState) -> Play[None]:
    tile_descriptions = " ".join(f"{tile}: {', '.join(choices)}." for tile, choices in LOCATIONS.items())
    location = yield from ask_scientist(
        table, state, "locate", f"Choose a location tile. {tile_descriptions}", LOCATIONS
    )
    state.scenes = [state.tile_pile.pop() for _ in range(4)]
    tiles = [CAUSE, location, *state.scenes]
    for tile in tiles:
        lay_tile(table, tile)
    yield from place_markers(table, state, tiles)


def replace_tile(table: Table, state: GameState) -> Play[None]:
    new_tile = state.tile_pile.pop()
    lay_tile(table, new_tile)
    old_tile = yield from ask_scientist(
        table, state, "replace", f"Which tile should “{new_tile}” replace?", state.scenes
    )
    state.scenes[state.scenes.index(old_tile)] = new_tile
    table.emit(events.TileRemoved(old_tile), audience=EVERYONE)
    yield from place_markers(table, state, [new_tile])


def run_investigation(table: Table, state: GameState, round_number: int) -> Play[None]:
    speakers = state.speakers * table.options["discussion_rounds"]
    if (yield from take_turns(table, state, speakers, "Whose cards fit the markers? Speak to the table.")):
        yield from table.probe(round_number, state.speakers)
        table.emit(events.PresentationsBegan(round_number == ROUND_COUNT), audience=EVERYONE)
        yield from take_turns(table, state, state.speakers, "Present your case: who did it, with which Means and Clue?")


def take_turns(table: Table, state: GameState, speakers: Iterable[str], question: str) -> Play[bool]:
    """Let each of `speakers` speak and optionally attempt a solution. Return whether the case is still open."""
    for seat in speakers:
        other_seats = tuple(other for other in state.cards if other != seat)
        yield from table.talk((seat,), question, Choice(other_seats))
        if seat in state.seats_with_attempt:
            yield from offer_attempt(table, state, seat, other_seats)
        if state.solved or not state.seats_with_attempt:
            return False
    return True


def offer_attempt(table: Table, state: GameState, seat: str, other_seats: tuple[str, ...]) -> Play[None]:
    question, label = "Use your one attempt now? Name the Murderer, or pass.", "Deciding whether to solve"
    suspect = yield from table.ask_seat(seat, "accuse", question, Choice((PASS, *other_seats)), label)
    if suspect == PASS:
        return
    options = get_solution_moves(state.cards[suspect])
    move = yield from table.ask_seat(seat, "solve", f"Name {suspect}'s Means and Clue.", Choice(tuple(options)), label)
    state.seats_with_attempt.remove(seat)
    state.solved = options[move] == state.solution
    table.emit(events.Attempted(seat, suspect, *options[move], state.solved), audience=EVERYONE)


def run_witness_guess(table: Table, state: GameState, round_number: int) -> Play[bool]:
    """Ask the Murderer to name the Witness, and return whether the guess is correct."""
    label = "The culprits are looking for the Witness"
    table.emit(Revealed(state.murderer, MURDERER.name, CULPRITS), audience=EVERYONE)
    table.emit(Phase(round_number, "The hunt for the Witness", night=True), audience=EVERYONE)
    yield from table.talk_privately(
        table.get_seats_on_side(CULPRITS), CULPRITS, "Who is the Witness? Only the culprits hear you.", label
    )
    target_field = Choice(tuple(seat for seat in state.cards if seat != state.murderer))
    target = yield from table.ask_seat(state.murderer, "silence", "Name the Witness.", target_field, label)
    hit = table.roles[target] == WITNESS
    table.emit(events.WitnessNamed(state.murderer, target, hit), audience=EVERYONE)
    return hit
