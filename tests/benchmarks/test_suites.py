"""Running tests: many small cases over a slow link, and slow cases on two targets."""

import asyncio
import statistics
import subprocess
import time

from tests.support.mcp_clients import bridged, tool
from tests.support.needs import need
from tests.support.slow_link import slow_link, ssh_command, with_master

PROJECT = """cmake_minimum_required(VERSION 3.16)
project(cases CXX)
enable_testing()
find_package(GTest REQUIRED)
add_executable(cases cases.cpp)
target_link_libraries(cases GTest::gtest_main)
include(GoogleTest)
gtest_discover_tests(cases)
"""
CASES = """#include <gtest/gtest.h>
#include <unistd.h>
struct Many : testing::TestWithParam<int> {};
TEST_P(Many, small) { %s; }
INSTANTIATE_TEST_SUITE_P(All, Many, testing::Range(0, %d));
"""


async def medians(rounds, *works):
    """Times the works in turn. The first round builds, uploads and lists, and is not counted."""
    times = [[] for _ in works]
    for _ in range(rounds + 1):
        for work, taken in zip(works, times, strict=True):
            started = time.perf_counter()
            await work()
            taken.append(time.perf_counter() - started)
    return [statistics.median(taken[1:]) for taken in times]


def passing(client, count, **arguments):
    async def work():
        result = await tool(client, "run_tests", **arguments)
        assert (result["outcome"], result["counts"]["passed"]) == ("passed", count), result

    return work


async def build(client, project, body, count):
    need("cmake")
    (project / "CMakeLists.txt").write_text(PROJECT)
    (project / "cases.cpp").write_text(CASES % (body, count))
    return (await tool(client, "build", path=".", target="local"))["artifacts"][0]["path"]


async def test_a_thousand_cases_over_a_slow_link(project, sshd, register_sshd, tmp_path, report):
    async with slow_link(sshd.port) as port:
        target, ssh = register_sshd(sshd, port=port), ssh_command(sshd, port, tmp_path)
        async with bridged(project, "--allow", "*") as client, with_master(sshd, ssh):
            binary = await build(client, project, "EXPECT_GE(GetParam(), 0)", 1000)

            def by_hand(*options):
                async def work():
                    argv = [ssh[0], *options, *ssh[1:], binary]
                    ran = await asyncio.to_thread(subprocess.run, argv, capture_output=True, text=True)
                    assert "[  PASSED  ] 1000 tests" in ran.stdout, ran.stderr

                return work

            built_s, source_s, fresh_s, shared_s = await medians(
                7,
                passing(client, 1000, target=target, binary=binary),
                passing(client, 1000, target=target),
                by_hand("-oControlPath=none"),
                by_hand(),
            )
    for work, beside, ours_s, theirs_s in (
        (
            "1,000 cases of a built program at a 50 ms round trip",
            "that program through ssh",
            built_s,
            fresh_s,
        ),
        ("The same", "ssh with ControlMaster", built_s, shared_s),
        (
            "The same from its CMake project, with the build's check",
            "that program through ssh",
            source_s,
            fresh_s,
        ),
    ):
        report(work, beside, ours_s / theirs_s, 1.5, f"{ours_s * 1000:.0f} ms and {theirs_s * 1000:.0f} ms")


async def test_two_targets_share_cases_that_sleep(project, sshd_factory, register_sshd, report):
    for name in ("one", "two"):
        register_sshd(sshd_factory(), name)
    async with bridged(project, "--allow", "*") as client:
        await build(client, project, "usleep(200000)", 40)
        two_s, one_s = await medians(
            3, passing(client, 40, target="one", also_on=["two"]), passing(client, 40, target="one")
        )
    report(
        "40 cases of 0.2 s on two targets", "on one", two_s / one_s, 0.6, f"{two_s:.1f} s and {one_s:.1f} s"
    )
