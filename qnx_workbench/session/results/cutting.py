"""Cuts any JSON down to a size. Every field keeps its type, and every cut is noted."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from qnx_workbench.model.runs import STREAM_NAMES
from qnx_workbench.model.wire import Json
from qnx_workbench.session.results.forms import CAUSES
from qnx_workbench.session.results.omissions import WHOLE, Omission, written_call
from qnx_workbench.session.results.output import cut_stream, fields_of_stream
from qnx_workbench.session.results.parts import is_plain_name
from qnx_workbench.session.results.sizes import end_of, size_of, start_of
from qnx_workbench.session.results.stacks import is_list_of

Path = tuple[str | int, ...]

_SHORT_TEXT = 200
"""Names and paths are shorter than this, and so are not cut while there is other room to find."""
_LEAST_TEXT = 48
_LEAST_STREAM = 300
_LEAST_ITEM = 400
_FEWEST_ITEMS = 8
"""Long items are themselves cut, so that a list can show this many."""
_DEEPEST_PART = 4
_WEIGHTS = {
    **dict.fromkeys(("summary", "error", "message", "hint", "next_step", "answer"), 8),
    **dict.fromkeys((*CAUSES, "frames", "user_frame", "selected_frame"), 4),
    **dict.fromkeys((*STREAM_NAMES, "services", "stacks"), 2),
}
"""Shares of the room among fields that all want more. Any other field has 1."""
_ENDS = ("output", "console")
"""Texts that are the end of something, and so lose their start."""
_CUT_FLAGS = {"stdout": "truncated", "stderr": "truncated", "console": "consoleTruncated"}


@dataclass(frozen=True, slots=True)
class _Member:
    """Part of an object or a list, itself held as an object or a list. So sizes simply add up."""

    whole: Any
    size: int
    least: int
    weight: int
    cut: Callable[[int], Any]


class Cutter:
    """Cuts one result. `thread` is the one that the call named, whose stack is the last to go."""

    def __init__(self, target: str | None, thread: str | None) -> None:
        self.omissions: list[Omission] = []
        self._target = target
        self._thread = thread

    def cut(self, value: Any, room: int, path: Path = ()) -> Any:
        if isinstance(value, str):
            return self._text(value, room, path)
        if isinstance(value, list):
            return self._items(value, room, path)
        return self._fields(value, room, path) if isinstance(value, dict) else value

    def _note(self, path: Path, count: int, offset: int) -> None:
        """Notes a cut. Its name stops at the first list, since a brief list's positions are different."""
        names: list[str] = []
        for step in path[:_DEEPEST_PART]:
            if not isinstance(step, str) or not is_plain_name(step):
                break
            names.append(step)
        part = ".".join(names) or WHOLE
        self.omissions.append(Omission(part, count, offset) if len(names) == len(path) else Omission(part))

    def _text(self, text: str, room: int, path: Path) -> str:
        room -= size_of(_gap(len(text)))
        start = "" if path and path[-1] in _ENDS else start_of(text, room * 2 // 3)
        end = end_of(text[len(start) :], room - size_of(start) + 2)
        count = len(text) - len(start) - len(end)
        self._note(path, count, len(start))
        return start + _gap(count) + end

    def _items(self, items: list[Any], room: int, path: Path) -> list[Any]:
        enough = min(max(room // _FEWEST_ITEMS, _LEAST_ITEM), room)
        members: dict[int, _Member] = {}
        left = room
        for index in self._by_importance(items):
            size, least = size_of(items[index]) + 2, _least_of(items[index], _SHORT_TEXT) + 2
            if (left := left - min(size, max(least, enough))) < 0:
                break
            cut = partial(self._item, items[index], (*path, index))
            members[index] = _Member([items[index]], size, least, 1 if members else 4, cut)
        kept = sorted(members)
        if len(kept) < len(items):
            first_missing = next(index for index in range(len(items)) if index not in members)
            self._note(path, len(items) - len(kept), first_missing)
        return [piece[0] for piece in _divide([members[index] for index in kept], room)]

    def _item(self, item: Any, path: Path, room: int) -> list[Any]:
        return [self.cut(item, room - 2, path)]

    def _by_importance(self, items: list[Any]) -> Iterable[int]:
        if is_list_of(items, "time_iso", "message"):
            return reversed(range(len(items)))
        return sorted(range(len(items)), key=lambda index: not self._is_important(items[index]))

    def _is_important(self, item: Any) -> bool:
        """Whether an item is kept first: an error, the user's own frame, a service that crashed, and such."""
        if not isinstance(item, dict):
            return False
        return bool(
            item.get("severity") == "error"
            or item.get("ok") is False
            or item.get("level") == 0
            or (self._thread and item.get("id") == self._thread)
            or any(map(item.get, ("faulting", "user_code", "current", "crash", "exit_code", "waits_for")))
        )

    def _fields(self, fields: Json, room: int, path: Path) -> Json:
        members = self._members(fields, path, _SHORT_TEXT)
        if sum(member.least for member in members) > room:
            members = self._members(fields, path, _LEAST_TEXT)
        if sum(member.least for member in members) > room:
            members = self._squeezed(members, room, path)
        cut = {name: value for piece in _divide(members, room) for name, value in piece.items()}
        return cut | _corrections(fields, cut)

    def _members(self, fields: Json, path: Path, text_size: int) -> list[_Member]:
        streams = _streams_of(fields) if self._target else {}
        of_streams = {name for stream in streams.values() for name in stream}
        members = []
        for name, value in fields.items():
            weight = _WEIGHTS.get(name, 1)
            if stream := streams.get(name):
                cut = partial(self._stream, fields, (*path, name))
                size = size_of(stream)
                members.append(_Member(stream, size, min(size, _LEAST_STREAM), weight, cut))
            elif name not in of_streams:
                cut = partial(self._field, value, (*path, name))
                whole = {name: value}
                members.append(_Member(whole, size_of(whole), _least_of(whole, text_size), weight, cut))
        return members

    def _squeezed(self, members: list[_Member], room: int, path: Path) -> list[_Member]:
        """Shrinks an object whose bare outline is too large. Its inner objects lose fields before it does."""
        kept: list[_Member] = []
        for member in members:
            name, value = next(iter(member.whole.items()))
            least = min(member.least, _label_size(name) + _SHORT_TEXT) if isinstance(value, dict) else None
            if (room := room - (least or member.least)) < 0:
                self._note(path, len(members) - len(kept), 0)
                break
            kept.append(replace(member, least=least or member.least))
        return kept

    def _field(self, value: Any, path: Path, room: int) -> Json:
        name = str(path[-1])
        return {name: self.cut(value, room - _label_size(name), path)}

    def _stream(self, fields: Json, path: Path, room: int) -> Json:
        name = str(path[-1])
        cut, offset = cut_stream(fields_of_stream(fields, name), name, room)
        offsets = {f"{name}_offset": offset}
        call = written_call("run_poll", target=self._target, run_id=fields["run_id"], **offsets)
        self.omissions.append(Omission(".".join(map(str, path)), call=call))
        return cut


def _divide(members: list[_Member], room: int) -> list[Any]:
    """Shares out the room. Small members stay whole, and what they leave goes to the others by weight."""
    spare, weights = room - sum(member.least for member in members), sum(member.weight for member in members)
    pieces: dict[int, Any] = {}
    for index, member in sorted(enumerate(members), key=lambda pair: _want_per_weight(pair[1])):
        share = member.least + max(spare, 0) * member.weight // weights
        pieces[index] = member.whole if member.size <= share else member.cut(share)
        spare -= (member.size if member.size <= share else size_of(pieces[index])) - member.least
        weights -= member.weight
    return [pieces[index] for index in range(len(members))]


def _want_per_weight(member: _Member) -> float:
    return (member.size - member.least) / member.weight


def _least_of(value: Any, text_size: int) -> int:
    """Returns the size of a value's outline: every field, with short texts and empty lists."""
    if isinstance(value, dict):
        return sum(_label_size(name) + _least_of(item, text_size) for name, item in value.items()) or 2
    if isinstance(value, str):
        return min(size_of(value[:text_size]), text_size)
    return 2 if isinstance(value, list) else size_of(value)


def _label_size(name: str) -> int:
    return size_of({name: 0}) - 1


def _gap(count: int) -> str:
    return f"[… {count} characters omitted]"


def _streams_of(fields: Json) -> dict[str, Json]:
    """Returns the fields that hold a run's output, of which run_poll has the rest."""
    names = [name for name in STREAM_NAMES if "run_id" in fields and isinstance(fields.get(name), str)]
    return {name: fields_of_stream(fields, name) for name in names}


def _corrections(before: Json, after: Json) -> Json:
    """Returns new values for the counts and flags that describe a field which has been cut."""

    def lost(name: str) -> int:
        return len(before[name]) - len(after.get(name, ())) if isinstance(before.get(name), list) else 0

    changed: Json = {}
    if any(before.get(f"{name}_next") != after.get(f"{name}_next") for name in STREAM_NAMES):
        changed["more_output"] = True
    for name, flag in _CUT_FLAGS.items():
        if before.get(name) != after.get(name) and flag in before:
            changed[flag] = True
    if lost("logs"):
        changed["logs_omitted"] = before.get("logs_omitted", 0) + lost("logs")
    if "returned" in before and (count := lost("entries") or lost("processes")):
        changed |= {"returned": before["returned"] - count, "truncated": True}
        if "note" in after and "real_path" in before and before.get("complete", True):
            # The note of a directory that was read whole gives how many of its names were returned.
            changed["note"] = after["note"].replace(str(before["returned"]), str(changed["returned"]), 1)
        if marks := after.get("marks"):
            moved = (mark | {"before": mark["before"] - count} for mark in marks)
            changed["marks"] = [mark for mark in moved if mark["before"] >= 0]
    return changed
