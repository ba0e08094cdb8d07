"""The report's questions to the compiler, against the stand-in SDP."""

import errno
import re

import pytest

from qnx_workbench.builds.host_libraries.provided import read_provided
from qnx_workbench.builds.sites.choose import choose_site
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.workflows.checks.selftest_survey import probe_headers, probe_libc
from tests.support.fixtures.sdp import write_launcher
from tests.support.fixtures.ssh import ARCH
from tests.support.needs import need
from tests.support.qnx_abi import STANDINS


def table(text):
    return dict(line.split(" ", 1) for line in text.splitlines())


def standin_headers():
    return "".join(path.read_text() for path in STANDINS.rglob("*.h"))


@pytest.fixture
def compiler(sdp, host):
    """`compiler(*flags)` gives the site of a qcc that has those flags too."""

    async def site(*flags, arch=ARCH):
        write_launcher(sdp.bin / "qcc", sdp.root / "host/linux/x86_64/usr/bin/qcc", *flags)
        return await choose_site(host, "qnx", arch, None)

    return site


@pytest.mark.parametrize("arch", ["x86_64", "aarch64le"])
async def test_macros_and_types_are_answered_with_numbers(compiler, tmp_path, arch):
    need(f"{arch.removesuffix('le')}-linux-gnu-gcc")
    text = await probe_headers(await compiler(arch=arch), tmp_path / "probes")
    found = table(text)
    assert (found["__QNX__"], found["EINTR"], found["EOK"]) == ("800", str(errno.EINTR), "0")
    assert (found["SIGEV_PULSE_INIT"], found["DCMD_DUMPER_GETPATH"]) == ("defined", str(0x0D03))
    assert found["dump_info_t"] == "size 1024, i.pid at 0, o.dump_pathname at 0"
    assert found["procfs_status"] == "ABSENT" and "pid at ABSENT, flags at 0" in found["procfs_info"]
    # None of our own names is taken for a missing one of QNX's.
    absent = {name for name, value in found.items() if value == "ABSENT" and name[0].isupper()}
    # The conformance program uses some that only the headers for Linux have.
    absent -= read_provided().names.keys() - set(re.findall(r"\w+", standin_headers()))
    assert absent <= {"SIGEMT"} and "STATUS_CANNOT_ATTACH" not in found and "#" not in text


@pytest.mark.parametrize("header", ['#error "a line of the header"', "#include <no/such.h>", "typedef ? x;"])
async def test_a_broken_header_and_a_broken_macro_lose_nothing_else(compiler, tmp_path, header):
    whole = table(await probe_headers(await compiler(), tmp_path / "whole"))
    (tmp_path / "include/sys").mkdir(parents=True)
    (tmp_path / "include/sys/dcmd_dumper.h").write_text(f"{header}\n")
    (tmp_path / "include/sys/procfs.h").write_text(
        "#include_next <sys/procfs.h>\n#define _NTO_VERSION {1, 2}\n"
    )
    found = table(await probe_headers(await compiler(f"-I{tmp_path}/include"), tmp_path / "probes"))
    lost = ("<sys/dcmd_dumper.h>", "dump_info_t", *(name for name in whole if name.startswith("DCMD_DUMPER")))
    assert found == whole | dict.fromkeys(lost, "ABSENT") | {"_NTO_VERSION": "defined"}


async def test_a_function_that_libc_lacks_is_named_among_the_others(compiler, tmp_path):
    (tmp_path / "include/sys").mkdir(parents=True)
    (tmp_path / "include/sys/statvfs.h").write_text("#error no statvfs\n")
    text = await probe_libc(await compiler("-Dnftw=nftw_of_8", f"-I{tmp_path}/include"), tmp_path / "probes")
    assert [line for line in text.splitlines() if line.endswith("ABSENT")] == ["nftw_of_8 ABSENT"]
    assert {"resmgr_attach present", "devctl present", "poll present"} <= set(text.splitlines())
    assert "did not compile: error: #error no statvfs" in text


async def test_a_compiler_that_refuses_gives_its_reason_and_no_table(compiler, tmp_path):
    site = await compiler("--no-licence")
    with pytest.raises(WorkbenchError, match="unknown option"):
        await probe_headers(site, tmp_path / "probes")


async def test_a_boards_own_compiler_answers_too(
    capabilities, host, workspace, tmp_path, sdp_root, qnx_userland, sshd_factory, register_sshd
):
    settings = (f"QNX_HOST={sdp_root}", f"QNX_TARGET={sdp_root}")
    write_launcher(tmp_path / "image/cc", "env", *settings, sdp_root / "host/linux/x86_64/usr/bin/qcc")
    pi = register_sshd(sshd_factory(path=[tmp_path / "image", qnx_userland]), "pi", os="qnx")
    site = await choose_site(host, "qnx", ARCH, await capabilities.targets.connect(pi))
    assert site.target_name == "pi"
    assert table(await probe_headers(site, workspace / "probes"))["_IO_XTYPE_OFFSET"] == "5"
