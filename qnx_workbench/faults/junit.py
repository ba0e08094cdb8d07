"""Writes a sweep as JUnit XML, for CI."""

from xml.etree import ElementTree

from qnx_workbench.model.faults import SweepResult
from qnx_workbench.model.text import sanitise


def _text(text: str) -> str:
    """Replaces the characters that XML cannot hold, even escaped."""
    return sanitise(text, limit=None, multiline=True).replace("\ufffe", "?").replace("\uffff", "?")


def as_junit(result: SweepResult, name: str) -> bytes:
    name = _text(name)
    skipped = [(scenario, "The program did not make this request.") for scenario in result.not_reached]
    if result.untried:
        skipped.append((f"{result.untried} more scenarios", "The budget ran out."))
    counts = {"failures": len(result.failures), "skipped": len(skipped), "errors": 0}
    counts["tests"] = len(result.failures) + len(result.survived) + len(skipped)
    suites = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(
        suites, "testsuite", {key: str(count) for key, count in counts.items()}, name=name
    )

    def add_test(scenario: str) -> ElementTree.Element:
        return ElementTree.SubElement(suite, "testcase", classname=name, name=_text(scenario))

    for trial in result.failures:
        test = add_test(trial.scenario)
        test.set("time", f"{trial.duration_ms / 1000:.3f}")
        failure = ElementTree.SubElement(test, "failure", type=trial.verdict, message=_text(trial.summary))
        failure.text = _text("\n".join(trial.stack or ()))
    for scenario in result.survived:
        add_test(scenario)
    for scenario, reason in skipped:
        ElementTree.SubElement(add_test(scenario), "skipped", message=reason)
    ElementTree.indent(suites)
    document: bytes = ElementTree.tostring(suites, encoding="utf-8", xml_declaration=True)
    return document + b"\n"
