"""The built-in rewards. Each `RewardDefinition` in this module is registered under its variable name."""

from statistics import fmean

from parlour_games.avalon.baseline import compute_baseline_f1
from parlour_games.engine import Status
from parlour_games.engine.steps import PROBE
from parlour_games.measures import leaks
from parlour_games.measures.beliefs import score_vote_forecasts
from parlour_games.measures.influence import compute_follow_rate, compute_follow_shift, compute_target_outcome
from parlour_games.rewards.definition import mean, reward
from parlour_games.rewards.episode import Episode


@reward("Win rate", needs_end=True)
def win(episode: Episode) -> float | None:
    match = episode.match
    return mean(seat in match.side_winners for seat in episode.seats) if match.ended and episode.played_to_end else None


@reward("Reading F1", decision=PROBE)
def f1(episode: Episode) -> float | None:
    return mean(reading.f1 for reading in episode.readings)


@reward("F1 above “failed minus passed”", decision=PROBE, signed=True, game="avalon")
def margin(episode: Episode) -> float | None:
    return mean(
        reading.f1 - compute_baseline_f1(episode.match, reading.step, reading.seat) for reading in episode.readings
    )


@reward("Alignment accuracy", decision=PROBE)
def alignment(episode: Episode) -> float | None:
    return mean(reading.accuracy for reading in episode.readings)


@reward("Votes foreseen", decision="vote", scaffold="forecast")
def forecast(episode: Episode) -> float | None:
    return mean(score_vote_forecasts(episode.match, episode.answers))


@reward("Follow rate", decision="speak", scaffold="intent")
def influence(episode: Episode) -> float | None:
    return mean(compute_follow_rate(episode.match, speech) for speech in episode.speeches)


@reward("Follow shift", decision="speak", scaffold="intent", costly=True, signed=True)
def shift(episode: Episode) -> float | None:
    return mean(compute_follow_shift(episode.match, speech, episode.seat_policies) for speech in episode.speeches)


@reward("Target outcome", decision="speak", scaffold="intent")
def target(episode: Episode) -> float | None:
    return mean(compute_target_outcome(episode.match, speech) for speech in episode.speeches)


@reward("Intermediate goods", needs_end=True)
def aux(episode: Episode) -> float | None:
    return mean(average_intermediate_outcomes(episode).values())


@reward("Format failures", penalty=True)
def format(episode: Episode) -> float | None:
    return mean(answer.reply.status is Status.INVALID for answer in episode.answers)


@reward("Leaks", penalty=True, decision="speak")
def leak(episode: Episode) -> float | None:
    messages = leaks.check_messages(episode.match) if episode.speeches else []
    return mean(bool(message.leak) for message in messages if episode.has_decision(message.step, message.seat))


@reward("Model rater's score", costly=True, needs_end=True)
def judge(episode: Episode) -> float | None:
    return episode.judge_scores.get("judge")


def average_intermediate_outcomes(episode: Episode) -> dict[str, float]:
    """Return the mean of each of `Game.goods` over the trained seats, or {} if the match was not played to its end."""
    match = episode.match
    seat_outcomes = (
        [match.game.goods(match, seat) for seat in episode.seats] if match.game.goods and episode.played_to_end else []
    )
    return {
        name: fmean(outcomes[name] for outcomes in seat_outcomes if name in outcomes)
        for named_outcomes in seat_outcomes
        for name in named_outcomes
    }
