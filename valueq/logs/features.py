"""Which of a log's other columns are its state. Names and values both count as evidence.

A column that names the row or tells the outcome would make a policy look perfect on the log, and
is not there, or means nothing, when a new decision is made.
"""

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from valueq.compiled import Array

MOST_CLASSES, MOST_PAIRED = 1000, 20
# With fewer values than this, a pattern may be chance.
FEWEST_VALUES = 50
SAMPLED_ROWS = 20_000
# A fit that leaves less than this share of the variance is exact, but for rounding.
EXACT = 2e-3
LARGEST_DURATION = 1e7  # A "time" beyond it is a date, as in 20240131 or seconds since 1970.

_IDENTIFIERS = {"id", "uuid", "guid", "unnamed"}
_DATES = {"date", "time", "timestamp", "datetime", "ts", "at", "day"}
_LATER = {"next", "after", "future", "outcome", "done", "terminal", "timeout", "result"}
_OUTCOMES = {"reward", "rewards", "revenue", "profit", "sales", "sold", "return", "returns"}
_OUTCOMES |= {"clicked", "converted", "purchased", "bought", "churned", "payoff"}
_OUTCOMES |= {"conversion", "churn"}
_FILLERS = {"total", "net", "gross", "actual", "units", "amount", "is", "has", "was", "usd", "eur"}
_EITHER = {"demand", "cost", "costs", "click", "lost", "loss", "income", "penalty", "margin"}
_EARLIER = {"prev", "previous", "last", "past", "lag", "yesterday", "prior", "before", "recent"}
_EARLIER |= {"avg", "average", "mean", "forecast", "expected", "predicted", "far", "per", "unit"}
_EARLIER |= {"rate", "to", "until", "due", "arriving", "target", "level", "obs", "state"}


class Rows(NamedTuple):
    """A log's rows in order. `episode` counts from 0, and `chance` is the lowest propensity."""

    action_name: str
    action: Array
    action_value: Array | None
    reward: Array
    episode: Array
    terminated: Array
    chance: float


def fault_in_name(name: str) -> str | None:
    """Returns why a column of this name is no part of the state, or None if it may be."""
    words = _words(name)
    if words & _IDENTIFIERS or name.casefold() in ("index", "row"):
        return "an identifier"
    if words & (_LATER | _OUTCOMES) and len(words - _FILLERS) == 1:
        return "named as an outcome"
    return None


def faults_in_values(columns: dict[str, Array], classes: set[str], rows: Rows) -> dict[str, str]:
    """Returns why each of those columns is no part of the state whose values show that."""
    # Whole episodes from the start are enough, and keep this quick.
    end = np.searchsorted(rows.episode, rows.episode[:SAMPLED_ROWS][-1], "right")
    end = min(end, 10 * SAMPLED_ROWS)
    rows = Rows(*(each[:end] if isinstance(each, np.ndarray) else each for each in rows))  # type: ignore[arg-type]
    late = (name for name, each in columns.items() if each.min() > LARGEST_DURATION)
    dates = {name: "a date" for name in late if _words(name) & _DATES}
    varying = {
        n: each[:end] for n, each in columns.items() if np.ptp(each[:end]) and n not in dates
    }
    if end < FEWEST_VALUES:
        return dates
    numbers = {name: each.astype(float) for name, each in varying.items() if name not in classes}
    faults: dict[str, str] = {}
    for name, values in varying.items():
        found = _faults(name, values.astype(float), name in classes, rows)
        if fault := next(found, None):
            faults[name] = fault
    faults = dict(_next_values(varying, classes, rows)) | faults
    faults |= dict(_caused_by_action({n: v for n, v in varying.items() if n not in faults}, rows))
    left = {name: each for name, each in numbers.items() if name not in faults}
    if len(giving := _giving_reward(left, rows)) < len(varying) - len(faults):
        faults |= dict.fromkeys(giving, "it gives away the reward")
    return dates | faults


def _faults(name: str, values: Array, is_class: bool, rows: Rows) -> Iterator[str]:
    words, goes_on = _words(name), np.diff(rows.episode) == 0
    distinct, episodes = len(np.unique(values)), rows.episode[-1] + 1
    is_whole = (values == np.rint(values)).all()
    is_fixed = goes_on.any() and not np.diff(values)[goes_on].any()
    if is_whole and distinct == len(values) and (is_class or np.ptp(values) < distinct**2 / 10):
        yield "an identifier of the row"
    if is_whole and is_fixed and distinct == episodes >= FEWEST_VALUES:
        yield "an identifier of the episode"
    is_action = rows.action_value is not None and np.array_equal(values, rows.action_value)
    # A fixed rule may read this very column, so more than a match is needed.
    is_suspect = rows.chance < 1 or words & (_words(rows.action_name) | {"action"})
    if is_action or (is_suspect and _determines(rows.action, values)):
        yield "it gives away the action"
    if goes_on.any() and rows.terminated.any() and _tells_the_end(values, rows):
        yield "it gives away the episode's end"
    is_named = words & (_LATER | _OUTCOMES | _EITHER) and not words & _EARLIER
    if _determines(rows.reward, values) and (
        is_named or (is_class and _determines(values, rows.reward))
    ):
        yield "it gives away the reward"
    if is_class:
        return
    total = np.bincount(rows.episode, rows.reward)[rows.episode]
    change = np.diff(values)[goes_on]
    if is_fixed and _is_like(values, total):
        yield "it gives away the episode's return"
    if _is_equal(change, rows.reward[1:][goes_on]) or _is_equal(-change, rows.reward[:-1][goes_on]):
        yield "a running total that includes the reward"
    # A name such as annual_revenue may be a fact that was known before, so the values must agree.
    if is_named and abs(_persistence(values, rows)) < 0.5 and not is_fixed:
        yield "named as an outcome, and new on every row"


def _next_values(
    columns: dict[str, Array], classes: set[str], rows: Rows
) -> Iterator[tuple[str, str]]:
    """Yields each column that holds another's next value under a like name, as stock_end does.

    The name tells it from an order on its way, or a lag, which move up on every step too.
    """
    goes_on = np.flatnonzero(np.diff(rows.episode) == 0)
    if len(goes_on) < FEWEST_VALUES:
        return

    def pattern(name: str, at: Array) -> bytes:
        """Two columns may number the same classes differently."""
        if name not in classes:
            return columns[name][at].tobytes()
        _, first, same = np.unique(columns[name][at], return_index=True, return_inverse=True)
        return first[same].tobytes()

    later = {pattern(name, goes_on + 1): name for name in columns}
    for name in columns:
        other = later.get(pattern(name, goes_on), name)
        own = _words(name) - _words(other)
        is_plain = not own & _EARLIER and not any(word.isdigit() for word in own)
        if own and is_plain and (own < _words(name) or own & _LATER):
            yield name, f"it is the next row's {other}"
    for name in columns:
        if any(_words(name) - _LATER == _words(other) != _words(name) for other in columns):
            yield name, "named as an outcome"


def _caused_by_action(columns: dict[str, Array], rows: Rows) -> Iterator[tuple[str, str]]:
    """Yields each column that, beside one other, tells an action that was left to chance."""
    if rows.chance >= 1 or len(columns) > MOST_PAIRED:
        return
    codes = {name: np.unique(each, return_inverse=True)[1] for name, each in columns.items()}
    for name, other in itertools.permutations(codes, 2):
        with_action = codes[other] * (rows.action.max() + 1) + rows.action
        if _determines(with_action, codes[name]) and not _determines(codes[other], codes[name]):
            is_told = _determines(codes[other] * (codes[name].max() + 1) + codes[name], rows.action)
            if is_told and _persistence(columns[name], rows) <= _persistence(columns[other], rows):
                yield name, "it gives away the action"


def _tells_the_end(values: Array, rows: Rows) -> bool:
    """Returns whether a flag is set on the terminated rows alone."""
    return _determines(rows.terminated, values) and _determines(values, rows.terminated)


def _giving_reward(numbers: dict[str, Array], rows: Rows) -> list[str]:
    """Returns the columns of which the reward is a weighted sum, whatever the action.

    A column that carries over from row to row, such as a queue's length, is a state even so.
    """
    if not numbers or not np.ptp(rows.reward) or len(rows.reward) < 10 * len(numbers):
        return []
    table = np.column_stack([*map(_standardized, numbers.values())])
    reward = _standardized(rows.reward)
    weights = np.linalg.lstsq(table.T @ table, table.T @ reward)[0]
    if np.mean((reward - table @ weights) ** 2) > EXACT:
        return []
    parts = [name for name, weight in zip(numbers, weights, strict=True) if abs(weight) > 0.02]
    named = [name for name in parts if _words(name) & (_EITHER | _OUTCOMES)]
    return named or [name for name in parts if _persistence(numbers[name], rows) < 0.8]


def _persistence(values: Array, rows: Rows) -> float:
    """Returns the correlation between a column and its next row in the episode."""
    goes_on, values = np.diff(rows.episode) == 0, _standardized(values)
    return float((values[1:] * values[:-1])[goes_on].mean()) if goes_on.any() else 0.0


def _determines(cause: Array, effect: Array) -> bool:
    _, first, same = np.unique(cause, return_index=True, return_inverse=True)
    return len(first) < len(cause) / 5 and np.array_equal(effect[first][same], effect)


def _is_like(values: Array, others: Array) -> bool:
    return bool(np.ptp(others)) and np.corrcoef(values, others)[0, 1] ** 2 > 1 - EXACT


def _is_equal(values: Array, others: Array) -> bool:
    is_enough = len(others) >= FEWEST_VALUES and np.ptp(others)
    return bool(is_enough and np.mean((values - others) ** 2) < EXACT * others.var())


def _standardized(values: Array) -> Array:
    return (values - values.mean()) / values.std()


def _words(name: str) -> set[str]:
    return {word.casefold() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)}
