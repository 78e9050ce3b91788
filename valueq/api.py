"""`valueq.train`, `resume` and `evaluate`: the command line, from Python."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from valueq.config.composing import Composer
from valueq.config.overrides import quoted, tidy
from valueq.envs.making import Maker, described, import_path, maker_of
from valueq.errors import UsageError
from valueq.monitor.evaluation import Score
from valueq.run import training
from valueq.run.folder import CONFIG, DATA, Run, require_unused
from valueq.run.process import environment_variables
from valueq.run.scoring import Arena, contestant
from valueq.run.summary import number
from valueq.run.training import Callback, Hooks, OnProgress

Named = str | os.PathLike[str]


def train(
    algo: str | None = None,
    env: Any = None,
    overrides: Sequence[str] = (),
    config_dir: Named | None = None,
    data: Any = None,
    callback: Callback | None = None,
    init: Named | None = None,
) -> Run:
    """Trains once, with `overrides` as on the command line. Returns the folder and the result.

    `env` is an id, a class, a function that makes an environment, or an instance, which is copied.
    `data` is a log: a file, or a DataFrame, of which the run's folder keeps a copy.
    `callback(step, figures)` gets the latest value of each curve, and may return False to stop.
    Raises UsageError for a mistake in the arguments, and RunError for a failure in training.
    """
    if not isinstance(algo, str | None):
        raise UsageError(f"algo is a name, not {algo!r}. Give an environment as env=.")
    is_table = data is not None and not isinstance(data, str | os.PathLike)
    chosen = {"algo": algo, "data": DATA if is_table else data, "init": init}
    lines = [f"{key}={quoted(os.fspath(name))}" for key, name in chosen.items() if name is not None]
    naming, maker = _named(env)
    job = Composer([os.fspath(config_dir)] if config_dir else []).job(
        [*naming, *lines, *_tidied(overrides)]
    )
    folder = job.folder.absolute()
    with environment_variables(job.environment), ExitStack() as cleanup:
        if is_table:
            job.config["data"]["file"] = str(cleanup.enter_context(_copied(data, folder)))
        return training.run(job.config, folder, Hooks(_notebook_bar(), callback, maker))


def resume(
    run: Named, steps: int | None = None, env: Any = None, callback: Callback | None = None
) -> Run:
    """Goes on with a run, or extends it to `steps`. `env` is for one that was given an object."""
    maker = None if env is None else maker_of(env)
    return training.resume(Path(run).absolute(), steps, Hooks(_notebook_bar(), callback, maker))


def evaluate(
    policy: Any, env: Any = None, episodes: int = 100, seed: int = 0, overrides: Sequence[str] = ()
) -> Score:
    """Scores a policy, a run, "random", or any function from an observation to an action.

    `env` is as for `train`, or a run; by default it is the policy's. `overrides` change it, as in
    "+env.kwargs.demand=7". Scores with one `seed` have the same episodes, and can be subtracted.
    """
    who = contestant(policy) if isinstance(policy, str | os.PathLike) else policy
    folder = getattr(who, "folder", None)
    if isinstance(env, str | os.PathLike) and Path(env, CONFIG).is_file():
        folder, env = Path(env), None
    if env is None and folder is None:
        raise UsageError("Give the environment to play in, with env=.")
    naming, maker = _named(env)
    lines = [*([] if maker else naming), *_tidied(overrides)]
    return Arena.of(folder, lines, seed=seed, maker=maker).score(who, episodes)


def _named(env: Any) -> tuple[list[str], Maker | None]:
    """Returns the overrides that name an environment and, for an object, what makes it."""
    if env is None or isinstance(env, str | os.PathLike):
        return [f"env={quoted(os.fspath(env))}"] if env else [], None
    maker = maker_of(env)
    if path := import_path(env):
        return [f"env.id={quoted(path)}", "env=own"], maker
    text = described(env)
    name, unnamed = quoted(text.partition("(")[0]), quoted(text.replace("$", ""))
    return [f"env.id={name}", "env=own", f"+env.unnamed={unnamed}"], maker


def _tidied(overrides: Sequence[str]) -> list[str]:
    if isinstance(overrides, str):
        raise TypeError(f"overrides is a list of strings, as in [{overrides!r}]")
    return [*map(tidy, overrides)]


def _notebook_bar() -> OnProgress | None:
    """Returns a progress bar if this is a Jupyter kernel. It needs no widgets."""
    shell = "IPython" in sys.modules and sys.modules["IPython"].get_ipython()
    if not hasattr(shell, "kernel"):
        return None
    display: Callable[..., Any] = sys.modules["IPython.display"].display
    handle, latest = display({"text/plain": ""}, raw=True, display_id=True), {}

    def show(step: int, steps: int, report: dict[str, Any]) -> None:
        latest.update(report)
        text = f"step {step:,} of {steps:,}"
        text += f", return {number(latest['train/return'])}" if "train/return" in latest else ""
        bar = f'<progress value="{step}" max="{steps}"></progress> {text}'
        if report:  # Another thread's output could land in another cell.
            handle.update({"text/plain": text, "text/html": bar}, raw=True)

    return show


@contextmanager
def _copied(table: Any, folder: Path) -> Iterator[Path]:
    """Writes the table where the run can find it again. If the run is refused, nothing is left."""
    from valueq.logs.writing import write_table

    if not hasattr(table, "reset_index"):
        raise UsageError(f"data must be a file's name or a pandas DataFrame, not {type(table)}.")
    named = [name for name in table.index.names if name is not None and name not in table]
    table = table.reset_index(named) if named else table
    # Categories may be of any type, such as the intervals of pandas.cut.
    table = table.astype(
        {name: "string" for name, kind in table.dtypes.items() if kind == "category"}
    )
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
