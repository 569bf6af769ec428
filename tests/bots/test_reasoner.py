import numpy as np
import pytest

from parlour_games.avalon import AVALON
from parlour_games.bots import Reasoner
from parlour_games.bots.deals import DealSpace
from parlour_games.engine import Dealt, Learned, Said, View

SETUP = AVALON.setup(7)


def compute_odds(*events):
    view = View(AVALON, SETUP.seats, SETUP.options, "Alice", [Dealt("Alice", "Servant", "good"), *events])
    return view.get_projection(Reasoner).odds()


def compute_accusation_shift(*context):
    return compute_odds(*context, Said("Bob", "Carol is lying."))["Carol"] - compute_odds(*context)["Carol"]


def test_accusation_weight_follows_trust_in_speaker():
    good, evil = (Learned("Alice", ("Bob",), side, side) for side in ("good", "evil"))
    vouched, accused = Said("Dave", "I trust Bob."), Said("Dave", "Bob is evil.")
    assert (
        compute_accusation_shift(good)
        > compute_accusation_shift(vouched)
        > compute_accusation_shift()
        > compute_accusation_shift(accused)
        > compute_accusation_shift(evil)
        == pytest.approx(0)
    )


def test_repeated_stance_is_ignored_and_retraction_counts():
    accusation = Said("Bob", "Carol is evil.")
    assert compute_odds(accusation, accusation) == compute_odds(accusation)
    assert compute_odds(accusation, Said("Bob", "I trust Carol."))["Carol"] < compute_odds()["Carol"]


def test_self_claims_are_ignored_and_knowledge_overrides_speech():
    assert compute_odds(Said("Bob", "Bob is good."), Said("Alice", "Carol is evil.")) == compute_odds()
    assert compute_odds(Learned("Alice", ("Carol",), "good", "good"), Said("Bob", "Carol is evil."))["Carol"] == 0


def test_posterior_excludes_deals_unless_knowledge_is_contradictory():
    deals, log_weights = DealSpace(("Alice", "Bob", "Carol"), 1), np.log([1, 3, 4])
    assert deals.compute_posterior(log_weights, {"Carol": False}) == pytest.approx([1 / 4, 3 / 4, 0])
    for known in {}, {"Alice": True, "Bob": True}:
        assert deals.compute_posterior(log_weights, known) == pytest.approx([1 / 8, 3 / 8, 4 / 8])
