"""The pong row on a GPU, and the default agent there and on the CPU, by its network's size."""

import tempfile
from statistics import median

from rows import same_work

NETWORKS = {
    **{f"{width}x{width}": ("CartPole-v1", f"net.hidden=[{width},{width}]", 1000)
       for width in (128, 256, 384, 512, 1024)},
    "MinAtar's": ("MinAtar/Breakout-v0", "net.hidden=auto", 1000),
    "Two convolutions on MinAtar": ("MinAtar/Breakout-v0", "net.conv=[[32,3,1],[64,3,1]]", 300),
    "Nature": ("ALE/Pong-v5", "net.hidden=auto", 150),
}  # fmt: skip


def microseconds(env: str, network: str, updates: int, device: str) -> float:
    """Returns the time of an update, with the eight steps that come before it."""
    import valueq

    with tempfile.TemporaryDirectory() as folder:
        words = f"{network} steps={8 * updates} algo.warmup=0 algo.train_every=8 device={device}"
        words += f" eval.every=0 eval.episodes=1 env.max_episode_steps=400 hydra.run.dir={folder}/a"
        run = valueq.train(env=env, overrides=words.split())
        return 1e6 * run.result["train_seconds"] / updates


def print_table(rounds: int) -> None:
    one, eight = (same_work("pong-gpu", "SB3", f"env.num_envs={copies}") for copies in (1, 8))
    theirs = median(one.theirs() for _ in range(rounds))
    for name, row in {"one copy": one, "eight copies": eight}.items():
        ours = median(row.ours() for _ in range(rounds))
        print(f"pong, {name}: {ours:.3g} s, SB3 {theirs:.3g} s, {theirs / ours:.2f}x", flush=True)
    print("\n| Network | CPU | GPU | Ratio |\n|---|--:|--:|--:|")
    for device in ("cpu", "cuda"):  # The first run loads the libraries.
        microseconds("MinAtar/Breakout-v0", "net.hidden=auto", 20, device)
    for name, work in NETWORKS.items():
        cpu, gpu = (
            median(microseconds(*work, device) for _ in range(rounds)) for device in ("cpu", "cuda")
        )
        print(f"| {name} | {cpu:,.0f} us | {gpu:,.0f} us | {cpu / gpu:.2f}x |", flush=True)
