"""PQN (Gallici et al. 2024): Q(lambda) on fresh data, with no replay and no target network."""

from dataclasses import dataclass

import numpy as np

from valueq.bellman.targets import lambda_targets
from valueq.learners.cadence import Cadence
from valueq.learners.descent import Descent
from valueq.learners.losses import require_plain
from valueq.machine import require_memory
from valueq.settings import Share, Size
from valueq.transitions import Transitions, record_type
from valueq.values import in_batches


@dataclass(kw_only=True)
class ParallelQ(Descent):
    """After `rollout_length` steps of every copy: `epochs` shuffled passes, by `batch_size`.

    Parallel copies decorrelate the data, and layer norm keeps the bootstrap stable.
    """

    copies: int
    rollout_length: Size
    epochs: Size
    batch_size: Size
    trace_decay: Share

    STATE = (*Descent.STATE, "records", "filled", "learned_from")

    def __post_init__(self) -> None:
        require_plain(self.loss, "Q(lambda)")
        self.period = self.rollout_length * self.copies
        Cadence(self.clock, 0, self.period, 1, "algo.rollout_length x env.num_envs")
        super().__post_init__()
        room = self.period + self.copies
        require_memory(
            "algo.rollout_length x env.num_envs", room, record_type(self.spaces).itemsize
        )
        self.fresh = Transitions.zeros(room, self.spaces)
        self.records = self.fresh.records
        self.batch = Transitions.zeros(min(self.batch_size, self.period), self.spaces)
        self.filled = self.learned_from = 0

    def steps_wanted(self) -> int:
        return self.period - self.filled

    def learn(self, block: Transitions) -> None:
        self.fresh.bytes[self.filled : self.filled + len(block)] = block.bytes
        self.filled += len(block)
        if self.bonus:
            self.bonus.observe(block)
        if self.filled >= self.period:
            self.regress(self.fresh[: self.filled])
            self.filled, self.learned_from = 0, self.clock.step

    def regress(self, data: Transitions) -> None:
        if self.clock.step >= self.next_calibration:
            self.calibrate(data)
        rewards = data.reward + self.bonus.rewards(data) if self.bonus else data.reward
        next_q = in_batches(self.online, data.next_obs)
        targets = lambda_targets(
            rewards, data.discount, data.ended, data.copy, next_q, data.next_legal, self.trace_decay
        )
        batch, weights = self.batch, np.ones(len(self.batch))
        whole_batches = len(data) - len(data) % len(batch)
        for _ in range(self.epochs):
            for rows in self.rng.permutation(len(data))[:whole_batches].reshape(-1, len(batch)):
                data.bytes.take(rows, 0, batch.bytes, "clip")
                outputs = self.online.forward(batch.obs)
                self.descend(self.online, self.loss(outputs, batch.action, targets[rows], weights))
                self.updates += 1

    def share_done(self) -> float:
        return min(self.learned_from / self.clock.steps, 1)

    def cut_episodes(self) -> None:
        self.filled = 0
