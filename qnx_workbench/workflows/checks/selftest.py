"""Proves that a target works, by really using it, and gathers what a report needs."""

import asyncio
import contextlib
import logging
import platform
import tempfile
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from qnx_workbench import __version__
from qnx_workbench.host.activity import report_progress
from qnx_workbench.host.context import Host
from qnx_workbench.host.files import discard_tree
from qnx_workbench.host.tasks import within
from qnx_workbench.host.workspace import Workspace
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.results.checks import Proof, ProofStatus, SelftestReport
from qnx_workbench.model.targets import Arch, Os
from qnx_workbench.workflows.capabilities import Capabilities
from qnx_workbench.workflows.checks.selftest_checks import SelftestContext, Skipped, Wrong
from qnx_workbench.workflows.checks.selftest_debugging import check_probes, check_session, check_watch
from qnx_workbench.workflows.checks.selftest_faults import check_faults
from qnx_workbench.workflows.checks.selftest_suites import check_tests
from qnx_workbench.workflows.checks.selftest_survey import survey_compiler, survey_target

CHECK_TIMEOUT_S = 600
CLEANUP_TIMEOUT_S = 10
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Step:
    name: str
    check: Callable[[SelftestContext], Awaitable[str]]
    needs: tuple[str, ...] = ()
    on_target: bool = True


_RUNS = ("login", "build", "runner")
_STEPS = (
    _Step("login", SelftestContext.check_login),
    _Step("threads", SelftestContext.check_threads, ("login",)),
    _Step("logs", SelftestContext.check_logs, ("login",)),
    _Step("files", SelftestContext.check_files, ("login",)),
    _Step("build", SelftestContext.check_build, on_target=False),
    _Step("diagnostics", SelftestContext.check_diagnostics, ("build",), on_target=False),
    _Step("runner", lambda context: context.check_native("runner"), ("build",), on_target=False),
    _Step("shim", lambda context: context.check_native("shim"), ("build",), on_target=False),
    _Step("relay", lambda context: context.check_native("relay"), ("build",), on_target=False),
    _Step("run", SelftestContext.check_run, _RUNS),
    _Step("hashes", SelftestContext.check_hashes, ("build",), on_target=False),
    _Step("slog2", SelftestContext.check_slog2, _RUNS),
    _Step("deadline", SelftestContext.check_deadline, _RUNS),
    _Step("typing", SelftestContext.check_typing, _RUNS),
    _Step("crash", SelftestContext.check_crash, _RUNS),
    _Step("deadlock", SelftestContext.check_deadlock, _RUNS),
    _Step("faults", check_faults, (*_RUNS, "shim")),
    _Step("tests", check_tests, _RUNS),
    _Step("probes", check_probes, (*_RUNS, "relay")),
    _Step("watch", check_watch, ("probes",)),
    _Step("debugger", check_session, ("probes",)),
    _Step("messages", SelftestContext.check_messages, _RUNS),
)
_CLEANUP = _Step("cleanup", SelftestContext.check_cleanup, ("login",))


async def run_selftest(
    make: Callable[[Host], Capabilities],
    host: Host,
    name: str | None,
    *,
    build_only: bool,
    os: Os | None,
    arch: Arch | None,
    raw: bool,
) -> SelftestReport:
    """Makes every check and returns the report. With `build_only`, a target only says what to build for."""
    started_at = datetime.now(UTC).isoformat(timespec="seconds")
    proofs: dict[str, Proof] = {}
    async with _scratch_workspace(make, host) as scratch, contextlib.AsyncExitStack() as stack:
        if name:
            record = scratch.targets.record(name)
            os, arch = record.os, record.arch
        context = SelftestContext(scratch, None if build_only else name, os or "qnx", arch or "x86_64")
        if context.name:
            await stack.enter_async_context(scratch.targets.lock(context.name, holder="selftest"))
        try:
            for step in _STEPS:
                proofs[step.name] = await _take(step, context, proofs)
            outputs = await survey_compiler(context) if raw else []
            outputs += await survey_target(context) if raw and proofs["login"].status == "passed" else []
        except asyncio.CancelledError:
            with contextlib.suppress(TimeoutError):
                await within(_take(_CLEANUP, context, proofs), CLEANUP_TIMEOUT_S)
            raise
        proofs[_CLEANUP.name] = await _take(_CLEANUP, context, proofs)
    counts = Counter(proof.status for proof in proofs.values())
    return SelftestReport(
        ok=not counts["failed"],
        summary=f"{counts['passed']} passed, {counts['failed']} failed, {counts['skipped']} skipped.",
        workbench=__version__,
        host=f"{platform.platform()}, Python {platform.python_version()}",
        started_at=started_at,
        target=context.name,
        os=context.os,
        arch=context.arch,
        checks=tuple(proofs.values()),
        compiler_commands=tuple(context.compiler_commands),
        digests=tuple(context.digests),
        raw=tuple(outputs),
    )


@contextlib.asynccontextmanager
async def _scratch_workspace(make: Callable[[Host], Capabilities], host: Host) -> AsyncIterator[Capabilities]:
    """Gives capabilities whose runs and crashes stay out of the user's workspace and screens."""
    folder = Path(tempfile.mkdtemp(prefix="qnx-workbench-selftest-")).resolve()
    (folder / "project").mkdir()
    locations = replace(host.locations, session=folder / "state")
    workspace = Workspace((folder / "project",), ())
    scratch = make(Host(workspace, locations, host.configuration, host.environment))
    try:
        yield scratch
    finally:
        await scratch.aclose()
        await asyncio.to_thread(discard_tree, folder)


async def _take(step: _Step, context: SelftestContext, earlier: dict[str, Proof]) -> Proof:
    began = time.monotonic()
    status: ProofStatus = "failed"
    hint = None
    try:
        if step.on_target and not context.name:
            raise Skipped("It needs a target.")
        if unmet := [need for need in step.needs if need not in earlier or earlier[need].status != "passed"]:
            raise Skipped(f"It needs {unmet[0]}, which did not pass.")
        report_progress(f"Checking {step.name}")
        async with asyncio.timeout(CHECK_TIMEOUT_S):
            status, detail = "passed", await step.check(context)
    except Skipped as reason:
        status, detail, hint = "skipped", str(reason), reason.hint
    except WorkbenchError as error:
        detail, hint = error.message, error.hint
    except TimeoutError:
        detail, hint = f"It did not end in {CHECK_TIMEOUT_S} s.", "Check the target's load and its link."
    except Exception as error:
        # A target that behaves as nobody expected is just what a report is for, so the rest goes on.
        log.exception("The %s check failed", step.name)
        detail = str(error) if isinstance(error, Wrong) else repr(error)
        hint = "Save a report with --report, and send it to the maintainers."
    duration_s = round(time.monotonic() - began, 2)
    return Proof(check=step.name, status=status, detail=detail, duration_s=duration_s, hint=hint)
