"""Runs a whole round of minibatches in one call."""

from typing import Any

import numpy as np
import torch
from ray.rllib.algorithms.dqn.torch.dqn_torch_learner import DQNTorchLearner
from ray.rllib.core import DEFAULT_MODULE_ID

CHUNK = 512  # rows at a time, so that a layer's output stays in the cache


class ArrayLearner(DQNTorchLearner):
    """It holds Adam's moments itself. A torch optimiser takes seconds to load, and its bookkeeping slows updates."""

    def configure_optimizers_for_module(self, module_id: str, config: Any = None) -> None:
        self._parameters = list(self.module[module_id].net.parameters())
        self._means, self._squares = ([torch.zeros_like(tensor) for tensor in self._parameters] for _ in range(2))
        self._count = self._parameters[0].new_zeros(())

    def _get_optimizer_state(self) -> dict[str, Any]:
        return {"adam": [tensor.cpu().numpy().copy() for tensor in (self._count, *self._means, *self._squares)]}

    def _set_optimizer_state(self, state: dict[str, Any]) -> None:
        for tensor, values in zip((self._count, *self._means, *self._squares), state["adam"], strict=True):
            tensor.copy_(torch.tensor(values))

    def update(self, *, training_data: Any, lr: float, **options: Any) -> dict[str, np.ndarray]:
        """Returns each transition's TD error, in reward units. The target and the average then move once."""
        module, (transitions, weights) = self.module[DEFAULT_MODULE_ID], training_data.batch
        with torch.no_grad():
            seen, actions, returns, reached, discounts = (torch.as_tensor(v, device=self._device) for v in transitions)
            states, reached = module.standardise(seen), module.standardise(reached)
            # Double Q: the network being trained picks the next action, and the target network values it.
            parts = reached.split(CHUNK)
            later = torch.cat([module.target(part).gather(1, module.net(part).max(1, True).indices) for part in parts])
            targets = (returns / module.reward_unit + discounts * later[:, 0]).float()
        errors = self._descend(module.net, states, actions[:, None], targets[:, None], weights, lr)
        with torch.no_grad():
            for follower, share in ((module.target, self.config.tau), (module.average, self.config.averaging)):
                torch._foreach_lerp_(list(follower.parameters()), self._parameters, share)
        return {"td_errors": errors.cpu().numpy()[:, 0]}

    def _descend(
        self, net: Any, states: torch.Tensor, actions: torch.Tensor, targets: torch.Tensor, weights: Any, lr: float
    ) -> torch.Tensor:
        """Adam on the weighted mean Huber loss of each minibatch in turn."""
        size, parameters = self.config.train_batch_size_per_learner, self._parameters
        state: tuple[Any, ...] = self._means, self._squares, [], [self._count] * len(parameters)
        adam = {"lr": lr, "beta1": 0.9, "beta2": 0.999, "eps": self.config.adam_epsilon, "weight_decay": 0.0}
        shares = states.new_zeros(len(states), net.combine.shape[1])
        shares.scatter_(1, actions, torch.as_tensor(weights[:, None] / size).to(shares))
        errors, minibatches = [], (whole.split(size) for whole in (states, actions, targets, shares))
        for rows, action, target, share in zip(*minibatches, strict=True):
            values = net.forward(rows)
            errors.append(error := values.detach().gather(1, action).sub_(target))
            # The clipped error is the Huber loss's gradient, so autograd starts from the Q-values.
            gradients = torch.autograd.grad(values, parameters, share * error.clamp(-1, 1))
            self._count += 1
            torch._fused_adam_(parameters, gradients, *state, amsgrad=False, maximize=False, **adam)
        return torch.cat(errors)
