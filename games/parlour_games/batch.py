"""Run many matches concurrently in memory, batching their requests to each model."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import closing
from itertools import islice

from parlour_games.cancellation import wait_for_first
from parlour_games.engine import Ask, InvalidInputError, Match, Policy, Record, Reply, Status, Text

SeatPolicies = Mapping[str, Policy]
"""The policy of each seat."""


def assign_to_seats[T](record: Record, assignments: Mapping[str, T], default: T) -> dict[str, T]:
    """Return each seat's value from `assignments`, or `default` if no key selects the seat.

    A key is, in order of precedence, a seat name, a seat number (from 1), a role, a side or "all". Any other key raises
    `InvalidInputError`.
    """
    values_by_selector = {selector.strip().casefold(): value for selector, value in assignments.items()}
    cast = record.game.cast(len(record.seats), record.setup.options)
    valid_selectors = [*record.seats, *dict.fromkeys(role.name for role in cast), *record.game.sides, "all"]
    seat_numbers = {str(index + 1) for index in range(len(record.seats))}
    for selector in values_by_selector.keys() - {name.casefold() for name in valid_selectors} - seat_numbers:
        raise InvalidInputError(
            f"{selector!r} is not a seat, role or side. Use a seat's number or one of: {', '.join(valid_selectors)}."
        )
    dealt, values_by_seat = record.dealt, {}
    for number, seat in enumerate(record.seats, 1):
        selectors = (seat.casefold(), str(number), dealt[seat].role.casefold(), dealt[seat].side, "all")
        values_by_seat[seat] = next(
            (values_by_selector[key] for key in selectors if key in values_by_selector), default
        )
    return values_by_seat


Replies = dict[Match, dict[str, Reply]]


class RequestBatcher:
    """Dispatches asks to policies in batches, and collects their replies.

    A policy with a `submit` method gets each request immediately and returns a future, so a match's next request does
    not wait for other matches. A policy with a `batched` attribute is called only when no match can advance, which
    maximises its batch size. Its speech requests go last: they take many decoding steps, and a step costs little more
    for a large batch than for one request. A policy with a `select_policy` method delegates each ask to the policy that
    it returns, which is dispatched by the same rules.
    """

    def __init__(self) -> None:
        self.replies: Replies = {}
        self.queues: dict[tuple[int, bool], tuple[Policy, list[tuple[Match, Ask]]]] = {}
        self.futures: dict[Future[Reply], tuple[Match, str]] = {}

    def enqueue_asks(self, asks: Iterable[tuple[Match, Ask, Policy]]) -> None:
        for match, ask, policy in asks:
            self.replies.setdefault(match, {})
            while hasattr(policy, "select_policy"):
                policy = policy.select_policy(ask)
            if ask.field.forced is not None:
                self.replies[match][ask.seat] = Reply(ask.field.forced, Status.FORCED)
            elif hasattr(policy, "submit"):
                self.futures[policy.submit(match.build_request(ask))] = match, ask.seat
            else:
                is_speech = isinstance(ask.field, Text) and hasattr(policy, "batched")
                self.queues.setdefault((id(policy), is_speech), (policy, []))[1].append((match, ask))

    def process_pending(self, blocking: bool) -> set[Match]:
        """Collect the replies that need no wait or, if `blocking`, at least one. Return the matches still pending."""
        ready_keys = [key for key, (policy, _) in self.queues.items() if blocking or not hasattr(policy, "batched")]
        ready_keys = [(policy_id, is_speech) for policy_id, is_speech in ready_keys if not is_speech] or ready_keys
        for policy, queue in map(self.queues.pop, ready_keys):
            replies = policy.answer([match.build_request(ask) for match, ask in queue])
            for (match, ask), reply in zip(queue, replies, strict=True):
                self.replies[match][ask.seat] = reply
        if self.futures:
            must_wait = blocking and not ready_keys
            done_futures = wait_for_first(self.futures) if must_wait else [*filter(Future.done, self.futures)]
            for future in done_futures:
                match, seat = self.futures.pop(future)
                self.replies[match][seat] = future.result()
        queued_matches = {match for _, queue in self.queues.values() for match, _ in queue}
        return queued_matches | {match for match, _ in self.futures.values()}

    def close(self) -> None:
        """Cancel the pending futures, so that requests that are still unsent are never sent."""
        for future in self.futures:
            future.cancel()


def collect_replies(asks: Iterable[tuple[Match, Ask, Policy]]) -> Replies:
    """Return the replies to `asks`, in as few policy calls as possible. An ask with one legal move needs no call."""
    with closing(RequestBatcher()) as batcher:
        batcher.enqueue_asks(asks)
        while batcher.process_pending(blocking=True):
            pass
        return batcher.replies


def play_many(
    tables: Iterable[tuple[Match, SeatPolicies]],
    max_concurrency: int = 64,
    until: Callable[[Match], bool] | None = None,
) -> Iterator[Match]:
    """Play up to `max_concurrency` matches at once, and yield each when it ends or `until(match)` is true.

    A match that waits for a server does not block the others. After an exception, every match is at a step boundary and
    can be resumed.
    """
    unstarted = iter(tables)
    active: list[tuple[Match, SeatPolicies]] = []
    pending: set[Match] = set()
    with closing(RequestBatcher()) as batcher:
        while active := active + list(islice(unstarted, max_concurrency - len(active))):
            ready = [table for table in active if table[0] not in pending]
            finished = {match: None for match, _ in ready if match.step is None or (until and until(match))}
            yield from finished
            active = [table for table in active if table[0] not in finished]
            steps = [
                (match, match.step, seat_policies)
                for match, seat_policies in ready
                if match.step and match not in finished
            ]
            batcher.enqueue_asks(
                (match, ask, seat_policies[ask.seat]) for match, step, seat_policies in steps for ask in step.asks
            )
            pending = batcher.process_pending(blocking=not ready)
            for match, _ in active:
                if match not in pending:
                    match.advance(batcher.replies.pop(match, {}))


def play(match: Match, players: Policy | SeatPolicies, until: Callable[[Match], bool] | None = None) -> Match:
    """Play `match` until it ends or `until(match)` is true. `players` is one policy for all seats, or one per seat."""
    seat_policies = players if isinstance(players, Mapping) else dict.fromkeys(match.seats, players)
    return next(play_many([(match, seat_policies)], until=until))
