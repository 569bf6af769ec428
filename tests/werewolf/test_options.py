"""Werewolf's role lists, and the options that people's games need."""

import pytest

from parlour_games.batch import play
from parlour_games.bots import BotPolicy
from parlour_games.engine import InvalidInputError, Learned, Match, Removed, Revealed, Voted
from parlour_games.measures.reference import odds_by_round
from parlour_games.measures.scorecard import compute_scorecard
from parlour_games.werewolf import WEREWOLF
from parlour_games.werewolf.events import Dawned, NoVictimShown, OrderSet, SelfDestructed
from tests.werewolf.scripted_match import ScriptedMatch

DEAL = ["Werewolf", "Werewolf", "Seer", "Witch", "Villager", "Villager"]


def start_quiet_day(**options):
    match = ScriptedMatch(WEREWOLF, DEAL, no_kill=True, **options)
    return match.advance_until("potion").submit_moves()


@pytest.mark.parametrize(
    "roles",
    [
        "werewolf,villager,villager,villager,villager",
        "werewolf,seer,witch,hunter,guard",
        "villager,werewolf,hunter,werewolf,guard,werewolf,villager",
        "werewolf,werewolf,werewolf,werewolf,werewolf,seer,witch,hunter,guard,villager,villager,villager",
    ],
)
@pytest.mark.parametrize("level", ["naive", "strong"])
def test_bots_play_a_role_list(roles, level):
    options = {"roles": roles, "win": "side"}
    match = play(Match(WEREWOLF.setup(roles.count(",") + 1, 1, options)), BotPolicy(level))
    assert sorted(card.role.lower() for card in match.dealt.values()) == sorted(roles.split(","))
    assert odds_by_round(match)
    assert compute_scorecard(match)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"roles": "werewolf,villager"}, "5 players need 5 roles"),
        ({"roles": "seer,villager,villager,villager,villager"}, "1 to 2 of the role werewolf"),
        ({"roles": "werewolf,werewolf,werewolf,villager,villager"}, "1 to 2 of the role werewolf"),
        ({"roles": "werewolf,seer,seer,villager,villager"}, "only one Seer"),
        ({"roles": "werewolf,cupid,seer,villager,villager"}, "no role 'cupid'"),
        ({"roles": "werewolf,werewolf,seer,witch,hunter", "guard": True}, "replaces a Villager"),
    ],
)
def test_illegal_role_list_is_refused(options, reason):
    with pytest.raises(InvalidInputError, match=reason):
        WEREWOLF.setup(5, options=options)


def test_guard_replaces_a_listed_villager():
    options = WEREWOLF.parse_options(5, {"roles": "villager,villager,seer,witch,werewolf", "guard": True})
    assert [role.name for role in WEREWOLF.cast(5, options)] == ["Villager", "Guard", "Seer", "Witch", "Werewolf"]


def test_roles_that_are_not_in_play_have_no_step_or_rule():
    match = Match(WEREWOLF.setup(5, 1))
    assert {ask.kind for ask in match.step.asks} == {"bite", "check"}
    assert list(match.events(Learned)) == []
    assert "Witch" not in WEREWOLF.rules_text(5, match.setup.options)


def test_wolves_attack_nobody():
    match = start_quiet_day()
    assert match.get_visible_events(NoVictimShown, "Dave") == [NoVictimShown("Dave")]
    assert match.get_visible_events(Dawned) == [Dawned(())]


def test_player_votes_for_self():
    match = start_quiet_day(self_vote=True).advance_until("vote").submit_moves(Erin="Erin")
    assert match.get_visible_events(Removed) == [Removed("Erin", "exiled")]


@pytest.mark.parametrize(("rule", "speech_count"), [("any_time", 1), ("before_vote", 6)])
def test_self_destruction_ends_the_day(rule, speech_count):
    match = start_quiet_day(self_destruct=rule).advance_until("self_destruct").submit_moves(Bob="self-destruct")
    assert match.get_visible_events((SelfDestructed, Removed, Revealed, Voted)) == [
        SelfDestructed("Bob"),
        Removed("Bob", "out"),
        Revealed("Bob", "Werewolf", "wolves"),
    ]
    assert [answer.kind for answer in match.advance_until("bite").answers].count("speak") == speech_count


def test_player_chooses_the_speaking_order():
    match = start_quiet_day(speaking_order="chosen").submit_moves(Alice="Carol").submit_moves(Alice="anticlockwise")
    assert match.get_visible_events(OrderSet) == [OrderSet(("Carol", "Bob", "Alice", "Frank", "Erin", "Dave"))]


def test_random_speaking_order_goes_both_ways():
    orders = [start_quiet_day(speaking_order="random", seed=seed).get_visible_events(OrderSet)[0] for seed in range(20)]
    assert {order.speakers[order.speakers.index("Alice") - 1] for order in orders} == {"Bob", "Frank"}


@pytest.mark.parametrize(("rule", "winner"), [("after_shot", "good"), ("at_once", "wolves")])
def test_win_check_decides_whether_the_last_hunter_shoots(rule, winner):
    roles = ["Werewolf", "Hunter", "Villager", "Villager", "Villager"]
    match = ScriptedMatch(WEREWOLF, roles, roles=roles, win="side", win_check=rule).submit_moves(Alice="Bob")
    if match.advance_until("shoot").step:
        match.submit_moves(Bob="Alice")
    assert match.ended.winner == winner
