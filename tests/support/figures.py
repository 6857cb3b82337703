"""These helpers read the text of a drawn figure, and make the results that the figures' tests draw."""

from functools import cache
from itertools import combinations

import pandas as pd
import pytest
from matplotlib.text import Text

import lib
from lib import figures

# The figures that take a results table.
TABLE_FIGURES = [name for name in figures.__all__ if name not in ("design_diagram", "variants")]


@cache
def reader_results():
    """Return a short run of the simulated reader, with sampled replies and two memory sizes."""
    return lib.run("ref:reader", lib.design("quick", sizes=[4, 8]), readout="sample")


@cache
def reader_and_copier_results():
    """Return the same run, together with one of the simulated copier."""
    copier = lib.run("ref:copier", lib.design("quick", conditions=["true", "flipped", "none"]))
    return pd.concat([reader_results(), copier])


def visible_texts(figure):
    """Draw the figure, and return each text that was really drawn, with its bounding box."""
    drawn = []
    draw = Text.draw

    def record_and_draw(text, renderer):
        drawn.append(text)
        draw(text, renderer)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Text, "draw", record_and_draw)
        figure.canvas.draw()
    texts = [text for text in dict.fromkeys(drawn) if text.get_visible() and text.get_text()]
    return [(text.get_text(), Text.get_window_extent(text)) for text in texts]


def all_text(figure):
    """Return all the text of the figure on one line."""
    return " ".join(" ".join(text.get_text() for text in figure.findobj(Text)).split())


def assert_legible(chart):
    """Assert that no text is cut off by the figure's edge, and that no two texts overlap."""
    texts = [(text, box.padded(-1.5)) for text, box in visible_texts(chart)]
    assert texts
    assert [text for text, box in texts if not (chart.bbox.contains(*box.min) and chart.bbox.contains(*box.max))] == []
    assert [(a, b) for (a, first), (b, second) in combinations(texts, 2) if first.overlaps(second)] == []
