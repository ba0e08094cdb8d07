import re

from tests.docs.tool_reference import PAGE, render
from tests.support.needs import PROJECT


def test_the_tool_reference_is_current():
    assert PAGE.read_text() == render(), "run `make reference`"


def test_every_link_leads_to_a_file_and_the_readme_links_every_page():
    pages = sorted((PROJECT / "docs").rglob("*.md"))
    for page in (PROJECT / "README.md", PROJECT / "CONTRIBUTING.md", *pages):
        for link in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text()):
            assert (page.parent / link).exists(), f"{page.name}: {link}"
    readme = (PROJECT / "README.md").read_text()
    assert [page.name for page in pages if str(page.relative_to(PROJECT)) not in readme] == []


def test_every_file_that_a_page_names_exists():
    pages = [PROJECT / "CONTRIBUTING.md", *(PROJECT / "docs").glob("*.md")]
    named = {name for page in pages for name in re.findall(r"`([a-z_]+/[\w/]+\.py)`", page.read_text())}
    assert len(named) > 20
    roots = (PROJECT, PROJECT / "qnx_workbench")
    assert [name for name in sorted(named) if not any((root / name).exists() for root in roots)] == []
