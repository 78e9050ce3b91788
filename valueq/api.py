"""`valueq.train`: the command line, from Python."""

import os
from collections.abc import Sequence

from valueq.config.composing import Composer
from valueq.config.overrides import quoted, tidy
from valueq.run.folder import Run
from valueq.run.process import environment_variables
from valueq.run.training import run


def train(
    algo: str | None = None,
    env: str | os.PathLike[str] | None = None,
    overrides: Sequence[str] = (),
    config_dir: str | os.PathLike[str] | None = None,
) -> Run:
    """Trains once, with `overrides` as on the command line. Returns the folder and the result.

    As there, the default is auto on CartPole-v1.
    Raises UsageError for a mistake in the arguments, and RunError for a failure in training.
    """
    if isinstance(overrides, str):
        raise TypeError(f"overrides is a list of strings, as in [{overrides!r}]")
    chosen = {"algo": algo, "env": env}
    lines = [f"{key}={quoted(os.fspath(name))}" for key, name in chosen.items() if name is not None]
    lines += map(tidy, overrides)
    job = Composer([os.fspath(config_dir)] if config_dir else []).job(lines)
    with environment_variables(job.environment):
        return run(job.config, job.folder.absolute())
