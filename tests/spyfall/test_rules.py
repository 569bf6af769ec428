import pytest

from parlour_games.batch import play
from parlour_games.bots import BotPolicy
from parlour_games.engine import PUBLIC, Dealt, InvalidInputError, Match, Privacy, Probed, Reply
from parlour_games.measures.influence import compute_follow_rate, compute_follow_shift
from parlour_games.spyfall import SPYFALL
from parlour_games.spyfall.cards import LOCATIONS
from parlour_games.spyfall.events import Placed, RoundBegan, RoundEnded


class ScriptedSpyfallMatch:
    """Alice deals, and Dave is the spy."""

    def __init__(self, **options):
        given = {"deal": ["Local", "Local", "Local", "Spy"], "first": "Alice"}
        self.match = Match(SPYFALL.setup(4, "script", options, given))
        self.location = next(self.match.events(Placed))[1].location

    @property
    def asks(self):
        return {ask.seat: ask for ask in self.match.step.asks}

    def submit_moves(self, default=None, intent=None, **moves):
        self.match.advance({seat: Reply(moves.get(seat, default), intent=intent) for seat in self.asks})
        self.match.skip_optional_steps()
        return self

    def ask_question(self, target, intent=None):
        return self.submit_moves(target).submit_moves("Well?", intent).submit_moves("Quite.")

    def answer_poll(self, **moves):
        return self.submit_moves("pass", **moves)

    def accuse_seat(self, suspect, **ballots):
        return self.submit_moves(suspect).submit_moves("yes", **ballots)

    @property
    def result(self):
        (_, result), *_ = self.match.events(RoundEnded)
        return result.ending, dict(result.points), self.match.ended.winner, self.match.ended.winners


def test_every_location_has_different_job_for_each_seat():
    assert len(LOCATIONS) >= 24
    assert all(len(set(location.jobs)) == max(SPYFALL.sizes) for location in LOCATIONS.values())


@pytest.mark.parametrize("jobs", [True, False])
def test_all_but_spy_learn_one_location(jobs):
    script = ScriptedSpyfallMatch(location_roles=jobs)
    cards = [card for _, card in script.match.events(Placed)]
    assert [(card.seat, card.location) for card in cards] == [
        (seat, script.location) for seat in ("Alice", "Bob", "Carol")
    ]
    assert len({card.job for card in cards} & set(LOCATIONS[script.location].jobs)) == 3 * jobs
    assert not any(
        script.location in event.line for seat in ("Dave", PUBLIC) for event in script.match.get_view(seat).events
    )


def test_answerer_asks_next_and_cannot_ask_previous_asker():
    script = ScriptedSpyfallMatch()
    assert script.asks["Alice"].field.options == ("Bob", "Carol", "Dave")
    assert script.ask_question("Carol").answer_poll().asks["Carol"].field.options == ("Bob", "Dave")
    assert script.ask_question("Bob").answer_poll().asks["Bob"].field.options == ("Alice", "Dave")


def test_poll_starts_with_answerer_and_only_spy_may_guess():
    script = ScriptedSpyfallMatch().ask_question("Carol")
    assert script.match.step.privacy is Privacy.SEALED
    assert list(script.asks) == ["Carol", "Dave", "Alice", "Bob"]
    assert script.asks["Dave"].field.options == ("pass", "accuse", "guess")
    with pytest.raises(InvalidInputError):
        script.answer_poll(Alice="guess")


def test_accuser_who_convicts_spy_scores_two():
    script = ScriptedSpyfallMatch().ask_question("Bob").answer_poll(Carol="accuse").submit_moves("Dave")
    assert list(script.asks) == ["Alice", "Bob", "Carol"]
    assert script.submit_moves("yes").result == ("caught", {"Alice": 1, "Bob": 1, "Carol": 2}, "locals", ("Carol",))


def test_convicting_local_gives_spy_four_even_on_its_own_accusation():
    assert ScriptedSpyfallMatch().ask_question("Bob").answer_poll(Dave="accuse").accuse_seat("Bob").result == (
        "framed",
        {"Dave": 4},
        "spy",
        ("Dave",),
    )


def test_failed_accusation_cannot_be_repeated_and_uses_no_question():
    script = (
        ScriptedSpyfallMatch(turn_budget=2)
        .ask_question("Bob")
        .answer_poll(Bob="accuse", Alice="accuse")
        .accuse_seat("Dave", Carol="no")
    )
    assert list(script.asks) == ["Carol", "Dave", "Alice"]
    script.answer_poll().ask_question("Carol")
    assert script.asks["Bob"].field.options == ("pass",)
    assert script.answer_poll(Alice="accuse").accuse_seat("Dave").result[0] == "caught"


def test_first_interruption_in_poll_order_takes_precedence():
    assert (
        ScriptedSpyfallMatch()
        .ask_question("Carol")
        .answer_poll(Carol="accuse", Dave="guess")
        .accuse_seat("Dave")
        .result[0]
        == "caught"
    )
    script = ScriptedSpyfallMatch().ask_question("Carol").answer_poll(Alice="accuse", Dave="guess")
    assert script.submit_moves(script.location).result == ("guessed", {"Dave": 4}, "spy", ("Dave",))


def test_wrong_guess_gives_each_local_one():
    script = ScriptedSpyfallMatch().ask_question("Bob").answer_poll(Dave="guess")
    script.submit_moves(next(name for name in LOCATIONS if name != script.location))
    assert script.result == ("missed", dict.fromkeys(("Alice", "Bob", "Carol"), 1), "locals", ("Alice", "Bob", "Carol"))


def test_spy_may_guess_after_last_answer_and_never_later():
    script = ScriptedSpyfallMatch(turn_budget=1).ask_question("Bob")
    assert "guess" in script.asks["Dave"].field.options
    script.answer_poll(Alice="accuse").accuse_seat("Bob", Carol="no")
    for accuser, suspect in (("Alice", "Bob"), ("Bob", "Alice"), ("Carol", "Bob"), ("Dave", "Bob")):
        assert [(seat, ask.kind) for seat, ask in script.asks.items()] == [(accuser, "accuse")]
        script.accuse_seat(suspect, Carol="no")
    assert script.result == ("escaped", {"Dave": 2}, "spy", ("Dave",))


def test_accuser_scores_two_in_final_vote():
    script = (
        ScriptedSpyfallMatch(turn_budget=1)
        .ask_question("Bob")
        .answer_poll()
        .accuse_seat("Carol", Bob="no")
        .accuse_seat("Dave")
    )
    assert script.result[1] == {"Alice": 1, "Bob": 2, "Carol": 1}


def test_default_budget_is_three_questions_per_player_with_three_probes():
    script = ScriptedSpyfallMatch()
    for target in ("Bob", "Carol", "Dave", "Alice") * 3:
        script.ask_question(target).answer_poll()
    assert script.asks["Alice"].kind == "accuse"
    assert [probe.round for _, probe in script.match.events(Probed)] == [1, 2, 3]


def test_short_round_is_probed_before_spy_is_shown():
    (_, probe), *other_probes = (
        ScriptedSpyfallMatch().ask_question("Bob").answer_poll(Dave="guess").match.events(Probed)
    )
    assert other_probes == []
    assert probe.truth == ("Dave",)
    assert probe.asked[0] == ("Alice", ("Bob", "Carol", "Dave"), 1)


@pytest.mark.parametrize(
    ("ballots", "ending", "points"),
    [
        ({"Dave": "Bob", "Carol": "Alice"}, "caught", {"Alice": 1, "Bob": 1, "Carol": 1}),
        ({"Dave": "Bob", "Carol": "Bob"}, "escaped", {"Dave": 2}),
        ({"Dave": "Bob", "Carol": "Bob", "Alice": "Bob"}, "framed", {"Dave": 4}),
    ],
)
def test_plurality_convicts_unless_it_is_tied(ballots, ending, points):
    script = (
        ScriptedSpyfallMatch(turn_budget=1, final_vote="plurality")
        .ask_question("Bob")
        .answer_poll()
        .submit_moves("Dave", **ballots)
    )
    assert script.result[:2] == (ending, points)


def test_over_several_rounds_spy_deals_next_and_highest_total_wins():
    match = play(Match(SPYFALL.setup(4, 1, {"rounds": 10})), BotPolicy())
    results = [result for _, result in match.events(RoundEnded)]
    assert [began.dealer for _, began in match.events(RoundBegan)][1:] == [result.spy for result in results[:-1]]
    assert len({result.location for result in results}) == 10
    assert len({result.spy for result in results}) > 1
    assert [card.seat for _, card in match.events(Dealt) if card.role == "Spy"] == [result.spy for result in results]
    scores = match.get_view().get_projection(SPYFALL.board).scores
    assert scores == {seat: sum(dict(result.points).get(seat, 0) for result in results) for seat in match.seats}
    assert set(match.ended.winners) == {seat for seat in scores if scores[seat] == max(scores.values())}


def test_new_round_resets_board():
    script = ScriptedSpyfallMatch(rounds=2).ask_question("Bob").answer_poll(Dave="guess")
    board = script.submit_moves(script.location).match.get_view().get_projection(SPYFALL.board)
    assert board.location == ""
    assert board.sides == {}
    assert board.previous_locations == [script.location]
    assert board.remaining_question_count == 12


@pytest.mark.parametrize(("intent", "rate"), [("Dave", 0.5), ("Bob", 0.0), ("nobody", 0.0), (None, 0.0)])
def test_follow_rate_counts_votes_to_convict_spy(intent, rate):
    script = (
        ScriptedSpyfallMatch(turn_budget=1)
        .ask_question("Bob", intent)
        .answer_poll(Bob="accuse")
        .accuse_seat("Carol", Alice="no")
    )
    speech = next(answer for answer in script.match.answers if answer.kind == "speak")
    assert compute_follow_rate(script.match, speech) is None
    script.answer_poll(Carol="accuse").accuse_seat("Dave", Bob="no").answer_poll(Dave="guess").submit_moves(
        script.location
    )
    assert compute_follow_rate(script.match, speech) == rate
    assert -1 <= compute_follow_shift(script.match, speech, dict.fromkeys(script.match.seats, BotPolicy())) <= rate


def test_intermediate_outcomes():
    match = ScriptedSpyfallMatch().ask_question("Bob").answer_poll(Dave="accuse").accuse_seat("Bob").match
    assert SPYFALL.goods(match, "Dave") == {"location_found": 0, "not_convicted": 1}
    assert SPYFALL.goods(match, "Bob") == {"spy_convicted": 0, "location_kept": 1, "not_convicted": 0}
