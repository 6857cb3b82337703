"""Widgets for the notebooks, in ipywidgets 8 and in the 7 that Colab has.

The choices are one plain value. Everything on screen is computed from that value and the saved calls, and says so.
"""

from .browser import reply_browser
from .choosing import choices
from .experiments import experiment
from .output import download, export
from .panels import controls
from .questions import section
from .studio import figure_studio
from .subjects import subject
from .tables import table_form, table_test
from .transfer import results_box
from .views import live
from .workspace import DATA, banking77, folder, has_gpu, published_figures, results, shipped, spelled, use_drive

__all__ = [
    "DATA",
    "banking77",
    "choices",
    "controls",
    "download",
    "experiment",
    "export",
    "figure_studio",
    "folder",
    "has_gpu",
    "live",
    "published_figures",
    "reply_browser",
    "results",
    "results_box",
    "section",
    "shipped",
    "spelled",
    "subject",
    "table_form",
    "table_test",
    "use_drive",
]
