"""How far exploration has got."""

import numpy as np

from valueq.errors import UsageError
from valueq.spaces import Spaces
from valueq.spaces.grid import Grid
from valueq.transitions import Transitions


class Discovery:
    """Counts the episodes until the first positive reward, and the discrete states seen."""

    STATE = ("seen", "episodes", "rewarded")

    def __init__(self, spaces: Spaces) -> None:
        try:
            self.grid = Grid(spaces.observations) if spaces.observations.whole.all() else None
        except UsageError:  # Images, or too many states to count.
            self.grid = None
        self.seen = np.zeros(self.grid.count if self.grid else 0, bool)
        self.episodes = 0
        self.rewarded = False

    def watch(self, block: Transitions) -> None:
        if self.grid:
            self.seen[self.grid.cells(block.obs)] = True
            self.seen[self.grid.cells(block.next_obs)] = True
        if not self.rewarded:
            paid = np.flatnonzero(block.reward > 0)
            self.rewarded = bool(len(paid))
            before = block.ended[: paid[0]] if self.rewarded else block.ended
            self.episodes += int(np.count_nonzero(before)) + self.rewarded

    def report(self) -> dict[str, float]:
        report = {"explore/states_visited": float(np.count_nonzero(self.seen))} if self.grid else {}
        if self.rewarded:
            report["explore/episodes_to_first_reward"] = self.episodes
        return report
