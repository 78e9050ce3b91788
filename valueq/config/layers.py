"""The files that a config is merged from, and which of them has the last word on a setting."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from valueq.config import catalog
from valueq.config.files import BUILT_IN
from valueq.errors import UsageError

# A setting's place in the config, such as ("algo", "lr").
Key = tuple[Any, ...]


@dataclass(frozen=True)
class Layer:
    """One file, named as in `algo/ddqn`. `parent` is the file whose defaults list names it."""

    name: str
    parent: str | None
    is_users: bool
    values: dict[Key, Any]

    @property
    def group(self) -> str:
        """The file's config group, or "" for one at the top of a folder, such as train.yaml."""
        return self.name.partition("/")[0] if "/" in self.name else ""

    def keys_in(self, section: str) -> set[str]:
        return {key[1] for key in self.values if len(key) > 1 and key[0] == section}


def dotted(key: Key) -> str:
    return ".".join(map(str, key))


def leaves(data: Mapping[Any, Any], prefix: Key = ()) -> Iterator[tuple[Key, Any]]:
    """Yields every value that is not a mapping, with its key."""
    for name, value in data.items():
        if isinstance(value, Mapping):
            yield from leaves(value, (*prefix, name))
        else:
            yield (*prefix, name), value


def flatten(config: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a run's settings, named as on the command line, with any lists as text."""
    return {
        dotted(key).removeprefix("choices."): str(value) if isinstance(value, list) else value
        for key, value in leaves(config)
    }


def users_values_to_restore(layers: Sequence[Layer]) -> dict[Key, Any]:
    """Returns the users' values that a later, built-in file replaces although it should not.

    Built-in presets and environment files give way to any file of the user's. All built-in files
    give way to the user's train.yaml, except where that is a copy which has left a value as it was.
    """
    is_copy = all(layer.is_users or layer.group for layer in layers)
    original = dict(leaves(catalog.content(catalog.PRIMARY))) if is_copy else {}
    setters: dict[Key, Layer] = {}
    restored = {}
    for layer in layers:
        for key, value in layer.values.items():
            setter = setters.get(key)
            gives_way = not layer.is_users and layer.group in ("env", "tuned")
            if setter and (gives_way or not (layer.is_users or setter.group)):
                restored[key] = setter.values[key]
                continue
            restored.pop(key, None)
            setters.pop(key, None)
            if layer.is_users and (layer.group or (key, value) not in original.items()):
                setters[key] = layer
    return restored


def ancestors(layers: Sequence[Layer], algo: str) -> Iterator[str]:
    """Yields the algorithms that a user's algorithm extends, up to the first built-in one."""
    layer = next((each for each in layers if each.name == f"algo/{algo}"), None)
    while layer and layer.is_users:
        extended = [each for each in layers if each.parent == layer.name and each.group == "algo"]
        if layer := extended[-1] if extended else None:
            yield layer.name.removeprefix("algo/").removesuffix(BUILT_IN)


def unchosen_keys(layers: Sequence[Layer], algo: str, group: str, typed: set[str]) -> set[str]:
    """Returns the settings of a group's other options, which the chosen one must not be given.

    A preset holds numbers for several options, such as target.period and target.tau. Those that
    were typed stay, and so do those that a user wrote for a `_target_` of their own.
    """
    by_option = catalog.keys_by_option(group)
    own = {key for layer in layers if layer.group == group for key in layer.keys_in(group)}
    users = [layer for layer in layers if layer.is_users]
    written = {key for layer in users if layer.group != group for key in layer.keys_in(group)}
    if "_target_" in written or f"{group}._target_" in typed:
        own |= written
    others = set.union(*by_option.values()) - own - {"_target_"}
    others = {key for key in others if f"{group}.{key}" not in typed}
    # Unless the command line swaps a part, what the chosen algorithm sets must count.
    for layer in () if typed & {*catalog.PART_GROUPS} else users:
        keys = layer.keys_in(group)
        if layer.name == f"algo/{algo}" and keys and keys <= others:
            key = min(keys)
            option = next(name for name in by_option if key in by_option[name])
            raise UsageError(
                f"{layer.name} sets {group}.{key}, a setting of {group}={option}, which is not "
                f"chosen. Add this to its defaults: - override /{group}: {option}"
            )
    return others
