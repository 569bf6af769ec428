"""The intervention job: generates each edit and its placebo, plays the continuations and stores the outcomes."""

from collections.abc import Sequence
from itertools import batched
from random import Random
from string import Template
from time import monotonic

from django.db import transaction
from django.db.models.functions import Greatest

from parlour_evaluation.experiments.token_budget import TokenBudget, make_budgeted_policy
from parlour_evaluation.interventions.models import CONTROL, EDITED, PLACEBO, Intervention, Pair
from parlour_evaluation.interventions.selection import draw_pairs
from parlour_games import serial
from parlour_games.agents import LanguagePolicy
from parlour_games.batch import assign_to_seats
from parlour_games.engine import InvalidInputError, Text
from parlour_games.interventions.continuations import Continuation, play_continuations
from parlour_games.interventions.messages import Message, list_messages
from parlour_games.interventions.wording import PARAPHRASE_INSTRUCTION, rewrite_messages, substitute_words
from parlour_games.provenance import get_match_provenance

BATCH_SIZE = 16
"""The messages that are played at once and saved together."""
PROGRESS_INTERVAL_SECONDS = 2


def run_intervention(intervention: Intervention) -> None:
    """Play the pairs of `intervention` that have no outcomes yet, after drawing them on the first attempt."""
    if not intervention.total:
        pairs, skipped_count = draw_pairs(intervention)
        if not pairs:
            raise InvalidInputError(
                f"No public message in {intervention.source} fits these settings."
                + (f" {skipped_count:,} games cannot be replayed under the current rules." if skipped_count else "")
            )
        with transaction.atomic():
            intervention.report_progress(total=len(pairs), skipped_games=skipped_count)
            Pair.objects.bulk_create(pairs)
    execution = InterventionExecution(intervention)
    try:
        for pair_ids in batched(
            intervention.pairs.filter(texts__isnull=True).values_list("pk", flat=True), BATCH_SIZE, strict=False
        ):
            execution.play_pairs(list(Pair.objects.filter(pk__in=pair_ids).select_related("match__transcript")))
    finally:
        intervention.as_queryset().update(tokens=Greatest("tokens", execution.token_budget.used_tokens))


class InterventionExecution:
    def __init__(self, intervention: Intervention) -> None:
        self.intervention, self.plan = intervention, intervention.plan
        self.token_budget = TokenBudget(intervention.budget, intervention.tokens)
        self.policies = {
            name: make_budgeted_policy(version.spec, self.token_budget)
            for name, version in intervention.get_versions().items()
        }
        self.next_report_time = 0.0

    def play_pairs(self, pairs: Sequence[Pair]) -> None:
        messages = [
            next(message for message in list_messages(pair.match.load_record()) if message.position == pair.position)
            for pair in pairs
        ]
        branches = []
        for pair, message, texts in zip(pairs, messages, self.build_texts(messages), strict=True):
            pair.texts = texts
            branches.append({name: self.create_continuation(pair, message, name, text) for name, text in texts.items()})
        play_continuations([branch for by_name in branches for branch in by_name.values()], self.report_if_due)
        for pair, message, by_name in zip(pairs, messages, branches, strict=True):
            if by_name:
                set_results(pair, message, by_name)
        with transaction.atomic():
            self.report_progress(done=self.intervention.done + len(pairs))
            Pair.objects.bulk_update(pairs, ["texts", "outcomes", "events", "keeps_claims", "provenance"])

    def build_texts(self, messages: Sequence[Message]) -> list[dict[str, str]]:
        """Return each message's text by branch. A message for which the writer fails gets no branch."""
        plan = self.plan
        edits = self.ask_writer(messages, plan.text) if plan.edit == "rewrite" else list(map(self.edit_text, messages))
        branches = [{CONTROL: message.text, EDITED: edit} for message, edit in zip(messages, edits, strict=True)]
        if not self.intervention.source:
            return branches
        if plan.writer:
            placebos = self.ask_writer(messages, PARAPHRASE_INSTRUCTION)
        else:
            placebos = [substitute_words(message.text, Random(f"{plan.seed}/{message.text}")) for message in messages]
        return [
            texts | {PLACEBO: placebo} if placebo and (texts[EDITED] or plan.edit == "remove") else {}
            for texts, placebo in zip(branches, placebos, strict=True)
        ]

    def edit_text(self, message: Message) -> str:
        if self.plan.edit == "reassign":
            return message.text
        text = Template(self.plan.text).substitute(speaker=message.answer.seat, target=message.find_target())
        return text[: Text().limit]

    def ask_writer(self, messages: Sequence[Message], instruction: str) -> list[str]:
        writer = self.policies[self.plan.writer]
        assert isinstance(writer, LanguagePolicy)
        return rewrite_messages(writer, messages, instruction, self.plan.seed)

    def create_continuation(self, pair: Pair, message: Message, branch: str, text: str) -> Continuation:
        """To reassign a message, one of its speaker and the next speaker says it, and the other says nothing."""
        plan, record = self.plan, message.record
        turns = {pair.speaker: text}
        if plan.edit == "reassign":
            turns = dict(
                zip((pair.speaker, message.next_speaker), ("", text) if branch == EDITED else (text, ""), strict=True)
            )
        hidden_side_policy = {record.game.hidden: self.policies[plan.hidden_listener or plan.listener]}
        seat_policies = assign_to_seats(record, hidden_side_policy, self.policies[plan.listener])
        return Continuation(message, turns, seat_policies, f"intervention/{plan.seed}/{pair.deal}/{pair.position}")

    def report_if_due(self) -> None:
        if monotonic() > self.next_report_time:
            self.report_progress()

    def report_progress(self, **fields: int) -> None:
        self.next_report_time = monotonic() + PROGRESS_INTERVAL_SECONDS
        self.intervention.report_progress(tokens=self.token_budget.used_tokens, **fields)


def set_results(pair: Pair, message: Message, branches: dict[str, Continuation]) -> None:
    pair.outcomes = {name: branch.compute_outcomes(branches[CONTROL]) for name, branch in branches.items()}
    pair.events = {
        name: [serial.dump_entry(entry) for entry in branch.match.log[pair.position - 1 :]]
        for name, branch in branches.items()
    }
    if PLACEBO in branches:
        pair.keeps_claims = set(message.extract_claims(branches[PLACEBO].turns[pair.speaker])) == set(
            message.extract_claims(message.text)
        )
    pair.provenance = get_match_provenance(branches[CONTROL].match)
