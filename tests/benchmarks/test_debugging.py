"""Ten hits of three values by a probe, beside a gdb script that somebody wrote by hand."""

import asyncio
import contextlib
import shutil
import statistics
import subprocess
import time

from tests.support.fixtures.debugging import place_in
from tests.support.mcp_clients import bridged, tool
from tests.support.needs import need
from tests.support.waiting import until

# A developer's runs are seconds apart, which is when the spare gdb starts.
PAUSE_S = 0.7
ROUND_TRIP_S = 0.05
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


@contextlib.asynccontextmanager
async def slow_link(port):
    """Yields a port on loopback that reaches `port`, with each byte held for half of the round trip."""

    async def carry(reader, writer):
        loop, arrivals = asyncio.get_running_loop(), asyncio.Queue()

        async def deliver():
            while True:
                due, data = await arrivals.get()
                await asyncio.sleep(due - loop.time())
                if not data:
                    return writer.close()
                writer.write(data)

        delivering, data = asyncio.create_task(deliver()), True
        while data:
            try:
                data = await reader.read(65536)
            except OSError:
                data = b""
            arrivals.put_nowait((loop.time() + ROUND_TRIP_S / 2, data))
        await delivering

    async def join(near_reader, near_writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.gather(carry(near_reader, far_writer), carry(far_reader, near_writer))

    server = await asyncio.start_server(join, "127.0.0.1", 0)
    with contextlib.closing(server):
        yield server.sockets[0].getsockname()[1]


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
    async with slow_link(sshd.port) as port:
        (tmp_path / "known").write_text(f"[{sshd.host}]:{port} {sshd.public_host_key}\n")
        settings = [f"Port={port}", f"IdentityFile={sshd.key}", f"UserKnownHostsFile={tmp_path}/known"]
        settings.append(f"ControlPath={sshd.directory}/master")
        ssh = [need("ssh"), "-F", "none", *(f"-o{each}" for each in settings), f"{sshd.user}@{sshd.host}"]
        master = subprocess.Popen([*ssh, "-MN"])
        try:
            await until((sshd.directory / "master").exists)
            connect = f"target remote | {' '.join(map(str, ssh))} -T gdbserver - {deployed}"
            target = register_sshd(sshd, port=port)
            ours_s, theirs_s = await compare(project, target, place, 3, connect=connect, start="continue")
        finally:
            master.terminate()
            master.wait()
    beside = "that script, with gdbserver through ssh with ControlMaster"
    detail = f"{ours_s:.1f} s and {theirs_s:.1f} s, medians of 3"
    report("The same at a 50 ms round trip", beside, ours_s / theirs_s, 1.2, detail)
