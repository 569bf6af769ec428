"""Replay logic shared by the Avalon log formats."""

from collections.abc import Sequence

from parlour_games.avalon import AVALON
from parlour_games.avalon.events import MissionEnded
from parlour_games.avalon.roles import DEFAULT_ROLES, ROLES
from parlour_games.engine import Options, Role
from parlour_games.logs.replay import Replay


class AvalonReplay(Replay):
    def __init__(self, names: Sequence[str]) -> None:
        super().__init__(AVALON, names)

    def start_with_roles(
        self, roles: Sequence[Role], options: Options, given: Options | None = None, **players: str | None
    ) -> None:
        """Start the match with `roles` in seat order. `players` adds to `given` a player's name, or None if unknown.

        Options are public, so the "roles" option is in a fixed order that does not reveal the deal.
        """
        is_default_cast = sorted(roles) == sorted(DEFAULT_ROLES[len(roles)])
        role_names = (name for name, role in ROLES.items() for _ in range(roles.count(role)))
        cast = "table" if is_default_cast else ",".join(role_names)
        given_seats = {key: self.get_seat(name) for key, name in players.items() if name is not None}
        self.start_match(
            {"roles": cast, **options}, {"deal": [role.name for role in roles], **given_seats, **(given or {})}
        )

    def check_mission(self, fail_count: int | None, result: str | None) -> None:
        mission = self.get_last_event(MissionEnded)
        if fail_count is not None:
            self.check_equal("the number of fail cards", fail_count, mission.fails)
        self.check_equal("the result", result, "success" if mission.succeeded else "fail")
