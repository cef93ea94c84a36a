"""What a run on an environment found about one agent, beyond what a table's run finds."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ensemble_automator.conformal.metrics import accuracy_by_rows_kept, of_truth
from ensemble_automator.experiments.agents.progress import Training


@dataclass(frozen=True)
class Outcome:
    name: str  # of its folder
    share: float  # of the expert's training, as asked
    steps: int
    training: Training
    own_expert: str | None  # its description
    expert_returns: np.ndarray
    guard: pd.DataFrame
    losses: dict[str, float]

    def guarded(self, rule: str) -> pd.Series:
        """The rule's middle row."""
        rows = self.guard[self.guard["rule"] == rule]
        return rows.iloc[len(rows) // 2]

    @property
    def metrics(self) -> dict[str, float]:
        trained = {"expert_converged": self.training.converged, "expert_steps": self.training.best.expert.steps}
        guarded = self.guarded("confidence")
        metrics = {
            "expert_return": self.expert_returns.mean(),
            "expert_return_error": self.expert_returns.std(ddof=1) / np.sqrt(len(self.expert_returns)),
            **({} if self.own_expert else trained),
            "agent_steps": self.steps,
            "agent_return": self.guarded("agent")["return"],
            **self.losses,
            "guarded_return": guarded["return"],
            "guarded_handed_over": guarded["handed_over"],
            "guarded_return_at_random": self.guarded("random")["return"],
        }
        return {name: float(value) for name, value in metrics.items()}


def lost_by_q_values(q_values: np.ndarray, expert: np.ndarray, agent: np.ndarray, rank: np.ndarray) -> dict[str, float]:
    """By the expert's Q-values (n, k), from the actions that each takes and the agent's ranking of the states."""
    lost = np.maximum(of_truth(q_values, expert) - of_truth(q_values, agent), 0)
    return {
        "value_lost": lost.sum() / max((expert != agent).sum(), 1),
        "value_lost_per_state": lost.mean(),
        "value_lost_per_state_confident_half": accuracy_by_rows_kept(lost, rank)[(len(lost) - 1) // 2],
    }


def lost_by_returns(guard: pd.DataFrame) -> dict[str, float]:
    """For an expert with no Q-values: the gap in return, shared among the disagreements in the agent's own episodes."""
    agent, expert = guard.iloc[0], guard.iloc[-1]
    return {
        "value_lost": (expert["return"] - agent["return"]) / agent["disagreements"] if agent["disagreements"] else 0
    }
