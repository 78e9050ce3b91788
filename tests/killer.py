"""Resumes a run 50 times and kills it each time. Prints how many kills fell within a checkpoint.

It forks, so that each attempt starts at once, and so runs as a process of its own.
"""

import os
import random
import shutil
import signal
import sys
import time
from pathlib import Path

import valueq
from valueq.run import folder, training

whole = valueq.train(overrides=[*sys.argv[1:], "hydra.run.dir=whole"])
run, rng, mid_checkpoint = Path("run"), random.Random(0), 0
run.mkdir()
folder.write_config(run, folder.read_config(whole.dir))
partial = run / "checkpoint.safetensors.partial"
for attempt in range(50):
    shutil.rmtree(partial, ignore_errors=True)
    if (child := os.fork()) == 0:
        try:
            training.resume(run)
            time.sleep(60)
        finally:
            os._exit(1)
    time.sleep(rng.uniform(0, 0.15))
    deadline = time.monotonic() + 1
    while attempt % 2 and not partial.exists() and time.monotonic() < deadline:
        time.sleep(0.0002)
    os.kill(child, signal.SIGKILL)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL, "a resume failed"
    mid_checkpoint += partial.exists()
training.resume(run)
print(mid_checkpoint)
