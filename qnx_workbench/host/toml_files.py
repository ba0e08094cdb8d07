"""Reads a TOML file that a person wrote, and explains what is wrong with it."""

import re
import tomllib
import unicodedata
from pathlib import Path
from typing import Any

from qnx_workbench.model.errors import WorkbenchError

_STRING_OR_COMMENT = re.compile(r"""'[^']*'|"(?:[^"\\]|\\.)*"|#.*""")


def read_toml(path: Path) -> tuple[dict[str, Any], str]:
    """Returns the file's tables and its text, or raises a `config_error` that names the line."""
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
    """Returns a sentence on the first character of `text` that is not printable ASCII, if there is one."""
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
    """Returns the line of a TOML text on which `key` is first set, or names a table."""
    found = re.search(rf"^[ \t]*(\[+([^\]\n]*\.)?)?[\"']?{re.escape(key)}[\"']?[ \t]*[=.\]]", text, re.M)
    return text.count("\n", 0, found.start()) + 1 if found else 1
