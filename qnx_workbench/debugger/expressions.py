"""Evaluates C expressions in gdb. An expression can only read: calls and assignments are refused."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from qnx_workbench.debugger.cpp_names import without_defaults
from qnx_workbench.debugger.mi import Mi, console, quote
from qnx_workbench.model.crashes import Evaluation

MAX_EXPRESSION_CHARACTERS = 500
MAX_VALUE_CHARACTERS = 2000
MAX_MEMBERS = 100
MAX_DEPTH_IN_CONTAINERS = 3

_REGISTER = (
    r"pc|sp|fp|lr|cpsr|eflags|[re](?:[abcd]x|[sd]i|[sb]p|ip)|[rxwdsv]\d{1,2}|r\d{1,2}d|xmm\d{1,2}|_siginfo"
)
_REFUSALS = (
    (r"""[^\x20-\x7e]|["`;{}#\\]""", "Only names, numbers and C operators are allowed."),
    # gdb's own functions, such as $_shell, all begin with a dollar.
    (rf"\$(?!(?:{_REGISTER})\b)", "Of gdb's $ names, only registers and $_siginfo are allowed."),
    (
        r"\b(?!(?:sizeof|_Alignof|alignof)\b)[A-Za-z_]\w*'?\s*\((?!\s*\*+\s*\))",
        "A function cannot be called.",
    ),
    (r"(?<![-+*/%&|^=!<>])=(?!=)", "A value cannot be changed: did you mean ==?"),
    (r"\+\+|--|<<=|>>=|[-+*/%&|^]=", "A value cannot be changed."),
)
# The toolchain's scripts answer these for the standard types. For any other, gdb refuses the call.
_ACCESSOR = re.compile(r"(?<=[.>])(size|empty|front|back|get|use_count)\(\)")
_CALL_BY_POINTER = re.compile(r"[)\]]\s*\(")
_NAME = r"[\w.:]+"
_COMPARISON = rf"\s*{_NAME}\s*([=!<>]=|[<>])\s*-?\d[\w.]*\s*"
_WITHOUT_OPERATORS = re.compile(rf"\s*{_NAME}\s*|{_COMPARISON}((&&|\|\|){_COMPARISON})*")
_CHARACTER = re.compile(r"'(?:[ !#-&(-\[\]-~]|\\[0nrt])'")
# A gdb without Python has no printers. This is libstdc++'s string without one.
_TEXT = r'"(?:[^"\\]|\\.)*"'
_STD_STRING = re.compile(
    rf"\{{_M_dataplus = \{{<std::allocator<char>>[^_]*(?:__\w+[^_]*)?_M_p = 0x\w+ ({_TEXT})\}}, "
    rf"_M_string_length = \d+, \{{(?:{_TEXT}|[^{{}}\"])*\}}\}}"
)
# gdb puts these between a C++ object and its members.
_ACCESS_LEVELS = ("public", "protected", "private")


def refusal(expression: str) -> str | None:
    """Returns why `expression` may not be sent to gdb, or None. gdb also calls and writes nothing."""
    if not expression.strip() or len(expression) > MAX_EXPRESSION_CHARACTERS:
        return f"An expression has 1 to {MAX_EXPRESSION_CHARACTERS} characters."
    # Quotes are paired from the left, as gdb does: the middle of 'a'='b' is no character.
    bare = re.sub("'[^']*'", lambda found: "0" if _CHARACTER.fullmatch(found[0]) else found[0], expression)
    bare = _ACCESSOR.sub(r"\1", bare.replace("(anonymous namespace)", ""))
    return next((reason for pattern, reason in _REFUSALS if re.search(pattern, bare)), None)


def refusal_without_guard(expression: str, *, is_cpp: bool) -> str | None:
    """Returns why a gdb that is able to call into a live process may not have `expression`, or None."""
    may_call = _CALL_BY_POINTER.search(expression) or _ACCESSOR.search(expression)
    if may_call or (is_cpp and not _WITHOUT_OPERATORS.fullmatch(expression)):
        return (
            "This could call a function or an operator, which a gdb before version 9 cannot forbid. "
            "Give a name with its members, or compare one with a number."
        )
    return refusal(expression)


def shorten(value: str | None, limit: int = MAX_VALUE_CHARACTERS) -> str | None:
    """Cuts a value to `limit` characters, after writing its strings and types as a programmer does."""
    if value and "std::" in value:
        pieces = re.split(f"({_TEXT})", _STD_STRING.sub(r"\1", value[: 20 * limit]))
        value = "".join(piece if index % 2 else without_defaults(piece) for index, piece in enumerate(pieces))
    return value if value is None or len(value) <= limit else value[: limit - 1] + "…"


def evaluating(expression: str, frame_options: str = "") -> str:
    """Returns the command that reads an allowed expression. A leading minus would be taken for an option."""
    return f"-data-evaluate-expression {frame_options} {quote(f' {expression}')}"


async def evaluate(gdb: Mi, frame_options: str, expression: str, *, members: bool = False) -> Evaluation:
    """Evaluates `expression` in the frame that `frame_options`, gdb's `--thread T --frame F`, selects."""
    if reason := refusal(expression):
        return Evaluation(expression=expression, error=reason)
    # A leading minus would be taken for an option.
    argument = quote(f" {expression}" if expression.startswith("-") else expression)
    commands = (f"-data-evaluate-expression {frame_options}", f"-var-create {frame_options} - *")
    value, variable = await gdb.ask_all([f"{command} {argument}" for command in commands])
    if value.error:
        return Evaluation(expression=expression, error=value.error)
    expand = members and _has_members(variable.fields)
    return Evaluation(
        expression=expression,
        value=shorten(value.fields.get("value")),
        type=type_of(variable.fields),
        members=tuple(await _members(gdb, variable.fields["name"]))[:MAX_MEMBERS] if expand else None,
    )


def type_of(variable: dict[str, Any]) -> str | None:
    return without_defaults(variable["type"]) if "type" in variable else None


async def read_values(gdb: Mi, expressions: Sequence[str], frame_options: str = "") -> dict[str, str]:
    """Returns each value as it is laid out, without printers. It is empty where there is none."""
    allowed = [expression for expression in expressions if not refusal(expression)]
    commands = [evaluating(text, frame_options) for text in allowed]
    off, on = (console(f"{verb} pretty-printer") for verb in ("disable", "enable"))
    values = (str(reply.fields.get("value", "")) for reply in (await gdb.ask_all([off, *commands, on]))[1:-1])
    return dict.fromkeys(expressions, "") | dict(zip(allowed, values, strict=True))


def parse_integer(value: str) -> int | None:
    """Returns the integer that gdb printed, if any. gdb follows a char's number with the character."""
    found = re.fullmatch(r"(-?\d+)( '.*')?", value)
    return int(found[1]) if found else None


def _has_members(variable: dict[str, Any]) -> bool:
    """Whether it has parts. gdb counts those of a value that has a printer only when they are listed."""
    is_container = variable.get("dynamic") == "1" and variable.get("value") == "{...}"
    return is_container or (int(variable.get("numchild", 0)) > 0 and variable.get("value") != "0x0")


async def _members(gdb: Mi, variable: str, depth: int = 0) -> list[Evaluation]:
    """Lists a value's parts. One in a container has no expression, so its own parts are listed at once."""
    reply = await gdb.ask(f"-var-list-children --all-values {quote(variable)} 0 {MAX_MEMBERS >> 2 * depth}")
    children: list[dict[str, Any]] = reply.fields.get("children", [])
    paths = await gdb.ask_all([f"-var-info-path-expression {quote(child['name'])}" for child in children])
    members = []
    for child, path in zip(children, paths, strict=True):
        name = child["exp"]
        if name.startswith("<anonymous") or (name in _ACCESS_LEVELS and "type" not in child):
            members += await _members(gdb, child["name"], depth)
            continue
        expression, value, parts = path.fields.get("path_expr"), shorten(child.get("value")), None
        if not expression and _has_members(child) and depth < MAX_DEPTH_IN_CONTAINERS:
            parts = tuple(await _members(gdb, child["name"], depth + 1))
            value = _outline(parts) if value == "{...}" else value
        members.append(
            Evaluation(
                expression=expression or name,
                name=name,
                type=type_of(child),
                value=value,
                expandable=_has_members(child) if expression else bool(parts),
                members=parts or None,
            )
        )
    if reply.fields.get("displayhint") != "map":
        return members
    pairs = zip(members[::2], members[1::2], strict=False)
    return [replace(value, name=f"[{key.value}]") for key, value in pairs]


def _outline(parts: Sequence[Evaluation]) -> str | None:
    named = (
        part.value or "" if (part.name or "").startswith("[") else f"{part.name} = {part.value}"
        for part in parts
    )
    return shorten(f"{{{', '.join(named)}}}")
