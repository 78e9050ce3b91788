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
        given[key] = text
        for number in (float, int):
            with suppress(ValueError):
                given[key] = number(text)
    return given
