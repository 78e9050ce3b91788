"""Running many trainings on fresh seeds, on all cores."""

import sys
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from valueq.cli.composing import Composer
from valueq.cli.pool import Pool, Task

# Presets and defaults were tuned on seeds below this.
FIRST_SEED = 1000


def train_all(groups: dict, folder: Path) -> Iterator[tuple[object, list[tuple[Path, dict]]]]:
    """For each key with its (overrides, number of seeds): every seed's folder and result."""
    composer = Composer()
    with closing(Pool(None, sys.maxsize)) as pool:
        for number, (key, (overrides, seeds)) in enumerate(groups.items()):
            config = composer.job(["eval.every=0", "threads=1", *overrides.split()]).config
            tasks = {
                str(seed): Task(folder / f"{number}-{seed}", config | {"seed": seed})
                for seed in range(FIRST_SEED, FIRST_SEED + seeds)
            }
            outcomes = dict(pool.run(tasks))
            for outcome in outcomes.values():
                if not outcome.result:
                    sys.exit(f"{overrides}: {outcome.message}")
            yield key, [(task.folder, outcomes[name].result) for name, task in tasks.items()]
