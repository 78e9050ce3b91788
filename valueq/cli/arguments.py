"""Reading a command's arguments."""

import argparse
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from valueq.errors import UsageError, suggestion


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str) -> None:
        super().__init__(prog=f"valueq {command}", add_help=False, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See: {self.prog} --help")


def settings_parser(command: str, *paths: str, jobs: bool = False) -> Parser:
    """Returns a parser for the named paths, then `key=value` settings, and with `jobs`, -j, -cd."""
    parser = Parser(command)
    for name in paths:
        parser.add_argument(name, type=Path)
    parser.add_argument("settings", nargs="*")
    if jobs:
        parser.add_argument("-j", "--jobs", type=int)
        parser.add_argument("-cd", "--config-dir", action="append", default=[])
    return parser


def settings(lines: list[str], *known: str) -> dict[str, Any]:
    """Reads `key=value` arguments. A value that reads as a number, such as 1e5, becomes one."""
    given: dict[str, Any] = {}
    for line in lines:
        key, equals, text = line.partition("=")
        if key not in known or not equals:
            listed = ", ".join(f"{name}=" for name in known)
            raise UsageError(
                f"Cannot use {line}. This command takes {listed}.{suggestion(key, known)}"
            )
        given[key] = text if key in ("out", "video", "against", "env") else as_number(text)
    return given


def as_number(text: str) -> Any:
    """Returns the number that the text spells, or else the text."""
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return text


def path(given: dict[str, Any], key: str) -> Path:
    """Takes a path that the command needs out of its settings."""
    if not given.get(key):
        raise UsageError(f"Name the file to write, with {key}=FILE.")
    return Path(given.pop(key)).expanduser()


def data_section(lines: list[str], is_needed: bool = False) -> tuple[dict[str, Any], list[str]]:
    """Returns what data= and the data. keys say, and the other lines."""
    data: dict[str, Any] = {}
    others = []
    for line in lines:
        key, _, text = line.partition("=")
        if key != "data" and not key.startswith("data."):
            others.append(line)
        elif key in ("data.features", "data.ignore", "data.classes"):
            data[key[5:]] = [name.strip(" '\"") for name in text.strip("[]").split(",") if name]
        else:
            data[key[5:] or "file"] = None if text == "null" else text
    if (data or is_needed) and not data.get("file"):
        raise UsageError("Name the table, with data=FILE.")
    return data, others
