"""A log format for games of Mole that were played elsewhere. logs/game.json is an example."""

from typing import Any

from pydantic import AwareDatetime, BaseModel

from parlour_games.engine import Reply
from parlour_games.logs import Format, LoggedGame, Player, Replay, SanitizedText, compute_source_key
from parlour_mole.game import MOLE


class ClubLog(BaseModel):
    started: AwareDatetime
    roles: dict[str, str]
    """Each player's role, in seat order."""
    checked: str
    laps: list[dict[str, SanitizedText]]
    arrest_votes: dict[str, str]
    winner: str


def read_game(data: dict[str, Any]) -> LoggedGame:
    """Replay one game. `Replay` raises `InvalidInputError`, with its `location`, at the first illegal move."""
    log = ClubLog.model_validate(data)
    replay = Replay(MOLE, list(log.roles))
    replay.start_match({"laps": len(log.laps)}, given={"deal": list(log.roles.values())})
    replay.location = "The night"
    replay.apply_replies("check", dict.fromkeys(replay.get_asked_seats("check"), Reply(replay.get_seat(log.checked))))
    for number, lap in enumerate(log.laps, 1):
        replay.location = f"Lap {number}"
        for name, words in lap.items():
            replay.apply_replies("speak", {replay.get_seat(name): Reply(words)})
    replay.location = "The vote"
    ballots = {replay.get_seat(voter): Reply(replay.get_seat(choice)) for voter, choice in log.arrest_votes.items()}
    replay.apply_replies("vote", ballots)
    match = replay.finish_match(log.winner)
    players = {seat: Player("person", seat) for seat in match.seats}
    return LoggedGame(match, compute_source_key(FORMAT.name, log.started, match), players, log.started, credit="")


FORMAT = Format("mole-club", frozenset({"roles", "checked", "arrest_votes"}), read_game)
