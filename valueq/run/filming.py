"""Filming an evaluation's first episode."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from valueq.envs.episode import Episode
from valueq.errors import UsageError, missing_extra
from valueq.storage import replacing

MOST_FRAMES = 10_000


@contextmanager
def recording(path: Path, env: Any) -> Iterator[Callable[[Episode], None]]:
    """Yields a function that adds a frame to the video at each step of the first episode."""
    if path.suffix.lower() not in (".gif", ".mp4") or not path.parent.is_dir():
        raise UsageError(f"video must be a .gif or .mp4 in a folder that exists, not {path}.")
    if "rgb_array" not in env.metadata.get("render_modes", ()):
        raise UsageError("This environment cannot render to rgb_array, so there is no video.")
    try:
        import imageio_ffmpeg
    except ImportError:
        raise missing_extra("video=", "video") from None

    def frame() -> np.ndarray:
        pixels = np.asarray(env.render())
        return np.ascontiguousarray(pixels * 255 if pixels.dtype.kind == "f" else pixels, np.uint8)

    is_gif = path.suffix.lower() == ".gif"

    def start(partial: Path, first: np.ndarray) -> Any:
        writer = imageio_ffmpeg.write_frames(
            str(partial.absolute()),
            first.shape[1::-1],
            fps=env.metadata.get("render_fps") or 30,
            codec="gif" if is_gif else "libx264",
            pix_fmt_out="pal8" if is_gif else "yuv420p",
            macro_block_size=1 if is_gif else 2,
            ffmpeg_log_level="error",
            output_params=["-f", "gif", "-vf", _PALETTE] if is_gif else ["-f", "mp4"],
        )
        writer.send(None)
        return writer

    with replacing(path) as partial, ExitStack() as cleanup:
        writer: Any = None

        def watch(episode: Episode) -> None:
            nonlocal writer
            if episode.number == 1 and episode.length < MOST_FRAMES:
                pixels = frame()
                writer = writer or cleanup.enter_context(closing(start(partial, pixels)))
                writer.send(pixels)

        yield watch


_PALETTE = "split[a][b];[a]palettegen=stats_mode=single[p];[b][p]paletteuse=new=1"
