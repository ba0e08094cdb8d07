"""Says how a run ended: from its runner's frames, or from what is left of it when the runner has gone."""

import asyncio
import contextlib
from typing import cast

from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.results.runs import (
    DumperState,
    ExitReport,
    MessageInFlight,
    ProcessFailure,
    RunRecord,
)
from qnx_workbench.model.runs import Outcome, OutputName
from qnx_workbench.model.targets import StepWarning
from qnx_workbench.targets.runner.channel import RunnerChannel
from qnx_workbench.targets.runner.frames import FrameField, RunnerFrame

STOP_FOR_DEADLOCK = "deadlock"
STOP_FOR_SERVICE = "service"
"""The program that the service was started for has ended."""
REMAINS_TIMEOUT_S = 8
MAX_NAMED_PIDS = 16


def read_ending(end: RunnerFrame, pid: int | None, kept: dict[OutputName, int]) -> tuple[Outcome, ExitReport]:
    """Reads the `end` frame. `kept` is how much of the start of each stream the host holds."""
    said = end.fields()

    def number(key: str) -> int | None:
        return int(said[key]) if key in said else None

    written = {name: number(f"{name}_bytes") or 0 for name in kept}
    fields = ExitReport(
        pid=pid,
        exit_code=number("exit_code"),
        signal=number("signal"),
        signal_name=said.get("signal_name"),
        signaled="signal" in said,
        exec_error=said.get("exec_error"),
        timed_out=bool(number("timed_out")),
        disconnected=bool(number("disconnected")),
        runner_stopped_by=said.get("runner_stopped_by") or None,
        duration_ms=number("duration_ms") or 0,
        group_clean=number("left") == 0 and not number("pipes_held"),
        capture_complete=number("pipes_held") == 0 and not number("output_lost"),
        stdout_bytes=written["stdout"],
        stdout_truncated=written["stdout"] > kept["stdout"],
        stderr_bytes=written["stderr"],
        stderr_truncated=written["stderr"] > kept["stderr"],
        core_expected=bool(number("core_expected")),
        dumper=cast(DumperState, said.get("dumper", "not_applicable")),
        dumper_error=said.get("dumper_error"),
        core_ready_ms=int(said.get("core_ready_ms", -1)),
        core_path=said.get("core_path"),
        dumper_core_path=said.get("dumper_core_path"),
        core_move_error=said.get("core_move_error"),
        core_exposed=bool(number("core_exposed")),
        warnings=(*(StepWarning("dumper", text) for text in end.every("warning")), *_warnings(said)),
        left_running=_left_running(said) or None,
        out_of_memory=bool(number("out_of_memory")) or None,
        in_flight=tuple(map(_read_in_flight, end.every("in_flight"))) or None,
        broker_lost="broker_lost" in said or None,
    )
    return _outcome(fields, said.get("stop_reason", "")), fields


def _read_in_flight(line: str) -> MessageInFlight:
    server, client, tid, state, message = line.split(" ", 4)
    return MessageInFlight(
        server_pid=int(server), client_pid=int(client), client_tid=int(tid), state=state, message=message
    )


def read_failure(frame: RunnerFrame) -> ProcessFailure:
    said = frame.fields()
    return ProcessFailure(
        pid=int(said["pid"]),
        executable=said["executable"],
        signal_name=said["signal_name"],
        exit_code=int(said["exit_code"]) or None,
        core_path=said.get("core_path"),
        core_error=said.get("core_error"),
        handled=int(said["handled"]),
        in_handler=said["in_handler"] == "1",
    )


def ending_unseen(
    reason: str, remains: str | None, duration_ms: int, written: dict[OutputName, int]
) -> RunnerFrame:
    """Makes up the `end` frame of an attached run whose runner can no longer be heard."""
    unconfirmed = "The runner kills its program when that happens, but this could not be confirmed."
    warning = f"{reason} {remains or unconfirmed}"
    sizes = [(f"{name}_bytes", size) for name, size in written.items()]
    fields: list[FrameField] = [("disconnected", 1), ("duration_ms", duration_ms), ("unconfirmed", warning)]
    return RunnerFrame.of("end", [*fields, *sizes])


def _outcome(fields: ExitReport, stop_reason: str) -> Outcome:
    if fields.exec_error:
        return "exec_failed"
    if stop_reason == STOP_FOR_DEADLOCK:
        return "deadlock"
    if fields.timed_out:
        return "timeout"
    if stop_reason == STOP_FOR_SERVICE and fields.core_expected:
        return "crashed"
    if stop_reason or fields.disconnected or fields.runner_stopped_by:
        return "stopped"
    if fields.core_expected:
        return "crashed"
    return "killed" if fields.signaled else "exited"


def _warnings(said: dict[str, str]) -> list[StepWarning]:
    notes = {"link": said.get("unconfirmed"), "kill": _about_leftovers(said)}
    if reason := said.get("tty_error"):
        notes["tty"] = f"The target gave no terminal ({reason}), so stdout was a pipe."
    if said.get("output_lost") == "1":
        notes["write"] = "The target's disk was full, so a part of the output is missing."
    return [StepWarning(step, note) for step, note in notes.items() if note]


def _left_running(said: dict[str, str]) -> int:
    if said.get("signal_name") == "SIGKILL" or said.get("stop_reason") or said.get("timed_out") == "1":
        return 0
    return int(said.get("strays", 0))


def _about_leftovers(said: dict[str, str]) -> str | None:
    if left := int(said.get("left", 0)):
        return f"{left} of its processes outlived SIGKILL, and may still be there."
    if said.get("pipes_held") == "1":
        return "A process that could not be found still holds its output. Look for it with `processes`."
    if strays := _left_running(said):
        return f"It left {strays} of its child processes behind, which were killed."
    return None


async def settle_remains(channel: RunnerChannel, record: RunRecord) -> str | None:
    """Ends or lists the processes of a run whose runner has gone. Returns None if the target cannot tell."""
    command = channel.command("remains", record.remote_directory, str(record.pid or 0))
    with contextlib.suppress(WorkbenchError, TimeoutError):
        async with asyncio.timeout(REMAINS_TIMEOUT_S), command as pipe:
            return _describe_remains(await pipe.answer())
    return None


def _describe_remains(answer: RunnerFrame) -> str | None:
    said = answer.fields()
    if "cleared" in said:
        return "Its processes were killed."
    if "killed" not in said:
        return None
    if left := answer.every("left"):
        return f"These of its processes outlived SIGKILL: {_name_pids(left)}."
    if suspects := answer.every("suspect"):
        return (
            f"These processes may be left of it: {_name_pids(suspects)}. They were not killed, since a pid "
            "can pass to another program. Check them with `processes`, and end them with process_stop."
        )
    if killed := int(said["killed"]):
        return f"It left {killed} of its processes behind, which were killed."
    return "None of its processes was found."


def _name_pids(pids: list[str]) -> str:
    named = ", ".join(f"pid {int(pid)}" for pid in pids[:MAX_NAMED_PIDS])
    return f"{named} and more" if pids[MAX_NAMED_PIDS:] else named
