"""A run's settings. One class for each command defines the Python keywords, the YAML keys, the flags and their help."""

import re
import reprlib
from collections.abc import Iterable
from os import PathLike, fspath
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PositiveInt, ValidationError, field_validator

from ensemble_automator.errors import InputError, suggestion
from ensemble_automator.platform.files import absolute, is_uri
from ensemble_automator.platform.store import lasting

DEFAULT_TIME_LIMIT = 60.0
MEDIA_TIME_LIMIT = 180.0
ENVIRONMENT_TIME_LIMIT = 300.0
MAYBE_FOLDERS = ("expert", "embeddings", "backbone")

Names = Annotated[
    list[str],
    BeforeValidator(lambda value: [value] if isinstance(value, str | int) else [] if value is None else value),
    Parameter(show_default=False),
]
Place = Annotated[
    str, BeforeValidator(lambda value: fspath(value) if isinstance(value, PathLike) else value)
]  # or a URI
Size = Annotated[int, Field(ge=1, le=200)]
Effort = Annotated[float, Field(gt=0, le=10_000)]


_FOR_FILES = Parameter(group=Group("For files that can be read two ways", sort_key=2))


class ReadSettings(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False, defer_build=True
    )

    sheet: Annotated[str | None, _FOR_FILES] = Field(
        None, description="The sheet to read, where a workbook leaves it open."
    )
    decimal: Annotated[Literal[".", ","] | None, _FOR_FILES] = Field(
        None, description="The decimal mark, where a file leaves it open."
    )
    date_order: Annotated[Literal["day-first", "month-first"] | None, _FOR_FILES] = Field(
        None, description="How to read 01/02/2024."
    )


class TableSettings(ReadSettings):
    target: str | None = Field(None, description="The column to predict.")
    task: Literal["classification", "regression"] | None = Field(None, description="By default, told from the target.")
    ignore: Names = Field(default_factory=list, description="A column to leave out. Repeat for several.")
    keep: Names = Field(default_factory=list, description="A column to use although it would be left out, as an ID is.")
    categorical: Names = Field(
        default_factory=list, description="A column whose values are categories although they look like numbers."
    )
    seed: int = Field(0, ge=0, description="Fixes the splits and every other random choice.")
    keep_case: bool | None = Field(None, description="Whether labels that differ only in case are different.")


class ExplainConfig(TableSettings):
    max_size: Size = Field(40, description="The most nodes that an equation may have.")
    effort: Effort = Field(1.0, description="How long to search: 1 is about one CPU second.")
    form: Literal["any", "powers"] = Field("any", description="powers allows only x1^e1 + x2^e2 + ...")
    policy: Literal["learned", "random", "greedy"] = Field("learned", description="What orders the search's edits.")
    trigonometry: bool = Field(True, description="Whether sines and cosines may be used.")
    out: Path | None = Field(None, description="A folder to create, with report.html and equations.json.")


class ReproduceConfig(BaseModel):
    model_config = TableSettings.model_config

    seeds: int = Field(1, ge=1, le=100, description="How many seeds to run, from 0. Several give a spread.")
    only: Annotated[
        list[Literal["loans", "spam", "covid-ct", "lunar-lander", "soccer"]],
        Parameter(consume_multiple=True, show_default=False),
    ] = Field([], description="Run just these experiments.")
    out: Path | None = Field(None, description="The folder to create: by default a new one in automator-runs.")


class MonitorConfig(ReadSettings):
    false_alarms: float = Field(0.01, gt=0, lt=1, description="The most chance of an alarm if nothing has changed.")
    recalibrate: Place | None = Field(
        None, description="A folder to create, with the same model calibrated on the rows that have a target."
    )
    out: Place | None = Field(
        None, description="The report's folder to create: by default a new one in automator-runs."
    )
    experiment: str = Field("ensemble-automator", min_length=1, description="The MLflow experiment to log to.")


class Settings(TableSettings):
    test: Place | None = Field(
        None, description="A file of test rows, or a folder of images. None are then taken from the data."
    )
    groups: str | None = Field(None, description="Keep rows with one value in this column on one side of each split.")
    time: str | None = Field(None, description="Split in the order of this column, and test on the latest rows.")
    coverage: float = Field(0.9, gt=0, lt=1, description="The share of true answers that sets and intervals must hold.")
    accuracy: float | None = Field(
        None, gt=0, lt=1, description="Also certify this accuracy on as many rows as can be, and mark them as accepted."
    )
    out: Place | None = Field(None, description="The run folder to create: by default a new one in automator-runs.")
    experiment: str = Field("ensemble-automator", min_length=1, description="The MLflow experiment to log to.")
    equation_size: Size = Field(40, description="The most nodes that an equation may have.")
    equation_effort: Effort = Field(1.0, description="Multiplies the work of the equation search.")
    trigonometry: bool = Field(False, description="Whether equations may use sines and cosines.")


_FOR_AGENTS = Parameter(group=Group("For environments", sort_key=1), show_default=False)


class AgentSettings(BaseModel):
    model_config = TableSettings.model_config

    expert: Annotated[Place | None, _FOR_AGENTS] = Field(
        None, description="Your own expert: MODULE:NAME of a function or policy, or the folder of an earlier run."
    )
    reward_threshold: Annotated[float | None, _FOR_AGENTS] = Field(
        None, description="The mean return that makes an expert: by default the environment's."
    )
    stages: Annotated[list[Annotated[float, Field(gt=0, lt=1)]], _FOR_AGENTS, Parameter(consume_multiple=True)] = Field(
        [0.5, 0.25],
        min_length=1,
        max_length=10,
        description="The shares of training at which agents stop, the main one first: by default 0.5 0.25.",
    )
    state_names: Annotated[Names, _FOR_AGENTS] = Field([], description="The state variables' names, between commas.")
    action_names: Annotated[Names, _FOR_AGENTS] = Field([], description="The actions' names, between commas.")
    episodes: Annotated[int | None, _FOR_AGENTS] = Field(
        None,
        ge=10,
        le=100_000,
        description="Episodes that the expert plays: by default 250, or more if they are short.",
    )
    guard_episodes: Annotated[int | None, _FOR_AGENTS] = Field(
        None, ge=2, le=100_000, description="Episodes for each point of the guarded policy: by default 32 or more."
    )
    episode_steps: Annotated[PositiveInt | None, _FOR_AGENTS] = Field(
        None, description="Cut episodes at this length: by default the environment's limit, or 2,000."
    )
    steps: Annotated[PositiveInt | None, _FOR_AGENTS] = Field(None, description="Train for at most this many steps.")
    env_runners: Annotated[int, _FOR_AGENTS] = Field(
        0, ge=0, le=64, description="Ray actors that step the environment in training, in place of the driver."
    )
    checkpoint: Annotated[Path | None, _FOR_AGENTS] = Field(
        None, description="A folder to create, with an RLlib checkpoint of the expert's training."
    )


_FOR_MEDIA = Parameter(group=Group("For text and images", sort_key=0), show_default=False)


class MediaSettings(BaseModel):
    model_config = TableSettings.model_config

    text: Annotated[Names, _FOR_MEDIA] = Field([], description="A column to read as free text. Repeat for several.")
    image: Annotated[str | None, _FOR_MEDIA] = Field(None, description="The column to read as paths of images.")
    embeddings: Annotated[Place | None, _FOR_MEDIA] = Field(
        None, description="The Hugging Face model, by name or folder, whose word vectors the LSTM starts from; or none."
    )
    backbone: Annotated[Place | None, _FOR_MEDIA] = Field(
        None, description="The Hugging Face model of images, by name or folder, to put heads on; or none."
    )
    backbone_size: Annotated[int | None, _FOR_MEDIA] = Field(
        None, ge=14, le=1_024, description="The side, in pixels, at which the backbone sees images."
    )
    log_examples: Annotated[bool, _FOR_MEDIA, Parameter(negative=())] = Field(
        False, description="Keep the test images and texts that the report shows in MLflow's copy of it too."
    )


class RunConfig(AgentSettings, MediaSettings, Settings):
    time_limit: float | None = Field(
        None,
        gt=0,
        description="Seconds for the whole run. Without --trials: 60; 180 for text or images; 300 for agents.",
    )
    trials: PositiveInt | None = Field(
        None, le=10_000, description="Run exactly this many trials, repeatably; for an environment, at most this many."
    )
    workers: PositiveInt | None = Field(None, description="Trials and shards at a time: by default one for each CPU.")
    cut_short: Annotated[dict[str, list[PositiveInt | None]], Parameter(show=False)] = Field(
        {}, description="By trial and fold, the step at which the clock stopped training. A run writes this."
    )

    def seconds(self, default: float) -> float | None:
        """The time limit in force."""
        return self.time_limit or (None if self.trials else default)

    def check_suits(self, environment: bool) -> None:
        for name in sorted(_unsuited(environment) & self.model_dump(exclude_defaults=True).keys()):
            kinds = "a table", "an environment"
            raise InputError(f"--{name.replace('_', '-')} is for {kinds[not environment]}, not {kinds[environment]}.")


def _unsuited(environment: bool) -> set[str]:
    for_tables = TableSettings.model_fields.keys() - {"seed"} | {"test", "groups", "time", "cut_short"}
    return for_tables | MediaSettings.model_fields.keys() if environment else set(AgentSettings.model_fields)


class CalibrateConfig(Settings):
    probabilities: Names = Field(
        default_factory=list, description="A column of probabilities, if its name does not say so. Repeat for several."
    )
    classes: Names = Field(
        default_factory=list, description="The class of each of those columns, in order, if its name does not say."
    )
    prediction: str | None = Field(None, description="The column of predicted values, if its name does not say so.")

    @field_validator("classes", mode="before")
    @classmethod
    def _as_text(cls, value: Any) -> Any:
        """Labels of any type, in any container, as a config file would hold them."""
        return [str(label) for label in value] if isinstance(value, Iterable) and not isinstance(value, str) else value


_COMMANDS: dict[type[Settings], str] = {RunConfig: "run", CalibrateConfig: "calibrate"}


def check_settings[Checked: BaseModel](settings: dict[str, Any], kind: type[Checked]) -> Checked:
    for name in settings:
        if name not in kind.model_fields:
            others = [command for other, command in _COMMANDS.items() if name in other.model_fields]
            hint = f"It belongs to `automator {others[0]}`." if others else suggestion(name, kind.model_fields)
            raise InputError(f"There is no setting {name!r} here. {hint}")
    try:
        return kind(**settings)
    except ValidationError as error:
        raise InputError(describe(error)) from None


def describe(error: ValidationError) -> str:
    fault = error.errors()[0]
    name = str(fault["loc"][0])
    example = " For 90%, write 0.9." if name in ("coverage", "accuracy", "false_alarms") else ""
    value, rule = reprlib.repr(fault["input"]), fault["msg"].replace("Input", "it", 1)
    return f"{name.replace('_', '-')} cannot be {value}: {rule}.{example}"


def _is_yaml(source: Any) -> bool:
    return (
        isinstance(source, str | PathLike) and not is_uri(source) and Path(source).suffix.lower() in (".yaml", ".yml")
    )


def source_of(source: Any) -> Any:
    """The data that `source` names, if it is a config."""
    return _read_yaml(Path(source).expanduser())[0] if _is_yaml(source) else source


def out_of(source: Any, settings: dict[str, Any]) -> str | None:
    """The run folder that the settings or a config name."""
    out = settings.get("out") or (_read_yaml(Path(source).expanduser())[1].get("out") if _is_yaml(source) else None)
    if (out := check_settings({"out": out}, RunConfig).out) and not is_uri(out):
        return absolute(lasting(Path(out).expanduser()))
    return out or None


def resolve[Config: (RunConfig, CalibrateConfig)](
    source: Any, settings: dict[str, Any], kind: type[Config]
) -> tuple[Any, Config]:
    """The data source and the checked settings. If `source` is a YAML file, `settings` override what it says."""
    if _is_yaml(source):
        source, written = _read_yaml(Path(source).expanduser())
        # A budget given now replaces the written one.
        if settings.get("time_limit") and "trials" not in settings:
            written.pop("trials", None)
        if settings.get("trials") and "time_limit" not in settings:
            written.pop("time_limit", None)
        if settings.get("time_limit"):
            written.pop("cut_short", None)
            written.pop("steps", None)
        settings = written | settings
    return source, check_settings(settings, kind)


def _read_yaml(path: Path) -> tuple[str, dict[str, Any]]:
    import yaml

    from ensemble_automator.experiments.recipes import RECIPES, environment_in

    class AsText(yaml.SafeLoader):
        """Leaves values for RunConfig to convert: YAML's own rules would make False of a column called "no"."""

        def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
            names = [str(name.value) for name, _ in node.value]
            if twice := [name for name in names if names.count(name) > 1]:
                raise InputError(f"{path} sets {twice[0]!r} twice. Write several columns as a list: [a, b].")
            return super().construct_mapping(node, deep)

    AsText.yaml_implicit_resolvers = {}
    AsText.add_implicit_resolver("tag:yaml.org,2002:null", re.compile("^(~|null|)$"), ["~", "n", ""])
    try:
        written = yaml.load(path.read_bytes(), AsText)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(written, dict):
        raise InputError(f"{path} must hold settings, one to a line, such as `source: loans.csv`.")
    settings = {str(name).replace("-", "_"): value for name, value in written.items() if value is not None}
    source = settings.pop("source", None)
    if not isinstance(source, str):
        raise InputError(f"{path} names no data file. Add a line such as `source: loans.csv`.")
    for name in {"test", "out", "checkpoint"} & {name for name, value in settings.items() if isinstance(value, str)}:
        if not is_uri(settings[name]):
            settings[name] = path.parent / Path(settings[name]).expanduser()
    for name in MAYBE_FOLDERS:
        if isinstance(folder := settings.get(name), str) and (path.parent / folder).is_dir():
            settings[name] = fspath(path.parent / folder)
    if (source in RECIPES and not (path.parent / source).is_file()) or environment_in(source) or is_uri(source):
        return source, settings
    return fspath(path.parent / Path(source).expanduser()), settings


def in_force(config: BaseModel, environment: bool) -> dict[str, Any]:
    """The settings that apply to this kind of source."""
    return config.model_dump(mode="json", exclude=_unsuited(environment))


def as_yaml(source: str | None, config: BaseModel, environment: bool = False) -> str:
    """`source` is None for a DataFrame, which a file cannot name."""
    import yaml

    return yaml.safe_dump({"source": source, **in_force(config, environment)}, sort_keys=False, allow_unicode=True)
