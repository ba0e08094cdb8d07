import shutil

import pytest

from tests.support.needs import lacking


@pytest.mark.fuse
async def test_a_shim_is_started_given_a_rule_watched_paused_and_stopped(screen, person, tmp_path, workspace):
    device = tmp_path / "sensor"
    device.write_bytes(bytes(64))
    await screen.press("F", "z", "s")
    await screen.click("path")
    await screen.type(str(device))
    await screen.until(lambda: screen.ui.state.shims or screen.ui.messages)
    if screen.ui.messages and "FUSE" in screen.ui.messages[0].text:
        lacking(screen.ui.messages[0].text)
    await screen.shows("No rules", "ACTIVE")
    await screen.press("+", *"nth=2 do erno EIO", "enter")
    await screen.shows("errno", "erno", "line 1", area="dialog")
    assert screen.colour_of("expected an action") != screen.colour_of("delay MS")
    await screen.press("ctrl+w", "ctrl+w", *"errno EIO", "enter")
    await screen.shows("on read nth=2 do errno EIO", "0 hits", "FAULTS ON")
    arguments = [f"if={device}", "of=/dev/null", "bs=8"]
    result = await person(
        "deploy_and_run", target="local", binary=shutil.copy(shutil.which("dd"), workspace), args=arguments
    )
    assert result.get("exit_code") == 1, result
    await screen.shows("1 hit", "line 1: errno")
    await screen.press("p")
    await screen.shows("PAUSED")
    await screen.press("-")
    await screen.shows("No rules")
    await screen.press("S")
    await screen.shows("ended")
