"""The two ways in which valueq stops on purpose."""

import difflib
from collections.abc import Iterable


class UsageError(ValueError):
    """A mistake in what was asked for, found before any training. Exit status 2."""


class RunError(RuntimeError):
    """A failure during a run, with a cause that valueq can name. Exit status 1."""


def suggestion(word: str, known: Iterable[str], likeness: float = 0.6) -> str:
    """Returns " Did you mean ...?" with the nearest known word, or "" if none is near."""
    by_lowercase = {name.lower(): name for name in known if name != word}
    nearest = difflib.get_close_matches(word.lower(), by_lowercase, n=1, cutoff=likeness)
    return f" Did you mean {by_lowercase[nearest[0]]}?" if nearest else ""


def missing_extra(needed_by: str, extra: str) -> UsageError:
    return UsageError(
        f"{needed_by} needs the {extra} extra. In a clone of valueq, run: pip install '.[{extra}]'"
    )
