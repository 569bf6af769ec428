"""Secret Hitler's `Game` definition: options, events, board, bots and measures."""

from parlour_games.engine import Game, Option
from parlour_games.secret_hitler import bots, events, measures, roles, rules, text
from parlour_games.secret_hitler.board import HitlerBoard

SECRET_HITLER = Game(
    name="secret-hitler",
    title="Secret Hitler",
    blurb="Elect governments that pass laws in secret, then decide whose account to believe.",
    how_to_play=text.HOW_TO_PLAY,
    sizes=range(5, 11),
    default_size=7,
    sides=(roles.LIBERAL, roles.FASCIST),
    hidden=roles.FASCIST,
    cast=roles.get_roles,
    play=rules.play_game,
    rules_text=text.build_rules_text,
    options=(
        Option("discussion_rounds", 1, "How often each player speaks before a vote.", range(11)),
        Option("claims", True, "Players say what policies or party they saw, and may lie."),
        Option("fascists", "table", "Fascists besides Hitler.", ("table", "1", "2", "3")),
        Option("hitler_knows", "table", "Whether Hitler sees the Fascists.", ("table", "true", "false")),
        Option("powers", "table", "'table', or five from: none, peek, investigate, special, execute."),
        Option("liberal_cards", 6, "Liberal policies in the game.", range(5, 21)),
        Option("fascist_cards", 11, "Fascist policies in the game.", range(6, 21)),
        Option("liberal_start", 0, "Liberal policies that start on the board.", range(5)),
        Option("fascist_start", 0, "Fascist policies that start on the board.", range(6)),
        Option("hitler_zone", 3, "Fascist policies from which electing Hitler wins.", range(1, 6)),
        Option("veto_zone", 5, "Fascist policies from which a veto is allowed.", range(1, 6)),
        Option(
            "top_deck",
            "allowed",
            "Whether three failed elections may enact the top card. If not, the fascists win.",
            ("allowed", "not_twice", "never"),
        ),
    ),
    events=events.EVENTS,
    board=HitlerBoard,
    bots={"naive": bots.NaiveBot, "strong": bots.StrongBot},
    team_ballots=("approve", "reject"),
    follow=measures.score_speech,
    goods=measures.compute_intermediate_outcomes,
)
