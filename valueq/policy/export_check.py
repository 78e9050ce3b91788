"""Comparing an exported model with its policy, on random observations and masks."""

from pathlib import Path
from typing import Any

import numpy as np

from valueq.compiled import Array
from valueq.errors import RunError
from valueq.policy.acting import Policy
from valueq.policy.deployed import is_mask, values_and_signal
from valueq.spaces import Actions, Spaces
from valueq.spaces.history import Memory
from valueq.spaces.observations import LARGEST_REAL_BOUND, Field

CHECKED_ROWS = 64
# A model with a history is given its own next history for this many steps.
CHECKED_STEPS = 4
TOLERANCE = 1e-3


def random_inputs(spaces: Spaces, rng: np.random.Generator) -> dict[str, Array]:
    """Returns values for each input, by its name. Any history is that of an episode's start."""
    single, count, samples = spaces.single, spaces.actions.count, {}
    for field in single.fields:
        values = _sample(field, rng)
        if is_mask(field, spaces):
            values = np.asarray(rng.random(values.shape) < 0.8, values.dtype)
        samples[".".join(["obs", *map(str, field.path)])] = values
    if single.horizon:
        samples["step"] = rng.integers(single.horizon, size=CHECKED_ROWS)
    if history := spaces.history:
        shape = CHECKED_ROWS, history.length - 1, history.numbers
        samples["history"] = np.zeros(shape, np.float32)
    mask, heads = rng.random((CHECKED_ROWS, count)) < 0.7, spaces.actions.heads
    sure = rng.integers(heads[:-1], heads[1:], (CHECKED_ROWS, len(heads) - 1))
    np.put_along_axis(mask, sure, True, axis=1)
    return samples | {"mask": mask}


def check(path: Path, policy: Policy) -> None:
    """Raises RunError unless the file gives the policy's values, and its best legal actions."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    spaces, rng = policy.spaces, np.random.default_rng(0)
    history: list[Array] = []
    actions, rows = spaces.actions, spaces.observations.zeros(CHECKED_ROWS)
    last_actions: list[Any] = [None] * CHECKED_ROWS
    for _ in range(CHECKED_STEPS if spaces.history else 1):
        inputs = random_inputs(spaces, rng) | ({"history": history[0]} if history else {})
        answers, q, *history = session.run(None, inputs)
        before = rows.copy()
        legal = _write(spaces, inputs, rows, last_actions)
        expected = policy.q.values(rows)
        slack = TOLERANCE * np.abs(expected).max()
        is_right = np.abs(q - expected).max() <= slack
        for row, taken in enumerate(_outputs_taken(actions, answers)):
            if not actions.allows_any(legal[row]):
                is_right &= not taken.any()
                rows[row] = before[row]
            elif actions.allows_any(allowed := taken & legal[row]):
                chosen, best = (actions.best(expected[row], each) for each in (allowed, legal[row]))
                worth, most = expected[row][actions.outputs_of(np.array([chosen, best]))]
                is_right &= (worth >= most - slack).all()
                last_actions[row] = chosen
            else:
                is_right = False
        if not is_right:
            raise RunError("The ONNX model disagrees with the policy, so nothing was written.")


def _write(spaces: Spaces, inputs: dict[str, Array], rows: Array, last_actions: list[Any]) -> Array:
    """Writes the inputs into the rows, as the policy would. Returns what their masks allow."""
    single, legal = spaces.single, inputs["mask"].copy()
    given = list(zip(single.fields, inputs.values(), strict=False))
    for number, row in enumerate(rows):
        memory = spaces.history and Memory(spaces.history, row)
        newest = memory.newest if memory else row
        for field, values in given:
            field.write(values[number], single.part(newest, field))
        if single.horizon:
            single.columns(newest)[-1] = inputs["step"][number]
        if memory:
            memory.advance(last_actions[number])
        if flags := [values[number].ravel() for field, values in given if is_mask(field, spaces)]:
            legal[number] &= spaces.actions.legal(flags)
    return legal


def _outputs_taken(actions: Actions, given: Array) -> Array:
    """Returns, for each of the environment's actions, which outputs stand for it."""
    component = np.searchsorted(actions.components.edges, actions.places, "right") - 1
    values = values_and_signal(actions.components)[actions.places]
    return (given.reshape(len(given), -1)[:, component] == values).all(axis=2)


def _sample(field: Field, rng: np.random.Generator) -> Array:
    low = np.where(field.low > -LARGEST_REAL_BOUND, field.low, np.minimum(field.high, 1) - 2)
    high = np.where(field.high < LARGEST_REAL_BOUND, field.high, np.maximum(low, -1) + 2)
    values = rng.uniform(low, high + field.whole, (CHECKED_ROWS, field.size))
    values = (np.floor(values) if field.whole else values).reshape(-1, *field.shape) + field.start
    return values.astype(np.int64 if field.categorical else field.space.dtype)
