"""Writing a policy as ONNX, checked against the original before it takes the file's name."""

import logging
import warnings
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch

from valueq.errors import RunError, UsageError, missing_extra
from valueq.policy.acting import Policy
from valueq.policy.deployed import Deployed
from valueq.policy.export_check import check, random_inputs
from valueq.spaces import Spaces
from valueq.storage import replacing

# Pinned, so that a newer torch does not ask more of the runtimes that users have deployed.
OPSET = 18


def export(policy: Policy, path: Path) -> tuple[list[str], list[str]]:
    """Writes the file, and returns the names of its inputs and of its outputs."""
    if not all(find_spec(name) for name in ("onnx", "onnxruntime", "onnxscript")):
        raise missing_extra("valueq export", "onnx")
    if path.suffix.lower() != ".onnx" or not path.parent.is_dir():
        raise UsageError(f"The file must be an .onnx in a folder that exists, not {path}.")
    samples = random_inputs(policy.spaces, np.random.default_rng(0))
    outputs = ["action", "q_values"] + ["next_history"] * bool(policy.spaces.history)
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
                output_names=outputs,
                dynamic_shapes=(tuple({0: batch} for _ in samples),),
                opset_version=OPSET,
                verbose=False,
            )
        assert program
        with replacing(path) as partial:
            model = program.model_proto
            _make_mask_optional(model, policy.spaces)
            partial.write_bytes(model.SerializeToString())
            check(partial, policy)
            if policy.spaces.schema:
                from valueq.policy.export_labels import add_labels

                add_labels(model, policy.spaces)
                partial.write_bytes(model.SerializeToString())
    except (torch.onnx.OnnxExporterError, OSError) as error:
        cause = str(error.__cause__ or error)[:500]
        raise RunError(f"Could not export the policy: {cause}") from error
    return list(samples), outputs


def _make_mask_optional(model: Any, spaces: Spaces) -> None:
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
    first_nodes = [
        helper.make_node("OptionalHasElement", ["mask"], ["has_mask"]),
        helper.make_node(
            "If",
            ["has_mask"],
            ["mask_rows"],
            then_branch=branch("OptionalGetElement", ["mask"]),
            else_branch=branch("Constant", [], value=everything),
        ),
        # The traced graph may read the batch's size off any input, so the mask needs all its rows.
        helper.make_node("Shape", [graph.input[0].name], ["mask_batch"], end=1),
        helper.make_node("Constant", [], ["mask_width"], value_ints=[spaces.actions.count]),
        helper.make_node("Concat", ["mask_batch", "mask_width"], ["mask_shape"], axis=0),
        helper.make_node("Expand", ["mask_rows", "mask_shape"], ["mask_or_all"]),
    ]
    for node in reversed(first_nodes):
        graph.node.insert(0, node)
    mask = next(value for value in graph.input if value.name == "mask")
    mask.type.CopyFrom(helper.make_optional_type_proto(mask.type))
