"""How the target network follows the online one."""

from dataclasses import dataclass
from typing import Protocol

from valueq.settings import Count, PositiveShare


class TargetUpdate(Protocol):
    def share(self, updates: int) -> float:
        """The share of the online network to mix in after this many updates."""


@dataclass
class Hard:
    """A copy every `period` updates (Mnih et al. 2015)."""

    period: Count

    def share(self, updates: int) -> float:
        return 0.0 if updates % self.period else 1.0


@dataclass
class Polyak:
    """target <- (1 - tau) * target + tau * online, after every update."""

    tau: PositiveShare

    def share(self, updates: int) -> float:
        return self.tau
