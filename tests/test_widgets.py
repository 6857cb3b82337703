"""The notebooks' own cells, without a browser. `make test-colab` runs this file on ipywidgets 7 too."""

import html
import io
import json
import os
import re
import threading
import zipfile
from collections import defaultdict
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pandas as pd
import pytest

import lib
from benchmarks.loopback import Loopback, Reply
from lib import notebook
from lib.notebook import choosing, panels, workspace
from lib.notebook.wording import naming_controls
from lib.reporting.export import FIGURES
from lib.reporting.figures import Chart
from lib.storage.published import STUDY_FILES

NOTEBOOKS = Path(__file__).parent.parent / "notebooks"
PAIR = ("true", "flipped")


@pytest.fixture(autouse=True)
def new_kernel(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("REWARDFLIP_", "OPENAI_", "ANTHROPIC_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(panels, "_panels", {})
    monkeypatch.setattr(choosing, "has_gpu", lambda: False)
    monkeypatch.setenv("REWARDFLIP_RESULTS", str(tmp_path))
    monkeypatch.setenv("REWARDFLIP_STUDY_URL", (tmp_path / "unreachable").as_uri())
    monkeypatch.setenv("REWARDFLIP_MODEL", "ref:reader")
    # A picture stands for its numbers here, since drawing it is most of the time. The browser tests see real ones.
    monkeypatch.setattr(Chart, "_repr_png_", lambda chart: (chart.numbers.to_csv().encode(), {"width": 1}))
    monkeypatch.setattr(Chart, "savefig", lambda chart, path, **options: None)


@pytest.fixture
def server():
    with Loopback() as running:
        yield running
        running.shutdown()


class Opened(dict):
    """The names that a notebook's cells have defined. Only the cells that hold one of `wanted` are run."""

    def __init__(self, number, *wanted):
        (path,) = NOTEBOOKS.glob(f"{number:02}_*.ipynb")
        cells = json.loads(path.read_text(encoding="utf-8"))["cells"]
        self.cells = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"][1:]
        self.run(self.cells[0])
        self.run_cells(*wanted)

    def run(self, source):
        exec(source, self)
        panels.catch_up()

    def run_cells(self, *wanted):
        for source in self.cells[1:]:
            if any(words in source for words in wanted):
                self.run(source)
        return self


def sweep(number=2, views=("def verdict",), **values):
    """Notebook 2 or 3, run with these choices."""
    opened = Opened(number)
    choose(opened["choice"], **{"conditions": PAIR} | values)
    opened.run_cells("task = lib.Routing", "def design", "def arguments", *views)
    return opened["choice"], opened


def restart():
    panels._panels.clear()


def choose(panel, **values):
    for name, value in values.items():
        panel.controls[name].value = value
    return panel


def press(panel, words):
    (button,) = (button for button in panel.buttons if button.words == words and button.wanted())
    button.click()


def offered(panel):
    return [button.words for button in panel.buttons if button.wanted()]


def plain(markup):
    return html.unescape(re.sub(r"<style>.*?</style>|<[^>]+>", "", markup, flags=re.DOTALL))


def said(panel, view=None):
    return plain(panel.views[view].words.value if view else panel.status.value)


def drawn(panel, view):
    picture = bytes(panel.views[view].picture.value)
    return pd.read_csv(io.BytesIO(picture), dtype={"condition": str}) if picture else None


def upload(panel, name, data):
    control = panel.controls["upload"]
    file = {"name": name, "type": "", "size": len(data), "content": memoryview(data), "last_modified": pd.Timestamp(0)}
    control.set_trait("value", {name: {"content": data}} if isinstance(control.value, dict) else (file,))


def test_choices_outlast_a_restart_until_they_are_reset(server):
    typed = {"other": "server:mine", "base_url": f"{server.url}/v1", "settings": '{"max_tokens": 9}'}
    choice, _ = sweep(design_name="balanced", seeds=1, size=4, **typed)
    chosen, asked = choice.value, len(server.seen)
    assert (choice.model, choice.other) == ("server:mine", "") and asked
    restart()
    choice = Opened(2, "task = lib.Routing", "def design", "def arguments")["choice"]
    assert choice.value == chosen and len(server.seen) == asked
    press(choice, "Reset the choices")
    assert choice.model == "ref:reader" and choice.readout == "exact" and "Reset the choices" not in offered(choice)
    usual = choice.value
    restart()
    assert Opened(2)["choice"].value == usual


@pytest.mark.parametrize("kept", ["{", "[1]", '{"seeds": "many", "format": "gone", "conditions": ["gone"], "x": 1}'])
def test_damaged_choices_fall_back_on_the_usual(tmp_path, kept):
    usual = Opened(2)["choice"].value
    (tmp_path / "choices").mkdir()
    (tmp_path / "choices" / "fixed.json").write_text(kept)
    restart()
    assert Opened(2)["choice"].value == usual


def test_other_settings_or_an_edited_cell_never_show_the_old_run(server):
    choice, opened = sweep(other="server:mine", base_url=f"{server.url}/v1", seeds=2, views=["def accuracy"])
    assert "From your saved results: server:mine" in said(choice, "accuracy")
    for change, back in (
        ({"settings": '{"max_tokens": 9}'}, {"settings": ""}),
        ({"format": "words"}, {"format": "numbers"}),
    ):
        choose(choice, **change)
        assert drawn(choice, "accuracy") is None and "Nothing is saved for these choices" in said(choice, "accuracy")
        assert drawn(choose(choice, **back), "accuracy") is not None
    opened.run("task = lib.Routing(routes=8)")
    assert drawn(choice, "accuracy") is None and "Nothing is saved" in said(choice)


def test_figure_gap_and_verdict_come_from_the_same_rows_and_one_seed_is_no_plan():
    choice, opened = sweep(model="ref:copier", seeds=1, views=["def accuracy", "def gap", "def verdict"])
    choose(choice, seeds=8)
    assert set(drawn(choice, "accuracy").seeds.dropna()) == {1} and "one seed" in said(choice, "gap")
    missing = lib.dry_run(**opened["arguments"]()).calls
    for view in ("accuracy", "gap", "verdict", None):
        assert f"{missing} calls missing" in said(choice, view) and "stopped early" not in said(choice, view)
    press(choice, "Run what is missing")
    report = lib.Report(opened["sweep"].saved())
    assert (report.verdict, report.gap.seeds) == ("negligible", 8) and "missing" not in said(choice)


def test_the_notebooks_subtraction_is_the_reports():
    for number in (2, 3):
        choice, opened = sweep(number, views=["def gap"])
        assert str(lib.Report(opened["sweep"].saved()).gap) in said(choice, "gap")
        assert "A gap needs" in said(choose(choice, conditions=("true",)), "gap")


@pytest.mark.parametrize(
    ("number", "more", "fewer"),
    [
        (2, {"conditions": (*PAIR, "none")}, {"seeds": 3}),
        (3, {"trials": 24}, {"trials": 7}),
        (3, {"seeds": 5}, {"seeds": 3}),
    ],
)
def test_more_is_missing_and_less_is_a_subset(number, more, fewer):
    choice, opened = sweep(number, seeds=4)
    before, rows = choice.value, len(opened["sweep"].saved())
    words = said(choose(choice, **more), "verdict")
    assert re.search(r"\d+ calls missing", words) and "stopped early" not in words and "Traceback" not in words
    words = said(choose(choice, **{name: before[name] for name in more} | fewer), "verdict")
    assert "a subset of what is saved" in words and "missing" not in words and "stopped early" not in words
    assert 0 < len(opened["sweep"].saved()) < rows


def test_later_seeds_are_a_supplement_until_they_are_made_the_plan():
    choice, opened = sweep(seeds=2)
    press(choose(choice, seeds=6), "Run what is missing")
    assert "4 seeds came after the planned ones" in said(choice) and lib.Report(opened["sweep"].saved()).gap.seeds == 2
    press(choice, "Make these seeds the plan")
    assert lib.Report(opened["sweep"].saved()).gap.seeds == 6 and "Make these seeds the plan" not in offered(choice)


def test_another_size_shows_only_its_own_results():
    choice, _ = sweep(seeds=2, views=["def verdict", "def sizes"])
    assert said(choose(choice, size=5), "verdict").startswith("Nothing is saved")
    press(choice, "Run what is missing")
    assert "k = 5" in said(choice, "verdict") and "the planned headline is at 8" in said(choice, "verdict")
    assert {5, 8} <= set(drawn(choose(choice, size=8), "sizes").k)


def test_saved_refusals_are_named_and_can_be_asked_again(server):
    server.script = lambda n, prompt: Reply("I would rather not.", "refusal")
    for _ in range(2):
        with pytest.raises(lib.Stopped) as stop:
            sweep(other="server:mine", base_url=f"{server.url}/v1", seeds=2)
    assert "saved replies" in str(stop.value) and "“Ask again”" in str(stop.value)
    assert "“Go on if the pilot fails”" in str(stop.value) and "--" not in str(stop.value)
    server.script = lambda n, prompt: None
    choice = panels._panels["fixed"]
    press(choice, "Ask again")
    assert set(choice.subject.saved().status) == {"ok"} and said(choice).startswith("All ")


def test_messages_name_controls_and_leave_other_text_alone():
    choice, _ = sweep(seeds=1)
    assert "“Server”" in said(choose(choice, other="server:mine"))
    assert "“Price”" in said(choose(choice, other="openai:unlisted"))
    labels = {"settings": "Settings", "sheet": "Sheet"}
    assert naming_controls("Try --set reply_start=Route:", labels) == 'Try “Settings” {"reply_start": "Route:"}'
    assert naming_controls("With sheet=, not --other, a--sheet or sheet=3.", labels) == (
        "With “Sheet”, not --other, a--sheet or sheet=3."
    )


def test_an_interrupt_is_one_line_and_loses_nothing(monkeypatch):
    from lib.models import simulated

    calls = iter(range(10))
    monkeypatch.setitem(
        simulated.REFERENCE, "random", lambda r: simulated.random(r) if next(calls, None) is not None else interrupt()
    )

    def interrupt():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as stop:
        sweep(model="ref:random")
    assert stop.value._render_traceback_() == ["Interrupted. Finished calls are saved; run again to go on."]
    assert len(lib.load(notebook.folder())) >= 10 and "calls missing" in said(panels._panels["fixed"])


def test_a_double_click_runs_once():
    panel, runs = notebook.controls("any"), []
    panel.button("Go", lambda: runs.append(1))
    on_screen = panel.buttons[0].box.children[0]
    on_screen.click(), on_screen.click()
    assert len(runs) == 1
    press(panel, "Go")
    assert len(runs) == 2


def test_a_paid_model_is_quoted_and_only_runs_under_a_cap(server):
    choice, opened = sweep(other="server:mine", base_url=f"{server.url}/v1", price="1,5", seeds=2)
    assert not server.seen and "about $" in said(choice) and "Set “Cap ($)”" in said(choice)
    press(choose(choice, cap=1), "Run what is missing")
    assert len(opened["sweep"].saved()) == opened["design"]().calls and opened["sweep"].saved().usd.sum() > 0


def test_with_nothing_saved_our_run_is_shown_as_ours(monkeypatch):
    def stand_in(spec, answers, readout, options):
        return type("Local", (lib.models.base.Model,), {"name": spec, "readout": readout})()

    monkeypatch.setattr("lib.notebook.subjects._opened", stand_in)
    settings = choose(notebook.study_settings("loop"), model=workspace.SMALL_MODEL, trials=13)
    assert "our own run" in settings.origin and settings.saved().trial.max() == 12
    assert lib.Report(settings.saved()).verdicts[0].place.block == 2 and lib.Report(settings.saved()).gap.seeds == 24
    assert choose(settings, quantize="4bit").saved().empty and "our own run" not in settings.origin


def test_the_whole_study_goes_from_a_pilot_to_its_own_results(monkeypatch):
    opened = Opened(6, "def arguments", "pilot_only", "def gap", "def verdict")
    choice = opened["choice"]
    assert "calls missing" in said(choice, "verdict")
    for _ in range(2):
        opened.run(opened.cells[0])
        assert "There is no GPU here" in said(opened.run_cells("study.run()")["choice"])
    assert len(opened["study"].saved()) == lib.design("quick").calls and opened["study"].saved().planned.all()
    assert said(choose(choice, model="ref:copier"), "verdict").startswith("Nothing is saved")


def test_a_gpu_brings_qwen_and_the_published_design(monkeypatch):
    monkeypatch.delenv("REWARDFLIP_MODEL")
    monkeypatch.setattr(choosing, "has_gpu", lambda: True)
    choice = Opened(6)["choice"]
    assert (choice.model, choice.design_name, choice.readout) == (workspace.QWEN, "published", "sample")
    assert choice.options["override"] == ["no-memory"] and "GPU" not in choice.describe()


def test_the_first_releases_settings_keep_saved_and_simulated_apart():
    settings = choose(notebook.study_settings("fixed"), model="ref:copier", seeds=1)
    settings.run()
    both = pd.concat([choose(settings, seeds=8).saved(), settings.simulated("ref:copier")])
    assert sorted(both.groupby("series").seed.nunique()) == [1, 8] and "calls missing" in settings.origin
    whole = notebook.study_settings("both")
    whole.run("pilot"), whole.run("fixed"), whole.run("loop")
    assert len(whole.saved()) == whole.design.calls and whole.spec == "ref:reader"


def pets(*animals):
    return pd.DataFrame([(f"note {n} on {a}s", a) for n in range(40) for a in animals], columns=["Note", "Pet"])


def test_a_workbook_gets_a_sheet_chooser_and_there_is_one_source():
    book = io.BytesIO()
    with pd.ExcelWriter(book) as writer:
        pets("cat", "dog").to_excel(writer, sheet_name="Two", index=False)
        pets("cat", "dog", "eel").to_excel(writer, sheet_name="Three", index=False)
    table = notebook.table_settings()
    upload(table, "pets.xlsx", book.getvalue())
    assert "pets.xlsx: 80 rows, 2 categories" in said(table) and table.path.endswith("pets.xlsx")
    chosen = choose(table, sheet="Three", categories=("cat", "eel")).value
    restart()
    table = notebook.table_settings()
    assert table.value == chosen and "pets.xlsx: 120 rows, 2 categories" in table.describe()
    assert "a generated example" in said(choose(table, path=""))


def test_a_tables_result_is_cleared_by_a_refused_upload_and_has_its_own_export(tmp_path):
    opened = Opened(7, "table_settings")
    table = opened["table"]
    upload(table, "pets.csv", pets("$5 or $10", "<b>dog</b>").to_csv(index=False).encode())
    opened.run_cells("table.test.run", "table.test.show")
    assert table.report.verdict == "reads_labels" and "never reads the texts" in said(table, "outcome")
    assert "<b>dog" not in table.views["outcome"].words.value and "mathjax_ignore" in table.views["outcome"].words.value
    page = plain((opened.run_cells("table.test.export") and tmp_path / "exports/table/report.html").read_text("utf-8"))
    assert re.search(r"80 rows of pets\.csv, in 2 categories.*Hidden names: \w+ is \$5 or \$10", page, re.DOTALL)
    assert said(choose(table, success_rate=0.25), "outcome").startswith("Nothing is saved")
    upload(choose(table, success_rate=0.5), "scan.pdf", b"%PDF-1.7 \0\0")
    assert drawn(table, "outcome") is None and "binary file" in said(table, "outcome") and "binary file" in said(table)


def test_the_stateful_walk_goes_from_quote_to_comparison(capsys):
    opened = Opened(7, "def grade", "def learner", "dry_run", "before = ", "after = ", "lib.compare")
    assert "calls to remember()" in capsys.readouterr().out
    assert (opened["before"].verdict, opened["after"].verdict) == ("reads_labels", "negligible")
    shares = opened["after"].trace.set_index("stage").share
    assert (shares["memory"], shares["answer"]) == (100, 0) and lib.compare(opened["new"], opened["old"]).gap.high < 0


def test_a_question_is_answered_from_saved_calls_and_its_slider_makes_none(server):
    opened = Opened(8)
    choice = choose(opened["choice"], seeds=2, orders=4)
    opened.run_cells("open_questions.label_noise")
    section = panels._panels["label_noise"]
    assert "Our own run" in said(section, "draw") and "Your run" not in said(section, "draw")
    choose(choice, other="server:mine", base_url=f"{server.url}/v1")
    assert re.search(r"Your run of server:mine .*\d+ calls missing", said(section, "draw")) and not server.seen
    press(section, "Run what is missing")
    assert "server:mine" in set(drawn(section, "draw").model) and "Our own run" not in said(section, "draw")
    asked = len(server.seen)
    for panel, change in ((choice, {"seeds": 3}), (section, {"size": 4})):
        choose(panel, **change)
        assert "calls missing" in said(section, "draw") and "server:mine" not in set(drawn(section, "draw").model)
    assert len(server.seen) == asked


def test_a_format_search_shows_ours_until_the_reader_has_one(server):
    opened = Opened(9)
    choice = choose(opened["choice"], other="server:mine", base_url=f"{server.url}/v1", price="1,5", seeds=2)
    opened.run("task, formats = lib.Routing(), ['words']")
    opened.run_cells("def arguments", "def confirmed")
    assert "our own search" in said(choice, "confirmed") and "about $" in said(choice) and not server.seen
    press(choose(choice, cap=1), "Run what is missing")
    assert "From your saved results: server:mine" in said(choice, "confirmed") and "whole search" in said(choice)
    assert "none was better" in said(choice, "confirmed")


def test_the_studio_exports_its_selection_and_names_a_model_that_lacks_the_size(tmp_path):
    plan = lib.design("quick", only="fixed", seeds=2, conditions=[*PAIR, "none"])
    table = pd.concat([lib.run("ref:reader", lib.design(plan, sizes=[8, 16])), lib.run("ref:copier", plan)])
    studio = choose(notebook.figure_studio(table), size=16, conditions=PAIR)
    assert "Not run on a fixed memory of 16: ref:copier" in said(studio)
    page = plain((studio.export() / "report.html").read_text("utf-8"))
    assert "The planned headline for ref:reader" in page and "Left out" in page
    choose(studio, models=())
    assert all(studio.draw(name).numbers.empty for name in FIGURES[1:])
    with pytest.raises(lib.BadInput, match="at least one model"):
        studio.export()


def test_the_browser_filters_and_speaks_plainly():
    table = lib.run("ref:reader", "quick", readout="sample")
    browser = choose(notebook.reply_browser(table), condition="flipped", size="8", outcome="wrong", number=2)
    wrong = table[(table.condition == "flipped") & table.k.isin([8]) & (table.score == 0)]
    assert f"Call 2 of {len(wrong)}" in browser.call() and wrong.prompt.iloc[1] in browser.call()
    assert f"It answered {wrong.answer.iloc[1]}, which is wrong." in browser.call()
    assert "No call" in choose(browser, outcome="refused").call()
    browser = notebook.reply_browser(table.assign(status="refused", answer=None))
    assert "refused to answer" in browser.call() and "None" not in browser.call()


def test_results_travel_as_a_zip_and_the_count_keeps_up(tmp_path, monkeypatch):
    box = notebook.results_box()
    table = lib.run("ref:copier", "quick", notebook.folder())
    panels.catch_up()
    assert f"holds {len(table)} calls" in said(box)
    press(box, "Download the results")
    data = (tmp_path / "rewardflip-study.zip").read_bytes()
    assert ".lock" not in zipfile.ZipFile(io.BytesIO(data)).namelist()
    monkeypatch.setenv("REWARDFLIP_RESULTS", str(tmp_path / "next machine"))
    upload(box, "r.zip", b"not a zip")
    assert "isn't a whole zip" in said(box)
    upload(box, "r.zip", data)
    pd.testing.assert_frame_equal(notebook.results(), table)


def test_the_studys_replies_are_fetched_once_from_a_loopback_copy(tmp_path, monkeypatch, capsys):
    plan = lib.design("published", seeds=1, loop_seeds=1, sizes=[8], orders=4, trials=6)
    made, lines = lib.run("ref:reader", plan), defaultdict(str)
    for row in made.itertuples():
        place = {"exp": 1, "k": int(row.k), "i": row.trial} if row.experiment == "fixed" else {"exp": 2, "t": row.trial}
        reply = {"seed": row.seed, "cond": row.condition, "region": row.group, "gold": row.gold, "raw": row.reply}
        line = {"model": "gpt-6-sol", "ans": row.answer} | place | reply
        lines[f"exp{place['exp']}.jsonl"] += json.dumps(line) + "\n"
    (tmp_path / "copy" / "gpt-6-sol").mkdir(parents=True)
    for name in STUDY_FILES["gpt-6-sol"]:
        (tmp_path / "copy" / "gpt-6-sol" / name).write_text(lines[name])
    lib.run("ref:copier", lib.design("quick", seeds=1, loop_seeds=1), notebook.folder())
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "copy")) as copy:
        threading.Thread(target=copy.serve_forever, args=(0.02,), daemon=True).start()
        monkeypatch.setenv("REWARDFLIP_STUDY_URL", f"http://127.0.0.1:{copy.server_port}")
        fetched = notebook.results().query("source == 'imported'")
        copy.shutdown()
    assert list(fetched.answer) == list(made.answer) and list(fetched.score) == list(made.score)
    assert "without the published replies of claude-haiku-5-5" in capsys.readouterr().err
    assert len(notebook.results().query("source == 'imported'")) == len(made)
