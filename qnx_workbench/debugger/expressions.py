"""Evaluates C expressions in gdb. An expression can only read: calls and assignments are refused."""

import re
from collections.abc import Sequence
from typing import Any

from qnx_workbench.debugger.gdb import Gdb, quote
from qnx_workbench.model.crashes import Evaluation

MAX_EXPRESSION_CHARACTERS = 500
MAX_VALUE_CHARACTERS = 2000
MAX_MEMBERS = 100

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
    (r"\+\+|--|<<=|>>=|(?<![=!<>])=(?!=)", "A value cannot be changed."),
)
# Pretty-printers are scripts, and are not loaded. This is libstdc++'s string without one.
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
    unnamed = expression.replace("(anonymous namespace)", "")
    return next((reason for pattern, reason in _REFUSALS if re.search(pattern, unnamed)), None)


def shorten(value: str | None, limit: int = MAX_VALUE_CHARACTERS) -> str | None:
    """Cuts a value to `limit` characters, after showing each std::string in it as its text."""
    value = value and _STD_STRING.sub(r"\1", value)
    return value if value is None or len(value) <= limit else value[: limit - 1] + "…"


async def evaluate(gdb: Gdb, frame_options: str, expression: str, *, members: bool = False) -> Evaluation:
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
        type=variable.fields.get("type"),
        members=tuple(await _members(gdb, variable.fields["name"]))[:MAX_MEMBERS] if expand else None,
    )


async def read_values(gdb: Gdb, expressions: Sequence[str], frame_options: str = "") -> dict[str, str]:
    """Returns the value of each expression, all in one round trip. It is empty where there is none."""
    allowed = [expression for expression in expressions if not refusal(expression)]
    commands = [f"-data-evaluate-expression {frame_options} {quote(f' {text}')}" for text in allowed]
    values = (str(reply.fields.get("value", "")) for reply in await gdb.ask_all(commands))
    return dict.fromkeys(expressions, "") | dict(zip(allowed, values, strict=True))


def parse_integer(value: str) -> int | None:
    """Returns the integer that gdb printed, if any. gdb follows a char's number with the character."""
    found = re.fullmatch(r"(-?\d+)( '.*')?", value)
    return int(found[1]) if found else None


def _has_members(variable: dict[str, Any]) -> bool:
    return int(variable.get("numchild", 0)) > 0 and variable.get("value") != "0x0"


async def _members(gdb: Gdb, variable: str) -> list[Evaluation]:
    reply = await gdb.ask(f"-var-list-children --all-values {quote(variable)} 0 {MAX_MEMBERS}")
    children: list[dict[str, Any]] = reply.fields.get("children", [])
    paths = await gdb.ask_all([f"-var-info-path-expression {quote(child['name'])}" for child in children])
    members = []
    for child, path in zip(children, paths, strict=True):
        name = child["exp"]
        if name.startswith("<anonymous") or (name in _ACCESS_LEVELS and "type" not in child):
            members += await _members(gdb, child["name"])
        else:
            member = Evaluation(
                expression=path.fields.get("path_expr", name),
                name=name,
                type=child.get("type"),
                value=shorten(child.get("value")),
                expandable=_has_members(child),
            )
            members.append(member)
    return members
