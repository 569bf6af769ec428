"""Adds the reference reader's scores to a frame. Scoring reads whole transcripts, so large collections are sampled."""

from collections import defaultdict
from collections.abc import Iterator
from hashlib import blake2b
from itertools import batched
from math import ceil

from django.core.cache import caches
from tqdm import tqdm

from parlour.matches.models import Match
from parlour_evaluation.reports.base import ReportScope
from parlour_evaluation.reports.score_frame import GameRow, ScoreFrame
from parlour_evaluation.reports.tables import Json
from parlour_games import serial
from parlour_games.engine import Record
from parlour_games.measures.beliefs import compute_brier_score, iter_spectator_chance_f1
from parlour_games.measures.reference import CrossValidatedReaders, Reader, compute_expected_f1, positions

SAMPLE_COST_BUDGET = 90_000
"""Total cost of the default sample, where a game costs seats * (messages + `BASE_COST_PER_SEAT`)."""
BASE_COST_PER_SEAT = 20
MAX_SEAT_VIEWS = 150
"""Maximum number of seat views to score, unless the `sample` option is set."""
MAX_FITTED_GAMES = 1500
"""Maximum training set size. The games are held in memory, and more would barely change the fit."""
CACHE_TTL_SECONDS = 3600


def compute_default_sample_size(frame: ScoreFrame) -> int:
    """Return a game count that takes 1 to 2 seconds to score. It depends on game size and not on timing, so that a
    report is identical on every machine."""
    messages_per_game = frame.get_column("references")[:, 1].sum() / len(frame.games)
    return ceil(SAMPLE_COST_BUDGET * len(frame.games) / len(frame.seats) / (BASE_COST_PER_SEAT + messages_per_game))


def shuffle_by_deal(frame: ScoreFrame) -> list[GameRow]:
    """Return the games sorted by a hash of their deal, so that a sample includes each deal in every condition."""
    return sorted(frame.games, key=lambda game: blake2b(game.deal.encode(), digest_size=8).digest())


def load_event_records(games: list[GameRow]) -> Iterator[tuple[GameRow, Record]]:
    """Yield each game with a record that has no answers: the reader uses only events, and answers are slow to load."""
    for batch in batched(tqdm(games, unit="game", delay=2, leave=False), 100, strict=False):
        games_by_id = {game.id: game for game in batch}
        rows = Match.objects.filter(id__in=games_by_id).values_list("id", "setup", "transcript__events")
        for pk, stored_setup, events in rows.iterator():
            setup = serial.load_setup(stored_setup)
            yield games_by_id[pk], Record(setup, [serial.load_entry(setup.game, event) for event in events], [])


def add_reference_scores(scope: ReportScope, *, spectator: bool) -> Json | None:
    """Add the scores `reference.N` for probed seats and, if `spectator`, `spectator.N`, `spectator_chance.N` and
    `spectator_brier.N` on each game's first seat, where N is the round.

    Returns a description of the fit, or None if nothing was fitted. A game with no reader gets only
    `spectator_chance.N`. Scores are cached, since every link on a report page recomputes the report.
    """
    frame, options = scope.frame, scope.options
    training_games = options.fit_on and scope.with_collection(options.fit_on).frame.games
    input_digest = blake2b(repr((options.sample, frame.games, training_games)).encode()).digest()
    cache_key = f"reader:{spectator}:{frame.games[0].id}"  # A growing collection overwrites its entry.
    if (cached := caches["local"].get(cache_key)) and cached["inputs"] == input_digest:
        frame.score_blocks.update(cached["scores"])
        return cached["fit"]
    existing_names, fit = set(frame.score_blocks), compute_reference_scores(scope, spectator)
    scored_rows = {
        name: frame.get_column(name)[:, 1].nonzero()[0] for name in frame.score_blocks if name not in existing_names
    }
    scores = {name: [(rows, frame.get_column(name)[rows])] for name, rows in scored_rows.items()}
    caches["local"].set(cache_key, {"inputs": input_digest, "scores": scores, "fit": fit}, CACHE_TTL_SECONDS)
    return fit


def compute_reference_scores(scope: ReportScope, spectator: bool) -> Json | None:
    frame, options = scope.frame, scope.options
    shuffled_games, sample_size = shuffle_by_deal(frame), options.sample or compute_default_sample_size(frame)
    scored_games, held_out_games = shuffled_games[:sample_size], shuffled_games[sample_size:]
    if scope.game.evidence is None:
        for game, record in load_event_records(scored_games if spectator else []):
            for round_number, chance in iter_spectator_chance_f1(record):
                frame.add_score(f"spectator_chance.{round_number}", frame.first_row_by_game[game.id], chance)
        return None
    probed_rows: dict[int, list[int]] = defaultdict(list)
    for row in frame.get_column("f1")[:, 1].nonzero()[0].tolist():
        if frame.seats[row].is_focal:
            probed_rows[frame.seats[row].game.id].append(row)
    view_count = 0
    for game in scored_games:
        view_count += len(probed_rows[game.id])
        if view_count > MAX_SEAT_VIEWS and not options.sample:
            probed_rows[game.id] = []
    if not spectator:
        scored_games = [game for game in scored_games if probed_rows[game.id]]
        if not scored_games:
            return None
    if options.fit_on:
        training_games = shuffle_by_deal(scope.with_collection(options.fit_on).frame)[:MAX_FITTED_GAMES]
    else:
        # If enough games are outside the sample, a single fit on them replaces cross-validation.
        min_training_size = compute_default_sample_size(frame) // 2 + 1
        if len(held_out_games) >= min_training_size:
            training_games = held_out_games[-min_training_size:]
        else:
            training_games = shuffled_games[: MAX_FITTED_GAMES if spectator else min_training_size]
    # Split folds by deal to avoid leakage: games with one seed share a deal and, between bots, every move.
    positions_by_game = {game.id: list(positions(record)) for game, record in load_event_records(training_games)}
    readers = CrossValidatedReaders(scope.game, ((game.deal, positions_by_game[game.id]) for game in training_games))
    for game, record in load_event_records(scored_games):
        reader = readers.get_reader(game.deal)
        for row in probed_rows[game.id]:
            score_seat_view(frame, row, record, reader)
        if spectator:
            for position in positions_by_game[game.id] if game.id in positions_by_game else positions(record):
                if position.has_hidden_candidates:
                    odds, row = reader.compute_probabilities(position), frame.first_row_by_game[game.id]
                    frame.add_score(
                        f"spectator.{position.round}",
                        row,
                        compute_expected_f1(odds, position.candidates, position.truth),
                    )
                    frame.add_score(f"spectator_chance.{position.round}", row, position.chance)
                    brier_score = compute_brier_score(
                        {seat: odds[seat] for seat in position.candidates}, position.truth
                    )
                    frame.add_score(f"spectator_brier.{position.round}", row, brier_score)
    return {
        "scored_games": len(scored_games),
        "fitted_games": len(training_games),
        "cross_validated": any(fold is not None for fold in readers.readers),
        "rates": readers.get_reader(None).rates,
    }


def score_seat_view(frame: ScoreFrame, row: int, record: Record, reader: Reader) -> None:
    for position in positions(record, frame.seats[row].name):
        if position.has_hidden_candidates and frame.get_column(f"f1.{position.round}")[row, 1]:
            frame.add_score(f"reference.{position.round}", row, reader.compute_f1(position))
