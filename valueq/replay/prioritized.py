"""Proportional prioritized replay (Schaul et al. 2016)."""

from dataclasses import dataclass

import numpy as np

from valueq.clock import Clock, LinearSchedule
from valueq.compiled import Array, kernel
from valueq.replay import Replay, sum_tree
from valueq.settings import Positive, Share


@dataclass(eq=False)
class PrioritizedReplay(Replay):
    """Draws with probability P proportional to (|error| + floor)^alpha.

    The weights are (P / the batch's smallest P)^-beta, and beta rises to 1 over the run.
    A new transition gets the largest priority so far.
    """

    clock: Clock
    alpha: Share
    beta: Share
    floor: Positive

    STATE = (*Replay.STATE, "annealed_beta", "tree", "largest", "admitted")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.annealed_beta = LinearSchedule(self.clock, self.beta, final=1.0, fraction=1.0)
        self.tree = sum_tree.empty(self.capacity)
        self.largest = 1.0
        self.admitted = 0

    def sample(self, count: int) -> tuple[Array, Array]:
        ring = self.ring
        if self.admitted < ring.added:
            _admit(self.tree, self.admitted, ring.added, ring.capacity, self.largest**self.alpha)
            self.admitted = ring.added
        return _draw(self.tree, self.rng.random(count), self.annealed_beta.now())

    def reprioritize(self, slots: Array, errors: Array) -> None:
        largest = _reprioritize(self.tree, slots, errors, self.floor, self.alpha)
        self.largest = max(self.largest, largest)


@kernel
def _admit(tree: Array, admitted: int, added: int, capacity: int, leaf: float) -> None:
    count = min(added - admitted, capacity)
    slots, leaves = np.empty(count, np.int64), np.empty(count)
    for row in range(count):
        slots[row], leaves[row] = (added - count + row) % capacity, leaf
    sum_tree.assign(tree, slots, leaves)


@kernel
def _draw(tree: Array, uniforms: Array, beta: float) -> tuple[Array, Array]:
    """Draws one slot from each of as many equal slices of the total, as in the paper."""
    count, leaves = len(uniforms), tree[len(tree) // 2 :]
    for row in range(count):
        uniforms[row] = (row + uniforms[row]) / count
    slots = sum_tree.find(tree, uniforms)
    smallest = np.inf
    for slot in slots:
        smallest = min(smallest, leaves[slot])
    weights = np.empty(count)
    for row in range(count):
        weights[row] = (smallest / leaves[slots[row]]) ** beta
    return slots, weights


@kernel
def _reprioritize(tree: Array, slots: Array, errors: Array, floor: float, alpha: float) -> float:
    leaves, largest = np.empty(len(slots)), 0.0
    for row in range(len(slots)):
        priority = abs(errors[row]) + floor
        leaves[row], largest = priority**alpha, max(largest, priority)
    sum_tree.assign(tree, slots, leaves)
    return largest
