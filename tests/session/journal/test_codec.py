from typing import get_args

from qnx_workbench.model.controls import Control
from qnx_workbench.model.events import Event
from qnx_workbench.session.journal import codec

RELEASED_EVENTS = """
    CallChanged TargetChanged TargetRemoved BuildChanged RunChanged CrashDetected ShimChanged
    PolicyChanged ClientsChanged VisitChanged NoteChanged QuestionChanged
"""
RELEASED_CONTROLS = "Approve Deny Cancel SetPaused StopAll SetLevel TakeTarget Revoke LeaveNote Answer Select"


def test_the_released_names_stay():
    assert set(RELEASED_EVENTS.split()) <= codec.EVENTS.keys()
    assert set(RELEASED_CONTROLS.split()) <= codec.CONTROLS.keys()


def test_every_event_and_control_has_one_stored_name():
    for table, union in ((codec.EVENTS, Event), (codec.CONTROLS, Control)):
        assert sorted(table.values(), key=str) == sorted(get_args(union), key=str)
