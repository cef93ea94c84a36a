"""Small environments, registered on import, as a user's own would be."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Corridor(gym.Env):
    """Walk to the end that the signal names. Actions are -1, 0 and 1; observations are (place, signal, [noise])."""

    action_space = spaces.Discrete(3, start=-1)
    observation_space = spaces.Tuple((spaces.Discrete(7, start=-3), spaces.Discrete(2), spaces.Box(1e3, 1e3 + 1, (1,))))

    def _seen(self):
        return self.place, self.signal, np.array([1e3 + self.np_random.random()], np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.signal = int(self.np_random.integers(-2, 3)), int(self.np_random.integers(2))
        return self._seen(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.place += action
        ended = abs(self.place) == 3
        return self._seen(), float(ended and (self.place > 0) == self.signal) - 0.02, ended, False, {}


class Thousandfold(gym.RewardWrapper, gym.utils.RecordConstructorArgs):
    def __init__(self, env):
        gym.utils.RecordConstructorArgs.__init__(self)
        gym.RewardWrapper.__init__(self, env)

    def reward(self, reward):
        return 1000 * reward


def walk(observation):
    """The corridor's best policy."""
    return 1 if observation[1] else -1


class Counter(gym.Env):
    """Shows (episode's number, step), pays the step, and ends at random."""

    action_space, observation_space = spaces.Discrete(2), spaces.Box(0, np.inf, (2,))

    def __init__(self, config=None, spoil_after=None, **given):
        self.steps, self.spoil_after = 0, spoil_after
        vars(self).update(given)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = np.array([self.np_random.integers(10**6), 0], np.float32)
        return self.state, {}

    def step(self, action):
        self.state[1] += 1  # in place, as careless environments do
        self.steps += 1
        spoilt = self.spoil_after is not None and self.steps > self.spoil_after
        return self.state, np.nan if spoilt else float(self.state[1]), self.state[1] == 3 + self.state[0] % 7, False, {}


def register(name, entry_point=Counter, **options):
    gym.register(name, entry_point, **options)


register("Corridor-v0", "worlds:Corridor", max_episode_steps=20, additional_wrappers=(Thousandfold.wrapper_spec(),))
register("Counter-v0", max_episode_steps=6)
register("Hopeless-v0", max_episode_steps=6, reward_threshold=1e6)
register("SpoiltAtOnce-v0", kwargs={"spoil_after": 5})
register("SpoiltLater-v0", kwargs={"spoil_after": 210})
register("Scaled-v0", additional_wrappers=(gym.wrappers.NormalizeObservation.wrapper_spec(epsilon=0),))
register("Pixels-v0", kwargs={"observation_space": spaces.Box(0, 255, (96, 96, 3), np.uint8)})
register("Joystick-v0", kwargs={"action_space": spaces.MultiDiscrete([3, 3])})
register("Words-v0", kwargs={"observation_space": spaces.Text(5)})
register("Misshapen-v0", kwargs={"observation_space": spaces.Box(0, np.inf, (3,))})
register("Broken-v0", "worlds:Missing")
