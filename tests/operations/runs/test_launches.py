"""The last run's arguments outlast the workbench, and can be saved as a launch."""

import asyncio
import json
import os
import stat
import tomllib

import pytest

from tests.support.fixtures.session import restarted
from tests.support.programs import write_program
from tests.support.waiting import until

ECHO = 'for (int i = 1; i < argc; i++) puts(argv[i]); puts(getenv("MODE") ? getenv("MODE") : "no mode");'
SECRET = "hunter2-hunter2"
WITH_SECRETS = {
    "args": ["-v", "--password", SECRET, f"--token={SECRET}", SECRET, "last"],
    "env": {"API_TOKEN": SECRET, "MODE": "fast", "PIN_KEY": "12"},
    "build": {"cflags": [f'-DAPI_KEY="{SECRET}"']},
}
WITHOUT_SECRETS = {"args": ["-v", "last"], "env": {"MODE": "fast"}}
WITHHELD = {
    *("args --password", "args --token", "args 5"),
    *("env API_TOKEN", "env PIN_KEY", "build cflags -DAPI_KEY"),
}


@pytest.fixture
def run(workspace):
    return {"target": "local", "source": write_program(workspace, ECHO)}


@pytest.fixture
def file(workspace):
    return workspace / "qnx-workbench.toml"


async def test_the_last_run_is_the_persons_latest_that_was_planned(person, agent, run, workspace):
    assert await person("last_run") == {"ok": True, "arguments": None, "withheld": []}
    await person("run_start", **run, args=["first"])
    assert (await person("last_run"))["arguments"] == run | {"args": ["first"]}
    broken = {"target": "local", "source": write_program(workspace, "oops", "broken"), "timeout_s": 5}
    assert (await person("deploy_and_run", **broken))["error"]["code"] == "build_failed"
    assert not (await person("deploy_and_run", **run | {"target": "nowhere"}))["ok"]
    assert (await agent("deploy_and_run", **run))["ok"]
    assert (await person("last_run"))["arguments"] == broken
    assert not (await agent("last_run"))["ok"]


async def test_a_watch_is_a_last_run(person, run):
    async def recalled():
        return (await person("last_run"))["arguments"]

    watching = asyncio.create_task(person("watch", **run, args=["a"]))
    assert await until(recalled) == run | {"args": ["a"]}
    watching.cancel()
    await asyncio.wait([watching])


async def test_a_restart_keeps_the_last_run_but_not_its_secrets(host, run):
    async with restarted(host) as (_, person):
        assert (await person("deploy_and_run", **run, **WITH_SECRETS))["ok"]
        assert await person("last_run") == {"ok": True, "arguments": run | WITH_SECRETS, "withheld": []}
    stored = host.locations.session / "last-run.json"
    assert SECRET not in stored.read_text()
    assert (json.loads(stored.read_text())["version"], stat.S_IMODE(stored.stat().st_mode)) == (1, 0o600)
    async with restarted(host) as (_, person):
        last = await person("last_run")
        assert (last["arguments"], set(last["withheld"])) == (run | WITHOUT_SECRETS, WITHHELD)
        stored.write_text('{"version": 1, "arguments": 3}')
        assert (await person("last_run"))["arguments"] is None


async def test_a_saved_launch_is_listed_and_runs_with_the_same_options(person, agent, run, workspace, file):
    options = {"args": ["a b", "é"], "env": {"MODE": "fast"}, "cwd": None, "interactive": True}
    given = run | options | {"source": str(workspace / "program.c"), "files": [str(workspace / "program.c")]}
    saved = await person("launch_save", name="my go", arguments=given)
    assert saved == {"ok": True, "name": "my go", "path": str(file), "withheld": []}
    assert file.read_text() == (
        'version = 1\n\n[launch."my go"]\nsource = "program.c"\nargs = ["a b", "é"]\n'
        'env = {MODE = "fast"}\nfiles = ["program.c"]\n'
    )
    assert file.stat().st_mode == (workspace / "program.c").stat().st_mode
    listed = (await person("programs"))["programs"][0]["arguments"]
    assert (await person("deploy_and_run", target="local", **listed))["stdout"] == "a b\né\nfast\n"
    assert not (await agent("launch_save", name="other", arguments=run))["ok"]


async def test_a_name_is_replaced_only_when_asked(person, run, file):
    await person("launch_save", name="go", arguments=run | {"args": ["old"], "tty": True})
    before, again = file.read_bytes(), {"name": "go", "arguments": {"launch": "go", "args": ["new"]}}
    assert (await person("launch_save", **again))["error"]["code"] == "file_exists"
    assert file.read_bytes() == before
    assert (await person("launch_save", **again, overwrite=True))["ok"]
    assert file.read_bytes() == before.replace(b"old", b"new")


async def test_the_rest_of_the_file_stays_with_its_mode_and_its_link(person, run, workspace, file):
    written = '\ufeff# Ours.\r\n[launch.a]\r\nsource = "a.c" # Kept.'.encode()
    (real := workspace / "shared.toml").write_bytes(written)
    real.chmod(0o664)
    file.symlink_to(real.name)
    saves = (person("launch_save", name=name, arguments=run) for name in "bc")
    assert [each["ok"] for each in await asyncio.gather(*saves)] == [True, True]
    added = (f'\r\n[launch.{name}]\r\nsource = "program.c"\r\n' for name in "bc")
    assert real.read_bytes() == written + f"\r\n{''.join(added)}".encode()
    assert (file.is_symlink(), stat.S_IMODE(real.stat().st_mode)) == (True, 0o664)


async def test_no_secret_is_saved(person, run, file):
    saved = await person("launch_save", name="go", arguments=run | WITH_SECRETS)
    assert set(saved["withheld"]) == WITHHELD
    assert tomllib.loads(file.read_text())["launch"]["go"] == {"source": "program.c", **WITHOUT_SECRETS}


async def test_a_secret_that_the_person_wrote_there_stays_but_is_not_copied(person, run, file):
    file.write_text(f'[launch.go]\nsource = "program.c"\nenv = {{ API_TOKEN = "{SECRET}" }}\n')
    changed = {"launch": "go", "tty": True}
    assert (await person("launch_save", name="go", arguments=changed, overwrite=True))["withheld"] == []
    assert (await person("launch_save", name="copy", arguments=changed))["withheld"] == ["env API_TOKEN"]
    assert file.read_text().count(SECRET) == 1


@pytest.mark.parametrize(
    ("written", "changes", "said"),
    [
        (b"[launch.a\n", {}, "qnx-workbench.toml: Expected ']'"),
        (b"version = 2\n", {}, "version 2 is not known"),
        ("version = 1\n".encode("utf-16"), {}, "Cannot read"),
        (b"launch = { a = { source = 'a.c' }, b = {} }\n", {}, "inline table"),
        (b"launch = { go = { source = 'a.c' }, b = {} }\n", {}, "inline table"),
        (b"", {"timeuot_s": 3}, "timeuot_s: unknown argument"),
        (b"", {"source": "missing.c"}, "missing.c does not exist"),
        (b"", {"source": "/etc/passwd"}, "outside the workspace"),
        (b"", {"binary": "a"}, "exactly one of"),
        (b"", {"stdin": "x" * 1024 * 1024}, "over 1 MiB"),
        (b"", {"source": None, "binary": f"b/{SECRET}", "env": {"TOKEN": SECRET}}, "holds a secret"),
    ],
    ids=lambda value: str(value)[:20],
)
async def test_a_refusal_says_why_and_changes_nothing(person, run, file, written, changes, said):
    file.write_bytes(written)
    result = await person("launch_save", name="go", arguments=run | changes, overwrite=True)
    assert said in result["error"]["message"]
    assert (file.read_bytes(), sorted(os.listdir(file.parent))) == (written, ["program.c", file.name])
