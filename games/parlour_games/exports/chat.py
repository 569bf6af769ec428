"""The chat export: one row per decision, in the conversational format that supervised trainers read."""

from collections.abc import Collection
from dataclasses import dataclass

from parlour_games.agents.demonstrations import build_demonstration, iterate_decisions
from parlour_games.agents.spec import AgentSpec
from parlour_games.exports.context import GameContext, Row
from parlour_games.logs.types import LoggedGame


@dataclass(frozen=True)
class ChatSelection:
    """Which decisions are exported. An empty collection selects all."""

    decision_kinds: Collection[str] = ()
    player_kinds: Collection[str] = ()
    winners_only: bool = False

    def includes_row(self, row: Row) -> bool:
        return (
            (not self.decision_kinds or row["kind"] in self.decision_kinds)
            and (not self.player_kinds or row["player_kind"] in self.player_kinds)
            and (not self.winners_only or row["won"])
        )


ALL_DECISIONS = ChatSelection()


def build_chat_rows(
    logged: LoggedGame, spec: AgentSpec | None = None, selection: ChatSelection = ALL_DECISIONS
) -> list[Row]:
    """Return a row for each selected decision of `logged`, with the "messages" of `build_demonstration`.

    Raise `InvalidInputError` if the game does not replay under the current rules.
    """
    context, rows = GameContext(logged), []
    for request, answer in iterate_decisions(logged.record):
        row = context.get_step_columns(answer.step, answer.seat) | {"kind": answer.kind, "credit": logged.credit}
        if selection.includes_row(row):
            rows.append({"messages": build_demonstration(request, answer, spec).messages, **row})
    return rows
