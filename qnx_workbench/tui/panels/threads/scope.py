"""Which of this machine's processes concern the workspace. Pure."""

from collections import defaultdict
from collections.abc import Iterable

from qnx_workbench.model.diagnosis import Finding
from qnx_workbench.model.threads import SystemSample


def workspace_pids(
    sample: SystemSample, findings: Iterable[Finding], workspace: str, started: Iterable[int]
) -> set[int]:
    """Returns our runs and the workspace's executables with their descendants, and any deadlock."""
    children: dict[int | None, list[int]] = defaultdict(list)
    for process in sample.processes:
        children[process.ppid].append(process.pid)
    folder = workspace.rstrip("/") + "/"
    pending = [*started, *(each.pid for each in sample.processes if _is_built_in(folder, each.path))]
    pids: set[int] = set()
    while pending:
        if (pid := pending.pop()) not in pids:
            pids.add(pid)
            pending += children.get(pid, ())
    deadlocks = (each for each in findings if each.kind == "deadlock")
    return pids | {thread.pid for each in deadlocks for thread in (*each.threads, *each.waiting)}


def _is_built_in(folder: str, path: str | None) -> bool:
    """Whether `path` is in `folder`, but in no dot folder: .venv holds tools, not the project's programs."""
    return path is not None and path.startswith(folder) and "/." not in path[len(folder) - 1 :]
