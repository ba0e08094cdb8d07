from dataclasses import replace

from markdown_it import MarkdownIt

from qnx_workbench.crashes.markdown import as_markdown
from tests.crashes.making import build, dump, report_on


async def test_the_report_has_the_line_the_locals_and_every_thread(capabilities, workspace):
    binary = build(workspace)
    report = await report_on(capabilities, dump(binary, "worker"), binary)
    text = as_markdown(report)
    for part in (
        report.summary,
        "job->settings->rate; /* worker */",
        "double scale = 2.5",
        "main at faults.c",
    ):
        assert part in text

    odd = "`\n```\n<script>x</script> [a](b) \x1b[2J"
    threads = tuple(replace(thread, name=odd) for thread in report.threads)
    text = as_markdown(replace(report, summary=odd, target=odd, threads=threads, gdb_warnings=("```", odd)))
    page = MarkdownIt().render(text)
    assert "\x1b" not in text and "<script>" not in page and "<a " not in page
