import asyncio
import json
import signal
from xml.etree import ElementTree

from tests.builds.projects import write
from tests.support.mcp_clients import run_cli, start_cli
from tests.support.small_suite import CHECKS, write_small_suite
from tests.support.waiting import is_alive, until


async def test_each_way_to_end_has_its_status_and_each_failure_its_place(project, serve, tmp_path):
    write_small_suite(project)
    await serve()
    report = tmp_path / "outside.xml"
    status, out, err = await run_cli(project, "test", "--junit", report, "--", "-\x1b]0;x")
    assert (status, err) == (1, ""), out
    assert "checks.c:11: error: limit failed" in out and "the limit is 2, with -␛]0;x" in out
    assert "checks.c:15: error: null crashed" in out and ">   15 |         return *argv[argc];" in out
    assert out.splitlines()[-1].startswith("FAILED: 1 failed, 1 crashed, 1 passed, 1 skipped in ")
    assert len(ElementTree.parse(report).findall(".//testcase")) == 4

    write(project, {"limit.txt": "3\n"})
    status, out, _ = await run_cli(project, "test", "--failed", "-e", "MENDED=1", "--json")
    assert (status, json.loads(out)["counts"]["passed"]) == (0, 2)

    status, out, _ = await run_cli(project, "test", "-k", "absent")
    assert status == 3 and out.splitlines()[-1].startswith("INCOMPLETE: 1 skipped")
    status, _, err = await run_cli(project, "test", "-k", "nonesuch")
    assert status == 5 and "[no_tests]" in err
    status, _, err = await run_cli(project, "test", "-e", "MENDED")
    assert status == 4 and "NAME=VALUE" in err


async def test_a_built_program_is_tested_and_ctrl_c_ends_it(project, tmp_path):
    write_small_suite(project)
    await (await asyncio.create_subprocess_exec("gcc", "checks.c", "-o", "built", cwd=project)).wait()
    pid_file = tmp_path / "pid"
    process = await start_cli(project, "test", "built", "-e", f"PID_FILE={pid_file}", "--", "adds")
    pid = int(await until(lambda: pid_file.exists() and pid_file.read_text()))
    assert is_alive(pid)
    process.send_signal(signal.SIGINT)
    assert await process.communicate() == (b"", b"")
    assert process.returncode == 130 and not is_alive(pid)


async def test_watch_follows_data_and_sources_through_a_failed_build_and_ignores_its_report(project):
    write_small_suite(project)
    write(project, {"report.xml": ""})
    process = await start_cli(project, "test", "--watch", "-k", "limit", "--junit", "report.xml")
    said = []

    async def cycle():
        said.append((await asyncio.wait_for(process.stderr.readuntil(b"Waiting for a save\n"), 120)).decode())

    try:
        await cycle()
        for saved in ({"limit.txt": "3\n"}, {"checks.c": CHECKS + "oops"}, {"checks.c": CHECKS}):
            write(project, saved)
            await cycle()
    finally:
        process.send_signal(signal.SIGINT)
        out, err = await process.communicate()
    assert (process.returncode, err) == (130, b"")
    assert [text.splitlines()[0] for text in said[1:]] == ["limit.txt changed", *["checks.c changed"] * 2]
    assert "checks.c:24:" in said[2] and "[build_failed]" in said[2]
    endings = [line.split(":")[0] for line in out.decode().splitlines() if line.endswith(" s")]
    assert endings == ["FAILED", "ok", "ok"]
