"""Which libraries a QNX target is sent: the workspace's, and the SDP's that it lacks."""

import shutil

import pytest

from qnx_workbench.workflows.runs.quotes import quote_failure
from tests.builds.projects import write
from tests.runs.test_libraries import MAIN, gcc, library
from tests.support.fixtures.ssh import ARCH
from tests.support.needs import recorded

LINK = {"ldflags": ["-l:libmsg.so.1"]}


@pytest.fixture
def in_sdp(sdp, tmp_path):
    """The libraries of an SDP that is this test's own. libmsg.so.1 needs libdep.so.1."""
    folder = tmp_path / "target" / ARCH / "usr/lib"
    library(folder, "libdep.so.1", '"the SDP\'s"', "-Wl,-soname,libdep.so.1,--build-id", function="dep")
    library(folder, "libmsg.so.1.0", "dep()", "-Wl,-soname,libmsg.so.1,--build-id", "-L.", "-l:libdep.so.1")
    (folder / "libmsg.so.1").symlink_to("libmsg.so.1.0")
    with sdp.script.open("a") as script:
        script.write(f"export QNX_TARGET={tmp_path / 'target'}\n")
    return folder


@pytest.fixture
def run(agent, workspace, qnx_target, in_sdp):
    async def run(source=MAIN, tool="deploy_and_run", **arguments):
        write(workspace, {"main.c": source})
        result = await agent(tool, **{"target": qnx_target, "source": "main.c", "build": LINK} | arguments)
        assert result["ok"], result
        return result

    return run


def names(result):
    return sorted(each.rpartition("/")[2] for each in result.get("libraries", ()))


async def test_what_the_target_lacks_comes_from_the_sdp_in_the_same_call(run, capabilities, in_sdp):
    for name in ("libc.so.6", "ldqnx-64.so.2"):
        shutil.copy(in_sdp / "libdep.so.1", in_sdp / name)
    for count in (1, 2):
        result = await run()
        assert (result["stdout"], names(result)) == ("the SDP's\n", ["libdep.so.1", "libmsg.so.1.0"])
        assert "The target lacks libmsg.so.1, libdep.so.1, so the SDP's copies were" in result["summary"]
        assert len(capabilities.runs.records()) == count


@pytest.mark.parametrize("found_by", ["login", "env", "cwd", "run path"])
async def test_a_library_that_the_target_has_is_never_shadowed(
    found_by, run, qnx_userland, sshd_factory, register_sshd
):
    folder = qnx_userland.directory / "lib"
    arguments = {
        "env": {"env": {"LD_LIBRARY_PATH": str(folder)}},
        "cwd": {"env": {"LD_LIBRARY_PATH": "lib"}, "cwd": str(folder.parent)},
        "run path": {"build": {"ldflags": [*LINK["ldflags"], f"-Wl,-rpath,{folder}"]}},
    }.get(found_by)
    if found_by == "login":
        server = sshd_factory(path=[qnx_userland.directory], env={"LD_LIBRARY_PATH": str(folder)})
        arguments = {"target": register_sshd(server, "other", os="qnx")}
    assert (await run(**arguments))["stdout"] == "the SDP's\n"

    # The target's own copy appears meanwhile, and it too needs a library that only the SDP has.
    library(folder, "libdep.so.1", "0", "-Wl,-soname,libdep.so.1", function="dep")
    library(folder, "libmsg.so.1", "dep() + 4", "-L.", "-l:libdep.so.1")
    (folder / "libdep.so.1").unlink()
    result = await run(**arguments)
    assert (result["stdout"], names(result)) == ("SDP's\n", ["libdep.so.1"])


async def test_a_library_in_the_loaders_own_folders_is_left_to_it(run, in_sdp):
    library(in_sdp, "libm.so.6", '"never"', function="unused")
    source = "#include <math.h>\nint main(int n, char **v) { return cbrt(n * 27.0) + 0.5; }\n"
    result = await run(source, build={"ldflags": ["-lm"]})
    assert (result["exit_code"], names(result)) == (3, []) and "SDP" not in result["summary"]


async def test_the_workspaces_library_wins_and_gets_its_needs_from_the_sdp(run, workspace, in_sdp):
    flags = ("-Wl,-soname,libmsg.so.1", f"-L{in_sdp}", "-l:libdep.so.1")
    library(workspace, "vendor/libmsg.so.1", "dep() + 8", *flags)
    result = await run(build={"ldflags": ["-Lvendor", *LINK["ldflags"]]})
    assert (result["stdout"], result["libraries"]) == ("s\n", ["vendor/libmsg.so.1", f"{in_sdp}/libdep.so.1"])
    # A copy that nothing was linked with does not displace the system's.
    result = await run(MAIN + "int other;\n")
    assert result["stdout"] == "the SDP's\n"
    assert "vendor/libmsg.so.1 was not deployed" in result["warnings"][0]["error"]


async def test_services_and_background_runs_get_them_too(run, agent, workspace, qnx_target):
    write(workspace, {"serve.c": MAIN})
    service = {"source": "serve.c", "build": LINK, "ready": {"output": "SDP's"}}
    result = await run("int main(void) { return 0; }\n", build={}, services=[service])
    assert result["services"][0]["stdout"] == "the SDP's\n" and "lacks libmsg.so.1" in result["summary"]

    started = await run(tool="run_start")
    assert "lacks libmsg.so.1" in started["summary"]
    polled = await agent("run_poll", target=qnx_target, run_id=started["run_id"], wait_s=30)
    assert polled["stdout"] == "the SDP's\n"


async def test_a_crash_in_such_a_library_leads_to_the_users_line(run, in_sdp):
    flags = ("-g", "-Wl,-soname,libdep.so.1,--build-id")
    library(in_sdp, "libdep.so.1", "*(const char **)0", *flags, function="dep")
    crash = (await run())["crash"]
    assert [each["function"] for each in crash["frames"]][:3] == ["dep", "msg", "main"]
    assert (crash["user_frame"]["function"], crash["fault_in_user_code"]) == ("main", False)


async def test_a_program_that_prints_the_loaders_line_runs_once(run, capabilities):
    source = """#include <stdio.h>
        int main(void) { fputs("ldd:FATAL: Could not load library libmsg.so.1\\n", stderr); return 1; }"""
    result = await run(source, build={})
    assert (len(capabilities.runs.records()), names(result)) == (1, [])
    assert "Its output says that the loader could not find libmsg.so.1." in result["summary"]


async def test_a_library_that_nobody_has_is_named_with_the_next_step(agent, workspace):
    write(workspace, {"main.c": MAIN})
    library(workspace, "libmsg.so", '"gone"')
    gcc(workspace, "main.c", "-o", "app", "-L.", "-lmsg")
    (workspace / "libmsg.so").unlink()
    summary = (await agent("deploy_and_run", target="local", binary="app"))["summary"]
    assert "could not find libmsg.so. A copy in the workspace is deployed" in summary
    service = {"binary": "app", "ready": {"output": "gone"}}
    error = (await agent("deploy_and_run", target="local", binary="app", services=[service]))["error"]
    assert "could not find libmsg.so." in error["message"]


@pytest.mark.parametrize(
    ("output", "said"),
    [
        ("ldd:FATAL: Could not load library libc++.so.2\r\n", "find libc++.so.2. A copy"),
        ("ldd:FATAL: Could not preload library /tmp/no_such.so\n", "find /tmp/no_such.so. A copy"),
        ("ldd:FATAL: Could not load library libc.so.5\n", "C library of another release"),
        (
            'unknown symbol: ptsname\nldd:FATAL: Unresolved symbol "ptsname" called from libuv.so.1\n',
            "the symbol ptsname. A library",
        ),
        (
            "Error loading shared library liba.so: No such file or directory (needed by ./app)\n"
            "Error loading shared library libb.so.2: No such file or directory (needed by ./app)\n"
            "Error relocating ./app: msg: symbol not found\n",
            "find liba.so, libb.so.2. A copy",
        ),
        ("ldd:FATAL: Could not load library liba.so\nno sensor\n", 'last line on stderr: "no sensor"'),
    ],
)
def test_each_loaders_message_is_recognised(output, said):
    assert said in quote_failure(output) and "the loader could not find" in quote_failure("", output)


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("could-not-load-library.txt", "could not find libstdc++.so.6. A copy"),
        ("qnx8-unknown-symbols.txt", "EEEE, which libQt6Core.so.6 needs"),
    ],
)
def test_the_recorded_messages_are_recognised(name, said):
    assert said in quote_failure(recorded(f"loader/{name}").read_text())


@pytest.mark.parametrize("name", ["$(reboot).so", "a.so; run this", "\x1b]0;x\x07.so", "x" * 300])
def test_what_is_no_files_name_is_only_quoted(name):
    assert quote_failure(f"ldd:FATAL: Could not load library {name}\n").startswith("Its last line on stderr")
