"""The shim for an ordinary user, in a real guest: a host may keep /dev/fuse for root."""

import pytest

from qnx_workbench.workflows.checks.selftest_checks import SelftestContext
from qnx_workbench.workflows.checks.selftest_faults import check_faults

# No cat here copies a device straight to the SSH channel: BusyBox's uses sendfile, which can make an
# empty pipe look readable, and Dropbear then closes it.
SCRIPT = r"""shim=$1; device=/tmp/device-$$
through() { rule=$1; shift; $shim -e "$rule" $device -- "$@" 2>&1; echo; }
read3() { through "on read nth=2 do $1" dd if=$device bs=4 count=3 status=none; }
id -u
printf 0123456789abcdef > $device
read3 'short 3'; read3 eof; read3 'replace "XXXX"'; read3 'delay 10'; read3 corrupt
through 'on read do errno EIO' cat $device | grep -o 'Input/output error' | head -n 1
through 'on write do replace "new"' sh -c "echo old > $device; dd if=$device status=none"
$shim -e 'on read nth=2 do errno EIO' /dev/zero -- dd if=/dev/zero bs=1 count=5 2>/dev/null | wc -c
$shim -T $device.trace /dev/urandom -- dd if=/dev/urandom bs=1M count=1 2>/dev/null | md5sum
$shim -R $device.trace /dev/absent -- dd if=/dev/absent bs=1M count=1 2>/dev/null | md5sum
rm $device $device.trace
"""
SENDS_THEN_HANGS = """#include <fcntl.h>
#include <sys/sendfile.h>
#include <unistd.h>
int main(int count, char **words) {
    /* Wakes the runner, so that it looks at stdout in the middle of a sendfile. */
    if (fork() == 0)
        while (write(STDERR_FILENO, ".", 1) == 1)
            usleep(20000);
    if (sendfile(STDOUT_FILENO, open(words[1], O_RDONLY), NULL, 4096) == 0)
        pause();
}
"""


@pytest.mark.timeout(600)
async def test_each_action_and_a_replay(capabilities, guest_user_target):
    target = await capabilities.targets.connect(guest_user_target)
    run = await target.transport.run(["sh", "-c", SCRIPT, "sh", await target.native("shim")], timeout_s=300)
    *exact, corrupt, error, written, zeros, recorded, replayed = run.stdout.splitlines()
    assert exact == [b"1000", b"0123456789a", b"0123", b"0123XXXX89ab", b"0123456789ab"], run.complaint
    assert (int.from_bytes(corrupt) ^ int.from_bytes(b"0123456789ab")).bit_count() == 1
    assert (error, written, zeros) == (b"Input/output error", b"new", b"1")
    assert recorded == replayed and not recorded.startswith(b"d41d8cd9"), "the digest of nothing"


@pytest.mark.timeout(600)
async def test_the_selftests_check_over_ssh_as_an_ordinary_user(capabilities, guest_user_target):
    assert "replay was identical" in await check_faults(
        SelftestContext(capabilities, guest_user_target, "linux", "x86_64")
    )


@pytest.mark.timeout(600)
async def test_a_shim_of_roots_lends_a_client_no_rights(capabilities, guest_target):
    script = """device=/tmp/secret-$$; echo secret > $device
    user=$(awk -F: '$3 == 1000 {print $1}' /etc/passwd)
    for mode in 644 600; do chmod $mode $device; $1 $device -- su $user -c "cat $device" 2>&1; done | cat
    rm $device"""
    target = await capabilities.targets.connect(guest_target)
    run = await target.transport.run(["sh", "-c", script, "sh", await target.native("shim")], timeout_s=300)
    readable, private = run.text.splitlines()
    assert readable == "secret" and "Permission denied" in private


@pytest.mark.timeout(600)
async def test_a_program_that_sendfiles_a_slow_device_keeps_its_deadline(
    agent, capabilities, workspace, guest_user_target
):
    (workspace / "sends.c").write_text(SENDS_THEN_HANGS)
    (workspace / "slow.faults").write_text("on read do delay 500\n")
    device = "/tmp/empty-device"
    target = await capabilities.targets.connect(guest_user_target)
    await target.transport.run(["touch", device], timeout_s=300)
    faults = {"path": device, "scenario": "slow.faults"}
    run = await agent(
        "deploy_and_run",
        target=guest_user_target,
        source="sends.c",
        args=[device],
        faults=faults,
        timeout_s=5,
    )
    assert run["outcome"] == "timeout"
