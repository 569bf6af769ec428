"""The transcript: a view rendered as text for a model's prompt."""

from operator import attrgetter

from parlour_games.engine.events import Event
from parlour_games.engine.view import Projection, View

get_event_line = attrgetter("line")


class Transcript(Projection):
    """One line per event. `text` is append-only, so that a model's prefix cache stays valid."""

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self.text = ""

    def apply_events(self, events: list[Event]) -> None:
        self.text += "".join(map(get_event_line, events))
