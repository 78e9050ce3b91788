"""A saved policy on the rows of a table: its action for each, and its value from them."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from valueq.config.assembly import Assembly
from valueq.errors import UsageError
from valueq.logs.log import Log
from valueq.logs.reading import LogRecipe, Reader
from valueq.logs.writing import require_table_path, write_table
from valueq.policy.acting import Policy
from valueq.run.folder import CONFIG, EPISODES, read_config
from valueq.run.scoring import open_policy
from valueq.spaces.schema import ROLES
from valueq.storage import read_arrays

log = logging.getLogger("valueq")

PREDICTED = "policy_action"
# Where more than this share of episodes are alike in two logs, that is no chance.
OVERLAP = 0.5


def predict(run: Path, data: dict[str, Any], out: Path, which: Any, trust: Any) -> int:
    """Writes the table with the policy's action added to each row. Returns the number of rows."""
    require_table_path(out)
    policy = open_policy(run, which, trust)
    reader = _reader(run, policy, data, ("action",) if policy.spaces.history else ())
    if out.exists() and out.samefile(reader.recipe.file):
        raise UsageError(f"out would overwrite {out}. Name another file.")
    if reader.table.find(PREDICTED):
        raise UsageError(f"{reader.table.title} has a column {PREDICTED} already. Rename it.")
    rows = reader.for_policy(policy.spaces)
    chosen = np.empty(len(rows), int)
    chosen[reader.order] = rows.greedy_actions(policy.q)
    labels = np.array([*map(str, actions := policy.spaces.as_table().actions)], object)
    is_text = isinstance(actions[0], str) or out.suffix.lower() == ".csv"
    added = (labels if is_text else np.array(actions))[chosen]
    write_table(out, reader.table.cells() | {PREDICTED: added})
    return len(rows)


def estimate_run(run: Path, data: dict[str, Any], which: Any, trust: Any) -> dict[str, Any]:
    """Estimates a run's policy from those episodes of a log that it did not learn from."""
    from valueq.monitor.estimate import estimate

    gamma, policy = float(read_config(run)["algo"]["gamma"]), open_policy(run, which, trust)
    rows = _reader(run, policy, data, ("action", "reward")).for_policy(policy.spaces)
    seen = _seen(run, rows)
    if seen.all():
        raise UsageError(
            "The policy learned from every episode of this log, so an estimate from it would "
            "flatter it. Give newer episodes, or see the estimate in the run's result.json."
        )
    if seen.any():
        log.info(f"Leaving out the {seen.sum():,} rows of episodes that the policy learned from.")
    test = rows.take(~seen)
    if len(test.share(0, 0.5).moves) * len(test.share(0.5, 1).moves) == 0:
        raise UsageError(f"{len(test):,} rows are too few for an estimate.")
    return estimate(policy.q, test, gamma)


def _seen(run: Path, rows: Log) -> np.ndarray:
    """Returns whether the policy has seen each row's episode."""
    known: Any = read_arrays(run / EPISODES)[1]["fingerprints"] if (run / EPISODES).exists() else []
    is_known = np.isin(rows.fingerprints(), known)
    return (is_known & (is_known.sum() > OVERLAP * min(len(known), len(is_known))))[rows.episode]


def _reader(run: Path, policy: Policy, given: dict[str, Any], needed: tuple[str, ...]) -> Reader:
    """Reads a table as the run read its own, except where `given` says otherwise."""
    spaces = policy.spaces
    if spaces.actions.factored or spaces.single.images or spaces.single.horizon:
        raise UsageError("A table cannot feed a policy with factored heads, images or a horizon.")
    own = read_config(run).get("data", {}) if (run / CONFIG).is_file() else {}
    section = own | {"features": None, "decimal": None} | given
    recipe = Assembly({"choices": {}}, 0, {}).build("data", section, LogRecipe)
    table = recipe.open()
    absent = [
        key for key in ROLES if own.get(key) and key not in given and not table.find(own[key])
    ]
    return Reader(replace(recipe, **dict.fromkeys(absent)), table, needed)
