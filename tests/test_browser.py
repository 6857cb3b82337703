"""The widgets, in real JupyterLab in headless Chromium."""

import os
import re
import shutil
import sys

import pandas as pd
import pytest
from helpers import serving
from playwright.sync_api import expect, sync_playwright

import lib

pytestmark = pytest.mark.browser
TOKEN = "only-for-this-test"
PATIENCE = 180_000  # milliseconds
QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture
def open_notebook(repository, tmp_path):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert chromium, "These tests need chromium on the path."
    expect.set_options(timeout=PATIENCE)
    environment = os.environ | {
        "REWARDFLIP_MODEL": "ref:random",
        "REWARDFLIP_RESULTS": str(tmp_path),
        "REWARDFLIP_STUDY_URL": (tmp_path / "unreachable").as_uri(),
        "JUPYTER_CONFIG_DIR": str(tmp_path / "config"),
        "JUPYTER_RUNTIME_DIR": str(tmp_path / "runtime"),
    }

    def command(port):
        where = [
            "--ip=127.0.0.1",
            f"--port={port}",
            f"--IdentityProvider.token={TOKEN}",
            "--no-browser",
            "--allow-root",
        ]
        offline = ["--LabApp.news_url=", "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
        return [sys.executable, "-m", "jupyterlab", *where, *offline, "--LabApp.extension_manager=readonly"]

    with serving(command, "/api", tmp_path / "lab.log", cwd=repository, env=environment) as url, sync_playwright() as p:
        # Tall, since JupyterLab only draws the cells in view.
        page = p.chromium.launch(executable_path=chromium, args=QUIET).new_page(
            viewport={"width": 1300, "height": 7000}
        )
        page.set_default_timeout(PATIENCE)

        def opened(name):
            page.goto(f"{url}/lab/tree/notebooks/{name}.ipynb?token={TOKEN}")
            expect(page.locator(".jp-Notebook-ExecutionIndicator[data-status=idle]")).to_be_visible()
            run_all(page)
            return page

        yield opened
        page.screenshot(path=tmp_path / "last.png")


def run_all(page):
    prompt = page.locator(".jp-CodeCell .jp-InputPrompt").last
    # A saved notebook already has numbers there, so clear them first.
    for menu, item in (("Edit", "Clear Outputs of All Cells"), ("Run", "Run All Cells")):
        page.get_by_role("menuitem", name=menu, exact=True).click()
        page.locator(".lm-Menu-itemLabel").get_by_text(item, exact=True).click()
    expect(prompt).to_have_text(re.compile(r"\[\d+\]"))
    expect(page.locator(".jp-Notebook-ExecutionIndicator[data-status=idle]")).to_be_visible()


def control(page, label):
    return page.locator(".widget-inline-hbox", has=page.get_by_text(label, exact=True))


def picture(page):
    return page.locator("img.widget-image:visible").first


def changes_the_figure(page, action):
    before = picture(page).screenshot()
    source = picture(page).get_attribute("src")
    action()
    expect(picture(page)).not_to_have_attribute("src", source)
    assert picture(page).screenshot() != before


def slide(page, label, key):
    control(page, label).locator(".noUi-handle").press(key)


def test_the_sweep_redraws_runs_what_is_missing_and_keeps_its_settings(open_notebook, tmp_path):
    page = open_notebook("02_fixed_memory_sweep")
    expect(page.get_by_text("with 8 past attempts in a fixed memory")).to_be_visible()
    changes_the_figure(page, lambda: slide(page, "Memory size", "ArrowRight"))
    expect(page.get_by_text("Nothing is saved for these settings: press")).to_be_visible()
    changes_the_figure(page, lambda: control(page, "Conditions").locator("select").select_option(["true", "flipped"]))
    page.get_by_role("button", name="Run what is missing").click()
    expect(page.get_by_text("ref:random: your saved results.")).to_be_visible()
    table = lib.load(tmp_path / "study")
    assert set(table.condition[table.k.isin([9])]) == {"true", "flipped"}
    run_all(page)
    expect(control(page, "Memory size").locator(".widget-readout")).to_have_text("9")


def test_the_studio_redraws_and_exports_what_was_chosen(open_notebook, tmp_path):
    page = open_notebook("05_figures")
    changes_the_figure(page, lambda: slide(page, "Memory size", "ArrowRight"))
    changes_the_figure(page, lambda: control(page, "Conditions").locator("select").select_option(["true", "none"]))
    page.get_by_role("button", name="Export everything").click()
    expect(page.locator(".widget-output").get_by_text("report.html are in")).to_be_visible()
    drawn = pd.read_csv(tmp_path / "figures" / "accuracy.csv", dtype={"condition": str}, keep_default_na=False)
    assert set(drawn.k) == {16} and set(drawn.condition) == {"true", "none", ""}


def test_a_table_can_be_uploaded_and_tested(open_notebook, tmp_path):
    page = open_notebook("07_flip_test_your_agent")
    rows = [(f"note {n} about {animal}s", animal) for n in range(80) for animal in ("cat", "<b>dog</b>")]
    pd.DataFrame(rows, columns=["Note", "Pet"]).to_excel(tmp_path / "pets.xlsx", index=False)
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Upload your table").click()
    chooser.value.set_files(tmp_path / "pets.xlsx")
    expect(page.get_by_text("pets.xlsx: 160 rows, 2 categories")).to_be_visible()
    expect(control(page, "Categories").get_by_text("<b>dog</b>")).to_be_attached()
    control(page, "Model").locator("select").select_option("ref:reader")
    page.get_by_role("button", name="Run the flip test").click()
    expect(page.locator("p", has_text="On the task “Pet from Note")).to_contain_text("reads_labels")
