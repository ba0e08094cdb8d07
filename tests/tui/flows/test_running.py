"""Building, running, stopping and walking a crash from the keyboard, with gcc and gdb."""

import asyncio
import shutil

import pytest

from qnx_workbench.host.locations import shipped
from qnx_workbench.model.events import RunChanged
from qnx_workbench.model.runs import OutputChunk
from qnx_workbench.model.streams import OUTPUT
from qnx_workbench.session.clients.local import LocalClient
from tests.support import scenes
from tests.support.needs import need
from tests.support.programs import copy_case, write_program
from tests.support.screens import NARROW

NESTED = """\
struct point { int x, y; };
struct shape { struct point corner; int *missing; };
static int measure(struct shape *shape) { return *shape->missing; }
int main(void) {
    struct shape square = {{3, 47}, 0};
    return measure(&square);
}
"""
GREETER = '#include <stdio.h>\nint main(int c, char **v) { printf("WORD %s\\n", v[c - 1]); }\n'


@pytest.fixture(autouse=True)
def compiler():
    need("gcc")


@pytest.fixture
def edited(screen, monkeypatch):
    """The editor's command lines. test_terminal.py starts one for real."""
    commands = []

    async def lend_to(argv):
        commands.append(argv)

    monkeypatch.setenv("VISUAL", "my-editor --wait")
    monkeypatch.setattr(screen.app, "lend_to", lend_to)
    return commands


async def test_a_picked_program_crashes_and_its_core_can_be_walked(screen, workspace, edited):
    need("gdb")
    (workspace / "shapes.c").write_text(NESTED)
    await screen.press("r", *"shapes", "enter")
    await screen.shows("╔═ 5 Crashes", "SIGSEGV", "*shape->missing; }", "shape = 0x", "build ID matches")
    await screen.points_at("#0 measure  shapes.c:3", "crashes")
    await screen.press("o", "down", "enter")
    await screen.shows("corner = ")
    await screen.press("down", "enter")
    await screen.shows("y = 47")
    await screen.press("=", *"shape->corner.x * 100", "enter")
    await screen.points_at("shape->corner.x * 100 = 300", "crashes")
    await screen.press("down", "enter")
    await screen.shows("square = ", "return measure(&square)")
    await screen.press("c")
    assert "measure" in screen.app.clipboard and "```" in screen.app.clipboard
    assert edited == [["my-editor", "--wait", "+3", str(workspace / "shapes.c")]]
    await screen.press("R")
    await screen.shows("shapes x2", area="crashes")


async def test_a_project_is_built_before_its_program_is_picked_and_the_form_offers_variants(
    screen, workspace
):
    need("make")
    source = 'int puts(const char *);\nint main(void) { return !puts(__OPTIMIZE__ ? "fast" : NAME); }\n'
    rules = """all: one two\none two: a.c\n\t$(CC) '-DNAME="I am $@"' -o $@ a.c\n"""
    (workspace / "a.c").write_text("#ifndef __OPTIMIZE__\n#define __OPTIMIZE__ 0\n#endif\n" + source)
    (workspace / "Makefile").write_text(rules)
    await screen.press("r", "enter")
    await screen.shows("has 2 programs")
    await screen.press(*"two", "enter")
    await screen.shows("I am two", "exited 0", area="output")
    await screen.press("d", "enter")
    await screen.shows("variant")
    await screen.press(*["down"] * 4, "r", "enter")
    await screen.shows("fast", area="output")


class LateEvents(LocalClient):
    """Gives the screen no events until `flowing` is set, as over a slow link."""

    async def updates(self):
        async for update in super().updates():
            yield update
            await self.flowing.wait()

    async def call(self, tool, arguments):
        result = await super().call(tool, arguments)
        self.answered.append(tool)
        return result


async def test_a_failed_build_is_shown_however_late_its_events_come(open_screen, workbench, workspace):
    (workspace / "typo.c").write_text("int main(void) { return celsius; }\n")
    client = LateEvents(workbench)
    client.flowing, client.answered = asyncio.Event(), []
    screen = await open_screen(NARROW, client=client)
    await screen.press("f", "r", "enter")
    await screen.until(lambda: "deploy_and_run" in client.answered)
    # The lateness is what is tested.
    await asyncio.sleep(0.3)
    client.flowing.set()
    await screen.shows("╔═ 4 Output", "build failed  typo.c", "undeclared")


async def test_a_run_is_stopped_with_x(open_screen, workspace):
    shutil.copy(shipped("native") / "examples/deadlock.c", workspace)
    screen = await open_screen(NARROW)
    await screen.press("r", "enter")
    await screen.shows("╔═ 4 Output", "local $ deadlock", "running", "Threads !")
    await screen.press("x")
    await screen.shows("stopped after", area="output")


async def test_a_crashed_child_is_shown_and_the_run_does_not_look_well(screen, workspace, person):
    await person("deploy_and_run", target="local", source=copy_case(workspace, "child-crash.c"))
    await screen.shows("child crashed, exited 0", area="output")
    await screen.press("4", "enter")
    await screen.shows("╔═ 5 Crashes", "SIGSEGV", "*slot = 1;")


async def test_the_line_that_holds_the_error_is_shown_under_the_output(screen, workspace, person):
    body = 'puts("fatal: no bus"); for (int i = 0; i < 100; i++) puts("closing"); return 3;'
    await person("deploy_and_run", target="local", source=write_program(workspace, body))
    await screen.shows("exited 3", "fatal: no bus", area="output")


async def test_a_lost_link_is_not_shown_as_a_stop(screen, workspace, person, sshd, ssh_target):
    source = write_program(workspace, 'puts("ticking"); pause();')
    call = asyncio.create_task(person("deploy_and_run", target=ssh_target, source=source))
    await screen.shows("ticking", area="output")
    sshd.cut()
    await call
    await screen.shows("link lost", area="output")
    await screen.press("6")
    await screen.shows("link lost", area="agent")
    assert "stopped" not in screen.text


async def test_a_timeout_leads_to_its_diagnosis(screen, workspace, person):
    shutil.copy(shipped("native") / "examples/deadlock.c", workspace)
    await person("deploy_and_run", target="local", source="deadlock.c", stop_on_deadlock=True)
    await screen.shows("Enter shows the diagnosis")
    await screen.press("4", "z", "enter")
    await screen.shows("DEADLOCK", "deadlock.c:")


async def test_diagnostics_lead_to_the_editor(screen, workspace, edited):
    (workspace / "typo.c").write_text("int main(void) {\n  int unused;\n  return celsius;\n}\n")
    await screen.press("b", "enter")
    await screen.shows("build failed", "1 error, 1 warning", "undeclared")
    await screen.points_at("error typo.c:3:10", "output")
    await screen.press("o")
    assert edited == [["my-editor", "--wait", "+3", str(workspace / "typo.c")]]


async def test_the_deploy_form_passes_arguments_exactly(screen, workspace):
    (workspace / "greet.c").write_text(GREETER)
    await screen.press("d", "enter")
    await screen.click("args")
    await screen.type("one '$(touch x) *'")
    await screen.shows("WORD $(touch x) *", "exited 0")


async def test_watch_mode_reruns_on_save(screen, workspace):
    (workspace / "greet.c").write_text(GREETER)
    await screen.press("W", "enter")
    await screen.shows("RERUN ON SAVE", "WORD", "exited 0")
    (workspace / "greet.c").write_text(GREETER.replace("WORD", "CHANGED"))
    await screen.shows("CHANGED", area="output")
    await screen.press("W")
    await screen.hides("RERUN ON SAVE")


async def test_an_empty_workspace_says_what_to_add(screen):
    await screen.press("r")
    await screen.shows("no program to build", "Add a .c")
    assert not screen.ui.is_asking


async def test_output_joins_chunks_and_tells_the_streams_apart(rig, host):
    run = scenes.run()
    host.publish(RunChanged(run))
    for stream, text, shown in (
        ("stdout", "calibra", "calibra"),
        ("stdout", "ting... done\r\nnext", "calibrating... done  "),
        ("stderr", "oops\n", "! oops"),
    ):
        host.streams.get(OUTPUT, run.run_id).append([OutputChunk(stream=stream, text=text)])
        await rig.shows(shown, area="output")
    assert rig.area("output").count("calibra") == 1 and "next" in rig.area("output")


async def test_crashes_are_grouped_and_an_unverified_one_says_so(rig, host):
    host.publish(scenes.crash("one"))
    host.publish(scenes.crash("two"))
    host.publish(scenes.crash("three", "width", signature="other", verified=False))
    await rig.shows("header->width", "UNVERIFIED", "900 frames of recursion folded")
    await rig.press("5", "]")
    await rig.points_at("Thread 2 main", "crashes")
    await rig.press("l", "down", "enter")
    await rig.shows("pump x2", "header->length", "build ID matches")


def running(screen):
    return [run for run in screen.ui.state.runs.values() if run.state == "running"]


async def test_restarting_again_and_again_leaves_one_copy(screen, workspace):
    write_program(workspace, 'puts("up"); pause();')
    await screen.press("r", "enter")
    await screen.shows("running 0:")

    async def pressed_enough():
        await screen.press("R", "R")
        calls = screen.ui.state.calls.values()
        return sum(call.tool == "deploy_and_run" for call in calls) > 5

    await screen.until(pressed_enough)
    await screen.until(lambda: len(screen.ui.launches) == len(running(screen)) == 1, "one copy")


async def test_a_background_run_restarts_in_the_background(screen, workspace, person):
    first = await person("run_start", target="local", source=write_program(workspace, "pause();"))
    await screen.shows("running 0:")
    await screen.press("R")
    await screen.until(
        lambda: [run.run_id != first["run_id"] and run.detached for run in running(screen)] == [True]
    )
    await screen.press("x")
    await screen.until(lambda: not running(screen))


async def test_restarting_one_program_leaves_the_watch_of_another(screen, workspace):
    one = workspace / write_program(workspace, 'puts("FIRST");', "one")
    write_program(workspace, 'puts("two");', "two")
    await screen.press("W", *"one", "enter")
    await screen.shows("FIRST", "exited 0")
    await screen.press("r", *"two", "enter")
    await screen.shows("$ two", "exited 0")
    await screen.press("R")
    await screen.shows("(3 of 3)", "exited 0")
    one.write_text(one.read_text().replace("FIRST", "SAVED"))
    await screen.shows("SAVED", area="output")


async def test_keys_after_a_first_restart_go_to_its_picker(screen, workspace):
    write_program(workspace, 'puts("pumping");', "Pump")
    await screen.press(*"RPump", "enter")
    await screen.shows("pumping")
    assert not screen.ui.state.policy.paused
