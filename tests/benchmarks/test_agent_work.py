"""What an agent's work costs: calls and bytes for a job, and the workbench's memory over many runs."""

import subprocess
from pathlib import Path

import pytest

from tests.end_to_end.agent_jobs import JOBS, MAX_CALLS, Tally
from tests.support.fixtures.processes import workbench_pid
from tests.support.mcp_clients import bridged
from tests.support.needs import need

FEW_RUNS, MANY_RUNS = 200, 2000
CRASH_EVERY = 20
PROGRAM = r"""#include <stdio.h>
int main(int count, char **words) {
    for (int line = 0; line < 20; line++) printf("run %s, line %d\n", words[1], line);
    return count > 2 ? *(volatile int *)0 : 0;
}
"""


@pytest.mark.parametrize("job", JOBS)
async def test_calls_for_a_job(project, ssh_target, report, job):
    async with bridged(project, "--allow", "*") as client:
        await JOBS[job](agent := Tally(client), project, ssh_target)
    calls, sizes = len(agent.sizes), " and ".join(f"{size:,}" for size in agent.sizes)
    work = f"Calls to find {job} and verify its fix"
    report(work, f"{MAX_CALLS} calls", calls / MAX_CALLS, 1, f"{calls} calls, with results of {sizes} bytes")


def resident_mb(pid):
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(status["VmRSS"].split()[0]) / 1024


@pytest.mark.timeout(1200)
async def test_memory_over_many_runs(project, ssh_target, report):
    (project / "program.c").write_text(PROGRAM)
    subprocess.run([need("gcc"), "-g", "program.c", "-o", "program"], cwd=project, check=True)
    async with bridged(project, "--allow", "*") as client:
        agent, pid = Tally(client), workbench_pid(project)
        for number in range(1, MANY_RUNS + 1):
            crashes = number % CRASH_EVERY == 0
            args = [str(number), *["crash"] * crashes]
            result = await agent.run(target=ssh_target, binary="program", args=args)
            assert "crash" in result if crashes else result["exit_code"] == 0
            if number == FEW_RUNS:
                early = resident_mb(pid)
        late = resident_mb(pid)
    detail = (
        f"{late:.0f} MB and {early:.0f} MB resident; over SSH and MCP, and one run in {CRASH_EVERY} crashes"
    )
    report(f"Memory after {MANY_RUNS:,} runs", f"after {FEW_RUNS}", late / early, 1.2, detail)
