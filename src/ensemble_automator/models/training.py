"""The one torch training loop: Adam on mini-batches, keeping the weights that did best on the validation rows."""

import copy
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from ensemble_automator.models.encoding import Encoded
from ensemble_automator.models.fitting import Allowance, Fold

MAX_STEPS = 300
FEWEST_BATCHES = 8
RATE_FALLS = 3  # training ends at the last of these


class Pace(NamedTuple):
    """A step is an epoch, of at most `batches`. Validation follows each."""

    patience: int  # steps with no gain before the learning rate falls; twice as many before its first fall
    batches: int
    validation_rows: int


def seed_torch(fold: Fold) -> None:
    """Call before a network is built."""
    torch.set_num_threads(1)
    torch.manual_seed(fold.seed)


def device_for(fold: Fold) -> torch.device:
    return torch.device("cuda" if fold.gpu and torch.cuda.is_available() else "cpu")


def _batches(rows: int, size: int, generator: torch.Generator) -> Iterator[Tensor]:
    while True:
        yield from torch.randperm(rows, generator=generator).tensor_split(math.ceil(rows / size))


def _adamw(parameters: list[nn.Parameter], weight_decay: float) -> Callable[[Tensor, float], None]:
    """torch's functional AdamW: the optimiser classes import the compiler, which costs each worker over a second."""
    weights: list[Tensor] = list(parameters)
    first, second = ([torch.zeros_like(weight) for weight in weights] for _ in range(2))
    counts = [torch.zeros((), device=weight.device) for weight in weights]

    def update(loss: Tensor, rate: float) -> None:
        gradients = list(torch.autograd.grad(loss, weights))
        with torch.no_grad():
            adamw(
                weights, gradients, first, second, [], counts, fused=True, amsgrad=False, maximize=False,
                beta1=0.9, beta2=0.99, eps=1e-8, lr=rate, weight_decay=weight_decay,
            )  # fmt: skip

    return update


def train(
    network: nn.Module,
    inputs_of: Callable[[Encoded], list[np.ndarray]],
    fold: Fold,
    allowance: Allowance,
    pace: Pace,
    *,
    learning_rate: float,
    weight_decay: float,
    batch_size: int,
) -> None:
    """Fit `network` in place, on CUDA if the fold has a GPU."""
    network.to(device := device_for(fold))
    criterion = nn.functional.mse_loss if fold.n_outputs == 1 else nn.functional.cross_entropy

    def tensors(rows: Encoded, target: np.ndarray, stride: int = 1) -> list[Tensor]:
        target = target[:, None].astype(np.float32) if fold.n_outputs == 1 else target.astype(np.int64)
        return [torch.tensor(own[::stride], device=device) for own in (*inputs_of(rows), target)]

    def loss_of(parts: list[Tensor]) -> Tensor:
        return criterion(network(*parts[:-1]), parts[-1])

    training, rows = tensors(fold.train, fold.train_target), len(fold.train_target)
    validation = tensors(fold.valid, fold.valid_target, len(fold.valid_target) // pace.validation_rows + 1)
    batches = _batches(rows, batch_size, torch.Generator().manual_seed(fold.seed))
    per_step = min(max(math.ceil(rows / batch_size), FEWEST_BATCHES), pace.batches)
    update = _adamw(list(network.parameters()), weight_decay)
    best_loss, best_weights, stale, falls = math.inf, copy.deepcopy(network.state_dict()), 0, 0
    for step in range(1, MAX_STEPS + 1):
        network.train()
        for _ in range(per_step):
            batch = next(batches).to(device)
            update(loss_of([own[batch] for own in training]), learning_rate * 0.3**falls)
        network.eval()
        with torch.no_grad():
            loss = loss_of(validation).item()
        stale = 0 if loss < best_loss * (1 - 1e-3) else stale + 1
        if loss < best_loss:
            best_loss, best_weights = loss, copy.deepcopy(network.state_dict())
        if stale >= pace.patience * (2 if falls == 0 else 1):
            stale, falls = 0, falls + 1
        if falls >= RATE_FALLS or allowance.spent(step):
            break
    network.load_state_dict(best_weights)
