"""The page of a coverage report."""

from qnx_workbench.model.runs import Coverage
from qnx_workbench.model.text import counted
from qnx_workbench.tui.text.content import BLANK, Lines, labelled, paragraph, styled, wrap


def coverage_page(coverage: Coverage, width: int) -> Lines:
    lines = paragraph(coverage.summary, width, "bold" if coverage.lines else "$warning")
    for file in coverage.files or ():
        share = styled(f"  {file.lines_run:,} of {counted(file.lines, 'line')} ran", "$muted")
        lines += [BLANK, *wrap(styled(file.path, "$accent") + share, width, 2)]
        lines += wrap(styled("  not run: ", "$muted") + styled(file.not_run), width, 11)
    rest = [("more files", coverage.files_omitted), ("LCOV file", coverage.lcov)]
    return [*lines, BLANK, *labelled(rest, width)] if coverage.lcov else lines
