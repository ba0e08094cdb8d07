import asyncio
import os
import subprocess

import pytest

from qnx_workbench.model.builds import BuildRequest
from qnx_workbench.model.events import CallChanged, RunChanged
from qnx_workbench.workflows.rerun.on_save import REWRITES_TO_IGNORE, find_scope, rerun_on_save
from tests.builds.projects import write
from tests.support.needs import need
from tests.support.waiting import is_alive, until

PRINTS_N = '#include <stdio.h>\n#include "n.h"\nint main(void) { printf("%d", N); }\n'


class Watch:
    """Builds and runs on each save. `printed` has each cycle's output, or None if it gave none."""

    def __init__(self, capabilities, source, **options):
        self.printed, self.said = [], []
        self._capabilities, self._source = capabilities, source
        watching = rerun_on_save(
            capabilities.host, lambda: {"source": source}, self._cycle, self.said.append, **options
        )
        self.task = asyncio.create_task(watching)

    async def _cycle(self):
        self.printed.append(None)
        builds = self._capabilities.builds
        result = await builds.for_target(builds.builder.plan(BuildRequest(path=self._source)), "local")
        self.printed[-1] = subprocess.check_output([result.artifacts[0].path], text=True)

    async def rests_at(self, output):
        await until(
            lambda: self.printed[-1:] == [output] and self._is_waiting(),
            describe=lambda: (self.printed, self.said, self.task),
        )

    def _is_waiting(self):
        return [each for each in self.said if not each.startswith("Ignoring")][-1:] == ["Waiting for a save"]

    @property
    def causes(self):
        return [each for each in self.said if each.endswith("changed")]


@pytest.fixture
async def watch(capabilities):
    need("make")
    started, listeners = [], list(capabilities.host.listeners)
    yield lambda source, **options: started.append(Watch(capabilities, source, **options)) or started[-1]
    for each in started:
        each.task.cancel()
        await asyncio.wait([each.task])
    assert capabilities.host.listeners == listeners


async def test_saves_rerun_through_errors_and_renames_and_other_files_do_not(watch, workspace):
    write(workspace, {"a.c": PRINTS_N, "n.h": "#define N 1\n"})
    watching = watch("a.c")
    await watching.rests_at("1")
    write(workspace, {"other.c": "", "a.c~": "", "n.h": '#include "new/m.h"\n'})
    await watching.rests_at(None)
    assert "new/m.h" in watching.said[-2]
    write(workspace, {"new/m.h": "#define N 2\n"})
    await watching.rests_at("2")
    write(workspace, {"new/.m.h.swp": "#define N 3\n"})
    os.replace(workspace / "new/.m.h.swp", workspace / "new/m.h")
    await watching.rests_at("3")
    assert set(watching.causes) == {"n.h changed", "new/m.h changed"}


async def test_a_save_cancels_the_build_that_it_outdates(watch, workspace):
    slow = "a: a.c n.h\n\tif grep -q 1 n.h; then touch begun; sleep 600; fi\n\t$(CC) -o a a.c\n"
    write(workspace, {"Makefile": slow, "a.c": PRINTS_N, "n.h": "#define N 1\n"})
    watching = watch(".")
    await until((workspace / "begun").exists)
    write(workspace, {"n.h": "#define N 2\n"})
    await watching.rests_at("2")
    assert watching.printed[0] is None


@pytest.mark.parametrize(
    ("generate", "restarts"), [("date +//%N > stamp.h", 0), ("sh generate", REWRITES_TO_IGNORE - 1)]
)
async def test_a_header_that_every_build_rewrites_causes_no_loop(watch, workspace, generate, restarts):
    makefile = f".PHONY: a\na:\n\t{generate}\n\t$(CC) -o a a.c\n"
    files = {"stamp.h": "", "generate": "date +//%N > stamp.h", "a.c": PRINTS_N, "n.h": "#define N 1\n"}
    write(workspace, files | {"Makefile": makefile})
    watching = watch(".")
    await until(lambda: "Ignoring stamp.h, which the build writes" in watching.said)
    await watching.rests_at("1")
    for number in "23":
        write(workspace, {"n.h": f"#define N {number}\n", "results.csv": number})
        await watching.rests_at(number)
    assert watching.causes[:restarts] == ["stamp.h changed"] * restarts
    assert set(watching.causes[restarts:]) == {"n.h changed"}


async def test_data_counts_on_request_but_not_what_the_build_or_the_run_writes(watch, workspace):
    writes = "".join(f'fputs("x", fopen("{workspace / name}", "a"));' for name in ("report.xml", "new.csv"))
    reads = f'putchar(getc(fopen("{workspace}/data/n.txt", "r")));'
    files = {"a.c": f"#include <stdio.h>\nint main(void) {{ {writes} {reads} }}\n", "data/n.txt": "1"}
    files |= {"generate": "date +%N > table.txt", "table.txt": "", "report.xml": ""}
    write(workspace, files | {"Makefile": ".PHONY: a\na:\n\tsh generate\n\t$(CC) -o a a.c\n"})
    watching = watch(".", data_except=[workspace / "report.xml"])
    await watching.rests_at("1")
    for number in "23":
        write(workspace, {"data/#n.txt#": number, "data/n.txt~": number, "data/n.txt": number})
        await watching.rests_at(number)
    assert set(watching.causes) == {"data/n.txt changed"}


async def test_the_watch_call_ends_an_outdated_run_and_follows_its_launch(person, agent, workspace, events):
    source = "int puts(const char *), pause(void);\n"
    source += "int main(int n, char **v) { return n > 1 ? puts(v[1]) : pause(); }"
    launch = 'version = 1\n[launch.go]\nsource = "a.c"\ntimeout_s = 600\n'
    write(workspace, {"a.c": source, "qnx-workbench.toml": launch})
    assert (await person("programs"))["programs"][0]["arguments"] == {"launch": "go"}
    assert not (await agent("watch", target="local", launch="go"))["ok"]

    def running_pid():
        return next((each.run.pid for each in events if isinstance(each, RunChanged) and each.run.pid), None)

    def run_states():
        calls = (each.call for each in events if isinstance(each, CallChanged))
        return list({each.id: each.state for each in calls if each.tool == "deploy_and_run"}.values())

    watching = asyncio.create_task(person("watch", target="local", launch="go"))
    pid = await until(running_pid)
    write(workspace, {"qnx-workbench.toml": launch + 'args = ["again"]\n'})
    await until(lambda: run_states()[-1] == "ok")
    assert run_states()[0] == "cancelled" and not is_alive(pid)
    watching.cancel()


@pytest.mark.parametrize(
    "launch", [{"source": 3}, {"source": "a.c", "build": {"cflags": [1]}}, {"services": "x"}]
)
def test_a_mistyped_launch_is_watched_until_it_is_mended(host, workspace, launch):
    write(workspace, {"a.c": "", "qnx-workbench.toml": ""})
    assert workspace / "qnx-workbench.toml" in find_scope(host.workspace, launch).stamps
