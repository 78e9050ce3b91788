"""Choosing the steps that test a model best."""

from dataclasses import replace

import numpy as np

from valueq.bellman import planning
from valueq.mdp.finite import FiniteMDP

# A pair one step further away is worth this much as a destination.
DISCOUNT, SWEEPS = 0.98, 100
ORDINARY_INTEREST = 0.01


class Tour:
    """Heads for the pairs of most interest, by the model's own account of the way there.

    A pair is of interest while it has had few tries, the more so if it has a rare reward or
    ending, such as a goal. It also is while its rewards seem to differ from the model's.
    """

    def __init__(self, mdp: FiniteMDP) -> None:
        self.mdp = replace(mdp, legal=mdp.legal.copy())
        assert mdp.outcome_rewards is not None
        kind = 2 * np.unique(mdp.outcome_rewards, return_inverse=True)[1] + mdp.ends
        rarity = mdp.probability / np.sqrt(np.bincount(kind)[kind])
        by_pair = np.bincount(mdp.pair_of_outcomes(), rarity, mdp.rewards.size)
        self.weight = ORDINARY_INTEREST + by_pair.reshape(mdp.legal.shape)
        self.tries = np.zeros(mdp.legal.shape)
        self.error_sums = np.zeros(mdp.legal.shape)
        self.largest_error = 0.0
        self.q = np.zeros(mdp.legal.shape)

    def plan(self) -> None:
        """Values each pair by the most interesting one that it is, or leads to."""
        mdp, tries = self.mdp, self.tries + 1
        interest = (self.weight + np.abs(self.error_sums) / (self.largest_error or 1)) / tries
        v, no_rewards = np.empty(mdp.states), np.zeros(self.q.size)
        self.q[:] = interest
        for _ in range(SWEEPS):
            planning.state_values(self.q, mdp.legal, v)
            planning.backup(*mdp.sparse, no_rewards, DISCOUNT, v, self.q.reshape(-1))
            np.maximum(self.q, interest, out=self.q)
        self.q[~mdp.legal] = -np.inf

    def choose(self, state: int) -> int:
        return int(self.q[state].argmax())

    def forbid(self, state: int, actions: np.ndarray) -> None:
        """Makes the actions that this mask marks illegal, in the tour's own copy of the MDP."""
        self.mdp.legal[state, actions] = False
        self.q[state, actions] = -np.inf

    def record(
        self, state: int, action: int, successor: int | None, probability: float, error: float
    ) -> None:
        """Counts a try, whose reward was off by `error`, and updates the plan for that pair."""
        pair = state, action
        self.tries[pair] += 1
        self.error_sums[pair] += error
        self.largest_error = max(self.largest_error, abs(error))
        doubt = abs(self.error_sums.item(pair)) / (self.largest_error or 1)
        interest = (self.weight.item(pair) + doubt) / (self.tries.item(pair) + 1)
        onward = 0.0 if successor is None else DISCOUNT * max(self.q[successor].tolist())
        self.q[pair] = (1 - probability) * self.q.item(pair) + probability * max(interest, onward)
