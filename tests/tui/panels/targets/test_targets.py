"""Boards, files, signals and the console."""

import shutil
import subprocess
from dataclasses import replace

from qnx_workbench.model.events import TargetChanged
from qnx_workbench.model.streams import CONSOLE
from tests.support import scenes


async def fill_board_form(screen, sshd):
    address = f"{sshd.user}@{sshd.host}:{sshd.port}"
    await screen.press("1", "+", *"rpi4", "tab", *address, "tab", *str(sshd.key), "enter")
    await screen.shows("Is this the board's key?", sshd.fingerprint)


async def test_a_board_is_added_only_after_its_fingerprint_is_confirmed(screen, sshd, capabilities):
    await fill_board_form(screen, sshd)
    await screen.press("enter", "n")
    await screen.hides("Is this")
    assert capabilities.targets.names() == ["local"]
    await fill_board_form(screen, sshd)
    await screen.press("y")
    await screen.shows("rpi4 Linux up", "LIVE")
    await screen.press("o", *"remove", "enter", *"rpi4", "enter")
    await screen.shows("rpi4 is gone", "local Linux")
    assert capabilities.targets.names() == ["local"]


async def test_a_keys_passphrase_is_asked_for_and_never_shown(screen, sshd, tmp_path):
    key = shutil.copy(sshd.key, tmp_path / "locked")
    subprocess.run(
        ["ssh-keygen", "-q", "-p", "-a", "1", "-P", "", "-N", "open-sesame", "-f", key], check=True
    )
    address = f"{sshd.user}@{sshd.host}:{sshd.port}"
    await screen.press("1", "+", *"rpi4", "tab", *address, "tab", *str(key), "enter")
    await screen.shows("Is this the board's key?")
    await screen.press("y")
    await screen.shows("Passphrase", area="dialog")
    await screen.press(*"open-sesame")
    await screen.shows("•" * len("open-sesame"))
    await screen.press("enter")
    await screen.shows("rpi4 Linux up")
    await screen.press("6", "z", "enter")
    await screen.shows("target_add", "passphrase")
    assert "sesame" not in screen.text


async def test_a_dead_host_brings_the_form_back_with_the_reason(screen, sshd):
    sshd.close()
    await screen.press("1", "+", *"rpi4", "tab", *f"dev@{sshd.host}:{sshd.port}", "enter")
    await screen.shows("Add a board", "rpi4", "refused", area="dialog")


async def test_files_are_browsed_viewed_and_copied_both_ways(ssh_target, screen, tmp_path, workspace):
    (remote := tmp_path / "remote" / "etc").mkdir(parents=True)
    (remote / "[a].conf").write_text("rate = 200\n")
    (workspace / "cal.bin").write_bytes(b"\x01\x02")
    (workspace / "mine.conf").write_text("old")
    await screen.press("1", "G", "l")
    await screen.shows("tmp", area="output")
    await screen.press("l", "ctrl+u", *str(remote.parent), "enter")
    await screen.shows("1 entry")
    await screen.press("enter")
    await screen.points_at("[a].conf", "output")
    await screen.press("enter")
    await screen.shows("rate = 200")
    await screen.press("escape", "s", "ctrl+u", *"mine.conf", "enter")
    await screen.shows("Replace it?")
    assert (workspace / "mine.conf").read_text() == "old"
    await screen.press("y")
    await screen.shows("Copied 11 B")
    await screen.press("u", *"cal.bin", "enter")
    await screen.points_at("cal.bin", "output")
    assert (workspace / "mine.conf").read_text() == "rate = 200\n"
    assert (remote / "cal.bin").read_bytes() == b"\x01\x02"


async def test_a_signal_is_sent_only_after_confirming(screen, workspace):
    # System programs are never signalled.
    with subprocess.Popen([shutil.copy(shutil.which("sleep"), workspace), "600"]) as sleeper:
        try:
            await screen.press("/", *f"^{sleeper.pid} ", "enter")
            await screen.points_at(f"{sleeper.pid} sleep", "threads")
            await screen.press("K", "enter", "n")
            assert sleeper.poll() is None
            await screen.press("K", *"INT", "enter")
            await screen.shows("Send this signal?", "SIGINT", f"sleep ({sleeper.pid})")
            await screen.press("escape", "K", *"SIGUSR1", "enter", "y")
            await screen.until(lambda: sleeper.poll() is not None)
            assert sleeper.returncode == -10
        finally:
            sleeper.kill()


async def test_console_keys_go_out_in_order_until_the_escape_key(rig, host, monkeypatch):
    sent = []

    async def call(tool, arguments):
        sent.append((tool, arguments["name"], arguments["text"]))
        return {"ok": True}

    monkeypatch.setattr(rig.ui.client, "call", call)
    host.publish(TargetChanged(replace(scenes.RIG, kind="qemu")))
    host.streams.get(CONSOLE, "rig").append(["booted\r\n\x1b[1mlogin", ":\x1b[0m "])
    await rig.press("C")
    await rig.shows("booted", "login: ")
    await rig.press("enter", *"q X", "ctrl+c", "escape", "up", "enter", "ctrl+right_square_bracket")
    await rig.hides("TYPING")
    await rig.until(lambda: "".join(text for *_, text in sent) == "q X\x03\x1b\x1b[A\r")
    assert {each[:2] for each in sent} == {("console_type", "rig")} and not rig.ui.state.policy.paused


async def test_a_jump_host_with_no_key_is_named_and_no_password_is_asked(screen, sshd):
    fields = ("rpi4", sshd.address, str(sshd.key), sshd.address)
    await screen.press("1", "+", *(key for field in fields for key in (*field, "tab")), "enter")
    await screen.shows("Add a board", "Cannot log in to the jump host", area="dialog")


async def test_the_menu_reports_in_words_and_a_wrong_name_removes_nothing(
    open_screen, ssh_target, capabilities, host, monkeypatch
):
    monkeypatch.setitem(host.configuration.actions, ssh_target, {"greet": ["echo", "good day"]})
    capabilities.targets.save(capabilities.targets.record(ssh_target))
    screen = await open_screen()
    await screen.shows(ssh_target)
    await screen.press("1", "G", "o", *"status", "enter")
    await screen.shows(f"Status of {ssh_target}", "free of", area="threads")
    await screen.press("escape", "1", "o", *"greet", "enter")
    await screen.shows("$ echo 'good day'", "exited 0", area="threads")
    await screen.press("escape", "1", "o", *"diagnose", "enter")
    await screen.shows(f"Diagnosis of {ssh_target}", area="threads")
    await screen.press("escape", "1", "o", *"remove", "enter", *"another", "enter")
    await screen.shows("That is not its name")
    assert ssh_target in capabilities.targets.names()
