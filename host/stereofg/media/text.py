"""Reading the small text files that users bring: calibrations and settings."""

import configparser
import json
import re
import textwrap
import unicodedata
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import yaml

from stereofg.errors import InputError

_MOST_CHARACTERS = 1 << 20
_SYNTAX_ERRORS = (ElementTree.ParseError, ValueError, configparser.Error, yaml.YAMLError, RecursionError)


def read_text(path: Path, kind: str) -> str:
    """The text of a UTF-8 file. Other bytes can only be in comments and names, so they are replaced."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(_MOST_CHARACTERS + 1)
    except OSError as error:
        raise InputError(f"cannot read the {kind} file {path}: {error.strerror}") from error
    if "\0" in text or len(text) > _MOST_CHARACTERS:
        raise InputError(f"{path} is not a {kind} file: it must be UTF-8 text of at most 1 MB")
    return text


def read_values(path: Path, kind: str) -> dict[str, Any]:
    """The named values of an XML, JSON, INI, oST, `name = value` or YAML file. Only JSON's numbers are not text."""
    text = unicodedata.normalize("NFKC", read_text(path, kind))  # text pasted from a web page has no-break spaces
    if not text.strip():
        raise InputError(f"the {kind} file {path} is empty")
    try:
        values = _parse([line.rstrip().expandtabs(4) for line in text.splitlines()])
    except _SYNTAX_ERRORS as error:
        cause = " ".join(str(error).split())[:200]
        if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
            cause = f"line {error.problem_mark.line + 1} is not YAML ({error.problem}); check its indentation"
        raise InputError(f"the {kind} file {path} cannot be parsed: {cause}") from error
    if not isinstance(values, dict):
        raise InputError(f"{path} is not a {kind} file: it holds no named values")
    return values


def _parse(lines: list[str]) -> Any:
    """The first line that is not a comment tells the syntax."""
    content = [line.strip() for line in lines if line.strip() and not line.lstrip().startswith(("#", ";"))]
    if not content:
        return {}
    if content[0].startswith("<"):
        return _xml_values(ElementTree.fromstring("\n".join(lines).strip()))
    if content[0].startswith("{"):
        return json.loads("\n".join(lines))
    if content[0].startswith("[") and not re.search("[=:]", "".join(content)):
        return _ost_values(content)
    if content[0].startswith("["):
        return _ini_values(lines)
    # KITTI's `name: numbers` lines are not always YAML: they may be indented at will.
    if re.match(r"[\w -]+=", content[0]) or all(re.match(r"[\w-]+\s*:\s*[^\s\[{]", line) for line in content):
        return _named_lines(lines)
    # OpenCV's first line is not YAML. The base loader passes over its tags, and does not take 1e-05 for a word.
    body = "\n".join("" if line.lstrip().startswith("%YAML") else line for line in lines)
    return next(yaml.load_all(textwrap.dedent(body), yaml.BaseLoader), None)


def _xml_values(element: ElementTree.Element) -> Any:
    return {child.tag: _xml_values(child) for child in element} if len(element) else element.text or ""


def _ini_values(lines: list[str]) -> dict[str, Any]:
    parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=("#",))
    parser.read_file((line.strip() for line in lines), "the file")
    return {name: dict(parser[name]) for name in parser.sections()}


def _ost_values(lines: list[str]) -> dict[str, dict[str, str]]:
    """ROS's ost.txt: a name has a line to itself, with its numbers below. Each camera follows its own [image]."""
    sections: dict[str, dict[str, str]] = {}
    section: dict[str, str] = {}
    name = ""
    for line in lines:
        if heading := re.fullmatch(r"\[\s*(.*?)\s*\]", line):
            section = sections.pop("image", {})
            sections["image" if heading[1].lower() == "image" else f"{heading[1]} ({len(sections) + 1})"] = section
        elif line[0].isalpha():
            section[name := line] = ""
        else:
            section[name] = f"{section.get(name, '')} {line}"
    return sections


def _named_lines(lines: list[str]) -> dict[str, str]:
    values: dict[str, str] = {}
    for number, line in enumerate(lines, 1):
        if not (entry := line.partition("#")[0].strip()) or entry.startswith(";"):
            continue
        name, *rest = (part.strip() for part in re.split("[=:]", entry, maxsplit=1))
        if not rest:
            raise ValueError(f"line {number} is not `name = value`")
        if values.setdefault(name, rest[0]) != rest[0]:
            raise ValueError(f"line {number} gives {name} a second value")
    return values
