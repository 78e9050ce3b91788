"""What a policy would earn, estimated from episodes of a log that it did not learn from."""

from dataclasses import dataclass, replace
from typing import Any

import gymnasium as gym
import numpy as np

from valueq.bellman.targets import future_steps
from valueq.clock import Clock
from valueq.compiled import Array
from valueq.explore.dithering import greedy
from valueq.learners.backups import Greedy
from valueq.learners.cloning import Clone, small_network
from valueq.learners.dqn import GradientQ
from valueq.learners.losses import squared
from valueq.learners.target_updates import Hard
from valueq.logs.log import Log
from valueq.logs.values import LSTD, Value, pooled, principal_features
from valueq.qfunctions import QFunction, in_batches
from valueq.replay.uniform import UniformReplay
from valueq.rewards import RewardSizes
from valueq.sources.logged import Logged
from valueq.spaces import Spaces
from valueq.trainer import train
from valueq.transitions import TERMINATED

# A decision is covered if, at the chance that the rule gives its action, the log would hold it
# this many times.
FEWEST_TRIES = 10
# A log counts as a table up to this many states. Beyond a few, its counts must not be too thin.
MOST_STATES, FEW_STATES, FEWEST_EFFECTIVE_ROWS = 2000, 50, 100
ROUNDING = 1e-5  # A smaller share of the values is no gain, however sure.
UPDATES, BATCH_SIZE, TARGET_PERIOD = 6000, 128, 10


@dataclass
class Evaluation:
    """The policy's fit and the logged rule's on one log. `uncovered` flags the rows where the log
    cannot tell what the policy's action does. There, the logged action stands in for it."""

    policy: LSTD
    logged: LSTD
    agrees: Array
    uncovered: Array

    def uncovered_share(self) -> float:
        everywhere = np.ones(len(self.uncovered))
        return min(self.policy.visits_to(self.uncovered) / self.policy.visits_to(everywhere), 1.0)

    def with_slack(self, value: Value) -> Value:
        """Allows each uncovered decision to lead to the best state or to the worst."""
        span = np.ptp(self.logged.values[self.logged.rows]) + np.ptp(self.logged.log.reward)
        return replace(value, slack=float(span) * self.policy.visits_to(self.uncovered))


def estimate(q: QFunction, log: Log, gamma: float, other: Log | None = None) -> dict[str, Any]:
    """Returns the `estimate` of result.json.

    Features and the rule's clone are learned from the `other` episodes. With none, each half of
    the log takes them from the other half.
    """
    rng, method = np.random.default_rng(0), "counts"
    if not (evaluations := _by_counts(q, log, gamma)):
        halves, method = (log.share(0, 0.5), log.share(0.5, 1)), "fitted Q evaluation"
        pairs = [(other, log)] if other else [halves, halves[::-1]]
        evaluations = [_by_network(q, *pair, gamma, rng) for pair in pairs]
    fitted = pooled(
        [each.with_slack(each.policy.value(each.logged.surprise())) for each in evaluations]
    )
    logged = pooled([each.logged.value() for each in evaluations])
    value, more = fitted, {}
    if log.propensity is not None and all(each.policy.log.is_whole() for each in evaluations):
        ratios = (each.agrees / each.policy.log.propensity for each in evaluations)
        corrected = [
            each.policy.doubly_robust(ratio, each.logged.surprise())
            for each, ratio in zip(evaluations, ratios, strict=True)
        ]
        values, effective, enough = zip(*corrected, strict=True)
        robust = replace(pooled(values), slack=fitted.slack)
        more["doubly_robust"] = _figures(robust, log, gamma) | {
            "effective_episodes": sum(effective)
        }
        if all(enough):
            value, method = robust, "doubly robust"
    rounding = ROUNDING * (abs(logged.mean) + np.abs(log.reward).max())
    return {
        **_figures(value, log, gamma),
        "logged": (rule := _figures(logged, log, gamma)["mean"]),
        "gain": _figures(replace(value - logged, slack=value.slack + rounding), log, gamma, rule),
        "covered": 1 - float(np.mean([each.uncovered_share() for each in evaluations])),
        "agreement": float(np.mean([each.agrees.mean() for each in evaluations])),
        "method": method,
        "fitted": _figures(fitted, log, gamma),
        **more,
        "gamma": gamma,
        "rows": len(log.moves),
        "episodes": int(np.count_nonzero(log.step == 0)),
    }


def _by_counts(q: QFunction, log: Log, gamma: float) -> list[Evaluation]:
    """Evaluates exactly on the counted model, if the log is a table that tried nearly all
    that the policy does."""
    from scipy import sparse

    # What is allowed is part of the state, since the policy's action depends on it.
    rows = np.hstack([(log.obs + 0.0).view(np.uint8), np.packbits(log.legal, axis=1)])
    rows = rows.view(f"V{rows.shape[1]}")[:, 0]
    if _horizon(log) or len(np.unique(rows[: 5 * MOST_STATES])) > MOST_STATES:
        return []
    _, state = np.unique(rows, return_inverse=True)
    if (states := state.max() + 1) > min(MOST_STATES, len(log) / 2):
        return []
    agrees = log.greedy_actions(q) == log.action
    uncovered = (np.bincount(state[log.moves], agrees[log.moves], states) == 0)[state]
    features = sparse.csr_array((np.ones(len(log)), (np.arange(len(log)), state)))
    fits = (LSTD(log, features, 1.0 * each, gamma) for each in (agrees | uncovered, state >= 0))
    evaluation = Evaluation(next(fits), next(fits), agrees, uncovered)
    value = evaluation.with_slack(evaluation.policy.value())
    is_reached = evaluation.policy.visits_to(uncovered) > 1e-6
    is_thin = states > FEW_STATES and evaluation.policy.effective_rows() < FEWEST_EFFECTIVE_ROWS
    return [] if is_thin or (is_reached and value.slack > value.error / 2) else [evaluation]


def _by_network(
    q: QFunction, other: Log, log: Log, gamma: float, rng: np.random.Generator
) -> Evaluation:
    clone = Clone(other, rng).fit()
    least = min(FEWEST_TRIES / len(other), 0.5 / log.spaces.actions.count)

    def decisions(each: Log) -> tuple[Array, Array]:
        chosen = each.greedy_actions(q)
        return chosen, clone.chances(each.obs, each.legal)[np.arange(len(each)), chosen]

    chosen, chance = decisions(other)
    horizon = _horizon(other)
    net = _fitted_q(
        _timed(other, horizon), np.where(chance < least, other.action, chosen), gamma, rng
    )
    chosen, chance = decisions(log)
    agrees, uncovered = chosen == log.action, chance < least
    weight = np.where(uncovered, 1.0, agrees / chance.clip(least))
    obs = _timed(log, horizon).obs
    values = in_batches(net, obs)[np.arange(len(log)), np.where(uncovered, log.action, chosen)]
    features = principal_features(net.hidden(obs), values)
    everything = np.ones(len(log))
    fits = (LSTD(log, features, each, gamma) for each in (weight, everything))
    return Evaluation(next(fits), next(fits), agrees, uncovered)


def _fitted_q(log: Log, actions: Array, gamma: float, rng: np.random.Generator) -> Any:
    """Returns a network that has learned the Q-function of the policy that takes these actions."""
    # With only the policy's action legal, the greedy backup is that of fitted Q evaluation.
    log = replace(log, legal=np.eye(log.spaces.actions.count, dtype=bool)[actions])
    clock, sizes, spaces = Clock(UPDATES), RewardSizes(), log.spaces
    learner = GradientQ(
        spaces=spaces,
        clock=clock,
        rng=rng,
        reward_sizes=sizes,
        net=small_network(spaces, rng, dueling=True, weight_decay=3000 / max(len(log), 3000)),
        buffer=UniformReplay(spaces, rng, len(log), 1),
        backup=Greedy(),
        loss=squared(),
        explore=greedy(clock, rng),
        target=Hard(TARGET_PERIOD),
        lr=3e-3,
        lr_schedule="linear",
        max_grad_norm=None,
        batch_size=BATCH_SIZE,
        n_step=1,
        warmup=0,
        train_every=TARGET_PERIOD,
        gradient_steps=TARGET_PERIOD,
        centre_rewards=True,
    )
    for _ in train(Logged(log, clock, gamma), learner, clock, sizes):
        pass
    return learner.online


def _horizon(log: Log) -> int | None:
    """Returns the length at which episodes terminate, if many do so at the longest one's."""
    longest = log.step.max()
    at_the_end = np.count_nonzero((log.step == longest) & (log.ended == TERMINATED))
    is_fixed = longest and at_the_end > max(1, np.count_nonzero(log.ended) / 10)
    return int(longest) + 1 if is_fixed else None


def _timed(log: Log, horizon: int | None) -> Log:
    """Returns the log without a history's layout, and with the step as a column if time matters."""
    parts = [log.spaces.observations.space, gym.spaces.Box(0, horizon or 1, ())]
    spaces = Spaces(gym.spaces.Tuple(parts), log.spaces.actions)
    time = (log.step * bool(horizon)).astype(np.float32)
    return replace(log, spaces=spaces, obs=np.column_stack([log.obs, time]))


def _figures(value: Value, log: Log, gamma: float, less: float = 0.0) -> dict[str, float]:
    """Returns the mean and the interval, within what the log's rewards could add up to."""
    steps = future_steps(gamma) if (log.ended == 0).any() else 1
    ends = [each * count for each in (log.reward.min(), log.reward.max()) for count in (1, steps)]
    figures = np.clip([value.mean, *value.interval()], min(ends) - less, max(ends) - less)
    return dict(zip(("mean", "low", "high"), figures.tolist(), strict=True))
