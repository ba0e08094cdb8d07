import asyncio
import os

import pytest

from qnx_workbench.builds.outputs.artifacts import pick_program
from qnx_workbench.model.builds import BuildResult
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.wire import from_wire
from tests.builds.projects import HELLO, MAKE_PROJECT, names, output_of, programs, write
from tests.support.needs import need
from tests.support.waiting import is_alive, until

RECURSE = "LIST={}\ninclude recurse.mk\n"
RECURSIVE_PROJECT = {
    "hello.c": HELLO,
    "common.mk": "ifndef QCONFIG\nQCONFIG=qconfig.mk\nendif\ninclude $(QCONFIG)\nNAME=greet\n"
    "include $(MKFILES_ROOT)/qtargets.mk\n",
    "Makefile": RECURSE.format("OS CPU VARIANT"),
    "nto-x86_64-o/Makefile": "include ../common.mk\n",
    "nto-aarch64-le/Makefile": "include ../common.mk\n",
    "linux-x86_64-o/Makefile": "include ../common.mk\n",
}


@pytest.fixture(autouse=True)
def make():
    need("make")


@pytest.fixture
def project(workspace):
    return write(workspace / "my project", MAKE_PROJECT)


async def test_a_project_with_a_library_and_a_generated_header(agent, project):
    first, second = await asyncio.gather(*(agent("build", path="my project") for _ in range(2)))
    assert names(first) == names(second) == ["libanswer.so", "server"]
    assert output_of(first) == "made 42 0\n"
    assert all(artifact["debug_info"] for artifact in first["artifacts"])
    outputs = sorted((first["steps"][0]["output"], second["steps"][0]["output"]), key=len)
    assert "is up to date" in outputs[0] and "-std=gnu11" in outputs[1]


async def test_new_flags_or_a_new_platform_rebuild_everything_once(agent, project, sdp):
    assert not programs(await agent("build", path="my project", os="linux"))[0]["qnx"]
    assert programs(await agent("build", path="my project", os="qnx"))[0]["qnx"]
    flags = ["CFLAGS=-DEXTRA=7", "-j", "2"]
    assert output_of(await agent("build", path="my project", make_args=flags)) == "made 42 7\n"
    assert "is up to date" in (await agent("build", path="my project", make_args=flags))["steps"][0]["output"]


async def test_a_tree_built_by_hand_for_the_host_is_rebuilt(agent, project, sdp):
    assert await (await asyncio.create_subprocess_exec("make", "-s", cwd=project)).wait() == 0
    assert programs(await agent("build", path="my project"))[0]["qnx"]


async def test_an_error_in_a_subfolder_has_its_real_path(agent, project):
    write(project, {"lib/answer.c": "int answer(void) {\n  return missing;\n}\n"})
    result = await agent("build", path="my project/Makefile")
    error = result["diagnostics"][0]
    assert (error["file"], error["line"], error["function"]) == (str(project / "lib/answer.c"), 2, "answer")
    assert result["error_count"] == 1


async def test_a_makefile_that_links_cxx_through_cc(agent, workspace):
    need("g++")
    source = '#include <iostream>\nint main() { std::cout << "hi"; }\n'
    write(workspace, {"src/Makefile": "CC = g++\n../hi: a.cpp\n\t$(CC) -o $@ a.cpp\n", "src/a.cpp": source})
    for _ in range(2):
        assert output_of(await agent("build", path="src")) == "hi"


async def test_a_compiler_written_into_the_recipe_is_a_mismatch(agent, workspace, sdp):
    write(workspace, {"Makefile": "a: a.c\n\tgcc -o a a.c\n", "a.c": HELLO})
    error = (await agent("build", path="."))["error"]
    assert error["code"] == "arch_mismatch" and "a is for Linux" in error["message"]


async def test_install_is_staged_in_the_project(agent, project):
    result = await agent("build", path="my project", make_args=["install"])
    assert (project / "stage/usr/bin/server").is_file()
    assert programs(result)[0]["path"] == str(project / "server")


@pytest.mark.parametrize(
    ("makefile", "line", "text"),
    [
        ("all:\n    echo spaces\n", 2, "missing separator"),
        ("all: absent.c\n", None, "No rule to make target 'absent.c'"),
        ("all:\n\tno-such-generator\n", None, "no-such-generator"),
        ("all:\n\t@echo it broke; exit 3\n", None, "status 2. it broke"),
    ],
)
async def test_makes_own_failures_are_diagnostics(agent, workspace, makefile, line, text):
    write(workspace, {"Makefile": makefile})
    error = (await agent("build", path="."))["diagnostics"][0]
    assert (error["source"], error["line"]) == ("toolchain", line) and text in error["message"]


async def test_a_timeout_ends_the_build_and_drops_the_half_written_file(agent, workspace, monkeypatch):
    deadlines, real_timeout = {}, asyncio.timeout

    def noted_timeout(delay):
        deadlines[delay] = real_timeout(delay)
        return deadlines[delay]

    monkeypatch.setattr(asyncio, "timeout", noted_timeout)
    write(workspace, {"Makefile": "half:\n\techo $$$$ > pid; echo begun > $@; exec sleep 600\n"})
    building = asyncio.create_task(agent("build", path=".", timeout_s=3456))
    # The build's time runs out as soon as the file is half written, however slow the machine is.
    await until((workspace / "half").exists)
    deadlines[3456].reschedule(asyncio.get_running_loop().time())
    result = await building
    assert (result["error"]["code"], result["steps"][0]["timed_out"]) == ("timeout", True)
    assert not is_alive(int((workspace / "pid").read_text()))
    assert not (workspace / "half").exists()


async def test_a_flood_of_output_is_bounded_and_its_last_error_kept(agent, workspace):
    flood = "seq 300 | sed 's/.*/a.c:&:1: warning: w/'; yes $$(printf %0999d 0) | head -n 9000"
    write(workspace, {"Makefile": f"all:\n\t@{flood}; echo 'z.c:1:1: error: last'; false\n"})
    result = await agent("build", path=".")
    assert (result["warning_count"], len(result["diagnostics"])) == (300, 100)
    assert (result["diagnostics"][0]["message"], len(result["steps"][0]["output"])) == ("last", 3000)


async def test_one_of_several_programs_is_picked_by_name(agent, workspace):
    write(workspace, {"Makefile": "all: one two\n", "one.c": HELLO, "two.c": HELLO})
    built = from_wire(BuildResult, await agent("build", path="."))
    assert pick_program(built, "two").path == str(workspace / "two")
    for name in (None, "wo"):
        with pytest.raises(WorkbenchError) as raised:
            pick_program(built, name)
        assert raised.value.hint == "Set `program` to one of: one, two."


@pytest.mark.parametrize(
    ("platform", "variant"),
    [({}, "nto-x86_64-o"), ({"arch": "aarch64le"}, "nto-aarch64-le"), ({"os": "linux"}, "linux-x86_64-o")],
)
async def test_recursive_make_builds_only_the_wanted_variant(agent, workspace, sdp, platform, variant):
    need("aarch64-linux-gnu-gcc")
    write(workspace, RECURSIVE_PROJECT)
    result = await agent("build", path=".", make_args=["CCFLAGS=-g"], **platform)
    assert [program["path"] for program in programs(result)] == [str(workspace / variant / "greet")]
    assert list(workspace.glob("*/greet")) == [workspace / variant / "greet"]
    assert "CC=" not in " ".join(result["steps"][0]["argv"])


async def test_recursive_install_never_writes_into_the_sdp(agent, workspace, sdp):
    write(workspace, RECURSIVE_PROJECT)
    assert names(await agent("build", path="nto-x86_64-o", make_args=["install"])) == ["greet"]
    assert os.listdir(workspace / "nto-x86_64-o/stage/x86_64/bin") == ["greet"]
    assert not (sdp.target_dir / "x86_64/bin").exists()


async def test_recursive_make_without_the_sdp_says_so(agent, workspace):
    write(workspace, RECURSIVE_PROJECT)
    error = (await agent("build", path=".", target="local"))["error"]
    assert error["code"] == "sdk_missing" and "recursive make" in error["message"]


@pytest.mark.parametrize("platform", [{"arch": "aarch64le"}, {"target": "local"}])
async def test_a_makefile_written_for_qcc_builds_for_any_platform(agent, workspace, sdp, platform):
    need("aarch64-linux-gnu-gcc")
    makefile = """\
PLATFORM ?= x86_64
CC = qcc -Vgcc_nto$(PLATFORM)
LD = qcc -Vgcc_nto$(PLATFORM)
build/debug/app: build/debug/a.o
\t$(LD) -o $@ $^
build/debug/%.o: src/%.c
\tmkdir -p $(@D)
\t$(CC) -c -Wp,-MMD,$(@:.o=.d),-MT,$@ -o $@ $<
"""
    write(workspace, {"Makefile": makefile, "src/a.c": HELLO})
    (program,) = programs(await agent("build", path=".", **platform))
    assert (program["qnx"], program["arch"]) == ("arch" in platform, platform.get("arch", "x86_64"))


async def test_every_flag_in_the_makefiles_compiler_is_kept_but_the_platforms(agent, workspace):
    makefile = """VARIANT = -Vgcc_ntox86_64
EXTRA = -DB=2
CC = ccache qcc $(VARIANT) -Iinc -DA='"a 1"' $(EXTRA)
CC += -DC=3
ifdef NEVER
CC += -DC=4
endif
app: app.c
"""
    source = '#include <stdio.h>\n#include "d.h"\nint main(void) { printf("%s %d %d %d", A, B, C, D); }\n'
    write(workspace, {"Makefile": makefile, "app.c": source, "inc/d.h": "#define D 4\n"})
    assert output_of(await agent("build", path=".")) == "a 1 2 3 4"


@pytest.mark.parametrize("folder", [".", "src"])
async def test_building_afresh_spares_settings_that_were_copied_from_a_template(agent, workspace, folder):
    rules = "app: app.c config.h\n\t$(CC) $(CFLAGS) -o $@ app.c\nconfig.h:\n\tcp config.def.h $@\n"
    source = '#include <stdio.h>\n#include "config.h"\nint main(void) { printf("%d %d", MINE, N); }\n'
    write(workspace, {"Makefile": "all:\n\t$(MAKE) -C src\n"})
    files = {"Makefile": rules, "app.c": source, "config.def.h": "#define MINE 0\n"}
    write(workspace / folder, files | {"config.h": "#define MINE 7\n"})
    for number in (1, 2):
        assert output_of(await agent("build", path=".", make_args=[f"CFLAGS=-DN={number}"])) == f"7 {number}"


async def test_recursive_make_follows_a_header_that_its_rules_omit(agent, workspace, sdp):
    source = '#include <stdio.h>\n#include "n.h"\nint main(void) { printf("%d", N); }\n'
    write(workspace, RECURSIVE_PROJECT | {"hello.c": source})
    for number in (1, 2):
        write(workspace, {"n.h": f"#define N {number}\n"})
        assert output_of(await agent("build", path=".")) == str(number)


async def test_an_included_compilers_flags_are_kept_unless_a_condition_guards_them(agent, workspace):
    source = '#include <stdio.h>\nint main(void) { printf("%d", N); }\n'
    files = {"arm.mk": "CC = gcc -mthumb\n", "all.mk": "ifdef ARM\nCC = gcc -mthumb\nendif\nCC = gcc -DN=1\n"}
    makefile = "ifdef ARM\ninclude arm.mk\nendif\ninclude all.mk\napp: app.c\n"
    write(workspace, files | {"Makefile": makefile, "app.c": source})
    assert output_of(await agent("build", path=".")) == "1"


async def test_a_file_that_no_rule_makes_causes_one_build_afresh_at_most(agent, workspace):
    makefile = "app: app.c\n\t-mkdir .\n\t$(CC) $(CFLAGS) -o $@ $<\n"
    write(workspace, {"Makefile": makefile, "app.c": HELLO, "vendor.a": "!<arch>\n"})
    results = [await agent("build", path=".", make_args=["CFLAGS=-O1"]) for _ in range(2)]
    assert ["-B" in result["steps"][0]["argv"] for result in results] == [True, False]
