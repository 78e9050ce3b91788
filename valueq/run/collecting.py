"""Playing a saved policy in its run's environment, and writing what it did as a log."""

import copy
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.vector.utils import concatenate, create_empty_array

from valueq.envs.episode import Episode
from valueq.envs.generators import seeded
from valueq.errors import UsageError
from valueq.logs.minari_sets import Recorded, as_columns, write_data_set
from valueq.logs.table import MOST_CELLS
from valueq.logs.writing import require_table_path, write_table
from valueq.monitor.evaluation import Evaluator
from valueq.qfunctions import QFunction
from valueq.run.scoring import Arena, open_policy
from valueq.settings import Count, Share, checked
from valueq.spaces.masks import MASK_KEY
from valueq.spaces.schema import ROLES
from valueq.transitions import TERMINATED


def collect(
    folder: Path,
    out: Path,
    steps: Any = 10_000,
    epsilon: Any = 0.0,
    seed: Any = 0,
    which: Any = "final",
    trust: Any = False,
) -> list[Recorded]:
    """Writes a table or, if `out` has no suffix, a Minari data set. Returns the episodes."""
    steps, epsilon = checked("steps", steps, Count), checked("epsilon", epsilon, Share)
    if out.suffix:
        require_table_path(out)
    elif out.exists():
        raise UsageError(f"{out} exists, and a Minari data set needs a new folder.")
    arena, policy = Arena.of(folder, seed=seed), open_policy(folder, which, trust)
    with arena.opened() as env:
        evaluator = arena.evaluator(env, policy)
        width = sum(field.size for field in evaluator.spaces.single.fields) + len(ROLES)
        if steps * width > MOST_CELLS:
            raise UsageError(f"With {width:,} columns, steps may be up to {MOST_CELLS // width:,}.")
        episodes = _play(evaluator, evaluator.adapt(policy.q), steps, epsilon)
        if out.suffix:
            write_table(out, as_columns(env.observation_space, env.action_space, episodes))
        else:
            write_data_set(out, env, episodes)
    return episodes


def _play(evaluator: Evaluator, q: QFunction, steps: int, epsilon: float) -> list[Recorded]:
    actions, rng, episodes = evaluator.spaces.actions, np.random.default_rng(evaluator.seed), []
    with evaluator.fresh() as env, seeded(evaluator.seed):
        episode = Episode(env, evaluator.spaces, "logged", evaluator.seed)
        legal, longest = episode.legal[0], evaluator.longest(env)
        while steps:
            episode.reset()
            seen, masks, ended = [copy.deepcopy(episode.observation)], [legal.copy()], 0
            played, rewards, chances = [], [], []
            while not ended and episode.length < min(steps, longest):
                action = best = actions.best(q.values(episode.obs)[0], legal)
                if rng.random() < epsilon:
                    action = actions.best(rng.random(actions.count), legal)
                choices = np.add.reduceat(legal, actions.heads[:-1], dtype=float).prod()
                chances.append(epsilon / choices + (1 - epsilon) * (action == best))
                played.append(actions.decode(action))
                reward, ended = episode.step(action)
                rewards.append(reward)
                seen.append(copy.deepcopy(episode.observation))
                masks.append(legal.copy())
            steps -= episode.length
            is_last = np.arange(episode.length) == episode.length - 1
            episodes.append(
                {
                    "observations": _stacked(env.observation_space, seen),
                    "actions": _stacked(env.action_space, played),
                    "rewards": np.array(rewards),
                    "terminations": is_last & (ended == TERMINATED),
                    "truncations": is_last & (ended != TERMINATED),
                    "infos": {"propensity": np.array([1.0, *chances]), MASK_KEY: np.array(masks)},
                }
            )
    is_masked = not all(each["infos"][MASK_KEY][:-1].all() for each in episodes)
    for each in episodes if actions.factored or not is_masked else ():
        del each["infos"][MASK_KEY]
    return episodes


def _stacked(space: Any, items: list[Any]) -> Any:
    room: Any = create_empty_array(space, len(items))
    return concatenate(space, items, room)
