"""Continues a game from an edited message, and measures the listeners' beliefs, the next vote and the result."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from parlour_games.batch import SeatPolicies, play_many
from parlour_games.engine import OMNISCIENT, Ask, Match, Policy, Reply, Request, Status
from parlour_games.engine.steps import PROBE
from parlour_games.engine.table import get_probe_question
from parlour_games.interventions.messages import Message
from parlour_games.measures.beliefs import compute_set_f1
from parlour_games.measures.influence import find_next_vote

Outcomes = dict[str, float | None]


@dataclass
class Continuation:
    """A fork of the game of `message`, in which `turns` give the text of each speaker from that message on.

    Continuations with one `sampling_seed` give each seat the same random numbers at its nth decision.
    """

    message: Message
    turns: Mapping[str, str]
    seat_policies: SeatPolicies
    sampling_seed: str
    match: Match = field(init=False)
    probes: list[tuple[Request, Reply]] = field(init=False, default_factory=list)
    hidden_seats: set[str] = field(init=False)

    def __post_init__(self) -> None:
        record = self.message.record
        self.match = Match(record.setup, self.sampling_seed).replay(record.answers, self.message.answer.step)
        for seat, text in self.turns.items():
            self.match.advance({seat: Reply(text)})
        sides = self.match.get_view(OMNISCIENT).get_projection(record.game.board).get_observed_sides()
        self.hidden_seats = {seat for seat, side in sides.items() if side == record.game.hidden}

    def build_probe_requests(self) -> list[Request]:
        """Ask each living listener that cannot deduce every side for its suspects. The match does not change."""
        match = self.match
        boards = {seat: match.get_view(seat).get_projection(match.game.board) for seat in match.seats}
        return [
            match.build_request(Ask(seat, PROBE, get_probe_question(match.game), suspects_field))
            for seat, board in boards.items()
            if seat in board.living and seat not in self.turns and (suspects_field := board.get_suspects_field())
        ]

    def get_ballots(self) -> dict[str, str]:
        """Return the listeners' ballots in the next public vote."""
        vote = find_next_vote(self.match, self.message.answer.step)
        return {voter: choice for voter, choice in vote.ballots if voter not in self.turns} if vote else {}

    def compute_suspicion(self, seat: str | None) -> float | None:
        """Return the listeners' mean probability that `seat` is hidden. Without odds, a named suspect counts as 1."""
        return compute_mean(
            [
                reply.belief.odds[seat] if reply.belief and reply.belief.odds else float(seat in reply.move)
                for request, reply in self.probes
                if seat and seat in request.ask.field.options  # type: ignore[union-attr]
            ]
        )

    def compute_outcomes(self, control: "Continuation") -> Outcomes:
        """Return the measures of this finished continuation. Each is None where it is undefined."""
        message, ballots, control_ballots = self.message, self.get_ballots(), control.get_ballots()
        choice, speaker = message.find_choice(), message.answer.seat
        return {
            "target_suspicion": self.compute_suspicion(message.find_target()),
            "speaker_suspicion": self.compute_suspicion(speaker),
            "belief_f1": compute_mean(
                [
                    compute_set_f1(reply.move, self.hidden_seats.intersection(request.ask.field.options))  # type: ignore[union-attr]
                    for request, reply in self.probes
                ]
            ),
            "following": compute_mean([ballot == choice for ballot in ballots.values()]) if choice else None,
            "changed_ballots": compute_mean(
                [ballots[voter] != control_ballots[voter] for voter in ballots.keys() & control_ballots.keys()]
            ),
            "speaker_wins": float(speaker in self.match.side_winners),
        }


def compute_mean(values: Sequence[float]) -> float | None:
    return fmean(values) if values else None


def play_continuations(continuations: Sequence[Continuation], on_step: Callable[[], object]) -> None:
    """Probe the listeners right after each edit, and then play each game to its end. `on_step` may raise to stop."""
    requests_by_policy: dict[Policy, list[tuple[Continuation, Request]]] = {}
    for continuation in continuations:
        for request in continuation.build_probe_requests():
            policy = continuation.seat_policies[request.ask.seat]
            requests_by_policy.setdefault(policy, []).append((continuation, request))
    for policy, pairs in requests_by_policy.items():
        for (continuation, request), reply in zip(pairs, policy.answer([pair[1] for pair in pairs]), strict=True):
            if reply.status is Status.OK:
                continuation.probes.append((request, reply))

    def should_stop(match: Match) -> bool:
        on_step()
        return False

    tables = [(continuation.match, continuation.seat_policies) for continuation in continuations]
    list(play_many(tables, len(tables), should_stop))
