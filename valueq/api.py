"""`valueq.train`: the command line, from Python."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from valueq.config.composing import Composer
from valueq.config.overrides import quoted, tidy
from valueq.errors import UsageError
from valueq.run.folder import DATA, Run, require_unused
from valueq.run.process import environment_variables
from valueq.run.training import run


def train(
    algo: str | None = None,
    env: str | os.PathLike[str] | None = None,
    overrides: Sequence[str] = (),
    config_dir: str | os.PathLike[str] | None = None,
    data: Any = None,
) -> Run:
    """Trains once, with `overrides` as on the command line. Returns the folder and the result.

    As there, the default is auto on CartPole-v1. `data` is a log: a file, or a DataFrame, of which
    the run's folder keeps a copy.
    Raises UsageError for a mistake in the arguments, and RunError for a failure in training.
    """
    if isinstance(overrides, str):
        raise TypeError(f"overrides is a list of strings, as in [{overrides!r}]")
    is_table = data is not None and not isinstance(data, str | os.PathLike)
    chosen = {"algo": algo, "env": env, "data": DATA if is_table else data}
    lines = [f"{key}={quoted(os.fspath(name))}" for key, name in chosen.items() if name is not None]
    lines += map(tidy, overrides)
    job = Composer([os.fspath(config_dir)] if config_dir else []).job(lines)
    folder = job.folder.absolute()
    with environment_variables(job.environment), ExitStack() as cleanup:
        if is_table:
            job.config["data"]["file"] = str(cleanup.enter_context(_copied(data, folder)))
        return run(job.config, folder)


@contextmanager
def _copied(table: Any, folder: Path) -> Iterator[Path]:
    """Writes the table where the run can find it again. If the run is refused, nothing is left."""
    from valueq.logs.writing import write_table

    require_unused(folder, DATA)
    is_new = not folder.exists()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        write_table(folder / DATA, table)
        yield folder / DATA
    except UsageError:
        (folder / DATA).unlink(missing_ok=True)
        if is_new:
            folder.rmdir()
        raise
