"""The host removes and kills only what is its own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from qnx_workbench.debugger import pool as spares
from qnx_workbench.host.commands import run_command
from qnx_workbench.host.sockets import socket_path
from tests.support.needs import PROJECT, lacking, need
from tests.support.small_disks import after_mounting
from tests.support.waiting import is_alive, until

REMOVERS = {
    "a run": "from qnx_workbench.runs.records import delete_directories as d; d(['tree'])",
    "an image": "import asyncio, pathlib; from qnx_workbench.targets.machines.inventory import _delete;"
    "asyncio.run(_delete(pathlib.Path('tree').absolute()))",
}


@pytest.mark.parametrize("what", REMOVERS)
def test_removing_a_folder_enters_no_mount_and_follows_no_link(tmp_path, what):
    for name in ("data", "tree/inner/mnt", "tree/other"):
        (tmp_path / name).mkdir(parents=True)
        (tmp_path / name / "file").touch()
    (tmp_path / "tree/link").symlink_to(tmp_path / "data")
    argv = [*after_mounting("mount --bind data tree/inner/mnt"), sys.executable, "-c", REMOVERS[what]]
    ended = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True)
    assert (tmp_path / "data/file").exists()
    assert [each.name for each in (tmp_path / "tree").iterdir()] == ["inner"]
    assert (f"mounted on {tmp_path}/tree/inner/mnt" in ended.stderr) == (what == "an image")


def test_nothing_removes_a_tree_in_another_way():
    sources = (PROJECT / "qnx_workbench").rglob("*.py")
    assert [each.name for each in sources if "rmtree" in each.read_text()] == ["files.py"]


# The command ends, a daemon keeps its output open, and a stranger gets its pid before it is cancelled.
GIVE_UP = """
import asyncio, os, pathlib, subprocess, sys
from qnx_workbench.builds.sites import site
from qnx_workbench.host import commands
from tests.support.waiting import until

async def main():
    argv = ["sh", "-c", "setsid sh -c 'echo $0; exec sleep 120' $$ &"]
    if sys.argv[1] == "a build":
        process = await commands.start_command(argv)
        pid = int(await process.stdout.readline())
        await until(lambda: process.returncode is not None)
    else:
        said = []
        running = asyncio.create_task(commands.run_command(argv, timeout_s=120, on_output=said.append))
        pid = int((await until(lambda: said))[0])
        await until(lambda: not os.path.exists(f"/proc/{pid}"))
        await asyncio.sleep(0.1)  # For the event loop to hear of that.
    pathlib.Path("/proc/sys/kernel/ns_last_pid").write_text(str(pid - 1))
    stranger = subprocess.Popen(["cat"], stdin=-1, stdout=-1, start_new_session=True)
    assert stranger.pid == pid
    if sys.argv[1] == "a build":
        await site._stop(process)
    else:
        running.cancel()
        await asyncio.wait([running])
    print(stranger.communicate(b"alive")[0].decode())

asyncio.run(main())
"""


@pytest.mark.parametrize("what", ["a command", "a build"])
def test_a_stranger_with_the_pid_of_an_ended_command_is_not_killed(what):
    in_own_pids = [need("unshare"), "-Urpf", "--mount-proc", "--kill-child"]
    if subprocess.run([*in_own_pids, "true"], capture_output=True).returncode:
        lacking("this needs a PID namespace")
    ended = subprocess.run(
        [*in_own_pids, sys.executable, "-c", GIVE_UP, what], cwd=PROJECT, capture_output=True
    )
    assert ended.stdout == b"alive\n", ended.stderr


async def test_a_child_that_holds_the_output_of_an_ended_command_is_killed():
    result = await run_command(["sh", "-c", "sleep 120 & echo $!"], timeout_s=0.5)
    await until(lambda: not is_alive(int(result.stdout)), 10)


def test_the_gdb_folder_of_a_workbench_with_other_pids_stays(tmp_path):
    ours = os.stat("/proc/self/ns/pid").st_ino
    kept = {f"99999999-{ours + 1}-elsewhere", f"{os.getpid()}-{ours}-alive"}
    for name in (*kept, f"99999999-{ours}-dead"):
        (tmp_path / "gdb" / name).mkdir(parents=True)
    spares._remove_folders_of_dead_workbenches(tmp_path / "gdb")
    assert set(os.listdir(tmp_path / "gdb")) == kept


async def test_an_ending_workbench_leaves_what_replaced_its_socket(serve, project):
    process = await serve()
    path = Path(socket_path(str(project)))
    path.unlink()
    path.touch()
    process.terminate()
    await process.wait()
    assert path.exists()
    path.unlink()
