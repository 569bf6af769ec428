"""One Night Werewolf's rules text for prompts and instructions for players."""

from parlour_games.engine import Options
from parlour_games.engine.game import format_role_lines
from parlour_games.one_night.roles import MINION, TANNER, WAKE_ORDER, get_roles

HOW_TO_PLAY = (
    "Everyone gets a secret card, and three more lie in the centre. There is one night and one vote.",
    "In the night some roles look at cards and others swap them. Nobody is told of being swapped.",
    "You play for the card that you end up with. Talk, compare stories and work out where the cards went.",
    "All vote at once, and whoever has the most votes dies. The village wins if a Werewolf is among the dead.",
)


def build_rules_text(player_count: int, options: Options) -> str:
    roles, round_count = get_roles(player_count, options), options["discussion_rounds"]
    lines = [
        f"One Night Werewolf, for {player_count} players. Each has one card, and three more lie in the centre.",
        "Each card's holder is told:",
        *format_role_lines(roles),
        f"There is one night. Roles act in this order: {', '.join(role.name for role in WAKE_ORDER if role in roles)}.",
        f"A lone Werewolf {'may' if options['lone_wolf_peek'] else 'may not'} look at one centre card.",
        "The card you are dealt decides how you act, and the card you end up with decides your team. "
        "Nobody is told of being swapped.",
        f"Everyone speaks {'once' if round_count == 1 else f'{round_count} times'}, and may lie. "
        "Then all vote at once for another player. Those with the most votes die, unless nobody has more than one.",
        "The village wins if a Werewolf dies, and otherwise the wolves do. "
        "If no player is a Werewolf, the village wins only if nobody dies.",
    ]
    if MINION in roles:
        lines.append(
            "The Minion wins with the Werewolves, even if dead. If no player is a Werewolf, the Minion wins if another "
            f"player dies; if only the Minion dies, the winner is {options['lone_minion_death']}."
        )
    if TANNER in roles:
        lines.append("If the Tanner dies he wins and the wolves lose; the village wins too only if a Werewolf dies.")
    return "\n".join(lines)
