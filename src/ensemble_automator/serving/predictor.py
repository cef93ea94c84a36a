"""Predicts on new rows: an answer, how far to trust it, and why."""

import warnings
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import pandas as pd
from pydantic import ConfigDict, Field, with_config

from ensemble_automator.data.dates import DateOrder
from ensemble_automator.data.readers import Source, read_table
from ensemble_automator.data.schema import Schema
from ensemble_automator.data.table import ReadOptions
from ensemble_automator.errors import InputError, InputWarning, listing
from ensemble_automator.explain.reasons import Explanation
from ensemble_automator.models.ensemble import Ensemble
from ensemble_automator.serving.trust import Arrays, Trust

BATCH_ROWS = 20_000  # bounds the memory that the models' layers take


@with_config(ConfigDict(arbitrary_types_allowed=True, extra="forbid"))
@dataclass(frozen=True, repr=False)
class Predictor:
    schema: Schema
    model: Ensemble
    trust: Annotated[Trust, Field(discriminator="kind")]
    explanation: Explanation
    coverage: float

    def __repr__(self) -> str:
        return f"Predictor(target={self.schema.target!r}, coverage={self.coverage})"

    def predict(
        self,
        data: Source,
        coverage: float | None = None,
        *,
        details: bool = False,
        sheet: str | None = None,
        decimal: Literal[".", ","] | None = None,
        date_order: DateOrder | None = None,
    ) -> pd.DataFrame:
        """One row for each row of a DataFrame or file, in order and with the frame's index.

        The columns are the IDs, `prediction`, then `set`, `confidence` and `credibility` or `lower` and `upper`, and
        `reason`. `coverage` defaults to the run's. `details` adds each class's probability and p-value.
        """
        coverage = self.coverage if coverage is None else coverage
        self.trust.check(coverage)
        wanted = [column.name for column in self.schema.features]
        table = read_table(data, wanted, ReadOptions(sheet, decimal, date_order))
        if not len(table.cells) and not isinstance(data, pd.DataFrame):
            raise InputError(f"{table.name} has no rows below its header.")
        rows, ids = self.schema.read(table), self.schema.read_ids(table)
        batches, unseen = [], dict[str, set[str]]()
        for start in range(0, max(len(rows), 1), BATCH_ROWS):
            batch = slice(start, start + BATCH_ROWS)
            outputs = self.model(rows.iloc[batch])
            for name, cells in self.model.encoder.unseen(outputs.readable).items():
                unseen.setdefault(name, set()).update(cells)
            batches.append(
                self.answer(ids.iloc[batch], outputs.readable, self.trust.assess(outputs, coverage), details)
            )
        novel = [
            f"{name!r} holds {listing(sorted(values))}, which no training row had." for name, values in unseen.items()
        ]
        for message in table.notes + novel:
            warnings.warn(message, InputWarning, stacklevel=2)
        answers = pd.concat(batches)
        return answers if isinstance(data, pd.DataFrame) else answers.reset_index(drop=True)

    def answer(self, given: pd.DataFrame, readable: pd.DataFrame, assessed: Arrays, details: bool) -> pd.DataFrame:
        """The `given` columns, then the answers for rows that are already assessed."""
        columns: dict[str, Any] = {
            **self.trust.columns(assessed),
            "reason": self.explanation.reasons(readable, assessed["values"]),
            **(self.trust.details(assessed) if details else {}),
        }
        echoed = {f"{name} (input)" if name in columns else name: cells.array for name, cells in given.items()}
        return pd.DataFrame(echoed | columns, index=given.index)
