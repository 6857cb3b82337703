import csv
import json
import re
import shutil
from dataclasses import replace
from html import unescape
from html.parser import HTMLParser

import matplotlib as mpl
import pandas as pd
import pytest

import lib
from lib import notebook
from lib.notebook import panels
from lib.reporting import export, folder, spelling
from lib.reporting.methods import methods, settings
from lib.stats import points

HOSTILE = "=cmd|<script>x</script> $\\frac{$ 50% & _a_ [b](c)"
PAIR = ["true", "flipped"]


@pytest.fixture(scope="module", autouse=True)
def small_pictures():
    with mpl.rc_context({"savefig.dpi": 40}):
        yield


@pytest.fixture(scope="module")
def two():
    reader = lib.run("ref:reader", lib.design("quick", sizes=[8, 16]), readout="sample")
    return pd.concat([reader, lib.run("ref:copier", lib.design("quick"))])


@pytest.fixture(scope="module")
def exported(two, tmp_path_factory):
    return lib.Report(two).export(tmp_path_factory.mktemp("export"))


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr(export, "FIGURES", ())


@pytest.fixture
def no_pictures(monkeypatch):
    """Figures give their numbers and captions, and aren't rendered."""
    monkeypatch.setattr(lib.figures.Chart, "savefig", lambda *_, **__: None)


def visible(html, folded=True):
    """The words of a page; with or without those that are folded away."""
    html = re.sub(r"<style>.*?</style>" + ("" if folded else r"|</summary>.*?</details>"), "", html, flags=re.S)
    return " ".join(re.sub(r"<[^>]*>", " ", html).split())


def test_the_export_is_complete(exported):
    for name in export.FIGURES[:8]:
        starts = [(exported / f"{name}.{kind}").read_bytes()[:4] for kind in ("png", "pdf", "svg")]
        assert starts == [b"\x89PNG", b"%PDF", b"<?xm"] and len(pd.read_csv(exported / f"{name}.csv"))
        assert name in (exported / "captions.md").read_text()
    page = (exported / "report.html").read_text()
    assert page.count('src="data:image/svg') == page.count("src=") >= 8 and "href" not in page
    assert r"\toprule" in (exported / "tables/verdicts.tex").read_text()
    assert json.loads((exported / "report.json").read_text())["selection"] == []


def test_the_page_begins_with_the_finding_and_explains_only_what_it_shows(two, exported, tmp_path, no_figures):
    page = visible((exported / "report.html").read_text())
    assert page.index(lib.Report(two).verdicts[0].finding) < 100
    assert not re.search("picks_zero|_uniform|one_to_one|reads_labels|repeat_after", page)
    assert "Grey band" not in page, "the picture holds its note"
    assert page.count("picks a failed answer It gives") == 1, "a term is defined"
    fixed = lib.Report(two[two.experiment == "fixed"]).export(tmp_path, conditions=PAIR) / "report.html"
    assert not re.search(r"\b(loop|help|harm|exploratory|opposes)\b", visible(fixed.read_text()).split("Terms")[-1])


def test_a_condition_that_is_left_out_is_not_quoted(tmp_path, no_figures):
    report = lib.Report(lib.run("ref:random", lib.design("quick", only="fixed")))
    whole = visible((report.export(tmp_path) / "report.html").read_text())
    chosen = visible((report.export(tmp_path, conditions=PAIR) / "report.html").read_text())
    assert len(re.findall("success_only|right answers", whole)) > 1
    assert re.findall("success_only|right answers", chosen) == ["right answers"], "but for naming it as left out"


def test_the_export_is_the_selection_and_replaces_an_earlier_one(two, exported, tmp_path, monkeypatch, no_pictures):
    out = shutil.copytree(exported, tmp_path / "again")
    monkeypatch.setattr(export, "FIGURES", ("accuracy", "learning_curves"))
    lib.Report(two[two.experiment == "fixed"]).export(out, k=16, conditions=[*PAIR, "none"])
    assert not (out / "learning_curves.png").exists() and not (out / "tables/learning.tex").exists()
    report = json.loads((out / "report.json").read_text())
    assert [(v["model"], v["k"], v["role"]) for v in report["verdicts"]] == [("ref:reader", 16, "secondary")]
    assert "This size is secondary" in visible((out / "report.html").read_text(), folded=False)
    rows = pd.read_csv(out / "accuracy.csv", dtype={"condition": str}, keep_default_na=False)
    assert set(rows.k) == {0, 16} and set(rows.condition) == {"", "true", "flipped", "none", "no_memory"}
    assert set(pd.read_csv(out / "tables/metrics.csv").k) == {0, 16}
    assert "memory of 8" not in (out / "tables/accuracy.md").read_text()
    assert "No results here for ref:copier" in (out / "captions.md").read_text()
    for words in (visible((out / "report.html").read_text(), folded=False), (out / "methods.md").read_text()):
        assert "fixed memories of size 8" in words and "the conditions random labels, shuffled" in words
        assert re.search(r"ref:copier( \(simulated\))? has no fixed memory of 16, only of 8", words)
        assert f"at a memory of 8: reads labels, with a gap of {lib.Report(two).verdicts[0].gap}" in words


def test_the_chosen_size_leads_the_page(two, tmp_path, no_figures):
    page = visible((lib.Report(two[two.model == "ref:reader"]).export(tmp_path, k=16) / "report.html").read_text())
    assert page.index("· fixed memory of 16") < page.index("· its own loop")


def no_failures(attempts):
    return [attempt.relabelled(1) for attempt in attempts]


@pytest.fixture(scope="module")
def with_own():
    return lib.run("ref:reader", lib.design("quick", sizes=[4, 8], conditions=[*PAIR, no_failures]), readout="sample")


def test_a_condition_of_ones_own_is_held_against_true_labels(with_own, tmp_path, monkeypatch):
    monkeypatch.setattr(export, "FIGURES", ("gaps", "accuracy", "learning_curves"))
    report = lib.Report(with_own)
    own, mean = report.contrast("no_failures", "true"), 100 * with_own.query("k == 8").groupby("condition").score.mean()
    assert own.value == pytest.approx(mean["no_failures"] - mean["true"]) and own.high < 0
    cell = f"{points(own.value)} [{points(own.low)}, {points(own.high)}]"
    assert report.tables["conditions"].set_index("condition").loc["no failures", "memory of 8"] == cell
    assert str(own) in " ".join(report.summary().split()) and "its own loop, accuracy under" in report._repr_html_()
    report.export(tmp_path)
    for name in export.FIGURES:
        rows = pd.read_csv(tmp_path / f"{name}.csv").query("metric == 'minus_true'")
        assert set(rows.condition) == {"no_failures"} and rows.low.notna().all()
        assert name == "learning_curves" or rows.query("k == 8").value.item() == own.value
    assert f"no failures minus true labels {cell}" in " ".join(
        lib.figures.accuracy(with_own).axes[0].texts[0].get_text().split()
    )
    assert "a condition of our own called “no failures”" in (tmp_path / "methods.md").read_text()


def test_a_condition_of_ones_own_follows_the_selection(with_own, tmp_path, monkeypatch):
    monkeypatch.setattr(export, "FIGURES", ("gaps", "accuracy"))
    report = lib.Report(with_own)
    page = visible((report.export(tmp_path, k=4) / "report.html").read_text())
    assert str(report.contrast("no_failures", "true", k=4)) in page and "With 8 past attempts in a fixed" not in page
    for conditions in (PAIR, ["flipped", "no_failures"]):
        report.export(tmp_path, conditions=conditions)
        assert not any("minus_true" in path.read_text() for path in tmp_path.rglob("*.csv"))
        assert "accuracy under “" not in (tmp_path / "report.html").read_text()


def test_a_condition_whose_replies_cant_be_read_gets_no_difference_in_words(with_own):
    spoilt = with_own.assign(status=with_own.status.mask(with_own.condition == "no_failures", "unreadable"))
    lines = lib.Report(spoilt).findings[0].own_conditions
    assert len(lines) == 2 and all("can't be compared" in line for line in lines)


def test_one_interval_stands_everywhere(two, tmp_path, monkeypatch, no_pictures):
    monkeypatch.setattr(export, "FIGURES", ("gaps",))
    report = lib.Report(two.query("model == 'ref:reader' and k in (0, 8)"))
    report.export(tmp_path, interval="bootstrap")
    by_seed = report.table.query("k == 8").pivot_table("score", "seed", "condition")
    _, low, high, _ = lib.stats.seed_bootstrap(by_seed["true"] - by_seed["flipped"])
    assert pd.read_csv(tmp_path / "gaps.csv").loc[0, ["low", "high"]].tolist() == pytest.approx([low, high])
    page = visible((tmp_path / "report.html").read_text())
    assert f"[{points(low)}, {points(high)}]" in page and f"Gap {points(report.gap.value)} points:" in page
    assert f"{points(report.gap.low)} to" not in page and f"[{points(report.gap.low)}," not in page
    assert "bootstrap" in page and "t intervals" not in page


def test_the_figures_are_as_wide_as_asked(two, tmp_path, monkeypatch):
    monkeypatch.setattr(export, "FIGURES", ("gaps",))
    lib.Report(two).export(tmp_path, width=3.3)
    assert f'width="{3.3 * 72:.1f}pt"' in (tmp_path / "gaps.svg").read_text()
    with pytest.raises(lib.BadInput, match="inches"):
        lib.Report(two).export(tmp_path, width=600)


def contents(path):
    return {str(file.relative_to(path)): file.read_bytes() for file in path.rglob("*") if file.is_file()}


def test_an_export_replaces_only_what_an_export_wrote(tmp_path):
    (tmp_path / "trace.png").write_bytes(b"mine")
    folder.replace_export(tmp_path, {"gaps.csv": b"1", "tables/old.md": b"1", "by_size.csv": b"1", "methods.md": b"1"})
    (tmp_path / "by_size.csv").write_bytes(b"edited")
    folder.replace_export(tmp_path, {"gaps.csv": b"2", "methods.md": b"2"})
    left = {"trace.png": b"mine", "by_size.csv": b"edited", "gaps.csv": b"2", "methods.md": b"2"}
    assert {name: content for name, content in contents(tmp_path).items() if name != folder.LEDGER} == left
    (tmp_path / "methods.md").write_bytes(b"edited")
    (tmp_path / "link.csv").symlink_to(tmp_path / "nowhere")
    before = contents(tmp_path)
    for name in ("trace.png", "methods.md", "by_size.csv", "link.csv"):
        with pytest.raises(lib.BadInput, match=name):
            folder.replace_export(tmp_path, {"gaps.csv": b"3", name: b"3"})
    assert contents(tmp_path) == before


def test_an_edited_file_is_refused_before_any_figure_is_saved(two, exported, tmp_path, monkeypatch):
    out, report = shutil.copytree(exported, tmp_path / "again"), lib.Report(two)
    monkeypatch.setattr(lib.figures.Chart, "savefig", lambda *_, **__: pytest.fail("A figure was saved."))
    before = contents(out)
    edited = [name for name in before if name not in (folder.LEDGER, "gaps.csv")]
    for name in edited:
        (out / name).write_bytes(before[name] + b" ")
    (out / "formats.png").write_bytes(b"mine, and there is no such figure of these results")
    with pytest.raises(lib.BadInput) as refusal:
        report.export(out)
    assert set(re.findall(r"[\w/]+\.\w+", str(refusal.value).partition("using: ")[2])) == set(edited)


def test_an_interrupted_export_can_be_run_again(tmp_path):
    folder.replace_export(tmp_path, {"a.md": b"1", "b.md": b"1"})
    with pytest.raises(lib.BadInput, match="Can't write"):
        folder.replace_export(tmp_path, {"a.md": b"2", "absent/c.md": b"2", "b.md": b"2"})
    folder.replace_export(tmp_path, {"a.md": b"3", "b.md": b"3"})
    assert contents(tmp_path)["a.md"] == b"3"


def test_an_export_with_no_tables_leaves_no_folder_for_them(tmp_path):
    for files in ({"a.md": b"1"}, {"tables/b.md": b"1"}, {"a.md": b"2"}):
        folder.replace_export(tmp_path, files)
        assert (tmp_path / "tables").exists() == ("tables/b.md" in files)


@pytest.fixture
def open_studio(tmp_path, monkeypatch):
    """As after a restart of the kernel."""
    monkeypatch.setenv("REWARDFLIP_RESULTS", str(tmp_path))

    def opened(table):
        monkeypatch.setattr(panels, "_panels", {})
        return notebook.figure_studio(table)

    return opened


def test_each_file_is_the_figure_on_screen(two, open_studio, monkeypatch, no_pictures):
    names = ("by_size", "copy_versus_read", "trace", "reuse_and_avoidance")
    monkeypatch.setattr(export, "FIGURES", names)
    studio = open_studio(two[two.experiment == "fixed"])
    assert studio.size == "all"
    studio.controls["size"].value, studio.controls["conditions"].value = 16, PAIR
    out = studio.export()
    shown = {name: studio.draw(name).numbers for name in names}
    assert all((out / f"{name}.csv").read_text() == spelling.csv(numbers) for name, numbers in shown.items())
    assert set(shown["by_size"].k) == {0, 8, 16} and set(shown["trace"].k) == {16}
    assert set(shown["reuse_and_avoidance"].condition) == {"true"}


def test_a_later_model_is_exported_and_a_dropped_one_is_named(two, open_studio, no_figures):
    studio = open_studio(two)
    studio.controls["models"].value = studio.models[:1]
    studio = open_studio(pd.concat([two, lib.run("ref:random", lib.design("quick", only="fixed", seeds=2))]))
    out = studio.export()
    assert set(pd.read_csv(out / "tables/metrics.csv").model) == {"ref:reader", "ref:random"}
    assert "leave out the run called “ref:copier (simulated)”" in (out / "methods.md").read_text()


def test_an_empty_selection_is_refused(two, tmp_path):
    with pytest.raises(lib.BadInput, match="sizes here are 8 and 16"):
        lib.Report(two.query("k > 0")).export(tmp_path / "out", k=3)
    assert not (tmp_path / "out").exists()


def test_the_methods_are_two_paragraphs_of_what_was_run(two):
    done, measured = methods(two, 5)
    assert done.count("hidden rule") == 1 and "the flip" in done and "loop on 8 seeds of 12 cases" in done
    assert "For ref:reader, fixed memories of 8 and 16" in done and done.count("For ref:reader") == 1
    assert "gap is" in measured and "lift is" in measured and measured.count("t intervals") == 1
    assert two.template.iloc[0] not in done + measured and two.template.iloc[0] in settings(two)
    fixed = " ".join(methods(two[two.k.isin([8]) & two.condition.isin(PAIR)], 5))
    assert not re.search("loop|lift|no labels|no memory|shuffled", fixed)


def test_the_methods_name_the_format_and_date_no_imported_run(two):
    assert "“numbers” format. That format gives each attempt a line" in methods(two.assign(source="real"), 5)[0]
    assert "last_run_began" in settings(two) and "last_run_began" not in settings(two.assign(source="imported"))


def test_memories_are_told_apart_and_described():
    data = pd.DataFrame([(f"ticket {i}", "abc"[i % 3]) for i in range(60)], columns=["text", "team"])
    how = {"table": data, "input": "text", "answer": "team", "trials": 12, "seeds": 2}
    kept = lib.learn("ref:reader", memory=lib.Memory(keep="successes", pick="recent", size=3), **how)
    noisy = lib.learn("ref:reader", memory=lib.Memory(pick="recent", size=3), feedback=lib.Feedback(0.2, 0.15), **how)
    table = pd.concat([kept.table, noisy.table])
    assert [finding.label for finding in lib.Report(table).findings] == [
        "ref:reader (simulated, keep successes)",
        "ref:reader (simulated, rated 0.2, wrong 0.15, keep all)",
    ]
    done = methods(table, 5)[0]
    assert "each case was shown the 3 latest successes" in done
    assert done.count("feedback was") == 1 and "20% of attempts got a reward, and 15% of rewards were wrong" in done


def test_a_card_shows_an_unused_memory_its_lift_and_each_control():
    kinds = ("billing", "outage")
    cases = [lib.Case(f"{kinds[n % 2]} case {n}", "ab"[n % 2]) for n in range(200)]
    history = [lib.Attempt(f"{kinds[n % 2]} past p{n}", "ab"[n // 2 % 2], n % 2 == n // 2 % 2) for n in range(200)]
    report = lib.flip_test(lambda _, memory: "a", cases, grade=lambda c, o: o == c.answer, history=history)
    shown = unescape(visible(report._repr_html_(), folded=False))
    assert "Memory unused" in shown and "Lift 0.0 points" in shown
    assert report.controls and all(line in shown for line in report.controls)


def test_the_lift_stands_beside_the_gap_and_no_memory_has_its_own_name(two):
    reader = two[two.model == "ref:reader"]
    tables, mean = lib.Report(reader).tables, 100 * reader.groupby(["k", "condition"]).score.mean()
    assert tables["verdicts"].lift[0].startswith(points(mean[8, "true"] - mean[0, "none"]) + " [")
    accuracy = tables["accuracy"].set_index("condition")["memory of 8"].str.partition(" ")[0]
    assert list(accuracy[["no labels", "no memory"]]) == [points(mean[8, "none"]), points(mean[0, "none"])]


def test_cases_are_not_called_seeds(two):
    table = two.query("model == 'ref:reader' and k in (0, 8)")
    info = table["info"].iloc[0]
    report = lib.Report(table.assign(info=replace(info, about=replace(info.about, shared_sizes=(8,)))))
    assert report.tables["verdicts"]["sample"][0] == "8 cases" and "8 cases" in visible(report._repr_html_(), False)
    assert "seed" not in lib.figures.accuracy(report.table).caption + " ".join(methods(report.table, 5))


def test_the_methods_describe_a_run_that_stops_when_settled():
    table = lib.run("ref:reader", lib.design("quick", only="fixed"), stop_early=True)
    words = " ".join(methods(table, 5))
    assert "betting test" in words and "t intervals" not in words
    assert f"on {table.query('k == 8').seed.nunique()} seeds" in words


def test_a_card_shows_the_finding_and_folds_the_rest(two):
    report = lib.Report(two[two.model == "ref:reader"])
    html = report._repr_html_()
    shown = visible(html, folded=False)
    assert report.notes[0] not in shown and report.notes[0] in visible(html)
    assert shown.index(report.verdicts[0].finding) < shown.index("Gap")
    assert f"Gap {report.gap.value:.1f} points" in shown and "simulated" in shown
    assert "mathjax_ignore" in html and not re.search(r"[^-]color:", html), "it takes the colours of its page"


def test_each_format_is_a_row_under_its_model(tmp_path, no_figures):
    plan = lib.design("quick", only="fixed", conditions=PAIR)
    templates = [lib.Template(), lib.Template(success="right", failure="wrong", name="verdicts")]
    table = pd.concat(lib.run(model, plan, template=t) for model in ("ref:reader", "ref:copier") for t in templates)
    cells = lib.Report(table).tables["formats"]
    assert list(cells.columns) == ["model", "format", "accuracy", "gap", "lift"]
    assert list(cells["format"]) == ["numbers", "verdicts"] * 2
    gap = lib.Report(table).verdicts[1].gap
    assert cells.gap[1] == f"{gap.value:.1f} [{gap.low:.1f}, {gap.high:.1f}]"
    assert "Models against formats" in (lib.Report(table).export(tmp_path) / "report.html").read_text()


def test_differences_are_paired_and_signed():
    plan = lib.design("quick", only="fixed", conditions=PAIR)

    def run(model, name, plays):  # a simulated agent can't see a format, so another plays its part
        table = lib.run(plays, plan, template=name)
        return table.assign(model=model, series=f"{model} {name}")

    tables = [run("a", "numbers", "ref:copier"), run("a", "words", "ref:reader"), run("b", "words", "ref:copier")]
    cells = lib.Report(pd.concat(tables)).tables["differences"]
    gap = lib.compare(tables[1], tables[0]).gap
    assert list(cells.model) == ["a (simulated): each format minus numbers", "a (simulated) minus b (simulated)"]
    assert gap.value > 30 and set(cells.gap) == {f"{gap.value:.1f} [{gap.low:.1f}, {gap.high:.1f}]"}


def test_the_export_of_a_users_table_says_what_was_used(tmp_path, no_figures):
    rows = [(f"ticket {i}", ("billing", "outage", "login")[i % 3]) for i in range(90)]
    pd.DataFrame(rows, columns=["text", "team"]).to_csv(tmp_path / "tickets.csv", index=False)
    report = lib.flip_table(tmp_path / "tickets.csv", "text", "team", "ref:reader", seeds=3)
    out = report.export(tmp_path / "out")
    for words in ((out / "methods.md").read_text(), visible((out / "report.html").read_text())):
        assert all(fact in words for fact in ("tickets.csv", "90 rows", "billing", "outage", "login"))


def test_names_and_replies_stay_text(tmp_path, monkeypatch):
    # Between them they have names in rows, titles, ticks and a legend.
    monkeypatch.setattr(export, "FIGURES", ("gaps", "name_preferences", "copy_versus_read"))
    data = pd.DataFrame([(f"{HOSTILE} {i}", f"{HOSTILE} {i % 3}") for i in range(60)], columns=["t", "c"])
    table = lib.flip_table(data, "t", "c", "ref:reader", seeds=3).table.assign(model=HOSTILE.replace("/", ""))
    lib.Report(table).export(tmp_path)
    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.append(tag)
    parser.feed((tmp_path / "report.html").read_text() + lib.Report(table)._repr_html_())
    assert "table" in tags and "script" not in tags
    cells = [
        cell for path in tmp_path.rglob("*.csv") for row in csv.reader(path.read_text().splitlines()) for cell in row
    ]
    assert any(cell.startswith("'=cmd") for cell in cells) and not any(cell.startswith("=") for cell in cells)
    assert not any("<script>" in path.read_text() for path in tmp_path.rglob("*.md"))


def test_escapes():
    table = pd.DataFrame({"name": ["a_b & 50% $x^2$ {\\}|<\n[−1]"]})
    assert spelling.markdown(table).splitlines()[2] == r"| a_b &amp; 50% \$x^2\$ {\\}\|&lt; \[−1\] |"


@pytest.mark.browser
def test_the_page_hides_nothing_on_a_phone(exported):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 390, "height": 800})
        page.goto((exported / "report.html").as_uri())
        page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        hidden = "e => e.getBoundingClientRect().right > 390 || e.clientWidth && e.scrollWidth > e.clientWidth + 1"
        assert page.evaluate(f"[...document.querySelectorAll('body *')].filter({hidden}).map(e => e.tagName)") == []


def test_a_released_export_is_set_aside_whole(tmp_path):
    old = {"report.html": b"<title>Flip test report</title>", "captions.md": b"**gaps.** By model.", "gaps.png": b"old"}
    old |= {"methods.md": b"perhaps edited", "tables/verdicts.tex": b"old"}
    (tmp_path / "tables").mkdir()
    for name, content in (old | {"trace.png": b"mine"}).items():
        (tmp_path / name).write_bytes(content)
    folder.replace_export(tmp_path, {"report.html": b"new", "methods.md": b"new"})
    assert contents(next(tmp_path.glob("earlier-export-*"))) == old
    assert (tmp_path / "trace.png").read_bytes() == b"mine" and (tmp_path / "methods.md").read_bytes() == b"new"
