"""Predicts on new rows: an answer, how far to trust it, and why."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import ConfigDict, Field, with_config

from ensemble_automator.columns import Columnar
from ensemble_automator.conformal.online import STEP, Level
from ensemble_automator.data.dates import DateOrder
from ensemble_automator.data.folders import images_in
from ensemble_automator.data.readers import Source, read_table
from ensemble_automator.data.schema import Schema
from ensemble_automator.data.table import ReadOptions, Table
from ensemble_automator.data.target import Target
from ensemble_automator.errors import InputError, InputWarning, listing
from ensemble_automator.explain.reasons import Explanation
from ensemble_automator.models.agent import Agent
from ensemble_automator.models.ensemble import Ensemble, Outputs
from ensemble_automator.models.supplied import FromModel, Supplied
from ensemble_automator.serving.guard import GuardedPolicy
from ensemble_automator.serving.reference import Reference
from ensemble_automator.serving.trust import Arrays, LabelSets, Trust

BATCH_ROWS = 20_000  # bounds the memory that the models' layers take
BATCH_TEXTS, BATCH_IMAGES = 2_048, 256
NO_REASON = "no features to explain it by"

Model = Ensemble | Supplied | Agent


@with_config(ConfigDict(arbitrary_types_allowed=True, extra="forbid"))
@dataclass(frozen=True, repr=False)
class Predictor:
    schema: Schema
    target: Target
    model: Annotated[Model, Field(discriminator="kind")]
    trust: Annotated[Trust, Field(discriminator="kind")]
    explanation: Explanation | None
    coverage: float
    reference: Reference | None = None  # none before format 4

    def __repr__(self) -> str:
        return f"Predictor(target={self.schema.target!r}, coverage={self.coverage})"

    def holding(self, model: Any) -> Self:
        """With the user's own model, which is never stored, if it was calibrated on one."""
        if not (isinstance(self.model, Supplied) and isinstance(source := self.model.source, FromModel)):
            if model is None:
                return self
            held = f"reads {self.model.source.description}" if isinstance(self.model, Supplied) else "has its own"
            raise InputError(f"This predictor takes no model: it {held}.")
        if model is None:
            raise InputError(
                f"This run calibrated {source.description}, which is not stored. In Python, hand it back: "
                "ea.load(path, model=...)."
            )
        return replace(self, model=replace(self.model, source=source.holding(model)))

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

        A model of images also takes one image, or a folder of them at any depth.

        The columns are the IDs, `prediction`, then `set`, `confidence` and `credibility` or `lower` and `upper`, then
        `accept` if an accuracy was certified, and `reason`. `coverage` defaults to the run's. `details` adds each
        class's probability and p-value, and bounds on the chance that the prediction is right.
        """
        coverage = self.coverage if coverage is None else coverage
        self.trust.check(coverage)
        return self._answers(data, ReadOptions(sheet, decimal, date_order), coverage, None, details)

    def online(self, coverage: float | None = None, step: float = STEP) -> OnlinePredictor:
        """A predictor that keeps its coverage under drift, if it is told the true answers as they come."""
        coverage = self.coverage if coverage is None else coverage
        self.trust.check(coverage)
        return OnlinePredictor(self, Level(coverage, step))

    def q_values(self, data: Source) -> pd.DataFrame:
        """For an agent: a column for each action, of the discounted return that it expects."""
        agent, table = self._agent(), self.table(data, ReadOptions())
        _, values = agent.network.forward(agent.states(self.schema.read(table)))
        return pd.DataFrame(values, data.index if isinstance(data, pd.DataFrame) else None, self.target.classes)

    def policy(self, env: Any, confidence: float = 0.0, expert: Any = None) -> GuardedPolicy:
        """For an agent: a function from `env`'s observations to actions. Below `confidence`, the expert acts.

        The expert is the one that the run trained, unless you give your own.
        """
        agent = self._agent()
        assert isinstance(self.trust, LabelSets)
        return GuardedPolicy(agent, self.trust, env, confidence, expert)

    def _agent(self) -> Agent:
        if not isinstance(self.model, Agent):
            raise InputError("This predictor is of a table. Only a run on an environment has an agent.")
        return self.model

    @property
    def wanted(self) -> list[str]:
        """The columns that it reads."""
        own = self.model.source.names if isinstance(self.model, Supplied) else []
        return [column.name for column in self.schema.features] + own

    def answer(self, given: dict[str, Any], readable: Columnar, assessed: Arrays, details: bool) -> dict[str, Any]:
        """The `given` columns, then the answers for rows that are already assessed."""
        columns: dict[str, Any] = {
            **self.trust.columns(assessed),
            "reason": self.explanation.reasons(readable, assessed["values"])
            if self.explanation
            else [NO_REASON] * len(readable),
            **(self.trust.details(assessed) if details else {}),
        }
        return {f"{name} (input)" if name in columns else name: cells for name, cells in given.items()} | columns

    def table(self, data: Source, options: ReadOptions, images: bool = True) -> Table:
        """`images` lets the data be an image, or a folder of them."""
        if isinstance(self.model, Agent) and isinstance(data, np.ndarray | list | tuple):
            rows = np.atleast_2d(np.asarray(data, dtype=object))
            if rows.shape[1:] != (len(self.wanted),):
                raise InputError(
                    f"Each state must be a row of {listing(self.wanted)}, and these have shape {rows.shape}."
                )
            data = pd.DataFrame(rows, columns=self.wanted).infer_objects()
        if images and self.schema.image and (table := images_in(data, self.schema.image.name)):
            return table
        table = read_table(data, self.wanted, options)
        if not len(table.cells) and not isinstance(data, pd.DataFrame):
            raise InputError(f"{table.name} has no rows below its header.")
        return table

    def outputs(self, table: Table, data: Source | None = None) -> Iterator[tuple[slice, Outputs]]:
        """By batches of rows. A user's own model is handed `data`. Warnings are added to the table's notes."""
        size = BATCH_IMAGES if self.schema.image else BATCH_TEXTS if self.schema.media else BATCH_ROWS
        batches = [slice(start, start + size) for start in range(0, max(len(table.cells), 1), size)]
        if isinstance(self.model, Supplied):
            values, rows = self.model.source.read(table, data), self.schema.read(table)
            yield from ((batch, self.model.outputs(rows.part(batch), values[batch])) for batch in batches)
            return
        rows, unseen = self.schema.read(table), dict[str, set[str]]()
        for batch in batches:
            outputs = self.model(self.schema.decoded(rows.part(batch)))
            for name, new in self.model.encoder.unseen(outputs.columns).items():
                unseen.setdefault(name, set()).update(new)
            yield batch, outputs
        table.notes += [
            f"{name!r} holds {listing(sorted(new))}, which no training row had." for name, new in unseen.items()
        ]

    def answer_batches(
        self, table: Table, coverage: float, details: bool, data: Source | None = None, level: Level | None = None
    ) -> Iterator[dict[str, Any]]:
        ids = self.schema.read_ids(table)
        for batch, outputs in self.outputs(table, data):
            assessed = self.trust.assess(outputs, coverage)
            assessed = self.trust.at_level(assessed, np.array([level.miss])) if level else assessed
            yield self.answer(ids.part(batch).arrays, outputs.columns, assessed, details)

    def answers(
        self, table: Table, coverage: float, details: bool, data: Source | None = None, level: Level | None = None
    ) -> pd.DataFrame:
        """With the table's index."""
        first, *others = self.answer_batches(table, coverage, details, data, level)
        if not others:
            return pd.DataFrame(first, table.cells.index, copy=False)
        return pd.concat(map(pd.DataFrame, [first, *others])).set_axis(table.cells.index)

    def warm_up(self) -> None:
        """Loads the libraries and compiled loops that the first answer would wait for."""
        self.answers(read_table(pd.DataFrame(columns=self.wanted), [], ReadOptions()), self.coverage, details=True)

    def _answers(
        self, data: Source, options: ReadOptions, coverage: float, level: Level | None, details: bool
    ) -> pd.DataFrame:
        table = self.table(data, options)
        answers = self.answers(table, coverage, details, data, level)
        for message in table.notes:
            warnings.warn(message, InputWarning, stacklevel=3)
        return answers if isinstance(data, pd.DataFrame) else answers.reset_index(drop=True)

    def _true_p_values(self, data: Source) -> np.ndarray:
        """Of the rows that have a target."""
        table = self.table(data, ReadOptions())
        truth, p_values = self.target.read(table), []
        for batch, outputs in self.outputs(table, data):
            known = ~np.isnan(truth[batch])
            assessed = {name: values[known] for name, values in self.trust.assess(outputs, self.coverage).items()}
            p_values.append(self.trust.true_p_values(assessed, self.target.typed(truth[batch][known])))
        return np.concatenate(p_values)


@dataclass(frozen=True)
class OnlinePredictor:
    """Call `predict`, then `update` with the same rows and their target, then `predict` again. See `Level`."""

    predictor: Predictor
    level: Level

    def predict(self, data: Source, *, details: bool = False) -> pd.DataFrame:
        """As `Predictor.predict`, at the present level. Sets may hold every label, and intervals may be infinite."""
        return self.predictor._answers(data, ReadOptions(), self.level.coverage, self.level, details)

    def update(self, data: Source) -> None:
        """Rows whose target is blank are passed over."""
        self.level.follow(self.predictor._true_p_values(data), together=True)
