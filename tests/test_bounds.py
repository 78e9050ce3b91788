import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.slow
def test_no_algorithm_indexes_out_of_bounds():
    script = Path(__file__).with_name("bounds_checked.py")
    # Unoptimized code compiles sooner, and checks the same indexes.
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_OPT": "0"}
    done = subprocess.run([sys.executable, script], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-200:] + done.stderr
