"""Writes C++ names as a programmer does, and shortens long ones."""

import re

_LONGEST_NAME = 80
_INLINE_NAMESPACE = re.compile(r"\bstd::__(?:cxx11|1|2)::")
_STRING = re.compile(r"std::basic_string<char(?:, std::char_traits<char>, std::allocator<char> ?)?>")
_BRACKET = re.compile(r"(operator ?(?:<=>|<<=?|>>=?|<=?|>=?)|->|[<>])")
_DEFAULT_ARGUMENT = re.compile(r", std::(?:allocator|default_delete|char_traits|less|hash|equal_to)<")


def with_usual_spelling(text: str) -> str:
    """Writes the standard library's types as a programmer does. Nothing is lost."""
    return _STRING.sub("std::string", _INLINE_NAMESPACE.sub("std::", text))


def shorten_name(name: str) -> str:
    """Replaces a long C++ name's nested template arguments, and then all of them, by `<…>`."""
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


def without_defaults(name: str) -> str:
    """Writes a type without the allocators and comparisons that its templates take by default."""
    name = with_usual_spelling(name)
    while found := _DEFAULT_ARGUMENT.search(name):
        depth, end = 1, found.end()
        while depth and end < len(name):
            depth, end = depth + {"<": 1, ">": -1}.get(name[end], 0), end + 1
        name = name[: found.start()] + name[end:]
    return name.replace(" >", ">")
