"""Memory that grows steadily, and memory that only looks so."""

import asyncio
import math
from dataclasses import replace

import pytest

from qnx_workbench.platforms.qnx.pidin.listings import read_listings
from qnx_workbench.waits.findings import find
from qnx_workbench.workflows.saved_files.pidin import to_samples
from tests.support.listings import sample
from tests.support.needs import recorded
from tests.support.programs import write_program

K, M = 1 << 10, 1 << 20
OF_A_RUN = [0.05, 0.15, *(0.35 + step / 4 for step in range(23))]
OF_A_QNX_RUN = [0.25, 0.75, 1.75, 3, 4.25, 5.5]
OF_THE_MONITOR = [*range(0, 160, 20), *range(160, 166)]
OF_A_LONG_RUN = [0, *range(3400, 3600, 5)]


def findings(times, size, base=None):
    base = base or sample("7 1 bin/pump 10r NANOSLEEP")
    sized = ((at, (replace(base.processes[0], data_bytes=round(size(at))),)) for at in times)
    return find([replace(base, taken_at=at, processes=processes) for at, processes in sized])


@pytest.mark.parametrize(
    ("times", "size", "rate"),
    [
        (OF_A_RUN, lambda at: M + 4 * M * at, "4.0 MiB per second"),
        (OF_A_QNX_RUN, lambda at: M + 4 * M * at, "4.0 MiB per second"),
        (OF_A_RUN, lambda at: min(at, 1) * 500 * M + 100 * K * at, "100.0 KiB per second"),
        (OF_A_RUN, lambda at: M + max(0, at - 2.85) * M, "1.0 MiB per second"),
        (OF_A_RUN, lambda at: M + M * at + 9 * M * (at % 1 < 0.3), "MiB per second"),
        (OF_THE_MONITOR, lambda at: M + 5 * K * at, "300.0 KiB per minute"),
        (OF_A_LONG_RUN, lambda at: M * (48 + at // 20), "KiB per second"),
    ],
)
def test_steady_growth_has_its_rate(times, size, rate):
    (found,) = findings(times, size)
    assert (found.kind, found.certainty, found.threads[0].pid) == ("memory_leak", "possible", 7)
    assert rate in found.summary


@pytest.mark.parametrize(
    "size",
    [
        pytest.param(lambda at: M + 9 * M * min(at, 2), id="warms up"),
        pytest.param(lambda at: M + 9 * M * min(at, 4.9), id="warms up for long"),
        pytest.param(lambda at: 9 * M * (1.1 - math.exp(-at)), id="fills a cache"),
        pytest.param(lambda at: M + 9 * M * (at % 5.8), id="frees at its end"),
        pytest.param(lambda at: M + 9 * M * (at % 3), id="fills and frees by turns"),
        pytest.param(lambda at: M + 9 * M * (at > 4), id="allocates once"),
        pytest.param(lambda at: M + 20 * K * at, id="grows a little"),
    ],
)
def test_other_growth_is_no_leak(size):
    assert findings(OF_A_RUN, size) == ()


def test_growth_from_a_size_that_pidin_printed():
    (base,) = to_samples(read_listings(recorded("pidin-other/qnx8-mem.txt").read_text().split("\n")))
    found = findings(OF_A_QNX_RUN, lambda at: base.processes[0].data_bytes + int(at) * M, base)[-1]
    assert found.kind == "memory_leak" and "from 48.0 MiB to 53.0 MiB" in found.summary


GROWS = """char *all[400]; for (int i = 0; i < 400; i++) { memset(all[i] = malloc(40000), 1, 40000);
    if (*argv[1] == 'c') free(all[i]); usleep(9000); }
    if (*argv[1] == 'f') for (int i = 399; i >= 0; i--) free(all[i]);"""
MAPS_A_FILE = """int fd = open("file", O_RDWR | O_CREAT, 0600); if (ftruncate(fd, 400 << 16)) return 1;
    volatile char *file = mmap(0, 400 << 16, PROT_READ, MAP_SHARED, fd, 0);
    for (int i = 0; i < 400; i++) usleep(9000 + file[i << 16]);"""


@pytest.mark.slow
async def test_real_runs(agent, workspace):
    grows, maps = write_program(workspace, GROWS), write_program(workspace, MAPS_A_FILE, "maps")
    leaks, *others = await asyncio.gather(
        agent("deploy_and_run", target="local", source=grows, args=["leaks"]),
        agent("deploy_and_run", target="local", source=grows, args=["frees at its end"]),
        agent("deploy_and_run", target="local", source=grows, args=["churns"], build={"variant": "asan"}),
        agent("deploy_and_run", target="local", source=maps),
    )
    assert [found["kind"] for found in leaks["diagnosis"]["findings"]] == ["memory_leak"]
    assert "iB per second" in leaks["summary"] and "variant asan" in leaks["next_step"]
    assert [(other["exit_code"], other.get("diagnosis")) for other in others] == [(0, None)] * 3


@pytest.mark.slow
@pytest.mark.parametrize("system", ["linux", pytest.param("qnx", marks=pytest.mark.sshd)])
async def test_diagnose_watches_until_it_can_tell(request, agent, workspace, system):
    target = request.getfixturevalue("qnx_target") if system == "qnx" else "local"
    source = write_program(workspace, "for (;;) { memset(malloc(40000), 1, 40000); usleep(10000); }")
    started = await agent("run_start", target=target, source=source, timeout_s=60)
    diagnosis = await agent("diagnose", target=target, pid=started["pid"])
    stopped = await agent("run_stop", target=target, run_id=started["run_id"])
    assert [found["kind"] for found in diagnosis["findings"]] == ["memory_leak"]
    assert "grew steadily" in diagnosis["summary"] and stopped["outcome"] == "stopped"
