"""Rules for abort(). A program can print anything, so its words count only beside frames that agree."""

import re

from qnx_workbench.crashes.causes.evidence import (
    MAX_QUOTE_CHARACTERS,
    Cause,
    Evidence,
    current_line,
    last_match,
    short_name,
)

ALLOCATOR = (
    r"^(__libc_|__GI___libc_|_int_|__)?(c?free|malloc|calloc|realloc|(posix_)?memalign|aligned_alloc)$"
    r"|^operator (new|delete)"
)
_CALLED = Cause("abort() was called", kind="abort_called")
ABORT = r"(^|_)abort$"
_ASSERTS = r"^_*(GI_+|libc_)?assert|__glibcxx_assert_fail|__replacement_assert|__libcpp_verbose_abort"
_ASSERTION = re.compile(
    r"Assertion [`'](.*)' failed|:\d+ (.*) -- assertion failed|Assertion failed: (.*) \("
    r"|\): assertion failed: (.*)|: assertion (.*) failed: "
)
_HEAP = re.compile(
    r"^(?:(?:free|malloc|realloc|munmap_chunk|malloc_\w+|tcache_\w+)\(\): |double free|corrupted ).*", re.M
)
_SANITIZER = re.compile(r"ERROR: (\w+Sanitizer): (?:attempting )?([\w-]+)")

# Functions of the C library that abort for one reason only.
_BY_FUNCTION = {
    r"__stack_chk_fail": Cause(
        "stack buffer overflow: the stack protector found this function's frame overwritten",
        needs_sanitizer=True,
    ),
    r"__fdelt_(chk|warn)": Cause(
        "a descriptor is negative or too large for an fd_set, caught by a _FORTIFY_SOURCE check",
        "Check the descriptor before FD_SET, or use poll in place of select.",
    ),
    r"__longjmp_chk": Cause("longjmp to a frame that is no longer on the stack, caught by _FORTIFY_SOURCE"),
    r"__chk_fail": Cause(
        "buffer overflow, or a size larger than its buffer, caught by a _FORTIFY_SOURCE check"
    ),
}


def sanitizer(evidence: Evidence) -> Cause | None:
    libraries = " ".join(frame.library or "" for frame in evidence.library_frames)
    is_inside = evidence.passes_through(r"__(a|l|t|m|ub)san|__sanitizer") or re.search(r"san[.-]", libraries)
    found = last_match(_SANITIZER, evidence.stderr) if is_inside else None
    return Cause(f"{found[1]}, reported by {found[0]}") if found else None


def _checking_function(evidence: Evidence) -> Cause | None:
    return next((cause for name, cause in _BY_FUNCTION.items() if evidence.passes_through(name)), None)


def _allocator(evidence: Evidence) -> Cause | None:
    message = "".join(last_match(_HEAP, evidence.libc_message))
    if not (message or evidence.passes_through(ALLOCATOR)):
        return None
    message = message or "".join(last_match(_HEAP, evidence.stderr))
    kind = "double free" if "double free detected" in message else "heap corruption or a bad free"
    text = f"{kind} ({message})" if message else f"the allocator aborted, which suggests {kind}"
    return Cause(text, needs_sanitizer=True)


def _assertion(evidence: Evidence) -> Cause | None:
    if not evidence.passes_through(_ASSERTS):
        return None
    said = last_match(_ASSERTION, f"{evidence.stderr}\n{evidence.libc_message}")
    outermost = evidence.library_frames[-1]
    if evidence.user_frame and not re.search(_ASSERTS, outermost.function or ""):
        name = short_name(outermost.function or outermost.library or "a library")
        step = "Check that the lock is initialised, is not copied or freed, and is unlocked by its owner."
        return Cause(
            ": ".join([f"failed assertion inside {name}", *said]),
            step if re.search("mutex|pthread_cond", name) else None,
        )
    line = current_line(evidence.user_frame).strip()
    written = [line] if "assert" in line else []
    return Cause(": ".join(["failed assertion", *(said or written)]))


def _any_abort(evidence: Evidence) -> Cause | None:
    if message := evidence.libc_message.strip()[:MAX_QUOTE_CHARACTERS]:
        return Cause(f'the C library aborted with "{message}"')
    callee = evidence.library_frames[-1] if evidence.user_frame and evidence.library_frames else None
    if callee and re.search(ABORT, callee.function or ""):
        return _CALLED
    # The last line printed counts where the stack is no help, as in musl, which has no unwind tables.
    last = "".join(evidence.stderr.strip().splitlines()[-1:])[:MAX_QUOTE_CHARACTERS]
    if _ASSERTION.search(last) or _HEAP.search(last):
        return Cause(f'aborted after printing "{last}"')
    if not evidence.passes_through(ABORT):
        return None
    name = callee and (callee.function or callee.library)
    return Cause(f"abort() was called inside {short_name(name)}") if name else _CALLED


RULES = (sanitizer, _checking_function, _allocator, _assertion, _any_abort)
