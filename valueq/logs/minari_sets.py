"""Minari's data sets, and episodes in their form as the columns of a table."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from valueq.compiled import Array
from valueq.errors import UsageError, missing_extra
from valueq.logs.table import MOST_CELLS
from valueq.spaces import Actions, Observations
from valueq.spaces.components import Components, is_continuous
from valueq.spaces.description import leaves
from valueq.spaces.masks import MASK_KEY
from valueq.spaces.schema import Schema, column_names, mask_columns, spelled

# One episode, under Minari's names. It has one more observation than it has actions.
Recorded = dict[str, Any]


def find_data_set(name: str) -> Path:
    """Returns the data folder of a set that is given by its folder, or by its id in Minari."""
    root = os.environ.get("MINARI_DATASETS_PATH") or "~/.minari/datasets"
    for folder in (Path(name, "data"), Path(name), Path(root, name, "data")):
        if (folder.expanduser() / "metadata.json").is_file():
            return folder.expanduser().absolute()
    raise UsageError(f"There is no CSV file, Parquet file or Minari data set at {name}.")


def read_data_set(folder: Path) -> dict[str, Array]:
    storages = _minari().dataset.minari_storage.MinariStorage
    try:
        storage = storages.read(folder)
        spaces = storage.observation_space, storage.action_space
        width = sum(field.size for field in Observations(spaces[0]).fields)
        if storage.total_steps * width > MOST_CELLS:
            raise UsageError(f"{folder} holds over {MOST_CELLS:,} numbers, which is the limit.")
        return as_columns(*spaces, storage.get_episodes(range(storage.total_episodes)))
    except UsageError:
        raise
    except Exception as error:  # Minari, HDF5 and Arrow raise many kinds for a damaged set.
        raise UsageError(f"Cannot read the Minari data set {folder}: {error!r}") from error


def write_data_set(folder: Path, env: gym.Env, episodes: list[Recorded]) -> None:
    minari = _minari()
    folder.mkdir(parents=True)
    storage = minari.dataset.minari_storage.MinariStorage.new(
        folder.absolute() / "data", env.observation_space, env.action_space, jpeg_encoding=False
    )
    storage.update_episodes(minari.data_collector.EpisodeBuffer(**each) for each in episodes)
    storage.update_metadata({"dataset_id": folder.name, "minari_version": minari.__version__})


def as_columns(
    seen: gym.Space, played: gym.Space, episodes: Iterable[Recorded]
) -> dict[str, Array]:
    """Returns a row for each decision. An episode's last observation has none."""
    fields = [each for each in Observations(seen).fields if each.path[:1] != (MASK_KEY,)]
    labels: list[Any] = []
    if not any(is_continuous(part) for _, part in leaves(played)):
        with suppress(UsageError):  # Masks are kept only where the actions can be listed.
            labels = Schema.of(Observations(seen), Actions(Components(played))).actions
    parts = []
    for number, episode in enumerate(episodes):
        steps, infos = len(episode["rewards"]), episode["infos"] or {}
        part = {"episode": np.full(steps, number), "step": np.arange(steps)}
        for field in fields:
            values = np.reshape(field.within(episode["observations"]), (steps + 1, -1))[:-1]
            part |= zip(column_names(field.path, field.size), values.T, strict=True)
        actions = gym.vector.utils.batch_space(played, steps)
        each_action = gym.vector.utils.iterate(actions, episode["actions"])
        part["action"] = np.array([str(spelled(each, played)) for each in each_action], object)
        part["reward"] = np.asarray(episode["rewards"], float)
        part["terminated"] = np.asarray(episode["terminations"], np.int8)
        part["truncated"] = np.asarray(episode["truncations"], np.int8)
        if "propensity" in infos:
            part["propensity"] = np.asarray(infos["propensity"])[-steps:]
        holder = infos if MASK_KEY in infos else episode["observations"]
        masks = holder.get(MASK_KEY, ()) if isinstance(holder, dict) else ()
        if np.shape(masks) == (steps + 1, len(labels)):
            part |= zip(mask_columns(labels), np.asarray(masks, np.int8)[:-1].T, strict=True)
        parts.append(part)
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _minari() -> Any:
    try:
        import minari
    except ImportError:
        raise missing_extra("A Minari data set, which takes Python 3.14,", "data") from None
    return minari
