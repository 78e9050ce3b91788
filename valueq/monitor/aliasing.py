"""A cheap test of whether discrete observations hide something that the best action depends on."""

from typing import Any

import numpy as np

from valueq.bellman.targets import td_targets
from valueq.compiled import Array
from valueq.envs.episode import Episode
from valueq.envs.generators import seeded
from valueq.monitor.evaluation import Evaluator, RandomQ
from valueq.qfunctions import QFunction, in_batches
from valueq.transitions import CUT, TERMINATED

MOST_STEPS, SHARE_OF_RUN, LONGEST_LAG, MOST_CELLS = 4000, 0.1, 8, 2000
FEWEST_VISITS, SURE = 8, 5.0  # The latter is in standard errors.


def aliased(evaluator: Evaluator, q: QFunction, gamma: float, steps: int) -> tuple[Any, int] | None:
    """Returns an observation at which an earlier one reverses the order of two actions, and how
    many steps earlier that is. It judges by the TD targets of some random steps."""
    spaces, wanted = evaluator.spaces, min(MOST_STEPS, int(SHARE_OF_RUN * steps))
    single = spaces.single
    is_discrete = single.whole.all() and not (single.images or spaces.history or single.horizon)
    if not is_discrete or spaces.actions.factored or wanted < 4 * FEWEST_VISITS:
        return None
    rows: list[tuple[Any, ...]] = []
    with evaluator.fresh() as env, seeded(evaluator.seed):
        episode, random = (
            Episode(env, spaces, "trial", evaluator.seed),
            RandomQ(spaces, evaluator.seed),
        )
        longest, ended = evaluator.longest(env), CUT
        for _ in range(wanted):
            if ended or episode.length >= longest:
                episode.reset()
            seen, time = episode.obs[0].copy(), episode.length
            action = spaces.actions.best(random.values(episode.obs)[0], episode.legal[0])
            reward, ended = episode.step(action)
            discount = gamma * (ended != TERMINATED)
            rows.append(
                (
                    seen,
                    time,
                    action,
                    reward,
                    discount,
                    episode.obs[0].copy(),
                    episode.legal[0].copy(),
                )
            )
    obs, times, actions, rewards, discounts, next_obs, legal = map(
        np.array, zip(*rows, strict=True)
    )
    next_q = in_batches(q, next_obs).astype(float)
    targets = td_targets(rewards, discounts, next_q, next_q, legal)
    distinct, state = np.unique(obs, axis=0, return_inverse=True)
    for lag in range(1, LONGEST_LAG + 1):
        at = np.flatnonzero(times >= lag)
        found = _reversal(state[at], state[at - lag], actions[at], targets[at])
        if found is not None:
            return np.squeeze(distinct[found] + single.starts()).astype(int).tolist(), lag
    return None


def _reversal(state: Array, past: Array, action: Array, target: Array) -> int | None:
    """Returns a state where an action surely wins after one past, and loses after another."""
    for each in np.flatnonzero(np.bincount(state) >= 4 * FEWEST_VISITS):
        here = state == each
        (_, row), (_, column) = (np.unique(x[here], return_inverse=True) for x in (past, action))
        shape = row.max() + 1, column.max() + 1
        if shape[0] * shape[1] > MOST_CELLS or not np.ptp(target[here]):
            continue
        counts, sums = np.zeros(shape), np.zeros(shape)
        np.add.at(counts, (row, column), 1)
        np.add.at(sums, (row, column), target[here])
        means = sums / counts.clip(1)
        errors = np.where(counts >= FEWEST_VISITS, target[here].var() / counts.clip(1), np.inf)
        lead = (means[:, :, None] - means[:, None]) / np.sqrt(errors[:, :, None] + errors[:, None])
        if ((lead.max(axis=0) > SURE) & (lead.min(axis=0) < -SURE)).any():
            return int(each)
    return None
