"""Reads a stopped process: its stacks, its locals, and the line that wrote a watched value."""

import posixpath
import re
from dataclasses import dataclass, replace
from typing import Any

from qnx_workbench.debugger.cpp_names import shorten_name
from qnx_workbench.debugger.expressions import evaluating, shorten
from qnx_workbench.debugger.live.breakpoints import Point
from qnx_workbench.debugger.live.process import MAX_CELL_CHARACTERS, Halt, Process
from qnx_workbench.debugger.live.symbols import LiveSymbols
from qnx_workbench.debugger.phases import address_of, innermost_own
from qnx_workbench.debugger.sources import CONTEXT_LINES, Sources
from qnx_workbench.debugger.stacks import StackReader
from qnx_workbench.elf.core_facts import CoreFacts
from qnx_workbench.model.crashes import Frame, ThreadStack
from qnx_workbench.model.errors import invalid_argument
from qnx_workbench.model.targets import Arch, Os

MAX_FRAMES = 48
MAX_THREADS = 64
MAX_THREADS_WITH_FRAMES = 16
FRAMES_TO_THE_WRITER = 16
# SIGTRAP with the code TRAP_HWBKPT.
_STOPPED_BY_A_WATCH = "$_siginfo.si_signo == 5 && $_siginfo.si_code == 4"


@dataclass(frozen=True, kw_only=True)
class Write:
    """A change of a watched value. `frame` is the user's, at the line that wrote or that called `via`."""

    old: str | None = None
    new: str | None = None
    frame: Frame
    via: str | None
    also: tuple[str, ...] = ()
    """Other threads' writes at the same moment. The new value may be from any of them."""

    @property
    def place(self) -> str:
        frame = self.frame
        return f"{posixpath.basename(frame.file)}:{frame.line}" if frame.file else frame.label


class StopReader:
    """Reads frames as a crash report does, so that both have the same shape."""

    def __init__(self, process: Process, symbols: LiveSymbols, sources: Sources, os: Os, arch: Arch) -> None:
        self._process = process
        self._symbols = symbols
        self._sources = sources
        self._call_bytes = 5 if arch == "x86_64" else 4
        self._facts = CoreFacts(
            os=os,
            arch=arch,
            pid=process.pid,
            signal=None,
            threads=(),
            program=None,
            libraries=(),
            build_id_source="note",
            mappings=(),
        )

    async def reader(self) -> StackReader:
        layout = await self._symbols.complete()
        libraries = tuple(module.loaded for module in layout.modules if module.loaded is not layout.program)
        facts = replace(self._facts, program=layout.program, libraries=libraries)
        return StackReader(self._process.gdb, facts, layout.modules, self._sources, self._process.numbers)

    async def frames(self, tid: int, count: int = MAX_FRAMES) -> list[Frame]:
        if tid not in self._process.numbers:
            await self._process.learn_threads()
        if tid not in self._process.numbers:
            known = ", ".join(map(str, list(self._process.numbers)[:MAX_THREADS]))
            raise invalid_argument("thread", f"the process has no thread {tid}", f"Its threads are {known}.")
        return await (await self.reader()).frames(tid, scanned=count)

    async def in_detail(
        self, tid: int, frames: list[Frame], level: int | None = None
    ) -> tuple[list[Frame], list[str]]:
        """Gives source and locals to the frame at `level`, or the user's innermost, with any warnings."""
        own = innermost_own(frames)
        wanted = level if level is not None else own.level if own else 0
        if not (frame := next((frame for frame in frames if frame.level == wanted), None)):
            if level is None:
                return frames, []
            hint = f"Give a level up to {frames[-1].level if frames else 0}."
            raise invalid_argument("frame", f"thread {tid} has no frame {level}", hint)
        reader = await self.reader()
        detailed = await reader.with_locals(tid, await reader.with_source(frame))
        return [detailed if each is frame else each for each in frames], reader.warnings

    async def with_source(self, frame: Frame, context: int = CONTEXT_LINES) -> Frame:
        return await (await self.reader()).with_source(frame, context)

    async def threads(self, *, with_frames: bool, but: int) -> tuple[ThreadStack, ...]:
        """Lists the threads. A stack costs round trips, so at most the first few have one."""
        process = self._process
        if with_frames or process.threads - set(process.numbers.values()):
            await process.learn_threads()
        stacks = []
        for index, (tid, name) in enumerate(list(process.names.items())[:MAX_THREADS]):
            is_read = with_frames and tid != but and index < MAX_THREADS_WITH_FRAMES
            stacks.append(
                ThreadStack(
                    id=str(tid),
                    target_id=f"pid {process.pid} tid {tid}",
                    name=name,
                    state=None,
                    faulting=False,
                    frames=tuple(await self.frames(tid, MAX_FRAMES // 2)) if is_read else (),
                    pid=process.pid,
                    tid=tid,
                )
            )
        return tuple(stacks)

    async def write(self, halt: Halt, point: Point, frames: list[Frame]) -> Write:
        """Says who changed a watched value. The processor stops after the write, maybe on the next line."""
        pairs = zip(_listed(halt.fields.get("wpt")), _listed(halt.fields.get("value")), strict=False)
        values = next((value for watched, value in pairs if watched["number"] == point.number), {})
        old, new = (shorten(values.get(name), MAX_CELL_CHARACTERS) for name in ("old", "new"))
        others = []
        for number in await self._others_that_wrote(halt.thread):
            other = await self._writer(
                await self.frames(await self._process.tid(number), FRAMES_TO_THE_WRITER)
            )
            others.append(f"{shorten_name(other.frame.label)} at {other.place}")
        return replace(await self._writer(frames), old=old, new=new, also=tuple(dict.fromkeys(others)))

    async def _writer(self, frames: list[Frame]) -> Write:
        frame = innermost_own(frames) or frames[0]
        if frame is not frames[0]:
            return Write(frame=frame, via=await self._callee(frame, frames))
        return Write(frame=await self._just_before(frame) if frame.line else frame, via=None)

    async def _others_that_wrote(self, reported: int) -> list[int]:
        """Returns the threads that a watchpoint has stopped too. gdb reads the value once, and names one.

        An Arm processor stops before the write, so there the others have not written yet.
        """
        others = sorted(self._process.threads - {reported})[:MAX_THREADS]
        if not others or (self._facts.os, self._facts.arch) != ("linux", "x86_64"):
            return []
        replies = await self._process.ask(
            *(evaluating(_STOPPED_BY_A_WATCH, f"--thread {each}") for each in others)
        )
        answers = (reply.fields.get("value") for reply in replies)
        return [number for number, answer in zip(others, answers, strict=True) if answer in ("1", "true")]

    async def _callee(self, caller: Frame, frames: list[Frame]) -> str:
        """Names what `caller` called. A C library's strcpy has no name, but the call to it has."""
        inner = frames[frames.index(caller) - 1]
        if inner.function:
            return shorten_name(inner.function)
        end = address_of(caller)
        (reply,) = await self._process.ask(
            f"-data-disassemble -s {end - self._call_bytes:#x} -e {end:#x} -- 0"
        )
        named = re.search(
            r"<([\w.]+)@plt>", "".join(row["inst"] for row in reply.fields.get("asm_insns", ()))
        )
        return named[1] if named else inner.library or inner.label

    async def _just_before(self, frame: Frame) -> Frame:
        address = address_of(frame)
        (reply,) = await self._process.ask(f"-data-disassemble -s {address - 1:#x} -e {address:#x} -- 4")
        row: dict[str, str] = next(iter(reply.fields.get("asm_insns", ())), {})
        if "line" not in row:
            return frame
        fullname = posixpath.normpath(row.get("fullname", row["file"]))
        return replace(frame, line=int(row["line"]), file=row["file"], fullname=fullname)


def _listed(value: Any) -> list[dict[str, Any]]:
    """pygdbmi gives a list for a name that a record has twice."""
    return value if isinstance(value, list) else [value] if value else []
