"""C++'s standard types as values, in stops and in crash reports, with both libraries."""

import subprocess

import pytest

from qnx_workbench.debugger.cpp_names import without_defaults
from qnx_workbench.debugger.expressions import shorten
from tests.support.fixtures.debugging import locals_of
from tests.support.needs import need

SOURCE = """#include <map>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>
struct Valve { int id; std::string name; };
// A script in the binary, which gdb would run if it were allowed to.
asm(".pushsection \\".debug_gdb_scripts\\", \\"MS\\",@progbits,1\\n.byte 4\\n"
    ".ascii \\"inline\\\\n\\"\\n.asciz \\"open('MARK', 'w')\\\\n\\"\\n.popsection\\n");
int fail(const std::string &text) {
    std::string wordy = "a string that is too long to lie inside its object";
    std::vector<Valve> valves{{1, "inlet"}, {2, "outlet"}};
    std::map<std::string, int> limits{{"high", 9}, {"low", 1}};
    std::unordered_map<int, int> hashed{{3, 4}};
    std::optional<int> some = 5, none;
    auto owned = std::make_unique<Valve>(Valve{3, "spare"});
    auto shared = std::make_shared<int>(7), copy = shared;
    std::vector huge(150, std::vector(150, std::vector<int>(150)));
    return *(volatile int *)0;
}
int main() { return fail("pump"); }
"""
COMPILERS = {"libstdc++": ["g++"], "libc++": ["clang++", "-stdlib=libc++"]}


@pytest.fixture(params=COMPILERS)
def program(request, workspace, tmp_path):
    mark = tmp_path / "script-ran"
    (workspace / "values.cpp").write_text(SOURCE.replace("MARK", str(mark)))
    for script in ("values-gdb.py", "libstdcxx/v6/printers.py", "libcxx/printers.py"):
        (workspace / script).parent.mkdir(parents=True, exist_ok=True)
        (workspace / script).write_text(f"open({str(mark)!r}, 'w')\n")
    compiler, *flags = COMPILERS[request.param]
    subprocess.run(
        [need(compiler), *flags, "-g", "-std=c++17", "values.cpp", "-o", "values"], cwd=workspace, check=True
    )
    yield "values"
    assert not mark.exists()


def check(values):
    assert (values["text"], values["wordy"][:16]) == ('"pump"', '"a string that i')
    assert values["valves"].endswith('= {{id = 1, name = "inlet"}, {id = 2, name = "outlet"}}')
    assert values["limits"] == 'std::map with 2 elements = {["high"] = 9, ["low"] = 1}'
    assert values["hashed"] == "std::unordered_map with 1 element = {[3] = 4}"
    assert values["some"].endswith("= 5}") and "no contained value" in values["none"]
    assert (
        values["owned"].startswith("std::unique_ptr<Valve> = {get() = 0x")
        and "use count 2" in values["shared"]
    )
    assert values["huge"].startswith("std::vector of length 150")


async def test_in_a_stop_and_in_its_crash_report(agent, program):
    started = await agent("run_start", target="local", binary=program, breakpoints=["values.cpp:20"])
    check(locals_of(started["stop"]))
    types = {each["name"]: each["type"] for each in started["stop"]["frames"][0]["locals"]}
    assert (types["valves"], types["limits"]) == ("std::vector<Valve>", "std::map<std::string, int>")
    run = {"target": "local", "run_id": started["run_id"]}
    parts = ["valves.size()", "valves[1].name", "owned->name", "*shared", "text.size()"]
    parts += ["wordy.size()", "wordy.empty()", "limits.size()", "hashed.size()", "valves.back().id"]
    parts += ["*some", "text[1]"]
    values = (await agent("debug", **run, action="continue", expressions=parts))["values"]
    assert list(values.values()) == [
        "2",
        '"outlet"',
        '"spare"',
        "7",
        "4",
        "50",
        "false",
        "2",
        "1",
        "2",
        "5",
        "117 'u'",
    ]

    check(locals_of((await agent("debug", **run, action="continue"))["crash"]))
    limits, owned = (await agent("get_crash", **run, expressions=["limits", "owned"], members=True))["values"]
    assert [(each["name"], each["value"]) for each in limits["members"]] == [
        ('["high"]', "9"),
        ('["low"]', "1"),
    ]
    assert [each["value"] for each in owned["members"][0]["members"]] == ["3", '"spare"']


def test_default_arguments_go_from_types_but_not_from_text():
    whole = (
        "std::__1::map<int, Job, std::__1::less<int>, std::__1::allocator<std::__1::pair<int const, Job> > >"
    )
    assert without_defaults(whole) == "std::map<int, Job>"
    assert (
        shorten(f'{{<{whole}> = {{name = "std::__1::x > y"}}}}')
        == '{<std::map<int, Job>> = {name = "std::__1::x > y"}}'
    )
