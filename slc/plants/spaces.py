"""Observation and action spaces: checking them, flattening their values, and storing them."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from slc.errors import PlantError

Space = spaces.Space[Any]
MAX_COMBINATIONS = 256
"""Of discrete actions. Each has outputs of its own in the networks, which must all be learned."""


def check_spaces(observation_space: Space, action_space: Space) -> None:
    """Refuse what no algorithm here can train on."""
    to_json(observation_space)
    if is_discrete(action_space):
        if (count := combinations(action_space)) > MAX_COMBINATIONS:
            raise PlantError(
                f"The action space {action_space!s:.80} has "
                f"{f'{count:,}' if count < 10**12 else 'over a trillion'} combinations, and the "
                f"limit is {MAX_COMBINATIONS}. Offer only the useful ones through a "
                "gymnasium.ActionWrapper, or use a Box of integers if the values are levels."
            )
        return
    if not isinstance(action_space, spaces.Box) or action_space.dtype == bool:
        raise PlantError(
            f"The action space is {action_space}, but slc needs a Box of numbers, Discrete, "
            "MultiDiscrete or MultiBinary. Wrap the plant in a gymnasium.ActionWrapper that maps "
            "one of those to its actions."
        )
    flags = action_space.bounded_below, action_space.bounded_above
    for side, flag, bound in zip(
        ("lower", "upper"), flags, action_bounds(action_space), strict=True
    ):
        # The largest float32 is a common way to write "no limit".
        bounded = np.ravel(flag) & (np.abs(bound) < np.finfo(np.float32).max)
        if not bounded.all():
            raise PlantError(
                f"The {side} bound of action {int(np.argmin(bounded))} is infinite. "
                "Give the action space the actuator's real, finite limits."
            )


def action_bounds(space: Any) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(space, spaces.Box):
        return space.low.astype(float).ravel(), space.high.astype(float).ravel()
    if isinstance(space, spaces.MultiBinary):
        return np.zeros(math.prod(space.shape)), np.ones(math.prod(space.shape))
    low = np.ravel(space.start).astype(float)
    return low, low + np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec) - 1


def is_discrete(space: Space) -> bool:
    """Whether its actions are choices. A Box of integers holds amounts, which are rounded."""
    return isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary)


def combinations(space: Space) -> int:
    """How many actions a discrete space has. Any other counts as 0."""
    low, high = action_bounds(space)
    return math.prod(map(int, high - low + 1)) if is_discrete(space) else 0


def is_whole(space: Space) -> bool:
    return bool(np.issubdtype(space.dtype, np.integer))


class ActionFitter:
    """Fits flat actions to a space: clipped, rounded if need be, in its dtype and shape."""

    def __init__(self, space: Space) -> None:
        self.low, self.high = action_bounds(space)
        self.whole, self.dtype, self.shape = is_whole(space), space.dtype, space.shape or ()
        self.discrete = is_discrete(space)
        self.is_index = isinstance(space, spaces.Discrete)
        """Whether plants expect an `int`, which they may use as a key."""

    def __call__(self, action: np.ndarray) -> np.ndarray:
        fitted = np.minimum(np.maximum(action, self.low), self.high)
        if self.whole:
            fitted = np.rint(fitted)
        return fitted.astype(self.dtype).reshape(action.shape[:-1] + self.shape)


def flatten(space: Space, obs: Any) -> np.ndarray:
    """One observation as a new float64 vector. Discrete parts are one-hot."""
    if isinstance(space, spaces.Box):
        return np.array(obs, float).ravel()
    if isinstance(space, spaces.Dict):
        return np.concatenate([flatten(part, obs[key]) for key, part in space.spaces.items()])
    if isinstance(space, spaces.Tuple):
        return np.concatenate([flatten(*pair) for pair in zip(space.spaces, obs, strict=True)])
    if not space.contains(np.asarray(obs).astype(space.dtype)[()]):
        raise ValueError(f"{obs!r} is not in {space}")
    return np.asarray(spaces.flatten(space, np.asarray(obs).astype(space.dtype)), float)


def flatten_batch(space: Space, obs: Any) -> tuple[np.ndarray, bool]:
    """One observation or a batch as rows, and whether it was one.

    A batch has one more leading axis on every array, or is a list of observations.
    """
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.spaces
        if isinstance(obs, list) and (not obs or isinstance(obs[0], Mapping | tuple)):
            return np.array([flatten(space, one) for one in obs]), False
        pairs = (
            [(part, obs[key]) for key, part in parts.items()]
            if isinstance(parts, Mapping)
            else list(zip(parts, obs, strict=True))
        )
        rows, singles = zip(*(flatten_batch(*pair) for pair in pairs), strict=True)
        return np.concatenate(rows, axis=1), all(singles)
    array, shape = np.asarray(obs, float), space.shape or ()
    single = array.shape == shape
    if not single and (array.ndim == 0 or array.shape[1:] != shape):
        raise ValueError(f"expected shape {shape}, or a batch of them, but got {array.shape}")
    if isinstance(space, spaces.Box):
        return array.reshape(-1, space.low.size), single
    return np.array([flatten(space, one) for one in ([array] if single else array)]), single


def field_names(space: Space, name: str = "observation") -> list[str]:
    """What to call each entry of a flattened observation."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
        return [field for key, part in parts for field in field_names(part, f"{name}[{key!r}]")]
    return [f"{name}[{i}]" for i in range(spaces.flatdim(space))]


def storage_dtype(space: Space) -> type:
    """float32, unless that would lose some of what the plant reports."""
    dtype = spaces.flatten_space(space).dtype
    return np.float32 if dtype is not None and np.can_cast(dtype, np.float32) else np.float64


def to_json(space: Space) -> dict[str, Any]:
    if isinstance(space, spaces.Box):
        low, high = (
            [x if np.isfinite(x) else str(x) for x in bound.ravel().tolist()]
            for bound in (space.low, space.high)
        )
        return {
            "type": "Box",
            "shape": list(space.shape),
            "dtype": str(space.dtype),
            "low": low,
            "high": high,
        }
    if isinstance(space, spaces.Discrete):
        return {"type": "Discrete", "n": int(space.n), "start": int(space.start)}
    if isinstance(space, spaces.MultiDiscrete):
        return {"type": "MultiDiscrete", "nvec": space.nvec.tolist(), "start": space.start.tolist()}
    if isinstance(space, spaces.MultiBinary):
        return {"type": "MultiBinary", "shape": list(space.shape)}
    if isinstance(space, spaces.Tuple):
        return {"type": "Tuple", "spaces": [to_json(part) for part in space.spaces]}
    if isinstance(space, spaces.Dict):
        return {"type": "Dict", "spaces": [[k, to_json(part)] for k, part in space.spaces.items()]}
    raise PlantError(
        f"Observations in {space} have no fixed size. Wrap the plant in a "
        "gymnasium.ObservationWrapper that turns them into a Box."
    )


def from_json(data: Mapping[str, Any]) -> Any:
    match data["type"]:
        case "Box":
            dtype = np.dtype(data["dtype"])
            low, high = (np.array(data[k], dtype).reshape(data["shape"]) for k in ("low", "high"))
            return spaces.Box(low, high, dtype=dtype.type)
        case "Discrete":
            return spaces.Discrete(data["n"], start=data["start"])
        case "MultiDiscrete":
            return spaces.MultiDiscrete(data["nvec"], start=data["start"])
        case "MultiBinary":
            return spaces.MultiBinary(data["shape"])
        case "Tuple":
            return spaces.Tuple([from_json(part) for part in data["spaces"]])
        case "Dict":
            return spaces.Dict([(key, from_json(part)) for key, part in data["spaces"]])
    raise ValueError(f"unknown kind of space {data['type']!r}")
