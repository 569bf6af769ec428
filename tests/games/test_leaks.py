"""The leak suite on the built-in games, and injected leaks that it must detect."""

from dataclasses import replace

import pytest

from parlour_games.avalon import AVALON
from parlour_games.engine import Ask, Choice, Learned, Phase, Privacy, Step
from parlour_games.testing import LeakTests
from parlour_games.testing.cases import get_played_matches
from parlour_games.testing.leaks import assert_leak_detected, inject_fault
from parlour_games.testing.noninterference import (
    MatchTrace,
)
from parlour_games.werewolf import WEREWOLF
from tests.games.cases import AllGames, every_game


class TestLeaks(AllGames, LeakTests):
    pass


def test_detects_role_order_shown_to_percival():
    def emit(table, event, audience):
        if isinstance(event, Learned):
            event = replace(event, others=tuple(sorted(event.others, key=lambda seat: table.roles[seat].name)))
        return {"event": event, "audience": audience}

    assert_leak_detected(inject_fault(AVALON, emit=emit), 6)


def test_detects_secret_in_public_phase_event():
    def emit(table, event, audience):
        if isinstance(event, Phase) and event.round == 2:
            event = replace(event, night=table.roles["Alice"].side == "evil")
        return {"event": event, "audience": audience}

    assert_leak_detected(inject_fault(AVALON, emit=emit))


@every_game
def test_detects_ask_order_that_depends_on_roles(game):
    steps = MatchTrace.from_match(get_played_matches(game, game.default_size)[0]).steps[:-1]
    if not any(len(step.asks) > 1 and step.privacy in (Privacy.OPEN, Privacy.SEALED) for step in steps):
        pytest.skip("The game has no open or sealed step with several asks.")

    def step(table, original_step):
        return (
            yield replace(
                original_step, asks=tuple(sorted(original_step.asks, key=lambda ask: table.roles[ask.seat].side))
            )
        )

    assert_leak_detected(inject_fault(game, step=step))


@every_game
def test_detects_secret_step_that_depends_on_deal(game):
    def step(table, original_step):
        if table.step == 0 and table.roles["Alice"].side == game.hidden:
            yield Step((), "Night", Privacy.SECRET)
        return (yield original_step)

    assert_leak_detected(inject_fault(game, step=step))


def test_detects_skipped_empty_secret_step():
    def step(table, original_step):
        return (yield original_step) if original_step.asks or original_step.privacy is not Privacy.SECRET else {}

    assert_leak_detected(inject_fault(WEREWOLF, step=step), 9)


@every_game
def test_detects_open_step_for_hidden_players(game):
    def step(table, original_step):
        if table.step == 0:
            yield Step.of(
                (Ask(seat, "nod", "Ready?", Choice(("yes", "no"))) for seat in table.get_seats_on_side(game.hidden)),
                "Night",
            )
        return (yield original_step)

    assert_leak_detected(inject_fault(game, step=step))


def test_detects_unsealed_mission_cards():
    def step(table, original_step):
        return (
            yield replace(original_step, privacy=Privacy.OPEN)
            if original_step.privacy is Privacy.SEALED
            else original_step
        )

    assert_leak_detected(inject_fault(AVALON, step=step))


@every_game
def test_detects_secret_in_question(game):
    def step(table, original_step):
        hint = table.roles["Alice"].name
        return (
            yield replace(
                original_step, asks=tuple(replace(ask, question=f"{ask.question} {hint}") for ask in original_step.asks)
            )
        )

    assert_leak_detected(inject_fault(game, step=step))
