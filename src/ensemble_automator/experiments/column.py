"""`automator explain`: equations for one column of a table, with no model between them."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow

from ensemble_automator.data.dataset import Dataset, prepare
from ensemble_automator.data.readers import read_table
from ensemble_automator.data.roles import Roles
from ensemble_automator.data.table import ReadOptions
from ensemble_automator.data.whole import write_whole
from ensemble_automator.errors import InputError
from ensemble_automator.experiments.accounts import STABLE, Account, accounts_of, against_labels
from ensemble_automator.experiments.config import ExplainConfig, as_yaml
from ensemble_automator.experiments.finding import percent
from ensemble_automator.experiments.folder import check_unused, claim, write_json
from ensemble_automator.experiments.plan import target_of
from ensemble_automator.experiments.terminal import Terminal, data_facts, short_path
from ensemble_automator.explain.search import MAX_ROWS, UNLIMITED, Ladder, Search, find_equations, restarts_for, spread
from ensemble_automator.explain.smoothing import FEW_ROWS, fit_measured
from ensemble_automator.models.encoding import Encoder

FOLDS = 5
MOST_SHARES = 6.5  # many classes share this many times the effort


@dataclass(frozen=True)
class Column:
    data: Dataset
    accounts: list[Account]
    metrics: dict[str, float]
    is_cross_validated: bool  # and so the equations' own scores are from rows that they were fitted to
    outlier: object  # the row that outweighs all others together, if any

    @property
    def scored_on(self) -> str:
        return "the rows fitted" if self.is_cross_validated else "the test rows"

    @property
    def verdict(self) -> str:
        m, rows = self.metrics, f"On {len(self.data.test):,} test rows"
        where = f"By {FOLDS}-fold cross-validation of the whole search" if self.is_cross_validated else rows
        if "accuracy" in m:
            return (
                f"{where}, the most probable class is right for {percent(m['accuracy'])} of rows. Always guessing the "
                f"commonest gets {percent(m['accuracy_baseline'])}."
            )
        return f"{where}, R² is {m['r2']:.4g}, and {percent(m['within_5_percent'])} of rows are within 5%."

    @property
    def cautions(self) -> list[str]:
        m, said = self.metrics, []
        if m.get("r2", 1) < 0.1 or m.get("accuracy", 1) <= m.get("accuracy_baseline", 0):
            said.append("The equation does little or no better than always giving the same answer.")
        if self.data.target.column.kind == "number" and len(self.data.target.classes) > 2:
            said.append("The column's few whole numbers were taken as classes. For a quantity, add --task regression.")
        if self.outlier is not None:
            said.append(f"Row {self.outlier} holds most of the column's variation and sways the equation. Check it.")
        if self.is_cross_validated:
            said.append("With so few rows, all were fitted. Each equation's own R² and stability flatter it.")
        if any(share < STABLE for account in self.accounts for share in account.stability.values()):
            said.append(f"A term with a stability under {STABLE:.0%} may be luck, or may stand in for another column.")
        return said


def _ladders(rows: pd.DataFrame, outputs: np.ndarray, search: Search) -> list[Ladder]:
    if len(rows) < FEW_ROWS:
        return [fit_measured(rows, output, search) for output in outputs.T]
    return find_equations(rows, outputs, search)


def _values(ladders: list[Ladder], rows: pd.DataFrame) -> np.ndarray:
    return np.column_stack([ladder.picked(rows) for ladder in ladders])


def fit_column(data: Dataset, config: ExplainConfig, is_small: bool) -> Column:
    # The splits keep copies of a row together, and so do these folds. The last is the test rows.
    by_part = data.folds // 2, np.full(len(data.calibration), 3), np.full(len(data.test), 4)
    rng, classes = np.random.default_rng(config.seed), len(data.target.classes)
    some = [np.sort(rng.permutation(len(own))[: len(own) if own[0] == 4 else MAX_ROWS]) for own in by_part]
    parts = [part.take(at) for part, at in zip(data.parts.values(), some, strict=True)]
    features, truth = pd.concat([part.features for part in parts]), np.concatenate([part.truth for part in parts])
    folds = np.concatenate([own[at] for own, at in zip(by_part, some, strict=True)])
    fitted, tested = (np.ones(len(truth), bool),) * 2 if is_small else (folds < 4, folds == 4)
    rows = Encoder.from_rows(features[fitted], data.schema.features).readable(features)
    outputs = (truth[:, None] == np.arange(classes == 2, classes)).astype(float) if classes else truth[:, None]
    effort = config.effort * min(1, (MOST_SHARES / FOLDS if is_small else MOST_SHARES) / outputs.shape[1])
    search = Search(config.max_size, effort, restarts_for(effort), config.policy, config.form, config.trigonometry)
    search = replace(search, seed=config.seed, limits=(0.0, 1.0) if classes else UNLIMITED)
    ladders = _ladders(rows[fitted], outputs[fitted], search)
    values = _values(ladders, rows[tested])
    for held in (folds == fold for fold in np.unique(folds)) if is_small else ():
        values[held] = _values(_ladders(rows[~held], outputs[~held], search), rows[held])
    metrics = against_labels(values, truth[tested], data.target, even=0.5)
    if classes:
        metrics["accuracy_baseline"] = float(np.mean(truth[tested] == np.bincount(truth[fitted]).argmax()))
    accounts = accounts_of(ladders, data.target, "probability", rows[fitted], rows[tested], outputs[tested])
    weights = np.square((truth - truth.mean()) / spread(truth))
    outlier = rows.index[weights.argmax()] if not classes and weights.max() > len(truth) / 2 else None
    return Column(data, accounts, metrics, is_small, outlier)


def _write(folder: Path, column: Column) -> None:
    from ensemble_automator.experiments.report import render_column

    records = [
        record | ({"latex": account.equation.latex()} if record["pick"] else {})
        for account in column.accounts
        for record in account.records("r2")
    ]
    write_json(folder / "equations.json", records)
    write_json(folder / "accuracy.json", column.metrics)
    write_whole(folder / "report.html", render_column(column))


def _read(file: Path, config: ExplainConfig) -> Dataset:
    options = ReadOptions(config.sheet, config.decimal, config.date_order)
    table = read_table(file, [config.target] if config.target else [], options)
    named = config.ignore, config.keep, config.categorical, config.keep_case
    roles = Roles(target_of(table, config), config.task, None, None, *named, counters_are_ids=False)
    data = prepare(table, roles, least_calibration=0, seed=config.seed)
    if data.target.classes and config.form == "powers":
        raise InputError(f"--form powers is for a quantity, and {data.schema.target!r} holds classes.")
    return data


def explain_column(file: Path, config: ExplainConfig) -> None:
    terminal, out = Terminal(), config.out and config.out.expanduser().resolve()
    if out:
        check_unused(out)
    with terminal.stage("read", "Read"):
        data = _read(file, config)
        pyarrow.default_memory_pool().release_unused()  # the file's text
        terminal.detail(data.name)
    count = data.rows_read - data.rows_without_target
    held = f"{count - len(data.test):,} rows to fit and {len(data.test):,} to test, {data.split_by}"
    terminal.grid(data_facts(data, None, f"none: {FOLDS}-fold cross-validation" if count < FEW_ROWS else held))
    with terminal.stage("explain", "Find the equation"):
        column = fit_column(data, config, count < FEW_ROWS)
    terminal.show_equations(column.accounts, column.scored_on, [column.verdict, *column.cautions], bool(out))
    if out:
        with claim(out, file.stem, as_yaml(str(file.expanduser().resolve()), config)) as folder:
            _write(folder, column)
        terminal.say(f"\nReport   {short_path(folder / 'report.html')}")
