"""Whole passes through a network, each one compiled call.

A layer's row in the plan holds its kind; where its weight and bias start among the flat weights;
the rows of the workspace that are its input and its output; the number of positions that it is
applied at; and whether its input needs a gradient. Activations work in place, and a dueling
layer has its number of atoms in the place of a weight.
"""

from valueq.compiled import Array, kernel_vectorized
from valueq.values.dense import layers
from valueq.values.dense.matmul import AT_B, matmul

LINEAR, LAYER_NORM, RELU, TANH, DUELING, LOOKUP, PATCHES = range(7)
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
    """`header` holds the tile volume, where the unit is among the weights, the input's rows, the
    output's first row and end, the number of classes in all, each column's classes, and last
    the pixel of each patch row."""
    volume, unit, patches_at = header[0], weights[header[1]], _CLASSES_AT + obs.shape[1]
    layers.place_inputs(obs, header[_CLASSES_AT:patches_at], scales, work[: header[2]])
    for layer in range(len(plan)):
        kind, weight_at, bias_at, x_start, x_end, y_start, y_end, positions, _ = plan[layer]
        x, y = _spread(work[x_start:x_end], positions), _spread(work[y_start:y_end], positions)
        bias = weights[bias_at:]
        if kind == LINEAR:
            layers.linear(_matrix(weights, weight_at, len(y), len(x)), bias, x, y, volume)
        elif kind == LAYER_NORM:
            layers.layer_norm(weights[weight_at:], bias, x, y, work[y_end:])
        elif kind == RELU:
            layers.relu(y.reshape(-1))
        elif kind == TANH:
            layers.tanh(y.reshape(-1))
        elif kind == DUELING:
            layers.dueling(_spread(x, weight_at), _spread(y, weight_at))
        elif kind == LOOKUP:
            layers.look_up(_matrix(weights, weight_at, len(y), header[5]), bias, x, y)
        else:
            layers.gather(header[patches_at:], x, y)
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
        kind, weight_at, bias_at, x_start, x_end, y_start, y_end, positions, needs_dx = plan[layer]
        x, y = _spread(work[x_start:x_end], positions), work[y_start:y_end]
        dx, dy = slopes[x_start:x_end], _spread(slopes[y_start:y_end], positions)
        d_bias = gradient[bias_at:]
        if kind == LINEAR:
            d_weight = _matrix(gradient, weight_at, len(dy), len(x))
            layers.linear_gradients(x, dy, d_weight, d_bias, scratch, volume)
            if needs_dx:
                matmul(AT_B, _matrix(weights, weight_at, len(y), len(x)), dy, dx, volume)
        elif kind == LAYER_NORM:
            gain, d_gain, inverse = weights[weight_at:], gradient[weight_at:], work[y_end + 1]
            layers.layer_norm_backward(gain, x, inverse, dy, dx, d_gain, d_bias, slopes[y_end:])
        elif kind == RELU:
            layers.relu_backward(y.reshape(-1), dy.reshape(-1))
        elif kind == TANH:
            layers.tanh_backward(y.reshape(-1), dy.reshape(-1))
        elif kind == DUELING:
            layers.dueling_backward(_spread(dy, weight_at), _spread(dx, weight_at))
        elif kind == LOOKUP:
            layers.look_up_gradients(x, dy, _matrix(gradient, weight_at, len(y), header[5]), d_bias)


@kernel_vectorized
def _matrix(flat: Array, start: int, rows: int, columns: int) -> Array:
    return flat[start : start + rows * columns].reshape(rows, columns)


@kernel_vectorized
def _spread(rows: Array, positions: int) -> Array:
    """(features * positions, batch) seen as (features, positions * batch)."""
    return rows.reshape(len(rows) // positions, positions * rows.shape[1])
