"""An MDP with its objective, and the exact operations on it."""

from functools import cached_property

import numpy as np

from valueq.bellman import planning
from valueq.bellman.targets import NO_ACTION
from valueq.compiled import Array
from valueq.mdp import reach
from valueq.mdp.finite import FiniteMDP

# Beyond this, factorizing is slower than sweeping, and a sparse factor can fill in completely.
MOST_STATES_TO_FACTORIZE = 1000
MOST_SWEEPS = 100_000
# Differences below this share of the values' size are rounding.
ROUNDING = 1e-12


class Problem:
    """Values have a row for each state. With a horizon they have one for each step and state,
    step after step, and are 0 from the horizon on."""

    def __init__(self, mdp: FiniteMDP, gamma: float, horizon: int | None = None) -> None:
        self.mdp = mdp
        self.gamma = gamma
        self.horizon = horizon
        self.layers = horizon or 1
        self.legal = np.tile(mdp.legal, (horizon, 1)) if horizon else mdp.legal
        self.rows = len(self.legal)
        self.undiscounted = gamma == 1 and not horizon

    def backup(self, v: Array, out: Array | None = None) -> Array:
        """Q = R + gamma P V"""
        mdp = self.mdp
        q = (np.empty(self.legal.shape) if out is None else out).reshape(self.layers, -1)
        following = np.append(v[mdp.states :], np.zeros(mdp.states)) if self.horizon else v
        for layer, values in enumerate(following.reshape(self.layers, -1)):
            planning.backup(*mdp.sparse, mdp.rewards.ravel(), self.gamma, values, q[layer])
        return q.reshape(self.legal.shape)

    def state_values(self, q: Array) -> Array:
        v = np.empty(self.rows)
        planning.state_values(q, self.legal, v)
        return v

    def greedy(self, q: Array) -> Array:
        return np.where(self.legal, q, -np.inf).argmax(axis=1)

    def start_value(self, v: Array) -> float:
        possible = np.flatnonzero(self.mdp.start)
        return float(self.mdp.start[possible] @ v[possible])

    def induct(
        self, legal: Array | None = None, rewards: Array | None = None, cap: Array | None = None
    ) -> Array:
        """Finite-horizon Q by backward induction. `legal` and `rewards` may differ by step."""
        mdp = self.mdp
        q = np.empty((self.layers, *mdp.rewards.shape))
        planning.induct(
            *mdp.sparse,
            (mdp.rewards if rewards is None else rewards).reshape(-1, mdp.rewards.size),
            self.gamma,
            (mdp.legal if legal is None else legal).reshape(-1, *mdp.rewards.shape),
            np.full(self.layers, np.inf) if cap is None else cap,
            q,
        )
        return q.reshape(self.legal.shape)

    def bracket(self, old: Array, new: Array) -> tuple[float, float]:
        """With `new` one backup of `old`, the fixed point is within an error of new + shift.

        Returns (shift, error), by MacQueen's (1966) bounds. At gamma 1 there is no such bound,
        and the error is the largest change.
        """
        least, greatest = planning.change_range(old, new)
        if self.undiscounted or self.horizon:
            return 0.0, max(-least, greatest) * self.layers
        if self.mdp.can_end:  # The end is one more state, whose value never changes.
            least, greatest = min(least, 0), max(greatest, 0)
        future = self.gamma / (1 - self.gamma)
        return future * (greatest + least) / 2, future * (greatest - least) / 2

    def raised(self, q: Array, shift: float) -> Array:
        """The backup `q`, had every value behind it been `shift` higher."""
        if not self.mdp.can_end:
            return q + self.gamma * shift
        return q + self.backup(np.full(self.rows, shift)) - self.mdp.rewards

    def evaluate(self, policy: Array, guess: Array | None = None) -> Array:
        """The policy's values, to rounding. NaN where rewards can go on for ever undiscounted."""
        mdp = self.mdp
        if self.horizon:
            return self.induct(reach.only(policy, mdp.actions))[np.arange(self.rows), policy]
        idle = endless = np.zeros(mdp.states, bool)
        if self.undiscounted:
            idle, endless = self._idle_and_endless(policy)
        first, successor, weight, rewards = self._chain(policy)
        origin = np.repeat(np.arange(mdp.states), np.diff(first))
        weight[(idle | endless)[origin]] = 0
        if mdp.states <= MOST_STATES_TO_FACTORIZE:
            system = np.eye(mdp.states)
            np.add.at(system, (origin, successor), -self.gamma * weight)
            v = np.linalg.solve(system, rewards)
        else:
            v = np.zeros(mdp.states) if guess is None else np.nan_to_num(guess)
            v = self._sweep((first, successor, weight, rewards), v, MOST_SWEEPS, None)
        return np.where(endless, np.nan, v)

    def approach(self, policy: Array, v: Array, sweeps: int, tolerance: float) -> Array:
        """Up to `sweeps` backups of `v` under the policy."""
        if not self.horizon:
            return self._sweep(self._chain(policy), v, sweeps, tolerance)
        for _ in range(sweeps):
            v = self.backup(v)[np.arange(self.rows), policy]
        return v

    def _chain(self, policy: Array) -> tuple[Array, ...]:
        pairs = np.arange(self.mdp.states) * self.mdp.actions + policy
        planning.restrict(*self.mdp.sparse, policy, self._chain_room)
        first, successor, weight = self._chain_room
        return first, successor[: first[-1]], weight[: first[-1]], self.mdp.rewards.take(pairs)

    @cached_property
    def _chain_room(self) -> tuple[Array, Array, Array]:
        """Reused, because fresh pages cost more than filling them. Those never touched are free."""
        first, successor, weight = self.mdp.sparse
        return (
            np.zeros(self.mdp.states + 1, first.dtype),
            np.empty_like(successor),
            np.empty_like(weight),
        )

    def _sweep(
        self, chain: tuple[Array, ...], v: Array, sweeps: int, tolerance: float | None
    ) -> Array:
        first, successor, weight, rewards = chain
        old, new, shift = np.empty_like(v), v.copy(), 0.0
        for _ in range(sweeps):
            old, new = new, old
            planning.backup(first, successor, weight, rewards, self.gamma, old, new)
            shift, error = self.bracket(old, new)
            if error <= (tolerance or self.resolution(new)):
                return new + shift
        return new

    def resolution(self, v: Array) -> float:
        """The smallest error that rounding lets `bracket` show, for values like these."""
        future = 1 / (1 - self.gamma) if self.gamma < 1 else 1
        return float(max(v.max(), -v.min())) * max(ROUNDING, 1e-15 * future)

    def _idle_and_endless(self, policy: Array) -> tuple[Array, Array]:
        """The states from which no reward follows, and those from which rewards may never stop."""
        mdp, taken = self.mdp, reach.only(policy, self.mdp.actions)
        idle = reach.routes(mdp, taken, mdp.rewards != 0) == NO_ACTION
        trapped = reach.routes(mdp, taken, reach.ending_pairs(mdp) | idle[:, None]) == NO_ACTION
        return idle, reach.routes(mdp, taken, trapped[:, None] & taken) != NO_ACTION
