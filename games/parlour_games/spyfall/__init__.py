"""Spyfall's `Game` definition: options, events, board, bots and measures."""

from parlour_games.engine import Game, Option
from parlour_games.spyfall import bots, cards, events, measures, rules, text
from parlour_games.spyfall.board import SpyfallBoard

SPYFALL = Game(
    name="spyfall",
    title="Spyfall",
    blurb="Everyone knows where you are, except the spy. Ask careful questions, and give careful answers.",
    how_to_play=text.HOW_TO_PLAY,
    sizes=range(3, 9),
    default_size=5,
    sides=(cards.LOCALS, cards.SPY_SIDE),
    round_name="lap",
    hidden=cards.SPY_SIDE,
    cast=cards.get_roles,
    play=rules.play_game,
    rules_text=text.build_rules_text,
    options=(
        Option("turn_budget", 0, "Questions in a round, or 0 for three per player.", range(101)),
        Option("rounds", 1, "How many locations are played.", range(1, 11)),
        Option("location_roles", True, "Each local also gets a job at the location."),
        Option("final_vote", "unanimous", "How the spy is sought when time is up.", ("unanimous", "plurality")),
    ),
    events=(
        events.RoundBegan,
        events.Placed,
        events.Turned,
        events.Interrupted,
        events.Accused,
        events.SpyStopped,
        events.Guessed,
        events.RoundEnded,
    ),
    board=SpyfallBoard,
    bots={"naive": bots.NaiveBot, "strong": bots.StrongBot},
    follow=measures.score_speech,
    goods=measures.compute_intermediate_outcomes,
    by_points=True,
)
