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
                hint = suggestion(name, known) or f" There are: {', '.join(sorted(known))}."
                raise TypeError(f"there is no parameter {name}.{hint}")
            setattr(self, name, np.array(value) if isinstance(value, list) else value)

    def parameters(self) -> dict[str, Any]:
        names = sorted({*dir(self)} - {*dir(CompiledEnv), "state"})
        values = {name: getattr(self, name) for name in names if not name.startswith("_")}
        kinds = int, float, tuple, np.ndarray, np.number, np.bool_
        return {name: value for name, value in values.items() if isinstance(value, kinds)}

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        state = np.array(self.start(self.np_random))
        if state.ndim != 1:
            raise ValueError(f"start must give an array of one dimension, not {state.ndim}")
        self.state, self._steps = state if state.dtype.kind == "f" else state.view(_Whole), 0
        return self._seen({})

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        outcome = self.transition(self.state, action, self.np_random)
        if not isinstance(outcome, tuple) or len(outcome) != 2 + len(self.figures):
            wanted = ", ".join(("reward", "terminated", *self.figures))
            raise ValueError(f"transition must return ({wanted}), not {outcome!r}")
        reward, terminated, *figures = outcome
        self._steps += 1
        observation, info = self._seen(dict(zip(self.figures, figures, strict=True)))
        return observation, float(reward), bool(terminated), self._steps == self.time_limit, info

    def _seen(self, info: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        if self.mask:
            flags = np.array(self.mask(self.state))
            if flags.dtype != bool and (flags != flags.astype(bool)).any():
                raise ValueError(f"mask must give only true or false, not {flags}")
            info["action_mask"] = flags.astype(np.int8)
        space, numbers = self.observation_space, np.asarray(self.observe(self.state))
        observation = numbers.astype(space.dtype).reshape(space.shape or ())
        if observation.dtype.kind != "f" and (observation.ravel() != numbers.ravel()).any():
            raise ValueError(f"observe gives {numbers}, which {space} cannot hold")
        return observation[()], info


class _Whole(np.ndarray):
    """A state of integers that refuses a fraction, which NumPy would drop in silence."""

    def __setitem__(self, place: Any, value: Any) -> None:
        is_whole = isinstance(value, int | np.integer) or not np.mod(value, 1).any()
        if self.dtype.kind != "f" and not is_whole:
            raise ValueError(f"a state of integers cannot hold {value}, so start must give floats")
        super().__setitem__(place, value)


def time_limit_of(env: gym.Env) -> int:
    """Returns the step on which an episode is truncated, or 0 if none is known."""
    own = env.unwrapped.time_limit if isinstance(env.unwrapped, CompiledEnv) else None
    return min(filter(None, (own, env.spec.max_episode_steps if env.spec else 0)), default=0)
