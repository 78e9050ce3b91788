"""Writing a policy as ONNX, checked against the original before it takes the file's name."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from valueq.compiled import Array
from valueq.errors import RunError, UsageError, missing_extra
from valueq.runs.files import replacing
from valueq.runs.policy import Policy
from valueq.spaces import Spaces
from valueq.spaces.observations import LARGEST_REAL_BOUND, Field
from valueq.values.traced import traced

CHECKED_ROWS = 64
TOLERANCE = 1e-3


class Deployed(nn.Module):
    """(each part of the observation, [step], mask) -> (action, q_values), all with a batch axis."""

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.observations = policy.spaces.observations
        self.q = traced(policy.q)
        self.actions = torch.tensor(policy.spaces.actions.table)

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        observations, mask = self.observations, inputs[-1]
        columns, images = [torch.zeros(mask.shape[0], 0)], []
        for field, part in zip(observations.fields, inputs, strict=False):
            if field.is_image:
                images.append(part.float())
            else:
                shifted = part - torch.tensor(field.start) if field.categorical else part
                columns.append(shifted.reshape(-1, field.size).float())
        if observations.horizon:
            columns.append(inputs[-2][:, None].float())
        q = self.q(torch.cat(columns[1:] or columns, dim=1), *images)
        return self.actions[q.masked_fill(~mask, -torch.inf).argmax(dim=1)], q.float()


def export(policy: Policy, path: Path) -> list[str]:
    """Returns the names of the inputs. `mask` may be left out."""
    if not all(find_spec(name) for name in ("onnx", "onnxruntime", "onnxscript")):
        raise missing_extra("valueq export", "onnx")
    if path.suffix.lower() != ".onnx" or not path.parent.is_dir():
        raise UsageError(f"The file must be an .onnx in a folder that exists, not {path}.")
    samples = _samples(policy.spaces)
    batch = torch.export.Dim.DYNAMIC
    try:
        with _quietly():
            program = torch.onnx.export(
                Deployed(policy).eval(),
                tuple(torch.from_numpy(array[:3]) for array in samples.values()),
                input_names=list(samples),
                output_names=["action", "q_values"],
                dynamic_shapes=(tuple({0: batch} for _ in samples),),
                verbose=False,
            )
        assert program
        with replacing(path) as partial:
            partial.write_bytes(_with_optional_mask(program.model_proto, policy.spaces))
            _check(partial, policy, samples)
    except (torch.onnx.OnnxExporterError, OSError) as error:
        raise RunError(
            f"Could not export the policy: {str(error.__cause__ or error)[:500]}"
        ) from error
    return list(samples)


def _with_optional_mask(model: Any, spaces: Spaces) -> bytes:
    """An input with an initializer is optional. This one's single row serves any batch."""
    import onnx

    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.shape.dim[0].dim_param = "masks" if value.name == "mask" else "batch"
    del model.graph.value_info[:]
    for node in model.graph.node:  # Stack traces, which name this machine's files.
        del node.metadata_props[:]
    everything = np.ones((1, spaces.actions.count), bool)
    model.graph.initializer.append(onnx.numpy_helper.from_array(everything, "mask"))
    return model.SerializeToString()


def _samples(spaces: Spaces) -> dict[str, Array]:
    rng, observations = np.random.default_rng(0), spaces.observations
    samples = {
        ".".join(["obs", *map(str, field.path)]): _sample(field, rng)
        for field in observations.fields
    }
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
    allowed = np.where(samples["mask"], expected, -np.inf)
    table = policy.spaces.actions.table
    taken = (table.reshape(1, len(table), -1) == actions.reshape(CHECKED_ROWS, 1, -1)).all(axis=2)
    regret = allowed.max(axis=1) - np.where(taken, allowed, -np.inf).max(axis=1)
    if not (np.abs(q - expected).max() <= slack and regret.max() <= slack):
        raise RunError("The ONNX model disagrees with the policy, so nothing was written.")


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter warns of much that does not concern a user; the check is what counts."""
    level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(level)
