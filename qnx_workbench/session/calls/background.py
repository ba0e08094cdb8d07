"""Calls that `operation` can follow: those in the background, and those whose results were cut."""

from qnx_workbench.model.calls import Actor, CallProgress
from qnx_workbench.model.errors import invalid_argument
from qnx_workbench.session.calls.active_call import ActiveCall

MAX_FINISHED = 128
MAX_CUT = 64


class BackgroundCalls:
    """Keeps calls that have been answered, so that their caller can wait for them or read more."""

    def __init__(self) -> None:
        self._background: dict[int, ActiveCall] = {}
        self._cut: dict[int, ActiveCall] = {}

    def keep(self, call: ActiveCall) -> None:
        self._background[call.id] = call
        finished = [kept.id for kept in self._background.values() if kept.result.done()]
        for call_id in finished[:-MAX_FINISHED]:
            del self._background[call_id]

    def keep_cut(self, call: ActiveCall) -> None:
        """Keeps a call whose result was cut. These are counted apart, so they push out no background call."""
        self._cut[call.id] = call
        for call_id in list(self._cut)[:-MAX_CUT]:
            del self._cut[call_id]

    def find(self, call_id: int, actor: Actor) -> ActiveCall:
        """Returns a kept call. An agent finds only its own."""
        call = self._background.get(call_id) or self._cut.get(call_id)
        if call is None or (actor.role != "person" and call.record.actor.id != actor.id):
            hint = (
                "Use the id of one of your own calls in this session. "
                f"The last {MAX_FINISHED} background calls and {MAX_CUT} cut results are kept."
            )
            raise invalid_argument("id", f"there is no operation {call_id}", hint)
        return call


def progress_of(call: ActiveCall) -> CallProgress:
    record = call.record
    if call.result.done():
        return CallProgress(id=record.id, tool=record.tool, state=record.state, result=call.result.result())
    return CallProgress(
        id=record.id,
        tool=record.tool,
        # It has not ended for its caller until the result is in the journal.
        state="running" if record.ended_at else record.state,
        progress=record.progress,
        next_step=f"operation(id={record.id}, wait_s=50)",
    )
