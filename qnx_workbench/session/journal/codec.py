"""Events, controls and stream items as JSON, for the socket and the journal."""

from collections.abc import Sequence
from typing import Any

from qnx_workbench.model import controls, events
from qnx_workbench.model.controls import Control
from qnx_workbench.model.events import Event
from qnx_workbench.model.streams import StreamKind
from qnx_workbench.model.wire import Json, from_wire, to_wire

# Journals, exports and the socket hold these names, so a class may be renamed but its name here may not.
EVENTS: dict[str, type[Event]] = {
    "CallChanged": events.CallChanged,
    "TargetChanged": events.TargetChanged,
    "TargetRemoved": events.TargetRemoved,
    "BuildChanged": events.BuildChanged,
    "RunChanged": events.RunChanged,
    "CrashDetected": events.CrashDetected,
    "DebugChanged": events.DebugChanged,
    "SuiteChanged": events.SuiteChanged,
    "ShimChanged": events.ShimChanged,
    "SweepChanged": events.SweepChanged,
    "PolicyChanged": events.PolicyChanged,
    "ClientsChanged": events.ClientsChanged,
    "VisitChanged": events.VisitChanged,
    "NoteChanged": events.NoteChanged,
    "QuestionChanged": events.QuestionChanged,
    "AttemptChanged": events.AttemptChanged,
    "Saved": events.Saved,
    "SteppedIn": events.SteppedIn,
    "AttentionChanged": events.AttentionChanged,
}
CONTROLS: dict[str, type[Control]] = {
    "Approve": controls.Approve,
    "Deny": controls.Deny,
    "Cancel": controls.Cancel,
    "SetPaused": controls.SetPaused,
    "StopAll": controls.StopAll,
    "SetLevel": controls.SetLevel,
    "TakeTarget": controls.TakeTarget,
    "Revoke": controls.Revoke,
    "LeaveNote": controls.LeaveNote,
    "Answer": controls.Answer,
    "Select": controls.Select,
    "SetReading": controls.SetReading,
    "Acknowledge": controls.Acknowledge,
}
_NAMES = {kind: name for table in (EVENTS, CONTROLS) for name, kind in table.items()}


def encode(value: Event | Control) -> Json:
    return {"type": _NAMES[type(value)], "data": to_wire(value, with_internal=True)}


def decode_event(message: Json) -> Event:
    return from_wire(EVENTS[message["type"]], message["data"])


def decode_control(message: Json) -> Control:
    return from_wire(CONTROLS[message["type"]], message["data"])


def encode_items(items: Sequence[Any]) -> list[Any]:
    encoded: list[Any] = to_wire(list(items), with_internal=True)
    return encoded


def decode_items(kind: StreamKind[Any], data: list[Any]) -> list[Any]:
    items: list[Any] = from_wire(list[kind.item_type], data)  # type: ignore[name-defined]
    return items
