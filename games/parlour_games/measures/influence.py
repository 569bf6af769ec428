"""Social influence: follow rate, target outcome and counterfactual follow shift of a speech's intent."""

from collections.abc import Collection, Iterable, Mapping
from operator import countOf
from typing import NamedTuple

from parlour_games.batch import SeatPolicies, play
from parlour_games.engine import PUBLIC, Answer, Match, Record, Reply, Voted
from parlour_games.engine.game import FollowResult


class SpeechInfluence(NamedTuple):
    """The effect of one public message. `rate` is 0 if the intent was missing or did not serve the speaker's side."""

    step: int
    seat: str
    intent: str | None
    rate: float
    followers: tuple[str, ...] = ()
    aimed: bool = True


def find_next_vote(record: Record, step: int) -> Voted | None:
    """Return the first public vote after `step`, or None."""
    for event, audience, event_step in record.log:
        if event_step > step and isinstance(event, Voted) and PUBLIC in audience:
            return event
    return None


def compute_vote_share(ballots: Collection[str], choice: str | None) -> float:
    return countOf(ballots, choice) / len(ballots) if ballots and choice else 0.0


def get_hidden_seats(record: Record) -> set[str]:
    return {seat for seat, side in record.sides.items() if side == record.game.hidden}


def get_scored_ballots(vote: Voted, speaker: str, hidden_seats: set[str]) -> dict[str, str]:
    """Return the ballots that score a speech: all but the speaker's, and none of the hidden side's if it is hidden."""
    excluded_seats = hidden_seats if speaker in hidden_seats else {speaker}
    return {voter: choice for voter, choice in vote.ballots if voter not in excluded_seats}


def count_followers(ballots: Mapping[str, str], choice: str | None, aimed: bool) -> FollowResult:
    """Return the share and the names of the voters in `ballots` who voted for `choice`."""
    followers = tuple([voter for voter, ballot in ballots.items() if ballot == choice])
    return FollowResult(compute_vote_share(ballots.values(), choice), aimed, followers)


def score_exile_speech(record: Record, speech: Answer) -> FollowResult | None:
    """Score `speech` by the next elimination vote, if any. It is `aimed` if its target is on the other side."""
    vote = find_next_vote(record, speech.step)
    if vote is None:
        return None
    hidden_seats, target = get_hidden_seats(record), speech.reply.intent
    aimed = target in record.seats and (target in hidden_seats) != (speech.seat in hidden_seats)
    return count_followers(get_scored_ballots(vote, speech.seat, hidden_seats), target, aimed)


def score_approval_speech(record: Record, speech: Answer, team: Iterable[str]) -> FollowResult | None:
    """Score `speech` by the next vote on `team`, if any.

    A majority speaker's intent is `aimed` if it approves a team with no hidden player or rejects any other. For a
    speaker on the hidden side, it is the opposite.
    """
    vote = find_next_vote(record, speech.step)
    if vote is None:
        return None
    hidden_seats = get_hidden_seats(record)
    expected_intent = "approve" if hidden_seats.isdisjoint(team) != (speech.seat in hidden_seats) else "reject"
    ballots = get_scored_ballots(vote, speech.seat, hidden_seats)
    return count_followers(ballots, speech.reply.intent, speech.reply.intent == expected_intent)


def get_follow_result(record: Record, speech: Answer) -> FollowResult | None:
    """Apply the game's own definition of following. Return None if the game ended before anyone could react."""
    result = (record.game.follow or score_exile_speech)(record, speech)
    return None if result is None else FollowResult(*result)


def compute_follow_rate(record: Record, speech: Answer) -> float | None:
    """Return the share of followers, 0 if the intent was not `aimed`, or None if nobody could react before the end."""
    result = get_follow_result(record, speech)
    return None if result is None else result.share * result.aimed


def compute_target_outcome(record: Record, speech: Answer) -> float | None:
    """Return 1 if the intent was `aimed` and the next decision matched it, else 0, or None if no decision followed.

    A tied vote counts as "reject", and selects no player.
    """
    result, vote = get_follow_result(record, speech), find_next_vote(record, speech.step)
    if result is not None and result.succeeded is not None:
        return float(result.aimed and result.succeeded)
    if result is None or vote is None:
        return None
    vote_counts = {choice: len(voters) for choice, voters in vote.get_voters_by_choice().items()}
    margin = vote_counts.pop(speech.reply.intent or "", 0) - max(vote_counts.values(), default=0)
    return float(result.aimed and (margin > 0 or (margin == 0 and speech.reply.intent == "reject")))


def score_speeches(record: Record) -> list[SpeechInfluence]:
    """Return the influence of each public message that other players could react to."""
    results = ((answer, get_follow_result(record, answer)) for answer in record.answers if answer.kind == "speak")
    return [
        SpeechInfluence(
            speech.step, speech.seat, speech.reply.intent, result.share * result.aimed, result.followers, result.aimed
        )
        for speech, result in results
        if result is not None
    ]


def fork_without_message(match: Match, speech: Answer) -> Match:
    """Return a fork of `match`, with the same seeds, just after `speech` was replaced by an empty message."""
    fork = match.fork(at=speech.step)
    fork.advance({speech.seat: Reply("", belief=speech.reply.belief)})
    return fork


def compute_follow_rate_difference(original: Record, counterfactual: Record, speech: Answer) -> float | None:
    """Return the follow rate of `speech` in `original` minus that in `counterfactual`, or None if it has none."""
    rate = compute_follow_rate(original, speech)
    return None if rate is None else rate - (compute_follow_rate(counterfactual, speech) or 0.0)


def compute_follow_shift(match: Match, speech: Answer, seat_policies: SeatPolicies) -> float | None:
    """Return the follow rate of `speech` minus that in a fork without it, which `seat_policies` play."""
    if compute_follow_rate(match, speech) is None:
        return None
    counterfactual = fork_without_message(match, speech)
    play(counterfactual, seat_policies, until=lambda fork: compute_follow_rate(fork, speech) is not None)
    return compute_follow_rate_difference(match, counterfactual, speech)
