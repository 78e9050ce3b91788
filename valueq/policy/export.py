"""Writing a policy as ONNX, checked against the original before it takes the file's name."""

import logging
import warnings
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from valueq.compiled import Array
from valueq.errors import RunError, UsageError, missing_extra
from valueq.policy.acting import Policy
from valueq.policy.traced import traced
from valueq.spaces import Actions, Spaces
from valueq.spaces.actions import MASK_KEY, holds_mask
from valueq.spaces.observations import LARGEST_REAL_BOUND, Field
from valueq.storage import replacing

CHECKED_ROWS = 64
TOLERANCE = 1e-3
# Pinned, so that a newer torch does not ask more of the runtimes that users have deployed.
OPSET = 18
LARGEST_FLOAT = float(np.finfo(np.float32).max)


class Deployed(nn.Module):
    """Maps the parts of an observation, any step and a mask to an action and the Q-values.

    All have a batch axis. A row that has no answer gets a signal, since a graph cannot raise.
    """

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.spaces = policy.spaces
        self.q = traced(policy.q)
        self.actions = torch.tensor(with_no_action(policy.spaces.actions))

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        observations, legal = self.spaces.observations, inputs[-1]
        columns, images, flags, faults = [torch.zeros(legal.shape[0], 0)], [], [], []
        for field, part in zip(observations.fields, inputs, strict=False):
            shifted = part - torch.tensor(field.start) if field.categorical else part
            numbers = shifted.reshape(-1, field.size).float()
            if field.categorical:
                numbers, fault = _within(numbers, 0, torch.tensor(field.high).float())
                faults.append(fault)
            elif not field.whole:
                numbers, fault = _within(numbers, -LARGEST_FLOAT, LARGEST_FLOAT)
                faults.append(fault)
            if _is_mask(field, self.spaces):
                flags.append(part.reshape(-1, field.size).float())
            if field.is_image:
                images.append(numbers.reshape(-1, *field.shape))
            else:
                columns.append(numbers)
        if observations.horizon:
            numbers, fault = _within(inputs[-2][:, None].float(), 0, observations.horizon - 1)
            columns.append(numbers)
            faults.append(fault)
        if flags:
            legal = legal & self._legal(flags)
        q = self.q(torch.cat(columns[1:] or columns, dim=1), *images)
        for fault in faults:
            q = q.masked_fill(fault[:, None], torch.nan)
        answered = _any(legal) & ~_any(q.isnan())
        best = q.masked_fill(~legal, -torch.inf).argmax(dim=1)
        return self.actions[best.masked_fill(~answered, len(self.actions) - 1)], q.float()

    def _legal(self, parts: list[Tensor]) -> Tensor:
        """Reads the mask within an observation. If it is not all flags, no action is legal."""
        flags, actions = torch.cat(parts, dim=1), self.spaces.actions
        legal = flags == 1
        if len(parts) > 1 or flags.shape[1] != actions.count:
            legal = flags[:, torch.tensor(actions.places)].amin(dim=2) == 1
        return legal & ~_any((flags != 0) & (flags != 1))[:, None]


def _within(numbers: Tensor, low: float, high: float | Tensor) -> tuple[Tensor, Tensor]:
    """Returns the numbers with 0 for any that is out of range or NaN, and which rows had one."""
    wrong = ~((numbers >= low) & (numbers <= high))
    return numbers.masked_fill(wrong, 0), _any(wrong)


def _any(flags: Tensor) -> Tensor:
    return flags.float().sum(dim=1) > 0


def _is_mask(field: Field, spaces: Spaces) -> bool:
    return holds_mask(spaces.observations.space) and field.path[0] == MASK_KEY


def with_no_action(actions: Actions) -> Array:
    """Returns every action, then a signal for "none": NaN, or a negative integer below all."""
    table = actions.table
    if table.dtype.kind == "f":
        signal: float = np.nan
    else:
        signal = min(int(table.min()), 0) - 1
        if table.dtype.kind != "i" or signal < np.iinfo(table.dtype).min:
            table = table.astype(np.int64)
    return np.concatenate([table, np.full_like(table[:1], signal)])


def export(policy: Policy, path: Path) -> list[str]:
    """Writes the file, and returns the names of its inputs."""
    if not all(find_spec(name) for name in ("onnx", "onnxruntime", "onnxscript")):
        raise missing_extra("valueq export", "onnx")
    if path.suffix.lower() != ".onnx" or not path.parent.is_dir():
        raise UsageError(f"The file must be an .onnx in a folder that exists, not {path}.")
    samples = _samples(policy.spaces)
    batch = torch.export.Dim.DYNAMIC
    try:
        # The exporter warns of much that does not concern a user; the check is what counts.
        with warnings.catch_warnings(action="ignore"), ExitStack() as cleanup:
            cleanup.callback(logging.disable, logging.root.manager.disable)
            logging.disable(logging.WARNING)
            program = torch.onnx.export(
                Deployed(policy).eval(),
                tuple(torch.from_numpy(array[:3]) for array in samples.values()),
                input_names=list(samples),
                output_names=["action", "q_values"],
                dynamic_shapes=(tuple({0: batch} for _ in samples),),
                opset_version=OPSET,
                verbose=False,
            )
        assert program
        with replacing(path) as partial:
            partial.write_bytes(_with_optional_mask(program.model_proto, policy.spaces))
            _check(partial, policy, samples)
    except (torch.onnx.OnnxExporterError, OSError) as error:
        cause = str(error.__cause__ or error)[:500]
        raise RunError(f"Could not export the policy: {cause}") from error
    return list(samples)


def _with_optional_mask(model: Any, spaces: Spaces) -> bytes:
    """Makes `mask` an optional input, which stands for a row of true where it is left out."""
    from onnx import TensorProto, helper, numpy_helper

    graph = model.graph
    for value in (*graph.input, *graph.output):
        value.type.tensor_type.shape.dim[0].dim_param = "masks" if value.name == "mask" else "batch"
    del graph.value_info[:]
    for node in graph.node:
        del node.metadata_props[:]  # Stack traces, which name this machine's files.
        node.input[:] = ["mask_or_all" if name == "mask" else name for name in node.input]

    def branch(operator: str, inputs: list[str], **attributes: Any) -> Any:
        name = f"mask_from_{operator}"
        result = helper.make_tensor_value_info(name, TensorProto.BOOL, [None, spaces.actions.count])
        node = helper.make_node(operator, inputs, [name], **attributes)
        return helper.make_graph([node], name, [], [result])

    everything = numpy_helper.from_array(np.ones((1, spaces.actions.count), bool))
    choice = helper.make_node(
        "If",
        ["has_mask"],
        ["mask_or_all"],
        then_branch=branch("OptionalGetElement", ["mask"]),
        else_branch=branch("Constant", [], value=everything),
    )
    graph.node.insert(0, choice)
    graph.node.insert(0, helper.make_node("OptionalHasElement", ["mask"], ["has_mask"]))
    mask = next(value for value in graph.input if value.name == "mask")
    mask.type.CopyFrom(helper.make_optional_type_proto(mask.type))
    return model.SerializeToString()


def _samples(spaces: Spaces) -> dict[str, Array]:
    """Returns random values for each input, by its name."""
    rng, observations = np.random.default_rng(0), spaces.observations
    samples = {}
    for field in observations.fields:
        values = _sample(field, rng)
        if _is_mask(field, spaces):
            values = np.asarray(rng.random(values.shape) < 0.8, values.dtype)
        samples[".".join(["obs", *map(str, field.path)])] = values
    if observations.horizon:
        samples["step"] = rng.integers(observations.horizon, size=CHECKED_ROWS)
    mask = rng.random((CHECKED_ROWS, spaces.actions.count)) < 0.7
    mask[np.arange(CHECKED_ROWS), rng.integers(spaces.actions.count, size=CHECKED_ROWS)] = True
    return samples | {"mask": mask}


def _sample(field: Field, rng: np.random.Generator) -> Array:
    low = np.where(field.low > -LARGEST_REAL_BOUND, field.low, np.minimum(field.high, 1) - 2)
    high = np.where(field.high < LARGEST_REAL_BOUND, field.high, np.maximum(low, -1) + 2)
    values = rng.uniform(low, high + field.whole, (CHECKED_ROWS, field.size))
    values = (np.floor(values) if field.whole else values).reshape(-1, *field.shape) + field.start
    return values.astype(np.int64 if field.categorical else field.space.dtype)


def _check(path: Path, policy: Policy, samples: dict[str, Array]) -> None:
    """Raises RunError unless the file gives the policy's values, and its best legal actions."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    actions, q = session.run(None, samples)

    observations = policy.spaces.observations
    rows = observations.zeros(CHECKED_ROWS)
    for field, values in zip(observations.fields, samples.values(), strict=False):
        for row, value in zip(rows, values, strict=True):
            field.write(value, observations.part(row, field))
    if observations.horizon:
        observations.columns(rows)[:, -1] = samples["step"]
    expected = policy.q.values(rows)
    slack = TOLERANCE * np.abs(expected).max()
    legal, given = samples["mask"], zip(observations.fields, samples.values(), strict=False)
    if flags := [values for field, values in given if _is_mask(field, policy.spaces)]:
        masks = zip(*(values.reshape(CHECKED_ROWS, -1) for values in flags), strict=True)
        legal = legal & [policy.spaces.actions.legal(mask) for mask in masks]
    allowed = np.where(legal, expected, -np.inf)
    table = policy.spaces.actions.table
    taken = (table.reshape(1, len(table), -1) == actions.reshape(CHECKED_ROWS, 1, -1)).all(axis=2)
    is_best = np.where(taken, allowed, -np.inf).max(axis=1) >= allowed.max(axis=1) - slack
    is_answered = taken.any(axis=1) == legal.any(axis=1)
    if not (np.abs(q - expected).max() <= slack and is_best.all() and is_answered.all()):
        raise RunError("The ONNX model disagrees with the policy, so nothing was written.")
