"""A reward that works in any game with public votes against players."""

from parlour_games.engine import Voted
from parlour_games.rewards import Episode, mean, reward


@reward("Ballots avoided", needs_end=True)
def score_unsuspected(episode: Episode) -> float | None:
    """Return the fraction of the other players' ballots that name no trained seat, or None without such ballots."""
    match = episode.match
    return mean(
        choice not in episode.seats
        for _, vote in match.events(Voted)
        for voter, choice in vote.ballots
        if voter not in episode.seats and choice in match.seats
    )
