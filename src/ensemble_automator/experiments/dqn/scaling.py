"""Scales for observations and rewards, from the random steps that precede learning."""

import numpy as np
from gymnasium.spaces import Box

from ensemble_automator.experiments.dqn.replay import Transitions

RETURN_SIZE = 2.5  # the root mean square of an n-step return, in reward units
VALUE_SIZE = 25  # the most that a state's value may be, in reward units
FAR, WIDE = 4, 100  # standard deviations


def scales(seen: Transitions, space: Box) -> tuple[np.ndarray, np.ndarray, float]:
    """Each input's centre and spread, and the reward unit."""
    observations, low, high = (values.astype(np.float64) for values in (seen.observations, space.low, space.high))
    mean = observations.mean(axis=0)
    spread = np.where(np.ptp(observations, axis=0) > 0, observations.std(axis=0), np.abs(mean))
    # Zero is often where something happens, such as the landing pad. It stays the origin unless it is far away.
    far = np.abs(mean) > FAR * spread
    # Random steps leave some inputs in one corner of a range that a good policy will cross.
    cornered = far & (high - low < 2 * WIDE * spread)
    centre = np.where(far, mean, 0)
    centre[cornered], spread[cornered] = (low[cornered] + high[cornered]) / 2, (high - low)[cornered] / 2
    flags = np.isin(observations, (0, 1)).all(axis=0)  # they stay as they are, however rare
    value = abs(seen.returns.mean()) / max(1 - seen.discounts.mean(), 1e-3)
    unit = max(np.sqrt(np.mean(seen.returns**2)) / RETURN_SIZE, value / VALUE_SIZE)
    return np.where(flags, 0, centre), np.where(flags, 1, spread), float(unit)
