"""Spyfall's event types."""

from dataclasses import dataclass

from parlour_games.engine import Event

ENDINGS = {
    "caught": "the spy was convicted",
    "framed": "an innocent player was convicted",
    "escaped": "nobody was convicted",
    "guessed": "the spy named the location",
    "missed": "the spy named the wrong location",
}


@dataclass
class RoundBegan(Event):
    number: int
    dealer: str

    def text(self) -> str:
        return f"{self.dealer} deals round {self.number}, and asks first."


@dataclass
class Placed(Event):
    """A local learns the location. `job` is empty if the `location_roles` option is off."""

    seat: str
    location: str
    job: str

    def text(self) -> str:
        job = f", and their job there: {self.job}" if self.job else ""
        return f"{self.seat} secretly learns the location, {self.location}{job}."


@dataclass
class Turned(Event):
    """Starts a turn. The next two speeches are the question of `asker` and the answer of `target`."""

    asker: str
    target: str

    def text(self) -> str:
        return f"{self.asker} has a question for {self.target}."


@dataclass
class Interrupted(Event):
    seat: str
    discloses = True

    def text(self) -> str:
        return f"{self.seat} stops the clock to make an accusation."


@dataclass
class Accused(Event):
    accuser: str
    suspect: str

    def text(self) -> str:
        return f"{self.accuser} accuses {self.suspect} of being the spy."


@dataclass
class SpyStopped(Event):
    discloses = True

    def text(self) -> str:
        return "The spy stops the clock to name the location."


@dataclass
class Guessed(Event):
    seat: str
    location: str

    def text(self) -> str:
        return f"{self.seat} guesses: {self.location}."


@dataclass
class RoundEnded(Event):
    """`ending` is a key of `ENDINGS`. `convicted` is empty if nobody was."""

    spy: str
    location: str
    ending: str
    convicted: str
    points: tuple[tuple[str, int], ...]
    tone = "key"
    discloses = True

    @property
    def spy_won(self) -> bool:
        return self.ending not in ("caught", "missed")

    def text(self) -> str:
        points = ", ".join(f"{seat} {points}" for seat, points in self.points)
        return f"{self.spy} was the spy at the {self.location}, and {ENDINGS[self.ending]}. Points: {points}."
