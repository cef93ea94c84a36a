"""Where MLflow keeps runs, and how it is kept from calling out."""

import os
from contextlib import AbstractContextManager, chdir, nullcontext
from pathlib import Path
from urllib.parse import urlsplit

HOME = Path("automator-runs")  # in the working folder: run folders by default, and the MLflow store
ARTIFACTS = "mlflow-artifacts"
QUIET_MLFLOW = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}


def _is_in_job() -> bool:
    return "working_dir_files" in Path.cwd().parts


def lasting_folder() -> AbstractContextManager[object]:
    """Leaves a Ray job's working folder, which another node on the same machine deletes as it starts work."""
    return chdir(Path.home()) if _is_in_job() else nullcontext()


def lasting(path: Path) -> Path:
    """A Ray job's working folder is deleted after it, so there a relative path starts from the user's home."""
    if path.is_absolute() or not _is_in_job():
        return path
    return Path.home() / (path if path.parts[:1] == HOME.parts else HOME / path)


def home() -> Path:
    return lasting(HOME)


def tracking_uri() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{(home() / 'mlflow.db').resolve().as_posix()}"


def sqlite_file(uri: str) -> Path | None:
    return Path(uri.removeprefix("sqlite:///")).resolve() if uri.startswith("sqlite:///") else None


def artifacts_of(uri: str) -> str | None:
    """Beside a SQLite store. Any other has its own place for them."""
    return (database.parent / ARTIFACTS).as_uri() if (database := sqlite_file(uri)) else None


def without_password(uri: str) -> str:
    credentials, at, _ = urlsplit(uri).netloc.rpartition("@")
    return uri.replace(credentials + at, "", 1) if at else uri


def runs_link(server: str, experiment_id: str) -> str:
    """MLflow's front page is an empty view of GenAI traces; this opens on the table of runs."""
    return f"{server.rstrip('/')}/#/experiments/{experiment_id}/runs?workflowType=machine_learning"
