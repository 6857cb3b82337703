"""This package holds the notebooks' widgets. It works with ipywidgets 8, and with version 7, which Colab has.

A group of widgets is a panel, and its values are the user's choices. Every result on screen is computed from those
choices and the saved calls, and is redrawn when either changes. Only a cell or a button ever calls a model.

The wording of a message decides what appears under it. If it quotes the label of a button, as in Press “Ask again”,
that button is shown there. A message that stops a run likewise brings up the widgets that it quotes.

Read `panels` first, and then `jobs`. These modules are shared by all the notebooks:

- `panels`: a group of widgets, which saves its values and redraws the results that depend on them.
- `fields`: a widget together with its line of help.
- `buttons`: the buttons under a panel or a result, and the log of what they started.
- `views`: one result on screen, which can be redrawn in place.
- `outputs`: a widget together with the static copy of it that a saved notebook shows.
- `cells`: the "Out of date" mark on ordinary cells.
- `flags`: rewriting command-line flags in messages as widget labels or Python keywords.
- `choosing` and `run_fields`: the panel that chooses a model and a design, and its widgets.
- `chosen_study`: the `Study` that is built from that panel's values.
- `jobs`: a run with its buttons and its results.
- `saved_state`: what is saved for a job, and what is still missing.
- `exports` and `transfer`: exports, downloads and uploads.
- `workspace`: the results folder, and the data that ships with the project.
- `reading`: loading your results, the original study's replies and Banking77.

These modules each serve one or two notebooks:

- `prompt_choices`: the widgets that choose a prompt (notebook 1).
- `browser`: reading calls one by one (notebook 4).
- `studio`: choosing and exporting figures (notebook 5).
- `tables`: the form for your own table (notebooks 7 and 9).
- `questions`: a section on one open question (notebook 8).
- `memory_search`: the form and the export of a memory search (notebook 9).
"""

from .browser import reply_browser
from .choosing import choices
from .exports import export, exporter
from .fields import Field
from .flags import without_flags
from .jobs import Job, experiment
from .memory_search import best_memory, export_memory, memory_form
from .panels import controls, live
from .prompt_choices import prompt_choices
from .questions import question_choices, section
from .reading import banking77, results
from .studio import figure_studio
from .tables import flip_table_form, table_form
from .transfer import download, results_box
from .workspace import DATA, folder, has_gpu, our_runs, published_figures, shipped, short_path, use_drive

__all__ = [
    "DATA",
    "Field",
    "Job",
    "banking77",
    "best_memory",
    "choices",
    "controls",
    "download",
    "experiment",
    "export",
    "export_memory",
    "exporter",
    "figure_studio",
    "flip_table_form",
    "folder",
    "has_gpu",
    "live",
    "memory_form",
    "our_runs",
    "prompt_choices",
    "published_figures",
    "question_choices",
    "reply_browser",
    "results",
    "results_box",
    "section",
    "shipped",
    "short_path",
    "table_form",
    "use_drive",
    "without_flags",
]
