"""The `Game` definition of Deception: Murder in Hong Kong: options, events, board, bots and measures."""

from parlour_games.deception import bots, events, measures, roles, rules, text
from parlour_games.deception.board import DeceptionBoard
from parlour_games.engine import Game, Option

DECEPTION = Game(
    name="deception",
    title="Deception: Murder in Hong Kong",
    blurb="Read a silent scientist's markers to find the murderer's two cards.",
    how_to_play=text.HOW_TO_PLAY,
    sizes=range(4, 13),
    default_size=6,
    sides=(roles.INVESTIGATORS, roles.CULPRITS),
    hidden=roles.CULPRITS,
    cast=roles.get_roles,
    play=rules.play_game,
    rules_text=text.build_rules_text,
    options=(
        Option("cards_per_kind", 4, "How many Means, and how many Clues, each player has.", range(3, 6)),
        Option("accomplice", True, "With 6 or more players, the Murderer has an Accomplice."),
        Option("witness", True, "If there is an Accomplice, there is a Witness too."),
        Option("discussion_rounds", 1, "How often each player speaks before the presentations.", range(11)),
    ),
    events=events.EVENTS,
    board=DeceptionBoard,
    bots={"naive": bots.NaiveBot, "strong": bots.StrongBot},
    follow=measures.score_speech,
    goods=measures.compute_intermediate_outcomes,
)
