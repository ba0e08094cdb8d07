"""Which shared library a run gets. Each one says its own name, and the programs print that."""

import asyncio
import os
import subprocess
from pathlib import Path

import pytest

from tests.builds.projects import write
from tests.support.needs import need

MAIN = "#include <stdio.h>\nconst char *msg(void);\nint main(void) { puts(msg()); return 0; }\n"


def gcc(workspace, *words):
    subprocess.run([need("gcc"), *words], cwd=workspace, check=True)


def library(workspace, path, says, *flags, function="msg"):
    write(
        workspace,
        {f"{path}.c": f"const char *dep(void);\nconst char *{function}(void) {{ return {says}; }}\n"},
    )
    gcc(workspace, "-shared", "-fPIC", f"{path}.c", "-o", path, *flags)


@pytest.fixture
def vendor(workspace):
    """Two libraries of one name. The wrong one is the newer."""
    write(workspace, {"main.c": MAIN})
    library(workspace, "vendor/v2/libmsg.so", '"v2"')
    library(workspace, "vendor/v1/libmsg.so", '"v1"')
    os.utime(workspace / "vendor/v2/libmsg.so", (1e9, 1e9))
    return workspace


@pytest.fixture
def run(agent):
    async def run(**arguments):
        """What it printed, and the libraries that were deployed."""
        result = await agent("deploy_and_run", **{"target": "local"} | arguments)
        assert result["ok"] and result["exit_code"] == 0, result
        return result["stdout"].strip(), result.get("libraries", [])

    return run


V2 = ("v2", ["vendor/v2/libmsg.so"])


@pytest.mark.parametrize("tags", ["--enable-new-dtags", "--disable-new-dtags"])
@pytest.mark.parametrize("folder", ["$ORIGIN/vendor/v2", "/absent:${{ORIGIN}}/vendor/v2", "{}/vendor/v2"])
async def test_the_run_path_decides(run, vendor, tags, folder):
    library(vendor, "libmsg.so", '"beside"')
    gcc(vendor, "main.c", "-o", "app", "-Lvendor/v2", "-lmsg", f"-Wl,{tags},-rpath,{folder.format(vendor)}")
    assert await run(binary="app") == V2


async def test_a_librarys_own_run_path_decides_what_it_needs_over_ssh(run, workspace, ssh_target):
    write(workspace, {"main.c": MAIN})
    library(workspace, "deps/right/libdep.so", '"right"', function="dep")
    library(workspace, "lib/libdep.so", '"wrong"', function="dep")
    flags = ("-Ldeps/right", "-ldep", "-Wl,-rpath,$ORIGIN/../deps/right,-soname,libmsg.so.1")
    library(workspace, "lib/libmsg.so.1.0", "dep()", *flags)
    (workspace / "lib/libmsg.so.1").symlink_to("libmsg.so.1.0")
    gcc(workspace, "main.c", "-o", "app", "lib/libmsg.so.1", "-Wl,-rpath,$ORIGIN/lib")
    deployed = ["lib/libmsg.so.1.0", "deps/right/libdep.so"]
    assert await run(binary="app", target=ssh_target) == ("right", deployed)


async def test_our_own_link_decides_even_for_builds_at_once_and_for_a_later_run(run, agent, vendor):
    builds = [{"ldflags": [f"-Lvendor/{version}", "-lmsg"]} for version in ("v1", "v2")]
    ran = await asyncio.gather(*(run(source="main.c", build=build) for build in builds))
    assert ran == [("v1", ["vendor/v1/libmsg.so"]), V2]
    built = [await agent("build", path="main.c", **build) for build in reversed(builds)]
    assert await run(binary=built[0]["artifacts"][0]["path"]) == V2


@pytest.mark.parametrize(
    "recipe",
    [
        "$(CC) -o $@ main.c -L vendor/v2 -Lvendor/v1 -lmsg",
        "@$(CC) -o $@ main.c \\\n\t\t-Lvendor/v2 -lmsg",
        "@cd vendor && $(CC) ../main.c -Lv2 -l:libmsg.so -o ../app",
        "$(CC) -o full main.c -Lvendor/v2 -lmsg && strip -o $@ full",
        "$(CC) -o $@ main.c vendor/v2/libmsg.so",
    ],
)
async def test_a_makefiles_link_decides_also_when_it_has_nothing_to_do(run, vendor, recipe):
    os.utime(vendor / "vendor/v1/libmsg.so", (1e8, 1e8))
    write(vendor, {"Makefile": f"app: main.c\n\t{recipe}\n"})
    assert [await run(source=".", program="app") for _ in range(2)] == [V2, V2]


async def test_a_project_built_by_hand_is_asked_how_it_links_and_left_as_it_was(run, vendor):
    os.utime(vendor / "vendor/v1/libmsg.so", (1e8, 1e8))
    rules = "app: main.o\n\t@$(CC) -o $@ main.o -L../vendor/v2 -lmsg\nVPATH = ..\n"
    top = "all:\n\t@$(MAKE) -s -C src\ninclude local.mk\nlocal.mk:\n\techo > $@\n"
    write(vendor, {"Makefile": top, "local.mk": "# mine\n", "src/Makefile": rules})
    subprocess.run([need("make")], cwd=vendor, check=True)
    built_at = (vendor / "src/app").stat().st_mtime_ns
    assert await run(source=".") == V2
    assert ((vendor / "src/app").stat().st_mtime_ns, (vendor / "local.mk").read_text()) == (
        built_at,
        "# mine\n",
    )


async def test_a_record_of_our_link_does_not_outlive_a_link_by_hand(run, agent, vendor):
    await agent("build", path="main.c", output="app", ldflags=["-Lvendor/v1", "-lmsg"])
    gcc(vendor, "main.c", "-o", "app", "-Lvendor/v2", "-lmsg")
    error = (await agent("deploy_and_run", target="local", binary="app"))["error"]
    assert error["code"] == "deploy_failed" and "LD_LIBRARY_PATH" in error["hint"]
    assert "vendor/v1/libmsg.so, vendor/v2/libmsg.so" in error["message"]
    assert await run(binary="app", env={"LD_LIBRARY_PATH": "vendor/v2"}) == V2


@pytest.mark.parametrize("generator", ["Unix Makefiles", "Ninja"])
async def test_two_built_libraries_of_one_name_with_no_run_path(run, workspace, monkeypatch, generator):
    need("ninja")
    monkeypatch.setenv("CMAKE_GENERATOR", generator)
    lists = """cmake_minimum_required(VERSION 3.16)
project(two C)
set(CMAKE_SKIP_RPATH ON)
foreach(name a b)
  add_library(${name} SHARED msg.c)
  target_compile_definitions(${name} PRIVATE SAYS="${name}")
  set_target_properties(${name} PROPERTIES OUTPUT_NAME msg LIBRARY_OUTPUT_DIRECTORY ${name} SOVERSION 1)
endforeach()
add_subdirectory(apps)
"""
    apps = "foreach(name a b)\nadd_executable(with_${name} ../main.c)\n"
    apps += "target_link_libraries(with_${name} ${name})\nendforeach()\n"
    files = {"CMakeLists.txt": lists, "apps/CMakeLists.txt": apps, "main.c": MAIN}
    write(workspace, files | {"msg.c": "const char *msg(void) { return SAYS; }\n"})
    for name in "ab":
        said, (deployed,) = await run(source=".", program=f"with_{name}")
        assert (said, Path(deployed).parent.name) == (name, name)


async def test_a_service_gets_the_library_of_its_own_link(agent, vendor):
    server = MAIN.replace("return 0;", "fflush(stdout); int pause(void); pause();")
    makefile = "server: server.c\n\t$(CC) -o $@ $< -L../vendor/v2 -lmsg\n"
    write(vendor, {"svc/server.c": server, "svc/Makefile": makefile})
    write(vendor, {"app/Makefile": "app: ../main.c\n\t$(CC) -o $@ $< -L../vendor/v1 -lmsg\n"})
    services = [{"source": "svc", "ready": {"output": "v"}}]
    result = await agent("deploy_and_run", target="local", source="app", services=services)
    assert (result["stdout"], result["services"][0]["stdout"]) == ("v1\n", "v2\n")


async def test_a_soname_with_no_file_of_that_name(run, workspace):
    write(workspace, {"main.c": MAIN})
    library(workspace, "lib/libmsg.so", '"by soname"', "-Wl,-soname,libmsg.so.3")
    gcc(workspace, "main.c", "-o", "app", "-Llib", "-lmsg")
    assert await run(binary="app") == ("by soname", ["lib/libmsg.so"])


async def test_a_library_linked_by_path_needs_no_host_path_on_the_target(run, agent, vendor):
    built = await agent("build", path="main.c", ldflags=["vendor/v2/libmsg.so"])
    program = built["artifacts"][0]["path"]
    assert b"/libmsg.so" not in Path(program).read_bytes()
    assert subprocess.check_output([program]) == b"v2\n"
    assert await run(binary=program) == V2


async def test_copies_of_one_build_are_no_reason_to_refuse(run, workspace):
    write(workspace, {"main.c": MAIN})
    library(workspace, "out/libmsg.so", '"one"', "-g")
    subprocess.run([need("strip"), "out/libmsg.so", "-o", "libmsg.so"], cwd=workspace, check=True)
    gcc(workspace, "main.c", "-o", "app", "-Lout", "-lmsg")
    assert await run(binary="app") == ("one", ["out/libmsg.so"])


# Every glibc has libresolv.so.2.
USES_RESOLV = """#include <stdio.h>
const char *__p_class(int);
int main(void) { puts(__p_class(1)); return 0; }
"""


async def test_a_stray_copy_does_not_shadow_the_systems_library(run, agent, workspace):
    write(workspace, {"main.c": USES_RESOLV, "Makefile": "made: main.c\n\t$(CC) -w -o $@ $< -L. -lresolv\n"})
    library(workspace, "libresolv.so.2", '"stray"', function="__p_class")
    assert await run(source=".") == ("IN", [])
    gcc(workspace, "-w", "main.c", "-o", "app", "-lresolv")
    assert await run(binary="app") == ("IN", [])
    (warning,) = (await agent("deploy_and_run", target="local", binary="app"))["warnings"]
    assert "libresolv.so.2 was not deployed: app takes libresolv.so.2 from the system" in warning["error"]


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("libcatalog.so.1", ()),
        ("libregex.so", ()),
        ("libresolv.so.2", ()),  # The system's has no msg().
        ("libstdc++.so.6", ("-Wl,-rpath,$ORIGIN/lib",)),
    ],
)
async def test_the_projects_own_library_under_a_system_like_name(run, workspace, name, flags):
    write(workspace, {"main.c": MAIN})
    library(workspace, f"lib/{name}", '"ours"')
    gcc(workspace, "main.c", "-o", "app", "-Llib", f"-l:{name}", *flags)
    assert await run(binary="app") == ("ours", [f"lib/{name}"])


async def test_an_rpath_that_leads_to_another_copy_on_the_target_is_refused(run, agent, vendor, tmp_path):
    flags = ["-Lvendor/v2", "-lmsg", f"-Wl,-rpath,{tmp_path}/installed"]
    old_tags = {"ldflags": [*flags, "-Wl,--disable-new-dtags"]}
    assert await run(source="main.c", build=old_tags) == V2
    library(tmp_path, "installed/libmsg.so", '"installed"')
    error = (await agent("deploy_and_run", target="local", source="main.c", build=old_tags))["error"]
    assert f"{tmp_path}/installed/libmsg.so, which differs" in error["message"]
    assert await run(source="main.c", build={"ldflags": [*flags, "-Wl,--enable-new-dtags"]}) == V2
