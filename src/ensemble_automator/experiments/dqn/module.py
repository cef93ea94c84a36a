"""The Q-network, as an RLlib module. This is its one definition: acting, learning and export all go through it."""

import copy
import itertools
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.apis import QNetAPI, TargetNetworkAPI
from ray.rllib.core.rl_module.torch import TorchRLModule
from torch import Tensor, nn

from ensemble_automator.models.dense import Dense

QF_PREDS = "qf_preds"


class Dueling(nn.Module):
    """ReLU layers, then a state's value plus each action's advantage over the mean."""

    combine: Tensor

    def __init__(self, sizes: list[int], actions: int, generator: torch.Generator) -> None:
        super().__init__()
        # A plain list as well, since going through nn.Linear or a ParameterList costs as much as the products do.
        self.layers: list[tuple[Tensor, Tensor]] = []
        for depth, (inputs, outputs) in enumerate(itertools.pairwise([*sizes, 1 + actions])):
            weight, bias = (
                nn.Parameter(torch.empty(shape).uniform_(-(inputs**-0.5), inputs**-0.5, generator=generator))
                for shape in ((inputs, outputs), (outputs,))
            )
            self.register_parameter(f"weight_{depth}", weight)
            self.register_parameter(f"bias_{depth}", bias)
            self.layers.append((weight, bias))
        self.register_buffer("combine", torch.cat([torch.ones(1, actions), torch.eye(actions) - 1 / actions]))

    def forward(self, hidden: Tensor) -> Tensor:
        for depth, (weight, bias) in enumerate(self.layers):
            hidden = torch.addmm(bias, hidden.relu_() if depth else hidden, weight)
        return hidden.mm(self.combine)


class QModule(TorchRLModule, QNetAPI, TargetNetworkAPI):
    """Its networks read standardised observations, and give Q-values in `reward_unit`s. The scales come from data.

    `net` is trained, and explores. `average` is a moving average of its weights, with less of the optimiser's noise:
    it gives the module's Q-values and its greedy actions.
    """

    def setup(self) -> None:
        observations, actions = self.observation_space, self.action_space
        flat = isinstance(observations, Box) and len(observations.shape) == 1
        if not (flat and isinstance(actions, Discrete) and actions.start == 0):
            raise ValueError(
                "ArrayDQN needs Discrete actions from 0, and flat observations: see gymnasium's FlattenObservation."
            )
        width, generator = observations.shape[0], torch.Generator().manual_seed(self.model_config["seed"])
        self.net = Dueling([width, *self.model_config["hiddens"]], int(actions.n), generator)
        self.average = copy.deepcopy(self.net).requires_grad_(False)
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("spread", torch.ones(width))
        self.register_buffer("reward_unit", torch.ones(()))

    def set_scales(self, centre: np.ndarray, spread: np.ndarray, reward_unit: float) -> None:
        for buffer, value in ((self.centre, centre), (self.spread, spread), (self.reward_unit, reward_unit)):
            buffer.copy_(torch.as_tensor(value))

    def standardise(self, observations: Tensor) -> Tensor:
        return (observations.float() - self.centre) / self.spread

    def compute_q_values(self, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        return {QF_PREDS: self.average(self.standardise(batch[Columns.OBS])) * self.reward_unit}

    def _forward(self, batch: dict[str, Tensor], **options: Any) -> dict[str, Tensor]:
        return {Columns.ACTIONS: self.compute_q_values(batch)[QF_PREDS].argmax(dim=1)}

    def _forward_exploration(self, batch: dict[str, Tensor], **options: Any) -> dict[str, Tensor]:
        """The runner adds the random actions."""
        return {Columns.ACTIONS: self.net.forward(self.standardise(batch[Columns.OBS])).argmax(dim=1)}

    def make_target_networks(self) -> None:
        self.target = copy.deepcopy(self.net).requires_grad_(False)

    def get_target_network_pairs(self) -> list[tuple[nn.Module, nn.Module]]:
        return [(self.net, self.target)]

    def forward_target(self, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        return {QF_PREDS: self.target(self.standardise(batch[Columns.OBS])) * self.reward_unit}

    def export(self) -> Dense:
        """Plain layers from raw observations to Q-values, with the scales and the dueling sum folded in."""

        def array(tensor: Tensor) -> np.ndarray:
            return tensor.detach().cpu().double().numpy()

        weights, biases = ([array(layer[at]) for layer in self.average.layers] for at in (0, 1))
        weights[0] /= array(self.spread)[:, None]
        biases[0] -= array(self.centre) @ weights[0]
        combine = array(self.net.combine) * array(self.reward_unit)
        weights[-1], biases[-1] = weights[-1] @ combine, biases[-1] @ combine
        return Dense([weight.T for weight in weights], biases)
