"""The measures that are not a deep peer's training. Each prints one figure."""

import functools
import json
import shutil
import subprocess
import sys
import time
import timeit
from pathlib import Path

import gymnasium as gym
import numpy as np


def quantecon(method: str, states: str) -> float:
    """Seconds to solve valueq's random MDP until the values are within 1e-6."""
    from quantecon.markov import DiscreteDP
    from scipy import sparse

    import valueq.envs  # noqa: F401

    def solve(size: int) -> float:
        mdp = gym.make("valueq/RandomMDP-v0", states=size).unwrapped.mdp
        table = sparse.csr_matrix((mdp.probability, mdp.successor, mdp.first), (4 * size, size))
        problem = DiscreteDP(mdp.rewards.ravel(), table, 0.99, *np.divmod(np.arange(4 * size), 4))
        started = time.perf_counter()
        problem.solve(method, epsilon=2e-6, max_iter=100_000)  # Its values are within epsilon / 2.
        return time.perf_counter() - started

    solve(50)  # Compiles.
    return solve(int(states))


def bare(env: str | gym.Env, steps: str | int) -> float:
    """Seconds for the environment alone, with its actions drawn beforehand."""
    env = gym.make(env) if isinstance(env, str) else env
    env.reset(seed=0)
    actions = np.random.default_rng(0).integers(env.action_space.n, size=int(steps)).tolist()
    started = time.perf_counter()
    for action in actions:
        _, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            env.reset()
    return time.perf_counter() - started


def acting(who: str) -> float:
    """Microseconds to choose one CartPole action with a 64x64 network."""
    observation = np.float32([0.1, 0.2, 0.0, -0.1])
    if who == "sb3":
        from stable_baselines3 import DQN

        model = DQN("MlpPolicy", "CartPole-v1", device="cpu")
        call = lambda: model.predict(observation, deterministic=True)  # noqa: E731
    else:
        import valueq

        run = valueq.train("ddqn", overrides=["tuned=none", "steps=1100", "net.layer_norm=false"])
        policy = valueq.load(run.dir)
        call = lambda: policy.act(observation)  # noqa: E731
    call()
    return timeit.timeit(call, number=20_000) / 20_000 * 1e6


def acting_in_bulk(who: str, width: str) -> float:
    """Milliseconds for 10,000 CartPole actions, or for the network's matrix products alone."""
    rows, sizes = np.random.default_rng(0).normal(size=(10_000, 4)).astype(np.float32), int(width)
    if who == "valueq":
        import valueq

        words = ["steps=1100", f"net.hidden=[{width},{width}]", "eval.episodes=1"]
        policy = valueq.load(valueq.train(overrides=words))
        call = lambda: policy.act_batch(rows)  # noqa: E731
    else:
        weights = [np.ones(shape, np.float32) for shape in ((4, sizes), (sizes, sizes), (sizes, 3))]
        call = lambda: functools.reduce(np.matmul, weights, rows)  # noqa: E731
    call()
    return timeit.timeit(call, number=50) / 50 * 1e3


def findings() -> float:
    """Seconds that the main job spends on following ranges, and on its findings."""
    import valueq
    from valueq.monitor.monitor import Monitor
    from valueq.monitor.ranges import Ranges

    seconds = []

    def timed(method):
        def call(*arguments):
            started, result = time.perf_counter(), method(*arguments)
            seconds.append(time.perf_counter() - started)
            return result

        return call

    Monitor._review, Ranges.watch = timed(Monitor._review), timed(Ranges.watch)
    valueq.train("ddqn", "CartPole-v1")
    return sum(seconds)


def peak_memory(*overrides: str) -> float:
    """Gigabytes at the peak of a whole run."""
    import resource

    import valueq

    valueq.train(overrides=overrides)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def replay_memory(steps: str) -> float:
    """Gigabytes that replay takes for so many Atari steps, in episodes of 1,000."""
    import psutil

    from valueq.replay.frames import FrameRing
    from valueq.spaces import Spaces
    from valueq.transitions import Transitions

    frames = gym.spaces.Box(0, 255, (4, 84, 84), np.uint8)
    spaces = Spaces(frames, gym.spaces.Discrete(6), stacked_frames=4)
    episode = Transitions.zeros(1000, spaces)
    episode.obs[:] = episode.next_obs[:] = episode.ended[-1] = 1
    before = psutil.Process().memory_info().rss
    ring = FrameRing(spaces, int(steps), 1)
    for _ in range(int(steps) // 1000):
        ring.add(episode)
    return (psutil.Process().memory_info().rss - before) / 1e9


def report(runs: str) -> float:
    """Seconds for the whole of `valueq report`, on copies of one full run in ten groups."""
    import valueq

    first = valueq.train("ddqn", overrides=["eval.episodes=1"])
    config = (first.dir / "config.yaml").read_text()
    for number in range(int(runs)):
        folder = Path("runs", str(number))
        shutil.copytree(first.dir, folder, ignore=shutil.ignore_patterns("*.safetensors"))
        (folder / "config.yaml").write_text(
            config.replace("warmup: ", f"warmup: {number % 10 + 1}")
        )
        (folder / "result.json").write_text(json.dumps(first.result | {"seed": number}))
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "valueq", "report", "runs"], check=True)
    return time.perf_counter() - started


if __name__ == "__main__":
    measures = (
        quantecon,
        bare,
        acting,
        acting_in_bulk,
        findings,
        peak_memory,
        replay_memory,
        report,
    )
    print({each.__name__: each for each in measures}[sys.argv[1]](*sys.argv[2:]))
