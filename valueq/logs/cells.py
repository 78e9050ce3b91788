"""The columns that were read from a table, each checked as it is taken."""

import numpy as np

from valueq.compiled import Array
from valueq.errors import UsageError
from valueq.logs.features import MOST_CLASSES
from valueq.logs.spellings import MISSING
from valueq.logs.table import Table
from valueq.spaces.schema import Label, as_label, folded, indexed

MOST_ACTIONS = 1000


class Cells:
    """`wanted` has SQL for each column, by the form that it is read in and its name."""

    def __init__(self, table: Table, wanted: dict[tuple[str, str], str]) -> None:
        self.table = table
        narrow = [
            f"TRY_CAST({sql} AS FLOAT)" if form == "state" else sql
            for (form, _), sql in wanted.items()
        ]
        self.arrays = dict(zip(wanted, table.read(narrow), strict=True))
        self._rows = len(next(iter(self.arrays.values())))
        texts = [name for form, name in wanted if form == "labels"]
        self._labelled = table.labelled({name: self.arrays.pop(("labels", name)) for name in texts})

    def __len__(self) -> int:
        return self._rows

    def require(self, is_fine: Array, name: str, cause: str) -> None:
        """Raises UsageError for the first row that is not fine, and says how many are not."""
        if faulty := is_fine.size - np.count_nonzero(is_fine):
            more = f" {faulty - 1:,} more rows are like it." if faulty > 1 else ""
            raise self.table.fault(name, int(is_fine.argmin()), cause + more)

    def numbers(self, name: str) -> Array:
        values = self.arrays["number", name]
        self.require(np.isfinite(values), name, "the cell is {}, and must be a finite number.")
        return values

    def flags(self, name: str) -> Array:
        values = self.arrays["flags", name]
        self.require((values == 0) | (values == 1), name, "{} is not 0, 1, true or false.")
        return values == 1

    def column(self, name: str, known: list[str] | None = None) -> Array:
        """Returns one column of the state, with classes as indexes into any `known` labels."""
        if name in self._labelled and ("state", name) not in self.arrays:
            indexes, labels = self._labelled[name]
            return (self._among(name, labels, known)[indexes] if known else indexes).astype("f4")
        values = self.arrays.pop(("state", name))
        cure = "Mend it, or name the column in data.ignore or data.classes."
        self.require(np.isfinite(values), name, f"the cell is {{}}, among numbers. {cure}")
        return values

    def classes(self, name: str) -> list[str]:
        labels = self._labelled[name].labels
        if len(labels) > 10 * MOST_CLASSES:
            raise UsageError(
                f"The column {name} has {len(labels):,} classes, and the limit is "
                f"{10 * MOST_CLASSES:,}. Leave it out with data.ignore."
            )
        return labels

    def actions(
        self, name: str, known: list[Label] | None = None, may_be_empty: Array | bool = False
    ) -> tuple[list[Label], Array]:
        """Returns the actions in order, or the `known` ones, and each row's index into them."""
        indexes, texts = self._labelled[name]
        # NA is an action only among other words.
        is_numeric = np.isfinite(self.table.as_numbers(texts))
        is_missing = np.array([folded(text) in MISSING or not text for text in texts])
        is_missing &= (is_numeric | is_missing).all() | np.equal(texts, "")
        self.require(~is_missing[indexes] | may_be_empty, name, "the action is missing.")
        if is_missing.any():
            texts = [
                str(known[0]) if known and each else text
                for text, each in zip(texts, is_missing, strict=True)
            ]
        if len(texts) > MOST_ACTIONS and not known:
            raise UsageError(
                f"The column {name} has {len(texts):,} different actions, and the limit is "
                f"{MOST_ACTIONS:,}. Round a continuous action to a few levels first."
            )
        spelled: list[Label] = [*texts]
        if np.isfinite(numbers := self.table.as_numbers(texts)).all():
            spelled = [*map(as_label, numbers.tolist())]
        actions = known or sorted(set(spelled), key=lambda a: folded(a) if spelled == texts else a)
        return actions, self._among(name, spelled, actions)[indexes]

    def _among(self, name: str, labels: list, known: list) -> Array:
        """Returns each label's index among the known ones."""
        places = indexed(known)
        found = np.array([places.get(folded(label), -1) for label in labels])
        seen = ", ".join(map(str, known[:10])).replace("{}", "{ }") + ", ..." * (len(known) > 10)
        cause = f"{{}} was not seen in training, which had {seen}."
        self.require((found >= 0)[self._labelled[name].indexes], name, cause)
        return found
