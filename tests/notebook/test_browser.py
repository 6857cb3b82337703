"""These tests use the notebooks in headless Chromium, in a real JupyterLab that is started as `make lab` starts it."""

import json
import os
import re
import shutil
import sys
import time
import zipfile
from types import SimpleNamespace

import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

import lib
from benchmarks.loopback import Error, Loopback, Reply
from lib.reporting.names import run_labels
from lib.reporting.selection import Selection
from tests.support.helpers import serving

pytestmark = pytest.mark.browser
TOKEN = "only-for-this-test"
PATIENCE = 120_000  # milliseconds
QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
# Watch the status bar. The toolbar's dot shows idle before there is a kernel, when JupyterLab drops a "Run All".
IDLE = "#jp-main-statusbar >> text=| Idle"
PAIR = ["true", "flipped"]
ONLY_THE_PAIR = {"conditions": PAIR, "own": ["older_flipped", "latest_four"]}
# These pieces of code identify the cells of notebooks 2 and 3 that follow no widget.
PLAIN = ["def flip", "study.asking", "by_hand", "study.run()", "gaps", "(results)$"]


@pytest.fixture(scope="module")
def lab(repository, tmp_path_factory):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert chromium, "These tests need chromium on the path."
    expect.set_options(timeout=PATIENCE)
    home = tmp_path_factory.mktemp("lab")
    environment = {name: value for name, value in os.environ.items() if not name.startswith("REWARDFLIP_")} | {
        "REWARDFLIP_MODEL": "ref:reader",
        "REWARDFLIP_SEEDS": "4",
        "REWARDFLIP_STUDY_URL": (home / "unreachable").as_uri(),
        "REWARDFLIP_BANKING77_URL": (home / "unreachable").as_uri(),
        "JUPYTER_CONFIG_DIR": str(home / "config"),
        "JUPYTER_RUNTIME_DIR": str(home / "runtime"),
    }
    as_make_lab = re.search(r"jupyter lab (.*)", (repository / "Makefile").read_text())[1].split()

    def command(port):
        where = ["--ip=127.0.0.1", f"--port={port}", f"--IdentityProvider.token={TOKEN}", "--no-browser"]
        offline = ["--LabApp.news_url=", "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
        offline.append("--LabApp.extension_manager=readonly")
        return [sys.executable, "-m", "jupyterlab", *as_make_lab, *where, *offline, "--allow-root"]

    with serving(command, "/api", home / "lab.log", cwd=repository, env=environment) as url, sync_playwright() as p:
        browser = p.chromium.launch(executable_path=chromium, args=QUIET)
        # Tall, since JupyterLab only draws the cells in view.
        context = browser.new_context(viewport={"width": 1200, "height": 9000})
        context.set_default_timeout(PATIENCE)
        yield SimpleNamespace(url=url, context=context, root=repository)


@pytest.fixture
def results(lab):
    shutil.rmtree(lab.root / "results", ignore_errors=True)
    return lab.root / "results"


@pytest.fixture
def open_notebook(lab, results, tmp_path):
    page = lab.context.new_page()

    def opened(number, without=(), **kept):
        """Open a copy of a notebook that has no outputs, with `kept` as its saved choices.

        Cells that contain any text in `without` are left out. There, $ stands for the end of a cell.
        """
        (path,) = (lab.root / "notebooks").glob(f"{number:02}_*.ipynb")
        notebook = json.loads(path.read_text())
        notebook["cells"] = [
            cell | ({"outputs": [], "execution_count": None} if cell["cell_type"] == "code" else {})
            for cell in notebook["cells"]
            if cell["cell_type"] != "code" or not any(words in "".join(cell["source"]) + "$" for words in without)
        ]
        path.with_name(f"{tmp_path.name}.ipynb").write_text(json.dumps(notebook))
        for name, value in kept.items():
            (results / "choices").mkdir(parents=True, exist_ok=True)
            (results / "choices" / f"{name}.json").write_text(json.dumps(value))
        page.goto(f"{lab.url}/lab/workspaces/{tmp_path.name}/tree/notebooks/{tmp_path.name}.ipynb?token={TOKEN}")
        expect(page.locator(IDLE)).to_be_visible()
        return page

    yield opened
    page.screenshot(path=tmp_path / "last.png")
    end_kernels(page)
    page.close()


def end_kernels(page):
    sessions, allowed = page.url.partition("/lab")[0] + "/api/sessions", {"Authorization": f"token {TOKEN}"}
    for session in page.request.get(sessions, headers=allowed).json():
        page.request.delete(f"{sessions}/{session['id']}", headers=allowed)


@pytest.fixture
def server():
    with Loopback() as running:
        yield running
        running.shutdown()


def menu(page, name, item):
    page.get_by_role("menuitem", name=name, exact=True).click()
    page.locator(".lm-Menu-itemLabel").get_by_text(item, exact=True).click()


def finished(page):
    expect(page.locator(".jp-CodeCell .jp-InputPrompt").last).to_have_text(re.compile(r"\[\d+\]"))
    expect(page.locator(IDLE)).to_be_visible()
    assert not page.locator(".jp-OutputArea", has_text="Traceback").count()


def run_all(page):
    menu(page, "Edit", "Clear Outputs of All Cells")
    menu(page, "Run", "Run All Cells")
    finished(page)
    return page


def wait_for_calls(page, server, calls):
    deadline = time.monotonic() + PATIENCE / 1000
    while len(server.seen) < calls:
        assert time.monotonic() < deadline, "Run All never reached the server."
        page.wait_for_timeout(100)


def widget(page, key):
    return page.locator(f".rewardflip-field-{key}:visible").first


def pick(page, key, *options):
    """Choose the options that show these words, or else that have them in brackets as their name in Python."""
    select = widget(page, key).locator("select")
    shown = [label.replace("\xa0", " ") for label in select.locator("option").all_text_contents()]
    select.select_option(index=[n for n, label in enumerate(shown) if label in options or name_in(label) in options])


def name_in(label):
    return label.rpartition(" (")[2].removesuffix(")")


def type_in(page, key, words):
    box = widget(page, key).locator("input, .widget-readout").first
    box.fill(str(words))
    box.press("Enter")


def press(page, words):
    page.get_by_role("button", name=words, exact=True).first.click()


def output(page, words):
    return page.locator(".jp-OutputArea-output").get_by_text(words).locator("visible=true")


def sees(page, words):
    expect(output(page, words).first).to_be_visible()


def pictures(page):
    return page.locator(".jp-OutputArea img:visible")


def upload(page, path, button="Upload your table"):
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name=button).click()
    chooser.value.set_files(path)


def downloaded(page, words):
    with page.expect_download() as download:
        press(page, words)
    return zipfile.ZipFile(download.value.path())


def test_a_sweep_says_what_is_missing_and_never_shows_one_run_as_another(open_notebook, results):
    kept = {"fixed": {"model": "ref:copier", "seeds": 1}, "fixed more": ONLY_THE_PAIR}
    page = run_all(open_notebook(2, [*PLAIN, "def reader_and_copier", "ours"], **kept))
    sees(page, "holds 12 calls")
    type_in(page, "seeds", 8)
    expect(output(page, re.compile(r"quick design, 12 calls\. This run is missing \d+ calls"))).to_have_count(2)
    press(page, "Run what is missing")
    sees(page, "quick design, 96 calls.")
    sees(page, "holds 96 calls")
    type_in(page, "seeds", 3)
    sees(page, "a subset of what is saved")
    pick(page, "format", "words")
    expect(output(page, "Nothing is saved for these choices")).to_have_count(3)
    expect(pictures(page)).to_have_count(0)
    assert any(name.startswith("calls/") for name in downloaded(page, "Download the results").namelist())
    press(page, "Reset the model and run settings")
    expect(widget(page, "model").locator("select")).to_have_value(re.compile("ref:reader"))


def test_refusals_an_interrupt_and_a_restart_lose_neither_calls_nor_choices(open_notebook, server, results):
    page = run_all(open_notebook(3, [*PLAIN, "def reader_and_copier", "our_runs"], **{"loop more": ONLY_THE_PAIR}))
    server.script = lambda n, prompt: Reply("I would rather not.", "refusal")
    type_in(page, "other", "server:mine")
    expect(widget(page, "model").locator("select")).to_have_value("server:mine")
    type_in(page, "base_url", f"{server.url}/v1")
    sees(page, re.compile(r"Nothing is saved for these choices\. The estimate is: \d+"))
    press(page, "Run what is missing")
    sees(page, "“Go on if the pilot fails”")

    refused = len(server.seen)
    server.script = lambda n, prompt: Error(429, headers={"retry-after": "60"}) if n > refused + 30 else None
    press(page, "Ask again")
    sees(page, re.compile("waiting|retrying", re.IGNORECASE))
    expect(page.locator(".widget-hprogress:visible").last).to_be_visible()
    expect(page.get_by_role("button", name="Working…")).to_be_disabled()
    menu(page, "Kernel", "Interrupt Kernel")
    sees(page, "Interrupted")

    server.script = lambda n, prompt: None
    menu(page, "Kernel", "Restart Kernel and Clear Outputs of All Cells…")
    page.get_by_role("button", name="Confirm Kernel Restart").click()
    expect(page.locator(".jp-OutputArea-output")).to_have_count(0)
    expect(page.locator(IDLE)).to_be_visible()
    run_all(page)
    sees(page, "Nothing is left to run")
    sees(page, "server:mine, quick design, 96 calls.")
    assert set(lib.load(results / "study").query("model == 'server:mine'").status) == {"ok"}


def test_after_an_interrupted_run_all_the_button_ends_in_results_that_a_saved_notebook_keeps(open_notebook, server):
    server.script = lambda n, prompt: time.sleep(20 if n == 1 else 1) or Error(400, f"Refusal number {n}.")
    kept = {"model": "server:mine", "base_url": f"{server.url}/v1"}
    page = open_notebook(6, ["curves", "gaps(", "show(figures.", ".export(", "our_runs"], both=kept)
    menu(page, "Run", "Run All Cells")
    wait_for_calls(page, server, 1)
    menu(page, "Kernel", "Interrupt Kernel")
    sees(page, "Interrupted")
    finished(page)
    sees(page, "There is no GPU here")
    page.get_by_role("button", name="Run what is missing").last.dblclick()
    sees(page, "Refusal number")
    first = output(page, "Refusal number").first.inner_text()
    page.wait_for_timeout(3000)
    expect(page.locator(IDLE)).to_be_visible()
    assert output(page, "Refusal number").first.inner_text() == first

    server.script = lambda n, prompt: None
    press(page, "Run what is missing")
    sees(page, "Nothing is left to run")
    expect(output(page, "From your saved results: server:mine")).to_have_count(3)
    expect(page.locator(IDLE)).to_be_visible()
    pick(page, "concurrency", "2")
    expect(page.locator(".rewardflip-still").first).to_contain_text("Calls at once: 2")
    expect(output(page, "When the notebook runs, these are widgets")).to_have_count(0)
    expect(output(page, "Working…")).to_have_count(0)
    menu(page, "File", "Save Notebook")
    expect(page.locator(".lm-TabBar-tab.jp-mod-dirty")).to_have_count(0)
    end_kernels(page)
    page.reload()
    expect(output(page, "From your saved results: server:mine")).to_have_count(3)
    expect(pictures(page)).to_have_count(1)
    sees(page, "Calls at once: 2")
    errors = page.get_by_text("model not found")
    expect(errors.first).to_be_attached()
    expect(errors.locator("visible=true")).to_have_count(0)


def test_an_interrupt_in_a_plain_cell_says_to_run_all_again_which_goes_on(open_notebook, server):
    server.script = lambda n, prompt: time.sleep(10) if n == 3 else None
    kept = {"model": "server:mine", "base_url": f"{server.url}/v1", "concurrency": 1}
    page = open_notebook(2, ["def reader_and_copier", "ours", "sweep.", "more_choices"], fixed=kept)
    menu(page, "Run", "Run All Cells")
    wait_for_calls(page, server, 3)
    menu(page, "Kernel", "Interrupt Kernel")
    sees(page, "To go on, run all again.")
    expect(page.locator(IDLE)).to_be_visible()
    run_all(page)
    sees(page, "The gap, in points")


def test_after_a_reload_results_follow_their_widgets_or_are_marked(open_notebook):
    page = run_all(open_notebook(2, ["def reader_and_copier", "ours"], **{"fixed more": ONLY_THE_PAIR}))
    sees(page, "From your saved results: ref:reader")
    expect(output(page, "Out of date")).to_have_count(0)
    menu(page, "File", "Save Notebook")
    expect(page.locator(".lm-TabBar-tab.jp-mod-dirty")).to_have_count(0)
    page.reload()
    expect(widget(page, "model")).to_be_visible()
    before = pictures(page).first.get_attribute("src")
    pick(page, "model", "ref:copier")
    expect(pictures(page)).to_have_count(0)
    press(page, "Run what is missing")
    expect(output(page, "From your saved results: ref:copier")).to_have_count(2)
    expect(output(page, "From your saved results: ref:reader")).to_have_count(0)
    expect(pictures(page).first).not_to_have_attribute("src", before)

    gap = page.locator(".jp-CodeCell", has_text="The gap, in points")
    expect(gap.get_by_text("Out of date").locator("visible=true")).to_have_count(1)
    pick(page, "model", "ref:reader")
    expect(output(page, "Out of date")).to_have_count(0)
    expect(output(page, "ref:copier, quick design: ")).to_have_count(0)

    menu(page, "Kernel", "Restart Kernel…")
    page.get_by_role("button", name="Confirm Kernel Restart").click()
    expect(page.locator(".rewardflip-live.jupyter-widgets-disconnected").first).to_be_visible()


@pytest.mark.parametrize("number", [2, 3])
def test_after_refusals_are_fixed_run_all_finishes_the_run(open_notebook, server, results, number):
    server.script = lambda n, prompt: Reply("I would rather not.", "refusal")
    kept = {"model": "server:mine", "base_url": f"{server.url}/v1"}
    page = open_notebook(number, ["def reader_and_copier", "our_runs", "ours"], fixed=kept, loop=kept)
    menu(page, "Run", "Run All Cells")
    sees(page, "To go on, run all again.")
    stopped = page.locator(".jp-CodeCell", has_text="To go on, run all again.")
    expect(stopped.get_by_role("checkbox", name="Go on if the pilot fails")).to_be_visible()
    expect(output(page, re.compile(r"--[a-z]"))).to_have_count(0)
    server.script = lambda n, prompt: None
    expect(page.locator(IDLE)).to_be_visible()
    run_all(page)
    sees(page, "Nothing is left to run")
    expect(output(page, "Out of date")).to_have_count(0)
    assert set(lib.load(results / "study").status) == {"ok"}


def test_an_uploaded_zip_marks_our_runs_as_out_of_date_and_run_all_shows_it(open_notebook, results, tmp_path):
    table = lib.run("ref:copier", "quick", tmp_path / "elsewhere")
    zipped = shutil.make_archive(tmp_path / "results", "zip", tmp_path / "elsewhere")
    page = run_all(open_notebook(4, ["figures.", "behaviour", "lib.run", "def intervals"]))
    sees(page, "(our example)")
    upload(page, zipped, "Add results from a zip")
    sees(page, f"holds {len(table)} calls")
    expect(output(page, "Out of date")).to_have_count(3)  # the report, the reply browser and its call
    run_all(page)
    sees(page, re.compile("copier"))
    expect(output(page, re.compile("our example|Out of date"))).to_have_count(0)
    pd.testing.assert_frame_equal(lib.load(results / "study"), table)


def test_replies_are_read_in_plain_words(open_notebook, results):
    lib.run("ref:copier", lib.design("quick", seeds=2, loop_seeds=2), results / "study", readout="sample")
    page = run_all(open_notebook(4, ["figures.", "behaviour", "lib.run", "def intervals"]))
    pick(page, "outcome", "Wrong, or gave no answer")
    sees(page, re.compile(r"It answered \w+, which is wrong"))


def test_the_export_is_the_selection_and_its_report_opens(open_notebook, results):
    plan = lib.design("quick", only="fixed", seeds=4, conditions=[*PAIR, "none", "random"])
    reader_series = lib.run("ref:reader", lib.design(plan, sizes=[8, 16]), results / "study").series.iloc[0]
    lib.run("ref:copier", plan, results / "study")
    page = run_all(open_notebook(5, ["figures."]))
    sees(page, "The export is in")
    before = pictures(page).first.get_attribute("src")
    pick(page, "size", "16 past attempts")
    sees(page, re.compile("copier.* 16"))
    expect(pictures(page).first).not_to_have_attribute("src", before)
    pick(page, "conditions", "true", "flipped", "none")
    sees(page, "What is on screen isn't exported")
    expect(output(page, "The export is in")).to_have_count(0)
    type_in(page, "width", 5)
    expect(pictures(page).first).to_have_attribute("width", str(5 * 96))
    exported = downloaded(page, "Export and download")
    assert b'width="360pt"' in exported.read("accuracy.svg")
    sees(page, "The export is in")
    drawn = pd.read_csv(exported.open("accuracy.csv"), dtype={"condition": str}, keep_default_na=False)
    assert set(drawn.k) == {0, 16} and set(drawn.condition) == {*PAIR, "none", "no_memory", ""}
    page.get_by_role("link", name="Open the report").click()
    table = lib.load(results / "study")
    hidden_main_result = Selection(16).remarks(table, lib.Report(table).verdicts)[-1]
    expect(page.frame_locator(".jp-HTMLViewer iframe").get_by_text(hidden_main_result).first).to_be_visible()
    page.locator(".lm-TabBar-tabLabel", has_text=".ipynb").click()
    widget(page, "models").locator("select").select_option(label=run_labels(table)[reader_series])
    downloaded(page, "Export and download")
    page.get_by_role("link", name="Open the report").click()
    expect(
        page.frame_locator(".jp-HTMLViewer:visible iframe")
        .get_by_text(re.compile("le(ft|aves) out.*copier", re.I))
        .first
    ).to_be_visible()


def test_a_table_has_one_source_its_own_export_and_no_stale_verdict(open_notebook, tmp_path):
    page = run_all(open_notebook(7, ["flip_test(", "figures.trace", "lib.compare(", ".export("]))
    rows = [(f"note {n} on {price}", price) for n in range(60) for price in ("$5 or $10", "<b>free</b>")]
    with pd.ExcelWriter(tmp_path / "fees.xlsx") as book:
        for sheet, kept in (("Few", rows[:80]), ("All", rows)):
            pd.DataFrame(kept, columns=["Note", "Fee"]).to_excel(book, sheet_name=sheet, index=False)
    upload(page, tmp_path / "fees.xlsx")
    sees(page, "fees.xlsx, sheet All: 120 rows, using all 2 categories")
    expect(pictures(page)).to_have_count(0)
    pick(page, "sheet", "Few")
    sees(page, "fees.xlsx, sheet Few: 80 rows")
    press(page, "Run what is missing")
    sees(page, "From your saved results")
    sees(page, "A simulated agent never reads the texts")
    expect(page.locator(".rewardflip:visible", has_text="$5 or $10")).to_have_count(1)
    expect(page.locator("mjx-container")).to_have_count(0)
    (tmp_path / "scan.pdf").write_bytes(b"%PDF-1.7 \0\0")
    upload(page, tmp_path / "scan.pdf")
    expect(output(page, re.compile("binary", re.IGNORECASE))).to_have_count(3)
    expect(pictures(page)).to_have_count(0)
    type_in(page, "path", "")
    sees(page, "(an example)")
    page.get_by_role("link", name="manual").first.click()
    expect(page.locator(".lm-TabBar-tabLabel", has_text="your-own-agent.md")).to_be_visible()


def test_a_question_marks_what_its_slider_leaves_missing_and_its_button_runs_it(open_notebook, server):
    kept = {"model": "server:mine", "base_url": f"{server.url}/v1", "seeds": 2, "orders": 4}
    others = [f"open_questions.{name}" for name in ("label_noise", "position", "harder_rules", "beliefs", "frozen")]
    page = run_all(open_notebook(8, others, questions=kept))
    sees(page, "Nothing is left to run")
    sees(page, "Your run of server:mine")
    asked = len(server.seen)
    type_in(page, "size", 5)
    sees(page, "Working…")
    sees(page, re.compile(r"This run is missing \d+ calls"))
    assert len(server.seen) == asked
    press(page, "Run what is missing: wording")
    expect(output(page, "This run is missing")).to_have_count(0)
    sees(page, "Nothing is left to run")
    sees(page, "Your run of server:mine")
    assert len(server.seen) > asked
    expect(output(page, "Our own run")).to_have_count(0)


def test_a_memory_is_found_on_an_uploaded_table(open_notebook, tmp_path):
    kept = {"embed": "shared words", "cases": 100}
    page = run_all(open_notebook(9, memory=kept, **{"memory more": {"trials": 30}}))
    sees(page, "made-up tickets")
    expect(pictures(page)).to_have_count(2)
    rows = [(f"note {n} on {pet}s", f"questions_about_a_{pet}") for n in range(40) for pet in ("cat", "dog", "eel")]
    pd.DataFrame(rows, columns=["Note", "Pet"]).to_csv(tmp_path / "pets.csv", index=False)
    upload(page, tmp_path / "pets.csv")
    sees(page, "pets.csv: 120 rows, using all 3 categories")
    expect(pictures(page)).to_have_count(0)
    press(page, "Run what is missing: search")
    sees(page, "From your saved results")
    assert "memory.db" in downloaded(page, "Export and download").namelist()
    press(page, "Run what is missing: learning curves")
    expect(pictures(page)).to_have_count(2)
