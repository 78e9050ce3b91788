"""When a learner updates."""

from valueq.clock import Clock
from valueq.errors import UsageError


class Cadence:
    """After `warmup` steps, `repeats` updates fall due on each multiple of `every` steps.

    All is reckoned from the clock, so the rate holds whatever the size of the blocks.
    """

    def __init__(
        self, clock: Clock, warmup: int, every: int, repeats: int, key: str = "algo.train_every"
    ) -> None:
        self.clock = clock
        self.warmup = warmup
        self.every = every
        self.repeats = repeats
        self.total = self.due(clock.steps)
        if self.total <= 0:
            told = f"algo.warmup is {warmup} and " if warmup else ""
            raise UsageError(
                f"steps={clock.steps} ends before the first update, at step {self._first()} "
                f"({told}{key} is {every}), so nothing would be learned. "
                "Raise steps, or lower those."
            )

    def due(self, step: int) -> int:
        """Updates due from the start up to `step`; at most 0 during the warm-up."""
        return self.repeats * (step // self.every - self.warmup // self.every)

    def due_now(self) -> int:
        """Parallel copies may overshoot the last step; the updates do not."""
        return min(self.due(self.clock.step), self.total)

    def steps_to_next(self) -> int:
        step = self.clock.step
        return self.every - step % self.every if step >= self.warmup else self._first() - step

    def _first(self) -> int:
        return (self.warmup // self.every + 1) * self.every
