"""Ways to measure. Each runs a fresh process, and returns a figure of which less is better."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent


@dataclass(frozen=True)
class Measure:
    """Equal measures are taken once a round, however many rows share them."""

    take: Callable[..., float]
    arguments: tuple[str, ...]

    def __call__(self) -> float:
        with tempfile.TemporaryDirectory() as folder:
            return self.take(Path(folder), *self.arguments)


def python(folder: Path, *arguments: str) -> str:
    # These peers each need an environment of their own.
    names = {"d3rlpy": "d3rlpy", str(HERE / "rejax_peer.py"): "rejax"}
    own = (
        HERE.parents[1] / f".venv/{names[each]}/bin/python" for each in arguments if each in names
    )
    program = next(own, sys.executable)
    line, environment = [program, *arguments], os.environ | {"PYTHONPATH": str(HERE)}
    done = subprocess.run(line, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(arguments)} failed:\n{done.stderr}")
    return done.stdout


def _loop(folder: Path, *overrides: str) -> float:
    python(folder, "-m", "valueq", "train", *overrides, "hydra.run.dir=run")
    return json.loads((folder / "run/result.json").read_text())["train_seconds"]


def _printed(folder: Path, *arguments: str) -> float:
    return float(python(folder, *arguments).split()[-1])


def seconds_of(folder: Path, *arguments: str) -> float:
    started = time.perf_counter()
    python(folder, *arguments)
    return time.perf_counter() - started


def _in_turn(folder: Path, runs: str) -> float:
    main_job = "-m", "valueq", "train", "algo=ddqn"
    return sum(seconds_of(folder, *main_job, f"seed={n}") for n in range(int(runs)))


def _with_report(folder: Path, *overrides: str) -> float:
    sweep = seconds_of(folder, "-m", "valueq", "train", "-m", *overrides)
    return sweep + seconds_of(folder, "-m", "valueq", "report", "outputs")


def in_turn(runs: int) -> Measure:
    """So many seeds of the main job, one process after another."""
    return Measure(_in_turn, (str(runs),))


def command_then_report(*overrides: str) -> Measure:
    return Measure(_with_report, overrides)


def loop(*overrides: str) -> Measure:
    """valueq's `train_seconds`."""
    return Measure(_loop, overrides)


def command(*arguments: str) -> Measure:
    """A whole valueq process."""
    return Measure(seconds_of, ("-m", "valueq", *arguments))


def script(name: str, *arguments: str) -> Measure:
    """The figure that a script in this folder prints."""
    return Measure(_printed, (str(HERE / name), *arguments))


def whole_script(name: str, *arguments: str) -> Measure:
    return Measure(seconds_of, (str(HERE / name), *arguments))
