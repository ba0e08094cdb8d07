"""A plugin that the build made is where its program looks for it."""

import subprocess

import pytest

from qnx_workbench.runs import remote_files
from tests.builds.projects import write
from tests.support.needs import need

# For each argument it prints what that plugin says, or "-". A leading @ stands for its own folder.
HOST = r"""#include <dlfcn.h>
#include <libgen.h>
#include <stdio.h>
#include <unistd.h>
int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        char self[4096] = "", path[8192];
        readlink("/proc/self/exe", self, sizeof self - 1);
        int is_relative = argv[i][0] == '@';
        sprintf(path, "%s%s", is_relative ? dirname(self) : "", argv[i] + is_relative);
        void *plugin = dlopen(path, RTLD_NOW);
        printf("%s ", plugin ? ((const char *(*)(void))dlsym(plugin, "sample"))() : "-");
    }
}
"""
PLUGIN = """#ifndef SAYS
#define SAYS "imu"
#endif
#ifdef LARGE
char table[300000] = {1};
#endif
const char *sample(void) {
#ifdef CRASH
    *(volatile int *)0 = 7;
#endif
    return SAYS;
}
"""
MAKEFILE = """all: {host} plugins/imu.so
{host}: host.c
\tmkdir -p $(@D) && $(CC) -o $@ $< -ldl
%/imu.so: imu.c
\tmkdir -p $(@D) && $(CC) $(CFLAGS) -shared -fPIC -o $@ $<
"""
CMAKE_LISTS = """cmake_minimum_required(VERSION 3.16)
project(rig C)
add_executable(host host.c)
target_link_libraries(host dl)
add_library(imu MODULE imu.c)
set_target_properties(imu PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY drivers)
add_custom_command(TARGET imu POST_BUILD COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_FILE:imu> plugins/imu.so)
"""
EVERY_WAY = ["./plugins/imu.so", "@/plugins/imu.so", "$ORIGIN/plugins/imu.so", "imu.so"]


@pytest.fixture
def rig(workspace):
    need("make")
    return write(
        workspace / "rig", {"host.c": HOST, "imu.c": PLUGIN, "Makefile": MAKEFILE.format(host="host")}
    )


@pytest.fixture
def load(agent):
    async def load(*paths, **arguments):
        result = await agent(
            "deploy_and_run", **{"target": "local", "source": "rig"} | arguments, args=[*paths]
        )
        assert result["ok"], result
        return result["stdout"].split()

    return load


async def test_every_way_to_a_plugin_of_make(load, rig):
    assert await load(*EVERY_WAY, "rig/plugins/imu.so") == ["imu"] * 5


async def test_every_way_to_a_plugin_that_cmake_copies(load, rig):
    need("cmake")
    write(rig, {"CMakeLists.txt": CMAKE_LISTS})
    assert await load(*EVERY_WAY, "drivers/imu.so") == ["imu"] * 5


async def test_a_program_in_bin_finds_plugins_beside_that_folder(load, rig):
    write(rig, {"Makefile": MAKEFILE.format(host="bin/host")})
    assert await load("@/../plugins/imu.so", "plugins/imu.so", "../plugins/imu.so", "imu.so") == ["imu"] * 4


async def test_plugins_of_one_name_each_keep_their_place(load, rig):
    rules = "all: spare/imu.so\nspare/imu.so: CFLAGS = -DSAYS='\"spare\"'\n"
    write(rig, {"Makefile": MAKEFILE.format(host="host") + rules})
    paths = ("plugins/imu.so", "spare/imu.so", "@/spare/imu.so", "imu.so")
    assert await load(*paths) == ["imu", "spare", "spare", "-"]


async def test_a_crash_in_a_plugin_has_its_line_over_ssh(agent, rig, ssh_target):
    build = {"make_args": ["CFLAGS=-DCRASH"]}
    result = await agent("deploy_and_run", target=ssh_target, source="rig", build=build, args=EVERY_WAY[:1])
    lines = result["crash"]["user_frame"]["source"]
    assert [line["text"].strip() for line in lines if line["current"]] == ["*(volatile int *)0 = 7;"]


async def test_the_calls_own_file_wins_and_can_crash(agent, rig, workspace):
    argv = [need("gcc"), "-g", "-DCRASH", "-shared", "-fPIC", "rig/imu.c", "-o", "other.so"]
    subprocess.run(argv, cwd=workspace, check=True)
    files = {"plugins/imu.so": "other.so"}
    result = await agent("deploy_and_run", target="local", source="rig", args=EVERY_WAY[:1], files=files)
    assert result["crash"]["faulting_frame"]["function"] == "sample"


async def test_a_services_plugin_does_not_replace_the_programs(load, rig, workspace):
    makefile = "CFLAGS = -DSAYS='\"other\"'\n" + MAKEFILE.format(host="server")
    server = "#include <dlfcn.h>\n#include <unistd.h>\nint main(void) { dlopen(0, RTLD_NOW); pause(); }\n"
    write(workspace / "other", {"host.c": server, "imu.c": PLUGIN, "Makefile": makefile})
    assert await load("./plugins/imu.so", services=[{"source": "other"}]) == ["imu"]


async def test_nothing_is_written_into_a_cwd_that_the_call_names(load, rig, workspace):
    (workspace / "data").mkdir()
    assert await load(*EVERY_WAY[:2], cwd=str(workspace / "data")) == ["-", "imu"]
    assert list((workspace / "data").iterdir()) == []


async def test_a_large_plugin_travels_once_however_often_it_runs(load, rig, ssh_target, monkeypatch):
    sent, upload = [], remote_files.upload

    async def counting(link, path, *rest):
        sent.append(path.rpartition("/")[2])
        await upload(link, path, *rest)

    monkeypatch.setattr(remote_files, "upload", counting)
    for _ in range(2):
        assert (
            await load(*EVERY_WAY, target=ssh_target, build={"make_args": ["CFLAGS=-DLARGE"]}) == ["imu"] * 4
        )
    assert sent == ["imu.so", "host"]
