"""Lists the processes of a live target, as far as the caller may see them."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from qnx_workbench.model.diagnosis import Finding
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.results.inspection import ProcessList, ProcessReport
from qnx_workbench.model.targets import LOCAL
from qnx_workbench.model.threads import Process, SystemSample, Thread
from qnx_workbench.runs.supervisor import Supervisor
from qnx_workbench.targets.registry import Registry

MAX_LISTED_THREADS = 5000
MAX_LISTED_DESCRIPTORS = 32

_ONLY_STARTED = "Processes that the workbench did not start, which on `local` are closed to agents."


async def list_processes(
    targets: Registry,
    runs: Supervisor,
    target: str,
    *,
    name: str | None,
    pid: int | None,
    include_threads: bool,
    by_agent: bool,
) -> ProcessList:
    async with targets.using(target, "processes") as reached:
        sample = await reached.platform.sample()
    sample = confine(runs, target, sample, by_agent=by_agent)
    chosen = select(sample, name=name, pid=pid)
    reports = report_processes(chosen, sample, MAX_LISTED_THREADS if include_threads else 0)
    unseen = sample.unseen
    if include_threads and sum(report.thread_count for report in reports) > MAX_LISTED_THREADS:
        unseen = (*unseen, f"Threads after the first {MAX_LISTED_THREADS}: ask by name or pid.")
    return ProcessList(
        target=target,
        total_processes=len(sample.processes),
        returned=len(reports),
        processes=reports,
        unseen=unseen or None,
    )


async def describe_process(targets: Registry, target: str, pid: int) -> Process:
    async with targets.using(target, "process_detail") as reached:
        sample = await reached.platform.sample(descriptors_of=[pid])
    if chosen := select(sample, name=None, pid=pid):
        return chosen[0]
    raise WorkbenchError("process_not_found", f"{target} has no process {pid}.", "It may have ended.")


def confine(runs: Supervisor, target: str, sample: SystemSample, *, by_agent: bool) -> SystemSample:
    """Cuts a sample down to what an agent may see on `local`: our programs and their children."""
    if not by_agent or target != LOCAL:
        return sample
    visible = with_descendants(runs.started_pids(target), sample)
    return replace(
        sample,
        threads=tuple(thread for thread in sample.threads if thread.pid in visible),
        processes=tuple(process for process in sample.processes if process.pid in visible),
        unseen=(*sample.unseen, _ONLY_STARTED),
    )


def with_descendants(pids: Collection[int], sample: SystemSample) -> set[int]:
    children = defaultdict(list)
    for process in sample.processes:
        children[process.ppid].append(process.pid)
    ours = list(pids)
    for pid in ours:
        ours += children.pop(pid, [])
    return set(ours)


def select(sample: SystemSample, *, name: str | None, pid: int | None) -> list[Process]:
    wanted = (name or "").casefold()
    return [
        process
        for process in sample.processes
        if pid in (None, process.pid)
        and (wanted in process.name.casefold() or wanted in (process.path or "").casefold())
    ]


def report_processes(
    processes: Sequence[Process],
    sample: SystemSample,
    most_threads: int,
    first: Collection[tuple[int, int]] = (),
) -> tuple[ProcessReport, ...]:
    """Reports on processes. At most `most_threads` threads are listed, those in `first` before others."""
    threads_of: dict[int, list[Thread]] = {process.pid: [] for process in processes}
    for thread in sample.threads:
        if thread.pid in threads_of:
            threads_of[thread.pid].append(thread)
    keys = [(thread.pid, thread.tid) for threads in threads_of.values() for thread in threads]
    listed = set(sorted(keys, key=lambda key: key not in first)[:most_threads])
    return tuple(
        ProcessReport(
            pid=process.pid,
            ppid=process.ppid,
            uid=process.uid,
            name=process.name,
            path=process.path,
            args=process.args,
            code_bytes=process.code_bytes,
            data_bytes=process.data_bytes,
            thread_count=len(threads),
            thread_states=Counter(thread.state for thread in threads),
            threads=tuple(thread for thread in threads if (thread.pid, thread.tid) in listed)
            if most_threads
            else None,
            descriptor_count=None if process.descriptors is None else len(process.descriptors),
            descriptors=process.descriptors and process.descriptors[:MAX_LISTED_DESCRIPTORS],
        )
        for process, threads in zip(processes, threads_of.values(), strict=True)
    )


def held_by_debugger(sample: SystemSample, debugged: Collection[int]) -> dict[int, str]:
    """Returns the names of those of the `debugged` processes that are stopped, by pid."""
    stopped = (thread for thread in sample.threads if thread.state == "STOPPED")
    return {thread.pid: thread.name for thread in stopped if thread.pid in debugged} if debugged else {}


def apart_from(findings: Sequence[Finding], held: Collection[int]) -> tuple[Finding, ...]:
    """Leaves out what a process that a debugger holds is the cause of, since that is no hang."""
    return tuple(found for found in findings if not any(thread.pid in held for thread in found.threads))
