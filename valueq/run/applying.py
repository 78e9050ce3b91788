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
from valueq.run.folder import CONFIG, EPISODES, read_config, read_result
from valueq.run.scoring import open_policy
from valueq.spaces.schema import ROLES
from valueq.storage import read_arrays

log = logging.getLogger("valueq")

PREDICTED = "policy_action"
# Where more than this share of rows are alike in two logs, that is no chance.
OVERLAP, FEWEST_TRANSITIONS = 0.6, 20


def predict(run: Path, data: dict[str, Any], out: Path, which: Any, trust: Any) -> int:
    """Writes the table with the policy's action added to each row. Returns the number of rows."""
    require_table_path(out)
    policy = open_policy(run, which, trust)
    reader = _reader(run, policy, data, ("action",) if policy.spaces.history else ())
    if out.resolve() == Path(reader.recipe.file).expanduser().resolve():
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
    test = _unseen(run, rows)
    if len(test.moves) < FEWEST_TRANSITIONS:
        raise UsageError(
            f"The log has {len(test.moves)} transitions that the policy did not learn from, too "
            "few for an estimate. Give newer episodes, or see the run's result.json."
        )
    return estimate(policy.q, test, gamma)


def _unseen(run: Path, rows: Log) -> Log:
    """Leaves out the episodes that the run learned from or, in a log of few, those rows."""
    if not (run / EPISODES).exists():
        return rows
    learned = read_arrays(run / EPISODES)[1]["fingerprints"]
    is_seen = np.isin(rows.fingerprints(), learned)
    # Where states and rewards have few values, some rows of any two logs are alike by chance.
    may_be_chance = len(np.unique(rows.obs[:, 0] + rows.reward)) < len(rows) / 2
    if is_seen.sum() <= may_be_chance * OVERLAP * min(len(learned), len(rows)):
        return rows
    if not rows.has_few_episodes():
        is_seen = (np.bincount(rows.episode, is_seen) > 0)[rows.episode]
    log.warning(f"Leaving out {is_seen.sum():,} rows, of episodes that the policy learned from.")
    return rows.only(~is_seen) if rows.has_few_episodes() else rows.take(~is_seen)


def _reader(run: Path, policy: Policy, given: dict[str, Any], needed: tuple[str, ...]) -> Reader:
    """Reads a table as the run read its own, except where `given` says otherwise."""
    spaces = policy.spaces
    if spaces.actions.factored or spaces.single.images or spaces.single.horizon:
        raise UsageError("A table cannot feed a policy with factored heads, images or a horizon.")
    own = read_config(run).get("data", {}) if (run / CONFIG).is_file() else {}
    section = own | {"features": None, "decimal": None} | given
    recipe = Assembly({"choices": {}}, 0, {}).build("data", section, LogRecipe)
    result = read_result(run) if run.is_dir() else None
    trained_on = (result or {}).get("data", {})
    table = recipe.open(trained_on.get("decimal"))
    if lacking := [name for name in trained_on.get("masks", ()) if not table.find(name)]:
        log.warning(
            f"{table.title} has no {', '.join(lacking)}, so those actions count as allowed."
        )
    absent = [
        key for key in ROLES if own.get(key) and key not in given and not table.find(own[key])
    ]
    return Reader(replace(recipe, **dict.fromkeys(absent)), table, needed)
