"""Avalon's rules text for prompts and instructions for players."""

from parlour_games.avalon.roles import MERLIN, get_assassin_role, get_roles
from parlour_games.avalon.rules import TEAM_SIZES, get_fails_needed
from parlour_games.engine import Options
from parlour_games.engine.game import format_role_lines

HOW_TO_PLAY = (
    "Everyone is secretly good or evil. Evil players know each other, and Merlin, who is good, knows them.",
    "A leader proposes a team for a mission. Everyone talks, then votes. Five rejections in a row win for evil.",
    "The team plays cards in secret. Good must play success; evil may play fail. One fail usually sinks the mission.",
    "Three failed missions win for evil. After three successes, evil has one guess at Merlin: if it misses, good wins.",
)

DISCUSSION = {
    "per_proposal": "Everyone speaks after each proposal, starting with the leader.",
    "per_mission": "Everyone speaks in seat order before each mission's first proposal.",
    "none": "There is no discussion.",
    "free": "Players speak before and after a proposal, and the leader may change the team before the vote.",
}
FIFTH_PROPOSAL_TEXT = {
    "vote": "If five proposals for one mission are rejected, evil wins.",
    "auto_approve": "The fifth proposal for a mission goes ahead without a vote.",
    "fail_mission": "If five proposals for one mission are rejected, that mission fails.",
}


def build_rules_text(player_count: int, options: Options) -> str:
    roles = get_roles(player_count, options)
    lines = [
        f"Avalon, for {player_count} players. Good wins when three missions succeed, and evil when three fail.",
        "The evil players know each other, unless a role says otherwise. Each role is told:",
        *format_role_lines(roles),
        f"The five missions take teams of {', '.join(map(str, TEAM_SIZES[player_count]))} players.",
        "The leader proposes a team, and the lead then passes to the next seat.",
        DISCUSSION[options["discussion"]],
        "All vote at once. A team needs more than half of the votes.",
        FIFTH_PROPOSAL_TEXT[options["fifth_proposal"]],
        "Team members play a card in secret: good must play success, evil may play fail. Only the count is shown.",
        "One fail card fails a mission"
        + (", but mission 4 needs two." if get_fails_needed(player_count, options, 4) > 1 else "."),
    ]
    if MERLIN in roles:
        lines.append(
            f"After three successes evil confers, and its {get_assassin_role(roles).name} names one player. "
            "If that is Merlin, evil wins instead."
        )
    return "\n".join(lines)
