"""Follows the XML that Catch2 and doctest print, which a case's own output and a crash leave malformed."""

import html
import re

from qnx_workbench.suites.frameworks.protocol import Assertion, Case, Reader, Verdict

_ATTRIBUTES = r'((?:\s+[\w-]+="[^"]*")*)\s*'
CASE_TAG = re.compile(rf"<TestCase{_ATTRIBUTES}(/?)>")
_RESULT = re.compile(rf"<(?:OverallResult|OverallResultsAsserts){_ATTRIBUTES}/?>")
_FATAL = re.compile(r'<FatalErrorCondition\b|<Exception crash="true"')
_FINDING = re.compile(
    rf"<(Info|Expression|Exception|Failure|Skip|Message){_ATTRIBUTES}>(.*?)</\1>"
    rf"|<(?:Section|SubCase){_ATTRIBUTES}>|</(?:Section|SubCase)>",
    re.DOTALL,
)
_CAPTURED = re.compile(r"<Std(?:Out|Err)>(.*?)</Std(?:Out|Err)>", re.DOTALL)
_OTHER_MARKUP = re.compile(
    r"<(FatalErrorCondition|Warning)\b.*?</\1>|</?(Overall\w+|Failure|Skip)\b[^>]*>", re.DOTALL
)


def attributes(text: str) -> dict[str, str]:
    return {name: html.unescape(value) for name, value in re.findall(r'([\w-]+)="([^"]*)"', text)}


def inner(tag: str, text: str) -> list[str]:
    return [html.unescape(found).strip() for found in re.findall(rf"<{tag}\b[^>]*>(.*?)</{tag}>", text, re.S)]


class XmlReader(Reader):
    def _read_line(self, line: str) -> Verdict | None:
        if self.current is None:
            tag = CASE_TAG.search(line)
            said = attributes(tag[1]) if tag else {}
            if tag and not tag[2] and said.get("skipped") != "true":
                self._begin(
                    said.get("name", ""), int(said["line"]) if said.get("line", "").isdigit() else None
                )
            elif not line.lstrip().startswith("<"):
                self._keep(line)
        # After a fatal signal the framework closes the case, and then dies.
        elif line.endswith("</TestCase>") and not _FATAL.search(self.text):
            return self._conclude()
        else:
            self._keep(line)
        return None

    def _conclude(self) -> Verdict:
        said = attributes((_RESULT.findall(self.text) or [""])[-1])
        seconds = said.get("durationInSeconds") or said.get("duration") or ""
        duration_ms = round(float(seconds) * 1000) if re.fullmatch(r"[\d.]+(e-?\d+)?", seconds) else None
        # doctest before 2.4.7 gives only its count of failed assertions.
        by_count = said.get("failures") == "0" and "<Exception" not in self.text
        if said.get("success", said.get("test_case_success", "true" * by_count)) != "true":
            return self._end("failed", duration_ms)
        return self._end("passed" if said.get("skips", "0") == "0" else "skipped", duration_ms)

    def _verdict(self, case: Case, outcome: str | None, text: str) -> Verdict:
        text = text.partition("</TestCase>")[0]
        assertions, context, sections = [], list[str](), list[str]()
        for found in _FINDING.finditer(text):
            kind, said, body = found[1], attributes(found[2] or found[4] or ""), found[3]
            if not kind:
                sections = [*sections, said["name"]] if "name" in said else sections[:-1]
            elif kind == "Info":
                context.append(html.unescape(body).strip())
            elif message := _describe(kind, said, body):
                notes = [f"with {note}" for note in (*context, *inner("Info", body))]
                notes += [f"in {' / '.join(sections)}"] if sections else []
                line = int(said["line"]) if said.get("line", "").isdigit() else None
                assertions.append(Assertion("\n".join([message, *notes]), said.get("filename"), line))
                context = []
        if outcome == "failed" and not assertions:
            assertions = [
                Assertion("No assertion failed, but it was expected to fail, or to take less time.")
            ]
        captured = "\n".join(html.unescape(said).strip() for said in _CAPTURED.findall(text))
        own = _OTHER_MARKUP.sub("", _FINDING.sub("", _CAPTURED.sub("", text)))
        lines = (line for line in f"{own}\n{captured}".split("\n") if line.strip())
        return Verdict(case, None, tuple(assertions), "\n".join(lines))


def _describe(kind: str, said: dict[str, str], body: str) -> str | None:
    """Returns what a failed check says, or None for a warning or a check that passed."""
    macro = said.get("type", "")
    if macro.startswith("WARN") or said.get("success") == "true" or said.get("crash") == "true":
        return None
    if kind == "Expression" and "<FatalErrorCondition" in body:
        return None
    if kind == "Expression":
        original, thrown = "".join(inner("Original", body)), inner("Exception", body)
        values = [f"with values: {text}" for text in inner("Expanded", body) if text != original]
        return "\n".join([f"{macro}({original})", *values, *(f"threw: {text}" for text in thrown)])
    text = "".join(inner("Text", body)) if kind == "Message" else html.unescape(body).strip()
    return f"Unexpected exception: {text}" if kind == "Exception" else text or kind
