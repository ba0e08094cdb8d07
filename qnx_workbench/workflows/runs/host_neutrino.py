"""Says what a result must of a run whose QNX calls the workbench's own library served on Linux."""

from collections.abc import Iterator

from qnx_workbench.model.results.runs import Explanation, RunRecord
from qnx_workbench.model.text import counted

LOGIC_ONLY = "QNX's calls were served on Linux, which tests logic, never timing or priority."
_UNENFORCED = "Abilities, security policies, runmasks and ClockPeriod are accepted and have no effect."
BROKER_LOST = (
    "The workbench's broker of QNX's calls ended during the run, so those calls failed "
    "through no fault of the program's."
)


def about_host_neutrino(record: RunRecord, explanation: Explanation) -> Iterator[str]:
    """Yields the sentences that end the summary of such a run, and none for any other."""
    if not record.host_neutrino:
        return
    if record.result and record.result.broker_lost:
        yield BROKER_LOST
    yield from _about_messages_in_flight(record, explanation)
    yield LOGIC_ONLY
    if record.has_unenforced_calls:
        yield _UNENFORCED


def _about_messages_in_flight(record: RunRecord, explanation: Explanation) -> Iterator[str]:
    services = {service.pid: service.name for service in explanation.services or ()}
    names = {**services, record.pid: record.program}

    def name(pid: int) -> str:
        return f"{names[pid]} ({pid})" if pid in names else f"pid {pid}"

    # The workbench itself ends the processes of a run that hangs, and its diagnosis names their messages.
    was_ended = record.outcome in ("timeout", "deadlock", "stopped")
    in_flight = (record.result and record.result.in_flight) or ()
    lost = [message for message in in_flight if message.server_pid in services or not was_ended]
    # One that its server had received is the likelier cause of that server's end.
    if first := min(lost, key=lambda message: message.state != "REPLY", default=None):
        had = "had received, and not answered," if first.state == "REPLY" else "had not yet received"
        more = f" `in_flight` has {counted(len(lost) - 1, 'more message')}." if lost[1:] else ""
        client = name(first.client_pid)
        yield f"When it ended, {name(first.server_pid)} {had} this from {client}: {first.message}.{more}"
