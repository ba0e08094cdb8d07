"""A real guest's whole life, from the keyboard."""

import pytest

from tests.support.fixtures.guests import BOOT_TIMEOUT_S, qemu_pids
from tests.support.waiting import until


@pytest.mark.timeout(900)
async def test_a_guest_is_created_typed_at_saved_stopped_and_destroyed(guests, screen, tmp_path):
    async def after_a_while(text):
        await until(lambda: text in screen.text, BOOT_TIMEOUT_S, lambda: screen.text)

    await guests()
    await screen.press("1", "n", *"vm", "tab", "l", "tab", "tab", *"256M", "tab", "1", "enter")
    await after_a_while("vm is up")
    await screen.shows("serial line of vm", "vm Linux up")
    await screen.press("C", "enter", *"echo $((6 * 7))answer", "enter")
    await screen.shows("42answer", area="output")
    await screen.press("ctrl+right_square_bracket", "1", "o", *"snap", "enter")
    await screen.shows("Save a new snapshot")
    await screen.press("enter", *"clean", "enter")
    await after_a_while("Saved clean")
    await screen.press("o", *"snap", "enter")
    await screen.shows("Restore clean", "Delete clean")
    await screen.press("escape", "o", *"stop", "enter", "y")
    await after_a_while("vm Linux stopped")
    await screen.press("o", *"destroy", "enter", *"vm", "enter")
    await after_a_while("vm is gone")
    assert not qemu_pids(tmp_path)
