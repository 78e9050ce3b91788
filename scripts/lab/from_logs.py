"""Learns from logs of tasks with known optima, and compares policies and estimates with the truth.

Each run is added to docs/figures/logs.csv as it ends. One that is there already is not run again.
"""

import argparse
import csv
import os
import subprocess
import tempfile
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median

import numpy as np
from log_tasks import RULES, TASKS, Task

import valueq
from valueq.logs.writing import write_table
from valueq.machine import cores

ROOT = Path(__file__).resolve().parents[2]
RESULTS, PEER = ROOT / "docs/figures/logs.csv", ROOT / ".venv/d3rlpy/bin/python"
FIRST_SEED = 8000
SYNTHETIC, TRIED = [name for name in TASKS if name != "sepsis"], RULES[:-1]

CASES = [(task, rule) for task in SYNTHETIC for rule in RULES]
JOBS = {
    "offline": [
        *(("offline", *case, rows) for rows in (50_000, 5000) for case in CASES),
        *(("offline", task, "middling", 500_000) for task in SYNTHETIC),
        *(("offline", "sepsis", "deterministic", rows) for rows in (5000, 50_000, 500_000)),
    ],
    "others": [
        (algo, task, "middling", 50_000) for algo in ("bc", "bcq", "cql") for task in SYNTHETIC
    ],
    "d3rlpy": [("d3rlpy", task, rule, 50_000) for task in SYNTHETIC for rule in TRIED],
}


def run(agent: str, name: str, rule: str, rows: int, seed: int) -> list:
    """Returns a line of the results. Values are scaled: the logged rule is 0 and the optimum 1."""
    task = TASKS[name]()
    rules = task.rules(rule)
    logged, log = np.mean([*map(task.value, rules)]), task.log(rules, rows, seed)
    scale = task.value(task.best) - logged
    with tempfile.TemporaryDirectory() as folder:
        if agent == "d3rlpy":
            figures = [(task.value(d3rlpy_rule(task, log, Path(folder))) - logged) / scale]
        else:
            write_table(Path(folder, "log.csv"), log)
            words = [f"algo.gamma={task.gamma}", f"seed={seed}", f"hydra.run.dir={folder}/run"]
            done = valueq.train(agent, data=f"{folder}/log.csv", overrides=words)
            value, found = task.value(rule_of(task, valueq.load(done.dir))), done.result["estimate"]
            figures = [(each - logged) / scale for each in (value, found["low"], found["high"])]
            figures.append(found["gain"]["low"] / scale)
    return [agent, name, rule, rows, seed, *(f"{each:.3f}" for each in figures)]


def rule_of(task: Task, policy) -> np.ndarray:
    def choose(columns, legal):
        masks = {f"mask_{label}": legal[:, place] for place, label in enumerate(task.labels)}
        cells = columns | masks
        return [
            policy.act(dict(zip(cells, row, strict=True)))
            for row in zip(*cells.values(), strict=True)
        ]

    return task.rule_of(choose)


def d3rlpy_rule(task: Task, log: dict, folder: Path) -> np.ndarray:
    """It is given what it cannot do itself: classes as one-hot inputs, and masks when acting."""

    def encoded(columns, names):
        parts = []
        for name in names:
            is_class = log[name].dtype.kind == "U" or len(names) == 1
            parts.append(
                columns[name][:, None] == np.unique(log[name]) if is_class else columns[name]
            )
        return np.column_stack(parts).astype(np.float32)

    def choose(columns, legal):
        is_last = np.append(np.diff(log["episode"]) != 0, True)
        np.savez(
            folder / "log.npz",
            obs=encoded(log, columns),
            action=[task.labels.index(each) for each in log["action"]],
            reward=log["reward"].astype(np.float32),
            terminated=log["terminated"],
            truncated=is_last & ~log["terminated"],
            actions=task.actions,
            gamma=task.gamma,
            states=encoded(columns, columns),
        )
        script = Path(__file__).with_name("d3rlpy_peer.py")
        subprocess.run(
            [PEER, script, "log.npz", "q.npy"], cwd=folder, check=True, capture_output=True
        )
        best = np.where(legal, np.load(folder / "q.npy"), -np.inf).argmax(axis=1)
        return [task.labels[each] for each in best]

    return task.rule_of(choose)


def results() -> list[dict[str, str]]:
    with RESULTS.open(newline="") as file:
        return list(csv.DictReader(file))


def tables() -> str:
    runs = defaultdict(list)
    for line in results():
        runs[line["agent"], line["task"], line["rule"], int(line["rows"])].append(line)

    def gain(agent, task, rules, rows):
        gains = [float(line["gain"]) for rule in rules for line in runs[agent, task, rule, rows]]
        return f"{round(median(gains), 2) + 0:.2f}" if gains else ""

    columns = {f"{rule}": ("offline", [rule], 50_000) for rule in RULES}
    medians = {"50,000 rows": ("offline", TRIED, 50_000), "d3rlpy": ("d3rlpy", TRIED, 50_000)}
    medians["5,000 rows"] = ("offline", TRIED, 5000)
    others = {
        agent: (agent, ["middling"], 50_000) for agent in ("bc", "bcq", "cql", "d3rlpy", "offline")
    }
    others["offline, 500,000 rows"] = ("offline", ["middling"], 500_000)
    lines = []
    for table in (columns, medians, others):
        lines += [f"| Task | {' | '.join(table)} |", "|---|" + "--:|" * len(table)]
        for task in SYNTHETIC:
            cells = (gain(agent, task, rules, rows) for agent, rules, rows in table.values())
            lines.append(f"| {task} | {' | '.join(cells)} |")
        lines.append("")
    lines += [
        "| Rows | Logs | Worst gain | Covered | Gains over 0.5 | Of those, shown | False claims |"
    ]
    lines.append("|--:|" + "--:|" * 6)
    for rows in (5000, 50_000, 500_000):
        ours = [
            line for line in results() if line["agent"] == "offline" and line["rows"] == str(rows)
        ]
        if ours:
            truth, low, high, least = (
                np.array([float(line[key]) for line in ours])
                for key in ("gain", "low", "high", "gain_low")
            )
            counts = (
                (low <= truth) & (truth <= high),
                truth > 0.5,
                (truth > 0.5) & (least > 0),
                (least > 0) & (truth <= 0),
            )
            cells = " | ".join(str(each.sum()) for each in counts)
            lines.append(f"| {rows:,} | {len(ours)} | {truth.min():.2f} | {cells} |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser("scripts/logs", description=__doc__)
    parser.add_argument("groups", nargs="*", help=", ".join(JOBS))
    done = {tuple(line.values())[:4] for line in results()}
    wanted = [job for group in parser.parse_args().groups for job in JOBS[group]]
    os.environ.pop("OPENBLAS_CORETYPE", None)  # It forces an older kernel than users get.
    with ProcessPoolExecutor(cores()) as pool:
        jobs = (job for job in wanted if tuple(map(str, job)) not in done)
        for future in [pool.submit(run, *job, seed_of(job)) for job in jobs]:
            with RESULTS.open("a", newline="") as file:
                csv.writer(file, lineterminator="\n").writerow(future.result())
    print(tables())


def seed_of(job: tuple) -> int:
    """Each log has a seed of its own, and every agent gets the same log."""
    return FIRST_SEED + [each[1:] for each in JOBS["offline"]].index(job[1:])


if __name__ == "__main__":
    main()
