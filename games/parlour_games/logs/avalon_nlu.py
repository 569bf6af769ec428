"""Importer for the Avalon-NLU data set: six-player games between people, with labelled chat and beliefs."""

import re
import reprlib
from typing import Any, NamedTuple

from pydantic import BaseModel, Field

from parlour_games.avalon import roles, rules, script
from parlour_games.engine import InvalidInputError, Reply
from parlour_games.engine.fields import MAX_TEXT_LENGTH
from parlour_games.logs.avalon import AvalonReplay
from parlour_games.logs.types import Format, LoggedGame, Player, SanitizedText, compute_source_key

CREDIT = (
    "Stepputtis et al., Findings of EMNLP 2023, sstepput/Avalon-NLU (MIT licence). "
    "The players labelled their own messages."
)
OPTIONS = {"discussion": "free", "fifth_proposal": "fail_mission", "two_fails_on_fourth": False}
SYSTEM = "system"
MAX_MESSAGE_COUNT = 10_000
NOTICE, VOTE_RESULT, THIRD_SUCCESS, THIRD_FAILURE = "notice", "vote result", "third success", "third failure"
ANNOUNCEMENTS = {
    r"game started!": (NOTICE, ""),
    r"(?P<leader>.+) proposed a party: (?P<items>.+)": (script.PROPOSE, ""),
    r"automatic party proposal: (?P<items>.+)": (script.DRAW, ""),
    r"party vote outcome: (?P<items>.+)": (script.VOTE, ""),
    r"vote succeeded!.*": (VOTE_RESULT, rules.APPROVED),
    r"vote failed!": (VOTE_RESULT, rules.REJECTED),
    r"quest succeeded!": (script.MISSION, script.SUCCESS),
    r"quest failed!": (script.MISSION, script.FAIL),
    r"good won for now.*": (THIRD_SUCCESS, ""),
    r"the assassin identified merlin.*": (script.ASSASSINATION, script.HIT),
    r"the assassin di(?:dn|nd)['\u2019]t find merlin.*": (script.ASSASSINATION, script.MISS),
    r"evil has failed three quests.*": (THIRD_FAILURE, ""),
}
"""The kind and value of each of the site's announcements, by pattern."""
BALLOTS = {"yes": "approve", "no": "reject"}


class User(BaseModel):
    name: str
    role: str
    index: int


class Message(BaseModel):
    player: str
    msg: SanitizedText
    mid: str | None = None


class Label(BaseModel):
    mid: str
    persuasion: SanitizedText | None = Field(None, max_length=100)
    deception: SanitizedText | None = Field(None, max_length=100)


class StatedBelief(BaseModel):
    player: str
    about_player: str
    belief: SanitizedText = Field(max_length=100)
    quest: int | None = None
    turn: int | None = None


class Log(BaseModel):
    """Each table maps a row number to a row."""

    users: dict[int, User]
    messages: dict[int, Message] = Field(max_length=MAX_MESSAGE_COUNT)
    beliefs: dict[int, StatedBelief] = {}
    persuasion: dict[int, Label] = {}


class LoggedStep(NamedTuple):
    location: str
    kind: str
    replies: dict[str, Reply]


class ChatParser:
    """Converts the rows of `messages` to the entries of a `script.Script`, and to the replies for its steps.

    The site still accepts proposals and votes once three missions have succeeded or failed. These are skipped.
    """

    def __init__(self, replay: AvalonReplay) -> None:
        self.replay = replay
        self.seats = list(replay.seats.values())
        self.steps: list[LoggedStep] = []
        self.entries = [[script.LEAD]]
        """A `LEAD` entry has no seat until a proposal names its leader."""
        self.lead_entries = [self.entries[0]]
        self.team: tuple[str, ...] = ()
        self.vote_result = ""
        self.rejection_count = 0
        self.mission_results: list[str] = []
        self.winner: str | None = None
        self.final_messages: list[dict[str, Any]] = []
        """The players' messages after the last move."""

    @property
    def is_decided(self) -> bool:
        return 3 in (self.mission_results.count(script.SUCCESS), self.mission_results.count(script.FAIL))

    @property
    def is_on_mission(self) -> bool:
        return bool(self.team) and self.vote_result == rules.APPROVED

    def add_step(self, kind: str, replies: dict[str, Reply], *entry_values: str) -> None:
        self.steps.append(LoggedStep(self.replay.location, kind, replies))
        self.entries.append([kind, *entry_values])

    def add_speech(self, seat: str, words: str, labels: dict[str, str] | None) -> None:
        if self.winner or self.mission_results.count(script.FAIL) == 3:
            self.final_messages.append({"seat": seat, "words": words, "labels": labels})
        else:
            self.add_step(script.SPEAK, {seat: Reply(words, labels=labels)}, seat)

    def add_announcement(self, text: str) -> None:
        """Apply one `system` line. Raise `InvalidInputError` if it is unknown, or impossible at this point."""
        kind, value, groups = parse_announcement(text)
        if self.winner or (self.is_decided and kind not in (script.ASSASSINATION, THIRD_FAILURE)) or kind == NOTICE:
            return
        if kind in (script.PROPOSE, script.DRAW) and not self.is_on_mission:
            self.add_proposal(groups.get("leader"), groups["items"].split(","))
        elif kind == script.VOTE and self.team and not self.is_on_mission:
            self.add_vote(groups["items"].split(","))
        elif kind == VOTE_RESULT and self.vote_result:
            self.replay.check_equal("the vote's result", value, self.vote_result)
        elif kind == script.MISSION and self.is_on_mission:
            self.entries.append([kind, value])
            self.end_proposal(value)
        elif value == script.FAIL and self.vote_result == rules.REJECTED and not self.rejection_count:
            pass  # The fifth rejection has already failed this mission.
        elif kind == script.ASSASSINATION and self.mission_results.count(script.SUCCESS) == 3:
            self.entries.append([kind, value])
            self.winner = roles.EVIL if value == script.HIT else roles.GOOD
        elif kind == THIRD_FAILURE:
            self.winner = roles.EVIL
        else:
            problem = "cannot happen at this point" if kind else "is not an announcement of this format"
            raise self.replay.make_error(f"{reprlib.repr(text)} {problem}.")

    def add_proposal(self, leader_name: str | None, names: list[str]) -> None:
        self.team = tuple(sorted((self.replay.get_seat(name.strip()) for name in names), key=self.seats.index))
        self.vote_result = ""
        if leader_name is None:
            self.entries.append([script.DRAW, *self.team])
            return
        leader = self.replay.get_seat(leader_name)
        self.add_step(script.PROPOSE, {leader: Reply(self.team)}, leader)
        if len(self.lead_entries[-1]) == 1:
            self.lead_entries[-1].append(leader)

    def add_vote(self, items: list[str]) -> None:
        ballots = [item.strip().rpartition(": ") for item in items]
        replies = {self.replay.get_seat(name): Reply(BALLOTS.get(vote.casefold(), vote)) for name, _, vote in ballots}
        if len(replies) < len(ballots):
            raise self.replay.make_error("a player votes twice.")
        self.vote_result = rules.get_vote_result([reply.move for reply in replies.values()])
        self.add_step(script.VOTE, replies, self.vote_result, *self.team)
        if self.vote_result == rules.REJECTED:
            self.rejection_count += 1
            self.end_proposal(script.FAIL if self.rejection_count == 5 else None)

    def end_proposal(self, mission_result: str | None) -> None:
        self.team = ()
        if mission_result:
            self.mission_results.append(mission_result)
            self.rejection_count = 0
        if not self.is_decided:
            self.lead_entries.append([script.LEAD])
            self.entries.append(self.lead_entries[-1])

    def build_given(self) -> dict[str, Any]:
        """Return the script and the first leader. A leader who proposed nothing is inferred from the rotation."""
        leader_indexes = [
            self.seats.index(entry[1]) - count for count, entry in enumerate(self.lead_entries) if len(entry) > 1
        ]
        # The leader has the first turn, so a log with no proposal starts with the leader's messages.
        speakers = [entry[1] for entry in self.entries if entry[0] == script.SPEAK]
        if not leader_indexes and not speakers:
            raise InvalidInputError("The log has no message or proposal by a player.")
        first_leader = self.seats[leader_indexes[0] % len(self.seats)] if leader_indexes else speakers[0]
        return {"first": first_leader, "script": [entry for entry in self.entries if len(entry) > 1]}


def parse_announcement(text: str) -> tuple[str, str, dict[str, str]]:
    """Return the kind, the value and the named groups of a `system` line. The kind is "" for an unknown line."""
    for pattern, (kind, value) in ANNOUNCEMENTS.items():
        if found := re.fullmatch(pattern, text.strip()[:MAX_TEXT_LENGTH], re.IGNORECASE):
            return kind, value, found.groupdict()
    return "", "", {}


def parse_log(data: dict[str, Any]) -> LoggedGame:
    log = Log.model_validate(data)
    users = sorted(log.users.values(), key=lambda user: user.index)
    replay = AvalonReplay([user.name for user in users])
    dealt_roles, parser = [get_role(user) for user in users], ChatParser(replay)
    labels = {row.mid: row.model_dump(exclude={"mid"}, exclude_none=True) for _, row in sorted(log.persuasion.items())}
    for number, message in sorted(log.messages.items()):
        replay.location = f"Message {number}"
        if message.player == SYSTEM:
            parser.add_announcement(message.msg)
        else:
            parser.add_speech(replay.get_seat(message.player), message.msg, labels.get(message.mid or "") or None)
    replay.start_with_roles(dealt_roles, OPTIONS, parser.build_given())
    for step in parser.steps:
        replay.location = step.location
        replay.apply_replies(step.kind, step.replies)
    match = replay.finish_match(parser.winner)
    replay.location = "The beliefs"
    beliefs = [
        {
            "seat": replay.get_seat(row.player),
            "about": replay.get_seat(row.about_player),
            "belief": row.belief,
            "mission": row.quest,
            "turn": row.turn,
        }
        for _, row in sorted(log.beliefs.items())
    ]
    extras = {"beliefs": beliefs, "messages_after_end": parser.final_messages}
    return LoggedGame(
        match,
        compute_source_key(FORMAT.name, log.messages[min(log.messages)].mid, match),
        {seat: Player("person", seat) for seat in match.seats},
        None,
        CREDIT,
        {key: value for key, value in extras.items() if value},
    )


def get_role(user: User) -> roles.Role:
    """Return the role of `user`. The source numbers its Servants, as in "servant-1"."""
    name = user.role.casefold().partition("-")[0]
    if name not in roles.ROLES:
        raise InvalidInputError(f"Parlour's Avalon has no role {user.role[:40]!r}.")
    return roles.ROLES[name]


FORMAT = Format("avalon-nlu", frozenset({"users", "messages"}), parse_log)
