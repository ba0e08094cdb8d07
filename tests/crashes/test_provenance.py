"""No backtrace from the wrong binary, library or source."""

import itertools
import os
import shutil
import subprocess
import time
from dataclasses import replace

import pytest

from qnx_workbench.crashes.cores import read_core
from qnx_workbench.crashes.kept_cores import KeptCore
from qnx_workbench.crashes.query import CrashQuery
from qnx_workbench.model.errors import WorkbenchError
from tests.crashes.making import build, compile_program, dump, line_of, report_on
from tests.support.needs import need
from tests.support.qnx_cores import rewrite_as_qnx

LIBRARY = "int poke(int *where) {\n    return *where + VERSION;\n}\n"
USER = "int poke(int *);\nint main(void) { return poke(0); }\n"


async def refusal(report):
    with pytest.raises(WorkbenchError) as raised:
        await report
    assert raised.value.hint and raised.value.partial is None
    return raised.value.code


async def test_forty_mismatched_pairs_are_all_refused(capabilities, workspace):
    """Five builds of one program, at one path, which differ in a single constant; each in both layouts."""
    builds = []
    (workspace / "pump.c").write_text("int main(void) { *(volatile int *)0 = VERSION; }\n")
    for version in range(5):
        binary = compile_program(workspace / "pump.c", f"-DVERSION={version}")
        linux, qnx = dump(binary, core=workspace / f"{version}.linux"), workspace / f"{version}.qnx"
        rewrite_as_qnx(linux, qnx)
        (workspace / str(version)).mkdir()
        builds.append((binary.replace(workspace / str(version) / "pump"), (linux, qnx)))
    pairs = [
        (core, binary) for (binary, _), (_, cores) in itertools.permutations(builds, 2) for core in cores
    ]
    assert [await refusal(report_on(capabilities, *pair)) for pair in pairs] == ["core_mismatch"] * 40
    for core in builds[3][1]:
        report = await report_on(capabilities, core)
        assert report.provenance.verified and report.binary == str(builds[3][0])


@pytest.mark.parametrize("claim", [{"pid": 1}, {"executable": "/tmp/apps/0123/faults"}])
async def test_the_core_of_another_process_is_refused(capabilities, crashed, claim):
    binary, core = crashed
    true = {"pid": read_core(core).pid, "executable": str(binary)}
    kept = KeptCore(
        folder=str(core.parent), core=str(core), at=0, source="run_record", binary=str(binary), **true
    )
    provenance = (await capabilities.analyser.report(kept, CrashQuery())).provenance
    assert provenance.pid_match and provenance.executable_match and provenance.build_id_match
    assert (
        await refusal(capabilities.analyser.report(replace(kept, **claim), CrashQuery())) == "core_mismatch"
    )


async def test_no_build_id_is_refused_except_for_a_program_that_was_on_the_target(
    capabilities, workspace, crashed
):
    binary = build(workspace, "faults.c", "-Wl,--build-id=none")
    core = dump(binary, "divide")
    assert await refusal(report_on(capabilities, core, binary)) == "core_mismatch"
    kept = KeptCore(folder=str(workspace), core=str(core), at=0, source="remote_run", binary=str(binary))
    report = await capabilities.analyser.report(kept, CrashQuery())
    assert not report.provenance.verified and report.summary.startswith(
        "Unverified: faults died of SIGFPE in divide"
    )
    other = replace(kept, binary=str(crashed[0]))
    assert await refusal(capabilities.analyser.report(other, CrashQuery())) == "core_mismatch"


async def test_what_is_no_program_is_refused(capabilities, workspace, crashed):
    (workspace / "notes").write_text("hello")
    assert await refusal(report_on(capabilities, crashed[1], workspace / "notes")) == "core_mismatch"
    assert await refusal(report_on(capabilities, crashed[1], workspace / "absent")) == "file_not_found"


async def test_a_rebuilt_library_is_never_used(capabilities, workspace):
    (workspace / "poke.c").write_text(LIBRARY)
    (workspace / "user.c").write_text(USER)
    flags = ("-shared", "-fPIC", "-Wl,-soname,libpoke.so.1")
    library = compile_program(
        workspace / "poke.c", *flags, "-DVERSION=1", output=workspace / "libpoke.so.1.0"
    )
    (workspace / "libpoke.so.1").symlink_to(library.name)
    binary = compile_program(workspace / "user.c", library, "-Wl,-rpath,$ORIGIN/../project")
    core = dump(binary)
    right = await report_on(capabilities, core, binary)
    assert [(frame.function, frame.user_code) for frame in right.frames] == [("poke", True), ("main", True)]
    assert right.user_frame.source[1].text == "    return *where + VERSION;"

    compile_program(workspace / "poke.c", *flags, "-DVERSION=2", output=library)
    stale = await report_on(capabilities, core, binary)
    assert [(frame.function, frame.line, frame.library) for frame in stale.frames] == [
        (None, None, "libpoke.so.1")
    ]
    assert any("Stacks stop at" in warning and library.name in warning for warning in stale.gdb_warnings)
    deployed = (str(workspace / "libpoke.so.1"),)
    assert await refusal(report_on(capabilities, core, binary, libraries=deployed)) == "core_mismatch"


async def test_a_stripped_program_finds_its_debug_file_in_a_configured_folder(
    capabilities, workspace, tmp_path
):
    binary = build(workspace)
    (tmp_path / "symbols").mkdir()
    subprocess.run([need("objcopy"), "--only-keep-debug", binary, tmp_path / "symbols/any.debug"], check=True)
    subprocess.run([need("strip"), binary], check=True)
    core = dump(binary, "worker")
    bare = await report_on(capabilities, core)
    assert bare.user_frame.function is None and "build with -g" in bare.gdb_warnings[0]
    capabilities.host.configuration = replace(
        capabilities.host.configuration, symbol_dirs=(str(tmp_path / "symbols"),)
    )
    report = await report_on(capabilities, core)
    assert (report.user_frame.function, report.user_frame.line) == ("read_rate", line_of("worker"))
    (warning,) = report.gdb_warnings
    assert report.signature != bare.signature and "were matched by date" in warning


async def test_with_no_binary_a_linux_core_still_tells_what_it_can(capabilities, workspace):
    binary = build(workspace)
    core = dump(binary, "worker")
    binary.unlink()
    report = await report_on(capabilities, core)
    assert (report.signal_name, report.program, report.provenance.verified) == ("SIGSEGV", "faults", False)
    assert [frame.function for frame in report.frames] == [None]
    assert len(report.threads) == 2 and report.objects[0].symbols == "none"


def edit(source):
    source.write_text("/* edited */\n" * 200)
    os.utime(source, (time.time() + 1, time.time() + 1))


async def test_source_lines_are_those_that_were_built(capabilities, workspace):
    binary = build(workspace)
    capabilities.sources.keep(binary)
    edit(workspace / "faults.c")
    capabilities.sources.keep(binary)
    source = (await report_on(capabilities, dump(binary, "divide"), binary)).user_frame.source
    assert [line.line - line_of("divide") for line in source] == [-3, -2, -1, 0, 1, 2, 3]
    assert [line.text for line in source if line.current] == ["    return total / count; /* divide */"]


async def test_a_source_edited_before_it_was_kept_is_not_shown(capabilities, workspace):
    binary = build(workspace)
    edit(workspace / "faults.c")
    report = await report_on(capabilities, dump(binary, "divide"), binary)
    assert report.user_frame.source is None
    assert "changed since the build" in report.gdb_warnings[0]


@pytest.mark.parametrize("named", ["../outside.c", "secrets.txt", ".hidden/key.c", "link.c"])
async def test_lines_come_only_from_c_files_in_the_workspace(capabilities, workspace, named):
    (workspace / ".hidden").mkdir()
    (workspace / "link.c").symlink_to("../outside.c")
    (workspace / named).write_text("secret\n" * 5)
    (workspace / "sly.c").write_text(f'#line 2 "{named}"\nint main(void) {{ *(volatile int *)0 = 1; }}\n')
    binary = compile_program(workspace / "sly.c")
    report = await report_on(capabilities, dump(binary), binary)
    assert report.user_frame.line == 2 and "secret\\n" not in repr(report)
    assert report.user_frame.source is None


async def test_odd_paths_and_encodings(capabilities, workspace):
    folder = workspace / os.fsdecode(b'a "b" $(c)\n\x1b[31m\xff')
    folder.mkdir()
    (folder / "é.c").write_bytes(
        b"\xef\xbb\xbf/* \xe9\x0c */\r\nint main(void) {\r\n*(volatile int *)0 = 1;\r\n}\r\n"
    )
    binary = compile_program(folder / "é.c", "-gdwarf-4")
    core = dump(shutil.copy(binary, workspace / "plain"), core=folder / "the core")
    frame = (await report_on(capabilities, core, binary)).user_frame
    assert (frame.file, frame.line) == ("é.c", 3)
    assert [line.text for line in frame.source if line.current] == ["*(volatile int *)0 = 1;"]
