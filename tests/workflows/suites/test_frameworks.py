"""Each framework and runner, with a case for every verdict, in one call."""

import shutil
from xml.etree import ElementTree

import pytest

from tests.contract.shapes import breaches
from tests.support.fixtures.suites import PROJECTS, copy_project, counts, failures_of, marked

EACH = {"fails": "failed", "crashes": "crashed", "hangs": "timeout", "exits": "not_run"}
ONE_OF_EACH = {"failed": 1, "crashed": 1, "timeout": 1, "not_run": 1}


@pytest.fixture
def board(sshd_factory, register_sshd):
    """Its login cannot read the workspace, so the tests find only what was sent."""
    return register_sshd(sshd_factory(user="non-root"))


def in_sample(expected):
    return {f"Sample.{name}": failure for name, failure in expected.items()}


async def test_googletest_under_ctest(agent, workspace, board):
    copy_project(workspace, "googletest")
    result = await agent("run_tests", target=board, source="googletest", timeout_s=2, junit="out/tests.xml")
    assert failures_of(result) == in_sample(marked(workspace, "googletest/cases.cpp", **EACH))
    assert (result["outcome"], result["counts"]) == ("failed", counts(passed=2, skipped=1, **ONE_OF_EACH))
    assert breaches(result, "run_tests") == []
    failed, crashed, hung, exited = result["failures"]
    assert "sum\n    Which is: 3\n  4" in failed["message"]
    assert "`nowhere` is NULL" in crashed["crash"]["summary"]
    assert [frame["function"] for frame in crashed["crash"]["frames"]] == ["Sample_crashes_Test::TestBody"]
    assert "sleeps" in hung["diagnosis"]["summary"]
    assert exited["reason"] == "exited"
    assert "Sample.fails failed at googletest/cases.cpp:11" in result["summary"]
    assert (await agent("get_crash", target=board, run_id=crashed["run_id"]))["signal_name"] == "SIGSEGV"

    report = ElementTree.parse(workspace / "out/tests.xml").getroot()
    assert report.attrib == {"tests": "7", "failures": "3", "skipped": "1", "errors": "1"}
    assert report.find(".//testcase[@name='Sample.crashes']/failure").get("type") == "crashed"
    assert report.find(".//testcase[@name='Sample.skips']/skipped").get("message") == "no such device"

    again = await agent("run_tests", target=board, source="googletest", failed_only=True, filter="*s-*.hangs")
    assert (again["counts"], again["uploaded_files"]) == (counts(failed=1, crashed=1, not_run=1), 0)

    # ctest gives each case a process, so one that only suffers from another passes there.
    lists = workspace / "googletest/CMakeLists.txt"
    lists.write_text(lists.read_text().replace("Sample.*", "Order.*:Torn.*"))
    ordered = await agent("run_tests", target=board, source="googletest")
    assert ordered["counts"] == counts(passed=2, failed=1)
    assert failures_of(ordered) == marked(workspace, "googletest/cases.cpp", **{"Torn.down": "failed"})
    lists.write_text(lists.read_text().replace(":Torn.*", ""))
    warnings = (await agent("run_tests", target=board, source="googletest"))["warnings"]
    assert warnings == ["Order.suffers passes alone, as ctest runs it, but fails after earlier cases."]


@pytest.mark.parametrize(
    ("name", "others"), [("catch2", {"passed": 3}), ("doctest", {"passed": 2, "skipped": 1})]
)
async def test_catch2_and_doctest(agent, workspace, board, name, others):
    copy_project(workspace, name)
    result = await agent("run_tests", target=board, source=name, timeout_s=2)
    assert failures_of(result) == marked(workspace, f"{name}/cases.cpp", **EACH)
    assert result["counts"] == counts(**others, **ONE_OF_EACH)
    assert result["failures"][0]["message"] == "CHECK(sum == 4)\nwith values: 3 == 4"
    odd = await agent("run_tests", target=board, source=name, filter=["odd", "reads, [again]"])
    assert (odd["outcome"], odd["counts"]) == ("passed", counts(passed=2))
    if name == "catch2":
        tagged = await agent("run_tests", target=board, source=name, filter="[!shouldfail]")
        assert tagged["counts"] == counts(passed=1)
    else:  # doctest takes the runner for a debugger, and breaks into it.
        binary = next(workspace.glob("doctest/build-*/cases"))
        run = await agent("deploy_and_run", target=board, binary=str(binary), args=["-tc=fails"])
        assert (run["outcome"], run["exit_code"]) == ("exited", 1)


async def test_meson(agent, workspace, board):
    copy_project(workspace, "meson")
    result = await agent("run_tests", target=board, source="meson")
    expected = marked(workspace, "meson/plain.c", fails="failed", crashes="crashed", hangs="timeout")
    expected |= {"script crashes": expected["crashes"]}
    assert failures_of(result) == expected | dict.fromkeys(
        ["should have failed", "tap"], ("failed", None, None)
    )
    assert result["counts"] == counts(passed=5, skipped=1, failed=3, crashed=2, timeout=1)
    assert result["failures"][0]["message"].startswith("expected 41, got 42")

    covered = await agent(
        "run_tests", target=board, source="meson", filter="quick", build={"variant": "coverage"}
    )
    assert covered["counts"] == counts(passed=2)
    (file,) = covered["coverage"]["files"]
    assert (file["path"], file["not_run"]) == ("meson/plain.c", "17, 19, 21, 27")


async def test_the_properties_of_ctest(agent, workspace, board, tmp_path):
    copy_project(workspace, "meson")
    copy_project(workspace, "ctest")
    result = await agent("run_tests", target=board, source="ctest", filter="*-locked*:serial*")
    assert {name: outcome for name, (outcome, *_) in failures_of(result).items()} == {
        **dict.fromkeys(
            ["will_not_fail", "matches_not", "forbidden", "forbidden_on_stderr", "broken_setup"], "failed"
        ),
        "will_fail_but_crashes": "crashed",
        **dict.fromkeys(["required", "required_later", "windows", "no_such_tool", "needs_broken"], "not_run"),
    }
    assert result["counts"] == counts(passed=9, skipped=3, failed=5, crashed=1, not_run=5)
    assert result["warnings"] == ["on_host checks the build with CMake, and so ran on the host."]
    assert failures_of(result)["will_not_fail"][1:] == ("ctest/CMakeLists.txt", 18)

    # A label chooses a test, which brings its fixture's two set-ups and its clean-up.
    assert (await agent("run_tests", target=board, source="ctest", filter="remote"))["counts"] == counts(
        passed=4
    )
    apart = await agent(
        "run_tests", target="local", source="ctest", filter="apart", jobs=4, env={"PLACE": str(tmp_path)}
    )
    assert apart["counts"] == counts(passed=6)


RECURSIVE_RULES = """include $(QNX_TARGET)/usr/include/qconfig.mk
all:
\tcmake -S $(PROJECT_ROOT) -B build -DCMAKE_TOOLCHAIN_FILE=$(PROJECT_ROOT)/qnx.cmake -DCMAKE_BUILD_TYPE=Debug
\t$(MAKE) -C build
"""
TOOLCHAIN = """set(CMAKE_SYSTEM_NAME QNX)
set(CMAKE_CXX_COMPILER q++)
set(CMAKE_CXX_COMPILER_TARGET gcc_ntox86_64)
set(CMAKE_LIBRARY_ARCHITECTURE x86_64-linux-gnu)
set(CMAKE_CXX_STANDARD_LIBRARIES "-lsocket -lregex")
"""


async def test_a_port_under_recursive_make_through_the_stand_in_sdp(agent, workspace, qnx_target):
    project = copy_project(workspace, "googletest")
    (project / "Makefile").write_text("LIST=OS CPU VARIANT\ninclude recurse.mk\n")
    (project / "common.mk").write_text(RECURSIVE_RULES)
    (project / "qnx.cmake").write_text(TOOLCHAIN)
    (project / "nto-x86_64-o").mkdir()
    (project / "nto-x86_64-o/Makefile").write_text("include ../common.mk\n")
    result = await agent(
        "run_tests", target=qnx_target, source="googletest", build={"system": "make"}, timeout_s=2
    )
    assert failures_of(result) == in_sample(marked(workspace, "googletest/cases.cpp", **EACH))
    assert result["counts"] == counts(passed=2, skipped=1, **ONE_OF_EACH)


async def test_automake(agent, workspace):
    shutil.copytree(PROJECTS / "meson", project := workspace / "project")
    (project / "meson.build").unlink()
    (project / "configure.ac").write_text(
        "AC_INIT([p], [1])\nAM_INIT_AUTOMAKE([foreign])\nAC_PROG_CC\nAC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n"
    )
    (project / "Makefile.am").write_text(
        "check_PROGRAMS = plain\nplain_SOURCES = plain.c answer.c\n"
        "TESTS = reads.sh fails.sh skips.sh expected.sh\nXFAIL_TESTS = expected.sh\n"
    )
    scripts = {"reads": 'read "$srcdir/data/answer.txt"', "fails": "fail", "skips": "77", "expected": "1"}
    for name, args in scripts.items():
        (project / f"{name}.sh").write_text(f"#!/bin/sh\nexec ./plain {args}\n")
    result = await agent("run_tests", target="local", source="project")
    assert failures_of(result) == {"fails.sh": marked(workspace, "project/plain.c", fails="failed")["fails"]}
    assert result["counts"] == counts(passed=2, skipped=1, failed=1)
