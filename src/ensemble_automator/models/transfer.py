"""Builds and runs a Hugging Face image model."""

import inspect
import json
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch

from ensemble_automator.errors import InputError
from ensemble_automator.models.architectures import one_thread
from ensemble_automator.models.hub import require_extra

DEPTHS = (1 / 2, 2 / 3, 5 / 6, 1)  # the middle layers hold textures, which tell more than objects outside photographs


def built(name: str, config_json: str, weights: dict[str, np.ndarray]) -> Any:
    """From transformers' own code only. A model's repository runs none."""
    require_extra(f"The backbone {name}")
    from transformers import MODEL_MAPPING, AutoConfig
    from transformers.utils import logging

    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        config = AutoConfig.for_model(**json.loads(config_json))
        state = {key: torch.tensor(own) for key, own in weights.items()}
        module, loaded = MODEL_MAPPING[type(config)].from_pretrained(
            None, config=config, state_dict=state, dtype=torch.float32, output_loading_info=True
        )
    except (ImportError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"transformers cannot build {name}: {' '.join(str(error).split())[:200]}") from None
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()
    module = getattr(module, "vision_model", module)
    if "pixel_values" not in inspect.signature(module.forward).parameters:
        raise InputError(f"{name} is no model of images, so it cannot be the backbone.")
    if missing := sorted(key for key in loaded["missing_keys"] if "pooler" not in key and "num_batches" not in key):
        raise InputError(f"The weights of {name} lack {missing[0]}, so they do not fit its config.json.")
    return module.eval()


def summarised(module: Any, pixels: np.ndarray) -> np.ndarray:
    """(n, d). On the CPU each image goes alone through one thread, so its numbers do not depend on the others."""
    resizes = "interpolate_pos_encoding" in inspect.signature(module.forward).parameters

    @torch.inference_mode()
    def run(batch: torch.Tensor) -> np.ndarray:
        options = {"interpolate_pos_encoding": True} if resizes else {}
        layers = module(pixel_values=batch, output_hidden_states=True, **options).hidden_states
        chosen = [layers[at] for at in sorted({round(depth * (len(layers) - 1)) for depth in DEPTHS})]
        places = [layer.flatten(2).transpose(1, 2) if layer.ndim == 4 else layer for layer in chosen]
        return torch.cat([part for own in places for part in torch.std_mean(own, 1, correction=0)], 1).cpu().numpy()

    if torch.cuda.is_available():
        module.cuda()
        return run(torch.from_numpy(pixels).cuda())
    with one_thread() as threads, ThreadPoolExecutor(threads) as pool:
        return np.concatenate(list(pool.map(run, torch.from_numpy(pixels).split(1))))
