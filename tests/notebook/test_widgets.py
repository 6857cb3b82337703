"""The notebooks' own cells, without a browser. `make test-colab` runs this file on ipywidgets 7 too."""

import base64
import hashlib
import html
import io
import json
import os
import re
import shutil
import subprocess
import sys
import threading
import zipfile
from collections import defaultdict
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest.mock import Mock

import pandas as pd
import pytest

import lib
from benchmarks.loopback import Error, Loopback, Reply
from lib import notebook
from lib.notebook import choosing, exports, panels, workspace
from lib.reporting.figures import Chart
from lib.reporting.selection import FIGURES
from lib.storage import lines, results_folder
from lib.storage.published import STUDY_CALLS
from tests.support import ROOT

NOTEBOOKS = ROOT / "notebooks"
PAIR = ("true", "flipped")
BY_HAND = ("choice.study(task, design", "def flip", "study.asking", "by_hand = ", "study.run()", "gaps = ")


@pytest.fixture(autouse=True)
def new_kernel(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("REWARDFLIP_", "OPENAI_", "ANTHROPIC_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(panels, "_panels", {})
    monkeypatch.setattr(choosing, "has_gpu", lambda: False)
    monkeypatch.setenv("REWARDFLIP_RESULTS", str(tmp_path))
    monkeypatch.setenv("REWARDFLIP_STUDY_URL", (tmp_path / "unreachable").as_uri())
    monkeypatch.setenv("REWARDFLIP_BANKING77_URL", (tmp_path / "unreachable").as_uri())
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


def sweep(number=2, views=("sweep.show(accuracy)", "sweep.show(curves)"), **values):
    """The last section of notebook 2 or 3, run with these choices: its widgets, and the notebook."""
    opened = Opened(number, "lib.Routing()", "knobs = ")
    choose(opened["knobs"], **({"conditions": PAIR} | values))
    opened.run_cells("def chosen", *views)
    return opened["knobs"], opened


def restart():
    panels._panels.clear()


def choose(panel, **values):
    for name, value in values.items():
        (panel if name in panel.controls else panel.parent).controls[name].value = value
    return panel


def buttons(panel, view=None):
    """Those under the panel, or under one of its views."""
    panel.update_status()
    return {button.description: button for button in (panel.views[view] if view else panel).bar.row.children}


def press(panel, words, view=None):
    buttons(panel, view)[words].click()


def exporter():
    return next(panel for name, panel in panels._panels.items() if " export " in name)


def plain(markup):
    return html.unescape(re.sub(r"<style>.*?</style>|<[^>]+>", "", markup, flags=re.DOTALL))


def said(panel, view=None):
    return plain(panel.views[view].words if view else panel.status.value)


def drawn(panel, view):
    picture = base64.b64decode(panel.views[view].picture)
    return pd.read_csv(io.BytesIO(picture), dtype={"condition": str}) if picture else None


def upload(panel, name, data):
    control = panel.controls["upload"]
    file = {"name": name, "type": "", "size": len(data), "content": memoryview(data), "last_modified": pd.Timestamp(0)}
    control.set_trait("value", {name: {"content": data}} if isinstance(control.value, dict) else (file,))


def test_choices_outlast_a_restart_until_they_are_reset(server):
    typed = {"other": "server:mine", "base_url": f"{server.url}/v1", "settings": '{"max_tokens": 9}'}
    knobs, opened = sweep(design_name="balanced", seeds=1, size=4, **typed)
    chosen, asked = (opened["choice"].value, knobs.value), len(server.seen)
    assert (opened["choice"].model, opened["choice"].other) == ("server:mine", "") and asked
    restart()
    opened = Opened(2, "lib.Routing()", "knobs = ", "def chosen")
    choice = opened["choice"]
    assert (choice.value, opened["knobs"].value) == chosen and len(server.seen) == asked
    press(choice, "Reset the choices")
    assert choice.model == "ref:reader" and choice.readout == "exact" and "Reset the choices" not in buttons(choice)
    usual = choice.value
    restart()
    assert Opened(2)["choice"].value == usual


def test_another_design_keeps_what_was_chosen_and_names_what_it_changes():
    choice = notebook.choices("design_name", "seeds", "conditions")
    choose(choice, conditions=PAIR, design_name="published")
    assert (choice.seeds, choice.conditions) == (3, PAIR) and "published design: “Seeds”." in said(choice)
    assert choose(choice, seeds=5, design_name="balanced").seeds == 5


def test_the_manuals_notebook_of_your_own():
    manual = (NOTEBOOKS.parent / "docs" / "notebooks.md").read_text(encoding="utf-8")
    names = {"lib": lib, "notebook": notebook}
    exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1], names)
    assert "From your saved results: ref:reader" in said(names["choice"], "Report")
    with pytest.raises(lib.BadInput, match=r"returns choice\.study"):
        notebook.experiment(names["choice"], lambda: {"model": "ref:copier"}).saved()


def test_an_installed_copy_writes_under_the_current_folder(tmp_path):
    shutil.copytree(NOTEBOOKS.parent / "lib", tmp_path / "packages" / "rewardflip")
    program = [sys.executable, "-c", "from rewardflip import notebook; print(notebook.folder())"]
    printed = subprocess.check_output(program, cwd=tmp_path, env={"PYTHONPATH": str(tmp_path / "packages")}, text=True)
    assert Path(printed.strip()) == tmp_path.resolve() / "results" / "study"


@pytest.mark.parametrize("kept", ["{", "[1]", '{"seeds": "many", "format": "gone", "conditions": ["gone"], "x": 1}'])
def test_damaged_choices_fall_back_on_the_usual(tmp_path, kept):
    usual = Opened(2)["choice"].value
    (tmp_path / "choices").mkdir()
    (tmp_path / "choices" / "fixed.json").write_text(kept)
    restart()
    assert Opened(2)["choice"].value == usual


def test_other_settings_or_an_edited_cell_never_show_the_old_run(server):
    choice, opened = sweep(other="server:mine", base_url=f"{server.url}/v1", seeds=2)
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


def test_a_result_says_what_is_missing_and_one_seed_is_no_plan():
    knobs, opened = sweep(model="ref:copier", seeds=1)
    choose(knobs, seeds=8)
    assert set(drawn(knobs, "accuracy").seeds.dropna()) == {1}
    for view in ("accuracy", None):
        assert f"{opened['chosen']().quote().calls} calls missing" in said(knobs, view)
    press(knobs, "Run what is missing")
    report = lib.Report(opened["sweep"].saved())
    assert (report.verdict, report.gap.seeds) == ("negligible", 8) and "missing" not in said(knobs)
    assert "Run what is missing" not in buttons(knobs)


@pytest.mark.parametrize("number", [2, 3])
@pytest.mark.parametrize("hosted", [False, True])
def test_the_loop_in_the_cell_agrees_with_the_sweep_and_nothing_is_asked_twice(server, number, hosted):
    opened = Opened(number)
    if hosted:
        choose(opened["choice"], other="server:mine", base_url=f"{server.url}/v1")
    opened.run_cells(*BY_HAND)
    results, by_hand = opened["results"], opened["by_hand"]
    by_hand = by_hand.groupby("condition").score.mean() if number == 3 else by_hand
    swept = results[(results.seed == opened["seed"]) & ~results.k.isin([0])].groupby("condition").score.mean()
    assert by_hand.to_dict() == pytest.approx(swept.to_dict())
    assert 100 * opened["gaps"].mean() == pytest.approx(lib.Report(results).gap.value)
    if hosted:
        with_cells = len(server.seen)
        lib.run("server:mine", opened["design"], base_url=f"{server.url}/v1")
        assert len(server.seen) == 2 * with_cells


def test_a_plain_loop_spends_nothing_without_a_cap(server):
    opened = Opened(2)
    choose(opened["choice"], other="server:mine", base_url=f"{server.url}/v1", price="1,5")
    with pytest.raises(lib.BadInput, match=r"calls to make, .*\$.*Set “Cap \(\$\)”"):
        opened.run_cells("choice.study(task, design", "def flip", "study.asking")
    assert not server.seen


def test_a_stop_in_a_plain_cell_says_how_to_go_on(server):
    server.script, opened = lambda n, prompt: Error(401), Opened(2)
    choose(opened["choice"], other="server:mine", base_url=f"{server.url}/v1")
    with pytest.raises(lib.Stopped) as stop:
        opened.run_cells("choice.study(task, design", "def flip", "study.asking")
    assert stop.value._render_traceback_() == [f"{stop.value}\nTo go on, run all again."]


@pytest.mark.parametrize(("number", "more", "replies"), [(3, {"trials": 24}, 100), (2, {"seeds": 16}, 21)])
def test_a_stopped_run_shows_the_command_lines_gap_and_what_it_rests_on(server, number, more, replies):
    knobs, opened = sweep(number, other="server:mine", base_url=f"{server.url}/v1", concurrency=1)
    last = len(server.seen) + replies
    server.script = lambda n, prompt: Error(401) if n > last else None
    press(choose(knobs, **more), "Run what is missing")
    rows, whole = opened["sweep"].saved(), lib.load(notebook.folder())
    assert lib.Report(rows).gap == lib.Report(whole).gap and lib.Report(rows).gap.seeds == 8
    words = said(knobs, "accuracy" if number == 2 else "curves")
    later = rows[(rows.status == "ok") & ~rows.k.isin([0])].seed.nunique() - 8
    assert "calls missing" in words and re.findall(r"(\d+) seeds? came after", words) == [str(later)] * bool(later)
    assert "over 8 seeds" in words and (number == 2 or "trials 7 to 12" in words)


def test_after_a_stop_run_all_sets_up_the_results_and_the_button_fills_them(server, capsys):
    server.script = lambda n, prompt: Error(401)
    opened = Opened(6)
    choice = choose(opened["choice"], other="server:mine", base_url=f"{server.url}/v1", concurrency=1)
    opened.run_cells("def chosen", "pilot_only")
    asked = len(server.seen)
    opened.run_cells("study.run()", "show(lib.Report)", "published = ", "study.export")
    assert len(server.seen) == asked and "To go on, press “Run what is missing”" in capsys.readouterr().err
    opened.run(opened.cells[0])
    opened.run_cells("study.run()")
    assert len(server.seen) > asked, "the next Run all starts afresh"
    server.script = lambda n, prompt: None
    press(choice, "Run what is missing")
    assert "From your saved results: server:mine" in said(choice, "Report") and "missing" not in said(choice, "Report")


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
    before, rows = choice.value | choice.parent.value, len(opened["sweep"].saved())
    view = "accuracy" if number == 2 else "curves"
    words = said(choose(choice, **more), view)
    assert re.search(r"\d+ calls missing", words) and "stopped early" not in words and "Traceback" not in words
    words = said(choose(choice, **{name: before[name] for name in more} | fewer), view)
    assert "a subset of what is saved" in words and "missing" not in words and "stopped early" not in words
    assert 0 < len(opened["sweep"].saved()) < rows


def test_later_seeds_are_a_supplement_until_they_are_made_the_plan():
    choice, opened = sweep(seeds=2)
    press(choose(choice, seeds=6), "Run what is missing")
    assert "4 seeds came after the planned ones" in said(choice) and lib.Report(opened["sweep"].saved()).gap.seeds == 2
    press(choice, "Make these seeds the plan")
    assert lib.Report(opened["sweep"].saved()).gap.seeds == 6 and "Make these seeds the plan" not in buttons(choice)


def test_another_size_shows_only_its_own_results():
    choice, _ = sweep(seeds=2, views=["sweep.show"])
    assert said(choose(choice, size=5), "accuracy").startswith("Nothing is saved")
    press(choice, "Run what is missing")
    assert "with 5 past attempts" in said(choice, "accuracy") and "the planned headline is at 8" in said(
        choice, "accuracy"
    )
    assert {5, 8} <= set(drawn(choose(choice, size=8), "by_size").k)


def test_saved_refusals_are_named_and_can_be_asked_again(server, capsys):
    server.script = lambda n, prompt: Reply("I would rather not.", "refusal")
    knobs, _ = sweep(other="server:mine", base_url=f"{server.url}/v1", seeds=2)
    stop, bar = capsys.readouterr().err, knobs.views["run",].bar
    assert "“Ask again”" in stop and "“Go on if the pilot fails”" in stop and "--" not in stop
    assert bar.controls.children == (knobs.parent.controls["override_pilot"],)
    overrides = [name for name in choosing.OVERRIDES if knobs.parent.controls[name].layout.display != "none"]
    assert overrides == ["override_pilot"]
    server.script = lambda n, prompt: None
    press(knobs, "Ask again", ("run",))
    assert set(knobs.subject.saved().status) == {"ok"} and said(knobs) == "Nothing is left to run."
    assert not bar.controls.children and not buttons(knobs, ("run",))


@pytest.mark.parametrize("number", [2, 3])
def test_after_refusals_running_all_again_asks_again_also_for_the_loop_by_hand(server, number):
    server.script = lambda n, prompt: Reply("I would rather not.", "refusal")
    opened = Opened(number)
    choose(opened["choice"], other="server:mine", base_url=f"{server.url}/v1", seeds=2)
    with pytest.raises(lib.Stopped) as stop:
        opened.run_cells(*BY_HAND)
    assert "--" not in str(stop.value) and "Ask again" not in str(stop.value)
    server.script = lambda n, prompt: None
    restart()
    opened = Opened(number, *BY_HAND)
    assert set(opened["results"].status) == {"ok"} and sum(row[-1] for row in opened["rows"]) > 0


def test_a_reply_that_fails_no_pilot_is_not_asked_again_by_itself(server):
    server.script = lambda n, prompt: Reply("I would rather not.", "refusal") if n == 20 else None
    for _ in range(2):
        asked = len(server.seen)
        knobs, _ = sweep(other="server:mine", base_url=f"{server.url}/v1", seeds=4, concurrency=1)
    assert len(server.seen) == asked and "Ask again" in buttons(knobs, "accuracy")


def test_a_stop_keeps_its_way_on_after_the_control_that_it_names_is_set(server):
    knobs, _ = sweep(other="server:mine", base_url=f"{server.url}/v1", price="1,5", seeds=2)
    (cap,) = knobs.views["run",].bar.controls.children
    cap.value = 1
    assert "calls to make" in said(knobs, ("run",))
    press(knobs, "Run what is missing", ("run",))
    assert said(knobs) == "Nothing is left to run." and not said(knobs, ("run",))


@pytest.mark.parametrize(("number", "name"), [(2, "older_flipped"), (3, "latest_four")])
def test_a_condition_of_ones_own_is_run_and_drawn_and_a_renamed_one_is_chosen(number, name):
    view = "accuracy" if number == 2 else "curves"
    knobs, opened = sweep(number, conditions=(*PAIR, name))
    assert name in set(drawn(knobs, view).condition)
    assert lib.Report(opened["sweep"].saved()).contrast("true", name).above_zero
    restart()
    opened = Opened(number, "lib.Routing()")
    opened.run(next(cell for cell in opened.cells if "knobs = " in cell).replace(name, "mine"))
    assert opened["knobs"].conditions == (*PAIR, opened["mine"])
    choose(opened["knobs"], conditions=PAIR)
    opened.run(next(cell for cell in opened.cells if "knobs = " in cell).replace(name, "mine"))
    assert opened["knobs"].conditions == PAIR, "one that was left out stays so"


@pytest.mark.parametrize("number", [2, 3])
@pytest.mark.parametrize(("first", "judged", "verdicts"), [(2, 12, 1), (8, 8, 3)])
def test_with_more_seeds_the_cells_gap_is_still_the_reports(number, first, judged, verdicts):
    opened = Opened(number)
    for seeds in (first, 12):
        choose(opened["choice"], seeds=seeds)
        opened.run_cells(*BY_HAND)
    report = lib.Report(opened["results"])
    assert (report.gap.seeds, len(report.findings[0].headlines)) == (judged, verdicts)
    assert 100 * opened["gaps"].mean() == pytest.approx(report.gap.value)


@pytest.mark.parametrize(
    ("message", "in_python"),
    [
        ("Override it (--override no-memory).", 'Override it (override="no-memory").'),
        ("Ask again (--ask-again). --override pilot goes on.", 'Ask again (ask_again=True). override="pilot" goes on.'),
        ("Give --base-url http://localhost:8000/v1.", 'Give base_url="http://localhost:8000/v1".'),
        ("Give --price IN,OUT (or 0,0), or lower --timeout.", "Give price=(IN,OUT) (or 0,0), or lower timeout=."),
        ("Choose --set a=1 --set b=4bit (3 GB)", 'Choose settings={"a": "1", "b": "4bit"} (3 GB)'),
        ("Start vLLM with --max-logprobs 500.", "Start vLLM with --max-logprobs 500."),
    ],
)
def test_a_flag_with_no_control_becomes_its_keyword(message, in_python):
    assert notebook.without_flags(message) == in_python


def test_messages_name_controls_and_leave_other_text_alone():
    knobs, _ = sweep(seeds=1)
    assert "“Server”" in said(choose(knobs, other="server:mine"))
    assert "“Price”" in said(choose(knobs, other="openai:unlisted"))
    assert "use “Timeout (s)”" in said(choose(knobs, settings='{"timeout": 300}'))
    assert knobs.reworded("Try --set reply_start=Route:") == 'Try “Settings” {"reply_start": "Route:"}'
    assert (
        knobs.reworded("With size=, not --else, a--size or size=3.")
        == "With “Memory size”, not --else, a--size or size=3."
    )


def test_a_failed_pilot_advises_only_what_the_screen_offers(server, capsys):
    server.script = lambda n, prompt: Reply("Hm, hard to say.", "length")
    sweep(other="server:mine", base_url=f"{server.url}/v1", seeds=2)
    told = capsys.readouterr().err
    assert "Try another model. Or raise the token limit" in told and "with no memory" in told
    assert "template" not in told and "--" not in told


def test_every_flag_that_a_run_can_advise_has_a_control():
    knobs, _ = sweep(seeds=1)
    code = "".join(
        p.read_text("utf-8") for d in ("models", "running") for p in NOTEBOOKS.parent.glob(f"lib/{d}/**/*.py")
    )
    code = re.sub(r'"Or .*', "", code)  # an alternative is left out where it has none
    flags = set(re.findall(r"(?<=[ (])--[a-z-]+", code)) - {"--set", "--override"}
    assert "--timeout" in flags and [flag for flag in flags if "--" in knobs.reworded(flag)] == []


def test_a_timeout_is_no_new_series(server):
    knobs, _ = sweep(other="server:mine", base_url=f"{server.url}/v1", seeds=1)
    assert said(choose(knobs, timeout=600, concurrency=2)) == "Nothing is left to run."


def test_an_interrupt_is_one_line_and_loses_nothing(monkeypatch, capsys):
    from lib.models import simulated

    calls = iter(range(10))
    monkeypatch.setitem(
        simulated.REFERENCE, "random", lambda r: simulated.random(r) if next(calls, None) is not None else interrupt()
    )

    def interrupt():
        raise KeyboardInterrupt

    knobs, _ = sweep(model="ref:random")
    assert "Interrupted. Finished calls are saved" in capsys.readouterr().err
    assert len(lib.load(notebook.folder())) >= 10 and "calls missing" in said(knobs, "accuracy")


def test_a_button_shows_that_it_works_and_a_double_click_runs_once():
    panel, runs = notebook.controls("any"), []
    panel.button("Go", lambda: runs.append(on_screen.description))
    on_screen = buttons(panel)["Go"]
    on_screen.click(), on_screen.click()
    assert runs == ["Working…"]
    press(panel, "Go")
    assert len(runs) == 2


def test_a_paid_model_is_quoted_and_only_runs_under_a_cap(server):
    choice, opened = sweep(other="server:mine", base_url=f"{server.url}/v1", price="1,5", seeds=2)
    assert not server.seen and "about $" in said(choice) and "Set “Cap ($)”" in said(opened["choice"])
    press(choose(choice, cap=1), "Run what is missing")
    assert len(opened["sweep"].saved()) == opened["chosen"]().design.calls and opened["sweep"].saved().usd.sum() > 0


def test_the_whole_study_goes_from_a_pilot_to_its_own_results_and_export(monkeypatch, tmp_path):
    monkeypatch.setattr(lib.Report, "export", lambda report, out: out)
    opened = Opened(6, "def chosen", "pilot_only", "show(lib.Report)")
    choice = opened["choice"]
    assert "calls missing" in said(choice, "Report")
    for _ in range(2):
        opened.run(opened.cells[0])
        assert "There is no GPU here" in said(opened.run_cells("study.run()")["choice"])
    assert len(opened["study"].saved()) == lib.design("quick").calls and opened["study"].saved().planned.all()
    opened.run("study.export('figures')")
    assert "The export is in" in said(exporter(), "exported")
    assert said(choose(choice, model="ref:copier"), "Report").startswith("Nothing is saved")
    press(choice, "Run what is missing")
    assert not said(exporter(), "exported") and "isn't exported" in said(exporter())
    assert list(buttons(exporter())) == ["Export and download"]


def test_a_link_to_another_report_is_another_file(monkeypatch, tmp_path):
    monkeypatch.setattr(exports, "ROOT", tmp_path)
    (tmp_path / "figures").mkdir()
    links = {}
    for page in ("first", "second"):
        (tmp_path / "figures" / "report.html").write_text(page)
        links[page] = re.search('href="(.*?)"', exports.link(tmp_path / "figures"))[1]
    assert all(Path(link).read_text() == page for page, link in links.items())


def test_a_gpu_brings_qwen_and_the_published_design(monkeypatch):
    monkeypatch.delenv("REWARDFLIP_MODEL")
    monkeypatch.setattr(choosing, "has_gpu", lambda: True)
    choice = Opened(6)["choice"]
    assert (choice.model, choice.design_name, choice.readout) == (workspace.QWEN, "published", "sample")
    assert choice.options["override"] == ["no-memory"] and "GPU" not in choice.describe()


def pets(*animals):
    return pd.DataFrame([(f"note {n} on {a}s", a) for n in range(40) for a in animals], columns=["Note", "Pet"])


def test_a_workbook_gets_a_sheet_chooser_and_there_is_one_source():
    book = io.BytesIO()
    with pd.ExcelWriter(book) as writer:
        pd.DataFrame({"About": ["Notes on pets.", "See the next sheets."]}).to_excel(
            writer, sheet_name="Me", index=False
        )
        pets("cat", "dog").to_excel(writer, sheet_name="Two", index=False)
        pets("cat", "dog", "eel").to_excel(writer, sheet_name="Three", index=False)
    table = Opened(7, "table_form")["form"]
    upload(table, "pets.xlsx", book.getvalue())
    assert "pets.xlsx, sheet Three: 120 rows, all 3 categories" in said(table) and table.path.endswith("pets.xlsx")
    assert "80 rows, all 2" in said(choose(table, sheet="Two"))
    chosen = choose(table, sheet="Three", categories=("cat", "eel")).value
    restart()
    table = Opened(7, "table_form")["form"]
    assert table.value == chosen and "120 rows, 2 of its 3 categories" in table.describe()
    assert "choose one under “Sheet”" in said(choose(table, sheet="Me"))
    assert "~$pets.xlsx" in said(choose(table, path="~$pets.xlsx"))
    assert "(an example)" in said(choose(table, path=""))


def test_the_form_passes_over_a_yes_or_no_column_and_takes_in_new_categories(tmp_path):
    def write(*animals):
        rows = pets(*animals)
        rows.assign(Fed=["yes", "no"] * (len(rows) // 2), Id=rows.index).to_csv(tmp_path / "pets.csv", index=False)

    write("cat", "dog", "eel")
    form = choose(Opened(7, "table_form")["form"], path=str(tmp_path / "pets.csv"))
    assert (form.input, form.answer) == ("Note", "Pet")
    write("cat", "dog", "eel", "fox", "owl")
    assert len(form.names) == 5 and "200 rows, all 5 categories" in form.describe()
    choose(form, categories=("cat", "dog"))
    write("cat", "dog", "eel", "owl")
    assert (len(form.columns["categories"]), len(form.rows)) == (2, 160)
    choose(form, categories=())
    restart()
    assert Opened(7, "table_form", "table.run")["table"].saved().gold.nunique() == 4


def test_too_few_rows_are_said_first_and_give_no_verdict():
    opened = Opened(7, "table_form")
    upload(opened["form"], "few.csv", pets("cat", "dog")[:14].to_csv(index=False).encode())
    opened.run_cells("table.run", "table.show")
    assert "too few rows" in said(opened["form"], "Report").partition(". ")[0]
    assert lib.Report(opened["table"].saved()).verdict != "reads_labels"


def test_a_tables_result_is_cleared_by_a_refused_upload_and_has_its_own_export(tmp_path):
    opened = Opened(7, "table_form")
    table = opened["form"]
    upload(table, "pets.csv", pets("$5 or $10", "<b>dog</b>").to_csv(index=False).encode())
    opened.run_cells("table.run", "table.show")
    assert "pets.csv" in said(table, "Report") and "never reads the texts" in said(table)
    assert "<b>dog" not in table.views["Report"].words and "mathjax_ignore" in table.views["Report"].words
    page = plain((opened.run_cells("table.export") and tmp_path / "exports/table/report.html").read_text("utf-8"))
    assert re.search(r"80 rows of pets\.csv, in 2 categories.*Hidden names: \w+ is \$5 or \$10", page, re.DOTALL)
    assert said(choose(table, success_rate=0.25), "Report").startswith("Nothing is saved")
    upload(choose(table, success_rate=0.5), "scan.pdf", b"%PDF-1.7 \0\0")
    assert drawn(table, "accuracy") is None and "binary file" in said(table, "Report") and "binary file" in said(table)


def test_the_stateful_walk_goes_from_quote_to_comparison(capsys):
    opened = Opened(7, "def grade", "def learner", "dry_run", "before = ", "after = ", "old = ", "cached")
    assert "calls to remember()" in capsys.readouterr().out
    assert (opened["before"].verdict, opened["after"].verdict) == ("reads_labels", "negligible")
    assert opened["broken"].verdict == "memory_unused" and opened["old"].lift.low > 0
    shares = opened["after"].trace.set_index("stage").share
    assert (shares["memory"], shares["answer"]) == (100, 0) and lib.compare(opened["new"], opened["old"]).gap.high < 0


def test_the_cache_cell_takes_an_async_agent():
    opened = Opened(7, "def grade", "def learner", "dry_run")
    opened.run("plain = learner\nasync def learner(ticket, store):\n    return plain(ticket, store)")
    assert opened.run_cells("def cached")["broken"].verdict == "memory_unused"


def test_a_question_is_answered_from_saved_calls_and_its_slider_makes_none(server):
    opened = Opened(8)
    choice = choose(opened["choice"], seeds=2, orders=4)
    opened.run_cells("open_questions.label_noise")
    section = panels._panels["questions label_noise"]
    assert "Our own run" in said(section, "draw") and "Your run" not in said(section, "draw")
    assert "It has memories of 8 only" in said(choose(section, size=5), "draw")
    choose(section, size=8, other="server:mine", base_url=f"{server.url}/v1")
    assert re.search(r"Your run of server:mine .*\d+ calls missing", said(section, "draw")) and not server.seen
    assert "Our own run" not in said(section, "draw")
    press(section, "Run what is missing")
    assert "server:mine" in set(drawn(section, "draw").model) and "Our own run" not in said(section, "draw")
    asked = len(server.seen)
    for panel, change in ((choice, {"seeds": 3}), (section, {"size": 4})):
        choose(panel, **change)
        assert "calls missing" in said(section, "draw") and "server:mine" not in set(drawn(section, "draw").model)
    assert len(server.seen) == asked


def test_only_the_question_with_an_unanswered_call_offers_to_ask_again(server):
    opened = Opened(8)
    choose(opened["choice"], seeds=2, orders=4, other="server:mine", base_url=f"{server.url}/v1", concurrency=1)
    opened.run_cells("open_questions.wording")
    last = len(server.seen) + 20
    server.script = lambda n, prompt: Reply("I would rather not.", "refusal") if n == last else None
    opened.run_cells("open_questions.label_noise")
    wording, noise = (panels._panels[f"questions {name}"] for name in ("wording", "label_noise"))
    assert "Ask again" not in buttons(wording)
    press(noise, "Ask again")
    assert said(noise) == "Nothing is left to run."


def test_asking_again_in_one_question_mends_another_that_shares_the_call(server):
    opened = Opened(8)
    choose(opened["choice"], seeds=2, orders=4, other="server:mine", base_url=f"{server.url}/v1", concurrency=1)
    task, seed = lib.Routing(), lib.design().seeds[1]
    flipped = [entry.relabelled(1 - entry.reward) for entry in task.history(seed, 8)]
    shared = lib.FORMATS["numbers"].render(task, flipped, task.questions(seed, 4)[0].input).transcript
    server.script = lambda n, prompt: Reply("I would rather not.", "refusal") if shared in prompt else None
    opened.run_cells("open_questions.label_noise", "open_questions.wording")
    wording, noise = (panels._panels[f"questions {name}"] for name in ("wording", "label_noise"))
    assert "invalid" in said(wording, "draw")
    server.script, asked = lambda n, prompt: None, len(server.seen)
    press(noise, "Ask again")
    assert "invalid" not in said(wording, "draw") and len(server.seen) == asked + 1


def test_a_file_in_an_old_code_page_is_read_as_the_form_says(tmp_path):
    pets("кот", "пёс").to_csv(tmp_path / "pets.csv", index=False, encoding="cp866")
    form = choose(Opened(7, "table_form")["form"], path=str(tmp_path / "pets.csv"), encoding="utf-8")
    assert "“Encoding”" in said(form) and "encoding=" not in said(form)
    assert set(choose(form, encoding="cp866").names) == {"кот", "пёс"}


def test_a_hosted_search_on_long_category_names_shows_this_very_search_and_its_curves(server):
    names = {pet: f"questions_about_feeding_or_grooming_a_{pet}" for pet in ("cat", "dog", "eel")}

    def copies_a_success(n, prompt):
        pet = re.findall(r"on (\w+)s", prompt)[-1]
        return Reply(names[pet] if re.search(rf"on {pet}s.*Reward: 1", prompt) else list(names.values())[n % 3])

    server.script, opened = copies_a_success, Opened(9)
    form = opened["form"]
    upload(form, "pets.csv", pets(*names).replace({"Pet": names}).to_csv(index=False).encode())
    choose(form, other="server:mine", base_url=f"{server.url}/v1", price="1,5", embed=None, cases=100)
    opened.run_cells(
        "def agent", "def setting", "def searching", "def finding", "lengths =", "def learning", "def curves"
    )
    assert said(form, "finding").startswith("Nothing is saved") and "about $" in said(form) and not server.seen
    assert "isn't finished" in said(opened["length"], "curves")
    press(choose(form, cap=5), "Run what is missing")
    words = said(form, "finding")
    assert "From your saved results: server:mine" in words and "lib.open_store(" in words
    assert "Nothing is left to run" in said(form)
    press(choose(opened["length"], trials=30), "Run what is missing")
    assert "no_memory" in set(drawn(opened["length"], "curves").condition)
    asked = len(server.seen)
    assert said(choose(form, rated=0.2), "finding").startswith("Nothing is saved") and len(server.seen) == asked


def test_a_change_of_model_reads_only_that_model_s_calls_and_those_once(monkeypatch):
    table = {"table": pets("cat", "dog"), "input": "Note", "answer": "Pet", "out": notebook.folder()}
    choice = notebook.choices("trials", trials=12)
    online = notebook.Subject(choice, lib.learn, lambda: dict(table, agent=choice.model, trials=choice.trials))
    online.run()
    choose(choice, model="ref:copier")
    online.run()
    monkeypatch.setattr(lines, "read_parts", files := Mock(wraps=lines.read_parts))
    assert "Nothing is saved" in said(choose(choice, model="ref:random")) and not files.called
    assert "Nothing is left" in said(choose(choice, model="ref:reader"))
    assert files.call_count == sum('"ref:reader"' in path.read_text() for path in notebook.folder().glob("calls/*"))


def test_a_folder_that_changes_while_it_is_read_once_is_read_again(tmp_path):
    with results_folder.reading_once():
        assert not list(results_folder.read(tmp_path))
        calls = len(lib.run("ref:reader", lib.design("quick", only="fixed", seeds=1), tmp_path))
        assert len(lib.load(tmp_path)) == calls


def test_a_function_s_loop_is_whole_though_its_quote_never_is():
    def agent(note, memory):
        return next((a.output for a in memory if a.reward and a.output in note), "cat")

    table = {"table": pets("cat", "dog"), "input": "Note", "answer": "Pet", "out": notebook.folder()}
    choice = notebook.choices("trials", trials=12)
    online = notebook.Subject(choice, lib.learn, lambda: dict(table, agent=agent, version=1, trials=choice.trials))
    online.run()
    online.show(lib.Report)
    assert choice.describe() == "Nothing is left to run." and "Gap" in said(choice, "Report")
    assert "calls missing" in said(choose(choice, trials=18), "Report")


def test_a_function_that_is_interrupted_in_its_controls_can_go_on():
    asked = []

    def copier(note, memory):
        asked.append(note)
        if len(asked) == breaks_at:
            raise KeyboardInterrupt
        return next((a.output for a in memory), "cat")

    how = {"agent": copier, "table": pets("cat", "dog"), "input": "Note", "answer": "Pet", "version": 1, "trials": 12}
    breaks_at = None
    lib.learn(**how)
    breaks_at = 2 * len(asked) - 3
    choice = notebook.choices()
    notebook.Subject(choice, lib.learn, lambda: dict(how, out=notebook.folder())).run()
    assert "missing" in choice.describe()
    press(choice, "Run what is missing")
    assert choice.describe() == "Nothing is left to run."


def test_with_nothing_saved_an_experiment_has_an_empty_table():
    plan, choice = lib.design("quick"), notebook.choices()
    assert notebook.experiment(choice, lambda: choice.study(lib.Routing(), plan)).saved().empty


def test_the_studio_exports_its_selection_and_names_a_model_that_lacks_the_size(tmp_path):
    plan = lib.design("quick", only="fixed", seeds=2, conditions=[*PAIR, "none"])
    table = pd.concat([lib.run("ref:reader", lib.design(plan, sizes=[8, 16])), lib.run("ref:copier", plan)])
    studio = choose(notebook.figure_studio(table), size=16, conditions=PAIR)
    assert "ref:copier (simulated) has no fixed memory of 16" in said(studio)
    page = plain((studio.export() / "report.html").read_text("utf-8"))
    assert "The planned headline for ref:reader" in page and "Left out" in page
    assert choose(studio, width=5).draw().get_figwidth() == 5
    choose(studio, models=())
    assert all(studio.draw(name).numbers.empty for name in FIGURES[1:])
    with pytest.raises(lib.BadInput, match="at least one model"):
        studio.export()


def test_the_methods_on_screen_are_those_of_the_widgets_and_a_blocked_export_offers_another_folder(tmp_path):
    plan = lib.design("quick", only="fixed", seeds=2, conditions=PAIR)
    for model in ("ref:reader", "ref:copier"):
        lib.run(model, plan, notebook.folder())
    studio = Opened(5, "notebook.results()", "figure_studio", "studio.exporter")["studio"]
    assert "leave out" not in said(exporter(), "exported") and "ref:copier" in said(exporter(), "exported")
    choose(studio, models=studio.models[:1])
    assert not said(exporter(), "exported") and "isn't exported" in said(exporter())
    (tmp_path / "figures" / "methods.md").write_text("My own words.")
    press(exporter(), "Export and download")
    assert "“Folder”" in exporter().bar.stop and not said(exporter(), "exported")
    press(choose(exporter(), folder="second"), "Export and download")
    assert "leave out" in said(exporter(), "exported") and (tmp_path / "second" / "methods.md").exists()
    assert (tmp_path / "figures" / "methods.md").read_text() == "My own words."


def test_the_case_on_screen_is_the_first_that_is_exported(tmp_path):
    opened = Opened(1, "")
    choose(opened["choice"], seed=5, size=3, condition="flipped", format="numbers")
    press(exporter(), "Export and download")
    first = json.loads((tmp_path / "cases" / "chosen.jsonl").read_text().splitlines()[0])
    assert (first["seed"], first["condition"], len(first["memory"])) == (5, "flipped", 3)
    assert first["order"] in said(opened["choice"], "prompt")


def test_a_path_leads_from_where_the_project_was_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr(workspace, "ROOT", tmp_path / "rewardflip" / "main")
    (workspace.ROOT / "notebooks").mkdir(parents=True)
    for here, path in ((tmp_path, "rewardflip/main/results"), (workspace.ROOT / "notebooks", "results")):
        monkeypatch.chdir(here)
        assert notebook.spelled(workspace.ROOT / "results") == path


def test_our_runs_are_marked_wherever_they_are_named_and_give_way_to_the_readers():
    ours = lib.Report(notebook.results())
    assert all("our example" in words for words in [*(f.label for f in ours.findings), *ours.tables["verdicts"].model])
    lib.run("ref:copier", lib.design("quick", seeds=1, loop_seeds=1), notebook.folder())
    assert set(notebook.results().model) == {"ref:copier"}


def test_the_browser_keeps_no_memory_apart_from_no_labels_and_shows_a_second_reply():
    table = lib.run("ref:reader", "quick", readout="sample").assign(second_reply="Plum, then.")
    browser = notebook.reply_browser(table)
    for condition, size, k in (("none", "any", 8), ("no_memory", "8", 0)):
        calls = sum((table.condition == "none") & table.k.isin([k]))
        assert f"Call 1 of {calls}:" in choose(browser, condition=condition, size=size).call()
    assert "Plum, then." in browser.call()


def test_the_browser_filters_and_speaks_plainly():
    table = lib.run("ref:reader", "quick", readout="sample")
    browser = choose(notebook.reply_browser(table), condition="flipped", size="8", outcome="wrong", number=2)
    wrong = table[(table.condition == "flipped") & table.k.isin([8]) & (table.score == 0)]
    assert f"Call 2 of {len(wrong)}" in browser.call() and wrong.prompt.iloc[1] in browser.call()
    assert f"It answered {wrong.answer.iloc[1]}, which is wrong." in browser.call()
    assert "No call" in choose(browser, outcome="refused").call()
    browser = notebook.reply_browser(table.assign(status="refused", answer=None))
    assert "refused to answer" in choose(browser, outcome="wrong").call() and "None" not in browser.call()


def test_results_travel_as_a_zip_and_the_count_keeps_up(tmp_path, monkeypatch):
    box = notebook.results_box()
    table = lib.run("ref:copier", "quick", notebook.folder())
    panels.catch_up()
    assert f"holds {len(table)} calls" in said(box)
    press(box, "Download the results")
    data = (tmp_path / "rewardflip-study.zip").read_bytes()
    assert ".lock" not in zipfile.ZipFile(io.BytesIO(data)).namelist()
    monkeypatch.setenv("REWARDFLIP_RESULTS", str(tmp_path / "next machine"))
    box = notebook.results_box()
    upload(box, "r.zip", b"not a zip")
    assert "isn't a whole zip" in said(box)
    upload(box, "r.zip", data)
    pd.testing.assert_frame_equal(notebook.results(), table)


@contextmanager
def copy_of(files, cut):
    """A loopback copy of these files. `cut` is a list of how to send the next ones: each gives a body and a length."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if (body := files.get(self.path)) is None:
                return self.send_error(404)
            body, length = cut[0](body) if cut else (body, len(body))
            self.send_response(200)
            if length:
                self.send_header("content-length", str(length))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as copy:
        threading.Thread(target=copy.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{copy.server_port}"
        copy.shutdown()


def half_the_lines(body):
    return b"".join(body.splitlines(keepends=True)[: body.count(b"\n") // 2])


CUTS = {
    "short of its length": lambda body: (half_the_lines(body), len(body)),
    "in a line, with no length": lambda body: (half_the_lines(body)[:-9], None),
    "after a line, with no length": lambda body: (half_the_lines(body), None),
}


@pytest.mark.parametrize("how", CUTS)
def test_the_studys_replies_are_fetched_until_they_have_come_whole(monkeypatch, capsys, how):
    plan = lib.design("published", seeds=1, loop_seeds=1, sizes=[8], orders=4, trials=6)
    made, lines = lib.run("ref:reader", plan), defaultdict(str)
    for row in made.itertuples():
        place = {"exp": 1, "k": int(row.k), "i": row.trial} if row.experiment == "fixed" else {"exp": 2, "t": row.trial}
        reply = {"seed": row.seed, "cond": row.condition, "region": row.group, "gold": row.gold, "raw": row.reply}
        line = {"model": "gpt-6-sol", "ans": row.answer} | place | reply
        lines[f"exp{place['exp']}.jsonl"] += json.dumps(line) + "\n"
    lib.run("ref:copier", lib.design("quick", seeds=1, loop_seeds=1), notebook.folder())
    monkeypatch.setitem(STUDY_CALLS, "gpt-6-sol", len(made))
    cut = [CUTS[how]]
    with copy_of({f"/gpt-6-sol/{name}": text.encode() for name, text in lines.items()}, cut) as url:
        monkeypatch.setenv("REWARDFLIP_STUDY_URL", url)
        assert set(notebook.results().source) == {"simulated"}
        assert re.search("without the published replies of .*gpt-6-sol", capsys.readouterr().err)
        cut.clear()
        fetched = notebook.results().query("source == 'imported'")
    assert list(fetched.answer) == list(made.answer) and list(fetched.score) == list(made.score)
    assert "replies of claude-haiku-5-5, qwen3-4b-instruct-2507." in capsys.readouterr().err
    assert len(notebook.results().query("source == 'imported'")) == len(made)


@pytest.mark.parametrize("how", CUTS)
def test_banking77_is_kept_only_whole_and_made_up_tickets_stand_in_by_name(monkeypatch, capsys, how):
    body, cut = pets("cat", "dog").to_csv(index=False, lineterminator="\r\n").encode(), [CUTS[how]]
    monkeypatch.setattr(workspace, "BANKING77_SHA256", hashlib.sha256(body).hexdigest())
    with copy_of({"/test.csv": body}, cut) as url:
        monkeypatch.setenv("REWARDFLIP_BANKING77_URL", f"{url}/test.csv")
        assert notebook.banking77() == workspace.EXAMPLE and "made-up tickets" in capsys.readouterr().err
        cut.clear()
        assert notebook.banking77().read_bytes() == body
    assert notebook.banking77().read_bytes() == body and "CC BY 4.0" in capsys.readouterr().err


def test_on_colab_a_file_comes_through_its_own_dialog_or_by_its_path(monkeypatch, tmp_path):
    lib.run("ref:copier", "quick", tmp_path / "elsewhere")
    zipped = Path(shutil.make_archive(tmp_path / "results", "zip", tmp_path / "elsewhere"))
    monkeypatch.setitem(sys.modules, "google.colab", object())
    monkeypatch.setitem(sys.modules, "google.colab.files", Mock(upload=lambda: {"r.zip": zipped.read_bytes()}))
    first, second = notebook.results_box("first"), notebook.results_box("second")
    press(first, "Add results from a zip")
    assert "can't be read" in said(choose(second, path="nowhere.zip"))
    for box in (first, choose(second, path=str(zipped))):
        assert f"holds {lib.design('quick').calls} calls" in said(box) and "upload" not in box.controls


def test_on_colabs_cpu_a_model_that_does_not_fit_is_sent_to_a_gpu(monkeypatch):
    monkeypatch.setitem(sys.modules, "google.colab", object())
    choice = choose(notebook.choices(), model=workspace.QWEN)
    with pytest.raises(lib.BadInput, match="T4 GPU"), choice.calling(Mock()):
        raise lib.BadInput("It needs 16.4 GB of memory, but 11.0 GB is free.")


def test_on_colab_a_view_is_one_widget_that_follows_the_choices(monkeypatch):
    monkeypatch.setitem(sys.modules, "google.colab", object())
    knobs, _ = sweep(seeds=2)
    widget = knobs.views["accuracy"].widget
    assert "<img" in widget.value and "From your saved results" in widget.value
    choose(knobs, size=5)
    assert "<img" not in widget.value and "Nothing is saved" in widget.value and "Working" not in widget.value
