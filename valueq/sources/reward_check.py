"""Recorded episodes that show, when a run resumes, whether the rewards are still the same."""

import math
import time
from contextlib import suppress
from dataclasses import dataclass, field

from valueq.envs.episode import Episode, Recording
from valueq.envs.generators import PrivateGenerators, seeded
from valueq.envs.instances import Instances
from valueq.errors import RunError, UsageError
from valueq.spaces import Spaces

# Recordings are renewed once a run has grown by this factor, and tried for at most this long.
GROWTH, SECONDS_TO_TRY = 1.5, 1.0
# A difference must hold up this often or this long, or it may be the environment's own chance.
REPEATS, SECONDS_TO_REPEAT = 200, 3.0


@dataclass
class RewardCheck:
    """Records episodes of the first environment, to replay them when the run resumes.

    It keeps none that fail to repeat on an unchanged environment, so that one with a memory of
    its own is not taken for changed.
    """

    instances: Instances
    spaces: Spaces
    seed: int
    recordings: list[Recording] = field(default_factory=list)
    _next_renewal: float = 0.0

    def renew(self, recordings: list[Recording], step: int) -> None:
        """Replaces the recordings, unless a short trial shows that they do not repeat."""
        if not (self.instances.is_plain or self.instances.exclusive):
            if step < self._next_renewal:
                return
            self._next_renewal = GROWTH * step
            if not self._may_repeat(recordings):
                return
        self.recordings = recordings

    def check(self, recordings: list[Recording]) -> None:
        """Raises UsageError if an episode now has the same observations but another return."""
        self.recordings = recordings
        if not recordings:
            return
        with seeded(self.seed), self.instances.fresh() as env, suppress(RunError):
            episode = Episode(env, self.spaces, "replayed", self.seed, None, self._generators())
            for recording in recordings:
                if not episode.replay(recording) or _agree(episode.score, recording["score"]):
                    continue
                score = episode.score
                if _always_scores(episode, recording, score):
                    raise UsageError(
                        f"The rewards of {self.instances.name} have changed since the checkpoint: "
                        f"an episode that returned {recording['score']:.8g} now returns "
                        f"{score:.8g} for the same actions. What was learned would be wrong. Put "
                        "the rewards back, or start a new run with valueq train."
                    )

    def _may_repeat(self, recordings: list[Recording]) -> bool:
        with suppress(RunError, UsageError), seeded(self.seed), self.instances.fresh() as env:
            episode = Episode(env, self.spaces, "replayed", self.seed, None, self._generators())
            deadline = time.monotonic() + SECONDS_TO_TRY
            for recording in recordings:
                if not episode.replay(recording, go_on=lambda: time.monotonic() < deadline):
                    return time.monotonic() >= deadline
                if not _agree(episode.score, recording["score"]):
                    return False
            return True
        return False

    def _generators(self) -> PrivateGenerators | None:
        return None if self.instances.is_stock else PrivateGenerators(self.seed)


def _agree(score: float, other: float) -> bool:
    return math.isclose(score, other, rel_tol=1e-6)  # Another machine may round otherwise.


def _always_scores(episode: Episode, recording: Recording, score: float) -> bool:
    deadline = time.monotonic() + SECONDS_TO_REPEAT
    for _ in range(REPEATS):
        if not episode.replay(recording) or episode.score != score:
            return False
        if time.monotonic() > deadline:
            break
    return True
