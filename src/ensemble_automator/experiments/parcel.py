"""A run's settings and local files, packed for a job."""

import os
import zipfile
from pathlib import Path
from typing import Any

from ensemble_automator.data.readers import image_folder
from ensemble_automator.data.table import ReadOptions
from ensemble_automator.errors import InputError
from ensemble_automator.experiments.config import MAYBE_FOLDERS, RunConfig, as_yaml
from ensemble_automator.experiments.recipes import environment_in, recipe_in
from ensemble_automator.experiments.sources import images_named
from ensemble_automator.platform.files import is_uri

CONFIG, LAUNCHER = "automator.yaml", "automator_job"
_LAUNCH = f"""import os, sys
from ensemble_automator.cli import main
sys.argv[1:1] = ["run", os.path.join(os.path.dirname(__file__), {CONFIG!r})]
main()
"""
_DEPTH = ["in"] * 4  # room for paths such as ../scans/1.png


def is_local(source: str) -> bool:
    return not (is_uri(source) or recipe_in(source) or environment_in(source))


def _under(path: Path, name: Path) -> dict[Path, Path]:
    if not path.is_dir():
        return {name: path}
    found = (Path(folder, file) for folder, _, files in os.walk(path, followlinks=True) for file in files)
    inner = (file.relative_to(path) for file in found)
    return {
        name / own: path / own for own in inner if not any(part.startswith((".", "__pycache__")) for part in own.parts)
    }


def _images_of(table: Path, name: Path, config: RunConfig) -> dict[Path, Path]:
    """Each goes where its cell points from the table's new place."""
    options, files = ReadOptions(config.sheet, config.decimal, config.date_order), {}
    for cell in images_named(table, list(filter(None, [config.target])), options, config.ignore):
        relative = Path(cell.replace("\\", "/"))
        if file := next(filter(Path.is_file, (table.parent / relative.expanduser(), relative)), None):
            place = Path(os.path.normpath(name.parent / relative))
            if cell.startswith("~") or place.parts[0] != name.parts[0]:
                raise InputError(
                    f"{table.name} names the image {cell}. For a job, write paths from the table's own folder."
                )
            files[place] = file
    return files


def _own_code(names: list[str]) -> dict[Path, Path]:
    """The modules in the working folder that MODULE:NAME refers to."""
    tops = {name.partition(":")[0].partition(".")[0] for name in names if ":" in name}
    paths = (path for top in tops if top.isidentifier() for path in (Path(top), Path(f"{top}.py")) if path.exists())
    return {place: file for path in paths for place, file in _under(path, path).items()}


def pack(source: str, config: RunConfig, file: Path, limit: int) -> None:
    """Writes a zip file, in which CONFIG names the run's files by their places there, and LAUNCHER runs it."""
    given: dict[str, Any] = {"source": source if is_local(source) else None, "test": config.test}
    paths = {key: Path(own).expanduser() for key, own in given.items() if own and not is_uri(own)}
    paths |= {key: own for key in MAYBE_FOLDERS if (own := Path(getattr(config, key) or "\0").expanduser()).is_dir()}
    places = {key: Path(f"automator-{key}", *_DEPTH, path.resolve().name) for key, path in paths.items()}
    files = _own_code([environment_in(source) or "", config.expert or ""])
    for key, path in paths.items():
        files |= _under(path, places[key])
        if key in given and not image_folder(path):
            files |= _images_of(path, places[key], config)
    moved = {key: place.as_posix() for key, place in places.items()}
    settings = as_yaml(
        moved.pop("source", source), config.model_copy(update=moved | {"out": None}), bool(environment_in(source))
    )
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(CONFIG, settings)
        archive.writestr(f"{LAUNCHER}.py", _LAUNCH)
        for place, path in files.items():
            with path.open("rb") as origin, archive.open(place.as_posix(), "w", force_zip64=True) as copy:
                while block := origin.read(1 << 22):
                    copy.write(block)
                    _check_size(file, limit)
    _check_size(file, limit)


def _check_size(file: Path, limit: int) -> None:
    if file.stat().st_size >= limit:
        raise InputError(
            f"The data is over {limit >> 20} MiB when compressed, which is the most that Ray uploads. Copy it to "
            "storage that the cluster can read, and give its URI, such as s3://BUCKET/data.parquet."
        )
