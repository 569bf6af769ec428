"""A stored match as the raters of a study see it."""

from parlour.matches.models import Match
from parlour_evaluation.studies.models import Study
from parlour_games.engine import Record
from parlour_games.transcripts.blinding import blind_record


def build_blinded_record(study: Study, match: Match) -> Record:
    """Return the match's record without its seed, model names, or the answers of unrated seats."""
    return blind_record(match.load_record(), study.side, study.shown_parts, study.hidden_words)
