"""Finds the frame that a watched variable lies in, and tells when it has gone and others use its memory."""

from dataclasses import dataclass

from qnx_workbench.debugger.expressions import evaluating, parse_integer
from qnx_workbench.debugger.live.process import Process
from qnx_workbench.debugger.mi import quote

MAX_FRAMES_SEARCHED = 32
MAX_FRAMES_LISTED = 128
_STACK_BYTES = 64 * 1024 * 1024
_RED_ZONE_BYTES = 128


@dataclass(frozen=True, kw_only=True)
class WatchedFrame:
    breakpoint: str
    """The number of a breakpoint that is hit when the frame returns."""
    thread: int
    returns_to: int
    outermost: str | None
    """The last frame of its stack. It is None where the frame itself is the last, or the stack too deep."""


async def mark_frame(process: Process, thread: int, address: int) -> WatchedFrame | None:
    """If the address lies in a frame of this thread, sets a breakpoint for that frame's return."""
    await process.ask("-gdb-set backtrace past-main on")
    try:
        if not (caller := await _find_caller(process, thread, address)):
            return None
    finally:
        await process.ask("-gdb-set backtrace past-main off")
    top, code = caller
    condition = quote(f"(unsigned long) $sp >= {top}")
    (reply,) = await process.ask(f"-break-insert -p {thread} -c {condition} *{code:#x}")
    if reply.error:
        return None
    addresses, outermost = await _read_stack(process, thread)
    return WatchedFrame(
        breakpoint=reply.fields["bkpt"]["number"],
        thread=thread,
        returns_to=code,
        outermost=outermost if code in addresses else None,
    )


async def was_unwound(process: Process, frame: WatchedFrame) -> bool:
    """Whether it went without returning, as by an exception, a longjmp or its thread's end.

    An overrun can also take the return address off the stack, but the stack then ends somewhere else.
    """
    if frame.thread not in process.threads:
        return True
    if not frame.outermost:
        return False
    addresses, outermost = await _read_stack(process, frame.thread)
    return frame.returns_to not in addresses and outermost == frame.outermost


async def _find_caller(process: Process, thread: int, address: int) -> tuple[int, int] | None:
    """Returns the stack pointer and the program counter of the first frame that lies above `address`."""
    for level in range(MAX_FRAMES_SEARCHED):
        options = f"--thread {thread} --frame {level}"
        replies = await process.ask(
            *(evaluating(f"(unsigned long) ${name}", options) for name in ("sp", "pc"))
        )
        top, code = (parse_integer(reply.fields.get("value", "")) for reply in replies)
        if not (top and code) or (level == 0 and not -_RED_ZONE_BYTES <= address - top < _STACK_BYTES):
            return None
        if level and top > address:
            return top, code
    return None


async def _read_stack(process: Process, thread: int) -> tuple[set[int], str | None]:
    (reply,) = await process.ask(f"-stack-list-frames --thread {thread} 0 {MAX_FRAMES_LISTED - 1}")
    frames = reply.fields.get("stack", [])
    if not 0 < len(frames) < MAX_FRAMES_LISTED:
        return set(), None
    last = frames[-1]
    return {int(frame["addr"], 16) for frame in frames}, "main" if last.get("func") == "main" else last[
        "addr"
    ]
