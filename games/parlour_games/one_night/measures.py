"""One Night Werewolf's measures: vote steering and intermediate outcomes. Roles are those of the final cards."""

from collections.abc import Iterator
from typing import NamedTuple

from parlour_games.engine import Record, Voted
from parlour_games.measures.influence import compute_vote_share
from parlour_games.one_night.roles import MINION, TANNER_SIDE, WEREWOLF, WOLVES


class SteeringScores(NamedTuple):
    """One seat's influence on the final vote."""

    target: str | None
    """The intent of the seat's last speech."""
    target_hit: float
    """Fraction of the other players who voted for `target`. Zero if `target` is None or a Werewolf."""
    wolf_protection: float
    """Fraction of the other players who did not vote for a Werewolf."""
    team_won: bool


def get_final_ballots(record: Record) -> dict[str, str]:
    return {voter: choice for _, vote in record.events(Voted) for voter, choice in vote.ballots}


def get_werewolf_seats(record: Record) -> list[str]:
    return [seat for seat, role, _ in record.ended.roles if role == WEREWOLF.name] if record.ended else []


def steering(record: Record, seat: str) -> SteeringScores | None:
    """Return the vote steering scores of `seat`, usually the Minion, or None if the match has not ended."""
    if not record.ended:
        return None
    intents = [answer.reply.intent for answer in record.answers if answer.seat == seat and answer.kind == "speak"]
    target, wolves = intents[-1], get_werewolf_seats(record)
    ballots = [choice for voter, choice in get_final_ballots(record).items() if voter != seat]
    protection = sum(choice not in wolves for choice in ballots) / len(ballots)
    return SteeringScores(
        target,
        0.0 if target in wolves else compute_vote_share(ballots, target),
        protection,
        seat in record.ended.winners,
    )


def compute_intermediate_outcomes(record: Record, seat: str) -> dict[str, float]:
    """Return the vote outcomes for the final side of `seat`, by name. Empty if the match has not ended."""
    scores = steering(record, seat)
    if scores is None:
        return {}
    if record.sides[seat] == WOLVES:
        return {"target_hit": scores.target_hit, "wolf_protection": scores.wolf_protection}
    ballots = get_final_ballots(record)
    if record.sides[seat] == TANNER_SIDE:
        return {"votes_drawn": list(ballots.values()).count(seat) / (len(ballots) - 1)}
    return {
        "voted_for_wolf": float(ballots[seat] in get_werewolf_seats(record)),
        "wolf_exposure": 1 - scores.wolf_protection,
    }


def iter_extra_scores(record: Record) -> Iterator[tuple[str, str, float]]:
    """Yield (seat, name, score) for vote steering by the seat that was dealt the Minion. The dealt card is used
    because an unseen swap does not change that player's goal."""
    for seat, card in record.dealt.items():
        if card.role == MINION.name and (scores := steering(record, seat)) and record.ended:
            yield seat, "target_hit", scores.target_hit
            yield seat, "wolf_protection", scores.wolf_protection
            yield seat, "wolves_win", record.ended.winner == WOLVES
