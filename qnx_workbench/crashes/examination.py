"""The questions that a report puts to gdb."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from qnx_workbench.crashes.aborts import abort_message, exception_in_flight
from qnx_workbench.crashes.causes import Evidence
from qnx_workbench.crashes.expressions import evaluate
from qnx_workbench.crashes.inquiry import Inquiry
from qnx_workbench.crashes.operands import divisors, pointers
from qnx_workbench.crashes.phases import phase_of
from qnx_workbench.crashes.stacks import StackReader
from qnx_workbench.model.crashes import Evaluation, Frame, ThreadStack
from qnx_workbench.model.errors import invalid_argument
from qnx_workbench.platforms.core_facts import CoreFacts, CoreThread

MAX_THREADS = 64
FRAMES_OF_OTHER_THREADS = 16
_SCANNED_FRAMES = 96
_MAX_OPERANDS = 12


@dataclass(frozen=True, kw_only=True)
class Findings:
    evidence: Evidence
    threads: tuple[ThreadStack, ...]
    selected_frame: Frame | None = None
    values: tuple[Evaluation, ...] | None = None
    warnings: tuple[str, ...] = ()


def without_gdb(facts: CoreFacts) -> Findings:
    """Each thread, with the one frame that its registers give."""
    stacks = []
    for thread in facts.threads[:MAX_THREADS]:
        loaded = facts.object_at(thread.pc)
        library = loaded.name if loaded and loaded is not facts.program else None
        frame = Frame(level=0, function=None, file=None, line=None, address=hex(thread.pc), library=library)
        if loaded and library:
            frame = replace(frame, library_offset=hex(thread.pc - loaded.base))
        stacks.append(_stack(facts, thread, None, [frame]))
    return Findings(evidence=Evidence(facts=facts, frames=stacks[0].frames), threads=tuple(stacks))


async def read_live_stacks(
    reader: StackReader, facts: CoreFacts, first: Collection[int] = ()
) -> tuple[ThreadStack, ...]:
    """Each thread's stack, with source lines at its innermost frame of the user's."""
    names = await reader.list_threads()
    stacks = []
    listed = [each for each in facts.threads if each.tid in names]
    for thread in sorted(listed, key=lambda each: each.tid not in first)[:MAX_THREADS]:
        whole = await reader.frames(thread.tid, scanned=_SCANNED_FRAMES)
        frames = whole[:FRAMES_OF_OTHER_THREADS]
        if own := next((each for each in frames if each.user_code), None):
            frames[frames.index(own)] = await reader.with_source(own)
        stack = _stack(facts, thread, names[thread.tid], frames)
        stacks.append(replace(stack, faulting=False, phase=phase_of(whole)))
    return tuple(sorted(stacks, key=lambda stack: stack.tid or 0))


async def examine(
    reader: StackReader, core: Path, facts: CoreFacts, inquiry: Inquiry, stderr: str
) -> Findings:
    names = await reader.list_threads()
    faulting, chosen = facts.threads[0], _chosen_thread(facts, inquiry)
    scanned = max(inquiry.max_frames, _SCANNED_FRAMES)
    frames = await reader.frames(faulting.tid, scanned=scanned, to_the_end=True)
    stacks, chosen_frames = [], frames
    for thread in dict.fromkeys((*facts.threads[:MAX_THREADS], chosen)):
        is_chosen = thread is chosen and inquiry.selects
        own = frames if thread is faulting else []
        if thread is not faulting and thread.tid in names:
            own = await reader.frames(
                thread.tid, scanned=scanned if is_chosen else 2 * FRAMES_OF_OTHER_THREADS
            )
        chosen_frames = own if is_chosen else chosen_frames
        shown = own[: inquiry.max_frames if is_chosen else FRAMES_OF_OTHER_THREADS]
        stacks.append(_stack(facts, thread, names.get(thread.tid), shown))
    if len(facts.threads) > MAX_THREADS:
        reader.warnings.append(
            f"Of {len(facts.threads)} threads, {MAX_THREADS} are shown; `thread` reads any."
        )
    evidence = Evidence(
        facts=facts,
        frames=await _in_detail(reader, Evidence(facts=facts, frames=frames), inquiry.locals_frames),
        instruction=await reader.instruction_at(faulting.pc),
    )
    if facts.signal and facts.signal.name == "SIGABRT":
        evidence = replace(
            evidence,
            last_words=f"{stderr}\n{await abort_message(reader.gdb, core)}",
            exception=await exception_in_flight(reader.gdb, core, faulting.sp),
        )
    evidence = replace(evidence, operands=await _operands(reader, evidence))
    selected, values = (
        await _select(reader, chosen.tid, chosen_frames, inquiry) if inquiry.selects else (None, ())
    )
    return Findings(
        evidence=evidence,
        threads=tuple(stacks),
        selected_frame=selected,
        values=values or None,
        warnings=tuple(reader.warnings),
    )


def _stack(facts: CoreFacts, thread: CoreThread, name: str | None, frames: list[Frame]) -> ThreadStack:
    return ThreadStack(
        id=str(thread.tid),
        target_id=f"pid {facts.pid} tid {thread.tid}",
        name=name,
        state=thread.state,
        faulting=thread is facts.threads[0] and facts.signal is not None,
        frames=tuple(frames),
        pid=facts.pid,
        tid=thread.tid,
    )


def _chosen_thread(facts: CoreFacts, inquiry: Inquiry) -> CoreThread:
    for thread in facts.threads:
        if inquiry.thread in (None, str(thread.tid)):
            return thread
    known = ", ".join(str(each.tid) for each in facts.threads[:MAX_THREADS])
    raise invalid_argument("thread", f"the core has no thread {inquiry.thread}", f"Its threads are {known}.")


async def _in_detail(reader: StackReader, evidence: Evidence, with_locals: int) -> list[Frame]:
    """Frames of the system's libraries do not use up the count, since the cause is seldom there."""
    tid = evidence.facts.threads[0].tid
    own = [each for each in evidence.at_fault if each.user_code and each.line]
    detailed = {}
    for index, frame in enumerate(own[: max(with_locals, 1)]):
        frame = await reader.with_source(frame)
        detailed[frame.level] = await reader.with_locals(tid, frame) if index < with_locals else frame
    return [detailed.get(each.level, each) for each in evidence.frames]


async def _select(
    reader: StackReader, tid: int, frames: list[Frame], inquiry: Inquiry
) -> tuple[Frame, tuple[Evaluation, ...]]:
    level = inquiry.frame
    if level is None:
        level = next((each.level for each in frames if each.user_code), 0)
    deepest = frames[-1].level if frames else -1
    frame = await reader.frame(tid, level) if level <= deepest else None
    if frame is None:
        raise invalid_argument(
            "frame", f"thread {tid} has no frame {level}", f"Give a level up to {deepest}."
        )
    frame = await reader.with_locals(tid, await reader.with_source(frame))
    place = reader.place(tid, level)
    values = [
        await evaluate(reader.gdb, place, each, members=inquiry.members) for each in inquiry.expressions
    ]
    return frame, tuple(values)


async def _operands(reader: StackReader, evidence: Evidence) -> dict[str, str]:
    frame, signal = evidence.user_frame, evidence.facts.signal
    if not (frame and frame.source and signal and signal.name in ("SIGSEGV", "SIGBUS", "SIGFPE")):
        return {}
    line = next(each.text for each in frame.source if each.current)
    names = (
        divisors(line)
        if signal.name == "SIGFPE"
        else pointers(line, in_callee=frame is not evidence.at_fault[0])
    )
    place = reader.place(evidence.facts.threads[0].tid, frame.level)
    values = [await evaluate(reader.gdb, place, name) for name in names[:_MAX_OPERANDS]]
    return {each.expression: each.value for each in values if each.value}
