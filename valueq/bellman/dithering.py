"""Rules that turn a row of Q-values into a probability for each action.

Each gives 0 to an illegal action and treats tied actions alike.
"""

import numpy as np

from valueq.bellman.targets import NO_ACTION, best_action
from valueq.compiled import Array, kernel, kernel_in_place

EPSILON_GREEDY, EPSILON_NON_GREEDY, BOLTZMANN, INVERSE_GAP = range(4)


@kernel_in_place
def probabilities(rule: int, strength: float, q: Array, legal: Array, out: Array) -> None:
    """Fills `out`. `strength` is the rule's one parameter, and gap is max Q - Q(a).

    EPSILON_GREEDY      epsilon is spread over all legal actions
    EPSILON_NON_GREEDY  epsilon is spread over those that are not greedy
    INVERSE_GAP         a non-greedy action gets 1 / (actions + lambda * gap) (Abe and Long 1999)
    BOLTZMANN           proportional to exp(-gap / temperature)
    """
    top = q[best_action(q, legal)]
    allowed = greedy = 0
    for action in range(len(q)):
        allowed += legal[action]
        greedy += legal[action] and not q[action] < top

    others = 0.0
    for action in range(len(q)):
        out[action] = 0.0
        if legal[action] and q[action] < top:
            gap = top - q[action]
            if rule == EPSILON_GREEDY:
                out[action] = strength / allowed
            elif rule == EPSILON_NON_GREEDY:
                out[action] = strength / (allowed - greedy)
            elif rule == INVERSE_GAP:
                out[action] = 1 / (allowed + strength * gap)
            else:
                out[action] = np.exp(-gap / strength)
            others += out[action]

    for action in range(len(q)):
        is_greedy = legal[action] and not q[action] < top
        if rule == BOLTZMANN and greedy:
            out[action] = (1.0 if is_greedy else out[action]) / (greedy + others)
        elif is_greedy:
            out[action] = (1 - others) / greedy


@kernel
def batch_probabilities(rule: int, strength: float, q: Array, legal: Array) -> Array:
    """Returns `probabilities` for each row of `q`."""
    probs = np.empty(q.shape)
    for row in range(len(q)):
        probabilities(rule, strength, q[row], legal[row], probs[row])
    return probs


@kernel_in_place
def draw(weights: Array, uniform: float) -> int:
    """Returns the index at which the running sum passes `uniform`, never one of weight 0."""
    drawn = 0
    for index in range(len(weights)):
        if weights[index] > 0:
            drawn = index
            uniform -= weights[index]
            if uniform < 0:
                break
    return drawn


@kernel
def choose(
    rule: int, strength: float, q: Array, legal: Array, uniforms: Array, first: int = 0
) -> Array:
    """Draws an action for each row of `q`, with the numbers in `uniforms` from `first` on."""
    actions = np.empty(len(q), np.int64)
    weights = np.empty(q.shape[1])
    for row in range(len(q)):
        uniform, actions[row] = uniforms[first + row], NO_ACTION
        # The other actions share at most epsilon, at the two ends of the range.
        if rule <= EPSILON_NON_GREEDY and strength < uniform < 1 - strength:
            actions[row] = _sole_best(q[row], legal[row])
        if actions[row] == NO_ACTION:
            probabilities(rule, strength, q[row], legal[row], weights)
            actions[row] = draw(weights, uniform)
    return actions


@kernel_in_place
def _sole_best(q: Array, legal: Array) -> int:
    """Returns the best legal action, or NO_ACTION if another is as good."""
    best, rivals = best_action(q, legal), 0
    for action in range(len(q)):
        rivals += legal[action] & (not q[action] < q[best])
    return best if rivals == 1 else NO_ACTION
