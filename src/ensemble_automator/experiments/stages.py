"""The stages that every kind of run shares: starting Ray, then calibration, testing and explanation."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ensemble_automator.conformal.labels import one_of_each
from ensemble_automator.data.dataset import Dataset
from ensemble_automator.experiments.choice import Choice
from ensemble_automator.experiments.config import RunConfig, Settings
from ensemble_automator.experiments.drift import follow
from ensemble_automator.experiments.evaluation import evaluate
from ensemble_automator.experiments.explanation import Explained, explain
from ensemble_automator.experiments.results import Results
from ensemble_automator.experiments.scoring import assess_test_rows, score_calibration_rows
from ensemble_automator.experiments.standings import Standings
from ensemble_automator.experiments.terminal import Terminal
from ensemble_automator.models.ensemble import Outputs
from ensemble_automator.serving.predictor import Model, Predictor
from ensemble_automator.serving.reference import Reference
from ensemble_automator.serving.trust import Arrays, Trust

if TYPE_CHECKING:
    from ensemble_automator.platform.cluster import Cluster


def start_ray(stack: ExitStack, config: RunConfig, terminal: Terminal) -> Cluster:
    with terminal.stage("ray", "Start Ray"):
        # Here, so that a mistake in the input is reported without waiting for Ray to load.
        from ensemble_automator.platform.cluster import connect

        cluster = stack.enter_context(
            connect(config.workers, lambda: terminal.say("Waiting for a free CPU in the cluster."))
        )
        gpus = " with GPUs" if cluster.gpus_per_worker else ""
        terminal.detail(f"{cluster.workers} worker{'s' * (cluster.workers > 1)}{gpus} in {cluster.description}")
    return cluster


@dataclass(frozen=True)
class Tested:
    config: Settings
    data: Dataset
    model: Model
    trust: Trust
    scored: Arrays  # the calibration rows
    assessed: Arrays  # the test rows

    @cached_property
    def _readable_test_rows(self) -> pd.DataFrame:
        return self.model.encoder.readable(self.data.test.features)

    def explained(self, examples: Outputs, map: Any, unseen: np.ndarray | None = None) -> Explained:
        """`unseen` are the positions of the calibration rows that are not among the examples: by default all."""
        data, readable = self.data, self.model.encoder.readable
        unseen = np.arange(len(data.calibration)) if unseen is None else unseen
        rows = data.calibration.take(unseen)
        bounding = Outputs(self.scored["values"][unseen], np.empty(0), readable(rows.features))
        test = Outputs(self.assessed["values"], np.empty(0), self._readable_test_rows)
        return explain(data, self.config, examples, bounding, rows.groups, test, map)

    def results(self, explained: Explained | None, standings: Standings | None = None) -> Results:
        data, config, trust, assessed = self.data, self.config, self.trust, self.assessed
        explanation = explained.explanation if explained else None
        predictor = Predictor(
            data.schema, data.target, self.model, trust, explanation, config.coverage, self._reference()
        )
        known = self._known_about_test_rows()
        given = {name: cells.array for name, cells in known.items()}
        predictions = pd.DataFrame(predictor.answer(given, self._readable_test_rows, assessed, True), known.index)
        drift = follow(trust, self.scored, assessed, data, config) if config.time else None
        return Results(
            config, data, standings, predictor, evaluate(trust, assessed, data), explained, drift, predictions
        )

    def _reference(self) -> Reference:
        """Of the calibration rows, and of the test rows too where they were drawn from among them."""
        data, encoder = self.data, self.model.encoder
        parts = [(encoder.readable(data.calibration.features), self.scored["values"], data.calibration.groups)]
        if data.is_test_drawn and not data.time_column:
            parts.append((self._readable_test_rows, self.assessed["values"], data.test.groups))
        frames, values, groups = zip(*parts, strict=True)
        rows = one_of_each(None if groups[0] is None else np.concatenate(groups), sum(map(len, values)), 0)
        readable, outputs = pd.concat(frames).iloc[rows], np.concatenate(values)[rows]
        return Reference.of(encoder, readable, outputs, data.target.labels, data.groups_column)

    def _known_about_test_rows(self) -> pd.DataFrame:
        known = self.data.test.ids.assign(**{self.data.schema.target: self.trust.answers(self.data.test.truth)})
        known.insert(0, "source row" if "row" in known else "row", list(known.index))
        return known


def calibrate_and_test(
    config: Settings, data: Dataset, model: Model, choice: Choice, spread: Callable[..., Arrays]
) -> Tested:
    """`spread(function, rows, *shared)` calls `function(model, part, *shared)` on parts of the rows."""
    scored = spread(score_calibration_rows, data.calibration, choice.trust)
    trust = choice.calibrated(scored, data, config)
    return Tested(config, data, model, trust, scored, spread(assess_test_rows, data.test, trust, config.coverage))
