"""Deception's rules, case by case. Alice is the Scientist, Bob the Murderer, Carol the Accomplice, Dave the Witness."""

import pytest

from parlour_games.deception import DECEPTION, events
from parlour_games.deception.board import DeceptionBoard
from parlour_games.deception.cards import CLUES, MEANS, TRAITS
from parlour_games.deception.tiles import CAUSE, CAUSES, LOCATIONS, SCENES, TILES
from parlour_games.engine import InvalidInputError, Learned, Match, Reply, Said
from parlour_games.measures.influence import score_speeches


class ScriptedDeceptionMatch:
    """The solution is Bob's first Means and first Clue."""

    def __init__(self, players=7, **options):
        cast = DECEPTION.cast(players, DECEPTION.parse_options(players, options))
        self.match = Match(DECEPTION.setup(players, 0, options, {"deal": [role.name for role in cast]}))

    @property
    def ask(self):
        return self.match.step.asks[0]

    @property
    def result(self):
        return self.match.ended.winner, self.match.ended.reason

    def get_board(self, viewer="*"):
        return self.match.get_view(viewer).get_projection(DeceptionBoard)

    def submit_move(self, move, intent=None):
        self.match.advance({self.ask.seat: Reply(move, intent=intent)})
        self.match.skip_optional_steps()

    def advance_until(self, kind=None, seat=None):
        """Advance until `seat` is asked for `kind`, choosing first options (which skip attempts) and empty speeches."""
        while self.match.step and not (self.ask.kind == kind and seat in (None, self.ask.seat)):
            asks = self.match.step.asks
            self.match.advance({ask.seat: Reply(getattr(ask.field, "options", [""])[0]) for ask in asks})
            self.match.skip_optional_steps()
        return self

    def attempt_solution(self, seat, suspect="Bob", means=0, clue=0):
        self.advance_until("accuse", seat).submit_move(suspect)
        cards = self.get_board().cards[suspect]
        self.submit_move(f"{cards.means[means]} + {cards.clues[clue]}")


@pytest.mark.parametrize(
    ("players", "options", "extra"),
    [
        (4, {}, []),
        (5, {}, []),
        (6, {}, ["Accomplice", "Witness"]),
        (12, {"witness": False}, ["Accomplice"]),
        (7, {"accomplice": False}, []),
    ],
)
def test_cast_for_each_size_and_option(players, options, extra):
    roles = [card.role for card in ScriptedDeceptionMatch(players, **options).match.dealt.values()]
    assert roles == ["Scientist", "Murderer", *extra] + ["Investigator"] * (players - 2 - len(extra))


@pytest.mark.parametrize("cards_per_kind", [3, 4, 5])
def test_all_but_scientist_hold_different_cards(cards_per_kind):
    hands = ScriptedDeceptionMatch(12, cards_per_kind=cards_per_kind).get_board().cards
    assert len(hands) == 11
    assert "Alice" not in hands
    assert len({card for hand in hands.values() for card in hand.means if card in MEANS}) == 11 * cards_per_kind
    assert len({card for hand in hands.values() for card in hand.clues if card in CLUES}) == 11 * cards_per_kind


def test_initial_knowledge_of_each_role():
    game = ScriptedDeceptionMatch().advance_until("locate")
    seats = game.match.seats
    assert game.get_board().roles == {"Alice": "Scientist"}
    assert [seat for seat in seats if game.get_board(seat).solution] == ["Alice", "Bob", "Carol"]
    assert [seat for seat in seats if "Dave" in game.get_board(seat).hints] == ["Alice"]
    assert game.get_board("Carol").hints == {"Bob": "the Murderer"}
    learned = [event for event in game.match.get_view("Dave").events if isinstance(event, Learned)]
    assert learned == [Learned("Dave", ("Bob", "Carol"), "culprits", "culprits")]


def test_murderer_picks_only_their_own_cards():
    game = ScriptedDeceptionMatch()
    hands = game.get_board().cards
    with pytest.raises(InvalidInputError):
        game.submit_move(f"{hands['Bob'].means[0]} + {hands['Carol'].clues[0]}")


def test_six_tiles_are_marked_in_any_order_and_markers_never_move():
    game = ScriptedDeceptionMatch().advance_until("locate")
    game.submit_move("In town")
    tiles = list(game.get_board().tiles)
    assert tiles[:2] == [CAUSE, "In town"]
    assert len(set(tiles) & set(SCENES)) == 4
    game.submit_move("In town: Shrine")
    assert len(game.ask.field.options) == 30
    with pytest.raises(InvalidInputError):
        game.submit_move("In town: Nightclub")


def test_later_rounds_replace_scene_tile_even_newest():
    game = ScriptedDeceptionMatch().advance_until("replace")
    assert len(game.ask.field.options) == 4
    assert set(game.ask.field.options) <= set(SCENES)
    new = list(game.get_board().tiles)[-1]
    game.submit_move(game.ask.field.options[1])
    assert all(option.startswith(new) for option in game.ask.field.options)
    assert new in game.advance_until("replace").ask.field.options
    assert sum(not tile.removed for tile in game.advance_until().get_board().marked) == 6


def test_turn_order_skips_scientist_and_game_ends_without_attempts():
    deal = ["Investigator", "Murderer", "Scientist", "Investigator"]
    game = ScriptedDeceptionMatch()
    game.match = Match(DECEPTION.setup(4, 0, given={"deal": deal}))
    assert [said.seat for _, said in game.advance_until().match.events(Said)] == ["Dave", "Alice", "Bob"] * 6
    assert game.result == ("culprits", "time ran out")


def test_partly_correct_attempt_fails_and_player_keeps_speaking():
    game = ScriptedDeceptionMatch()
    assert not {"Alice", "Erin"} & set(game.advance_until("accuse", "Erin").ask.field.options)
    game.attempt_solution("Erin", clue=1)
    game.attempt_solution("Frank", means=1)
    assert [attempt.text()[-22:] for attempt in game.get_board().attempts.values()] == ["The Scientist says no."] * 2
    kinds = [answer.kind for answer in game.advance_until().match.answers if answer.seat == "Erin"]
    assert kinds.count("speak") == 6
    assert kinds.count("accuse") == 1


def test_culprits_win_when_all_attempts_fail():
    game = ScriptedDeceptionMatch(4)
    game.attempt_solution("Carol", clue=1)
    game.attempt_solution("Dave", clue=2)
    assert not game.match.ended
    game.attempt_solution("Bob", "Carol")
    assert game.result == ("culprits", "every attempt missed")


def test_right_attempt_wins_for_investigators_even_from_accomplice():
    game = ScriptedDeceptionMatch(witness=False)
    game.attempt_solution("Carol")
    assert game.match.ended.winners == ("Alice", "Dave", "Erin", "Frank", "Grace")


@pytest.mark.parametrize(("named", "winner"), [("Dave", "culprits"), ("Erin", "investigators")])
def test_naming_witness_reverses_solved_case(named, winner):
    game = ScriptedDeceptionMatch()
    game.attempt_solution("Erin")
    game.advance_until("silence", "Bob").submit_move(named)
    assert game.result[0] == winner
    assert [seat for seat in game.match.seats if Said("Carol", "", "culprits") in game.match.get_view(seat).events] == [
        "Bob",
        "Carol",
    ]
    assert next(game.match.events(events.WitnessNamed))[1].hit == (named == "Dave")


def test_follow_rate_uses_next_attempt_and_outcomes_count_innocent_attempts():
    game = ScriptedDeceptionMatch()
    for seat, intent in (("Bob", "Erin"), ("Dave", "Bob"), ("Erin", "Frank")):
        game.advance_until("speak", seat).submit_move("Hm.", intent)
    game.attempt_solution("Frank", clue=1)
    game.attempt_solution("Grace", "Erin")
    rates = {score.seat: score.rate for score in score_speeches(game.match) if score.intent}
    assert rates == {"Bob": 0, "Dave": 1, "Erin": 0}
    assert DECEPTION.goods(game.match, "Dave") == {"murderer_accused": 0.5, "case_solved": 0}


def test_cards_and_tiles_use_same_traits():
    assert len(TRAITS) == len(MEANS) + len(CLUES)
    assert len(TILES) == 1 + len(LOCATIONS) + len(SCENES)
    assert all(len(choices) == 6 for choices in TILES.values())
    tile_traits = {trait for choices in TILES.values() for traits in choices.values() for trait in traits.split()}
    assert tile_traits == {trait for traits in TRAITS.values() for trait in traits}
    assert all(TRAITS[card][0] in CAUSES[CAUSE].values() for card in MEANS)
