"""Turns declared tests into groups of cases, and chooses among them.

A build system may declare each case of a program as a test of its own. Those are joined into one group, since
a process for each would cost a slow link several round trips.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path

from qnx_workbench.model.builds import EACH_CASE, DeclaredTest
from qnx_workbench.suites.frameworks.protocol import Arguments, Case, Framework

_GOOGLETEST_SKIP = r"\[  SKIPPED \]"


@dataclass(eq=False)
class Group:
    """One command, with the tests that it stands for. Without `arguments`, it is judged as a whole."""

    tests: list[DeclaredTest]
    framework: Framework | None = None
    arguments: Arguments | None = None
    named: dict[str, DeclaredTest] = field(default_factory=dict)
    """For joined tests: each by the case that it names."""
    listed: Sequence[Case] = ()
    entries: list["Entry"] = field(default_factory=list)
    is_isolated: bool = False
    """Whether each case gets a process of its own."""
    checked_alone: int = 0
    tagged: dict[str, set[str]] = field(default_factory=dict)
    """For each of the call's filters that is a tag: the names of the cases that have it."""

    @property
    def test(self) -> DeclaredTest:
        return self.tests[0]

    @property
    def is_joined(self) -> bool:
        """Whether the project's own runner gives each case a process, so that none can disturb another."""
        return bool(self.named) or EACH_CASE in self.test.name

    @property
    def name(self) -> str:
        return Path(self.test.argv[0]).name if self.is_joined else self.test.name


@dataclass(frozen=True, eq=False)
class Entry:
    """What gets one verdict: a case, or a test as a whole."""

    name: str
    group: Group
    test: DeclaredTest
    case: Case | None = None

    @property
    def program(self) -> str | None:
        return self.group.name if self.case else None

    @property
    def full_name(self) -> str:
        return f"{self.program}/{self.name}" if self.program else self.name

    @property
    def is_disabled(self) -> bool:
        framework, arguments = self.group.framework, self.group.arguments
        is_open = framework and arguments and framework.runs_disabled(arguments)
        return bool(self.test.disabled or (self.case and self.case.is_disabled and not is_open))


def make_groups(tests: Iterable[DeclaredTest], frameworks: Mapping[str, Framework | None]) -> list[Group]:
    """Returns the groups in the order of their first tests. `frameworks` are by program."""
    groups: dict[object, Group] = {}
    for number, test in enumerate(tests):
        framework = frameworks.get(test.argv[0]) if test.argv else None
        arguments = framework.understand(test.argv[1:]) if framework and _is_judged_by_cases(test) else None
        if arguments and arguments.only is not None:
            common = Arguments(arguments.common)
            shared = replace(
                test, name="", argv=test.argv[:1], labels=(), disabled=False, file=None, line=None
            )
            group = groups.setdefault((repr(shared), common), Group([], framework, common))
            if arguments.only not in group.named:
                group.tests.append(test)
                group.named[arguments.only] = test
                continue
        groups[number] = Group([test], framework, arguments)
    return list(groups.values())


def _is_judged_by_cases(test: DeclaredTest) -> bool:
    has_rules = test.pass_patterns or test.fail_patterns or set(test.skip_patterns) - {_GOOGLETEST_SKIP}
    is_fixture = test.sets_up or test.cleans_up
    return not (has_rules or test.expects_failure or test.is_tap or test.pass_status or is_fixture)


def with_cases(group: Group, listed: Sequence[Case] | None) -> list[Group]:
    """Gives a group its entries. A test whose cases are not in the listing is judged as a whole."""
    by_name: dict[str, list[Case]] = {}
    for case in listed or ():
        by_name.setdefault(case.name.strip(), []).append(case)
    owners = {case: group.test for case in listed or () if not group.named}
    apart = [] if group.named or listed else [group.test]
    for name, test in group.named.items():
        owners |= dict.fromkeys(by_name.get(name.strip(), ()), test)
        apart += [] if name.strip() in by_name else [test]
    seen = Counter[str]()
    for case in (case for case in listed or () if case in owners):
        test = owners[case]
        is_named = group.named and len(by_name[case.name.strip()]) == 1
        name = (
            test.name
            if is_named
            else test.name.replace(EACH_CASE, case.name)
            if group.is_joined
            else case.name
        )
        seen[name] += 1
        group.entries.append(Entry(name + f" ({seen[name]})" * (seen[name] > 1), group, test, case))
    group.listed = listed or ()
    groups = [group] if group.entries else []
    for test in apart:
        groups.append(whole := Group([test], group.framework))
        whole.entries.append(Entry(whole.name, whole, test))
    return groups


def choose(entries: Sequence[Entry], patterns: Sequence[str]) -> set[Entry]:
    """Returns what the patterns match. One that matches nothing as it stands is read as GoogleTest would."""
    chosen, named = set[Entry](), dict[str, set[Entry]]()
    for entry in entries:
        for name in _names_of(entry):
            named.setdefault(name, set()).add(entry)
    for pattern in patterns:
        if not (found := _matching(named, pattern)):
            wanted, _, unwanted = (
                pattern.partition("-") if re.search(r"^-|[*:]-|-.*\*", pattern) else (pattern, "", "")
            )
            found = _matching_any(named, wanted or "*") - _matching_any(named, unwanted)
        chosen |= found
    return chosen


def choose_named(entries: Sequence[Entry], names: Collection[str]) -> set[Entry]:
    return {entry for entry in entries if entry.full_name in names or entry.group.name in names}


def _matching_any(named: Mapping[str, set[Entry]], patterns: str) -> set[Entry]:
    parts = filter(None, re.split(r"(?<!:):(?!:)", patterns))
    return {entry for part in parts for entry in _matching(named, part)}


def _matching(named: Mapping[str, set[Entry]], pattern: str) -> set[Entry]:
    """Returns the entries that have the name, or else that match it as a glob, or else that contain it."""
    glob = pattern.replace("[", "[[]")
    return (
        named.get(pattern)
        or {entry for name in named if fnmatchcase(name, glob) for entry in named[name]}
        or {entry for name in named if pattern in name for entry in named[name] if pattern in entry.full_name}
    )


def _names_of(entry: Entry) -> tuple[str, ...]:
    name = entry.case.name if entry.case else entry.name
    own = (name, *(tag for tag, names in entry.group.tagged.items() if name in names))
    return entry.name, entry.full_name, entry.group.name, *own, *entry.test.labels


def with_needs(entries: Sequence[Entry], wanted: Iterable[Entry]) -> set[Entry]:
    """Adds the tests that the chosen ones come after, and those that set up and clean up their fixtures."""
    chosen = set(wanted)
    while True:
        tests = [entry.test for entry in chosen]
        fixtures = {name for test in tests for name in test.fixtures}
        earlier = {name for test in tests if not test.cleans_up for name in test.after}
        needed = {
            entry
            for entry in entries
            if entry.test.name in earlier
            or fixtures.intersection((*entry.test.sets_up, *entry.test.cleans_up))
        }
        if needed <= chosen:
            return chosen
        chosen |= needed
