"""Running statistics of the updates between two reports."""

import math

import numpy as np

from valueq.compiled import Array, kernel_in_place
from valueq.errors import RunError
from valueq.learners import Report

HISTOGRAM_SAMPLES, MOST_WAITING = 4096, 128
_COUNT, _ABSOLUTE_ERROR, _VALUE, _LOSS, _SAMPLES = range(5)


class Tally:
    """`totals` holds four sums and then the newest TD errors, in one array for a kernel to fill.

    Batches wait until there are several, which saves a call to the kernel on each update.
    """

    def __init__(self) -> None:
        self.totals = np.zeros(_SAMPLES + HISTOGRAM_SAMPLES)
        self._waiting: list[tuple[float, Array, Array]] = []

    def add(self, loss: float, values: Array, errors: Array, update: int = 0) -> None:
        """Records one batch, and stops the run if its loss is not finite."""
        if not math.isfinite(loss):
            raise RunError(f"the loss is {loss} on update {update}: learning diverged")
        self._waiting.append((loss, values, errors))
        if len(self._waiting) == MOST_WAITING:
            self._record_waiting()

    def _record_waiting(self) -> None:
        if self._waiting:
            losses, values, errors = zip(*self._waiting, strict=True)
            by_row = np.repeat(losses, [*map(len, errors)])
            _record_rows(self.totals, by_row, np.concatenate(values), np.concatenate(errors))
            self._waiting.clear()

    def state(self) -> dict[str, Array]:
        self._record_waiting()
        return {"totals": self.totals}

    def restore(self, state: dict[str, Array]) -> None:
        self.totals[:] = state["totals"]

    def report(self, offset: float = 0.0) -> Report:
        """Returns the means since the last report. The values lacked `offset`."""
        self._record_waiting()
        count = int(self.totals[_COUNT])
        if not count:
            return {}
        report: Report = {
            "train/td_error": self.totals[_ABSOLUTE_ERROR] / count,
            "train/loss": self.totals[_LOSS] / count,
            "train/q_mean": self.totals[_VALUE] / count + offset,
            "train/td_errors": self.totals[_SAMPLES : _SAMPLES + count].copy(),
        }
        self.totals[:_SAMPLES] = 0
        return report


@kernel_in_place
def record(totals: Array, loss: float, value: float, error: float) -> None:
    totals[_SAMPLES + int(totals[_COUNT]) % HISTOGRAM_SAMPLES] = error
    totals[_COUNT] += 1
    totals[_ABSOLUTE_ERROR] += abs(error)
    totals[_VALUE] += value
    totals[_LOSS] += loss


@kernel_in_place
def _record_rows(totals: Array, losses: Array, values: Array, errors: Array) -> None:
    for row in range(len(errors)):
        record(totals, losses[row], values[row], errors[row])
