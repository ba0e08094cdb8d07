import pytest

from tests.support.needs import need

TARGETS = [
    "local",
    pytest.param("ssh", marks=pytest.mark.sshd),
    pytest.param("guest", marks=pytest.mark.qemu),
    pytest.param("qnx", marks=pytest.mark.sshd),
]


@pytest.fixture
def board(sshd_factory, register_sshd):
    """A Linux target whose login is not root."""
    need("gdbserver")
    return register_sshd(sshd_factory(user="non-root"))


def target_named(request, kind):
    fixtures = {"ssh": "board", "guest": "guest_user_target", "qnx": "qnx_debug_target"}
    return request.getfixturevalue(fixtures[kind]) if kind in fixtures else kind


@pytest.fixture(params=TARGETS)
def any_target(request):
    return target_named(request, request.param)


@pytest.fixture(params=TARGETS[:2])
def linux_target(request):
    """One on which gdb attaches by itself, and one that it reaches through gdbserver."""
    return target_named(request, request.param)
