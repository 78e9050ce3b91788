"""Looking beneath an environment's wrappers, and the one wrapper that valueq adds itself."""

import copy
import math
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from valueq.errors import UsageError
from valueq.settings import signature_of

# These pass observations, actions and rewards on unchanged.
TRANSPARENT = (gym.wrappers.TimeLimit, gym.wrappers.OrderEnforcing, gym.wrappers.PassiveEnvChecker)
_PLAIN_PACKAGES = ("gymnasium.envs.classic_control.", "gymnasium.envs.toy_text.", "valueq.envs.")
_STOCK_PACKAGES = (*_PLAIN_PACKAGES, "gymnasium.", "ale_py.", "minatar.")


def layers_of(env: Any) -> list[Any]:
    """Returns the wrappers, outermost first, and then the environment within them."""
    is_wrapper = isinstance(env, gym.Wrapper | gym.vector.VectorWrapper)
    return [env, *layers_of(env.env)] if is_wrapper else [env]


def wrappers_of(env: gym.Env) -> list[gym.Wrapper]:
    """Returns the wrappers that may change observations, actions or rewards, outermost first."""
    return [wrapper for wrapper in layers_of(env)[:-1] if type(wrapper) not in TRANSPARENT]


def is_plain(env: gym.Env) -> bool:
    """Returns whether an episode is known to depend on `np_random` and the actions alone."""
    return type(env.unwrapped).__module__.startswith(_PLAIN_PACKAGES) and not wrappers_of(env)


def is_stock(env: gym.Env) -> bool:
    """Returns whether the environment runs no user code, so its behaviour need not be probed."""
    layers = [env.unwrapped, *wrappers_of(env)]
    names_a_function = (gym.wrappers.TransformObservation, gym.wrappers.TransformAction,
                        gym.wrappers.TransformReward)  # fmt: skip
    return all(
        type(layer).__module__.startswith(_STOCK_PACKAGES) and type(layer) not in names_a_function
        for layer in layers
    )


def mask_method(env: Any) -> Callable[[], Any] | None:
    """Returns the method that gives the legal actions, if the environment or a wrapper has one.

    That is `action_masks()`, as in sb3-contrib, or an `action_mask()` that needs no arguments.
    """
    for layer in layers_of(env):
        for name in ("action_masks", "action_mask"):
            method = getattr(layer, name, None)
            if callable(method) and _needs_no_arguments(method):
                return method
    return None


def _needs_no_arguments(function: Callable[..., Any]) -> bool:
    try:
        signature_of(function).bind()
    except TypeError:
        return False
    except ValueError:  # Compiled code may not tell.
        pass
    return True


def as_number(value: Any) -> float:
    """Returns a number or the sole element of an array, list or tensor as a float, or else NaN."""
    try:
        return float(value)
    except TypeError, ValueError, RuntimeError:
        try:
            return float(np.asarray(value).item())
        except TypeError, ValueError, RuntimeError:
            return math.nan


class Tap:
    """Records the unwrapped environment's return and last observation, whatever wrappers do."""

    def __init__(self) -> None:
        self.score: float | None = None  # None until a step of this episode has come through.
        self.observation: Any = None

    @classmethod
    def beneath(cls, env: gym.Env) -> Tap | None:
        """Returns the environment's tap, made on first use, or None if it has no wrappers."""
        if not wrappers_of(env):
            return None
        *_, innermost, bare = layers_of(env)
        if type(bare) is not _Tapped:
            innermost.env = _Tapped(bare, cls())
        return innermost.env._valueq[1]

    def own(self, wrapped: float) -> float:
        """Returns the unwrapped return or, if that is no number, the `wrapped` one."""
        return wrapped if self.score is None or not math.isfinite(self.score) else self.score

    def begin_episode(self) -> None:
        """Restarts the return. `reset` does not, since a wrapper may call it within an episode."""
        self.score = None


class _Tapped:
    """Stands in for the unwrapped environment, as its innermost wrapper sees it.

    The environment itself is left as it is, so the calls that it makes to its own `step`, and those
    on copies of it, do not count. A plain wrapper would hide the attributes that others read.
    """

    _valueq: tuple[Any, Tap]

    def __init__(self, bare: Any, tap: Tap) -> None:
        vars(self)["_valueq"] = bare, tap

    def step(self, *args: Any, **kwargs: Any) -> Any:
        bare, tap = self._valueq
        outcome = bare.step(*args, **kwargs)
        tap.observation, tap.score = outcome[0], (tap.score or 0.0) + as_number(outcome[1])
        return outcome

    def reset(self, *args: Any, **kwargs: Any) -> Any:
        bare, tap = self._valueq
        outcome = bare.reset(*args, **kwargs)
        tap.observation = outcome[0]
        return outcome

    def __getattr__(self, name: str) -> Any:
        return getattr(self._valueq[0], name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._valueq[0], name, value)

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Has a copy or a pickle be of the environment alone."""
        return copy.copy, (self._valueq[0],)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._valueq[0])


class FrameSkip(gym.Wrapper):
    """Repeats each action and adds up the rewards, which is all that applies without pixels."""

    def __init__(self, env: gym.Env, frame_skip: int = 4, noop_max: int = 0) -> None:
        if noop_max or frame_skip < 1:
            raise UsageError("With obs_type=ram, noop_max must be 0 and frame_skip at least 1.")
        super().__init__(env)
        self.frame_skip = frame_skip

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        total = 0.0
        for _ in range(self.frame_skip):
            observation, reward, terminated, truncated, info = self.env.step(action)
            total += float(reward)
            if terminated or truncated:
                break
        return observation, total, terminated, truncated, info
