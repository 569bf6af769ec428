"""Importer for logs of human Avalon games from avalongame.online."""

from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import AliasChoices, AliasPath, BaseModel, Field

from parlour_games.avalon import roles
from parlour_games.avalon.events import Assassinated
from parlour_games.engine import InvalidInputError, Reply, Voted
from parlour_games.logs.avalon import AvalonReplay
from parlour_games.logs.types import Format, LoggedGame, Player, compute_source_key

CREDIT = "Played on avalongame.online; logs collected in WhoaWhoa/avalonlogs."
ROLES = {name.upper(): role for name, role in roles.ROLES.items()} | {
    "LOYAL FOLLOWER": roles.SERVANT,
    "EVIL MINION": roles.MINION,
}
WINNERS = {"GOOD_WIN": roles.GOOD, "EVIL_WIN": roles.EVIL, "CANCELED": None}


class Time(BaseModel):
    seconds: int = Field(validation_alias=AliasChoices("_seconds", AliasPath("value", "_seconds")), ge=0, lt=10**11)


class Person(BaseModel):
    name: str


class Card(Person):
    role: str
    assassin: bool = False


class Proposal(BaseModel):
    proposer: str
    team: list[str] = []
    votes: list[str] = []
    state: Literal["APPROVED", "REJECTED", "PENDING"]


class Mission(BaseModel):
    proposals: list[Proposal] = []
    state: Literal["SUCCESS", "FAIL", "PENDING"]
    team: list[str] = []
    fails: int | None = Field(None, alias="numFails")


class Outcome(BaseModel):
    state: Literal["GOOD_WIN", "EVIL_WIN", "CANCELED"]
    roles: list[Card]
    votes: list[dict[str, bool]] = []
    assassinated: str | None = None


class Log(BaseModel):
    players: list[Person]
    missions: list[Mission]
    outcome: Outcome
    created: Time | None = Field(None, alias="timeCreated")


def parse_log(data: dict[str, Any]) -> LoggedGame:
    log = Log.model_validate(data)
    replay, assassins = start_replay(log)
    mission_cards = iter(log.outcome.votes)
    for number, mission in enumerate(log.missions, 1):
        for attempt, proposal in enumerate(mission.proposals, 1):
            replay.location = f"Mission {number}, proposal {attempt}"
            replay_proposal(replay, proposal)
        if mission.state != "PENDING":
            replay.location = f"Mission {number}"
            cards = next(mission_cards, {})
            moves = {replay.get_seat(name): "success" if is_success else "fail" for name, is_success in cards.items()}
            replay.apply_replies("card", {seat: Reply(move) for seat, move in moves.items()})
            replay.check_equal("the team", sorted(mission.team), sorted(cards))
            replay.check_mission(mission.fails, mission.state.lower())
    unstored_moves = []
    if log.outcome.assassinated:
        replay.location = "The assassination"
        target = replay.get_seat(log.outcome.assassinated)
        if len(assassins) > 1 and any(replay.match.events(Assassinated)):
            # The source key attributes the assassination to the first candidate, to match keys already stored.
            unstored_moves.append((replay.get_seat(assassins[0]), target))
        else:
            seats = replay.get_asked_seats("assassinate") or ["the assassin"]
            replay.apply_replies("assassinate", dict.fromkeys(seats, Reply(target)))
    match = replay.finish_match(WINNERS[log.outcome.state])
    timestamp = log.created.seconds if log.created else None
    return LoggedGame(
        match,
        compute_source_key(FORMAT.name, timestamp, match, *unstored_moves),
        {seat: Player("person", seat) for seat in match.seats},
        None if timestamp is None else datetime.fromtimestamp(timestamp, UTC),
        CREDIT,
    )


def start_replay(log: Log) -> tuple[AvalonReplay, list[str]]:
    """Return the started replay, and the players who can be the assassin according to `log`."""
    names = [player.name for player in log.players]
    replay = AvalonReplay(names)
    if sorted(card.name for card in log.outcome.roles) != sorted(names):
        raise InvalidInputError("The log does not give each player exactly one role.")
    for card in log.outcome.roles:
        if card.role not in ROLES:
            raise InvalidInputError(f"Parlour's Avalon has no role {card.role[:40]!r}.")
    dealt = {card.name: ROLES[card.role] for card in log.outcome.roles}
    evil_cards = [card for card in log.outcome.roles if dealt[card.name].side == roles.EVIL]
    flagged_names = [card.name for card in evil_cards if card.assassin]
    surviving_names = [card.name for card in evil_cards if card.name != log.outcome.assassinated]
    if flagged_names:
        assassins = [name for name in flagged_names if name in surviving_names] or flagged_names
    else:
        assassins = [name for name in surviving_names if dealt[name] == roles.ASSASSIN] or surviving_names
    assassins.sort(key=lambda name: (dealt[name] != roles.ASSASSIN, names.index(name)))
    replay.start_with_roles(
        [dealt[name] for name in names],
        first=next((proposal.proposer for mission in log.missions for proposal in mission.proposals), None),
        assassin=assassins[0] if len(assassins) == 1 else None,
        assassination_target=(log.outcome.assassinated or None) if len(assassins) > 1 else None,
        options={"discussion": "none"},
    )
    return replay, assassins


def replay_proposal(replay: AvalonReplay, proposal: Proposal) -> None:
    """Replay a proposal and its vote. The state "PENDING" means that the game was cancelled before the vote."""
    if proposal.team or proposal.state != "PENDING":
        leader = replay.get_seat(proposal.proposer)
        replay.apply_replies("propose", {leader: Reply([replay.get_seat(name) for name in proposal.team])})
    if proposal.state != "PENDING":
        approving_seats = {replay.get_seat(name) for name in proposal.votes}
        replay.apply_replies(
            "vote", {seat: Reply("approve" if seat in approving_seats else "reject") for seat in replay.match.seats}
        )
        replay.check_equal("the vote's result", proposal.state.lower(), replay.get_last_event(Voted).result)


FORMAT = Format("avalongame-online", frozenset({"players", "missions", "outcome"}), parse_log)
