"""Werewolf's rules: the main loop, the day phase and the win conditions."""

from parlour_games.engine import EVERYONE, Ask, Choice, Ended, Learned, Phase, Play, Privacy, Said, Step, Table, Voted
from parlour_games.engine.board import SidesOnlyBoard
from parlour_games.engine.table import SPEECH_FIELD
from parlour_games.werewolf.discussion import build_ballot_field, choose_speaking_order, run_discussion
from parlour_games.werewolf.events import Dawned, LastWords, Shot
from parlour_games.werewolf.night import run_night
from parlour_games.werewolf.roles import GOOD, HUNTER, SPECIAL_ROLES, VILLAGER, WEREWOLF, WOLVES
from parlour_games.werewolf.state import DEAD, EXILED, NO_ONE, SHOT, GameState

EXILE = "Exile"


def play_game(table: Table) -> Play[Ended]:
    """Play one game of Werewolf and return its result."""
    table.deal()
    state, pack = GameState(table), table.get_seats_on_side(WOLVES)
    for wolf in pack if len(pack) > 1 else ():
        table.emit(
            Learned(wolf, tuple([other for other in pack if other != wolf]), "in the pack", WOLVES), audience=(wolf,)
        )
    seat_order = table.get_seats_from(table.choose_first_player())
    for day_number in range(1, table.options["max_days"] + 1):
        table.emit(Phase(day_number, f"Night {day_number}", night=True), audience=EVERYONE)
        dead, poisoned = yield from run_night(state, day_number)
        table.emit(Phase(day_number, f"Day {day_number}"), audience=EVERYONE)
        yield from run_dawn(state, day_number, dead, poisoned)
        if ended := determine_outcome(state):
            return ended
        speakers = tuple([seat for seat in seat_order if seat in state.living])
        yield from run_day(state, (yield from choose_speaking_order(state, speakers)))
        if not has_ended_at_once(state):
            yield from table.probe(day_number, state.living, SidesOnlyBoard)
        if ended := determine_outcome(state):
            return ended
        seat_order = (*speakers[1:], speakers[0])
    return table.result("draw", "the last day passed with both sides standing")


def run_dawn(state: GameState, day_number: int, dead: tuple[str, ...], poisoned: str) -> Play[None]:
    state.table.emit(Dawned(dead), audience=EVERYONE)
    for seat in dead:
        state.remove_player(seat, DEAD)
    if dead and not has_ended_at_once(state):
        yield from run_last_words(state, dead, is_granted=day_number == 1)
        can_shoot_poisoned = state.table.options["poisoned_hunter_shoots"]
        yield from run_hunter_shot(state, [seat for seat in dead if seat != poisoned or can_shoot_poisoned])


def run_day(state: GameState, order: tuple[str, ...]) -> Play[None]:
    table = state.table
    if (yield from run_discussion(state, 0, order, state.living)):
        return
    most_voted = yield from run_vote(state, state.living, state.living)
    if len(most_voted) > 1 and table.options["tie"] == "revote":
        if (yield from run_discussion(state, 1, order, most_voted)):
            return
        most_voted = yield from run_vote(
            state, tuple([seat for seat in state.living if seat not in most_voted]), most_voted
        )
    elif len(most_voted) > 1 and table.options["tie"] == "random":
        most_voted = (table.rng("tie").choice(most_voted),)
    if len(most_voted) == 1:
        state.remove_player(most_voted[0], EXILED)
        if not has_ended_at_once(state):
            yield from run_last_words(state, most_voted, is_granted=True)
            yield from run_hunter_shot(state, list(most_voted))


def run_vote(state: GameState, voters: tuple[str, ...], candidates: tuple[str, ...]) -> Play[tuple[str, ...]]:
    """Run an exile vote, and return the candidates with the most votes."""
    allows_self_vote, question = state.table.options["self_vote"], "Whom do you vote to exile?"
    asks = [
        Ask(seat, "vote", question, build_ballot_field("" if allows_self_vote else seat, candidates)) for seat in voters
    ]
    ballots = (yield Step.of(asks, "Voting on an exile")) if asks else {}
    most_voted = state.get_most_voted(ballots.values())
    result = "a tie" if len(most_voted) > 1 else most_voted[0] if most_voted else NO_ONE
    state.table.emit(Voted(EXILE, tuple(ballots.items()), result), audience=EVERYONE)
    return most_voted


def run_last_words(state: GameState, seats: tuple[str, ...], is_granted: bool) -> Play[None]:
    """Ask `seats` for last words if the rules grant them. In an imported day, ask those whose words are logged."""
    table = state.table
    speakers = seats if is_granted and table.options["last_words"] else ()
    if state.script.day:
        speakers = tuple([seat for seat in state.script.day.last_words if seat in seats])
    for seat in speakers:
        table.emit(LastWords(seat), audience=EVERYONE)
        words = yield from table.ask_seat(
            seat, "last_words", "You are out. Say your last words.", SPEECH_FIELD, "Last words"
        )
        table.emit(Said(seat, words), audience=EVERYONE)


def run_hunter_shot(state: GameState, eligible_seats: list[str]) -> Play[None]:
    """Let the Hunter shoot if he is in `eligible_seats`. Until he has shot, the step follows every death, so that
    its presence does not reveal a role."""
    table = state.table
    if state.hunter_has_shot or not table.holding(HUNTER):
        return
    hunters = [seat for seat in eligible_seats if table.roles[seat] == HUNTER]
    asks = [Ask(seat, "shoot", "Whom do you take with you?", Choice((*state.living, NO_ONE))) for seat in hunters]
    shots = yield Step.of(asks, "If the Hunter fell, he may shoot", Privacy.SECRET)
    for hunter, target in shots.items():
        if target != NO_ONE:
            state.hunter_has_shot = True
            if not table.options["reveal_on_death"]:
                state.reveal_role(hunter)
            table.emit(Shot(hunter, target), audience=EVERYONE)
            state.remove_player(target, SHOT)
            yield from run_last_words(state, (target,), is_granted=False)


def has_ended_at_once(state: GameState) -> bool:
    """Return whether the latest deaths end the game before any last words, shot or probe."""
    return state.table.options["win_check"] != "after_shot" and determine_outcome(state) is not None


def determine_outcome(state: GameState) -> Ended | None:
    """Return the result if a side has won, otherwise None."""
    table, reason = state.table, find_wolves_win_reason(state)
    if not state.get_living_holders(WEREWOLF) and not (reason and table.options["win_check"] == "wolves_first"):
        return table.result(GOOD, "no wolf is left")
    return table.result(WOLVES, reason) if reason else None


def find_wolves_win_reason(state: GameState) -> str:
    """Return how the wolves meet their win condition, or "" if they do not."""
    table, win_rule = state.table, state.table.options["win"]
    wolf_count = len(state.get_living_holders(WEREWOLF))
    good_count = len(state.living) - wolf_count
    if not good_count:
        return "no good player is left"
    if win_rule == "parity" and wolf_count >= good_count:
        return "the village can no longer outvote the wolves"
    if win_rule == "side" and table.holding(VILLAGER) and not state.get_living_holders(VILLAGER):
        return "all the Villagers are dead"
    if win_rule == "side" and table.holding(*SPECIAL_ROLES) and not state.get_living_holders(*SPECIAL_ROLES):
        return "all the players with a power are dead"
    return ""
