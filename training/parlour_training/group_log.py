"""A compact record of one group's episodes, so that they can be read side by side."""

from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from parlour_games.engine import Probed, Said
from parlour_games.rewards import Episode
from parlour_games.serial import Json
from parlour_training.evaluation import Scores


class ScoredEpisode(NamedTuple):
    episode: Episode
    scores: Scores
    advantage: float


def list_transcript_lines(episodes: Sequence[Episode]) -> list[Json]:
    """Return the lines of the one match of `episodes`: each has "text", and a model's reply also "seat" and "kind"."""
    answers = [answer for episode in episodes for answer in episode.answers if answer.reply.call]
    decisions = {(answer.step, answer.seat) for answer in answers}
    lines: list[tuple[int, Json]] = [
        (step, {"seat": seat, "kind": kind, "text": reply.call.raw})
        for step, seat, kind, reply in answers
        if reply.call
    ]
    lines += [
        (step, {"text": event.text()})
        for event, _, step in episodes[0].match.log
        if not isinstance(event, Probed) and not (isinstance(event, Said) and (step, event.seat) in decisions)
    ]
    return [line for _, line in sorted(lines, key=itemgetter(0))]


def describe_group(group: Sequence[ScoredEpisode], score_names: Sequence[str]) -> Json:
    """Return the matches of one deal. Each has its "lines" and its "results": one, or one per side in self-play.

    The lines that all matches begin with are stored once, as "common_lines".
    """
    indices = {match: index for index, match in enumerate(dict.fromkeys(scored.episode.match for scored in group))}
    matches: list[Json] = []
    for _, items in groupby(
        sorted(group, key=lambda item: indices[item.episode.match]), lambda item: item.episode.match
    ):
        scored_episodes = list(items)
        results = [
            {"side": episode.side, "seats": list(episode.seats), "reward": scores["reward"], "advantage": advantage}
            | {"scores": {name: scores[name] for name in score_names if name in scores}}
            for episode, scores, advantage in scored_episodes
        ]
        matches.append({"results": results, "lines": list_transcript_lines([item.episode for item in scored_episodes])})
    common_lines = []
    for lines in zip(*(match["lines"] for match in matches), strict=False):
        if "seat" in lines[0] or any(line != lines[0] for line in lines):
            break
        common_lines.append(lines[0])
    return {
        "opponent": group[0].episode.opponent,
        "common_lines": common_lines,
        "matches": [match | {"lines": match["lines"][len(common_lines) :]} for match in matches],
    }
