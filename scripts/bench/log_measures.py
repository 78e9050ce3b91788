"""The measures of learning from a log. Each prints one figure."""

import resource
import sys
import time
from pathlib import Path

import numpy as np

FEATURES, ACTIONS, UPDATES = 6, 4, 5000


def table(rows: int) -> dict[str, np.ndarray]:
    """Returns twelve columns, in episodes of 50 steps."""
    rng, numbers = np.random.default_rng(0), np.arange(rows)
    state = {f"x{place}": rng.normal(size=rows).round(4) for place in range(FEATURES)}
    action = rng.integers(ACTIONS, size=rows)
    reward = (state["x0"] * action + rng.normal(size=rows)).round(4)
    ends = {"terminated": (numbers % 100 == 99) * 1, "truncated": (numbers % 100 == 49) * 1}
    return {"episode": numbers // 50, "step": numbers % 50, **state, **ends} | {
        "action": action,
        "reward": reward,
    }


def write(rows: str) -> None:
    from valueq.logs.writing import write_table

    write_table(Path("log.csv"), table(int(rows)))


def written(rows: str) -> str:
    """Another process writes the file, so that this one's peak memory leaves that out."""
    import subprocess

    subprocess.run([sys.executable, __file__, "write", rows], check=True)
    return "log.csv"


def peak() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def cql(width: str) -> float:
    """Microseconds for an update at batch 32."""
    import valueq

    words = [f"steps={UPDATES}", f"net.hidden=[{width},{width}]", "algo.batch_size=32"]
    words += ["net.layer_norm=false", "net.weight_decay=0", "target.period=8000", "data.holdout=0"]
    run = valueq.train("cql", data=written("50000"), overrides=words)
    return run.result["train_seconds"] / UPDATES * 1e6


def d3rlpy(width: str) -> float:
    import d3rlpy
    import torch

    torch.set_num_threads(1)
    log = table(50_000)
    obs = np.column_stack([log[f"x{place}"] for place in range(FEATURES)]).astype(np.float32)
    data = d3rlpy.dataset.MDPDataset(
        obs, log["action"], log["reward"], log["terminated"], log["truncated"]
    )
    encoder = d3rlpy.models.VectorEncoderFactory([int(width)] * 2)
    learner = d3rlpy.algos.DiscreteCQLConfig(encoder_factory=encoder).create()
    quiet = {"logger_adapter": d3rlpy.logging.NoopAdapterFactory(), "show_progress": False}
    learner.fit(data, 100, 100, **quiet)
    started = time.perf_counter()
    learner.fit(data, UPDATES, UPDATES, **quiet)
    return (time.perf_counter() - started) / UPDATES * 1e6


def reading(rows: str, figure: str) -> float:
    """From a CSV file to transitions: the seconds, the gigabytes added, or those of the arrays."""
    from valueq.logs.reading import LogRecipe, Reader
    from valueq.logs.table import connect

    recipe, _ = LogRecipe(written(rows)), connect()
    started, before = time.perf_counter(), peak()
    log = Reader(recipe, recipe.open()).for_training(1)
    arrays = [log.transitions(0.99).records, *vars(log).values()]
    return {
        "seconds": time.perf_counter() - started,
        "memory": peak() - before,
        "arrays": sum(getattr(each, "nbytes", 0) for each in arrays) / 1e9,
    }[figure]


def offline(rows: str, figure: str) -> float:
    """From a CSV file to a policy and its estimate, imports included."""
    name, started = written(rows), time.perf_counter()
    import valueq

    valueq.train(data=name)
    return time.perf_counter() - started if figure == "seconds" else peak()


if __name__ == "__main__":
    measures = (write, cql, d3rlpy, reading, offline)
    print({each.__name__: each for each in measures}[sys.argv[1]](*sys.argv[2:]))
