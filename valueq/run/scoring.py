"""Scoring a saved policy in its run's environment."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from valueq.envs.episode import Episode
from valueq.envs.making import EnvRecipe
from valueq.errors import UsageError, missing_extra
from valueq.monitor.evaluation import Evaluator, Score
from valueq.policy import policy_file
from valueq.policy.acting import Policy
from valueq.qfunctions import QFunction
from valueq.run.actions import evaluator_in
from valueq.run.folder import CONFIG, read_config
from valueq.run.parts import find_modules_in_working_directory
from valueq.settings import Count, Seed, checked
from valueq.spaces.description import describe
from valueq.storage import replacing

MOST_FRAMES = 10_000


def score_run(
    folder: Path,
    episodes: Any = 100,
    seed: Any = 0,
    which: Any = "final",
    video: Any = None,
    trust: Any = False,
) -> Score:
    """Plays a run's policy on a new instance of its environment, and films it if asked."""
    episodes, seed = checked("episodes", episodes, Count), checked("seed", seed, Seed)
    rendering = {"render_mode": "rgb_array"} if video else {}
    with (
        playing(folder, seed, which, trust, **rendering) as (q, evaluator, env),
        _recording(Path(str(video)), env) if video else nullcontext() as watch,
    ):
        return evaluator.score(q, episodes, watch=watch)


@contextmanager
def playing(
    folder: Path, seed: int, which: Any, trust: Any, **kwargs: Any
) -> Iterator[tuple[QFunction, Evaluator, gym.Env]]:
    """Yields a run's policy, what plays it, and a new instance of its environment."""
    config = read_config(folder)
    policy, recipe = open_policy(folder, which, trust), EnvRecipe(**config["env"])
    if not recipe.id:
        raise UsageError(
            f"{folder} learned from a log, and has no environment. To estimate its value, use: "
            "valueq eval RUN data=FILE"
        )
    spaces, max_steps = policy.spaces, config["eval"]["max_steps"]
    with recipe.factory(config["seed"], **kwargs)(0) as env:
        if spaces.schema:
            yield policy.q, evaluator_in(env, recipe, spaces, seed, max_steps), env
            return
        trained_on = spaces.single.space, spaces.actions.space
        now = env.observation_space, env.action_space
        if [*map(describe, now)] != [*map(describe, trained_on)]:
            raise UsageError(f"The spaces of {recipe.id} have changed since this run was trained.")
        yield policy.q, Evaluator(lambda: nullcontext(env), spaces, seed, max_steps), env


def open_policy(run: Path, which: Any, trust: Any) -> Policy:
    """Loads a policy for a command. With `trust`, its own code may be in the working directory."""
    find_modules_in_working_directory()
    return policy_file.load(run, which, trust=checked("trust", trust, bool))


def wrappers_of(policy: Policy, run: Path) -> list[str]:
    """Returns the wrappers that the policy was trained through, from its file or run's config."""
    if policy.spaces.wrappers or not (run / CONFIG).is_file():
        return policy.spaces.wrappers
    wrappers = read_config(run)["env"].get("wrappers", [])
    return [each if isinstance(each, str) else each["_target_"] for each in wrappers]


def interval(returns: list[float]) -> tuple[float, float] | None:
    """Returns Student's 95% interval for the mean."""
    from scipy.special import stdtrit

    if len(returns) < 2:
        return None
    half = stdtrit(len(returns) - 1, 0.975) * np.std(returns, ddof=1) / np.sqrt(len(returns))
    return float(np.mean(returns) - half), float(np.mean(returns) + half)


@contextmanager
def _recording(path: Path, env: Any) -> Iterator[Callable[[Episode], None]]:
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
