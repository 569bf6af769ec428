"""Secret Hitler's rules text for prompts and instructions for players."""

from collections import Counter

from parlour_games.engine import Options
from parlour_games.engine.game import format_role_lines
from parlour_games.secret_hitler import roles
from parlour_games.secret_hitler.events import format_policy_counts
from parlour_games.secret_hitler.roles import EXECUTE, INVESTIGATE, PEEK, SPECIAL

HOW_TO_PLAY = (
    "Most players are liberals, who know nobody. The fascists know each other, and which of them is Hitler.",
    "Players take turns to stand for President and to name a Chancellor. Everyone talks, then votes on the pair.",
    "An elected President draws three policies and passes on two, and the Chancellor enacts one. Each then says what "
    "they held, and may lie. Most of the deck is fascist, so honest players get bad hands too.",
    "Fascist policies give the President powers: to peek, investigate, pick the next candidate or execute.",
    "Liberals win with five policies, or by executing Hitler. Fascists win with six, or by electing Hitler Chancellor "
    "once three are down.",
)

POWERS = {
    PEEK: "secretly sees the top three policies",
    INVESTIGATE: "secretly learns the party of a player who has not been investigated (Hitler shows as fascist)",
    SPECIAL: "picks the next candidate, after whom the rotation goes on from where it was",
    EXECUTE: "executes another player, whose role stays hidden unless it is Hitler",
}
TOP_DECK_TEXT = {
    "allowed": "",
    "never": " But if a rejected government brings it to 3, the fascists win instead.",
    "not_twice": " But if rejected governments bring it to 3 twice with none elected between, the fascists win.",
}


def build_rules_text(player_count: int, options: Options) -> str:
    track = roles.get_initial_track(options)
    enacted, deck = (
        list(Counter(cards).elements()) for cards in (track, roles.count_unplayed_policies(options, track))
    )
    round_count = options["discussion_rounds"]
    knowledge_verb = "knows" if roles.does_hitler_know_fascists(player_count, options) else "does not know"
    lines = [
        f"Secret Hitler, for {player_count} players. "
        "The liberals win with 5 liberal policies, or when Hitler is executed. "
        "The fascists win with 6 fascist policies, or when Hitler is elected Chancellor with "
        f"{options['hitler_zone']} or more of them down.",
        f"The Fascists know each other and Hitler. Hitler {knowledge_verb} them. Each role is told:",
        *format_role_lines(roles.get_roles(player_count, options)),
        f"The deck starts with {format_policy_counts(deck)} policies"
        + (f", and the board with {format_policy_counts(enacted)}" if enacted else "")
        + ". When under 3 cards are left, the discards are shuffled back in.",
        "Living players stand for President in seat order, and nominate a Chancellor. The last elected Chancellor "
        "cannot be nominated, nor, with more than 5 alive, the last elected President.",
        f"Everyone has {round_count} turn{'s' * (round_count > 1)} to speak before each vote."
        if round_count
        else "There is no discussion.",
        "All vote at once. A government needs more than half of the votes; if it fails, the election tracker rises.",
        "The elected President draws 3 policies and secretly discards 1. The Chancellor enacts 1 of the other 2.",
        "When the tracker reaches 3, the top card is enacted, grants no power, and clears the term limits."
        f"{TOP_DECK_TEXT[options['top_deck']]} Only an enacted policy resets the tracker.",
        *(
            f"On enacting fascist policy {number}, the President {POWERS[power]}."
            for number, power in enumerate(roles.get_powers(player_count, options), 1)
            if power in POWERS and number > options["fascist_start"]
        ),
        f"With {options['veto_zone']} or more fascist policies down, the Chancellor may propose a veto. If the "
        "President accepts, both cards are discarded and the tracker rises; if not, the Chancellor must enact one.",
    ]
    if options["claims"]:
        lines.append(
            "After seeing policies or a party, a player may claim in public what they saw. Claims may be lies."
        )
    return "\n".join(lines)
