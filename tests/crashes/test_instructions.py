import pytest

from qnx_workbench.crashes.instructions import decode, registers_used

VALUES = {"sp": 0x8000, "rax": 0x100, "rdi": 0x200, "rsi": 0x300, "rbp": 0x400, "x0": 0x100, "x1": 2**32 - 2}


def decoded(text):
    arch = "x86_64" if "%" in text or text in ("leave", "ret") or text.startswith("call") else "aarch64le"
    registers = {name: VALUES.get(name, 0) for name in registers_used(text, arch)}
    return decode(text, arch, registers, lambda address, count: b"\xff" * count)


@pytest.mark.parametrize(
    ("text", "accesses"),
    [
        ("mov 0x8(%rax),%edx", "r108"),
        ("movl $0x1,-0x10(%rdi,%rax,4)", "w5f0"),
        ("mov 0x0(,%rax,8),%rdx", "r800"),
        ("mov %eax,0x18", "w18"),
        ("cmpb $0x0,(%rax)", "r100"),
        ("lock cmpxchg %edx,(%rdi)", "w200"),
        ("rep movsb %ds:(%rsi),%es:(%rdi)", "r300 w200"),
        ("vmovdqu8 %zmm16,(%rax){%k1}", "w100"),
        ("mov 0x2edc(%rip),%eax # 0x4010 <pair<int, int>::first>", "r4010"),
        ("call *0x10(%rax)", "r110 w7ff8"),
        ("call 0x1139 <work>", "w7ff8"),
        ("leave", "r400"),
        ("lea 0x8(%rax),%rdx", ""),
        ("nopw 0x0(%rax,%rax,1)", ""),
        ("mov %fs:0x28,%rax", ""),
        ("ldr x2, [x0, #8]", "r108"),
        ("stp x29, x30, [sp, #-32]!", "w7fe0"),
        ("strb w2, [x0], #1", "w100"),
        ("ldr w2, [x0, w1, sxtw #2]", "rf8"),
        ("ldr w2, [x0, w1, uxtw]", "r1000000fe"),
        ("ldaddal w2, w2, [x0]", "w100"),
        ("prfm pldl1keep, [x0]", ""),
    ],
)
def test_the_addresses_that_an_instruction_uses(text, accesses):
    assert (
        " ".join(f"{'rw'[access.is_write]}{access.address:x}" for access in decoded(text).accesses)
        == accesses
    )


@pytest.mark.parametrize(
    ("text", "alignment"),
    [
        ("movaps %xmm0,(%rdi)", 16),
        ("paddd (%rax),%xmm0", 16),
        ("vmovdqa (%rax),%ymm1", 32),
        ("movups %xmm0,(%rdi)", 1),
        ("movhps (%rax),%xmm0", 1),
        ("addsd (%rax),%xmm0", 1),
        ("vaddps (%rax),%ymm0,%ymm1", 1),
    ],
)
def test_only_some_instructions_need_alignment(text, alignment):
    assert decoded(text).alignment == alignment


def test_a_divisor_in_memory_has_the_size_of_its_instruction():
    assert (decoded("idivl -0x4(%rbp)").divisor, decoded("div %rsi").divisor) == (-1, 0x300)
