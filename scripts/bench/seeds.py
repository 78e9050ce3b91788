"""Running many trainings on fresh seeds, on all cores."""

import sys
from collections import deque
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from valueq.cli.composing import Composer
from valueq.cli.pool import Pool, Task


def fresh(count: int, first: int = 1000) -> range:
    """Tuning used seeds below 1000 and, for the CartPole preset of ddqn and its kin, below 2000."""
    return range(first, first + count)


def train_all(groups: dict, folder: Path) -> Iterator[tuple[object, list[tuple[Path, dict]]]]:
    """For each key with its (overrides, seeds): every seed's folder and result."""
    composer = Composer()
    with closing(Pool(None, sys.maxsize)) as pool:
        for number, (key, (overrides, seeds)) in enumerate(groups.items()):
            config = composer.job(["eval.every=0", "threads=1", *overrides.split()]).config
            tasks = {
                str(seed): Task(folder / f"{number}-{seed}", config | {"seed": seed})
                for seed in seeds
            }
            outcomes = dict(pool.run(deque(tasks.items())))
            for outcome in outcomes.values():
                if not outcome.result:
                    sys.exit(f"{overrides}: {outcome.message}")
            yield key, [(task.folder, outcomes[name].result) for name, task in tasks.items()]
