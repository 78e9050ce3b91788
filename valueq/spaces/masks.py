"""Reading an action mask in any of the forms that environments give it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from valueq.compiled import Array
from valueq.spaces.components import Components

# The entry of `info`, or of a Dict observation, that holds the mask.
MASK_KEY = "action_mask"


class BadMask(ValueError):
    """An action mask that does not fit the action space."""


class JointMask(BadMask):
    """A mask of whole combinations, which a head for each component cannot respect."""


def holds_mask(space: spaces.Space | None) -> bool:
    """Returns whether observations of this space carry the action mask, as PettingZoo's do."""
    return isinstance(space, spaces.Dict) and MASK_KEY in space.spaces


def read_flags(mask: Any, components: Components) -> tuple[Array, list[int]]:
    """Returns a mask's flags end to end, and the length of each array that they came in."""
    parts = _flag_arrays(mask, components.space, components)
    flags = np.concatenate(parts) if parts else np.empty(0)
    if flags.dtype.kind not in "biuf" or not ((flags == 0) | (flags == 1)).all():
        raise BadMask(
            f"the action mask is {flags}, but must hold only flags: 1 or True for a legal "
            "action, and 0 or False for the others"
        )
    return flags, [len(part) for part in parts]


def _flag_arrays(mask: Any, space: spaces.Space | None, components: Components) -> list[Array]:
    """Returns the flat arrays within a mask, in the order of the space's components.

    None allows all of a part's choices, as in Gymnasium's `sample`.
    """
    parts: list[Any]
    if mask is None and space is not None:
        return [np.ones(components.choices_in(space), bool)]
    if isinstance(mask, Mapping):
        if not isinstance(space, spaces.Dict) or mask.keys() != space.spaces.keys():
            raise BadMask(
                f"the action mask has the keys {list(mask)}, unlike the action space (None allows "
                "all of a part's choices)"
            )
        mask, parts = [mask[key] for key in space], list(space.values())
    elif isinstance(mask, tuple | list) and len(mask) and not np.isscalar(mask[0]):
        is_like = isinstance(space, spaces.Tuple) and len(space) == len(mask)
        parts = list(space.spaces) if is_like else [None] * len(mask)  # type: ignore[union-attr]
    else:
        return [np.asarray(mask).ravel()]
    pairs = zip(mask, parts, strict=True)
    return [array for each, part in pairs for array in _flag_arrays(each, part, components)]
