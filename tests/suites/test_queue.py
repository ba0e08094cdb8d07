"""Handing out a suite's work."""

import asyncio
import random
from collections import Counter

import pytest

from qnx_workbench.model.builds import DeclaredTest
from qnx_workbench.suites.frameworks.googletest import GoogleTest
from qnx_workbench.suites.frameworks.protocol import Case
from qnx_workbench.suites.plan import make_groups, with_cases
from qnx_workbench.suites.queue import Queue


def some_tests(chance):
    for number in range(12):
        yield DeclaredTest(
            name=f"t{number}",
            argv=(chance.choice(["plain", "cases"]),),
            cwd="/",
            is_serial=chance.random() < 0.2,
            locks=("bus",) * (chance.random() < 0.3),
            after=(f"t{chance.randrange(number + 1, 13)}",) * (chance.random() < 0.3),
        )


@pytest.mark.parametrize("seed", range(20))
async def test_each_case_runs_once_a_round_and_no_rule_is_broken(seed):
    chance = random.Random(seed)
    groups = [
        made
        for group in make_groups(some_tests(chance), {"cases": GoogleTest()})
        for made in with_cases(
            group, [Case(f"A.c{number}") for number in range(9)] if group.framework else None
        )
    ]
    entries = {entry for group in groups for entry in group.entries}
    queue, running, ran, order = Queue(groups, entries, 2, 4), [], Counter(), []

    async def work(target, lasts):
        while task := await queue.take(target, names_must_differ=False):
            while task.entries and (lasts := lasts - 1):
                test = task.entries[0].test
                assert not any(
                    other.is_serial or test.is_serial or (other.locks and test.locks) for other in running
                )
                assert all((task, name) in order or name == "t12" for name in test.after)
                running.append(test)
                for _ in range(chance.randrange(1, 4)):
                    await asyncio.sleep(0)
                running.remove(test)
                ran[task.entries.popleft()] += 1
                order.append((task, test.name))
            queue.release(task)
            if not lasts:
                return

    await asyncio.gather(work("a", -1), work("a", -1), work("b", -1), work("c", 5))
    assert ran == dict.fromkeys(entries, 2)
    assert queue.is_done
