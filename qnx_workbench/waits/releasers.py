"""Works out which processes could end a wait."""

from collections import defaultdict
from functools import cached_property

from qnx_workbench.model.threads import SystemSample, Thread


class Releasers:
    """Knows the families and the open files of one sample's processes, which limit who can end a wait."""

    def __init__(self, sample: SystemSample) -> None:
        self._sample = sample

    def of(self, thread: Thread) -> set[int] | None:
        """Returns the pids that could end the wait, or None if that is not known or an outsider could."""
        if thread.waits_for:
            return {thread.waits_for.pid}
        awaited = thread.awaited
        match awaited and awaited.kind:
            case "memory":
                return {thread.pid}
            case "inherited_memory":
                # Such memory does not outlive an exec.
                return self.relatives_of(thread.pid)
            case "child" if awaited:
                return {awaited.pid} if awaited.pid else self._children.get(thread.pid)
            case "file_lock" if awaited and awaited.pid:
                # A lock passes to children with its descriptor.
                path = (thread.blocked_on or "").removeprefix("lock ")
                return {awaited.pid, *self._holders.get(path, ())}
            case "ends" if awaited and all(end in self._holders for end in awaited.ends):
                return set().union(*(self._holders[end] for end in awaited.ends))
        return None

    def other_party(self, thread: Thread) -> int | None:
        """Returns the one other process that the thread waits for, if there is just one."""
        if thread.awaited and thread.awaited.kind == "file_lock":
            return thread.awaited.pid
        if not thread.awaited or thread.awaited.kind not in ("child", "ends"):
            return None
        others = (self.of(thread) or set()) - {thread.pid}
        return others.pop() if len(others) == 1 else None

    def relatives_of(self, pid: int) -> set[int]:
        """Returns the processes that run the same program, since any may be a fork of another."""
        return self._programs.get(pid, {pid})

    def with_descendants(self, pid: int) -> set[int]:
        family = [pid]
        for member in family:
            family += self._children.get(member, set()).difference(family)
        return set(family)

    @cached_property
    def _living(self) -> set[int]:
        return {thread.pid for thread in self._sample.threads if thread.state != "DEAD"}

    @cached_property
    def _programs(self) -> dict[int, set[int]]:
        by_path: dict[str | None, set[int]] = defaultdict(set)
        for process in self._sample.processes:
            if process.pid in self._living:
                by_path[process.path].add(process.pid)
        return {pid: pids for pids in by_path.values() for pid in pids}

    @cached_property
    def _children(self) -> dict[int | None, set[int]]:
        children = defaultdict(set)
        for process in self._sample.processes:
            if process.pid in self._living:
                children[process.ppid].add(process.pid)
        return dict(children)

    @cached_property
    def _holders(self) -> dict[str, set[int]]:
        holders = defaultdict(set)
        for process in self._sample.processes:
            for descriptor in process.descriptors or ():
                for access in descriptor.access or [""]:
                    holders[f"{descriptor.path}{access}"].add(process.pid)
        return dict(holders)
