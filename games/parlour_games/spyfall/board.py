"""Spyfall's board: the game state as known to one viewer."""

from parlour_games.engine import Board, Event, Phase, Said, View, Voted
from parlour_games.spyfall.cards import LOCATIONS
from parlour_games.spyfall.events import Accused, Guessed, Interrupted, Placed, RoundBegan, RoundEnded, Turned
from parlour_games.spyfall.rules import TIME_UP, get_turn_budget


class SpyfallBoard(Board):
    locations = tuple(LOCATIONS)

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self.budget = get_turn_budget(len(self.seats), self.options)
        self.scores = dict.fromkeys(self.seats, 0)
        self.results: list[RoundEnded] = []
        self.reset_round(0)

    def reset_round(self, round_number: int) -> None:
        self.round = round_number
        self.roles, self.sides = {}, {}
        self.location = self.guess = self.accused = self.job = ""
        self.turn: Turned | None = None
        self.exchange: list[Said] = []
        """The current question, followed by its answer once given."""
        self.round_speeches: list[Said] = []
        """The current round's speeches, alternating between question and answer."""
        self.accusers: list[str] = []
        self.time_up = False

    def see(self, event: Event) -> None:
        super().see(event)
        match event:
            case RoundBegan():
                self.reset_round(event.number)
            case Placed():
                self.location = event.location
                if event.seat == self.viewer:
                    self.job = event.job
            case Turned():
                self.turn, self.exchange, self.vote = event, [], None
            case Said():
                self.exchange.append(event)
                self.round_speeches.append(event)
            case Interrupted():
                self.accusers.append(event.seat)
            case Accused():
                self.accused, self.turn, self.speech, self.vote = event.suspect, None, None, None
            case Voted():
                self.accused = ""
            case Phase() if event.title == TIME_UP:
                self.time_up, self.turn = True, None
            case Guessed():
                self.guess = event.location
            case RoundEnded():
                self.results.append(event)
                self.location, self.turn = event.location, None
                for seat, points in event.points:
                    self.scores[seat] += points

    @property
    def remaining_question_count(self) -> int:
        """The number of questions still to be answered in this round."""
        return self.budget - len(self.round_speeches) // 2

    @property
    def previous_locations(self) -> list[str]:
        """The locations of earlier rounds, which cannot be repeated."""
        return [result.location for result in self.results[: self.round - 1]]

    @property
    def score_sheet(self) -> list[tuple[str, list[int]]]:
        """The location of each finished round, with its points in seat order."""
        return [(result.location, [dict(result.points).get(seat, 0) for seat in self.seats]) for result in self.results]

    def marks(self, seat: str) -> list[str]:
        turn, is_round_over = self.turn, len(self.results) == self.round > 0
        conditions = {
            "asks": turn and seat == turn.asker,
            "answers": turn and seat == turn.target,
            "accused": seat == self.accused,
            "convicted": is_round_over and seat == self.results[-1].convicted,
            "has accused": seat in self.accusers and not is_round_over,
        }
        return [mark for mark, applies in conditions.items() if applies]

    def digest(self) -> str:
        lines = [f"Location: {self.location}" if self.location else f"Possible locations: {', '.join(self.locations)}"]
        lines += [f"Your job there: {self.job}"] if self.job else []
        lines += [f"Earlier locations: {', '.join(self.previous_locations)}"] if self.previous_locations else []
        lines += [
            f"Questions left: {self.remaining_question_count}",
            f"Have accused: {', '.join(self.accusers) or 'nobody'}",
        ]
        last_lap = self.round_speeches[-2 * len(self.seats) :]
        return "".join([*(f"{line}\n" for line in lines), *(speech.line for speech in last_lap)])
