"""Helpers that create and advance live tables without a worker process."""

from datetime import timedelta
from random import Random
from unittest.mock import patch

from django.db.models import F
from django.test import Client

from parlour.accounts.models import User
from parlour.agents.models import Agent
from parlour.live import lobby, runner
from parlour.live.moves import submit_move
from parlour.live.state import load_live_state
from parlour.matches.models import Match
from parlour_games import serial
from parlour_games.registry import GAMES


def create_user(name, **fields):
    return User.objects.create_user(name, **fields)


def create_client(user):
    client = Client()
    if user:
        client.force_login(user)
    return client


def create_test_table(*users, game="avalon", seed=1, options=None, **table_fields):
    """Create a table dealt from `seed`, with `users` in the first seats (None is an open seat), then strong bots."""
    rules = GAMES[game]
    players = [*users, *[Agent.objects.get_by_name("strong")] * (rules.default_size - len(users))]
    with patch("secrets.SystemRandom", lambda: Random(seed)):  # An anonymous table's seats are shuffled.
        match = lobby.create_table(rules, players, host=users[0] if users else None, options=options, **table_fields)
    Match.objects.filter(pk=match.pk).update(setup=serial.dump_setup(rules.setup(seed=seed, options=options)))
    return reload_match(match)


def reload_match(match):
    return Match.objects.get(pk=match.pk)


def get_pending_asks(match):
    with load_live_state(reload_match(match)) as state:
        return state.pending_asks


def advance_time(match, seconds):
    """Move the start of the current step `seconds` into the past, and advance `match`."""
    Match.objects.filter(pk=match.pk).update(opened_at=F("opened_at") - timedelta(seconds=seconds))
    runner.advance_match(match.pk)


def play_until(match, until=lambda state: False, choose=None):
    """Submit the human seats' moves, from `choose(ask)` or at random, until the game ends or `until(state)` is true."""
    rng = Random(0)
    for _ in range(2000):
        runner.advance_match(match.pk)
        if not (match := reload_match(match)).is_active:
            return match
        with load_live_state(match) as state:
            if until(state):
                return match
            human_asks = [
                (state.seats[name], ask) for name, ask in state.pending_asks.items() if state.seats[name].user_id
            ]
        for seat, ask in human_asks:
            assert submit_move(seat, match.step, choose(ask) if choose else ask.field.sample_value(rng))
        if not human_asks:
            advance_time(match, 21)
    raise AssertionError("The match did not end within 2000 iterations.")


def collapse_whitespace(html):
    return " ".join(html.split())


def choose_first_option(ask):
    return ask.field.options[0] if ask.field.widget == "choice" else ask.field.sample_value(Random(0))
