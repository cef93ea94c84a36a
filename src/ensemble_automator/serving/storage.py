"""A predictor's stored form.

The JSON mirrors the predictor's dataclasses, so a change to their fields is a change of format: raise FORMAT_VERSION
and add to `migrations`.
"""

import json
from pathlib import Path

from pydantic import TypeAdapter

from ensemble_automator import __version__
from ensemble_automator.errors import InputError
from ensemble_automator.serving.migrations import MIGRATIONS
from ensemble_automator.serving.plain import plain_tree, save_plain
from ensemble_automator.serving.predictor import Predictor

FORMAT_VERSION = 4
MANIFEST = "predictor.json"


def save_predictor(predictor: Predictor, folder: Path) -> None:
    save_plain(predictor, folder, "predictor", {"format_version": FORMAT_VERSION, "written_by": __version__})


def load_predictor(path: Path) -> Predictor:
    """From a run folder, or from the `predictor` folder in one."""
    folder = next((place for place in (path / "predictor", path) if (place / MANIFEST).is_file()), None)
    if folder is None:
        raise InputError(f"{path} is not a finished run folder or a predictor: it has no {MANIFEST}.")
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{folder} has format {manifest['format_version']}, and this release reads up to {FORMAT_VERSION}. "
                f"Upgrade ensemble-automator to {manifest['written_by']} or later."
            )
        tree = plain_tree(folder, "predictor", manifest)
        for older in range(manifest["format_version"], FORMAT_VERSION):
            tree = MIGRATIONS[older](tree)
        return TypeAdapter(Predictor).validate_python(tree)
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"The predictor in {folder} is damaged; copy it again. {type(error).__name__}: {error}"
        ) from None
