"""Widgets for the notebooks, which also work in the ipywidgets 7 that Colab has."""

from .browser import reply_browser
from .panels import controls, live
from .questions import question_settings
from .settings import study_settings
from .studio import figure_studio
from .tables import table_settings
from .workspace import DATA, folder, published_figures, results, results_box, spelled, use_drive

__all__ = [
    "DATA",
    "controls",
    "figure_studio",
    "folder",
    "live",
    "published_figures",
    "question_settings",
    "reply_browser",
    "results",
    "results_box",
    "spelled",
    "study_settings",
    "table_settings",
    "use_drive",
]
