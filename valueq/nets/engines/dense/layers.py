"""Each layer's forward and backward pass. `x` is its input, `y` its output, `dx` and `dy` their
gradients; all are (features, batch)."""

import numpy as np

from valueq.compiled import Array, kernel_vectorized_in_place
from valueq.nets.engines.dense.matmul import A_B, A_B_PLUS_C, A_BT, matmul, matrix, transpose

ZERO, ONE = np.float32(0), np.float32(1)
LAYER_NORM_EPSILON = np.float32(1e-5)
# Beyond this, tanh is 1 to float32's precision.
TANH_SATURATION = np.float32(9)
# Unless a layer is this thin or this small, BLAS gains more from a transposed copy than it costs.
THIN, SMALL = 12, 1200


@kernel_vectorized_in_place
def place_inputs(obs: Array, classes: Array, scales: Array, x: Array) -> None:
    """Encodes `obs` into `x` as the `Inputs` module does and, if `x` has room, as `Pairs` does."""
    repeats = x.shape[1] // len(obs)
    quantity, hot = 0, 0
    for count in classes:
        hot += count == 0
    blank = x[hot:].reshape(-1)
    for index in range(len(blank)):
        blank[index] = 0
    for column in range(len(classes)):
        centre, gain = scales[0, column], scales[1, column]
        if repeats == 1 and not classes[column]:
            for sample in range(len(obs)):
                x[quantity, sample] = (obs[sample, column] - centre) * gain
        else:
            for place in range(x.shape[1]):
                value = obs[place // repeats, column]
                if classes[column]:
                    x[hot + int(value), place] = 1
                else:
                    x[quantity, place] = (value - centre) * gain
        quantity += classes[column] == 0
        hot += classes[column]
    if hot < len(x):
        for place in range(x.shape[1]):
            x[hot + place % repeats, place] = 1


@kernel_vectorized_in_place
def look_up(weight: Array, bias: Array, x: Array, y: Array) -> None:
    """Applies a linear layer to one-hot inputs, whose indexes are in `x`."""
    for output in range(len(y)):
        for sample in range(y.shape[1]):
            y[output, sample] = bias[output]
        for column in range(len(x)):
            for sample in range(y.shape[1]):
                y[output, sample] += weight[output, np.uint32(x[column, sample])]


@kernel_vectorized_in_place
def look_up_gradients(x: Array, dy: Array, d_weight: Array, d_bias: Array) -> None:
    for output in range(len(dy)):
        for index in range(d_weight.shape[1]):
            d_weight[output, index] = 0
        for column in range(len(x)):
            for sample in range(dy.shape[1]):
                d_weight[output, np.uint32(x[column, sample])] += dy[output, sample]
    _sum_rows(dy, d_bias)


@kernel_vectorized_in_place
def dueling(x: Array, y: Array) -> None:
    """Computes V + A - mean(A). Each row of `x` is one stream, with all its atoms and samples."""
    share = ONE / np.float32(len(y))
    for action in range(len(y)):
        for index in range(y.shape[1]):
            x[0, index] -= share * x[action + 1, index]
    for action in range(len(y)):
        for index in range(y.shape[1]):
            y[action, index] = x[0, index] + x[action + 1, index]


@kernel_vectorized_in_place
def dueling_backward(dy: Array, dx: Array) -> None:
    share = ONE / np.float32(len(dy))
    for action in range(len(dy)):
        for index in range(dy.shape[1]):
            dx[0, index] = dy[action, index] + (dx[0, index] if action else ZERO)
    for action in range(len(dy)):
        for index in range(dy.shape[1]):
            dx[action + 1, index] = dy[action, index] - share * dx[0, index]


@kernel_vectorized_in_place
def linear(weight: Array, bias: Array, x: Array, y: Array, volume: int) -> None:
    outputs, batch = y.shape
    if batch == 1:  # Acting: a call to BLAS would cost more than the arithmetic.
        vector = x.reshape(-1)
        for output in range(outputs):
            total = bias[output]
            for feature in range(len(vector)):
                total += weight[output, feature] * vector[feature]
            y[output, 0] = total
        return
    for output in range(outputs):
        value = bias[output]
        for sample in range(batch):
            y[output, sample] = value
    matmul(A_B_PLUS_C, weight, x, y, volume)


@kernel_vectorized_in_place
def linear_gradients(
    x: Array, dy: Array, d_weight: Array, d_bias: Array, scratch: Array, volume: int
) -> None:
    if min(d_weight.shape) <= THIN or d_weight.size <= SMALL:
        matmul(A_BT, dy, x, d_weight, volume)
    else:
        x_transposed = matrix(scratch, x.shape[1], x.shape[0])
        transpose(x, x_transposed)
        matmul(A_B, dy, x_transposed, d_weight, volume)
    _sum_rows(dy, d_bias)


@kernel_vectorized_in_place
def _sum_rows(dy: Array, sums: Array) -> None:
    for output in range(len(dy)):
        total = ZERO
        for sample in range(dy.shape[1]):
            total += dy[output, sample]
        sums[output] = total


@kernel_vectorized_in_place
def layer_norm(gain: Array, bias: Array, x: Array, y: Array, statistics: Array) -> None:
    """Applies layer norm. For backward, standardizes `x` and keeps 1 / std in `statistics[1]`."""
    features, batch = x.shape
    mean, inverse = statistics[0], statistics[1]
    share = ONE / np.float32(features)
    if batch == 1:
        inverse[0] = _layer_norm_of_one(gain, bias, x.reshape(-1), y.reshape(-1))
        return
    for sample in range(batch):
        mean[sample] = inverse[sample] = ZERO
    for feature in range(features):
        for sample in range(batch):
            mean[sample] += x[feature, sample] * share
    for feature in range(features):
        for sample in range(batch):
            centred = x[feature, sample] - mean[sample]
            inverse[sample] += centred * centred
    for sample in range(batch):
        inverse[sample] = ONE / np.sqrt(inverse[sample] * share + LAYER_NORM_EPSILON)
    for feature in range(features):
        scale, shift = gain[feature], bias[feature]
        for sample in range(batch):
            standard = (x[feature, sample] - mean[sample]) * inverse[sample]
            x[feature, sample] = standard
            y[feature, sample] = standard * scale + shift


@kernel_vectorized_in_place
def _layer_norm_of_one(gain: Array, bias: Array, x: Array, y: Array) -> np.float32:
    """Applies layer norm to one sample, as in acting, and returns 1 / deviation."""
    share, mean, variance = ONE / np.float32(len(x)), ZERO, ZERO
    for feature in range(len(x)):
        mean += x[feature] * share
    for feature in range(len(x)):
        variance += (x[feature] - mean) * (x[feature] - mean) * share
    inverse = ONE / np.sqrt(variance + LAYER_NORM_EPSILON)
    for feature in range(len(x)):
        x[feature] = (x[feature] - mean) * inverse
        y[feature] = x[feature] * gain[feature] + bias[feature]
    return inverse


@kernel_vectorized_in_place
def layer_norm_backward(
    gain: Array,
    standard: Array,
    inverse: Array,
    dy: Array,
    dx: Array,
    d_gain: Array,
    d_bias: Array,
    sums: Array,
) -> None:
    features, batch = dy.shape
    mean, along = sums[0], sums[1]
    share = ONE / np.float32(features)
    for sample in range(batch):
        mean[sample] = along[sample] = ZERO
    for feature in range(features):
        scale = gain[feature] * share
        gain_total = bias_total = ZERO
        for sample in range(batch):
            grad = dy[feature, sample]
            product = grad * standard[feature, sample]
            bias_total += grad
            gain_total += product
            mean[sample] += grad * scale
            along[sample] += product * scale
        d_gain[feature], d_bias[feature] = gain_total, bias_total
    for feature in range(features):
        scale = gain[feature]
        for sample in range(batch):
            explained = mean[sample] + along[sample] * standard[feature, sample]
            dx[feature, sample] = (dy[feature, sample] * scale - explained) * inverse[sample]


@kernel_vectorized_in_place
def copy(source: Array, destination: Array) -> None:
    for index in range(len(source)):
        destination[index] = source[index]


@kernel_vectorized_in_place
def relu(y: Array) -> None:
    # A product, because a choice compiles to a masked store, which some processors are slow at.
    for index in range(len(y)):
        y[index] *= np.float32(y[index] > ZERO)


@kernel_vectorized_in_place
def relu_backward(y: Array, dy: Array) -> None:
    for index in range(len(y)):
        dy[index] *= np.float32(y[index] > ZERO)


@kernel_vectorized_in_place
def tanh(y: Array) -> None:
    """Applies tanh in place, by Lambert's continued fraction x / (1 + x^2 / (3 + x^2 / ...)).
    That vectorizes, and libm's tanh does not."""
    for index in range(len(y)):
        x = min(max(y[index], -TANH_SATURATION), TANH_SATURATION)
        above, below = np.float32(27), ONE
        for odd in range(25, 0, -2):
            above, below = np.float32(odd) * above + x * x * below, above
        y[index] = x * below / above


@kernel_vectorized_in_place
def tanh_backward(y: Array, dy: Array) -> None:
    for index in range(len(y)):
        dy[index] *= ONE - y[index] * y[index]
