"""A predictor as an MLflow model: the stored predictor, a signature, and this module to load it. No pickle."""

import platform
import shutil
import zipfile
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
import yaml
from mlflow.exceptions import MlflowException
from mlflow.models import Model, ModelSignature
from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema
from mlflow.types.schema import AnyType, Array

from ensemble_automator import __version__
from ensemble_automator.errors import InputError
from ensemble_automator.serving import protocol
from ensemble_automator.serving.predictor import Predictor
from ensemble_automator.serving.storage import load_predictor

_LIBRARIES = [
    "mlflow",
    "beautifulsoup4",
    "numba",
    "numpy",
    "pandas",
    "pillow",
    "pyarrow",
    "pydantic",
    "safetensors",
    "scipy",
]
_LABEL_TYPES = {bool: "boolean", int: "long", float: "double", str: "string"}


class _Served:
    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor

    def predict(self, model_input: pd.DataFrame, params: dict[str, Any] | None = None) -> pd.DataFrame:
        try:
            columns, _ = protocol.answer(self._predictor, protocol.from_frame(model_input, self._predictor), params)
        except InputError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from None
        # As objects where there are blanks, or MLflow would write NaN into its JSON.
        typed = {name: pd.Series(own, dtype=object) if None in own else own for name, own in columns.items()}
        return pd.DataFrame(typed).set_axis(model_input.index)


def _load_pyfunc(path: str) -> _Served:
    """MLflow calls this by name."""
    return _Served(load_predictor(Path(path)))


def signature(predictor: Predictor) -> ModelSignature:
    """Inputs are of any type, since MLflow would refuse a blank or a whole number that the predictor reads well."""
    ids = [name for name in predictor.schema.ids if name not in predictor.wanted]
    inputs = [ColSpec(AnyType(), name, required=name not in ids) for name in (*predictor.wanted, *ids)]
    if classes := predictor.target.classes:
        label = _LABEL_TYPES[type(classes[0])]
        types = {
            "prediction": label,
            "set": Array(ColSpec(label).type),
            "confidence": "double",
            "credibility": "double",
        }
        types |= (
            {"accept": "boolean"} if getattr(getattr(predictor.trust, "certificate", None), "certified", False) else {}
        )
    else:
        types = dict.fromkeys(("prediction", "lower", "upper"), "double")
    outputs = [ColSpec(kind, name) for name, kind in (types | {"reason": "string"}).items()]
    params = [ParamSpec("coverage", "double", predictor.coverage), ParamSpec("details", "boolean", False)]
    return ModelSignature(Schema(inputs), Schema(outputs), ParamSchema(params))


def _write_wheel(folder: Path) -> str:
    """This package's own code, so that a new environment needs no copy of it from an index. Returns its name."""
    package, stem = Path(__file__).parents[1], f"ensemble_automator-{__version__}"
    with zipfile.ZipFile(
        folder / f"{stem}-py3-none-any.whl", "w", zipfile.ZIP_DEFLATED, strict_timestamps=False
    ) as wheel:
        for file in sorted(package.rglob("*.py")):
            wheel.write(file, file.relative_to(package.parent))
        wheel.writestr(
            f"{stem}.dist-info/METADATA", f"Metadata-Version: 2.1\nName: ensemble-automator\nVersion: {__version__}\n"
        )
        wheel.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{stem}.dist-info/RECORD", "".join(f"{name},,\n" for name in wheel.namelist()))
    return f"{stem}-py3-none-any.whl"


def write_model(stored: Path, folder: Path, run_id: str, model_id: str) -> None:
    """Fills `folder` with the MLflow model of the predictor at `stored`."""
    predictor = load_predictor(stored)
    shutil.copytree(stored, folder / "predictor")
    (folder / "wheels").mkdir()
    names = (
        _LIBRARIES
        + ["torch"] * bool(predictor.schema.media)
        + ["transformers"] * bool(getattr(predictor.model, "backbone", None))
    )
    needs = [
        *(f"{name}=={version(name).partition('+')[0]}" for name in names),
        f"wheels/{_write_wheel(folder / 'wheels')}",
    ]
    python = platform.python_version()
    (folder / "requirements.txt").write_text("\n".join(needs) + "\n")
    environments = {
        "python_env.yaml": {"python": python, "build_dependencies": ["pip"], "dependencies": ["-r requirements.txt"]},
        "conda.yaml": {"channels": ["conda-forge"], "dependencies": [f"python={python}", "pip", {"pip": needs}]},
    }
    for name, content in environments.items():
        (folder / name).write_text(yaml.safe_dump(content))
    model = Model(artifact_path="model", run_id=run_id, model_id=model_id, signature=signature(predictor))
    files = {"virtualenv": "python_env.yaml", "conda": "conda.yaml"}
    model.add_flavor("python_function", loader_module=__name__, data="predictor", env=files, python_version=python)
    model.save(str(folder / "MLmodel"))
