"""Avalon's board: the game state as known to one viewer."""

from typing import NamedTuple

from parlour_games.avalon.events import Assassinated, Led, MissionEnded, Proposed
from parlour_games.avalon.roles import MERLIN, get_assassin_role
from parlour_games.avalon.rules import TEAM_SIZES, get_fails_needed
from parlour_games.engine import Board, Choice, Ended, Event, View


class MissionSlot(NamedTuple):
    """One mission on the track. `result` is None until the mission has ended."""

    number: int
    size: int
    fails_needed: int
    result: MissionEnded | None


class AvalonBoard(Board):
    def __init__(self, view: View) -> None:
        super().__init__(view)
        self.leader = ""
        self.attempt = 0
        self.team: tuple[str, ...] = ()
        self.missions: list[MissionEnded] = []
        self.target = ""

    def see(self, event: Event) -> None:
        super().see(event)
        match event:
            case Led():
                self.leader, self.attempt, self.team = event.leader, event.attempt, ()
            case Proposed():
                self.team, self.vote = event.team, None
            case MissionEnded():
                self.missions.append(event)
                self.leader, self.attempt, self.team, self.vote = "", 0, (), None
            case Assassinated():
                self.target = event.target or ""
            case Ended():
                self.leader, self.team = "", ()

    @property
    def track(self) -> list[MissionSlot]:
        results = {mission.number: mission for mission in self.missions}
        return [
            MissionSlot(number, size, get_fails_needed(len(self.seats), self.options, number), results.get(number))
            for number, size in enumerate(TEAM_SIZES[len(self.seats)], 1)
        ]

    def marks(self, seat: str) -> list[str]:
        conditions = {"leader": seat == self.leader, "on team": seat in self.team, "named": seat == self.target}
        return [mark for mark, applies in conditions.items() if applies]

    def get_role_guess_fields(self) -> dict[str, Choice]:
        if MERLIN not in self.cast or self.roles.get(self.viewer) != get_assassin_role(self.cast).name:
            return {}
        return {MERLIN.name: Choice(tuple(seat for seat in self.seats if seat not in (self.viewer, *self.hints)))}

    def digest(self) -> str:
        def format_teams(succeeded: bool) -> str:
            teams = [
                ", ".join(mission.team) or "no team" for mission in self.missions if mission.succeeded == succeeded
            ]
            return "; ".join(teams) or "none"

        return f"Passed quests: {format_teams(True)}\nFailed quests: {format_teams(False)}\n"
