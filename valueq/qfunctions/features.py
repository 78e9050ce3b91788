"""The `features` group. Each option gives a row's nonzero features as indexes and values.

All but `identity` and `matrix` have a norm of about 1, so one step size suits them all.

`xp` is the array library to compute with: NumPy, or torch when a policy is exported. Cells and
tiles also have a kernel, because a dozen NumPy calls on one row would cost more than the update.
"""

import math
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from valueq.compiled import Array, kernel
from valueq.errors import RunError, UsageError
from valueq.mdp.finite import FiniteMDP
from valueq.settings import Finite, Positive, Size, checked, kinds_of
from valueq.spaces import Spaces
from valueq.spaces.grid import MOST_CELLS, Bounds, Grid, bounds

MOST_DENSE_FEATURES = 100_000
AUTOMATIC_FEATURES = 1024
MOST_LATTICE_COLUMNS = 4096
EVERY = np.empty((0, 0), np.int64)


@dataclass
class Features:
    """A feature map, which gives `size` features for an observation."""

    spaces: Spaces

    size = 0

    def encode(self, obs: Array, xp: Any = np) -> tuple[Array, Array]:
        """Returns the indexes and the values of the nonzero features, with a row for each
        observation. Where every feature has a value, the indexes are `EVERY`."""
        raise NotImplementedError

    def describe(self) -> dict[str, Any]:
        settings = {field.name: getattr(self, field.name) for field in fields(self)[1:]}
        return {"name": type(self).__name__, "settings": settings}


@dataclass
class OneHot(Features):
    bins: Size | None = None
    low: Bounds = None
    high: Bounds = None

    def __post_init__(self) -> None:
        _require_few_columns(self.spaces)
        self.grid = Grid(self.spaces.observations, self.bins, self.low, self.high)
        self.size = self.grid.count

    def encode(self, obs: Array, xp: Any = np) -> tuple[Array, Array]:
        return cells(self.grid, obs, xp)[:, None], xp.ones((obs.shape[0], 1))


@dataclass
class Scaled(Features):
    """Features of the observation scaled to the unit cube."""

    low: Bounds = None
    high: Bounds = None

    def fit_cube(self, points_per_column: int, most: int) -> int:
        """Returns the number of points in a lattice over the cube."""
        _require_few_columns(self.spaces)
        self.origin, highs = bounds(self.spaces.observations, self.low, self.high)
        self.per_unit = 1 / np.where(highs > self.origin, highs - self.origin, 1)
        count = points_per_column ** len(self.origin)
        if count > most:
            raise UsageError(
                f"{len(self.origin)} observation columns make about 1e{math.log10(count):.0f} "
                f"features, and the limit is {most:,}. Use fewer, features=identity or algo=auto."
            )
        return count

    def lattice(self, points_per_column: int) -> Array:
        columns = len(self.origin)
        return np.indices([points_per_column] * columns, float).reshape(columns, -1)

    def in_cube(self, obs: Array, xp: Any = np) -> Array:
        return (obs[:, : len(self.origin)] - xp.asarray(self.origin)) * xp.asarray(self.per_unit)


@dataclass
class Tile(Scaled):
    """Grids offset by odd multiples of a fraction of a tile (Sutton and Barto 2018, 9.5.4)."""

    tilings: Size = 8
    tiles: Size = 8

    def __post_init__(self) -> None:
        self.size = self.tilings * self.fit_cube(self.tiles + 1, MOST_CELLS // self.tilings)

    def encode(self, obs: Array, xp: Any = np) -> tuple[Array, Array]:
        if xp is np:
            return _tiles(obs, self.origin, self.per_unit, self.tilings, self.tiles)
        count, columns = self.tilings, len(self.origin)
        offsets = np.outer(np.arange(count), 2 * np.arange(columns) + 1) % count / count
        positions = self.in_cube(obs, xp).clip(0, 1)[:, None] * self.tiles + xp.asarray(offsets)
        firsts = xp.asarray(np.arange(count) * (self.size // count))
        indexes = firsts + _numbered(positions, [self.tiles + 1] * columns, xp)
        return indexes, xp.ones(indexes.shape) / math.sqrt(count)


@dataclass
class Fourier(Scaled):
    """cos(pi c . x) for every c in {0, ..., order}^columns (Konidaris et al. 2011)."""

    order: Size = 3

    def __post_init__(self) -> None:
        self.size = self.fit_cube(self.order + 1, MOST_DENSE_FEATURES)
        self.frequencies = np.pi * self.lattice(self.order + 1)

    def encode(self, obs: Array, xp: Any = np) -> tuple[Array, Array]:
        angles = self.in_cube(obs, xp) @ xp.asarray(self.frequencies)
        return EVERY, xp.cos(angles) / math.sqrt(self.size)


@dataclass
class RadialBasis(Scaled):
    """Gaussians on a lattice, whose deviation is `width` times its spacing."""

    centres: Size = 8
    width: Positive = 0.7

    def __post_init__(self) -> None:
        self.size = self.fit_cube(self.centres, MOST_DENSE_FEATURES)
        self.points = self.lattice(self.centres)
        self.square_norms = np.square(self.points).sum(axis=0)

    def encode(self, obs: Array, xp: Any = np) -> tuple[Array, Array]:
        position = self.in_cube(obs, xp) * (self.centres - 1)
        squares = xp.asarray(self.square_norms) - 2 * position @ xp.asarray(self.points)
        bumps = xp.exp((xp.amin(squares, axis=1, keepdims=True) - squares) / (2 * self.width**2))
        return EVERY, bumps / xp.sqrt((bumps * bumps).sum(axis=1, keepdims=True))


@dataclass
class Identity(Features):
    """The observation's own numbers, and with `bias` a constant 1."""

    bias: bool = True

    def __post_init__(self) -> None:
        if self.spaces.observations.images:
            raise UsageError("Tables and linear features cannot hold images. Use algo=auto.")
        self.size = self.spaces.observations.own_size + self.bias

    def encode(self, obs: Array, xp: Any = np) -> tuple[Array, Array]:
        values, own = xp.empty((obs.shape[0], self.size), dtype=xp.float64), self.size - self.bias
        values[:, :own], values[:, own:] = obs[:, :own], 1
        return EVERY, values


@dataclass
class Matrix(Features):
    """A given row of features for each state."""

    rows: list[list[Finite]]

    def __post_init__(self) -> None:
        _require_few_columns(self.spaces)
        self.grid = Grid(self.spaces.observations)
        if len(self.rows) != self.grid.count or len({len(row) for row in self.rows}) != 1:
            raise UsageError(f"features.rows needs {self.grid.count} rows, all of one length.")
        self.table = np.array(self.rows, float)
        self.size = self.table.shape[1]

    def encode(self, obs: Array, xp: Any = np) -> tuple[Array, Array]:
        return EVERY, xp.asarray(self.table)[cells(self.grid, obs, xp)]


BUILT_IN = {kind.__name__: kind for kind in (OneHot, Tile, Fourier, RadialBasis, Identity, Matrix)}
_BUILT_IN_KINDS = frozenset(BUILT_IN.values())


def auto_features(spaces: Spaces, known_mdp: FiniteMDP | None) -> Features:
    """Returns the model's own features if it has some, and else those that suit the space."""
    if known_mdp is not None and known_mdp.features is not None:
        return Matrix(spaces, known_mdp.features.tolist())
    observations = spaces.observations
    order = int(AUTOMATIC_FEATURES ** (1 / max(observations.own_size, 1)) + 1e-9) - 1
    try:
        if observations.whole.all():
            return OneHot(spaces)
        if observations.own_size <= 2:
            return Tile(spaces)
        return Fourier(spaces, order=order) if order else Identity(spaces)
    except UsageError:  # Unbounded, or too many cells.
        return Identity(spaces)


def encoded(features: Features, obs: Array) -> tuple[Array, Array]:
    """Returns `features.encode(obs)`. A user's map is checked, since kernels index by it."""
    indexes, values = features.encode(obs)
    if type(features) in _BUILT_IN_KINDS:
        return indexes, values
    values = np.asarray(values, float)
    if indexes is not EVERY:
        indexes = np.asarray(indexes).astype(np.int64, casting="same_kind")
    shape = len(obs), features.size if indexes is EVERY else indexes.shape[-1]
    is_shaped = values.shape == shape and (indexes is EVERY or indexes.shape == shape)
    if not is_shaped or ((indexes < 0) | (indexes >= features.size)).any():
        raise RunError(
            f"{type(features).__name__}.encode must give values of shape {shape}, and either EVERY "
            f"or as many indexes from 0 to {features.size - 1}"
        )
    return indexes, values


def as_matrix(indexes: Array, values: Array, size: int) -> Any:
    """Returns what `encode` gave, as a NumPy array or a sparse one."""
    if indexes is EVERY:
        return values
    from scipy import sparse  # Slow to import, and needed only for least squares.

    first = np.arange(0, indexes.size + 1, indexes.shape[1])
    return sparse.csr_array((values.ravel(), indexes.ravel(), first), (len(values), size))


def restore_features(spaces: Spaces, description: dict[str, Any]) -> Features:
    """Builds the built-in map that `describe` gave, checking its settings as a config's are."""
    kind = BUILT_IN[description["name"]]
    return kind(spaces, **checked_settings(kind, description["settings"]))


def checked_settings(kind: type, settings: dict[str, Any]) -> dict[str, Any]:
    """Returns a file's settings for the dataclass `kind`, each checked against its annotation."""
    hints = kinds_of(kind)
    return {name: checked(name, value, hints[name]) for name, value in dict(settings).items()}


def cells(grid: Grid, obs: Array, xp: Any) -> Array:
    """Returns the number of each observation's cell."""
    if xp is np:
        return grid.cells(obs)
    low, per_unit, sizes = (xp.asarray(column) for column in grid.axes.T[:3])
    positions = ((obs[:, : len(grid.sizes)] - low) * per_unit).clip(min=0)
    return _numbered(xp.minimum(positions, sizes - 1), grid.sizes.tolist(), xp)


def _numbered(positions: Any, sizes: list[int], xp: Any) -> Any:
    """Reads the whole parts along the last axis as digits, of which the last counts fastest."""
    strides = [math.prod(sizes[at + 1 :]) for at in range(len(sizes))]
    return (positions.long() * xp.asarray(strides)).sum(axis=-1)


def _require_few_columns(spaces: Spaces) -> None:
    """With very many columns, even counting the cells would take minutes."""
    if (columns := spaces.observations.own_size) > MOST_LATTICE_COLUMNS:
        raise UsageError(
            f"The observation has {columns:,} numbers, and these features take up to "
            f"{MOST_LATTICE_COLUMNS:,}. Use features=identity or algo=auto."
        )


@kernel
def _tiles(
    obs: Array, origin: Array, per_unit: Array, tilings: int, tiles: int
) -> tuple[Array, Array]:
    indexes = np.empty((len(obs), tilings), np.int64)
    for row in range(len(obs)):
        for tiling in range(tilings):
            index = tiling
            for column in range(len(origin)):
                position = min(max((obs[row, column] - origin[column]) * per_unit[column], 0), 1)
                offset = tiling * (2 * column + 1) % tilings / tilings
                index = index * (tiles + 1) + int(position * tiles + offset)
            indexes[row, tiling] = index
    return indexes, np.full(indexes.shape, 1 / math.sqrt(tilings))
