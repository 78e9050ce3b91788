"""Each command as a whole process, beside a process that only imports the libraries it needs."""

import tempfile
from pathlib import Path
from statistics import median

from measures import seconds_of

CORE = "gymnasium, numba, numba.np.arraymath, torch"
BRIEF = "algo=ddqn tuned=none steps=1100 eval.episodes=1 eval.every=0"
RUNS = {
    "small": BRIEF,
    "large": f"{BRIEF} net.hidden=[1000,1000] buffer.capacity=1e6 algo.train_every=50",
}
PYTHON_TRAIN = "import sys, valueq; valueq.train(overrides=sys.argv[1:])"
PYTHON_LOAD = "import sys, valueq; valueq.load(sys.argv[1]).act([0, 0, 0, 0])"
# Each has its arguments, and the libraries that make its floor.
COMMANDS = {
    "valueq train": (["-m", "valueq", "train", "{words}"], f"{CORE}, hydra"),
    "valueq.train": (["-c", PYTHON_TRAIN, "{words}"], f"{CORE}, hydra"),
    "valueq resume": (["-m", "valueq", "resume", "{run}", "steps={more}"], CORE),
    "valueq eval": (["-m", "valueq", "eval", "{run}", "episodes=10"], CORE),
    "valueq.load": (["-c", PYTHON_LOAD, "{run}"], CORE),
    "valueq export": (
        ["-m", "valueq", "export", "{run}", "{run}.onnx"],
        f"{CORE}, onnxscript, onnxruntime, torch._dynamo",
    ),
    "valueq report": (["-m", "valueq", "report", "{run}"], "matplotlib.figure, scipy.stats"),
    "valueq tune": (
        [
            "-m",
            "valueq",
            "tune",
            "{words}",
            "algo.lr=1e-3,2e-3",
            "trials=2",
            "seeds=1",
            "confirm=1",
        ],
        f"{CORE}, hydra, optuna",
    ),
    "valueq list": (["-m", "valueq", "list"], "gymnasium, yaml"),
}


def print_table(rounds: int) -> None:
    print("| Command | Small | Large | Imports alone | Worse ratio |\n|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for run, words in RUNS.items():
            seconds_of(folder, "-m", "valueq", "train", *words.split(), f"hydra.run.dir={run}")
        for name, (template, libraries) in COMMANDS.items():
            taken = [
                median(seconds_of(folder, *_filled(template, run, turn)) for turn in range(rounds))
                for run in RUNS
            ]
            imports = f"import gc; gc.disable(); import {libraries}; gc.freeze()"
            floor = median(seconds_of(folder, "-c", imports) for _ in range(rounds))
            cells = " | ".join(f"{seconds:.2f} s" for seconds in (*taken, floor))
            print(f"| `{name}` | {cells} | {max(taken) / floor:.1f}x |", flush=True)


def _filled(template: list[str], run: str, turn: int) -> list[str]:
    more = 1200 + 100 * turn
    filled = [
        RUNS[run].split() if word == "{words}" else [word.format(run=run, more=more)]
        for word in template
    ]
    return [word for words in filled for word in words]
