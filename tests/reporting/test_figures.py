"""These tests check that each figure shows the report's own numbers, and says what they are."""

import json

import pandas as pd
import pytest
from matplotlib.collections import LineCollection, PathCollection

import lib
from lib import figures, open_questions
from lib.reporting.figures import text as figure_text
from lib.reporting.memory_words import describe_memory
from lib.reporting.names import run_labels
from lib.reporting.selection import Selection
from lib.reporting.terms import condition_in_words, condition_term
from tests.support import ROOT
from tests.support.figures import (
    TABLE_FIGURES,
    all_text,
    assert_legible,
    reader_and_copier_results,
    reader_results,
    visible_texts,
)

pytestmark = pytest.mark.filterwarnings("error")

PUBLISHED = pd.read_csv(ROOT / "data" / "published.csv")


@pytest.fixture(scope="module")
def reader():
    return reader_results()


@pytest.fixture(scope="module")
def reader_and_copier():
    return reader_and_copier_results()


@pytest.mark.parametrize("name", ["accuracy", "by_size", "gaps", "learning_curves", "reuse_and_avoidance", "formats"])
def test_each_number_and_interval_is_the_same_as_in_the_report(reader_and_copier, name):
    report = lib.Report(reader_and_copier)
    numbers = getattr(figures, name)(reader_and_copier).numbers
    numbers = numbers.query("metric != 'seed_accuracy'").replace({"condition": {"no_memory": "none"}})
    columns = ["series", "scope", "metric", "condition", "k", "block", "value", "low", "high", "seeds"]

    def rows(frame):
        return {tuple(None if pd.isna(cell) else cell for cell in row) for row in frame[columns].to_numpy()}

    in_json = pd.DataFrame(json.loads(json.dumps(report.as_json()))["metrics"])
    assert len(numbers) > 3 and rows(numbers) <= rows(report.metrics) == rows(in_json)


def test_dots_and_bars_are_drawn_at_their_values(reader):
    chart = figures.accuracy(reader, 4)
    (ax,) = chart.axes
    row_labels = [text for text in ax.texts if text.xy[0] == 0 and text.xycoords is ax.get_yaxis_transform()]
    # A label is anchored at its foot, so its middle is half its height above that.
    names = {
        text.xy[1] - figure_text.text_height(text.get_text()) / 2: text.get_text().replace("\n", " ")
        for text in row_labels
    }
    _, bars = (drawn for drawn in ax.collections if isinstance(drawn, LineCollection))
    dots, seeds = (drawn.get_offsets() for drawn in ax.collections if isinstance(drawn, PathCollection))
    drawn = {
        names[min(names, key=lambda at: abs(at - y))]: (x, *bar.reshape(-1, 2)[:, 0])
        for (x, y), bar in zip(dots, bars.get_segments(), strict=True)
    }
    for row in chart.numbers.query("metric == 'accuracy'").itertuples():
        assert drawn[condition_in_words(row.condition)] == (row.value, row.low, row.high)
    by_seed = reader.query("k in (0, 4)").groupby(["k", "condition", "seed"]).score.mean()
    assert sorted(seeds[:, 0]) == sorted(100 * by_seed)
    reported = lib.Report(reader).metrics.query("metric == 'accuracy' and condition == 'true' and k == 4")
    assert figures.accuracy(reader, 4, ["true"], interval="bootstrap").numbers.low[1] == reported.bootstrap_low.item()


def test_seeds_added_later_are_included_and_counted_in_the_title(tmp_path):
    for seeds in (4, 6):
        table = lib.run("ref:reader", lib.design("quick", only="fixed", seeds=seeds, conditions=["true"]), tmp_path)
    chart = figures.accuracy(table)
    assert chart.numbers.value[1] == pytest.approx(100 * table.query("k == 8").score.mean())
    assert "6 seeds (2 added later)" in all_text(chart)


@pytest.mark.parametrize("name", TABLE_FIGURES)
def test_an_invalid_run_is_marked(reader, name):
    spoilt = reader.assign(status=reader.status.mask(reader.trial % 4 == 3, "unreadable"))
    chart = getattr(figures, name)(spoilt)
    assert "INVALID" in all_text(chart) and "draw no conclusion" in chart.caption


def test_the_trial_axis_says_how_many_trials_a_point_covers():
    table = lib.run("ref:reader", lib.design("quick", only="loop", loop_seeds=2, trials=9))
    assert figures.learning_curves(table).axes[0].get_xlabel() == "Trial (in groups of 9)"


def test_the_lift_is_drawn_beside_the_gap(reader):
    mean = 100 * reader.groupby(["k", "condition"]).score.mean()
    gap, lift = (mean[8, "true"] - other for other in (mean[8, "flipped"], mean[0, "none"]))
    assert f"reads labels gap {gap:.1f} lift {lift:.1f}" in all_text(figures.gaps(reader))
    assert f"gap {gap:.1f} lift {lift:.1f}" in all_text(figures.formats(reader))


def test_with_no_condition_chosen_only_the_no_memory_baseline_is_drawn(reader):
    for name in TABLE_FIGURES:
        chart = Selection(conditions=[]).chart(name, reader)
        chart._repr_png_()
        assert set(chart.numbers.get("condition", pd.Series()).dropna()) <= {"no_memory"}


def test_the_legend_of_copy_versus_read_matches_each_models_point(reader_and_copier):
    chart = figures.copy_versus_read(reader_and_copier)
    (ax,) = chart.axes
    points = {(line.get_marker(), line.get_color()): tuple(line.get_xydata()[0]) for line in ax.lines}
    assert len(ax.get_legend().texts) == 2
    for key, mark in zip(ax.get_legend().texts, ax.get_legend().legend_handles, strict=True):
        row = chart.numbers.set_index("model").loc[key.get_text().split()[0]]
        assert points[mark.get_marker(), mark.get_color()] == (row["copy"], row["read"])


def test_by_size_orders_its_legend_like_its_lines_and_has_ticks_at_the_sizes(reader):
    chart = figures.by_size(reader, ["flipped", "true", "failure_only"], width=3.3)
    (ax,) = chart.axes
    keys = [key.get_text().replace("\n", " ") for key in ax.get_legend().texts]
    assert keys.index(condition_in_words("true")) < keys.index("chance") < keys.index(condition_in_words("flipped"))
    assert {0, 4, 8} <= set(ax.get_xticks()) and condition_in_words("failure_only") in keys


def test_learning_curves_show_the_vote_with_no_model_even_if_the_texts_were_removed():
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
    assert f"lift {means['true', 2] - means['no_memory', 2]:.1f}" in all_text(chart)
    assert describe_memory(memory) in chart.caption
    shown = all_text(chart)
    assert "vote with no model" in shown and "no memory" in shown and "best possible" not in shown


def test_an_agents_name_is_not_cut_at_a_slash(reader):
    for model, name in [("agent:RAG w/o reranker", "RAG w/o reranker"), ("hf:Qwen/Qwen3-4B", "Qwen3-4B")]:
        (label,) = run_labels(reader.assign(model=model, source="real")).values()
        assert label.startswith(name)


def test_the_squares_of_copy_versus_read_match_real_runs_of_the_reference_agents():
    plan = lib.design(only="fixed", seeds=4, sizes=[8], conditions=["true", "flipped", "none"])
    copier, reader = (figures.copy_versus_read(lib.run(model, plan)).numbers for model in ("ref:copier", "ref:reader"))
    weights = [numbers.sort_values("model")[["copy", "read"]].to_numpy() for numbers in (copier, reader)]
    assert len(copier) == 3 and weights[0] == pytest.approx(weights[1], abs=1e-3)


def test_the_trace_marks_a_stage_that_could_not_be_observed():
    cases = [lib.Case(f"case {n}", "yes") for n in range(40)]
    history = [lib.Attempt(f"past {n}", "yes" if n % 2 else "no", n % 2) for n in range(40)]
    report = lib.flip_test(lambda _, memory: "yes", cases, grade=lambda c, o: o == c.answer, history=history, seeds=2)
    chart = figures.trace(report.table)
    pd.testing.assert_frame_equal(chart.numbers.drop(columns="invalid"), report.trace)
    assert [text.get_text() for text in chart.axes[0].texts[1:5]] == ["100.0", "unknown", "0.0", "0.0"]


def test_the_trace_that_finds_a_broken_store_is_not_called_invalid():
    cases = [lib.Case(f"case {n}", "yes") for n in range(40)]
    history = [lib.Attempt(f"past {n}", "yes" if n % 2 else "no", n % 2) for n in range(40)]
    store = {"new_memory": list, "remember": lambda memory, attempt: memory.append(attempt.output)}
    report = lib.flip_test(lambda _, memory: "yes", cases, grade=lambda c, o: o == c.answer, history=history, **store)
    chart = figures.trace(report.table)
    assert report.verdict == "invalid" and "INVALID" in all_text(figures.gaps(report.table))
    assert chart.numbers.share[0] == 0 and "INVALID" not in all_text(chart) and "no conclusion" not in chart.caption


def test_formats_are_shown_by_name(reader):
    lesson = lib.run("ref:reader", lib.design("quick", only="fixed"), template="lesson", readout="sample")
    both = pd.concat([reader, lesson])
    first, second = run_labels(both).values()
    assert "numbers" in first and "lesson" in second
    assert "ref:reader, lesson format" in all_text(figures.formats(both))


def test_an_open_questions_figure_has_a_panel_for_each_format():
    answers = [open_questions.ask(open_questions.wording, "ref:reader", "quick", template=t) for t in (None, "lesson")]
    figure = figures.variants(pd.concat(answer.numbers for answer in answers), "Wording", "Gap (points)")
    shown = {text for text, _ in visible_texts(figure)}
    assert {"ref:reader, numbers format", "ref:reader, lesson format"} <= shown


def test_seeds_that_have_only_their_no_memory_calls_are_counted_separately():
    table = lib.run("ref:reader", lib.design("quick", only="fixed", seeds=12))
    stopped = table[(table.k == 0) | (table.seed < table.seed.min() + 8)]
    assert "8 seeds, 32 cases; 12 seeds with no memory" in " ".join(all_text(figures.accuracy(stopped)).split())


@pytest.mark.parametrize("name", TABLE_FIGURES)
def test_a_caption_says_that_an_agent_is_simulated_only_if_it_is(reader, name):
    draw = getattr(figures, name)
    assert "no language model" in draw(reader).caption
    assert "no language model" not in draw(reader.assign(source="real")).caption


def test_a_caption_explains_the_conditions_and_published_figures_that_it_shows(reader):
    caption = figures.accuracy(reader, 8, ["true", "flipped", "shuffled"], published=PUBLISHED).caption
    assert condition_term("shuffled").meaning in caption and condition_term("random").meaning not in caption
    assert "original study" in caption and "original study" not in figures.accuracy(reader).caption


def test_a_line_that_covers_another_is_striped():
    def striped(model):
        table = lib.run(model, lib.design("quick", conditions=["true", "flipped"]))
        lines = lib.figures.learning_curves(table, ["true", "flipped"]).axes[0].lines
        return [line.is_dashed() for line in lines if line.get_marker() == "o"]

    assert striped("ref:copier") == [False, True]
    assert striped("ref:reader") == [False, False]
