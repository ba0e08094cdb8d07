"""The real apt, against a local archive that is laid out as Ubuntu's is."""

import lzma
import subprocess

import pytest

from qnx_workbench.host.files import sha256_of
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.platforms.images import BuildLog
from qnx_workbench.platforms.linux.guest.base import ARCHIVE, KERNEL, ensure_base
from tests.support.needs import need

MODULES = "lib/modules/6.8.0-1-generic/kernel"
PACKAGES = {
    "linux-image-virtual": ("linux-image-6.8.0-1-generic, linux-modules-extra-6.8.0-1-generic", {}),
    "linux-image-6.8.0-1-generic": (
        "kmod, linux-modules-6.8.0-1-generic",
        {"boot/vmlinuz-6.8.0-1": b"kernel"},
    ),
    "linux-modules-6.8.0-1-generic": (
        "",
        {
            f"{MODULES}/virtio-rng.ko.xz": lzma.compress(b"\0depends=rng-core\0"),
            f"{MODULES}/rng-core.ko": b"\0depends=\0",
            f"{MODULES}/unrelated.ko": b"",
        },
    ),
    "busybox-static": ("", {"usr/bin/busybox": b""}),
    "dropbear-bin": ("libtomcrypt1t64 (>= 1) | libother, libc6", {"usr/sbin/dropbear": b""}),
    "gdbserver": ("libc6", {"usr/bin/gdbserver": b""}),
    "libtomcrypt1t64": ("", {"usr/lib/x86_64-linux-gnu/libtomcrypt.so.1": b""}),
    "openssh-sftp-server": ("openssh-client", {"usr/lib/openssh/sftp-server": b""}),
    "openssh-client": ("", {"usr/lib/x86_64-linux-gnu/libunwanted.so": b""}),
    **dict.fromkeys(["libc6", "libstdc++6", "libatomic1"], ("", {})),
}


@pytest.fixture
def local_archive(tmp_path, host, monkeypatch):
    need("apt-get")
    archive, index = tmp_path / "archive", []
    archive.mkdir()
    for name, (depends, files) in PACKAGES.items():
        control = f"Package: {name}\nVersion: 1\nArchitecture: amd64\nMaintainer: none\nDescription: none\n"
        control += f"Depends: {depends}\n" if depends else ""
        for path, content in {"DEBIAN/control": control.encode(), **files}.items():
            (tmp_path / name / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name / path).write_bytes(content)
        package = archive / f"{name}.deb"
        subprocess.run(
            ["dpkg-deb", "--nocheck", "-b", tmp_path / name, package], check=True, capture_output=True
        )
        size, digest = package.stat().st_size, sha256_of(package)
        index.append(f"{control}Filename: ./{name}.deb\nSize: {size}\nSHA256: {digest}\n")
    (archive / "Packages").write_text("\n".join(index))
    (tmp_path / "etc/apt.conf.d").mkdir(parents=True)
    (tmp_path / "etc/sources.list").write_text(f"deb [trusted=yes] copy:{archive} ./\n")
    hook = f'APT::Update::Post-Invoke {{ "touch {tmp_path}/hook"; }};'
    (tmp_path / "apt.conf").write_text(f'Dir::Etc "{tmp_path}/etc";\n{hook}\n')
    monkeypatch.setenv("APT_CONFIG", str(tmp_path / "apt.conf"))
    object.__setattr__(host.locations, "cache", tmp_path / "cache")
    return archive


async def test_the_base_is_made_once_from_what_the_packages_need(local_archive, host, tmp_path):
    base = await ensure_base(host, "x86_64", BuildLog())
    assert (base / KERNEL).read_bytes() == b"kernel"
    packed = (base / ARCHIVE).read_bytes()
    assert packed.index(b"00-rng-core.ko") < packed.index(b"01-virtio_rng.ko")
    assert b"libtomcrypt.so.1" in packed and b"libunwanted" not in packed and b"unrelated" not in packed
    assert not (tmp_path / "hook").exists()

    log = BuildLog()
    assert await ensure_base(host, "x86_64", log) == base and log.steps == []


async def test_sources_without_the_architecture_are_named(local_archive, host):
    with pytest.raises(WorkbenchError, match=r"do not offer a kernel, busybox-static.* for arm64"):
        await ensure_base(host, "aarch64le", BuildLog())
    assert [each.suffix for each in (host.locations.cache / "linux-guest").iterdir()] == [".lock"]
