"""Whole passes through a network, each one compiled call.

A `Layout` and each `Step` reach a kernel as rows of integers, because Numba takes microseconds to
find the type of a named tuple on every call.
"""

from typing import NamedTuple

from valueq.compiled import Array, kernel_vectorized, kernel_vectorized_in_place
from valueq.nets.engines.dense import layers
from valueq.nets.engines.dense.matmul import AT_B, matmul, matrix

LINEAR, LAYER_NORM, RELU, TANH, DUELING, LOOKUP, COPY = range(7)
# Layer norm keeps its statistics in this many rows after its output.
STATISTICS_ROWS = 2


class Layout(NamedTuple):
    """What holds for a whole network. Rows are those of the workspace."""

    volume: int  # See `matmul.tile_volume`.
    unit_at: int  # The place of `Network.unit` among the flat weights.
    input_end: int  # The encoded columns take the rows up to this one.
    output_start: int
    output_end: int
    hot_width: int  # The number of classes in all columns together.


class Step(NamedTuple):
    """One layer, with its input in the rows x and its output in the rows y of the workspace."""

    kind: int
    x_start: int
    x_end: int
    y_start: int
    y_end: int
    weight_at: int = 0  # Where the weight and the bias start among the flat weights.
    bias_at: int = 0
    atoms: int = 0  # Of a dueling layer.
    needs_dx: int = True


@kernel_vectorized_in_place
def forward(
    steps: Array,
    layout_row: Array,
    classes: Array,
    scales: Array,
    weights: Array,
    obs: Array,
    work: Array,
    outputs: Array,
) -> None:
    """Fills `outputs`, and leaves in `work` all that the backward pass needs."""
    layout = _layout(layout_row)
    layers.place_inputs(obs, classes, scales, work[: layout.input_end])
    for index in range(len(steps)):
        step = _step(steps[index])
        x, y = work[step.x_start : step.x_end], work[step.y_start : step.y_end]
        weight, bias = weights[step.weight_at :], weights[step.bias_at :]
        if step.kind == LINEAR:
            layers.linear(matrix(weight, len(y), len(x)), bias, x, y, layout.volume)
        elif step.kind == LAYER_NORM:
            layers.layer_norm(weight, bias, x, y, work[step.y_end :])
        elif step.kind == RELU:
            layers.relu(y.reshape(-1))
        elif step.kind == TANH:
            layers.tanh(y.reshape(-1))
        elif step.kind == DUELING:
            layers.dueling(_streams(x, step.atoms), _streams(y, step.atoms))
        elif step.kind == LOOKUP:
            layers.look_up(matrix(weight, len(y), layout.hot_width), bias, x, y)
        else:
            layers.copy(x.reshape(-1), y.reshape(-1))
    y, unit = work[layout.output_start : layout.output_end], weights[layout.unit_at]
    by_place = outputs.reshape(y.shape[1], len(y))
    for place in range(y.shape[1]):
        for output in range(len(y)):
            by_place[place, output] = y[output, place] * unit


@kernel_vectorized_in_place
def backward(
    steps: Array,
    layout_row: Array,
    weights: Array,
    output_gradient: Array,
    work: Array,
    grads: Array,
    scratch: Array,
    gradient: Array,
) -> None:
    """Fills `gradient`. `grads` is shaped like `work`, and takes the activations' gradients."""
    layout = _layout(layout_row)
    dy, unit = grads[layout.output_start : layout.output_end], weights[layout.unit_at]
    by_place = output_gradient.reshape(dy.shape[1], len(dy))
    for place in range(dy.shape[1]):
        for output in range(len(dy)):
            dy[output, place] = by_place[place, output] / unit
    for index in range(len(steps) - 1, -1, -1):
        step = _step(steps[index])
        x, y = work[step.x_start : step.x_end], work[step.y_start : step.y_end]
        dx, dy = grads[step.x_start : step.x_end], grads[step.y_start : step.y_end]
        weight = weights[step.weight_at :]
        d_weight, d_bias = gradient[step.weight_at :], gradient[step.bias_at :]
        if step.kind == LINEAR:
            d_matrix = matrix(d_weight, len(y), len(x))
            layers.linear_gradients(x, dy, d_matrix, d_bias, scratch, layout.volume)
            if step.needs_dx:
                matmul(AT_B, matrix(weight, len(y), len(x)), dy, dx, layout.volume)
        elif step.kind == LAYER_NORM:
            inverse, sums = work[step.y_end + 1], grads[step.y_end :]
            layers.layer_norm_backward(weight, x, inverse, dy, dx, d_weight, d_bias, sums)
        elif step.kind == RELU:
            layers.relu_backward(y.reshape(-1), dy.reshape(-1))
        elif step.kind == TANH:
            layers.tanh_backward(y.reshape(-1), dy.reshape(-1))
        elif step.kind == DUELING:
            layers.dueling_backward(_streams(dy, step.atoms), _streams(dx, step.atoms))
        elif step.kind == LOOKUP:
            layers.look_up_gradients(x, dy, matrix(d_weight, len(y), layout.hot_width), d_bias)
        else:
            layers.copy(dy.reshape(-1), dx.reshape(-1))


@kernel_vectorized
def _layout(row: Array) -> Layout:
    return Layout(row[0], row[1], row[2], row[3], row[4], row[5])


@kernel_vectorized
def _step(row: Array) -> Step:
    return Step(row[0], row[1], row[2], row[3], row[4], row[5], row[6], row[7], row[8])


@kernel_vectorized
def _streams(rows: Array, atoms: int) -> Array:
    """Returns (streams * atoms, batch) as a view of shape (streams, atoms * batch)."""
    return rows.reshape(len(rows) // atoms, atoms * rows.shape[1])
