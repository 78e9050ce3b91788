"""A picture of a grid world's values and greedy policy."""

import io

import numpy as np
from PIL import Image, ImageDraw

from valueq.compiled import Array
from valueq.mdp import reach
from valueq.mdp.finite import FiniteMDP

CELL = 48
MOST_CELLS = 2500
LOW, HIGH, UNREACHED = np.array([247, 251, 255]), np.array([66, 146, 198]), (90, 90, 90)


def values_and_policy(mdp: FiniteMDP, q: Array) -> bytes | None:
    """Returns a PNG, if the MDP is a grid small enough to read. Cells never acted in are grey."""
    if mdp.grid is None or mdp.states > MOST_CELLS:
        return None
    rows, columns = mdp.grid
    q = np.where(mdp.legal, np.nan_to_num(q[: mdp.states]), -np.inf)
    shown, values, headings = reach.reachable(mdp), q.max(axis=1), _headings(mdp, columns)
    low, span = values[shown].min(), np.ptp(values[shown]) or 1
    image = Image.new("RGB", (columns * CELL, rows * CELL), UNREACHED)
    pen = ImageDraw.Draw(image)
    for state in np.flatnonzero(shown):
        corner = np.array(divmod(state, columns))[::-1] * CELL
        colour = LOW + (HIGH - LOW) * (values[state] - low) / span
        pen.rectangle([*corner, *(corner + CELL - 2)], tuple(colour.astype(int)))
        pen.text(tuple(corner + 3), f"{values[state]:.3g}", "black")
        ahead = headings[q[state].argmax()] * CELL / 6
        centre, side = corner + np.array([0.5, 0.6]) * CELL, np.array([-ahead[1], ahead[0]]) * 0.7
        tips = (centre + ahead, centre - ahead + side, centre - ahead - side)
        pen.polygon([tuple(tip) for tip in tips], "black")
    png = io.BytesIO()
    image.save(png, "PNG")
    return png.getvalue()


def _headings(mdp: FiniteMDP, columns: int) -> Array:
    """Returns each action's commonest direction as (x, y), from its moves to adjacent cells."""
    state, action = np.divmod(mdp.pair_of_outcomes(), mdp.actions)
    moves = np.subtract(np.divmod(mdp.successor.astype(int), columns), np.divmod(state, columns)).T
    adjacent = np.abs(moves).sum(axis=1) == 1
    drift = np.zeros((mdp.actions, 2))
    np.add.at(drift, action, moves[:, ::-1] * (mdp.probability * adjacent)[:, None])
    return np.sign(drift) * (np.abs(drift) == np.abs(drift).max(axis=1, keepdims=True))
