"""The selftest's checks of the live debugger, which prove on a real target what its documents leave open."""

import shutil
from pathlib import Path

from qnx_workbench.host.locations import shipped
from qnx_workbench.model.calls import Actor
from qnx_workbench.model.debugging import Probe, Trigger
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.results.runs import RunResult
from qnx_workbench.runs.live import Run
from qnx_workbench.runs.options import RunOptions
from qnx_workbench.runs.request import ProgramRequest, RunRequest
from qnx_workbench.workflows.checks.selftest_checks import (
    RUN_TIMEOUT_S,
    SelftestContext,
    Skipped,
    Wrong,
    expect,
)
from qnx_workbench.workflows.debugging.routes import of_run
from qnx_workbench.workflows.debugging.sessions import DebugRequest
from qnx_workbench.workflows.runs.preparing import PlannedRun

SOURCE = "selftest-debugged.c"
WAIT_S = 50
_TESTER = Actor("selftest", "selftest", "person")


async def check_probes(context: SelftestContext) -> str:
    run = await _probe(context, Probe(at="add", expressions=("amount",), max_hits=9), "crash")
    hits = run.explanation.probes.hits if run.explanation.probes else ()
    expect("What the probe read", [hit.values["amount"] for hit in hits], ["1", "4", "9"])
    expect("The output", run.stdout, "total 14\n")
    expect(
        "The outcome of a crash under a probe", (run.outcome, run.ending.signal_name), ("crashed", "SIGSEGV")
    )
    explained = "explained" if run.explanation.crash else f"left no report (dumper: {run.ending.dumper})"
    return f"a program waited for the debugger, and gave 3 values. Its crash was {explained}"


async def check_watch(context: SelftestContext) -> str:
    run = await _probe(context, Probe(at="main", watch="total", max_hits=9))
    probes = run.explanation.probes
    if probes and not probes.hits and probes.ended == "no_probe_left":
        raise Skipped(" ".join(probes.notes), "A virtual machine or a board may have no debug registers.")
    text = (context.workspace / SOURCE).read_text()
    place = f"{SOURCE}:{text.count(chr(10), 0, text.index('/* The write. */')) + 1}"
    seen = [(hit.at, hit.new) for hit in probes.hits] if probes else []
    expect("What the watch saw", seen, [(place, "1"), (place, "5"), (place, "14")])
    return f"3 changes of a variable were traced to {place}"


async def check_session(context: SelftestContext) -> str:
    """Attaches, steps, pauses, and then kills the debugger's link with a breakpoint in the process."""
    scratch, sessions = context.scratch, context.scratch.sessions
    async with scratch.preparer.prepare(PlannedRun(await _request(context, "wait"))) as prepared:
        started = await scratch.running.start_in_background(prepared, _TESTER)
    if not (run := scratch.runs.live(started.run_id)):
        raise Wrong("The program ended at once.")
    try:
        await _expect_output(run, "at its start")
        session = await sessions.start(of_run(await context.target(), run), _TESTER, (), holds=False)

        async def stop_after(request: DebugRequest) -> tuple[str, str | None] | None:
            stop = (await sessions.act(session, request, _TESTER)).stop
            return (stop.reason, stop.frame.function if stop.frame else None) if stop else None

        going = DebugRequest(action="continue", breakpoints=[Trigger(at="add")], wait_s=WAIT_S)
        expect("The stop at a breakpoint", await stop_after(going), ("breakpoint", "add"))
        stepped = await stop_after(DebugRequest(action="finish", wait_s=WAIT_S))
        expect("The stop after a step", stepped, ("finished", "main"))
        never = DebugRequest(
            action="continue", breakpoints=[Trigger(at="add", when="amount > 0")], wait_s=0.5
        )
        await stop_after(never)
        paused = await stop_after(DebugRequest(action="pause"))
        expect("The reason of the stop after an interrupt", paused and paused[0], "paused")
        route = session.attachment.route.title
        await stop_after(never)
        session.attachment.process.gdb.fail(WorkbenchError("gdb_failed", "The selftest ended it.", ""))
        await session.wait_until(bool, WAIT_S)
        await _expect_output(run, "after its debugger was lost")
    finally:
        await run.stop("cancelled")
        await run.wait_until(lambda: run.concluded, WAIT_S)
    return f"through {route}: an attach, a breakpoint, a step and an interrupt. It outlived its debugger"


async def _expect_output(run: Run, when: str) -> None:
    """Waits for several more lines, each of which passes the breakpoint's place."""
    wanted = run.output["stdout"].size + 40
    await run.wait_until(lambda: run.ended or run.output["stdout"].size > wanted, WAIT_S)
    if run.output["stdout"].size <= wanted:
        raise Wrong(f"The program did not go on {when}: {run.record.summary.ending}.")


async def _request(context: SelftestContext, *args: str, probes: tuple[Probe, ...] = ()) -> RunRequest:
    assert context.name
    if not (context.workspace / SOURCE).exists():
        shutil.copyfile(shipped("native") / "selftest/debugged.c", context.workspace / SOURCE)
    main = ProgramRequest(binary=Path((await context.build(SOURCE)).artifacts[0].path), args=args)
    return RunRequest(
        target=context.name, main=main, options=RunOptions(timeout_s=5 * RUN_TIMEOUT_S), probes=probes
    )


async def _probe(context: SelftestContext, probe: Probe, *args: str) -> RunResult:
    try:
        return await context.run_request(await _request(context, *args, probes=(probe,)))
    except WorkbenchError as error:
        if error.code == "tool_missing":
            raise Skipped(error.message, error.hint) from error
        raise
