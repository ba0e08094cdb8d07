"""Which threads the panel lists, and in what order. Pure."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from qnx_workbench.model.diagnosis import Finding
from qnx_workbench.model.threads import SystemSample, Thread

ThreadRow = tuple[Thread, str | None]
"""A thread, with the tree's branch if its row names the process, and None on its further rows."""
Memory = Mapping[int, Sequence[int]]
"""Each process's latest sizes in bytes, oldest first."""
_DEEPEST_BRANCH = 4
_BELOW_BRANCH = str.maketrans("├└", "│ ")

# Each puts first what one looks for: the busiest, the largest, the highest priority, the blocked.
SORT_KEYS: dict[str, Callable[[Thread, Memory], Any]] = {
    "pid": lambda thread, _: thread.pid,
    "cpu": lambda thread, _: -(thread.cpu_percent or 0),
    "memory": lambda thread, memory: -memory.get(thread.pid, (0,))[-1],
    "name": lambda thread, _: thread.name.lower(),
    "priority": lambda thread, _: -(thread.priority or 0),
    "state": lambda thread, _: thread.state,
    "blocked": lambda thread, _: (thread.waits_for is None, thread.blocked_on or ""),
}


def in_order(threads: Iterable[Thread], column: str, reverse: bool, memory: Memory) -> list[Thread]:
    return sorted(threads, key=lambda thread: SORT_KEYS[column](thread, memory), reverse=reverse)


def as_tree(
    threads: Iterable[Thread],
    parents: Mapping[int, int | None],
    first: Sequence[int],
    column: str,
    reverse: bool,
    memory: Memory | None = None,
) -> list[ThreadRow]:
    """Orders threads under their processes. Those of `first` lead; siblings go by their foremost thread."""
    of_process: dict[int, list[Thread]] = defaultdict(list)
    for thread in in_order(threads, column, reverse, memory or {}):
        of_process[thread.pid].append(thread)
    leading = dict.fromkeys(pid for pid in first if pid in of_process)
    roots = list(leading)
    children: dict[int, list[int]] = defaultdict(list)
    for pid in of_process:
        if pid not in leading:
            parent = parents.get(pid)
            (children[parent] if parent is not None and parent in of_process else roots).append(pid)
    rows: list[ThreadRow] = []
    # A listing is not one instant, so parents can form a cycle that no root reaches.
    for root in [*roots, *of_process]:
        pending = [(root, "")]
        while pending:
            pid, branch = pending.pop()
            if not (own := of_process.pop(pid, None)):
                continue
            rows.append((own[0], branch))
            rows += [(thread, None) for thread in own[1:]]
            trunk = branch.rstrip(" ").translate(_BELOW_BRANCH)[:_DEEPEST_BRANCH]
            for number, child in enumerate(reversed(children.get(pid, ()))):
                pending.append((child, trunk + ("├ " if number else "└ ")))
    return rows


def workspace_pids(
    sample: SystemSample, findings: Iterable[Finding], workspace: str, started: Iterable[int]
) -> set[int]:
    """Returns our runs, the workspace's executables, their descendants and their partners in a deadlock."""
    children: dict[int | None, list[int]] = defaultdict(list)
    for process in sample.processes:
        children[process.ppid].append(process.pid)
    folder = workspace.rstrip("/") + "/"
    pending = [*started, *(process.pid for process in sample.processes if _is_built_in(folder, process.path))]
    pids: set[int] = set()
    while pending:
        if (pid := pending.pop()) not in pids:
            pids.add(pid)
            pending += children.get(pid, ())
    deadlocks = (
        {one.pid for one in (*found.threads, *found.waiting)}
        for found in findings
        if found.kind == "deadlock"
    )
    return pids.union(*(members for members in deadlocks if members & pids))


def _is_built_in(folder: str, path: str | None) -> bool:
    """Whether `path` is in `folder`, but in no dot folder: .venv holds tools, not the project's programs."""
    return path is not None and path.startswith(folder) and "/." not in path[len(folder) - 1 :]
