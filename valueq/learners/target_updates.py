"""The `target` group: how the target network follows the online one."""

from dataclasses import dataclass, field

from valueq.settings import Count, PositiveShare


@dataclass
class TargetUpdate:
    """Every `period` updates, target <- (1 - tau) * target + tau * online."""

    period: Count
    tau: PositiveShare


@dataclass
class Hard(TargetUpdate):
    """A copy every `period` updates (Mnih et al. 2015)."""

    tau: float = field(default=1.0, init=False)


@dataclass
class Polyak(TargetUpdate):
    """A small share `tau` after every update."""

    period: int = field(default=1, init=False)
