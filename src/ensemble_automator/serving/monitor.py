"""Compares new rows with those that a predictor was calibrated on, and calibrates it anew."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, compress

import numpy as np
import pandas as pd

from ensemble_automator.conformal import certify, rows_needed
from ensemble_automator.conformal.labels import one_of_each, units_by_class
from ensemble_automator.data.table import Table
from ensemble_automator.data.text import as_text, keys
from ensemble_automator.errors import InputError, listing
from ensemble_automator.models.ensemble import Outputs
from ensemble_automator.serving import alarms
from ensemble_automator.serving.predictor import Predictor
from ensemble_automator.serving.reference import Reference
from ensemble_automator.serving.trust import Arrays, LabelSets

MOST_NOTES = 10


@dataclass(frozen=True)
class Promise:
    """How a promised share, of rows covered or of accepted rows that are right, was kept."""

    promised: float
    measured: float
    rows: int
    p_value: float


@dataclass(frozen=True)
class Verdict:
    """Its p-values are corrected for every test made, so any of them at or below `false_alarms` raises the alarm."""

    rows: int
    units: int  # the independent rows among them, which the tests use
    false_alarms: float
    columns: pd.DataFrame  # column, is_output, moved, p_value, rows, what, before, now; clearest first
    promises: dict[str, Promise]  # with labels: coverage, and accuracy if one was certified
    notes: list[str]

    @property
    def moved(self) -> list[str]:
        return self.columns.loc[self.columns["moved"] & ~self.columns["is_output"], "column"].tolist()

    @property
    def drift(self) -> bool:
        return bool(self.columns["moved"].any())

    @property
    def broken(self) -> list[str]:
        return [name for name, own in self.promises.items() if own.p_value <= self.false_alarms]

    @property
    def alarm(self) -> bool:
        return self.drift or bool(self.broken)


def _batches(predictor: Predictor, table: Table, data: pd.DataFrame | None) -> Iterator[tuple[Outputs, Arrays]]:
    """The outputs; and each row's `truth`, which is NaN if unknown, and any `groups`."""
    known = {"truth": np.full(len(table.cells), np.nan)}
    if table.matches(predictor.target.column.name):
        known["truth"] = predictor.target.read(table)
    if predictor.reference and (name := predictor.reference.groups) and table.matches(name):
        groups = keys(as_text(table.cells[table.find(name)], ("",))).fillna("")
        known["groups"] = pd.util.hash_array(groups.to_numpy(object))
    for batch, outputs in predictor.outputs(table, data):
        yield outputs, {name: own[batch] for name, own in known.items()}


def _joined(parts: list[Arrays]) -> Arrays:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _observed(predictor: Predictor, outputs: Outputs, known: Arrays) -> Arrays:
    trust, truth = predictor.trust, predictor.target.typed(np.nan_to_num(known["truth"]))
    assessed = trust.assess(outputs, predictor.coverage)
    seen = known | {"held": trust.held(assessed, truth)}
    if "accept" in assessed:
        seen |= {"accept": assessed["accept"], "right": outputs.values.argmax(axis=1) == truth}
    if predictor.reference:
        seen["bins"] = predictor.reference.bins(outputs.columns, outputs.values, predictor.target.labels).T
    return seen


def _promises(predictor: Predictor, seen: Arrays) -> dict[str, Promise]:
    labelled = np.flatnonzero(~np.isnan(seen["truth"]))
    if not len(labelled):
        return {}
    rows = labelled[one_of_each(seen["groups"][labelled] if "groups" in seen else None, len(labelled), 0)]
    trust, coverage, held = predictor.trust, predictor.coverage, seen["held"][rows]
    calibration = trust.for_sets if isinstance(trust, LabelSets) else trust.calibration
    p_value = alarms.coverage_p_value(calibration, coverage, predictor.target.typed(seen["truth"][rows]), held)
    promises = {"coverage": Promise(coverage, float(held.mean()), len(held), p_value)}
    if isinstance(trust, LabelSets) and trust.certificate and "accept" in seen and seen["accept"][rows].any():
        right, accuracy = seen["right"][rows][seen["accept"][rows]], trust.certificate.accuracy
        promises["accuracy"] = Promise(
            accuracy, float(right.mean()), len(right), alarms.accuracy_p_value(right, accuracy)
        )
    return promises


def _changes(reference: Reference, seen: Arrays, rows: np.ndarray, in_order: bool, notes: list[str]) -> pd.DataFrame:
    bins, labels = np.ascontiguousarray(seen["bins"][rows].T), seen["truth"][rows]
    known = (own[own < histogram.width - 1] for own, histogram in zip(bins, reference.histograms, strict=True))
    if in_order and any(map(alarms.is_sorted, chain(known, [labels[~np.isnan(labels)]]))):
        notes.append("The rows are sorted by a column, so the latest of them were not tested apart.")
        in_order = False
    if reference.groups and "groups" not in seen:
        notes.append(f"There is no column {reference.groups!r}. Rows that share one are alike, and raise false alarms.")
    return pd.DataFrame(alarms.changes(reference, bins, in_order)).assign(
        column=[own.name for own in reference.histograms], is_output=np.arange(len(bins)) >= len(reference.inputs)
    )


def watch(
    predictor: Predictor, tables: Iterable[Table], data: pd.DataFrame | None, false_alarms: float, in_order: bool
) -> Verdict:
    """`data` is what a user's own model is handed. `in_order` says that the last rows may be the latest."""
    parts, said = [], dict[str, None]()
    for table in tables:
        parts += [_observed(predictor, *batch) for batch in _batches(predictor, table, data)]
        said |= dict.fromkeys(table.notes[: max(MOST_NOTES - len(said), 0)])
    seen, notes = _joined(parts), list(said)
    if not (count := len(seen["truth"])):
        raise InputError("There are no rows to monitor.")
    rows, promises = one_of_each(seen.get("groups"), count, 0), _promises(predictor, seen)
    names = ["column", "is_output", "moved", *alarms.Change._fields]
    if predictor.reference:
        columns = _changes(predictor.reference, seen, rows, in_order, notes)
    else:
        notes.append(
            "This predictor's format has no record of its rows' spread, so drift cannot be tested. Run it again, or "
            f"--recalibrate it on rows that have {predictor.schema.target!r}."
        )
        if not promises:
            raise InputError(notes[-1])
        columns = pd.DataFrame(columns=names).astype(
            {"is_output": bool, "p_value": float, "before": float, "now": float}
        )
    checks = bool(predictor.reference) + len(promises)
    p_values = (columns["p_value"] * checks).clip(upper=1)
    columns = columns.assign(
        p_value=p_values, moved=p_values <= false_alarms, gap=-(columns["now"] - columns["before"]).abs()
    )
    columns = columns.sort_values(["moved", "gap"], ascending=[False, True], ignore_index=True)[names]
    promises = {name: replace(own, p_value=min(1.0, own.p_value * checks)) for name, own in promises.items()}
    return Verdict(count, len(rows), false_alarms, columns, promises, notes)


def recalibrated(predictor: Predictor, tables: Iterable[Table], data: pd.DataFrame | None) -> Predictor:
    """The same model and method, calibrated on the rows that have a target, which become its reference."""
    trust, target, parts, frames = predictor.trust, predictor.target, [], []
    for table in tables:
        for outputs, known in _batches(predictor, table, data):
            scored = trust.nonconformity(outputs, target.typed(np.nan_to_num(known["truth"])))
            labelled = ~np.isnan(known["truth"])
            parts.append({name: own[labelled] for name, own in (scored | known | {"values": outputs.values}).items()})
            frames.append(outputs.readable[labelled])
    seen, needed = _joined(parts), rows_needed(predictor.coverage)
    truth, groups = target.typed(seen["truth"]), seen.get("groups")
    if len(rows := one_of_each(groups, len(truth), 0)) < needed:
        raise InputError(
            f"--recalibrate needs {needed} rows (or groups) with a {predictor.schema.target!r}, not {len(rows)}."
        )
    if isinstance(trust, LabelSets):
        counts = np.array(units_by_class(truth, groups, len(trust.classes)))
        is_short = counts < needed if trust.by_class else (counts == 0) & (np.count_nonzero(counts) == 1)
        if short := list(compress(trust.classes, is_short)):
            raise InputError(
                f"--recalibrate has too few rows of {listing(short)} to keep coverage for them: it needs {needed} rows "
                "(or groups) of each. Label a random sample of the new rows."
            )
        old = trust.certificate
        renewed = old and certify(seen["rank"], seen["right"], old.accuracy, groups=groups, seed=trust.seed)
        trust = replace(trust, certificate=renewed)
    grouped_by = predictor.reference.groups if predictor.reference else None
    reference = Reference.of(
        predictor.model.encoder, pd.concat(frames).iloc[rows], seen["values"][rows], target.labels, grouped_by
    )
    return replace(predictor, trust=trust.calibrated(seen, truth, groups), reference=reference)
