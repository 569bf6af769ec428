"""Cooperative cancellation of waits for a model server, which can hang for minutes."""

import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Executor, Future, wait
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Event

POLL_SECONDS = 0.5

cancellation_check: ContextVar[Callable[[], object]] = ContextVar("cancellation_check", default=lambda: None)


@contextmanager
def use_cancellation_check(check: Callable[[], object]) -> Iterator[None]:
    """Call `check` every `POLL_SECONDS` while this thread waits in this module. It cancels the wait by raising."""
    token = cancellation_check.set(check)
    try:
        yield
    finally:
        cancellation_check.reset(token)


def wait_for_first[T](futures: Collection[Future[T]]) -> set[Future[T]]:
    """Block until at least one of `futures` is done, and return those that are."""
    while not (done := wait(futures, POLL_SECONDS, FIRST_COMPLETED).done):
        cancellation_check.get()()
    return done


def wait_for_results[T](futures: Collection[Future[T]]) -> list[T]:
    """Return the results in order. Any exception cancels the remaining futures."""
    try:
        return [wait_for_first([future]).pop().result() for future in futures]
    finally:
        for future in futures:
            future.cancel()


def sleep_cancellably(seconds: float) -> None:
    """Sleep for `seconds`, calling the cancellation check every `POLL_SECONDS`."""
    deadline = time.monotonic() + seconds
    while (remaining := deadline - time.monotonic()) > 0:
        time.sleep(min(remaining, POLL_SECONDS))
        cancellation_check.get()()


class CancellableFuture[T](Future[T]):
    """Runs `function` on `executor`. `cancel` also interrupts a running call, at its next wait in this module."""

    def __init__(self, executor: Executor, function: Callable[[], T]) -> None:
        super().__init__()
        self._cancel_event = Event()
        executor.submit(self._run_function, function)

    def cancel(self) -> bool:
        self._cancel_event.set()
        return super().cancel()

    def _raise_if_cancelled(self) -> None:
        if self._cancel_event.is_set():
            raise CancelledError

    def _run_function(self, function: Callable[[], T]) -> None:
        if self.set_running_or_notify_cancel():
            try:
                with use_cancellation_check(self._raise_if_cancelled):
                    self.set_result(function())
            except BaseException as error:
                self.set_exception(error)
