"""Werewolf's sides, roles and role lists per player count."""

from parlour_games.engine import InvalidInputError, Options, Role
from parlour_games.engine.game import parse_role_list

GOOD, WOLVES = "good", "wolves"

WEREWOLF = Role("Werewolf", WOLVES, "Each night you and your pack choose a victim. By day, pass for a good player.")
VILLAGER = Role("Villager", GOOD, "You have no power but your voice and your vote. Find the wolves and exile them.")
SEER = Role("Seer", GOOD, "Each night you learn whether one player is a wolf. A wolf may claim to be you.")
WITCH = Role("Witch", GOOD, "You have one antidote, to save the wolves' victim, and one poison, to kill any player.")
HUNTER = Role("Hunter", GOOD, "If the wolves kill you or the village exiles you, you may shoot one player.")
GUARD = Role("Guard", GOOD, "Each night you may shield one player from the wolves, but not the same one twice running.")

SPECIAL_ROLES = (SEER, WITCH, HUNTER, GUARD)
ROLES = {role.name.lower(): role for role in (WEREWOLF, VILLAGER, *SPECIAL_ROLES)}
DEFAULT_ROLES = {
    5: (WEREWOLF, SEER, *[VILLAGER] * 3),
    6: (*[WEREWOLF] * 2, SEER, WITCH, *[VILLAGER] * 2),
    7: (*[WEREWOLF] * 2, SEER, WITCH, *[VILLAGER] * 3),
    8: (*[WEREWOLF] * 2, SEER, WITCH, *[VILLAGER] * 4),
    9: (*[WEREWOLF] * 3, SEER, WITCH, HUNTER, *[VILLAGER] * 3),
    10: (*[WEREWOLF] * 3, SEER, WITCH, HUNTER, *[VILLAGER] * 4),
    11: (*[WEREWOLF] * 3, SEER, WITCH, HUNTER, *[VILLAGER] * 5),
    12: (*[WEREWOLF] * 4, SEER, WITCH, HUNTER, *[VILLAGER] * 5),
}


def get_roles(player_count: int, options: Options) -> tuple[Role, ...]:
    """Return one role per player. Raise `InvalidInputError` if the options `roles` and `guard` are not legal."""
    roles = DEFAULT_ROLES[player_count] if options["roles"] == "table" else parse_roles(player_count, options["roles"])
    if not options["guard"] or GUARD in roles:
        return roles
    if VILLAGER not in roles:
        raise InvalidInputError("The option guard replaces a Villager, but the option roles has none.")
    index = len(roles) - 1 - roles[::-1].index(VILLAGER)
    return (*roles[:index], GUARD, *roles[index + 1 :])


def parse_roles(player_count: int, text: str) -> tuple[Role, ...]:
    roles, max_wolf_count = parse_role_list(text, ROLES, "Werewolf"), (player_count - 1) // 2
    if len(roles) != player_count:
        raise InvalidInputError(f"{player_count} players need {player_count} roles; the option roles has {len(roles)}.")
    if not 1 <= roles.count(WEREWOLF) <= max_wolf_count:
        raise InvalidInputError(f"{player_count} players need 1 to {max_wolf_count} of the role werewolf.")
    for role in SPECIAL_ROLES:
        if roles.count(role) > 1:
            raise InvalidInputError(f"There can be only one {role.name}.")
    return roles
