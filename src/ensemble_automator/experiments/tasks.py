"""A task trains a model on the training rows. Later stages see only what it returns."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ensemble_automator.data.dataset import Dataset
from ensemble_automator.experiments.config import RunConfig
from ensemble_automator.experiments.kept import KeptTrials
from ensemble_automator.experiments.pretrained import embed, word_vectors
from ensemble_automator.experiments.standings import Standings
from ensemble_automator.experiments.sweep import sweep
from ensemble_automator.experiments.trial import TrainingRows
from ensemble_automator.explain.reasons import link
from ensemble_automator.models.backbone import Backbone
from ensemble_automator.models.encoding import Encoder
from ensemble_automator.models.ensemble import Ensemble, Outputs
from ensemble_automator.models.hub import Embeddings
from ensemble_automator.models.imagery import Imagery
from ensemble_automator.platform.cluster import Cluster
from ensemble_automator.platform.shards import shard_actors

Embedded = tuple[Backbone, np.ndarray]  # and the training images' embeddings


@dataclass(frozen=True)
class Trained:
    model: Ensemble
    out_of_fold: Outputs  # for each training row, from models that did not train on it
    standings: Standings
    ending: str


def embed_training_images(backbone: Backbone, data: Dataset, cluster: Cluster) -> Embedded:
    """Once for all trials, in shard actors."""
    assert data.schema.image
    imagery = Imagery.from_pictures(data.train.features[data.schema.image.name])
    with shard_actors((backbone, imagery), cluster.workers, cluster.gpus_per_worker) as shards:
        raw = shards.map(embed, data.train)["raw"]
    return (fitted := backbone.fitted(raw)), fitted.embedding(raw)


def train_ensemble(
    data: Dataset,
    config: RunConfig,
    embeddings: Embeddings | None,
    embedded: Embedded | None,
    cluster: Cluster,
    deadline: float | None,
    kept: KeptTrials,
    report: Callable[[Standings], None],
) -> Trained:
    features, truth, classes = data.train.features, data.train.truth, data.target.classes
    encoder, (backbone, embedding) = (
        Encoder.from_rows(features, data.schema.features, len(classes) or 1),
        embedded or (None, None),
    )
    readable, encoded = encoder(features)
    centre, scale = (0.0, 1.0) if classes else (float(truth.mean()), float(truth.std()))
    rows = TrainingRows(
        encoded=replace(encoded, embedding=embedding),
        target=truth if classes else (truth - centre) / scale,
        folds=data.folds,
        n_outputs=len(classes) or 1,
        centre=centre,
        scale=scale,
        held_out=len(data.calibration) + len(data.test),
        coverage=config.coverage,
        word_vectors=word_vectors(encoder, embeddings, config.seed),
    )
    standings, ending = sweep(rows, config, cluster, deadline, kept, report)
    values = rows.in_units(standings.out_of_fold())
    if encoder.texts:
        encoder = encoder.showing(features, link(values))
        readable = encoder.columns(features)
    model = Ensemble(encoder, standings.members(), centre, scale, lens=standings.best_network())
    if any(standings.trials[number].candidate.family == "backbone" for number in standings.weights):
        model, encoded = replace(model, backbone=backbone, lens=None), rows.encoded
    return Trained(model, Outputs(values, model.features(encoded), readable), standings, ending)
