"""Copies of a compiled environment, which all step in one call."""

import functools
from collections import namedtuple
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numba
import numpy as np
from numba import literal_unroll
from numba.typed import List

from valueq.bellman.factored import best_choices
from valueq.compiled import Array, borrowed, entry_point, kernel
from valueq.envs.compiled import CompiledEnv, time_limit_of
from valueq.envs.jitting import CHECKED, Twins, compile_for
from valueq.errors import RunError, UsageError
from valueq.qfunctions import QFunction
from valueq.sources import Outcomes
from valueq.sources.copies import Statistics
from valueq.sources.vector import Vector, is_vectorizable
from valueq.spaces import Spaces
from valueq.spaces.actions import Actions
from valueq.transitions import Transitions


def is_batchable(env: gym.Env, spaces: Spaces) -> bool:
    kind = type(env.unwrapped)
    is_whole = (kind.step, kind.reset) == (CompiledEnv.step, CompiledEnv.reset)
    is_flat = not (spaces.single.images or spaces.single.fields[0].path)
    return is_whole and is_flat and is_vectorizable(spaces) and not spaces.wrappers


class Batched(Vector):
    """The copies share the generator of one seed, or have a seed each. A copy with a generator to
    itself draws what Python would have."""

    ARRAYS = (*Vector.ARRAYS, "states")

    def __init__(self, env: gym.Env, count: int, spaces: Spaces, gamma: float, *seeds: int) -> None:
        self._env = env
        bare: Any = env.unwrapped
        super().__init__(count, spaces, gamma, time_limit_of(env))
        given = bare.parameters() or {"nothing": 0}
        parameters = _parameters_type(tuple(given))(*map(_read_only, given.values()))
        rngs, self.names = [*map(np.random.default_rng, seeds)], bare.figures
        self.rng, held = rngs[0], _in_list(rngs[0])
        for rng in rngs[1:]:
            _append(held, rng)
        self.states = np.tile(np.ravel(bare.start(np.random.default_rng(0))), (count, 1))
        self._sums = np.zeros((2, len(self.names)))  # Each figure's sum, and its count.
        self._actions = spaces.actions.decode_all(self._choices)
        start, transition, observe, mask, turn = _kernels(type(bare))
        compile_for(start, parameters, self.rng)
        compile_for(transition, parameters, self.states[0], self._actions[0], self.rng)
        for function in (observe, mask) if bare.mask else (observe,):
            compile_for(function, parameters, self.states[0])
        flags = np.size(bare.mask(self.states[0].copy())) if bare.mask else spaces.actions.count
        is_whole = np.dtype(bare.observation_space.dtype).kind != "f"
        fixed = (parameters, held, self.states, spaces.single.starts(), is_whole,
                 _flags_needed(spaces.actions, flags), self._actions, self.signals, self._sums,
                 self.ended)  # fmt: skip
        compile_for(turn, *fixed, self.obs, self.legal, True)
        self._turn = functools.partial(
            entry_point(turn, *fixed, self.obs, self.legal, True), *fixed
        )
        try:
            self.ended[:] = 1
            self.restart()
            self.check()
        except RunError as error:
            raise UsageError(f"The environment's first episode failed: {error}.") from None

    def advance(self, actions: Array) -> None:
        self._actions[:] = actions
        self._run(self.next_obs, self.next_legal, False)

    def restart(self) -> None:
        self._run(self.obs, self.legal, True)

    def _run(self, obs: Array, legal: Array, restarts: bool) -> None:
        try:
            self._turn(obs, legal, restarts)
        except Exception as error:
            raise RunError(
                f"the compiled environment raised {error!r} (env.vector=sync shows the line)"
            ) from None

    def play(self, q: QFunction, seeds: list[int], longest: int) -> Outcomes:
        """Plays a greedy episode from each seed, all at once, on other copies than these."""
        copies = Batched(self._env, len(seeds), self.spaces, 1.0, *seeds)
        turn, actions = Transitions.zeros(len(seeds), self.spaces), self.spaces.actions
        returns, (lengths, endings) = np.zeros(len(seeds)), np.zeros((2, len(seeds)), int)

        def greedy(obs: Array, legal: Array) -> Array:
            return best_choices(q.values(obs), legal, actions.heads).reshape(-1, *actions.shape)

        for _ in range(longest):
            if not (is_open := endings == 0).any():
                break
            copies.step(greedy, turn, 0)
            returns += turn.reward * is_open
            lengths += is_open
            endings += turn.ended * is_open
        return returns.tolist(), lengths.tolist(), endings.tolist()

    def drain(self) -> Statistics:
        for name, total, count in zip(self.names, *self._sums, strict=True):
            self.infos[name] += [total / count] if count else []
        self._sums[:] = 0
        return super().drain()

    def state(self) -> dict[str, Any]:
        return self.arrays() | {"generator": self.rng.bit_generator.state}

    def restore(self, state: dict[str, Any]) -> bool:
        self.rng.bit_generator.state = state["generator"]
        self.load(state)
        return True


@kernel
def _in_list(rng: np.random.Generator) -> Any:
    """A generator takes long to pass to compiled code, and a list that holds it does not."""
    return List([rng])


@kernel
def _append(held: Any, rng: np.random.Generator) -> None:
    held.append(rng)


@functools.cache
def _parameters_type(names: tuple[str, ...]) -> Any:
    return namedtuple("Parameters", names)


def _read_only(value: Any) -> Any:
    """Makes Numba refuse code that writes to a parameter, which all the copies share."""
    if isinstance(value, np.ndarray):
        value = value.view()
        value.flags.writeable = False
    return tuple(map(_read_only, value)) if type(value) is tuple else value


def _flags_needed(actions: Actions, flags: int) -> Array:
    """Returns, for each output, the places in a mask of this length that must all allow it."""
    if flags == actions.count:
        return np.arange(flags).reshape(-1, 1)
    forbids = [~actions.legal(np.arange(flags) != place) for place in range(flags)]
    return np.nonzero(np.transpose(forbids))[1].reshape(actions.count, -1).copy()


_COMPILED: dict[tuple[Any, ...], list[Callable[..., Any]]] = {}


def _kernels(kind: Any) -> list[Callable[..., Any]]:
    """Returns the class's four functions, compiled, and one that steps or restarts the copies."""
    twins, has_mask = Twins(), kind.mask is not None
    own = [*map(twins.of, (kind.start, kind.transition, kind.observe, kind.mask or kind.observe))]
    return _COMPILED.setdefault((has_mask, *twins.frozen), [*own, _turn(has_mask, *own)])


def _turn(has_mask: bool, start: Any, transition: Any, observe: Any, mask: Any) -> Any:
    """Each process compiles this anew, so all that needs no code of the user's is in `Vector`."""

    @numba.njit(**CHECKED)
    def turn(
        parameters: Any, rngs: Any, states: Array, starts: Array, is_whole: bool, needed: Array,
        actions: Array, signals: Array, sums: Array, ended: Array, obs: Array, legal: Array,
        restarts: bool,
    ) -> None:  # fmt: skip
        rng, states, actions = rngs[0], borrowed(states), borrowed(actions)
        for copy in range(len(states)):
            if len(rngs) > 1:
                rng = rngs[copy]
            if restarts and not ended[copy]:
                continue
            state = states[copy]
            if restarts:
                first = start(parameters, rng)
                if len(first) != len(state):
                    raise ValueError("start gives states of different sizes")
                for at in range(len(state)):
                    state[at] = first[at]
            else:
                outcome, place = transition(parameters, state, actions[copy], rng), 0
                if len(outcome) != sums.shape[1] + 2:
                    raise ValueError("transition must give a reward, a flag, and each figure")
                for number in literal_unroll(outcome):
                    if place < 2:
                        signals[place, copy] = number
                    elif np.isfinite(number):
                        sums[0, place - 2] += number
                        sums[1, place - 2] += 1
                    place += 1  # noqa: SIM113  Numba cannot enumerate a mixed tuple.
            seen = np.ravel(np.asarray(observe(parameters, state)))
            if len(seen) != len(starts):
                raise ValueError("observe gives another size than the observation_space has")
            for at in range(len(seen)):
                obs[copy, at] = seen[at] - starts[at]
                if is_whole and seen[at] != int(seen[at]):
                    raise ValueError("observe gives a fraction, in a space of integers")
            if has_mask:
                flags = np.ravel(np.asarray(mask(parameters, state)))
                if len(flags) != needed[-1, -1] + 1:
                    raise ValueError("mask must give one flag for each action")
                for at in range(len(needed)):
                    legal[copy, at] = True
                    for part in range(needed.shape[1]):
                        flag = flags[needed[at, part]]
                        if flag != 0 and flag != 1:
                            raise ValueError("mask must give only true or false")
                        legal[copy, at] &= flag == 1

    return turn
