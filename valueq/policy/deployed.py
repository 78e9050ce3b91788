"""A whole policy as one torch module, from raw observations to the environment's actions."""

import numpy as np
import torch
from torch import Tensor, nn

from valueq.compiled import Array
from valueq.policy.acting import Policy
from valueq.policy.traced import traced
from valueq.spaces import Spaces
from valueq.spaces.components import Components
from valueq.spaces.masks import MASK_KEY, holds_mask
from valueq.spaces.observations import Field

LARGEST_FLOAT = float(np.finfo(np.float32).max)


class Deployed(nn.Module):
    """Maps the parts of an observation, any step, any history and a mask to an action, the
    Q-values and any next history.

    All have a batch axis. A row that has no answer gets a signal, since a graph cannot raise.
    A history has a row for each earlier step: its columns, its pixels, and its choices plus 1.
    """

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.spaces = policy.spaces
        self.q = traced(policy.q)
        self.values = torch.tensor(values_and_signal(policy.spaces.actions.components))

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        spaces, legal = self.spaces, inputs[-1]
        single, components = spaces.single, spaces.actions.components
        given = {
            field: (part - torch.tensor(field.start) if field.categorical else part)
            .reshape(-1, field.size)
            .float()
            for field, part in zip(single.fields, inputs, strict=False)
        }
        columns, images = (
            [given[each] for each in kind] for kind in (single.vectors, single.images)
        )
        if spaces.history:
            seen, played = _recalled(inputs[-2], torch.cat([*columns, *images], dim=1))
            own, *images = seen.split([single.own_size, *(each.size for each in single.images)], 2)
            columns = [own.flatten(1), played.flatten(1)] if columns else [played.flatten(1)]
        if single.horizon:
            columns.append(inputs[len(given)][:, None].float())
        q = self._q(columns, images)

        if flags := [part for field, part in given.items() if is_mask(field, spaces)]:
            legal = legal & self._legal(flags)
        places, has_legal = self._best_places(q, legal)
        unanswered = _any(q.isnan())[:, None] | ~has_legal
        action = self.values[places.masked_fill(unanswered, len(self.values) - 1)]
        outputs = action.reshape(-1, *_shape(components)), q.float()
        if not spaces.history:
            return outputs
        choices = (places - torch.tensor(components.edges[:-1] - 1)).float()
        history = torch.cat([seen[:, 1:], torch.cat([played[:, 1:], choices[:, None]], 1)], dim=2)
        return *outputs, torch.where(unanswered[:, None], inputs[-2], history)

    def _q(self, parts: list[Tensor], pixels: list[Tensor]) -> Tensor:
        """Returns Q, which is NaN in a row that holds an infinity, NaN or an unknown class."""
        observations, faults, images = self.spaces.observations, [], []
        columns = torch.cat(parts, dim=1) if parts else torch.zeros(pixels[0].shape[0], 0)
        if parts:
            is_class = observations.classes > 0
            low = np.where(is_class, 0, -LARGEST_FLOAT)
            high = np.where(is_class, observations.high, LARGEST_FLOAT)
            columns, fault = _within(columns, torch.tensor(low).float(), torch.tensor(high).float())
            faults.append(fault)
        for field, image in zip(observations.images, pixels, strict=True):
            if not field.whole:
                image, fault = _within(image.flatten(1), -LARGEST_FLOAT, LARGEST_FLOAT)
                faults.append(fault)
            images.append(image.reshape(-1, *field.shape))
        q = self.q(columns, *images)
        for fault in faults:
            q = q.masked_fill(fault[:, None], torch.nan)
        return q

    def _legal(self, parts: list[Tensor]) -> Tensor:
        """Reads the mask within an observation. If it is not all flags, no action is legal."""
        flags, actions = torch.cat(parts, dim=1), self.spaces.actions
        legal = flags == 1
        if len(parts) > 1 or flags.shape[1] != actions.count:
            legal = flags[:, torch.tensor(actions.places)].amin(dim=2) == 1
        return legal & ~_any((flags != 0) & (flags != 1))[:, None]

    def _best_places(self, q: Tensor, legal: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the best action's places among the values, and whether each head allows any."""
        actions = self.spaces.actions
        outputs, is_real = map(torch.tensor, actions.padded_heads())
        allowed = legal[:, outputs] & is_real
        best = q[:, outputs].masked_fill(~allowed, -torch.inf).argmax(dim=2) + outputs[:, 0]
        has_legal = allowed.float().amax(dim=2).amin(dim=1, keepdim=True) > 0
        return torch.tensor(actions.places)[best].flatten(1), has_legal


def _recalled(history: Tensor, newest: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the observations, the newest included, and the choices between them.

    A history with no last choice stands for an episode's start.
    """
    seen, played = history[:, :, : newest.shape[1]], history[:, :, newest.shape[1] :]
    seen = torch.where(played[:, -1:, -1:] == 0, newest[:, None], seen)
    return torch.cat([seen, newest[:, None]], dim=1), played


def _within(numbers: Tensor, low: float | Tensor, high: float | Tensor) -> tuple[Tensor, Tensor]:
    """Returns the numbers with 0 for any that is out of range or NaN, and which rows had one."""
    wrong = ~((numbers >= low) & (numbers <= high))
    return numbers.masked_fill(wrong, 0), _any(wrong)


def _any(flags: Tensor) -> Tensor:
    return flags.float().sum(dim=1) > 0


def _shape(components: Components) -> tuple[int, ...]:
    """Returns an action's shape. That of a Tuple or Dict is one row of all its components."""
    shape = components.space.shape
    return (len(components.sizes),) if shape is None else shape


def is_mask(field: Field, spaces: Spaces) -> bool:
    return holds_mask(spaces.single.space) and field.path[0] == MASK_KEY


def values_and_signal(components: Components) -> Array:
    """Returns the components' values, then one for "none": NaN, or a negative integer below all."""
    dtype = np.result_type(*(part.dtype for part in components.parts))
    if dtype.kind == "f":
        return np.append(components.values, np.nan).astype(dtype)
    signal = min(components.values.min(), 0) - 1
    is_roomy = dtype.kind == "i" and signal >= np.iinfo(dtype).min
    return np.append(components.values, signal).astype(dtype if is_roomy else np.int64)
