"""Running statistics of the updates between two reports."""

import math

import numpy as np

from valueq.compiled import Array, kernel
from valueq.errors import RunError
from valueq.learners import Report

HISTOGRAM_SAMPLES = 4096
_COUNT, _ABSOLUTE_ERROR, _VALUE, _LOSS, _SAMPLES = range(5)


class Tally:
    """`totals` holds four sums and then the newest TD errors, in one array for a kernel to fill."""

    STATE = ("totals",)

    def __init__(self) -> None:
        self.totals = np.zeros(_SAMPLES + HISTOGRAM_SAMPLES)

    def add(self, loss: float, values: Array, errors: Array, update: int = 0) -> None:
        """Records one batch, and stops the run if its loss is not finite."""
        if not math.isfinite(loss):
            raise RunError(f"the loss is {loss} on update {update}: learning diverged")
        _record_batch(self.totals, loss, values, errors)

    def report(self) -> Report:
        count = int(self.totals[_COUNT])
        if not count:
            return {}
        report: Report = {
            "train/td_error": self.totals[_ABSOLUTE_ERROR] / count,
            "train/loss": self.totals[_LOSS] / count,
            "train/q_mean": self.totals[_VALUE] / count,
            "train/td_errors": self.totals[_SAMPLES : _SAMPLES + count].copy(),
        }
        self.totals[:_SAMPLES] = 0
        return report


@kernel
def record(totals: Array, loss: float, value: float, error: float) -> None:
    totals[_SAMPLES + int(totals[_COUNT]) % HISTOGRAM_SAMPLES] = error
    totals[_COUNT] += 1
    totals[_ABSOLUTE_ERROR] += abs(error)
    totals[_VALUE] += value
    totals[_LOSS] += loss


@kernel
def _record_batch(totals: Array, loss: float, values: Array, errors: Array) -> None:
    for row in range(len(errors)):
        record(totals, loss, values[row], errors[row])
