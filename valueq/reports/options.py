"""What a report was asked to show."""

from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

from valueq.settings import Finite

Limits = Annotated[
    tuple[Finite | None, Finite | None], Meta(description="two numbers, as in 0,1e5 or 0,")
]
Smoothing = Annotated[float, Meta(ge=0, lt=1, description="a number from 0 up to 1, as in 0.6")]


@dataclass
class Options:
    """With no `metric`, the table has the final return, and the curves are the usual ones."""

    baseline: str | None = None
    metric: str | None = None
    x: Literal["steps", "episodes", "seconds"] = "steps"
    xlim: Limits = (None, None)
    ylim: Limits = (None, None)
    smooth: Smoothing = 0.0
