"""Importer for logs of language-model Avalon games from Suveen Ellawela's multi-round-avalon-agents."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from parlour_games.avalon import roles
from parlour_games.avalon.events import Assassinated
from parlour_games.engine import InvalidInputError, Move, Reply, Voted
from parlour_games.logs.avalon import AvalonReplay
from parlour_games.logs.types import Format, LoggedGame, Player, SanitizedText, compute_source_key

CREDIT = "Suveen Ellawela, SuveenE/multi-round-avalon-agents (MIT licence)."
ROLES = roles.ROLES | {"good": roles.SERVANT, "evil": roles.MINION}


class Decision(BaseModel):
    thinking_time: float | None = Field(None, allow_inf_nan=False)
    reasoning_content: SanitizedText | None = None
    reasoning: SanitizedText | None = None
    comment: SanitizedText | None = None

    def build_reply(self, move: Move) -> Reply:
        """Return a reply for `move`. Reasoning and comments go in the private `thought`, as some reveal the role."""
        thought = "\n\n".join(filter(None, (self.reasoning_content, self.reasoning, self.comment)))
        return Reply(move, thought=thought, seconds=self.thinking_time)


class Message(Decision):
    player: str
    content: str


class Vote(Decision):
    player: str
    vote: str


class Card(Decision):
    player: str
    action: str


class Proposal(Decision):
    leader: str
    team_members: list[str]
    votes: list[Vote]
    vote_result: str


class Mission(BaseModel):
    discussion: list[Message]
    proposals: list[Proposal]
    quest_actions: list[Card] | None = None
    mission_result: str | None = None
    fail_count: int | None = None


class Assassination(Decision):
    assassin: str
    evil_discussion: list[Message] = []
    guess: str
    correct: bool


class Seat(BaseModel):
    name: str
    role: str
    is_good: bool


class Config(BaseModel):
    model: SanitizedText = Field(default="model", max_length=100)
    reasoning_effort: SanitizedText | None = None
    num_messages_per_player: int = 1


class Log(BaseModel):
    game_id: SanitizedText
    config: Config = Config()
    players: list[Seat]
    missions: list[Mission]
    assassin_phase: Assassination | None = None
    winner: Literal["good", "evil"] | None


def parse_log(data: dict[str, Any]) -> LoggedGame:
    log = Log.model_validate(data)
    replay = start_replay(log)
    for number, mission in enumerate(log.missions, 1):
        replay_mission(replay, number, mission)
    if log.assassin_phase:
        replay_assassination(replay, log.assassin_phase)
    match = replay.finish_match(log.winner)
    extras = {"source_id": log.game_id, "reasoning_effort": log.config.reasoning_effort}
    return LoggedGame(
        match,
        compute_source_key(FORMAT.name, log.game_id, match),
        dict.fromkeys(match.seats, Player("model", log.config.model)),
        parse_start_time(log.game_id),
        CREDIT,
        {key: value for key, value in extras.items() if value},
    )


def parse_start_time(game_id: str) -> datetime | None:
    """Return the time in `game_id`, or None. Its time zone is not recorded, so it is treated as UTC."""
    with suppress(ValueError):
        return datetime.strptime(game_id, "avalon_%Y%m%d_%H%M%S").replace(tzinfo=UTC)
    return None


def start_replay(log: Log) -> AvalonReplay:
    replay = AvalonReplay([player.name for player in log.players])
    for player in log.players:
        if player.role not in ROLES:
            raise InvalidInputError(f"Parlour's Avalon has no role {player.role[:40]!r}.")
        side = roles.GOOD if player.is_good else roles.EVIL
        replay.check_equal(f"the side of {replay.get_seat(player.name)}", side, ROLES[player.role].side)
    rounds = log.config.num_messages_per_player
    replay.start_with_roles(
        [ROLES[player.role] for player in log.players],
        first=next((proposal.leader for mission in log.missions for proposal in mission.proposals), None),
        assassin=log.assassin_phase.assassin if log.assassin_phase else None,
        options={
            "fifth_proposal": "auto_approve",
            "two_fails_on_fourth": False,
            **({"discussion": "per_mission", "discussion_rounds": rounds} if rounds else {"discussion": "none"}),
        },
    )
    return replay


def replay_mission(replay: AvalonReplay, number: int, mission: Mission) -> None:
    replay.location = f"Mission {number}, discussion"
    for message in mission.discussion:
        replay.apply_replies("speak", {replay.get_seat(message.player): message.build_reply(message.content)})
    for attempt, proposal in enumerate(mission.proposals, 1):
        replay.location = f"Mission {number}, proposal {attempt}"
        team = [replay.get_seat(name) for name in proposal.team_members]
        replay.apply_replies("propose", {replay.get_seat(proposal.leader): proposal.build_reply(team)})
        result = "approved"
        if proposal.votes or replay.get_asked_seats("vote"):
            replay.apply_replies(
                "vote", [(replay.get_seat(vote.player), vote.build_reply(vote.vote)) for vote in proposal.votes]
            )
            result = replay.get_last_event(Voted).result
        replay.check_equal("the vote's result", proposal.vote_result, result)
    if mission.quest_actions or mission.mission_result:
        replay.location = f"Mission {number}"
        cards = mission.quest_actions or []
        replay.apply_replies("card", [(replay.get_seat(card.player), card.build_reply(card.action)) for card in cards])
        replay.check_mission(mission.fail_count, mission.mission_result)


def replay_assassination(replay: AvalonReplay, assassination: Assassination) -> None:
    replay.location = "The assassination"
    if evil_seats := replay.get_asked_seats("confer"):
        replies = [
            (replay.get_seat(message.player), message.build_reply(message.content))
            for message in assassination.evil_discussion
        ]
        replay.apply_replies(
            "confer", replies + [(seat, Reply("")) for seat in evil_seats if seat not in dict(replies)]
        )
    assassin, target = replay.get_seat(assassination.assassin), replay.get_seat(assassination.guess)
    replay.apply_replies("assassinate", {assassin: assassination.build_reply(target)})
    replay.check_equal("whether Merlin was found", assassination.correct, replay.get_last_event(Assassinated).hit)


FORMAT = Format("multi-round-avalon", frozenset({"game_id", "players", "missions"}), parse_log)
