"""Running many trainings on fresh seeds, on all cores."""

import sys
from collections import deque
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from valueq.config.composing import Composer
from valueq.run.folder import Run, read_result
from valueq.sweeps.pool import Pool
from valueq.sweeps.tasks import Task


def fresh(count: int, first: int = 1000) -> range:
    """Tuning uses seeds below 1000. Where a preset was chosen on others too, `first` is later."""
    return range(first, first + count)


def train_all(groups: dict, folder: Path) -> Iterator[tuple[object, list[Run]]]:
    """For each key with its (overrides, seeds), in order: its runs. One may have diverged."""
    composer, folders, waiting = Composer(), {}, deque()
    for number, (key, (overrides, seeds)) in enumerate(groups.items()):
        config = composer.job(["eval.every=0", "threads=1", *overrides.split()]).config
        folders[key] = [folder / f"{number}-{seed}" for seed in seeds]
        for place, seed in zip(folders[key], seeds, strict=True):
            waiting.append((place.name, Task(place, config | {"seed": seed})))
    ended = set()
    with closing(Pool(None, len(waiting))) as pool:
        for name, outcome in pool.run(waiting):
            if not outcome.result and "diverged" not in outcome.message:
                sys.exit(outcome.message)
            ended.add(name)
            for key in list(folders):
                if not ended.issuperset(place.name for place in folders[key]):
                    break
                yield key, [Run(place, read_result(place)) for place in folders.pop(key)]
