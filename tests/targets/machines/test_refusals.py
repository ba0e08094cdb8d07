"""What is refused, or read, without booting anything."""

import os
import shutil
import subprocess

import pytest

from qnx_workbench.targets import locks
from qnx_workbench.targets.guests import MachineFolder
from qnx_workbench.targets.machines import console
from qnx_workbench.targets.machines.console import ConsoleLog
from qnx_workbench.targets.machines.snapshots import SnapshotFile
from tests.support.mcp_clients import run_cli
from tests.support.needs import need


@pytest.fixture
def image(capabilities):
    directory = capabilities.host.locations.targets / "vm"
    for name, text in {"local/options": "OPT_ARCH='x86_64'\n", "output/disk-qemu": "\0" * 4096}.items():
        (directory / name).parent.mkdir(parents=True)
        (directory / name).write_text(text)
    return directory


@pytest.mark.parametrize(
    ("arguments", "field"),
    [
        ({"name": "../vm"}, "name"),
        ({"ram": "1T"}, "ram"),
        ({"ram": "0M"}, "ram"),
        ({"ram": "1G\n"}, "ram"),
        ({"cpus": 5}, "cpus"),
        ({"arch": "arm"}, "arch"),
        ({"boot_timeout_s": 901}, "boot_timeout_s"),
        ({"options": ["--run"]}, "options"),
        ({"options": ["--hostname=a';touch x;'"]}, "options"),
        ({"options": ["--python"]}, "options"),
        ({"os": "linux", "options": ["--python=yes"]}, "options"),
    ],
)
async def test_bad_arguments_are_refused_by_name(arguments, field, agent, capabilities):
    error = (await agent("target_create", **{"name": "vm", **arguments}))["error"]
    assert (error["code"], error["details"]["errors"][0]["field"]) == ("invalid_argument", field)
    assert not (capabilities.host.locations.targets / "vm").exists()


@pytest.mark.qemu
async def test_what_creation_lacks_is_named(agent, capabilities, monkeypatch, tmp_path):
    need("qemu-system-x86_64")

    async def refusal(**arguments):
        error = (await agent("target_create", **{"name": "vm", "os": "linux", **arguments}))["error"]
        return error["code"], error["hint"]

    code, hint = await refusal(os="qnx")
    assert code == "sdk_missing" and "os=linux" in hint
    assert (await refusal(name="local"))[0] == "target_exists"
    (capabilities.host.locations.targets / "mine").mkdir(parents=True)
    (capabilities.host.locations.targets / "mine/notes.txt").write_text("keep")
    assert (await refusal(name="mine"))[0] == "target_exists"
    assert (capabilities.host.locations.targets / "mine/notes.txt").exists()
    monkeypatch.setenv("QNX_MCP_SSH_KEY", str(tmp_path / "absent"))
    assert (await refusal())[0] == "ssh_key_missing"
    monkeypatch.setenv("QNX_WORKBENCH_ACCEL", "fast")
    assert (await refusal())[0] == "config_error"
    monkeypatch.setenv("PATH", str(tmp_path))
    code, hint = await refusal()
    assert code == "tool_missing" and "apt install qemu-system-x86" in hint


@pytest.mark.parametrize("tool", ["target_start", "target_stop", "target_console"])
async def test_only_virtual_targets_have_a_lifecycle(tool, agent):
    assert (await agent(tool, name="local"))["error"]["code"] == "target_kind_unsupported"
    assert (await agent(tool, name="absent"))["error"]["code"] == "target_not_found"


async def test_a_linked_directory_is_never_destroyed(image, agent, tmp_path):
    real = shutil.move(image, tmp_path / "real")
    image.symlink_to(real)
    assert (await agent("target_destroy", name="vm", confirm="vm"))["error"]["code"] == "target_not_allowed"
    assert (real / "local/options").exists()


async def test_a_pid_file_that_names_another_process_gets_it_no_signal(image, agent, capabilities):
    folder = MachineFolder.of(capabilities.targets.record("vm"))
    folder.path.mkdir(parents=True)
    # It has the image's directory and QEMU's name, and even the pid file among its arguments.
    argv = ["qemu-system-x86_64", "-c", "read line", str(folder.pid_file)]
    with subprocess.Popen(argv, executable="/bin/sh", cwd=image, stdin=subprocess.PIPE) as bystander:
        for path in (image / "output/qemu.pid", folder.pid_file):
            path.write_text(f"{bystander.pid}\n")
        assert (await agent("target_stop", name="vm"))["was_running"] is False
        assert (await agent("target_destroy", name="vm", confirm="vm"))["was_running"] is False
        assert bystander.poll() is None


async def test_an_incomplete_image_is_named(image, agent):
    error = (await agent("target_start", name="vm"))["error"]
    assert error["code"] == "file_not_found" and "output/ifs.bin" in error["message"]


@pytest.mark.qemu
async def test_snapshots_of_a_rebuilt_disk_are_set_aside(image, capabilities):
    record = capabilities.targets.record("vm")
    folder, disk = MachineFolder.of(record), image / "output/disk-qemu"
    folder.path.mkdir(parents=True)
    create = [need("qemu-img"), "create", "-q", "-f", "qcow2", "-F", "raw", "-b", disk, folder.snapshots]
    subprocess.run(create, check=True)
    disk.write_bytes(b"rebuilt".ljust(4096))
    overlay, (note,) = await SnapshotFile(capabilities.host, record).prepare_for_boot()
    assert overlay is None and disk.read_bytes().startswith(b"rebuilt")
    (kept,) = folder.path.glob("outdated-*")
    assert str(kept) in note


async def test_console_pages_join_up_and_old_output_is_freed(tmp_path, monkeypatch):
    log = ConsoleLog(tmp_path / "console.log")
    lines = [f"line {n} é\n" for n in range(20_000)]
    log.path.write_text("".join(lines).replace("\n", "\r\n"), newline="")
    text, cursor, more = "", 0, True
    while more:
        page = await log.page("vm", cursor, limit=1024, wait_s=0)
        text, cursor, more = text + page.text, page.cursor, page.more
    assert text == "".join(lines)

    monkeypatch.setattr(console, "KEPT_BYTES", 8192)
    log.trim()
    assert log.end == cursor and os.stat(log.path).st_blocks * 512 < cursor / 4
    page = await log.page("vm", 0, limit=65536, wait_s=0)
    assert page.skipped == cursor - 8192 and page.text.endswith(lines[-1])


async def test_an_image_in_qnx_mcps_own_folder_is_listed_and_only_ever_forgotten(image, agent, capabilities):
    theirs = capabilities.host.locations.home / ".qnx-mcp/targets/vm"
    shutil.move(image, theirs)
    listed = (await agent("target_list"))["targets"]
    assert [(each["kind"], each["directory"]) for each in listed[1:]] == [("qemu", str(theirs))]
    assert "stays" in (await agent("target_destroy", name="vm", confirm="vm"))["detail"]
    assert capabilities.targets.names() == ["local"] and (theirs / "output/disk-qemu").exists()


async def test_a_stop_waits_for_whoever_uses_the_target_and_names_them(
    image, agent, capabilities, monkeypatch
):
    monkeypatch.setattr(locks, "LOCK_WAIT_S", 0.1)
    async with capabilities.targets.lock("vm", holder="a run"):
        error = (await agent("target_stop", name="vm"))["error"]
        assert (await agent("target_console", name="vm"))["ok"]
    assert error["code"] == "target_busy" and "a run" in error["message"]


async def test_the_command_line_adopts_and_destroys_only_when_confirmed(image, workspace, tmp_path):
    elsewhere = shutil.move(image, tmp_path / "elsewhere")
    status, shown, _ = await run_cli(workspace, "target", "adopt", "old", "../elsewhere")
    assert status == 0 and "old is stopped: qnx x86_64" in shown and "QNX_MCP_TRUST_FIRST_USE" in shown
    status, _, complaint = await run_cli(workspace, "target", "destroy", "old")
    assert status == 1 and "confirm" in complaint
    status, shown, _ = await run_cli(workspace, "target", "destroy", "old", "--confirm", "old")
    assert status == 0 and "Forgot old" in shown and (elsewhere / "local/options").exists()
