"""Sweeps through Hydra's plugins."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import valueq
from valueq.config.composing import Composer
from valueq.sweeps.launchers import Launcher

SHORT = ["steps=600", "algo.warmup=200", "eval.episodes=2"]
SWEEP = ["train", "-m", "seed=0,1", "algo.gamma=0.9,7", *SHORT, "hydra.sweep.dir=my sweep"]
# Ray asks outside addresses who and where it is, so it runs only where there are none.
LOOPBACK_ONLY = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]


def assert_as_if_alone(status, err):
    assert status == 1, err
    assert "2 of 4 runs did not finish" in err
    assert "seed=1,algo.gamma=7: algo.gamma must be" in err
    alone = valueq.train(overrides=[*SHORT, "seed=1", "algo.gamma=0.9"])
    swept = Path("my sweep/seed=1,algo.gamma=0.9")
    assert valueq.load(swept).q.weights.equal(valueq.load(alone.dir).q.weights)
    assert json.loads((swept / "result.json").read_text())["eval"] == alone.result["eval"]


def test_a_job_on_ray_gets_the_result_it_would_get_alone():
    if not shutil.which("unshare") or subprocess.run([*LOOPBACK_ONLY, "true"]).returncode:
        pytest.skip("needs a network namespace with loopback only")
    with tempfile.TemporaryDirectory(dir="/tmp") as home:  # Ray's socket paths must be short.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        done = subprocess.run(
            [*LOOPBACK_ONLY, sys.executable, "-m", "valueq", *SWEEP, "hydra/launcher=ray"],
            env=os.environ | {"HOME": home, "RAY_TMPDIR": home, "RAY_ADDRESS": ""},
            capture_output=True,
            text=True,
            timeout=400,
        )
    assert_as_if_alone(done.returncode, done.stderr)


@pytest.mark.parametrize(
    ("address", "expected"),
    [
        ([], {"address": "local", "include_dashboard": False, "_node_ip_address": "127.0.0.1"}),
        (["hydra.launcher.ray.init.address=auto"], {"address": "auto"}),
    ],
)
def test_a_ray_of_its_own_stays_on_loopback(monkeypatch, address, expected):
    monkeypatch.setattr(os, "environ", {})
    launcher = Launcher(Composer(), ["hydra/launcher=ray", *address], Path("sweep"))
    assert launcher.config.hydra.launcher.ray.init == expected
    assert os.environ.get("RAY_USAGE_STATS_ENABLED") == (None if address else "0")


def test_submitit_runs_a_sweep_and_resumes_what_is_missing(start):
    process = start(*SWEEP, "hydra/launcher=submitit_local")
    err = process.communicate()[1]
    assert_as_if_alone(process.returncode, err)

    lost, kept = (Path(f"my sweep/seed={seed},algo.gamma=0.9/result.json") for seed in (0, 1))
    before, written = json.loads(lost.read_text()), kept.stat().st_mtime_ns
    shutil.rmtree(lost.parent)
    assert (
        "Handing 3 runs"
        in start("resume", "my sweep", "hydra/launcher=submitit_local").communicate()[1]
    )
    assert json.loads(lost.read_text())["eval"] == before["eval"]
    assert kept.stat().st_mtime_ns == written


def test_a_sweeper_gets_each_score(start):
    words = ["algo=value_iteration", "env=CliffWalking-v1", "eval.episodes=1", "eval.max_steps=50"]
    sweeper = ["hydra/sweeper=doubling", "hydra.sweeper.goal=-13", "hydra.sweep.dir=sweep"]
    process = start("train", "-m", *words, *sweeper)
    out, err = process.communicate()
    assert process.returncode == 0, err
    scores = [float(line.split()[1]) for line in out.splitlines() if line.startswith("score")]
    paths = sorted(Path("sweep").glob("*/result.json"))
    assert scores == [json.loads(path.read_text())["eval"]["mean"] for path in paths]
    assert scores[0] < scores[-1] == -13
    assert paths[1].parent.name == "1,steps=2"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("hydra/launcher=submitit_local", "valueq train -m"),
        ("-m seed=0,1 -j 2 hydra/launcher=submitit_local", "--jobs"),
        ("-m seed=0,1 hydra/launcher=rey", "hydra/launcher/rey"),
        (
            "-m seed=0,1 hydra/launcher=submitit_local hydra.launcher.timeout_min=soon",
            "timeout_min",
        ),
    ],
)
def test_mistakes_are_refused(cli, words, cause):
    status, _, err = cli("train", *words.split())
    assert status == 2
    assert cause in err
    assert not Path("outputs").exists()
