"""What mkqnximage and its guests really printed, and the files of an image's directory."""

import json
import re
import subprocess

import pytest

from qnx_workbench.host.commands import CommandResult
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.platforms.images import find_symptom
from qnx_workbench.platforms.qnx.images.directory import ImageSettings, read_leases, read_settings
from qnx_workbench.platforms.qnx.images.hardware import BOOTING_PATTERN, SYMPTOMS, describe_hardware
from qnx_workbench.platforms.qnx.images.image import ask_for_address, explain_failed_build
from tests.builds.projects import write
from tests.support.fixtures.sdp import write_launcher
from tests.support.needs import need, recorded

MAC = "52:54:00:aa:bb:cc"


@pytest.mark.parametrize(
    ("name", "cause"),
    [("qnx8-aarch64-network-down.txt", "entropy"), ("qnx8-qemu-no-nic-tail.txt", "no network interface")],
)
def test_a_recorded_failed_boot_is_explained(name, cause):
    console = recorded(f"boot/{name}").read_text()
    symptom, line = find_symptom(console, SYMPTOMS)
    assert cause in symptom.cause and line in console.splitlines()


def test_a_recorded_healthy_boot_has_no_symptom():
    assert find_symptom(recorded("boot/qnx8-quickstart-slm.txt").read_text(), SYMPTOMS) is None


@pytest.mark.parametrize(
    ("name", "hint"),
    [("build-missing-startup.txt", "target.qemuvirt"), ("run-needs-force.txt", "other files")],
)
def test_a_recorded_failed_build_gets_its_cure(name, hint):
    error = explain_failed_build(CommandResult(1, recorded(f"mkqnximage/{name}").read_bytes(), b"", 1))
    assert error.code == "mkqnximage_failed" and hint in error.hint


@pytest.mark.parametrize(("name", "address"), [("getip-ok.txt", "192.168.122.46"), ("getip-no-vm.txt", None)])
async def test_recorded_answers_of_getip(name, address, sdp, host, tmp_path):
    write_launcher(sdp.bin / "mkqnximage", "sh", "-c", 'cat "$0"', recorded(f"mkqnximage/{name}"))
    assert await ask_for_address(host, tmp_path) == address


def test_the_ready_made_image_is_still_booting_until_its_login_prompt():
    console = recorded("boot/qnx8-quickstart-slm.txt").read_text()
    assert re.search(BOOTING_PATTERN, console.removesuffix("login: "), re.M)
    assert not re.search(BOOTING_PATTERN, console, re.M)


@pytest.mark.parametrize(
    ("script", "release", "card"),
    [
        (" io-pkt-v6-hc -U 33:33 -d e1000 -p qnet\r\n", None, "e1000"),
        ("# io-pkt-v6-hc -d e1000\nio-pkt-v6-hc -dvirtio # -d e1000\n", "7.1.0", "virtio-net-pci"),
        ("io-pkt-v6-hc -d /lib/dll/devnp-vmxnet3.so\n", None, "vmxnet3"),
        ("io-sock -m phy -d em -d vtnet_pci\n", "7.1.0", "virtio-net-pci"),
        ("", "7.1.0", "e1000"),
        ("", None, "virtio-net-pci"),
    ],
)
def test_the_network_card_is_the_one_whose_driver_the_image_starts(script, release, card, tmp_path):
    write(tmp_path, {"output/build/startup.sh": script})
    assert describe_hardware(tmp_path, "x86_64", release).network_card == card


@pytest.mark.qemu
def test_qemu_knows_every_feature_that_is_hidden_from_a_guest(tmp_path):
    known = subprocess.check_output([need("qemu-system-x86_64"), "-cpu", "help"], text=True).split()
    hidden = re.findall(r"([\w-]+)=off", describe_hardware(tmp_path, "x86_64").kvm_cpus[-1])
    assert {"la57", "avx512f"} <= set(hidden) <= set(known)


def write_options(directory, content):
    (directory / "local").mkdir()
    (directory / "local/options").write_bytes(content)


def test_options_are_read_and_never_run(tmp_path):
    text = f"""\ufeffOPT_ARCH='aarch64le'\r\n#OPT_RAM='9G'\rexport OPT_RAM="1536"\nOPT_CPU=4 # all
        OPT_MACADDR='{MAC.upper()}'\nOPT_TZ=$(touch {tmp_path}/ran)\n"""
    write_options(tmp_path, text.encode())
    assert read_settings(tmp_path) == ImageSettings(arch="aarch64le", ram="1536M", cpus=4, mac=MAC)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"\xff\0\xfe",
        b"OPT_TYPE='vbox'",
        b"OPT_ARCH='armv7'",
        b"OPT_RAM='1G,slots=2'",
        b"OPT_MACADDR='a,b'",
    ],
)
def test_unusable_options_are_refused_with_the_file(content, tmp_path):
    write_options(tmp_path, content)
    with pytest.raises(WorkbenchError, match="local/options"):
        read_settings(tmp_path)


def test_only_unexpired_leases_of_that_card_count(tmp_path):
    def lease(address, expiry, mac=MAC):
        return {"ip-address": address, "mac-address": mac, "expiry-time": expiry}

    path = tmp_path / "leases"
    entries = [
        lease("127.0.0.2", 99),
        lease("127.0.0.3", 200),
        lease("127.0.0.4", 300),
        lease("127.0.0.5", 0),
    ]
    strays = [
        lease("127.0.0.6", 400, "52:54:00:00:00:01"),
        lease("-oProxy", 400),
        lease("127.0.0.7", None),
        7,
    ]
    path.write_text(json.dumps(entries + strays))
    assert read_leases(path, MAC, 100) == ["127.0.0.5", "127.0.0.4", "127.0.0.3"]
    path.write_text('[{"ip-address": ')
    assert read_leases(path, MAC, 100) == []
