"""These tests check that figures stay legible at any width, in any font, and in the user's own axes."""

import pickle
from functools import cache
from itertools import combinations

import matplotlib as mpl
import pandas as pd
import pytest
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.image import imread
from matplotlib.text import Text

import lib
from lib import figures
from lib.reporting.figures import text as figure_text
from lib.reporting.figures.colours import palette
from lib.reporting.names import SOURCES
from lib.reporting.selection import Selection
from tests.support import ROOT
from tests.support.figures import (
    TABLE_FIGURES,
    all_text,
    assert_legible,
    reader_and_copier_results,
    reader_results,
)

pytestmark = pytest.mark.filterwarnings("error")

PUBLISHED = pd.read_csv(ROOT / "data" / "published.csv")
ONE_PANEL = [name for name in TABLE_FIGURES if name not in ("reuse_and_avoidance", "formats")]
LONG_NAME = "A retrieval agent w/o reranker, for $5 or $10 a run"


@pytest.fixture(scope="module")
def reader():
    return reader_results()


@pytest.fixture(scope="module")
def reader_and_copier():
    return reader_and_copier_results()


@pytest.mark.parametrize("width", [3.3, 7])
@pytest.mark.parametrize("name", ["design_diagram", *TABLE_FIGURES])
def test_nothing_is_clipped_or_overlaps(reader_and_copier, name, width):
    published = PUBLISHED[PUBLISHED.model.str.startswith("gpt")]
    table = (
        reader_and_copier.assign(template=reader_and_copier.series, model="ref:copier")
        if name == "formats"
        else reader_and_copier
    )
    chart = Selection(published=published).chart(name, table, width=width, names={"ref:copier": LONG_NAME})
    assert chart.get_figwidth() == pytest.approx(width)
    assert_legible(chart)
    if name != "design_diagram":
        assert (
            "simulated" in all_text(chart) and "A retrieval" in all_text(chart) and "ref:copier" not in all_text(chart)
        )
        assert (SOURCES["published"] in all_text(chart)) == (chart.numbers.source == "published").any()


@pytest.mark.parametrize("dpi", [60, 80])
def test_the_note_is_not_clipped_at_a_low_resolution(reader, tmp_path, dpi):
    for width in (7, 8, 9):
        figures.copy_versus_read(reader, width=width).savefig(tmp_path / "map.png", dpi=dpi)
        assert (imread(tmp_path / "map.png")[:, -2:] == 1).all()


@pytest.mark.parametrize(
    "subset",
    ["experiment == 'loop'", "k == 0", "k == 4 and condition == 'shuffled'", "seed in (10001, 20001)", "seed < 0"],
)
def test_every_figure_draws_any_subset_of_the_rows(reader, subset):
    for name in TABLE_FIGURES:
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
    assert ax.has_data() and len(ax.numbers) and ax.caption and "simulated" in all_text(ax)
    assert before == (dict(mpl.rcParams), len(other.get_children()), ax.get_position().bounds)
    assert figure.axes == [other, ax] and not figure.texts and figure.get_layout_engine() is None


def test_a_bad_ax_width_or_interval_is_refused(reader_and_copier):
    with pytest.raises(lib.BadInput, match="2 panels"):
        figures.accuracy(reader_and_copier, ax=Figure().subplots())
    with pytest.raises(lib.BadInput, match=r"width.*600"):
        figures.gaps(reader_and_copier, width=600)
    with pytest.raises(lib.BadInput, match="'wide'"):
        figures.by_size(reader_and_copier, interval="wide")


def test_the_users_font_and_size_are_obeyed(reader):
    with mpl.rc_context({"font.family": "serif", "font.size": 14}):
        chart = figures.accuracy(reader, width=7)
        assert_legible(chart)
    texts = [text for text in chart.findobj(Text) if text.get_text()]
    assert {text.get_fontfamily()[0] for text in texts} == {"serif"}
    assert max(text.get_size() for text in texts) == chart.axes[0].xaxis.label.get_size() == 14


def test_dollar_signs_in_a_name_are_not_read_as_mathematics(reader):
    chart = figures.gaps(reader, names={"ref:reader": "$5 or $10"})
    assert r"\$5 or \$10" in all_text(chart)


def test_another_installed_font_supplies_missing_characters(reader):
    with mpl.rc_context({"font.family": "cmss10"}):
        assert figure_text.wrap("Жук", 9) == "Жук"
        chart = figures.name_preferences(reader, names={"ref:reader": "Жук"})
    chart._repr_png_()  # a missing glyph would warn


def test_characters_that_no_font_has_get_one_notice(reader, monkeypatch, capsys):
    monkeypatch.setattr(figure_text, "_code_points", lambda path: range(0x3000))
    monkeypatch.setattr(figure_text, "_font_with", cache(figure_text._font_with.__wrapped__))
    figure_text._warn_of_missing_font.cache_clear()
    for draw in (figures.gaps, figures.name_preferences):
        draw(reader, names={"ref:reader": "客服"})._repr_png_()
    assert capsys.readouterr().err.count("No installed font") == 1


def test_every_condition_has_a_colour_of_its_own():
    colours = palette(["true", "zeroed", "irrelevant", "flip_failures", "noise_10", "drop_oldest"])
    for first, second in combinations(map(to_rgb, colours.values()), 2):
        assert sum(abs(a - b) for a, b in zip(first, second, strict=True)) > 0.3


@pytest.mark.parametrize("name", TABLE_FIGURES)
def test_each_part_of_a_split_figure_keeps_the_names_that_tell_runs_apart(reader_and_copier, name):
    designs = reader_and_copier.model.map({"ref:reader": "design_one", "ref:copier": "design_two"})
    chart = getattr(figures, name)(reader_and_copier.assign(model="twin", design=designs), width=3.3)
    first, second = (chart.plot._replace(series=[series]).render(None, 3.3) for series in chart.plot.series)
    assert "design_one" in all_text(first) and "design_two" not in all_text(first)
    assert "design_two" in all_text(second) and "design_one" not in all_text(second)
    assert second.get_figheight() < chart.get_figheight()
    assert_legible(second)


def test_a_tight_box_keeps_the_note(reader):
    chart = figures.gaps(reader)
    chart.draw_without_rendering()
    assert chart.get_tightbbox().y0 <= chart.note.get_window_extent().y0 / chart.dpi


def test_a_figure_can_be_pickled(reader):
    chart = figures.accuracy(reader)
    assert all_text(pickle.loads(pickle.dumps(chart))) == all_text(chart)


@pytest.mark.parametrize("width", [3.3, 7])
def test_long_names_of_variants_fit(reader_and_copier, width):
    variants = ["no noise", "a quarter of labels", "unquestionably-hyphenated", "half", "all of them"]
    gaps = figures.gaps(reader_and_copier).numbers.query("experiment == 'fixed' and metric == 'gap'")
    numbers = pd.concat(gaps.assign(variant=variant, ideal=50) for variant in variants)
    assert_legible(figures.variants(numbers, "Labels flipped", "Gap (points)", ["ideal"], width=width))


@pytest.mark.parametrize("width", [3.3, 6.5])
@pytest.mark.parametrize("name", ["accuracy", "by_size", "learning_curves", "reuse_and_avoidance"])
def test_no_built_in_label_is_shortened_to_fit(reader, name, width):
    assert "…" not in all_text(Selection().chart(name, reader, width=width))
