"""Dataclasses as plain data: one JSON file, arrays in safetensors, and trees in LightGBM's text. No pickle."""

import hashlib
import json
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from ensemble_automator.data.whole import whole

ARRAYS = "arrays.safetensors"


def save_plain(value: Any, folder: Path, name: str, heading: dict[str, Any]) -> None:
    """Creates `folder`. NAME.json has the `heading`, the other files' checksums, and the value's tree under NAME."""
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

    tree = plain(value)
    files[ARRAYS] = safetensors.numpy.save(arrays)
    digests = {file: hashlib.sha256(content).hexdigest() for file, content in files.items()}
    files[f"{name}.json"] = json.dumps(heading | {"sha256": digests, name: tree}, indent=1, allow_nan=False).encode()
    with whole(folder) as partial:
        partial.mkdir()
        for file, content in files.items():
            (partial / file).write_bytes(content)


def plain_tree(folder: Path, name: str, manifest: dict[str, Any]) -> Any:
    """The tree that `save_plain` wrote, given its JSON, with the arrays and files back in their places."""
    files = {file: _verified(folder, file, digest) for file, digest in manifest["sha256"].items()}
    arrays = safetensors.numpy.load(files[ARRAYS])

    def filled(value: Any) -> Any:
        if isinstance(value, list):
            return [filled(item) for item in value]
        if not isinstance(value, dict):
            return value
        if "$array" in value:
            return arrays[value["$array"]]
        if "$file" in value:
            return files[value["$file"]].decode()
        return {key: filled(item) for key, item in value.items()}

    return filled(manifest[name])


def _verified(folder: Path, name: str, digest: str) -> bytes:
    """LightGBM can crash the process on a truncated model, so nothing is parsed unchecked."""
    content = (folder / Path(name).name).read_bytes()
    if hashlib.sha256(content).hexdigest() != digest:
        raise ValueError(f"{name} has changed since it was saved")
    return content
