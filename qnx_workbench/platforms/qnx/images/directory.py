"""What a mkqnximage directory holds."""

import base64
import contextlib
import ipaddress
import json
import re
from dataclasses import dataclass
from pathlib import Path

from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.targets import Arch

OPTIONS_FILE = "local/options"
SNIPPETS = "local/snippets"
BOOT_IMAGE = "output/ifs.bin"
# Never the .vmdk beside it: QEMU grows that descriptor at each boot, until the disk stops mounting.
RAW_DISK = "output/disk-qemu"
PID_FILE = "output/qemu.pid"
CONSOLE_FILE = "output/qemu.out"
START_UP_SCRIPT = "output/build/startup.sh"

MAX_FILE_BYTES = 1024 * 1024
RAM_PATTERN = r"^[0-9]{1,6}[MG]$"
_ARCHITECTURES: dict[str, Arch] = {"x86_64": "x86_64", "aarch64le": "aarch64le"}
_ASSIGNMENT = re.compile(r"""^[ \t]*(?:export[ \t]+)?OPT_(\w+)=(?:'([^'\n]*)'|"([^"\n]*)"|([^\s#]*))""", re.M)


@dataclass(frozen=True, slots=True, kw_only=True)
class ImageSettings:
    arch: Arch
    ram: str
    cpus: int
    mac: str | None


def read_settings(directory: Path) -> ImageSettings:
    """Reads local/options, which is a shell script, without ever running it."""
    path = directory / OPTIONS_FILE
    found = {name: "".join(forms) for name, *forms in _ASSIGNMENT.findall(_read_small(path))}
    if not found:
        hint = "Name the directory in which mkqnximage was run: the one that holds local/ and output/."
        raise WorkbenchError("file_not_found", f"{path} is missing, or holds no mkqnximage settings.", hint)

    def setting(name: str, pattern: str, default: str) -> str:
        value = found.get(name) or default
        if not re.fullmatch(pattern, value):
            hint = "The workbench runs --type=qemu images for x86_64 and aarch64le. Correct it, or rebuild."
            raise WorkbenchError("config_error", f"{path} sets OPT_{name} to {value[:80]!r}.", hint)
        return value

    setting("TYPE", "qemu", "qemu")
    ram = setting("RAM", r"[0-9]{1,6}[MGmg]?", "1G").upper()
    return ImageSettings(
        arch=_ARCHITECTURES[setting("ARCH", "|".join(_ARCHITECTURES), "x86_64")],
        ram=f"{ram}M" if ram.isdigit() else ram,
        cpus=int(setting("CPU", "[1-9][0-9]?", "2")),
        mac=setting("MACADDR", r"([0-9A-Fa-f]{2}(:[0-9A-Fa-f]{2}){5})?", "").lower() or None,
    )


def read_network_drivers(directory: Path) -> list[str]:
    """Returns the drivers of the image's network stack, which is io-pkt on QNX 7 and io-sock on 8."""
    script = _read_small(directory / START_UP_SCRIPT)
    commands = re.findall(r"^[^#\n]*\bio-(?:pkt|sock)\b([^#\n]*)", script, re.M)
    return re.findall(r"\s-d\s*(?:\S*devnp-)?(\w+)", " ".join(commands))


def read_host_keys(directory: Path) -> tuple[str, ...]:
    """Returns the public keys that --sshd-pregen made."""
    keys = []
    for path in sorted(directory.glob("local/misc_files/ssh_host_*_key.pub")):
        with contextlib.suppress(ValueError):
            algorithm, blob, *_comment = _read_small(path).split()
            if base64.b64decode(blob, validate=True)[4:].startswith(algorithm.encode()):
                keys.append(f"{algorithm} {blob}")
    return tuple(keys)


def read_leases(path: Path, mac: str, now: float) -> list[str]:
    """Returns the unexpired addresses that libvirt's dnsmasq has leased to `mac`, newest first."""
    try:
        entries = json.loads(_read_small(path))
    except (ValueError, RecursionError):
        return []
    live = {}
    for entry in entries if isinstance(entries, list) else ():
        with contextlib.suppress(KeyError, TypeError, ValueError, OverflowError):
            # An expiry of 0 means never.
            expiry = float(entry["expiry-time"]) or float("inf")
            if str(entry["mac-address"]).lower() == mac and expiry > now:
                live[str(ipaddress.IPv4Address(str(entry["ip-address"])))] = expiry
    return sorted(live, key=live.__getitem__, reverse=True)


def _read_small(path: Path) -> str:
    with contextlib.suppress(OSError):
        if path.is_file():
            with path.open(encoding="utf-8-sig", errors="replace") as file:
                return file.read(MAX_FILE_BYTES)
    return ""
