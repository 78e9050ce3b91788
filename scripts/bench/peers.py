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
    return timed(DQN(**arguments(work), policy_kwargs=network, device="cpu"), work.steps)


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
