import asyncio
import os

import pytest

from qnx_workbench.host.commands import run_command
from qnx_workbench.host.configuration import load_configuration
from qnx_workbench.host.context import Host
from qnx_workbench.host.streams import Stream
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.workflows.runs.launches import load_launches
from tests.support.waiting import is_alive, until


@pytest.mark.parametrize(
    "path",
    ["../outside.c", "/etc/passwd", ".git/config", "src/.env", "link/passwd", ".libs/.env", ".git/.libs/a"],
)
def test_a_path_outside_the_workspace_or_hidden_in_it_is_refused(host, workspace, path):
    (workspace / "link").symlink_to("/etc")
    with pytest.raises(WorkbenchError) as refused:
        host.workspace.resolve(path, "source")
    assert refused.value.code == "path_not_allowed"


def test_the_workbenchs_own_folders_are_refused_even_inside_the_workspace(workspace, environment):
    host = Host.load(workspace, {**environment, "XDG_CONFIG_HOME": str(workspace / "settings")})
    assert host.workspace.resolve("settings/other.c", "path") == workspace / "settings/other.c"
    with pytest.raises(WorkbenchError, match="belongs to the workbench"):
        host.workspace.resolve("settings/qnx-workbench/config.toml", "path")


@pytest.mark.parametrize(
    ("text", "where", "fix"),
    [
        ('version = 1\n\nalow = ["a"]\n', "line 3", "Did you mean allow?"),
        ('theme = "dark"\nallow = "local"\n', "line 2", 'allow = ["local"'),
        ("mouse = true\nquota_mb = \n", "line 2", "Correct the TOML"),
        ('mouse = true\n[actions.rpi]\nrestart = "slay x"\n', "line 2", "[actions.TARGET]"),
        ("version = 2\n", "line 1", "upgrade"),
    ],
)
def test_a_configuration_error_names_the_file_the_line_and_the_fix(tmp_path, text, where, fix):
    (path := tmp_path / "config.toml").write_text(text)
    with pytest.raises(WorkbenchError) as refused:
        load_configuration(path)
    assert str(path) in refused.value.message
    assert where in refused.value.message
    assert fix in refused.value.hint


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('version = 1\ntheme =\xa0"light"\n', "U+00A0 (no-break space)"),
        ('\xa0\xa0theme = "light"', "U+00A0"),
        ("theme = \u201clight\u201d\n", "U+201C"),
        ('theme = "light\u201d\n', "U+201D"),
        ("theme = 'light\u2019\nmouse = true\n", "U+2019"),
        ('theme\u200b = "light"\n', "U+200B"),
        ('mouse = true\n\ufefftheme = "light"\n', "U+FEFF"),
        ('allow = ["caf\xe9"\uff0c "b"]\n', "U+FF0C"),
        ('allow = [\n\u3000"a",\n]\n', "U+3000"),
        ('"theme\u200b" = "light"\n', "U+200B"),
        ('sdp_env = "C:\\Users\\dev\\qnx800"\n', "single quotes"),
        ('sdp_env = "C:\\qnx800"\n', "single quotes"),
        ('theme = "caf\xe9" x # d\xe9j\xe0\n', "Correct the TOML"),
    ],
)
def test_a_character_from_a_web_page_or_from_windows_is_named(tmp_path, text, cause):
    (path := tmp_path / "config.toml").write_text(text)
    with pytest.raises(WorkbenchError) as refused:
        load_configuration(path)
    assert cause in refused.value.message + refused.value.hint


def test_launches_name_such_a_character_too(host, workspace):
    (workspace / "qnx-workbench.toml").write_text('[launch.pump]\nsource =\xa0"pump.c"\n')
    with pytest.raises(WorkbenchError, match=r"line 2.*U\+00A0"):
        load_launches(host.workspace)


def test_a_configuration_saved_on_windows_is_read(tmp_path):
    (path := tmp_path / "config.toml").write_bytes(b'\xef\xbb\xbfversion = 1\r\nallow = ["vm-*"]\r\n')
    assert load_configuration(path).allow == ("vm-*",)


async def test_output_past_the_limit_is_dropped_without_stalling_the_command():
    result = await run_command(["head", "-c", "3000000", "/dev/zero"], timeout_s=60, max_output=10)
    assert (result.ok, len(result.stdout), result.truncated) == (True, 10, True)


async def test_cancelling_a_command_ends_its_children(tmp_path):
    script = "sleep 600 & echo $! > new; mv new pid; wait"
    task = asyncio.create_task(run_command(["sh", "-c", script], cwd=tmp_path, env=os.environ, timeout_s=600))
    await until((tmp_path / "pid").exists)
    task.cancel()
    await until(lambda: not is_alive(int((tmp_path / "pid").read_text())))


async def test_a_reader_that_fell_behind_is_told_how_much_it_missed():
    stream = Stream(capacity=4)
    for number in range(10):
        stream.append([number])
    batch = await stream.follow(1, wait_s=0, limit=3)
    assert (batch.items, batch.cursor, batch.dropped) == ([6, 7, 8], 9, 5)


def test_variables_are_merged_with_the_file_once(workspace, environment, tmp_path):
    (tmp_path / "qnx-workbench").mkdir()
    (tmp_path / "qnx-workbench/config.toml").write_text(
        'allow = ["a"]\nssh_hosts = ["h"]\nsdp_env = "filed"\n'
    )
    variables = {"QNX_MCP_ALLOW_TARGETS": "b, c,", "QNX_MCP_SDP_ENV": "named", "QNX_MCP_RUN_AS": " 7:8 "}
    settings = Host.load(
        workspace, {**environment, "XDG_CONFIG_HOME": str(tmp_path), **variables}
    ).configuration
    assert (settings.allow, settings.ssh_hosts, settings.sdp_env) == (("b", "c", "a"), ("h",), "named")
    assert (settings.run_as.uid, settings.run_as.gid, settings.remote_binary_roots) == (
        7,
        8,
        ("/tmp", "/data"),
    )


def test_a_bad_variable_does_not_stop_the_start(workspace, environment):
    variables = {
        "QNX_MCP_RUN_AS": "0:0",
        "QNX_WORKBENCH_ACCEL": "fast",
        "QNX_MCP_SSH_KEY": "~nobody-at-all/key",
    }
    settings = Host.load(workspace, {**environment, **variables}).configuration
    assert settings.run_as.error().message == "QNX_MCP_RUN_AS cannot be '0:0'."
    assert settings.accelerator.error().message == "QNX_WORKBENCH_ACCEL cannot be 'fast'."
