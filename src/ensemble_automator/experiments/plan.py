"""Everything that can be settled, or refused, before Ray starts."""

from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from ensemble_automator.conformal import rows_needed
from ensemble_automator.data.dataset import Dataset, prepare
from ensemble_automator.data.folders import IMAGE, LABEL, SUBFOLDER, read_class_folders
from ensemble_automator.data.readers import Source, image_folder, read_table
from ensemble_automator.data.roles import Given, Roles, with_exact_names
from ensemble_automator.data.table import ReadOptions, Table
from ensemble_automator.errors import InputError, listing
from ensemble_automator.experiments.audit import audit
from ensemble_automator.experiments.config import (
    DEFAULT_TIME_LIMIT,
    MEDIA_TIME_LIMIT,
    CalibrateConfig,
    RunConfig,
    Settings,
    TableSettings,
    resolve,
)
from ensemble_automator.experiments.own import find_own
from ensemble_automator.experiments.pretrained import Pretrained, find_pretrained
from ensemble_automator.experiments.recipes import recipe_in
from ensemble_automator.experiments.sources import at_hand
from ensemble_automator.experiments.terminal import data_facts
from ensemble_automator.models.encoding import Encoder
from ensemble_automator.models.supplied import Supplied
from ensemble_automator.platform.files import absolute, is_uri, last_name


@dataclass(frozen=True)
class Plan[Config: (RunConfig, CalibrateConfig)]:
    source: str | None  # an absolute path or a recipe's name; None if any data came as a DataFrame
    config: Config
    data: Dataset
    model: Supplied | None = None  # the user's own
    pretrained: Pretrained = field(default_factory=Pretrained)

    @property
    def name(self) -> str:
        return Path(last_name(self.source)).stem if self.source else "run"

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
    with ExitStack() as copies:
        plan = _plan(source, settings, RunConfig, None, copies)
    pretrained, names = find_pretrained(plan.data, plan.config)
    seconds = plan.config.seconds(MEDIA_TIME_LIMIT if plan.data.schema.media else DEFAULT_TIME_LIMIT)
    return replace(plan, config=plan.config.model_copy(update={"time_limit": seconds, **names}), pretrained=pretrained)


def plan_calibration(source: Source, settings: dict[str, Any], model: Any) -> Plan[CalibrateConfig]:
    with ExitStack() as copies:
        return _plan(source, settings, CalibrateConfig, model, copies)


def target_of(table: Table, config: TableSettings) -> str:
    if config.target is None:
        raise InputError(f"Name the column to predict with --target. There are: {listing(table.cells.columns, 40)}.")
    return config.target


def _plan[Config: (RunConfig, CalibrateConfig)](
    source: Source, settings: dict[str, Any], kind: type[Config], model: Any, copies: ExitStack
) -> Plan[Config]:
    """`copies` holds the local copies of what URIs name."""
    test_frame = settings["test"] if isinstance(settings.get("test"), pd.DataFrame) else None
    config: Config
    source, config = resolve(source, settings if test_frame is None else settings | {"test": None}, kind)
    if isinstance(config, RunConfig):
        config.check_suits(environment=False)
    options = ReadOptions(config.sheet, config.decimal, config.date_order)
    fetch = partial(at_hand, wanted=list(filter(None, [config.target])), options=options)
    table, located, config = _read_source(copies.enter_context(fetch(source)), config, options)
    located = str(source) if is_uri(source) else located
    target = target_of(table, config)
    test_source = copies.enter_context(fetch(config.test)) if test_frame is None else test_frame
    table, test = _with_test(table, test_source, config, options)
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
    if isinstance(config, RunConfig):
        roles = replace(roles, reads_media=True, text=config.text, image=config.image)
    own = given = None
    if isinstance(config, CalibrateConfig):
        own = find_own(table, source, model, with_exact_names(table, roles), config)
        given = Given(own.target, own.values, own.source.read(test, test_source) if test else None, own.omitted)
    least, certify = rows_needed(config.coverage), bool(config.accuracy)
    data = prepare(table, roles, least_calibration=least, seed=config.seed, test=test, certify=certify, given=given)
    if certify and not data.target.classes:
        raise InputError(f"--accuracy is for classes, and {data.schema.target!r} is a quantity. Use --coverage.")
    data = replace(data, audit=audit(data, is_split_at_random=test is None and not config.time))
    test_path = config.test and absolute(config.test)
    if test_path and test_path == located:  # the search for copies passes rows that could repeat by chance
        raise InputError("--test names the data file itself, which would flatter the results. Drop --test.")
    resolved = {
        "target": data.schema.target,
        "task": data.target.task,
        "test": test_path,
    }
    supplied = Supplied(Encoder.from_rows(data.train.features, data.schema.features), own.source) if own else None
    return Plan(located if test_frame is None else None, config.model_copy(update=resolved), data, supplied)


def _read_source[Config: (RunConfig, CalibrateConfig)](
    source: Source, config: Config, options: ReadOptions
) -> tuple[Table, str | None, Config]:
    """The table, where to find it again, and the settings with a recipe's or a folder's defaults."""
    if isinstance(config, RunConfig) and (recipe := recipe_in(source)):
        table: Table = recipe.load()
        table.name, table.notes = str(source), [f"Data: {recipe.credit}", *table.notes]
        trials = config.trials or (None if config.time_limit else recipe.trials)
        return table, table.name, config.model_copy(update={"target": config.target or recipe.target, "trials": trials})
    if isinstance(config, RunConfig) and image_folder(source):
        named = {"target": config.target or LABEL, "task": config.task or "classification", "image": IMAGE}
        config = config.model_copy(update=named)
    table = _read(source, [name for name in (config.target, config.groups, config.time) if name], config, options)
    return table, None if isinstance(source, pd.DataFrame) else str(Path(source).expanduser().resolve()), config


def _read(source: Source, wanted: list[str], config: Settings, options: ReadOptions) -> Table:
    if isinstance(config, RunConfig) and (folder := image_folder(source)):
        return read_class_folders(folder, wanted[0], config.groups == SUBFOLDER)
    return read_table(source, wanted, options)


def _with_test(table: Table, test: Source | None, config: Settings, options: ReadOptions) -> tuple[Table, Table | None]:
    """The table without the test rows that its source marks, and the test rows: those given, or else those."""
    given = None if test is None else _read(test, list(filter(None, [config.target, config.groups])), config, options)
    if table.parts is None or not (marked := (table.parts == "test").to_numpy()).any():
        return table, given
    if given:
        table.notes.append(f"The source's own {marked.sum():,} test images are left out, since --test is given.")
    return table.where(~marked), given or replace(table.where(marked), notes=[])
