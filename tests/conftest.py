import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings
from tables import customers

import ensemble_automator as ea

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def workspace(tmp_path_factory):
    return tmp_path_factory.mktemp("workspace")


@pytest.fixture(scope="session", autouse=True)
def _private_store(workspace):
    """Keeps the tests out of the checkout, and away from the developer's cluster, MLflow server and caches."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(workspace)
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        patch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
        patch.setenv("MLFLOW_MODEL_CATALOG_URI", "")
        patch.setenv("RAY_ADDRESS", "local")
        patch.setenv("HF_HUB_OFFLINE", "1")
        patch.setenv("HF_HUB_CACHE", str(workspace / "models"))
        patch.setattr("ensemble_automator.experiments.recipes.loaders.cache_folder", lambda: workspace / "cache")
        patch.setattr("ensemble_automator.experiments.explanation.MOST_EFFORT", 0.15)  # most tests need no long search
        yield


@pytest.fixture(scope="session")
def cluster():
    from ensemble_automator.platform.cluster import connect

    with connect(workers=2) as running:
        yield running


@pytest.fixture(scope="session")
def churn_file(workspace):
    customers().drop(columns="spend").to_csv(workspace / "churn.csv", index=False)
    return workspace / "churn.csv"


@pytest.fixture(scope="session")
def classified(cluster, churn_file):
    return ea.run(churn_file, target="churn", trials=5, quiet=True)


@pytest.fixture(scope="session")
def regressed(cluster):
    return ea.run(customers().drop(columns="churn"), target="spend", trials=3, quiet=True)


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("AUTOMATOR_DATA"):
        pytest.skip("AUTOMATOR_DATA is not set")
    return Path(os.environ["AUTOMATOR_DATA"])


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    found = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found)
