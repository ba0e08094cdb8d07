"""The selftest's check of running tests, which proves that a target's file system can hold their mirror."""

import shutil
from pathlib import Path

from qnx_workbench.host.locations import shipped
from qnx_workbench.workflows.checks.selftest_checks import RUN_TIMEOUT_S, SelftestContext, expect
from qnx_workbench.workflows.suites.request import SuiteRequest

SOURCE = "selftest-tested.c"


async def check_tests(context: SelftestContext) -> str:
    assert context.name
    shutil.copyfile(shipped("native") / "selftest/tested.c", context.workspace / SOURCE)
    program = Path((await context.build(SOURCE)).artifacts[0].path)
    request = SuiteRequest(name=SOURCE, targets=(context.name,), binaries=(program,), timeout_s=RUN_TIMEOUT_S)
    (data := context.workspace / "selftest-data/answer.txt").parent.mkdir()
    data.write_text("42")
    passing = await context.scratch.suites.run(request)
    expect("The failures of a test that reads its data", [case.message for case in passing.failures], [])
    data.write_text("41")
    failing = await context.scratch.suites.run(request)
    expect("The files that were sent again after one had changed", failing.uploaded_files, 1)
    said = [(case.file, (case.message or "").partition("\n")[0]) for case in failing.failures]
    expect("The failure with other data", said, [(SOURCE, "expected 42, got 41")])
    return "a test found its data, and only the file that changed was sent again"
