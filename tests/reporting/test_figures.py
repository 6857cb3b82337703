import json
import pickle
from functools import cache
from itertools import combinations

import matplotlib as mpl
import pandas as pd
import pytest
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.image import imread
from matplotlib.text import Text

import lib
from lib import figures, open_questions
from lib.reporting.figures import lettering
from lib.reporting.figures.marks import palette
from lib.reporting.memories import in_words
from lib.reporting.names import SOURCES, labels
from lib.reporting.selection import Selection
from lib.reporting.terms import called
from tests.support import ROOT

pytestmark = pytest.mark.filterwarnings("error")

PUBLISHED = pd.read_csv(ROOT / "data" / "published.csv")
OF_A_TABLE = [
    "accuracy",
    "by_size",
    "gaps",
    "learning_curves",
    "reuse_and_avoidance",
    "copy_versus_read",
    "name_preferences",
    "formats",
    "trace",
]
ONE_PANEL = [name for name in OF_A_TABLE if name not in ("reuse_and_avoidance", "formats")]
LONG = "A retrieval agent w/o reranker, for $5 or $10 a run"


@pytest.fixture(scope="module")
def reader():
    return lib.run("ref:reader", lib.design("quick", sizes=[4, 8]), readout="sample")


@pytest.fixture(scope="module")
def two(reader):
    return pd.concat([reader, lib.run("ref:copier", lib.design("quick", conditions=["true", "flipped", "none"]))])


def shown_texts(figure):
    """Every text that a drawing of the figure shows, with its box."""
    shown, draw = [], Text.draw
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Text, "draw", lambda text, renderer: (shown.append(text), draw(text, renderer)))
        figure.canvas.draw()
    texts = [text for text in dict.fromkeys(shown) if text.get_visible() and text.get_text()]
    return [(text.get_text(), Text.get_window_extent(text)) for text in texts]


def words(figure):
    return " ".join(" ".join(text.get_text() for text in figure.findobj(Text)).split())


def assert_legible(chart):
    texts = [(text, box.padded(-1.5)) for text, box in shown_texts(chart)]
    assert texts
    assert [text for text, box in texts if not (chart.bbox.contains(*box.min) and chart.bbox.contains(*box.max))] == []
    assert [(a, b) for (a, first), (b, second) in combinations(texts, 2) if first.overlaps(second)] == []


@pytest.mark.parametrize("name", ["accuracy", "by_size", "gaps", "learning_curves", "reuse_and_avoidance", "formats"])
def test_each_number_is_the_reports_own_with_the_same_interval(two, name):
    report = lib.Report(two)
    numbers = getattr(figures, name)(two).numbers
    numbers = numbers.query("metric != 'seed_accuracy'").replace({"condition": {"no_memory": "none"}})
    columns = ["series", "scope", "metric", "condition", "k", "block", "value", "low", "high", "seeds"]

    def rows(frame):
        return {tuple(None if pd.isna(cell) else cell for cell in row) for row in frame[columns].to_numpy()}

    in_json = pd.DataFrame(json.loads(json.dumps(report.as_json()))["metrics"])
    assert len(numbers) > 3 and rows(numbers) <= rows(report.metrics) == rows(in_json)


def test_the_marks_are_where_the_numbers_say(reader):
    chart = figures.accuracy(reader, 4)
    (ax,) = chart.axes
    names = {text.xy[1]: text.get_text() for text in ax.texts if getattr(text, "xy", [1])[0] == 0 and text.get_text()}
    _, bars = (drawn for drawn in ax.collections if isinstance(drawn, LineCollection))
    dots, seeds = (drawn.get_offsets() for drawn in ax.collections if isinstance(drawn, PathCollection))
    drawn = {
        names[min(names, key=lambda at: abs(at - 0.6 - y))]: (x, *bar.reshape(-1, 2)[:, 0])
        for (x, y), bar in zip(dots, bars.get_segments(), strict=True)
    }
    for row in chart.numbers.query("metric == 'accuracy'").itertuples():
        assert drawn[called(row.condition)] == (row.value, row.low, row.high)
    by_seed = reader.query("k in (0, 4)").groupby(["k", "condition", "seed"]).score.mean()
    assert sorted(seeds[:, 0]) == sorted(100 * by_seed)
    reported = lib.Report(reader).metrics.query("metric == 'accuracy' and condition == 'true' and k == 4")
    assert figures.accuracy(reader, 4, ["true"], interval="bootstrap").numbers.low[1] == reported.bootstrap_low.item()


def test_added_seeds_are_pooled_and_said(tmp_path):
    for seeds in (4, 6):
        table = lib.run("ref:reader", lib.design("quick", only="fixed", seeds=seeds, conditions=["true"]), tmp_path)
    chart = figures.accuracy(table)
    assert chart.numbers.value[1] == pytest.approx(100 * table.query("k == 8").score.mean())
    assert "6 seeds (2 added later)" in words(chart)


@pytest.mark.parametrize("width", [3.3, 7])
@pytest.mark.parametrize("name", ["design_diagram", *OF_A_TABLE])
def test_nothing_is_clipped_or_overlaps(two, name, width):
    published = PUBLISHED[PUBLISHED.model.str.startswith("gpt")]
    table = two.assign(template=two.series, model="ref:copier") if name == "formats" else two
    chart = Selection(published=published).chart(name, table, width=width, names={"ref:copier": LONG})
    assert chart.get_figwidth() == pytest.approx(width)
    assert_legible(chart)
    if name != "design_diagram":
        assert "simulated" in words(chart) and "A retrieval" in words(chart) and "ref:copier" not in words(chart)
        assert (SOURCES["published"] in words(chart)) == (chart.numbers.source == "published").any()


@pytest.mark.parametrize("dpi", [60, 80])
def test_the_note_is_not_clipped_at_a_low_resolution(reader, tmp_path, dpi):
    for width in (7, 8, 9):
        figures.copy_versus_read(reader, width=width).savefig(tmp_path / "map.png", dpi=dpi)
        assert (imread(tmp_path / "map.png")[:, -2:] == 1).all()


@pytest.mark.parametrize(
    "subset",
    ["experiment == 'loop'", "k == 0", "k == 4 and condition == 'shuffled'", "seed in (10001, 20001)", "seed < 0"],
)
def test_any_subset_draws(reader, subset):
    for name in OF_A_TABLE:
        chart = getattr(figures, name)(reader.query(subset))
        if name in ("gaps", "by_size"):
            assert_legible(chart)
        assert ("Nothing to draw" in chart.caption) == chart.numbers.empty


@pytest.mark.parametrize("name", ONE_PANEL)
def test_one_panel_goes_into_the_users_axes_and_leaves_the_rest_alone(reader, name):
    figure = Figure((11, 4))
    other, ax = figure.subplots(1, 2)
    before = dict(mpl.rcParams), len(other.get_children()), ax.get_position().bounds
    assert getattr(figures, name)(reader, ax=ax) is ax
    assert ax.has_data() and len(ax.numbers) and ax.caption and "simulated" in words(ax)
    assert before == (dict(mpl.rcParams), len(other.get_children()), ax.get_position().bounds)
    assert figure.axes == [other, ax] and not figure.texts and figure.get_layout_engine() is None


def test_bad_choices_are_refused(two):
    with pytest.raises(lib.BadInput, match="2 panels"):
        figures.accuracy(two, ax=Figure().subplots())
    with pytest.raises(lib.BadInput, match="inches"):
        figures.gaps(two, width=600)
    with pytest.raises(lib.BadInput, match="calibrated or bootstrap"):
        figures.by_size(two, interval="wide")


def test_the_users_font_and_size_are_obeyed(reader):
    with mpl.rc_context({"font.family": "serif", "font.size": 14}):
        chart = figures.accuracy(reader, width=7)
        assert_legible(chart)
    texts = [text for text in chart.findobj(Text) if text.get_text()]
    assert {text.get_fontfamily()[0] for text in texts} == {"serif"}
    assert max(text.get_size() for text in texts) == chart.axes[0].xaxis.label.get_size() == 14


@pytest.mark.parametrize("name", OF_A_TABLE)
def test_an_invalid_run_is_marked(reader, name):
    spoilt = reader.assign(status=reader.status.mask(reader.trial % 4 == 3, "unreadable"))
    chart = getattr(figures, name)(spoilt)
    assert "INVALID" in words(chart) and "draw no conclusion" in chart.caption


def test_the_axis_gives_the_blocks_real_length():
    table = lib.run("ref:reader", lib.design("quick", only="loop", loop_seeds=2, trials=9))
    assert figures.learning_curves(table).axes[0].get_xlabel() == "Trial, in blocks of 9"


def test_the_lift_is_drawn_beside_the_gap(reader):
    mean = 100 * reader.groupby(["k", "condition"]).score.mean()
    gap, lift = (mean[8, "true"] - other for other in (mean[8, "flipped"], mean[0, "none"]))
    assert f"reads labels gap {gap:.1f} lift {lift:.1f}" in words(figures.gaps(reader))
    assert f"gap {gap:.1f} lift {lift:.1f}" in words(figures.formats(reader))


def test_no_conditions_leave_no_memory_and_warn_of_nothing(reader):
    for name in OF_A_TABLE:
        chart = Selection(conditions=[]).chart(name, reader)
        chart._repr_png_()
        assert set(chart.numbers.get("condition", pd.Series()).dropna()) <= {"no_memory"}


def test_each_models_key_is_the_mark_at_its_own_point_of_the_map(two):
    chart = figures.copy_versus_read(two)
    (ax,) = chart.axes
    points = {(line.get_marker(), line.get_color()): tuple(line.get_xydata()[0]) for line in ax.lines}
    assert len(ax.get_legend().texts) == 2
    for key, mark in zip(ax.get_legend().texts, ax.get_legend().legend_handles, strict=True):
        row = chart.numbers.set_index("model").loc[key.get_text().split()[0]]
        assert points[mark.get_marker(), mark.get_color()] == (row["copy"], row["read"])


def test_a_curves_legend_is_in_the_order_of_its_ends_and_its_ticks_are_at_the_sizes(reader):
    chart = figures.by_size(reader, ["flipped", "true", "failure_only"], width=3.3)
    (ax,) = chart.axes
    keys = [key.get_text() for key in ax.get_legend().texts]
    assert keys.index(called("true")) < keys.index("chance") < keys.index(called("flipped"))
    assert {0, 4, 8} <= set(ax.get_xticks()) and called("failure_only") in keys


def test_learning_is_drawn_by_trial_beside_its_baseline_even_without_its_texts():
    data = pd.read_csv(ROOT / "data" / "generated_tickets.csv")
    memory = lib.Memory(keep="successes")
    result = lib.learn("ref:reader", table=data, input="text", answer="team", memory=memory, trials=90, seeds=2)
    blank = result.table.assign(input=result.table.input.factorize()[0], prompt=None)
    chart = figures.learning_curves(blank)
    assert_legible(chart)
    drawn = [line.get_xydata().tolist() for line in chart.axes[0].lines]
    means = 100 * blank.groupby(["condition", blank.trial // 30]).score.mean()
    for heights in (blank["info"].iloc[0].about.baseline, means["true"], means["flipped"], means["no_memory"]):
        assert [[x, pytest.approx(y)] for x, y in zip((15.5, 45.5, 75.5), heights, strict=True)] in drawn
    assert f"lift {means['true', 2] - means['no_memory', 2]:.1f}" in words(chart)
    assert in_words(memory) in chart.caption
    assert "vote, no model" in words(chart) and "no memory" in words(chart) and "ceiling" not in words(chart)


def test_dollars_are_not_mathematics(reader):
    chart = figures.gaps(reader, names={"ref:reader": "$5 or $10"})
    assert r"\$5 or \$10" in words(chart)


def test_another_installed_font_supplies_what_the_users_lacks(reader):
    with mpl.rc_context({"font.family": "cmss10"}):
        assert lettering.fitted("Жук", 9) == "Жук"
        chart = figures.name_preferences(reader, names={"ref:reader": "Жук"})
    chart._repr_png_()  # a missing glyph would warn


def test_characters_that_no_font_has_get_one_notice(reader, monkeypatch, capsys):
    monkeypatch.setattr(lettering, "_characters", lambda path: range(0x3000))
    monkeypatch.setattr(lettering, "_font_with", cache(lettering._font_with.__wrapped__))
    lettering._say_once.cache_clear()
    for draw in (figures.gaps, figures.name_preferences):
        draw(reader, names={"ref:reader": "客服"})._repr_png_()
    assert capsys.readouterr().err.count("No installed font") == 1


def test_an_agents_name_stays_whole(reader):
    for model, name in [("agent:RAG w/o reranker", "RAG w/o reranker"), ("hf:Qwen/Qwen3-4B", "Qwen3-4B")]:
        (label,) = labels(reader.assign(model=model, source="real")).values()
        assert label.startswith(f"{name}, ")


def test_every_condition_has_a_colour_of_its_own():
    colours = palette(["true", "zeroed", "irrelevant", "flip_failures", "noise_10", "drop_oldest"])
    for first, second in combinations(map(to_rgb, colours.values()), 2):
        assert sum(abs(a - b) for a, b in zip(first, second, strict=True)) > 0.3


def test_the_landmarks_stand_where_the_reference_agents_do():
    plan = lib.design(only="fixed", seeds=4, sizes=[8], conditions=["true", "flipped", "none"])
    copier, reader = (figures.copy_versus_read(lib.run(model, plan)).numbers for model in ("ref:copier", "ref:reader"))
    weights = [numbers.sort_values("model")[["copy", "read"]].to_numpy() for numbers in (copier, reader)]
    assert len(copier) == 3 and weights[0] == pytest.approx(weights[1], abs=1e-3)


def test_the_trace_marks_what_cant_be_seen():
    cases = [lib.Case(f"case {n}", "yes") for n in range(40)]
    history = [lib.Attempt(f"past {n}", "yes" if n % 2 else "no", n % 2) for n in range(40)]
    report = lib.flip_test(lambda _, memory: "yes", cases, grade=lambda c, o: o == c.answer, history=history, seeds=2)
    chart = figures.trace(report.table)
    pd.testing.assert_frame_equal(chart.numbers.drop(columns="invalid"), report.trace)
    assert [text.get_text() for text in chart.axes[0].texts[1:5]] == ["100.0", "unseen", "0.0", "0.0"]


def test_the_trace_that_finds_a_broken_store_is_not_called_invalid():
    cases = [lib.Case(f"case {n}", "yes") for n in range(40)]
    history = [lib.Attempt(f"past {n}", "yes" if n % 2 else "no", n % 2) for n in range(40)]
    store = {"new_memory": list, "remember": lambda memory, attempt: memory.append(attempt.output)}
    report = lib.flip_test(lambda _, memory: "yes", cases, grade=lambda c, o: o == c.answer, history=history, **store)
    chart = figures.trace(report.table)
    assert report.verdict == "invalid" and "INVALID" in words(figures.gaps(report.table))
    assert chart.numbers.share[0] == 0 and "INVALID" not in words(chart) and "no conclusion" not in chart.caption


@pytest.mark.parametrize("name", OF_A_TABLE)
def test_a_part_of_a_figure_shows_its_own_series_under_their_whole_names(two, name):
    designs = two.model.map({"ref:reader": "design_one", "ref:copier": "design_two"})
    chart = getattr(figures, name)(two.assign(model="twin", design=designs), width=3.3)
    first, second = (chart.plot._replace(series=[series]).drawn(None, 3.3) for series in chart.plot.series)
    assert "design_one" in words(first) and "design_two" not in words(first)
    assert "design_two" in words(second) and "design_one" not in words(second)
    assert second.get_figheight() < chart.get_figheight()
    assert_legible(second)


def test_a_tight_box_keeps_the_note(reader):
    chart = figures.gaps(reader)
    chart.draw_without_rendering()
    assert chart.get_tightbbox().y0 <= chart.note.get_window_extent().y0 / chart.dpi


def test_a_figure_can_be_pickled(reader):
    chart = figures.accuracy(reader)
    assert words(pickle.loads(pickle.dumps(chart))) == words(chart)


def test_formats_are_named_and_not_hashed(reader):
    lesson = lib.run("ref:reader", lib.design("quick", only="fixed"), template="lesson", readout="sample")
    both = pd.concat([reader, lesson])
    first, second = labels(both).values()
    assert "numbers" in first and "lesson" in second
    assert "ref:reader, lesson format" in words(figures.formats(both))


@pytest.mark.parametrize("width", [3.3, 7])
def test_long_variants_fit(two, width):
    variants = ["no noise", "a quarter of labels", "unquestionably-hyphenated", "half", "all of them"]
    gaps = figures.gaps(two).numbers.query("experiment == 'fixed' and metric == 'gap'")
    numbers = pd.concat(gaps.assign(variant=variant, ideal=50) for variant in variants)
    assert_legible(figures.variants(numbers, "Labels flipped", "Gap (points)", ["ideal"], width=width))


def test_a_questions_figure_names_each_format_and_keeps_them_apart():
    answers = [open_questions.ask(open_questions.wording, "ref:reader", "quick", template=t) for t in (None, "lesson")]
    figure = figures.variants(pd.concat(answer.numbers for answer in answers), "Wording", "Gap (points)")
    shown = {text for text, _ in shown_texts(figure)}
    assert {"ref:reader, numbers format", "ref:reader, lesson format"} <= shown


def test_seeds_that_have_only_answered_with_no_memory_are_counted_apart():
    table = lib.run("ref:reader", lib.design("quick", only="fixed", seeds=12))
    stopped = table[(table.k == 0) | (table.seed < table.seed.min() + 8)]
    assert "8 seeds, 32 cases; 12 seeds with no memory" in " ".join(words(figures.accuracy(stopped)).split())
