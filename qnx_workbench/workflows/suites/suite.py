"""Runs the tests of one call, from the build to the result."""

import asyncio
import contextlib
import itertools
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from qnx_workbench.builds.native import NativePrograms
from qnx_workbench.host.activity import current_activity
from qnx_workbench.host.context import Host
from qnx_workbench.host.digests import InputsChanged
from qnx_workbench.model.errors import Problem, WorkbenchError
from qnx_workbench.model.results.suites import CaseResult, Counts, SuiteResult, SuiteState
from qnx_workbench.model.runs import Coverage
from qnx_workbench.model.text import counted
from qnx_workbench.suites.junit import as_junit
from qnx_workbench.suites.last_failures import LastFailures
from qnx_workbench.suites.summary import next_step, summarise, worst_first
from qnx_workbench.targets.registry import Registry
from qnx_workbench.workflows.coverage.notes import list_copies
from qnx_workbench.workflows.coverage.report import Reporter
from qnx_workbench.workflows.suites.listing import Lister
from qnx_workbench.workflows.suites.preparing import PreparedSuite, SuitePreparer
from qnx_workbench.workflows.suites.processes import Processes
from qnx_workbench.workflows.suites.request import SuiteRequest
from qnx_workbench.workflows.suites.sharing import Sharing
from qnx_workbench.workflows.suites.verdicts import Verdicts

MAX_FAILURES = 50
MAX_WITHOUT_A_CAUSE = 3
"""How many cases are listed of those that did not run for one and the same reason."""
MAX_WARNINGS = 8
KEPT_REPORTS = 10


class SuiteWorkflow:
    def __init__(
        self,
        host: Host,
        targets: Registry,
        native: NativePrograms,
        preparer: SuitePreparer,
        processes: Processes,
    ) -> None:
        self.preparer = preparer
        self._host = host
        self._targets = targets
        self._native = native
        self._processes = processes
        self._lister = Lister(processes)
        self._last = LastFailures(host.locations.session)
        self._trees_in_use: set[str] = set()

    async def run(self, request: SuiteRequest) -> SuiteResult:
        """Cancelling this ends every test's process, and waits for that."""
        activity = current_activity.get()
        state = SuiteState(
            id=activity.call_id if activity else 0,
            name=request.name,
            targets=request.targets,
            started_at=time.time(),
            started_by=activity.actor_name if activity else "the workbench",
            phase="preparing",
            counts=Counts.of(()),
        )
        verdicts = Verdicts(self._host, state, request.repeat)
        try:
            # A report of an earlier call must not pass for this one's.
            await self._write_junit(request, None)
            result = await self._run(request, verdicts)
        except WorkbenchError as error:
            verdicts.end(None, error.problem)
            raise
        except BaseException as error:
            is_expected = isinstance(error, asyncio.CancelledError | InputsChanged)
            verdicts.end(
                None, Problem("cancelled" if is_expected else "internal_error", "The tests were stopped.")
            )
            raise
        verdicts.end(result.summary)
        return result

    async def _run(self, request: SuiteRequest, verdicts: Verdicts) -> SuiteResult:
        failed_before = await asyncio.to_thread(self._last.of, request.name)
        if request.failed_only and not failed_before:
            why = (
                "No test failed when they last ran" if failed_before is not None else "They have not run yet"
            )
            message = f"There are no failed tests of {request.name} to run again. {why}."
            raise WorkbenchError("no_tests", message, "Leave `failed_only` out to run them all.")
        async with self.preparer.prepare(request) as suite:
            sharing = Sharing(
                self._host,
                self._targets,
                self._native,
                self._processes,
                self._lister,
                suite,
                verdicts,
                failed_before or set(),
            )
            with self._own_tree(suite) as tree_name:
                await sharing.run(tree_name)
            cases = verdicts.cases()
            coverage = await self._report_coverage(suite, sharing, cases, verdicts.state.id)
        await asyncio.to_thread(self._last.update, request.name, cases, sharing.settled_names())
        counts, bad = (
            Counts.of(case.outcome for case in cases),
            [case for case in worst_first(cases) if case.is_bad],
        )
        warnings = [*verdicts.warnings, *suite.warnings, *await self._write_junit(request, cases)]
        summary = summarise(bad, counts, sharing.took_part or request.targets, request.repeat)
        listed = _worth_listing(bad)
        return SuiteResult(
            summary=" ".join([summary, *sharing.about_targets, *([coverage.summary] if coverage else [])]),
            outcome=counts.outcome,
            counts=counts,
            failures=tuple(listed),
            failures_omitted=len(bad) - len(listed) or None,
            duration_s=round(time.time() - verdicts.state.started_at, 2),
            uploaded_files=sharing.uploaded_files,
            coverage=coverage,
            junit=self._host.workspace.shorten(request.junit)
            if request.junit and request.junit.is_file()
            else None,
            warnings=tuple(dict.fromkeys(warnings))[:MAX_WARNINGS] or None,
            host_neutrino=any(file.neutrino for file in suite.binaries) or None,
            next_step=next_step(bad, counts, left_data_out=bool(suite.data.left_out)),
        )

    @contextlib.contextmanager
    def _own_tree(self, suite: PreparedSuite) -> Iterator[str]:
        """Gives the name of a tree that no other call is using. The next gets the same, and sends less."""
        place = (suite.build and suite.build.build_dir) or suite.request.name
        names = (f"tests {place} {number}" for number in itertools.count())
        self._trees_in_use.add(name := next(name for name in names if name not in self._trees_in_use))
        try:
            yield name
        finally:
            self._trees_in_use.remove(name)

    async def _report_coverage(
        self, suite: PreparedSuite, sharing: Sharing, cases: Sequence[CaseResult], number: int
    ) -> Coverage | None:
        if not (suite.counts_lines and sharing.platform):
            return None
        died = [
            case for case in cases if case.outcome in ("crashed", "timeout") or case.reason == "link_lost"
        ]
        said = f"{counted(len(died), 'case')} ended a process without exit(), which loses all its counts."
        folder = self._host.locations.session / "coverage"
        for old in sorted(folder.glob("*.info"), key=lambda path: path.stat().st_mtime)[: -KEPT_REPORTS + 1]:
            old.unlink()
        reporter = Reporter(self._host, await asyncio.to_thread(list_copies, suite.notes), *sharing.platform)
        lost: dict[str, list[Path]] = {text: [] for text in [said] * bool(died) + sharing.uncounted}
        return await reporter.report([suite.folder / "counts"], folder / f"tests-{number}.info", lost)

    async def _write_junit(self, request: SuiteRequest, cases: Sequence[CaseResult] | None) -> list[str]:
        """Writes the report, or removes it. A failure is a warning, since the verdicts still hold."""

        def write(path: Path) -> None:
            path.unlink(missing_ok=True)
            if cases is not None:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(as_junit(cases, request.name))

        try:
            if request.junit:
                await asyncio.to_thread(write, request.junit)
        except OSError as error:
            return [f"Cannot write {request.junit}: {error.strerror}."]
        return []


def _worth_listing(bad: Sequence[CaseResult]) -> list[CaseResult]:
    alike, listed = Counter[object](), []
    for case in bad:
        alike[case.message] += case.outcome == "not_run" and case.reason != "exited"
        listed += [case] if alike[case.message] <= MAX_WITHOUT_A_CAUSE else []
    return listed[:MAX_FAILURES]
