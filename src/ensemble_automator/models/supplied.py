"""A model of the user's own. Its outputs are read from columns, or come from an object that is never stored."""

import sys
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field

from ensemble_automator.columns import Columnar
from ensemble_automator.conformal import inputs
from ensemble_automator.conformal.scores.probability import malformed_row
from ensemble_automator.data.schema import Column
from ensemble_automator.data.table import Table
from ensemble_automator.data.text import key
from ensemble_automator.errors import InputError, listing
from ensemble_automator.models.encoding import Encoder
from ensemble_automator.models.ensemble import Outputs

Method = Literal["predict_proba", "decision_function", "predict", "torch", "call"]
TORCH_ROWS = 4_096  # in one forward pass


def _checked(values: np.ndarray, lone: bool, table: Table, origin: str, advice: str) -> np.ndarray:
    """(n, k) probabilities or (n, 1) values. If `lone`, the one column is the second class's probability."""
    if not (finite := np.isfinite(values).all(axis=1)).all():
        row = table.cells.index[finite.argmin()]
        raise InputError(f"{table.name}, row {row}: {origin} has NaN or infinity. Every row needs a number.")
    given = values
    if lone:
        values = np.hstack([1 - values, values])
    if values.shape[1] > 1 and (at := malformed_row(values)) is not None:
        rule = "lie in [0, 1]" + " and sum to 1" * (not lone)
        raise InputError(
            f"{table.name}, row {table.cells.index[at]}: {origin} has {listing(given[at].round(4).tolist(), 5)}, but "
            f"probabilities {rule}. {advice}"
        )
    return values


@dataclass(frozen=True)
class InColumns:
    columns: list[Column]  # in the order of the classes
    lone: bool = False  # one output serves two classes
    kind: Literal["columns"] = "columns"

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def description(self) -> str:
        return f"the column{'s' * (len(self.columns) > 1)} {listing(self.names, 4)}"

    def read(self, table: Table, data: object) -> np.ndarray:
        if missing := [name for name in self.names if not table.matches(name)]:
            raise InputError(f"{table.name} lacks {listing(missing)}, where the model's output was at calibration.")
        if twice := [name for name in self.names if table.find(name) in table.repeated]:
            raise InputError(f"{table.name} has more than one column called {twice[0]!r}. Keep only one.")
        values = np.column_stack([column.read(table, "Correct the cell.").to_numpy() for column in self.columns])
        for row, column in np.argwhere(np.isnan(values))[:1]:
            table.refuse(table.find(self.names[column]), int(row), "is blank, and every row needs the model's output.")
        advice = "Apply softmax to logits, divide percentages by 100, keep more decimals, or add a missing class."
        return _checked(values, self.lone, table, f"the output in {listing(self.names, 4)}", advice)


def method_of(model: Any) -> Method:
    if (torch := sys.modules.get("torch")) and isinstance(model, torch.nn.Module):
        return "torch"
    methods: tuple[Method, ...] = ("predict_proba", "decision_function", "predict")
    if found := next((method for method in methods if hasattr(model, method)), None):
        return found
    if callable(model):
        return "call"
    raise InputError(f"model must be a fitted estimator, a torch module or a function, not {type(model).__name__}.")


def _forward(module: Any, frame: pd.DataFrame) -> np.ndarray:
    """In evaluation mode, so that dropout is off and no row's output depends on its batch. The mode is put back."""
    torch = sys.modules["torch"]
    if text := [name for name, cells in frame.items() if cells.dtype.kind not in "fiub"]:
        raise InputError(
            f"A torch module takes numbers, and {listing(text)} holds something else. Pass ignore=, or a function that "
            "encodes the frame and calls the module."
        )
    like = next((weights for weights in module.parameters() if weights.is_floating_point()), torch.zeros(0))
    modes, batches = {part: part.training for part in module.modules()}, []
    module.eval()
    try:
        with torch.no_grad():
            for start in range(0, len(frame), TORCH_ROWS):
                rows = frame.iloc[start : start + TORCH_ROWS].to_numpy(np.float64, na_value=np.nan)
                batches.append(inputs.to_numpy(module(torch.tensor(rows, dtype=like.dtype, device=like.device))))
    finally:
        for part, training in modes.items():
            part.training = training
    return np.concatenate(batches)


def call_model(model: Any, names: list[str], data: object) -> Any:
    """Hands it the columns of these names, with their own labels, types, blanks and index."""
    if not isinstance(data, pd.DataFrame):
        raise InputError("A model is handed its rows untouched, so pass the DataFrame that it would take, not a file.")
    position = {str(label): at for at, label in enumerate(data.columns)}
    if missing := [name for name in names if name not in position]:
        raise InputError(f"The DataFrame lacks {listing(missing)}, which the model takes.")
    frame, method = data.iloc[:, [position[name] for name in names]], method_of(model)
    try:
        if method == "torch":
            return _forward(model, frame)
        result = model(frame) if method == "call" else getattr(model, method)(frame)
    except InputError:
        raise
    except Exception as error:  # the user's own code, whose traceback is kept
        raise InputError(
            f"The model failed on the columns {listing(names)}. If it takes others, use ignore= or keep=. "
            f"{type(error).__name__}: {error}"
        ) from error
    return _aligned(result, frame.index)


def _aligned(result: Any, index: pd.Index) -> Any:
    """A pandas result may have its rows in another order, as one that was made group by group does."""
    if not isinstance(result, pd.Series | pd.DataFrame) or len(result) != len(index) or result.index.equals(index):
        return result
    if isinstance(result.index, pd.RangeIndex) and (result.index.start, result.index.step) == (0, 1):
        return result  # it has no index of its own
    if not (index.is_unique and result.index.is_unique and result.index.isin(index).all()):
        raise InputError("The model's result has another index than its rows. Return an array in the rows' order.")
    return result.loc[index]


def as_matrix(result: Any, rows: int) -> np.ndarray:
    values = inputs.numbers(result, "The model's output")
    if values.ndim not in (1, 2) or len(values) != rows:
        raise InputError(
            f"The model was given {rows:,} rows, and its output has the shape {values.shape}. If it does not take a "
            "frame, pass a function, such as lambda rows: model.predict_proba(rows['text'])."
        )
    return values.reshape(rows, -1).astype(np.float64)


def own_classes(model: Any) -> list[str]:
    return [key(label, keep_case=True) for label in getattr(model, "classes_", ())]


@dataclass(frozen=True)
class FromModel:
    name: str  # of its type
    method: Method
    names: list[str]  # of the columns that it takes
    classes: list[str]  # its own, if it says
    width: int  # of its output
    logits: bool
    lone: bool = False  # one output serves two classes
    model: Any = field(default=None, metadata={"stored": False})
    kind: Literal["model"] = "model"

    @property
    def description(self) -> str:
        return f"your {self.name}"

    def holding(self, model: Any) -> Self:
        same_type = self.method == "call" or type(model).__name__ == self.name
        if not (method_of(model) == self.method and same_type and own_classes(model) == self.classes):
            classes = f" with the classes {listing(self.classes)}" * bool(self.classes)
            raise InputError(f"This is not the model that was calibrated, which was a {self.name}{classes}.")
        return replace(self, model=model)

    def read(self, table: Table, data: object) -> np.ndarray:
        if not len(table.cells):
            return np.empty((0, self.width + self.lone))
        return self.convert(call_model(self.model, self.names, data), table)

    def convert(self, result: Any, table: Table) -> np.ndarray:
        values = as_matrix(result, len(table.cells))
        if values.shape[1] != self.width:
            raise InputError(f"The model gives {values.shape[1]} outputs for a row, and gave {self.width} before.")
        if self.logits:
            from scipy.special import expit, softmax

            with np.errstate(invalid="ignore"):
                values = softmax(values, axis=1) if self.width > 1 else expit(values)
        return _checked(values, self.lone, table, "the model's output", "Apply softmax to logits first.")


@dataclass(frozen=True)
class Supplied:
    encoder: Encoder
    source: Annotated[InColumns | FromModel, Field(discriminator="kind")]
    kind: Literal["supplied"] = "supplied"

    def outputs(self, rows: Columnar, values: np.ndarray) -> Outputs:
        """From typed rows and what `source` read for them. With no features, distances are between the outputs."""
        readable, encoded = self.encoder(rows)
        return Outputs(values, encoded.dense if readable.arrays else values, readable)
