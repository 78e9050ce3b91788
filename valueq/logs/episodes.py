"""Putting a table's rows in order, and finding where each episode ends and how."""

import numpy as np

from valueq.compiled import Array
from valueq.errors import UsageError
from valueq.logs import spellings
from valueq.logs.cells import Cells
from valueq.logs.log import episode_numbers
from valueq.logs.table import Table
from valueq.transitions import CUT, TERMINATED

ENDINGS = {"terminated": TERMINATED, "truncated": CUT}
_READINGS = ("day first", "month first")


def expressions(table: Table, roles: dict[str, str]) -> dict[tuple[str, str], str]:
    """Returns the SQL for what `arrange` needs."""
    wanted = {}
    for name in filter(None, map(roles.get, ENDINGS)):
        wanted["flags", name] = spellings.flag(table.text(name))
    if name := roles.get("episode", ""):
        is_named = f"trim({table.text(name)}) <> ''"
        key = f"md5_number_lower(regexp_replace(trim({table.text(name)}), '^(\\d+)[.,]0+$', '\\1'))"
        wanted["episode", name] = f"CASE WHEN {is_named} THEN {key} ELSE 0 END"
    if (name := roles.get("step", "")) and table.kinds[name] == "number":
        wanted["number", name] = table.number(name)
    elif name:
        readings = zip(_READINGS, spellings.dates(table.text(name)), strict=True)
        wanted |= {(reading, name): sql for reading, sql in readings}
    return wanted


def arrange(cells: Cells, roles: dict[str, str], ends: str | None) -> tuple[Array, Array, Array]:
    """Returns the order of the rows and, in that order, each one's episode name and `ended`."""
    flagged = [role for role in ENDINGS if role in roles]
    if not flagged and not ends:
        raise UsageError(
            f"{cells.table.title} has no column terminated or truncated, so say how its episodes "
            "end. Set data.ends=terminated if nothing follows an episode's last row, or "
            "data.ends=truncated if the task went on and only the log stopped. With no column "
            "episode, terminated makes each row a decision of its own."
        )
    name = np.zeros(len(cells), np.uint64)
    if "episode" in roles:
        name = cells.arrays["episode", roles["episode"]]
        cells.require(name != 0, roles["episode"], "the episode is missing.")
    is_one_step = not flagged and "episode" not in roles and ends == "terminated"
    order = _order(cells, roles.get("step"), name, may_tie=is_one_step)
    is_last = np.append(np.diff(name[order]) != 0, True) | is_one_step
    ended = np.zeros(len(order), np.int8)
    for role in reversed(flagged):
        is_set = cells.flags(roles[role])[order]
        if "episode" in roles:
            cause = "it ends the episode, which goes on. Give each episode a name of its own."
            cells.require(_by_row(is_last | ~is_set, order), roles[role], cause)
        ended[is_set] = ENDINGS[role]
    unflagged = ends or ("terminated" if flagged == ["truncated"] else "truncated")
    ended[is_last & (ended == 0)] = ENDINGS[unflagged]
    return order, name[order] if "episode" in roles else episode_numbers(ended), ended


def _order(cells: Cells, step: str | None, name: Array, may_tie: bool) -> Array:
    if step is None:
        return np.argsort(name, kind="stable")
    if ("number", step) in cells.arrays:
        times = [cells.numbers(step)]
    else:
        times = [cells.arrays[reading, step] for reading in _READINGS]
        fullest = max(times, key=lambda each: np.isfinite(each).sum())
        cause = "{} is not a number, or a date that is spelled like the rest."
        cells.require(np.isfinite(fullest), step, cause)
        times = [each for each in times if np.isfinite(each).all()]
    order, *others = (np.lexsort((each, name)) for each in times)
    if others and not np.array_equal(order, others[0]):
        row = order[(order != others[0]).argmax()]
        cause = "in {}, the day or the month may come first. Write dates as in 2024-01-31."
        raise cells.table.fault(step, row, cause)
    repeats = (np.diff(times[0][order]) == 0) & (np.diff(name[order]) == 0)
    if repeats.any() and not may_tie:
        first, second = order[repeats.argmax() :][:2]
        cause = f"the step {{}} is in row {cells.table.place(first)} too, in the same episode."
        raise cells.table.fault(step, second, cause)
    return order


def _by_row(in_order: Array, order: Array) -> Array:
    by_row = np.empty_like(in_order)
    by_row[order] = in_order
    return by_row
