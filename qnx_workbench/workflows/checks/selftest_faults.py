"""The selftest's checks of the fault shim."""

import contextlib
import secrets
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from qnx_workbench.host.locations import shipped
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.faults import FaultRequest
from qnx_workbench.runs.options import RunOptions
from qnx_workbench.runs.request import ProgramRequest, RunRequest
from qnx_workbench.workflows.checks.selftest_checks import (
    NEEDS_ROOT,
    RUN_TIMEOUT_S,
    SelftestContext,
    Skipped,
    expect,
    require,
)

_OF_DEVICE = "on poll nth=1 do delay 600000\non read nth=1 do hangup"
_OF_FILE = "on fsync nth=2 do errno EIO\non close nth=1 do errno ENOSPC"
_EXPECTED = "silent=yes hangup=yes reopened=yes create=ok write=ok fsync=ok fsync=EIO close=ENOSPC"


async def check_faults(context: SelftestContext) -> str:
    return f"{await _check_replay(context)}; {await _check_operations(context)}"


async def _check_replay(context: SelftestContext) -> str:
    with _skipping_without_rights():
        base, path = await _with_sensor(context, await context.build_example("thermostat"))
        short = FaultRequest(path=path, scenario="on read nth=3 do short 6")
        live = await context.run_request(replace(base, faults=(short,)))
        require("FROST ALARM at 2.0 C" in live.stdout, "A short read raised no false alarm", live)
        assert live.explanation.faults
        replay = FaultRequest(path=path, replay=Path(live.explanation.faults.trace))
        again = await context.run_request(replace(base, services=(), faults=(replay,)))
        followed = again.explanation.faults is not None and not again.explanation.faults.departures
        require(followed and again.stdout == live.stdout, "The replay differs from the recording", again)
        stall = replace(replay, scenario="on read nth=2 do delay 600000")
        main = replace(base.main, binary=await context.build_example("thermostat_fixed"))
        fixed = await context.run_request(replace(base, main=main, services=(), faults=(stall,)))
        require("Interrupted" in fixed.stderr, "A signal did not end a delayed read", fixed)
    return "a short read raised the false alarm, its replay was identical, and a signal ended a delay"


async def _check_operations(context: SelftestContext) -> str:
    shutil.copyfile(shipped("native") / "selftest/faulted.c", context.workspace / "faulted.c")
    with _skipping_without_rights():
        base, path = await _with_sensor(context, Path((await context.build("faulted.c")).artifacts[0].path))
        file = f"{path}.log"
        faults = (FaultRequest(path=path, scenario=_OF_DEVICE), FaultRequest(path=file, scenario=_OF_FILE))
        try:
            run = await context.run_request(
                replace(base, main=replace(base.main, args=(path, file)), faults=faults)
            )
        finally:
            await (await context.target()).transport.run(["rm", "-f", file])
    expect("What the program saw", " ".join(run.stdout.split()), _EXPECTED)
    return "a device fell silent and hung up, and a new file's fsync and close failed, in one run"


async def _with_sensor(context: SelftestContext, program: Path) -> tuple[RunRequest, str]:
    """Returns a request that runs `program` with the example's driver, and the path that it serves."""
    target = await context.target()
    path = f"{target.scratch}/sensor-{secrets.token_hex(4)}"
    sensor = ProgramRequest(
        binary=await context.build_example("sensor"),
        args=(path,),
        ready_output="ready",
        ready_timeout_s=RUN_TIMEOUT_S,
    )
    main, options = ProgramRequest(binary=program, args=(path,)), RunOptions(timeout_s=RUN_TIMEOUT_S)
    return RunRequest(target=target.name, main=main, options=options, services=(sensor,)), path


@contextlib.contextmanager
def _skipping_without_rights() -> Iterator[None]:
    try:
        yield
    except WorkbenchError as error:
        # The example driver prints this, with the C library's words for EPERM.
        said = (error.details or {}).get("service", {}).get("stderr", "")
        if "cannot serve" in said and "not permitted" in said:
            raise Skipped(f"The example driver may not attach a path. {NEEDS_ROOT}") from error
        if error.code == "unsupported":
            raise Skipped(f"{error.message} {error.hint}") from error
        raise
