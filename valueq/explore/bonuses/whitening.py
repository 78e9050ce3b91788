"""Keeps the inputs of a bonus's networks at a size of about 1, however the observations change."""

import numpy as np
from gymnasium.spaces import Box, Tuple

from valueq.compiled import Array, kernel_in_place
from valueq.spaces import Observations, Spaces

# Whitened pixels are clipped to this many deviations (Burda et al. 2018).
CLIP = 5.0
# A column is scaled anew once it strays this many spreads from its centre.
REACH = 100.0


class Pixels:
    """Whitens each pixel by its running mean and deviation. A pixel that has never changed is 0,
    and is at the clip as soon as it does, which is what makes a new room stand out.

    `spaces` describes the whitened rows: the same columns, and then each image as float32.
    """

    STATE = ("count", "means", "squares")

    def __init__(self, spaces: Spaces) -> None:
        self._raw = raw = spaces.observations
        self.spaces = spaces
        if raw.images:
            # A matrix counts as an image only if it is of bytes, so it gains an axis.
            shapes = ((1,) * (len(each.shape) == 2) + each.shape for each in raw.images)
            images = [Box(-np.inf, np.inf, shape) for shape in shapes]
            space = Tuple([*(field.space for field in raw.vectors), *images])
            self.spaces = Spaces(space, spaces.actions, raw.horizon)
        self.count = 0
        self.means = [np.zeros(image.size) for image in raw.images]
        self.squares = [np.zeros(image.size) for image in raw.images]  # Summed, about the means.

    def update(self, obs: Array) -> None:
        for image, means, squares in zip(self._raw.images, self.means, self.squares, strict=True):
            pixels = np.ascontiguousarray(self._raw.part(obs, image))
            _accumulate(pixels, self.count, means, squares)
        self.count += len(obs)

    def whiten(self, obs: Array) -> Array:
        """Returns the rows as `spaces` describes them."""
        raw, white = self._raw, self.spaces.observations
        if not raw.images:
            return obs
        rows = np.empty((len(obs), white.width), white.dtype)
        white.columns(rows)[:] = raw.columns(obs)
        for image, place, means, squares in zip(
            raw.images, white.images, self.means, self.squares, strict=True
        ):
            gains = 1 / (np.sqrt(squares / max(self.count, 1)) + 1e-20)
            pixels = white.part(rows, place)
            np.subtract(raw.part(obs, image), means.astype(np.float32), out=pixels)
            pixels *= gains.astype(np.float32)
            pixels.clip(-CLIP, CLIP, out=pixels)
        return rows


class Columns:
    """Notices when a column outgrows the scale that the first steps gave it. One that was constant
    then has no scale to speak of, and outgrows it by changing at all."""

    STATE = ("centres", "reaches")

    def __init__(self, observations: Observations) -> None:
        self._observations = observations
        self.centres = np.zeros(observations.size, np.float32)
        self.reaches = np.full(observations.size, np.inf)

    def fit(self, centres: Array, spreads: Array, varies: Array) -> None:
        self.centres[:] = centres
        self.reaches[:] = REACH * spreads * varies
        self.reaches[self._observations.classes > 0] = np.inf

    def outgrown(self, obs: Array) -> tuple[Array, Array] | None:
        """Returns any columns that these rows carry out of reach, and new spreads for them."""
        columns = self._observations.columns(obs)
        if not _any_beyond(columns, self.centres, self.reaches):
            return None
        distances = np.abs(columns - self.centres).max(axis=0)
        beyond = np.flatnonzero(distances > self.reaches)
        spreads = np.maximum(distances[beyond] / 4, np.finfo(np.float32).tiny)
        self.reaches[beyond] = REACH * spreads.astype(float)
        return beyond, spreads


@kernel_in_place
def _accumulate(pixels: Array, count: int, means: Array, squares: Array) -> None:
    """Updates each pixel's running mean and sum of squares, by Welford's method."""
    for row in range(len(pixels)):
        share = 1 / (count + row + 1)
        for pixel in range(len(means)):
            deviation = pixels[row, pixel] - means[pixel]
            means[pixel] += deviation * share
            squares[pixel] += deviation * (pixels[row, pixel] - means[pixel])


@kernel_in_place
def _any_beyond(columns: Array, centres: Array, reaches: Array) -> bool:
    for row in range(len(columns)):
        for column in range(len(centres)):
            if abs(columns[row, column] - centres[column]) > reaches[column]:
                return True
    return False
