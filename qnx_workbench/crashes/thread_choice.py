"""Chooses the threads to show when there are too many, so that a pool of idle ones hides no other."""

from collections import Counter
from collections.abc import Collection, Hashable

from qnx_workbench.elf.core_facts import CoreFacts, CoreThread
from qnx_workbench.elf.core_memory import EXECUTABLE, PAGE, CoreMemory

MAX_THREADS = 64
_STACK_BYTES_SCANNED = 4096


def choose_threads(memory: CoreMemory, facts: CoreFacts, first: Collection[int]) -> list[CoreThread]:
    """Returns the tids `first`, then one thread of each kind of stack, then a second of each, and so on.

    It blocks. Unwinding every stack would take too long. Threads in the same calls have the same program
    counter and depth, and the same return addresses among the top words of their stacks.
    """
    seen: Counter[Hashable] = Counter()
    is_code: dict[int, bool] = {}
    ranks = {}
    for thread in facts.threads:
        words = set(memory.words(thread.sp, _STACK_BYTES_SCANNED))
        is_code |= {word: _is_code(memory, facts, word) for word in words - is_code.keys()}
        place = (thread.pc, thread.sp % PAGE)
        calls = (place, frozenset(word for word in words if is_code[word]))
        # Stale words can make equal stacks look different, so a new place counts before new calls.
        ranks[thread] = (thread.tid not in first, seen[place] > 0, seen[calls], seen[place])
        seen.update([place, calls])
    chosen = set(sorted(facts.threads, key=ranks.__getitem__)[:MAX_THREADS])
    return [thread for thread in facts.threads if thread in chosen]


def _is_code(memory: CoreMemory, facts: CoreFacts, address: int) -> bool:
    mapping = memory.mapping_at(address)
    return bool(mapping.flags & EXECUTABLE if mapping else facts.object_at(address))
