"""Everything that can be settled, or refused, before Ray starts."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Generic

import pandas as pd

from ensemble_automator.conformal import rows_needed
from ensemble_automator.data.dataset import Dataset, Given, Roles, prepare, with_exact_names
from ensemble_automator.data.readers import Source, read_table
from ensemble_automator.data.table import ReadOptions, Table
from ensemble_automator.errors import InputError, listing
from ensemble_automator.experiments.config import CalibrateConfig, Config, RunConfig, TableSettings, resolve
from ensemble_automator.experiments.folder import check_unused
from ensemble_automator.experiments.own import find_own
from ensemble_automator.experiments.recipes import RECIPES
from ensemble_automator.experiments.terminal import data_facts
from ensemble_automator.models.encoding import Encoder
from ensemble_automator.models.supplied import Supplied


@dataclass(frozen=True)
class Plan(Generic[Config]):
    source: str | None  # an absolute path or a recipe's name; None if any data came as a DataFrame
    config: Config
    data: Dataset
    model: Supplied | None = None  # the user's own

    @property
    def name(self) -> str:
        return Path(self.source).stem if self.source else "run"

    @property
    def title(self) -> str:
        return self.data.name

    @property
    def task(self) -> str:
        return self.data.target.task

    @property
    def facts(self) -> list[tuple[str, str]]:
        return data_facts(self.data, self.model)


def make_plan(source: Source, settings: dict[str, Any]) -> Plan[RunConfig]:
    plan = _plan(source, settings, RunConfig, None)
    return replace(plan, config=plan.config.model_copy(update={"time_limit": plan.config.seconds}))


def plan_calibration(source: Source, settings: dict[str, Any], model: Any) -> Plan[CalibrateConfig]:
    return _plan(source, settings, CalibrateConfig, model)


def target_of(table: Table, config: TableSettings) -> str:
    if config.target is None:
        raise InputError(f"Name the column to predict with --target. There are: {listing(table.cells.columns, 40)}.")
    return config.target


def _plan(source: Source, settings: dict[str, Any], kind: type[Config], model: Any) -> Plan[Config]:
    test_frame = settings["test"] if isinstance(settings.get("test"), pd.DataFrame) else None
    config: Config
    source, config = resolve(source, settings if test_frame is None else settings | {"test": None}, kind)
    if isinstance(config, RunConfig):
        config.check_suits(environment=False)
    if config.out:
        check_unused(config.out.expanduser())
    options = ReadOptions(config.sheet, config.decimal, config.date_order)
    table, located, config = _read_source(source, config, options)
    target = target_of(table, config)
    test_source = config.test if test_frame is None else test_frame
    test = None if test_source is None else read_table(test_source, [target, *filter(None, [config.groups])], options)
    test = replace(test, name="the test DataFrame") if test and test_frame is not None else test
    roles = Roles(
        target,
        config.task,
        config.groups,
        config.time,
        config.ignore,
        config.keep,
        config.categorical,
        config.keep_case,
    )
    own = given = None
    if isinstance(config, CalibrateConfig):
        own = find_own(table, source, model, with_exact_names(table, roles), config)
        given = Given(own.target, own.values, own.source.read(test, test_source) if test else None, own.omitted)
    least, certify = rows_needed(config.coverage), bool(config.accuracy)
    data = prepare(table, roles, least_calibration=least, seed=config.seed, test=test, certify=certify, given=given)
    if certify and not data.target.classes:
        raise InputError(f"--accuracy is for classes, and {data.schema.target!r} is a quantity. Use --coverage.")
    test_path = config.test and config.test.expanduser().resolve()
    if test_path and str(test_path) == located:  # the search for copies passes rows that could repeat by chance
        raise InputError("--test names the data file itself, which would flatter the results. Drop --test.")
    resolved = {
        "target": data.schema.target,
        "task": data.target.task,
        "test": test_path,
        "out": config.out and config.out.expanduser().resolve(),
    }
    supplied = Supplied(Encoder.from_rows(data.train.features, data.schema.features), own.source) if own else None
    return Plan(located if test_frame is None else None, config.model_copy(update=resolved), data, supplied)


def _read_source(source: Source, config: Config, options: ReadOptions) -> tuple[Table, str | None, Config]:
    """The table, where to find it again, and the settings with a recipe's defaults."""
    if isinstance(config, RunConfig) and isinstance(source, str) and source in RECIPES and not Path(source).is_file():
        recipe = RECIPES[source]
        table = replace(read_table(recipe.load(), [], options), name=source, notes=[f"Data: {recipe.credit}"])
        trials = config.trials or (None if config.time_limit else recipe.trials)
        return table, source, config.model_copy(update={"target": config.target or recipe.target, "trials": trials})
    table = read_table(source, [name for name in (config.target, config.groups, config.time) if name], options)
    return table, None if isinstance(source, pd.DataFrame) else str(Path(source).expanduser().resolve()), config
