"""How many episodes follow training, and how long that will take."""

from dataclasses import dataclass

import numpy as np

from ensemble_automator.experiments.agents.episodes import SIDE_BY_SIDE
from ensemble_automator.experiments.agents.guarding import SHARES
from ensemble_automator.experiments.agents.plan import AgentPlan, episodes_needed

EPISODES = (250, 5_000)  # that the expert plays: enough for ROWS states, within these bounds
ROWS = 50_000
GUARD_EPISODES = (32, 1_000)
GUARD_STEPS = 4_000
FEWEST_GUARD_EPISODES = 8
PER_STATE, PER_BATCH = 1.5e-5, 1.5e-4  # seconds, of choosing actions


@dataclass(frozen=True)
class Budget:
    episodes: int
    guard_episodes: int
    seconds: float


def budget(plan: AgentPlan, length: float, workers: int, allowed: float = np.inf) -> Budget:
    """For episodes of this `length`. Counts that the user did not set shrink, within reason, to the seconds allowed."""
    config, agents, needed = plan.config, len(plan.config.stages), episodes_needed(plan.config.coverage)
    fixed = 3 + agents * (2.5 + 3 * config.equation_effort / min(workers, 4))
    batch = plan.expert.policy.side_by_side if plan.expert else SIDE_BY_SIDE
    each = length * (plan.environment.step_seconds + PER_STATE + PER_BATCH / batch) / workers

    def shrunk(share: float) -> Budget:
        episodes = config.episodes or max(round(share * np.clip(ROWS / length, *EPISODES)), 2 * needed)
        usual = np.clip(GUARD_STEPS / length, *GUARD_EPISODES)
        guarded = config.guard_episodes or max(round(share * usual), FEWEST_GUARD_EPISODES)
        return Budget(episodes, guarded, fixed + each * (episodes + guarded * (1 + agents * (1 + 2 * len(SHARES)))))

    full = shrunk(1)
    return full if full.seconds <= allowed else shrunk((allowed - fixed) / (full.seconds - fixed))
