"""What the shim does with each slot of QNX's handler tables, against the stand-ins. Never on QNX itself."""

import signal

import pytest

from qnx_workbench.faults.report import report_trace
from tests.support.fixtures.shim import PATIENCE_S, PROGRAMS
from tests.support.qnx_abi import RELEASES, slots

DEVICE = "/dev/telling"
# For each slot, the driver's line for the message that it must get.
FORWARDED = {
    **{each: each for each in ("open", "unlink", "rename", "mknod", "readlink", "link", "mount")},
    **{each: each for each in ("read", "write", "stat", "notify", "devctl", "lseek", "pathconf", "fdinfo")},
    **{f"{each}64": each for each in ("read", "write", "notify")},
    "sync": "sync",
    "space": "space 5",
}
REFUSED = ("chmod", "chown", "utime", "utime64", "openfd", "lock", "shutdown", "mmap", "msg", "power", "acl")
# test_shim_qnx.py follows each of these from a client's signal, close or end.
PASSED_ON = ("unblock", "close_dup", "close_ocb")
LEFT_TO_THE_LIBRARY = {
    "dup": "A copied descriptor shares its open, and so the shim's one open of the driver.",
    "lock_ocb": "It is no message. It locks the shim's own attributes around a handler.",
    "unlock_ocb": "It is no message. It undoes lock_ocb.",
    "pause": "It serves a server that pauses a message, which the shim never does.",
    "unpause": "It resumes a paused message.",
    "check_msg": "It is no message. It checks one before its handler gets it, as in the driver.",
    "combo": "It is a short cut. While it is empty, the same message goes to open and then to its own slot.",
    "reserved": "No message leads to it.",
}


class Scene:
    def __init__(self, shim, for_qnx, trace):
        self.shim, self.trace = shim, trace
        self.sender = for_qnx("sender", PROGRAMS / "sender.c")
        self._driver_program = for_qnx("telling-driver", PROGRAMS / "telling_driver.c")

    def start_driver(self, *arguments):
        self.driver = self.shim.spawn(self._driver_program, DEVICE, *arguments)
        assert self.driver.stdout.readline() == b"ready\n"

    def stop_driver(self):
        """Returns all that it printed."""
        self.driver.kill()
        return self.driver.communicate(timeout=PATIENCE_S)[0].decode().splitlines()

    def send(self, *what, options=()):
        """What the client gets through the shim, and the notes of the result."""
        run = self.shim.around(DEVICE, self.sender, DEVICE, *what, options=["-T", self.trace, *options])
        assert run.returncode == 0, run.stderr
        return run.stdout.decode().strip(), report_trace(self.trace).notes or ()

    def send_directly(self, *what):
        return self.shim.spawn(self.sender, DEVICE, *what).communicate(timeout=PATIENCE_S)[0].decode().strip()

    def through(self, *what, driver=()):
        """Also gives the driver's lines."""
        self.start_driver(*driver)
        return *self.send(*what), self.stop_driver()


@pytest.fixture
def scene(qnx_shim, for_qnx, tmp_path):
    return Scene(qnx_shim, for_qnx, tmp_path / "trace")


def test_every_slot_of_the_real_tables_is_accounted_for():
    real = {slot for release in RELEASES for table in ("connect", "io") for slot in slots(release, table)}
    assert sorted([*FORWARDED, *REFUSED, *PASSED_ON, *LEFT_TO_THE_LIBRARY]) == sorted(real)


@pytest.mark.parametrize("what", [*FORWARDED, "pathconf path", "stat path"])
def test_a_forwarded_message_gets_the_drivers_answer(scene, what):
    slot, *how = what.split()
    # The shim's own start and open send the driver a stat and a seek.
    line, before = FORWARDED[slot], scene.through("open")[2] if slot in ("stat", "lseek") else []
    answer, notes, told = scene.through(slot, *how)
    assert told.count(line) > before.count(line) and not notes
    # The shim polls in the client's place, and the library words the answer.
    if not slot.startswith("notify") and slot != "devctl":
        scene.start_driver()
        assert answer == scene.send_directly(slot.removesuffix("64"), *how)
    else:
        assert answer == "0"


@pytest.mark.parametrize(
    "what", [*REFUSED, "chmod path", "chown path", "utime path", "private", "last-private"]
)
def test_a_refused_message_is_an_error_and_a_note(scene, what):
    slot, *how = what.split()
    answer, notes, told = scene.through(slot, *how)
    assert answer == ("Operation not supported" if how else "Function not implemented")
    assert len(notes) == 1 and f"{slot.removesuffix('64').removeprefix('last-')} message" in notes[0]
    assert set(told) <= {"stat", "open", "lseek"}


@pytest.mark.parametrize("flag", ["O_SYNC", "O_DSYNC", "O_RSYNC"])
def test_the_driver_decides_on_synchronous_io(scene, flag):
    answer, _, told = scene.through("open", flag)
    assert (answer, f"open {flag}" in told) == ("0", True)
    answer, _, told = scene.through("open", flag, driver=["without it"])
    assert (answer, f"open {flag}" in told) == ("Invalid argument", True)


def test_a_flush_that_hangs_stalls_no_other_client_and_can_be_interrupted(scene):
    scene.start_driver()
    scene.shim.serve(DEVICE)
    flusher = scene.shim.spawn(scene.sender, DEVICE, "fdatasync")
    assert b"sync data\n" in iter(scene.driver.stdout.readline, b"")
    assert scene.send_directly("sync") == "No space left on device"
    flusher.send_signal(signal.SIGKILL)
    assert b"unblock\n" in iter(scene.driver.stdout.readline, b"")


@pytest.mark.parametrize(
    ("what", "expected", "is_noted"),
    [
        ("sync", "No space left on device", False),
        ("space", "0", False),
        ("fdinfo", "0", False),
        ("readlink", "Invalid argument", False),
        ("pathconf", "Function not implemented", True),
        ("pathconf path", "Operation not supported", True),
        *((each, "Operation not supported", True) for each in ("unlink", "rename", "mknod", "link", "mount")),
    ],
)
def test_a_replay_sends_nothing_to_a_driver_that_is_there(scene, what, expected, is_noted):
    scene.through(*what.split())
    recording = scene.trace.rename(scene.trace.with_name("recording"))
    scene.start_driver()
    answer, notes = scene.send(*what.split(), options=["-R", recording])
    assert (answer, bool(notes), scene.stop_driver()) == (expected, is_noted, [])
