"""The compiled updates of a table. `tables` holds layers of shape (state, action)."""

import numpy as np

from valueq.bellman.targets import td_target
from valueq.compiled import Array, kernel, kernel_in_place
from valueq.learners.tally import record
from valueq.spaces.grid import timed_cell

# The layers: Q to act on, then an estimate and its visit counts, then its twin's.
ACTING, FIRST, SECOND = 0, 1, 3


@kernel
def twin_of(tables: Array, own: int) -> int:
    """Returns the layer of the other estimate, or `own` if there is only one."""
    return FIRST + SECOND - own if len(tables) > SECOND else own


@kernel_in_place
def move(
    tables: Array, own: int, lr: float, power: float, state: int, action: int, error: float
) -> None:
    """Q(s, a) += lr / n(s, a)^power * error"""
    tables[own, state, action] += lr / tables[own + 1, state, action] ** power * error
    twins = tables[own, state, action] + tables[twin_of(tables, own), state, action]
    tables[ACTING, state, action] = twins / 2


@kernel_in_place
def visit(
    tables: Array, own: int, lr: float, power: float, state: int, action: int, target: float
) -> float:
    """Counts a visit to the pair and moves its Q towards `target`. Returns the TD error."""
    error = target - tables[own, state, action]
    tables[own + 1, state, action] += 1
    move(tables, own, lr, power, state, action, error)
    return error


@kernel_in_place
def learn(
    axes: Array,
    tables: Array,
    lr: float,
    power: float,
    totals: Array,
    obs: Array,
    actions: Array,
    rewards: Array,
    discounts: Array,
    next_obs: Array,
    next_legal: Array,
    own: int,
    targets: Array,
) -> float:
    """Visits each transition's pair in turn. Without `targets`, it takes Q-learning's.

    Returns the last TD error, or the first that is not finite.
    """
    error = 0.0
    for row in range(len(actions)):
        state, successor = timed_cell(axes, obs[row]), timed_cell(axes, next_obs[row])
        if len(targets):
            target = targets[row]
        else:
            picks, values = tables[own, successor], tables[twin_of(tables, own), successor]
            target = td_target(rewards[row], discounts[row], picks, values, next_legal[row])
        error = visit(tables, own, lr, power, state, actions[row], target)
        record(totals, 0.5 * error * error, target - error, error)
        if not np.isfinite(error):
            break
    return error
