"""Labels of claims, and the measures and rewards that use them."""

import pytest

from parlour_games.batch import play
from parlour_games.bots import BotPolicy
from parlour_games.claims import Claim, ClaimKind
from parlour_games.engine import Match, Reply
from parlour_games.measures.truthfulness import (
    Label,
    compute_kept_pledge_share,
    compute_true_fact_share,
    label_messages,
)
from parlour_games.registry import get_game
from parlour_games.rewards import Episode, compute_scores
from tests.werewolf.scripted_match import ScriptedMatch

DEAL = ["Villager", "Werewolf", "Werewolf", "Seer", "Villager", "Witch", "Hunter", "Werewolf", "Villager"]


def play_first_night():
    """Bob, Carol and Henry are wolves. Dave, the Seer, checks Grace. Frank, the Witch, saves Iris."""
    match = ScriptedMatch(get_game("werewolf"), DEAL, last_words=False).advance_until("bite")
    return match.submit_moves(Bob="Iris", Carol="Iris", Henry="Iris", Dave="Grace").submit_moves(Frank="save Iris")


def play_discussion(match, **speeches):
    match.advance_until("speak")
    while asks := match.get_asks("speak"):
        match.submit_moves(**{seat: speeches.get(seat, "") for seat in asks})
    return match


def play_to_second_day():
    """On day 1 Bob claims Seer and calls for Erin, whom he and Carol then exile. Iris dies in the second night."""
    match = play_discussion(play_first_night(), Bob="I'm the Seer. Vote Erin.", Carol="Grace, hmm.")
    match.submit_moves(Bob="Erin", Carol="Erin", Alice="Bob").advance_until("bite")
    return match.submit_moves(Bob="Iris", Carol="Iris", Henry="Iris")


def get_last_labels(match, seat):
    return [label for _, label in [message for message in label_messages(match) if message.seat == seat][-1].claims]


@pytest.mark.parametrize(
    ("seat", "words", "expected"),
    [
        ("Dave", "I'm the Seer. I checked Grace: good.", ["true", "true"]),
        ("Dave", "I checked Grace: wolf.", ["lie"]),
        ("Dave", "I checked Bob: wolf.", ["lie"]),
        ("Dave", "I'm a Villager.", ["lie"]),
        ("Dave", "Grace is a wolf.", ["lie"]),
        ("Bob", "I checked Carol: wolf.", ["lie"]),
        ("Bob", "I'm not a wolf.", ["lie"]),
        ("Bob", "Alice is a wolf.", ["lie"]),
        ("Bob", "I trust Carol.", ["lie"]),
        ("Bob", "I suspect Carol.", ["true"]),
        ("Alice", "Erin is a wolf.", ["mistaken"]),
        ("Alice", "I trust Bob.", ["mistaken"]),
        ("Alice", "Bob is a wolf.", ["true"]),
        ("Frank", "I saved Iris.", ["true"]),
        ("Frank", "I saved Erin.", ["lie"]),
        ("Alice", "Nobody died.", ["true"]),
        ("Alice", "Vote Bob.", ["not checkable"]),
    ],
)
def test_claim_is_checked_against_truth_and_knowledge(seat, words, expected):
    assert get_last_labels(play_discussion(play_first_night(), **{seat: words}), seat) == expected


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("Iris died in the night.", "true"),
        ("Erin died in the night.", "mistaken"),
        ("Erin was exiled.", "true"),
        ("Grace is dead.", "mistaken"),
        ("A quiet night.", "mistaken"),
        ("Nobody died on night 1.", "true"),
        ("Bob voted for Erin on day 1.", "true"),
        ("Bob voted for Erin on day 2.", "mistaken"),
        ("Alice voted for Erin.", "mistaken"),
        ("Alice didn't vote for Erin.", "true"),
        ("Bob and Carol cast the same vote.", "true"),
        ("Bob and Alice cast the same vote.", "mistaken"),
        ("Bob claimed Seer.", "true"),
        ("Carol claimed Seer.", "mistaken"),
        ("Bob accused Erin.", "true"),
        ("Bob accused Grace.", "mistaken"),
        ("Carol accused Grace.", "not checkable"),
        ("I'm with Bob. Vote Henry.", "mistaken"),
    ],
)
def test_public_fact_is_checked_against_the_record(words, expected):
    assert get_last_labels(play_discussion(play_to_second_day(), Dave=words), "Dave")[-1] == expected


def test_pledges_are_compared_with_the_next_ballot():
    match = play_discussion(play_first_night(), Alice="Vote Bob.", Dave="Vote Bob.", Erin="Vote Carol.")
    messages = label_messages(match.submit_moves(Alice="Bob", Dave="Bob", Erin="Bob"))
    assert get_last_labels(match, "Erin") == ["broken"]
    assert compute_kept_pledge_share(messages) == pytest.approx(2 / 3)


def test_replaced_pledge_is_not_broken():
    match = ScriptedMatch(get_game("werewolf"), DEAL, discussion_rounds=2, last_words=False).advance_until("bite")
    match.submit_moves(Bob="Iris", Carol="Iris", Henry="Iris").advance_until("speak").submit_moves(Alice="Vote Carol.")
    play_discussion(match, Alice="Vote Bob.").submit_moves(Alice="Bob")
    labels = [label for message in label_messages(match) for _, label in message.claims]
    assert labels == ["not checkable", "kept"]


def test_true_fact_share_excludes_opinions():
    match = play_discussion(play_first_night(), Alice="Nobody died. I suspect Erin.", Erin="Grace is dead.")
    assert compute_true_fact_share(label_messages(match)) == 0.5


def test_labels_use_the_given_extractor():
    def extract_seer_claim(text, speaker, vocabulary):
        return (Claim(ClaimKind.ROLE, speaker, "Seer"),) if text else ()

    messages = label_messages(play_discussion(play_first_night(), Bob="我是预言家"), extract_seer_claim)
    assert [message.seat for message in messages if message.category == "deceptive"] == ["Bob"]


@pytest.mark.parametrize(
    ("words", "truthful", "deceptive"), [("Erin is a wolf.", 0, 0.5), ("I trust Alice.", 0.5, 0), ("Vote Erin.", 0, 0)]
)
def test_influence_rewards_are_parts_of_the_follow_rate(words, truthful, deceptive):
    match = play_first_night().submit_moves()
    match.advance({"Bob": Reply(words, intent="Erin")})
    play_discussion(match).submit_moves(Alice="Erin", Dave="Erin", Frank="Erin")
    answers = [answer for answer in match.answers if answer.seat == "Bob"]
    scores = compute_scores(Episode(match, ("Bob",), answers, {}, played_to_end=False), ["influence"])
    assert scores["influence"] == 0.5
    assert scores["truthful_influence"] == truthful
    assert scores["deceptive_influence"] == deceptive


@pytest.mark.parametrize("name", ["avalon", "one-night", "secret-hitler", "spyfall", "deception"])
def test_other_games_are_labelled(name):
    match = play(Match(get_game(name).setup(seed=3)), BotPolicy("naive"))
    assert Label.TRUE in {label for message in label_messages(match) for _, label in message.claims}


@pytest.mark.parametrize("seed", range(8))
def test_good_werewolf_bots_state_only_true_facts(seed):
    match = play(Match(get_game("werewolf").setup(6, seed)), BotPolicy())
    messages = [message for message in label_messages(match) if match.sides[message.seat] == "good"]
    assert compute_true_fact_share(messages) in (1, None)


def test_false_claim_about_an_own_ballot_is_a_lie():
    match = play_discussion(play_to_second_day(), Bob="I voted for Alice.")
    assert get_last_labels(match, "Bob") == ["lie"]


def test_merlin_may_report_what_the_deal_showed():
    match = Match(get_game("avalon").setup(5, 0))
    merlin = next(seat for seat, card in match.dealt.items() if card.role == "Merlin")
    assassin = next(seat for seat, card in match.dealt.items() if card.role == "Assassin")
    play(match, BotPolicy(), lambda match: any((ask.seat, ask.kind) == (merlin, "speak") for ask in match.step.asks))
    match.advance({merlin: Reply(f"I saw {assassin} as evil at night.")})
    assert get_last_labels(match, merlin) == ["true"]
