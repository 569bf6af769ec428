"""One Night Werewolf's sides, roles, wake order and default deck."""

from parlour_games.engine import InvalidInputError, Options, Role
from parlour_games.engine.game import parse_role_list

VILLAGE, WOLVES, TANNER_SIDE = "village", "wolves", "tanner"
# Player names cannot contain "#", so these never collide with a seat.
CENTRE = ("centre #1", "centre #2", "centre #3")

WEREWOLF = Role("Werewolf", WOLVES, "You see the other Werewolf. Your team wins if no Werewolf dies.")
MINION = Role("Minion", WOLVES, "You see the Werewolves; they do not see you. Keep the votes off them, at any cost.")
MASON = Role("Mason", VILLAGE, "You see the other Mason, or learn that the card is in the centre.")
SEER = Role("Seer", VILLAGE, "You may look at one other player's card, or at two centre cards.")
ROBBER = Role("Robber", VILLAGE, "You may swap cards with another player and look at your new card.")
TROUBLEMAKER = Role("Troublemaker", VILLAGE, "You may swap two other players' cards, without looking at them.")
DRUNK = Role("Drunk", VILLAGE, "You must swap your card with a centre card, without looking at it.")
INSOMNIAC = Role("Insomniac", VILLAGE, "At the end of the night you look at your card again.")
VILLAGER = Role("Villager", VILLAGE, "You sleep through the night. Work out where the Werewolf cards went.")
HUNTER = Role("Hunter", VILLAGE, "If you die, so does the player you voted for.")
TANNER = Role("Tanner", TANNER_SIDE, "You are on no team, and win only if you die.")

WAKE_ORDER = (WEREWOLF, MINION, MASON, SEER, ROBBER, TROUBLEMAKER, DRUNK, INSOMNIAC)
ROLES = {role.name.lower(): role for role in (*WAKE_ORDER, VILLAGER, HUNTER, TANNER)}
DECK = (WEREWOLF, WEREWOLF, SEER, ROBBER, TROUBLEMAKER, *[VILLAGER] * 3, MINION, INSOMNIAC, DRUNK, HUNTER, TANNER)
"""The default deck. A game uses the first `player_count + 3` cards."""


def get_roles(player_count: int, options: Options) -> tuple[Role, ...]:
    """Return the cards for the players and the centre. Raise `InvalidInputError` if the `roles` option is illegal."""
    card_count = player_count + len(CENTRE)
    if options["roles"] == "table":
        return DECK[:card_count]
    roles = parse_role_list(options["roles"], ROLES, "One Night Werewolf")
    if len(roles) != card_count:
        raise InvalidInputError(
            f"{player_count} players need {card_count} cards, three of them for the centre; got {len(roles)}."
        )
    if roles.count(WEREWOLF) not in (1, 2):
        raise InvalidInputError("There must be one or two Werewolves.")
    if roles.count(MASON) not in (0, 2):
        raise InvalidInputError("Masons come as a pair.")
    if INSOMNIAC in roles and ROBBER not in roles and TROUBLEMAKER not in roles:
        raise InvalidInputError("The Insomniac needs a Robber or a Troublemaker.")
    for role in roles:
        if role not in (WEREWOLF, MASON, VILLAGER) and roles.count(role) > 1:
            raise InvalidInputError(f"There can be only one {role.name}.")
    return roles
