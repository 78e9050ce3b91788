"""`valueq train`"""

from valueq.cli.arguments import settings_parser
from valueq.errors import UsageError

HELP = """\
Usage: valueq train [-m] [key=value ...]

Trains an agent, and writes its curves, result and policy to a new folder under outputs/.

  algo=NAME env=ID          the method, and any Gymnasium id (auto and CartPole-v1)
  data=FILE                 learn from a log instead; data.action=NAME and so on name columns
  buffer= target= explore=  swap a part; `valueq list` shows the options
  steps=N seed=N            the run's length in environment steps, and its seed
  algo.lr=1e-3              set any key that --cfg job shows; +key=value adds one
  init=RUN                  start from that run's policy
  tuned=none                turn off the preset for this algorithm and environment
  hydra.run.dir=DIR         the run's folder; hydra.sweep.dir for a sweep

  -m, --multirun            run every combination of the values, on all cores
  -j, --jobs N              at most N runs of a sweep at a time
  hydra/launcher=NAME       run a sweep elsewhere: ray, or submitit_slurm
  -c, --cfg job             print the config and stop
  -cd, --config-dir DIR     look for YAML files in DIR first
  -cn, --config-name NAME   start from another config, such as a run's own

Examples
  valueq train algo=ddqn env=CartPole-v1
  valueq train env=Acrobot-v1 buffer=prioritized target=polyak net.hidden=[128,128]
  valueq train env=FrozenLake-v1 +env.kwargs.is_slippery=false
  valueq train env=my_module:MyEnv-v0 steps=1e6
  valueq train -m algo=dqn,ddqn seed=0,1,2
  valueq train --config-dir outputs/RUN --config-name config
"""


def main(arguments: list[str]) -> None:
    # Imported here, so that --help need not wait for them.
    from valueq.config.composing import Composer
    from valueq.config.overrides import tidy
    from valueq.run.process import environment_variables

    parser = settings_parser("train", jobs=True)
    parser.add_argument("-m", "--multirun", action="store_true")
    parser.add_argument("-c", "--cfg", choices=["job"])
    parser.add_argument("--resolve", action="store_true")  # Hydra's flag; --cfg always resolves.
    parser.add_argument("-cn", "--config-name", default="train")
    options = parser.parse_intermixed_args(arguments)
    if options.jobs is not None and not options.multirun:
        raise UsageError("--jobs goes with -m.")
    lines = [tidy(line) for line in options.settings]
    composer = Composer(options.config_dir, options.config_name)
    if options.cfg:
        from valueq.run.folder import config_text

        print(config_text(composer.compose(lines)[1]), end="")
    elif options.multirun:
        from valueq.cli import sweep

        sweep.start(composer, lines, options.jobs)
    else:
        job = composer.job(lines)
        with environment_variables(job.environment):
            # Only now, because NumPy and Numba read their variables as they are imported.
            from valueq.cli import display
            from valueq.run.training import Hooks, run

            with display.progress() as show:
                finished = run(job.config, job.folder, Hooks(show))
        display.summary(finished)
