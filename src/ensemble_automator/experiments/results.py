"""All that a run found, as the folder, the report, the summary and MLflow draw on it."""

from dataclasses import dataclass

import pandas as pd

from ensemble_automator.data.dataset import Dataset
from ensemble_automator.experiments.config import RunConfig
from ensemble_automator.experiments.evaluation import Evaluation
from ensemble_automator.experiments.explanation import Explained
from ensemble_automator.experiments.standings import Standings
from ensemble_automator.serving.predictor import Predictor


@dataclass(frozen=True)
class Results:
    config: RunConfig
    data: Dataset
    standings: Standings
    predictor: Predictor
    evaluation: Evaluation
    explained: Explained
    predictions: pd.DataFrame  # of the test rows

    @property
    def metrics(self) -> dict[str, float]:
        return self.evaluation.metrics | self.explained.metrics
