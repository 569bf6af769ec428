"""The columns that identify a game, a seat and a step in every export."""

from bisect import bisect_left
from typing import Any

from parlour_games.engine import Phase, Probed
from parlour_games.logs.types import LoggedGame

Row = dict[str, Any]


def get_object(data: Row, key: str) -> Row:
    """Return `data[key]` if it is a JSON object, and otherwise an empty one: imported metadata can have any shape."""
    return value if isinstance(value := data.get(key), dict) else {}


class GameContext:
    def __init__(self, logged: LoggedGame) -> None:
        record = logged.record
        self.logged = logged
        self.record = record
        trial = get_object(logged.extras, "trial")
        self.moment = trial["moment"] if isinstance(trial.get("moment"), int) else None
        """In an experiment on single decisions, the only step that the `focal_seats`' own players answered."""
        self.focal_seats = trial["focal"] if isinstance(trial.get("focal"), list) else []
        self._phases = [(step, phase.round) for step, phase in record.events(Phase)]
        self._probe_rounds = {step: probe.round for step, probe in record.events(Probed)}
        dealt, sides, winners = record.dealt, record.sides, record.side_winners
        self._seat_columns = {
            seat: {
                "seat": seat,
                "player": logged.players[seat].name,
                "player_kind": logged.players[seat].kind,
                "role": dealt[seat].role,
                "side": sides[seat],
                "won": seat in winners,
            }
            for seat in record.seats
        }
        self.game_columns = {"game_id": logged.key, "game": record.game.name}

    def get_seat_columns(self, seat: str) -> Row:
        return self._seat_columns[seat]

    def get_step_columns(self, step: int, seat: str) -> Row:
        """Return the game's, the step's and the seat's columns. The player is "" if another agent made this move."""
        phase_count = bisect_left(self._phases, (step,))
        round_number = self._probe_rounds.get(step, self._phases[phase_count - 1][1] if phase_count else 0)
        columns = {**self.game_columns, "step": step, "round": round_number, **self._seat_columns[seat]}
        is_other_agent = self.moment is not None and step != self.moment and seat in self.focal_seats
        return columns | {"player": "", "player_kind": ""} if is_other_agent else columns

    def list_seats_with_scaffold(self, scaffold: str) -> list[str]:
        """Return the seats whose model was asked for the output `scaffold`, such as "odds"."""
        agents = get_object(self.logged.extras, "agents")
        return [
            seat
            for seat, player in self.logged.players.items()
            if player.kind == "model" and get_object(agents, player.name).get(scaffold)
        ]
