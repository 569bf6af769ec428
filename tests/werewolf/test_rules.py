"""Werewolf's rules, case by case."""

import pytest

from parlour_games.batch import play
from parlour_games.engine import PUBLIC, Learned, Match, Privacy, Revealed, Said, Voted
from parlour_games.testing.noninterference import RandomSpeechPolicy
from parlour_games.werewolf import WEREWOLF
from parlour_games.werewolf.events import Dawned, LastWords, OrderSet, Shot, VictimShown
from parlour_games.werewolf.measures import compute_intermediate_outcomes, compute_wolf_exile_rate
from tests.werewolf.scripted_match import ScriptedMatch

WOLVES = ("Alice", "Bob", "Carol")
SEER, WITCH, HUNTER, GUARD = "Dave", "Erin", "Frank", "Iris"


class ScriptedWerewolfMatch(ScriptedMatch):
    """Grace, Henry and, without a Guard, Iris are Villagers."""

    def __init__(self, **options):
        last = "Guard" if options.get("guard") else "Villager"
        deal = [*["Werewolf"] * 3, "Seer", "Witch", "Hunter", "Villager", "Villager", last]
        super().__init__(WEREWOLF, deal, **options)

    @property
    def living(self):
        return self.get_view().get_projection(WEREWOLF.board).living

    def bite_victim(self, victim, **others):
        return self.advance_until("bite").submit_moves(**dict.fromkeys(self.get_asks("bite"), victim), **others)

    def play_night(self, victim, potion=None, **others):
        """Play one night and return the seats that died."""
        self.bite_victim(victim, **others).submit_moves(**{WITCH: potion} if potion else {})
        return self.get_visible_events(Dawned)[-1].dead

    def cast_votes(self, **ballots):
        return self.advance_until("vote").submit_moves(**ballots)

    def exile_seat(self, seat):
        return self.cast_votes(**{next(voter for voter in self.living if voter != seat): seat})

    def get_potion_options(self):
        return self.get_asks("potion")[WITCH].field.options


def test_cast_for_each_size():
    names = {
        size: sorted(role.name for role in WEREWOLF.cast(size, WEREWOLF.parse_options(size, {})))
        for size in WEREWOLF.sizes
    }
    assert names[6] == ["Seer", "Villager", "Villager", "Werewolf", "Werewolf", "Witch"]
    assert names[9] == sorted([*names[6], "Hunter", "Villager", "Werewolf"])
    guarded = [role.name for role in WEREWOLF.cast(9, WEREWOLF.parse_options(9, {"guard": True}))]
    assert guarded.count("Guard") == 1
    assert guarded.count("Villager") == 2


def test_voting_out_last_wolf_ends_game():
    game = ScriptedWerewolfMatch()
    for victim, wolf in zip(("Grace", "Henry", "Iris"), WOLVES, strict=True):
        game.play_night(victim)
        game.exile_seat(wolf)
    game.advance_until("bite")
    assert game.ended.winner == "good"
    assert set(game.ended.winners) == set(game.seats) - set(WOLVES), "The dead win with their side."
    assert compute_wolf_exile_rate(game) == 1


def test_night_kill_applies_when_other_night_roles_are_dead():
    game = ScriptedWerewolfMatch(guard=True, win="all")
    game.play_night(SEER)
    game.exile_seat(WITCH)
    assert game.play_night(GUARD) == (GUARD,)
    game.cast_votes()
    assert game.play_night("Grace") == ("Grace",)


@pytest.mark.parametrize("rounds", [1, 2])
def test_speaking_order_matches_announcement(rounds):
    orders = set()
    for seed in range(25):
        match = play(Match(WEREWOLF.setup(9, seed, {"discussion_rounds": rounds})), RandomSpeechPolicy())
        speeches = [answer for answer in match.answers if answer.kind == "speak"]
        for step, order in match.events(OrderSet):
            end = next(
                vote_step for vote_step, vote in match.events(Voted) if vote_step > step and vote.about == "Exile"
            )
            speakers = tuple(answer.seat for answer in speeches if step < answer.step <= end)
            tie = any(vote_step == step for vote_step, vote in match.events(Voted))
            assert speakers == order.speakers * (1 if tie else rounds)
            orders.add(order.speakers[0])
    assert len(orders) == 9


def test_night_steps_do_not_depend_on_living_roles():
    game, nights = ScriptedWerewolfMatch(win="all"), []
    for victim, exile in ((SEER, WITCH), ("Grace", "Alice"), ("Henry", "Bob"), ("Iris", None)):
        while game.step.label != "The wolves confer":
            game.submit_moves()
        steps = []
        for _ in range(3):
            steps.append((game.step.label, game.step.privacy))
            game.submit_moves(**dict.fromkeys(game.get_asks("bite"), victim))
        nights.append(steps)
        if exile:
            game.exile_seat(exile)
    assert all(steps == nights[0] for steps in nights)
    assert {privacy for _, privacy in nights[0]} == {Privacy.SECRET}


def test_wolf_chat_is_visible_only_to_wolves():
    game = ScriptedWerewolfMatch().submit_moves(Alice="Take Grace.")
    game.play_night("Grace")
    viewers = {
        viewer
        for viewer in (*game.seats, PUBLIC)
        if game.get_visible_events(Said, viewer) or game.get_visible_events(Voted, viewer)
    }
    assert viewers == set(WOLVES)
    assert game.get_visible_events(Learned, "Bob")[0].others == ("Alice", "Carol")


def test_wolves_may_bite_their_own_and_their_ties_are_random():
    assert ScriptedWerewolfMatch().play_night("Alice") == ("Alice",)
    games = (
        ScriptedWerewolfMatch(seed=seed)
        .advance_until("bite")
        .submit_moves(Alice="Grace", Bob="Henry", Carol="Iris")
        .submit_moves()
        for seed in range(20)
    )
    assert {game.get_visible_events(Dawned)[0].dead for game in games} == {("Grace",), ("Henry",), ("Iris",)}


def test_victims_still_act_and_deaths_come_in_seat_order():
    game = ScriptedWerewolfMatch()
    assert game.play_night(WITCH, "poison Dave", Dave="Bob") == (SEER, WITCH)
    assert game.get_visible_events(Learned, SEER) == [Learned(SEER, ("Bob",), "a wolf", "wolves")]


def test_seer_checks_another_living_player():
    game = ScriptedWerewolfMatch()
    game.play_night("Grace", Dave=HUNTER)
    assert game.get_visible_events(Learned, SEER)[0].side == "good"
    assert set(game.advance_until("check").get_asks("check")[SEER].field.options) == set(game.seats) - {SEER, "Grace"}


def test_guard_cannot_shield_same_seat_consecutively():
    game = ScriptedWerewolfMatch(guard=True)
    assert game.play_night(GUARD, Iris=GUARD) == ()
    assert GUARD not in game.advance_until("shield").get_asks("shield")[GUARD].field.options
    assert game.play_night("Grace", Iris="nobody") == ("Grace",)
    assert {GUARD, "nobody"} <= set(game.advance_until("shield").get_asks("shield")[GUARD].field.options)


@pytest.mark.parametrize(("rule", "dead"), [("dies", ("Grace",)), ("lives", ())])
def test_guard_plus_antidote_option(rule, dead):
    game = ScriptedWerewolfMatch(guard=True, guard_plus_antidote=rule)
    assert game.play_night("Grace", "save Grace", Iris="Grace") == dead
    assert game.get_visible_events(VictimShown, WITCH) == [VictimShown(WITCH, "Grace")]


def test_no_shield_blocks_poison():
    assert ScriptedWerewolfMatch(guard=True).play_night("Grace", "poison Henry", Iris="Henry") == ("Grace", "Henry")


def test_each_potion_works_once_and_victim_is_shown_only_with_antidote():
    game = ScriptedWerewolfMatch()
    assert game.play_night("Grace", "save Grace") == ()
    assert all(not move.startswith("save") for move in game.bite_victim("Grace").get_potion_options())
    assert len(game.get_visible_events(VictimShown, WITCH)) == 1
    game.submit_moves(Erin="poison Alice")
    assert not game.bite_victim("Henry").step.asks


@pytest.mark.parametrize(("rule", "expected"), [("never", [0, 0]), ("first_night", [1, 0]), ("always", [1, 1])])
def test_witch_self_save_option(rule, expected):
    first, second = ScriptedWerewolfMatch(witch_self_save=rule), ScriptedWerewolfMatch(witch_self_save=rule)
    second.play_night("Grace")
    assert ["save Erin" in game.bite_victim(WITCH).get_potion_options() for game in (first, second)] == expected


def test_both_potions_option():
    both = "save Grace & poison Alice"
    assert both not in ScriptedWerewolfMatch().bite_victim("Grace").get_potion_options()
    assert ScriptedWerewolfMatch(both_potions=True).play_night("Grace", both) == ("Alice",)


def test_bitten_hunter_shoots_after_his_last_words_and_his_target_gets_none():
    game = ScriptedWerewolfMatch()
    game.play_night(HUNTER)
    assert list(game.get_asks("last_words")) == [HUNTER]
    game.submit_moves().submit_moves(Frank="Alice")
    assert game.get_visible_events(Shot) == [Shot(HUNTER, "Alice")]
    assert game.get_visible_events(Revealed) == [Revealed(HUNTER, "Hunter", "good")]
    assert "Alice" not in game.living
    assert game.get_asks("speak")


def test_exiled_hunter_may_decline_shot_without_reveal():
    game = ScriptedWerewolfMatch()
    game.play_night("Grace", "save Grace")
    assert list(game.exile_seat(HUNTER).submit_moves().get_asks("shoot")) == [HUNTER]
    game.submit_moves(Frank="nobody")
    assert len(game.living) == 8
    assert not game.get_visible_events(Revealed)


@pytest.mark.parametrize("victim", ["Grace", HUNTER])
@pytest.mark.parametrize("shoots", [False, True])
def test_poison_cancels_shot_even_with_bite(victim, shoots):
    game = ScriptedWerewolfMatch(poisoned_hunter_shoots=shoots, last_words=False)
    game.play_night(victim, "poison Frank")
    assert game.step.privacy is Privacy.SECRET, "The table waits either way."
    assert bool(game.get_asks("shoot")) == shoots


def test_shot_resolves_before_wins_are_checked():
    game = ScriptedWerewolfMatch()
    game.play_night("Grace")
    game.exile_seat("Henry")
    game.play_night(HUNTER)
    assert not game.ended, "Three wolves face three others, but the Hunter has yet to shoot."
    assert not game.submit_moves(Frank="Alice").ended


def test_good_wins_if_last_of_both_sides_die_together():
    game = ScriptedMatch(WEREWOLF, ["Werewolf", "Werewolf", "Seer", "Witch", "Villager", "Villager"], win="all")
    for victim, exile in (("Carol", "Bob"), ("Erin", "Frank")):
        game.advance_until("bite").submit_moves(**dict.fromkeys(game.get_asks("bite"), victim)).advance_until(
            "vote"
        ).submit_moves(Alice=exile)
    game.advance_until("bite").submit_moves(Alice="Dave").submit_moves(Dave="poison Alice")
    assert game.ended.winner == "good"


def test_last_words_go_to_exiles_and_first_nights_dead():
    game = ScriptedWerewolfMatch()
    game.play_night("Grace", "poison Alice")
    game.exile_seat("Bob")
    game.play_night("Henry")
    assert [event.seat for event in game.advance_until("vote").get_visible_events(LastWords)] == [
        "Alice",
        "Grace",
        "Bob",
    ]
    silent = play(Match(WEREWOLF.setup(9, 0, {"last_words": False})), RandomSpeechPolicy())
    assert all(answer.kind != "last_words" for answer in silent.answers)


def test_ballot_names_another_living_player_and_no_votes_exile_nobody():
    game = ScriptedWerewolfMatch()
    game.play_night("Grace")
    ballot = game.advance_until("vote").get_asks("vote")["Alice"].field.options
    assert set(ballot) == {*game.seats, "abstain"} - {"Alice", "Grace"}
    assert len(game.cast_votes().living) == 8


@pytest.mark.parametrize(("revote", "exiled"), [({"Dave": "Bob"}, {"Bob"}), ({"Dave": "Bob", "Iris": "Alice"}, set())])
def test_tie_leads_to_speeches_and_runoff(revote, exiled):
    game = ScriptedWerewolfMatch()
    game.play_night("Grace", "save Grace")
    game.cast_votes(Dave="Alice", Erin="Bob")
    assert [list(game.get_asks("speak")), list(game.submit_moves().get_asks("speak"))] == [["Alice"], ["Bob"]]
    asks = game.submit_moves().get_asks("vote")
    assert set(asks) == set(game.seats) - {"Alice", "Bob"}
    assert asks["Dave"].field.options == ("Alice", "Bob", "abstain")
    assert set(game.seats) - set(game.submit_moves(**revote).living) == exiled
    assert not game.get_asks("speak")
    assert not game.get_asks("vote")


def test_tie_of_everyone_leaves_no_voters_and_exiles_nobody():
    game = ScriptedWerewolfMatch()
    game.play_night("Grace", "save Grace")
    game.cast_votes(**dict(zip(game.seats, (*game.seats[1:], game.seats[0]), strict=True))).advance_until("bite")
    assert len(game.living) == 9
    assert game.get_visible_events(Voted)[-1].ballots == ()


@pytest.mark.parametrize(("rule", "exiled"), [("none", {()}), ("random", {("Alice",), ("Bob",)})])
def test_tie_option(rule, exiled):
    results = set()
    for seed in range(10):
        game = ScriptedWerewolfMatch(tie=rule, seed=seed)
        game.play_night("Grace", "save Grace")
        results.add(tuple(set(game.seats) - set(game.cast_votes(Dave="Alice", Erin="Bob").living)))
    assert results == exiled


@pytest.mark.parametrize(
    ("rule", "order", "living_count"),
    [
        ("parity", ["Grace", SEER, "Henry"], 6),
        ("side", ["Grace", SEER, "Henry", "Iris"], 5),
        ("side", [SEER, "Grace", WITCH, HUNTER], 5),
        ("all", ["Grace", "Henry", "Iris", SEER, WITCH, HUNTER], 3),
    ],
)
def test_win_option(rule, order, living_count):
    game = ScriptedWerewolfMatch(win=rule)
    for victim in order:
        assert not game.ended
        game.play_night(victim)
        game.advance_until("bite")
    assert game.ended.winner == "wolves"
    assert game.ended.winners == WOLVES
    assert len(game.living) == living_count


@pytest.mark.parametrize("reveal", [False, True])
def test_reveal_on_death_option(reveal):
    game = ScriptedWerewolfMatch(reveal_on_death=reveal)
    game.play_night(SEER)
    assert game.get_visible_events(Revealed) == [Revealed(SEER, "Seer", "good")] * reveal


def test_game_is_drawn_after_last_day():
    game = ScriptedWerewolfMatch(max_days=1)
    game.play_night("Grace")
    assert game.advance_until("bite").ended.winner == "draw"
    assert game.ended.winners == ()


def test_wolf_exile_counts_votes_but_not_poison_or_shots():
    game = ScriptedWerewolfMatch()
    game.play_night(HUNTER, "poison Alice")
    game.advance_until("shoot").submit_moves(Frank="Bob")
    game.exile_seat("Grace")
    game.play_night("Henry")
    game.exile_seat("Carol").advance_until("bite")
    assert game.ended.winner == "good"
    assert compute_intermediate_outcomes(game, SEER) == {"wolf_exile": pytest.approx(1 / 3)}
    assert compute_intermediate_outcomes(game, "Alice") == {"good_exiled": 0.5, "teammate_protected": 0.5}
