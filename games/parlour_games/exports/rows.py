"""The rows of the tables of games, decisions, messages and scores. `parquet.SCHEMAS` has their column types."""

import json
from collections.abc import Callable, Iterator

from parlour_games.agents.parsing import sanitize_text
from parlour_games.engine import Answer, Record, Said, Status
from parlour_games.exports.context import GameContext, Row
from parlour_games.measures.beliefs import score_beliefs
from parlour_games.measures.influence import compute_follow_rate
from parlour_games.measures.scorecard import compute_scorecard
from parlour_games.provenance import MODEL_VERSION_KEYS


def iterate_game_rows(context: GameContext) -> Iterator[Row]:
    logged, record = context.logged, context.record
    ended, provenance = record.ended, logged.provenance or {}
    yield context.game_columns | {
        "started": logged.played_at,
        "player_count": len(record.seats),
        "winner": ended and ended.winner,
        "reason": ended and ended.reason,
        "seats": [context.get_seat_columns(seat) for seat in record.seats],
        "seed": record.setup.seed,
        "options": json.dumps(dict(record.setup.options)),
        "credit": logged.credit,
        "meta": json.dumps(logged.extras),
        "parlour_version": provenance.get("version"),
        "parlour_commit": provenance.get("commit"),
        "provenance": json.dumps(provenance, sort_keys=True),
    }


def get_reply_columns(context: GameContext, answer: Answer) -> Row:
    """Return the private outputs of `answer` and, for a speech with an intent, its follow rate."""
    reply, belief = answer.reply, answer.reply.belief
    columns: Row = {
        "status": reply.status.value,
        "intent": reply.intent,
        "thought": sanitize_text(reply.thought) or None,
    }
    if belief:
        columns["suspects"] = belief.suspects
        columns["odds"] = belief.odds and [{"seat": seat, "probability": odds} for seat, odds in belief.odds.items()]
        columns["role_guesses"] = belief.roles and [{"role": role, "seat": seat} for role, seat in belief.roles.items()]
    if reply.intent and answer.kind == "speak" and reply.status is Status.OK:
        columns["follow_rate"] = compute_follow_rate(context.record, answer)
    return columns


def iterate_decision_rows(context: GameContext) -> Iterator[Row]:
    belief_scores = score_beliefs(context.record, context.list_seats_with_scaffold("odds"))
    scores_by_answer = {(score.step, score.seat): score for score in belief_scores}
    for answer in context.record.answers:
        step, seat, kind, reply = answer
        row = context.get_step_columns(step, seat) | get_reply_columns(context, answer)
        row["kind"], row["seconds"] = kind, reply.seconds
        row["move"] = reply.move if isinstance(reply.move, str) else json.dumps(reply.move, ensure_ascii=False)
        if reply.forecast:
            row["forecast"] = [{"seat": other, "vote": vote} for other, vote in reply.forecast.items()]
        if score := scores_by_answer.get((step, seat)):
            row |= {"f1": score.f1, "accuracy": score.accuracy, "brier": score.brier, "chance_f1": score.chance}
        if call := reply.call:
            row |= {key: (call.provenance or {}).get(key) for key in ("model", *MODEL_VERSION_KEYS)}
            row["error"] = sanitize_text(call.error) or None
            row |= {"prompt_tokens": call.prompt_tokens, "reply_tokens": call.reply_tokens}
        yield row


def iterate_message_rows(context: GameContext) -> Iterator[Row]:
    answers = {(answer.step, answer.seat): answer for answer in context.record.answers}
    for step, message in context.record.events(Said):
        row = context.get_step_columns(step, message.seat)
        row |= {"speaker": message.seat, "channel": message.channel or None, "text": message.words}
        if answer := answers.get((step, message.seat)):
            row |= get_reply_columns(context, answer)
            row["labels"] = answer.reply.labels and json.dumps(answer.reply.labels)
        yield row


def iterate_score_rows(context: GameContext) -> Iterator[Row]:
    record = context.record
    if context.moment is not None:
        record = Record(record.setup, record.log, [item for item in record.answers if item.step == context.moment])
    scorecard = compute_scorecard(
        record, *map(context.list_seats_with_scaffold, ("intent", "forecast", "belief", "odds"))
    )
    for seat, scores in scorecard.items():
        columns = context.game_columns | context.get_seat_columns(seat)
        for name, values in scores.items():
            if values:
                yield columns | {"score": name, "mean": sum(values) / len(values), "count": len(values)}


ROW_ITERATORS: dict[str, Callable[[GameContext], Iterator[Row]]] = {
    "games": iterate_game_rows,
    "decisions": iterate_decision_rows,
    "messages": iterate_message_rows,
    "scores": iterate_score_rows,
}
"""By table name. A row omits the columns that are null."""
