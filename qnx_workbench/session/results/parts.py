"""Reads a part of an uncut result page by page. The pages together are exactly that part."""

from typing import Any

from qnx_workbench.model.errors import invalid_argument
from qnx_workbench.model.wire import Json
from qnx_workbench.session.results.omissions import WHOLE, CallFor, Omission
from qnx_workbench.session.results.sizes import size_of, start_of

MAX_NAME_CHARACTERS = 40


def is_plain_name(name: str) -> bool:
    """Whether a field's name can stand in a part's. Any field can also be named by its position."""
    return name.isascii() and name.isidentifier() and len(name) <= MAX_NAME_CHARACTERS


def read_part(result: Json, part: str, offset: int) -> Any:
    """Returns a `part` (names and positions joined by dots) from `offset` characters, items or fields on."""
    value: Any = result
    for step in () if part == WHOLE else part.split("."):
        members = dict(_members(value))
        positions = {str(position): member for position, member in enumerate(members.values())}
        if step not in members and step not in positions:
            raise invalid_argument("part", f"the result has no {part}", "Copy the call from `omitted`.")
        value = members[step] if step in members else positions[step]
    if isinstance(value, dict):
        return dict(list(value.items())[offset:])
    return value[offset:] if isinstance(value, str | list) else value


def first_page(heading: Json, room: int, call_for: CallFor) -> Json:
    """Cuts the `value` of what `read_part` gave. A member that fills a page alone becomes the `part`."""
    page, later = dict(heading), list[Omission]()
    while True:
        part, offset, value = page["part"], page["offset"], page["value"]
        if size_of(whole := _with_omissions(page, later, call_for)) <= room or not _can_be_cut(value):
            return whole
        rest = Omission(part, len(value), offset + len(value))
        left = room - size_of(_with_omissions(page | {"value": ""}, [rest, *later], call_for))
        kept = start_of(value, left) or value[:1] if isinstance(value, str) else _whole_members(value, left)
        count = len(kept) or 1
        if count < len(value):
            later.insert(0, Omission(part, len(value) - count, offset + count))
        if kept:
            return _with_omissions(page | {"value": kept}, later, call_for)
        name, inner = _members(value)[0]
        step = name if isinstance(value, dict) and is_plain_name(name) else str(offset)
        page |= {"part": step if part == WHOLE else f"{part}.{step}", "offset": 0, "value": inner}


def _can_be_cut(value: Any) -> bool:
    return isinstance(value, str | list | dict) and bool(value)


def _with_omissions(page: Json, omissions: list[Omission], call_for: CallFor) -> Json:
    return page | {"omitted": [omission.to_wire(call_for) for omission in omissions]} if omissions else page


def _members(value: Any) -> list[tuple[str, Any]]:
    if isinstance(value, list):
        return [(str(position), item) for position, item in enumerate(value)]
    return list(value.items()) if isinstance(value, dict) else []


def _whole_members(value: Json | list[Any], room: int) -> Any:
    kept = []
    for member in value.items() if isinstance(value, dict) else value:
        if (room := room - size_of([member])) < 0:
            break
        kept.append(member)
    return dict(kept) if isinstance(value, dict) else kept
