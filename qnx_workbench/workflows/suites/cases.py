"""Runs the cases of one program in as few processes as give each its right verdict."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice, takewhile

from qnx_workbench.model.results.suites import CaseResult
from qnx_workbench.suites.plan import Entry, Group
from qnx_workbench.workflows.suites.batch import Batch
from qnx_workbench.workflows.suites.judging import Judge, result_of
from qnx_workbench.workflows.suites.processes import Processes, TargetLost

MAX_CHECKED_ALONE = 50
"""How many failures of one program are run again alone, to see whether an earlier case caused them."""


@dataclass(frozen=True)
class CaseRunner:
    """Gives a verdict to a group's entries at the start of `waiting`, and removes each that has one."""

    processes: Processes
    judge: Judge
    world: str | None
    group: Group
    waiting: deque[Entry]

    async def run(self) -> None:
        while wanted := self._leading():
            await self._run_batch(wanted)

    def _leading(self) -> list[Entry]:
        """Returns the entries for one process: the first, up to another group's or one that is not to run."""

        def is_due(entry: Entry) -> bool:
            return entry.group is self.group and not (
                entry.is_disabled or self.judge.verdicts.has_hung(entry)
            )

        is_alone = self.group.is_isolated or self.judge.commands.suite.request.isolate
        return list(islice(takewhile(is_due, self.waiting), 1 if is_alone else None))

    async def _run_batch(self, wanted: Sequence[Entry]) -> None:
        verdicts, passed = self.judge.verdicts, dict[Entry, CaseResult]()

        def on_pass(entry: Entry, case: CaseResult) -> None:
            passed[entry] = case
            self._settle(entry, case)

        batch = Batch(self.processes, self.judge, self.world, self.group, wanted, on_pass)
        try:
            await batch.run()
            others = {entry: case for entry, case in batch.results.items() if passed.get(entry) is not case}
            for entry, case in others.items():
                others[entry] = case if batch.must_split else await self._checked(batch, entry, case)
        except TargetLost:
            # What failed before the link did has still failed.
            for entry in [entry for entry in batch.results if entry not in passed]:
                self._settle(entry, batch.results[entry])
            raise
        taken_back = [entry for entry in passed if batch.must_split or entry in others]
        for entry in taken_back:
            verdicts.take_back(entry)
        self.waiting.extendleft(reversed(taken_back))
        if batch.must_split:
            self.group.is_isolated = True
            return
        if batch.outside:
            verdicts.record(self.group, batch.outside)
        for entry in () if batch.results else batch.entries.values():
            unrun = result_of(entry, "not_run", "Its program ended without beginning it.", "not_started")
            others[entry] = await self.judge.completed(entry, unrun)
        for entry, case in others.items():
            self._settle(entry, case)

    def _settle(self, entry: Entry, case: CaseResult) -> None:
        self.judge.verdicts.record(entry, case)
        self.waiting.remove(entry)

    async def _checked(self, batch: Batch, entry: Entry, case: CaseResult) -> CaseResult:
        """Runs a failed case again alone, if the others in its process may be the cause."""
        group, verdicts, ran = self.group, self.judge.verdicts, list(batch.results)
        earlier = ran[: ran.index(entry)]
        is_doubted = case.outcome == "crashed" or (
            earlier and group.is_joined and case.outcome in ("failed", "timeout")
        )
        if (
            not is_doubted
            or len(batch.entries) == 1
            or verdicts.has_failed(entry)
            or group.checked_alone >= MAX_CHECKED_ALONE
        ):
            return case
        group.checked_alone += 1
        alone = await self._try([entry])
        if alone.outside or entry not in alone.results or alone.results[entry].is_bad:
            return case
        if alone.was_silenced:  # It closed its output, so the crash that followed was another case's.
            batch.must_split = True
        elif earlier and group.is_joined and self.judge.commands.suite.request.repeat == 1:
            again = (await self._try([*earlier, entry])).results.get(entry)
            if again and again.is_bad:
                batch.must_split = True
                verdicts.warnings.append(
                    f"{entry.name} passes alone, as ctest runs it, but fails after earlier cases."
                )
        note = "It passed when it was run again alone, so an earlier case or chance is the cause."
        return replace(case, message=f"{case.message}\n{note}")

    async def _try(self, entries: Sequence[Entry]) -> Batch:
        return await Batch(self.processes, self.judge, self.world, self.group, entries).run()
