"""Steps a runner's environments side by side, and returns arrays."""

from typing import Any

import numpy as np
import torch
from ray.rllib.core.columns import Columns
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner

from ensemble_automator.errors import InputError
from ensemble_automator.experiments.dqn.replay import Steps, Transitions, n_step_transitions


class ArrayRunner(SingleAgentEnvRunner):
    """The inherited `sample` still serves RLlib's own evaluation."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._rng = np.random.default_rng([self.config.stream, self.worker_index or 0])
        self._observations: np.ndarray | None = None
        self._open: Steps | None = None  # the last steps, whose n-step returns are not yet known
        self._totals = [0.0] * self.num_envs

    def collect(self, epsilon: float) -> tuple[Transitions, list[float]]:
        """A fragment's transitions, and the returns of the episodes that ended in it."""
        steps, returns = self._step(self.config.get_rollout_fragment_length(), epsilon)
        if self._open:
            steps = Steps(*map(np.concatenate, zip(self._open, steps, strict=True)))
        n = self.config.n_step
        self._open = Steps(*(values[max(len(values) - n + 1, 0) :] for values in steps))
        return n_step_transitions(steps, n, self.config.gamma), returns

    def _step(self, length: int, epsilon: float) -> tuple[Steps, list[float]]:
        # Each keeps its own wrappers. Only the vector around them is bypassed, which spends a step on each reset.
        environments, totals = self.env.unwrapped.envs, self._totals
        if self._observations is None:
            first = [environment.reset(seed=int(self._rng.integers(2**31)))[0] for environment in environments]
            self._observations = np.array(first, dtype=np.float32)
        now, shape = self._observations, (length, len(environments))
        before, after = np.empty((2, length, *now.shape), dtype=np.float32)
        actions, greedy = self._rng.integers(self.module.action_space.n, size=shape), self._rng.random(shape) >= epsilon
        outcomes, returns, batch = [], [], {Columns.OBS: torch.from_numpy(now)}
        explore = self.module._forward_exploration
        with torch.inference_mode():
            for time in range(length):
                before[time] = now
                np.copyto(actions[time], explore(batch)[Columns.ACTIONS].numpy(), where=greedy[time])
                for at, (environment, action) in enumerate(zip(environments, actions[time].tolist(), strict=True)):
                    observation, reward, terminated, truncated, _ = environment.step(action)
                    now[at] = after[time, at] = observation
                    outcomes.append((reward, terminated, truncated))
                    totals[at] += reward
                    if terminated or truncated:
                        returns.append(float(totals[at]))
                        now[at], totals[at] = environment.reset()[0], 0.0
        rewards, terminations, truncations = np.array(outcomes, dtype=np.float64).T.reshape(3, *shape)
        if not all(np.isfinite(values).all() for values in (before, after, rewards)):
            raise InputError("The environment gave an observation or a reward that is NaN or infinite.")
        return Steps(before, actions, rewards, after, terminations > 0, truncations > 0), returns
