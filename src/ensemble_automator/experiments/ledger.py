"""What a run owes MLflow, written down in its folder, so that it can be logged now or by a later --resume."""

import json
import os
import secrets
import time
import warnings
from dataclasses import asdict
from pathlib import Path

from ensemble_automator.data.whole import remove, write_whole
from ensemble_automator.errors import InputError, InputWarning
from ensemble_automator.experiments.folder import UNFINISHED, write_json
from ensemble_automator.platform.store import runs_link, tracking_uri, without_password
from ensemble_automator.platform.tracking import Entry, Tracker, TrackingError

LEDGER = f"{UNFINISHED}/mlflow.json"
LOG_LATER = "AUTOMATOR_LOG_LATER"  # set in a job whose submitter logs it
NOT_LOGGED = "not logged"


def open_tracker(experiment: str) -> Tracker | None:
    return None if os.environ.get(LOG_LATER) else Tracker(tracking_uri(), experiment)


def write_ledger(folder: Path, experiment: str, entries: list[Entry]) -> None:
    """The first entry is the others' parent."""
    ledger = {"experiment": experiment, "key": secrets.token_hex(16), "ended": time.time()}
    write_whole(folder / LEDGER, json.dumps(ledger | {"entries": list(map(asdict, entries))}, default=str))


def _write_model(stored: Path, folder: Path, run_id: str, model_id: str) -> None:
    from ensemble_automator.serving.pyfunc import write_model

    write_model(stored, folder, run_id, model_id)


def log_entries(tracker: Tracker, folder: Path, entries: list[Entry], key: str, ended: float) -> dict[str, str]:
    """Returns the place in MLflow."""
    run_id = tracker.log(entries, folder, key, ended, _write_model)
    return {"uri": without_password(tracking_uri()), "experiment_id": tracker.experiment_id, "run_id": run_id}


def link_to(place: dict[str, str]) -> str:
    return runs_link(place["uri"], place["experiment_id"]) if place["uri"].startswith("http") else "automator ui"


def settle(folder: Path, tracker: Tracker | None = None) -> str:
    """Logs what is owed, and returns what to tell the user. If MLflow is down, it stays owed."""
    info = json.loads((folder / "run.json").read_bytes())
    if "mlflow" not in info and (folder / LEDGER).exists():
        ledger = json.loads((folder / LEDGER).read_bytes())
        try:
            if not (tracker := tracker or open_tracker(ledger["experiment"])):
                return "to be logged by the submitter"
            entries = [Entry(**fields) for fields in ledger["entries"]]
            info["mlflow"] = log_entries(tracker, folder, entries, ledger["key"], ledger["ended"])
        except (TrackingError, InputError) as error:
            later = f"To log it later: automator run {folder} --resume"
            warnings.warn(
                f"The run folder is whole, but MLflow did not take it: {error} {later}", InputWarning, stacklevel=2
            )
            return NOT_LOGGED
        write_json(folder / "run.json", info)
    remove(folder / UNFINISHED)
    return link_to(info["mlflow"]) if "mlflow" in info else NOT_LOGGED
