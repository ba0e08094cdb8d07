"""The frames and words of LLVM's libc++ 14 on Linux, as gdb showed them. QNX uses that library."""

import pytest

from qnx_workbench.crashes.causes.evidence import Evidence
from qnx_workbench.crashes.causes.summary import cause_of
from qnx_workbench.crashes.cores import read_core
from qnx_workbench.elf.core_facts import Signal
from qnx_workbench.model.crashes import Frame

THROWN = "terminating with uncaught exception of type std::runtime_error: no reply"


@pytest.mark.parametrize(
    ("callees", "words", "cause"),
    [
        ("__cxa_pure_virtual", "Pure virtual function called!", "pure virtual call"),
        ("__cxa_deleted_virtual", "Deleted virtual function called!", "call of a deleted virtual function"),
        ("std::terminate() std::__1::thread::~thread()", "terminating", "a std::thread was destroyed"),
        ("std::terminate() __cxa_rethrow", "terminating", "`throw;` ran while no exception"),
        ("std::terminate()", "terminating", "std::terminate was called"),
        ("__cxa_throw", THROWN, "uncaught C++ exception std::runtime_error: no reply"),
        (
            "__cxa_throw",
            THROWN.replace("with", "due to"),
            "uncaught C++ exception std::runtime_error: no reply",
        ),
        (
            "__gxx_personality_v0 _Unwind_RaiseException __cxa_throw",
            THROWN,
            "a noexcept function or a destructor",
        ),
    ],
)
def test_each_reason_for_terminating(crashed, callees, words, cause):
    names = ["raise", "abort", None, *callees.split(), "main"]
    frames = [
        Frame(
            level=level,
            function=name,
            file=None,
            line=None,
            address="0x1",
            library=None,
            user_code=name == "main",
        )
        for level, name in enumerate(names)
    ]
    signal, stderr = Signal(number=6, name="SIGABRT"), f"libc++abi: {words}\n"
    evidence = Evidence(facts=read_core(crashed[1]), signal=signal, frames=frames, pc=0, sp=0, stderr=stderr)
    assert cause_of(evidence).text.startswith(cause)
