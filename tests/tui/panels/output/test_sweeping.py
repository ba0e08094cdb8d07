"""A real sweep from the keyboard, and the rerun of a bug after its fix."""

import pytest

from tests.support.needs import lacking, need

READER = """#include <stdio.h>

int main(int argc, char **argv)
{
    FILE *sensor = fopen(argv[argc - 1], "r");
    /* check */
    fclose(sensor);
    return 0;
}
"""
CHECK = "if (!sensor) { perror(argv[argc - 1]); return 1; }"


@pytest.mark.fuse
async def test_a_crash_is_found_and_its_rerun_after_a_fix_is_handled(screen, workspace, tmp_path):
    need("gcc")
    (source := workspace / "reader.c").write_text(READER)
    (device := tmp_path / "sensor").write_text("21.5\n")
    await screen.press("Y", "s")
    await screen.shows("reader.c", area="dialog")
    await screen.press("enter")
    await screen.shows("Sweep on local", area="dialog")
    await screen.press(*str(device), "tab", *str(device), "enter")
    await screen.until(lambda: screen.ui.sweep and screen.ui.sweep.ended_at)
    if (problem := screen.ui.sweep.problem) and "FUSE" in problem.message:
        lacking(problem.message)
    await screen.shows("FAILED", "main at reader.c:7", area="output")
    await screen.points_at("CRASHED", "output")
    await screen.press("o")
    await screen.shows("╔", "SIGSEGV", screen.ui.run.after_fault, area="crashes")

    source.write_text(READER.replace("/* check */", CHECK))
    await screen.press("Y", "enter")
    await screen.points_at("CRASHED, now handled", "output")
    await screen.press("o")
    await screen.shows("exited 1", "sensor: ", area="output")
