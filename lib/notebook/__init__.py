"""Widgets for the notebooks, in ipywidgets 8 and in the 7 that Colab has.

The choices are one plain value. Everything on screen is computed from that value and the saved calls, and says so.
"""

from .browser import reply_browser
from .choosing import choices
from .exports import export, exporter
from .flags import without_flags
from .panels import controls, live
from .questions import section
from .reading import results
from .studio import figure_studio
from .subjects import Subject, experiment
from .tables import table_form
from .transfer import download, results_box
from .workspace import DATA, banking77, folder, has_gpu, our_runs, published_figures, shipped, spelled, use_drive

__all__ = [
    "DATA",
    "Subject",
    "banking77",
    "choices",
    "controls",
    "download",
    "experiment",
    "export",
    "exporter",
    "figure_studio",
    "folder",
    "has_gpu",
    "live",
    "our_runs",
    "published_figures",
    "reply_browser",
    "results",
    "results_box",
    "section",
    "shipped",
    "spelled",
    "table_form",
    "use_drive",
    "without_flags",
]
