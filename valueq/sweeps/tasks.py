"""One job of a sweep, and how it ended."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from valueq.errors import RunError, UsageError
from valueq.run.folder import CONFIG
from valueq.run.process import environment_variables


@dataclass
class Task:
    """One run to do. It resumes if it has no `config`, or has `again` and a begun folder."""

    folder: Path
    config: dict[str, Any] | None = None
    again: bool = False
    steps: object = None
    environment: dict[str, str] = field(default_factory=dict)


@dataclass
class Outcome:
    """How a task ended: finished, which alone has a `result`, refused, failed or interrupted."""

    status: str
    message: str = ""
    result: dict[str, Any] | None = None


# Tasks that wait for a worker, each with a name for its outcome.
Jobs = deque[tuple[str, Task]]


def sharing_cores(config: dict[str, Any]) -> dict[str, Any]:
    """Returns the config with one compute thread unless set, since jobs run side by side."""
    return config | {"threads": config.get("threads") or 1}


def attempt(task: Task, on_progress: Callable[..., None] | None = None) -> Outcome:
    """Runs a task in this process. A failure is returned, not raised."""
    try:
        with environment_variables(task.environment):
            from valueq.run import training

            if task.config is None or (task.again and (task.folder / CONFIG).exists()):
                run = training.resume(task.folder, task.steps, training.Hooks(on_progress))
            else:
                config = task.config | ({} if task.steps is None else {"steps": task.steps})
                run = training.run(config, task.folder, training.Hooks(on_progress))
    except UsageError as error:
        return Outcome("refused", str(error))
    except RunError as error:
        return Outcome("failed", str(error))
    except KeyboardInterrupt as stop:
        return Outcome("interrupted", str(stop))
    except Exception as error:  # Such as a user's own part that raises as it is built.
        return Outcome("failed", f"{type(error).__name__}: {error}")
    return Outcome("finished", result=run.result)
