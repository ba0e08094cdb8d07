"""QNX programs build unchanged for Linux, and Linux programs build without QNX's headers."""

import json
import shutil
from pathlib import Path

import pytest

from qnx_workbench.builds.host_libraries import neutrino, provided
from tests.builds.projects import HELLO, QNX_PROGRAM, output_of, programs, write
from tests.support.needs import need

pytestmark = pytest.mark.slow

PLAIN = "#include <errno.h>\n#ifdef EOK\n#error The wrappers are in use\n#endif\n"
# It is compiled before the source that shows the need, and says which way.
PART = '#include <errno.h>\n#ifdef EOK\nconst char *way = "qnx";\n#else\nconst char *way = "plain";\n#endif\n'
PRINTS_WAY = (
    "#include <stdio.h>\nextern const char *way;\nint main(void) { return fputs(way, stdout) < 0; }\n"
)
NEEDS = "#include <sys/neutrino.h>\n"
NULL_THREAD = """\
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
static void *work(void *unused) { puts("ran"); exit(0); }
int main(void) {
    pthread_create(
        NULL, NULL, work, NULL);
    for (;;) pause();
}
"""
CMAKE = "cmake_minimum_required(VERSION 3.15)\nproject(p C)\n"
PRESETS = json.dumps({"version": 3, "configurePresets": [{"name": "own", "binaryDir": "${sourceDir}/out"}]})
RECURSIVE = {
    "common.mk": "QCONFIG=qconfig.mk\ninclude $(QCONFIG)\nNAME=app\ninclude $(MKFILES_ROOT)/qtargets.mk\n",
    "Makefile": "LIST=OS CPU VARIANT\ninclude recurse.mk\n",
    "linux-x86_64-o/Makefile": "include ../common.mk\n",
}
MOMENTICS = """\
PLATFORM ?= aarch64le
CC = qcc -Vgcc_nto$(PLATFORM)
LD = $(CC)
build/$(PLATFORM)/app: build/$(PLATFORM)/app.o
\t$(LD) -o $@ $^ -lsecpol
build/$(PLATFORM)/%.o: %.c
\tmkdir -p $(@D) && $(CC) -c -Wp,-MMD,$(@:%.o=%.d),-MT,$@ -o $@ $<
"""
PROJECTS = {
    "sources": {},
    "implicit rules": {"Makefile": "LDLIBS = -lsocket -lslog2 -lmq -lregex\napp: app.o\n"},
    "gcc by name": {"Makefile": "app: app.c\n\tgcc --version && gcc -c app.c && cc -o app app.o -lsocket\n"},
    "q++ by name": {"Makefile": "app: app.c\n\tq++ -Vgcc_ntox86_64_cxx -o app app.c\n"},
    "Momentics": {"Makefile": MOMENTICS},
    "CMake": {"CMakeLists.txt": CMAKE + "add_executable(app app.c)\ntarget_link_libraries(app socket)\n"},
}


@pytest.fixture
def build(agent, workspace):
    async def build(files, **arguments):
        need("make")
        write(workspace, files)
        return await agent("build", **{"path": ".", "os": "linux"} | arguments)

    return build


def compiled(result):
    """What the build's commands printed, which names each file that they compiled."""
    return "\n".join(step["output"] for step in result["steps"])


@pytest.mark.parametrize("files", PROJECTS.values(), ids=PROJECTS)
async def test_a_qnx_program_builds_unchanged(build, files):
    need("g++"), need("cmake")
    result = await build(files | {"app.c": QNX_PROGRAM})
    assert (output_of(result), result["host_neutrino"], result["error_count"]) == ("0 qnx\n", True, 0)
    assert all(step["exit_code"] == 0 for step in result["steps"])


@pytest.mark.parametrize("name", ["sources", "gcc by name", "Momentics", "CMake"])
async def test_it_builds_for_another_architecture(build, name):
    need("aarch64-linux-gnu-gcc"), need("cmake")
    result = await build(PROJECTS[name] | {"app.c": QNX_PROGRAM}, arch="aarch64le")
    assert [program["arch"] for program in programs(result)] == ["aarch64le"] and result["host_neutrino"]


async def test_a_shared_library_in_cxx_gets_it_too(build):
    need("g++"), need("cmake")
    rules = "enable_language(CXX)\nadd_library(part SHARED part.cpp)\nadd_executable(app app.c)\n"
    rules += "target_link_options(part PRIVATE -Wl,--no-undefined)\ntarget_link_libraries(app part)\n"
    rules += "find_library(SOCKET socket REQUIRED)\n"
    part = NEEDS + "bool ticks() { return ClockCycles() > 0; }\n"
    result = await build({"CMakeLists.txt": CMAKE + rules, "part.cpp": part, "app.c": HELLO})
    assert (output_of(result), result["host_neutrino"], result["warning_count"]) == ("hello\n", True, 0)


BY_POINTER = NULL_THREAD.replace("NULL, NULL, work", "id, NULL, work").replace(
    "int main", "pthread_t *id;\nint main"
)


async def test_threads_in_a_project_with_no_compiler_but_qcc_are_qnxs(build):
    rules = "CC = qcc -Vgcc_ntox86_64\napp: app.c\n\t$(CC) -o $@ $<\n"
    result = await build({"Makefile": rules, "app.c": BY_POINTER})
    assert (output_of(result), result["host_neutrino"]) == ("ran\n", True)
    portable = await build({"Makefile": f"{rules}ifdef LINUX\nCC = gcc\nendif\n"})
    assert portable["ok"] and "host_neutrino" not in portable


@pytest.mark.parametrize(
    "start",
    [
        f'{NEEDS}#if defined(__QNXNTO__)\n#define WAY "qnx"\n#endif\n',
        '#ifndef __QNX__\n#error For QNX only\n#endif\n#define WAY "qnx"\n',
    ],
    ids=["a name", "an #error"],
)
async def test_a_project_that_builds_only_with_qnxs_macros_gets_them(build, start):
    rules = "app: app.c\n\t$(CC) -o $@ $<\n"
    program = f"{start}#include <stdio.h>\nint main(void) {{ return fputs(WAY, stdout) < 0; }}\n"
    assert output_of(await build({"Makefile": rules, "app.c": program})) == "qnx"
    assert "app.c" not in compiled(await build({}))


async def test_any_other_can_keep_its_hardware_under_them(build):
    hardware = "#ifdef __QNX__\nint wait_for_it(void) { return InterruptWait(0, 0); }\n#endif\n"
    assert output_of(await build({"app.c": QNX_PROGRAM + hardware})) == "0 qnx\n"


async def test_two_files_may_define_one_variable_as_on_qnx_7(build):
    result = await build({"app.c": f"{QNX_PROGRAM}int shared;\n", "other.c": "int shared;\n"})
    assert output_of(result) == "0 qnx\n"


SWITCHED = {
    "make": ({"Makefile": "app: part.o app.o\n\t$(CC) -o $@ $^\n"}, {}),
    "configured make": ({"Makefile": "CC = gcc\napp: part.o app.o\n", "config.status": ""}, {}),
    "CMake": ({"CMakeLists.txt": CMAKE + "add_executable(app part.c app.c)\n"}, {"make_args": ["-j1"]}),
    "a preset": (
        {"CMakeLists.txt": CMAKE + "add_executable(app part.c app.c)\n", "CMakePresets.json": PRESETS},
        {"preset": "own"},
    ),
}


@pytest.mark.parametrize(("files", "arguments"), SWITCHED.values(), ids=SWITCHED)
async def test_no_object_is_linked_the_other_way_and_edits_are_incremental(build, files, arguments):
    need("cmake")
    assert output_of(await build(files | {"part.c": PART, "app.c": PRINTS_WAY}, **arguments)) == "plain"
    assert output_of(await build({"app.c": NEEDS + PRINTS_WAY}, **arguments)) == "qnx"
    edited = await build({"app.c": "#include <string.h>\n" + NEEDS + PRINTS_WAY}, **arguments)
    assert output_of(edited) == "qnx" and "app.c" in compiled(edited) and "part.c" not in compiled(edited)
    guarded = await build({"app.c": f"#ifdef __QNX__\n{NEEDS}#endif\n{PRINTS_WAY}"}, **arguments)
    assert output_of(guarded) == "plain" and "host_neutrino" not in guarded


async def test_a_program_that_the_plain_attempt_linked_is_linked_again(build):
    makefile = "all: first app\nfirst: first.c part.c\n\t$(CC) -o $@ $^\n"
    files = {"Makefile": makefile, "first.c": PRINTS_WAY, "part.c": PART, "app.c": QNX_PROGRAM}
    (first,) = [one["path"] for one in programs(await build(files)) if one["path"].endswith("first")]
    assert b"plain\0" not in Path(first).read_bytes()


async def test_recursive_make(build, sdp):
    assert output_of(await build(RECURSIVE | {"part.c": PART, "app.c": PRINTS_WAY})) == "plain"
    assert output_of(await build({"app.c": NEEDS + PRINTS_WAY})) == "qnx"
    assert output_of(await build({"app.c": PRINTS_WAY})) == "plain"


OWN = '#include <errno.h>\n#include <stdio.h>\n#include "own.h"\nint main(void) { return EOK; }\n'
GUARDED = '#include "own.h"\n#if WITH_QNX\n' + NEEDS + "#endif\n" + HELLO
MOCKED = {"Makefile": "CFLAGS = -I.\napp: app.c\n", "app.c": NEEDS + HELLO}
NO_LONGER = {
    "its own constant": ({"app.c": OWN, "own.h": ""}, {"own.h": "enum {\n    EOK = 0\n};\n"}),
    "a switch": ({"app.c": GUARDED, "own.h": "#define WITH_QNX 1\n"}, {"own.h": "#define WITH_QNX 0\n"}),
    "a mock": (MOCKED, {"sys/neutrino.h": ""}),
    "a header left out": (
        {"app.c": '#include "own.h"\n' + HELLO, "own.h": NEEDS, "Makefile": "app: app.c\n"},
        {"app.c": HELLO},
    ),
    "a thread's id": (
        {"app.c": NULL_THREAD},
        {"app.c": NULL_THREAD.replace("NULL, NULL, work", "&(pthread_t){0}, NULL, work")},
    ),
}


@pytest.mark.parametrize(("files", "edit"), NO_LONGER.values(), ids=NO_LONGER)
async def test_the_library_goes_with_its_reason(build, files, edit):
    first, second = await build(files), await build(edit)
    assert first["ok"] and first["host_neutrino"] and second["ok"] and "host_neutrino" not in second


LEFT_OUT = {"Makefile": "app: app.c\n", "app.c": PLAIN + HELLO}
PROBE = "include(CheckIncludeFile)\ncheck_include_file(sys/neutrino.h HAS)\nadd_executable(app app.c)\n"
FOR_LINUX = {
    "a folder left out": LEFT_OUT | {"qnx/a.c": NEEDS, "qnx/b.c": NULL_THREAD},
    "a probe": {"CMakeLists.txt": CMAKE + PROBE, "app.c": PLAIN + HELLO},
    "an ignored error": LEFT_OUT
    | {"Makefile": "app: app.c\n\t-$(CC) -c q.c\n\t$(CC) -o $@ $<\n", "q.c": NEEDS},
    "its own names": {"app.c": PLAIN + "enum { EOK };\nstatic void delay(char *why) {}\n" + HELLO},
    "only slog2": {"app.c": "#include <sys/slog2.h>\n" + PLAIN + HELLO},
    "a guarded null thread": {"app.c": f"{PLAIN}#ifdef __QNX__\n{NULL_THREAD}#else\n{HELLO}#endif\n"},
    "a null thread in a comment": {"app.c": PLAIN + HELLO + "// pthread_create(NULL, 0, 0, 0)\n"},
}


@pytest.mark.parametrize("files", FOR_LINUX.values(), ids=FOR_LINUX)
async def test_a_project_that_builds_for_linux_is_left_alone(build, files):
    need("cmake")
    result = await build(files)
    assert output_of(result) == "hello\n" and "host_neutrino" not in result


@pytest.mark.parametrize(
    ("source", "cflags"),
    [
        (NULL_THREAD, ["-O1"]),
        (f"#ifndef _WIN32\n{NULL_THREAD}#endif\n", ["-g"]),
        (NULL_THREAD, ["-Wall", "-Werror"]),
    ],
    ids=["plain", "guarded", "refused by the compiler"],
)
async def test_a_thread_with_no_id_is_a_sign(build, source, cflags):
    assert output_of(await build({"app.c": source}, cflags=cflags)) == "ran\n"


async def test_a_forgotten_include_is_forgiven_only_in_a_project_for_qcc(build):
    files = {"app.c": "#include <sys/mman.h>\nint flags = O_CREAT;\n" + HELLO}
    refused = await build(files | {"Makefile": "app: app.c\n"})
    assert "'O_CREAT'" in refused["error"]["message"] and "host_neutrino" not in refused
    assert output_of(await build({"Makefile": "CC = qcc\napp: app.c\n"})) == "hello\n"


@pytest.mark.parametrize("name", ["app.c", "app.cpp"])
async def test_qnxs_names_in_standard_headers_are_a_sign(build, name):
    need("g++")
    result = await build({name: "#include <unistd.h>\nint main(void) { return delay(1); }\n"})
    assert output_of(result) == "" and result["host_neutrino"]


@pytest.mark.parametrize("slip", ["pthread_create(&t, 0, 0, 0)", "max(1, 2)", "delay + 1"])
async def test_a_linux_programs_own_slip_is_no_sign(build, slip):
    need("g++")
    result = await build({"app.cpp": f"#include <unistd.h>\nint main() {{ return {slip}; }}\n"})
    assert not result["ok"] and "host_neutrino" not in result


async def test_min_and_max_are_given_only_to_a_project_for_qcc(build):
    files = {"app.c": "#include <stdlib.h>\nint larger(int a) { return max(a, 2); }\n" + HELLO}
    refused = await build(files | {"Makefile": "app: app.c\n"})
    assert "max" in refused["error"]["message"] and "host_neutrino" not in refused
    assert output_of(await build({"Makefile": "CC = qcc\napp: app.c\n"})) == "hello\n"


@pytest.mark.parametrize("use", ["InterruptAttachEvent(1, 0, 0)", "mmap_device_io(4, 0)", "PROT_NOCACHE"])
async def test_what_linux_cannot_do_is_refused_by_name(build, use):
    header = NEEDS if use.startswith("Interrupt") else "#include <sys/mman.h>\n"
    error = (await build({"app.c": f"{header}int main(void) {{ return {use}; }}\n"}))["error"]
    assert error["message"].startswith("The build failed: app.c:2:")
    assert use.partition("(")[0] in error["message"] and "run this on a QNX target" in error["hint"]


async def test_a_compiler_that_is_run_by_its_path_is_named_as_the_cause(build):
    result = await build({"Makefile": f"app:\n\t{need('gcc')} -o app app.c\n", "app.c": QNX_PROGRAM})
    assert "$(CC)" in result["error"]["hint"]


@pytest.mark.parametrize("name", ["make", "CMake"])
async def test_an_upgrade_of_the_library_builds_everything_again(build, name, tmp_path, monkeypatch):
    need("cmake")
    header = '#define EDITION "{}"\n'
    small = {"neutrino/library/a.c": "int a;\n", "neutrino/include/sys/neutrino.h": header.format(1)}
    native = write(tmp_path / "native", small)
    shutil.copytree(provided.shipped("native") / "slog2", native / "slog2")
    for module in (neutrino, provided):
        monkeypatch.setattr(module, "shipped", lambda _: native)
    files = SWITCHED[name][0] | {"part.c": NEEDS + "const char *way = EDITION;\n", "app.c": PRINTS_WAY}
    assert output_of(await build(files)) == "1"
    write(native, {"neutrino/include/sys/neutrino.h": header.format(2)})
    assert output_of(await build({})) == "2"


def test_the_names_come_from_the_headers_without_members_or_parameters():
    found = provided.read_provided()
    declared = {"EOK", "delay", "strlcpy", "MsgSend", "ClockCycles", "name_attach_t", "_pulse", "iov_t"}
    assert declared | {"MsgSend_r", "atomic_add", "mmap_device_io", "min"} <= found.names.keys()
    assert not {"code", "coid", "chid", "flags", "int", "void", "size_t", "error"} & found.names.keys()
    assert "sys/neutrino.h" in found.headers and "errno.h" not in found.headers


@pytest.mark.parametrize("name", ["sources", "implicit rules", "CMake"])
async def test_old_c_is_only_warned_of_as_by_qnxs_compilers(build, name):
    need("cmake")
    old = "long *as_long(char *text) { long *p = text; int n = p; return n ? p : atoi(text); }\n"
    result = await build(PROJECTS[name] | {"app.c": NEEDS + old + HELLO})
    assert output_of(result) == "hello\n" and result["warning_count"] >= 2
