"""A task trains a model on the training rows. Later stages see only what it returns."""

from collections.abc import Callable
from dataclasses import dataclass

from ensemble_automator.data.dataset import Dataset
from ensemble_automator.experiments.config import RunConfig
from ensemble_automator.experiments.standings import Standings
from ensemble_automator.experiments.sweep import sweep
from ensemble_automator.experiments.trial import TrainingRows
from ensemble_automator.models.encoding import Encoder
from ensemble_automator.models.ensemble import Ensemble, Outputs
from ensemble_automator.platform.cluster import Cluster


@dataclass(frozen=True)
class Trained:
    model: Ensemble
    out_of_fold: Outputs  # for each training row, from models that did not train on it
    standings: Standings
    ending: str


def train_on_table(
    data: Dataset, config: RunConfig, cluster: Cluster, deadline: float | None, report: Callable[[Standings], None]
) -> Trained:
    encoder = Encoder.from_rows(data.train.features, data.schema.features)
    readable = encoder.readable(data.train.features)
    truth, classes = data.train.truth, data.target.classes
    centre, scale = (0.0, 1.0) if classes else (float(truth.mean()), float(truth.std()))
    rows = TrainingRows(
        encoded=encoder.encode(readable),
        target=truth if classes else (truth - centre) / scale,
        folds=data.folds,
        n_outputs=len(classes) or 1,
        centre=centre,
        scale=scale,
        held_out=len(data.calibration) + len(data.test),
        coverage=config.coverage,
    )
    standings, ending = sweep(rows, config, cluster, deadline, report)
    out_of_fold = Outputs(rows.in_units(standings.out_of_fold()), rows.encoded.dense, readable)
    return Trained(Ensemble(encoder, standings.members(), centre, scale), out_of_fold, standings, ending)
