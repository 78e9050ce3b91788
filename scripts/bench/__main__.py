"""Times valueq beside its peers, and prints a Markdown table. Linux only: it pins to cores."""

import argparse
import os
import sys
from statistics import median

import algorithms
import commands
import devices
from measures import Measure, command
from rows import BRIEF_TABLE, MAIN_JOB, ROWS, Row

CORES = sorted(os.sched_getaffinity(0))
GROUPS = {
    group: [name for name, row in ROWS.items() if row.cores == cores]
    for group, cores in {"one-core": 1, "two-core": 2}.items()
}


def main() -> None:
    tables = {"algorithms": algorithms.print_table, "commands": commands.print_table}
    everything = [*GROUPS, *tables]
    tables["gpu"] = devices.print_table  # Only by name, since it needs one.
    parser = argparse.ArgumentParser("scripts/benchmark", description=__doc__)
    parser.add_argument("names", nargs="*", help=" ".join([*GROUPS, *tables, *ROWS]))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if unknown := set(options.names) - {*GROUPS, *ROWS, *tables}:
        parser.error(f"no such row: {', '.join(unknown)}")

    # These force an older OpenBLAS kernel than the one that users get.
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(name, None)
    for warm_up in (MAIN_JOB, command("train", *BRIEF_TABLE)):  # Whole processes count compiling.
        warm_up()
    names = [each for name in options.names or everything for each in GROUPS.get(name, [name])]
    if rows := {name: ROWS[name] for name in names if name in ROWS}:
        figures = take_all(list(rows.values()), options.rounds)
        print("| Row | valueq | Peer | Ratio |\n|---|--:|--:|--:|")
        for name, row in rows.items():
            print(f"| {name} | {' | '.join(cells(row, figures))} |")
    for name in (name for name in names if name in tables):
        os.sched_setaffinity(0, CORES if name == "gpu" else CORES[-1:])
        tables[name](options.rounds)


def take_all(rows: list[Row], rounds: int) -> dict[tuple[Measure, int], float]:
    """Round by round, so that a slow spell of the machine falls on both sides."""
    taken = {(side, row.cores): [] for row in rows for side in (row.ours, row.theirs) if side}
    for _ in range(rounds):
        for (measure, count), values in taken.items():
            os.sched_setaffinity(0, CORES[-count:])
            values.append(measure())
            print(f"{values[-1]:9.3f}  {' '.join(measure.arguments)[:90]}", file=sys.stderr)
    return {measure: median(values) for measure, values in taken.items()}


def cells(row: Row, figures: dict[tuple[Measure, int], float]) -> list[str]:
    ours = figures[row.ours, row.cores]
    if row.theirs is None:
        return [f"{ours:.3g} {row.unit}", "", ""]
    theirs = figures[row.theirs, row.cores]
    return [
        f"{ours:.3g} {row.unit}",
        f"{row.peer} {theirs:.3g} {row.unit}",
        f"{theirs / ours:.2f}x",
    ]


main()
