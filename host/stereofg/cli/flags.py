"""Respelling the Python keywords in the library's messages as the flags of the command that is running."""

import logging
import re

import click

# `name`, `name=value`, or `load_calibration(name=)`, which is --calibration-name.
_KEYWORD = re.compile(r"`(?:load_(calibration)\()?([a-z_]+)(?:=([\w.:+-]*))?\)?`")


def respelled(message: str, command: click.Command | None) -> str:
    flags = {flag for option in command.params for flag in (*option.opts, *option.secondary_opts)} if command else ()

    def flag_for(match: re.Match[str]) -> str:
        group, name, value = match.groups()
        flag = "-".join(filter(None, ("no" * (value == "False"), group, name))).replace("_", "-")
        if f"--{flag}" not in flags:
            return match[0]
        return f"--{flag}" if value in (None, "", "True", "False") else f"--{flag} {value}"

    return _KEYWORD.sub(flag_for, message)


class FlagFormatter(logging.Formatter):
    def __init__(self, command: click.Command | None) -> None:
        super().__init__()
        self._command = command

    def format(self, record: logging.LogRecord) -> str:
        return respelled(super().format(record), self._command)
