"""Each QNX target gets the SDP of its own release. The host has a stand-in 8.0, and mostly a 7.1 too."""

import shutil
from pathlib import Path

import pytest

from qnx_workbench.elf.binaries import describe_dynamic
from qnx_workbench.platforms.qnx.releases import release_by_libc
from tests.builds.projects import write
from tests.runs.test_libraries import MAIN
from tests.support.fixtures.ssh import ARCH
from tests.support.needs import need
from tests.support.programs import MAIN_LINE, write_program

CPU = ARCH.removesuffix("le")
SOURCE = {"app.c": "int main(void) { return 0; }\n"}
MAKE = {"Makefile": "app: app.o\n"}
CMAKE = {"CMakeLists.txt": "cmake_minimum_required(VERSION 3.15)\nproject(a C)\nadd_executable(app app.c)\n"}
RECURSIVE = {
    "Makefile": "LIST=OS\ninclude recurse.mk\n",
    "common.mk": "include qconfig.mk\nNAME=app\ninclude $(MKFILES_ROOT)/qtargets.mk\n",
    f"nto-{CPU}-{'o' if CPU == ARCH else 'le'}/Makefile": "include ../common.mk\n",
}


@pytest.fixture
def old_sshd(sshd_factory, qnx_target_sshd, qnx_userland, qnx_dumper):
    dumping = {"STANDIN_DUMPER": str(qnx_dumper.folder), "LD_PRELOAD": str(qnx_dumper.folder / "preload.so")}
    env = qnx_userland.environment | dumping | {"STANDIN_RELEASE": "7.1.0"}
    return sshd_factory(path=[qnx_userland.directory], env=env)


@pytest.fixture
def old(sdp, old_sshd, register_sshd):
    """A 7.1 board, with a record that does not say so."""
    return register_sshd(old_sshd, "old", os="qnx")


def release_of(path):
    return release_by_libc(describe_dynamic(Path(path)).needed)


async def built(agent, target, path="."):
    result = await agent("build", target=target, path=path)
    assert result["ok"], str(result)
    return result["artifacts"][0]["path"]


def note_starts_of_gdb(sdp):
    """Gives the SDP a gdb that fails, so that stock gdb does the work."""
    log = sdp.bin / "gdb.log"
    (sdp.bin / f"nto{CPU}-gdb").write_text(f'#!/bin/sh\necho "$QNX_TARGET" > {log}\nexit 1\n')
    (sdp.bin / f"nto{CPU}-gdb").chmod(0o755)
    return log


async def test_two_boards_each_get_their_own_programs_helpers_and_gdb(
    agent, workspace, sdp, sdp_7, old, qnx_target, old_sshd, qnx_target_sshd
):
    gdb_8, gdb_7 = note_starts_of_gdb(sdp), note_starts_of_gdb(sdp_7)
    crashed = await agent("deploy_and_run", target=old, source=write_program(workspace, "return *(int *)0;"))
    assert crashed["crash"]["user_frame"]["line"] == MAIN_LINE
    assert (release_of(crashed["binary"]), sdp.calls()) == ("7.1", [])
    assert (gdb_7.read_text(), gdb_8.exists()) == (f"{sdp_7.target_dir}\n", False)

    ran = await agent("deploy_and_run", target=qnx_target, source=write_program(workspace, "return 7;"))
    assert (ran["exit_code"], release_of(ran["binary"])) == (7, "8")
    for board, release in ((old_sshd, "7.1"), (qnx_target_sshd, "8")):
        assert [*map(release_of, board.tmp.glob("*/bin/qnx-workbench-runner-*"))] == [release]

    error = (await agent("deploy_and_run", target=old, binary=ran["binary"]))["error"]
    assert error["code"] == "arch_mismatch"
    assert "is for QNX 8 (it needs libc.so.6), and old runs QNX 7.1.0" in error["message"]
    error = (await agent("deploy_and_run", target=qnx_target, binary=crashed["binary"]))["error"]
    assert "is for QNX 7.1 (it needs libc.so.5), and qnx runs QNX 8.0.0" in error["message"]


async def test_a_core_alone_is_read_with_the_sdp_of_its_libc(agent, capabilities, workspace, sdp, sdp_7, old):
    crashed = await agent("deploy_and_run", target=old, source=write_program(workspace, "return *(int *)0;"))
    core = shutil.copy(crashed["crash"]["core_path_local"], workspace / "saved.core")
    gdb_8, gdb_7 = note_starts_of_gdb(sdp), note_starts_of_gdb(sdp_7)
    await capabilities.analyser.stacks(core, Path(crashed["binary"]))
    assert (gdb_7.exists(), gdb_8.exists()) == (True, False)


async def test_with_no_sdp_of_the_release_nothing_is_built(agent, person, workspace, sdp, old):
    source = write_program(workspace, "return 0;")
    for tool, field in (("build", "path"), ("deploy_and_run", "source")):
        error = (await agent(tool, target=old, **{field: source}))["error"]
        assert error["code"] == "sdk_missing" and "~/qnx710" in error["hint"]
        assert "QNX 7.1.0 needs" in error["message"] and f"8.0.0 in {sdp.root}" in error["message"]
    assert sdp.calls() == []
    assert (await agent("target_status", name=old))["ssh"] == "ok"
    checks = {each["check"]: each for each in (await person("environment_check"))["checks"]}
    assert checks["qnx_sdp"]["ok"] and "~/qnx710" in checks["qnx_sdp:7.1.0"]["fix"]


async def test_a_board_that_is_down_is_built_for_as_it_was_last_seen(
    agent, capabilities, workspace, sdp_7, old, old_sshd, register_sshd
):
    write(workspace, SOURCE)
    await agent("target_status", name=old)
    await capabilities.targets.disconnect(old)
    unseen = register_sshd(old_sshd, "unseen", os="qnx")
    old_sshd.stop()
    assert release_of(await built(agent, old, "app.c")) == "7.1"
    assert "has not told its release" in (await agent("build", target=unseen, path="app.c"))["warning"]


@pytest.mark.parametrize("project", [MAKE, CMAKE, RECURSIVE], ids=["make", "cmake", "recursive"])
async def test_a_project_is_built_for_each_release_in_turn(project, agent, workspace, sdp_7, old, qnx_target):
    need("cmake" if project is CMAKE else "make")
    write(workspace, SOURCE | project)
    paths = []
    for target, release in ((qnx_target, "8"), (old, "7.1"), (qnx_target, "8")):
        paths.append(await built(agent, target))
        assert release_of(paths[-1]) == release
    assert any(word.endswith("app.c") for call in sdp_7.calls() for word in call)
    if project is CMAKE:
        folders = [Path(each).parent.name for each in paths[:2]]
        assert folders == [f"build-qnx-{ARCH}", f"build-qnx7.1-{ARCH}"]


async def test_a_project_that_insists_on_another_sdp_is_told_so(agent, workspace, sdp, sdp_7, old):
    compiler = sdp.root / "host/linux/x86_64/usr/bin/qcc"
    write(workspace, SOURCE | {"Makefile": f"app: app.c\n\t{compiler} -Vgcc_nto{ARCH} -o app app.c\n"})
    error = (await agent("build", target=old, path="."))["error"]
    assert error["message"] == "The build was for QNX 7.1.0, but app is for QNX 8."


async def test_a_library_of_another_release_is_passed_over(agent, workspace, sdp, sdp_7, old):
    write(workspace, {"main.c": MAIN})
    for each, folder in ((sdp, "new"), (sdp_7, "old")):
        write(workspace, {f"{folder}/msg.c": f'const char *msg(void) {{ return "{folder}"; }}\n'})
        each.qcc(workspace / folder, "-shared", "-fPIC", "msg.c", "-o", "libmsg.so", "-Wl,--no-as-needed")
    sdp_7.qcc(workspace, "main.c", "-o", "app", "-Lold", "-lmsg")
    result = await agent("deploy_and_run", target=old, binary="app")
    assert (result["stdout"], result["libraries"]) == ("old\n", ["old/libmsg.so"])
