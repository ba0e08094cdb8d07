"""What a model pays for the commonest results, through the real bridge."""

import json
import signal

from tests.support.fixtures.processes import end_workbench
from tests.support.fixtures.results import Agent, omission
from tests.support.mcp_clients import bridged, run_cli, tool
from tests.support.needs import need
from tests.support.programs import copy_example, line_with

WORD = '#include <stdio.h>\nint main(void) { puts("hello"); }\n'
IDLE_THREADS = """\
#include <atomic>
#include <condition_variable>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>
struct Job { int id; };
static std::mutex lock;
static std::condition_variable wake;
static std::atomic<int> waiting;
static void worker() {
    std::unique_lock<std::mutex> held(lock);
    waiting++;
    wake.wait(held, [] { return false; });
}
static int handle(Job *job, const std::map<std::string, std::vector<int>> &table) {
    return job->id + table.size();
}
int main() {
    std::vector<std::thread> pool;
    for (int count = 0; count < 64; count++) pool.emplace_back(worker);
    while (waiting < 64) std::this_thread::yield();
    std::unique_lock<std::mutex> held(lock);
    return handle(nullptr, {});
}
"""


def innermost_of_the_users(crash):
    return next(frame for frame in crash["frames"] if frame.get("user_code"))


async def test_runs_and_crashes_are_brief_and_keep_their_cause(project):
    (project / "word.c").write_text(WORD)
    (project / "idle.cpp").write_text(IDLE_THREADS)
    async with bridged(project, "--allow", "local", "--results", "brief") as client:
        agent = Agent(client, "brief")
        clean = await agent("deploy_and_run", target="local", source="word.c")
        assert agent.size <= 300
        assert (clean["outcome"], clean["exit_code"], clean["stdout"]) == ("exited", 0, "hello\n")

        few = await agent("deploy_and_run", target="local", source=copy_example(project, "crash"))
        assert agent.size <= 3_500
        frame = innermost_of_the_users(few["crash"])
        assert (frame["file"], frame["line"]) == ("crash.c", line_with(project, "crash.c", "->millidegrees;"))
        assert {"name": "sensor", "type": "struct sensor *", "value": "0x0"} in frame["locals"]
        assert ("NULL" in few["summary"], "get_crash" in few["next_step"]) == (True, True)
        assert json.dumps(few).count("return sensor->millidegrees") == 1

        idle = await agent("deploy_and_run", target="local", source="idle.cpp")
        assert agent.size <= 8_000
        assert innermost_of_the_users(idle["crash"])["line"] == line_with(project, "idle.cpp", "job->id")
        assert ("`job` is NULL" in idle["summary"], "get_crash" in idle["next_step"]) == (True, True)
        workers = max(idle["crash"]["threads"], key=lambda each: len(each.get("same_stack", ())))
        assert len(workers["same_stack"]) > 50
        assert innermost_of_the_users(workers)["function"] == "worker"
        uncut = (await agent.follow(omission(idle, "crash")))["value"]
        assert uncut["summary"] == idle["summary"]


async def test_a_build_of_twenty_programs_is_brief(project):
    need("cmake")
    (project / "main.c").write_text(WORD)
    names = [f"sensor_tool_{number}" for number in range(20)]
    lines = ["cmake_minimum_required(VERSION 3.16)", "project(tools C)", "add_library(main OBJECT main.c)"]
    lines += [f"add_executable({name} $<TARGET_OBJECTS:main>)" for name in names]
    (project / "CMakeLists.txt").write_text("\n".join(lines))
    async with bridged(project, "--allow", "local", "--results", "brief") as client:
        agent = Agent(client, "brief")
        built = await agent("build", path=".")
        assert agent.size <= 1_500
        assert {(project / each["path"]).resolve(strict=True).name for each in built["artifacts"]} == set(
            names
        )
        steps = [step for page in await agent.pages(omission(built, "steps")) for step in page]
        assert "Built target sensor_tool_7" in steps[-1]["output"]


async def test_the_list_of_tools_is_small_and_says_which_can_be_large(project):
    async with bridged(project, "--results", "brief") as client:
        listed = await client.list_tools()
    sent = listed.model_dump_json(by_alias=True, exclude_none=True)
    assert len(sent.encode()) <= 40_000
    assert not any(each.output_schema for each in listed.tools)
    large = {each.name for each in listed.tools if (each.meta or {}).get("anthropic/maxResultSizeChars")}
    assert {"deploy_and_run", "run_poll", "logs", "get_crash", "file_list"} <= large


async def test_each_agent_keeps_its_form_when_the_workbench_is_started_again(project):
    async with (
        bridged(project, "--allow", "local", "--results", "brief") as brief,
        bridged(project, "--allow", "local") as full,
    ):
        for _ in range(2):
            assert "mac" not in (await tool(brief, "target_list"))["targets"][0]
            assert (await tool(full, "target_list"))["targets"][0]["mac"] is None
            await end_workbench(project, signal.SIGTERM)


async def test_call_takes_each_form_and_names_a_call_that_needs_no_workbench(project):
    (project / "big.txt").write_text(text := "0123456789abcde\n" * 4000)
    arguments = json.dumps({"target": "local", "remote_path": str(project / "big.txt")})

    async def call(*flags):
        return (await run_cli(project, "call", "file_get", arguments, "--allow", "local", *flags))[1]

    assert len(await call("--results", "brief")) <= 8_000
    assert 8_000 < len(printed := await call()) <= 40_000
    assert omission(json.loads(printed), "text")["call"] == "this call again, with --results uncut"
    assert json.loads(await call("--results", "uncut"))["text"] == text
