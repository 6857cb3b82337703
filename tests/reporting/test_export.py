"""An export holds every figure, table and text, and shows the user's names and replies only as text."""

import csv
import json
import re
import shutil
from html.parser import HTMLParser

import pandas as pd
import pytest

import lib
from lib.reporting import export, folder
from lib.reporting.methods import methods, settings_json
from lib.reporting.terms import condition_in_words
from lib.stats import points
from tests.reporting.helpers import PAIR, files_in, page_text

MARKUP = "=cmd|<script>x</script> $\\frac{$ 50% & _a_ [b](c)"


def test_the_export_is_complete(full_export):
    for name in export.FIGURES[:8]:
        starts = [(full_export / f"{name}.{kind}").read_bytes()[:4] for kind in ("png", "pdf", "svg")]
        assert starts == [b"\x89PNG", b"%PDF", b"<?xm"]
        assert len(pd.read_csv(full_export / f"{name}.csv"))
        assert name in (full_export / "captions.md").read_text()
    page = (full_export / "report.html").read_text()
    assert page.count('src="data:image/svg') == page.count("src=") >= 8 and "href" not in page
    assert r"\toprule" in (full_export / "tables/verdicts.tex").read_text()
    assert json.loads((full_export / "report.json").read_text())["selection"] == []


def test_an_export_with_the_bootstrap_interval_shows_no_other(reader_and_copier, tmp_path, export_only):
    export_only("gaps", render=False)
    report = lib.Report(reader_and_copier.query("model == 'ref:reader' and k in (0, 8)"))
    report.export(tmp_path, interval="bootstrap")
    by_seed = report.table.query("k == 8").pivot_table("score", "seed", "condition")
    _, low, high, _ = lib.stats.seed_bootstrap(by_seed["true"] - by_seed["flipped"])
    assert pd.read_csv(tmp_path / "gaps.csv").loc[0, ["low", "high"]].tolist() == pytest.approx([low, high])
    page = page_text((tmp_path / "report.html").read_text())
    assert f"[{points(low)}, {points(high)}]" in page and f"The gap is {points(report.gap.value)} points," in page
    assert f"{points(report.gap.low)} to" not in page and f"[{points(report.gap.low)}," not in page
    assert "bootstrap" in page and "t intervals" not in page


def test_the_figures_are_as_wide_as_asked(reader_and_copier, tmp_path, export_only):
    export_only("gaps")
    lib.Report(reader_and_copier).export(tmp_path, width=3.3)
    assert f'width="{3.3 * 72:.1f}pt"' in (tmp_path / "gaps.svg").read_text()
    with pytest.raises(lib.BadInput, match="inches"):
        lib.Report(reader_and_copier).export(tmp_path, width=600)


def test_edited_files_are_named_before_any_figure_is_saved(reader_and_copier, full_export, tmp_path, monkeypatch):
    out = shutil.copytree(full_export, tmp_path / "again")
    monkeypatch.setattr(lib.figures.Chart, "savefig", lambda *_, **__: pytest.fail("A figure was saved."))
    before = files_in(out)
    edited = [name for name in before if name not in (folder.LEDGER, "gaps.csv")]
    for name in edited:
        (out / name).write_bytes(before[name] + b" ")
    (out / "formats.png").write_bytes(b"mine, and there is no such figure of these results")
    with pytest.raises(lib.BadInput) as refusal:
        lib.Report(reader_and_copier).export(out)
    assert set(re.findall(r"[\w/]+\.\w+", str(refusal.value).partition(str(out))[2])) == set(edited)


def test_the_export_of_a_users_table_says_what_was_used(tmp_path, export_only):
    export_only()
    rows = [(f"ticket {i}", ("billing", "outage", "login")[i % 3]) for i in range(90)]
    pd.DataFrame(rows, columns=["text", "team"]).to_csv(tmp_path / "tickets.csv", index=False)
    report = lib.flip_table(tmp_path / "tickets.csv", "text", "team", "ref:reader", seeds=3)
    out = report.export(tmp_path / "out")
    for words in ((out / "methods.md").read_text(), page_text((out / "report.html").read_text())):
        assert all(fact in words for fact in ("tickets.csv", "90 rows", "billing", "outage", "login"))


def test_names_and_replies_stay_text(tmp_path, export_only):
    export_only("gaps", "name_preferences", "copy_versus_read")  # these put names in rows, titles, ticks and a legend
    data = pd.DataFrame([(f"{MARKUP} {i}", f"{MARKUP} {i % 3}") for i in range(60)], columns=["t", "c"])
    table = lib.flip_table(data, "t", "c", "ref:reader", seeds=3).table.assign(model=MARKUP.replace("/", ""))
    lib.Report(table).export(tmp_path)

    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.append(tag)
    parser.feed((tmp_path / "report.html").read_text() + lib.Report(table)._repr_html_())
    assert "table" in tags and "script" not in tags

    rows = [row for path in tmp_path.rglob("*.csv") for row in csv.reader(path.read_text().splitlines())]
    cells = [cell for row in rows for cell in row]
    assert any(cell.startswith("'=cmd") for cell in cells) and not any(cell.startswith("=") for cell in cells)
    assert not any("<script>" in path.read_text() for path in tmp_path.rglob("*.md"))


def test_the_methods_give_what_was_run_once_and_nothing_else(reader_and_copier):
    table = reader_and_copier
    words = " ".join(methods(table, 5))
    assert words.count("hidden rule") == words.count("t intervals") == 1
    assert all(fact in words for fact in ("8 seeds of 12 cases", "8 and 16", "gap is", "lift is"))
    assert table.template.iloc[0] not in words and table.template.iloc[0] in settings_json(table)
    one_size_and_two_conditions = " ".join(methods(table[table.k.isin([8]) & table.condition.isin(PAIR)], 5))
    for not_run in (
        "loop",
        "lift",
        condition_in_words("none"),
        condition_in_words("no_memory"),
        condition_in_words("shuffled"),
    ):
        assert not_run not in one_size_and_two_conditions


def test_the_methods_name_a_real_models_format_and_date_no_imported_run(reader_and_copier):
    assert "“numbers” format" in " ".join(methods(reader_and_copier.assign(source="real"), 5))
    assert "last_run_began" in settings_json(reader_and_copier)
    assert "last_run_began" not in settings_json(reader_and_copier.assign(source="imported"))


def test_the_methods_describe_a_run_that_stops_early():
    table = lib.run("ref:reader", lib.design("quick", only="fixed"), stop_early=True)
    words = " ".join(methods(table, 5))
    assert "betting test" in words and "t intervals" not in words
    assert f"on {table.query('k == 8').seed.nunique()} seeds" in words
