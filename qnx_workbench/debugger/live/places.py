"""Reads a place to stop at, `FILE:LINE` or a function, so that nothing else of it reaches gdb."""

import re
from dataclasses import dataclass

from qnx_workbench.debugger.mi import quote
from qnx_workbench.model.errors import invalid_argument

MAX_PLACE_CHARACTERS = 1024
# A compiler's own form, with a column after the line, is taken too.
_LINE = re.compile(r"""(?P<file>[^\x00-\x1f"]+?) *: *(?P<line>[1-9]\d{0,7})(:\d+)?:?""")
_FUNCTION = re.compile(
    r"((?P<file>[\w./+-]+\.\w+):(?!:))?"
    r"(?P<function>(\(anonymous namespace\)::|::)?[A-Za-z_](\w|::~?)*(<[\w:, *&<>]*>(::~?\w+)*)?"
    r"((?<=operator)(\(\)|\[\]|[-+*/%^&|~!=<>]{1,3}))?"
    r"(\([\w:, *&<>]*\)( const)?)?)"
)


@dataclass(frozen=True, slots=True)
class Place:
    file: str | None = None
    line: int | None = None
    function: str | None = None

    @property
    def options(self) -> str:
        """The options of `-break-insert`. gdb looks for no `if` or `thread` inside them."""
        parts = {"source": self.file, "line": self.line, "function": self.function}
        return " ".join(f"--{name} {quote(str(part))}" for name, part in parts.items() if part)


def read_place(text: str, field: str = "at") -> Place:
    text = text.strip()
    if len(text) <= MAX_PLACE_CHARACTERS:
        if found := _LINE.fullmatch(text):
            return Place(found["file"].removeprefix("./"), int(found["line"]))
        if found := _FUNCTION.fullmatch(text):
            return Place(found["file"], function=re.sub(r"(?<!operator)\(\)$", "", found["function"]))
    hint = "Give FILE:LINE, as in pump.c:42, or a function's name. A condition goes in `when`."
    raise invalid_argument(field, f"{text[:80]!r} is not a place", hint)
