"""Environments and wrappers with the habits of users' own, and a plain loop to score them."""

import random
import sys

import gymnasium as gym
import numpy as np
from gymnasium import spaces


def plain_loop(env, policy, episodes, seed, max_steps=10_000):
    """The mean return by the rule in the manual, with nothing of valueq's but the policy."""
    total = 0.0
    for number in range(episodes):
        own = (seed + 1_000_003 * number) % 2**31
        random.seed(own)
        np.random.seed(own)
        observation, info = env.reset(seed=own)
        for step in range(max_steps):
            action = policy.act(observation, info.get("action_mask"), step)
            observation, reward, terminated, truncated, info = env.step(action)
            total += reward
            if terminated or truncated:
                break
    return total / episodes


class Walk(gym.Env):
    """Five steps through random states. The action that equals the state pays `prize`."""

    observation_space = spaces.Discrete(3)
    action_space = spaces.Discrete(3)
    prize = 1.0

    def __init__(self, **options):
        vars(self).update(options)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.state = 0, self.draw()
        return self.observe(), self.info()

    def step(self, action):
        reward = self.reward(action)
        self.time, self.state = self.time + 1, self.draw()
        return self.observe(), reward, self.time == 5, False, self.info()

    def draw(self):
        return int(self.np_random.integers(3))

    def observe(self):
        return self.state

    def reward(self, action):
        return self.prize * (action == self.state)

    def info(self):
        return {}


class Forbidden(Walk):
    """The paying action is illegal, and the next one pays a half. Subclasses tell the mask."""

    def mask(self):
        return np.arange(3) != self.state

    def reward(self, action):
        assert action != self.state, "took an illegal action"
        return 0.5 * (action == (self.state + 1) % 3)


class MaskByMethod(Forbidden):
    def action_masks(self):
        return self.mask().tolist()


class MaskInObservation(Forbidden):
    observation_space = spaces.Dict(state=spaces.Discrete(3), action_mask=spaces.MultiBinary(3))

    def observe(self):
        return {"state": self.state, "action_mask": self.mask().astype(np.int8)}


class Telling(Walk):
    """Takes its `info` entries in turn from the lists in `told`."""

    def info(self):
        return {key: values[self.time % len(values)] for key, values in self.told.items()}


class Global(Walk):
    """Draws its states from the global generator of `library`, from step `after` of its life."""

    life = after = 0

    def draw(self):
        self.life += 1
        if self.life <= self.after:
            return super().draw()
        if self.library == "space":
            return int(self.action_space.sample())
        if self.library == "torch":
            return int(sys.modules["torch"].randint(3, ()))
        return int(3 * (random if self.library == "random" else np.random).random())


class Reading(Walk):
    """Shows its state as `offset + gain * state`, in the second column of a Box."""

    def __init__(self, offset=0, gain=1, low=-np.inf, high=np.inf, dtype="float64", noise=0):
        self.observation_space = spaces.Box(low, high, (2,), np.dtype(dtype).type)
        self.offset, self.gain, self.noise = offset, gain, noise

    def observe(self):
        jitter = self.noise * self.np_random.random()
        return np.array([0, self.offset + self.gain * self.state + jitter], float)


class Dim(Walk):
    observation_space = spaces.Box(0, 255, (6, 6, 1), np.uint8)

    def observe(self):
        return np.full((6, 6, 1), 100 * self.state + 50) / self.divisor


class Boxed(Walk):
    """Puts the reward and the end flags in a container of one element."""

    def step(self, action):
        observation, *signals, info = super().step(action)
        box = sys.modules["torch"].tensor if self.box == "tensor" else np.array
        return observation, *([x] if self.box == "list" else box([x]) for x in signals), info


class Composite(Walk):
    """Pays for an action whose last component is the state plus 4 and whose first is highest."""

    SPACES = (
        spaces.Tuple([spaces.Discrete(2, start=-1), spaces.Discrete(3, start=4)]),
        spaces.Dict(a=spaces.Tuple([spaces.MultiBinary(1)]), b=spaces.Box(4, 6, (), np.int32)),
        spaces.Box(np.array([0, 4]), np.array([1, 6]), dtype=np.uint8),
    )

    def __init__(self, kind):
        self.action_space, self.highest = self.SPACES[kind], int(kind > 0)

    def reward(self, action):
        assert action in self.action_space
        first, last = (action["a"][0][0], action["b"]) if isinstance(action, dict) else action
        return float(first == self.highest and last == self.state + 4)


class Mission(spaces.Space):
    """Like MiniGrid's: strings, from a function that cannot be pickled."""

    def __init__(self):
        super().__init__(dtype=str)
        self.words = lambda: "match the state"


class Briefed(Walk):
    observation_space = spaces.Dict(mission=Mission(), state=spaces.Discrete(3))

    def observe(self):
        return {"mission": "match the state", "state": self.state}


class Licensed(Walk):
    """Refuses to start while another instance is open."""

    live = 0

    def __init__(self):
        if Licensed.live:
            raise RuntimeError("the licence is in use")
        Licensed.live, self.is_open = 1, True

    def draw(self):
        assert self.is_open
        return super().draw()

    def close(self):
        assert self.is_open
        Licensed.live, self.is_open = 0, False


class Singleton(Walk):
    """Can be made only once in a process, though it has a `close`."""

    is_made = False

    def __init__(self):
        if Singleton.is_made:
            raise RuntimeError("the engine has been started before")
        Singleton.is_made = True

    def close(self):
        pass


class Shared(Walk):
    """All instances silently drive one simulator."""

    def __init__(self):
        self.__dict__ = _SIMULATOR


_SIMULATOR = {}


class Ageing(Walk):
    """Its prize doubles after every 300 steps of its life, which no observation shows."""

    life = 0

    def reward(self, action):
        self.life += 1
        return 2 ** (self.life // 300) * super().reward(action)


class Lottery(Walk):
    """Pays by a generator that no seed reaches."""

    def reward(self, action):
        return float(random.SystemRandom().random() < 0.1)


class Centred(gym.ObservationWrapper):
    """Subtracts the mean of all that it has seen."""

    total = count = 0

    def observation(self, observation):
        self.total, self.count = self.total + observation, self.count + 1
        return observation - self.total / self.count


class Noisy(gym.ObservationWrapper):
    def __init__(self, env, seed=None):
        super().__init__(env)
        self.rng = np.random.default_rng(seed)

    def observation(self, observation):
        return observation + self.rng.normal(0, 0.01, observation.shape)


class Hasty(gym.Wrapper):
    """Takes one step while resetting and two for each action, and passes on only one reward."""

    def reset(self, **options):
        self.env.reset(**options)
        observation, *_, info = self.env.step(0)
        return observation, info

    def step(self, action):
        self.env.step(action)
        return self.env.step(action)


def hasty_counter():
    return Hasty(gym.make("probes:Counter-v0", disable_env_checker=True))


class Fleet(gym.vector.VectorWrapper):
    """Hides that its copies are a SyncVectorEnv, so that they are stepped as a vector."""

    def action_masks(self):
        return np.array(self.env.call("mask"))


class Cruising(MaskByMethod):
    observation_space = spaces.Box(0, 2, (1,))

    def observe(self):
        return np.float32([self.state])

    def info(self):
        return {"time": self.time} | ({"action_mask": self.told} if hasattr(self, "told") else {})


def cruisers(num_envs, wrapped, **options):
    envs = gym.vector.SyncVectorEnv([lambda: Cruising(**options)] * num_envs)
    return Fleet(envs) if wrapped else envs


gym.register("Cruising-v0", Cruising, vector_entry_point=cruisers)
