"""What a run prints: what it read, its progress, and a summary of one screen."""

import os
import shlex
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.status import Status
from rich.table import Table
from rich.text import Text

from ensemble_automator.data.dataset import Dataset
from ensemble_automator.data.schema import PLURALS
from ensemble_automator.errors import listing, printable
from ensemble_automator.experiments.accounts import Account
from ensemble_automator.experiments.findings import cautions, findings
from ensemble_automator.experiments.results import Results
from ensemble_automator.models.supplied import FromModel, Supplied

MOST_NAMES = 12
MOST_IN_FULL = 3  # of a column's equations


def _names(names: list[str]) -> str:
    return ", ".join(names[:MOST_NAMES]) + (f" and {len(names) - MOST_NAMES} more" if len(names) > MOST_NAMES else "")


def short_path(path: Path) -> str:
    return os.path.relpath(path) if path.is_relative_to(Path.cwd()) else str(path)


def _rungs(account: Account) -> Iterator[tuple[str, str]]:
    """The pick, and before it a few equations, each clearly longer than the last."""
    last = 0
    for equation, score in zip(account.ladder.equations[: account.ladder.pick + 1], account.scores, strict=False):
        if equation is account.equation or equation.size >= 1.25 * last + 1:
            last = equation.size
            yield f"{'*' if equation is account.equation else ' '}{last:3}  {max(score, -99):z8.4f}", str(equation)


def data_facts(data: Dataset, model: Supplied | None, split: str = "") -> list[tuple[str, str]]:
    classes = f", {len(data.target.classes)} classes: {listing(data.target.classes)}" if data.target.classes else ""
    missing = f"; {data.rows_without_target:,} with no target are left out" if data.rows_without_target else ""
    of_kind = {kind: [c.name for c in data.schema.features if c.kind == kind] for kind in PLURALS}
    by_reason = {why: [name for name, its in data.omitted.items() if its == why] for why in set(data.omitted.values())}
    first = "tuning" if model else "training"
    parts = f"{len(data.train):,} {first}, {len(data.calibration):,} calibration and {len(data.test):,} test rows"
    return [
        ("Rows", f"{data.rows_read:,}{missing}"),
        ("Target", f"{data.schema.target} ({data.target.task}{classes})"),
        *([("Model", model.source.description)] if model else []),
        *((PLURALS[kind], _names(names)) for kind, names in of_kind.items() if names),
        *(("Left out", f"{_names(names)}: {why}") for why, names in sorted(by_reason.items())),
        ("Split", split or f"{parts}, {data.split_by}" + "; the test rows as given" * (not data.is_test_drawn)),
        *(("Note", note) for note in data.notes),
        *(("Audit", finding) for finding in data.audit),
    ]


class Terminal:
    """Times the stages as it shows them. Everything is printed as plain text, so users' names are never markup."""

    def __init__(self, quiet: bool = False) -> None:
        self._console = Console(quiet=quiet, markup=False, emoji=False, highlight=False)
        self._status: Status | None = None
        self._title = self._detail = ""
        self.seconds: dict[str, float] = {}

    @property
    def width(self) -> int:
        return self._console.width

    def say(self, text: str, style: str = "") -> None:
        self._console.print(Text(printable(text), style), soft_wrap=True)

    @contextmanager
    def stage(self, name: str, title: str) -> Iterator[None]:
        started, self._title, self._detail = time.monotonic(), title, ""
        with self._console.status(Text(title)) as self._status:
            yield
        self.seconds[name] = round(time.monotonic() - started, 2)
        self.say(f"{self.seconds[name]:6.1f} s  {title}{self._detail}")

    def detail(self, text: str) -> None:
        """How the stage is going. The last one stays on its line."""
        self._detail = f": {text}"
        if self._status:
            self._status.update(Text(printable(self._title + self._detail)))

    def grid(self, rows: Iterable[tuple[str, str]]) -> None:
        grid = Table.grid(padding=(0, 2), pad_edge=True)
        grid.add_column(style="bold", no_wrap=True)
        grid.add_column(overflow="fold")
        for label, text in rows:
            grid.add_row(label, Text(printable(text)))
        with self._console.capture() as laid_out:
            self._console.print(grid)
        for line in laid_out.get().splitlines():  # without the padding that fills each line
            self._console.print(Text.from_ansi(line.rstrip()), soft_wrap=True)

    def show_equations(self, accounts: list[Account], scored_on: str, notes: list[str], has_report: bool) -> None:
        if len(accounts) == 1:
            self.say(f"\nEquations by size, with their R² on {scored_on}. * marks the pick.", "bold")
            self.grid(_rungs(accounts[0]))
        for account in accounts:
            self.say(f"\n{account.output} = {account.equation}", "bold")
            self.grid([("Domain", account.equation.domain)] * bool(account.equation.domain))
            if len(accounts) <= MOST_IN_FULL:
                terms = [f"{share:4.0%}  {term}" for term, share in account.stability.items()]
                self.grid(
                    ("" if at else title, line)
                    for title, lines in (("Stability", terms), ("In words", account.sentences))
                    for at, line in enumerate(lines)
                )
        self.say("")
        for note in notes:
            self.say(note)
        if len(accounts) > MOST_IN_FULL and not has_report:
            self.say("--out DIR writes a report with each equation in words.")

    def show_summary(self, results: Results, folder: Path, mlflow: str) -> None:
        picks = results.explained.accounts if results.explained else []
        source = getattr(results.predictor.model, "source", None)
        more = f"  (and {len(picks) - 1} more in the report)" if len(picks) > 1 else ""
        self.say("")
        agent = f", for the agent stopped at {results.outcome.steps:,} steps" if results.outcome else ""
        self.say(f"Results on {len(results.data.test):,} test rows{agent}", "bold")
        self.grid(
            [
                *((finding.label, f"{finding.value:<6}  {finding.brief}") for finding in findings(results)),
                *(("Equation", f"{first.output} = {first.equation}{more}") for first in picks[:1]),
                *(("Note", caution) for caution in cautions(results)),
            ]
        )
        self.say("")
        self.show_places(folder, mlflow, needs_model=isinstance(source, FromModel))

    def show_places(self, folder: Path, mlflow: str, needs_model: bool = False) -> None:
        self.say(f"Report   {short_path(folder / 'report.html')}")
        if needs_model:
            self.say(f"Predict  ea.load({short_path(folder)!r}, model=model).predict(frame)")
        else:
            self.say(f"Predict  automator predict {shlex.quote(short_path(folder))} DATA")
        self.say(f"MLflow   {mlflow}")
