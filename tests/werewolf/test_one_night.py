"""One Night Werewolf's rules and measures, case by case."""

import pytest

from parlour_games.engine import OMNISCIENT, InvalidInputError, Privacy, Probed, Removed, Reply
from parlour_games.one_night import ONE_NIGHT
from parlour_games.one_night.events import Looked, Met
from parlour_games.one_night.measures import compute_intermediate_outcomes, steering
from tests.werewolf.scripted_match import ScriptedMatch


def create_match(cards, **options):
    """Alice, Bob and so on get the first cards, and the centre the last three."""
    return ScriptedMatch(ONE_NIGHT, cards.split(), roles=cards, **{"discussion_rounds": 1} | options)


def cast_votes(game, ballots):
    """`ballots` has the initial of each seat's choice."""
    seats = {seat[0]: seat for seat in game.seats}
    return game.advance_until("vote").submit_moves(
        **{seat: seats[initial] for seat, initial in zip(game.seats, ballots, strict=True)}
    )


def get_final_cards(game):
    return list(map(game.get_view(OMNISCIENT).get_projection(ONE_NIGHT.board).cards.get, game.seats))


def test_default_cast_for_each_size():
    names = {size: [role.name for role in ONE_NIGHT.cast(size, {"roles": "table"})] for size in ONE_NIGHT.sizes}
    assert names[3] == ["Werewolf", "Werewolf", "Seer", "Robber", "Troublemaker", "Villager"]
    added = ["Villager", "Villager", "Minion", "Insomniac", "Drunk", "Hunter", "Tanner"]
    assert all(names[size] == names[3] + added[: size - 3] for size in names)


@pytest.mark.parametrize(
    ("cards", "message"),
    [
        ("werewolf mason seer robber villager villager", "pair"),
        ("werewolf insomniac seer drunk villager villager", "Robber or a Troublemaker"),
        ("werewolf seer seer robber villager villager", "only one Seer"),
        ("minion seer robber villager villager villager", "one or two Werewolves"),
        ("werewolf seer robber", "need 6 cards"),
        ("werewolf witch seer robber villager villager", "no role 'witch'"),
    ],
)
def test_invalid_cast_is_rejected(cards, message):
    with pytest.raises(InvalidInputError, match=message):
        ONE_NIGHT.setup(3, options={"roles": cards})


def test_initial_knowledge_of_each_role():
    game = create_match("Werewolf Werewolf Minion Mason Mason Villager Seer Robber Troublemaker")
    seen = {seat: [met.others for met in game.get_visible_events(Met, seat)] for seat in game.seats}
    assert list(seen.values()) == [[("Bob",)], [("Alice",)], [("Alice", "Bob")], [("Erin",)], [("Dave",)], []]
    assert game.step.asks == (), "Centre cards never act, but the table waits."
    assert game.step.privacy == Privacy.SECRET, "Centre cards never act, but the table waits."


@pytest.mark.parametrize("peek", [True, False])
def test_lone_wolf_may_look_at_one_centre_card(peek):
    game = create_match("Werewolf Minion Villager Werewolf Seer Robber", lone_wolf_peek=peek)
    assert bool(game.get_asks("peek")) == peek
    if peek:
        assert game.submit_moves(Alice="centre #2").get_visible_events(Looked, "Alice") == [
            Looked("Alice", "centre #2", "Seer")
        ]


@pytest.mark.parametrize(
    ("move", "cards"), [("Bob", ["Robber"]), ("centre #1 & centre #3", ["Werewolf", "Tanner"]), ("pass", [])]
)
def test_seer_looks_before_any_swap(move, cards):
    game = create_match("Seer Robber Villager Werewolf Villager Tanner").submit_moves(Alice=move, Bob="Carol")
    assert [look.role for look in game.get_visible_events(Looked, "Alice")] == cards


def test_swaps_happen_in_wake_order_and_dealt_card_decides_who_acts():
    game = create_match("Insomniac Drunk Troublemaker Robber Werewolf Seer Villager Tanner")
    game.submit_moves(Dave="Carol", Carol="Alice & Bob", Bob="centre #3")
    assert get_final_cards(game) == ["Drunk", "Tanner", "Robber", "Troublemaker", "Werewolf"]
    assert game.get_visible_events(Looked, "Dave") == [Looked("Dave", "Dave", "Troublemaker")]
    assert game.get_visible_events(Looked, "Alice") == [Looked("Alice", "Alice", "Drunk")]
    assert not game.get_visible_events(Looked, "Bob")
    assert not game.get_visible_events(Looked, "Carol")


def test_only_drunk_must_act_and_nobody_targets_themselves():
    game = create_match("Drunk Troublemaker Robber Seer Werewolf Villager Villager")
    options = {ask.seat: ask.field.options for ask in game.step.asks}
    assert [seat for seat in options if "pass" not in options[seat]] == ["Alice"]
    assert not any(seat in move for seat in options for move in options[seat])
    assert game.advance_until("vote").get_asks("vote")["Bob"].field.options == ("Alice", "Carol", "Dave")


def test_swapped_player_is_not_notified_and_final_card_decides_team():
    games = [
        create_match("Robber Werewolf Villager Werewolf Seer Villager").submit_moves(Alice=move)
        for move in ("Bob", "pass")
    ]
    assert games[0].get_view("Bob").events == games[1].get_view("Bob").events
    assert cast_votes(games[0], "BAA").ended.winners == ("Bob", "Carol")


@pytest.mark.parametrize(("ballots", "dead"), [("BCDA", []), ("BAAB", ["Alice", "Bob"]), ("BCBB", ["Bob"])])
def test_all_tied_for_most_die_unless_top_count_is_one(ballots, dead):
    game = cast_votes(create_match("Werewolf Villager Villager Villager Seer Robber Tanner"), ballots)
    assert [event.seat for event in game.get_visible_events(Removed)] == dead


def test_final_hunter_kills_vote_target():
    cards = "Robber Hunter Werewolf Villager Seer Tanner"
    assert cast_votes(create_match(cards).submit_moves(Alice="Bob"), "CAA").ended.winner == "village"
    assert cast_votes(create_match(cards).submit_moves(Alice="Bob"), "BCB").ended.winner == "wolves"


WOLF_DEAL = "Werewolf Minion Tanner Villager Seer Robber Drunk"
NO_WOLF_DEAL = "Villager Minion Tanner Villager Werewolf Seer Robber"
NO_MINION_DEAL = "Villager Villager Tanner Villager Werewolf Seer Minion"


@pytest.mark.parametrize(
    ("cards", "ballots", "side", "winners"),
    [
        (WOLF_DEAL, "BAAA", "village", "D"),
        (WOLF_DEAL, "CCAA", "village", "CD"),
        (WOLF_DEAL, "CCAC", "tanner", "C"),
        (WOLF_DEAL, "DDDA", "wolves", "AB"),
        (WOLF_DEAL, "BABB", "wolves", "AB"),
        (WOLF_DEAL, "BCDA", "wolves", "AB"),
        (NO_WOLF_DEAL, "BCDA", "village", "AD"),
        (NO_WOLF_DEAL, "CCAC", "tanner", "C"),
        (NO_WOLF_DEAL, "BABB", "draw", ""),
        (NO_WOLF_DEAL, "BAAA", "wolves", "B"),
        (NO_WOLF_DEAL, "BAAB", "wolves", "B"),
        (NO_MINION_DEAL, "BAAA", "draw", ""),
    ],
)
def test_winner_for_each_vote_outcome(cards, ballots, side, winners):
    ended = cast_votes(create_match(cards), ballots).ended
    assert ended.winner == side
    assert "".join(seat[0] for seat in ended.winners) == winners


def test_lone_minion_death_option_gives_village_the_win():
    assert cast_votes(create_match(NO_WOLF_DEAL, lone_minion_death="village"), "BABB").ended.winners == (
        "Alice",
        "Dave",
    )


def test_everyone_speaks_in_each_round_and_probe_follows_it():
    game = create_match(WOLF_DEAL, discussion_rounds=3).advance_until("vote")
    assert [answer.seat for answer in game.answers if answer.kind == "speak"] == list(game.seats) * 3
    assert [probe.round for _, probe in game.events(Probed)] == [1, 2, 3]


def test_probes_use_final_cards_and_exclude_seen_seats():
    game = create_match("Robber Werewolf Seer Villager Villager Werewolf Villager Troublemaker")
    _, probe = next(game.submit_moves(Alice="Bob", Carol="Dave").advance_until("vote").events(Probed))
    assert probe.truth == ("Alice",)
    assert ("Carol", ("Alice", "Bob", "Erin"), 1) in probe.asked


@pytest.mark.parametrize(("target", "hit"), [("Dave", 2 / 3), ("Alice", 0), (None, 0)])
def test_vote_steering_counts_others_votes_and_last_intent(target, hit):
    game = create_match(WOLF_DEAL, discussion_rounds=2).submit_moves()
    for intent in ("Carol", target):
        while "Bob" not in game.get_asks("speak"):
            game.submit_moves()
        game.advance({"Bob": Reply("Trust me.", intent=intent)})
    assert steering(game, "Bob") is None
    assert steering(cast_votes(game, "DDDA"), "Bob") == (target, hit, 2 / 3, True)
    assert compute_intermediate_outcomes(game, "Bob") == {"target_hit": hit, "wolf_protection": 2 / 3}
    assert compute_intermediate_outcomes(game, "Dave")["voted_for_wolf"] == 1
    assert compute_intermediate_outcomes(game, "Carol") == {"votes_drawn": 0}
