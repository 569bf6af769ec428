"""Importer for the FanLang-9 data set: nine-player Werewolf games between people, with transcribed Chinese speech."""

import re
import reprlib
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field, TypeAdapter

from parlour_games.engine import OMNISCIENT, Ask, InvalidInputError, Reply, format_list
from parlour_games.logs.replay import Replay
from parlour_games.logs.types import Format, LoggedGame, Player, SanitizedText, compute_source_key
from parlour_games.werewolf import WEREWOLF, roles
from parlour_games.werewolf.board import Day, WerewolfBoard
from parlour_games.werewolf.discussion import build_speaking_order
from parlour_games.werewolf.night import Potions
from parlour_games.werewolf.script import LoggedDay, LoggedDiscussion
from parlour_games.werewolf.state import ABSTAIN, NO_ONE

CREDIT = (
    "The data set of arXiv 2402.02330, boluoweifenda/werewolf (MIT licence). "
    "Transcripts, summaries and claims are the data set's own."
)
OPTIONS = {
    "win": "side",
    "witch_self_save": "first_night",
    "speaking_order": "random",
    "self_vote": True,
    "no_kill": True,
    "self_destruct": "any_time",
}
WINNERS = {"The good side wins": roles.GOOD, "Werewolves Win": roles.WOLVES}
PHASE_PATTERN = re.compile(r"Day ([1-9]\d?) (Night|Daytime)")
SPEECH_PATTERN = re.compile(
    r"Day ([1-9]\d?) Daytime ?- ?\[(\d\d?)\] (is speaking|gives the last words) ?(\(round 2\))?", re.I
)
FIRST_ROUND, SECOND_ROUND, LAST_WORDS = "first round", "second round", "last words"
MAX_SILENCE_SECONDS = 16
"""The site ends a silent player's turn after 15 seconds, so a longer turn with no text lacks its transcript."""


def convert_seat_number(number: Any) -> Any:
    """Return the seat of player `number`, or `NO_ONE` for -1. Raise `ValueError` for any other value."""
    if isinstance(number, bool) or not re.fullmatch(r"-1|\d\d?", str(number)):
        raise ValueError("expected a player's number, or -1")
    return NO_ONE if int(number) == -1 else f"player-{int(number)}"


Seat = Annotated[str, BeforeValidator(convert_seat_number)]


class Night(BaseModel):
    victim: Seat | None = Field(None, alias="Werewolf")
    check: Seat = Field(NO_ONE, alias="Seer")
    saved: Seat = Field(NO_ONE, alias="Witch antidote")
    poisoned: Seat = Field(NO_ONE, alias="Witch poison")
    dead: list[Seat] = Field([], alias="Death Message")

    @property
    def potions(self) -> Potions:
        return Potions(*("" if seat == NO_ONE else seat for seat in (self.saved, self.poisoned)))


class Daytime(BaseModel):
    first_ballots: dict[Seat, Seat] = Field({}, alias="Voting Pattern")
    second_ballots: dict[Seat, Seat] = Field({}, alias="Voting Pattern (Round 2)")
    exiled: Seat = Field(NO_ONE, alias="Voting Result")
    shot: Seat = Field(NO_ONE, alias="Activate ability")
    self_destructor: Seat = Field(NO_ONE, alias="suicide")


class GameState(BaseModel):
    roles: dict[Seat, str]
    final: dict[Seat, str] = {}
    result: Literal["The good side wins", "Werewolves Win", ""] | None = Field(None, alias="Game Result")
    silent_turns: list[str] = Field([], alias="Automatically Passed for Not Speaking")


class Audio(BaseModel):
    text: SanitizedText | None = None
    duration: float | None = Field(None, allow_inf_nan=False)
    summary: SanitizedText | None = None
    claims: SanitizedText | None = Field(None, alias="format")


class Log(BaseModel):
    game_state: GameState
    audio: dict[str, Audio] = Field(max_length=10_000)
    origin: SanitizedText = ""


NIGHTS_ADAPTER = TypeAdapter(dict[str, Night])
DAYTIMES_ADAPTER = TypeAdapter(dict[str, Daytime])


class WerewolfReplay(Replay):
    """Replays one log. The engine's asks select the moves, and the log's outcomes are then compared with its own."""

    def __init__(self, log: Log, raw_state: dict[str, Any]) -> None:
        super().__init__(WEREWOLF, [f"player-{index + 1}" for index in range(len(log.game_state.roles))])
        self.log = log
        self.roles = {seat: self.get_role(seat) for seat in self.seats}
        phases = {key: value for key, value in raw_state.items() if PHASE_PATTERN.fullmatch(key)}
        self.nights = NIGHTS_ADAPTER.validate_python({key: phases[key] for key in phases if "Night" in key})
        self.daytimes = DAYTIMES_ADAPTER.validate_python({key: phases[key] for key in phases if "Night" not in key})
        self.day_count = max((int(key.split()[1]) for key in phases), default=0)
        self.turns = self.parse_turns()
        """The unplayed turns in order, by day, round and seat. A turn with no transcript is None."""

    def get_role(self, seat: str) -> roles.Role:
        name = self.log.game_state.roles.get(seat, "")
        if name.casefold() not in roles.ROLES or roles.ROLES[name.casefold()] == roles.GUARD:
            raise self.make_error(f"the role of {seat} is {reprlib.repr(name)}, which this format does not have.")
        return roles.ROLES[name.casefold()]

    def get_night(self, day: int) -> Night:
        return self.nights.get(f"Day {day} Night") or Night.model_validate({})

    def get_daytime(self, day: int) -> Daytime:
        return self.daytimes.get(f"Day {day} Daytime") or Daytime.model_validate({})

    def parse_turns(self) -> dict[tuple[int, str, str], Reply | None]:
        turns: dict[tuple[int, str, str], Reply | None] = {}
        for key, audio in self.log.audio.items():
            if not (found := SPEECH_PATTERN.fullmatch(key)):
                raise InvalidInputError(f"audio: {key[:60]!r} does not name a day, a player and a speech.")
            day, seat = int(found[1]), self.get_seat(convert_seat_number(found[2]))
            round_name = LAST_WORDS if "last" in found[3].lower() else SECOND_ROUND if found[4] else FIRST_ROUND
            was_passed = key[: key.index("]") + 1] in self.log.game_state.silent_turns
            is_short = audio.duration is not None and audio.duration <= MAX_SILENCE_SECONDS
            is_silent = audio.text == "" and (was_passed or is_short)
            labels = {name: text for name, text in (("summary", audio.summary), ("claims", audio.claims)) if text}
            reply = Reply(audio.text, labels=labels or None)
            turns[day, round_name, seat] = reply if audio.text or is_silent else None
        return turns

    def list_turn_seats(self, day: int, round_name: str, is_transcribed: bool = True) -> list[str]:
        """Return the seats with a turn in that round, in order. If `is_transcribed`, omit those with no transcript."""
        return [
            key[2]
            for key, reply in self.turns.items()
            if key[:2] == (day, round_name) and (reply or not is_transcribed)
        ]

    def start_with_script(self) -> None:
        state, dealt = self.log.game_state, list(self.roles.values())
        if self.get_night(1).victim is None:
            raise InvalidInputError("The log lacks the first night, so its moves cannot be replayed.")
        days, living = [], tuple(self.seats)
        for day in range(1, self.day_count + 1):
            if self.get_night(day).victim is None:
                break
            days.append(self.build_logged_day(day, living)._asdict())
            daytime = self.get_daytime(day)
            removed = (*self.get_night(day).dead, daytime.exiled, daytime.shot, daytime.self_destructor)
            living = tuple(seat for seat in living if seat not in removed)
        # The source does not say who wins if the last wolf dies together with the last Villager or special role.
        has_wolf = roles.WEREWOLF in map(self.roles.get, living)
        is_wolves_first = WINNERS.get(state.result or "") == roles.WOLVES and not has_wolf
        is_default_cast = sorted(dealt) == sorted(roles.DEFAULT_ROLES[len(dealt)])
        options = OPTIONS | {
            "roles": "table" if is_default_cast else ",".join(role.name for role in sorted(dealt)),
            "win_check": "wolves_first" if is_wolves_first else "at_once",
            "max_days": max(self.day_count + 1, 15),
        }
        self.start_match(options, {"deal": [role.name for role in dealt], "days": days})

    def build_logged_day(self, day: int, living: tuple[str, ...]) -> LoggedDay:
        self.location = f"Day {day}"
        night, daytime = self.get_night(day), self.get_daytime(day)
        if night.check != NO_ONE:
            self.get_seat(night.check)
        witches = [seat for seat in living if self.roles[seat] == roles.WITCH]
        is_late_self_save = day > 1 and night.saved in witches and night.saved == night.victim
        is_self_use = bool(night.potions.saved) != bool(night.potions.poisoned) and (
            is_late_self_save or night.poisoned in witches
        )
        is_dawn_shot = roles.HUNTER in map(self.roles.get, night.dead)
        removed = [*night.dead, daytime.shot] if is_dawn_shot else night.dead
        participants = tuple(seat for seat in living if seat not in removed)
        counts = Counter(choice for choice in daytime.first_ballots.values() if choice != NO_ONE)
        tied_seats = tuple(seat for seat in participants if counts and counts[seat] == max(counts.values()))
        wolf = daytime.self_destructor
        discussions = [self.build_discussion(day, FIRST_ROUND, participants, NO_ONE if daytime.first_ballots else wolf)]
        if len(tied_seats) > 1:
            discussions.append(self.build_discussion(day, SECOND_ROUND, tied_seats, wolf))
        return LoggedDay(
            list(living),
            night.victim or NO_ONE,
            "" if night.check in living else night.check,
            list(night.potions) if is_self_use else [],
            [list(discussion) for discussion in discussions],
            self.list_turn_seats(day, LAST_WORDS),
        )

    def build_discussion(self, day: int, round_name: str, seats: tuple[str, ...], wolf: str) -> LoggedDiscussion:
        """Return the discussion among `seats`, which `wolf` ends by self-destructing unless it is `NO_ONE`."""
        turn_seats = [seat for seat in self.list_turn_seats(day, round_name, is_transcribed=False) if seat in seats]
        order = turn_seats if len(turn_seats) == len(seats) else []
        if wolf != NO_ONE and len(turn_seats) > 1:
            # Speakers follow seat order, so the first two determine the order of the interrupted discussion.
            orders = (list(build_speaking_order(seats, turn_seats[0], direction)) for direction in (1, -1))
            order = next((full_order for full_order in orders if full_order[: len(turn_seats)] == turn_seats), order)
        speakers = [seat for seat in turn_seats if self.turns[day, round_name, seat]]
        return LoggedDiscussion(list(seats), order, speakers, "" if wolf == NO_ONE else wolf)

    def get_board(self) -> WerewolfBoard:
        return self.match.get_view(OMNISCIENT).get_projection(WerewolfBoard)

    def replay_moves(self) -> None:
        """Answer each step from the log, until the game ends or the log has no move for a step."""
        while self.match.step:
            self.check_past_days()
            day = self.get_board().days[-1]
            self.location = f"{'Day' if day.dawned else 'Night'} {day.number}"
            replies = {ask.seat: reply for ask in self.match.step.asks if (reply := self.pop_reply(day.number, ask))}
            if not replies:
                return
            self.advance_match(replies)
        self.check_past_days()

    def check_past_days(self) -> None:
        """Raise `InvalidInputError` if a finished night or day has another outcome in the log than in the engine."""
        days = self.get_board().days
        for day in days:
            if day.dawned:
                self.check_night(day)
            if day is not days[-1]:
                self.check_daytime(day)

    def pop_reply(self, day: int, ask: Ask) -> Reply | None:
        """Return the log's reply to `ask`, or None if it has none. A speech is removed from `turns`."""
        night, daytime, vote_count = self.get_night(day), self.get_daytime(day), len(self.get_board().days[-1].votes)
        if night.victim is None:
            return None
        if ask.kind in ("speak", "last_words"):
            round_name = LAST_WORDS if ask.kind == "last_words" else SECOND_ROUND if vote_count else FIRST_ROUND
            return self.turns.pop((day, round_name, ask.seat), None)
        ballot = (daytime.second_ballots if vote_count else daytime.first_ballots).get(ask.seat)
        moves = {
            "bite": night.victim,
            "check": night.check,
            "potion": night.potions.move,
            "shoot": daytime.shot,
            "vote": ABSTAIN if ballot == NO_ONE else ballot,
        }
        return Reply(move) if (move := moves.get(ask.kind)) else None

    def check_night(self, day: Day) -> None:
        self.location = f"Night {day.number}"
        self.check_seats("the dead", self.get_night(day.number).dead, day.dead)

    def check_daytime(self, day: Day) -> None:
        self.location = f"Day {day.number}"
        daytime = self.get_daytime(day.number)
        for index, ballots in enumerate((daytime.first_ballots, daytime.second_ballots)):
            counted_ballots = dict(day.votes[index].ballots) if index < len(day.votes) else {}
            if voters := [seat for seat, choice in ballots.items() if choice != NO_ONE and seat not in counted_ballots]:
                raise self.make_error(f"by the rules, {format_list(voters)} cannot vote in round {index + 1}.")
        self.check_seats("the exile", [daytime.exiled], day.exiled)
        self.check_seats("the Hunter's target", [daytime.shot], day.shot)
        self.check_seats("the wolf who self-destructs", [daytime.self_destructor], day.self_destructed)

    def check_seats(self, description: str, logged: Iterable[str], computed: Iterable[str]) -> None:
        self.check_equal(description, format_list(sorted({*logged} - {NO_ONE})), format_list(sorted(computed)))

    def check_remaining_days(self) -> None:
        """Check the last day that was played, the survivors, and that the log has no later move."""
        board, final = self.get_board(), self.log.game_state.final
        for number in range(len(board.days), self.day_count + 1):
            day = board.days[-1] if number == len(board.days) else Day(number)
            if not day.dawned and self.get_night(number).victim:
                self.location = f"Night {number}"
                raise self.make_error(f"the log has this night, but {self.describe_expected_move()}.")
            self.check_daytime(day)
        if final and board.ended:
            self.location = "The end"
            self.check_seats("the survivors", (seat for seat in final if final[seat] == "in_game"), board.living)


def parse_log(data: dict[str, Any]) -> LoggedGame:
    log = Log.model_validate(data)
    replay = WerewolfReplay(log, data["game_state"])
    replay.start_with_script()
    replay.replay_moves()
    replay.check_remaining_days()
    match = replay.finish_match(WINNERS.get(log.game_state.result or ""))
    unplaced_messages = [
        {"day": day, "round": round_name, "seat": seat, "words": reply.move, "labels": reply.labels}
        for (day, round_name, seat), reply in replay.turns.items()
        if reply
    ]
    extras = {"source_id": log.origin, "unplaced_messages": unplaced_messages}
    return LoggedGame(
        match,
        compute_source_key(FORMAT.name, log.origin, match),
        {seat: Player("person", seat) for seat in match.seats},
        parse_start_time(log.origin),
        CREDIT,
        {key: value for key, value in extras.items() if value},
    )


def parse_start_time(origin: str) -> datetime | None:
    """Return the time that `origin` starts with, or None. Its time zone is not recorded, so it is treated as UTC."""
    with suppress(ValueError):
        return datetime.strptime(origin.partition("_")[0], "%Y%m%d%H%M%S").replace(tzinfo=UTC)
    return None


FORMAT = Format("fanlang-werewolf", frozenset({"game_state", "audio"}), parse_log)
