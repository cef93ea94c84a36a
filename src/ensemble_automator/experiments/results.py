"""All that a run found, as the folder, the report, the summary and MLflow draw on it."""

from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from ensemble_automator.conformal import Certificate
from ensemble_automator.data.dataset import Dataset
from ensemble_automator.experiments.agents.outcome import Outcome
from ensemble_automator.experiments.config import Settings
from ensemble_automator.experiments.drift import Drift
from ensemble_automator.experiments.evaluation import Evaluation
from ensemble_automator.experiments.explanation import Explained
from ensemble_automator.experiments.showcase import Shown
from ensemble_automator.experiments.standings import Standings
from ensemble_automator.serving.predictor import Predictor


@dataclass(frozen=True)
class Results:
    config: Settings
    data: Dataset
    standings: Standings | None  # none for a user's own model
    predictor: Predictor
    evaluation: Evaluation
    explained: Explained | None  # none without features
    drift: Drift | None  # for rows in time order
    predictions: pd.DataFrame  # of the test rows
    outcome: Outcome | None = None  # for an agent
    others: list[Results] = field(default_factory=list)  # the agents beside the main one
    showcase: list[Shown] = field(default_factory=list)  # for text and images

    def folders(self, folder: Path) -> list[tuple[Path, Results]]:
        """Each other agent has a whole run folder of its own, within the main one's."""
        return [(folder, self), *((folder / "agents" / own.outcome.name, own) for own in self.others if own.outcome)]

    @property
    def kind(self) -> str:
        """What the report is about."""
        return "agent" if self.outcome else self.data.target.task

    @property
    def units(self) -> str:
        """What calibration takes to be independent."""
        return "episodes" if self.outcome else "groups" if self.config.groups else "rows"

    @property
    def metrics(self) -> dict[str, float]:
        measured = (part.metrics for part in (self.evaluation, self.explained, self.drift, self.outcome) if part)
        return {name: value for metrics in measured for name, value in metrics.items()}

    @property
    def certificate(self) -> Certificate | None:
        return getattr(self.predictor.trust, "certificate", None)
