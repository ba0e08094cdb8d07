"""Reads threads, frames, locals and registers from a gdb that has loaded a process."""

import asyncio
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from qnx_workbench.debugger.expressions import parse_integer, read_values, shorten, type_of
from qnx_workbench.debugger.folding import fold
from qnx_workbench.debugger.mi import Mi
from qnx_workbench.debugger.modules import Module
from qnx_workbench.debugger.phases import QNX_SIGNAL_STUB, address_of
from qnx_workbench.debugger.sources import CONTEXT_LINES, Sources
from qnx_workbench.elf.core_facts import CoreFacts
from qnx_workbench.model.crashes import Frame, Variable
from qnx_workbench.model.errors import WorkbenchError

MAX_DEPTH = 20_000
"""gdb takes longer for each frame the deeper it goes."""
MAX_LOCALS = 64
MAX_LOCAL_CHARACTERS = 400
_OUTERMOST_FRAMES = 48

# "LWP 7", "Thread 0x7f00 (LWP 7)", from gdbserver "Thread 9.7", or from the SDP's gdb "pid 9 tid 7".
_TID = re.compile(r"(?:LWP|tid) (\d+)|^process (\d+)$|^Thread \d+\.(\d+)")
# The system's headers, and the sources of the compilers' runtimes, which may be linked in statically.
_SYSTEM_SOURCE = re.compile(
    r"/usr/include/|/include/(c\+\+/|g\+\+-v)|/lib(64)?/(gcc(-cross)?|clang)/|-linux-(gnu|musl)/include/"
    r"|(^|/)(libstdc\+\+-v3|libsanitizer|libgcc|libcxx(abi)?/(src|include)|compiler-rt/lib)/"
)
_RUNTIME_FUNCTION = re.compile(r"_|std::|(abort|raise|gsignal|pthread_\w+|start_thread|clone3?)$")


class StackReader:
    """Turns gdb's answers into frames, marks the user's code, and notes in `warnings` what is missing."""

    def __init__(
        self,
        gdb: Mi,
        facts: CoreFacts,
        modules: Sequence[Module],
        sources: Sources,
        numbers: dict[int, int] | None = None,
    ) -> None:
        """`numbers` are gdb's own for each tid, where the caller keeps them. `list_threads` finds them."""
        self.gdb = gdb
        self.warnings: list[str] = []
        self._facts = facts
        self._modules = modules
        self._sources = sources
        self._numbers = {} if numbers is None else numbers

    async def list_threads(self) -> dict[int, str | None]:
        """Returns the name of each thread that gdb found, by tid. Call it before the other methods."""
        names = {}
        for thread in (await self.gdb.ask("-thread-info")).fields.get("threads", []):
            if tid := tid_of(thread):
                self._numbers[tid], names[tid] = int(thread["id"]), thread.get("name")
        if self._facts.threads[0].tid not in names:
            hint = "Check that this gdb supports the core's architecture: `qnx-workbench doctor`."
            raise WorkbenchError("gdb_failed", "gdb found none of the core's threads.", hint)
        return names

    def frame_options(self, tid: int, level: int) -> str:
        return f"--thread {self._numbers[tid]} --frame {level}"

    async def frames(self, tid: int, *, scanned: int, to_the_end: bool = False) -> list[Frame]:
        """Returns the first `scanned` frames, folded. `to_the_end` adds a deep recursion's outermost."""
        frames = await self._listed(tid, 0, scanned)
        if to_the_end and len(frames) == scanned and any(frame.folded for frame in fold(frames)):
            reply = await self.gdb.ask(f"-stack-info-depth --thread {self._numbers[tid]} {MAX_DEPTH}")
            depth = int(reply.fields.get("depth", 0))
            if depth >= MAX_DEPTH:
                self.warnings.append(f"Thread {tid} is over {MAX_DEPTH} frames deep; the rest was not read.")
            if depth > scanned:
                start = max(scanned, depth - _OUTERMOST_FRAMES)
                frames += await self._listed(tid, start, depth - start)
        return fold(self._as_far_as_known(frames))

    async def frame(self, tid: int, level: int) -> Frame | None:
        return next(iter(await self._listed(tid, level, 1)), None)

    async def with_locals(self, tid: int, frame: Frame) -> Frame:
        # One form gives the types, and the other the values of structures and arrays.
        command = f"-stack-list-variables {self.frame_options(tid, frame.level)}"
        typed, valued = await self.gdb.ask_all([f"{command} --simple-values", f"{command} --all-values"])
        pairs = zip(typed.fields.get("variables", []), valued.fields.get("variables", []), strict=False)
        variables = tuple(
            Variable(
                name=local["name"],
                type=type_of(local),
                value=shorten(whole.get("value"), MAX_LOCAL_CHARACTERS),
                arg="arg" in local,
            )
            for local, whole in pairs
            if local["name"] not in ("__PRETTY_FUNCTION__", "__func__")
        )
        if len(variables) > MAX_LOCALS:
            self.warnings.append(
                f"{frame.label} has {len(variables)} locals, of which {MAX_LOCALS} are shown; "
                "`expressions` reads any."
            )
        return replace(frame, locals=variables[:MAX_LOCALS])

    async def with_source(self, frame: Frame, context: int = CONTEXT_LINES) -> Frame:
        module = self._module_of(address_of(frame), frame.level)
        build_id = module and module.loaded.build_id
        if not (build_id and frame.fullname and frame.line):
            return frame
        lines = await asyncio.to_thread(self._sources.around, build_id, frame.fullname, frame.line, context)
        if lines is None and self._sources.was_left_out(build_id, frame.fullname):
            self.warnings.append(f"No lines of {frame.file} are shown: it has changed since the build.")
        elif lines and not self._sources.is_proven(build_id, frame.fullname):
            doubt = "were matched by date, and may not be those that were compiled"
            self.warnings.append(f"The lines of {frame.file} {doubt}.")
        return replace(frame, source=lines)

    async def registers(self, tid: int, level: int, names: Sequence[str]) -> dict[str, int]:
        """Returns those of the named registers that gdb knows in a frame, as unsigned numbers."""
        values = await read_values(
            self.gdb, [f"(long) ${name}" for name in names], self.frame_options(tid, level)
        )
        numbers = {name: parse_integer(values[f"(long) ${name}"]) for name in names}
        return {name: number % 2**64 for name, number in numbers.items() if number is not None}

    async def instruction_at(self, address: int) -> str | None:
        reply = await self.gdb.ask(f"-data-disassemble -s {address:#x} -e {address + 1:#x} -- 0")
        return next((" ".join(row["inst"].split()) for row in reply.fields.get("asm_insns", [])), None)

    async def _listed(self, tid: int, start: int, count: int) -> list[Frame]:
        reply = await self.gdb.ask(
            f"-stack-list-frames --thread {self._numbers[tid]} {start} {start + count - 1}"
        )
        if reply.error and start == 0:
            self.warnings.append(f"Thread {tid}: {reply.error}")
        return [self._frame(fields) for fields in reply.fields.get("stack", [])]

    def _as_far_as_known(self, frames: list[Frame]) -> list[Frame]:
        """Cuts the stack after `main`, or where unwind tables are lacking and gdb would guess."""
        mains = [index for index, frame in enumerate(frames) if frame.function == "main"]
        for index, frame in enumerate(frames):
            module = self._module_of(address_of(frame), frame.level)
            if module and not module.can_unwind:
                self.warnings.append(
                    f"Stacks stop at {module.loaded.path}: no file with build ID {module.loaded.build_id} "
                    "was found. Put it in the workspace, or in a folder named in symbol_dirs."
                )
                return frames[: index + 1]
            if frame.function == QNX_SIGNAL_STUB:
                self.warnings.append(
                    "A stack ends at a signal handler: this gdb cannot see what it interrupted."
                )
                return frames[: index + 1]
            if index and frame.address == "0x0":
                return frames[:index]
            is_garbage = index and not (frame.function or module or self._facts.mapping_at(address_of(frame)))
            if index in mains[-1:] or is_garbage:
                return frames[: index + 1]
        return frames

    def _module_of(self, address: int, level: int) -> Module | None:
        # A return address may lie just past the end of its function.
        loaded = self._facts.object_at(address - (level > 0))
        return next((module for module in self._modules if module.loaded is loaded), None)

    def _frame(self, fields: dict[str, Any]) -> Frame:
        level, address = int(fields["level"]), fields.get("addr", "")
        is_known = address.startswith("0x")
        module = self._module_of(int(address, 16), level) if is_known else None
        function = None if fields.get("func", "??") == "??" else fields["func"]
        fullname = _path(fields.get("fullname"))
        library = module.loaded if module and module.loaded is not self._facts.program else None
        return Frame(
            level=level,
            function=function,
            file=_path(fields.get("file")),
            fullname=os.path.normpath(fullname) if fullname and os.path.isabs(fullname) else None,
            line=int(fields["line"]) if "line" in fields else None,
            address=hex(int(address, 16)) if is_known else None,
            library=library.name if library else None,
            library_offset=hex(int(address, 16) - library.base) if library and not function else None,
            user_code=bool(module and self._is_user_code(module, function, fullname)),
        )

    def _is_user_code(self, module: Module, function: str | None, source: str | None) -> bool:
        if source:
            return module.own and not _SYSTEM_SOURCE.search(source)
        # In a program with debug information, what has none was linked in from a system library.
        is_bare_program = module.loaded is self._facts.program and module.debug is None
        return is_bare_program and not _RUNTIME_FUNCTION.match(function or "")


def tid_of(thread: dict[str, Any]) -> int | None:
    """Returns the system's id of a thread that gdb has listed."""
    found = _TID.search(thread["target-id"])
    return int(found[1] or found[2] or found[3]) if found else None


def _path(text: str | None) -> str | None:
    """Restores the bytes of a path that are not UTF-8, which pygdbmi leaves as octal escapes."""
    return text and re.sub(r"\\([23][0-7]{2})", lambda byte: chr(0xDC00 + int(byte[1], 8)), text)
