"""Samples the messages that an intervention edits."""

from collections import deque
from random import Random

from parlour.matches.models import Match
from parlour_evaluation.interventions.models import Intervention, Pair
from parlour_evaluation.interventions.plan import InterventionPlan
from parlour_games.agents.demonstrations import iterate_decisions
from parlour_games.engine import InvalidInputError, Record, Status
from parlour_games.interventions.messages import Message, list_messages
from parlour_games.logs.replay import IMPORT_SEED
from parlour_games.measures.truthfulness import label_messages


def check_replay(record: Record) -> None:
    """Raise `InvalidInputError` if the current rules do not reproduce `record`, so that it cannot be forked."""
    deque(iterate_decisions(record), maxlen=0)


def list_eligible_messages(plan: InterventionPlan, record: Record) -> list[Message]:
    categories = {} if plan.claims == "any" else {message.step: message.category for message in label_messages(record)}
    speaker_kinds = {
        seat: "hidden" if side == record.game.hidden else "majority" for seat, side in record.sides.items()
    }
    return [
        message
        for message in list_messages(record)
        if message.text
        and message.answer.reply.status is Status.OK
        and plan.speakers in ("any", speaker_kinds[message.answer.seat])
        and plan.claims in ("any", categories.get(message.answer.step))
        and (plan.edit != "reassign" or message.can_be_reassigned())
        and (not plan.needs_target or message.find_target())
    ]


def build_pair(intervention: Intervention, match: Match, message: Message) -> Pair:
    record, speaker = message.record, message.answer.seat
    return Pair(
        intervention=intervention,
        match=match,
        position=message.position,
        deal=match.code if record.setup.seed == IMPORT_SEED else record.setup.seed[:200],
        speaker=speaker,
        side=record.sides[speaker],
    )


def draw_pairs(intervention: Intervention) -> tuple[list[Pair], int]:
    """Return unsaved pairs from the games in random order, and the number of games that could not be replayed."""
    plan, rng = intervention.plan, Random(intervention.plan.seed)
    match_ids = sorted(intervention.matches.values_list("pk", flat=True))
    rng.shuffle(match_ids)
    pairs: list[Pair] = []
    skipped_count = 0
    for match_id in match_ids:
        record = Match.objects.select_related("transcript").get(pk=match_id).load_record()
        if not (messages := list_eligible_messages(plan, record)):
            continue
        try:
            check_replay(record)
        except InvalidInputError:
            skipped_count += 1
            continue
        match = Match.objects.only("code").get(pk=match_id)  # A pair must not keep the transcript in memory.
        count = min(plan.per_game, len(messages), plan.messages - len(pairs))
        pairs += [build_pair(intervention, match, message) for message in rng.sample(messages, count)]
        if len(pairs) == plan.messages:
            break
    return pairs, skipped_count
