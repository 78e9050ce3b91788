import importlib.util
import json
import os
import pty
import signal
from contextlib import suppress
from pathlib import Path

import pytest
import yaml

import valueq
from valueq.config import catalog

SHORT = ["steps=600", "algo.warmup=200", "eval.episodes=2"]


def config_of(cli, *overrides):
    status, out, err = cli("train", "--cfg", "job", *overrides)
    assert status == 0, err
    return yaml.safe_load(out)


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        ("trian", "Did you mean train?"),
        ("algo=dqn", "valueq train algo=dqn"),
        ("train --fast", "--fast"),
        ("train algo=ddqm", "Did you mean ddqn?"),
        ("train buffer=prioritised", "Did you mean prioritized?"),
        ("train tuned=nome", "Did you mean none?"),
        ("train env=CartPol-v1", "Did you mean CartPole-v1?"),
        ("train env=cartpole-v1", "Did you mean CartPole-v1?"),
        ("train env=LunarLander-v2", "Did you mean LunarLander-v3?"),
        ("train env=123", "no environment 123"),
        ("train env=", "no environment"),
        ("train env=nowhere:Thing-v0", "No module named 'nowhere'"),
        ("train env=faulty:Wolk", "Wolk in the module faulty. Did you mean Walk?"),
        ("train env=valueq/Acrobot-v1 +env.kwargs.zz=3", "no parameter zz. There are: "),
        ("train +env.kwargs.gravity=3", "gravity"),
        ("train env.kwargs.gravity=3", "+env.kwargs.gravity=3"),
        ("train algo.gama=0.9", "Did you mean algo.gamma?"),
        ("train lr=0.1", "Did you mean algo.lr?"),
        ("train +algo.gama=0.9", "Did you mean algo.gamma?"),
        ("train +sed=1", "Did you mean seed?"),
        ("train target=polyak target.period=5", "target.period is a setting of target=hard"),
        ("train buffer.alpha=0.5", "buffer=prioritized"),
        ("train algo.gamma=1.5", "algo.gamma must be a number from 0 to 1, not 1.5"),
        ("train algo.gamma=nan", "algo.gamma must be"),
        ("train algo.gamma=0,9", "Add -m"),
        ("train algo.lr=inf", "algo.lr must be"),
        ("train algo.lr=${nowhere}", "nowhere"),
        ("train buffer.capacity=-5", "buffer.capacity must be a whole number"),
        ("train buffer.capacity=1e12", "would fit"),
        ("train net.hidden=[64,0]", "net.hidden must be a list of widths"),
        ("train net.hidden=[64", "Cannot read"),
        ("train steps=1.5", "steps must be a whole number"),
        ("train steps=500", "ends before the first update"),
        ("train seed=-1", "seed must be"),
        ("train engine=jax", "auto or torch"),
        ("train hydra.job.chdir=true", "does not use"),
        ("train eval=3", "eval must be a group"),
        ("train --config-dir nowhere", "does not exist"),
    ],
)
def test_a_mistake_exits_2_with_its_cause_and_leaves_nothing(cli, arguments, told):
    status, _, err = cli(*arguments.split())
    assert status == 2
    assert told in err
    assert len(err.splitlines()) <= 4
    assert not Path("outputs").exists()


def test_a_missing_extra_names_the_install_command(cli, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    status, _, err = cli("train", "env=ALE/Unheard-v5")
    assert status == 2
    assert "pip install '.[atari]'" in err


@pytest.mark.parametrize("typed", ["1e5", "100_000", "100000"])
def test_numbers_as_people_type_them(build, typed):
    parts = build(f"steps={typed} buffer.capacity={typed}")
    assert repr(parts.clock.steps) == repr(parts.learner.buffer.ring.capacity) == "100000"


def test_the_command_line_beats_the_preset_which_beats_the_defaults(cli):
    assert config_of(cli, "algo=ddqn", "tuned=none")["steps"] == 500_000
    assert config_of(cli, "algo=ddqn")["steps"] == 50_000
    assert config_of(cli, "algo=ddqn", "steps=7")["steps"] == 7


def test_a_preset_gives_each_option_its_own_keys_only(cli):
    assert config_of(cli, "algo=ddqn", "target=polyak")["target"].keys() == {"_target_", "tau"}
    assert config_of(cli, "explore=greedy")["explore"].keys() == {"_target_"}


@pytest.mark.parametrize("preset", [name for name in catalog.options("tuned") if "ddqn/" in name])
def test_dqn_and_ddqn_share_one_step_presets_and_differ_in_one_key(cli, preset):
    env = preset.partition("/")[2]
    dqn, ddqn = (config_of(cli, f"algo={algo}", f"env={env}") for algo in ("dqn", "ddqn"))
    assert {key for key in dqn if dqn[key] != ddqn[key]} == {"choices", "backup"}
    assert ddqn["algo"]["n_step"] == 1


def test_list_and_help_name_every_option(cli):
    listing = cli("list")[1]
    for group in ("algo", *catalog.PART_GROUPS):
        assert all(f"  {name} " in listing for name in catalog.options(group))
    assert "valueq train algo=ddqn" in cli("--help")[1]
    assert "valueq train -m" in cli("train", "--help")[1]


@pytest.mark.slow
def test_an_own_environment_in_the_working_directory_with_plain_output(start):
    Path("mine.py").write_text("import gymnasium\ngymnasium.register('Mine-v0', 'probes:Counter')")
    process = start("train", "env=mine:Mine-v0", *SHORT, "hydra.run.dir=my run (1), é")
    out, err = process.communicate()
    assert process.returncode == 0, err
    assert "\x1b" not in out
    assert "step 600 of 600  return 15.0" in out
    assert "tensorboard --logdir 'my run (1), é'" in out


@pytest.mark.slow
def test_a_terminal_gets_a_bar(start, monkeypatch):
    reader, terminal = pty.openpty()
    process = start("train", *SHORT, stdout=terminal)
    os.close(terminal)
    shown = b""
    with suppress(OSError):  # Linux raises where others return nothing.
        while chunk := os.read(reader, 4096):
            shown += chunk
    assert process.wait() == 0
    assert b"steps/s" in shown
    assert b"left" in shown
    assert b"step 600 of" not in shown


def test_ctrl_c_keeps_the_policy_and_exits_130(start):
    process = start("train", "steps=2e5", "hydra.run.dir=run")
    process.stdout.readline()
    process.send_signal(signal.SIGINT)
    _, err = process.communicate()
    assert process.returncode == 130
    assert "Traceback" not in err
    assert json.loads(Path("run/result.json").read_text())["status"] == "interrupted"
    assert valueq.load("run").act([0, 0, 0, 0]) in (0, 1)
