"""The workbench's end of an `exec` command's connection. cli/exec/streams.py lists its frames."""

import asyncio
import logging
import os
from collections import defaultdict
from pathlib import Path

from qnx_workbench.model.text import sanitise
from qnx_workbench.session.secrets.masking import SECRET_NAME
from qnx_workbench.session.workbench import Workbench
from qnx_workbench.targets.runner.frames import RunnerFrame, read_frame
from qnx_workbench.workflows.exec.request import STREAM_FIELDS, ExecRequest
from qnx_workbench.workflows.exec.running import Execs, Execution

FINISHING_S = 60
"""How long a first build of the runner, or an upload, goes on after the command has been killed. Otherwise a
short timeout, such as the 5 s of gtest_discover_tests, would cut it off at every try."""

log = logging.getLogger(__name__)
# There are too many for the timeline, so this is where they are recorded.
log.setLevel(logging.INFO)


async def serve_exec(
    workbench: Workbench, execs: Execs, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    """Runs the command's program. However the command goes away, a program that is still running ends."""

    def send(frame: RunnerFrame) -> None:
        # The runner waits for the command to confirm its output, so little can pile up here.
        if not writer.is_closing():
            writer.write(frame.encode())

    writer.write(b"ok\n")
    if not (first := await read_frame(reader)):
        return
    execution = Execution(request := _read_request(first), send)
    workbench.secrets.learn([request.args, {"env": request.env}])
    log.info("exec of %r on %s", str(request.program), request.target or "the only target")
    performing = workbench.tasks.start(_perform(workbench, execs, execution))
    try:
        while order := await read_frame(reader):
            await execution.obey(order)
    finally:
        try:
            await execution.abandon()
            await asyncio.wait([performing], timeout=FINISHING_S)
        finally:
            performing.cancel()
            await asyncio.wait([performing])


async def _perform(workbench: Workbench, execs: Execs, execution: Execution) -> None:
    try:
        await workbench.recovered()
        await execs.perform(execution)
    except Exception as caught:  # Unanswered, the command would wait for ever.
        error = workbench.dispatcher.as_error("exec", caught)
        execution.send(RunnerFrame("failed", 0, sanitise(f"{error.message} {error.hint}".strip()).encode()))


def _read_request(frame: RunnerFrame) -> ExecRequest:
    fields = defaultdict[str, list[str]](list)
    for field in os.fsdecode(frame.data).split("\0")[:-1]:
        name, _, value = field.partition("=")
        fields[name].append(value)
    cwd, (program, *args), (build,) = Path(fields["cwd"][0]), fields["arg"], fields["build"]

    def absolute(path: str) -> Path:
        return Path(os.path.normpath(cwd / path))

    known = (setting for setting in fields["known"] if not SECRET_NAME.search(setting.partition("=")[0]))
    return ExecRequest(
        target=fields["target"][0],
        program=absolute(program),
        args=tuple(args),
        cwd=cwd,
        build=Path(build) if build else None,
        env=dict(setting.partition("=")[::2] for setting in (*known, *fields["env"])),
        library_folders=tuple(map(absolute, filter(None, fields["library_path"][0].split(":")))),
        files=tuple(map(absolute, fields["file"])),
        streams=tuple((name, int(fields[name][0])) for name in STREAM_FIELDS),
    )
