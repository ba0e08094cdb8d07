"""Events, controls and stream items as JSON, for the socket and the journal."""

from collections.abc import Sequence
from typing import Any, get_args

from qnx_workbench.model.controls import Control
from qnx_workbench.model.events import Event
from qnx_workbench.model.streams import StreamKind
from qnx_workbench.model.wire import Json, from_wire, to_wire

_EVENTS = {kind.__name__: kind for kind in get_args(Event)}
_CONTROLS = {kind.__name__: kind for kind in get_args(Control)}


def encode(value: Event | Control) -> Json:
    return {"type": type(value).__name__, "data": to_wire(value, with_internal=True)}


def decode_event(message: Json) -> Event:
    event: Event = from_wire(_EVENTS[message["type"]], message["data"])
    return event


def decode_control(message: Json) -> Control:
    control: Control = from_wire(_CONTROLS[message["type"]], message["data"])
    return control


def encode_items(items: Sequence[Any]) -> list[Any]:
    encoded: list[Any] = to_wire(list(items), with_internal=True)
    return encoded


def decode_items(kind: StreamKind[Any], data: list[Any]) -> list[Any]:
    items: list[Any] = from_wire(list[kind.item_type], data)  # type: ignore[name-defined]
    return items
