"""Q-learning by gradient steps on replayed batches: DQN and its family."""

from dataclasses import dataclass
from typing import ClassVar

from valueq.bellman.distributions import Fit
from valueq.compiled import Array
from valueq.learners.backups import Backup, Greedy
from valueq.learners.cadence import Cadence
from valueq.learners.descent import Descent
from valueq.learners.target_updates import TargetUpdate
from valueq.replay import Replay
from valueq.settings import Count, CountOrZero, Size
from valueq.transitions import Transitions
from valueq.values import Trainable


@dataclass(kw_only=True)
class GradientQ(Descent):
    """Without a `target`, the online network gives its own targets."""

    buffer: Replay
    backup: Backup
    target: TargetUpdate | None = None
    batch_size: Size
    n_step: Size
    warmup: CountOrZero
    train_every: Count
    gradient_steps: Count
    refits: Count = 1

    STATE: ClassVar[tuple[str, ...]] = (*Descent.STATE, "buffer", "backup")

    def __post_init__(self) -> None:
        burst = self.refits * self.gradient_steps
        self.cadence = Cadence(self.clock, self.warmup, self.train_every, burst)
        super().__post_init__()
        self.followers: list[tuple[Trainable, Trainable]] = []
        self.frozen = self.target_for(self.online)
        self.batch = Transitions.zeros(self.batch_size, self.spaces)
        device = getattr(self.online.noiseless(), "device", None)
        if device and not self.reads_observations():
            self.buffer.ring.keep_frames_on(device)

    def reads_observations(self) -> bool:
        """Whether anything but the networks looks at a batch's observations."""
        return self.bonus is not None or not isinstance(self.backup, Greedy)

    def target_for(self, online: Trainable) -> Trainable:
        if self.target is None:
            return online
        frozen = online.copy()
        self.nets.append(frozen)
        self.followers.append((frozen, online))
        return frozen

    def steps_wanted(self) -> int:
        return self.cadence.steps_to_next()

    def learn(self, block: Transitions) -> None:
        self.buffer.ring.add(block)
        if self.bonus:
            self.bonus.observe(block)
        for _ in range(self.cadence.due_now() - self.updates):
            if self.clock.step >= self.next_calibration:
                self.calibrate(self.buffer.ring.filled())
            self.update()
            self.updates += 1
            if self.target and (share := self.target.share(self.updates)):
                for frozen, online in self.followers:
                    frozen.move_towards(online, share)

    def update(self) -> None:
        self.train(self.online, self.online, self.frozen)

    def train(self, q: Trainable, picker: Trainable, frozen: Trainable) -> None:
        slots, weights = self.buffer.sample(self.batch_size)
        batch = self.replayed(slots)
        fit = self.fit(q, batch, self.backup.targets(batch, picker, frozen), weights)
        self.descend(q, fit)
        self.buffer.reprioritize(slots, fit[-1])

    def fit(self, q: Trainable, batch: Transitions, targets: Array, weights: Array) -> Fit:
        return self.loss(q.forward(batch.obs), batch.action, targets, weights)

    def replayed(self, slots: Array) -> Transitions:
        """The bonus is that of a transition's first step, as it stands now."""
        ring, batch = self.buffer.ring, self.batch
        ring.read(slots, 1 if self.bonus else self.n_step, batch)
        if self.bonus:
            extra = self.bonus.rewards(batch)
            if self.n_step > 1:
                ring.read(slots, self.n_step, batch)
            batch.reward += extra
        return batch

    def share_done(self) -> float:
        return self.updates / self.cadence.total

    def cut_episodes(self) -> None:
        self.buffer.ring.cut_episodes()
