"""Aggregates over seeds, after Agarwal et al. (2021), with 95% intervals that suit few seeds.

A plain percentile bootstrap over three seeds misses the true value a quarter of the time.
"""

import math

import numpy as np
from scipy import stats

RESAMPLES = 2000
CURVE_POINTS = 100
TAIL = 0.025
# Student's t assumes normal scores, which a few seeds cannot make up for. So for n seeds, the tail
# is cut by this share over n.
FEW_SEEDS_ALLOWANCE = 1.5
# A small sample's skewness understates that of its source, by about this factor.
SKEW_ALLOWANCE = 2.0

# An estimate and its interval, whose ends are NaN for a single seed.
Estimate = tuple[float, float, float]


def interquartile_mean(scores: np.ndarray) -> Estimate:
    """Returns the mean of the middle half of the scores.

    Its interval spans two: Tukey and McLaughlin's (1963) t-interval, which reaches beyond a few
    scores, and Hesterberg's (2015) expanded bootstrap, which allows for two peaks.
    """
    count, cut = len(scores), len(scores) // 4
    middle = np.sort(scores)[cut : count - cut]
    estimate = float(middle.mean())
    if count < 2:
        return estimate, np.nan, np.nan
    winsorized = np.clip(scores, middle[0], middle[-1])
    error = winsorized.std(ddof=1) * math.sqrt(count) / len(middle)
    half = _student(count, len(middle)) * error
    resampled = np.sort(np.random.default_rng(0).choice(scores, (RESAMPLES, count)))
    tail = stats.norm.sf(_student(count, count) * math.sqrt(count / (count - 1)))
    low, high = np.quantile(resampled[:, cut : count - cut].mean(axis=1), [tail, 1 - tail])
    return estimate, float(min(low, estimate - half)), float(max(high, estimate + half))


def pooled_interquartile_mean(by_env: list[np.ndarray]) -> Estimate:
    """Returns that of several environments' scores together. Its interval resamples each one's
    seeds, and is widened as Hesterberg (2015) does for few of them."""
    estimate, fewest = float(stats.trim_mean(np.concatenate(by_env), 0.25)), min(map(len, by_env))
    if fewest < 2:
        return estimate, np.nan, np.nan
    rng, freedom = np.random.default_rng(0), sum(map(len, by_env)) - len(by_env)
    resampled = np.hstack([rng.choice(each, (RESAMPLES, len(each))) for each in by_env])
    tail = stats.norm.sf(stats.t.isf(TAIL, freedom) * math.sqrt(fewest / (fewest - 1)))
    low, high = np.quantile(stats.trim_mean(resampled, 0.25, axis=1), [tail, 1 - tail])
    return estimate, float(low), float(high)


def probability_of_improvement(scores: np.ndarray, baseline: np.ndarray) -> Estimate:
    """Returns the chance that a run of the first group beats one of the second; ties count half.

    Whatever the scores' distributions, it varies no more than a proportion of as many trials as
    the smaller group has seeds. The interval is Agresti and Coull's (1998) for that proportion.
    """
    estimate = float(np.mean(np.sign(scores[:, None] - baseline)) + 1) / 2
    count, z = min(len(scores), len(baseline)), float(stats.norm.isf(TAIL))
    if count < 2:
        return estimate, np.nan, np.nan
    centre = (estimate * count + z**2 / 2) / (count + z**2)
    half = z * math.sqrt(centre * (1 - centre) / (count + z**2))
    return estimate, max(centre - half, 0.0), min(centre + half, 1.0)


def band(curves: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Returns steps, the mean curve, and its interval. A run that ended early holds its last value.

    The interval is Student's, lengthened on the side of any skew by Johnson's (1978) correction.
    """
    first, last = max(curve[0, 0] for curve in curves), max(curve[-1, 0] for curve in curves)
    steps = np.linspace(first, last, CURVE_POINTS)
    values = np.array([np.interp(steps, *curve.T) for curve in curves])
    count, mean = len(curves), values.mean(axis=0)
    if count < 2:
        return steps, mean, mean, mean
    deviation, t = values.std(axis=0, ddof=1), _student(count, count)
    skew = np.mean(((values - mean) / np.where(deviation, deviation, 1)) ** 3, axis=0)
    lean = SKEW_ALLOWANCE * skew * (2 * t**2 + 1) / (6 * math.sqrt(count))
    error = deviation / math.sqrt(count)
    return steps, mean, mean - (t - lean.clip(max=0)) * error, mean + (t + lean.clip(0)) * error


def _student(seeds: int, used: int) -> float:
    """Returns how many standard errors an interval reaches to either side of a mean of `used`."""
    return float(stats.t.isf(TAIL * (1 - FEW_SEEDS_ALLOWANCE / seeds), used - 1))
