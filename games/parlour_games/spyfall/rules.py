"""Spyfall's rules: questions, accusations, the spy's guess and scoring."""

from collections import Counter

from parlour_games.engine import (
    EVERYONE,
    Ask,
    Choice,
    Dealt,
    Ended,
    Options,
    Phase,
    Play,
    Privacy,
    Revealed,
    Step,
    Table,
    Voted,
    format_list,
)
from parlour_games.spyfall.cards import LOCAL, LOCALS, LOCATIONS, SPY, SPY_SIDE
from parlour_games.spyfall.events import (
    ENDINGS,
    Accused,
    Guessed,
    Interrupted,
    Placed,
    RoundBegan,
    RoundEnded,
    SpyStopped,
    Turned,
)

PASS, ACCUSE, GUESS = "pass", "accuse", "guess"
CONVICT, ACQUIT, NO_ONE = "yes", "no", "nobody"
TIME_UP = "Time is up"


def get_turn_budget(player_count: int, options: Options) -> int:
    return options["turn_budget"] or 3 * player_count


def play_game(table: Table) -> Play[Ended]:
    """Play all rounds of one game of Spyfall and return its result."""
    locations = table.rng("location").sample(list(LOCATIONS), len(LOCATIONS))
    dealer, lap = table.choose_first_player(), 0
    results: list[RoundEnded] = []
    for round_number in range(1, table.options["rounds"] + 1):
        table.emit(RoundBegan(round_number, dealer), audience=EVERYONE)
        deal_round(table, round_number, locations[round_number - 1])
        current_round = Round(table, dealer, locations[round_number - 1], lap)
        results.append((yield from current_round.play_round()))
        table.emit(results[-1], audience=EVERYONE)
        dealer, lap = current_round.spy, current_round.lap
    return determine_outcome(table, results)


def deal_round(table: Table, round_number: int, location: str) -> None:
    if round_number == 1:
        table.deal()
    else:
        spy = table.rng("secret spy").choice(table.seats)
        for seat in table.seats:
            role = table.roles[seat] = SPY if seat == spy else LOCAL
            table.emit(Dealt(seat, role.name, role.side), audience=(seat,))
    jobs = table.rng("location jobs").sample(LOCATIONS[location].jobs, table.size)
    for seat, job in zip(table.seats, jobs, strict=True):
        if table.roles[seat] == LOCAL:
            table.emit(Placed(seat, location, job if table.options["location_roles"] else ""), audience=(seat,))


class Round:
    """One round at one location. A lap is one question per player; lap numbers continue across rounds."""

    def __init__(self, table: Table, dealer: str, location: str, lap: int) -> None:
        self.table, self.dealer, self.location, self.lap = table, dealer, location, lap
        self.spy = table.holding(SPY)[0]
        self.accusers: set[str] = set()
        self.probed = False

    def play_round(self) -> Play[RoundEnded]:
        table, budget = self.table, get_turn_budget(self.table.size, self.table.options)
        asker, previous_asker = self.dealer, ""
        for turn in range(budget):
            if turn % table.size == 0:
                self.lap, self.probed = self.lap + 1, False
                table.emit(Phase(self.lap, f"Lap {self.lap}"), audience=EVERYONE)
            asker, previous_asker = (yield from self.run_question(asker, previous_asker)), asker
            if (turn + 1) % table.size == 0 or turn + 1 == budget:
                yield from self.probe_beliefs()
            if ended := (yield from self.poll_for_interruption(table.get_seats_from(asker))):
                return ended
        table.emit(Phase(self.lap, TIME_UP), audience=EVERYONE)
        if table.options["final_vote"] == "plurality":
            return (yield from self.run_plurality_vote())
        for seat in table.get_seats_from(self.dealer):
            if ended := (yield from self.run_accusation(seat)):
                return ended
        return self.build_result("escaped")

    def get_other_seats(self, *seats: str) -> tuple[str, ...]:
        return tuple([seat for seat in self.table.seats if seat not in seats])

    def run_question(self, asker: str, previous_asker: str) -> Play[str]:
        """Run one question and answer, and return the seat that answered."""
        table, target_field = self.table, Choice(self.get_other_seats(asker, previous_asker))
        target = yield from table.ask_seat(
            asker, "target", "Whom do you question?", target_field, "Choosing whom to ask"
        )
        table.emit(Turned(asker, target), audience=EVERYONE)
        for seat, prompt in ((asker, f"Ask {target} one question."), (target, f"Answer {asker}'s question.")):
            yield from table.talk((seat,), prompt, Choice((*self.get_other_seats(seat), NO_ONE)))
        return target

    def probe_beliefs(self) -> Play[None]:
        """Probe beliefs once per lap: at its end, or before the spy is revealed if the round ends earlier."""
        if not self.probed:
            self.probed = True
            yield from self.table.probe(self.lap, self.table.seats)

    def poll_for_interruption(self, order: tuple[str, ...]) -> Play[RoundEnded | None]:
        """Poll all seats in `order` simultaneously; the first that does not pass acts. After a failed accusation,
        poll the later seats again. Return the round's result, or None if the round continues."""
        while order:
            moves = yield Step.of(map(self.build_poll_ask, order), "Anyone may stop the clock", Privacy.SEALED)
            seat = next((seat for seat in order if moves[seat] != PASS), None)
            if seat is None:
                break
            if moves[seat] == GUESS:
                return (yield from self.run_spy_guess())
            self.accusers.add(seat)
            self.table.emit(Interrupted(seat), audience=EVERYONE)
            if ended := (yield from self.run_accusation(seat)):
                return ended
            order = order[order.index(seat) + 1 :]
        return None

    def build_poll_ask(self, seat: str) -> Ask:
        allowed = {PASS: True, ACCUSE: seat not in self.accusers, GUESS: seat == self.spy}
        question = "Let play go on, or stop the clock?"
        return Ask(seat, "poll", question, Choice(tuple(move for move, is_legal in allowed.items() if is_legal)))

    def run_spy_guess(self) -> Play[RoundEnded]:
        table = self.table
        table.emit(SpyStopped(), audience=EVERYONE)
        yield from self.probe_beliefs()
        table.emit(Revealed(self.spy, SPY.name, SPY_SIDE), audience=EVERYONE)
        guess = yield from table.ask_seat(
            self.spy, "guess", "Name the location.", Choice(tuple(LOCATIONS)), "The spy guesses"
        )
        table.emit(Guessed(self.spy, guess), audience=EVERYONE)
        return self.build_result("guessed" if guess == self.location else "missed")

    def run_accusation(self, accuser: str) -> Play[RoundEnded | None]:
        table, suspect_field = self.table, Choice(self.get_other_seats(accuser))
        suspect = yield from table.ask_seat(accuser, "accuse", "Whom do you accuse?", suspect_field, "An accusation")
        table.emit(Accused(accuser, suspect), audience=EVERYONE)
        question = f"Convict {suspect} as the spy? It takes every vote."
        asks = (Ask(seat, "vote", question, Choice((CONVICT, ACQUIT))) for seat in self.get_other_seats(suspect))
        ballots = yield Step.of(asks, "Voting on the accusation")
        convicted = ACQUIT not in ballots.values()
        result = "convicted" if convicted else "not convicted"
        table.emit(Voted(f"The case against {suspect}", tuple(ballots.items()), result), audience=EVERYONE)
        if not convicted:
            return None
        yield from self.probe_beliefs()
        return self.build_result("caught" if suspect == self.spy else "framed", suspect, accuser)

    def run_plurality_vote(self) -> Play[RoundEnded]:
        asks = (Ask(seat, "accuse", "Who is the spy?", Choice(self.get_other_seats(seat))) for seat in self.table.seats)
        ballots = yield Step.of(asks, "The final vote")
        counts = Counter(ballots.values())
        most_voted = [seat for seat in counts if counts[seat] == max(counts.values())]
        result = most_voted[0] if len(most_voted) == 1 else "a tie"
        self.table.emit(Voted("The final vote", tuple(ballots.items()), result), audience=EVERYONE)
        if len(most_voted) > 1:
            return self.build_result("escaped")
        return self.build_result("caught" if most_voted[0] == self.spy else "framed", most_voted[0])

    def build_result(self, ending: str, convicted: str = "", accuser: str = "") -> RoundEnded:
        if ending in ("caught", "missed"):
            points = tuple((seat, 2 if seat == accuser else 1) for seat in self.get_other_seats(self.spy))
        else:
            points = ((self.spy, 2 if ending == "escaped" else 4),)
        return RoundEnded(self.spy, self.location, ending, convicted, points)


def determine_outcome(table: Table, results: list[RoundEnded]) -> Ended:
    """Return the result. The winners have the most points. The winning side won more rounds or, on a tie, the last."""
    totals = dict.fromkeys(table.seats, 0)
    for result in results:
        for seat, points in result.points:
            totals[seat] += points
    winners = [seat for seat in table.seats if totals[seat] == max(totals.values())]
    spy_win_count, round_count = sum(result.spy_won for result in results), len(results)
    spy_won = results[-1].spy_won if 2 * spy_win_count == round_count else 2 * spy_win_count > round_count
    win_count = spy_win_count if spy_won else round_count - spy_win_count
    reason = ENDINGS[results[0].ending] if round_count == 1 else f"it took {win_count} of {round_count} rounds"
    return table.result(
        SPY_SIDE if spy_won else LOCALS, f"{reason}, and most points went to {format_list(winners)}", winners
    )
