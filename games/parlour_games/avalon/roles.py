"""Avalon's sides, roles and role lists per player count."""

from parlour_games.engine import InvalidInputError, Options, Role
from parlour_games.engine.game import parse_role_list

GOOD, EVIL = "good", "evil"

MERLIN = Role("Merlin", GOOD, "You see the evil players, all but Mordred. Guide your side, but do not be found out.")
PERCIVAL = Role("Percival", GOOD, "You see Merlin and Morgana, but not which is which.")
SERVANT = Role("Servant", GOOD, "You know only that you are good. Read the votes and keep evil off the missions.")
ASSASSIN = Role("Assassin", EVIL, "Make missions fail. If three succeed, you can still win by naming Merlin.")
MORGANA = Role("Morgana", EVIL, "Make missions fail. To Percival you look like Merlin.")
MORDRED = Role("Mordred", EVIL, "Make missions fail. Merlin cannot see you.")
MINION = Role("Minion", EVIL, "Get on the missions and make them fail, without giving yourself away.")
OBERON = Role("Oberon", EVIL, "Make missions fail, alone: you do not see the other evil players, nor they you.")

ROLES = {role.name.lower(): role for role in (MERLIN, PERCIVAL, SERVANT, ASSASSIN, MORGANA, MORDRED, MINION, OBERON)}
EVIL_COUNT = {5: 2, 6: 2, 7: 3, 8: 3, 9: 3, 10: 4}
DEFAULT_ROLES = {
    5: (MERLIN, SERVANT, SERVANT, ASSASSIN, MINION),
    6: (MERLIN, PERCIVAL, SERVANT, SERVANT, MORDRED, MORGANA),
    7: (MERLIN, PERCIVAL, SERVANT, SERVANT, MORGANA, MORDRED, OBERON),
    8: (MERLIN, PERCIVAL, *[SERVANT] * 3, ASSASSIN, MORGANA, MORDRED),
    9: (MERLIN, PERCIVAL, *[SERVANT] * 4, ASSASSIN, MORGANA, MORDRED),
    10: (MERLIN, PERCIVAL, *[SERVANT] * 4, ASSASSIN, MORGANA, MORDRED, OBERON),
}


def get_roles(player_count: int, options: Options) -> tuple[Role, ...]:
    """Return one role per player. Raise `InvalidInputError` if the `roles` option is not a legal list."""
    if options["roles"] == "table":
        return DEFAULT_ROLES[player_count]
    roles = parse_role_list(options["roles"], ROLES, "Avalon")
    evil_count = EVIL_COUNT[player_count]
    if len(roles) != player_count or sum(role.side == EVIL for role in roles) != evil_count:
        raise InvalidInputError(
            f"{player_count} players need {player_count - evil_count} good roles and {evil_count} evil ones."
        )
    for role in roles:
        if role not in (SERVANT, MINION) and roles.count(role) > 1:
            raise InvalidInputError(f"There can be only one {role.name}.")
    return roles


def get_assassin_role(roles: tuple[Role, ...]) -> Role:
    """Return the role that names Merlin: the Assassin if present, otherwise the first evil role in `roles`."""
    return ASSASSIN if ASSASSIN in roles else next(role for role in roles if role.side == EVIL)
