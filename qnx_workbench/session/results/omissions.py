"""The `omitted` field: what a result leaves out, and the call that gets it."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from qnx_workbench.model.wire import Json

WHOLE = "."
"""The name of the part that is the whole result."""

CallFor = Callable[[str, int], str]
"""Gives the call that reads a part of the uncut result from an offset on."""


@dataclass(frozen=True, slots=True)
class Omission:
    """A part left out, of `count` items or characters. With no `call`, it is read from the uncut result."""

    part: str
    count: int | None = None
    offset: int = 0
    call: str | None = None

    def to_wire(self, call_for: CallFor) -> Json:
        count = {"count": self.count} if self.count else {}
        return {"part": self.part, **count, "call": self.call or call_for(self.part, self.offset)}


def written_call(tool: str, /, **arguments: Any) -> str:
    return f"{tool}({', '.join(f'{name}={json.dumps(value)}' for name, value in arguments.items())})"


def reading_parts(tool: str, /, **which: Any) -> CallFor:
    """Writes the calls of a tool that takes `part` and `offset`. `which` names the result."""
    return lambda part, offset: written_call(tool, **which, part=part, **{"offset": offset} if offset else {})
