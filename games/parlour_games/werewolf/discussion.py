"""Werewolf's discussion rules: the speaking order, the speeches, and a wolf's self-destruction."""

from functools import lru_cache

from parlour_games.engine import EVERYONE, Ask, Choice, Play, Privacy, Step
from parlour_games.werewolf.events import OrderSet, SelfDestructed
from parlour_games.werewolf.night import PASS
from parlour_games.werewolf.roles import WEREWOLF
from parlour_games.werewolf.state import ABSTAIN, OUT, GameState

SELF_DESTRUCT = "self-destruct"
DIRECTIONS = {"clockwise": 1, "anticlockwise": -1}
QUESTIONS = ("Who should be exiled? Speak to the village.", "You are tied. Speak again.")
"""The question of a day's first discussion, and of the one after a tie."""


@lru_cache(maxsize=4096)
def build_ballot_field(excluded_seat: str, candidates: tuple[str, ...]) -> Choice:
    return Choice((*[seat for seat in candidates if seat != excluded_seat], ABSTAIN))


def build_speaking_order(seats: tuple[str, ...], first_speaker: str, direction: int) -> tuple[str, ...]:
    """Return `seats` starting at `first_speaker`, clockwise if `direction` is 1 and anticlockwise if it is -1."""
    start = seats.index(first_speaker)
    return tuple([seats[(start + direction * offset) % len(seats)] for offset in range(len(seats))])


def choose_speaking_order(state: GameState, rotating_order: tuple[str, ...]) -> Play[tuple[str, ...]]:
    """Return the living players in the day's speaking order, by the option `speaking_order`."""
    table, rule = state.table, state.table.options["speaking_order"]
    if rule == "random":
        first_speaker, direction = table.rng("order").choice(state.living), table.rng("order").choice([*DIRECTIONS])
    elif rule == "chosen" and not state.script.day:
        chooser, label = rotating_order[0], "Choosing the speaking order"
        first_speaker = yield from table.ask_seat(chooser, "opener", "Who speaks first?", Choice(state.living), label)
        question = f"In which direction do the speeches go from {first_speaker}?"
        direction = yield from table.ask_seat(chooser, "direction", question, Choice(tuple(DIRECTIONS)), label)
    else:
        return rotating_order
    return build_speaking_order(state.living, first_speaker, DIRECTIONS[direction])


def run_discussion(state: GameState, index: int, order: tuple[str, ...], candidates: tuple[str, ...]) -> Play[bool]:
    """Let `candidates` speak, in the day's `order`. `index` is 0 for the day's first discussion, and 1 after a tie.

    Return whether a wolf self-destructed, which ends the day.
    """
    table, rule = state.table, state.table.options["self_destruct"]
    order = tuple([seat for seat in order if seat in candidates])
    speakers = order * (1 if index else table.options["discussion_rounds"])
    if logged := state.script.start_discussion(index, candidates):
        order, speakers, rule = tuple(logged.order), tuple(logged.speakers), "never"
    if order:
        table.emit(OrderSet(order), audience=EVERYONE)
    wolf = logged.self_destructor if logged else ""
    for count, seat in enumerate(speakers, 1):
        yield from table.talk((seat,), QUESTIONS[index], build_ballot_field(seat, candidates))
        may_self_destruct = rule == "any_time" or (rule == "before_vote" and count == len(speakers))
        if may_self_destruct and (wolf := (yield from ask_for_self_destruction(state))):
            break
    if wolf:
        table.emit(SelfDestructed(Choice(state.get_living_holders(WEREWOLF)).parse_value(wolf)), audience=EVERYONE)
        state.remove_player(wolf, OUT, is_revealed=True)
    return bool(wolf)


def ask_for_self_destruction(state: GameState) -> Play[str]:
    """Ask the living wolves in secret. Return a random one of those who choose to self-destruct, or ""."""
    question = "Do you self-destruct? You would leave the game as a wolf, and the day would end without a vote."
    wolves, field = state.get_living_holders(WEREWOLF), Choice((PASS, SELF_DESTRUCT))
    asks = (Ask(wolf, "self_destruct", question, field) for wolf in wolves)
    moves = yield Step.of(asks, "A wolf may self-destruct", Privacy.SECRET)
    volunteers = [wolf for wolf in wolves if moves[wolf] == SELF_DESTRUCT]
    return state.table.rng("self_destruct").choice(volunteers) if volunteers else ""
