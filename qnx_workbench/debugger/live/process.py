"""Resumes a live process and waits for its next stop, in the way that QNX's gdb allows.

That gdb has no asynchronous mode: it reads no command while the process runs, and only an interrupt, of which
there must be exactly one, brings it back.
"""

import asyncio
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from qnx_workbench.debugger.expressions import evaluating, refusal, refusal_without_guard, shorten
from qnx_workbench.debugger.mi import GdbEnded, GdbEvent, GdbReply, Mi, console
from qnx_workbench.debugger.stacks import tid_of
from qnx_workbench.model.debugging import error_cell
from qnx_workbench.model.errors import WorkbenchError

ANSWER_TIMEOUT_S = 120
INTERRUPT_AGAIN_S = 0.5
MAX_CELL_CHARACTERS = 400
FATAL_SIGNALS = ("SIGSEGV", "SIGBUS", "SIGFPE", "SIGILL", "SIGABRT", "SIGSYS", "SIGTRAP", "SIGPIPE")
_MAY_WRITE = "-gdb-set may-write-memory {}"
_PAUSES = ("SIGINT", "SIGSTOP", "0")
_ERRNO = re.compile(r"(?<![\w.>&:])errno\b")
_FAILED_CONDITION = re.compile(r"Error in testing.*?:\n(.*)", re.DOTALL)

HaltKind = Literal["hit", "step", "finished", "paused", "signal", "forked", "exec", "exited", "failed"]
_KINDS: dict[str, HaltKind] = {
    "breakpoint-hit": "hit",
    "watchpoint-trigger": "hit",
    "function-finished": "finished",
    "fork": "forked",
    "vfork": "forked",
    "exec": "exec",
    "exited": "exited",
    "exited-normally": "exited",
    "exited-signalled": "exited",
}


@dataclass(frozen=True, kw_only=True)
class Halt:
    """Why gdb is listening again. `fields` are those of its `stopped` record."""

    kind: HaltKind
    fields: dict[str, Any] = field(default_factory=dict)
    problem: str | None = None
    """Why it could not be resumed, or why a breakpoint's condition could not be tested."""

    @property
    def thread(self) -> int:
        """gdb's own number for the thread."""
        return int(self.fields.get("thread-id", 1))

    @property
    def signal(self) -> str | None:
        return self.fields.get("signal-name")


def settings_for(*, pauses_with: str, stops_on_sigpipe: bool) -> list[str]:
    """Returns commands of gdb's console by which only a fatal signal, or a pause, stops the process."""
    fatal = " ".join(
        name for name in FATAL_SIGNALS if name != "SIGTRAP" and (stops_on_sigpipe or name != "SIGPIPE")
    )
    return [
        "handle all nostop noprint pass",
        f"handle {fatal} stop print pass",
        "handle SIGINT nostop noprint pass",
        f"handle {pauses_with} stop print nopass",
        # Stepping passes over the standard library's templates, which are compiled into the program.
        "skip -rfunction ^(std|__gnu_cxx)::",
    ]


class Process:
    """One attached process. Its methods, but for `interrupt`, are for while it is stopped."""

    def __init__(
        self, gdb: Mi, pid: int, send_interrupt: Callable[[], None], *, gdb_writes: bool, may_repeat: bool
    ) -> None:
        """With `gdb_writes`, gdb may have to write its breakpoints into memory itself, as it resumes.

        With `may_repeat`, an interrupt is sent again until the process stops. That is for a SIGSTOP that goes
        straight to the process, which gdb may take for one of those with which it stops threads.
        """
        self._gdb_writes = gdb_writes
        self._may_repeat = may_repeat
        self.gdb = gdb
        self.pid = pid
        self.is_running = False
        self.has_exited = False
        self.is_leaving = False
        self.is_cpp = False
        self.numbers: dict[int, int] = {}
        """gdb's number for each tid that has been asked about."""
        self.names: dict[int, str | None] = {}
        self.threads: set[int] = set()
        """gdb's numbers of the threads that are alive."""
        self.listeners: list[Callable[[GdbEvent], None]] = []
        self._send_interrupt = send_interrupt
        self.halt = Halt(kind="paused")
        """The latest."""
        self._is_interrupted = self._has_resumed = False
        self._stopped = asyncio.Event()
        self._halted: asyncio.Future[GdbEvent] | None = None
        self._said = ""
        self._ending: GdbEvent | None = None
        gdb.on_event = self._on_event

    async def attach(self) -> str | None:
        """Attaches, and returns gdb's complaint if that fails."""
        halt = await self._until_halt(f"-target-attach {self.pid}")
        return "it has ended" if self.has_exited else halt.problem

    async def ask(self, *commands: str) -> list[GdbReply]:
        try:
            async with asyncio.timeout(ANSWER_TIMEOUT_S):
                replies = await self.gdb.ask_all(list(commands))
                # An interrupt that came just after a stop ends the next command instead.
                for index in (index for index, reply in enumerate(replies) if reply.error == "Quit"):
                    replies[index] = await self.gdb.ask(commands[index])
        except TimeoutError:
            raise GdbEnded(f"gdb did not answer in {ANSWER_TIMEOUT_S} s.") from None
        return replies

    async def resume(self, command: str) -> Halt:
        """Gives a command that resumes the process, and returns at its next stop."""
        while True:
            if self.is_leaving:
                raise GdbEnded("The debugger is letting go.")
            halt = await self._until_halt(command)
            was_asked = self._is_interrupted
            self._is_interrupted = False
            # The signal of an earlier pause may have lost its race with a breakpoint, and arrive only now.
            is_stale = halt.kind == "paused" and not was_asked
            if not is_stale:
                return halt

    def interrupt(self) -> None:
        """Asks a running process to stop. QNX's gdb takes a second interrupt as leave to give it up."""
        if self.is_running and not self._is_interrupted:
            self._is_interrupted = True
            # A gdb that has not yet resumed the process would take it as meant for itself.
            if self._has_resumed:
                self._interrupt_until(self._halted)

    async def stop(self) -> None:
        """Returns once the process is stopped, whoever has resumed it."""
        while self.is_running:
            self.interrupt()
            await self._stopped.wait()

    async def tid(self, number: int) -> int:
        """Returns the system's id of a thread. Asking costs round trips, so it is done once for each."""
        if number not in self.numbers.values():
            await self.learn_threads(number)
        return next((tid for tid, known in self.numbers.items() if known == number), number)

    async def learn_threads(self, number: int | None = None) -> None:
        (reply,) = await self.ask(f"-thread-info {number or ''}")
        for thread in reply.fields.get("threads", []):
            tid = tid_of(thread) or int(thread["id"])
            self.numbers[tid], self.names[tid] = int(thread["id"]), thread.get("name")

    def refusal(self, expression: str) -> str | None:
        """Returns why an expression may not reach this gdb, if it may not."""
        unguarded = self.gdb.may_call and not refusal(expression)
        return refusal_without_guard(expression, is_cpp=self.is_cpp) if unguarded else refusal(expression)

    async def values(self, expressions: Sequence[str], number: int, level: int = 0) -> dict[str, str]:
        """Returns each expression's text in a frame. One that fails has its error, and spoils no other."""
        values = {text: error_cell(reason) for text in expressions if (reason := self.refusal(text))}
        allowed = [text for text in dict.fromkeys(expressions) if text not in values]
        options = f"--thread {number} --frame {level}"
        # errno has no type without the C library's debug information.
        typed = (_ERRNO.sub("(int) errno", text) for text in allowed)
        replies = await self.ask(*(evaluating(text, options) for text in typed)) if allowed else []
        for text, reply in zip(allowed, replies, strict=True):
            said = error_cell(reply.error) if reply.error else reply.fields.get("value", "")
            values[text] = shorten(said, MAX_CELL_CHARACTERS) or ""
        return {text: values[text] for text in expressions}

    async def detach(self, *, drops_signals: bool) -> None:
        dropping = [console(f"handle {' '.join(FATAL_SIGNALS)} nopass")] if drops_signals else []
        *_, detached = await self.ask(*dropping, _MAY_WRITE.format("on"), console("delete"), "-target-detach")
        if detached.error:
            raise WorkbenchError("gdb_failed", f"gdb could not detach: {detached.error}", "")

    async def _until_halt(self, command: str) -> Halt:
        self._halted, self._said = asyncio.get_running_loop().create_future(), ""
        self.is_running = True
        self._stopped.clear()
        try:
            *_, reply = await self.ask(*[_MAY_WRITE.format("on")] * self._gdb_writes, command)
            self._has_resumed = not reply.error
            if self._has_resumed and self._is_interrupted:
                self._interrupt_until(self._halted)
            event = GdbEvent("error", {"msg": reply.error}) if reply.error else await self._halted
            self._has_resumed = False
            if event.name == "ended":
                raise GdbEnded(event.fields["msg"])
            self.halt = self._read_halt(event)
            self.has_exited |= self.halt.kind == "exited"
            if not self.has_exited:
                await self.ask(_MAY_WRITE.format("off"))
            return self.halt
        finally:
            self.is_running, self._has_resumed, self._halted = False, False, None
            self._stopped.set()

    def _interrupt_until(self, halted: asyncio.Future[GdbEvent] | None) -> None:
        if halted and not halted.done():
            self._send_interrupt()
            if self._may_repeat:
                halted.get_loop().call_later(INTERRUPT_AGAIN_S, self._interrupt_until, halted)

    def _read_halt(self, event: GdbEvent) -> Halt:
        fields, reason = event.fields, event.fields.get("reason")
        reason = reason[0] if isinstance(reason, list) else reason
        was_cut = bool(re.search(r"^Quit$", self._said, re.MULTILINE)) or fields.get("msg") == "Quit"
        if event.name == "error":
            said = " ".join(self._said.replace("Warning:", "").split()) or fields.get("msg", "")
            return Halt(kind="paused" if was_cut else "failed", problem=said[:300])
        if reason == "signal-received":
            return Halt(kind="paused" if fields.get("signal-name") in _PAUSES else "signal", fields=fields)
        failed = _FAILED_CONDITION.search(self._said)
        if failed and was_cut:
            # An interrupt that lands while gdb tests a condition is reported as a hit.
            return Halt(kind="paused", fields=fields)
        problem = failed[1].strip().partition("\n")[0] if failed else None
        return Halt(kind=_KINDS.get(reason or "", "step"), fields=fields, problem=problem)

    def _on_event(self, event: GdbEvent) -> None:
        outcome = event if event.name in ("stopped", "error", "ended") else None
        if event.name == "log":
            self._said = (self._said + event.fields["msg"])[-2000:]
            # An interrupt that lands while gdb handles a stop, or the exit, ends that with no record.
            if event.fields["msg"] == "Quit\n" and self._has_resumed:
                outcome = self._ending or GdbEvent("error", {"msg": "Quit"})
        elif event.name == "thread-group-exited":
            self._ending = GdbEvent("stopped", event.fields | {"reason": "exited"})
        elif event.name == "thread-group-started":
            self._ending = None
        elif event.name == "thread-created":
            self.threads.add(int(event.fields["id"]))
        elif event.name == "thread-exited":
            self.threads.discard(number := int(event.fields["id"]))
            for tid in [tid for tid, known in self.numbers.items() if known == number]:
                del self.numbers[tid], self.names[tid]
        if outcome and self._halted and not self._halted.done():
            self._halted.set_result(outcome)
        for listener in self.listeners:
            listener(event)
