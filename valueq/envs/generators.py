"""What environments draw from besides `np_random`: global generators, and their spaces' own."""

import pickle
import random
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import gymnasium as gym
import numpy as np

from valueq.spaces.description import leaves

# The state of each generator, by the name of its library, as plain data and arrays.
States = dict[str, Any]

_get_numpy, _set_numpy = np.random.get_bit_generator, np.random.set_bit_generator
# Functions that take each generator out and put one in. For NumPy, swapping the object is many
# times faster than copying its state. Torch counts only once something else has imported it.
_SWAPS: dict[str, tuple[Callable[[], Any], Callable[[Any], Any]]] = {
    "random": (random.getstate, random.setstate),
    "numpy": (_get_numpy, _set_numpy),
    "torch": (
        lambda: sys.modules["torch"].get_rng_state(),
        lambda state: sys.modules["torch"].set_rng_state(state),
    ),
}


def seed_all(seed: int) -> None:
    """Does what `random.seed`, `np.random.seed` and `torch.manual_seed` do on the processor."""
    random.seed(seed)
    _set_numpy(np.random.MT19937(0))  # The one in use may be someone else's to keep.
    np.random.seed(seed % 2**32)
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(seed % 2**64)


def capture(names: Collection[str] = _SWAPS) -> States:
    """Returns the present states of the named generators."""
    states: States = {}
    if "random" in names:
        _, words, spare_normal = random.getstate()
        states["random"] = [np.array(words, np.uint32), spare_normal]
    if "numpy" in names:
        states["numpy"] = np.random.get_state(legacy=False)
    if "torch" in names and (torch := sys.modules.get("torch")):
        states["torch"] = torch.get_rng_state().numpy()
    return states


def install(states: States) -> None:
    """Puts the generators into the states that `capture` gave."""
    if "random" in states:
        words, spare_normal = states["random"]
        random.setstate((random.Random.VERSION, tuple(words.tolist()), spare_normal))
    if "numpy" in states:
        np.random.set_state(states["numpy"])
    if "torch" in states and (torch := sys.modules.get("torch")):
        torch.set_rng_state(torch.tensor(states["torch"]))


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seeds the generators, and afterwards puts them back as they were."""
    states, bit_generator = capture(), _get_numpy()
    try:
        seed_all(seed)
        yield
    finally:
        _set_numpy(bit_generator)
        install(states)


def seed_spaces(bare: gym.Env, seed: int) -> None:
    """Seeds the spaces, which an environment may sample. One that its class holds is copied."""
    for offset, (name, space) in enumerate(_spaces_of(bare).items()):
        if space is getattr(type(bare), name, None):
            setattr(bare, name, deepcopy(space))
        getattr(bare, name).seed(seed + offset)


def space_generators(bare: gym.Env) -> list[np.random.BitGenerator]:
    """Returns the generators that sampling the environment's spaces draws from."""
    parts = (part for space in _spaces_of(bare).values() for _, part in leaves(space))
    return [part.np_random.bit_generator for part in parts]


def _spaces_of(bare: gym.Env) -> dict[str, gym.Space]:
    # Reading the instance's __dict__ would slow each later use of its attributes.
    found = {name: getattr(bare, name, None) for name in ("action_space", "observation_space")}
    return {name: space for name, space in found.items() if isinstance(space, gym.Space)}


class PrivateGenerators:
    """Stand in for the global generators while one copy of an environment runs.

    So a copy's draws depend on its seed alone, and its episode can be played again.
    """

    def __init__(self, seed: int) -> None:
        with seeded(seed):
            self._unused = capture()
            self._held = {name: _SWAPS[name][0]() for name in self._unused}

    def call(self, function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        """Calls the function with these generators in place of the global ones."""
        self._swap()
        try:
            return function(*arguments, **keywords)
        finally:
            self._swap()

    def used(self) -> list[str]:
        """Returns the names of the generators that have been drawn from."""
        now, unused = self.state(), self._unused
        return [name for name in now if pickle.dumps(now[name]) != pickle.dumps(unused[name])]

    def keep_only(self, names: list[str]) -> None:
        """Stops swapping the other generators, which saves time on each call."""
        self._held = {name: held for name, held in self._held.items() if name in names}

    def state(self) -> States:
        return self.call(capture, self._held)

    def restore(self, state: States) -> None:
        self.call(install, {name: state[name] for name in state.keys() & self._held.keys()})

    def _swap(self) -> None:
        for name, held in self._held.items():
            take, put = _SWAPS[name]
            self._held[name] = take()
            put(held)
