"""Runs one peer on one workload, and prints the seconds that its training took."""

import sys
import time

from workloads import WORK, Work


def arguments(work: Work) -> dict:
    return {
        "policy": "MlpPolicy",
        "env": work.env,
        "learning_rate": work.lr,
        "buffer_size": work.capacity,
        "learning_starts": work.warmup,
        "batch_size": work.batch_size,
        "train_freq": work.train_every,
        "gradient_steps": work.gradient_steps,
        "target_update_interval": work.target_steps,
        "exploration_fraction": work.epsilon_fraction,
        "exploration_final_eps": work.epsilon_final,
        "seed": 0,
    }


def sb3(work: Work) -> float:
    import torch
    from stable_baselines3 import DQN

    activation = {"relu": torch.nn.ReLU, "tanh": torch.nn.Tanh}[work.activation]
    network = {"net_arch": list(work.hidden), "activation_fn": activation}
    settings = arguments(work)
    if work.env.startswith("ALE/"):
        # The default extractor is the Nature network, its dense layer of 512 included.
        settings |= {"policy": "CnnPolicy", "env": atari(work.env)}
        network = {}
    elif work.env.startswith("MinAtar/"):
        import minatar.gym

        minatar.gym.register_envs()
        network["features_extractor_class"] = one_convolution()
    return timed(DQN(**settings, policy_kwargs=network, device=work.device), work.steps)


def atari(name: str):
    import ale_py  # noqa: F401
    import gymnasium as gym

    env = gym.wrappers.AtariPreprocessing(gym.make(name, frameskip=1), noop_max=0)
    return gym.wrappers.FrameStackObservation(env, 4)


def one_convolution() -> type:
    from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
    from torch import nn

    class Extractor(BaseFeaturesExtractor):
        def __init__(self, space):
            super().__init__(space, 16 * 8 * 8)
            self.layers = nn.Sequential(nn.Conv2d(space.shape[2], 16, 3), nn.ReLU(), nn.Flatten())

        def forward(self, observations):
            return self.layers(observations.permute(0, 3, 1, 2))

    return Extractor


def sbx(work: Work) -> float:
    from sbx import DQN

    model = DQN(**arguments(work), policy_kwargs={"net_arch": list(work.hidden)})
    model.learn(work.warmup + 2 * work.train_every + 256)  # Compiles, which is not timed.
    return timed(model, work.steps)


def timed(model, steps: int) -> float:
    started = time.perf_counter()
    model.learn(steps)
    return time.perf_counter() - started


if __name__ == "__main__":
    peer, name = sys.argv[1:]
    print({"sb3": sb3, "sbx": sbx}[peer](WORK[name]))
