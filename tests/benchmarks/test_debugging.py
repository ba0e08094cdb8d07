"""Ten hits of three values by a probe, beside a gdb script that somebody wrote by hand."""

import asyncio
import shutil
import statistics
import subprocess
import time

from tests.support.fixtures.debugging import place_in
from tests.support.mcp_clients import bridged, tool
from tests.support.needs import need
from tests.support.slow_link import slow_link, ssh_command, with_master

# A developer's runs are seconds apart, which is when the spare gdb starts.
PAUSE_S = 0.7
EXPRESSIONS = ["i", "sum", "samples[i]"]
# Neither side reads libc's separate debug information, and neither fetches a library from the target.
SCRIPT = """set debug-file-directory
set sysroot /
file average
{connect}
break {place}
commands
silent
printf "row %d %d %d\\n", i, sum, samples[i]
continue
end
{start}
"""


def build(project):
    place = place_in(project, "average.c", "add")
    subprocess.run([need("gcc"), "-g", "average.c", "-o", "average"], cwd=project, check=True)
    return place


async def compare(project, target, place, rounds, **script):
    """Returns our median time and the script's. The first round compiles helpers and opens connections."""
    (project / "probe.gdb").write_text(SCRIPT.format(place=place, **script))

    async def by_hand():
        argv = [need("gdb"), "-nx", "-batch", "-x", "probe.gdb"]
        ran = await asyncio.to_thread(subprocess.run, argv, cwd=project, capture_output=True, text=True)
        assert ran.stdout.count("row ") == 10 and "row 9 194 100" in ran.stdout, ran.stderr

    async with bridged(project, "--allow", "*") as client:

        async def ours():
            probes = [{"at": place, "expressions": EXPRESSIONS}]
            run = await tool(client, "deploy_and_run", target=target, binary="average", probes=probes)
            hits = run["probes"]["hits"]
            assert (len(hits), hits[-1]["values"]["samples[i]"], run["exit_code"]) == (10, "100", 0)

        times = {ours: [], by_hand: []}
        for _ in range(rounds + 1):
            for work, taken in times.items():
                await asyncio.sleep(PAUSE_S)
                started = time.perf_counter()
                await work()
                taken.append(time.perf_counter() - started)
    return [statistics.median(taken[1:]) for taken in times.values()]


async def test_on_the_host(project, report):
    ours_s, theirs_s = await compare(project, "local", build(project), 15, connect="", start="run")
    detail = f"{ours_s * 1000:.0f} ms and {theirs_s * 1000:.0f} ms, medians of 15"
    report("Ten hits of three values, on local", "a gdb -batch script", ours_s / theirs_s, 1.2, detail)


async def test_over_a_slow_link(project, sshd_factory, register_sshd, tmp_path, report):
    sshd, place = sshd_factory(), build(project)
    deployed = shutil.copy(project / "average", sshd.tmp)
    async with slow_link(sshd.port) as port, with_master(sshd, ssh := ssh_command(sshd, port, tmp_path)):
        connect = f"target remote | {' '.join(map(str, ssh))} -T gdbserver - {deployed}"
        target = register_sshd(sshd, port=port)
        ours_s, theirs_s = await compare(project, target, place, 3, connect=connect, start="continue")
    beside = "that script, with gdbserver through ssh with ControlMaster"
    detail = f"{ours_s:.1f} s and {theirs_s:.1f} s, medians of 3"
    report("The same at a 50 ms round trip", beside, ours_s / theirs_s, 1.2, detail)
