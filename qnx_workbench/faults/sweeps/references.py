"""Makes the input for a reference run: what the driver gave a trial, without the fault.

A trial that met other readings than the clean runs did cannot be compared with those. The program itself
shows what it should have printed, when it is given the trial's readings as a clean run would get them.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise, repeat

from qnx_workbench.faults.sweeps.checksums import Framing, frame_ends
from qnx_workbench.faults.sweeps.recordings import Recording, payload, true_answer, with_answer
from qnx_workbench.faults.traces import TraceRecord


def restored_input(trial: Recording) -> list[bytes]:
    """Returns the data of each read as the driver had it. A read that was cut short gets its rest back."""
    chunks: list[bytes] = []
    was_cut = False
    for record in trial.data_reads:
        chunks.append((chunks.pop() if was_cut else b"") + true_answer(record))
        was_cut = record.get("action", "").startswith("short")
    return chunks


def input_without_victim(trial: Recording, framing: Framing | None, count: int) -> list[bytes]:
    """Returns the data without `count` readings, from the one that the fault hit."""
    fault = trial.fault
    if not fault:
        return restored_input(trial)
    at = trial.input_length_before(fault["n"])
    if "driver" in fault:
        pairs = zip(true_answer(fault), payload(fault, "out"), strict=False)
        at += next((index for index, (true, given) in enumerate(pairs) if true != given), 0)
    frames = pairwise([0, *frame_ends(trial, framing or _guess_framing(trial))])
    victims = [(start, end) for start, end in frames if at < end][:count] or [(at, at)]
    start, end = victims[0][0], victims[-1][1]
    # After a mere error, the program loses only the start of a frame that it had begun to read.
    if "out" not in fault and fault["op"] != "write" and trial.of("write"):
        start, end = _exchange_around(trial, fault)
    kept, position = [], 0
    for chunk in restored_input(trial):
        kept.append(chunk[: max(start - position, 0)] + chunk[max(end - position, 0) :])
        position += len(chunk)
    return list(filter(None, kept))


def _guess_framing(recording: Recording) -> Framing:
    return "replies" if recording.of("write") else "lines" if b"\n" in recording.input[-2:] else "reads"


def _exchange_around(trial: Recording, fault: TraceRecord) -> tuple[int, int]:
    """Returns the part of the input that came between the writes before and after a fault."""
    writes = [record["n"] for record in trial.of("write")]
    before = max((number for number in writes if number < fault["n"]), default=0)
    after = min((number for number in writes if number > fault["n"]), default=fault["n"])
    return trial.input_length_before(before), trial.input_length_before(after)


def as_clean_run(clean: Sequence[Recording], trial: Recording, chunks: Sequence[bytes]) -> list[TraceRecord]:
    """Returns the requests of the first clean run, answered with `chunks` and the trial's devctls."""
    left = list(_cut_as_usual(clean, chunks))[::-1]
    answers = defaultdict[int, list[bytes]](list)
    for record in reversed(trial.of("devctl")):
        answers[record["cmd"]] += [true_answer(record)] if "out" in record and "name" not in record else []
    requests = []
    for record in clean[0].requests:
        if record["op"] == "read" and "out" in record:
            requests += [with_answer(record, left.pop())] if left else []
        elif record["op"] == "devctl" and "out" in record and answers[record["cmd"]]:
            requests.append(with_answer(record, answers[record["cmd"]].pop()))
        else:
            requests.append(record)
    if left and clean[0].data_reads:
        last = clean[0].data_reads[-1]
        at = max(index for index, record in enumerate(requests) if record["n"] <= last["n"]) + 1
        requests[at:at] = [with_answer(last, chunk) for chunk in reversed(left)]
    numbers = {record["n"]: number for number, record in enumerate(requests, 1) if record["op"] == "open"}
    return [
        record | {"n": number, "handle": numbers.get(record.get("handle"), 0)}
        for number, record in enumerate(requests, 1)
    ]


def _cut_as_usual(clean: Sequence[Recording], chunks: Sequence[bytes]) -> Iterator[bytes]:
    """Cuts the data where the clean runs got it cut, since a program with a bug may depend on that."""
    usual = [list(map(true_answer, recording.data_reads)) for recording in clean]
    data, lengths = b"".join(chunks), [list(map(len, each)) for each in usual]
    if usual[0] and all(chunk.endswith(b"\n") for each in usual for chunk in each):
        # A trial may have ended before it read the end of a line that lacked nothing else.
        is_whole = len(data.rpartition(b"\n")[2].rstrip()) in {len(chunk.rstrip()) for chunk in usual[0]}
        yield from re.findall(rb"[^\n]*\n", data + b"\n" * is_whole)
    elif usual[0] and all(each == lengths[0] for each in lengths):
        at = 0
        for length in chain(lengths[0], repeat(lengths[0][-1])):
            if at + length > len(data):
                return
            yield data[at : (at := at + length)]
    else:
        yield from chunks
