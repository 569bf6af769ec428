"""Deception's rules text for prompts and instructions for players."""

from parlour_games.deception.roles import WITNESS, get_roles
from parlour_games.engine import Options
from parlour_games.engine.game import format_role_lines

HOW_TO_PLAY = (
    "All but the Scientist have Means and Clue cards face up. The Murderer secretly picks two of theirs: one of each.",
    "The Scientist knows that pair but cannot speak, and points to it with markers on six tiles. In rounds 2 and 3 one "
    "tile is replaced.",
    "The others talk. After you speak you may use your one attempt: name another player's Means and Clue. Both must "
    "be right, and a miss gets only a no.",
    "One right attempt wins for the investigators, unless there is a Witness and the Murderer then finds them. If "
    "nobody is right by the end of round 3, the culprits win.",
)


def build_rules_text(player_count: int, options: Options) -> str:
    roles = get_roles(player_count, options)
    cards_per_kind = options["cards_per_kind"]
    round_count = options["discussion_rounds"]
    lines = [
        f"Deception, a murder mystery for {player_count} players. Each role is told:",
        *format_role_lines(roles),
        f"Everyone knows who the Scientist is. "
        f"Each other player has {cards_per_kind} Means and {cards_per_kind} Clue cards face up.",
        "The Murderer secretly picks one Means and one Clue of their own: the solution. The Scientist and the "
        "culprits know it.",
        "The Scientist never speaks. In round 1 they mark one of six choices on each of six tiles, to hint at the two "
        "cards. In rounds 2 and 3 they replace one tile, not the cause of death or the location, and mark the new one.",
        "After the markers, "
        + (
            f"the others each have {round_count} turn{'s' * (round_count > 1)} to discuss, and then "
            if round_count
            else ""
        )
        + "each player presents a case, clockwise from the Scientist.",
        "Everyone but the Scientist has one attempt per game, to use after any turn of their own: name another "
        "player, one of their Means and one of their Clues. Both cards must be right. A miss gets only a no.",
        "A right attempt, by anyone, wins for the investigators. The culprits win when every attempt has missed, or "
        "when the presentations of round 3 end.",
    ]
    if WITNESS in roles:
        lines.append(
            "After a right attempt the culprits confer, and the Murderer names one player. If that is the Witness, "
            "the culprits win instead."
        )
    return "\n".join(lines)
