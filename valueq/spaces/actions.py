"""An environment's actions as the outputs of a Q-function, and which of them are legal."""

import math
from itertools import accumulate
from typing import Any

import numpy as np
from gymnasium import spaces

from valueq.bellman.factored import best_choices
from valueq.bellman.targets import NO_ACTION, best_action
from valueq.compiled import Array
from valueq.errors import UsageError
from valueq.spaces.components import MOST_ACTIONS, Components
from valueq.spaces.masks import BadMask, JointMask, read_flags

# Of all joint actions together. Only components with a single choice can reach this.
_MOST_DIGITS = 64 * MOST_ACTIONS


class Actions:
    """Joint actions: an action is one index, and Q has `count` outputs, one for each.

    Each combination of the components' choices is an action, with the last counting fastest.
    `places` gives, for each output, the places among the components' values that it stands for.
    `heads` bounds each run of outputs from which an action takes one.
    """

    factored = False
    shape: tuple[int, ...] = ()  # Of one action, as a transition holds it.

    def __init__(self, components: Components) -> None:
        self.components, self.space = components, components.space
        self.count = components.combinations
        sizes = np.array(components.sizes)
        if self.count > MOST_ACTIONS or self.count * len(sizes) > _MOST_DIGITS:
            raise UsageError(too_many(components))
        digits = np.arange(self.count)[:, None] // (self.count // sizes.cumprod()) % sizes
        self.places = digits + components.edges[:-1]
        self.heads = np.array([0, self.count])
        # The action that index 0 stands for, where actions are plain numbers.
        self.first = int(self.space.start) if isinstance(self.space, spaces.Discrete) else None
        self.best: Any = best_action  # From a row of Q and of legal flags, or NO_ACTION.

    def outputs_of(self, actions: Array) -> Array:
        """Returns the outputs that each of these actions takes, with shape (rows, heads)."""
        return actions.reshape(len(actions), len(self.heads) - 1) + self.heads[:-1]

    def padded_heads(self) -> tuple[Array, Array]:
        """Returns a row of outputs for each head, all as wide as the widest, and which are real."""
        sizes = np.diff(self.heads)
        is_real = np.arange(sizes.max()) < sizes[:, None]
        return (self.heads[:-1, None] + np.arange(sizes.max())) * is_real, is_real

    def places_of(self, action: Any) -> Array:
        """Returns the place of each of an action's components among the components' values."""
        return self.places[action]

    def decode(self, action: Any) -> Any:
        """Returns the action that the environment accepts."""
        if self.first is not None:
            return self.first + action
        return self.components.decode(self.places_of(action))

    def decode_all(self, choices: Array) -> Any:
        """Returns the environment's action for each row of choices, which has one for each head."""
        if self.first is not None:
            return (choices.ravel() + self.first).astype(self.space.dtype, copy=False)
        places = self.places[self.outputs_of(choices)].reshape(
            len(choices), len(self.components.sizes)
        )
        if self.space.shape is None:
            return [*map(self.components.decode, places)]
        values = self.components.values[places].astype(self.space.dtype)
        return values.reshape(-1, *self.space.shape)

    def legal_rows(self, masks: Any, count: int) -> Array:
        """Returns `legal` for each of `count` masks."""
        if len(masks) != count:
            raise BadMask(f"there are {len(masks)} masks for {count} observations")
        is_plain = isinstance(masks, np.ndarray) and masks.shape == (count, self.count)
        if is_plain and (masks.dtype == bool or np.isin(masks, (0, 1)).all()):
            return masks != 0
        return np.array([*map(self.legal, masks)], bool).reshape(count, self.count)

    def allows_any(self, legal: Array) -> bool:
        return 1 in legal.tobytes()

    def legal(self, mask: Any) -> Array:
        """Returns a bool for each output, from any mask that `write_mask` takes."""
        legal = np.empty(self.count, np.bool_)
        self.write_mask(mask, legal)
        return legal

    def write_mask(self, mask: Any, legal: Array) -> None:
        """Takes one flag per output, or the flags of each component, nested or end to end."""
        if type(mask) is list and len(mask) == self.count and isinstance(mask[0], int | np.generic):
            mask = np.array(mask)
        if type(mask) is np.ndarray and mask.shape == legal.shape:  # The common case, kept quick.
            given = mask.tobytes()
            if len(given) == self.count and not given.strip(b"\0\1"):
                legal[...] = mask
                return
            if mask.dtype.kind in "iuf":
                legal[...] = mask
                if legal.astype(mask.dtype).tobytes() == given:
                    return
        elif mask is None:
            legal.fill(True)
            return
        flags, lengths = read_flags(mask, self.components)
        sizes = self.components.sizes
        is_by_component = len(flags) == sum(sizes) and (self.factored or len(flags) != self.count)
        if is_by_component and not {*accumulate(lengths)} <= {*accumulate(sizes)}:
            raise BadMask(
                f"the action mask has arrays of {lengths} flags, but the components have {sizes} "
                "choices, in that order (Gymnasium sorts the keys of a Dict)"
            )
        if len(flags) == self.count and lengths != sizes:
            legal[:] = flags
        elif len(flags) == len(self.components.values):
            legal[:] = flags[self.places].all(axis=1)
        else:
            raise self._wrong_length(len(flags))

    def by_component(self, mask: Any) -> Any:
        """Splits a mask of sb3-contrib's, which lays the flags of the components end to end."""
        if self._is_ambiguous() and not isinstance(mask, dict):
            return np.split(np.ravel(mask), self.components.edges[1:-1])
        return mask  # Its length says how to read it.

    def _is_ambiguous(self) -> bool:
        """Returns whether there are as many combinations as choices, as with two by two."""
        components = self.components
        return len(components.sizes) > 1 and components.combinations == len(components.values)

    def _wrong_length(self, length: int) -> BadMask:
        return BadMask(
            f"the action mask has {length} entries for {self.count} actions, but must hold a flag "
            "for each"
        )


class FactoredActions(Actions):
    """An action is an index for each component, and Q has a head of outputs for each.

    Q(s, a) is the mean of the outputs that the action takes (Seyde et al. 2023).
    """

    factored = True

    def __init__(self, components: Components) -> None:
        self.components, self.space = components, components.space
        self.count = len(components.values)
        self.shape = (len(components.sizes),)
        self.places = np.arange(self.count)[:, None]
        self.heads = components.edges
        self.first = None
        self.best = self._best
        self._starts = components.edges[:-1]

    def places_of(self, action: Any) -> Array:
        return self._starts + action

    def allows_any(self, legal: Array) -> bool:
        return 0 not in np.logical_or.reduceat(legal, self._starts).tobytes()

    def write_mask(self, mask: Any, legal: Array) -> None:
        if (
            self._is_ambiguous()
            and mask is not None
            and len(read_flags(mask, self.components)[1]) == 1
        ):
            raise self._wrong_length(self.count)
        super().write_mask(mask, legal)

    def _best(self, q: Array, legal: Array) -> list[int] | int:
        choices = best_choices(q[None], legal[None], self.heads)[0].tolist()
        return NO_ACTION if NO_ACTION in choices else choices

    def _wrong_length(self, length: int) -> BadMask:
        if length == self.components.combinations:
            return JointMask(
                "the action mask has a flag for each combination of the components, and factored "
                "heads need one array of flags for each component"
            )
        return BadMask(
            f"the action mask has {length} entries, but must hold a flag for each choice of each "
            f"component, which have {self.components.sizes} (a bit has two)"
        )


def too_many(components: Components) -> str:
    """Returns the sentence that refuses to score every combination."""
    count = components.combinations
    number = f"{count:,}" if count < 10**12 else f"about 1e{math.log10(count):.0f}"
    return (
        f"The action space {components.space} has {number} joint actions, and the limit is "
        f"{MOST_ACTIONS:,}."
    )
