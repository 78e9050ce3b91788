"""Settles how a run scores its actions: the levels of continuous ones, and joint or factored."""

import logging
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, Literal

import gymnasium as gym

from valueq.config.assembly import Config
from valueq.envs.instances import Instances
from valueq.envs.making import EnvRecipe
from valueq.errors import UsageError
from valueq.monitor.evaluation import Evaluator
from valueq.policy.bridge import Bridge
from valueq.settings import checked, locate
from valueq.spaces import Actions, Spaces
from valueq.spaces.actions import FactoredActions, too_many
from valueq.spaces.components import MOST_ACTIONS, Components, is_continuous
from valueq.spaces.description import leaves

log = logging.getLogger("valueq")

# Up to this many, joint actions cost little, and they can value components that only pay together.
FEW_ACTIONS = 256
# A continuous component gets the most of these levels that makes at most so many joint actions.
FINE_LEVELS, ACTIONS_FROM_LEVELS = (11, 7), 64
# Failing that, it gets the first of these, or the second where they would make many joint actions.
USUAL_LEVELS, FEWEST_LEVELS = 5, 3
# A part in one of these sections reads actions itself, so it must say that it takes factored ones.
_SECTIONS_THAT_READ_ACTIONS = ("algo", "backup", "loss", "bonus")


@dataclass
class Obstacle:
    """Why a run's heads cannot be factored, and what would let them be."""

    cause: str
    cure: str


def settle_actions(config: Config, instances: Instances, bins: int | None) -> Actions:
    """Returns the run's actions, and tells the user what was chosen for them."""
    net, env = config.get("net"), instances.first
    observations, space = env.observation_space, env.action_space
    given = net.get("factored", False) if isinstance(net, dict) else False
    wanted = checked("net.factored", given, bool | Literal["auto"])
    components = _components(space, bins)
    if wanted is True or (len(components.sizes) > 1 and components.combinations > FEW_ACTIONS):
        factored = FactoredActions(components)
        obstacle = _obstacle(config) or (None if wanted else _NOT_ASKED)
        if not obstacle and instances.masks_jointly(Spaces(observations, factored)):
            obstacle = _JOINT_MASK
        if not obstacle:
            log.info(f"Each of the action's {len(components.sizes)} components has its own head.")
            return _announced(factored)
        if components.levels:
            components = Components(space, levels=FEWEST_LEVELS)
        if components.combinations > MOST_ACTIONS:
            raise UsageError(f"{too_many(components)} {obstacle.cause}. {obstacle.cure}.")
        if wanted is True:
            raise UsageError(f"{obstacle.cause}. {obstacle.cure}, or set net.factored=false.")
        if wanted:
            log.info(f"{obstacle.cause}, so all {components.combinations:,} actions are scored.")
    return _announced(Actions(components))


def evaluator_in(
    env: gym.Env, recipe: EnvRecipe, table: Spaces, seed: int, max_steps: int | None
) -> Evaluator:
    """Returns what scores, in an environment, a policy that learned from a table."""
    spaces = recipe.spaces_of(env, Actions(_components(env.action_space, recipe.action_bins)), None)
    return Evaluator(lambda: nullcontext(env), spaces, seed, max_steps, Bridge(table, spaces))


def usual_actions(space: gym.Space, bins: int | None) -> Actions:
    """Returns the actions that a run with default settings would have."""
    components = _components(space, bins)
    is_many = len(components.sizes) > 1 and components.combinations > FEW_ACTIONS
    return (FactoredActions if is_many else Actions)(components)


_NOT_ASKED = Obstacle("This run's heads are not factored", "Set net.factored=true")
_JOINT_MASK = Obstacle(
    "The environment masks whole combinations, which factored heads cannot respect",
    "Give one array of flags for each component",
)


def _obstacle(config: Config) -> Obstacle | None:
    for name in _SECTIONS_THAT_READ_ACTIONS:
        section: Any = config.get(name)
        if not isinstance(section, dict) or "_target_" not in section:
            continue
        part = locate(name, section["_target_"])
        if not getattr(part, "__module__", "").startswith("valueq."):
            if not getattr(part, "__dict__", {}).get("FACTORS"):
                return Obstacle(
                    f"{section['_target_']} does not say that it takes factored actions",
                    "If it does, give its class FACTORS = True",
                )
        elif not getattr(part, "FACTORS", name != "algo"):
            cause = f"algo={config['choices']['algo']} cannot have a head for each component"
            return Obstacle(cause, "Use algo=auto or algo=pqn")
    if config.get("net", {}).get("action_input"):
        cause = "A network that takes the action as an input has no heads to factor"
        return Obstacle(cause, "Set net.action_input=false")
    return None


def _components(space: Any, bins: int | None) -> Components:
    if bins or not any(is_continuous(part) for _, part in leaves(space)):
        return Components(space, bins)
    usual = Components(space, levels=USUAL_LEVELS)
    if usual.combinations > ACTIONS_FROM_LEVELS:
        return usual
    finer = (Components(space, levels=levels) for levels in FINE_LEVELS)
    return next((each for each in finer if each.combinations <= ACTIONS_FROM_LEVELS), usual)


def _announced(actions: Actions) -> Actions:
    if levels := actions.components.levels:
        log.info(
            f"Each continuous action is cut into {levels} evenly spaced levels. For another "
            "number, set env.action_bins."
        )
    return actions
