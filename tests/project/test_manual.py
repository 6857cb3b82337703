"""The manual's examples print what the pages say, and its links lead somewhere."""

import re

import pytest

from scripts.manual_examples import EXAMPLE, PAGES, with_fresh_outputs
from tests.support import ROOT

PAGES_WITHOUT_EXAMPLES = {"architecture.md", "glossary.md", "notebooks.md", "performance.md"}


@pytest.mark.parametrize("page", [p for p in PAGES if p.name not in PAGES_WITHOUT_EXAMPLES], ids=lambda p: p.name)
def test_each_example_prints_what_its_page_shows(page):
    assert EXAMPLE.search(page.read_text())
    assert with_fresh_outputs(page) == page.read_text(), "Run `make manual-outputs`, and read the diff."


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("data/*.md"), *ROOT.glob("notebooks/*.ipynb")]
    broken = []
    for page in pages:
        for file, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert broken == []
