"""process_stop: a signal for the process that was examined, and for no other that takes its pid."""

import asyncio
import contextlib
import os
import posixpath
import time
from dataclasses import dataclass, replace

from qnx_workbench.host.activity import current_activity
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.targets import ProcessIdentity, ProcessStopped, StepWarning, suggest_sudo
from qnx_workbench.platforms.protocol import ProcessFacts
from qnx_workbench.targets.paths import SYSTEM_DIRECTORIES, WRITABLE_ROOTS, is_below
from qnx_workbench.targets.target import Target
from qnx_workbench.transport.copying import shell
from qnx_workbench.transport.protocol import Transport

KILL_WAIT_S = 2.0
_LONGEST_POLL_S = 0.5

_EXAMINE = """
real() { (cd -P "$1" 2>/dev/null && echo "$PWD"); }
look
resolved=
if [ -L "$program" ]; then resolved=$(readlink -f "$program")
elif [ -n "$program" ] && directory=$(real "${program%/*}/"); then resolved=${directory%/}/${program##*/}
else resolved=$program
fi
printf '%s\\0' "$state" "$born" "$program" "$resolved" "$(real /tmp)" "$(real /data)" "$(real "$1")"
[ "$state" = gone ] || details
"""

# The check and the signal are one command, so that no round trip lies between them.
_SIGNAL = """
look
if [ "$state" != running ] || [ "$born" != "$1" ]; then echo ended
elif [ -z "$3" ]; then echo running
elif [ "$program" != "$2" ]; then echo changed
else kill -s "$3" "$pid" && echo sent
fi
"""


@dataclass(frozen=True, kw_only=True)
class Examined:
    """A process as it was examined, so that it can be recognised again before a signal."""

    identity: ProcessIdentity
    born: str
    exiting: bool
    critical: bool | None
    roots: tuple[str, ...]
    """Where programs that a user put on the target live, as written and as real paths."""
    scratch: str
    helper: str
    program: str
    """The executable as the login sees it, which is compared again before each signal."""
    to_see_more: str | None = None
    """How to learn the executable, if the login's own process hides it."""


async def examine(target: Target, pid: int, *, precisely: bool = True) -> Examined:
    """Finds out what a process runs, and when it began. With `precisely=False` nothing is built or sent."""
    probe, helper = target.system.process_probe, ""
    if probe.uses_helper and precisely:
        # With no SDP and no compiler on the target, stock commands have to do.
        with contextlib.suppress(WorkbenchError):
            helper = await target.native("birth")
    process, facts = await _examine(target, target.transport, pid, helper)
    if facts.path_is == "exact":
        return process
    unknown = replace(process, identity=replace(process.identity, executable=None, real_path=None))
    if target.uid not in (0, facts.uid):
        return unknown
    if target.elevated:
        # Root only looks. The signal is the login's, so sudo lets it stop nobody else's process.
        exact, roots_facts = await _examine(target, target.elevated, pid, helper)
        if roots_facts.path_is == "exact" and exact.born == process.born:
            return replace(exact, program=process.program)
    if facts.path_is == "listed" and process.identity.executable:
        return process
    is_limited = target.uid and not target.elevated
    return replace(unknown, to_see_more=suggest_sudo(target.name) if is_limited else None)


async def _examine(
    target: Target, transport: Transport, pid: int, helper: str
) -> tuple[Examined, ProcessFacts]:
    result = await transport.run(_script(target, pid, helper, _EXAMINE, target.scratch), urgent=True)
    fields = [os.fsdecode(field) for field in result.stdout.split(b"\0")[:-1]]
    if fields[:1] == ["gone"]:
        hint = "It may have ended already. `processes` lists what is running."
        raise WorkbenchError("process_not_found", f"There is no process {pid} on {target.name}.", hint)
    try:
        state, born, program, real_path, real_tmp, real_data, real_scratch, *details = fields
        facts = target.system.process_probe.read(born, details)
    except ValueError:
        message = f"Cannot examine process {pid}: {result.complaint}"
        raise WorkbenchError("remote_failed", message, "Check the target with target_status.") from None
    identity = ProcessIdentity(
        pid=pid,
        name=facts.name,
        args=facts.args,
        ppid=facts.ppid,
        uid=facts.uid,
        start_ns=facts.start_ns,
        executable=program if program.startswith("/") else None,
        real_path=real_path if real_path.startswith("/") else None,
    )
    examined = Examined(
        identity=identity,
        born=born,
        exiting=state == "exiting",
        critical=facts.critical,
        roots=tuple(filter(None, (*WRITABLE_ROOTS, target.scratch, real_tmp, real_data, real_scratch))),
        scratch=real_scratch or target.scratch,
        helper=helper,
        program=program,
    )
    return examined, facts


def refuse_protected(process: Examined, *, anywhere: bool) -> None:
    """Refuses the system's processes and, unless `anywhere`, those that run from outside /tmp and /data."""
    who = process.identity
    paths = [posixpath.normpath(path) for path in (who.executable, who.real_path) if path]
    reason = None
    if who.pid == 1 or process.critical:
        reason = "is critical to the system"
    elif process.exiting and not paths:
        return
    elif process.to_see_more:
        message = f"QNX hides from this login which file process {who.pid} ({who.name}) runs."
        hint = f"{process.to_see_more} A program that was started by its absolute path needs no sudo."
        raise WorkbenchError("process_not_allowed", message, hint)
    elif len(paths) < 2:
        reason = "belongs to another user, or has no executable that can be checked"
    elif is_below(paths[1], f"{process.scratch}/bin"):
        reason = "is the workbench's own helper"
    elif any(is_below(path, system) for path in paths for system in SYSTEM_DIRECTORIES):
        reason = f"runs the system program {who.real_path}"
    elif not anywhere and not all(any(is_below(path, root) for root in process.roots) for path in paths):
        reason = f"runs {who.real_path}, which is not below {' or '.join(WRITABLE_ROOTS)}"
    if reason:
        named = f" ({who.name})" if who.name else ""
        hint = (
            "End a run with run_stop. A service can get a fixed command, for target_action, in config.toml."
        )
        raise WorkbenchError("process_not_allowed", f"Process {who.pid}{named} {reason}.", hint)


async def stop_process(
    target: Target, process: Examined, signal: str, *, grace_s: float, kill_after_grace: bool
) -> ProcessStopped:
    started, who = time.monotonic(), process.identity
    warnings = []
    if process.critical is None and who.start_ns is not None:
        warnings.append(StepWarning("identify", "On QNX 7.1, a process's critical flag is not read."))
    elif process.critical is None:
        unchecked = (
            "No helper could be built, or could read the process, so it was recognised by its executable, "
            "its arguments and pidin's start time, and its critical flag was not read."
        )
        warnings.append(StepWarning("identify", unchecked))
    first = "ended" if process.exiting else await _ask(target, process, signal)
    exited = first == "ended" or (first == "sent" and await _ends_within(target, process, grace_s))
    second = None
    if first == "sent" and not exited and kill_after_grace and signal != "KILL":
        second = await _ask(target, process, "KILL")
        exited = second == "ended" or (second == "sent" and await _ends_within(target, process, KILL_WAIT_S))
    killed = second == "sent" or (first == "sent" and signal == "KILL")
    next_step = None
    if "changed" in (first, second):
        changed = "The process now runs another program, so it was sent nothing more."
        warnings.append(StepWarning("kill", changed))
        next_step = "Look at it with `processes`, then call again."
    elif not exited and killed:
        next_step = "It outlived SIGKILL, so a server or a driver holds it. `diagnose` names which."
    elif not exited:
        next_step = "It still runs. To end it, call again with kill_after_grace."
    return ProcessStopped(
        pid=who.pid,
        name=who.name,
        args=who.args,
        ppid=who.ppid,
        uid=who.uid,
        start_ns=who.start_ns,
        executable=who.executable,
        real_path=who.real_path,
        target=target.name,
        signal=f"SIG{signal}",
        signal_sent=first == "sent",
        already_exiting=first == "ended",
        sigkill_sent=killed,
        exited=exited,
        still_running=not exited,
        waited_ms=round((time.monotonic() - started) * 1000),
        warnings=tuple(warnings),
        next_step=next_step,
    )


async def _ends_within(target: Target, process: Examined, seconds: float) -> bool:
    deadline, pause_s = time.monotonic() + seconds, 0.02
    # These looks would bury the signal among the commands that the Agent panel shows.
    listening = current_activity.set(None)
    try:
        while await _ask(target, process, "") != "ended":
            if (left_s := deadline - time.monotonic()) <= 0:
                return False
            await asyncio.sleep(min(pause_s, left_s))
            pause_s = min(2 * pause_s, _LONGEST_POLL_S)
    finally:
        current_activity.reset(listening)
    return True


async def _ask(target: Target, process: Examined, signal: str) -> str:
    """Sends `signal` unless it is empty, and says ended, running, changed or sent."""
    who = process.identity
    argv = _script(target, who.pid, process.helper, _SIGNAL, process.born, process.program, signal)
    result = await target.transport.run(argv, urgent=True)
    if result.ok:
        return result.text.strip()
    if signal and await _ask(target, process, "") == "ended":
        return "ended"
    hint = "Only root may signal another user's process."
    raise WorkbenchError("process_not_allowed", f"Cannot signal process {who.pid}: {result.complaint}", hint)


def _script(target: Target, pid: int, helper: str, body: str, *arguments: str) -> list[str]:
    script = f"pid=$1 helper=$2; shift 2\n{target.system.process_probe.functions}{body}"
    return shell(script, str(pid), helper, *arguments)
