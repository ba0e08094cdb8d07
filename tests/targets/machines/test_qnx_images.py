"""The mkqnximage path, against the stand-in. Its images are Linux guests that answer as QNX."""

import asyncio
import json
import os
import subprocess
import time
from pathlib import Path

import pytest

from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.platforms.images import BuildLog, ImageRequest
from qnx_workbench.platforms.qnx.images.image import QnxImages
from qnx_workbench.targets.machines.machine import CLOCK_TOLERANCE_S
from qnx_workbench.targets.machines.qemu import choose_port
from tests.support.fixtures.guests import BOOT_TIMEOUT_S, qemu_pids
from tests.support.live_folders import contents_below
from tests.support.mcp_clients import run_cli
from tests.support.needs import need
from tests.support.waiting import is_alive, until
from tests.targets.machines.test_linux_guest import shell

pytestmark = pytest.mark.timeout(900)
SMALL = {"ram": "256M", "cpus": 1, "boot_timeout_s": BOOT_TIMEOUT_S}
READ_DISK = "dd if=/dev/vda bs=512 count=1 iflag=direct 2>/dev/null | head -c 5"


def write_disk(word):
    return f"echo {word} | dd of=/dev/vda conv=fsync"


@pytest.fixture
def sdp_with_sshd_auth(sdp, tmp_path):
    helper = tmp_path / "target/x86_64/usr/libexec/sshd-auth"
    helper.parent.mkdir(parents=True)
    helper.write_text("helper")
    with sdp.script.open("a") as script:
        script.write(f"export QNX_TARGET={tmp_path / 'target'}\n")


@pytest.fixture
def key(environment):
    path = Path(environment["HOME"], ".ssh/id_ed25519")
    path.parent.mkdir()
    subprocess.run([need("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
    return path


@pytest.fixture
def build_by_hand(host, key):
    async def build(directory, arch="x86_64", options=()):
        directory.mkdir(parents=True)
        request = ImageRequest(name="any", arch=arch, ram="256M", cpus=1, options=options)
        await QnxImages().build(host, directory, request, Path(f"{key}.pub"), BuildLog())
        return directory

    return build


async def test_an_image_is_built_with_the_known_cures_and_booted(
    qnx_images, sdp_with_sshd_auth, key, agent, tmp_path
):
    images = await qnx_images()
    images.spoil("no-disk-once")
    created = await agent("target_create", name="vm", options=["--hostname=rig", "--data-size=64"], **SMALL)
    assert created["ok"], created
    assert (created["os"], created["ssh"], created["host_key_policy"]) == ("qnx", "ok", "image")
    assert created["uname"].startswith("QNX rig ")
    assert created["core_naming"] == "sequential"
    assert "left no output/disk-qemu" in created["note"]
    first, second = images.calls("mkqnximage")
    assert first == [
        "--type=qemu", "--arch=x86_64", f"--ssh-ident={key}.pub", "--sshd-pregen=yes", "--noprompt",
        "--ram=256M", "--cpu=1", "--hostname=rig", "--data-size=64", "--build",
    ]  # fmt: skip
    assert second == [*first, "--clean"]
    (qemu,) = images.calls("qemu")
    assert f"virtio-net-pci,romfile=,netdev=net0,mac={created['mac']}" in qemu
    assert (await agent("target_create", name="vm"))["error"]["code"] == "target_exists"

    assert (await agent("target_destroy", name="vm", confirm="vm"))["was_running"]
    assert qemu_pids(tmp_path) == []
    assert not Path(created["directory"]).exists()


async def test_snapshots_cover_the_disk_and_give_it_back(
    qnx_images, build_by_hand, person, capabilities, tmp_path
):
    await qnx_images("aarch64le")
    image = await build_by_hand(tmp_path / "elsewhere, with a comma", "aarch64le")
    disk = image / "output/disk-qemu"
    adopted = await person("target_adopt", name="vm", directory=str(image))
    assert (adopted["state"], adopted["arch"], adopted["ram"]) == ("stopped", "aarch64le", "256M")
    twice = await person("target_adopt", name="again", directory=str(image))
    assert twice["error"]["code"] == "target_exists"
    started = await person("target_start", name="vm", boot_timeout_s=BOOT_TIMEOUT_S)
    assert started["ok"], started

    await shell(capabilities, f"{write_disk('first')}; date -s @1000000000")
    assert disk.read_bytes().startswith(b"first")
    saved = await person("target_snapshot", name="vm", action="save", tag="one")
    assert saved["ok"] and "note" not in saved, saved
    await shell(capabilities, write_disk("other"))
    restored = await person("target_snapshot", name="vm", action="restore")
    assert restored["ok"] and "note" not in restored, restored
    assert await shell(capabilities, READ_DISK) == "first"
    assert abs(int(await shell(capabilities, "date +%s")) - time.time()) < 600

    await shell(capabilities, write_disk("final"))
    assert disk.read_bytes().startswith(b"first")
    destroyed = await person("target_destroy", name="vm", confirm="vm")
    assert "stays" in destroyed["detail"]
    assert disk.read_bytes().startswith(b"final")
    assert capabilities.targets.names() == ["local"] and qemu_pids(tmp_path) == []


async def test_a_guest_that_mkqnximage_started_is_found_by_lease_then_by_getip(
    qnx_images, build_by_hand, person, capabilities, tmp_path, monkeypatch
):
    await qnx_images()
    image = await build_by_hand(capabilities.host.locations.targets / "old")
    assert capabilities.targets.info("old").state == "stopped"
    # As `mkqnximage --run` would, but a test has no bridge: the guest's address is one on loopback.
    port = choose_port(None)
    command = f"""qemu-system-x86_64 -machine pc -accel tcg -cpu max,avx2=off -m 256M -display none
        -kernel {image}/output/ifs.bin -drive file=output/disk-qemu,format=raw,if=ide,id=drv0
        -netdev user,id=n,hostfwd=tcp:127.0.0.1:{port}-:22 -device virtio-net-pci,netdev=n
        -device virtio-rng-pci -serial file:output/qemu.out -pidfile output/qemu.pid -daemonize"""
    await asyncio.to_thread(subprocess.run, command.split(), cwd=image, check=True)
    pid = int((image / "output/qemu.pid").read_text())

    async def has_booted():
        return "Startup complete" in (await person("target_console", name="old"))["text"]

    await until(has_booted, BOOT_TIMEOUT_S)
    leases = tmp_path / "virbr0.status"
    monkeypatch.setenv("QNX_MCP_DHCP_LEASES", str(leases))
    mac = capabilities.targets.record("old").mac
    expired = {"mac-address": mac, "ip-address": "127.0.0.9", "expiry-time": int(time.time()) - 5}
    live = {"mac-address": mac.upper(), "ip-address": "127.0.0.1", "expiry-time": int(time.time()) + 3600}

    leases.write_text(json.dumps([expired]))
    adopted = await person("target_adopt", name="old", directory=str(image), port=port)
    assert adopted["qemu_pid"] == pid and "no address yet" in adopted["ssh"]["message"]
    leases.write_text(json.dumps([expired, live]))
    assert (await person("target_status", name="old"))["ssh"] == "ok"
    leases.write_text(json.dumps([expired]))
    monkeypatch.setenv("STANDIN_IMAGE_ADDRESS", "127.0.0.1")
    await capabilities.targets.disconnect("old")
    assert (await person("target_status", name="old"))["ssh"] == "ok"

    assert (await person("target_snapshot", name="old", action="save"))["error"]["code"] == "unsupported"
    assert (await person("target_destroy", name="old", confirm="old"))["was_running"]
    assert not is_alive(pid) and not image.exists()


async def test_a_7_1_image_gets_its_card_and_its_dumper(
    qnx_images, sdp_7, key, agent, capabilities, monkeypatch
):
    images = await qnx_images()
    monkeypatch.setenv("QNX_MCP_SDP_ENV", str(sdp_7.script))
    created = await agent("target_create", name="vm", **SMALL)
    assert created["ok"], created
    assert created["dumper_args"] == "dumper -U 30:30 -d /data/var/dumper -n"
    assert f"e1000,romfile=,netdev=net0,mac={created['mac']}" in images.calls("qemu")[0]
    assert capabilities.targets.record("vm").release == "7.1.0"


async def test_the_ready_made_image_is_adopted_with_its_own_user(
    qnx_images, build_by_hand, key, person, agent, capabilities, workspace, tmp_path
):
    need("openssl")
    (await qnx_images()).spoil("ready-made")
    image = await build_by_hand(tmp_path / "quick start")
    await person("target_adopt", name="vm", directory=str(image))
    error = (await agent("target_start", name="vm", boot_timeout_s=BOOT_TIMEOUT_S))["error"]
    assert error["code"] == "ssh_failed" and f"target adopt vm '{image}' --user qnxuser" in error["hint"]
    assert (await agent("target_stop", name="vm"))["was_running"]
    refused = await agent("target_adopt", name="vm", directory=str(image), user="qnxuser")
    assert not refused["ok"] and capabilities.targets.record("vm").user == "root"

    # The hardest case: a person with no key, and an image that does not show its host key.
    for path in (*key.parent.iterdir(), *image.glob("local/misc_files/*")):
        path.unlink()
    await person("target_destroy", name="vm", confirm="vm")
    command = ("target", "adopt", "vm", str(image), "--user", "qnxuser", "--timeout", str(BOOT_TIMEOUT_S))
    status, shown, asked = await run_cli(workspace, *command, stdin=b"wrong\nopen sesame\n")
    assert status == 0 and "at qnxuser@127.0.0.1" in shown and "A key was installed" in shown, asked
    assert "refused the password" in asked
    assert not [each for each in contents_below(capabilities.host.locations.home) if b"open sesame" in each]
    assert (await shell(capabilities, "id -u")).strip() == "1001"
    again = await person("target_adopt", name="vm", directory=str(image))
    assert again["login_user"] == "qnxuser"
    assert (await agent("target_status", name="vm"))["ssh"] == "ok"

    assert (await agent("target_snapshot", name="vm", action="save"))["ok"]
    assert (await agent("target_stop", name="vm"))["was_running"]
    # The guest's clock falls behind while it is stopped.
    stopped_at = time.time()
    await until(lambda: time.time() > stopped_at + CLOCK_TOLERANCE_S + 1)
    restored = await agent("target_snapshot", name="vm", action="restore")
    assert "target sudo vm" in restored["note"]


async def test_a_boot_that_fails_says_why_and_stays_up_for_its_console(
    qnx_images, build_by_hand, agent, capabilities
):
    images = await qnx_images("aarch64le")
    images.spoil("no-nic")
    await build_by_hand(capabilities.host.locations.targets / "vm", "aarch64le")
    error = (await agent("target_start", name="vm", boot_timeout_s=BOOT_TIMEOUT_S))["error"]
    assert error["code"] == "target_down"
    assert "no network interface" in error["message"] and "vtnet0 does not exist" in error["message"]
    assert "vtnet0" in (await agent("target_console", name="vm"))["text"]
    assert (await agent("target_stop", name="vm"))["was_running"]


@pytest.mark.parametrize(
    ("flaw", "said", "builds"),
    [("no-startup", "com.qnx.qnx800.target.qemuvirt", 1), ("no-disk", "free space", 2)],
)
async def test_a_failed_build_cleans_up_and_keeps_its_log(
    flaw, said, builds, qnx_images, agent, capabilities
):
    images = await qnx_images()
    images.spoil(flaw)
    error = (await agent("target_create", name="vm"))["error"]
    assert error["code"] == "mkqnximage_failed" and said in error["hint"]
    assert Path(error["details"]["log_path"]).read_text().count("Generating ifs") == builds
    assert "Deleted" in error["details"]["cleanup"]
    assert "--data-size=512" in images.calls("mkqnximage")[0]
    assert not (capabilities.host.locations.targets / "vm").exists()
    assert capabilities.targets.names() == ["local"]


async def test_sshd_auth_is_left_to_a_template_that_has_it(
    qnx_images, sdp_with_sshd_auth, build_by_hand, tmp_path
):
    (await qnx_images()).spoil("lists-sshd-auth")
    image = await build_by_hand(tmp_path / "image", options=("--secpol=secure",))
    assert (image / "output/disk-qemu").exists()
    # Nor is dumper restarted under a security policy.
    assert "".join(each.read_text() for each in (image / "local/snippets").iterdir()) == ""


async def test_a_throwaway_boot_starts_from_a_template_and_leaves_it_alone(
    qnx_images, build_by_hand, capabilities, tmp_path
):
    images = await qnx_images("aarch64le")
    template = await build_by_hand(tmp_path / "template", "aarch64le")
    before = {each: each.stat().st_mtime_ns for each in template.rglob("*")}
    program = tmp_path / "program"
    program.write_text('#!/bin/sh\necho "$0"; cat /var/run/dumper; exit 3\n')
    given = {"os": "qnx", "arch": "aarch64le", "template": template, "timeout_s": BOOT_TIMEOUT_S}

    boot = await capabilities.machines.boot_once(program, **given)
    assert (boot.exit_code, boot.build_exit_code) == (3, 0)
    assert boot.output.startswith("/proc/boot/") and boot.output.endswith("-D cores -n\n")
    assert "Generating ifs" in boot.stdout
    assert images.calls("mkqnximage")[-1] == ["--noprompt", "--build"]
    assert "-netdev" not in images.calls("qemu")[0]
    assert {each: each.stat().st_mtime_ns for each in template.rglob("*")} == before

    async def refusal(**changes):
        with pytest.raises(WorkbenchError) as raised:
            await capabilities.machines.boot_once(program, **given | changes)
        return raised.value.code

    assert await refusal(sha256="0" * 64) == "deploy_failed"
    assert await refusal(arch="x86_64") == "arch_mismatch"
    os.symlink(tmp_path, template / "local/link")
    assert await refusal() == "invalid_argument"
    assert list((capabilities.host.locations.state / "throwaway").iterdir()) == []
