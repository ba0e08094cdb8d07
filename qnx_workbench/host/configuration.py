"""The user's config.toml. Nothing in a workspace can change what it says."""

import difflib
import re
import tomllib
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from qnx_workbench.model.errors import WorkbenchError

CONFIGURATION_VERSION = 1
_STRING_OR_COMMENT = re.compile(r"""'[^']*'|"(?:[^"\\]|\\.)*"|#.*""")


@dataclass(frozen=True, kw_only=True)
class Configuration:
    version: int = CONFIGURATION_VERSION
    allow: tuple[str, ...] = ()
    ssh_hosts: tuple[str, ...] = ()
    sdp_env: str | None = None
    symbol_dirs: tuple[str, ...] = ()
    approval_timeout_s: float = 45
    quota_mb: int = 2048
    theme: str | None = None
    mouse: bool = True
    keys: Mapping[str, str] = field(default_factory=dict)
    """Binding id to keys."""
    actions: Mapping[str, Mapping[str, list[str]]] = field(default_factory=dict)
    """Target name to action name to argv."""


def _is_text(value: object) -> bool:
    return isinstance(value, str)


def _is_texts(value: object) -> bool:
    return isinstance(value, list) and all(map(_is_text, value))


def _is_table_of(check: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, dict) and all(map(check, value.values()))


def _is_between(low: float, high: float) -> Callable[[Any], bool]:
    return lambda value: type(value) in (int, float) and low <= value <= high


# For each key: its check, and how to write it.
_KEYS: dict[str, tuple[Callable[[Any], bool], str]] = {
    "version": (lambda value: value == CONFIGURATION_VERSION, "version = 1, or upgrade qnx-workbench"),
    "allow": (_is_texts, 'allow = ["local", "vm-*"]'),
    "ssh_hosts": (_is_texts, 'ssh_hosts = ["*.lab.example"]'),
    "sdp_env": (_is_text, 'sdp_env = "~/qnx800/qnxsdp-env.sh"'),
    "symbol_dirs": (_is_texts, 'symbol_dirs = ["~/symbols"]'),
    "approval_timeout_s": (_is_between(0.1, 3600), "approval_timeout_s = 45, at most 3600"),
    "quota_mb": (_is_between(1, 10**7), "quota_mb = 2048"),
    "theme": (_is_text, 'theme = "dark"'),
    "mouse": (lambda value: isinstance(value, bool), "mouse = false"),
    "keys": (_is_table_of(_is_text), 'a [keys] table with lines such as run = "f5"'),
    "actions": (
        _is_table_of(_is_table_of(lambda argv: _is_texts(argv) and bool(argv))),
        'an [actions.TARGET] table with lines such as restart = ["slay", "-f", "sensord"]',
    ),
}


def read_toml(path: Path) -> tuple[dict[str, Any], str]:
    """The file's tables and its text, or a `config_error` that names the line."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        hint = "Make it a readable file, saved as UTF-8."
        raise WorkbenchError("config_error", f"Cannot read {path}: {error}", hint) from error
    try:
        return tomllib.loads(text), text
    except tomllib.TOMLDecodeError as error:
        raise _explain_toml_error(path, text, str(error)) from error


def name_odd_character(text: str) -> str:
    """A sentence on the first character of `text` that is not printable ASCII, or nothing if all are."""
    odd = next((character for character in text if not " " <= character <= "~" and character != "\t"), None)
    if odd is None:
        return ""
    name = f" ({unicodedata.name(odd).lower()})" if unicodedata.name(odd, "") else ""
    return f" It holds U+{ord(odd):04X}{name}, which is not plain ASCII."


def _explain_toml_error(path: Path, text: str, complaint: str) -> WorkbenchError:
    lines = text.rstrip("\n").split("\n")
    found = re.search(r"at line (\d+)", complaint)
    # A string that is never closed is blamed on the end of the text.
    unclosed = (line for line in lines if re.search("['\"]", _STRING_OR_COMMENT.sub("", line)))
    line = lines[min(int(found[1]), len(lines)) - 1] if found else next(unclosed, lines[-1])
    # Any character may stand in a string or a comment, so only one outside them can be at fault.
    odd = name_odd_character(_STRING_OR_COMMENT.sub("", line))
    hint = "Correct the TOML at that line."
    if odd:
        hint = "Retype that line, with plain blanks and straight quotes."
    elif "\\" in line and re.search("Unescaped|hex value|Unicode scalar", complaint):
        hint = "Between double quotes a backslash begins an escape. Use single quotes, or / in a path."
    return WorkbenchError("config_error", f"{path}: {complaint}{odd and f'.{odd}'}", hint)


def line_of(key: str, text: str) -> int:
    """The line of a TOML text on which `key` is first set, or names a table."""
    found = re.search(rf"^[ \t]*(\[+([^\]\n]*\.)?)?[\"']?{re.escape(key)}[\"']?[ \t]*[=.\]]", text, re.M)
    return text.count("\n", 0, found.start()) + 1 if found else 1


def load_configuration(path: Path) -> Configuration:
    if not path.exists():
        return Configuration()
    data, text = read_toml(path)
    for key, value in data.items():
        where = f"{path}, line {line_of(key, text)}"
        if key not in _KEYS:
            close = difflib.get_close_matches(key, _KEYS, n=1)
            hint = f"Did you mean {close[0]}?" if close else f"The keys are {', '.join(_KEYS)}."
            raise WorkbenchError(
                "config_error", f"{where}: unknown key {key}.{name_odd_character(key)}", hint
            )
        check, example = _KEYS[key]
        if not check(value):
            raise WorkbenchError("config_error", f"{where}: {key} cannot be {value!r}.", f"Write {example}.")
    settings: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in data.items()}
    return Configuration(**settings)
