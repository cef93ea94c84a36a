"""Multilayer perceptrons, trained in torch."""

from itertools import pairwise

from torch import nn

from ensemble_automator.models.dense import Dense
from ensemble_automator.models.fitting import Allowance, Fold
from ensemble_automator.models.training import Pace, seed_torch, train

PACE = Pace(patience=4, batches=100, validation_rows=10_000)


def fit_mlp(
    fold: Fold,
    allowance: Allowance,
    *,
    layers: int,
    width: int,
    dropout: float,
    learning_rate: float,
    weight_decay: float,
    batch_size: int,
) -> Dense:
    """`layers` counts the affine layers, so the classic three-layer network has two hidden ones."""
    seed_torch(fold)
    sizes = [fold.train.dense.shape[1], *[width] * (layers - 1), fold.n_outputs]
    affine = [nn.Linear(inputs, outputs) for inputs, outputs in pairwise(sizes)]
    hidden = [module for layer in affine[:-1] for module in (layer, nn.ReLU(), nn.Dropout(dropout))]
    network, settings = (
        nn.Sequential(*hidden, affine[-1]),
        {"learning_rate": learning_rate, "weight_decay": weight_decay},
    )
    train(network, lambda rows: [rows.dense], fold, allowance, PACE, batch_size=batch_size, **settings)
    return Dense(
        [layer.weight.detach().cpu().numpy() for layer in affine],
        [layer.bias.detach().cpu().numpy() for layer in affine],
    )
