"""No view, count, pending step, prompt or bot reply depends on hidden state. See noninterference.py."""

from dataclasses import replace
from random import Random

import pytest

from parlour_games.agents.prompts import render_prompt
from parlour_games.agents.reply_schema import ReplySchema
from parlour_games.agents.spec import AgentSpec
from parlour_games.bots import BotPolicy
from parlour_games.engine import EVERYONE, PUBLIC
from parlour_games.engine.transcript import Transcript
from parlour_games.errors import PromptTooLongError
from parlour_games.testing.cases import GameTests, get_played_matches, play_to_end
from parlour_games.testing.noninterference import (
    MatchTrace,
    assert_no_leak,
    change_answer,
    generate_indistinguishable_pairs,
    resample_secrets,
    swap_cards,
)

MUTATIONS = (swap_cards, change_answer, resample_secrets)


SCAFFOLDS = {"belief": True, "intent": True, "odds": True, "forecast": True}


AGENTS = [AgentSpec(kind="local", style=style, **SCAFFOLDS) for style in ("transcript", "digest")]


def check_match(match, mutations=MUTATIONS, max_seat_count=None):
    """Compare `match` with one variant per mutation, as the public and as up to `max_seat_count` seats.

    Return the fraction of steps that each comparison covered.
    """
    trace, rng, coverages = MatchTrace.from_match(match), Random(match.setup.seed), []
    for mutate in mutations:
        variant, informed_seats = mutate(trace, rng)
        if variant.match.log != match.log:
            seats = [seat for seat in match.seats if seat not in informed_seats]
            viewers = [PUBLIC, *rng.sample(seats, len(seats))[:max_seat_count]]
            coverages += [(assert_no_leak(trace, variant, viewer) + 1) / match.number for viewer in viewers]
    return coverages


def check_matches(game, size=None, options=None, game_count=6):
    """Check `game_count` matches. Half use bots, which reach later phases than random players do."""
    players = [None, BotPolicy("naive")]
    matches = (play_to_end(game.setup(size, seed, options), players[seed % 2]) for seed in range(game_count))
    return [coverage for match in matches for coverage in check_match(match, MUTATIONS * 3)]


def render_prompts(spec, request):
    """Return the reply schema, the full prompt and, if it fits, a prompt with a truncated transcript."""
    schema = ReplySchema(spec, request)
    full_prompt = render_prompt(spec, request, schema, 10**9, count_characters)
    character_limit = count_characters(full_prompt.messages) - len(request.view.get_projection(Transcript).text) // 4
    try:
        return (
            schema.get_json_schema(),
            full_prompt,
            render_prompt(spec, request, schema, character_limit, count_characters),
        )
    except PromptTooLongError:
        return schema.get_json_schema(), full_prompt


def count_characters(messages):
    return sum(len(message["content"]) for message in messages)


def collect_view_outputs(match, viewer):
    """Return every output that is computed from the view of `viewer`."""
    view = match.get_view(viewer)
    board = view.get_projection(match.game.board)
    requests = [match.build_request(ask) for ask in match.step.asks if ask.seat == viewer]
    return {
        "counts": (len(view.events), match.ask_counts.get(viewer)),
        "transcript": view.get_projection(Transcript).text,
        "board": (board.digest(), [board.marks(seat) for seat in match.seats], board.get_suspects_field()),
        "requests": [(request.ask, request.seed, request.belief) for request in requests],
        "prompts": [render_prompts(spec, request) for spec in AGENTS for request in requests],
        "bots": [BotPolicy(level).answer(requests) for level in ("random", *match.game.bots)],
    }


def inject_fault(game, emit=None, step=None):
    """Return a copy of `game` whose events pass through `emit` and whose steps pass through `step`."""

    def play(table):
        original_emit = table.emit
        if emit:
            table.emit = lambda event, *, audience: original_emit(**emit(table, event, audience))
        rules, moves = game.play(table), None
        while True:
            try:
                original_step = rules.send(moves)
            except StopIteration as stop:
                return stop.value
            moves = yield from step(table, original_step) if step else yield_step(original_step)

    return replace(game, play=play)


def yield_step(step):
    return (yield step)


def assert_leak_detected(game, size=None, options=None):
    with pytest.raises(AssertionError, match="A secret changed"):
        check_matches(game, size, options, game_count=40)


class LeakTests(GameTests):
    """No game in `games` reveals a secret to a viewer, other than by a permitted disclosure."""

    def test_no_setup_leaks(self, game, size):
        assert sum(
            coverage for match in get_played_matches(game, size) for coverage in check_match(match, max_seat_count=3)
        )

    def test_default_options_do_not_leak_at_any_size(self, game):
        assert sum(sum(check_match(get_played_matches(game, size)[0], max_seat_count=3)) for size in game.sizes)

    def test_leak_check_covers_most_steps(self, game):
        coverages = check_matches(game)
        assert sum(coverage > 0.8 for coverage in coverages) > len(coverages) / 8, (
            "Secrets are disclosed too early for the check to cover most steps."
        )

    def test_outputs_derived_from_view_do_not_leak(self, game):
        setup, request_count = game.setup(seed=3), 0
        dealt = play_to_end(setup).dealt
        for viewer in (PUBLIC, *{card.role: seat for seat, card in dealt.items()}.values()):
            for pair in generate_indistinguishable_pairs(setup, viewer, count=2, changes=MUTATIONS):
                steps = MatchTrace.from_match(pair[0]).steps
                own_step_numbers = [
                    number for number, step in enumerate(steps) if any(ask.seat == viewer for ask in step.asks)
                ]
                for number in [*own_step_numbers[-3:], pair[0].number]:
                    first, second = (collect_view_outputs(match.fork(at=number), viewer) for match in pair)
                    assert first == second
                    request_count += len(first["requests"])
        assert request_count

    @pytest.mark.parametrize("to", ["the public", "every seat"])
    def test_detects_broadcast_of_private_event(self, game, to):
        matches = [match for size in game.sizes for match in get_played_matches(game, size)]
        private = {type(event): match.setup for match in matches for event, to, _ in match.log if PUBLIC not in to}
        assert private
        for kind, setup in private.items():

            def emit(table, event, audience, kind=kind):
                if type(event) is kind and PUBLIC not in audience:
                    audience = EVERYONE if to == "the public" else table.seats
                return {"event": event, "audience": audience}

            print(f"Sending {kind.__name__} to {to}")
            assert_leak_detected(inject_fault(game, emit=emit), len(setup.seats), setup.options)
