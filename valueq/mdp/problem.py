"""An MDP with its objective, and the exact operations on it."""

from functools import cached_property

import numpy as np

from valueq.bellman import planning
from valueq.bellman.targets import NO_ACTION
from valueq.compiled import Array
from valueq.mdp import reach
from valueq.mdp.finite import ORDINARY_RANGE, FiniteMDP

# Beyond this, factorizing is slower than sweeping, and a sparse factor can fill in completely.
MOST_STATES_TO_FACTORIZE = 1000
MOST_SWEEPS = 100_000
# Differences below this share of the values' size are rounding.
ROUNDING = 1e-12
# A time limit is worth a mention once it changes a policy's value by this share.
NOTABLE_SHARE = 0.01

# The Markov chain that a policy makes of an MDP: `first`, `successor`, `weight` and the rewards.
Chain = tuple[Array, Array, Array, Array]


class Problem:
    """An MDP with a discount and perhaps a horizon.

    Values have a row for each state. With a horizon they have one for each step and state, step
    after step, and are 0 from the horizon on.
    """

    def __init__(self, mdp: FiniteMDP, gamma: float, horizon: int | None = None) -> None:
        self.mdp = mdp
        self.gamma = gamma
        self.horizon = horizon
        self.layers = horizon or 1
        self.legal = np.tile(mdp.legal, (horizon, 1)) if horizon else mdp.legal
        self.rows = len(self.legal)
        self.undiscounted = gamma == 1 and not horizon
        future = 1 / (1 - gamma) if gamma < 1 else 1
        self.rounding = max(ROUNDING, planning.LAST_BITS * future)
        self._most_steps = max(future, 1000)

    def backup(self, v: Array, out: Array | None = None) -> Array:
        """Returns Q = R + gamma P V."""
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

    def backward_induction(
        self, legal: Array | None = None, rewards: Array | None = None, cap: Array | None = None
    ) -> Array:
        """Returns Q by backward induction. `legal` and `rewards` may differ by step."""
        mdp = self.mdp
        q = np.empty((self.layers, *mdp.rewards.shape))
        planning.backward_induction(
            *mdp.sparse,
            (mdp.rewards if rewards is None else rewards).reshape(-1, mdp.rewards.size),
            self.gamma,
            (mdp.legal if legal is None else legal).reshape(-1, *mdp.rewards.shape),
            np.full(self.layers, np.inf) if cap is None else cap,
            q,
        )
        return q.reshape(self.legal.shape)

    def error_bound(self, old: Array, new: Array) -> tuple[float, float]:
        """Returns (shift, error) such that the fixed point is within `error` of `new` + `shift`.

        `new` is one backup of `old`, and the bound is MacQueen's (1966). At gamma 1 there is no
        such bound, and the error is the largest change.
        """
        least, greatest = planning.change_range(old, new)
        if self.undiscounted or self.horizon:
            return 0.0, max(-least, greatest) * self.layers
        if self.mdp.can_end:  # The end is one more state, whose value never changes.
            least, greatest = min(least, 0), max(greatest, 0)
        future = self.gamma / (1 - self.gamma)
        shift = future * (greatest + least) / 2
        # A shift that cancels huge values leaves their rounding behind.
        opposed = -new.min() if shift > 0 else new.max()
        cancelled = opposed if 0 < opposed < 2 * abs(shift) else 0.0
        return shift, float(future * ((greatest - least) / 2 + planning.LAST_BITS * cancelled))

    def shifted_backup(self, q: Array, shift: float) -> Array:
        """Returns what the backup `q` would be, had every value behind it been `shift` higher."""
        if not self.mdp.can_end:
            return q + self.gamma * shift
        return q + (self.backup(np.full(self.rows, shift)) - self.mdp.rewards)

    def evaluate(self, policy: Array, guess: Array | None = None) -> Array:
        """Returns the policy's values. They are NaN where undiscounted rewards may never stop."""
        mdp = self.mdp
        if self.horizon:
            return self.backward_induction(reach.policy_mask(policy, mdp.actions))[
                np.arange(self.rows), policy
            ]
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
            # Refinement removes the rounding that huge values leak into the ordinary ones.
            for _ in range(2 if np.abs(rewards).max() > ORDINARY_RANGE * mdp.reward_size else 0):
                v += np.linalg.solve(system, rewards - system @ v)
        else:
            v = np.zeros(mdp.states) if guess is None else np.nan_to_num(guess)
            v = self._sweep((first, successor, weight, rewards), v, MOST_SWEEPS, None)
        return np.where(endless, np.nan, v)

    def partly_evaluate(self, policy: Array, v: Array, sweeps: int, tolerance: float) -> Array:
        """Returns `v` after up to `sweeps` backups under the policy."""
        if not self.horizon:
            return self._sweep(self._chain(policy), v, sweeps, tolerance)
        for _ in range(sweeps):
            v = self.backup(v)[np.arange(self.rows), policy]
        return v

    def time_limit_warning(self, q: Array) -> str | None:
        """Returns a warning if the time limit keeps the greedy policy from its exact value."""
        limit, policy = self.mdp.time_limit, self.greedy(q)
        if not limit or limit >= (self.horizon or MOST_SWEEPS):
            return None
        v = self.evaluate(policy, self.state_values(q))
        exact = self.start_value(v)
        notable = NOTABLE_SHARE * abs(exact) + self.resolution(np.nan_to_num(v))
        lost = self.start_value(self._value_after(limit, policy, np.nan_to_num(v), notable / 1000))
        if not abs(lost) > notable:
            return None
        return (
            f"The exact value {exact:.4g} ignores the time limit of {limit:,} steps, within which "
            f"this policy is worth {exact - lost:.4g}. To plan for the limit, set "
            f"algo.horizon={limit}; to lift it, raise env.max_episode_steps."
        )

    def _value_after(self, steps: int, policy: Array, v: Array, tolerance: float) -> Array:
        """Returns the part of the policy's values `v` that is earned after the first `steps`."""
        layers = policy.reshape(self.layers, -1)
        first, successor, weight, rewards = self._chain(layers[0])
        later, no_rewards = v.reshape(self.layers, -1)[steps % self.layers], 0 * rewards
        for step in reversed(range(steps)):
            if self.horizon:
                first, successor, weight, _ = self._chain(layers[step])
            old, later = later, np.empty_like(later)
            planning.backup(first, successor, weight, no_rewards, self.gamma, old, later)
            if (np.abs(later).max() if self.mdp.can_end else np.ptp(later)) <= tolerance:
                return later * self.gamma**step  # The remaining steps would only discount it.
        return later

    def _chain(self, policy: Array) -> Chain:
        pairs = np.arange(self.mdp.states) * self.mdp.actions + policy
        planning.restrict(*self.mdp.sparse, policy, self._chain_room)
        first, successor, weight = self._chain_room
        return first, successor[: first[-1]], weight[: first[-1]], self.mdp.rewards.take(pairs)

    @cached_property
    def _chain_room(self) -> tuple[Array, Array, Array]:
        """Arrays that `_chain` reuses, because fresh pages cost more than filling them."""
        first, successor, weight = self.mdp.sparse
        starts = np.zeros(self.mdp.states + 1, first.dtype)
        return starts, np.empty_like(successor), np.empty_like(weight)

    def _sweep(self, chain: Chain, v: Array, sweeps: int, tolerance: float | None) -> Array:
        old, new, shift = np.empty_like(v), v.copy(), 0.0
        for _ in range(sweeps):
            old, new = new, old
            planning.backup(*chain, self.gamma, old, new)
            shift, error = self.error_bound(old, new)
            if error <= (tolerance or self.resolution(new)):
                # Where episodes end, one shift for all states can overshoot more each time.
                return new if self.mdp.can_end else new + shift
        return new

    def resolution(self, v: Array) -> float:
        """Returns the smallest error that rounding lets `error_bound` show in ordinary values."""
        largest = min(max(v.max(), -v.min()), self.mdp.reward_size * self._most_steps)
        return float(largest) * self.rounding

    def _idle_and_endless(self, policy: Array) -> tuple[Array, Array]:
        """Returns the states from which no reward follows, and those where they may never stop."""
        mdp, taken = self.mdp, reach.policy_mask(policy, self.mdp.actions)
        idle = reach.routes(mdp, taken, mdp.rewards != 0) == NO_ACTION
        trapped = reach.routes(mdp, taken, reach.ending_pairs(mdp) | idle[:, None]) == NO_ACTION
        return idle, reach.routes(mdp, taken, trapped[:, None] & taken) != NO_ACTION
