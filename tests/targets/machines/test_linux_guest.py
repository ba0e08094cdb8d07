"""Real Linux guests, under software emulation."""

import asyncio
import os
import signal
import subprocess
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from qnx_workbench.host.context import Host
from qnx_workbench.model.events import TargetChanged
from qnx_workbench.model.streams import CONSOLE
from qnx_workbench.platforms.images import ImageRequest
from qnx_workbench.targets.machines import qemu
from qnx_workbench.workflows.capabilities import Capabilities
from tests.contract.shapes import breaches
from tests.support.fixtures.guests import BOOT_TIMEOUT_S, end_guests, qemu_pids
from tests.support.fixtures.suites import copy_project, counts, failures_of, marked
from tests.support.live_folders import paths_below
from tests.support.needs import need
from tests.support.programs import poll_to_the_end, write_program
from tests.support.shells import run_on_a_terminal
from tests.support.waiting import is_alive, until

pytestmark = pytest.mark.timeout(900)
SMALL = {"os": "linux", "ram": "512M", "cpus": 1, "boot_timeout_s": BOOT_TIMEOUT_S}


async def shell(capabilities, script, name="vm"):
    result = await (await capabilities.targets.connect(name)).transport.run(["sh", "-c", script])
    assert result.ok, result.complaint
    return result.text.strip()


def listening_addresses(pid):
    """Returns the addresses on which a process listens, as /proc/net/tcp writes them."""
    sockets = {os.readlink(each) for each in Path(f"/proc/{pid}/fd").iterdir()}
    tables = [each.read_text() for each in Path(f"/proc/{pid}/net").glob("tcp*")]
    rows = [line.split() for table in tables for line in table.splitlines()[1:]]
    return [row[1] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in sockets]


@pytest.fixture(scope="class", params=["x86_64", "aarch64le"])
def shared(request, tmp_path_factory):
    """Holds the home and the project that a class's tests share, and the result of creating the guest."""
    folder = tmp_path_factory.mktemp("one-guest")
    for name in ("home", "project"):
        (folder / name).mkdir()
    yield SimpleNamespace(arch=request.param, folder=folder, created=None)
    end_guests(folder)


class TestOneGuest:
    """These share a guest of each architecture, since a boot is slow. Each also passes by itself."""

    @pytest.fixture
    def environment(self, environment, shared, monkeypatch):
        monkeypatch.setenv("HOME", str(shared.folder / "home"))
        return environment

    @pytest.fixture
    def workspace(self, shared):
        return shared.folder / "project"

    @pytest.fixture(autouse=True)
    async def running_guest(self, shared, guests, agent, capabilities):
        await guests(shared.arch)
        if "vm" in capabilities.targets.names():
            result = await agent("target_start", name="vm", boot_timeout_s=BOOT_TIMEOUT_S)
        else:
            result = shared.created = await agent("target_create", name="vm", arch=shared.arch, **SMALL)
        assert result["ok"], result

    def test_it_is_created_running_and_reachable_on_loopback_alone(self, shared):
        created = shared.created
        assert (created["state"], created["ssh"], created["host_key_policy"]) == ("running", "ok", "image")
        assert created["machine"] == shared.arch.removesuffix("le")
        assert listening_addresses(created["qemu_pid"]) == [f"0100007F:{created['port']:04X}"]
        assert breaches(created, "target_create") == []

    async def test_it_passes_the_selftest(self, shared, person):
        need("gdb-multiarch")
        need(f"{shared.arch.removesuffix('le')}-linux-gnu-gcc")
        checks = (await person("selftest", target="vm"))["checks"]
        assert {check["status"] for check in checks} == {"passed"}, checks

    async def test_a_test_finds_data_whose_host_path_is_compiled_in(self, agent, workspace, capabilities):
        (workspace / "known.txt").write_text("x")
        source = write_program(workspace, f'return access("{workspace}/known.txt", R_OK);', "test_path")
        assert (await agent("run_tests", target="vm", source=source))["counts"] == counts(passed=1)
        await shell(capabilities, f"while [ -e {workspace.parent} ]; do sleep 0.1; done")

    async def test_it_runs_a_suite_that_discovers_its_cases(self, shared, agent, workspace):
        need(f"{shared.arch.removesuffix('le')}-linux-gnu-g++")
        lists = copy_project(workspace, "doctest") / "CMakeLists.txt"
        discovery = "find_package(doctest)\ninclude(doctest)\ndoctest_discover_tests(cases WORKING"
        lists.write_text(lists.read_text().replace("add_test(NAME all COMMAND cases WORKING", discovery))
        result = await agent("run_tests", target="vm", source="doctest", timeout_s=5)
        each = {"fails": "failed", "crashes": "crashed", "hangs": "timeout", "exits": "not_run"}
        assert failures_of(result) == marked(workspace, "doctest/cases.cpp", **each)
        # Where the host can run doctest's own discovery, that leaves the skipped case out.
        skipped = int(shared.arch.removesuffix("le") != os.uname().machine)
        ended = {"passed": 2, "skipped": skipped, "failed": 1, "crashed": 1, "timeout": 1, "not_run": 1}
        assert result["counts"] == counts(**ended)

    async def test_a_snapshot_brings_files_back_and_is_never_overwritten(self, agent, capabilities):
        await shell(capabilities, "echo before > /data/state")
        saved = await agent("target_snapshot", name="vm", action="save", tag="clean")
        assert saved["snapshots"][-1]["tag"] == "clean" and breaches(saved, "target_snapshot") == []
        await shell(capabilities, "echo after > /data/state")
        again = await agent("target_snapshot", name="vm", action="save", tag="clean")
        assert again["error"]["code"] == "file_exists"
        restored = await agent("target_snapshot", name="vm", action="restore", tag="clean")
        assert restored["ok"] and "note" not in restored, restored
        assert await shell(capabilities, "cat /data/state") == "before"

    async def test_restoring_an_unknown_snapshot_changes_nothing(self, agent, capabilities):
        await shell(capabilities, "echo unsaved > /data/state")
        missing = await agent("target_snapshot", name="vm", action="restore", tag="other")
        assert missing["error"]["code"] == "file_not_found"
        assert await shell(capabilities, "cat /data/state") == "unsaved"

    async def test_once_stopped_it_is_restored_to_the_newest_snapshot_with_todays_time(
        self, shared, agent, capabilities
    ):
        await shell(capabilities, "echo newest > /data/state; date -s @1000000000")
        saved = await agent("target_snapshot", name="vm", action="save")
        assert saved["tag"] == f"snapshot-{len(saved['snapshots'])}"

        stopped = await agent("target_stop", name="vm")
        assert (stopped["state"], stopped["was_running"], stopped["qemu_pid"]) == ("stopped", True, None)
        assert qemu_pids(shared.folder) == [] and breaches(stopped, "target_stop") == []
        assert (await agent("target_stop", name="vm"))["was_running"] is False

        assert (await agent("target_snapshot", name="vm", action="restore"))["tag"] == saved["tag"]
        before = time.time()
        assert before - 3 <= int(await shell(capabilities, "date +%s")) <= time.time() + 3
        assert await shell(capabilities, "cat /data/state") == "newest"

    async def test_it_is_not_destroyed_without_its_name_as_confirmation(self, shared, agent):
        refused = await agent("target_destroy", name="vm", confirm="yes")
        assert refused["error"]["details"]["errors"][0]["field"] == "confirm"
        assert (await agent("target_destroy", name="vm"))["error"]["code"] == "invalid_argument"
        assert len(qemu_pids(shared.folder)) == 1

    # This is last, or the next test would have to create another guest.
    async def test_destroying_it_leaves_nothing(self, shared, agent, capabilities):
        destroyed = await agent("target_destroy", name="vm", confirm="vm")
        assert (destroyed["destroyed"], destroyed["was_running"]) == (True, True)
        assert breaches(destroyed, "target_destroy") == []
        assert qemu_pids(shared.folder) == []
        assert [path for path in capabilities.host.locations.targets.rglob("*") if not path.is_dir()] == []
        assert capabilities.targets.names() == ["local"]


async def test_the_console_works_with_no_network_and_a_guest_outlives_its_workbench(
    guests, agent, person, capabilities, workspace, environment
):
    await guests()
    first = Capabilities(Host.load(workspace, environment))
    request = ImageRequest(name="vm", arch="x86_64", ram="256M", cpus=1, options=("--hostname=capabilities",))
    created = await first.machines.create("linux", request, BOOT_TIMEOUT_S)
    await first.aclose()

    found = await agent("target_start", name="vm")
    assert (found["qemu_pid"], found["ssh"]) == (created.qemu_pid, "ok")
    assert await shell(capabilities, "hostname") == "capabilities"
    ordinary = "su user -c 'id -u; test -w /dev/fuse && unshare -Urm id -u'"
    assert (await shell(capabilities, ordinary)).split() == ["1000", "0"]
    status, shown = await run_on_a_terminal(await person("target_shell", name="vm"))
    assert status == 7 and "at=/" in shown, shown

    await capabilities.machines.follow_console("vm")
    page = await agent("target_console", name="vm")
    assert "Startup complete" in page["text"]
    assert breaches(found, "target_start") + breaches(page, "target_console") == []
    assert (await agent("console_type", name="vm", text="x"))["ok"] is False
    line = "ifconfig eth0 down; printf '\\033[31m%s\\033]0;title\\007\\n' $((6 * 7))red; " + ": padding " * 30
    assert (await person("console_type", name="vm", text=f"{line}; echo $((1 + 1))done\r"))["ok"]
    seen = ""

    async def read_on():
        nonlocal page, seen
        page = await agent("target_console", name="vm", cursor=page["cursor"], wait_s=5)
        seen += page["text"]
        return "2done" in seen

    await until(read_on, describe=lambda: seen)
    assert "42red" in seen and "\x1b" not in seen and "Startup" not in seen
    await until(lambda: "42red" in "".join(capabilities.host.streams.get(CONSOLE, "vm").read().items))
    assert (await agent("target_stop", name="vm"))["was_running"]
    assert "42red" in (await agent("target_console", name="vm"))["text"]
    assert (await person("console_type", name="vm", text="\r"))["error"]["code"] == "target_down"


async def test_killing_qemu_during_a_run_or_a_transfer_is_survived(
    guests, agent, capabilities, workspace, events
):
    await guests()
    (workspace / "wait.c").write_text(
        '#include <stdio.h>\n#include <unistd.h>\nint main(int argc, char **argv) { puts("up"); '
        'fflush(stdout); if (argc > 1) { fclose(fopen(argv[1], "w")); pause(); } return 0; }\n'
    )
    pid = (await agent("target_create", name="vm", **SMALL))["qemu_pid"]
    arguments = {"target": "vm", "source": "wait.c", "timeout_s": 600}
    run = asyncio.create_task(agent("deploy_and_run", args=["/tmp/began"], **arguments))

    async def has_begun():
        return run.done() or await shell(capabilities, "ls /tmp | grep began || :")

    await until(has_begun, 300)
    background = await agent("run_start", args=["/tmp/too"], **arguments)
    refused = (await agent("target_snapshot", name="vm", action="save"))["error"]
    assert refused["code"] == "target_busy" and background["run_id"] in refused["message"]
    events.clear()
    os.kill(pid, signal.SIGKILL)
    cut = await run
    assert (cut["outcome"], cut["disconnected"], cut["exit_code"]) == ("stopped", True, None)
    assert "link" in cut["summary"]
    await until(lambda: any(isinstance(e, TargetChanged) and e.target.state == "stopped" for e in events))
    down = await agent("deploy_and_run", **arguments)
    assert (down["error"]["code"], down["error"]["message"]) == ("target_down", "vm is stopped.")

    pid = (await agent("target_start", name="vm", boot_timeout_s=BOOT_TIMEOUT_S))["qemu_pid"]
    assert (await poll_to_the_end(agent, background))["state"] == "lost"
    await shell(capabilities, "dd if=/dev/zero of=/data/big bs=1M count=48")
    (workspace / "in").mkdir()
    fetch = asyncio.create_task(
        agent("file_get", target="vm", remote_path="/data/big", local_path="in/big", max_mb=64)
    )

    def is_under_way():
        partial = [*(workspace / "in").iterdir(), *paths_below(capabilities.host.locations.session, "*part*")]
        return fetch.done() or any(each.stat().st_size for each in partial)

    await until(is_under_way, 300)
    os.kill(pid, signal.SIGKILL)
    assert (await fetch)["error"]["code"] == "target_down"
    assert list((workspace / "in").iterdir()) == []

    await until(lambda: not is_alive(pid))
    assert (await agent("target_start", name="vm", boot_timeout_s=BOOT_TIMEOUT_S))["ssh"] == "ok"
    assert (await agent("deploy_and_run", **arguments))["stdout"] == "up\n"


async def test_a_failed_creation_says_why_and_leaves_only_its_log(guests, agent, capabilities, tmp_path):
    await guests("aarch64le")
    result = await agent("target_create", name="vm", arch="aarch64le", **SMALL | {"ram": "48M"})
    error = result["error"]
    assert error["code"] == "target_down"
    assert "ran out of memory" in error["message"] and "`ram`" in error["hint"]
    assert error["details"]["console"].splitlines()[0] in Path(error["details"]["log_path"]).read_text()
    assert "Stopped QEMU" in error["details"]["cleanup"]
    assert qemu_pids(tmp_path) == []
    assert capabilities.targets.names() == ["local"]
    assert not (capabilities.host.locations.targets / "vm").exists()


async def test_kvm_that_does_not_work_gives_way_to_emulation(guests, agent, capabilities, monkeypatch):
    # No KVM runs a guest of the other architecture.
    arch = "aarch64le" if os.uname().machine == "x86_64" else "x86_64"
    await guests(arch)
    monkeypatch.setattr(qemu, "accelerators", lambda host, arch: ("kvm", "tcg"))
    created = await agent("target_create", name="vm", arch=arch, **SMALL)
    assert created["ssh"] == "ok" and "KVM with -cpu host was given up" in created["note"]
    assert "tcg" in capabilities.targets.record("vm").machine["processor"]


async def test_a_cancelled_creation_leaves_nothing(guests, agent, capabilities, tmp_path):
    await guests()
    creating = asyncio.create_task(agent("target_create", name="vm", **SMALL))
    await until(lambda: qemu_pids(tmp_path))
    assert capabilities.targets.info("vm").state == "booting"
    creating.cancel()
    await until(lambda: capabilities.targets.names() == ["local"])
    assert qemu_pids(tmp_path) == []
    assert not (capabilities.host.locations.targets / "vm").exists()


async def test_a_throwaway_boot_gives_a_programs_output_and_status(
    guests, person, capabilities, workspace, tmp_path
):
    await guests()
    (workspace / "once.cpp").write_text(
        "#include <iostream>\n#include <net/if.h>\n"
        'int main() { std::cout << "eth0: " << if_nametoindex("eth0") << "\\nno newline"; return 7; }\n'
    )
    subprocess.run([need("x86_64-linux-gnu-g++"), "-o", "once", "once.cpp"], cwd=workspace, check=True)
    boot = await person("boot_once", binary="once", timeout_s=BOOT_TIMEOUT_S)
    assert (boot["exit_code"], boot["output"]) == (7, "eth0: 0\nno newline"), boot
    assert boot["console_bytes_observed"] >= len(boot["console"]) > len(boot["output"])

    late = await person("boot_once", binary="once", timeout_s=0.2)
    assert (late["error"]["code"], late["exit_code"]) == ("timeout", None)
    assert "did not reach the program" in late["error"]["message"]
    assert qemu_pids(tmp_path) == []
    assert list((capabilities.host.locations.state / "throwaway").iterdir()) == []
