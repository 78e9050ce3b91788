"""A run's time, counted in steps, and the schedules that follow it."""


class Clock:
    """A run's time belongs to its source, which advances `step`. Other parts only read it."""

    STATE = ("step",)

    def __init__(self, steps: int) -> None:
        self.step = 0
        self.steps = steps

    def finish(self) -> None:
        """Ends the run early, at the present step."""
        self.steps = self.step


class LinearSchedule:
    """Moves linearly from `start` to `final` over the first `fraction` of the run, then stays."""

    # Kept when a run is extended, so that the schedule does not go back.
    STATE = ("span",)

    def __init__(self, clock: Clock, start: float, final: float, fraction: float) -> None:
        self.clock = clock
        self.start = start
        self.final = final
        self.span = fraction * clock.steps

    def now(self) -> float:
        step = self.clock.step
        if step >= self.span:
            return self.final
        return self.start + (self.final - self.start) * step / self.span
