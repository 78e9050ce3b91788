"""Gymnasium spaces as plain data, so that a saved policy needs no pickle and no environment."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from valueq.compiled import Array
from valueq.errors import UsageError

# The keys and indexes that lead to one part of a nested space.
Path = tuple[Any, ...]


def leaves(space: spaces.Space, path: Path = ()) -> Iterator[tuple[Path, spaces.Space]]:
    """Yields the parts of nested Dict and Tuple spaces, in order. Any other is its own part."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
        for key, part in parts:
            yield from leaves(part, (*path, key))
    else:
        yield path, space


def is_text(space: spaces.Space) -> bool:
    """Returns whether the space holds strings, as Text and MiniGrid's MissionSpace do."""
    return space.dtype is not None and space.dtype.kind in "US"


def describe(space: spaces.Space) -> dict[str, Any]:
    match space:
        case spaces.Discrete():
            return {"kind": "Discrete", "n": int(space.n), "start": int(space.start)}
        case spaces.MultiDiscrete():
            return {
                "kind": "MultiDiscrete",
                "nvec": space.nvec.tolist(),
                "start": space.start.tolist(),
                "dtype": str(space.dtype),
            }
        case spaces.MultiBinary():
            return {"kind": "MultiBinary", "n": space.n}
        case spaces.Box():
            return {
                "kind": "Box",
                "low": _bound(space.low),
                "high": _bound(space.high),
                "shape": space.shape,
                "dtype": str(space.dtype),
            }
        case spaces.Tuple():
            return {"kind": "Tuple", "parts": [describe(part) for part in space.spaces]}
        case spaces.Dict():
            return {"kind": "Dict", "parts": [(key, describe(part)) for key, part in space.items()]}
    if is_text(space):
        return {"kind": "Text"}
    raise TypeError(f"no description for {space}")


def restore(description: dict[str, Any]) -> spaces.Space:
    match description:
        case {"kind": "Discrete", "n": n, "start": start}:
            return spaces.Discrete(n, start=start)
        case {"kind": "MultiDiscrete", "nvec": nvec, "start": start, "dtype": dtype}:
            return spaces.MultiDiscrete(nvec, start=start, dtype=dtype)
        case {"kind": "MultiBinary", "n": n}:
            return spaces.MultiBinary(n)
        case {"kind": "Box", "low": low, "high": high, "shape": shape, "dtype": dtype}:
            low, high = (np.full(shape, bound, dtype) for bound in (low, high))
            return spaces.Box(low, high, dtype=dtype)
        case {"kind": "Tuple", "parts": parts}:
            return spaces.Tuple(restore(part) for part in parts)
        case {"kind": "Dict", "parts": parts}:
            return spaces.Dict([(key, restore(part)) for key, part in parts])
        case {"kind": "Text"}:
            return spaces.Text(1)  # No policy reads it, so only its place matters.
    raise ValueError(f"unknown space {description}")


def _bound(values: Array) -> Any:
    """Returns a Box's bounds as a list, or as one number if all are equal, as in an image."""
    return values.item(0) if np.all(values == values.flat[0]) else values.tolist()


def require_alike(kind: str, old: spaces.Space, new: spaces.Space, who: str) -> None:
    """Raises UsageError, naming the part, unless a policy for the one space suits the other.

    The bounds of an observation's Box may differ, since they often follow the conditions.
    """
    olds, news = dict(leaves(old)), dict(leaves(new))
    for path in olds | news:
        ours, theirs = (each.get(path) for each in (olds, news))
        described = [each is not None and describe(each) for each in (ours, theirs)]
        if kind == "observation":
            described = [each and each | {"low": 0, "high": 0} for each in described]
        if described[0] != described[1] or (olds.keys() == news.keys() and [*olds] != [*news]):
            name = kind + "".join(f"[{key!r}]" for key in path)
            was, now = ("no such part" if each is None else each for each in (ours, theirs))
            raise UsageError(
                f"The spaces have changed since the policy was trained: for the {name}, it had "
                f"{was}, and {who} {now}."
            )
