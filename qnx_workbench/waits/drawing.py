"""Draws findings as plain lines, for a screen or a terminal."""

from collections.abc import Sequence

from qnx_workbench.model.diagnosis import Finding, ThreadId
from qnx_workbench.model.threads import OWNER_HIDDEN, SystemSample
from qnx_workbench.waits.describe import Names
from qnx_workbench.waits.graph import WaitGraph, key_of
from qnx_workbench.waits.phrases import tell_wait

MAX_DRAWN_FINDINGS = 50
MAX_DRAWN_THREADS = 12


def draw_findings(findings: Sequence[Finding], sample: SystemSample) -> list[str]:
    """Returns a heading for each finding, in the first column, with its threads indented below it."""
    graph, names = WaitGraph(sample), Names(sample)

    def rows(threads: Sequence[ThreadId], with_priority: bool) -> list[str]:
        told = []
        for listed in threads[:MAX_DRAWN_THREADS]:
            thread = graph.threads.get(key_of(listed))
            priority = f", priority {thread.priority}," if thread and with_priority else ""
            doing = tell_wait(thread, names) if thread else "has ended"
            told.append(f"{names.thread(listed.pid, listed.tid)}{priority} {doing}")
        return told + [f"and {len(threads) - len(told)} more"] * (len(threads) > len(told))

    lines = []
    for finding in findings[:MAX_DRAWN_FINDINGS]:
        heading = f"{finding.kind.replace('_', ' ').upper()} ({finding.certainty})"
        causes = rows(finding.threads, finding.kind == "priority_inversion")
        waits = (graph.threads.get(key_of(cause)) for cause in finding.threads)
        # With hidden owners, the order of the cycle is not known.
        if finding.kind == "deadlock" and OWNER_HIDDEN not in [thread.state for thread in waits if thread]:
            arrows = ["┌─▶", *["│  "] * (len(causes) - 2), "└──"] if len(causes) > 1 else ["◀─▶"]
            lines += [heading, *(f"  {arrow} {row}" for arrow, row in zip(arrows, causes, strict=True))]
        elif finding.kind == "priority_inversion":
            waiter, holder, competitor = causes
            lines += [heading, f"  {waiter}", f"  └─▶ {holder}", f"      └─▶ starved, while {competitor}"]
        else:
            lines += [heading, f"  {finding.summary}"]
        lines += [f"      ▲ {row}" for row in rows(finding.waiting, False)]
    if len(findings) > MAX_DRAWN_FINDINGS:
        lines.append(f"and {len(findings) - MAX_DRAWN_FINDINGS} more findings")
    return lines
