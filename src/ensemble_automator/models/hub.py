"""Pretrained weights, from a folder, from Hugging Face's cache, or else downloaded. Only safetensors are read."""

import json
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from ensemble_automator.errors import InputError
from ensemble_automator.models.backbone import Backbone

BACKBONE = "facebook/dinov2-small"
EMBEDDINGS = "sentence-transformers/all-MiniLM-L6-v2"
_WEIGHTS = "model.safetensors"
_IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}


def has_extra() -> bool:
    return find_spec("transformers") is not None


def require_extra(subject: str) -> None:
    if not has_extra():
        raise InputError(
            f"{subject} needs the `pretrained` extra. In the project's folder: pip install '.[pretrained]'"
        )


def _file(model: str, name: str) -> Path:
    if (folder := Path(model)).is_dir():
        if not (folder / name).is_file():
            raise InputError(f"The model folder {folder} has no {name}.")
        return folder / name
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(model, name)
        return Path(cached if isinstance(cached, str) else hf_hub_download(model, name))
    except Exception as error:  # the client lets its HTTP library's own errors through
        raise InputError(
            f"{model} is not a folder, and its {name} is not in Hugging Face's cache and could not be downloaded "
            f"({type(error).__name__}). Check the name and the network."
        ) from None


def _json(model: str, name: str) -> Any:
    try:
        return json.loads(_file(model, name).read_bytes())
    except json.JSONDecodeError as error:
        raise InputError(f"The {name} of {model} is not valid JSON: {error}") from None


def _weights(model: str) -> dict[str, np.ndarray]:
    try:
        with safe_open(_file(model, _WEIGHTS), "pt") as file:  # numpy has no bfloat16
            tensors = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise InputError(f"The {_WEIGHTS} of {model} is damaged: {error}") from None
    return {key: (own.float() if own.is_floating_point() else own).numpy() for key, own in tensors.items()}


def load_backbone(model: str) -> Backbone:
    require_extra("--backbone")
    config, weights = _json(model, "config.json"), _weights(model)
    is_bare = Path(model).is_dir() and not Path(model, "preprocessor_config.json").exists()
    processor = _IMAGENET | ({} if is_bare else _json(model, "preprocessor_config.json"))
    size = processor.get("crop_size") or processor.get("size") or config.get("image_size", 224)
    side = min(filter(None, size.values())) if isinstance(size, dict) else int(np.min(size))
    mean, spread = (np.resize(processor[name], 3).tolist() for name in _IMAGENET)
    return Backbone(
        Path(model).name if Path(model).is_dir() else model, json.dumps(config), weights, mean, spread, side
    )


class Embeddings:
    """A text model's table of vectors for pieces of words."""

    def __init__(self, model: str) -> None:
        require_extra("--embeddings")
        from tokenizers import Tokenizer

        file = _file(model, "tokenizer.json")
        try:
            self._tokenizer = Tokenizer.from_file(str(file))
        except Exception as error:  # it raises nothing narrower
            raise InputError(f"The tokenizer.json of {model} cannot be read: {error}") from None
        self._tokenizer.no_padding()
        pieces = self._tokenizer.get_vocab_size(with_added_tokens=False)
        tables = [own for own in _weights(model).values() if own.ndim == 2 and len(own) >= pieces]
        if not tables:
            raise InputError(f"{model} has no table of word vectors, so it cannot give --embeddings.")
        self._table = min(tables, key=len)

    def of(self, words: list[str]) -> np.ndarray:
        """(words, d): the mean over each word's pieces, or NaN for a word that the model cannot spell."""
        special = {at for at, token in self._tokenizer.get_added_tokens_decoder().items() if token.special}
        vectors = np.full((len(words), self._table.shape[1]), np.nan, np.float32)
        for vector, spelt in zip(vectors, self._tokenizer.encode_batch(words, add_special_tokens=False), strict=True):
            if spelt.ids and special.isdisjoint(spelt.ids):
                vector[:] = self._table[spelt.ids].mean(axis=0)
        return vectors
