"""JUnit XML, which CI systems read."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from xml.etree import ElementTree

from qnx_workbench.model.text import sanitise

_COUNTED = {"failures": "failure", "skipped": "skipped", "errors": "error"}


@dataclass(frozen=True, kw_only=True)
class JUnitCase:
    name: str
    element: str | None = None
    """`failure`, `error` or `skipped`, with `kind`, `message` and `text`. None for a pass."""
    kind: str | None = None
    message: str = ""
    text: str = ""
    output: str | None = None
    duration_ms: int | None = None
    file: str | None = None
    line: int | None = None


def junit_document(suites: Mapping[str, Sequence[JUnitCase]]) -> bytes:
    root = ElementTree.Element("testsuites", _counts([case for cases in suites.values() for case in cases]))
    for name, cases in suites.items():
        suite = _add(root, "testsuite", name=name, **_counts(cases))
        for case in cases:
            time = None if case.duration_ms is None else f"{case.duration_ms / 1000:.3f}"
            test = _add(
                suite, "testcase", classname=name, name=case.name, time=time, file=case.file, line=case.line
            )
            if case.element:
                _add(test, case.element, type=case.kind, message=case.message).text = _text(case.text)
            if case.output:
                _add(test, "system-out").text = _text(case.output)
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)
    return document + b"\n"


def _counts(cases: Sequence[JUnitCase]) -> dict[str, str]:
    elements = Counter(case.element for case in cases)
    return {"tests": str(len(cases))} | {name: str(elements[element]) for name, element in _COUNTED.items()}


def _add(parent: ElementTree.Element, tag: str, **attributes: object) -> ElementTree.Element:
    given = {name: _text(str(value)) for name, value in attributes.items() if value is not None}
    return ElementTree.SubElement(parent, tag, given)


def _text(text: str) -> str:
    """Replaces the characters that XML cannot hold, even escaped."""
    return sanitise(text, limit=None, multiline=True).replace("\ufffe", "?").replace("\uffff", "?")
