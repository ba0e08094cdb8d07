"""Finds where a project's code mentions a word, and under which #if conditions. It blocks."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from qnx_workbench.builds.project.files import CODE_SUFFIXES, SOURCE_SUFFIXES, read_start, without_comments
from qnx_workbench.builds.project.inputs import Inputs
from qnx_workbench.host.digests import Stamp, once_per_version

_CONDITION = re.compile(r"[ \t]*#[ \t]*(if|el|endif)")
_INCLUDE = re.compile(r'[ \t]*#[ \t]*include\s*["<](.+?)[">]')
_MACRO = re.compile(r"[ \t]*#[ \t]*(?:define|undef)[ \t]+(\w+)")
_WORD = re.compile(r"[A-Za-z_]\w*")
_NOT_MACROS = {"if", "ifdef", "ifndef", "elif", "else", "defined"}


class Mention(NamedTuple):
    path: str
    guards: tuple[str, ...]
    """The conditional directives that lead to the line."""
    line: str


def guards_by_line(text: str) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Yields each line without its comments, with the conditional directives that lead to it."""
    guards: tuple[str, ...] = ()
    for line in without_comments(text).split("\n"):
        if found := _CONDITION.match(line):
            outer, directive = guards[:-1], " ".join(line.split())
            branch = " ".join((*guards[-1:], directive))
            guards = {"if": (*guards, directive), "el": (*outer, branch), "endif": outer}[found[1]]
        yield line, guards


def find_uses(inputs: Inputs, word: str) -> set[Mention]:
    """Returns the places that use `word`, and the #includes that lead to those.

    The rest of a line is left out, so that the result outlasts most edits.
    """
    uses = {use._replace(line="") for use in _find(inputs, [word]) if not _CONDITION.match(use.line)}
    followed: set[str] = set()
    while (
        headers := {os.path.basename(u.path) for u in uses if not u.path.endswith(SOURCE_SUFFIXES)} - followed
    ):
        followed |= headers
        uses |= {use for use in _find(inputs, headers) if _INCLUDE.match(use.line)}
    return uses


def find_definitions(inputs: Inputs, word: str, guards: Iterable[str]) -> set[Mention]:
    """Returns what may provide `word` in the project itself, and the macros that decide `guards`."""
    macros = {word, *_WORD.findall(" ".join(guards))} - _NOT_MACROS
    declares = re.compile(rf"(?:[\w}}][^=(#]*\b)?{re.escape(word)}\b|\s+{re.escape(word)}\s*(=[^=]|,|$)")
    found = {Mention(path, (), "") for path in inputs.stamps if path.endswith(f"/{word}")}
    for mention in _find(inputs, macros):
        macro = _MACRO.match(mention.line)
        if macro[1] in macros if macro else declares.match(mention.line):
            found.add(mention)
    return found


def _find(inputs: Inputs, words: Iterable[str]) -> Iterator[Mention]:
    read = _reader(frozenset(words))
    for path, stamp in inputs.stamps.items():
        if path.endswith(CODE_SUFFIXES):
            yield from read(path, stamp)


@lru_cache(maxsize=16)
def _reader(words: frozenset[str]) -> Callable[[str, Stamp], list[Mention]]:
    pattern = re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, words))})(?!\w)")

    def read(path: str) -> list[Mention]:
        text = read_start(Path(path))
        lines = guards_by_line(text) if pattern.search(text) else ()
        return [Mention(path, guards, line) for line, guards in lines if pattern.search(line)]

    return once_per_version(read)
