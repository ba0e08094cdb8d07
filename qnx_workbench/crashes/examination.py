"""Asks gdb for all that a crash report holds: stacks, locals, values and the evidence for a cause."""

import asyncio
from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal

from qnx_workbench.crashes.causes import summary
from qnx_workbench.crashes.causes.evidence import Evidence
from qnx_workbench.crashes.causes.summary import Crash
from qnx_workbench.crashes.gathering import EvidenceCollector
from qnx_workbench.crashes.query import CrashQuery
from qnx_workbench.debugger.expressions import evaluate
from qnx_workbench.debugger.phases import innermost_own, phase_of
from qnx_workbench.debugger.sources import CONTEXT_LINES
from qnx_workbench.debugger.stacks import StackReader
from qnx_workbench.elf.core_facts import CoreFacts, CoreThread
from qnx_workbench.elf.core_memory import EXECUTABLE, PAGE, CoreMemory
from qnx_workbench.model.crashes import Evaluation, Frame, Phase, ThreadStack
from qnx_workbench.model.errors import invalid_argument

MAX_THREADS = 64
FRAMES_OF_OTHER_THREADS = 16
_STACK_BYTES_SCANNED = 4096
_SCANNED_FRAMES = 96
WIDE_CONTEXT_LINES = 5
FEW_THREADS = 8
FRAMES_WITH_LOCALS = 16

Detail = Literal["line", "source", "locals"]
"""What a live stack has: source at the user's innermost frame, at each of the user's, or locals as well."""


@dataclass(frozen=True, kw_only=True)
class Explained:
    summary: str
    next_step: str | None
    phase: Phase | None
    signature: str
    instruction: str | None
    user_frame: Frame | None


@dataclass(frozen=True, kw_only=True)
class Findings:
    """What was read from a core, ready to be put into a report."""

    explained: Explained
    frames: Sequence[Frame]
    """The stack of the faulting thread."""
    threads: tuple[ThreadStack, ...]
    selected_frame: Frame | None = None
    values: tuple[Evaluation, ...] | None = None
    warnings: tuple[str, ...] = ()


def without_gdb(facts: CoreFacts, query: CrashQuery) -> Findings:
    """Returns what the core says by itself: each thread, with the one frame that its registers give."""
    stacks = []
    for thread in facts.threads[:MAX_THREADS]:
        loaded = facts.object_at(thread.pc)
        library = loaded.name if loaded and loaded is not facts.program else None
        frame = Frame(level=0, function=None, file=None, line=None, address=hex(thread.pc), library=library)
        if loaded and library:
            frame = replace(frame, library_offset=hex(thread.pc - loaded.base))
        stacks.append(_stack(facts, thread, None, [frame]))
    first, frames = facts.threads[0], stacks[0].frames
    crash = Crash(first=Evidence(facts=facts, signal=facts.signal, frames=frames, pc=first.pc, sp=first.sp))
    return Findings(explained=_explain(crash, query), frames=frames, threads=tuple(stacks))


async def read_live_stacks(
    reader: StackReader, memory: CoreMemory, facts: CoreFacts, first: Collection[int], detail: Detail
) -> tuple[ThreadStack, ...]:
    """Returns the stacks in a dump of a live process. If there are too many, the tids `first` are kept."""
    names = await reader.list_threads()
    threads = await asyncio.to_thread(_choose_threads, memory, facts, first)
    sources: dict[tuple[str | None, int | None], Frame] = {}
    stacks = []
    for thread in (thread for thread in threads if thread.tid in names):
        frames = await reader.frames(thread.tid, scanned=_SCANNED_FRAMES)
        own = [index for index, frame in enumerate(frames) if frame.user_code]
        for index in own[:1] if detail == "line" else own:
            if (place := (frames[index].fullname, frames[index].line)) not in sources:
                context = CONTEXT_LINES if detail == "line" else WIDE_CONTEXT_LINES
                sources[place] = await reader.with_source(frames[index], context)
            frames[index] = replace(frames[index], source=sources[place].source)
        if detail == "locals":
            in_depth = thread.tid in first or len(threads) <= FEW_THREADS
            for index in own[: FRAMES_WITH_LOCALS if in_depth else 1]:
                frames[index] = await reader.with_locals(thread.tid, frames[index])
        count = _SCANNED_FRAMES - 1 if detail == "locals" else None
        stacks.append(replace(_stack(facts, thread, names[thread.tid], frames, count), faulting=False))
    return tuple(sorted(stacks, key=lambda stack: stack.tid or 0))


async def examine(
    reader: StackReader, memory: CoreMemory, facts: CoreFacts, query: CrashQuery, stderr: str
) -> Findings:
    """Reads the stacks of a crashed process, finds the cause, and evaluates what `query` asks for."""
    names = await reader.list_threads()
    faulting, chosen = facts.threads[0], _chosen_thread(facts, query)
    threads = await asyncio.to_thread(_choose_threads, memory, facts, [faulting.tid])
    threads += [] if chosen in threads else [chosen]
    scanned = max(query.max_frames + 1, _SCANNED_FRAMES)
    others = {
        thread.tid: await reader.frames(thread.tid, scanned=scanned) if thread.tid in names else []
        for thread in threads[1:]
    }
    # The faulting thread comes last, since gdb forgets a thread's frames as it turns to another.
    frames = await reader.frames(faulting.tid, scanned=scanned, to_the_end=True)
    stacks = {faulting.tid: frames, **others}
    if len(facts.threads) > MAX_THREADS:
        reader.warnings.append(
            f"Of {len(facts.threads)} threads, {MAX_THREADS} are shown, those with unusual stacks first; "
            "`thread` reads any."
        )
    if len(frames) > query.max_frames:
        reader.warnings.append(f"The stack goes on past the {query.max_frames} `frames`; raise max_frames.")
    collector = EvidenceCollector(reader, memory, facts, stderr)
    crash = await collector.find_crash(frames, others)
    detailed = await _in_detail(reader, crash, frames, query.locals_frames)
    crash = await collector.add_values(crash, detailed)
    selected, values = None, None
    if query.selects:
        own = crash.first.user_frame if chosen is faulting else innermost_own(stacks[chosen.tid])
        level = query.frame if query.frame is not None else own.level if own else 0
        selected, values = await _select(reader, chosen.tid, stacks[chosen.tid], level, query)
    shown = {chosen.tid: query.max_frames} if query.selects else {}
    return Findings(
        explained=_explain(crash, query),
        frames=detailed,
        threads=tuple(
            _stack(facts, thread, names.get(thread.tid), stacks[thread.tid], shown.get(thread.tid))
            for thread in threads
        ),
        selected_frame=selected,
        values=values or None,
        warnings=tuple(reader.warnings),
    )


def _explain(crash: Crash, query: CrashQuery) -> Explained:
    instruction = (crash.in_handler or crash.first).instruction
    return Explained(
        summary=summary.summarise(crash, handled=query.handled),
        next_step=summary.next_step(crash),
        phase=crash.phase,
        signature=summary.signature_of(crash.first),
        instruction=instruction.text if instruction else None,
        user_frame=crash.first.user_frame,
    )


def _choose_threads(memory: CoreMemory, facts: CoreFacts, first: Collection[int]) -> list[CoreThread]:
    """Picks the tids `first`, then one thread of each kind of stack, then a second of each, and so on.

    So a pool of idle threads hides no other. Unwinding every stack would take too long. Threads in the same
    calls have the same program counter and depth, and the same return addresses among their top words.
    """
    if len(facts.threads) <= MAX_THREADS:
        return list(facts.threads)

    @cache
    def is_code(address: int) -> bool:
        mapping = memory.mapping_at(address)
        return bool(mapping.flags & EXECUTABLE if mapping else facts.object_at(address))

    seen: Counter[Hashable] = Counter()
    ranks = {}
    for thread in facts.threads:
        place = (thread.pc, thread.sp % PAGE)
        calls = (place, frozenset(filter(is_code, memory.words(thread.sp, _STACK_BYTES_SCANNED))))
        # Stale words can make equal stacks look different, so a new place counts before new calls.
        ranks[thread] = (thread.tid not in first, seen[place] > 0, seen[calls], seen[place])
        seen.update([place, calls])
    chosen = set(sorted(facts.threads, key=ranks.__getitem__)[:MAX_THREADS])
    return [thread for thread in facts.threads if thread in chosen]


def _stack(
    facts: CoreFacts, thread: CoreThread, name: str | None, frames: list[Frame], count: int | None = None
) -> ThreadStack:
    """Describes a thread with `count` frames, or else with a few that include the user's innermost one."""
    own = next((index for index, frame in enumerate(frames) if frame.user_code), 0)
    count = count or max(FRAMES_OF_OTHER_THREADS, own + 1)
    return ThreadStack(
        id=str(thread.tid),
        target_id=f"pid {facts.pid} tid {thread.tid}",
        name=name,
        state=thread.state,
        faulting=thread is facts.threads[0] and facts.signal is not None,
        frames=tuple(frames[:count]),
        pid=facts.pid,
        tid=thread.tid,
        phase=phase_of(frames),
        more_frames=len(frames) > count or None,
    )


def _chosen_thread(facts: CoreFacts, query: CrashQuery) -> CoreThread:
    for thread in facts.threads:
        if query.thread in (None, str(thread.tid)):
            return thread
    known = ", ".join(str(thread.tid) for thread in facts.threads[:MAX_THREADS])
    raise invalid_argument("thread", f"the core has no thread {query.thread}", f"Its threads are {known}.")


async def _in_detail(reader: StackReader, crash: Crash, frames: list[Frame], with_locals: int) -> list[Frame]:
    """Adds source lines and locals to the user's first frames. Those of libraries seldom hold the cause."""
    tid = crash.first.facts.threads[0].tid
    own = [frame for frame in crash.first.frames if frame.user_code and frame.line]
    detailed = {}
    # Before main, a caller's line may name the global that is to blame.
    for index, frame in enumerate(own[: max(with_locals, 3 if crash.first.phase == "before_main" else 1)]):
        frame = await reader.with_source(frame)
        detailed[frame.level] = await reader.with_locals(tid, frame) if index < with_locals else frame
    if in_handler := crash.in_handler and crash.in_handler.user_frame:
        detailed[in_handler.level] = await reader.with_source(in_handler)
    return [detailed.get(frame.level, frame) for frame in frames]


async def _select(
    reader: StackReader, tid: int, frames: list[Frame], level: int, query: CrashQuery
) -> tuple[Frame, tuple[Evaluation, ...]]:
    deepest = frames[-1].level if frames else -1
    frame = await reader.frame(tid, level) if level <= deepest else None
    if frame is None:
        hint = f"Give a level up to {deepest}."
        raise invalid_argument("frame", f"thread {tid} has no frame {level}", hint)
    frame = await reader.with_locals(tid, await reader.with_source(frame))
    options = reader.frame_options(tid, level)
    values = [await evaluate(reader.gdb, options, text, members=query.members) for text in query.expressions]
    return frame, tuple(values)
