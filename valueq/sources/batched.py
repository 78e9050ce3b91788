"""Copies of a compiled environment, which all step in one call."""

import functools
from collections import namedtuple
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numba
import numpy as np
from numba import literal_unroll

from valueq.compiled import Array, entry_point
from valueq.envs.compiled import CompiledEnv
from valueq.envs.episode import blank_rows
from valueq.envs.jitting import compile_for, jitted
from valueq.errors import RunError, UsageError
from valueq.sources.copies import Copies, Statistics
from valueq.spaces import Spaces
from valueq.transitions import CUT, TERMINATED, Actor, Transitions

_SAVED = ("states", "obs", "legal", "lengths", "scores")


def is_batchable(spaces: Spaces) -> bool:
    is_flat = not (spaces.single.images or spaces.single.fields[0].path)
    is_joint = not spaces.actions.factored and spaces.actions.space.shape is not None
    return is_flat and is_joint and not (spaces.wrappers or spaces.history or spaces.single.horizon)


class Batched(Copies):
    """The copies share one generator. With a single copy, it draws what Python would have."""

    def __init__(self, env: gym.Env, count: int, spaces: Spaces, gamma: float, seed: int) -> None:
        super().__init__()
        bare: Any = env.unwrapped
        given = bare.parameters() or {"nothing": 0}
        parameters = _parameters_type(tuple(given))(**given)
        self.rng, self.names = np.random.default_rng(seed), bare.figures
        self.states = np.tile(np.ravel(bare.start(np.random.default_rng(0))), (count, 1))
        self.obs, self.legal = blank_rows(spaces, count)
        self.lengths, self.scores = np.zeros(count, np.int64), np.zeros(count)
        self._sums = np.zeros(len(self.names) + 1)  # Of each figure, and then the steps.
        self._ends = np.zeros((count, 2))  # The return and length of each episode that just ended.
        decoded = spaces.actions.decode_all(np.arange(spaces.actions.count))
        *own, begin, self._advance = _kernels(bare.__class__)
        start, transition, observe, mask = own
        compile_for(start, parameters, self.rng)
        compile_for(transition, parameters, self.states[0], decoded[0], self.rng)
        for function in (observe, mask) if bare.mask else (observe,):
            compile_for(function, parameters, self.states[0])
        limits = filter(None, (bare.time_limit, env.spec.max_episode_steps if env.spec else 0))
        # A generator takes long to pass to compiled code, and a list that holds it does not.
        shared = (
            *(parameters, numba.typed.List([self.rng]), self.states, self.obs, self.legal),
            *(spaces.single.starts(), spaces.single.classes),
        )
        counters = self.lengths, self.scores, self._sums, self._ends
        fixed = *shared, *counters, decoded, min(limits, default=0), float(gamma)
        self._block = Transitions.zeros(2, spaces)
        examples = (
            *fixed,
            np.zeros(2, np.int64),
            _records_of(self._block),
            0,
        )
        compile_for(self._advance, *examples)
        self._step = functools.partial(entry_point(self._advance, *examples), *fixed)
        try:
            begin(*shared)
        except Exception as error:
            raise UsageError(
                f"The environment's first episode failed: {_explained(error)}."
            ) from None

    def step(self, act: Actor, block: Transitions, row: int) -> int:
        actions = np.ascontiguousarray(act(self.obs, self.legal), np.int64)
        if actions.shape != self.lengths.shape:
            raise RunError(f"the learner gave actions of shape {actions.shape}")
        if block is not self._block:
            self._block, self._records = block, _records_of(block)
        try:
            ended = self._step(actions, self._records, row)
        except Exception as error:
            raise RunError(_explained(error)) from None
        if ended:
            self.finished += self._ends[:ended].tolist()
        return len(actions)

    def drain(self) -> Statistics:
        *sums, steps = self._sums
        for name, total in zip(self.names, sums, strict=True) if steps else ():
            self.infos[name].append(total / steps)
        self._sums[:] = 0
        return super().drain()

    def state(self) -> dict[str, Any]:
        arrays = {name: getattr(self, name) for name in _SAVED}
        return arrays | {"generator": self.rng.bit_generator.state}

    def restore(self, state: dict[str, Any]) -> bool:
        self.rng.bit_generator.state = state["generator"]
        for name in _SAVED:
            getattr(self, name)[:] = state[name]
        return True


def _records_of(block: Transitions) -> Array:
    """Returns the records with their mask as bytes, since Numba takes no array of bools in one."""
    fields: Any = dict(block.records.dtype.fields or {})
    kind, offset = fields["next_legal"]
    fields["next_legal"] = np.dtype((np.uint8, kind.shape)), offset
    formats, offsets = zip(*fields.values(), strict=True)
    layout: Any = {"names": [*fields], "formats": formats, "offsets": offsets}
    return block.records.view(np.dtype(layout | {"itemsize": block.records.itemsize}, align=True))


def _explained(error: Exception) -> str:
    return f"the compiled environment raised {error!r} (env.vector=sync shows the line)"


@functools.cache
def _parameters_type(names: tuple[str, ...]) -> Any:
    return namedtuple("Parameters", names)


@functools.cache
def _kernels(kind: type[CompiledEnv]) -> list[Callable[..., Any]]:
    """Returns the class's four functions, compiled, and two that begin and step every copy."""
    has_mask = kind.mask is not None
    own = (kind.start, kind.transition, kind.observe, kind.mask or kind.observe)
    start, transition, observe, mask = map(jitted, own)
    checked = numba.njit(boundscheck=True, inline="always")

    @checked
    def see(
        parameters: Any, state: Array, obs: Array, legal: Array, starts: Array, classes: Array
    ) -> None:
        seen = np.ravel(np.asarray(observe(parameters, state)))
        if len(seen) != len(obs):
            raise ValueError("observe gives another size than the observation_space has")
        for at in range(len(obs)):
            value = obs[at] = seen[at] - starts[at]
            if not np.isfinite(obs[at]):
                raise ValueError("an observation is NaN or infinite")
            if classes[at] and not (0 <= value < classes[at] and value == int(value)):
                raise ValueError("an observation is outside the observation_space")
        if has_mask:
            flags = np.asarray(mask(parameters, state)).ravel()
            if len(flags) != len(legal):
                raise ValueError("mask must give one flag for each action")
            for at in range(len(legal)):
                legal[at] = flags[at] != 0

    @numba.njit(boundscheck=True)
    def restart(copy: int, *shared: Any) -> None:
        parameters, rngs, states, obs, legal, starts, classes = shared
        first = start(parameters, rngs[0])
        if len(first) != states.shape[1]:
            raise ValueError("start gives states of different sizes")
        for at in range(len(first)):
            states[copy, at] = first[at]
        see(parameters, states[copy], obs[copy], legal[copy], starts, classes)

    def begin(*shared: Any) -> None:
        for copy in range(len(shared[2])):
            restart(copy, *shared)

    @numba.njit(boundscheck=True)
    def advance(parameters, rngs, states, obs, legal, starts, classes, lengths, scores, sums, ends,  # type: ignore[no-untyped-def]
                decoded, limit, gamma, actions, records, row):  # fmt: skip
        rng, finished = rngs[0], 0
        for copy in range(len(states)):
            record, action = records[row + copy], actions[copy]
            if has_mask and not legal[copy, action]:
                raise ValueError("the mask allows no action, though the episode has not ended")
            for at in range(obs.shape[1]):
                record.obs[at] = obs[copy, at]
            outcome = transition(parameters, states[copy], decoded[action], rng)
            see(parameters, states[copy], obs[copy], legal[copy], starts, classes)
            if len(outcome) != len(sums) + 1 or not np.isfinite(outcome[0]):
                raise ValueError("transition must give a finite reward, a flag, and each figure")
            place = 0
            for figure in literal_unroll(outcome):
                if place > 1:
                    sums[place - 2] += figure
                place += 1  # noqa: SIM113  Numba cannot enumerate a mixed tuple.
            sums[-1] += 1
            lengths[copy] += 1
            scores[copy] += outcome[0]
            ended = TERMINATED if outcome[1] else CUT if lengths[copy] == limit else 0
            record.reward, record.discount = outcome[0], 0.0 if outcome[1] else gamma
            record.action, record.env_index, record.ended = action, copy, ended
            for at in range(obs.shape[1]):
                record.next_obs[at] = obs[copy, at]
            for at in range(legal.shape[1]):
                record.next_legal[at] = legal[copy, at]
            if ended:
                ends[finished, 0], ends[finished, 1] = scores[copy], lengths[copy]
                finished, scores[copy], lengths[copy] = finished + 1, 0.0, 0
                restart(copy, parameters, rngs, states, obs, legal, starts, classes)
        return finished

    return [start, transition, observe, mask, begin, advance]
