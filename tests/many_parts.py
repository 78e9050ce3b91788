"""Environments whose actions have several components, or that need a memory."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

import valueq


class Sum(gym.Env):
    """In each of three contexts, the reward is a sum of one payoff for each component.

    With `masks`, each context forbids each component's best choice.
    """

    observation_space = spaces.Discrete(3)

    def __init__(self, sizes=(5,) * 12, masks=None, length=1):
        self.action_space, self.masks, self.length = spaces.MultiDiscrete(sizes), masks, length
        rng = np.random.default_rng(0)
        self.payoffs = [[rng.permutation(size) / size for size in sizes] for _ in range(3)]

    def allowed(self, context):
        return [(each < each.max()) | (not self.masks) for each in self.payoffs[context]]

    def best(self, context):
        pairs = zip(self.payoffs[context], self.allowed(context), strict=True)
        return [int(np.where(legal, each, -1).argmax()) for each, legal in pairs]

    def pay(self, context, action):
        return sum(each[at] for each, at in zip(self.payoffs[context], action, strict=True))

    def observe(self):
        self.context = int(self.np_random.integers(3))
        if not self.masks:
            return self.context, {}
        mask = self.allowed(self.context)
        if self.masks == "flat":
            mask = np.concatenate(mask)
        elif self.masks == "joint":
            mask = np.prod(np.meshgrid(*mask, indexing="ij"), axis=0).ravel()
        return self.context, {"action_mask": mask}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observe()

    def step(self, action):
        assert all(legal[at] for legal, at in zip(self.allowed(self.context), action, strict=True))
        reward, self.time = self.pay(self.context, action), self.time + 1
        observation, info = self.observe()
        return observation, reward, self.time == self.length, False, info


class Together(gym.Env):
    """Claus and Boutilier's (1998) climbing game, widened: the best pair has the worst average."""

    observation_space, action_space = spaces.Discrete(1), spaces.MultiDiscrete([9, 9])

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, (5.0, -30.0, 11.0)[sum(action == [2, 6])], True, False, {}


class Aim(gym.Env):
    """Pays for being near a point of its action space, which may be any."""

    observation_space = spaces.Box(-1, 1, (1,))

    def __init__(self, kind="box", size=1):
        box = spaces.Box(0, 10, (size,))
        self.action_space = {
            "box": box,
            "unbounded": spaces.Box(0, np.inf, (size,)),
            "huge": spaces.Box(0, np.finfo(np.float32).max, (size,)),
            "mixed": spaces.Dict(
                count=spaces.Box(-3, 9, (2,), np.int16),
                level=box,
                rest=spaces.Tuple([spaces.Discrete(4, start=3), spaces.MultiBinary(2)]),
            ),
        }[kind]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.float32(self.np_random.uniform(-1, 1, 1)), {}

    def step(self, action):
        assert action in self.action_space
        level = action["level"] if isinstance(action, dict) else action
        return self.reset()[0], -float(np.abs(level - 7).sum()), True, False, {}


class Recall(gym.Env):
    """Shows a cue on each step, and pays for naming the one from `delay` steps before."""

    action_space = spaces.Discrete(2, start=5)

    def __init__(self, form="class", delay=2, length=7):
        self.form, self.delay, self.length = form, delay, length
        picture = spaces.Box(0, 255, (5, 5, 3), np.uint8)
        self.observation_space = {
            "class": spaces.Discrete(2, start=-1),
            "vector": spaces.Box(0, 1, (1,)),
            "image": picture,
            "mixed": spaces.Dict(
                colour=picture, depth=spaces.Box(0, 1, (2, 6, 5)), time=spaces.Discrete(length + 1)
            ),
        }[form]

    def observe(self):
        self.cues.append(cue := int(self.np_random.integers(2)))
        picture = np.full((5, 5, 3), 200 * cue, np.uint8)
        depth = np.full((2, 6, 5), 1 - cue, np.float32)
        return {
            "class": cue - 1,
            "vector": np.float32([cue]),
            "image": picture,
            "mixed": {"colour": picture, "depth": depth, "time": self.time},
        }[self.form]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cues, self.time = [], 0
        return self.observe(), {}

    def step(self, action):
        is_right = self.time >= self.delay and action - 5 == self.cues[-1 - self.delay]
        self.time += 1
        reward = is_right / (self.length - self.delay)
        return self.observe(), reward, self.time == self.length, False, {}


class Timid(valueq.Greedy):
    """A backup of a user's, which would take its maximum across all heads."""

    def targets(self, batch, online, frozen):
        return batch.reward + 0.5 * batch.discount * frozen.values(batch.next_obs).max(axis=1)


for kind in (Sum, Together, Aim, Recall):
    gym.register(f"{kind.__name__}-v0", kind)
gym.register("Pictures-v0", Recall, kwargs={"form": "mixed"})
