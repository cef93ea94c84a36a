"""Everything that can be settled, or refused, before Ray starts."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from ensemble_automator.conformal import rows_needed
from ensemble_automator.data.dataset import Dataset, Roles, prepare
from ensemble_automator.data.readers import Source, read_table
from ensemble_automator.data.table import ReadOptions, Table
from ensemble_automator.errors import InputError, listing
from ensemble_automator.experiments.config import RunConfig, resolve
from ensemble_automator.experiments.folder import check_unused
from ensemble_automator.experiments.recipes import RECIPES


@dataclass(frozen=True)
class Plan:
    source: str | None  # an absolute path or a recipe's name; None if any data came as a DataFrame
    config: RunConfig
    data: Dataset

    @property
    def name(self) -> str:
        return Path(self.source).stem if self.source else "run"


def make_plan(source: Source, settings: dict[str, Any]) -> Plan:
    test_frame = settings["test"] if isinstance(settings.get("test"), pd.DataFrame) else None
    source, config = resolve(source, settings if test_frame is None else settings | {"test": None})
    if config.out:
        check_unused(config.out.expanduser())
    options = ReadOptions(config.sheet, config.decimal, config.date_order)
    table, located, config = _read_source(source, config, options)
    if (target := config.target) is None:
        raise InputError(f"Name the column to predict with --target. There are: {listing(table.cells.columns, 40)}.")
    test_source = config.test if test_frame is None else test_frame
    test = None if test_source is None else read_table(test_source, [target, *filter(None, [config.groups])], options)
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
    data = prepare(table, roles, least_calibration=rows_needed(config.coverage), seed=config.seed, test=test)
    test_path = config.test and config.test.expanduser().resolve()
    if test_path and str(test_path) == located:  # the search for copies passes rows that could repeat by chance
        raise InputError("--test names the training file itself, which would flatter the model. Drop --test.")
    resolved = {
        "target": data.schema.target,
        "task": data.target.task,
        "test": test_path,
        "out": config.out and config.out.expanduser().resolve(),
        "time_limit": config.seconds,
    }
    return Plan(located if test_frame is None else None, config.model_copy(update=resolved), data)


def _read_source(source: Source, config: RunConfig, options: ReadOptions) -> tuple[Table, str | None, RunConfig]:
    """The table, where to find it again, and the settings with a recipe's defaults."""
    if isinstance(source, str) and source in RECIPES and not Path(source).is_file():
        recipe = RECIPES[source]
        table = replace(read_table(recipe.load(), [], options), name=source, notes=[f"Data: {recipe.credit}"])
        trials = config.trials or (None if config.time_limit else recipe.trials)
        return table, source, config.model_copy(update={"target": config.target or recipe.target, "trials": trials})
    table = read_table(source, [name for name in (config.target, config.groups, config.time) if name], options)
    return table, None if isinstance(source, pd.DataFrame) else str(Path(source).expanduser().resolve()), config
