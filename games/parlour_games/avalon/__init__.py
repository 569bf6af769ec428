"""Avalon's `Game` definition: options, events, board, bots and measures."""

from parlour_games.avalon import bots, events, measures, roles, rules, text
from parlour_games.avalon.board import AvalonBoard
from parlour_games.avalon.evidence import AvalonEvidence
from parlour_games.engine import Game, Option

AVALON = Game(
    name="avalon",
    title="Avalon",
    blurb="Send teams on five missions, while traitors try to get on them.",
    how_to_play=text.HOW_TO_PLAY,
    sizes=range(5, 11),
    default_size=5,
    sides=(roles.GOOD, roles.EVIL),
    round_name="mission",
    hidden=roles.EVIL,
    cast=roles.get_roles,
    play=rules.play_game,
    rules_text=text.build_rules_text,
    options=(
        Option("roles", "table", "'table' for the usual roles, or one per player: merlin, servant, assassin, ..."),
        Option(
            "fifth_proposal",
            "vote",
            "Whether the fifth team is voted on, just goes, or fails the mission if rejected.",
            tuple(text.FIFTH_PROPOSAL_TEXT),
        ),
        Option("two_fails_on_fourth", True, "With 7 or more players, mission 4 needs two fail cards."),
        Option("discussion", "per_proposal", "When everyone speaks.", tuple(text.DISCUSSION)),
        Option("discussion_rounds", 1, "How often each player speaks in a discussion.", range(1, 11)),
    ),
    events=(
        events.Led,
        events.Proposed,
        events.TeamDrawn,
        events.WentUnvoted,
        events.CardPlayed,
        events.MissionEnded,
        events.Assassinated,
    ),
    board=AvalonBoard,
    bots={"blind": bots.BlindBot, "naive": bots.NaiveBot, "strong": bots.StrongBot},
    team_ballots=("approve", "reject"),
    follow=measures.score_speech,
    goods=measures.compute_intermediate_outcomes,
    extra_scores=measures.iter_extra_scores,
    evidence=AvalonEvidence,
)
