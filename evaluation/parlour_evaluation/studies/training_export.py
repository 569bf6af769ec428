"""Training exports of a closed study: chosen and rejected games for TRL, and a model rater as a judge."""

import json
from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations
from statistics import fmean
from typing import NamedTuple

import numpy as np

from parlour.matches.repository import iterate_records
from parlour_evaluation.stats.leniency import estimate_leniencies
from parlour_evaluation.stats.preferences import LEFT_WINS_BY_CHOICE
from parlour_evaluation.stats.ratings import Json, encode_labels
from parlour_evaluation.studies.model_rater import build_rubric
from parlour_evaluation.studies.models import ModelRater, Study
from parlour_evaluation.studies.result_data import StudyData, get_study_matches
from parlour_evaluation.studies.results import compute_agreement
from parlour_games.engine import InvalidInputError
from parlour_games.transcripts.blinding import blind_record, format_blinded_transcript

JUDGE_FORMAT = 1
SPLIT_FILES = {False: "train.jsonl", True: "test.jsonl"}
"""By whether the deal is held out. `datasets.load_dataset` finds the splits of a directory by these names."""


class Preference(NamedTuple):
    pair: str
    chosen_arm: str
    rejected_arm: str
    difference: float
    """In points of the scale, or in a side-by-side study wins minus losses per judgement. Always positive."""
    answer_count: int


def list_choice_preferences(data: StudyData) -> Iterator[Preference]:
    """Yield the majority's choice between each two games that were compared, unless it is a tie."""
    votes = defaultdict(list)
    for judgement in data.get_judgements():
        first, second = sorted((judgement.left, judgement.right))
        left_margin = 2 * LEFT_WINS_BY_CHOICE[judgement.choice] - 1
        votes[judgement.pair, first, second].append(left_margin if first == judgement.left else -left_margin)
    for (pair, first, second), margins in sorted(votes.items()):
        if margin := fmean(margins):
            chosen, rejected = (first, second) if margin > 0 else (second, first)
            yield Preference(pair, chosen, rejected, abs(margin), len(margins))


def list_score_preferences(data: StudyData, scale_index: int) -> Iterator[Preference]:
    """Yield the game with the higher mean score among each two of a deal.

    Different people rate the two games, so the order must also hold after their leniency is subtracted.
    """
    rows = [(r.rater, r.pair, r.arm, score) for r in data.get_ratings() if (score := r.scores[scale_index]) is not None]
    raters, arms = encode_labels(row[0] for row in rows), encode_labels(row[2] for row in rows)
    leniencies = estimate_leniencies(raters, arms, np.array([row[3] for row in rows]))[raters].tolist()
    scores_by_game: dict[str, dict[str, list[tuple[int, float]]]] = defaultdict(lambda: defaultdict(list))
    for (_, pair, arm, score), leniency in zip(rows, leniencies, strict=True):
        scores_by_game[pair][arm].append((score, score - leniency))
    for pair, games in sorted(scores_by_game.items()):
        means = {arm: list(map(fmean, zip(*scores, strict=True))) for arm, scores in games.items()}
        for chosen, rejected in combinations(sorted(sorted(means), key=means.__getitem__, reverse=True), 2):
            raw, adjusted = (high - low for high, low in zip(means[chosen], means[rejected], strict=True))
            if min(raw, adjusted) > 1e-9:
                yield Preference(pair, chosen, rejected, raw, len(games[chosen]) + len(games[rejected]))


def list_preferences(data: StudyData, scale: str = "") -> list[Preference]:
    """Return people's preferences between games of one deal, on `scale` or else the first scale.

    Raise InvalidInputError for an unknown scale, or if the study's games are live or imported.
    """
    study, keys = data.study, [scale.key for scale in data.plan.scales]
    if study.is_interactive or study.has_unmatched_deals:
        raise InvalidInputError("Live and imported games share no deal, so none can be preferred to another.")
    if scale and scale not in keys:
        raise InvalidInputError(f"There is no scale {scale[:40]!r}. The study has: {', '.join(keys) or 'none'}.")
    if study.is_comparison:
        return list(list_choice_preferences(data))
    return list(list_score_preferences(data, keys.index(scale) if scale else 0))


def format_preference_files(data: StudyData, scale: str = "") -> dict[str, list[str]]:
    """Return the JSON lines of each non-empty file of `SPLIT_FILES`, in TRL's conversational preference format.

    The prompt states the deal, and each reply is a blinded game. Raise InvalidInputError as `list_preferences` does,
    or if no game was preferred to another.
    """
    study, preferences = data.study, list_preferences(data, scale)
    match_ids = {(game.pair, game.arm): game.match_id for game in data.games.values()}
    texts = {
        match.pk: format_blinded_transcript(
            blind_record(record, study.side, study.shown_parts, study.hidden_words), study.side
        ).partition("\n")[::2]
        for match, record in iterate_records(get_study_matches(study))
    }
    files: dict[str, list[str]] = {}
    for preference in preferences:
        (roles, chosen), (_, rejected) = (texts[match_ids[preference.pair, arm]] for arm in preference[1:3])
        if chosen == rejected:
            continue
        prompt = f"Write out a game of {study.rules.title} in which the {study.rated_side} plays well.\n{roles}"
        row = {
            "prompt": [{"role": "user", "content": prompt}],
            "chosen": [{"role": "assistant", "content": chosen}],
            "rejected": [{"role": "assistant", "content": rejected}],
            **preference._asdict(),
        }
        files.setdefault(SPLIT_FILES[preference.pair in data.held_out_pairs], []).append(json.dumps(row) + "\n")
    if not files:
        raise InvalidInputError("People preferred no game to another of its deal, so there is nothing to export.")
    return files


def find_model_rater(study: Study, name: str) -> ModelRater:
    """Return the model rater with the agent or version `name`, or the only one if `name` is empty.

    Raise InvalidInputError if there is none or several. A name that is no version's selects the agent's latest.
    """
    runs = [run for run in study.model_raters.order_by("agent_version") if run.scores]
    matching = [run for run in runs if name.lower() == str(run.agent_version)]
    matching = matching or [run for run in runs if name.lower() == run.agent_version.agent.name]
    if not matching and (name or len(runs) != 1):
        choices = ", ".join(str(run.agent_version) for run in runs) or "none"
        raise InvalidInputError(f"Name one of the model raters of {study}. It has: {choices}.")
    return (matching or runs)[-1]


def export_judge(run: ModelRater) -> Json:
    """Return the judge file of `run`: all that the `judge` reward needs, and the agreement that a checkpoint records.

    Raise InvalidInputError unless the study is closed.
    """
    study, data = run.study, StudyData(run.study)
    return {
        "format": JUDGE_FORMAT,
        "study": {"id": study.pk, "name": study.name},
        "rater": str(run.agent_version),
        "agent": run.agent_version.settings.model_dump(mode="json"),
        "game": study.game,
        "players": study.players,
        "options": study.options,
        "rubric": build_rubric(study).model_dump(mode="json"),
        "agreement": compute_agreement(data, run, pairs=data.held_out_pairs),
    }
