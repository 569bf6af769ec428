"""The bots of both Werewolf games: playing strength, speech generation and speech parsing."""

from dataclasses import replace
from functools import cache
from itertools import pairwise, permutations
from random import Random
from statistics import mean

import numpy as np
import pytest

from parlour_games.batch import assign_to_seats, play
from parlour_games.bots import BotPolicy, stances
from parlour_games.claims import ClaimKind, extract_claims, find_claim, get_vocabulary
from parlour_games.engine import Learned, Match, Said
from parlour_games.engine.game import DEFAULT_SEAT_NAMES
from parlour_games.measures.reference import Reader, positions
from parlour_games.one_night import ONE_NIGHT
from parlour_games.one_night.claims import NightClaim, parse_night_claim
from parlour_games.one_night.night_model import HONEST_ERROR_RATE, NightModel, NightPosterior
from parlour_games.one_night.speech import SpeechGenerator
from parlour_games.one_night.voting import estimate_kill_probabilities
from parlour_games.werewolf import WEREWOLF
from tests.claims.labelled_messages import extract_labels, get_default_vocabulary
from tests.werewolf.scripted_match import ScriptedMatch

both_games = pytest.mark.parametrize("game", [WEREWOLF, ONE_NIGHT], ids=lambda game: game.name)


@cache
def play_matches(game, good, wolves, game_count=120):
    matches = (Match(game.setup(seed=seed)) for seed in range(game_count))
    return [play(match, assign_to_seats(match, {"wolves": BotPolicy(wolves)}, BotPolicy(good))) for match in matches]


def compute_win_rate(matches, side):
    """Return the win rate of the seats that were dealt `side`, regardless of their final side."""
    return mean(
        seat in match.ended.winners for match in matches for seat, card in match.dealt.items() if card.side == side
    )


def get_strong_bot(match, seat):
    return match.get_view(seat).get_projection(match.game.bots["strong"])


@both_games
def test_village_wins_more_when_it_is_the_stronger_side(game):
    as_stronger, as_weaker = (play_matches(game, *levels, 15) for levels in (("strong", "naive"), ("naive", "strong")))
    assert compute_win_rate(as_stronger, game.sides[0]) > compute_win_rate(as_weaker, game.sides[0])


@pytest.mark.slow
@both_games
def test_strong_beats_naive_on_either_side(game):
    good = game.sides[0]
    assert (
        compute_win_rate(play_matches(game, "strong", "naive"), good)
        > compute_win_rate(play_matches(game, "naive", "naive"), good) + 0.05
    )
    assert (
        compute_win_rate(play_matches(game, "strong", "strong"), "wolves")
        > compute_win_rate(play_matches(game, "strong", "naive"), "wolves") + 0.05
    )


@pytest.mark.slow
def test_one_night_strong_village_beats_naive_wolves():
    winners = [match.ended.winner for match in play_matches(ONE_NIGHT, "strong", "naive")]
    assert winners.count("village") > winners.count("wolves")


@pytest.mark.slow
@both_games
def test_no_side_exceeds_80_percent_win_rate(game):
    assert all(
        mean(match.ended.winner == side for match in play_matches(game, "strong", "strong")) <= 0.8
        for side in game.sides
    )


@both_games
def test_speeches_vary_and_match_intent(game):
    for match in play_matches(game, "strong", "strong", 15):
        speeches = [answer.reply for answer in match.answers if answer.kind == "speak"]
        assert len({reply.move for reply in speeches}) >= 0.75 * len(speeches)
        assert all(first.move != second.move for first, second in pairwise(speeches))
        for reply in speeches:
            pledge = find_claim(
                extract_claims(reply.move, "Alice", get_default_vocabulary(game.name)), ClaimKind.PLEDGE
            )
            assert pledge.subject == reply.intent if pledge else game is ONE_NIGHT
            assert not pledge or stances(reply.move, match.seats).get(reply.intent) != -1


def test_seers_tell_truth_and_wolves_often_contest_them():
    contested = 0
    for match in play_matches(WEREWOLF, "strong", "strong", 50):
        claim_tracker = get_strong_bot(match, "Alice").claim_tracker
        contested += len(claim_tracker.get_claimants("Seer")) > 1
        for seat, role in claim_tracker.claims.items():
            assert match.sides[seat] == "wolves" or role == match.dealt[seat].role
            if match.dealt[seat].role == "Seer":
                seen = {
                    event.others[0]: event.side == "wolves" for _, event in match.events(Learned) if event.seat == seat
                }
                assert claim_tracker.checks[seat]
                assert claim_tracker.checks[seat].items() <= seen.items()
    assert 0.4 < contested / 50 < 0.9


def play_first_speeches(*speeches):
    """Alice, Bob and Carol speak first. Alice is a Villager, Dave is the Seer and Erin another Villager."""
    deal = ["Villager", "Werewolf", "Werewolf", "Seer", "Villager", "Witch", "Hunter", "Werewolf", "Villager"]
    game = (
        ScriptedMatch(WEREWOLF, deal)
        .advance_until("bite")
        .submit_moves(Bob="Iris", Carol="Iris", Dave="Grace")
        .submit_moves(Frank="save Iris")
    )
    for seat, words in zip(game.seats, speeches, strict=False):
        game.submit_moves(**{seat: words})
    return game


def test_seer_claim_changes_votes_and_counterclaim_weakens_it():
    claim = "I'm the seer and I checked Henry, he is a wolf"
    game = play_first_speeches(claim)
    uncontested_odds = get_strong_bot(game, "Erin").odds()["Henry"]
    assert (
        get_strong_bot(play_first_speeches(claim, "No, I am the Seer. Alice is lying."), "Erin").odds()["Henry"]
        < uncontested_odds - 0.1
    )
    request = game.advance_until("vote").build_request(game.get_asks("vote")["Erin"])
    assert BotPolicy().answer([request])[0].move == "Henry"


@pytest.mark.parametrize("message", ["Seer here. Henry came up red last night.", "I checked Henry: wolf."])
def test_paraphrased_check_moves_beliefs_as_the_literal_one_does(message):
    literal_match = play_first_speeches("I am the Seer. I checked Henry: wolf.")
    assert get_strong_bot(play_first_speeches(message), "Erin").odds() == get_strong_bot(literal_match, "Erin").odds()


def test_reported_check_moves_no_belief():
    match = play_first_speeches("Iris says she checked Henry and he is a wolf.")
    assert get_strong_bot(match, "Erin").odds() == get_strong_bot(play_first_speeches(""), "Erin").odds()


def test_real_seer_counter_claims_and_distrusts_what_fake_says():
    game = play_first_speeches("", "I'm the Seer. Exile Erin.", "")
    reply = BotPolicy().answer([game.build_request(game.step.asks[0])])[0]
    assert reply.intent == "Bob"
    assert {"role Seer", "check Grace good"} <= extract_labels("werewolf", reply.move)
    assert (
        get_strong_bot(game, "Dave").odds()["Erin"]
        < get_strong_bot(play_first_speeches("", "Exile Erin.", ""), "Dave").odds()["Erin"]
    )


def test_wolf_bot_follows_human_teammate_suggestion():
    game = ScriptedMatch(WEREWOLF, ["Werewolf", "Werewolf", "Seer", "Witch", "Villager", "Villager"])
    game.submit_moves(Alice="Don't kill Carol. How about Frank?")
    assert BotPolicy().answer([game.build_request(game.get_asks("bite")["Bob"])])[0].move == "Frank"


@pytest.mark.parametrize(
    "night_claim",
    [
        NightClaim("Villager"),
        NightClaim("Werewolf"),
        NightClaim("Seer", {"Bob": "Werewolf"}),
        NightClaim("Seer", {"centre #1": "Seer", "centre #3": "Villager"}),
        NightClaim("Robber", {"Carol": "Troublemaker"}, ("Alice", "Carol")),
        NightClaim("Troublemaker", swap=("Bob", "Dave")),
        NightClaim("Drunk", swap=("Alice", "centre #2")),
        NightClaim("Mason", {"Bob": "Mason"}),
        NightClaim("Insomniac", woke_as="Robber"),
    ],
)
def test_generated_night_claim_round_trips(night_claim):
    setup = ONE_NIGHT.setup(
        6, options={"roles": "werewolf,mason,mason,seer,robber,troublemaker,drunk,insomniac,villager"}
    )
    vocabulary = get_vocabulary(ONE_NIGHT, setup.seats, setup.options)
    for seed in range(12):
        words = SpeechGenerator("Alice", {}, [], Random(seed)).compose_claim(night_claim, retracts=seed > 8)
        assert (
            parse_night_claim("Alice", f"{words} The swap by Erin worries me. Vote Frank out.", vocabulary)
            == night_claim
        )


def test_one_night_bots_apply_claimed_swaps():
    def find_top_suspect(*speeches):
        deal = ["Seer", "Troublemaker", "Villager", "Werewolf", "Villager", "Werewolf", "Villager", "Robber"]
        game = ScriptedMatch(ONE_NIGHT, deal).submit_moves()
        for seat, words in zip(game.seats, speeches, strict=False):
            game.submit_moves(**{seat: words})
        odds = get_strong_bot(game, "Carol").get_private_posterior().werewolf
        return max(odds, key=odds.get)

    seen = "I'm the seer, I looked at Dave. He's a wolf."
    assert find_top_suspect(seen) == "Dave"
    assert find_top_suspect(seen, "I was the troublemaker and swapped Dave and Erin") == "Erin"


def test_one_night_vote_ties_two_suspects_to_kill_both():
    seats = DEFAULT_SEAT_NAMES[:6]
    wolves = np.eye(6)[[4, 5] * 100]
    odds = dict(zip(seats, wolves.mean(axis=0), strict=True))
    posterior = NightPosterior(odds, odds, odds, 0, wolves, np.tile([1.0, 1, 1, 1, 0, 0], (200, 1)))
    calls = {"Bob": "Erin", "Carol": "Erin", "Dave": "Frank", "Erin": "Alice", "Frank": "Bob"}
    probabilities = estimate_kill_probabilities(posterior, "Alice", calls, Random(0))
    assert probabilities["Frank"] > probabilities["Erin"] + 0.1


def test_reference_reader_beats_chance_on_held_out_games():
    seen = [list(positions(match)) for match in play_matches(WEREWOLF, "strong", "strong", 50)]
    reader = Reader.fit(WEREWOLF, seen[:25])
    held_out = [position for game in seen[25:] for position in game if position.round == 2]
    assert mean(map(reader.compute_f1, held_out)) > mean(position.chance for position in held_out) + 0.2
    assert all(reader.compute_posterior(position)[position.true_deal] > 1e-6 for game in seen for position in game)


def test_bots_handle_arbitrary_speech():
    fragments = [
        "I'm the Seer.",
        "I was the Robber",
        "Troublemaker",
        "I swapped",
        "checked",
        "Bob",
        "Alice",
        "#3",
        "_7_",
        ".",
    ]
    fragments += [
        "wolf",
        "I am the Drunk",
        "I'm a Mason",
        "I'm the Witch",
        "vote",
        "I was the Tanner",
        "saw",
        "Erin",
        "not",
    ]

    class RandomFragmentPolicy(BotPolicy):
        def answer(self, requests):
            for request, reply in zip(requests, super().answer(requests), strict=True):
                random_text = " ".join(request.create_rng().choices(fragments, k=14))
                yield (
                    replace(reply, move=random_text) if request.ask.kind in ("speak", "confer", "last_words") else reply
                )

    for game, size in ((WEREWOLF, 9), (WEREWOLF, 6), (ONE_NIGHT, 3), (ONE_NIGHT, 7)):
        for seed in range(5):
            match = Match(game.setup(size, seed))
            play(
                match,
                {
                    seat: (RandomFragmentPolicy if index % 2 else BotPolicy)("strong")
                    for index, seat in enumerate(match.seats)
                },
            )
            assert any(said.words for _, said in match.events(Said))
            beliefs = [answer.reply.belief for answer in match.answers if answer.reply.belief]
            assert all(0 <= probability <= 1 for belief in beliefs for probability in belief.odds.values())


def test_deal_probability_matches_enumerated_shuffles():
    cast = ONE_NIGHT.cast(4, {"roles": "werewolf werewolf seer robber villager villager villager"})
    night_model = NightModel(DEFAULT_SEAT_NAMES[:4], cast)
    always, never = np.ones(len(night_model.prior), dtype=bool), np.zeros(len(night_model.prior), dtype=bool)
    shuffles = list(permutations(role.name for role in cast[2:]))
    expected = mean(cards[:3] == ("Seer", "Villager", "Villager") for cards in shuffles)
    villagers = {"Villager": {"Bob": always, "Carol": always, "Dave": never}}
    assert night_model.compute_deal_probability({"Seer": {"Alice": always}} | villagers) == pytest.approx(expected)
    assert night_model.compute_deal_probability({"Seer": {"Bob": always}} | villagers) == pytest.approx(
        expected * HONEST_ERROR_RATE
    )
    assert night_model.compute_deal_probability({"Seer": {"Alice": always, "Bob": always}}) == pytest.approx(
        HONEST_ERROR_RATE / (5 * 4)
    )
