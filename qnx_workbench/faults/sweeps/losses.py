"""Finds data that a program wrote and that never reached its driver."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

from qnx_workbench.faults.sweeps.recordings import Recording, payload, taken_part
from qnx_workbench.faults.traces import TraceRecord, preview
from qnx_workbench.model.text import counted

MAX_SEARCHED_WRITES = 256
TELLING_BYTES = 8
"""Fewer may turn up in a later write by chance."""


class Loss(NamedTuple):
    op: str
    text: str
    data: bytes = b""


def _total(recording: Recording) -> int:
    return sum(write.get("result", 0) for write in recording.of("write"))


def _whole_writes(recording: Recording) -> int:
    return sum(taken_part(write) == payload(write, "in") for write in recording.of("write"))


def find_loss(clean: Sequence[Recording], trial: Recording) -> Loss | None:
    """Compares what the driver took with what it takes in the clean runs."""
    if not trial.is_whole:
        return None
    return _lost_by_write(clean, trial) or (
        _lost_by_flush(clean, trial, trial.fault) if trial.fault else None
    )


def find_wrong_amount(clean: Sequence[Recording], trial: Recording) -> int | None:
    """Returns how many bytes more than usual a file or device got, if it only takes data and always as much.

    Numbers count as one byte here, since a time or a count may rightly have more digits.
    """
    if clean[0].has_input or trial.reached_limit or not trial.is_whole:
        return None
    own, *usual = (len(re.sub(rb"[0-9]+", b"0", each.written)) for each in (trial, *clean))
    totals = set(map(_total, clean))
    is_wrong = len(totals) == len(set(usual)) == 1 and own != usual[0]
    return (_total(trial) - min(totals)) or None if is_wrong else None


def _lost_by_write(clean: Sequence[Recording], trial: Recording) -> Loss | None:
    # The end of a run that was stopped cuts its last write off.
    writes = trial.of("write")[: -1 if trial.reached_limit else None]
    failed = [index for index, write in enumerate(writes) if taken_part(write) != payload(write, "in")]
    if not failed:
        return None
    taken = list(map(taken_part, trial.of("write")))
    fruitful = [index for index, data in enumerate(taken) if data]

    def later(index: int) -> bytes:
        first = bisect_right(fruitful, index)
        return b"".join(taken[each] for each in fruitful[first : first + MAX_SEARCHED_WRITES])

    unsent = next((index for index in failed if not _is_sent_again(writes[index], later(index))), None)
    totals, total = set(map(_total, clean)), _total(trial)
    # What was cut short cannot be made anew, since the driver has its start.
    if trial.reached_limit or (unsent is not None and "errno" not in writes[unsent]):
        is_lost = unsent is not None
    elif len(totals) == 1:
        # Equal records hide a lost one from the search, and a record that is made anew is not found by it.
        untaken = sum(len(payload(writes[index], "in")) - len(taken[index]) for index in failed)
        is_lost = total < min(totals) and (unsent is not None or total + untaken == min(totals))
    else:
        is_lost = unsent is not None and _whole_writes(trial) < min(map(_whole_writes, clean))
    if not is_lost:
        return None
    write = writes[failed[0] if unsent is None else unsent]
    how = f"failed with {write['errno']}" if "errno" in write else f"took {counted(write['result'], 'byte')}"
    text = f"The write of {preview(payload(write, 'in'))} {how}, and the rest was never sent."
    if len(totals) == 1 and total < min(totals) and not trial.reached_limit:
        text += f" The driver got {total} of the usual {counted(min(totals), 'byte')}."
    return Loss("write", text, payload(write, "in"))


def _is_sent_again(write: TraceRecord, later: bytes) -> bool:
    data = payload(write, "in")
    rest = data[write.get("result", 0) :]
    return later.startswith(rest) or data in later or (len(rest) >= TELLING_BYTES and rest in later)


def _lost_by_flush(clean: Sequence[Recording], trial: Recording, fault: TraceRecord) -> Loss | None:
    if fault["op"] not in ("fsync", "close") or "errno" not in fault:
        return None
    unflushed = 0
    for record in (record for record in trial.requests if record["n"] < fault["n"]):
        if record["op"] == "write" and (fault["op"] == "fsync" or record["handle"] == fault["handle"]):
            unflushed += record.get("result", 0)
        elif record["op"] == "fsync" and "errno" not in record:
            unflushed = 0
    following = next(iter(trial.after_fault), {})
    is_retried = fault["op"] == following.get("op") == "fsync" and "errno" not in following
    is_written_again = not trial.reached_limit and _total(trial) >= max(map(_total, clean)) + unflushed
    if not unflushed or is_retried or is_written_again:
        return None
    amount = counted(unflushed, "byte")
    return Loss(fault["op"], f"{fault['op']} failed with {fault['errno']}, so {amount} may not be stored.")
