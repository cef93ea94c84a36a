"""The one torch training loop: Adam on mini-batches, keeping the weights that did best on the validation rows."""

import copy
import math
from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from ensemble_automator.models.fitting import Allowance

MAX_STEPS = 300
BATCHES_PER_STEP = (8, 100)  # a step is an epoch, within these bounds; validation follows each
PATIENCE = 4  # steps with no gain before the learning rate falls; twice as many before its first fall
RATE_FALLS = 3  # training ends at the last of these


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
    loss_of: Callable[[Tensor, Tensor], Tensor],
    training: tuple[Tensor, Tensor],
    validation: tuple[Tensor, Tensor],
    allowance: Allowance,
    *,
    learning_rate: float,
    weight_decay: float,
    batch_size: int,
    seed: int,
) -> None:
    """Fit `network` in place. Each pair is (inputs, targets), on the network's device."""
    inputs, targets = training
    batches = _batches(len(targets), batch_size, torch.Generator().manual_seed(seed))
    per_step = min(max(math.ceil(len(targets) / batch_size), BATCHES_PER_STEP[0]), BATCHES_PER_STEP[1])
    update = _adamw(list(network.parameters()), weight_decay)
    best_loss, best_weights, stale, falls = math.inf, copy.deepcopy(network.state_dict()), 0, 0
    for step in range(1, MAX_STEPS + 1):
        network.train()
        for _ in range(per_step):
            batch = next(batches).to(inputs.device)
            update(loss_of(network(inputs[batch]), targets[batch]), learning_rate * 0.3**falls)
        network.eval()
        with torch.no_grad():
            loss = loss_of(network(validation[0]), validation[1]).item()
        stale = 0 if loss < best_loss * (1 - 1e-3) else stale + 1
        if loss < best_loss:
            best_loss, best_weights = loss, copy.deepcopy(network.state_dict())
        if stale >= (2 * PATIENCE if falls == 0 else PATIENCE):
            stale, falls = 0, falls + 1
        if falls >= RATE_FALLS or allowance.spent(step):
            break
    network.load_state_dict(best_weights)
