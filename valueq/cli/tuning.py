"""`valueq tune`"""

from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

from valueq.cli.arguments import Parser
from valueq.errors import missing_extra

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
  -cd, --config-dir DIR     also look for YAML files in DIR

Examples
  valueq tune algo=ddqn env=Acrobot-v1 trials=40 seeds=3
  valueq tune env=CartPole-v1 'algo.lr=tag(log,interval(1e-4,1e-2))' net.hidden=[64,64],[256]
"""

# The search as it was asked for, written before it starts, so that it can be resumed.
REQUEST = "tune.json"


def main(arguments: list[str]) -> None:
    parser = Parser("tune")
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("-j", "--jobs", type=int)
    parser.add_argument("-cd", "--config-dir", action="append", default=[])
    options = parser.parse_intermixed_args(arguments)
    _study().start(options.overrides, options.config_dir, options.jobs)


def is_search(folder: Path) -> bool:
    return (folder / REQUEST).is_file()


def resume(folder: Path, trials: object, workers: int | None) -> None:
    _study().resume(folder, trials, workers)


def _study() -> ModuleType:
    if not find_spec("optuna"):
        raise missing_extra("valueq tune", "tune")
    return import_module("valueq.sweeps.tuning.study")
