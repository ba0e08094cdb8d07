import shutil

import pytest

from qnx_workbench.crashes.build_warnings import relevant_warning
from qnx_workbench.model.builds import Diagnostic
from qnx_workbench.model.crashes import CrashReport
from qnx_workbench.model.wire import from_wire
from tests.crashes.making import PROGRAMS, says

HEADERS = "#include <stdio.h>\n#include <stdlib.h>\n"


async def warning_for(agent, source, level=0):
    flags = ["-g", f"-O{level}", "-Wall"]
    built = await agent("build", path=source, target="local", cflags=flags)
    run = await agent("deploy_and_run", target="local", binary=built["artifacts"][0]["path"])
    diagnostics = [from_wire(Diagnostic, diagnostic) for diagnostic in built["diagnostics"]]
    assert diagnostics
    return relevant_warning(from_wire(CrashReport, run["crash"]), diagnostics), run["crash"]["summary"]


async def test_a_missing_return_is_named_and_no_overflow_is(agent, workspace):
    shutil.copy(PROGRAMS / "no-return.cpp", workspace)
    warning, summary = await warning_for(agent, "no-return.cpp", 2)
    assert says(
        warning, "no-return.cpp:7, in scale_all, where it crashed: no return statement...[-Wreturn-type]"
    )
    assert "overflow" not in summary


@pytest.mark.parametrize(
    ("code", "pattern"),
    [
        (
            'int main(void) {\n  printf("%s!", 42);\n}',
            "a.c:4, in main, on the line where it crashed...[-Wformat]",
        ),
        (
            "char *name(void) { char text[4] = {0}; return text; }\n\n\n\n"
            "int main(void) {\n  char *own = name();\n  return *own;\n}",
            "a.c:3, in name, which is called just before the crash...[-Wreturn-local-addr]",
        ),
        (
            "int first(int *all) {\n  return *all;\n}\nint main(void) {\n  return first(7);\n}",
            "a.c:7, on the line of main that led to the crash...[-Wint-conversion]",
        ),
        # Neither a harmless warning on the line, nor a serious one in a function that never ran.
        (
            "int other(void) { int n; return n; }\nint main(void) {\n  int unused = *(int *)0; abort();\n}",
            None,
        ),
        ('int main(void) {\n  printf("%d", 1L);\n  return *(volatile int *)0;\n}', None),
    ],
)
async def test_only_a_warning_that_bears_on_the_crash_is_quoted(agent, workspace, code, pattern):
    (workspace / "a.c").write_text(f"{HEADERS}{code}\n")
    warning, _ = await warning_for(agent, "a.c")
    assert says(warning, pattern) if pattern else warning is None, warning
