"""Storage for image observations, which holds each frame once."""

import functools
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from valueq.compiled import Array, kernel, kernel_in_place
from valueq.replay.ring import NONE, LeanRing
from valueq.spaces import Spaces
from valueq.transitions import Transitions

# Frames that would take more of a GPU's free memory than this stay in the host's.
DEVICE_SHARE = 0.7


class FrameRing(LeanRing):
    """Each step keeps only the newest frame of its next observation, and a link to the step
    before. An episode's first observation has no step before it, and is kept in `first_obs`.

    An observation is `depth` frames if its first axis is a stack that moves on by one each step,
    and otherwise one frame. A step that breaks the pattern is found on arrival and kept whole too.
    """

    STATE = (*LeanRing.STATE, "frames", "before", "chain", "first_obs", "whole_next_obs")
    GROWING = (*LeanRing.GROWING, "frames", "before")

    def __init__(self, spaces: Spaces, capacity: int, copies: int = 1) -> None:
        self.depth = spaces.stacked_frames
        self.frame_bytes = spaces.observations.width // self.depth
        super().__init__(spaces, capacity, copies, self.frame_bytes + 8)
        # The oldest steps look back past the ring's end. Copies may skip turns, hence the 2.
        self.span = capacity + 2 * (self.depth + 1) * copies
        self.frames: Any = np.zeros((self.span, self.frame_bytes), np.uint8)
        self.before = np.zeros(self.span, np.int64)
        self.chain = np.full(copies, NONE)  # Each copy's newest step, if the next can build on it.
        self.first_obs: dict[int, Array] = {}  # By step; one frame, if all are alike.
        self.whole_next_obs: dict[int, Array] = {}  # By step, where next_obs is no shift of obs.
        self._placed: Callable[[Array], Any] = np.asarray

    def keep_frames_on(self, device: Any) -> None:
        """Moves the storage to a device if it fits, so that a batch's observations come as tensors
        there. Call it before any frames are added."""
        import torch

        if (
            device.type != "cuda"
            or self.frames.nbytes < DEVICE_SHARE * torch.cuda.mem_get_info(device)[0]
        ):
            self.frames = torch.zeros(self.frames.shape, dtype=torch.uint8, device=device)
            self._placed = functools.partial(torch.tensor, device=device)

    def filled(self) -> Transitions:
        sample = super().filled()
        if not isinstance(self.frames, np.ndarray):
            sample.obs = cast(Any, sample.obs).numpy(force=True)
        return sample

    def _add_observations(self, block: Transitions) -> None:
        size = self.frame_bytes
        kinds = _link(self.before, self.chain, self.added, size, block.obs, block.next_obs,
                      block.env_index, block.ended)  # fmt: skip
        kept = np.arange(len(block))[-self.span :]
        newest = self._placed(block.next_obs[-self.span :, -size:])
        self.frames[self._placed((self.added + kept) % self.span)] = newest
        for row, (is_first, is_unshifted) in enumerate(kinds.tolist()):
            step = self.added + row
            self.first_obs.pop(step - self.span, None)
            self.whole_next_obs.pop(step - self.span, None)
            if is_first:
                frames = block.obs[row].reshape(self.depth, -1)
                self.first_obs[step] = (
                    frames[:1] if (frames == frames[0]).all() else frames
                ).copy()
            if is_unshifted:
                self.whole_next_obs[step] = block.next_obs[row].reshape(self.depth, -1).copy()

    def cut_episodes(self) -> None:
        super().cut_episodes()
        self.chain.fill(NONE)

    def _read_observations(self, slots: Array, batch: Transitions) -> None:
        obs, next_obs = self._stacks(slots, after=False), self._stacks(batch.last_slots, after=True)
        if isinstance(obs, np.ndarray):
            batch.obs[:], batch.next_obs[:] = obs, next_obs
        else:
            batch.obs, batch.next_obs = obs, next_obs

    def _stacks(self, slots: Array, after: bool) -> Any:
        """Returns the observation before, or after, the step in each slot."""
        steps = self.added - 1 - (self.added - 1 - slots) % self.capacity
        places, unfinished = _trace(self.before, steps, after, self.depth)
        stacks = self.frames[self._placed(places)]
        for row, first, missing in unfinished.tolist():
            stacks[row, :missing] = self._placed(self.first_obs[first][-missing:])
        for row, step in enumerate(steps.tolist() if after and self.whole_next_obs else ()):
            if step in self.whole_next_obs:
                stacks[row] = self._placed(self.whole_next_obs[step])
        return stacks.reshape(len(slots), -1)


@kernel_in_place
def _differ(one: Array, other: Array) -> bool:
    difference = np.uint8(0)
    for index in range(len(one)):
        difference |= one[index] ^ other[index]
    return bool(difference)


@kernel
def _link(
    before: Array,
    chain: Array,
    added: int,
    size: int,
    obs: Array,
    next_obs: Array,
    env_index: Array,
    ended: Array,
) -> Array:
    """Returns, for each row, whether its obs and whether its next_obs must be kept whole."""
    kinds = np.zeros((len(obs), 2), np.bool_)
    for row in range(len(obs)):
        step, env = added + row, env_index[row]
        now, after = np.ascontiguousarray(obs[row]), np.ascontiguousarray(next_obs[row])
        kinds[row, 0], kinds[row, 1] = chain[env] == NONE, _differ(now[size:], after[:-size])
        before[step % len(before)] = chain[env]
        chain[env] = NONE if ended[row] or kinds[row, 1] else step
    return kinds


@kernel
def _trace(before: Array, steps: Array, after: bool, depth: int) -> tuple[Array, Array]:
    """Returns where each stack's frames lie, found from its last frame backwards.

    Also returns (row, first step, frames still missing) for those that reach an episode's start.
    """
    places = np.zeros((len(steps), depth), np.int64)
    unfinished, count = np.empty((len(steps), 3), np.int64), 0
    for row in range(len(steps)):
        step, missing = steps[row], depth
        if after:
            missing -= 1
            places[row, missing] = step % len(before)
        while missing and before[step % len(before)] != NONE:
            step, missing = before[step % len(before)], missing - 1
            places[row, missing] = step % len(before)
        if missing:
            unfinished[count, 0], unfinished[count, 1], unfinished[count, 2] = row, step, missing
            count += 1
    return places, unfinished[:count]
