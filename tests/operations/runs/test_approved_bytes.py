"""The bytes that run are those that the person approved."""

import asyncio
import hashlib
import subprocess
from pathlib import Path

import pytest

from qnx_workbench.builds.locks import exclusively
from qnx_workbench.host import digests
from qnx_workbench.model.controls import Deny
from tests.builds.projects import write
from tests.operations.runs.words import DEFINE, FLAG, LIBRARY, RULE, SAYS, SERVICE, USES_LIBRARY, gcc, program
from tests.support.needs import need
from tests.support.waiting import until


def text_file(name, template):
    return lambda workspace, word: write(workspace, {name: template.format(word)})


def shared_library(name):
    def make(workspace, word):
        (workspace / name).parent.mkdir(parents=True, exist_ok=True)
        gcc(workspace, "-shared", "-fPIC", "-o", name, source=LIBRARY.format(word))

    return make


def archive(workspace, word):
    gcc(workspace, "-c", "-o", "../word.o", source=LIBRARY.format(word))
    subprocess.run(["ar", "rcs", "p/libword.a", "../word.o"], cwd=workspace, check=True)


def object_file(workspace, word):
    gcc(workspace, "-c", "-o", "p/vendor.o", source=LIBRARY.format(word))


# For each way into a make project: its main.c, its Makefile, and what writes the word that it prints.
PROJECTS = {
    "its own source": (
        "",
        RULE.format(""),
        text_file("p/main.c", SAYS.format(DEFINE).replace("{ ", "{{ ").replace(" }", " }}")),
    ),
    "a header by ../": (
        SAYS.format('#include "../common/h.h"'),
        RULE.format(""),
        text_file("common/h.h", DEFINE),
    ),
    "a header by -I..": (
        SAYS.format('#include "common/h.h"'),
        RULE.format("-I.."),
        text_file("common/h.h", DEFINE),
    ),
    "a header by a macro": (
        SAYS.format('#define NAME "../common/h.h"\n#include NAME'),
        RULE.format(""),
        text_file("common/h.h", DEFINE),
    ),
    "a hidden header": (SAYS.format('#include ".h.h"'), RULE.format(""), text_file("p/.h.h", DEFINE)),
    "a makefile by a variable": (
        SAYS.format(""),
        "TOP = ..\ninclude $(TOP)/rules.mk\n" + RULE.format(""),
        text_file("rules.mk", FLAG),
    ),
    "a hidden makefile": (
        SAYS.format(""),
        "include .config\n" + RULE.format(""),
        text_file("p/.config", FLAG),
    ),
    "sources by a wildcard": (
        USES_LIBRARY,
        "TOP = ..\nPART = more\n" + RULE.format("$(wildcard $(TOP)/$(PART)/*.c)"),
        text_file("more/word.c", LIBRARY),
    ),
    "a shared library": (USES_LIBRARY, RULE.format("-Lvendor -lword"), shared_library("p/vendor/libword.so")),
    "an archive": (USES_LIBRARY, RULE.format("libword.a"), archive),
}


class Gate:
    """Holds a build at its first command, with files outside the workspace."""

    def __init__(self, folder):
        self._reached, self._hold = folder / "reached", folder / "hold"
        self.rule = f"GATE = touch {self._reached}; while [ -e {self._hold} ]; do sleep 0.02; done\n"

    def close(self):
        self._hold.touch()

    async def reached(self):
        await until(self._reached.exists)

    def open(self):
        self._hold.unlink()


@pytest.fixture
def gate(tmp_path, workspace):
    need("make")
    gate = Gate(tmp_path)
    write(workspace, {"slow/Makefile": gate.rule + RULE.format(""), "slow/main.c": SERVICE})
    return gate


def make_project(workspace, gate, way):
    source, makefile, say = PROJECTS[way]
    write(workspace, {"p/main.c": source, "p/Makefile": gate.rule + makefile})
    say(workspace, "approved")
    return say


@pytest.mark.parametrize("moment", ["card", "queue", "build"])
@pytest.mark.parametrize("way", PROJECTS)
async def test_a_change_to_what_a_project_reads_asks_again(ask, approve, gate, host, workspace, way, moment):
    say = make_project(workspace, gate, way)
    task, request = await ask("deploy_and_run", target="local", source="p")
    if moment == "card":
        say(workspace, "edited")
        await approve(request)
    elif moment == "queue":
        async with exclusively(host, str(workspace / "p")):
            waiting = []
            host.listeners.append(lambda event: waiting.append("Waiting for another build" in repr(event)))
            await approve(request)
            await until(lambda: any(waiting))
            say(workspace, "edited")
    else:
        gate.close()
        await approve(request)
        await gate.reached()
        say(workspace, "edited")
        gate.open()
    again = await approve.asked_again(task, request)
    assert "asks again" in again.decision
    await approve(again)
    assert (await task)["stdout"] == "edited\n"


@pytest.mark.parametrize("way", PROJECTS)
async def test_an_unchanged_project_asks_once_for_each_call(ask, approve, gate, workspace, way):
    make_project(workspace, gate, way)
    for _ in range(2):
        task, request = await ask("deploy_and_run", target="local", source="p")
        write(workspace, {"notes.txt": f"{request.id}"})
        await approve(request)
        assert (await asyncio.wait_for(task, 60))["stdout"] == "approved\n"


async def test_an_object_that_is_replaced_after_approval_asks_again(ask, approve, gate, workspace):
    write(workspace, {"p/main.c": USES_LIBRARY, "p/Makefile": RULE.format("vendor.o")})
    object_file(workspace, "approved")
    task, request = await ask("deploy_and_run", target="local", source="p")
    object_file(workspace, "edited")
    await approve(request)
    again = await approve.asked_again(task, request)
    assert again.decision.startswith("vendor.o changed after your approval")
    await approve(again)
    assert (await task)["stdout"] == "edited\n"


def with_library(workspace, word):
    shared_library("lib/libword.so")(workspace, word)
    if not (workspace / "prog").exists():
        gcc(workspace, "-o", "prog", "-Llib", "-lword", "-Wl,-rpath,$ORIGIN/lib", source=USES_LIBRARY)


def with_file(workspace, word):
    write(workspace, {"data/word": word})
    if not (workspace / "prog").exists():
        reads = SAYS.format('char b[99];\n#define WORD fgets(b, 99, fopen("data/word", "r"))')
        gcc(workspace, "-o", "prog", source=reads)


UNBUILT = {
    "the binary": ({"binary": "prog"}, program),
    "its library": ({"binary": "prog"}, with_library),
    "a file": ({"binary": "prog", "files": ["data/word"]}, with_file),
    "a file in a folder": ({"binary": "prog", "files": ["data"]}, with_file),
}


@pytest.mark.parametrize("what", UNBUILT)
async def test_a_change_while_a_service_builds_asks_again(ask, approve, gate, workspace, what):
    arguments, say = UNBUILT[what]
    say(workspace, "approved")
    gate.close()
    task, request = await ask("deploy_and_run", target="local", services=[{"source": "slow"}], **arguments)
    await approve(request)
    await gate.reached()
    say(workspace, "edited")
    gate.open()
    await approve(await approve.asked_again(task, request))
    assert (await task)["stdout"] == "edited\n"


@pytest.mark.parametrize("what", UNBUILT)
async def test_at_auto_the_new_bytes_simply_run(agent, gate, workspace, what):
    arguments, say = UNBUILT[what]
    say(workspace, "first")
    gate.close()
    task = asyncio.create_task(
        agent("deploy_and_run", target="local", services=[{"source": "slow"}], **arguments)
    )
    await gate.reached()
    say(workspace, "edited")
    gate.open()
    assert (await task)["stdout"] == "edited\n"


async def test_a_services_source_that_changes_while_the_program_builds_is_not_built(
    ask, approve, gate, workspace, screen_client
):
    write(workspace, {"service.c": SAYS.format(DEFINE.format("approved"))})
    gate.close()
    task, request = await ask(
        "deploy_and_run", target="local", source="slow", services=[{"source": "service.c"}]
    )
    await approve(request)
    await gate.reached()
    write(workspace, {"service.c": SAYS.format(DEFINE.format("edited"))})
    gate.open()
    await screen_client.control(Deny((await approve.asked_again(task, request)).id, ""))
    assert (await task)["error"]["code"] == "denied"
    assert not list(workspace.glob("build-workbench/*/service"))


async def test_the_card_of_a_binary_has_its_libraries_and_the_result_has_the_cards_digest(
    ask, approve, workspace
):
    with_library(workspace, "approved")
    task, request = await ask("deploy_and_run", target="local", binary="prog", tty=True)
    assert {("Libraries", "lib/libword.so"), ("Options", "tty=true")} <= set(request.plan.facts)
    assert request.plan.inputs == {
        name: hashlib.sha256((workspace / name).read_bytes()).hexdigest()
        for name in ("prog", "lib/libword.so")
    }
    await approve(request)
    assert (await task)["binary_sha256"] == request.plan.inputs["prog"]


async def test_a_file_that_changes_while_file_put_waits_for_its_target_asks_again(
    ask, approve, capabilities, workbench, workspace, ssh_target
):
    write(workspace, {"a": "approved"})
    task, request = await ask("file_put", target=ssh_target, local_path="a", remote_path=str(workspace / "b"))
    async with capabilities.targets.lock(ssh_target, exclusive=True, holder="a test"):
        await approve(request)
        await until(lambda: workbench.timeline.state.calls[request.id].state == "running")
        write(workspace, {"a": "edited"})
    again = await approve.asked_again(task, request)
    assert not (workspace / "b").exists()
    await approve(again)
    assert (await task)["ok"] and (workspace / "b").read_text() == "edited"


async def test_what_the_calls_own_builds_write_needs_no_second_approval(ask, approve, workspace):
    need("make")
    makefile = (
        "all: app helper data.txt\n"
        "app: main.c word.h libword.so FORCE\n\t@$(CC) -o $@ main.c -L. -lword\n"
        "helper: FORCE\n\t@echo 'int main() { pause(); }' | $(CC) -include unistd.h -x c -o $@ -\n"
        "libword.so: word.c FORCE\n\t@$(CC) -shared -fPIC -DN=$$$$ -g3 -o $@ word.c\n"
        'word.h: FORCE\n\t@echo "/* $$$$ */" > $@\n'
        "data.txt: FORCE\n\t@echo $$$$ > $@\n"
        "FORCE:\n"
    )
    write(workspace, {"p/Makefile": makefile, "p/main.c": USES_LIBRARY, "p/word.c": LIBRARY.format("built")})
    subprocess.run(["make", "-s", "-C", "p"], cwd=workspace, check=True)
    arguments = {
        "source": "p",
        "program": "app",
        "files": ["p/data.txt"],
        "services": [{"binary": "p/helper"}],
    }
    task, request = await ask("deploy_and_run", target="local", **arguments)
    await approve(request)
    assert (await asyncio.wait_for(task, 60))["stdout"] == "built\n"


async def test_a_library_beside_the_project_that_another_call_has_built_needs_no_second_approval(
    ask, approve, workspace
):
    need("make")
    files = {
        "p/main.c": USES_LIBRARY,
        "p/Makefile": "GATE = $(MAKE) -C ../lib\n" + RULE.format("-L../lib -lword"),
        "lib/word.c": LIBRARY.format("built"),
        "lib/Makefile": "libword.so: word.c\n\t$(CC) -shared -fPIC -o $@ $<\n",
    }
    write(workspace, files)
    calls = [await ask("deploy_and_run", target="local", source="p", args=[word]) for word in "ab"]
    for task, request in calls:
        await approve(request)
        assert (await asyncio.wait_for(task, 20))["stdout"] == "built\n"


async def test_a_file_that_every_build_rewrites_unannounced_goes_on_the_card(ask, approve, workspace):
    need("make")
    script = 'echo "#define WORD \\"made\\" /* $$ */" > word.h\n'
    files = {"main.c": SAYS.format('#include "word.h"'), "generate": script, "word.h": ""}
    write(workspace / "p", files | {"Makefile": "GATE = sh generate\n" + RULE.format("")})
    task, request = await ask("deploy_and_run", target="local", source="p")
    for _ in range(2):
        assert "Rewrites" not in dict(request.plan.facts)
        await approve(request)
        request = await approve.asked_again(task, request)
    assert dict(request.plan.facts)["Rewrites"] == "p/word.h"
    await approve(request)
    assert (await task)["stdout"] == "made\n"
    task, request = await ask("deploy_and_run", target="local", source="p")
    await approve(request)
    assert (await asyncio.wait_for(task, 60))["stdout"] == "made\n"


async def test_a_source_that_is_changed_and_changed_back_during_the_build_asks_again(
    ask, approve, gate, workspace
):
    say = make_project(workspace, gate, "its own source")
    gate.close()
    task, request = await ask("deploy_and_run", target="local", source="p")
    await approve(request)
    await gate.reached()
    say(workspace, "edited")
    say(workspace, "approved")
    gate.open()
    await approve(await approve.asked_again(task, request))
    assert (await task)["stdout"] == "approved\n"


async def test_nothing_is_hashed_for_a_card_that_nobody_sees(agent, workbench, gate, workspace, monkeypatch):
    program(workspace, "word")
    hashed = []
    monkeypatch.setattr(
        digests,
        "sha256_of",
        lambda path: hashed.append(path) or hashlib.sha256(path.read_bytes()).hexdigest(),
    )
    assert (await agent("deploy_and_run", target="local", binary="prog", services=[{"source": "slow"}]))["ok"]
    assert not [path for path in hashed if Path(path).is_relative_to(workspace)]
    assert [call.plan.inputs for call in workbench.timeline.state.calls.values()] == [{}]


async def test_a_denial_says_that_a_build_has_run(ask, approve, gate, workspace, screen_client):
    say = make_project(workspace, gate, "its own source")
    gate.close()
    task, request = await ask("deploy_and_run", target="local", source="p")
    await approve(request)
    await gate.reached()
    say(workspace, "edited")
    gate.open()
    await screen_client.control(Deny((await approve.asked_again(task, request)).id, ""))
    assert (await task)["error"]["hint"].startswith("A build ran under the earlier approval")


async def test_a_file_that_is_too_large_is_refused_before_its_card(asker, screen_client, workspace):
    program(workspace, "word")
    with (workspace / "large").open("wb") as file:
        file.truncate(300 << 20)
    refused = await asyncio.wait_for(
        asker("deploy_and_run", target="local", binary="prog", files=["large"]), 30
    )
    assert refused["error"]["code"] == "file_too_large"
