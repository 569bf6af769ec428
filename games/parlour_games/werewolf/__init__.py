"""Werewolf's `Game` definition: options, events, board, bots and measures."""

from parlour_games.engine import Game, Option
from parlour_games.werewolf import bots, events, measures, roles, rules, text
from parlour_games.werewolf.board import WerewolfBoard
from parlour_games.werewolf.evidence import WerewolfEvidence

WEREWOLF = Game(
    name="werewolf",
    title="Werewolf",
    blurb="Wolves kill by night. By day the village argues, and exiles one of its own.",
    how_to_play=text.HOW_TO_PLAY,
    sizes=range(5, 13),
    default_size=9,
    sides=(roles.GOOD, roles.WOLVES),
    round_name="day",
    hidden=roles.WOLVES,
    cast=roles.get_roles,
    play=rules.play_game,
    rules_text=text.build_rules_text,
    options=(
        Option("roles", "table", "'table' for the usual roles, or one per player: werewolf, villager, seer, ..."),
        Option(
            "win",
            "parity",
            "Wolves win by equal numbers, or by killing one kind or all.",
            tuple(text.WIN_CONDITION_TEXT),
        ),
        Option("guard", False, "A Guard takes the place of one Villager."),
        Option("witch_self_save", "never", "When the Witch may save herself.", tuple(text.SELF_SAVE_TEXT)),
        Option("both_potions", False, "The Witch may use both potions in one night."),
        Option("guard_plus_antidote", "dies", "The fate of a victim who is shielded and saved.", ("dies", "lives")),
        Option("poisoned_hunter_shoots", False, "The Hunter may shoot even when poisoned."),
        Option("tie", "revote", "What follows a tied vote.", tuple(text.TIE_TEXT)),
        Option("last_words", True, "Exiles and the first night's victims speak once more."),
        Option("reveal_on_death", False, "The roles of the dead are shown."),
        Option("max_days", 15, "The game is a draw after this many days.", range(1, 101)),
        Option("discussion_rounds", 1, "How often each player speaks in a day.", range(1, 11)),
        Option("speaking_order", "rotating", "How each day's speaking order is set.", tuple(text.SPEAKING_ORDER_TEXT)),
        Option("self_vote", False, "Players may vote to exile themselves."),
        Option("no_kill", False, "The wolves may attack nobody."),
        Option(
            "self_destruct", "never", "When a wolf may leave the game to end the day.", tuple(text.SELF_DESTRUCT_TEXT)
        ),
        Option("win_check", "after_shot", "Whether a deciding death waits for the Hunter.", tuple(text.WIN_CHECK_TEXT)),
    ),
    events=(
        events.Shielded,
        events.VictimShown,
        events.NoVictimShown,
        events.PotionUsed,
        events.Dawned,
        events.LastWords,
        events.Shot,
        events.SelfDestructed,
        events.OrderSet,
    ),
    board=WerewolfBoard,
    bots={"naive": bots.NaiveBot, "strong": bots.StrongBot},
    goods=measures.compute_intermediate_outcomes,
    get_save=measures.get_save,
    evidence=WerewolfEvidence,
)
