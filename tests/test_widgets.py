import io
import zipfile

import pandas as pd
import pytest

import lib
from benchmarks.loopback import Loopback
from lib import notebook
from lib.notebook import panels, workspace
from lib.reporting.export import FIGURES


@pytest.fixture(autouse=True)
def new_kernel(tmp_path, monkeypatch):
    monkeypatch.setattr(panels, "_panels", {})
    monkeypatch.setenv("REWARDFLIP_RESULTS", str(tmp_path))
    monkeypatch.setenv("REWARDFLIP_STUDY_URL", (tmp_path / "unreachable").as_uri())
    monkeypatch.setenv("REWARDFLIP_DESIGN", "quick")


def choose(panel, **values):
    for name, value in values.items():
        panel.controls[name].value = value
    return panel


def test_the_size_slider_falls_back_on_the_shipped_run_and_says_so():
    settings = choose(notebook.study_settings("fixed"), model=workspace.SMALL_MODEL, size=16)
    assert settings.saved().k.isin([16]).any() and "ships with the project" in settings.origin
    assert choose(settings, size=5).saved().empty and "ships" not in settings.origin
    assert set(settings.simulated("ref:reader").k) == {5}
    assert choose(settings, size=16, model="ref:random").saved().empty


def test_a_shorter_loop_shows_only_its_own_trials_and_seeds():
    settings = choose(notebook.study_settings("loop"), model="ref:reader", trials=24)
    settings.run()
    shown = choose(settings, trials=13, seeds=3).saved()
    assert len(shown) == 13 * 3 * 2 and shown.block.max() == 2


def test_a_pilot_alone_leaves_every_seed_planned(tmp_path):
    settings = choose(notebook.study_settings("both"), model="ref:reader")
    settings.run("pilot")
    assert settings.saved().seed.nunique() == 1
    settings.run("fixed"), settings.run("loop")
    assert len(settings.saved()) == lib.design("quick").calls and settings.saved().planned.all()


def test_a_paid_model_is_quoted_and_only_runs_under_a_cap(monkeypatch):
    with Loopback() as server:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "made-up-key")
        settings = choose(notebook.study_settings("fixed"), model="anthropic:claude-haiku-5-5", seeds=2)
        settings.run()
        assert not server.seen and "about $" in settings.describe() and settings.readout == "sample"
        assert lib.Report(settings.saved())._repr_html_() == ""
        choose(settings, cap=1).buttons[0].click()
        assert len(settings.saved()) == settings.design.calls and settings.saved().usd.sum() > 0
        server.shutdown()


def test_a_gpu_brings_qwen_and_the_published_design(monkeypatch):
    monkeypatch.delenv("REWARDFLIP_DESIGN")
    for module in ("settings", "model_panel", "questions"):
        monkeypatch.setattr(f"lib.notebook.{module}.has_gpu", lambda: True)
    whole = notebook.study_settings("both")
    assert (whole.spec, whole.design, whole.readout) == (workspace.QWEN, lib.design("published"), "sample")
    others = notebook.study_settings("fixed"), notebook.study_settings("loop"), notebook.question_settings()
    assert {panel.spec for panel in others} == {workspace.QWEN}


def test_the_studio_draws_any_choice_even_none():
    studio = notebook.figure_studio(notebook.results())
    assert studio.size == 8 and len(studio.draw().numbers)
    assert set(choose(studio, conditions=("true",), size=4).draw().numbers.condition.dropna()) == {"true"}
    choose(studio, models=())
    assert all(studio.draw(name).numbers.empty for name in FIGURES[1:])
    with pytest.raises(lib.BadInput, match="at least one model"):
        studio.export()


def test_the_browser_filters_and_keeps_markup_as_text():
    table = lib.run("ref:reader", "quick", readout="sample").assign(reply="<script>")
    browser = choose(notebook.reply_browser(table), condition="flipped", size="8", outcome="wrong", number=2)
    wrong = table[(table.condition == "flipped") & table.k.isin([8]) & (table.score == 0)]
    assert f"Call 2 of {len(wrong)}" in browser.call() and wrong.prompt.iloc[1] in browser.call()
    assert "<script>" not in panels.paragraph(browser.call())
    assert "No call" in choose(browser, outcome="refused").call()


def test_results_travel_as_a_zip(tmp_path, monkeypatch):
    table = lib.run("ref:copier", "quick", notebook.folder())
    notebook.results_box().buttons[0].click()
    data = (tmp_path / "rewardflip-study.zip").read_bytes()
    assert ".lock" not in zipfile.ZipFile(io.BytesIO(data)).namelist()
    monkeypatch.setenv("REWARDFLIP_RESULTS", str(tmp_path / "next machine"))
    file = {
        "name": "r.zip",
        "type": "",
        "size": len(data),
        "content": memoryview(data),
        "last_modified": pd.Timestamp(0),
    }
    choose(notebook.results_box(), upload=(file,))
    pd.testing.assert_frame_equal(notebook.results(), table)


def test_the_published_replies_are_fetched_where_they_can_be(reference_data, monkeypatch, capsys):
    monkeypatch.setenv("REWARDFLIP_STUDY_URL", (reference_data / "published-replies").as_uri())
    assert notebook.results().source.value_counts()["imported"] == 2700
    assert "without the published replies of claude-haiku-5-5" in capsys.readouterr().err
