"""Showing a policy as it plays: in the environment's window, or as text."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium as gym
import numpy as np

from valueq.errors import UsageError
from valueq.monitor.evaluation import Watcher
from valueq.run.summary import number

LONGEST_TEXT, STEPS_PER_SECOND = 160, 8


def render_mode(env: gym.Env, wanted: str | None) -> str | None:
    """Returns human for a window, ansi for the environment's own text, or None for plain lines."""
    modes = env.metadata.get("render_modes", ())
    has_screen = sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys()
    if wanted == "window" and "human" not in modes:
        raise UsageError("This environment has no window. Use show=text.")
    if "human" in modes and (wanted == "window" or (has_screen and not wanted)):
        return "human"
    return "ansi" if "ansi" in modes else None


@contextmanager
def narrating(env: gym.Env) -> Iterator[Watcher]:
    """Yields a function that prints each step. At a terminal it goes slowly enough to follow."""
    before = 0.0

    def narrate(episode: Any) -> None:
        nonlocal before
        if env.render_mode == "human":  # The environment draws itself, at its own pace.
            return
        if episode.length:
            action, reward = _text(episode.last_action()), number(episode.own_score - before)
            print(f"step {episode.length}: action {action}, reward {reward}", end="")
        else:
            print(f"episode {episode.number}", end="")
        before = episode.own_score
        picture = env.render() if env.render_mode == "ansi" else None
        print(
            f"\n{picture}" if picture else f", then sees {_text(episode.observation)}", flush=True
        )
        if sys.stdout.isatty():
            time.sleep(1 / STEPS_PER_SECOND)

    yield narrate


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_text(each)}" for key, each in value.items()) + "}"
    if isinstance(value, tuple):
        return f"({', '.join(map(_text, value))})"
    text = " ".join(
        np.array2string(np.asarray(value), precision=3, suppress_small=True, threshold=24).split()
    )
    return text if len(text) <= LONGEST_TEXT else f"{text[:LONGEST_TEXT]}..."
