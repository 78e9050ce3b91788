"""Value-based reinforcement learning. `train` runs a method, `load` opens its policy, and
`evaluate` scores it.

Every part, and every class to extend, also has a short name here, as in `_target_: valueq.Greedy`.
Configs use these names, so they stay the same wherever the code moves.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from valueq.errors import RunError, UsageError

if TYPE_CHECKING:
    from valueq.api import evaluate, resume, train
    from valueq.policy.policy_file import load

__version__ = "0.2.0.dev0"
__all__ = ["RunError", "UsageError", "evaluate", "load", "resume", "train"]

# Each is imported on first use, so that `valueq --help` waits for neither Hydra nor Numba.
_NAMES_BY_MODULE = {
    "api": "train resume evaluate",
    "policy.policy_file": "load",
    "learners": "Learner",
    "learners.backups": "Backup Greedy Expected Sampled",
    "learners.bootstrapped": "BootstrappedQ",
    "learners.categorical": "Categorical",
    "learners.cloning": "Cloning",
    "learners.conservative": "ConservativeQ",
    "learners.constrained": "ConstrainedQ",
    "learners.offline": "OfflineQ",
    "learners.dqn": "GradientQ",
    "learners.dyna": "DynaQ",
    "learners.fitted_values": "FittedPlanner",
    "learners.losses": "Loss Huber Quantile squared",
    "learners.lsvi.learner": "LeastSquares",
    "learners.planning": "Planner",
    "learners.pqn": "ParallelQ",
    "learners.residual": "ResidualQ",
    "learners.tabular": "TabularQ",
    "learners.target_updates": "TargetUpdate Hard Polyak",
    "learners.twin": "TwinQ",
    "envs.compiled": "CompiledEnv",
    "explore.bonuses": "Novelty",
    "explore.bonuses.counts": "Count PseudoCount",
    "explore.bonuses.prediction": "RND ICM",
    "explore.dithering": "Exploration epsilon_greedy greedy boltzmann inverse_gap",
    "models.dynamics": "Dynamics",
    "nets.neural": "Neural",
    "qfunctions.features": "EVERY Features auto_features OneHot Tile Fourier RadialBasis Identity "
    "Matrix",
    "qfunctions.linear": "Linear",
    "qfunctions.table": "Table",
    "replay": "Replay",
    "replay.prioritized": "PrioritizedReplay",
    "replay.uniform": "UniformReplay FoldReplay Latest",
    "sources.from_model": "Draws Iterations",
    "sources.logged": "Logged",
    "sources.rollout": "Rollout",
}
HOMES = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names.split()}


def __getattr__(name: str) -> Any:
    if name not in HOMES:
        raise AttributeError(f"module 'valueq' has no attribute {name!r}")
    return getattr(import_module(f"valueq.{HOMES[name]}"), name)
