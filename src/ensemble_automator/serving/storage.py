"""A predictor as plain data: one JSON file, arrays in safetensors, and trees in LightGBM's text. No pickle.

The JSON mirrors the predictor's dataclasses, so a change to their fields is a change of format: raise FORMAT_VERSION
and add to `migrations`.
"""

import hashlib
import json
from dataclasses import fields, is_dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from pydantic import TypeAdapter

from ensemble_automator.errors import InputError
from ensemble_automator.serving.migrations import MIGRATIONS
from ensemble_automator.serving.predictor import Predictor

FORMAT_VERSION = 4
MANIFEST = "predictor.json"
ARRAYS = "arrays.safetensors"


def save_predictor(predictor: Predictor, folder: Path) -> None:
    arrays: dict[str, np.ndarray] = {}
    files: dict[str, bytes] = {}

    def plain(value: Any, name: str = "") -> Any:
        if is_dataclass(value):
            names = [field.name for field in fields(value) if field.metadata.get("stored", True)]
            return {name: plain(getattr(value, name), name) for name in names}
        if isinstance(value, dict):
            return {key: plain(item) for key, item in value.items()}
        if isinstance(value, list):
            return [plain(item) for item in value]
        if isinstance(value, np.ndarray):
            arrays[key := str(len(arrays))] = np.ascontiguousarray(value)
            return {"$array": key}
        if name == "lightgbm_text":
            files[key := f"trees-{len(files)}.txt"] = value.encode()
            return {"$file": key}
        return value

    tree = plain(predictor)
    files[ARRAYS] = safetensors.numpy.save(arrays)
    manifest = {
        "format_version": FORMAT_VERSION,
        "written_by": version("ensemble-automator"),
        "sha256": {name: hashlib.sha256(content).hexdigest() for name, content in files.items()},
        "predictor": tree,
    }
    folder.mkdir()
    for name, content in (files | {MANIFEST: json.dumps(manifest, indent=1, allow_nan=False).encode()}).items():
        (folder / name).write_bytes(content)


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
        files = {name: _verified(folder, name, digest) for name, digest in manifest["sha256"].items()}
        arrays = safetensors.numpy.load(files[ARRAYS])

        def whole(value: Any) -> Any:
            if isinstance(value, list):
                return [whole(item) for item in value]
            if not isinstance(value, dict):
                return value
            if "$array" in value:
                return arrays[value["$array"]]
            if "$file" in value:
                return files[value["$file"]].decode()
            return {key: whole(item) for key, item in value.items()}

        tree = whole(manifest["predictor"])
        for older in range(manifest["format_version"], FORMAT_VERSION):
            tree = MIGRATIONS[older](tree)
        return TypeAdapter(Predictor).validate_python(tree)
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"The predictor in {folder} is damaged; copy it again. {type(error).__name__}: {error}"
        ) from None


def _verified(folder: Path, name: str, digest: str) -> bytes:
    """LightGBM can crash the process on a truncated model, so nothing is parsed unchecked."""
    content = (folder / Path(name).name).read_bytes()
    if hashlib.sha256(content).hexdigest() != digest:
        raise ValueError(f"{name} has changed since it was saved")
    return content
