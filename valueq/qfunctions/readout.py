"""How a network's outputs stand for Q-values."""

from dataclasses import dataclass

from valueq.bellman.distributions import expectations, means
from valueq.compiled import Array


@dataclass
class Readout:
    """Outputs are ordered by member, then action, then atom. Q is their mean for each action or,
    given a `support`, the mean of the softmax over atoms spaced evenly from its low to its high.
    """

    members: int = 1
    atoms: int = 1
    support: tuple[float, float] | None = None

    STATE = ("support",)

    def values(self, outputs: Array) -> Array:
        if self.members == self.atoms == 1:
            return outputs
        if self.support:
            return expectations(outputs.reshape(len(outputs), -1, self.atoms), *self.support)
        return means(outputs.reshape(len(outputs), self.members, -1, self.atoms))


PLAIN = Readout()
