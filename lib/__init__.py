"""rewardflip: does this model, or this agent, learn from the reward labels in its memory?"""

from . import open_questions
from .designs import design
from .errors import BadInput, Stopped
from .own.flip import flip_table, flip_test
from .own.logs import read_log
from .prompts import Template
from .reporting import Report, figures
from .routing import Routing
from .running import dry_run, run
from .storage.published import import_replies
from .storage.table import load
from .task import Attempt, Case
from .version import __version__

__all__ = [
    "Attempt",
    "BadInput",
    "Case",
    "Report",
    "Routing",
    "Stopped",
    "Template",
    "__version__",
    "design",
    "dry_run",
    "figures",
    "flip_table",
    "flip_test",
    "import_replies",
    "load",
    "open_questions",
    "read_log",
    "run",
]
