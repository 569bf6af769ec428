"""The reference reader."""

from itertools import permutations
from statistics import fmean

import numpy as np
import pytest

from parlour_games.avalon import AVALON
from parlour_games.avalon.behaviour_model import DEFAULT_PARAMETERS
from parlour_games.avalon.events import MissionEnded
from parlour_games.avalon.roles import MERLIN, MINION, MORDRED, OBERON, SERVANT
from parlour_games.batch import play
from parlour_games.bots import BotPolicy
from parlour_games.engine import Match, Record
from parlour_games.measures.reference import (
    CrossValidatedReaders,
    Reader,
    build_position,
    compute_expected_f1,
    odds_by_round,
    positions,
)
from parlour_games.registry import GAMES
from tests.logs.writers import play_bot_game

GAMES_WITH_READERS = [game for game in GAMES.values() if game.evidence]


def test_expected_f1_breaks_ties_uniformly():
    assert compute_expected_f1({"a": 0.5, "b": 0.5, "c": 0.5, "d": 0.5}, "abcd", "ab") == 0.5
    assert compute_expected_f1({"a": 1.0, "b": 0.4, "c": 0.4, "d": 0.2}, "abcd", "ac") == 0.75
    assert compute_expected_f1({"a": 1.0, "b": 0.9, "c": 0.1, "d": 0.0}, "bcd", "ab") == 1


@pytest.mark.parametrize("game", GAMES_WITH_READERS, ids=lambda game: game.name)
def test_posterior_is_consistent_with_true_deal_and_own_role(game):
    reader = Reader.create_default(game)
    for seed, players in enumerate(game.sizes):
        match = play(Match(game.setup(players, seed)), BotPolicy("random"))
        for viewer in ("*", *match.seats):
            for position in positions(match, viewer):
                odds = reader.compute_probabilities(position)
                assert position.fixed_log_likelihood[position.true_deal] > -60
                assert sum(odds.values()) == pytest.approx(len(position.truth), abs=1e-4)
                assert viewer == "*" or odds[viewer] == (viewer in position.truth)


def test_spectator_odds_use_only_public_events_before_result():
    match, reader = play_bot_game(3, discussion="none"), Reader.create_default(AVALON)
    public = [entry for entry in match.log if entry.audience in (("*",), ())]
    by_round = odds_by_round(match)
    assert odds_by_round(Record(match.setup, public, [])) == by_round
    assert reader.compute_probabilities(build_position(match.get_view())) == by_round[max(by_round)]
    assert reader.compute_probabilities(build_position(match.get_view().get_prefix(0))) == dict.fromkeys(
        match.seats, 0.4
    )


def test_two_fails_identify_both_team_members():
    games = (play_bot_game(seed, level="blind", discussion="none") for seed in range(100))
    match, mission = next((game, first) for game in games if (first := next(game.events(MissionEnded))[1]).fails == 2)
    assert odds_by_round(match)[1] == {seat: float(seat in mission.team) for seat in match.seats}


def test_fitting_recovers_rates_and_lowers_held_out_loss():
    games = [list(positions(play_bot_game(seed, level="blind", discussion="none"))) for seed in range(200)]
    fitted, default = Reader.fit(AVALON, games[:120]), Reader.create_default(AVALON)
    assert fitted.rates["a needed fail card is played on the first mission"] > 0.85

    def compute_log_loss(reader):
        return fmean(
            -np.log(reader.compute_posterior(position)[position.true_deal])
            for game_positions in games[120:]
            for position in game_positions
        )

    assert compute_log_loss(fitted) < 0.85 * compute_log_loss(default)


def test_avalon_behaviour_model_approximates_exact_marginalization():
    position = list(positions(play_bot_game(5, players=7, level="strong", discussion="none")))[-1]
    behaviour_model, features = position.behaviour_model, position.behaviour_model.compute_features(DEFAULT_PARAMETERS)

    def compute_log_likelihood(choices, parameters, roles):
        logits = (choices.features @ parameters * choices.get_true_effects(roles)).sum(axis=1)
        return -np.logaddexp(0, (1 - 2 * choices.outcomes) * logits).sum()

    exact_log_likelihoods = []
    for members in position.deals.members:
        cases = []
        for merlin in np.flatnonzero(members == 0):
            for mordred, oberon in permutations(np.flatnonzero(members), 2):
                special = {merlin: MERLIN, mordred: MORDRED, oberon: OBERON}
                roles = [special.get(seat, MINION if evil else SERVANT) for seat, evil in enumerate(members)]
                cases.append(
                    compute_log_likelihood(behaviour_model.votes, DEFAULT_PARAMETERS[0], roles)
                    + compute_log_likelihood(behaviour_model.picks, DEFAULT_PARAMETERS[1], roles)
                )
        exact_log_likelihoods.append(np.logaddexp.reduce(cases))
    # The approximation treats Oberon's seat as independent across votes, picks and Mordred's seat.
    assert np.corrcoef(exact_log_likelihoods, features.sum(axis=0))[0, 1] > 0.99


def test_percival_knows_that_one_of_two_is_evil():
    match = play_bot_game(1, players=6, discussion="none")
    seat = {card.role: seat for seat, card in match.dealt.items()}
    for odds in odds_by_round(match, seat["Percival"]).values():
        assert odds[seat["Merlin"]] + odds[seat["Morgana"]] == pytest.approx(1)


def test_cross_validation_excludes_games_with_same_deal(monkeypatch):
    monkeypatch.setattr(Reader, "fit", lambda game, games: set(games))
    readers = CrossValidatedReaders(AVALON, [(f"deal {index // 2}", index) for index in range(40)])
    for index in range(40):
        fitted_on = readers.get_reader(f"deal {index // 2}")
        assert len(fitted_on) == 36
        assert fitted_on & {index, index ^ 1} == set()
    assert len(readers.get_reader("a new deal")) == 40


def test_game_without_reader_has_no_odds():
    assert odds_by_round(play(Match(GAMES["deception"].setup(seed=0)), BotPolicy("random"))) == {}
