"""Reads which headers and names native/neutrino provides, from its headers. It blocks."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from qnx_workbench.builds.project.files import read_start, without_comments
from qnx_workbench.host.locations import shipped

QNX_LIBRARIES = ("socket", "regex", "secpol", "mq", "catalog", "fsnotify", "c++fs")
"""Libraries that only a QNX project names, and whose functions are in libc or in the archive."""
IMPLIED_LIBRARIES = (*QNX_LIBRARIES, "socketS", "regexS", "slog2", "slog2S", "iconv", "intl")
MAX_NESTED_MACROS = 3

_DIRECTIVE = re.compile(r"^[ \t]*#.*", re.MULTILINE)
_MACRO = re.compile(r"^[ \t]*#[ \t]*define[ \t]+(\w+)", re.MULTILINE)
_INCLUDE = re.compile(r"^[ \t]*#[ \t]*include(_next)?[ \t]*<(.+?)>", re.MULTILINE)
_WITH_PARAMETERS = re.compile(r"^#[ \t]*define[ \t]+(\w+)\((.*?)\)(.*)", re.MULTILINE)
_PARENTHESES = r"\((?:[^()]|\([^()]*\))*\)"
_MACRO_CALL = re.compile(rf"^[ \t]*([A-Z_]+)\(((?:[^()]|{_PARENTHESES})*)\)", re.MULTILINE)
_ARGUMENT = re.compile(rf"(?:[^(),]|{_PARENTHESES})+")
_ENUMERATION = re.compile(r"\benum\b[^{};]*\{([^{}]*)\}")
_KEYWORDS = ("struct", "union", "enum", "__attribute__", "__asm__", "__typeof__")
_TAG = re.compile(r"\b(?:struct|union|enum)\s+(\w+)\s*\{")
_DECLARATOR = re.compile(r"\b([A-Za-z_]\w*)\s*(?=[;,\[@])")


@dataclass(frozen=True)
class Provided:
    """What a program can get from the library's headers."""

    headers: frozenset[str]
    """The headers that Linux lacks."""
    names: dict[str, str]
    """A header for each name that they declare. Some are the C library's names, given another meaning."""
    system_headers: frozenset[str]
    """The C library's headers that they include."""


def include_folders() -> tuple[Path, Path]:
    return shipped("native") / "neutrino/include", shipped("native") / "slog2"


@cache
def read_provided() -> Provided:
    folder = include_folders()[0]
    paths = sorted(folder.rglob("*.h"))
    texts = {str(path.relative_to(folder)): _read_joined(path) for path in paths}
    included = {found for text in texts.values() for found in _INCLUDE.findall(text)}
    wrapped = {header for is_next, header in included if is_next}
    macros = _read_macros(texts.values())
    expanded = {header: _expanded(text, macros) for header, text in texts.items()}
    return Provided(
        headers=frozenset(texts.keys() - wrapped),
        names={name: header for header, text in expanded.items() for name in declared_names(text)},
        system_headers=frozenset(wrapped | {header for _, header in included if header not in texts}),
    )


def _read_joined(header: Path) -> str:
    return without_comments(read_start(header)).replace("\\\n", " ")


def _read_macros(texts: Iterable[str]) -> dict[str, tuple[list[str], str]]:
    """Returns the parameters and the body of each macro that has parameters."""
    found = (macro for text in texts for macro in _WITH_PARAMETERS.findall(text))
    return {name: (re.findall(r"\w+", parameters), body) for name, parameters, body in found}


def _expanded(text: str, macros: dict[str, tuple[list[str], str]]) -> str:
    """Expands the macros that begin a line, as those do that declare a function or a family of them."""

    def expand(call: re.Match[str]) -> str:
        parameters, body = macros.get(call[1], ([], call[0]))
        values = dict(zip(parameters, map(str.strip, _ARGUMENT.findall(call[2])), strict=False))
        body = re.sub(r"\w+", lambda word: values.get(word[0], word[0]), body)
        return re.sub(r"\s*##\s*", "", body).replace(";", ";\n")

    for _ in range(MAX_NESTED_MACROS):
        text = _MACRO_CALL.sub(expand, text)
    return text


def declared_names(text: str) -> Iterator[str]:
    """Yields a header's macros, constants, types, variables and functions, but no member or parameter."""
    yield from _MACRO.findall(text)
    text = re.sub(r'extern\s*"[^"]*"\s*\{|"(?:\\.|[^"\\])*"', "", _DIRECTIVE.sub("", text))
    yield from _TAG.findall(text)
    for body in _ENUMERATION.findall(text):
        yield from re.findall(r"(?:^|,)\s*([A-Za-z_]\w*)", body)
    text, count = re.sub(r"\(\s*\*\s*(\w+)\s*\)", r" \1", text), 1
    while count:
        text, count = re.subn(r"\([^()]*\)|\{[^{}]*\}", "@", text)
    yield from (name for name in _DECLARATOR.findall(text) if name not in _KEYWORDS)
