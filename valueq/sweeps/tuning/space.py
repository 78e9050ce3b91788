"""Hydra's ranges as Optuna's distributions, and a trial's values as overrides."""

from typing import Any

from hydra.core.override_parser.types import IntervalSweep, Override, RangeSweep
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from valueq.config import overrides
from valueq.errors import UsageError

# Further digits are noise, and a preset is for people to read.
DIGITS = 3


def distributions(ranges: list[str]) -> dict[str, BaseDistribution]:
    """Returns the distribution of each range by its key, which keeps any + it was given."""
    space = {}
    for override in overrides.parse(ranges):
        try:
            space[override.get_key_element()] = _distribution(override)
        except ValueError as error:
            raise UsageError(f"Cannot search {override.input_line}: {error}") from None
    return space


def as_overrides(values: dict[str, Any]) -> list[str]:
    return [
        f"{key}={value:.{DIGITS}g}" if isinstance(value, float) else f"{key}={value}"
        for key, value in values.items()
    ]


def _distribution(override: Override) -> BaseDistribution:
    sweep = override.value()
    if isinstance(sweep, IntervalSweep):
        kind: Any = IntDistribution if isinstance(sweep.start, int) else FloatDistribution
        return kind(sweep.start, sweep.end, log="log" in sweep.tags)
    if isinstance(sweep, RangeSweep) and isinstance(whole := sweep.range(), range) and whole:
        ends = whole[0], whole[-1]
        return IntDistribution(min(ends), max(ends), step=abs(whole.step))
    return CategoricalDistribution(
        [line.partition("=")[2] for line in overrides.alternatives(override)]
    )
