"""A search from start to finish: the trials, the confirmation on fresh seeds, and the preset."""

import shlex
from collections import deque
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from statistics import fmean, median
from typing import Any

from optuna.trial import FrozenTrial, TrialState

from valueq.cli import display
from valueq.cli.tuning import REQUEST
from valueq.config.composing import Composer
from valueq.errors import RunError, UsageError
from valueq.runs import folder as files
from valueq.runs.files import read_json, write_json
from valueq.runs.process import Interrupted
from valueq.settings import Size, checked
from valueq.sweeps.pool import Pool, Task, sharing_cores
from valueq.sweeps.tuning import preset, request, space
from valueq.sweeps.tuning.request import Request
from valueq.sweeps.tuning.trials import Trials


def start(lines: list[str], config_dirs: list[str], workers: int | None) -> None:
    asked, folder = request.read(lines, config_dirs)
    if (folder / REQUEST).exists():
        raise UsageError(
            f"{folder} already holds a search. Go on with: valueq resume {shlex.quote(str(folder))}"
        )
    search = Search(asked, folder)
    with closing(Pool(workers, max(asked.trials, 2 * asked.confirm))) as pool:
        search.check()
        search.run(pool)


def resume(folder: Path, trials: object, workers: int | None) -> None:
    asked = Request(**read_json(folder / REQUEST))
    asked.trials = asked.trials if trials is None else checked("trials", trials, Size)
    with closing(Pool(workers, max(asked.trials, 2 * asked.confirm))) as pool:
        Search(asked, folder).run(pool)


class Search:
    def __init__(self, asked: Request, folder: Path) -> None:
        self.asked = asked
        self.folder = folder
        self.composer = Composer(asked.config_dirs)

    def compose(self, values: list[str]) -> dict[str, Any]:
        """Only the final policy is scored, so there are no evaluations on the way unless asked."""
        config = self.composer.job([*self.asked.fixed, *values]).config
        if config["eval"]["every"] is None and config["eval"]["target"] is None:
            config["eval"]["every"] = 0
        return sharing_cores(config)

    def check(self) -> None:
        """So that a mistake ends the search at once, and not each trial in turn."""
        from valueq.runs.training import check

        for key in space.distributions(self.asked.ranges):
            self.compose([f"{key}=1"])
        check(self.compose([]))

    def run(self, pool: Pool) -> None:
        with files.held(self.folder):
            write_json(self.folder / REQUEST, asdict(self.asked))
            try:
                winner = self._search(pool)
                scores = self._confirm(pool, winner)
            except Interrupted as stop:
                raise stop.resumable_in(self.folder) from None
            self._conclude(winner, scores)

    def _search(self, pool: Pool) -> FrozenTrial:
        trials = Trials(self.asked, self.folder, self.compose)
        for trial in trials.run(pool):
            print(f"{len(trials.done())} of {self.asked.trials}  {_describe(trial)}", flush=True)
        if all(trial.state != TrialState.COMPLETE for trial in trials.done()):
            raise RunError(f"No trial finished. The last: {_describe(trials.done()[-1])}")
        return trials.study.best_trial

    def _confirm(self, pool: Pool, winner: FrozenTrial) -> dict[str, list[float]]:
        """The best of many noisy scores flatters its settings; fresh seeds do not."""
        first = self.asked.first_seed + self.asked.seeds
        seeds = range(first, first + self.asked.confirm)
        print(
            f"Confirming {winner.user_attrs['name']} on seeds {seeds[0]} to {seeds[-1]}.",
            flush=True,
        )
        sides = {"start": [], winner.user_attrs["name"]: space.as_overrides(winner.params)}
        configs = {side: self.compose(values) for side, values in sides.items()}
        waiting = deque(
            (
                side,
                Task(
                    self.folder / "confirm" / f"{side},seed={seed}", config | {"seed": seed}, True
                ),
            )
            for seed in seeds
            for side, config in configs.items()
        )
        scores: dict[str, list[float]] = {side: [] for side in sides}
        for side, outcome in pool.run(waiting):
            if outcome.result:
                scores[side].append(outcome.result["eval"]["mean"])
            elif outcome.status != "interrupted":
                print(f"A run of {side} did not finish: {outcome.message}", flush=True)
        return scores

    def _conclude(self, winner: FrozenTrial, scores: dict[str, list[float]]) -> None:
        (before, after), count = scores.values(), self.asked.confirm
        rows = [(side, f"{len(each)} of {count}", *_figures(each)) for side, each in scores.items()]
        display.table(("on fresh seeds", "finished", "mean", "median", "worst"), rows)
        if len(after) < len(before) or (before and fmean(after) <= fmean(before)):
            print(
                "The winner did no better than the start. More seeds per trial would cut the luck."
            )
        comments = [
            f"{side}: mean return {mean} on {runs} fresh seeds" for side, runs, mean, *_ in rows
        ]
        lines = [*self.asked.fixed, *space.as_overrides(winner.params)]
        path, command = preset.write(self.composer, lines, self.folder, comments[::-1])
        print(f"Wrote {path}. To use it:\n  {command}")


def _describe(trial: FrozenTrial) -> str:
    values = " ".join(space.as_overrides(trial.params))
    if "error" in trial.user_attrs:
        return f"{trial.user_attrs['name']}  {values}  {trial.user_attrs['error']}"
    seeds = max(trial.intermediate_values)
    fate = f"over {seeds}" if trial.state == TrialState.COMPLETE else f"dropped after {seeds}"
    score = display.number(trial.intermediate_values[seeds])
    return f"{trial.user_attrs['name']}  return {score}, {fate}  {values}"


def _figures(scores: list[float]) -> list[str]:
    figures = (fmean(scores), median(scores), min(scores)) if scores else ()
    return [*map(display.number, figures)] or ["-"] * 3
