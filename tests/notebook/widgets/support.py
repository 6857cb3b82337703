"""These helpers run a notebook's cells, set its widgets, press its buttons, and read what it shows."""

import base64
import html
import io
import json
import re

import pandas as pd

from lib.notebook import panels
from lib.notebook.buttons import quoted
from tests.support import ROOT

PAIR = ("true", "flipped")
# These pieces of code identify the cells of notebooks 2 and 3 that run the experiment by hand.
BY_HAND = ("study = choice.study", "def flip", "study.asking", "by_hand = ", "study.run()", "gaps = ")


class OpenedNotebook(dict):
    """This dict holds the variables that a notebook's cells have defined.

    Opening it skips the set-up cell, runs the cell after that, and then runs each cell that contains one of `snippets`.
    """

    def __init__(self, number, *snippets):
        (path,) = (ROOT / "notebooks").glob(f"{number:02}_*.ipynb")
        cells = json.loads(path.read_text(encoding="utf-8"))["cells"]
        self.cells = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"][1:]
        self.run(self.cells[0])
        self.run_cells(*snippets)

    def run(self, source):
        exec(source, self)
        panels.refresh_screen()

    def run_cells(self, *snippets):
        for source in self.cells[1:]:
            if any(snippet in source for snippet in snippets):
                self.run(source)
        return self


def run_sweep(number=2, views=("sweep.show(accuracy)", "sweep.show(curves)"), **values):
    """Run the last experiment of notebook 2 or 3 with these widget values. Return its panel and the notebook."""
    opened = OpenedNotebook(number, "lib.Routing()", "more_choices = ")
    choose(opened["more_choices"], **({"conditions": PAIR} | values))
    opened.run_cells("def chosen_study", *views)
    return opened["more_choices"], opened


def restart():
    """Forget every panel, as a restart of the kernel does."""
    panels._panels.clear()


def choose(panel, **values):
    """Set widgets of the panel, or of its parent, by their keys. Return the panel."""
    for key, value in values.items():
        owner = panel if key in panel.widgets else panel.parent
        owner.widgets[key].value = value
    return panel


def buttons(panel, view=None):
    """Return the buttons under the panel, or under one of its views, by their keys."""
    panel.update_status()
    return (panel.views[view] if view else panel).bar.buttons


def press(panel, key, view=None):
    buttons(panel, view)[key].click()


def upload(panel, name, data):
    """Give the panel's upload button a file, in the form that this version of ipywidgets uses."""
    widget = panel.widgets["upload"]
    file = {"name": name, "type": "", "size": len(data), "content": memoryview(data), "last_modified": pd.Timestamp(0)}
    widget.set_trait("value", {name: {"content": data}} if isinstance(widget.value, dict) else (file,))


def export_panel():
    """Return the panel that holds the notebook's export button."""
    return next(panel for key, panel in panels._panels.items() if " export " in key)


def strip_html(markup):
    return html.unescape(re.sub(r"<style>.*?</style>|<[^>]+>", "", markup, flags=re.DOTALL))


def text_of(panel, view=None):
    """Return the panel's status line, or the text of one of its views."""
    return strip_html(panel.views[view].text if view else panel.status.value)


def figure_numbers(panel, view):
    """Return the numbers in a view's figure, or None if it shows no figure."""
    picture = base64.b64decode(panel.views[view].picture)
    return pd.read_csv(io.BytesIO(picture), dtype={"condition": str}) if picture else None


def shown_results(job):
    """Return the results that the job gives its views to draw."""
    received = []
    job.show(received.append)
    return received[-1]


def names_widget(message, panel, key):
    """Return whether the message quotes the label of the widget with this key."""
    return quoted((panel.parent.fields | panel.fields)[key].label) in message


def pets(*animals):
    """Return a table with 40 notes about each of these animals."""
    return pd.DataFrame([(f"note {n} on {a}s", a) for n in range(40) for a in animals], columns=["Note", "Pet"])
