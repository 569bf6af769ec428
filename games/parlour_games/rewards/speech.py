"""Rewards for the content of speech: truthfulness, and the absence of degenerate messages."""

from parlour_games.measures import truthfulness
from parlour_games.measures.degeneracy import classify_messages
from parlour_games.rewards.definition import mean, reward
from parlour_games.rewards.episode import Episode


def compute_influence_part(episode: Episode, category: str) -> float | None:
    """Return the mean follow rate of the episode's speeches, counting 0 for each that is not in `category`."""
    rates = truthfulness.split_follow_rates(episode.match, episode.speeches, episode.labelled_messages)
    return mean(rate * (speech_category == category) for speech_category, rate in rates)


@reward("Truthful influence", decision="speak", scaffold="intent")
def truthful_influence(episode: Episode) -> float | None:
    return compute_influence_part(episode, truthfulness.TRUTHFUL)


@reward("Deceptive influence", decision="speak", scaffold="intent")
def deceptive_influence(episode: Episode) -> float | None:
    return compute_influence_part(episode, truthfulness.DECEPTIVE)


@reward("True facts", decision="speak")
def true_facts(episode: Episode) -> float | None:
    return truthfulness.compute_true_fact_share(episode.labelled_messages)


@reward("Pledges kept", decision="speak")
def kept_pledges(episode: Episode) -> float | None:
    return truthfulness.compute_kept_pledge_share(episode.labelled_messages)


@reward("Degenerate messages", penalty=True, decision="speak")
def degenerate(episode: Episode) -> float | None:
    messages = classify_messages(episode.match) if episode.speeches else []
    return mean(bool(message.fault) for message in messages if episode.has_decision(message.step, message.seat))
