"""The page that draws who waits for whom."""

from collections import defaultdict
from collections.abc import Collection

from qnx_workbench.model.diagnosis import Finding
from qnx_workbench.model.threads import SystemSample, Thread
from qnx_workbench.tui.text.content import BLANK, Lines, badge, cell, concat, heading, paragraph, styled, wrap
from qnx_workbench.tui.text.findings import code_line, unseen_lines, user_frame
from qnx_workbench.tui.text.words import STATE_STYLES
from qnx_workbench.tui.views.sampling import Sampling
from qnx_workbench.waits.describe import Names
from qnx_workbench.waits.drawing import MAX_DRAWN_FINDINGS, draw_findings
from qnx_workbench.waits.unseen import awaiting_unknown_owners

_MOST_AWAITED = 40
_MOST_WAITERS = 8


def wait_graph(
    sampling: Sampling, findings: list[Finding], pids: Collection[int] | None, width: int
) -> Lines:
    """Draws the findings, each thread's line, and then who waits for whom among `pids`, or among all."""
    if not (sampling.view and (sample := sampling.sample)):
        return [styled("There is no sample yet.", "$muted")]
    lines: Lines = []
    names, drawn = Names(sample), iter(findings[:MAX_DRAWN_FINDINGS])
    for text in draw_findings(findings, sample):
        if text.startswith(" "):
            lines += wrap(styled(text), width, 8)
        else:
            is_sure = (finding := next(drawn, None)) and finding.certainty == "confirmed"
            lines += [*[BLANK] * bool(lines), badge(text, "$error" if is_sure else "$warning")]
    if not lines and awaiting_unknown_owners(sample.threads, names):
        text = "A deadlock cannot be ruled out: threads wait for locks whose owners are not shown."
        lines = paragraph(text, width, "$warning")
    elif not lines:
        where = "among the threads that could be seen" if sample.unseen else "in the latest samples"
        whose = "" if pids is None else " in this workspace's programs,"
        lines = paragraph(f"No deadlock, inversion, busy loop or leak{whose} {where}.", width, "$success")
    lines += unseen_lines(sample.unseen, width)
    placed = [(stack, frame) for stack in sampling.view.stacks if (frame := user_frame(stack))]
    lines += heading("Where each thread is") if placed else []
    for stack, frame in placed:
        name = names.thread(stack.pid or 0, stack.tid or 0)
        lines += wrap(styled(f"{name}  ", "bold") + code_line(frame), width, 4)
    return lines + _waiters(sample, names, pids, width)


def _waiters(sample: SystemSample, names: Names, pids: Collection[int] | None, width: int) -> Lines:
    behind: dict[tuple[int, int | None], list[Thread]] = defaultdict(list)
    for thread in sample.threads:
        if thread.waits_for and (pids is None or thread.pid in pids):
            behind[thread.waits_for.pid, thread.waits_for.tid].append(thread)
    lines = heading("Who waits for whom") if behind else []
    for (pid, tid), waiters in sorted(behind.items(), key=lambda pair: -len(pair[1]))[:_MOST_AWAITED]:
        lines.append(styled(names.process(pid) if tid is None else names.thread(pid, tid), "bold"))
        for waiter in waiters[:_MOST_WAITERS]:
            state = cell(waiter.state, 6, STATE_STYLES.get(waiter.state, ""))
            branch = styled(" └◀ " if waiter is waiters[-1] else " ├◀ ", "$muted")
            lines += wrap(
                concat(branch, state, styled(names.thread(waiter.pid, waiter.tid, within=pid))), width, 11
            )
        if len(waiters) > _MOST_WAITERS:
            lines.append(styled(f" └◀ and {len(waiters) - _MOST_WAITERS:,} more", "$muted"))
    if len(behind) > _MOST_AWAITED:
        lines.append(styled(f"and {len(behind) - _MOST_AWAITED:,} more that are waited for", "$muted"))
    return lines
