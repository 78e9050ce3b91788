"""A log of past decisions, as a source."""

from typing import Any

from valueq.clock import Clock
from valueq.errors import UsageError
from valueq.logs.log import Log
from valueq.settings import Share
from valueq.sources import Source
from valueq.transitions import Actor, Need, Transitions


class Logged(Source):
    """Its first block holds every transition of the training episodes, and later ones are empty.

    So a step brings no data, and stands for an update.
    """

    def __init__(self, log: Log, clock: Clock, gamma: Share) -> None:
        self.log, self.clock, self.gamma = log, clock, gamma
        self._nothing = Transitions.zeros(0, self.log.spaces)

    def collect(self, act: Actor, steps: int, by_episode: bool = False) -> Transitions:
        block = self._nothing if self.clock.step else self.log.transitions(self.gamma)
        self.clock.step += steps
        return block

    def check_serves(self, need: Need) -> None:
        if need != "transitions":
            raise UsageError(
                "This method needs a model, or actions of its own, and a log has neither. Use "
                "algo=offline, cql, bcq, bc, fqi or lsvi."
            )

    def interpret(self, figures: dict[str, Any]) -> dict[str, Any]:
        return {tag: value for tag, value in figures.items() if not tag.startswith("explore/")}
