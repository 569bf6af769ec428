"""Werewolf's night rules. Every night has the same secret steps, regardless of which roles are alive."""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from parlour_games.engine import Ask, Choice, Learned, Play, Privacy, Step, Voted
from parlour_games.werewolf.events import NoVictimShown, PotionUsed, Shielded, VictimShown
from parlour_games.werewolf.roles import GUARD, SEER, WEREWOLF, WITCH, WOLVES
from parlour_games.werewolf.state import NO_ONE, GameState

PASS, ANTIDOTE, POISON = "pass", "antidote", "poison"


class Potions(NamedTuple):
    """The seats that the Witch saves and poisons, each "" for none."""

    saved: str = ""
    poisoned: str = ""

    @property
    def move(self) -> str:
        if self.saved and self.poisoned:
            return f"save {self.saved} & poison {self.poisoned}"
        return f"save {self.saved}" if self.saved else f"poison {self.poisoned}" if self.poisoned else PASS


def run_night(state: GameState, night_number: int) -> Play[tuple[tuple[str, ...], str]]:
    """Run one night. Return the seats that die at dawn, and the poisoned seat or ""."""
    table, pack = state.table, state.get_living_holders(WEREWOLF)
    question = "Whom should the pack kill tonight? Only the wolves hear you."
    state.script.start_night(state.living)
    if len(table.holding(WEREWOLF)) > 1:
        group = pack if len(pack) > 1 and not state.script.day else ()
        yield from table.talk_privately(group, WOLVES, question, "The wolves confer")
    victim = yield from run_night_actions(state, pack)
    saved, poisoned = (yield from run_witch_turn(state, victim, night_number)) if table.holding(WITCH) else Potions()
    protection_count = (victim == state.shielded) + (victim == saved)
    survives = protection_count == 1 or (protection_count == 2 and table.options["guard_plus_antidote"] == "lives")
    dead = [seat for seat in state.living if seat == poisoned or (seat == victim and not survives)]
    return tuple(dead), poisoned


def run_night_actions(state: GameState, pack: tuple[str, ...]) -> Play[str]:
    """Ask the Guard, wolves and Seer in one step, since their choices are independent.

    Return the wolves' victim, or `NO_ONE`. An imported night has the victim, so only a lone wolf is asked for it.
    """
    table, guards, seers = state.table, state.get_living_holders(GUARD), state.get_living_holders(SEER)
    logged = state.script.day
    voters = () if logged and len(pack) > 1 else pack
    victim_field = Choice((*state.living, NO_ONE) if table.options["no_kill"] else state.living)
    asks = [Ask(wolf, "bite", "Vote for tonight's victim.", victim_field) for wolf in voters]
    for guard in guards:
        asks += [Ask(guard, "shield", "Whom do you shield?", Choice((*state.get_other_seats(state.shielded), NO_ONE)))]
    logged_check = logged.check if logged else ""
    for seer in () if logged_check else seers:
        asks += [Ask(seer, "check", "Whom do you check?", Choice(state.get_other_seats(seer)))]
    moves = yield Step.of(asks, "The wolves hunt, and others are awake too", Privacy.SECRET)

    state.shielded = ""
    for guard in guards:
        state.shielded = moves[guard]
        table.emit(Shielded(guard, moves[guard]), audience=(guard,))
    victims = state.get_most_voted(moves[wolf] for wolf in voters)
    if logged and not voters:
        victims = (victim_field.parse_value(logged.victim),)
    victim = victims[0] if len(victims) == 1 else table.rng("bite").choice(victims)
    table.emit(Voted("The pack's victim", tuple([(wolf, moves[wolf]) for wolf in voters]), victim), audience=pack)
    for seer in seers:
        if (target := logged_check or moves[seer]) != NO_ONE:
            side = table.roles[target].side
            table.emit(Learned(seer, (target,), "a wolf" if side == WOLVES else "good", side), audience=(seer,))
    return victim


def run_witch_turn(state: GameState, victim: str, night_number: int) -> Play[Potions]:
    table, label = state.table, "The Witch may use a potion"
    witches = state.get_living_holders(WITCH)
    if not witches or not (state.has_antidote or state.has_poison):
        yield Step((), label, Privacy.SECRET)
        return Potions()
    witch = witches[0]
    if state.has_antidote:
        table.emit(NoVictimShown(witch) if victim == NO_ONE else VictimShown(witch, victim), audience=witches)
    if state.script.day and state.script.day.potions:
        yield Step((), label, Privacy.SECRET)
        potions = Potions(*state.script.day.potions)
    else:
        legal_potions = get_legal_potions(state, witch, victim, night_number)
        moves = yield Step(
            (Ask(witch, "potion", "Do you use a potion?", Choice(tuple(legal_potions))),), label, Privacy.SECRET
        )
        potions = legal_potions[moves[witch]]
    if potions.saved:
        state.has_antidote = False
        table.emit(PotionUsed(witch, ANTIDOTE, potions.saved), audience=witches)
    if potions.poisoned:
        state.has_poison = False
        table.emit(PotionUsed(witch, POISON, potions.poisoned), audience=witches)
    return potions if potions.saved != witch or can_save_self(state, night_number) else potions._replace(saved="")


def can_save_self(state: GameState, night_number: int) -> bool:
    rule = state.table.options["witch_self_save"]
    return rule == "always" or (rule == "first_night" and night_number == 1)


def get_legal_potions(state: GameState, witch: str, victim: str, night_number: int) -> Mapping[str, Potions]:
    options = state.table.options
    is_savable = victim != NO_ONE and (victim != witch or can_save_self(state, night_number))
    savable_seat = victim if state.has_antidote and is_savable else ""
    return build_potion_moves(
        savable_seat, state.get_other_seats(witch) if state.has_poison else (), options["both_potions"]
    )


@lru_cache(maxsize=4096)
def build_potion_moves(savable_seat: str, poison_targets: tuple[str, ...], allow_both: bool) -> Mapping[str, Potions]:
    """Return the legal potion uses, keyed by move string."""
    legal_potions = [Potions()]
    if savable_seat:
        legal_potions += [
            Potions(savable_seat),
            *(Potions(savable_seat, target) for target in poison_targets if allow_both and target != savable_seat),
        ]
    legal_potions += [Potions("", target) for target in poison_targets]
    return {potions.move: potions for potions in legal_potions}
