"""Hydra's `key=value` overrides, as people type them."""

import itertools
import re
from collections.abc import Iterable

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException

from valueq.errors import UsageError
from valueq.yaml_files import DEEPEST, too_deep

MOST_JOBS = 100_000
# These take one path, in which a comma, a bracket or a space is only text.
_PATH_KEYS = ("hydra.run.dir", "hydra.sweep.dir", "hydra.sweep.subdir")
# These take a name, which stays text even if it looks like a number.
_NAME_KEYS = (
    *(
        "algo",
        "env",
        "tuned",
        "data",
        "data.file",
        "init",
        "data.action",
        "data.reward",
        "data.episode",
    ),
    *("data.step", "data.terminated", "data.truncated", "data.propensity"),
)


def quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def tidy(override: str) -> str:
    """Quotes the paths and names that Hydra's grammar would misread."""
    key, equals, value = override.strip().partition("=")
    if not equals or value[:1] in ("'", '"'):
        return override
    if key in _PATH_KEYS:
        return f"{key}={quoted(value)}"
    if key in _NAME_KEYS and not re.match(r"(choice|glob)\(", value):
        names = (name.strip() for name in value.split(","))
        return f"{key}={','.join(name if _is_plain(name) else quoted(name) for name in names)}"
    return override


def _is_plain(name: str) -> bool:
    special = name.lower() in ("true", "false", "null", "inf", "nan")
    return not special and re.fullmatch(r"[A-Za-z][A-Za-z0-9_/:.-]*", name) is not None


def parse(overrides: Iterable[str], loader: object = None) -> list[Override]:
    parser = OverridesParser.create(loader)  # type: ignore[arg-type]
    parsed = []
    for override in overrides:
        if _depth(override) > DEEPEST:
            raise too_deep(f"{override[:40]}...")
        try:
            parsed += parser.parse_overrides([override])
        except HydraException, ValueError:
            raise UsageError(
                f"Cannot read {override}. Write key=value, as in algo.lr=1e-3 or "
                "net.hidden=[64,64]. Text with special characters needs quotes: \"key='a (b)'\"."
            ) from None
    return parsed


def _depth(override: str) -> int:
    """Returns how deep an override nests, by the dots in its key and the brackets in its value."""
    steps = ((each in "[{(") - (each in "]})") for each in override)
    return override.partition("=")[0].count(".") + max(itertools.accumulate(steps, initial=0))


def combinations(parsed: list[Override]) -> list[tuple[list[str], list[str]]]:
    """Returns, for each job of a sweep, all its overrides and those among them that vary."""
    columns = [alternatives(override) for override in parsed]
    rows = list(itertools.islice(itertools.product(*columns), MOST_JOBS + 1))
    if not 0 < len(rows) <= MOST_JOBS:
        raise UsageError(f"A sweep must have from 1 to {MOST_JOBS:,} jobs.")
    varies = [override.is_sweep_override() for override in parsed]
    return [(list(row), list(itertools.compress(row, varies))) for row in rows]


def alternatives(override: Override) -> list[str]:
    """Returns one plain override for each value of a sweep."""
    line = str(override.input_line)
    if not override.is_sweep_override():
        return [line]
    if not override.is_discrete_sweep():
        raise UsageError(f"{line} has no list of values. Give some, as in 1,2,3 or range(5).")
    values = itertools.islice(override.sweep_string_iterator(), MOST_JOBS + 1)
    return [f"{line.partition('=')[0]}={value}" for value in values]
