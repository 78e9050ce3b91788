"""Environments whose step is a plain function of an array, so that Numba can compile it."""

from collections.abc import Callable
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np

from valueq.compiled import Array
from valueq.errors import suggestion


class CompiledEnv(gym.Env):
    """An ordinary Gymnasium environment, whose copies valueq can also step in one compiled call.

    A subclass gives its spaces, `start` and `transition`, and may give `observe` and `mask`. Its
    public attributes that are numbers, arrays or tuples of numbers are its parameters. Those
    methods can read them from `self`, and keyword arguments set them.
    """

    time_limit: int | None = None
    # The names, in `info`, of whatever `transition` returns after the reward and the flag.
    figures: ClassVar[tuple[str, ...]] = ()
    # `mask(self, state)` returns a flag for each action, true where it is allowed.
    mask: Callable[[Array], Array] | None = None

    def start(self, rng: np.random.Generator) -> Array:
        """Returns an episode's first state, as a new one-dimensional array."""
        raise NotImplementedError

    def transition(self, state: Array, action: Any, rng: np.random.Generator) -> tuple[Any, ...]:
        """Changes `state` in place. Returns the reward, whether it terminated, and any figures."""
        raise NotImplementedError

    def observe(self, state: Array) -> Any:
        return state

    def __init__(self, render_mode: None = None, **parameters: Any) -> None:
        known = {*self.parameters(), "time_limit"}
        for name, value in parameters.items():
            if name not in known:
                raise TypeError(f"there is no parameter {name}.{suggestion(name, known)}")
            setattr(self, name, np.array(value) if isinstance(value, list) else value)

    def parameters(self) -> dict[str, Any]:
        names = sorted({*dir(self)} - {*dir(CompiledEnv), "state", "length"})
        values = {name: getattr(self, name) for name in names if not name.startswith("_")}
        kinds = int, float, tuple, np.ndarray, np.number, np.bool_
        return {name: value for name, value in values.items() if isinstance(value, kinds)}

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.state, self.length = np.array(self.start(self.np_random)), 0
        return self._seen({})

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        reward, terminated, *figures = self.transition(self.state, action, self.np_random)
        if len(figures) != len(self.figures):
            raise ValueError(f"transition gives {len(figures)} figures, named {self.figures}")
        self.length += 1
        observation, info = self._seen(dict(zip(self.figures, figures, strict=True)))
        return observation, float(reward), bool(terminated), self.length == self.time_limit, info

    def _seen(self, info: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        if self.mask:
            info["action_mask"] = np.array(self.mask(self.state), np.int8)
        space, numbers = self.observation_space, np.asarray(self.observe(self.state))
        observation = numbers.astype(space.dtype).reshape(space.shape or ())
        if observation.dtype.kind != "f" and (observation.ravel() != numbers.ravel()).any():
            raise ValueError(f"observe gives {numbers}, which {space} cannot hold")
        return observation[()], info
