"""Widgets for the notebooks, in ipywidgets 8 and in the 7 that Colab has.

The choices are one plain value. Everything on screen is computed from that value and the saved calls, and says so.
"""

from .browser import reply_browser as reply_browser
from .choosing import choices as choices
from .panels import controls as controls
from .panels import live as live
from .questions import section as section
from .studio import figure_studio as figure_studio
from .subjects import Subject as Subject
from .subjects import experiment as experiment
from .tables import table_form as table_form
from .transfer import download as download
from .transfer import export as export
from .transfer import results_box as results_box
from .workspace import DATA as DATA
from .workspace import banking77 as banking77
from .workspace import folder as folder
from .workspace import has_gpu as has_gpu
from .workspace import published_figures as published_figures
from .workspace import results as results
from .workspace import shipped as shipped
from .workspace import spelled as spelled
from .workspace import use_drive as use_drive
