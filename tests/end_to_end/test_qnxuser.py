"""A day as qnxuser on a stock image, through the stand-ins and the real sudo."""

import re
import shlex
import shutil
import signal
import subprocess

import pytest

from tests.support.fixtures.sudo import PASSWORD
from tests.support.mcp_clients import run_cli
from tests.support.needs import need
from tests.support.programs import copy_example, line_with, run_program
from tests.support.sshd import NOBODY

SUDO = "`qnx-workbench target sudo pi`"
HELD_BY_A_SLEEPER = """pthread_mutex_t locks[2] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
void *take(void *lock) { pthread_mutex_lock(lock); return NULL; }"""


def verdicts(diagnosis):
    return [(each["kind"], each["certainty"]) for each in diagnosis["findings"]]


@pytest.fixture
def start(qnxuser_sshd, qnx_userland):
    """Runs a program as the login would. It stays our child, so its pid is nobody else's until the end."""
    started = []

    def start(typed, *, cwd=qnxuser_sshd.tmp, user=NOBODY):
        if not (cwd / typed).exists():
            (cwd / typed).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(need("sleep"), cwd / typed)
        # The stand-in pidin lists the processes that have its folder in their environment.
        identity = {"user": user, "group": user, "env": {"PATH": str(qnx_userland)}}
        started.append(subprocess.Popen([typed, "600"], cwd=cwd, **identity))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


async def test_the_command_that_target_add_suggests_works(project, serve, qnxuser_sshd):
    await serve()
    login = (qnxuser_sshd.address, "-i", str(qnxuser_sshd.key), "--fingerprint", qnxuser_sshd.fingerprint)
    status, shown, said = await run_cli(project, "target", "add", "pi", *login)
    shown = " ".join(shown.split())
    assert status == 0 and "who holds each mutex" in shown, said

    _, *command = shlex.split(re.search("`(.*?)`", shown)[1])
    assert (await run_cli(project, *command, stdin=f"{PASSWORD}\n".encode()))[0] == 0
    _, shown, _ = await run_cli(project, "target", "status", "pi", "--json")
    assert '"sudo": true' in shown and "not root" not in shown


async def test_a_refusal_by_sudo_names_the_target_in_its_command(person, qnxuser_target):
    assert SUDO in (await person("target_sudo", name="pi"))["error"]["hint"]


async def test_what_is_hidden_of_dumper_is_not_guessed(agent, qnxuser_target, qnx_userland):
    assert (await agent("target_status", name="pi")).get("dumper_running") is None
    # The shell's own `test` cannot be given a /proc/dumper.
    qnx_userland.install("sh", '#!/bin/bash\nexec /bin/sh "${@//test -e \\/proc\\/dumper/true}"\n')
    status = await agent("target_status", name="pi")
    assert (status["dumper_running"], status["dumper_args"], status["core_naming"]) == (True, None, None)


async def test_a_deadlocked_run_without_and_with_sudo(agent, person, workspace, qnxuser_target):
    source = copy_example(workspace, "deadlock")
    waits = [("pthread_mutex_lock(&map_lock)", 0), ("pthread_mutex_lock(&route_lock)", 1)]
    lines = [f"deadlock.c:{line_with(workspace, source, *each)}" for each in waits]
    run = {"target": "pi", "source": source}

    stopped = await agent("deploy_and_run", **run, stop_on_deadlock=True, timeout_s=60)
    late = await agent("deploy_and_run", **run, timeout_s=2)
    assert (stopped["outcome"], late["outcome"]) == ("deadlock", "timeout")
    for result in (stopped, late):
        assert verdicts(result["diagnosis"]) == [("deadlock", "probable")]
        assert all(each in result["summary"] for each in ("Probable deadlock", *lines)), result["summary"]
        assert SUDO in result["next_step"] and "crash" not in result

    assert (await person("target_sudo", name="pi", password=PASSWORD))["ok"]
    result = await agent("deploy_and_run", **run, stop_on_deadlock=True, timeout_s=60)
    assert verdicts(result["diagnosis"]) == [("deadlock", "confirmed")] and "sudo" not in result["next_step"]
    assert all(each in result["summary"] for each in ("held by thread 3", *lines)), result["summary"]


async def test_threads_behind_a_sleeper_are_not_stopped(agent, workspace, qnxuser_target):
    body = """pthread_t t; for (int i = 0; i < 2; i++) {
        pthread_mutex_lock(locks + i); pthread_create(&t, NULL, take, locks + i); } sleep(600);"""
    options = {"target": "pi", "stop_on_deadlock": True, "timeout_s": 3, "before": HELD_BY_A_SLEEPER}
    result = await run_program(agent, workspace, body, **options)
    assert (result["outcome"], result["diagnosis"]["findings"]) == ("timeout", [])
    assert "cannot be ruled out" in result["summary"] and SUDO in result["next_step"]


async def test_a_live_deadlock_without_and_with_sudo(agent, person, workspace, qnxuser_target, open_screen):
    source = copy_example(workspace, "deadlock")
    run = await agent("run_start", target="pi", source=source)
    screen = await open_screen()
    screen.ui.select_target("pi")
    await screen.shows("DEADLOCK  probable in deadlock", "MUTEX?")
    await screen.press("2", "w")
    await screen.shows("DEADLOCK (probable)", "`qnx-workbench target sudo")

    seen = await agent("diagnose", target="pi", stacks=True)
    assert verdicts(seen) == [("deadlock", "probable")] and SUDO in seen["summary"]
    assert "stacks" not in seen and any("Permission denied" in each for each in seen["unseen"])
    listed = await agent("processes", target="pi")
    # A process that ends during the listing, as the screen's pidin may, has no uid.
    assert {each["uid"] for each in listed["processes"]} - {None} == {NOBODY} and SUDO in listed["unseen"][0]

    assert (await person("target_sudo", name="pi", password=PASSWORD))["ok"]
    await screen.shows("DEADLOCK (confirmed)")
    seen = await agent("diagnose", target="pi", stacks=True)
    assert verdicts(seen) == [("deadlock", "confirmed")] and "deadlock.c:" in seen["summary"]
    assert (await agent("process_stop", target="pi", pid=run["pid"], grace_s=60))["exited"]


async def test_process_stop_ends_the_logins_own_program_and_keeps_its_guards(
    agent, person, capabilities, qnxuser_target, qnxuser_sshd, start
):
    folder, scratch = qnxuser_sshd.tmp, (await capabilities.targets.connect("pi")).scratch
    (folder / "disguise").symlink_to(need("sleep"))
    own = start(str(folder / "sensord"))
    result = await agent("process_stop", target="pi", pid=own.pid, grace_s=60)
    assert (result.get("real_path"), result.get("exited")) == (str(folder / "sensord"), True), result
    assert own.wait() == -signal.SIGTERM

    protected = {
        "system program": start(need("sleep")),
        "runs the system": start(str(folder / "disguise")),
        "own helper": start(f"{scratch}/bin/qnx-workbench-runner-0"),
        "another user": start(str(folder / "sensord"), user=0),
    }
    # pidin prints the second just as it would the absolute path of the first program.
    relative = [start("./sensord"), start(str(folder / "sensord").lstrip("/"))]
    system = start("./sleep", cwd=folder / need("sleep").rpartition("/")[0])

    async def refusal(process):
        error = (await person("process_stop", target="pi", pid=process.pid))["error"]
        assert (error["code"], process.poll()) == ("process_not_allowed", None)
        return f"{error['message']} {error['hint']}"

    for process in (*relative, system):
        assert SUDO in await refusal(process)
    for reason, process in protected.items():
        assert reason in await refusal(process)

    assert (await person("target_sudo", name="pi", password=PASSWORD))["ok"]
    for reason, process in (*protected.items(), ("system program", system)):
        assert reason in await refusal(process)
    for process in relative:
        assert (await agent("process_stop", target="pi", pid=process.pid, grace_s=60))["exited"]
