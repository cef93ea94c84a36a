"""Multilayer perceptrons, trained in torch."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from ensemble_automator.models.dense import Dense
from ensemble_automator.models.encoding import Encoded
from ensemble_automator.models.fitting import Allowance, Fold
from ensemble_automator.models.training import train

MAX_VALIDATION_ROWS = 10_000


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
    torch.set_num_threads(1)
    torch.manual_seed(fold.seed)
    device = torch.device("cuda" if fold.gpu and torch.cuda.is_available() else "cpu")
    sizes = [fold.train.dense.shape[1], *[width] * (layers - 1), fold.n_outputs]
    affine = [nn.Linear(inputs, outputs) for inputs, outputs in pairwise(sizes)]
    hidden = [module for layer in affine[:-1] for module in (layer, nn.ReLU(), nn.Dropout(dropout))]
    network = nn.Sequential(*hidden, affine[-1]).to(device)

    def tensors(rows: Encoded, target: np.ndarray, stride: int = 1) -> tuple[Tensor, Tensor]:
        target = target[:, None].astype(np.float32) if fold.n_outputs == 1 else target.astype(np.int64)
        return torch.tensor(rows.dense[::stride], device=device), torch.tensor(target[::stride], device=device)

    train(
        network,
        nn.functional.mse_loss if fold.n_outputs == 1 else nn.functional.cross_entropy,
        tensors(fold.train, fold.train_target),
        tensors(fold.valid, fold.valid_target, len(fold.valid_target) // MAX_VALIDATION_ROWS + 1),
        allowance,
        learning_rate=learning_rate,
        weight_decay=weight_decay,
        batch_size=batch_size,
        seed=fold.seed,
    )
    return Dense(
        [layer.weight.detach().cpu().numpy() for layer in affine],
        [layer.bias.detach().cpu().numpy() for layer in affine],
    )
