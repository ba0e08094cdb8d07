"""The machines that mkqnximage's images boot on, and what their consoles say when they do not."""

from pathlib import Path

from qnx_workbench.model.targets import Arch
from qnx_workbench.platforms.images import Hardware, Symptom
from qnx_workbench.platforms.qnx.images.directory import BOOT_IMAGE, RAW_DISK, read_network_drivers
from qnx_workbench.platforms.qnx.releases import is_release_7

# On recent Intel hosts the kernel asserts early in boot unless these features are hidden.
_NARROWED_HOST_CPU = "host,host-phys-bits-limit=39,amx-tile=off,amx-int8=off,amx-bf16=off"
# Some also need five-level paging and AVX-512 hidden.
_PLAINEST_HOST_CPU = f"{_NARROWED_HOST_CPU},la57=off," + ",".join(
    f"avx512{part}=off" for part in ("f", "dq", "cd", "bw", "vl", "ifma", "vbmi", "vbmi2", "vnni", "bitalg")
)
_VIRTIO_CARD = "virtio-net-pci"
# The best first.
_CARDS_BY_DRIVER = {"vtnet_pci": _VIRTIO_CARD, "virtio": _VIRTIO_CARD, "e1000": "e1000", "vmxnet3": "vmxnet3"}
SSHD_AUTH_ENTRY = "[perms=555] /usr/libexec/sshd-auth=usr/libexec/sshd-auth"
BOOTED_PATTERN = r"^Startup complete|^login: "
# The ready-made image says `Startup complete` before slm has started any service.
BOOTING_PATTERN = r"^slm: (?![\s\S]*^(login: |Startup complete))"

SYMPTOMS = (
    Symptom(
        r"sshd-auth does not exist",
        "The image lacks sshd-auth, which its OpenSSH needs",
        f"Add `{SSHD_AUTH_ENTRY}` to local/snippets/ifs_files.custom and run `mkqnximage --clean`.",
    ),
    Symptom(
        r"^Shutdown\[\d+,\d+\]|[Kk]ernel assert|Assertion failed.*\bker[_/]",
        "The kernel stopped",
        "Try software emulation with QNX_WORKBENCH_ACCEL=tcg, or more `ram`.",
        blames_cpu=True,
    ),
    Symptom(
        r"PRNG is not seeded",
        "The guest found no source of entropy, so neither the network nor sshd can start",
        "Check that the SDP has the virtio entropy driver, devr-virtio.so, for this architecture.",
    ),
    Symptom(
        r"interface vtnet0 does not exist|no valid interfaces found|network stack down",
        "The guest found no network interface",
        "Check that the SDP has the virtio network driver for this architecture, and rebuild the image.",
    ),
    Symptom(
        r"sshd.*(Memory fault|terminated SIG)|Memory fault.*sshd",
        "sshd crashed",
        "QEMU's software emulation can cause this. Use KVM, or another release of QEMU.",
        fatal=False,
    ),
    Symptom(
        r"Unable to access /dev/hd|Unable to mount|[Ff]ailed to mount",
        "The guest could not mount its disk",
        "Rebuild the image with `mkqnximage --clean`.",
        fatal=False,
    ),
)


def _network_card(directory: Path, release: str | None) -> str:
    """Returns the card whose driver the image starts. On QNX 7 that is e1000, unless it was changed."""
    drivers = read_network_drivers(directory)
    cards = (card for driver, card in _CARDS_BY_DRIVER.items() if driver in drivers)
    return next(cards, "e1000" if is_release_7(release) else _VIRTIO_CARD)


def describe_hardware(directory: Path, arch: Arch, release: str | None = None) -> Hardware:
    kernel, disk = directory / BOOT_IMAGE, directory / RAW_DISK
    if arch == "x86_64":
        # The image drives an IDE disk, which q35 lacks. QEMU's emulation of AVX2 crashes sshd.
        return Hardware(
            boards=("pc",),
            emulated_cpu="max,avx2=off",
            kvm_cpus=("host", _NARROWED_HOST_CPU, _PLAINEST_HOST_CPU),
            bus="pci",
            network_card=_network_card(directory, release),
            kernel=kernel,
            disk=disk,
        )
    # QEMU 11 dropped virt-4.2.
    return Hardware(
        boards=("virt-4.2", "virt"),
        emulated_cpu="cortex-a57",
        kvm_cpus=("host",),
        bus="device",
        kernel=kernel,
        disk=disk,
    )
