"""Checks an environment's spaces, and names its state variables and actions."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from gymnasium import spaces

from ensemble_automator.errors import InputError, listing
from ensemble_automator.models.agent import Variable

MOST_INPUTS = 1_024  # numbers and indicators in a flattened observation
MOST_ACTIONS = 100
RESERVED = ("action", "episode", "step")

# By the class of the environment: its state variables, and its actions.
_NAMES = {
    "LunarLander": (
        "x y x_speed y_speed angle spin left_leg_down right_leg_down",
        "do nothing, left engine, main engine, right engine",
    ),
    "CartPoleEnv": ("cart_position cart_speed pole_angle pole_spin", "push left, push right"),
    "AcrobotEnv": (
        "cos_upper_angle sin_upper_angle cos_joint_angle sin_joint_angle upper_spin joint_spin",
        "negative torque, no torque, positive torque",
    ),
    "MountainCarEnv": ("position speed", "push left, do nothing, push right"),
    "BlackjackEnv": ("player_sum dealer_card usable_ace", "stick, hit"),
    "FrozenLakeEnv": ("cell", "left, down, right, up"),
    "CliffWalkingEnv": ("cell", "up, right, down, left"),
    "TaxiEnv": ("state", "south, north, east, west, pick up, drop off"),
}


def known_names(kind: type) -> tuple[list[str], list[str]]:
    """Those of Gymnasium's own environments."""
    if not kind.__module__.startswith("gymnasium.") or kind.__name__ not in _NAMES:
        return [], []
    states, actions = _NAMES[kind.__name__]
    return states.split(), actions.split(", ")


def actions_in(space: spaces.Space, name: str) -> list[int]:
    if isinstance(space, spaces.Box):
        raise InputError(
            f"{name} has continuous actions, and DQN needs discrete ones. Choose a discrete variant, or register it "
            "with a wrapper such as gymnasium.wrappers.DiscretizeAction."
        )
    if not isinstance(space, spaces.Discrete):
        raise InputError(
            f"{name}'s actions are {space}, and DQN needs one Discrete choice. Register it with a "
            "gymnasium.ActionWrapper that numbers the combinations."
        )
    if not 2 <= (count := int(space.n)) <= MOST_ACTIONS:
        raise InputError(f"{name} has {count:,} action{'s' * (count > 1)}, and a run takes 2 to {MOST_ACTIONS}.")
    return [int(space.start) + action for action in range(count)]


def variables_in(space: spaces.Space, name: str) -> list[Variable]:
    """In the order of gymnasium's `flatten`."""
    advice = "Register it with a gymnasium.ObservationWrapper that gives"
    if not space.is_np_flattenable:
        raise InputError(f"{name}'s observations have no fixed size: {space}. {advice} a vector.")
    if (width := spaces.flatdim(space)) > MOST_INPUTS:
        raise InputError(
            f"{name}'s observations come to {width:,} numbers and indicators, and the limit is {MOST_INPUTS:,}. "
            f"Images are not supported. {advice} a short vector."
        )
    if isinstance(space, spaces.Discrete):  # one number for a whole state is a label
        return [Variable("state", int(space.n), int(space.start), is_category=True)]
    found = list(_walk(space, "", name))
    return [replace(variable, name=variable.name or f"state_{at}") for at, variable in enumerate(found)]


def _walk(space: spaces.Space, key: str, name: str) -> Iterator[Variable]:
    """Only what lies in a Dict has a name."""

    def within(at: object, count: int) -> str:
        return f"{key}_{at}" if key and count > 1 else key

    if isinstance(space, spaces.Discrete):
        yield Variable(key, int(space.n), int(space.start))
    elif isinstance(space, spaces.MultiDiscrete):
        for at, (levels, first) in enumerate(zip(space.nvec.flat, space.start.flat, strict=True)):
            yield Variable(within(at, space.nvec.size), int(levels), int(first))
    elif isinstance(space, spaces.Box | spaces.MultiBinary):
        count = int(np.prod(space.shape))
        yield from (Variable(within(at, count)) for at in range(count))
    elif isinstance(space, spaces.Tuple):
        for at, part in enumerate(space.spaces):
            yield from _walk(part, within(at, len(space)), name)
    elif isinstance(space, spaces.Dict):
        for label, part in space.spaces.items():
            yield from _walk(part, f"{key}_{label}" if key else f"{label}_" if label in RESERVED else str(label), name)
    else:
        raise InputError(f"{name}'s observations hold {space}. Use Box, Discrete, MultiDiscrete, Tuple or Dict.")


def checked_names(given: Sequence[str], count: int, option: str, reserved: Sequence[str] = ()) -> list[str]:
    """One value may list them all, between commas."""
    names = [name.strip() for name in (given[0].split(",") if len(given) == 1 < count else given)]
    if len(names) != count:
        raise InputError(f"{option} gives {len(names)} name{'s' * (len(names) > 1)}, and the environment has {count}.")
    if len({name.casefold() for name in (*names, *reserved, "")}) <= count + len(reserved):
        taken = f", and none may be {listing(reserved)}" if reserved else ""
        raise InputError(f"{option} must all differ{taken}: {listing(names, 20)}.")
    return names
