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
from valueq.compiled import Array, entry_point, kernel
from valueq.envs.compiled import CompiledEnv
from valueq.envs.jitting import CHECKED, compile_for, jitted
from valueq.errors import RunError, UsageError
from valueq.qfunctions import QFunction
from valueq.sources import Outcomes
from valueq.sources.copies import Statistics
from valueq.sources.vector import Vector, is_vectorizable
from valueq.spaces import Spaces
from valueq.transitions import Transitions


def is_batchable(spaces: Spaces) -> bool:
    is_flat = not (spaces.single.images or spaces.single.fields[0].path)
    return is_flat and is_vectorizable(spaces) and not spaces.wrappers


class Batched(Vector):
    """The copies share the generator of one seed, or have a seed each. A copy with a generator to
    itself draws what Python would have."""

    ARRAYS = (*Vector.ARRAYS, "states")

    def __init__(self, env: gym.Env, count: int, spaces: Spaces, gamma: float, *seeds: int) -> None:
        self._env = env
        bare: Any = env.unwrapped
        limits = filter(None, (bare.time_limit, env.spec.max_episode_steps if env.spec else 0))
        super().__init__(count, spaces, gamma, min(limits, default=0))
        given = bare.parameters() or {"nothing": 0}
        parameters = _parameters_type(tuple(given))(**given)
        rngs, self.names = [*map(np.random.default_rng, seeds)], bare.figures
        self.rng, held = rngs[0], _in_list(rngs[0])
        for rng in rngs[1:]:
            _append(held, rng)
        self.states = np.tile(np.ravel(bare.start(np.random.default_rng(0))), (count, 1))
        self._sums = np.zeros(len(self.names) + 1)  # Of each figure, and then the steps.
        self._actions = spaces.actions.decode_all(self._choices)
        start, transition, observe, mask, turn = _kernels(bare.__class__)
        compile_for(start, parameters, self.rng)
        compile_for(transition, parameters, self.states[0], self._actions[0], self.rng)
        for function in (observe, mask) if bare.mask else (observe,):
            compile_for(function, parameters, self.states[0])
        fixed = (parameters, held, self.states, spaces.single.starts(), self._actions,
                 self.signals, self._sums, self.ended)  # fmt: skip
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
        *sums, steps = self._sums
        for name, total in zip(self.names, sums, strict=True) if steps else ():
            self.infos[name].append(total / steps)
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


@functools.cache
def _kernels(kind: type[CompiledEnv]) -> list[Callable[..., Any]]:
    """Returns the class's four functions, compiled, and one that steps or restarts the copies.

    Each process compiles these anew, so all that needs no code of the user's is in `Vector`.
    """
    has_mask = kind.mask is not None
    own = (kind.start, kind.transition, kind.observe, kind.mask or kind.observe)
    start, transition, observe, mask = map(jitted, own)

    @numba.njit(**CHECKED)
    def turn(
        parameters: Any, rngs: Any, states: Array, starts: Array, actions: Array, signals: Array,
        sums: Array, ended: Array, obs: Array, legal: Array, restarts: bool,
    ) -> None:  # fmt: skip
        rng = rngs[0]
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
                if len(outcome) != len(sums) + 1:
                    raise ValueError("transition must give a reward, a flag, and each figure")
                for number in literal_unroll(outcome):
                    if place < 2:
                        signals[place, copy] = number
                    else:
                        sums[place - 2] += number
                    place += 1  # noqa: SIM113  Numba cannot enumerate a mixed tuple.
                sums[-1] += 1
            seen = np.ravel(np.asarray(observe(parameters, state)))
            if len(seen) != len(starts):
                raise ValueError("observe gives another size than the observation_space has")
            for at in range(len(seen)):
                obs[copy, at] = seen[at] - starts[at]
            if has_mask:
                flags = np.ravel(np.asarray(mask(parameters, state)))
                if len(flags) != legal.shape[1]:
                    raise ValueError("mask must give one flag for each action")
                for at in range(len(flags)):
                    legal[copy, at] = flags[at] != 0

    return [start, transition, observe, mask, turn]
