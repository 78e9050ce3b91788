"""Copies of an environment that step together."""

from abc import ABC, abstractmethod
from collections import defaultdict
from typing import Any

import gymnasium as gym
import numpy as np

from valueq.compiled import Array
from valueq.envs.episode import Episode, blank_rows
from valueq.spaces import Spaces
from valueq.transitions import Actor, Transitions, discounts_by_ending, record_packer, record_type

# The (return, length) of each finished episode, and the values of each numeric `info` entry.
Statistics = tuple[list[tuple[float, int]], dict[str, list[float]]]
_NUMBERS = {
    bool,
    int,
    float,
    *(kind for kind in np.sctypeDict.values() if np.dtype(kind).kind in "biuf"),
}


class Copies(ABC):
    def __init__(self) -> None:
        self.finished: list[tuple[float, int]] = []
        self.infos: dict[str, list[float]] = defaultdict(list)
        # False after a restore that had to begin new episodes.
        self.continued = True

    @abstractmethod
    def step(self, act: Actor, block: Transitions, row: int) -> int:
        """Steps every copy, and writes their transitions from `row` on. Returns how many."""

    @abstractmethod
    def state(self) -> Any: ...

    @abstractmethod
    def restore(self, state: Any) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    def drain(self) -> Statistics:
        statistics = self.finished, self.infos
        self.finished, self.infos = [], defaultdict(list)
        return statistics


class Lockstep(Copies):
    """Steps each copy in turn, in this process, and resets it as soon as it ends."""

    def __init__(
        self, envs: list[gym.Env], spaces: Spaces, gamma: float, seed: int, first_copy: int = 0
    ) -> None:
        super().__init__()
        self.obs, self.legal = blank_rows(spaces, len(envs))
        self.episodes = {
            copy: Episode(env, spaces, "training", seed + copy, (obs, legal))
            for copy, (env, obs, legal) in enumerate(
                zip(envs, self.obs[:, None], self.legal[:, None], strict=True), first_copy
            )
        }
        self._discounts = discounts_by_ending(gamma)
        self._pack, self._record_size = record_packer(spaces), record_type(spaces).itemsize
        self._first_copy = first_copy
        self._started = False

    def start(self) -> None:
        if not self._started:
            for episode in self.episodes.values():
                episode.reset()
            self._started = True

    def step(self, act: Actor, block: Transitions, row: int) -> int:
        if not self._started:
            self.start()
        copy = self._first_copy
        for action in act(self.obs, self.legal).tolist():
            episode = self.episodes[copy]
            before = episode.obs.tobytes()
            reward, ended = episode.step(action)
            # Nothing counts beyond the horizon, though the environment could go on.
            discount = 0.0 if episode.length == episode.horizon else self._discounts[ended]
            self._pack(block.buffer, row * self._record_size, reward, discount, action, copy,
                       before, episode.obs.tobytes(), episode.legal.tobytes(), ended)  # fmt: skip
            for key, value in episode.info.items():
                if type(value) in _NUMBERS:
                    self.infos[key].append(value)
            if ended:
                self.finished.append((episode.score, episode.length))
                episode.reset()
            copy += 1
            row += 1
        return len(self.episodes)

    def play(self, actions: Array, block: Transitions) -> None:
        self.step(lambda obs, legal: actions, block, 0)

    def state(self) -> list[dict[str, Any]]:
        self.start()
        return [episode.state() for episode in self.episodes.values()]

    def restore(self, state: list[dict[str, Any]]) -> None:
        pairs = zip(self.episodes.values(), state, strict=True)
        self.continued = all([episode.restore(saved) for episode, saved in pairs])  # noqa: C419
        self._started = True

    def close(self) -> None:
        for episode in self.episodes.values():
            episode.env.close()
