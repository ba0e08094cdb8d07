import asyncio
import hashlib
import os
import subprocess
from pathlib import Path

import pytest

from qnx_workbench.builds import native
from qnx_workbench.builds.native import NativePrograms
from qnx_workbench.elf.binaries import describe_binary, describe_dynamic
from qnx_workbench.model.errors import WorkbenchError
from tests.builds.projects import write
from tests.support.needs import need

PARTS = {
    "runner/main.c": """\
#include <stdio.h>
#include "names/name.h"
int main(void) {
#ifdef WITHOUT_DUMPER
    printf("no dumper on ");
#endif
    return puts(name) < 0;
}
""",
    "runner/names/name.h": "extern const char *name;\n",
    "runner/names/name_linux.c": 'const char *name = "linux";\n',
    "runner/names/name_qnx.c": 'const char *name = "qnx";\n',
    "runner/dumper_qnx.c": "int dumper;\n",
}


@pytest.fixture
def sources(tmp_path, monkeypatch):
    """A small program in place of the runner, so that a test can edit it."""
    folder = write(tmp_path / "native", PARTS | {"runner/test.h": f"// {tmp_path}\n"})
    monkeypatch.setattr(native, "shipped", lambda _: folder)
    return folder


async def test_it_is_compiled_once_until_a_source_changes(host, sources, sdp):
    built = await asyncio.gather(*(NativePrograms(host).compile("runner", "qnx", "x86_64") for _ in range(3)))
    assert (len(set(built)), len(sdp.calls())) == (1, 1)
    assert subprocess.check_output([built[0]]) == b"qnx\n"
    assert os.listdir(built[0].parent) == [built[0].name]
    for name in ("runner/names/name.h", "runner/names/name_qnx.c"):
        write(sources, {name: f"{PARTS[name]}// edited\n"})
        rebuilt = await NativePrograms(host).compile("runner", "qnx", "x86_64")
        assert rebuilt not in built
        built.append(rebuilt)


async def test_a_dumper_file_that_fails_is_left_out(capabilities, sources, sdp):
    write(sources, {"runner/dumper_qnx.c": "#include <sys/not_in_this_sdp.h>\n"})
    assert (
        subprocess.check_output([await capabilities.native.compile("runner", "qnx", "x86_64")])
        == b"no dumper on qnx\n"
    )


async def test_other_failures_say_why(capabilities, sources, sdp, monkeypatch):
    write(sources, {"runner/names/name_qnx.c": "oops\n"})
    with pytest.raises(WorkbenchError, match=r"name_qnx\.c:1"):
        await capabilities.native.compile("runner", "qnx", "x86_64")
    monkeypatch.setenv("STANDIN_QCC_UNLICENSED", "1")
    with pytest.raises(WorkbenchError) as raised:
        await capabilities.native.compile("runner", "qnx", "x86_64")
    assert "~/.qnx/license" in raised.value.hint


async def test_it_is_uploaded_once_by_its_content_and_again_if_damaged(
    host, capabilities, sources, ssh_target
):
    target = await capabilities.targets.connect(ssh_target)
    remote = Path(await capabilities.native.ensure(target, "runner"))
    assert remote.name == f"qnx-workbench-runner-{hashlib.sha256(remote.read_bytes()).hexdigest()[:16]}"
    assert (describe_binary(remote).interpreter, describe_dynamic(remote).needed) == (None, ())
    inode = remote.stat().st_ino
    await NativePrograms(host).ensure(target, "runner")
    assert remote.stat().st_ino == inode
    remote.write_bytes(b"")
    await NativePrograms(host).ensure(target, "runner")
    assert (await target.transport.run([str(remote)])).stdout == b"linux\n"


@pytest.mark.parametrize("name", ["runner", "shim"])
async def test_the_qnx_sources_build_for_aarch64_with_the_stand_in_qcc_and_headers(capabilities, sdp, name):
    """This shows that the build's commands fit together. It cannot show that a real SDP accepts the C."""
    need("aarch64-linux-gnu-gcc")
    program = describe_binary(await capabilities.native.compile(name, "qnx", "aarch64le"))
    assert (program.arch, program.qnx) == ("aarch64le", True)
    assert not any("-DWITHOUT_DUMPER" in call for call in sdp.calls())
