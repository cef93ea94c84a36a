"""Trains LSTMs and CNNs."""

from functools import partial

import numpy as np
import torch

from ensemble_automator.models.architectures import Cnn, Lstm, Reader
from ensemble_automator.models.fitting import Allowance, Fold
from ensemble_automator.models.network import Architecture, Network, inputs_for
from ensemble_automator.models.training import Pace, seed_torch, train

BATCH_SIZE = 32
MOST_BATCHES = 40  # between two looks at the validation rows and the clock
MOST_VALIDATION_ROWS = 600


def _trained(
    name: Architecture, module: Reader, sizes: dict[str, int], fold: Fold, allowance: Allowance, patience: int,
    rate: float, decay: float,
) -> Network:  # fmt: skip
    looks_an_epoch = len(fold.train_target) / (BATCH_SIZE * MOST_BATCHES)
    pace = Pace(max(patience, round(looks_an_epoch / 2)), MOST_BATCHES, MOST_VALIDATION_ROWS)
    settings = {"learning_rate": rate, "weight_decay": decay}
    train(module, partial(inputs_for, name), fold, allowance, pace, batch_size=BATCH_SIZE, **settings)
    return Network(name, sizes, {name: own.cpu().numpy() for name, own in module.state_dict().items()})


def _ends(fold: Fold) -> dict[str, int]:
    return {"columns": fold.train.dense.shape[1], "outputs": fold.n_outputs}


def fit_lstm(fold: Fold, allowance: Allowance, *, width: int, dropout: float, learning_rate: float) -> Network:
    assert fold.word_vectors is not None
    seed_torch(fold)
    words, vector = fold.word_vectors.shape
    sizes = {"words": words, "vector": vector, "width": width, **_ends(fold)}
    module = Lstm(**sizes, dropout=dropout)
    module.vectors.weight.data = torch.tensor(fold.word_vectors)
    return _trained("lstm", module, sizes, fold, allowance, 1, learning_rate, 0.0)


def fit_cnn(
    fold: Fold, allowance: Allowance, *, layers: int, width: int, plain: bool, dropout: float, learning_rate: float
) -> Network:
    pixels = fold.train.pixels
    assert pixels is not None
    seed_torch(fold)
    shape = {"channels": pixels.shape[1], "side": pixels.shape[2]}
    sizes = {**shape, "layers": layers, "width": width, "plain": int(plain), **_ends(fold)}
    module, some = Cnn(**sizes, dropout=dropout), pixels[:: len(pixels) // 1_000 + 1]
    module.get_buffer("levels")[:] = torch.tensor([some.mean(), np.maximum(some.std(), 1)])
    return _trained("cnn", module, sizes, fold, allowance, 2 if plain else 3, learning_rate, 0.0 if plain else 0.05)
