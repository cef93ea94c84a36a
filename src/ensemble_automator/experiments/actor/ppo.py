"""The actor and the critic, and their update by proximal policy optimisation (Schulman and others, 2017)."""

import numpy as np
import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence

from ensemble_automator.experiments.actor.episodes import Step
from ensemble_automator.explain.policies import SITE_FEATURES, actor_logits
from ensemble_automator.explain.walk import ACTIONS

WIDTH = 48
HORIZON = 100_000  # the work over which a reward loses a factor of e
ACTOR_TRACE, CRITIC_TRACE = 0.3, 0.97  # GAE's lambda, for each try
CLIP, ENTROPY, EPOCHS, BATCH = 0.3, 0.035, 4, 48
_NEVER = -40.0


def _padded(arrays: list[np.ndarray], value: float) -> torch.Tensor:
    return pad_sequence([torch.as_tensor(array) for array in arrays], batch_first=True, padding_value=value)


def _situations(steps: list[Step]) -> torch.Tensor:
    rows = [situation for step in steps for situation in step.situations]
    return torch.tensor(np.nan_to_num(rows).clip(-6, 6), dtype=torch.float32)


def _traced(errors: np.ndarray, decays: np.ndarray) -> np.ndarray:
    sums = errors.copy()
    for at in range(len(sums) - 2, -1, -1):
        sums[at] += decays[at] * sums[at + 1]
    return sums


class ActorCritic(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        # The last layers start at zero, where the actor is the random baseline.
        self.actor = nn.ParameterDict(
            {
                "first": torch.randn(SITE_FEATURES, WIDTH) / SITE_FEATURES**0.5,
                "first_bias": torch.zeros(WIDTH),
                "second": torch.randn(WIDTH, WIDTH) / WIDTH**0.5,
                "second_bias": torch.zeros(WIDTH),
                "out": torch.zeros(WIDTH, len(ACTIONS)),
                "out_bias": torch.zeros(len(ACTIONS)),
                "history": torch.zeros(4),
            }
        )
        layers = nn.LazyLinear(64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 1), nn.Flatten(0)
        self.critic = nn.Sequential(*layers)
        self.optimiser = torch.optim.Adam([{"params": part.parameters()} for part in (self.actor, self.critic)])

    def weights(self) -> dict[str, np.ndarray]:
        return {name: value.detach().numpy().copy() for name, value in self.actor.items()}

    def _log_chances(self, steps: list[Step]) -> tuple[torch.Tensor, torch.Tensor]:
        """Of each action tried, among those then left: (all tries,). Also the mean entropy of the first choice."""
        sites, actions = _padded([s.sites for s in steps], 0), _padded([s.actions for s in steps], 0)
        allowed = _padded([step.allowed for step in steps], False)
        logits = torch.where(allowed, actor_logits(self.actor, sites, actions), _NEVER).flatten(1).log_softmax(1)
        tried = _padded([np.array(step.tried) for step in steps], -1)
        real, chances = tried >= 0, logits.exp()
        places = torch.where(real, tried, tried[:, :1])
        own = logits.gather(1, places)
        left = chances.scatter(1, places, 0).sum(1, keepdim=True) + (own.exp() * real).flip(1).cumsum(1).flip(1)
        return (own - left.clamp(min=1e-30).log())[real], -(chances * logits).sum(1).mean()

    def _grade(self, episode: list[Step]) -> tuple[list[np.ndarray], np.ndarray]:
        """The advantage of each try, step by step, and the critic's targets. Rewards are discounted by work."""
        with torch.no_grad():
            values = self.critic(_situations(episode)).numpy()
        discounts = np.exp(-np.concatenate([step.works for step in episode]) / HORIZON)
        errors = np.concatenate([step.rewards for step in episode]) - values
        errors += discounts * np.append(values[1:], values[-1])
        ends = np.cumsum([len(step.tried) for step in episode])[:-1]
        advantages = _traced(errors, ACTOR_TRACE * discounts)
        advantages /= advantages.std() + 0.01  # a noisy table gains less than a formula does, and matters as much
        return np.split(advantages, ends), values + _traced(errors, CRITIC_TRACE * discounts)

    def learn(self, episodes: list[list[Step]], rate: float, rng: np.random.Generator) -> None:
        steps, graded = [step for episode in episodes for step in episode], list(map(self._grade, episodes))
        advantages = [each for own, _ in graded for each in own]
        targets = torch.tensor(np.concatenate([own for _, own in graded]), dtype=torch.float32)
        situations = _situations(steps)
        batches = np.array_split(rng.permutation(len(steps)), len(steps) // BATCH + 1)
        with torch.no_grad():
            before = [self._log_chances([steps[at] for at in batch])[0] for batch in batches]
        self.optimiser.param_groups[0]["lr"] = rate
        for number in np.concatenate([rng.permutation(len(batches)) for _ in range(EPOCHS)]):
            now, entropy = self._log_chances([steps[at] for at in batches[number]])
            gain = torch.tensor(np.concatenate([advantages[at] for at in batches[number]]), dtype=torch.float32)
            ratio, some = (now - before[number]).exp(), rng.integers(len(targets), size=1_024)
            actor = torch.minimum(ratio * gain, ratio.clamp(1 - CLIP, 1 + CLIP) * gain).mean()
            critic = (self.critic(situations[some]) - targets[some]).square().mean()
            self.optimiser.zero_grad()
            (critic - actor - ENTROPY * entropy).backward()
            nn.utils.clip_grad_norm_(self.actor.parameters(), 1.0)
            self.optimiser.step()
