"""Reading YAML into plain data, with limits that keep a small file from taking long."""

import re
from typing import Any

import yaml

from valueq.errors import UsageError

DEEPEST = 32
MOST_REPEATED_VALUES = 10_000
_SafeLoader: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class _Loader(_SafeLoader):
    """Reads as Hydra does: 1e-3 is a number, a date is text, and no key may stand twice."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    problem = f"{key.value} is set a second time"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


_Loader.add_constructor("tag:yaml.org,2002:timestamp", _Loader.construct_yaml_str)
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float",
    re.compile(r"[-+]?([0-9][0-9_]*\.?[0-9_]*|\.[0-9]+)[eE][-+]?[0-9]+$"),
    list("-+0123456789."),
)


def parse(content: bytes, name: object) -> Any:
    """Returns the data in a YAML file's bytes, or raises a UsageError that names the file."""
    try:
        _check_size(content, name)
        return yaml.load(content, _Loader)
    except yaml.MarkedYAMLError as error:
        if "nesting depth" in str(error.problem):  # Looking ahead, the parser met its own limit.
            raise too_deep(name) from None
        place = f", at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        cause = ", ".join(filter(None, (error.context, error.problem)))
        has_odd_spaces = b"\t" in content or "\N{NO-BREAK SPACE}".encode() in content
        cure = " Replace tabs and no-break spaces with plain spaces." if has_odd_spaces else ""
        raise UsageError(f"{name} is not valid YAML{place}: {cause}.{cure}") from None
    except yaml.YAMLError as error:
        cause = str(error).splitlines()[0]
        raise UsageError(f"{name} is not valid YAML: {cause}. Save it as UTF-8 text.") from None


def too_deep(name: object) -> UsageError:
    return UsageError(f"{name} nests more than {DEEPEST} levels deep, which is the limit.")


def _check_size(content: bytes, name: object) -> None:
    """Measures the data from the parser's events, before anything recursive is built from them."""
    anchored: dict[str | None, tuple[int, int]] = {}  # Each anchor's number of values, and depth.
    unclosed: list[tuple[str | None, int, int]] = [(None, 0, 0)]
    repeated = 0
    for event in yaml.parse(content, _Loader):
        anchor, size, depth = getattr(event, "anchor", None), 1, 0
        if isinstance(event, yaml.CollectionStartEvent):
            unclosed.append((anchor, 1, 1))
            anchor, size = None, 0
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, size, depth = unclosed.pop()
        elif isinstance(event, yaml.AliasEvent):
            is_endless = any(anchor == outer for outer, _, _ in unclosed)
            size, depth = (1, DEEPEST + 1) if is_endless else anchored.get(anchor, (1, 0))
            repeated += size
        if len(unclosed) - 1 + depth > DEEPEST:
            raise too_deep(name)
        if repeated > MOST_REPEATED_VALUES:
            raise UsageError(
                f"The aliases in {name} repeat more than {MOST_REPEATED_VALUES:,} values, "
                "which is the limit."
            )
        anchored[anchor] = size, depth
        outer, total, deepest = unclosed[-1]
        unclosed[-1] = outer, total + size, max(deepest, depth + 1)
