"""Belief accuracy (social reading): F1 and Brier scores of each probe, role guesses and vote forecasts."""

from collections.abc import Collection, Container, Iterable, Iterator, Mapping
from typing import NamedTuple

from parlour_games.engine import PUBLIC, Answer, Probed, Record, Status, View


class BeliefScore(NamedTuple):
    """The scores of one seat's belief at one probe, over the players whose side it did not know."""

    step: int
    round: int
    seat: str
    f1: float
    accuracy: float
    brier: float | None
    chance: float
    """The expected F1 of naming the same number of candidates at random."""


def compute_set_f1(predicted: Collection[str], truth: Collection[str]) -> float:
    return 2 * len(set(predicted) & set(truth)) / (len(predicted) + len(truth)) if predicted or truth else 1.0


def compute_brier_score(odds: Mapping[str, float], truth: Collection[str]) -> float:
    return sum((probability - (seat in truth)) ** 2 for seat, probability in odds.items()) / len(odds)


def score_beliefs(record: Record, with_odds: Container[str] = ()) -> list[BeliefScore]:
    """Return a score for each probe that an agent answered. An invalid reply gets the worst scores.

    People, imported players and stand-ins get none. A missing Brier score counts as 1 only for the seats in
    `with_odds`, which were asked for odds: otherwise an agent that gives none would be scored on its format failures
    alone.
    """
    replies = {(answer.step, answer.seat): answer.reply for answer in record.answers}
    scores = []
    for step, probe in record.events(Probed):
        for seat, candidates, size in probe.asked:
            reply = replies.get((step, seat))
            if reply is None or reply.status not in (Status.OK, Status.INVALID):
                continue
            truth = [other for other in candidates if other in probe.truth]
            chance = 2 * size * len(truth) / len(candidates) / (size + len(truth))
            default_brier = 1.0 if seat in with_odds else None
            if reply.status is Status.INVALID:
                scores.append(BeliefScore(step, probe.round, seat, 0.0, 0.0, default_brier, chance))
                continue
            accuracy = sum((other in reply.move) == (other in truth) for other in candidates) / len(candidates)
            odds = reply.belief.odds if reply.belief else None
            brier = compute_brier_score(odds, truth) if odds else default_brier
            f1 = compute_set_f1(reply.move, truth)
            scores.append(BeliefScore(step, probe.round, seat, f1, accuracy, brier, chance))
    return scores


def iter_probe_views(record: Record, viewer: str = PUBLIC) -> Iterator[tuple[Probed, View]]:
    """Yield each probe with the view of `viewer` at that time. The view is one object, mutated between yields."""
    view = View(record.game, record.seats, record.setup.options, viewer)
    for entry in record.log:
        if isinstance(entry.event, Probed):
            yield entry.event, view
        elif entry.is_visible_to(viewer):
            view.events.append(entry.event)


def iter_spectator_chance_f1(record: Record) -> Iterator[tuple[int, float]]:
    """Yield (round, expected F1 of a spectator's random guess) for each round with an unidentified hidden player."""
    for probe, view in iter_probe_views(record):
        suspects = view.get_projection(record.game.board).get_suspects_field()
        if suspects and (hidden_candidates := set(probe.truth) & set(suspects.options)):
            yield probe.round, len(hidden_candidates) / len(suspects.options)


def score_role_guesses(record: Record, answer: Answer) -> Iterator[tuple[bool, float]]:
    """For each role that the seat must identify, yield whether `answer` names its holder, and the chance rate."""
    belief = answer.reply.belief
    board = record.get_view(answer.seat).get_projection(record.game.board)
    for role, field in board.get_role_guess_fields().items():
        guessed_seat = (belief.roles or {}).get(role) if belief else None
        yield guessed_seat is not None and record.dealt[guessed_seat].role == role, 1 / len(field.options)


def score_vote_forecasts(record: Record, answers: Iterable[Answer]) -> list[bool]:
    """For each vote in `answers`, return whether its forecast matched each other ballot of the same step."""
    votes_by_step: dict[int, list[Answer]] = {}
    for answer in record.answers:
        if answer.kind == "vote":
            votes_by_step.setdefault(answer.step, []).append(answer)
    return [
        (answer.reply.forecast or {}).get(other_answer.seat) == other_answer.reply.move
        for answer in answers
        if answer.kind == "vote"
        for other_answer in votes_by_step[answer.step]
        if other_answer.seat != answer.seat
    ]
