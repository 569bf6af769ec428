"""Spyfall's rules text for prompts and instructions for players."""

from parlour_games.engine import Options
from parlour_games.spyfall.cards import LOCATIONS
from parlour_games.spyfall.rules import get_turn_budget

HOW_TO_PLAY = (
    "Everyone is at the same secret location, and knows which. Everyone, that is, but the spy.",
    "Take turns asking one player one question. Show that you know the place, without telling the spy where it is.",
    "After any answer you may accuse someone, once a round. It takes everyone else's vote to convict.",
    "The spy wins by staying hidden, by getting a local convicted, or by stopping the clock and naming the location.",
)

FINAL_VOTE_TEXT = {
    "unanimous": "from the dealer on, each player accuses one more time, until someone is convicted.",
    "plurality": "all vote at once for another player. Whoever has most votes is convicted; a tie convicts nobody.",
}


def build_rules_text(player_count: int, options: Options) -> str:
    job = ", and a private job there" if options["location_roles"] else ""
    lines = [
        f"Spyfall, for {player_count} players. One is the Spy. Each of the others is a Local, and is told the same "
        f"location{job}. The spy is not told it.",
        f"The location is one of: {', '.join(LOCATIONS)}.",
        "The dealer asks another player one question. Whoever answers asks next, but not the player who just asked "
        f"them. There are {get_turn_budget(player_count, options)} questions in a round.",
        "Locals must show that they know the location without giving it away. The spy must blend in, and learn it.",
        "After each answer everyone is asked in private to pass, to accuse (once a round each), or, for the spy, to "
        "guess. The first to act, counting from the player who answered, does so.",
        "An accusation convicts only if all but the accused vote to convict. Otherwise play goes on.",
        "To guess, the spy is revealed and names one location. A guess or a conviction ends the round.",
        f"When the questions have run out, the spy can no longer guess, and {FINAL_VOTE_TEXT[options['final_vote']]}",
        "The spy scores 4 for a right guess or for a local's conviction, and 2 if nobody is convicted. Each local "
        "scores 1 for a wrong guess or for the spy's conviction, and the local whose accusation convicts scores 2.",
        "Most points wins."
        if options["rounds"] == 1
        else f"There are {options['rounds']} rounds, each with a new deal and a new location. Most points in all wins.",
    ]
    return "\n".join(lines)
