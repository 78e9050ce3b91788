import json
from pathlib import Path

import valueq

SHORT = ["steps=600", "algo.warmup=200", "eval.episodes=2", "hydra.sweep.dir=sweep"]


def results():
    paths = Path("sweep").glob("*/result.json")
    return {path.parent.name: json.loads(path.read_text()) for path in paths}


def test_each_job_gets_a_named_folder_and_the_result_it_would_get_alone(cli):
    status, _, err = cli("train", "algo=dqn,ddqn", "-m", "seed=range(2)", *SHORT)
    assert status == 0, err
    assert results().keys() == {f"algo={a},seed={s}" for a in ("dqn", "ddqn") for s in (0, 1)}
    alone = valueq.train("dqn", overrides=[*SHORT[:-1], "seed=1"])
    swept, single = (valueq.load(path) for path in ("sweep/algo=dqn,seed=1", alone.dir))
    assert swept.q.weights.equal(single.q.weights)


def test_jobs_that_fail_are_named_and_the_rest_finish(cli):
    status, _, err = cli("train", "-m", "env=Pendulum-v1,probes:Counter-v0", "algo=dqn,no", *SHORT)
    assert status == 1
    assert "3 of 4 runs did not finish" in err
    assert "env=Pendulum-v1,algo=dqn: The action space" in err
    assert "There is no algo=no" in err
    assert [result["status"] for result in results().values()] == ["finished"]


def test_a_sweep_that_is_all_mistakes_exits_2(cli):
    assert cli("train", "-m", "seed=0,1", "algo.gama=0.5")[0] == 2
    assert not Path("outputs").exists()
