"""The log that a run learns from: reading it, saying what was taken, and estimating from it."""

import hashlib
import logging
import math
from pathlib import Path
from typing import Any

import numpy as np

from valueq.config.assembly import Config
from valueq.errors import UsageError
from valueq.logs.reading import LogRecipe, Reader
from valueq.qfunctions import QFunction
from valueq.run.folder import EPISODES
from valueq.storage import write_arrays
from valueq.transitions import CUT

log = logging.getLogger("valueq")

FEWEST_TRANSITIONS, MOST_NAMES_SHOWN = 2, 30


class Data:
    def __init__(self, recipe: LogRecipe, history: int) -> None:
        reader = Reader(recipe, recipe.open())
        whole = reader.for_training(history)
        self.spaces = whole.spaces
        tested = recipe.reserved + recipe.holdout * (1 - recipe.reserved)
        self.training, self.test = whole.share(tested, 1), whole.share(recipe.reserved, tested)
        if (count := len(self.training.moves)) < FEWEST_TRANSITIONS:
            raise UsageError(
                f"{reader.table.title} leaves {count} transitions to learn from, and "
                f"{FEWEST_TRANSITIONS} is the least. A truncated episode's last row has no next "
                "state; if each row is a whole episode, set data.ends=terminated."
            )
        prints = whole.fingerprints()
        self.seen = np.unique(prints[whole.places >= tested])
        contents = (
            prints,
            whole.legal,
            whole.ended,
            np.frombuffer(repr(self.spaces.schema).encode(), "u1"),
        )
        self.sha256 = hashlib.sha256(b"".join(each.tobytes() for each in contents)).hexdigest()
        self.summary = {
            "file": recipe.file,
            "rows": len(whole),
            "episodes": int(np.count_nonzero(whole.ended)),
            "truncated": int(np.count_nonzero(whole.ended == CUT)),
            "columns": reader.roles,
            "features": self.spaces.as_table().columns,
            "masks": reader.masks,
            "decimal": reader.table.decimal_mark,
            "left_out": reader.left_out,
        }
        # From Python only warnings show, and a column that was left out is worth one.
        log.log(logging.WARNING if reader.left_out else logging.INFO, self._account(reader))

    def settings(self, config: Config) -> Config:
        """Returns the sections whose settings follow from the log: a step is an update, and the
        buffer holds every transition."""
        algo, rows = dict(config["algo"]), len(self.training.moves)
        if algo.get("horizon"):
            raise UsageError(
                "A log has no algo.horizon. Use algo=offline, with the step in data.features."
            )
        burst = math.prod(_count(algo.get(key)) for key in ("gradient_steps", "refits", "sweeps"))
        algo |= {key: new for key, new in (("warmup", 0), ("train_every", burst)) if key in algo}
        sections = {"algo": algo}
        if "capacity" in config.get("buffer", {}):
            sections["buffer"] = config["buffer"] | {"capacity": rows}
        elif config["choices"].get("buffer") == "latest":
            raise UsageError("A log needs replay. Use buffer=uniform or buffer=prioritized.")
        return sections

    def conclusion(self, folder: Path, q: QFunction, gamma: float) -> dict[str, Any]:
        """Returns the entries of result.json, and notes which episodes the policy has seen."""
        from valueq.monitor.estimate import estimate  # It imports torch, which is slow.

        write_arrays(folder / EPISODES, {}, {"fingerprints": self.seen})
        figures = estimate(q, self.test, gamma, self.training) if len(self.test.moves) else None
        return {"data": self.summary, "estimate": figures}

    def _account(self, reader: Reader) -> str:
        schema, summary = self.spaces.as_table(), self.summary
        state = [
            f"{name} ({len(schema.classes[name])} classes)" if name in schema.classes else name
            for name in schema.columns
        ]
        roles = [
            name if name == role else f"{name} as the {role}" for role, name in reader.roles.items()
        ]
        masks = [name for name in reader.masks if name not in reader.left_out]
        lines = [
            f"{reader.table.title} has {summary['rows']:,} rows in {summary['episodes']:,} "
            f"episodes, of which {summary['truncated']:,} are truncated.",
            f"  Columns:  {_listed(roles + masks)}",
            f"  Actions:  {_listed(schema.actions)}",
            f"  State:    {_listed(state)}",
        ]
        if left := [f"{name} ({why})" for name, why in reader.left_out.items()]:
            lines.append(f"  Left out: {_listed(left)}. To choose, set data.features=[a,b].")
        if "step" not in reader.roles and "a date" in reader.left_out.values():
            lines.append("  Order:    the file's. For that of a date, set data.step=NAME.")
        return "\n".join(lines)


def _listed(names: list[Any]) -> str:
    more = len(names) - MOST_NAMES_SHOWN
    return ", ".join(map(str, names[:MOST_NAMES_SHOWN])) + (f" and {more:,} more" * (more > 0))


def _count(value: Any) -> int:
    """A value that is no count is refused when its part is built."""
    return int(value) if isinstance(value, int | float) and 1 <= value < math.inf else 1
