"""Whole passes through a network, each one compiled call.

A layer's row in the plan holds its kind; where its weight and bias start among the flat weights;
the rows of the workspace that are its input and its output; and whether its input needs a gradient.
Activations work in place, and a dueling layer has its number of atoms in the place of a weight.
"""

from valueq.compiled import Array, kernel_vectorized
from valueq.values.dense import layers
from valueq.values.dense.matmul import AT_B, matmul, matrix

LINEAR, LAYER_NORM, RELU, TANH, DUELING, LOOKUP = range(6)
# Layer norm keeps its statistics in this many rows after its output.
STATISTICS_ROWS = 2
_CLASSES_AT = 6


@kernel_vectorized
def forward(
    plan: Array,
    header: Array,
    scales: Array,
    weights: Array,
    obs: Array,
    work: Array,
    outputs: Array,
) -> None:
    """`header` holds the tile volume, where the unit is among the weights, the columns' rows, the
    output's first row and end, the number of classes in all, and each column's classes."""
    volume, unit = header[0], weights[header[1]]
    layers.place_inputs(obs, header[_CLASSES_AT:], scales, work[: header[2]])
    for layer in range(len(plan)):
        kind, weight_at, bias_at, x_start, x_end, y_start, y_end, _ = plan[layer]
        x, y = work[x_start:x_end], work[y_start:y_end]
        bias = weights[bias_at:]
        if kind == LINEAR:
            layers.linear(matrix(weights[weight_at:], len(y), len(x)), bias, x, y, volume)
        elif kind == LAYER_NORM:
            layers.layer_norm(weights[weight_at:], bias, x, y, work[y_end:])
        elif kind == RELU:
            layers.relu(y.reshape(-1))
        elif kind == TANH:
            layers.tanh(y.reshape(-1))
        elif kind == DUELING:
            layers.dueling(_streams(x, weight_at), _streams(y, weight_at))
        else:
            layers.look_up(matrix(weights[weight_at:], len(y), header[5]), bias, x, y)
    y = work[header[3] : header[4]]
    by_place = outputs.reshape(y.shape[1], len(y))
    for place in range(y.shape[1]):
        for output in range(len(y)):
            by_place[place, output] = y[output, place] * unit


@kernel_vectorized
def backward(
    plan: Array,
    header: Array,
    weights: Array,
    output_gradient: Array,
    work: Array,
    slopes: Array,
    scratch: Array,
    gradient: Array,
) -> None:
    """Fills `gradient`. `slopes` is shaped like `work`, and takes the activations' gradients."""
    volume, unit = header[0], weights[header[1]]
    dy = slopes[header[3] : header[4]]
    by_place = output_gradient.reshape(dy.shape[1], len(dy))
    for place in range(dy.shape[1]):
        for output in range(len(dy)):
            dy[output, place] = by_place[place, output] / unit
    for layer in range(len(plan) - 1, -1, -1):
        kind, weight_at, bias_at, x_start, x_end, y_start, y_end, needs_dx = plan[layer]
        x, y = work[x_start:x_end], work[y_start:y_end]
        dx, dy = slopes[x_start:x_end], slopes[y_start:y_end]
        d_bias = gradient[bias_at:]
        if kind == LINEAR:
            d_weight = matrix(gradient[weight_at:], len(dy), len(x))
            layers.linear_gradients(x, dy, d_weight, d_bias, scratch, volume)
            if needs_dx:
                matmul(AT_B, matrix(weights[weight_at:], len(y), len(x)), dy, dx, volume)
        elif kind == LAYER_NORM:
            gain, d_gain, inverse = weights[weight_at:], gradient[weight_at:], work[y_end + 1]
            layers.layer_norm_backward(gain, x, inverse, dy, dx, d_gain, d_bias, slopes[y_end:])
        elif kind == RELU:
            layers.relu_backward(y.reshape(-1), dy.reshape(-1))
        elif kind == TANH:
            layers.tanh_backward(y.reshape(-1), dy.reshape(-1))
        elif kind == DUELING:
            layers.dueling_backward(_streams(dy, weight_at), _streams(dx, weight_at))
        elif kind == LOOKUP:
            layers.look_up_gradients(x, dy, matrix(gradient[weight_at:], len(y), header[5]), d_bias)


@kernel_vectorized
def _streams(rows: Array, atoms: int) -> Array:
    """(streams * atoms, batch) seen as (streams, atoms * batch)."""
    return rows.reshape(len(rows) // atoms, atoms * rows.shape[1])
