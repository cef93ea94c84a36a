"""Works out what a user's own model predicts, and how to get its outputs: from the table, or by calling it."""

from typing import Any

from ensemble_automator.data.roles import Roles
from ensemble_automator.data.table import Table
from ensemble_automator.errors import InputError
from ensemble_automator.experiments.config import CalibrateConfig
from ensemble_automator.experiments.own.classes import Own
from ensemble_automator.experiments.own.columns import in_columns
from ensemble_automator.experiments.own.model import from_model


def find_own(table: Table, data: object, model: Any, roles: Roles, config: CalibrateConfig) -> Own:
    if model is None:
        return in_columns(table, roles, config)
    if config.probabilities or config.prediction:
        raise InputError("Pass either a model or the columns that hold its output, not both.")
    return from_model(table, data, model, roles, config)
