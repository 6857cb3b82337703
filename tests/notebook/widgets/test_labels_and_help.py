"""These tests check that every widget and button in the notebooks is labelled and explained."""

import html

import ipywidgets as widgets
import pytest

import lib
from lib import notebook
from lib.notebook import fields, jobs, panels, views
from lib.notebook.exports import _ExportPanel
from tests.notebook.widgets.support import OpenedNotebook, buttons, choose, strip_html

# These pieces of code identify every cell that makes a panel or a button, and the cells that those depend on.
CELLS_WITH_WIDGETS = ("notebook.", "choice.more(", "form.", "studio.exporter", ".export(", "task = lib.Routing")


@pytest.fixture
def panels_of(monkeypatch):
    """Return a function that lays out all the widgets of a notebook, without running or drawing anything."""
    monkeypatch.setattr(jobs.Job, "run", lambda job, **options: None)
    monkeypatch.setattr(views.View, "_compute", lambda view: None)
    monkeypatch.setattr(_ExportPanel, "content", lambda panel: None)
    lib.run("ref:reader", lib.design("quick", seeds=1, loop_seeds=1), notebook.folder())

    def lay_out(number):
        opened = OpenedNotebook(number)
        for source in opened.cells[1:]:
            makes_widgets = any(snippet in source for snippet in CELLS_WITH_WIDGETS)
            only_computes = any(
                word in source for word in ("our_runs", "figures.gaps(results, published=n", "lib.run(")
            )
            if makes_widgets and not only_computes and "exported = " not in source and "replayed" not in source:
                opened.run(source)
        return list(panels._panels.values())

    return lay_out


def html_on_screen(widget):
    """Return the text of all the HTML widgets inside a box."""
    if isinstance(widget, widgets.HTML):
        return strip_html(widget.value)
    return " ".join(html_on_screen(child) for child in getattr(widget, "children", ()))


@pytest.mark.parametrize("number", range(1, 10))
def test_every_widget_and_button_has_a_label_and_help_and_no_two_buttons_share_a_label(panels_of, number):
    all_panels = panels_of(number)
    assert any(panel.fields for panel in all_panels)
    button_labels = []
    for panel in all_panels:
        for key, field in panel.fields.items():
            assert field.label and field.help.endswith("."), key
            assert field.help in html_on_screen(field.row), key
            assert isinstance(field.widget, widgets.SelectMultiple) == (fields.SEVERAL in field.help), key
            assert field.help != fields.SEVERAL, key
        for key, action in panel.actions.items():
            assert action.help.endswith("."), key
            button_labels.append(action.label)
    assert sorted(set(button_labels)) == sorted(button_labels)


def test_a_buttons_help_is_shown_beside_it():
    choice = choose(notebook.choices("seeds"), seeds=3)
    assert "reset" in buttons(choice) and choice.actions["reset"].help in html_on_screen(choice.bar.widget)


def test_a_hidden_widgets_help_is_hidden_too():
    choice = notebook.choices()
    assert choice.fields["cap"].row.layout.display == "none"
    assert choose(choice, model="openai:gpt-6-sol").fields["cap"].row.layout.display is None


def test_options_show_plain_words_followed_by_their_name_in_python():
    choice = notebook.choices("design_name", "format", "readout", "conditions")
    for key in ("model", "design_name", "format", "readout", "conditions"):
        assert all(words.endswith(f" ({value})") for words, value in choice.widgets[key].options), key


def test_a_saved_notebook_shows_the_help_too():
    choice = notebook.choices("seeds")
    assert html.escape(choice.fields["seeds"].help) in choice._static_copy()


def test_a_bare_widget_of_the_users_own_needs_no_help():
    panel = notebook.controls("mine", bare=widgets.IntText(3), helped=notebook.Field(widgets.IntText(4), "A count."))
    assert panel.value == {"bare": 3, "helped": 4}
