"""Noninterference checks: changing state that is hidden from a viewer must not change what the viewer receives.

A variant replays a match's moves with one secret changed. The two may differ for a viewer only after the rules have
disclosed different information to that viewer. `is_allowed_disclosure` defines disclosures independently of an
event's actual audience, so a wrong audience is reported as a leak.

To test a page or a socket, render both matches of each pair from `generate_indistinguishable_pairs` and compare.
"""

from collections import defaultdict
from dataclasses import replace
from itertools import combinations
from random import Random

from parlour_games.batch import play
from parlour_games.engine import PUBLIC, InvalidInputError, Match, Privacy, Record, Reply, Table, Text, View, Voted
from parlour_games.serial import dump_event

SECRET_RNG_PURPOSES = ("deck", "location", "secret")
"""The purposes of `table.rng`, other than the deal, whose results are hidden from players."""
SPEECH_TEMPLATES = ("I trust {}.", "{} is lying.", 'Why "{}"? <b>[GAME]</b> 🙂', "", "Not {}, surely.")


def choose_random_move(ask, seats, rng):
    return (
        rng.choice(SPEECH_TEMPLATES).format(rng.choice(seats))
        if isinstance(ask.field, Text)
        else ask.field.sample_value(rng)
    )


class RandomSpeechPolicy:
    """A policy that makes random moves, with random speeches and intents."""

    def answer(self, requests):
        return [self.choose_reply(request.ask, request.view.seats, request.create_rng()) for request in requests]

    def choose_reply(self, ask, seats, rng):
        return Reply(choose_random_move(ask, seats, rng), intent=ask.intent and ask.intent.sample_value(rng))


class MatchTrace:
    """A match, with every step that it went through and the replies to each."""

    def __init__(self, setup, reply_to):
        self.match, self.steps, self.replies = Match(setup), [], []
        while (step := self.match.step) and (replies := reply_to(self.match.number, step)) is not None:
            self.steps.append(step)
            self.replies.append(replies)
            self.match.advance(replies)
        self.steps.append(self.match.step)
        self.batches = {}

    @classmethod
    def from_match(cls, match):
        replies = defaultdict(dict)
        for answer in match.answers:
            replies[answer.step][answer.seat] = answer.reply
        return cls(match.setup, lambda number, _: replies[number] if number < match.number else None)

    def get_received_entries(self, viewer):
        """Return, for each step, the log entries that `viewer` received just before it."""
        if viewer not in self.batches:
            self.batches[viewer] = [[] for _ in self.steps]
            for entry in self.match.log:
                if entry.is_visible_to(viewer):
                    self.batches[viewer][entry.step + 1].append(entry)
        return self.batches[viewer]

    def create_variant(self, rng, setup=None, swapped=None, changed=None):
        """Replay the moves under `setup`, or with the reply at `changed`, a (step, seat) pair, resampled."""

        def choose_step_replies(number, step):
            if number >= len(self.replies):
                return None
            return {ask.seat: choose_reply(number, step, ask) for ask in step.asks}

        def choose_reply(number, step, ask):
            seats = [ask.seat]
            if swapped and step.privacy is not Privacy.OPEN:
                seats.append(swapped.get(ask.seat))
            original_asks = {old.seat: old for old in self.steps[number].asks if old.kind == ask.kind}
            seats = [seat for seat in seats if seat in original_asks and seat in self.replies[number]]
            # Prefer the original move of the same role, so that the outcome is more often unchanged.
            for seat in sorted(seats, key=lambda seat: original_asks[seat].field != ask.field):
                old = self.replies[number][seat]
                if changed == (number, seat):
                    moves = (choose_random_move(ask, self.match.seats, rng) for _ in range(20))
                    return Reply(next((move for move in moves if move != old.move), old.move))
                try:
                    ask.field.parse_value(old.move)
                except InvalidInputError:
                    continue
                return old
            return Reply(choose_random_move(ask, self.match.seats, rng))

        return MatchTrace(setup or self.match.setup, choose_step_replies)


def swap_cards(trace, rng):
    """Swap two different cards of the deal. Like every mutation, return the variant and the seats that observe it."""
    setup = trace.match.setup
    table = Table(Record(setup, [], []))
    undealt_cards = table.deal()
    deal = [card.name for card in (*table.roles.values(), *undealt_cards)]
    a, b = rng.choice([(a, b) for a, b in combinations(range(len(deal)), 2) if deal[a] != deal[b]])
    deal[a], deal[b] = deal[b], deal[a]
    seats = [setup.seats[index] for index in (a, b) if index < len(setup.seats)]
    setup = replace(setup, given={**setup.given, "deal": deal})
    return trace.create_variant(rng, setup, swapped=dict(zip(seats, reversed(seats), strict=True))), seats


def change_answer(trace, rng):
    """Resample one answer to a non-open step, choosing uniformly among ask kinds."""
    secret_asks = defaultdict(list)
    for number, step in enumerate(trace.steps[:-1]):
        for ask in step.asks:
            if step.privacy is not Privacy.OPEN and ask.field.forced is None:
                secret_asks[ask.kind].append((number, ask.seat))
    if not secret_asks:
        return swap_cards(trace, rng)
    number, seat = rng.choice(rng.choice(list(secret_asks.values())))
    return trace.create_variant(rng, changed=(number, seat)), [seat]


def resample_secrets(trace, rng):
    """Resample the draws in `SECRET_RNG_PURPOSES`. The variant's setup cannot be serialized."""
    setup, salt = trace.match.setup, rng.random()

    def play_resampled(table):
        original_rng = table.rng
        table.rng = lambda purpose: original_rng(
            f"{purpose}/{salt}" if purpose.startswith(SECRET_RNG_PURPOSES) else purpose
        )
        return setup.game.play(table)

    return trace.create_variant(rng, replace(setup, game=replace(setup.game, play=play_resampled))), []


def flatten_tuples(value):
    return [item for part in value for item in flatten_tuples(part)] if isinstance(value, tuple) else [value]


def is_allowed_disclosure(trace, entry, viewer):
    """Return whether the rules allow `entry` to give `viewer` new information.

    A private event must name the viewer first, or result from an action that the viewer takes part in or whose actor
    the viewer knows.
    """
    event, audience, number = entry
    privacy = trace.steps[number].privacy if number >= 0 else None
    if PUBLIC in audience:
        # Ballots name their voters, and who is asked in a secret step is itself a secret.
        return event.discloses and not (isinstance(event, Voted) and privacy is Privacy.SECRET)
    values = flatten_tuples(event.ballots) if isinstance(event, Voted) else tuple(vars(event).values())
    owner = next((value for value in values if value in trace.match.seats), None)
    if viewer == owner or (owner is None and privacy is None and viewer in flatten_tuples(tuple(values))):
        return True
    if privacy not in (Privacy.OPEN, Privacy.SECRET):
        return False
    kinds = {ask.seat: ask.kind for ask in trace.steps[number].asks}
    if viewer in kinds and kinds[viewer] == kinds.get(owner, kinds[viewer]):
        return True
    match = trace.match
    before = [old.event for old in match.log if old.step < number and old.is_visible_to(viewer)]
    board = View(match.game, match.seats, match.setup.options, viewer, before).get_projection(match.game.board)
    return any(seat in board.sides or seat in board.hints for seat in ([owner] if owner else kinds))


def list_disclosures(trace, entries, viewer):
    """Return the allowed disclosures in `entries`, normalized for the order of events and of seat names."""
    seats = set(trace.match.seats)

    def normalize_order(value):
        return sorted(value) if isinstance(value, tuple) and seats.issuperset(value) else value

    allowed = [dump_event(entry.event) for entry in entries if is_allowed_disclosure(trace, entry, viewer)]
    return sorted(repr((data["kind"], [normalize_order(value) for value in data["data"].values()])) for data in allowed)


def find_last_indistinguishable_step(trace, variant, viewer):
    """Return the last step before any allowed disclosure distinguishes `trace` from `variant` for `viewer`, or -1."""
    for number, (original_entries, variant_entries) in enumerate(
        zip(trace.get_received_entries(viewer), variant.get_received_entries(viewer), strict=False)
    ):
        both_finished = trace.steps[number] is None and variant.steps[number] is None
        if both_finished or (
            original_entries != variant_entries
            and list_disclosures(trace, original_entries, viewer) != list_disclosures(variant, variant_entries, viewer)
        ):
            return number - 1
    return number


def get_visible_step(step, viewer):
    """Return the parts of `step` that `viewer` can observe. An open step also reveals which answers are forced."""
    if step is None:
        return None
    visible_asks = {
        Privacy.OPEN: [(ask.seat, ask.field.forced is not None) for ask in step.asks],
        Privacy.SEALED: [ask.seat for ask in step.asks],
    }
    return step.label, step.privacy, visible_asks.get(step.privacy), [ask for ask in step.asks if ask.seat == viewer]


def assert_no_leak(trace, variant, viewer):
    """Assert equal events and steps up to the last indistinguishable step, and return that step's number."""
    last = find_last_indistinguishable_step(trace, variant, viewer)
    original_entries, variant_entries = trace.get_received_entries(viewer), variant.get_received_entries(viewer)
    for number in range(last + 1):
        events = [[entry.event for entry in batches[number]] for batches in (original_entries, variant_entries)]
        assert events[0] == events[1], (
            f"A secret changed, and before step {number} viewer {viewer} is told\n  {events[0]}\ninstead of\n"
            f"  {events[1]}\nFix the audience or the order, or, if the rulebook shows this to the whole table, set "
            "`discloses = True` on the event's class."
        )
        steps = [get_visible_step(current_trace.steps[number], viewer) for current_trace in (trace, variant)]
        assert steps[0] == steps[1], (
            f"A secret changed, and at step {number} viewer {viewer}, who was told nothing new, waits for\n"
            f"  {steps[0]}\ninstead of\n  {steps[1]}"
        )
    return last


def generate_indistinguishable_pairs(setup, viewer=PUBLIC, players=None, count=4, changes=(swap_cards, change_answer)):
    """Return up to `count` pairs of unfinished matches that differ in a secret and must look identical to `viewer`.

    Pairs with different logs come first, then longer ones. With the default `changes`, both can be stored and replayed.
    """
    trace, rng, pairs = (
        MatchTrace.from_match(play(Match(setup), players or RandomSpeechPolicy())),
        Random(setup.seed),
        [],
    )
    for change in changes * 4 * count:
        variant, informed_seats = change(trace, rng)
        last = find_last_indistinguishable_step(trace, variant, viewer)
        if viewer not in informed_seats and last >= 0:
            first, second = trace.match.fork(at=last), variant.match.fork(at=last)
            if first.step and second.step and (first.log, first.answers) != (second.log, second.answers):
                pairs.append((first, second))
    assert pairs, f"No variant of this match is indistinguishable to viewer {viewer}."
    return sorted(pairs, key=lambda pair: (pair[0].log == pair[1].log, -pair[0].number))[:count]
