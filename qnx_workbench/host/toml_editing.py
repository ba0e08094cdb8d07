"""Sets one table in the text of a TOML file that a person wrote, and leaves every other byte as it is.

tomlkit writes each statement, but does not hold the whole file: when it drops or extends a table, the
comments above the next table go with it.
"""

import io
import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

Keys = tuple[str, ...]
_LINE_END = re.compile(r"\r\n|\r|\n")
_MAY_CLOSE = re.compile(r"""\]|'{3}|"{3}""")


@dataclass(frozen=True)
class _Statement:
    """A header, a key with its value, or a line with neither."""

    text: str
    table: Keys
    """The table that it stands in, or that it opens."""
    path: Keys = ()
    """What it opens or sets, as far as that is one thing."""
    is_header: bool = False


def with_table(text: str, path: Keys, values: dict[str, Any]) -> str:
    """Returns valid TOML `text` with the table at `path` holding just `values`.

    A key that keeps its value keeps its lines. The caller must check the result, since a table inside an
    inline one cannot be set this way.
    """
    newline = found[0] if (found := _LINE_END.search(text)) else "\n"
    statements, depth = list(_split(text)), len(path)
    owned = [each for each in statements if each.path[:depth] == path]
    if not any(each.is_header and each.path == path for each in owned):
        rest = _ended("".join(each.text for each in statements if each.path[:depth] != path), newline)
        gap = newline if rest and rest.splitlines()[-1].strip() else ""
        return rest + gap + _write(values, under=path).replace("\n", newline)

    old = _parse(text)
    for outer in path:
        old = old[outer]
    changed = {key: value for key, value in values.items() if old.get(key) != value}
    unchanged = values.keys() - changed.keys()
    parts, end = [], 0
    for each in statements:
        key = each.path[depth] if each.path[:depth] == path and len(each.path) > depth else None
        if key is None or key in unchanged:
            parts.append(each.text)
        elif key in changed and each.table == path and _is_one_key(each.text):
            parts.append(_write({key: changed.pop(key)}, over=each.text).replace("\n", newline))
        if each.table == path and each.path:
            end = len(parts)
    before, added = "".join(parts[:end]), _write(changed).replace("\n", newline)
    return (_ended(before, newline) if added else before) + added + "".join(parts[end:])


def holds_same(text: str, data: dict[str, Any]) -> bool:
    """Returns whether `text` is valid TOML for exactly `data`."""
    try:
        return _parse(text) == data
    except tomllib.TOMLDecodeError:
        return False


def _split(text: str) -> Iterator[_Statement]:
    table: Keys = ()
    lines: list[str] = []
    for line in io.StringIO(text, newline=""):
        lines.append(line)
        if len(lines) > 1 and not _MAY_CLOSE.search(line):
            continue
        try:
            keys = _keys_of(_parse(statement := "".join(lines)))
        except tomllib.TOMLDecodeError:
            continue  # Its value goes on in the next line.
        lines = []
        if statement.lstrip().startswith("["):
            table = keys
            yield _Statement(statement, table, table, is_header=True)
        else:
            yield _Statement(statement, table, keys and (*table, *keys))


def _keys_of(data: object) -> Keys:
    if not isinstance(data, dict) or len(data) != 1:
        return ()
    ((key, inner),) = data.items()
    return (key, *_keys_of(inner))


def _is_one_key(statement: str) -> bool:
    return "." not in statement.partition("=")[0]


def _parse(text: str) -> dict[str, Any]:
    return tomllib.loads(_LINE_END.sub("\n", text))


def _ended(text: str, newline: str) -> str:
    return text if not text or text.endswith(("\n", "\r")) else text + newline


def _write(values: dict[str, Any], *, under: Keys = (), over: str = "") -> str:
    """Returns a line for each value, below the header `under`, or with the spacing and comment of `over`."""
    import tomlkit  # Only saving needs it, and every start would wait for it.

    document = tomlkit.parse(_LINE_END.sub("\n", over))
    for key, value in values.items():
        holder = tomlkit.array()  # What an array holds is written on one line.
        holder.append(value)
        document[key] = tomlkit.value(holder.item(0).as_string())
    header = f"[{tomlkit.key(list(under)).as_string()}]\n" if under else ""
    return header + document.as_string()
