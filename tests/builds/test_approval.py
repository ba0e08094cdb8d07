"""On projects of ordinary shapes, an edit after approval is noticed, and the build's own writes are not."""

import asyncio
import re
import shutil
import subprocess

import pytest

from qnx_workbench.host.digests import InputsChanged
from qnx_workbench.model.builds import BuildRequest
from tests.builds.projects import CMAKE_PROJECT, MAKE_PROJECT, QNX_PROGRAM, write
from tests.support.needs import need
from tests.support.waiting import until

MAIN = "int main(void) { return 0; }\n"
PART = "int part(void) { return 1; }\n"
USES_HEADER = '#include "n.h"\n' + MAIN
LISTS = "cmake_minimum_required(VERSION 3.16)\nproject(p C)\n"
APP = "add_executable(app main.c)\n"
LINK = "\t@$(CC) -o $@ main.c\n"
COMMON = "QCONFIG=qconfig.mk\ninclude $(QCONFIG)\nNAME=app\ninclude $(MKFILES_ROOT)/qtargets.mk\n"
LEAF = {"q/common.mk": COMMON, "q/linux-x86_64-o/Makefile": "include ../common.mk\n", "q/n.h": ""}


@pytest.fixture
def plan(capabilities):
    need("make")
    need("cmake")

    async def plan(path="p", **fields):
        return (await capabilities.builds.plan(BuildRequest(path=path, **fields), None, for_card=True))[0]

    return plan


@pytest.fixture
def build(capabilities):
    return lambda planned, os="linux": capabilities.builder.build(planned, os=os, arch="x86_64")


def set_up(workspace, files, command=""):
    write(workspace, {"p/main.c": MAIN, "other/other.c": MAIN} | files)
    subprocess.run(command, shell=True, cwd=workspace, check=True)


def append(path, text="\n"):
    path.write_text(path.read_text() + text)


# For each: the files, a command that prepares them, the file to edit, and the request's fields.
READS = {
    "the source of an object beside the project": (
        {"p/Makefile": "app: main.o ../common/part.o\n\t$(CC) -o $@ $^\n", "common/part.c": PART},
        "make -sC p", "common/part.c", {},
    ),
    "the source of a library that a rule makes in its folder": (
        {"p/Makefile": "../lib/libpart.a:\n\t$(MAKE) -C $(@D)\n", "lib/libpart.a": "", "lib/part.c": PART},
        "", "lib/part.c", {},
    ),
    "a header beside one that a rule names": (
        {"p/Makefile": "app: ../inc/n.h\n", "inc/n.h": '#include "m.h"\n', "inc/m.h": ""}, "", "inc/m.h", {},
    ),
    "a source that an included Makefile.inc names": (
        {"p/Makefile": "include Makefile.inc\n", "p/Makefile.inc": "S = ../lib/part.c\n", "lib/part.c": PART},
        "", "lib/part.c", {},
    ),
    "a source that the makefile after -f names": (
        {"p/Makefile": "a:\n\t$(MAKE) -f qnx.mak\n", "p/qnx.mak": "S = ../lib/part.c\n", "lib/part.c": PART},
        "", "lib/part.c", {},
    ),
    "a table that a script reads": (
        {"p/Makefile": "a:\n\tsh $(CURDIR)/tools/gen.sh\n", "p/tools/gen.sh": "cat ../t.csv\n", "t.csv": ""},
        "", "t.csv", {},
    ),
    "a version script": (
        {"p/Makefile": "LDFLAGS = -Wl,--version-script=app.map\n", "p/app.map": ""}, "", "p/app.map", {},
    ),
    "a source above a linked folder": (
        {"p/Makefile": "", "parts/a/Makefile": "S = ../b/part.c\n", "parts/b/part.c": PART},
        "ln -s ../parts/a p/a", "parts/b/part.c", {},
    ),
    "a header above a linked folder": (
        {"p/Makefile": "", "p/n.h": "", "parts/a/a.c": '#include "../n.h"\n', "parts/n.h": ""},
        "ln -s ../parts/a p/a", "parts/n.h", {},
    ),
    "a usage message, from a leaf of recursive make": (
        LEAF | {"q/app.use": ""}, "", "q/app.use", {"path": "q/linux-x86_64-o"},
    ),
    "a source of add_subdirectory": (
        {"p/CMakeLists.txt": "add_subdirectory(../x x)\n", "x/CMakeLists.txt": "", "x/part.c": PART},
        "", "x/part.c", {},
    ),
    "a preset's toolchain file": (
        {"p/CMakeLists.txt": "", "t.cmake": "", "p/CMakePresets.json": '{"version": 3, "configurePresets":'
         ' [{"name": "a", "toolchainFile": "${sourceDir}/../t.cmake"}]}'},
        "", "t.cmake", {"preset": "a"},
    ),
    "the toolchain file of a folder that was configured by hand": (
        {"p/CMakeLists.txt": LISTS + APP, "t.cmake": ""},
        "cmake -S p -B out --toolchain $PWD/t.cmake", "t.cmake", {"path": "out"},
    ),
}  # fmt: skip


@pytest.mark.parametrize("what", READS)
async def test_an_edit_to_what_the_build_reads_is_noticed(plan, build, workspace, what):
    files, command, edited, fields = READS[what]
    set_up(workspace, files, command)
    planned = await plan(**fields)
    append(workspace / edited)
    # A .map is most often the linker's output, so it is checked but is not in the card's digest.
    assert ((await plan(**fields)).inputs == planned.inputs) == edited.endswith(".map")
    with pytest.raises(InputsChanged, match=f"{edited.rpartition('/')[2]} changed after"):
        await build(planned)


# For each: more rules, and what is done while the build runs.
EDITS = {
    "a header that install copies": ("install:\n\tcp n.h /opt/include/n.h\n", "echo >> p/n.h"),
    "one of several files that a rule copies": ("dist:\n\tcp main.c n.h dist\n", "echo >> p/n.h"),
    "a header with prerequisites and no recipe": ("n.h: main.c\n", "echo >> p/n.h"),
    "a source that a function lists": ("S = n.h main.c\n$(basename $(S) x):\n\ttrue\n", "echo >> p/n.h"),
    "a header that is replaced by renaming": ("", "echo > new; mv new p/n.h"),
    "a header that is deleted": ("", "rm p/n.h"),
    "a new header": ("", "mkdir p/inc; echo > p/inc/n.h"),
    "a folder that is moved in": ("", "mv spare p/inc"),
}


async def hold(workspace, folder):
    """Waits until the build in `folder` has reached its rule HELD."""
    await until((workspace.parent / f"reached-{folder}").exists)


def held(workspace, folder):
    reached, go = (workspace.parent / name for name in (f"reached-{folder}", "go"))
    return f"held:\n\t@: >{reached}; until [ -e {go} ]; do sleep 0.02; done\n"


@pytest.mark.parametrize("what", EDITS)
async def test_an_edit_during_the_build_is_noticed(plan, build, workspace, what):
    rules, command = EDITS[what]
    set_up(workspace, {"p/Makefile": held(workspace, "p") + rules, "p/n.h": "", "spare/n.h": "int n;"})
    task = asyncio.create_task(build(await plan()))
    await hold(workspace, "p")
    subprocess.run(f"{command}; touch ../go", shell=True, cwd=workspace, check=True)
    with pytest.raises(InputsChanged, match=r"n\.h changed during"):
        await task


async def test_another_projects_rule_does_not_excuse_an_edit_to_a_namesake(plan, build, workspace):
    other = held(workspace, "other") + "n.h:\n\techo > $@\n"
    set_up(workspace, {"p/Makefile": "", "p/n.h": "", "other/Makefile": other})
    planned, task = await plan(), asyncio.create_task(build(await plan("other")))
    await hold(workspace, "other")
    append(workspace / "p/n.h")
    (workspace.parent / "go").touch()
    await task
    with pytest.raises(InputsChanged, match=r"n\.h changed after"):
        await build(planned)


def under(folder, files):
    return {f"{folder}/{name}": text for name, text in files.items()}


QUIET_LIBRARY = """\
NAME = part
LIB = lib$(NAME).so
$(LIB): $(LIB).1
\t@ln -sf $< $@
$(LIB).1: part.c
\t@$(CC) -shared -fPIC -o $@ $<
"""
IN_TREE = under("p", CMAKE_PROJECT) | {
    "p/CMakeLists.txt": re.sub(r"\bapp ", "demo ", CMAKE_PROJECT["CMakeLists.txt"]) + "enable_testing()\n"
}
GENERATED = {"p/main.c": USES_HEADER, "p/n.txt": "int n;\n"}
# For each: the files, a command that prepares them, a file whose edit has it build again, and the fields.
WRITES = {
    "CMake in its source folder": (IN_TREE, "", "p/version.h.in", {"build_dir": "."}),
    "CMake in its source folder, by hand first": (IN_TREE, "cd p; cmake .; make", "p/lib/answer.c", {}),
    "CMake with outputs among its sources": (
        GENERATED | {"p/part.c": PART, "p/CMakeLists.txt": LISTS + APP
         + 'configure_file(\n  "n.txt"\n  "${CMAKE_SOURCE_DIR}/n.h")\nadd_library(part STATIC part.c)\n'
         "set_target_properties(part PROPERTIES ARCHIVE_OUTPUT_DIRECTORY ${CMAKE_SOURCE_DIR}/lib)\n"},
        "", "p/part.c", {},
    ),
    "CMake with a command that has two outputs": (
        GENERATED | {"p/CMakeLists.txt": LISTS + "set(H ${CMAKE_SOURCE_DIR}/n.h)\n"
         "add_custom_command(OUTPUT n.log ${H} DEPENDS n.txt\n"
         "  COMMAND cmake -E copy ${CMAKE_SOURCE_DIR}/n.txt ${H})\nadd_executable(app main.c ${H})\n"},
        "", "p/n.txt", {},
    ),
    "a header by a variable": (
        GENERATED | {"p/Makefile": f"H = n.h\napp: $(H)\n{LINK}$(H): n.txt\n\t@cat $< > $@\n"},
        "", "p/n.txt", {},
    ),
    "a header by a pattern": (
        GENERATED | {"p/Makefile": f"app: n.h\n{LINK}%.h: %.txt\n\t@cat $< > $@\n"}, "", "p/n.txt", {},
    ),
    "a header that only the echo shows": (
        GENERATED | {"p/Makefile": f"app: n.txt\n\tcat $< > $(<:.txt=.h)\n{LINK}"}, "", "p/n.txt", {},
    ),
    "a scanner under lex's own name": (
        {"p/Makefile": f"app: main.c\n\t@sh lex\n{LINK}", "p/lex": "echo > lex.yy.c"}, "", "p/main.c", {},
    ),
    "dependency files and an image": (
        {"p/Makefile": "app.bin: app\napp: main.c\n\t@$(CC) -MMD -MF main.d -o $@ $<; cat main.d > main.dep\n"
         "%.bin: %\n\t@tail -c 99 $< > $@\n-include main.d\n"},
        "", "p/main.c", {},
    ),
    "make clean all": (
        under("p", MAKE_PROJECT | {"Makefile": MAKE_PROJECT["Makefile"]
         + "all: server\nclean:\n\trm -f server */*.o */*.so version.h\n"}),
        "make -sC p", "p/lib/answer.c", {"make_args": ("clean", "all")},
    ),
    "make install, with a header": (
        {"p/n.h": "", "p/Makefile": f"app: main.c\n{LINK}install: app\n"
         "\t@mkdir -p $(DESTDIR)/include; install app n.h $(DESTDIR)/include\n"},
        "", "p/n.h", {"make_args": ("install",)},
    ),
    "a new folder beside the project": (
        {"p/Makefile": f"app: main.c\n{LINK}\t@mkdir -p ../bin; install app ../bin\n"},
        "", "p/main.c", {},
    ),
    "a quiet make in ../lib": (
        {"lib/Makefile": QUIET_LIBRARY, "lib/part.c": PART,
         "p/Makefile": "app: main.c part\n\t@$(CC) -o $@ $< -L../lib -lpart\npart:\n\t@$(MAKE) -C ../lib\n"},
        "", "lib/part.c", {},
    ),
    "recursive make from a leaf": (LEAF | {"q/main.c": MAIN}, "", "q/main.c", {"path": "q/linux-x86_64-o"}),
}  # fmt: skip


@pytest.mark.parametrize("what", WRITES)
async def test_what_a_build_writes_is_no_change_for_itself_or_for_a_call_that_waits(
    plan, build, workspace, sdp, what
):
    files, command, edited, fields = WRITES[what]
    set_up(workspace, files, command)
    for _ in range(2):
        first, second = await plan(**fields), await plan(**fields)
        assert (await build(first)).artifacts
        assert (await plan(**fields)).inputs == second.inputs
        await build(second)
        append(workspace / edited)


async def test_a_library_that_a_cross_build_dates_back_is_no_change(plan, build, workspace, sdp):
    makefile = "$(addsuffix .so,libpart): part.c\n\t$(CC) -shared -fPIC -o $@ $<\n"
    set_up(workspace, {"p/Makefile": makefile, "p/part.c": PART})
    for _ in range(2):
        assert (await build(await plan(), "qnx")).artifacts


async def test_a_leaf_of_recursive_make_follows_a_header_that_its_rules_omit(agent, workspace, sdp):
    write(workspace, LEAF | {"q/main.c": '#include "n.h"\nint main(void) { return N; }\n'})
    for number in (1, 2):
        write(workspace, {"q/n.h": f"#define N {number}\n"})
        result = await agent("deploy_and_run", target="local", source="q/linux-x86_64-o")
        assert result["exit_code"] == number
        # Another variant's program, which this build leaves old, is no candidate.
        (workspace / "q/linux-x86_64-o-g").mkdir(exist_ok=True)
        shutil.copy(workspace / "q/linux-x86_64-o/app", workspace / "q/linux-x86_64-o-g/app_g")


@pytest.mark.slow
@pytest.mark.parametrize("system", ["make", "CMake"])
async def test_a_second_attempt_with_qnxs_headers_needs_no_second_approval(plan, build, workspace, system):
    makefile = "app: main.c n.h\n\t$(CC) -o $@ main.c\nn.h:\n\techo > n.h\n"
    rules = {"p/Makefile": makefile} if system == "make" else {"p/CMakeLists.txt": LISTS + APP}
    set_up(workspace, rules | {"p/main.c": QNX_PROGRAM})
    planned = await plan(**({} if system == "make" else {"build_dir": "."}))
    assert (await build(planned)).host_neutrino
    assert (await plan(**({} if system == "make" else {"build_dir": "."}))).inputs == planned.inputs
    append(workspace / "p/main.c")
    with pytest.raises(InputsChanged, match=r"main\.c"):
        await build(planned)
