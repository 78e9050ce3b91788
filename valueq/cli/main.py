"""The `valueq` command: picks a subcommand, and turns errors into messages and exit statuses."""

import gc
import os
import signal
import sys
from importlib import import_module

import valueq
from valueq.errors import RunError, UsageError, suggestion
from valueq.run.process import prepare_process

# Each module has `HELP` and `main(arguments)`, and is imported only when its command is run.
COMMANDS = {
    "train": "valueq.cli.train",
    "resume": "valueq.cli.resume",
    "eval": "valueq.cli.evaluate",
    "watch": "valueq.cli.watch",
    "collect": "valueq.cli.collect",
    "predict": "valueq.cli.predict",
    "export": "valueq.cli.export",
    "report": "valueq.cli.report",
    "tune": "valueq.cli.tuning",
    "list": "valueq.cli.listing",
}

HELP = """\
valueq: value-based reinforcement learning, from value iteration to Rainbow

Usage
  valueq train [key=value ...]       one run; auto on CartPole-v1 unless told
  valueq train -m [key=a,b ...]      a sweep over every combination, on all cores
  valueq train data=FILE             learn from a table of past decisions
  valueq resume DIR [steps=N]        go on with a run, sweep or search, or extend it
  valueq eval RUN [data=FILE]        score or compare a policy, or estimate it from a log
  valueq watch RUN                   see it play, in a window or as text
  valueq collect RUN out=FILE        write a log of the policy's decisions
  valueq predict RUN data=F out=F    add the policy's action to each row of a table
  valueq export RUN FILE.onnx        write the policy for use without valueq
  valueq report DIR... [out=DIR]     curves and a table over seeds
  valueq tune [key=value ...]        search for settings, and write a preset
  valueq list                        the algorithms and options
  valueq COMMAND --help              more on one command

Examples
  valueq train algo=ddqn env=CartPole-v1
  valueq train algo=dqn env=Acrobot-v1 buffer=prioritized steps=2e5
  valueq train -m algo=dqn,ddqn seed=0,1,2
"""


def main() -> None:
    prepare_process()
    status = dispatch(sys.argv[1:])
    gc.freeze()  # Or the interpreter spends a third of a second collecting torch as it exits.
    sys.exit(status)


def dispatch(arguments: list[str]) -> int:
    try:
        _run_command(arguments)
        sys.stdout.flush()
    except UsageError as error:
        return _complain(error, 2)
    except RunError as error:
        return _complain(error, 1)
    except KeyboardInterrupt as stop:
        number = getattr(stop, "signal_number", signal.SIGINT)
        return _complain(str(stop) or "Stopped.", 128 + number)
    except BrokenPipeError:  # As in `valueq list | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0


def _run_command(arguments: list[str]) -> None:
    name, *rest = arguments or ["--help"]
    if name in ("-h", "--help", "help"):
        print(HELP, end="")
    elif name == "--version":
        print(f"valueq {valueq.__version__}")
    elif name not in COMMANDS:
        hint = f" Did you mean: valueq train {name}" if "=" in name else suggestion(name, COMMANDS)
        raise UsageError(f"There is no command {name}. The commands: {', '.join(COMMANDS)}.{hint}")
    elif "-h" in rest or "--help" in rest:
        print(import_module(COMMANDS[name]).HELP, end="")
    else:
        import_module(COMMANDS[name]).main(rest)


def _complain(message: object, status: int) -> int:
    print(f"valueq: {message}", file=sys.stderr)
    return status
