"""A picture of the values and the greedy policy, for observations of one or two numbers.

It is drawn with Pillow, because importing Matplotlib would take longer than many runs.
"""

import io

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from valueq.compiled import Array
from valueq.monitor.picture import HIGH, LOW
from valueq.monitor.ranges import FOLLOWED_COLUMNS, Ranges
from valueq.qfunctions import QFunction, in_batches
from valueq.spaces import Spaces

SIDE, LEFT, TOP, GAP, BELOW, LEGEND = 320, 96, 34, 112, 62, 170
POINTS, MOST_EXACT, LONGEST_LABEL = 64, 320, 20
# Paul Tol's bright and muted colours, which suit colour-blind readers.
PALETTE = ("4477aa", "ee6677", "228833", "ccbb44", "66ccee", "aa3377", "bbbbbb", "332288", "ee7733")
COLOURS = np.array([[*bytes.fromhex(each)] for each in PALETTE])
DARK = np.array([8, 48, 107])


def chart(spaces: Spaces, q: QFunction, ranges: Ranges) -> bytes | None:
    """Returns a PNG over the range that training saw, if the observations are that small."""
    single = spaces.single
    is_small = single.size <= FOLLOWED_COLUMNS and not (single.images or single.horizon)
    if not is_small or spaces.history or spaces.actions.factored:
        return None
    low, high = (ranges.low, ranges.high) if ranges.steps else (single.low, single.high)
    axes = [_points(*each) for each in zip(low, high, single.whole, strict=True)]
    if max(map(len, axes)) < 2:
        return None
    grid = np.stack(np.meshgrid(*axes), axis=-1).astype(np.float32)
    q_values = np.nan_to_num(in_batches(q, grid.reshape(-1, single.size)).astype(float))
    q_values = q_values.reshape(-1, len(axes[0]), spaces.actions.count)[::-1]
    values, actions = q_values.max(axis=2), q_values.argmax(axis=2)
    used, labels = np.unique(actions), spaces.as_table().actions
    is_few = len(used) <= len(COLOURS)
    colours = COLOURS if is_few else _shades(np.linspace(0, 1, len(used)))

    image = Image.new("RGB", (LEFT + 2 * SIDE + GAP + LEGEND, TOP + SIDE + BELOW), "white")
    pen = ImageDraw.Draw(image)
    pen.font = ImageFont.load_default(13)
    shares = (values - values.min()) / (np.ptp(values) or 1)
    title = f"Value, from {values.min():.4g} (light) to {values.max():.4g} (dark)"
    if len(axes) == 1:
        title, across = "Value", (np.arange(len(axes[0])) + 0.5) / len(axes[0])
        points = zip(LEFT + SIDE * across, TOP + SIDE * (1 - shares[0]), strict=True)
        pen.line([*points], tuple(DARK), 2)
        _mark(pen, LEFT, 1, [f"{each:.4g}" for each in (values.min(), values.max())], [0, 1])
    else:
        image.paste(_enlarged(_shades(shares)), (LEFT, TOP))
    image.paste(_enlarged(colours[np.searchsorted(used, actions)]), (LEFT + SIDE + GAP, TOP))
    greedy = "Greedy action" + ", before any mask" * ranges.is_masked
    for left, heading in ((LEFT, title), (LEFT + SIDE + GAP, greedy)):
        pen.rectangle([left - 1, TOP - 1, left + SIDE, TOP + SIDE], outline="black")
        pen.text((left, TOP - 10), heading, "black", anchor="ls")
        for column, points_seen in enumerate(axes):
            _axis(image, pen, left, column, points_seen, spaces)
    for row, place in enumerate(np.unique(np.linspace(0, len(used) - 1, 12).round().astype(int))):
        x, y = LEFT + 2 * SIDE + GAP + 14, TOP + 24 * row
        pen.rectangle([x, y, x + 14, y + 14], tuple(colours[place]), "black")
        pen.text((x + 21, y + 7), _short(labels[used[place]]), "black", anchor="lm")
    png = io.BytesIO()
    image.save(png, "PNG", compress_level=1)
    return png.getvalue()


def _points(low: float, high: float, is_whole: bool) -> Array:
    if is_whole and high - low < MOST_EXACT:
        return np.arange(low, high + 1)
    points = np.linspace(low, high, POINTS if low < high else 1)
    return points.round() if is_whole else points


def _axis(
    image: Image.Image,
    pen: ImageDraw.ImageDraw,
    left: int,
    column: int,
    points: Array,
    spaces: Spaces,
) -> None:
    """Labels the horizontal axis for column 0, and the vertical one for column 1."""
    name, start = spaces.column_name(column), spaces.single.starts()[column]
    places = np.unique(np.linspace(0, len(points) - 1, 5).round().astype(int))
    classes = spaces.schema.classes.get(name) if spaces.schema else None
    texts = [classes[int(each)][:8] if classes else _tick(each + start) for each in points[places]]
    _mark(pen, left, column, texts, (places + 0.5) / len(points))
    label = Image.new("RGB", (SIDE, 18), "white")
    ImageDraw.Draw(label).text((SIDE / 2, 9), _short(name, 44), "black", pen.font, "mm")
    corner = (left - LEFT + 2, TOP) if column else (left, TOP + SIDE + 28)
    image.paste(label.rotate(90 * column, expand=True), corner)


def _mark(
    pen: ImageDraw.ImageDraw, left: int, column: int, texts: list[str], shares: Array | list
) -> None:
    for text, share in zip(texts, shares, strict=True):
        spot = (
            (left - 5, TOP + SIDE * (1 - share))
            if column
            else (left + SIDE * share, TOP + SIDE + 6)
        )
        pen.text(spot, text, "black", anchor="rm" if column else "mt")


def _shades(shares: Array) -> Array:
    ramp = [np.interp(shares, [0, 0.5, 1], each) for each in zip(LOW, HIGH, DARK, strict=True)]
    return np.stack(ramp, axis=-1).astype(int)


def _enlarged(pixels: Array) -> Image.Image:
    return Image.fromarray(pixels.astype(np.uint8)).resize((SIDE, SIDE), Image.Resampling.NEAREST)


def _tick(value: float) -> str:
    return f"{value:.0f}" if 100 <= abs(value) < 1e7 else f"{value:.3g}"


def _short(label: object, longest: int = LONGEST_LABEL) -> str:
    return text if len(text := str(label)) <= longest else f"{text[: longest - 3]}..."
