"""Double DQN with prioritised replay, as an RLlib algorithm that moves arrays where the stock one moves episodes."""

from ensemble_automator.experiments.dqn.algorithm import ArrayDQN, ArrayDQNConfig

__all__ = ["ArrayDQN", "ArrayDQNConfig"]
