"""Importer for logs of human games from secrethitler.io. A log has one entry per election, and states no winner."""

from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import zip_longest
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field
from pydantic.alias_generators import to_camel

from parlour_games.engine import InvalidInputError, Reply, Voted
from parlour_games.logs.replay import Replay
from parlour_games.logs.types import Format, LoggedGame, Player, compute_source_key
from parlour_games.secret_hitler import SECRET_HITLER, events, roles, rules
from parlour_games.secret_hitler.board import HitlerBoard
from parlour_games.secret_hitler.events import DRAW, HAND, format_policy_counts

CREDIT = "Played on secrethitler.io; logs collected in ItsNiklas/secret-hitler-player."
ROLES = {role.name.lower(): role for role in (roles.LIBERAL_ROLE, roles.FASCIST_ROLE, roles.HITLER)}
POWERS = {
    None: roles.NO_POWER,
    "deckpeek": roles.PEEK,
    "investigate": roles.INVESTIGATE,
    "election": roles.SPECIAL,
    "bullet": roles.EXECUTE,
}
TOP_DECK = {0: "allowed", 1: "never", 2: "not_twice"}
VARIANTS = ("avalonSH", "monarchistSH")
REBALANCES = {"rebalance6p": 6, "rebalance7p": 7, "rebalance9p": 9, "rerebalance9p": 9, "rebalance9p2f": 9}
CLAIMS = {
    "claim_draw": "president_claim",
    "claim_hand": "chancellor_claim",
    "claim_peek": "policy_peek_claim",
    "claim_party": "investigation_claim",
}

Policy = Literal["liberal", "fascist"]
Cards = Annotated[list[Policy], Field(max_length=40)]
SeatNumber = Annotated[int, BeforeValidator(str)]
"""A seat index. It is validated as a string, so that 2.0 and "2" are accepted and true is rejected."""


class CamelCaseModel(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)


class Counts(CamelCaseModel):
    lib: int
    fas: int


class CustomGameSettings(CamelCaseModel):
    """The board configuration, which the site writes for every game, custom or not."""

    enabled: bool = False
    powers: list[str | None] | None = None
    hitler_zone: int | None = None
    veto_zone: int | None = None
    fascist_count: int | None = None
    hit_knows_fas: bool | None = None
    deck_state: Counts | None = None
    track_state: Counts | None = None


class Person(CamelCaseModel):
    username: str
    role: str


class Election(CamelCaseModel):
    president_id: SeatNumber
    deck_state: Cards
    chancellor_id: SeatNumber | None = None
    votes: list[bool | None] = []
    president_hand: Cards = []
    chancellor_hand: Cards = []
    chancellor_veto: bool | None = None
    president_veto: bool | None = None
    enacted_policy: Policy | None = None
    president_claim: Cards = []
    chancellor_claim: Cards = []
    policy_peek: Cards = []
    policy_peek_claim: Cards = []
    investigation_id: SeatNumber | None = None
    investigation_claim: Policy | None = None
    special_election: SeatNumber | None = None
    execution: SeatNumber | None = None

    @property
    def vetoed(self) -> bool:
        return bool(self.chancellor_veto and self.president_veto)


class Log(CamelCaseModel):
    id: Any = Field(None, alias="_id")
    date: datetime | None = None
    game_setting: dict[str, Any] = {}
    custom_game_settings: CustomGameSettings = CustomGameSettings()
    players: list[Person]
    logs: list[Election] = Field(max_length=500)


def parse_log(data: dict[str, Any]) -> LoggedGame:
    log = Log.model_validate(data)
    replay = HitlerReplay(SECRET_HITLER, [player.username for player in log.players])
    options = parse_game_options(log)
    for player in log.players:
        if player.role not in ROLES:
            raise InvalidInputError(f"Parlour's Secret Hitler has no role {player.role[:40]!r}.")
    given: dict[str, Any] = {
        "deal": [ROLES[player.role].name for player in log.players],
        "decks": [*iter_deck_orders(log.logs)],
    }
    if log.logs:
        given["first"] = replay.get_seat_by_index(log.logs[0].president_id)
    replay.start_match(options, given)
    restore_late_claims(log.logs)
    for number, (entry, next_entry) in enumerate(zip_longest(log.logs, log.logs[1:]), 1):
        replay.location = f"Election {number}"
        replay.replay_election(entry, next_entry)
    match = replay.finish_match(None)
    return LoggedGame(
        match,
        compute_source_key(FORMAT.name, log.id, match),
        {seat: Player("person", seat) for seat in match.seats},
        log.date and log.date.replace(tzinfo=log.date.tzinfo or UTC),
        CREDIT,
    )


def parse_game_options(log: Log) -> dict[str, Any]:
    """Return the options that reproduce the log's board, omitting board options that equal their defaults.

    Raise `InvalidInputError` for an unsupported variant, power or board.
    """
    settings, board, player_count = log.game_setting, log.custom_game_settings, len(log.players)
    for variant in VARIANTS:
        if settings.get(variant):
            raise InvalidInputError(f"Parlour's Secret Hitler does not have the variant {variant}.")
    for power in board.powers or ():
        if power not in POWERS:
            raise InvalidInputError(
                f"Parlour's Secret Hitler does not have the power {str(power)[:40]!r} (customGameSettings)."
            )
    logged_options = {
        "powers": ",".join(POWERS[power] for power in board.powers) if board.powers else None,
        "hitler_zone": board.hitler_zone,
        "veto_zone": board.veto_zone,
        "fascists": board.fascist_count,
        "hitler_knows": board.hit_knows_fas,
    }
    for name, counts in (("cards", board.deck_state), ("start", board.track_state)):
        logged_options |= {f"liberal_{name}": counts.lib, f"fascist_{name}": counts.fas} if counts else {}
    defaults = SECRET_HITLER.parse_options(player_count, {})
    defaults |= {
        "powers": ",".join(roles.get_powers(player_count, defaults)),
        "fascists": roles.get_fascist_count(player_count, defaults),
        "hitler_knows": roles.does_hitler_know_fascists(player_count, defaults),
    }
    options = {name: value for name, value in logged_options.items() if value not in (None, defaults[name])}
    try:
        SECRET_HITLER.parse_options(player_count, options)
    except InvalidInputError as error:
        raise InvalidInputError(f"Parlour cannot play this board (customGameSettings). {error}") from None
    for flag, size in REBALANCES.items():
        if settings.get(flag) and size == player_count and not options and not board.enabled:
            raise InvalidInputError(
                f"The log sets {flag}, but its customGameSettings do not say how the board differs."
            )
    limit = settings.get("noTopdecking") or 0
    top_deck = next((rule for number, rule in TOP_DECK.items() if limit in (number, str(number))), None)
    if top_deck is None:
        raise InvalidInputError(f"Parlour's Secret Hitler does not have the variant noTopdecking {str(limit)[:40]}.")
    return options | {"top_deck": top_deck, "discussion_rounds": 0}


def iter_deck_orders(entries: list[Election]) -> Iterator[list[Policy]]:
    """Yield the deck, from the top, at the start and after each shuffle, as far as the log records it."""
    yield from (entry.deck_state for entry in entries[:1])
    for entry, next_entry in zip_longest(entries, entries[1:]):
        next_deck = next_entry.deck_state if next_entry else entry.policy_peek
        if entry.vetoed and entry.enacted_policy and len(entry.deck_state) < 6:
            # The site draws the top card before shuffling, and our rules after. The remaining cards are the same.
            yield [entry.enacted_policy, *next_deck]
        elif len(get_remaining_cards(entry)) < 3:
            yield next_deck


def get_remaining_cards(entry: Election) -> list[Policy]:
    top_decked = entry.enacted_policy is not None and (entry.vetoed or not entry.president_hand)
    return entry.deck_state[len(entry.president_hand) + top_decked :]


def restore_late_claims(entries: list[Election]) -> None:
    """Copy each late claim to the election it refers to. The site logs it under the claimant's latest candidacy."""
    for claim_field, seat_field, subject_field in (
        ("president_claim", "president_id", "president_hand"),
        ("chancellor_claim", "chancellor_id", "chancellor_hand"),
        ("policy_peek_claim", "president_id", "policy_peek"),
        ("investigation_claim", "president_id", "investigation_id"),
    ):
        latest_entries: dict[int, Election] = {}
        for entry in entries:
            seat = getattr(entry, seat_field)
            if getattr(entry, subject_field) not in (None, []):
                latest_entries[seat] = entry
            elif (
                getattr(entry, claim_field)
                and seat in latest_entries
                and not getattr(latest_entries[seat], claim_field)
            ):
                setattr(latest_entries[seat], claim_field, getattr(entry, claim_field))


class HitlerReplay(Replay):
    def get_seat_by_index(self, index: int) -> str:
        """Return the seat at the log's zero-based `index`. Raise `InvalidInputError` if it is out of range."""
        if not 0 <= index < len(self.seats):
            raise self.make_error(f"there is no player number {index}.")
        return list(self.seats.values())[index]

    @property
    def board(self) -> HitlerBoard:
        return self.match.get_view().get_projection(HitlerBoard)

    def apply_move(self, kind: str, seat: str, move: str) -> None:
        self.apply_replies(kind, {seat: Reply(move)})

    def replay_election(self, entry: Election, next_entry: Election | None) -> None:
        """Replay one election. An abandoned game can stop anywhere in its last entry.

        A move that is missing from an earlier entry makes the next move illegal.
        """
        president, session_count = self.get_seat_by_index(entry.president_id), len(self.board.sessions)
        if self.get_asked_seats("nominate") != (president,):
            raise self.make_error(f"the log has {president} stand for President, but {self.describe_expected_move()}.")
        self.check_equal("the size of the deck", len(entry.deck_state), self.board.deck)
        chancellor = "nobody" if entry.chancellor_id is None else self.get_seat_by_index(entry.chancellor_id)
        if entry.chancellor_id is not None:
            self.apply_move("nominate", president, chancellor)
        if entry.votes:
            self.replay_vote(entry)
        self.replay_legislative_session(entry, president, chancellor)
        # In a game abandoned after a veto, answering the claims would enact a top card that the log does not have.
        if next_entry or entry.enacted_policy or self.board.tracker < 2:
            self.replay_claims(entry)
        if next_entry or entry.enacted_policy:
            results = [
                session.result for session in self.board.sessions[session_count:] if session.result != rules.VETO
            ]
            self.check_equal("the enacted policy", entry.enacted_policy or "none", results[0] if results else "none")
        self.replay_power(entry, president)
        if next_entry and len(remaining := get_remaining_cards(entry)) >= 3 and self.get_asked_seats("nominate"):
            self.check_equal("the deck that is left", ", ".join(next_entry.deck_state), ", ".join(remaining))

    def replay_vote(self, entry: Election) -> None:
        """Replay the vote. The log also has a vote for each dead seat, which is ignored."""
        self.check_equal("the number of votes", len(entry.votes), len(self.seats))
        ballots = dict(zip(self.match.seats, entry.votes, strict=True))
        if missing_voters := [seat for seat in self.board.living if ballots[seat] is None]:
            raise self.make_error(f"the log has no vote for {missing_voters[0]}.")
        self.apply_replies(
            "vote", {seat: Reply("approve" if ballots[seat] else "reject") for seat in self.board.living}
        )

    def check_seen_cards(self, source: str, cards: list[Policy]) -> None:
        """Check the log's `cards` against those that the engine has just shown from `source`."""
        last_event = next(
            (event for event, _, _ in reversed(self.match.log) if isinstance(event, events.Saw | Voted)), None
        )
        dealt_cards = last_event.cards if isinstance(last_event, events.Saw) and last_event.how == source else ()
        self.check_equal(
            f"the cards {events.SOURCE_PHRASES[source].removeprefix('been ')}",
            format_policy_counts(cards),
            format_policy_counts(dealt_cards) or "none",
        )

    def replay_legislative_session(self, entry: Election, president: str, chancellor: str) -> None:
        if entry.president_hand:
            self.check_seen_cards(DRAW, entry.president_hand)
        if entry.chancellor_hand:
            discarded_liberal = entry.chancellor_hand.count("liberal") < entry.president_hand.count("liberal")
            self.apply_move("discard", president, roles.LIBERAL if discarded_liberal else roles.FASCIST)
            self.check_seen_cards(HAND, entry.chancellor_hand)
        if entry.chancellor_veto:
            self.apply_move("enact", chancellor, rules.VETO)
            if entry.president_veto is not None:
                self.apply_move("veto", president, "accept" if entry.president_veto else "refuse")
        if entry.enacted_policy and self.get_asked_seats("enact"):
            self.apply_move("enact", chancellor, entry.enacted_policy)

    def replay_claims(self, entry: Election) -> None:
        """Answer each claim that the rules now ask for. Claims made after the end of the game are ignored."""
        while self.match.step and (ask := self.match.step.asks[0]).kind in CLAIMS:
            claim = getattr(entry, CLAIMS[ask.kind]) or rules.NO_CLAIM
            self.apply_move(ask.kind, ask.seat, claim if isinstance(claim, str) else format_policy_counts(claim))

    def replay_power(self, entry: Election, president: str) -> None:
        if entry.policy_peek:
            self.check_seen_cards(roles.PEEK, entry.policy_peek)
        targets = {
            roles.INVESTIGATE: entry.investigation_id,
            roles.SPECIAL: entry.special_election,
            roles.EXECUTE: entry.execution,
        }
        for power, target in targets.items():
            if target is not None:
                self.apply_move(power, president, self.get_seat_by_index(target))
                self.replay_claims(entry)


FORMAT = Format("secrethitler-io", frozenset({"players", "logs"}), parse_log)
