"""Aggregates over seeds, after Agarwal et al. (2021). Intervals are 95% percentile bootstraps."""

from collections.abc import Callable

import numpy as np
from scipy import stats

RESAMPLES, BAND_RESAMPLES = 2000, 500
CURVE_POINTS = 100

# An estimate and its interval, whose ends are NaN for a single seed.
Estimate = tuple[float, float, float]


def interquartile_mean(scores: np.ndarray) -> Estimate:
    return _bootstrap(lambda each: stats.trim_mean(each, 0.25, axis=-1), scores)


def probability_of_improvement(scores: np.ndarray, baseline: np.ndarray) -> Estimate:
    """That a run of the first group beats a run of the second, with ties counting half."""

    def share(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
        ranks = stats.rankdata(np.concatenate([ours, theirs], axis=-1), axis=-1)
        return (ranks[..., : len(scores)].mean(axis=-1) - (len(scores) + 1) / 2) / len(baseline)

    return _bootstrap(share, scores, baseline)


def band(curves: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Steps, and the mean curve with its interval. A run that ended early holds its last value."""
    first, last = max(curve[0, 0] for curve in curves), max(curve[-1, 0] for curve in curves)
    steps = np.linspace(first, last, CURVE_POINTS)
    values = np.array([np.interp(steps, *curve.T) for curve in curves])
    count = len(curves)
    times_drawn = np.random.default_rng(0).multinomial(
        count, np.full(count, 1 / count), BAND_RESAMPLES
    )
    low, high = np.percentile(times_drawn @ values / count, [2.5, 97.5], axis=0)
    return steps, values.mean(axis=0), low, high


def _bootstrap(statistic: Callable[..., np.ndarray], *samples: np.ndarray) -> Estimate:
    estimate = float(statistic(*samples))
    if min(map(len, samples)) < 2:
        return estimate, np.nan, np.nan
    rng = np.random.default_rng(0)
    resampled = (rng.choice(sample, (RESAMPLES, len(sample))) for sample in samples)
    low, high = np.percentile(statistic(*resampled), [2.5, 97.5])
    return estimate, float(low), float(high)
