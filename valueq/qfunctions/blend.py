"""A weighted sum of Q-functions, such as a pair of twins or a network and its prior."""

from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from valueq.compiled import Array
from valueq.qfunctions import QFunction, Saved


@dataclass
class Blend:
    """A sum with an `offset` is in float64, so that a large one rounds no gap away."""

    terms: list[tuple[float, QFunction]]
    offset: float = 0.0

    def values(self, obs: Array) -> Array:
        first, *rest = (share * q.values(obs) for share, q in self.terms)
        total = sum(rest, first)
        return total + np.float64(self.offset) if self.offset else total

    def saved(self) -> Saved:
        terms = []
        weights: dict[str, Array] = {}
        for number, (share, q) in enumerate(self.terms):
            description, own = cast(Any, q).saved()
            terms.append((share, description))
            weights |= {f"{number}/{name}": array for name, array in own.items()}
        return {"kind": "blend", "terms": terms, "offset": self.offset}, weights
