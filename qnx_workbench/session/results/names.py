"""Shorter C++ names."""

import re

_LONGEST_NAME = 80
_INLINE_NAMESPACE = re.compile(r"\bstd::__(?:cxx11|1|2)::")
_STRING = re.compile(r"std::basic_string<char(?:, std::char_traits<char>, std::allocator<char> ?)?>")
_BRACKET = re.compile(r"(operator ?(?:<=>|<<=?|>>=?|<=?|>=?)|->|[<>])")


def with_usual_spelling(text: str) -> str:
    """The standard library's types as a programmer writes them. Nothing is lost."""
    return _STRING.sub("std::string", _INLINE_NAMESPACE.sub("std::", text))


def shorten_name(name: str) -> str:
    """A long name loses its nested template arguments, and then all of them, to `<…>`."""
    name = with_usual_spelling(name)
    for depth in (1, 0):
        if len(name) > _LONGEST_NAME:
            name = _to_depth(name, depth)
    return name


def _to_depth(name: str, deepest: int) -> str:
    kept, depth = [], 0
    for piece in _BRACKET.split(name):
        if piece == ">" and depth:
            depth -= 1
        if depth <= deepest:
            kept.append("<…" if piece == "<" and depth == deepest else piece)
        if piece == "<":
            depth += 1
    return "".join(kept)
