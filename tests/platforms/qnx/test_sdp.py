import shutil
from dataclasses import replace

import pytest

from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.platforms.qnx.sdp import Sdp, find_sdp, require_sdp
from qnx_workbench.targets.target import read_release
from tests.builds.projects import write


async def test_the_named_script_is_sourced_once(host, sdp):
    found = await find_sdp(host)
    assert (found.script, found.target_dir) == (sdp.script, sdp.target_dir)
    assert (found.tool("qcc"), found.tool("absent")) == (found.host_dir / "usr/bin/qcc", None)
    assert await find_sdp(host) is found


async def test_the_newest_in_the_home_folder_is_found_unless_one_is_configured(host, sdp, monkeypatch):
    monkeypatch.delenv("QNX_MCP_SDP_ENV")
    assert await find_sdp(host) is None
    for name in ("qnx710", "qnx800", "qnx_old"):
        (host.locations.home / name).mkdir()
        shutil.copy(sdp.script, host.locations.home / name)
    assert (await find_sdp(host)).script.parent.name == "qnx800"
    host.configuration = replace(host.configuration, sdp_env="~/qnx710/qnxsdp-env.sh")
    assert (await find_sdp(host)).script.parent.name == "qnx710"


async def test_two_variables_without_the_path_are_enough(host, sdp, monkeypatch):
    monkeypatch.delenv("QNX_MCP_SDP_ENV")
    monkeypatch.setenv("QNX_HOST", f"{sdp.root}/host/linux/x86_64")
    monkeypatch.setenv("QNX_TARGET", str(sdp.target_dir))
    found = await find_sdp(host)
    assert found.script is None and found.tool("q++").is_relative_to(sdp.root)


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (None, "does not exist"),
        ("true\n", "does not set QNX_HOST"),
        ("export QNX_HOST=/ QNX_TARGET=/moved/away\n", "/moved/away, which is no folder"),
        ("echo no licence here; exit 3\n", "no licence here"),
    ],
)
async def test_a_broken_sdp_says_why(host, tmp_path, monkeypatch, script, cause):
    path = tmp_path / "it's $(here).sh"
    if script:
        path.write_text(script)
    monkeypatch.setenv("QNX_MCP_SDP_ENV", str(path))
    with pytest.raises(WorkbenchError, match=cause) as raised:
        await require_sdp(host)
    assert (raised.value.code, await find_sdp(host)) == ("sdk_missing", None)


async def test_a_release_gets_its_own_sdp_whichever_is_the_usual_one(host, sdp, sdp_7):
    assert (await find_sdp(host)).release == "8.0.0"
    roots = {each: (await find_sdp(host, each)).root for each in ("8.0.3", "7.1.0", "2.2.0", None)}
    assert roots == {"8.0.3": sdp.root, "7.1.0": sdp_7.root, "2.2.0": sdp.root, None: sdp.root}
    # 7.0 has another C library than 7.1.
    with pytest.raises(WorkbenchError, match=r"QNX 7\.0\.4 needs .* only 8\.0\.0 in .*, 7\.1\.0 in "):
        await require_sdp(host, "7.0.4")


async def test_nothing_of_a_sourced_sdp_reaches_another_releases(host, sdp, sdp_7, monkeypatch):
    monkeypatch.delenv("QNX_MCP_SDP_ENV")
    shutil.copytree(sdp.script.parent, host.locations.home / "qnx800")
    tools = f"{sdp_7.root}/host/linux/x86_64"
    monkeypatch.setenv("QNX_HOST", tools)
    monkeypatch.setenv("QNX_TARGET", str(sdp_7.target_dir))
    monkeypatch.setenv("PATH", f"{tools}/usr/bin:{sdp_7.root}/host/common/bin:/usr/bin:/bin")
    assert (await find_sdp(host)).release == "7.1.0"
    found = await find_sdp(host, "8.0.0")
    assert found.root == sdp.root and str(sdp_7.root) not in str(found.environment)


@pytest.mark.parametrize(
    ("folder", "file", "release"),
    [
        ("sdp", "host/usr/bin/aarch64-unknown-nto-qnx7.1.0-gcc-8.3.0", "7.1.0"),
        ("qnx800", "target/qnx7/x86_64/lib/libc.so.5", "7.1"),
        ("qnx803", "readme", "8.0.3"),
        ("sdp", "readme", None),
    ],
)
def test_the_release_is_read_from_the_tools_the_libc_or_the_folder(tmp_path, folder, file, release):
    write(root := tmp_path / folder, {file: ""})
    assert Sdp({"QNX_HOST": f"{root}/host", "QNX_TARGET": f"{root}/target/qnx7"}, None).release == release


@pytest.mark.parametrize(
    ("uname", "release"),
    [
        ("QNX localhost 7.1.0 2023/04/17-10:08:49EDT SA8295P_v2.1_ft0_ADP_Air_v1.0.1 aarch64le", "7.1.0"),
        ("QNX 10.0.2.15 8.0.0 2026/02/27-11:02:56EST x86pc x86_64", "8.0.0"),
        ("QNX  8.0.0 2026/02/27-11:02:56EST x86pc x86_64", "8.0.0"),
        ("QNX board custom today x86pc x86_64", None),
    ],
)
def test_a_targets_release_is_read_from_uname(uname, release):
    assert read_release(uname) == release
