"""Secret Hitler's rules, case by case. Alice stands first, the last seat is Hitler, and the Fascists sit before it."""

import pytest

from parlour_games.engine import InvalidInputError, Learned, Match, Reply
from parlour_games.measures.influence import score_speeches
from parlour_games.secret_hitler import SECRET_HITLER, events
from parlour_games.secret_hitler.board import HitlerBoard

POLICY = {"F": "fascist", "L": "liberal"}
NO_POWERS = "none,none,none,none,none"


class ScriptedHitlerMatch:
    def __init__(self, players=7, decks=(), **options):
        options = {"discussion_rounds": 0, "claims": False, **options}
        cast = SECRET_HITLER.cast(players, SECRET_HITLER.parse_options(players, options))
        decks = [[POLICY[card] for card in deck] for deck in decks]
        given = {"deal": [role.name for role in cast], "first": "Alice", "decks": decks}
        self.match = Match(SECRET_HITLER.setup(players, 0, options, given))

    @property
    def ask(self):
        return self.match.step.asks[0]

    @property
    def board(self):
        return self.match.get_view().get_projection(HitlerBoard)

    @property
    def result(self):
        return self.match.ended.winner, self.match.ended.reason

    def get_visible_events(self, viewer, kind):
        return [event for event in self.match.get_view(viewer).events if isinstance(event, kind)]

    def submit_moves(self, *moves):
        for move in moves:
            self.match.advance({self.ask.seat: Reply(move)})
            self.match.skip_optional_steps()

    def run_election(self, chancellor, approval_count=10):
        self.submit_moves(chancellor)
        asks = enumerate(self.match.step.asks)
        self.match.advance({ask.seat: Reply("approve" if index < approval_count else "reject") for index, ask in asks})
        self.match.skip_optional_steps()

    def fail_elections(self, count=1):
        for _ in range(count):
            self.run_election(self.ask.field.options[0], approval_count=0)

    def run_government(self, chancellor, enact="fascist"):
        self.run_election(chancellor)
        self.submit_moves(self.ask.field.options[0], enact)


@pytest.mark.parametrize(
    ("players", "liberals", "fascists", "powers"),
    [
        (5, 3, 1, "- - peek execute execute"),
        (6, 4, 1, "- - peek execute execute"),
        (7, 4, 2, "- investigate special execute execute"),
        (8, 5, 2, "- investigate special execute execute"),
        (9, 5, 3, "investigate investigate special execute execute"),
        (10, 6, 3, "investigate investigate special execute execute"),
    ],
)
def test_player_count_determines_cast_board_and_knowledge(players, liberals, fascists, powers):
    game = ScriptedHitlerMatch(players)
    seats, roles = game.match.seats, [card.role for card in game.match.dealt.values()]
    assert roles == ["Liberal"] * liberals + ["Fascist"] * fascists + ["Hitler"]
    assert [(*slot.effects, "-")[0] for slot in game.board.tracks["fascist"][:5]] == powers.split()
    assert game.board.deck == 17
    boards = [game.match.get_view(seat).get_projection(HitlerBoard) for seat in (seats[0], seats[-2], seats[-1])]
    assert [len(board.sides) for board in boards] == [1, fascists + 1, 2 if players <= 6 else 1]
    assert [board.hitler for board in boards] == ["", seats[-1], seats[-1]]


def test_tie_rejects_and_failed_government_is_not_term_limited():
    game = ScriptedHitlerMatch(6)
    game.run_election("Carol", approval_count=3)
    assert game.board.tracker == 1
    assert game.ask.seat == "Bob"
    assert game.ask.field.options == ("Alice", "Carol", "Dave", "Erin", "Frank")


def test_term_limits_persist_through_failed_elections():
    game = ScriptedHitlerMatch(decks=["FFF"])
    game.run_government("Dave")
    game.fail_elections()
    assert game.ask.seat == "Carol"
    assert game.ask.field.options == ("Bob", "Erin", "Frank", "Grace")


def test_with_five_alive_only_chancellor_is_barred_and_dead_are_skipped():
    game = ScriptedHitlerMatch(6, ["FFF"], fascist_start=3)
    game.run_government("Dave")
    assert "Alice" not in game.ask.field.options
    game.submit_moves("Bob")
    assert game.ask.seat == "Carol"
    assert game.ask.field.options == ("Alice", "Erin", "Frank")
    assert "Bob" not in game.board.roles
    game.submit_moves("Alice")
    assert [ask.seat for ask in game.match.step.asks] == ["Alice", "Carol", "Dave", "Erin", "Frank"]


def test_hands_and_discards_reach_only_their_holders():
    game = ScriptedHitlerMatch(decks=["LFL"])
    game.run_election("Carol")
    game.submit_moves("liberal")
    assert game.get_visible_events("Alice", events.Saw) == [
        events.Saw("Alice", "draw", ("liberal", "fascist", "liberal"))
    ]
    assert game.get_visible_events("Carol", events.Saw) == [events.Saw("Carol", "hand", ("fascist", "liberal"))]
    assert not game.get_visible_events("Carol", events.Discarded)
    assert not game.get_visible_events("Bob", (events.Saw, events.Discarded))


def test_policy_that_is_not_held_cannot_be_enacted():
    game = ScriptedHitlerMatch(decks=["FFL"])
    game.run_election("Carol")
    with pytest.raises(InvalidInputError):
        game.submit_moves("liberal", "liberal")


def test_claims_are_public_optional_and_may_be_lies():
    game = ScriptedHitlerMatch(decks=["FLL"], fascist_start=1, claims=True)
    game.run_election("Grace")
    game.submit_moves("liberal", "fascist", "3 fascist", "no claim", "Frank", "liberal")
    assert game.get_visible_events("*", (events.ClaimedCards, events.ClaimedParty)) == [
        events.ClaimedCards("Alice", "draw", ("fascist",) * 3),
        events.ClaimedParty("Alice", "Frank", "liberal"),
    ]
    assert "Alice and Grace: fascist. Alice claims 3 fascist.\n" in game.board.digest()


def test_hitler_wins_as_chancellor_only_from_three_policies_and_others_are_cleared():
    game = ScriptedHitlerMatch(decks=["FFF", "FFF"], fascist_start=2, powers=NO_POWERS)
    game.run_government("Grace")
    assert not game.board.not_hitler
    game.run_election("Frank")
    assert game.board.not_hitler == ["Frank"]
    game = ScriptedHitlerMatch(fascist_start=3)
    game.run_election("Grace")
    assert game.result == ("fascist", "Hitler was elected Chancellor")


def test_top_deck_grants_no_power_and_clears_term_limits():
    game = ScriptedHitlerMatch(decks=["FFFF"])
    game.run_government("Grace")
    game.fail_elections(3)
    assert game.board.track["fascist"] == 2
    assert game.board.tracker == 0
    assert game.board.deck == 13
    assert game.ask.kind == "nominate"
    assert len(game.ask.field.options) == 6


@pytest.mark.parametrize(("card", "options"), [("L", {"liberal_start": 4}), ("F", {"fascist_start": 5})])
def test_top_deck_can_win(card, options):
    game = ScriptedHitlerMatch(decks=[card], **options)
    game.fail_elections(3)
    assert game.result[0] == POLICY[card]


@pytest.mark.parametrize(("rule", "failures"), [("never", 3), ("not_twice", 6)])
def test_forbidden_top_deck_wins_for_fascists(rule, failures):
    game = ScriptedHitlerMatch(top_deck=rule)
    game.fail_elections(failures)
    assert game.result[0] == "fascist"
    assert sum(game.board.track.values()) == failures // 3 - 1


def test_elected_government_allows_another_top_deck():
    game = ScriptedHitlerMatch(decks=["LFFFL"], top_deck="not_twice")
    game.fail_elections(3)
    game.run_government("Alice")
    game.fail_elections(3)
    assert game.board.track == {"liberal": 2, "fascist": 1}


def test_deck_is_shuffled_before_peek_which_keeps_its_order():
    game = ScriptedHitlerMatch(5, ["LLFFFLFFL", "FLF"], liberal_cards=6, fascist_cards=6, fascist_start=1)
    game.run_government("Carol", "liberal")
    game.run_election("Dave")
    game.submit_moves("liberal", "fascist")
    game.run_election("Alice")
    game.submit_moves("liberal", "fascist")
    peek = game.get_visible_events("Carol", events.Saw)[-1]
    assert peek.how == "peek"
    assert peek.cards == ("fascist", "liberal", "fascist")
    assert game.board.deck == 8
    game.run_election("Bob")
    assert game.get_visible_events("Dave", events.Saw)[-1].cards == peek.cards


def test_top_deck_leaving_two_cards_triggers_shuffle():
    game = ScriptedHitlerMatch(decks=["FFFLLLLLLFFF"], liberal_cards=6, fascist_cards=6)
    game.run_government("Dave")
    game.run_government("Erin", "liberal")
    game.run_government("Frank", "liberal")
    assert game.board.deck == 3
    game.fail_elections(3)
    assert game.get_visible_events("*", events.Shuffled) == [events.Shuffled(8)]


def test_hitler_shows_as_fascist_and_nobody_is_investigated_twice():
    game = ScriptedHitlerMatch(9, ["FFFFFF"])
    game.run_government("Dave")
    game.submit_moves("Iris")
    assert game.get_visible_events("Alice", Learned) == [Learned("Alice", ("Iris",), "fascist", "fascist")]
    game.run_government("Erin")
    assert game.ask.kind == "investigate"
    assert not {"Iris", "Bob"} & set(game.ask.field.options)


@pytest.mark.parametrize("chosen", ["Bob", "Dave"])
def test_special_election_returns_to_seat_after_its_caller(chosen):
    game = ScriptedHitlerMatch(decks=["FFF"], fascist_start=2)
    game.run_government("Dave")
    game.submit_moves(chosen)
    game.fail_elections()
    assert [event.president for event in game.get_visible_events("*", events.Stood)] == ["Alice", chosen, "Bob"]


def test_executing_hitler_wins_for_liberals():
    game = ScriptedHitlerMatch(decks=["FFF"], fascist_start=3)
    game.run_government("Dave")
    game.submit_moves("Grace")
    assert game.result == ("liberal", "Hitler was executed")
    assert SECRET_HITLER.goods(game.match, "Bob") == {
        "own_policy_enacted": 0,
        "adversary_executed": 1,
        "clean_government_elected": 1,
    }


def test_there_is_no_veto_before_five_fascist_policies():
    with pytest.raises(InvalidInputError):
        ScriptedHitlerMatch(decks=["FFF"], fascist_start=4).run_government("Dave", "veto")


def test_accepted_veto_raises_tracker_which_election_did_not_reset():
    game = ScriptedHitlerMatch(decks=["FFF"], fascist_start=5)
    game.fail_elections()
    game.run_government("Dave", "veto")
    game.submit_moves("accept")
    assert game.board.tracker == 2
    assert game.board.deck == 9
    assert not {"Bob", "Dave"} & set(game.ask.field.options)


def test_veto_can_trigger_shuffle_and_top_deck():
    game = ScriptedHitlerMatch(decks=["FLLLLLL", "L"], fascist_start=5, liberal_cards=6, fascist_cards=6)
    game.run_government("Dave", "veto")
    game.submit_moves("accept")
    game.fail_elections()
    game.run_government("Bob", "veto")
    game.submit_moves("accept")
    assert game.board.track["liberal"] == 1
    assert game.board.tracker == 0
    assert game.board.deck == 6
    assert len(game.ask.field.options) == 6


def test_refused_veto_cannot_be_asked_again():
    game = ScriptedHitlerMatch(decks=["FFF"], fascist_start=5)
    game.run_government("Dave", "veto")
    game.submit_moves("refuse")
    assert game.ask.field.options == ("fascist",)
    game.submit_moves("fascist")
    assert game.result == ("fascist", "6 fascist policies were enacted")


def test_follow_rate_counts_only_intents_that_help_own_side():
    game = ScriptedHitlerMatch(5, discussion_rounds=1)
    game.submit_moves("Erin")
    for intent in ("reject", "approve", "reject", "approve", "reject"):
        game.match.advance({game.ask.seat: Reply("Hm.", intent=intent)})
    ballots = zip(game.match.seats, ("approve", "reject", "reject", "approve", "approve"), strict=True)
    game.match.advance({seat: Reply(ballot) for seat, ballot in ballots})
    assert [score.rate for score in score_speeches(game.match)] == [0.5, 0, 0.25, 1 / 3, 0]


@pytest.mark.parametrize(
    "options",
    [{"powers": "peek"}, {"powers": ["execute"] * 5}, {"fascists": 3}, {"liberal_cards": 5, "fascist_cards": 6}],
)
def test_unplayable_board_is_rejected(options):
    with pytest.raises(InvalidInputError, match=next(iter(options))):
        SECRET_HITLER.setup(5, options=options)
