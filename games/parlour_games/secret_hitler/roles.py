"""Secret Hitler's sides, roles, presidential powers and board options."""

from parlour_games.engine import InvalidInputError, Options, Role
from parlour_games.engine.game import split_list_option

LIBERAL, FASCIST = "liberal", "fascist"
"""The names of the sides, the parties and the policy types."""
POLICIES_TO_WIN = {LIBERAL: 5, FASCIST: 6}

LIBERAL_ROLE = Role("Liberal", LIBERAL, "You know only your own party. Enact liberal policies, and find Hitler.")
FASCIST_ROLE = Role(
    "Fascist", FASCIST, "You know your whole side. Enact fascist policies and get Hitler elected, without being caught."
)
HITLER = Role(
    "Hitler", FASCIST, "Pass for a liberal, and be elected Chancellor late on. If you are executed, your side loses."
)

NO_POWER, PEEK, INVESTIGATE, SPECIAL, EXECUTE = POWERS = ("none", "peek", "investigate", "special", "execute")
TRACKS = {
    **dict.fromkeys((5, 6), (NO_POWER, NO_POWER, PEEK, EXECUTE, EXECUTE)),
    **dict.fromkeys((7, 8), (NO_POWER, INVESTIGATE, SPECIAL, EXECUTE, EXECUTE)),
    **dict.fromkeys((9, 10), (INVESTIGATE, INVESTIGATE, SPECIAL, EXECUTE, EXECUTE)),
}


def get_fascist_count(player_count: int, options: Options) -> int:
    """Return the number of Fascists, excluding Hitler."""
    return (player_count - 3) // 2 if options["fascists"] == "table" else int(options["fascists"])


def does_hitler_know_fascists(player_count: int, options: Options) -> bool:
    return player_count <= 6 if options["hitler_knows"] == "table" else options["hitler_knows"] == "true"


def get_powers(player_count: int, options: Options) -> tuple[str, ...]:
    """Return the presidential powers granted by fascist policies 1 to 5."""
    return TRACKS[player_count] if options["powers"] == "table" else split_list_option(options["powers"])


def get_initial_track(options: Options) -> dict[str, int]:
    return {policy: options[f"{policy}_start"] for policy in POLICIES_TO_WIN}


def count_unplayed_policies(options: Options, track: dict[str, int]) -> dict[str, int]:
    """Return the count of each policy type in the deck and the discard pile together."""
    return {policy: options[f"{policy}_cards"] - track[policy] for policy in POLICIES_TO_WIN}


def check_board(player_count: int, options: Options) -> None:
    """Raise `InvalidInputError` if `options` are malformed or could leave the game with no legal move."""
    powers = get_powers(player_count, options)
    if len(powers) != 5 or not set(powers) <= set(POWERS):
        raise InvalidInputError(f"The option powers must be 'table', or a list of five from: {', '.join(POWERS)}.")
    if powers[options["fascist_start"] :].count(EXECUTE) > player_count - 3:
        raise InvalidInputError(
            f"With {player_count} players, the option powers can hold {player_count - 3} executions at most."
        )
    if options["liberal_cards"] + options["fascist_cards"] < 12:
        raise InvalidInputError("The options liberal_cards and fascist_cards must add up to 12 or more.")


def get_roles(player_count: int, options: Options) -> tuple[Role, ...]:
    """Return one role per player. Raise `InvalidInputError` if `options` are illegal for `player_count`."""
    check_board(player_count, options)
    fascist_count = get_fascist_count(player_count, options)
    if fascist_count > player_count - 3:
        raise InvalidInputError(f"With {player_count} players, the option fascists can be {player_count - 3} at most.")
    return (*[LIBERAL_ROLE] * (player_count - fascist_count - 1), *[FASCIST_ROLE] * fascist_count, HITLER)
