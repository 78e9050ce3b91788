"""Whole passes through a network, each one compiled call.

A plan has a row for each layer: its kind, where its weight and bias start among the flat weights,
and the rows of the workspace that hold its input and output. Activations work in place.
"""

from valueq.compiled import Array, kernel_vectorized
from valueq.values.dense import layers
from valueq.values.dense.matmul import AT_B, matmul

LINEAR, LAYER_NORM, RELU, TANH = range(4)
# Layer norm keeps its statistics in this many rows after its output.
STATISTICS_ROWS = 2


@kernel_vectorized
def _place_inputs(obs: Array, classes: Array, centre: Array, gain: Array, x: Array) -> None:
    """The twin of `Inputs.forward`, with the pairing of `Network.forward`."""
    repeats = x.shape[1] // len(obs)
    quantity, hot = 0, 0
    for count in classes:
        hot += count == 0
    blank = x[hot:].reshape(-1)
    for index in range(len(blank)):
        blank[index] = 0
    for column in range(len(classes)):
        for sample in range(len(obs)):
            value = obs[sample, column]
            for place in range(sample * repeats, (sample + 1) * repeats):
                if classes[column]:
                    x[hot + int(value), place] = 1
                else:
                    x[quantity, place] = (value - centre[column]) * gain[column]
        quantity += classes[column] == 0
        hot += classes[column]
    if hot < len(x):
        for place in range(x.shape[1]):
            x[hot + place % repeats, place] = 1


@kernel_vectorized
def forward(
    plan: Array, header: Array, weights: Array, obs: Array, work: Array, outputs: Array
) -> None:
    """`header` is the tile volume; where the centres, gains and unit start; then the classes."""
    volume, centre_at, gain_at, unit_at = header[0], header[1], header[2], header[3]
    _place_inputs(obs, header[4:], weights[centre_at:], weights[gain_at:], work[: plan[0, 4]])
    for layer in range(len(plan)):
        kind, weight_at, bias_at, x_start, x_end, y_start, y_end = plan[layer]
        x, y, bias = work[x_start:x_end], work[y_start:y_end], weights[bias_at:]
        if kind == LINEAR:
            layers.linear(_matrix(weights, weight_at, len(y), len(x)), bias, x, y, volume)
        elif kind == LAYER_NORM:
            layers.layer_norm(weights[weight_at:], bias, x, y, work[y_end:])
        elif kind == RELU:
            layers.relu(y.reshape(-1))
        else:
            layers.tanh(y.reshape(-1))
    by_place = outputs.reshape(y.shape[1], len(y))
    for place in range(y.shape[1]):
        for output in range(len(y)):
            by_place[place, output] = y[output, place] * weights[unit_at]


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
    volume, unit = header[0], weights[header[3]]
    dy = slopes[plan[-1, 5] : plan[-1, 6]]
    by_place = output_gradient.reshape(dy.shape[1], len(dy))
    for place in range(dy.shape[1]):
        for output in range(len(dy)):
            dy[output, place] = by_place[place, output] / unit
    for layer in range(len(plan) - 1, -1, -1):
        kind, weight_at, bias_at, x_start, x_end, y_start, y_end = plan[layer]
        x, y = work[x_start:x_end], work[y_start:y_end]
        dx, dy, d_bias = slopes[x_start:x_end], slopes[y_start:y_end], gradient[bias_at:]
        if kind == LINEAR:
            d_weight = _matrix(gradient, weight_at, len(y), len(x))
            layers.linear_gradients(x, dy, d_weight, d_bias, scratch, volume)
            if layer > 0:
                matmul(AT_B, _matrix(weights, weight_at, len(y), len(x)), dy, dx, volume)
        elif kind == LAYER_NORM:
            gain, d_gain, inverse = weights[weight_at:], gradient[weight_at:], work[y_end + 1]
            layers.layer_norm_backward(gain, x, inverse, dy, dx, d_gain, d_bias, slopes[y_end:])
        elif kind == RELU:
            layers.relu_backward(y.reshape(-1), dy.reshape(-1))
        else:
            layers.tanh_backward(y.reshape(-1), dy.reshape(-1))


@kernel_vectorized
def _matrix(flat: Array, start: int, rows: int, columns: int) -> Array:
    return flat[start : start + rows * columns].reshape(rows, columns)
