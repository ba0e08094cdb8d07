"""A compiler's diagnostics, as lines."""

from pathlib import Path

from qnx_workbench.model.builds import BuildResult, Diagnostic, Remark
from qnx_workbench.model.text import counted
from qnx_workbench.tui.text.content import Lines, joined, styled, wrap

_STYLES = {"error": "$error bold", "warning": "$warning bold", "note": "$muted"}


def _place(remark: Diagnostic | Remark, folder: str) -> str:
    file = remark.file and remark.file.removeprefix(f"{folder}/")
    return ":".join(str(part) for part in (file, remark.line, remark.column) if part)


def diagnostic_counts(result: BuildResult) -> str:
    return f"{counted(result.error_count, 'error')}, {counted(result.warning_count, 'warning')}"


def diagnostic_lines(found: Diagnostic, folder: str, width: int) -> Lines:
    """Returns a diagnostic with its notes, fixes and hint. Paths in `folder` are relative to it."""
    place = styled(_place(found, folder) or found.source, "$info")
    head = joined(
        [styled(f"{found.severity} ", _STYLES[found.severity]) + place, styled(found.option or "", "$muted")]
    )
    rest = [styled(found.message)]
    rest += [styled(f"{_place(note, folder)} {note.message}", "$muted") for note in found.notes or ()]
    rest += [
        styled(f"fix at {fix.line}:{fix.column}: {fix.replace_with}", "$success")
        for fix in found.fixits or ()
    ]
    rest += [styled(found.hint, "$success")] if found.hint else []
    return [head, *(line for part in rest for line in wrap(part.pad_left(2), width, 2))]


def own_place(found: Diagnostic, directory: str, workspace: str) -> tuple[Path, int | None] | None:
    """Returns the first place that it names in the workspace, as a template's error does only in a note."""
    remarks: list[Diagnostic | Remark] = [found, *(found.notes or ())]
    places = [(Path(directory, remark.file), remark.line) for remark in remarks if remark.file]
    return next(
        (place for place in places if place[0].is_relative_to(workspace)), places[0] if places else None
    )
