"""`valueq.train`: the command line, from Python."""

import os
from collections.abc import Sequence

from valueq.cli.composing import Composer
from valueq.cli.overrides import quoted, tidy
from valueq.runs.folder import Run
from valueq.runs.training import run


def train(
    algo: str = "ddqn",
    env: str | os.PathLike[str] = "CartPole-v1",
    overrides: Sequence[str] = (),
    config_dir: str | os.PathLike[str] | None = None,
) -> Run:
    """Trains once, with `overrides` as on the command line. Returns the folder and the result.

    Raises UsageError for a mistake in the arguments, and RunError for a failure in training.
    """
    if isinstance(overrides, str):
        raise TypeError(f"overrides is a list of strings, as in [{overrides!r}]")
    lines = [f"algo={quoted(algo)}", f"env={quoted(os.fspath(env))}", *map(tidy, overrides)]
    job = Composer([os.fspath(config_dir)] if config_dir else []).job(lines)
    return run(job.config, job.folder.absolute())
