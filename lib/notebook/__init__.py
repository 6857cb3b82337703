"""Widgets for the notebooks, in ipywidgets 8 and in the 7 that Colab has.

The choices are one plain value. Everything on screen is computed from that value and the saved calls, and says so.
"""

from .browser import reply_browser
from .choosing import choices
from .experiments import experiment
from .output import export
from .panels import controls
from .questions import question_settings
from .searches import format_search
from .settings import study_settings
from .studio import figure_studio
from .tables import table_settings
from .transfer import results_box
from .views import live
from .workspace import DATA, folder, published_figures, results, shipped, spelled, use_drive

__all__ = [
    "DATA",
    "choices",
    "controls",
    "experiment",
    "export",
    "figure_studio",
    "folder",
    "format_search",
    "live",
    "published_figures",
    "question_settings",
    "reply_browser",
    "results",
    "results_box",
    "shipped",
    "spelled",
    "study_settings",
    "table_settings",
    "use_drive",
]
