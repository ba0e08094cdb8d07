"""Fills in ${pid:SERVICE} in a program's arguments, since a QNX client often takes its server's pid."""

import re
from collections.abc import Collection, Iterable, Mapping

from qnx_workbench.model.errors import invalid_argument

_PID = re.compile(r"\$\{pid:([^\W\d][\w.+-]*)\}")


def check_placeholders(args: Iterable[str], earlier: Collection[str], field: str) -> None:
    """Raises if an argument names anything but one of the services that start `earlier`."""
    for found in (found for word in args for found in _PID.finditer(word)):
        if found[1] not in earlier:
            hint = f"Name one of {', '.join(earlier)}." if earlier else "Put it in `services`, before this."
            raise invalid_argument(field, f"{found[0]} names no service that starts before it", hint)


def fill_placeholders(args: Iterable[str], pids: Mapping[str, int | None]) -> tuple[str, ...]:
    return tuple(_PID.sub(lambda found: str(pids[found[1]]), word) for word in args)
