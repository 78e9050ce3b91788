"""Making an exported model speak a table's language: labels for classes and for actions."""

import json
from dataclasses import asdict
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from valueq.spaces import Spaces


def add_labels(model: Any, spaces: Spaces) -> None:
    """Changes a model that takes and gives indexes. A row with no answer gets NaN or no text."""
    graph, schema = model.graph, spaces.as_table()
    first = []
    for value, field, name in zip(graph.input, spaces.single.fields, schema.columns, strict=False):
        if not field.categorical:
            continue
        index = f"index of {value.name}"
        for node in graph.node:
            node.input[:] = [index if each == value.name else each for each in node.input]
        if labels := schema.classes.get(name):
            value.type.tensor_type.elem_type = TensorProto.STRING
            table: Any = {"keys_strings": labels, "values_int64s": range(len(labels))}
            first.append(
                helper.make_node("LabelEncoder", [value.name], [index], domain=_ML, **table)
            )
        else:
            ends = [_constant(graph, np.int64(field.start + each)) for each in (0, field.high[0])]
            first.append(helper.make_node("Clip", [value.name, *ends], [index]))
    for node in reversed(first):
        graph.node.insert(0, node)
    model.opset_import.append(helper.make_opsetid(_ML, 2))

    is_text = isinstance(schema.actions[0], str)
    actions = np.array([*schema.actions, "" if is_text else np.nan], object if is_text else float)
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = ["index of action" if each == "action" else each for each in names]
    lookup = [_constant(graph, actions), "index of action"]
    graph.node.append(helper.make_node("Gather", lookup, ["action"]))
    graph.output[0].type.tensor_type.elem_type = helper.np_dtype_to_tensor_dtype(actions.dtype)
    helper.set_model_props(model, {"schema": json.dumps(asdict(schema))})


_ML = "ai.onnx.ml"


def _constant(graph: Any, value: Any) -> str:
    name = f"label constant {len(graph.initializer)}"
    graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    return name
