"""Deception's sides, roles and role lists per player count."""

from parlour_games.engine import Options, Role

INVESTIGATORS, CULPRITS = "investigators", "culprits"

SCIENTIST = Role("Scientist", INVESTIGATORS, "You know the solution but cannot speak. Point to it with your markers.")
INVESTIGATOR = Role("Investigator", INVESTIGATORS, "Match the markers to one player's cards. You have one attempt.")
WITNESS = Role(
    "Witness", INVESTIGATORS, "You see both culprits, but not which is which. Help, without being found out by them."
)
MURDERER = Role("Murderer", CULPRITS, "Pick one of your Means and one of your Clues, then steer suspicion elsewhere.")
ACCOMPLICE = Role("Accomplice", CULPRITS, "You know the Murderer and the solution. Lead the others away from it.")


def get_roles(player_count: int, options: Options) -> tuple[Role, ...]:
    roles = [SCIENTIST, MURDERER]
    if player_count >= 6 and options["accomplice"]:
        roles += [ACCOMPLICE, WITNESS] if options["witness"] else [ACCOMPLICE]
    return (*roles, *[INVESTIGATOR] * (player_count - len(roles)))
