import gc
import os
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import many_parts  # noqa: F401  Registers its environments.
import numpy as np
import probes  # noqa: F401  Registers the probe environments.
import pytest
from hypothesis import settings

from valueq import trainer
from valueq.compiled import watch_compiler
from valueq.config.composing import Composer
from valueq.config.overrides import tidy
from valueq.run.parts import Parts
from valueq.run.process import compute_threads
from valueq.transitions import Transitions, record_type

# No deadline, because the first example may compile a kernel.
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run every case of the slow tests")


def pytest_collection_modifyitems(config, items):
    """Without --slow, a slow test runs only every so many of its cases, or none."""
    cases = Counter()
    for item in items:
        if (slow := item.get_closest_marker("slow")) and not config.getoption("slow"):
            every = slow.kwargs.get("every")
            if not every or cases[item.function] % every:
                item.add_marker(pytest.mark.skip(reason="slow: run with --slow"))
            cases[item.function] += 1


@pytest.fixture(autouse=True, scope="session")
def _workers_take_turns_compiling():
    with watch_compiler(lambda: None):
        yield


@pytest.fixture(autouse=True, scope="session")
def _without_waiting():
    """Spares the tests from waiting for the disk, and from scanning torch's many objects."""
    gc.freeze()
    gc.set_threshold(100_000)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda descriptor: None)
        yield


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def build():
    """Builds a run's parts from overrides, with no folder."""
    with ExitStack() as cleanup:

        def parts_of(overrides):
            lines = [tidy(line) for line in overrides.split()]
            return Parts(Composer().job(lines).config, cleanup)

        yield parts_of


@pytest.fixture
def trained(build):
    """Builds a run's parts and runs the trainer loop to its end. `played` has its transitions."""

    def parts_of(overrides):
        parts = build(overrides)
        with compute_threads(1):
            blocks = trainer.train(parts.source, parts.learner, parts.clock, parts.reward_sizes)
            played = bytearray().join(block.bytes.tobytes() for block in blocks)
        parts.played = Transitions(np.frombuffer(played, record_type(parts.spaces)))
        return parts

    return parts_of


@pytest.fixture
def start():
    """Starts the valueq command in a process of its own, which can import `probes`."""
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parent)}
    processes = []

    def process(*arguments, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        command = [sys.executable, "-m", "valueq", *arguments]
        processes.append(subprocess.Popen(command, env=environment, **pipes | options))
        return processes[-1]

    yield process
    for each in processes:
        each.kill()
        each.wait()


@pytest.fixture
def cli(capsys):
    """Runs a command in this process. Returns its exit status, output and errors."""
    from valueq.cli.main import dispatch

    def run(*arguments):
        status = dispatch([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run
