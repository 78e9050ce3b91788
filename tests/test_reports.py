import csv
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from scipy import stats
from tensorboard.summary.writer.record_writer import RecordWriter

import valueq
from valueq.reports import statistics
from valueq.reports.gathering import gather, read_curves
from valueq.runs import records
from valueq.runs.board import Board

NASTY = "=1+1<script>$\\x{$"


def train(name, words):
    overrides = [*words.split(), "eval.episodes=2", "eval.every=0", f"hydra.run.dir=runs/{name}"]
    return valueq.train("q_learning", "FrozenLake-v1", ["steps=300", *overrides])


def rewrite(path, **changes):
    path.write_text(json.dumps(yaml.safe_load(path.read_text()) | changes))


def test_the_interquartile_mean_ignores_the_outer_quarters():
    middle, low, high = statistics.interquartile_mean(np.array([-1e6, 0, 1, 2, 3, 6, 7, 1e6]))
    assert middle == 3
    assert low < middle < high
    assert np.isnan(statistics.interquartile_mean(np.array([4.0]))[1:]).all()


def test_the_probability_of_improvement_is_mann_whitneys():
    ours, theirs = np.random.default_rng(0).integers(5, size=(2, 9))
    expected = stats.mannwhitneyu(ours, theirs[:7]).statistic / (9 * 7)
    assert statistics.probability_of_improvement(ours, theirs[:7])[0] == pytest.approx(expected)


def test_a_band_is_as_wide_as_the_standard_error_says_and_copes_with_unequal_lengths():
    levels = np.random.default_rng(0).normal(size=400)
    curves = [np.array([[1, level], [10 + number, level]]) for number, level in enumerate(levels)]
    steps, mean, low, high = statistics.band(curves)
    assert (steps[0], steps[-1]) == (1, 409)
    np.testing.assert_allclose(mean, levels.mean())
    np.testing.assert_allclose(high - low, 2 * 1.96 * levels.std() / 20, rtol=0.12)


def test_points_lost_to_a_kill_are_dropped():
    for first, points in [(1, {10: 1, 20: 2, 30: 3}), (16, {25: 9})]:
        board = Board(Path(), {}, first)
        for step, value in points.items():
            board.log(step, {"train/return": value})
        board.close()
    with max(Path().iterdir()).open("ab") as file:
        file.write(b"\xff" * 20)
    assert read_curves(Path())["train/return"].tolist() == [[10, 1], [25, 9]]


def test_runs_are_grouped_by_what_differs_and_the_rest_are_named(cli):
    for number, (words, score) in enumerate(
        [
            ("seed=0", 1),
            ("seed=1 log_every=7", 3),
            ("algo.lr=0.5", 2),
            ("algo=double_q", 9),
            ("seed=2", 0),
        ]
    ):
        rewrite(train(number, words).dir / "result.json", eval={"mean": score})
    rewrite(Path("runs/4/result.json"), status="interrupted")
    shutil.copytree("runs/0", "runs/again")
    status, out, _ = cli("report", "runs", "runs/0", "out=my report")
    assert status == 0
    assert "runs/4: It has not finished (interrupted)" in out
    assert "runs/again: It repeats runs/0" in out
    with Path("my report/summary.csv").open() as file:
        rows = [
            (row["group"], row["seeds"], row["iqm"], row["improvement"])
            for row in csv.DictReader(file)
        ]
    assert rows == [
        ("algo=q_learning algo.lr=1.0", "2", "2.0", ""),
        ("algo=q_learning algo.lr=0.5", "1", "2.0", "0.5"),
        ("algo=double_q algo.lr=1.0", "1", "9.0", "1.0"),
    ]
    assert Path("my report/curves-1.png").read_bytes().startswith(b"\x89PNG")


def test_names_stay_text(cli):
    rewrite(train("only", "").dir / "result.json", env=NASTY)
    assert cli("report", "runs")[0] == 0
    assert "<script>" not in Path("runs/report/report.html").read_text()
    assert f",'{NASTY}," in Path("runs/report/summary.csv").read_text()
    assert gather([Path("runs")])[0][0].label == "algo=q_learning"


@pytest.mark.parametrize(
    ("arguments", "told"),
    [("nowhere", "no folder"), (".", "no finished run"), (". ot=x", "Did you mean out?")],
)
def test_mistakes_exit_2(cli, arguments, told):
    status, _, err = cli("report", *arguments.split())
    assert (status, told in err) == (2, True)


def test_records_are_framed_as_tensorboard_frames_them():
    theirs, items = io.BytesIO(), [b"", b"one", bytes(range(256)) * 3]
    for item in items:
        RecordWriter(theirs).write(item)
    content = theirs.getvalue()
    assert b"".join(map(records.framed, items)) == content
    assert list(records.records_in(content)) == items
    assert list(records.records_in(content[:-1])) == items[:-1]
    with pytest.raises(ValueError, match="checksum"):
        list(records.records_in(content.replace(b"one", b"two")))
