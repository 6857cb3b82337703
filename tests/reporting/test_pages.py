"""The HTML of a report opens with the finding, folds the details away, and defines the terms that it uses."""

import re
import shutil

import pytest

import lib
from lib.reporting.terms import MEASURES
from tests.reporting.helpers import PAIR, flip, page_text, unfolded_text


def test_the_page_begins_with_the_finding_and_shows_no_code_names(reader_and_copier, full_export):
    page = page_text((full_export / "report.html").read_text())
    assert page.index(lib.Report(reader_and_copier).verdicts[0].finding) < 100
    assert not re.search("picks_zero|_uniform|one_to_one|reads_labels|repeat_after", page)
    assert page.count(" ".join(MEASURES["picks_zero"])) == 1, "a term is followed by its definition"


def test_the_page_defines_only_the_terms_that_it_shows(reader_and_copier, tmp_path, export_only):
    export_only()
    report = lib.Report(reader_and_copier.query("experiment == 'fixed'"))
    page = (report.export(tmp_path, conditions=PAIR) / "report.html").read_text()
    terms = " ".join(re.findall("<dt>(.*?)</dt>", page))
    assert "gap" in terms and not re.search(r"\b(loop|help|harm|exploratory|opposes)\b", terms)


def test_a_notebook_shows_the_finding_and_the_figures_and_folds_the_notes(reader_and_copier):
    report = lib.Report(reader_and_copier.query("model == 'ref:reader'"))
    html, verdict = report._repr_html_(), report.verdicts[0]
    shown = unfolded_text(html)
    assert shown.startswith(f"{verdict.finding} {verdict.figures}") and "simulated" in shown
    assert report.notes[0] not in shown and report.notes[0] in page_text(html)
    assert "mathjax_ignore" in html and not re.search(r"[^-]color:", html), "it takes the colours of its page"


def test_a_notebook_shows_the_next_steps_and_folds_the_controls_and_the_limits():
    report = flip(lambda ticket, memory: "billing")
    html, (findings,) = report._repr_html_(), report.findings
    shown = unfolded_text(html)
    assert "memory unused" in shown and "lift is 0.0 points" in shown
    assert findings.next_steps and all(step in shown for step in findings.next_steps)
    assert report.controls and findings.limits
    for line in [*report.controls, *findings.limits]:
        assert line in page_text(html) and line not in shown


@pytest.mark.browser
def test_the_page_hides_nothing_on_a_phone(full_export):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 390, "height": 800})
        page.goto((full_export / "report.html").as_uri())
        page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        hidden = "e => e.getBoundingClientRect().right > 390 || e.clientWidth && e.scrollWidth > e.clientWidth + 1"
        assert page.evaluate(f"[...document.querySelectorAll('body *')].filter({hidden}).map(e => e.tagName)") == []
