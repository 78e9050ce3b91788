"""`valueq tune`"""

from importlib.util import find_spec
from pathlib import Path
from statistics import fmean, median
from typing import TYPE_CHECKING

from valueq.cli import display
from valueq.cli.arguments import settings, settings_parser
from valueq.cli.display import say
from valueq.errors import RunError, missing_extra
from valueq.run.folder import score_of
from valueq.sweeps.tuning import REQUEST

if TYPE_CHECKING:
    from valueq.sweeps.tuning.study import Search
    from valueq.sweeps.tuning.trials import Ended

HELP = """\
Usage: valueq tune [trials=30] [seeds=3] [confirm=10] [key=value ...] [key=range ...]

Searches for the settings with the best final return, on all cores. Then it trains the winner and
the settings that it started from on fresh seeds, and writes the winner as a preset.

  trials=N                  settings to try
  seeds=N                   runs of each; one that falls behind is dropped before the rest
  confirm=N                 fresh seeds for the comparison at the end
  key=value                 as for valueq train; the search leaves these alone
  key=a,b                   search these values, in place of the default ranges
  'key=interval(a,b)'       or this range; also tag(log,interval(a,b)) and int(interval(a,b))
  hydra.sweep.dir=DIR       the search's folder, which valueq resume DIR goes on with

  -j, --jobs N              at most N runs at a time
  -cd, --config-dir DIR     look for YAML files in DIR first

Examples
  valueq tune algo=ddqn env=Acrobot-v1 trials=40 seeds=3
  valueq tune env=CartPole-v1 'algo.lr=tag(log,interval(1e-4,1e-2))' net.hidden=[64,64],[256]
"""


def main(arguments: list[str]) -> None:
    options = settings_parser("tune", jobs=True).parse_intermixed_args(arguments)
    _require_optuna()
    from valueq.sweeps.tuning import request, study

    budget = [line for line in options.settings if line.partition("=")[0] in request.BUDGET]
    lines = [line for line in options.settings if line not in budget]
    asked, folder = request.read(lines, options.config_dir, **settings(budget, *request.BUDGET))
    search = study.Search(asked, folder, options.jobs)
    search.check()
    _carry_out(search)


def is_search(folder: Path) -> bool:
    return (folder / REQUEST).is_file()


def resume(folder: Path, trials: object, workers: int | None) -> None:
    _require_optuna()
    from valueq.sweeps.tuning import request, study

    _carry_out(study.Search(request.stored_in(folder, trials), folder, workers))


def _require_optuna() -> None:
    if not find_spec("optuna"):
        raise missing_extra("valueq tune", "tune")


def _carry_out(search: Search) -> None:
    with search.opened() as trials:
        # How many runs a search takes is not known, since trials are dropped on the way.
        with display.heartbeat(lambda: (trials.runs_ended + search.pool.under_way(), None)):
            for trial in trials.run(search.pool):
                say(f"{len(trials.done())} of {search.asked.trials}  {_describe(trial)}")
        if not (winner := trials.winner()):
            raise RunError(f"No trial finished. The last: {_describe(trials.done()[-1])}")
        _conclude(search, winner, _confirm(search, winner))


def _confirm(search: Search, winner: Ended) -> dict[str, list[float]]:
    """Returns the scores of the start and of the winner on fresh seeds."""
    from valueq.sweeps.tuning.study import START

    seeds, ended = search.fresh_seeds, 0
    say(f"Confirming {winner.name} on seeds {seeds[0]} to {seeds[-1]}.")
    scores: dict[str, list[float]] = {START: [], winner.name: []}
    with display.heartbeat(lambda: (ended + search.pool.under_way(), 2 * len(seeds))):
        for side, outcome in search.confirm(winner):
            ended += 1
            if outcome.result:
                scores[side].append(score_of(outcome.result))
            elif outcome.status != "interrupted":
                say(f"A run of {side} did not finish: {outcome.message}")
    return scores


def _conclude(search: Search, winner: Ended, scores: dict[str, list[float]]) -> None:
    (before, after), count = scores.values(), search.asked.confirm
    rows = [(side, f"{len(each)} of {count}", *_figures(each)) for side, each in scores.items()]
    display.table(("on fresh seeds", "finished", "mean", "median", "worst"), rows)
    if len(after) < len(before) or (before and fmean(after) <= fmean(before)):
        say("The winner did no better than the start. More seeds per trial would cut the luck.")
    comments = [
        f"{side}: mean return {mean} on {runs} fresh seeds" for side, runs, mean, *_ in rows
    ]
    path, command = search.write_preset(winner, comments[::-1])
    say(f"Wrote {path}. To use it:\n  {command}")


def _describe(trial: Ended) -> str:
    values = " ".join(trial.values)
    if trial.error is not None:
        return f"{trial.name}  {values}  {trial.error}"
    fate = f"over {trial.seeds}" if trial.is_complete else f"dropped after {trial.seeds}"
    return f"{trial.name}  return {display.number(trial.score)}, {fate}  {values}"


def _figures(scores: list[float]) -> list[str]:
    figures = (fmean(scores), median(scores), min(scores)) if scores else ()
    return [*map(display.number, figures)] or ["-"] * 3
