"""Which states of an MDP lead to which."""

import numpy as np

from valueq.bellman.targets import NO_ACTION
from valueq.compiled import Array, kernel
from valueq.mdp.finite import FiniteMDP


def reachable(mdp: FiniteMDP) -> Array:
    """Returns a mask of the states in which an episode can come to act."""
    return _forwards(*mdp.sparse, mdp.legal, mdp.start > 0)


def finished(mdp: FiniteMDP) -> Array:
    """Returns a mask of the states that no action leaves or is paid in: as good as ended."""
    pair = mdp.pair_of_outcomes()
    state = pair // mdp.actions
    goes_on = ((mdp.successor != state) & ~mdp.ends) | (mdp.rewards.take(pair) != 0)
    return np.bincount(state, goes_on * mdp.probability, mdp.states) == 0


def routes(mdp: FiniteMDP, allowed: Array, goals: Array) -> Array:
    """Returns each state's allowed action on a shortest way to a pair in `goals`, or NO_ACTION."""
    _, successor, weight = mdp.sparse
    pair = mdp.pair_of_outcomes()
    usable = np.flatnonzero((weight > 0) & allowed.ravel()[pair])
    by_successor = usable[np.argsort(successor[usable], kind="stable")]
    first = np.searchsorted(successor[by_successor], np.arange(mdp.states + 1))
    return _backwards(first, pair[by_successor], goals & allowed)


def ending_pairs(mdp: FiniteMDP) -> Array:
    """Returns a mask of the pairs that may end the episode."""
    chance = np.bincount(mdp.pair_of_outcomes(), mdp.probability * mdp.ends, mdp.rewards.size)
    return ((chance > 0) | (np.diff(mdp.first) == 0)).reshape(mdp.rewards.shape)


def policy_mask(policy: Array, actions: int) -> Array:
    """Returns a mask that allows the policy's actions alone."""
    return np.arange(actions) == policy[..., None]


@kernel
def _forwards(first: Array, successor: Array, weight: Array, legal: Array, seen: Array) -> Array:
    waiting = [state for state in range(len(seen)) if seen[state]]
    while waiting:
        state = waiting.pop()
        for action in range(legal.shape[1]):
            pair = state * legal.shape[1] + action
            for outcome in range(first[pair], first[pair + 1] if legal[state, action] else 0):
                if weight[outcome] > 0 and not seen[successor[outcome]]:
                    seen[successor[outcome]] = True
                    waiting.append(np.int64(successor[outcome]))  # type: ignore[arg-type]
    return seen


@kernel
def _backwards(first: Array, incoming: Array, goals: Array) -> Array:
    states, actions = goals.shape
    route, queue, queued = np.full(states, NO_ACTION), np.empty(states, np.int64), 0
    for state in range(states):
        for action in range(actions):
            if goals[state, action] and route[state] == NO_ACTION:
                route[state], queue[queued] = action, state
                queued += 1
    done = 0
    while done < queued:
        for pair in incoming[first[queue[done]] : first[queue[done] + 1]]:
            state = pair // actions
            if route[state] == NO_ACTION:
                route[state], queue[queued] = pair % actions, state
                queued += 1
        done += 1
    return route
