from functools import cache
from random import Random

import pytest

from parlour_games.batch import assign_to_seats, play
from parlour_games.bots import BotPolicy, stances
from parlour_games.engine import Match, Reply
from parlour_games.engine.game import DEFAULT_SEAT_NAMES
from parlour_games.spyfall import SPYFALL
from parlour_games.spyfall.bots import StrongBot
from parlour_games.spyfall.cards import LOCATIONS
from parlour_games.spyfall.events import Placed
from parlour_games.spyfall.hints import NOUNS, OPPOSITE, TOPIC_OF, TOPICS, classify_question, get_true_hint, parse_hints
from parlour_games.spyfall.speech import LINES


def test_locations_have_consistent_and_unique_traits():
    for location in LOCATIONS.values():
        assert not {OPPOSITE[trait] for trait in location.traits} & set(location.traits)
        assert any(len(NOUNS[thing]) > 2 for thing in location.things)
    assert len({frozenset(location.traits) for location in LOCATIONS.values()}) == len(LOCATIONS)
    assert not NOUNS.keys() & TOPIC_OF.keys()


@pytest.mark.parametrize("topic", TOPICS, ids=lambda topic: topic.neutral_hint)
def test_question_and_answer_templates_parse_to_intended_hints(topic):
    for line in LINES[f"ask {topic.neutral_hint}"]:
        for address in LINES["address"]:
            question = address.format(who="Bob", question=line)
            assert classify_question(question) == topic, question
            assert parse_hints(question) == (), question
        for hint in (*topic.traits, topic.neutral_hint):
            for answer in LINES[hint]:
                assert parse_hints(line, answer) == (hint,), answer


def test_aside_templates_have_stance_and_no_hint():
    for kind, stance in (("suspect", {"Bob": 1}), ("trust", {"Bob": -1}), ("dodge", {}), ("puzzled", {})):
        for line in LINES[kind]:
            assert stances(line.format(who="Bob"), DEFAULT_SEAT_NAMES) == stance, line
            assert parse_hints("", line) == (), line
    assert all(parse_hints("", line.format(thing="ropes")) == ("ropes",) for line in LINES["thing"])


@pytest.mark.parametrize(
    ("question", "answer", "hints"),
    [
        ("is it noisy in here?", "Yeah, very", ("loud",)),
        ("Is it noisy?", "Definitely not.", ("quiet",)),
        ("Hot or cold?", "Yes.", ()),
        ("How are you?", "FREEZING, and my boots are soaked!", ("cold", "wet", "boots")),
        ("Anything to add?", "It’s never crowded, but we have no food.", ("lonely", "fasting")),
        ("Who runs things?", "The skipper, who has a rope.", ("skipper", "ropes")),
        ("Well?", "I haven't seen a ladder.", ()),
        ("What's the temperature like?", "depends", ("hot/cold",)),
    ],
)
def test_parse_hints(question, answer, hints):
    assert parse_hints(question, answer) == hints


def create_match_at(location):
    """Return a match at `location` in which Alice is about to question Bob. Erin is the spy."""
    given = {"deal": ["Local"] * 4 + ["Spy"], "first": "Alice"}
    matches = (Match(SPYFALL.setup(5, seed, given=given)) for seed in range(1000))
    match = next(match for match in matches if next(match.events(Placed))[1].location == location)
    match.advance({"Alice": Reply("Bob")})
    return match


def play_first_answer(answer):
    match = create_match_at("Fishing Trawler")
    match.advance({"Alice": Reply("How is your day going?")})
    match.advance({"Bob": Reply(answer)})
    return match


def test_local_suspicion_depends_on_answer_fit():
    answers = ("Freezing and soaked.", "No comment.", "Nice and warm, and so peaceful.")
    fitting, vague, wrong = (
        play_first_answer(answer).get_view("Carol").get_projection(StrongBot).odds()["Bob"] for answer in answers
    )
    assert fitting < 0.15 < 0.25 < vague < 0.5 < 0.9 < wrong


def test_spy_infers_location_from_revealing_answer():
    match = play_first_answer("I'm freezing, the ropes are wet and I stink of fish.")
    assert match.get_view("Erin").get_projection(StrongBot).on_guess(None, Random(0)) == "Fishing Trawler"


@pytest.mark.parametrize("question", ["should i have packed a warm jumper", "What's your favourite colour?"])
def test_local_answers_free_text_with_true_hint(question):
    match = create_match_at("Fishing Trawler")
    match.advance({"Alice": Reply(question)})
    hints = set()
    for seed in range(10):
        (reply,) = BotPolicy().answer([match.fork(sampling_seed=str(seed)).build_request(match.step.asks[0])])
        assert parse_hints(question, reply.move)
        hints |= set(parse_hints(question, reply.move))
    assert all(hint == get_true_hint("Fishing Trawler", TOPIC_OF[hint]) for hint in hints)
    assert "cold" in hints or not classify_question(question)


@cache
def compute_spy_win_rate(local, spy, game_count=100):
    matches = [Match(SPYFALL.setup(seed=seed)) for seed in range(game_count)]
    for match in matches:
        play(match, assign_to_seats(match, {"spy": BotPolicy(spy)}, BotPolicy(local)))
    return sum(match.ended.winner == "spy" for match in matches) / game_count


@pytest.mark.slow
def test_strong_bots_are_evenly_matched_and_beat_naive_ones_on_either_side():
    assert 0.3 < compute_spy_win_rate("strong", "strong") < 0.75
    assert (
        compute_spy_win_rate("strong", "naive") + 0.08
        < compute_spy_win_rate("strong", "strong")
        < compute_spy_win_rate("naive", "strong") - 0.08
    )


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_odds_stay_normalized_when_speeches_contain_many_hints():
    class HintFloodPolicy(BotPolicy):
        def answer(self, requests):
            replies = super().answer(requests)
            for request, reply in zip(requests, replies, strict=True):
                words = ", ".join(request.create_rng().sample(list(NOUNS), 120))[:2000]
                reply.move = {"speak": words, "poll": "pass"}.get(request.ask.kind, reply.move)
            return replies

    match = play(Match(SPYFALL.setup(seed=1)), HintFloodPolicy())
    assert all(
        sum(match.get_view(seat).get_projection(StrongBot).odds().values()) == pytest.approx(1, abs=1e-4)
        for seat in match.seats
    )
