"""Per-viewer event lists and their projections, from which prompts, bots, pages and API responses are built."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from parlour_games.engine.events import Event
    from parlour_games.engine.game import Game, Options


class View:
    """The public setup and one viewer's events. It holds no reference to the match, its seed or its deal."""

    __slots__ = ("_projections", "events", "game", "options", "seats", "viewer")

    def __init__(
        self, game: Game, seats: tuple[str, ...], options: Options, viewer: str, events: Iterable[Event] = ()
    ) -> None:
        self.game = game
        self.seats = seats
        self.options = options
        self.viewer = viewer
        self.events = list(events)
        self._projections: dict[type, Any] = {}

    def get_projection[F: Projection](self, projection_class: type[F]) -> F:
        """Return this view's cached instance of `projection_class`, after applying the events that are new to it."""
        projection = self._projections.get(projection_class)
        if projection is None:
            projection = self._projections[projection_class] = projection_class(self)
        if projection.applied_event_count < len(self.events):
            projection.apply_events(self.events[projection.applied_event_count :])
            projection.applied_event_count = len(self.events)
        return projection

    def get_prefix(self, event_count: int) -> View:
        """Return a new view with only the first `event_count` events."""
        return View(self.game, self.seats, self.options, self.viewer, self.events[:event_count])


class Projection:
    """State that is computed incrementally from a view's events, such as a board, a transcript or a bot."""

    def __init__(self, view: View) -> None:
        self.game = view.game
        self.seats = view.seats
        self.options = view.options
        self.viewer = view.viewer
        self.applied_event_count = 0

    def see(self, event: Event) -> None:
        """Update the state with the next event. Each event is applied exactly once."""
        raise NotImplementedError

    def apply_events(self, events: list[Event]) -> None:
        for event in events:
            self.see(event)
