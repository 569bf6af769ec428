"""One Night Werewolf's `Game` definition: options, events, board, bots and measures."""

from parlour_games.engine import Game, Option
from parlour_games.one_night import bots, events, measures, roles, rules, text
from parlour_games.one_night.board import OneNightBoard

ONE_NIGHT = Game(
    name="one-night",
    title="One Night Werewolf",
    blurb="One night of swapped cards, then one vote. You may not be who you think you are.",
    how_to_play=text.HOW_TO_PLAY,
    sizes=range(3, 11),
    default_size=6,
    sides=(roles.VILLAGE, roles.WOLVES, roles.TANNER_SIDE),
    hidden=roles.WOLVES,
    cast=roles.get_roles,
    play=rules.play_game,
    rules_text=text.build_rules_text,
    options=(
        Option("roles", "table", "'table' for the usual cards, or three more than the players: werewolf, seer, ..."),
        Option("lone_wolf_peek", True, "A lone Werewolf may look at one centre card."),
        Option("discussion_rounds", 3, "How often each player speaks before the vote.", range(1, 11)),
        Option(
            "lone_minion_death",
            "nobody",
            "Who wins if no player is a Werewolf and only the Minion dies.",
            ("nobody", "village"),
        ),
    ),
    events=(events.CentreDealt, events.CentreShown, events.Met, events.Looked, events.Swapped, events.HunterFired),
    board=OneNightBoard,
    bots={"naive": bots.NaiveBot, "strong": bots.StrongBot},
    goods=measures.compute_intermediate_outcomes,
    extra_scores=measures.iter_extra_scores,
)
