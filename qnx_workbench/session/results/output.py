"""Cuts a program's output so that its offsets and flags stay true."""

import base64
import codecs

from qnx_workbench.model.wire import Json
from qnx_workbench.session.results.sizes import end_of, most_that_fit, size_of, start_of

_REPLACED = "\ufffd"
_LONGEST_PART_OF_A_LINE = 200
"""A cut moves up to this far to fall between two lines."""


def fields_of_stream(fields: Json, name: str) -> Json:
    """Returns those of `fields` that change when the stream `name` is cut."""
    parts = ("", "_base64", "_next") if f"{name}_next" in fields else ("", "_tail", "_truncated", "_bytes")
    return {name + part: fields[name + part] for part in parts if name + part in fields}


def cut_stream(stream: Json, name: str, room: int) -> tuple[Json, int]:
    """Returns the stream's fields within `room`, and the byte offset from which run_poll gives the rest."""
    return _shorter_page(stream, name, room) if f"{name}_next" in stream else _both_ends(stream, name, room)


def _both_ends(stream: Json, name: str, room: int) -> tuple[Json, int]:
    """Cuts out the middle. The end gets most of the room, since it tells how the program ended."""
    start, end = stream[name], stream.get(f"{name}_tail") or ""
    was_whole = not (end or stream.get(f"{name}_truncated"))
    cut = stream | {name: "", f"{name}_truncated": True}
    if was_whole and _REPLACED not in start:
        cut.setdefault(f"{name}_bytes", len(start.encode()))
    if end or was_whole:
        cut[f"{name}_tail"] = ""
    room -= size_of(cut)
    head = start_of(start, room // 4)
    source = start[len(head) :] if was_whole else end
    tail = end_of(source, room - size_of(head))
    if len(tail) < len(source):
        tail = tail[tail.find("\n", 0, min(_LONGEST_PART_OF_A_LINE, len(tail) // 2)) + 1 :]
    if not was_whole:
        head = start_of(start, room - size_of(tail))
    if len(head) < len(start):
        head = head[: head.rfind("\n", max(len(head) - _LONGEST_PART_OF_A_LINE, 0)) + 1] or head
    # A replaced character stands for one to three bytes, so offsets are known only up to the first.
    offset = len(head.partition(_REPLACED)[0].encode())
    return cut | {name: head} | ({f"{name}_tail": tail} if tail else {}), offset


def _shorter_page(page: Json, name: str, room: int) -> tuple[Json, int]:
    exact = page.get(f"{name}_base64")
    data = base64.b64decode(exact) if exact else page[name].encode()
    offset = page[f"{name}_next"] - len(data)

    def first(count: int) -> Json:
        decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        text = decoder.decode(data[:count])
        kept = data[: count - len(decoder.getstate()[0])]
        encoded = {} if text.encode() == kept else {f"{name}_base64": base64.b64encode(kept).decode()}
        return {name: text, **encoded, f"{name}_next": offset + len(kept)}

    shorter = first(most_that_fit(len(data), room, lambda count: size_of(first(count))))
    return shorter, shorter[f"{name}_next"]
