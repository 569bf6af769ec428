"""Each arm's rate of degenerate speech, which a draft shows so that no rater is paid to read a looping model."""

from collections.abc import Iterable

from parlour.matches import repository
from parlour.matches.models import Match
from parlour_evaluation.studies.models import Study
from parlour_games.engine import Record
from parlour_games.measures.degeneracy import classify_messages, summarize_speech
from parlour_games.transcripts.blinding import get_rated_seats


def store_speech_summary(study: Study, arm: str, records: Iterable[Record]) -> None:
    """Summarise the rated side's messages in `records`, and store the summary on `arm`."""
    messages = []
    for record in records:
        rated_seats = get_rated_seats(record, study.side)
        messages += [message for message in classify_messages(record) if message.seat in rated_seats]
    study.arms.filter(name=arm).update(speech=summarize_speech(messages))


def store_paired_speech_summaries(study: Study) -> None:
    """Store each arm's summary, over all of its games, including those of dropped pairs."""
    for arm in study.arm_names:
        matches = Match.objects.filter(study_items__pair__study=study, study_items__arm=arm)
        store_speech_summary(study, arm, (record for _, record in repository.iterate_records(matches)))
