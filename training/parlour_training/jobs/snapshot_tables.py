"""The tables and charts of a job's snapshots: strength against fixed opponents, and the cross-play matrix."""

from collections.abc import Collection
from typing import NamedTuple

from parlour.core.charts import Series, render_line_chart
from parlour_games.engine.events import format_side_name
from parlour_games.rewards import get_reward_title
from parlour_games.serial import Json
from parlour_training.jobs.agent_names import format_opponent_name
from parlour_training.jobs.metric_charts import Chart, split_estimates
from parlour_training.recipe import Recipe

SHADE_COUNT = 5


class SnapshotRow(NamedTuple):
    name: str
    step: int
    is_selected: bool
    estimates: list[Json]


class SnapshotTables:
    """Built from the step metrics `rows`, so that a running job has them too."""

    def __init__(self, recipe: Recipe, rows: Collection[Json]) -> None:
        self.recipe = recipe
        # After a resume under a time budget, a later step may repeat a snapshot.
        self.records = list({record["name"]: record for row in rows for record in row.get("snapshots", ())}.values())
        self.selected_names = {row["selected_snapshot"] for row in rows if "selected_snapshot" in row}
        self.columns = {
            (
                opponent,
                side,
            ): f"{f'{side.capitalize()} against' if side else 'Against'} {format_opponent_name(opponent)}"
            for record in self.records[:1]
            for opponent, estimates in record["strength"].items()
            for side in estimates
        }

    @property
    def trained_seats(self) -> str:
        """The seats that a row of the cross-play matrix plays."""
        task = self.recipe.task
        return f"the {format_side_name(task.sides[0])}" if task.self_play else "the trained seats"

    def list_rows(self) -> list[SnapshotRow]:
        return [
            SnapshotRow(
                record["name"],
                record["step"],
                record["name"] in self.selected_names,
                [record["strength"][opponent][side] for opponent, side in self.columns],
            )
            for record in self.records
        ]

    def build_strength_chart(self) -> Chart:
        rows, series = self.list_rows(), []
        for index, label in enumerate(self.columns.values()):
            means, low, high = split_estimates(row.estimates[index] for row in rows)
            series.append(Series(label, means, [row.step for row in rows], low, high))
        title = f"{get_reward_title(self.recipe.metric)} against fixed opponents"
        return Chart(title, render_line_chart(title, series, "Step"))

    def build_matrix(self) -> dict[int, list[Json]]:
        """Return each row's cells by step. "shade" ranks a cell's mean from 0, the lowest, to `SHADE_COUNT` - 1."""
        cells = {(cell["row"], cell["column"]): cell for record in self.records for cell in record["cross_play"]}
        steps = [record["step"] for record in self.records if record["cross_play"]]
        means = [cell["mean"] for cell in cells.values() if cell["mean"] is not None]
        low, span = min(means, default=0), max(means, default=0) - min(means, default=0)

        def add_shade(cell: Json) -> Json:
            fraction = (cell["mean"] - low) / span if span and cell["mean"] is not None else 0
            return cell | {"shade": round(fraction * (SHADE_COUNT - 1))}

        missing = {"mean": None, "ci": None}
        return {row: [add_shade(cells.get((row, column), missing)) for column in steps] for row in steps}
