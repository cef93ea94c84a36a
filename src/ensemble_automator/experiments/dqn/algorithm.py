"""The algorithm and its settings: rounds of collect, sample, update and reprioritise."""

import secrets
import tempfile
from functools import partial
from typing import Any

import numpy as np
from ray.rllib.algorithms.dqn import DQN, DQNConfig
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.learner.training_data import TrainingData
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.utils.metrics import ENV_RUNNER_RESULTS, EPISODE_RETURN_MEAN, NUM_ENV_STEPS_SAMPLED_LIFETIME

from ensemble_automator.errors import InputError
from ensemble_automator.experiments.dqn.learner import ArrayLearner
from ensemble_automator.experiments.dqn.module import QModule
from ensemble_automator.experiments.dqn.replay import ArrayReplay
from ensemble_automator.experiments.dqn.runner import ArrayRunner
from ensemble_automator.experiments.dqn.scaling import scales

_PROGRESS = "array_dqn"
# Stock options that the update has no code for, with the only values that it honours.
_FIXED = {
    "double_q": True, "dueling": True, "noisy": False, "num_atoms": 1, "td_error_loss_fn": "huber", "grad_clip": None,
    "num_learners": 0, "num_gpus_per_env_runner": 0,
}  # fmt: skip


class ArrayDQNConfig(DQNConfig):
    """DQNConfig, with other defaults. `lr` and `epsilon` are numbers, or [step, value] pairs joined by lines.

    `training_intensity` is the number of samples trained on for each step taken. After each round, the target network
    moves `tau` of the way to the trained one, and the average `averaging`. `private_seed` fixes every random choice,
    as `seed` does, but leaves the process's global generators alone.
    """

    def __init__(self, algo_class: Any = None) -> None:
        super().__init__(algo_class or ArrayDQN)
        self.env_runner_cls, self.num_envs_per_env_runner, self.rollout_fragment_length = ArrayRunner, 16, 16
        self.hiddens, self.gamma, self.n_step, self.tau, self.grad_clip = [64, 64], 0.997, 7, 0.8, None
        self.lr, self.epsilon = [[0, 6e-3], [100_000, 1.2e-3]], [[0, 1.0], [4_000, 0.03]]
        self._train_batch_size_per_learner, self.training_intensity = 128, 8
        self.replay_buffer_config: dict[str, Any] = {"type": ArrayReplay, "capacity": 30_000, "alpha": 0.5, "beta": 0.4}
        self.min_sample_timesteps_per_iteration, self.log_sys_usage = 2_048, False
        self.averaging = 0.07
        self.private_seed: int | None = None

    @property
    def stream(self) -> int:
        return next((seed for seed in (self.private_seed, self.seed) if seed is not None), secrets.randbits(31))

    @property
    def described(self) -> dict[str, Any]:
        """The settings that shape learning."""
        names = "hiddens gamma n_step tau averaging lr epsilon train_batch_size_per_learner training_intensity"
        replay = {name: value for name, value in self.replay_buffer_config.items() if name != "type"}
        return {name: getattr(self, name) for name in names.split()} | replay

    def validate(self) -> None:
        super().validate()
        for name, value in _FIXED.items():
            if getattr(self, name) != value:
                raise ValueError(f"ArrayDQN needs {name}={value!r}. For other values, use RLlib's own DQN.")

    def get_default_learner_class(self) -> type:
        return ArrayLearner

    def get_default_rl_module_spec(self) -> RLModuleSpec:
        return RLModuleSpec(module_class=QModule, model_config=self.model_config)

    @property
    def _model_config_auto_includes(self) -> dict[str, Any]:
        return {"hiddens": self.hiddens, "seed": self.stream}


def _scheduled(schedule: Any, step: int) -> float:
    return float(np.interp(step, *np.transpose(schedule)) if np.ndim(schedule) else schedule)


def _collect(epsilon: float, runner: ArrayRunner) -> Any:
    """RLlib ends a remote runner that raises, and the message goes with it. So a user's fault is returned."""
    try:
        return runner.collect(epsilon)
    except InputError as error:
        return error


class ArrayDQN(DQN):
    """For flat Box observations and Discrete actions. Learning starts once some reward has been seen."""

    @classmethod
    def get_default_config(cls) -> ArrayDQNConfig:
        return ArrayDQNConfig()

    def _setup_logdir(self) -> None:
        """Outside Tune, nothing is logged there, and Ray would leave an empty folder in ~/ray_results."""
        if self._storage:
            super()._setup_logdir()
        else:
            self._logdir = tempfile.gettempdir()

    def _create_local_replay_buffer_if_necessary(self, config: ArrayDQNConfig) -> ArrayReplay:
        settings = config.replay_buffer_config
        return ArrayReplay(settings["capacity"], settings["alpha"], settings["beta"], config.stream)

    def setup(self, config: ArrayDQNConfig) -> None:
        self.steps = self.updates = 0
        self._learning_from: int | None = None  # the step
        self.returns: list[float] = []  # of the training episodes of the last iteration
        super().setup(config)

    @property
    def module(self) -> QModule:
        """The one being trained."""
        return self.learner_group._learner.module[DEFAULT_MODULE_ID]

    def training_step(self) -> None:
        before, self.returns = self.steps, []
        while self.steps - before < max(self.config.min_sample_timesteps_per_iteration, 1) and self._round():
            pass
        counted = ENV_RUNNER_RESULTS, NUM_ENV_STEPS_SAMPLED_LIFETIME
        self.metrics.log_value(counted, self.steps - before, reduce="lifetime_sum")
        for episode in self.returns[-(window := self.config.metrics_num_episodes_for_smoothing) :]:
            self.metrics.log_value((ENV_RUNNER_RESULTS, EPISODE_RETURN_MEAN), episode, reduce="mean", window=window)

    def _round(self) -> bool:
        """False if no runner answered. RLlib then restores them."""
        config, replay, runners = self.config, self.local_replay_buffer, self.env_runner_group
        learnt = 0 if self._learning_from is None else self.steps - self._learning_from
        epsilon = _scheduled(config.epsilon, learnt)
        collected = runners.foreach_env_runner(partial(_collect, epsilon), local_env_runner=not config.num_env_runners)
        for fragment in collected:
            if isinstance(fragment, InputError):
                raise fragment
            transitions, returns = fragment
            replay.add(transitions)
            self.returns += returns
        taken = len(collected) * config.num_envs_per_env_runner * config.get_rollout_fragment_length()
        self.steps += taken
        if self._learning_from is None:
            if len(replay) < max(config.num_steps_sampled_before_learning_starts, 1) or not replay.held.returns.any():
                return bool(collected)
            self._learning_from = self.steps
            self.module.set_scales(*scales(replay.held, self.module.observation_space))
        if collected:
            self._learn(max(round(taken * config.training_intensity / config.train_batch_size_per_learner), 1), learnt)
        return bool(collected)

    def _learn(self, updates: int, learnt: int) -> None:
        replay = self.local_replay_buffer
        *batch, places = replay.sample(updates * self.config.train_batch_size_per_learner)
        lr = _scheduled(self.config.lr, learnt)
        (result,) = self.learner_group.update(training_data=TrainingData(batch=batch), lr=lr)
        replay.update_priorities(result["td_errors"], places)
        self.updates += updates
        self.env_runner_group.sync_weights(from_worker_or_learner_group=self.learner_group, inference_only=True)

    def get_state(self, *arguments: Any, **options: Any) -> dict[str, Any]:
        replay = self.local_replay_buffer.get_state() if self.config.store_buffer_in_checkpoints else None
        progress = self.steps, self.updates, self._learning_from, replay
        return super().get_state(*arguments, **options) | {_PROGRESS: progress}

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        if _PROGRESS in state:
            self.steps, self.updates, self._learning_from, replay = state[_PROGRESS]
            if replay:
                self.local_replay_buffer.set_state(replay)
