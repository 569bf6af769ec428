"""Werewolf's rules text for prompts and instructions for players."""

from parlour_games.engine import Options
from parlour_games.engine.game import format_role_lines
from parlour_games.werewolf.roles import GUARD, HUNTER, WEREWOLF, WITCH, get_roles

HOW_TO_PLAY = (
    "Up to a third of the village are secretly wolves, who know each other. Each night they choose a victim.",
    "The Seer checks one player a night. Larger games add a Witch, who saves and poisons, and a Hunter, who shoots.",
    "Each day everyone speaks, then votes to exile one player. Anyone may claim any role, and wolves will.",
    "Good wins when no wolf is left. The wolves win once they are as many as the rest.",
)

WIN_CONDITION_TEXT = {
    "parity": "they are at least as many as the other living players",
    "side": "all the Villagers are dead, or all the other good roles are",
    "all": "no good player is left",
}
SELF_SAVE_TEXT = {
    "never": "She cannot save herself.",
    "first_night": "She can save herself only on the first night.",
    "always": "She can save herself.",
}
TIE_TEXT = {
    "revote": "After a tie the tied players speak again and the rest vote between them; a second tie exiles nobody.",
    "none": "A tie exiles nobody.",
    "random": "A tie is broken at random.",
}
WIN_CHECK_TEXT = {
    "after_shot": "",
    "at_once": "A deciding death ends the game at once, before any last words or shot.",
    "wolves_first": "A deciding death ends the game at once. If both sides then meet their goal, the wolves win.",
}
SPEAKING_ORDER_TEXT = {
    "rotating": "",
    "random": "The first speaker and the direction of the speeches are drawn each day.",
    "chosen": "Each day one player, in rotation, chooses the first speaker and the direction of the speeches.",
}
SELF_DESTRUCT_EFFECT = "a wolf may self-destruct: it is shown and leaves the game, and the day ends without a vote."
SELF_DESTRUCT_TEXT = {
    "never": "",
    "before_vote": f"Before each vote, {SELF_DESTRUCT_EFFECT}",
    "any_time": f"After any speech, {SELF_DESTRUCT_EFFECT}",
}


def build_rules_text(player_count: int, options: Options) -> str:
    roles, round_count = get_roles(player_count, options), options["discussion_rounds"]
    lines = [
        f"Werewolf, for {player_count} players. Good wins when no wolf is left. "
        f"The wolves win when {WIN_CONDITION_TEXT[options['win']]}.",
        f"The dead win with their side. After day {options['max_days']} the game is a draw. Each role is told:",
        *format_role_lines(roles),
        "Night comes first. The wolves know each other, confer and vote on a victim."
        if roles.count(WEREWOLF) > 1
        else "Night comes first. The only wolf chooses a victim.",
        "The wolves may also attack nobody." if options["no_kill"] else "",
    ]
    if WITCH in roles:
        lines.append(
            "The Witch learns the victim while she has her antidote. Nothing blocks her poison. "
            f"{SELF_SAVE_TEXT[options['witch_self_save']]} "
            f"She {'can' if options['both_potions'] else 'cannot'} use both potions in one night."
        )
    if GUARD in roles and WITCH in roles:
        lines.append(f"A victim who is both shielded and given the antidote {options['guard_plus_antidote']}.")
    if HUNTER in roles and WITCH in roles:
        lines.append(f"A poisoned Hunter {'can still' if options['poisoned_hunter_shoots'] else 'cannot'} shoot.")
    lines += [
        "At dawn the deaths are announced, without their causes. "
        f"The roles of the dead {'are shown' if options['reveal_on_death'] else 'stay hidden'}.",
        f"Everyone speaks {'once' if round_count == 1 else f'{round_count} times'}, and may lie. "
        f"Then all vote at once for {'any player, even themselves' if options['self_vote'] else 'another player'}, "
        "or abstain. The player with the most votes is exiled.",
        TIE_TEXT[options["tie"]],
        SPEAKING_ORDER_TEXT[options["speaking_order"]],
        SELF_DESTRUCT_TEXT[options["self_destruct"]],
        WIN_CHECK_TEXT[options["win_check"]],
    ]
    if options["last_words"]:
        lines.append("Exiles, and those who die on the first night, get last words.")
    return "\n".join(filter(None, lines))
