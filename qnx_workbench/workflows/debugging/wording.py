"""The sentences of a debugging session: where it stands, how it ended, and what each one did."""

from collections.abc import Sequence
from dataclasses import replace

from qnx_workbench.debugger.cpp_names import shorten_name
from qnx_workbench.debugger.live.process import Halt
from qnx_workbench.debugger.phases import place_of
from qnx_workbench.model.debugging import Motion, Stop, StopReason, Trigger
from qnx_workbench.model.text import list_some

_MOST_NAMED = 8
_MOVES: dict[Motion, str] = {
    "continue": "continued",
    "next": "stepped over",
    "step": "stepped in",
    "finish": "stepped out",
}
_WHY: dict[StopReason, str] = {
    "attached": "is attached to, and stopped",
    "breakpoint": "is stopped at a breakpoint",
    "watchpoint": "is stopped",
    "step": "is stopped",
    "finished": "is stopped",
    "paused": "is paused",
    "signal": "is stopped",
}
_ENDINGS = {
    "time_limit": "It had been stopped too long, with nobody acting.",
    "deadline": "Its run had reached its deadline, or was deadlocked.",
    "stopped": "It was being stopped, or the workbench was ending.",
    "exec": "It has run another program in its place. Attach again to debug that.",
    "cancelled": "The call that waited for it was cancelled.",
}


def reason_of(halt: Halt, hit: Sequence[Trigger]) -> StopReason:
    if hit:
        return "watchpoint" if any(trigger.watch for trigger in hit) else "breakpoint"
    if halt.kind in ("signal", "finished", "paused"):
        return halt.kind
    return "paused" if halt.kind == "failed" else "step"


def where(stop: Stop) -> str:
    if not (frame := stop.frame):
        return "an unknown place"
    place = place_of(replace(frame, function=frame.function and shorten_name(frame.function)))
    called = [inner.function for inner in stop.frames if inner.level < frame.level and inner.function]
    return f"{place}, inside {shorten_name(called[-1])}" if called else place


def summarise_stop(program: str, stop: Stop, thread_count: int) -> str:
    thread = f", thread {stop.thread}" if thread_count > 1 else ""
    parts = [f"{program} {_WHY[stop.reason]} in {where(stop)}{thread}."]
    if stop.signal_name:
        parts.append(f"It is about to get {stop.signal_name}.")
    if stop.watch:
        parts.append(f"{stop.watch} was changed from {stop.old} to {stop.new} at {stop.written_at}.")
    if stop.returned:
        parts.append(f"The call returned {stop.returned}.")
    return " ".join(filter(None, [*parts, stop.note]))


def summarise_end(program: str, reason: str, halt: Halt, problem: str, ending: str | None) -> str:
    if halt.kind == "exited":
        # gdb gives the status in octal.
        status = f"exited with status {int(halt.fields.get('exit-code', '0'), 8)}"
        return f"{program} {f'died of {halt.signal}' if halt.signal else status}."
    if reason == "exited":
        return f"{program} was killed while it was stopped."
    if reason == "debugger_lost":
        return f"The debugger was lost: {problem} {ending or f'The target lets {program} go on.'}"
    if reason == "own_gdb":
        return f"The person has taken {program} into a gdb of their own."
    if halt.kind == "signal":
        return f"{program} was let go to take its {halt.signal}."
    return f"The debugger has let {program} go. {_ENDINGS.get(reason, 'It runs on.')}"


def of_move(motion: Motion, count: int) -> str:
    return _MOVES[motion] + (f" {count} times" if count > 1 else "")


def of_stop(stop: Stop, move: tuple[Motion, int] | None) -> str:
    if stop.reason == "paused" or not move:
        return f"{'paused it' if move else 'attached'} in {where(stop)}"
    return f"{of_move(*move)}, to {where(stop)}"


def of_breakpoints(triggers: Sequence[Trigger]) -> str:
    named = list_some([trigger.label for trigger in triggers], _MOST_NAMED)
    return f"set the breakpoints to {named}" if triggers else "cleared the breakpoints"


def of_watches(expressions: Sequence[str]) -> str:
    return (
        f"set the watches to {list_some(list(expressions), _MOST_NAMED)}"
        if expressions
        else "cleared the watches"
    )
