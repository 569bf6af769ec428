"""Secret Hitler's rules: elections, legislative sessions, claims and presidential powers."""

from itertools import count

from parlour_games.engine import (
    EVERYONE,
    Ask,
    Choice,
    Ended,
    Learned,
    Phase,
    Play,
    Privacy,
    Removed,
    Step,
    Table,
    Voted,
)
from parlour_games.secret_hitler import events
from parlour_games.secret_hitler.deck import Deck
from parlour_games.secret_hitler.events import DRAW, ELECTED, HAND, SOURCE_PHRASES, Cards, format_policy_counts
from parlour_games.secret_hitler.roles import (
    EXECUTE,
    FASCIST,
    FASCIST_ROLE,
    HITLER,
    INVESTIGATE,
    LIBERAL,
    PEEK,
    POLICIES_TO_WIN,
    SPECIAL,
    does_hitler_know_fascists,
    get_initial_track,
    get_powers,
)

BALLOT = Choice(("approve", "reject"))
VETO, NO_CLAIM = "veto", "no claim"


def build_hand(size: int, liberal_count: int) -> Cards:
    return (FASCIST,) * (size - liberal_count) + (LIBERAL,) * liberal_count


def remove_policy(cards: Cards, policy: str) -> Cards:
    """Return `cards` without one `policy`, sorted so that the order does not reveal the removed card."""
    return build_hand(len(cards) - 1, cards.count(LIBERAL) - (policy == LIBERAL))


CLAIMS = {
    size: {
        format_policy_counts(build_hand(size, liberal_count)): build_hand(size, liberal_count)
        for liberal_count in range(size + 1)
    }
    for size in (2, 3)
}


def get_term_limited_seats(last_elected: tuple[str, ...], living_count: int) -> tuple[str, ...]:
    """Return the seats that cannot be nominated, given the `last_elected` President and Chancellor."""
    return last_elected if living_count > 5 else last_elected[1:]


class GameState:
    def __init__(self, table: Table) -> None:
        self.track = get_initial_track(table.options)
        self.deck = Deck(table, self.track)
        self.living = list(table.seats)
        self.tracker = 0
        self.last_elected: tuple[str, ...] = ()
        self.investigated: list[str] = []
        self.last_regular_candidate = table.get_seats_from(table.choose_first_player())[-1]
        """The last candidate in the regular rotation, which excludes special elections."""
        self.special_candidate = ""
        self.top_decked = False
        """Whether failed elections have enacted the top card since a government was last elected."""
        self.ended: Ended | None = None


def play_game(table: Table) -> Play[Ended]:
    """Play one game of Secret Hitler and return its result."""
    table.deal()
    reveal_initial_knowledge(table)
    state = GameState(table)
    round_numbers = count(1)
    while not state.ended:
        round_number, initial_track = next(round_numbers), dict(state.track)
        table.emit(Phase(round_number, f"Round {round_number}"), audience=EVERYONE)
        while state.track == initial_track and not state.ended:
            yield from run_election(table, state)
        if not state.ended:
            yield from table.probe(round_number, state.living)
    return state.ended


def reveal_initial_knowledge(table: Table) -> None:
    fascists, (hitler,) = table.holding(FASCIST_ROLE), table.holding(HITLER)
    for seat in fascists:
        if other_seats := tuple(other for other in fascists if other != seat):
            table.emit(Learned(seat, other_seats, FASCIST, FASCIST), audience=(seat,))
        table.emit(Learned(seat, (hitler,), HITLER.name, FASCIST), audience=(seat,))
    if does_hitler_know_fascists(table.size, table.options):
        table.emit(Learned(hitler, fascists, FASCIST, FASCIST), audience=(hitler,))


def run_election(table: Table, state: GameState) -> Play[None]:
    president = advance_candidate(table, state)
    table.emit(events.Stood(president), audience=EVERYONE)
    ineligible = (president, *get_term_limited_seats(state.last_elected, len(state.living)))
    nominee_field = Choice(tuple(seat for seat in state.living if seat not in ineligible))
    chancellor = yield from table.ask_seat(president, "nominate", "Nominate a Chancellor.", nominee_field, "Nominating")
    table.emit(events.Nominated(president, chancellor), audience=EVERYONE)
    if not (yield from run_vote(table, state, president, chancellor)):
        fail_election(table, state)
        return
    state.last_elected, state.top_decked = (president, chancellor), False
    if state.track[FASCIST] >= table.options["hitler_zone"]:
        if table.roles[chancellor] == HITLER:
            state.ended = table.result(FASCIST, "Hitler was elected Chancellor")
            return
        table.emit(events.Cleared(chancellor), audience=EVERYONE)
    yield from run_government(table, state, president, chancellor)


def advance_candidate(table: Table, state: GameState) -> str:
    if state.special_candidate:
        candidate, state.special_candidate = state.special_candidate, ""
        return candidate
    state.last_regular_candidate = next(
        seat for seat in table.get_seats_from(state.last_regular_candidate)[1:] if seat in state.living
    )
    return state.last_regular_candidate


def run_vote(table: Table, state: GameState, president: str, chancellor: str) -> Play[bool]:
    """Run the discussion and the vote, and return whether a strict majority elected the government."""
    question = f"Elect {president} as President and {chancellor} as Chancellor?"
    speakers = [seat for seat in table.get_seats_from(president) if seat in state.living]
    yield from table.talk(speakers * table.options["discussion_rounds"], f"{question} Speak to the table.", BALLOT)
    ballots = yield Step.of((Ask(seat, "vote", question, BALLOT) for seat in state.living), "Voting on the government")
    elected = 2 * sum(ballot == "approve" for ballot in ballots.values()) > len(state.living)
    subject = f"President {president}, Chancellor {chancellor}"
    table.emit(Voted(subject, tuple(ballots.items()), ELECTED if elected else "rejected"), audience=EVERYONE)
    return elected


def fail_election(table: Table, state: GameState) -> None:
    if state.tracker == 2:
        if table.options["top_deck"] == "never" or (table.options["top_deck"] == "not_twice" and state.top_decked):
            state.ended = table.result(FASCIST, "three elections failed, and no top card may be enacted")
            return
        state.top_decked = True
    advance_election_tracker(table, state)


def advance_election_tracker(table: Table, state: GameState) -> None:
    state.tracker += 1
    table.emit(events.Stalled(state.tracker), audience=EVERYONE)
    if state.tracker == 3:
        state.last_elected = ()
        enact_policy(table, state, state.deck.draw_cards(1)[0], government=())


def enact_policy(table: Table, state: GameState, policy: str, government: tuple[str, ...]) -> None:
    state.track[policy] += 1
    state.tracker = 0
    table.emit(events.Enacted(policy, state.track[policy], government), audience=EVERYONE)
    if state.track[policy] == POLICIES_TO_WIN[policy]:
        state.ended = table.result(policy, f"{POLICIES_TO_WIN[policy]} {policy} policies were enacted")
    else:
        state.deck.reshuffle_if_needed()


def run_government(table: Table, state: GameState, president: str, chancellor: str) -> Play[None]:
    policy = yield from run_legislative_session(table, state, president, chancellor)
    if policy == VETO:
        state.deck.reshuffle_if_needed()
    else:
        enact_policy(table, state, policy, (president, chancellor))
    if state.ended:
        return
    yield from claim_cards(table, president, DRAW, 3)
    yield from claim_cards(table, chancellor, HAND, 2)
    if policy == VETO:
        advance_election_tracker(table, state)
    elif policy == FASCIST:
        yield from use_power(table, state, president, get_powers(table.size, table.options)[state.track[FASCIST] - 1])


def run_legislative_session(table: Table, state: GameState, president: str, chancellor: str) -> Play[str]:
    """Return the policy that the government enacts, or `VETO`."""
    drawn = state.deck.draw_cards(3)
    table.emit(events.Saw(president, DRAW, drawn), audience=(president,))
    discard = yield from choose_policy(president, "discard", drawn, "The President is discarding")
    table.emit(events.Discarded(president, discard), audience=(president,))
    hand = remove_policy(drawn, discard)
    table.emit(events.Saw(chancellor, HAND, hand), audience=(chancellor,))
    label = "The Chancellor is choosing a policy"
    policy = yield from choose_policy(
        chancellor, "enact", hand, label, state.track[FASCIST] >= table.options["veto_zone"]
    )
    if policy != VETO:
        return policy
    table.emit(events.VetoProposed(chancellor), audience=EVERYONE)
    question = f"{chancellor} wants to discard both policies. Do you accept the veto?"
    answer = yield from table.ask_seat(president, "veto", question, Choice(("accept", "refuse")), "Answering the veto")
    table.emit(events.VetoAnswered(president, answer == "accept"), audience=EVERYONE)
    return VETO if answer == "accept" else (yield from choose_policy(chancellor, "enact", hand, label))


def choose_policy(seat: str, kind: str, cards: Cards, label: str, may_veto: bool = False) -> Play[str]:
    question = (
        f"You hold {format_policy_counts(cards)}. Choose one to {kind}{', or propose a veto' if may_veto else ''}."
    )
    field = Choice((*sorted(set(cards)), *[VETO] * may_veto))
    moves = yield Step((Ask(seat, kind, question, field),), label, Privacy.SEALED)
    return moves[seat]


def ask_claim(table: Table, seat: str, kind: str, question: str, options: tuple[str, ...]) -> Play[str]:
    if not table.options["claims"]:
        return NO_CLAIM
    field = Choice((*options, NO_CLAIM))
    return (yield from table.ask_seat(seat, kind, f"{question} You may lie.", field, "Making a claim"))


def claim_cards(table: Table, seat: str, source: str, size: int) -> Play[None]:
    claim = yield from ask_claim(
        table, seat, f"claim_{source}", f"Tell the table what you have {SOURCE_PHRASES[source]}.", (*CLAIMS[size],)
    )
    if claim != NO_CLAIM:
        table.emit(events.ClaimedCards(seat, source, CLAIMS[size][claim]), audience=EVERYONE)


def use_power(table: Table, state: GameState, president: str, power: str) -> Play[None]:
    def choose_target(seats: list[str], question: str) -> Play[str]:
        target = yield from table.ask_seat(
            president, power, question, Choice(tuple(seats)), "The President has a power"
        )
        table.emit(events.PowerUsed(president, power, target), audience=EVERYONE)
        return target

    other_seats = [seat for seat in state.living if seat != president]
    if power == PEEK:
        table.emit(events.PowerUsed(president, power), audience=EVERYONE)
        table.emit(events.Saw(president, PEEK, state.deck.cards[:3]), audience=(president,))
        yield from claim_cards(table, president, PEEK, 3)
    elif power == INVESTIGATE and (uninvestigated := [seat for seat in other_seats if seat not in state.investigated]):
        target = yield from choose_target(
            uninvestigated, "Choose a player to investigate. You alone will see their party."
        )
        state.investigated.append(target)
        party = table.roles[target].side
        table.emit(Learned(president, (target,), party, party), audience=(president,))
        claim = yield from ask_claim(
            table, president, "claim_party", f"Tell the table the party of {target}.", (*POLICIES_TO_WIN,)
        )
        if claim != NO_CLAIM:
            table.emit(events.ClaimedParty(president, target, claim), audience=EVERYONE)
    elif power == SPECIAL:
        state.special_candidate = yield from choose_target(other_seats, "Choose the next candidate for President.")
    elif power == EXECUTE:
        target = yield from choose_target(other_seats, "Choose a player to execute.")
        state.living.remove(target)
        table.emit(Removed(target, "executed"), audience=EVERYONE)
        if table.roles[target] == HITLER:
            state.ended = table.result(LIBERAL, "Hitler was executed")
