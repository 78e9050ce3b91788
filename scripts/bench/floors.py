"""Times one run through the Python interface, and prints its seconds and those of its floor.

The floor is the bare environment, plus the arithmetic at the speed of the library that is best
at it: BLAS for products, NumPy for passes over weights, and SciPy for sparse backups.
"""

import functools
import sys
import time
import timeit
from collections import Counter

import cheap  # noqa: F401  Registers its environments.
import numpy as np
from others import bare
from scipy import sparse
from threadpoolctl import threadpool_limits

import valueq
from valueq.bellman import planning
from valueq.envs.making import EnvRecipe
from valueq.learners.lsvi import counts as tabular_regression
from valueq.learners.lsvi import ridge
from valueq.nets.engines.dense.engine import DenseEngine
from valueq.nets.optimizer import Adam
from valueq.qfunctions import linear
from valueq.run.folder import read_config
from valueq.run.training import Training

# Adam reads the weights, the gradient and two moments, and writes three of them.
ADAM_PASSES = 7
BARE_STEPS = 20_000


def fastest(call) -> float:
    return min(timeit.repeat(call, number=5, repeat=7)) / 5


@functools.cache
def seconds_per_product() -> float:
    """Of two numbers, within a large matrix product."""
    matrix = np.ones((512, 512), np.float32)
    return fastest(lambda: matrix @ matrix) / 512**3


@functools.cache
def seconds_to_read(floats: int) -> float:
    enough = np.ones(max(floats, 50_000), np.float32)  # Less would time the call.
    return fastest(lambda: enough @ enough) * floats / len(enough)


def network_pass(engine: DenseEngine, rows: int, products: int) -> float:
    weights = len(engine.gradient)
    return products * max(rows * weights * seconds_per_product(), seconds_to_read(weights))


def sparse_backup(outcomes: int, pairs: int, states: int) -> float:
    rng = np.random.default_rng(0)
    first = np.linspace(0, outcomes, pairs + 1).astype(np.int32)
    successors = rng.integers(states, size=outcomes, dtype=np.int32)
    table, v = (
        sparse.csr_array((np.ones(outcomes), successors, first), (pairs, states)),
        np.ones(states),
    )
    return fastest(lambda: table @ v)


def adam_step(weights: int) -> float:
    return seconds_to_read(4 * weights) * ADAM_PASSES / 4


def in_float64(products: int, numbers: int) -> float:
    """So many products, on so many numbers from memory."""
    return max(2 * products * seconds_per_product(), seconds_to_read(2 * numbers))


class Arithmetic:
    """Counts the calls that do a run's arithmetic, by their sizes."""

    def __init__(self, plans: bool) -> None:
        self.counts: Counter = Counter()
        self.sweeping = 0.0
        self.count(DenseEngine, "_run", network_pass, lambda q, _, obs: (q, len(obs), 1))
        self.count(DenseEngine, "backward", network_pass, lambda q, grad: (q, len(grad), 2))
        self.count(Adam, "step", adam_step, lambda adam, *_: (len(adam.gradient),))
        self.count(
            linear, "combine", in_float64, lambda _, x, w: (x.size * len(w.T), x[0].size * len(w.T))
        )
        self.count(ridge, "td_targets", lambda: 0, self._regression)
        self.count(ridge, "_add_to_gram", in_float64, _adding_to_gram)
        self.count(ridge.RidgeRegression, "norms", in_float64, _norms)
        self.count(ridge.RidgeRegression, "fit", lambda: 0, self._fitting)
        if plans:  # Elsewhere kernels call it, and they cannot call Python.
            self.count(
                planning,
                "backup",
                sparse_backup,
                lambda _, to, *r: (len(to), len(r[-1]), len(r[-2])),
            )
        self._time_sweeps()
        self._stop_with_the_loop()

    def count(self, owner: object, name: str, floor, sizes) -> None:
        original, counts = getattr(owner, name), self.counts

        def counted(*arguments):
            counts[floor, sizes(*arguments)] += 1
            return original(*arguments)

        setattr(owner, name, counted)

    def seconds(self) -> float:
        counts, sweeping = self.in_the_loop
        with threadpool_limits(1):
            return sweeping + sum(count * floor(*sizes) for (floor, sizes), count in counts.items())

    def _stop_with_the_loop(self) -> None:
        """As `train_seconds` does."""
        original = Training._loop

        def loop(*arguments):
            original(*arguments)
            self.in_the_loop = self.counts.copy(), self.sweeping

        Training._loop = loop

    def _fitting(self, regression, round, _) -> tuple:
        self.regression = regression
        if round.noise:  # A Cholesky factor for each action.
            self.counts[in_float64, (regression.gram.size * len(regression.gram.T) // 6, 1)] += 1
        return ()

    def _regression(self, rewards, *_) -> tuple:
        """Two passes over the data's features, and one over the inverse Gram matrices."""
        if not len(rewards):  # A run makes one estimate before it has any data.
            return ()
        entries, inverse = len(rewards) * _nonzeros(self.regression), self.regression.inverse
        self.counts[in_float64, (2 * entries * len(inverse), 2 * entries)] += 1
        self.counts[in_float64, (inverse.size, inverse.size)] += 1
        return ()

    def _time_sweeps(self) -> None:
        """A counted model's sweeps are the planners' backups, in a loop that only they can see."""
        original = tabular_regression._sweep

        def timed(*arguments):
            started, compiled = time.perf_counter(), bool(original.signatures)
            original(*arguments)
            self.sweeping += compiled * (time.perf_counter() - started)

        tabular_regression._sweep = timed


def _nonzeros(regression) -> int:
    return getattr(regression.features, "tilings", regression.features.size)


def _adding_to_gram(_, obs, gram, inverse) -> tuple[int, int]:
    return min(len(obs), len(gram)) * gram.size, 4 * gram.size


def _norms(regression, obs) -> tuple[int, int]:
    numbers = len(regression.inverse) * _nonzeros(regression) ** 2
    return len(obs) * numbers, numbers


def main(overrides: list[str]) -> None:
    arithmetic = Arithmetic(plans="source=iterations" in overrides)
    run = valueq.train(overrides=["eval.every=0", "eval.episodes=1", "threads=1", *overrides])
    floor, config = arithmetic.seconds(), read_config(run.dir)
    if config["choices"]["source"] == "rollout":
        floor += run.result["steps"] * seconds_per_step(EnvRecipe(**config["env"]))
    print(run.result["train_seconds"], floor)


def seconds_per_step(recipe: EnvRecipe) -> float:
    if recipe.num_envs == 1 or not recipe.spec().vector_entry_point:
        return bare(recipe.factory(0)(0), BARE_STEPS) / BARE_STEPS
    envs = recipe.make_native()
    envs.reset(seed=0)
    actions = envs.action_space.sample()
    return timeit.timeit(lambda: envs.step(actions), number=1000) / 1000 / recipe.num_envs


if __name__ == "__main__":
    main(sys.argv[1:])
