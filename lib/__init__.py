"""rewardflip: does this model, or this agent, learn from the reward labels in its memory?"""

from .common.designs import design
from .errors import BadInput, Stopped
from .own.logs import read_log
from .prompts import FORMATS, Template
from .reporting import Report, compare, figures
from .routing import Routing
from .running.importing import import_replies
from .storage.table import load
from .studies import open_questions
from .studies.flip import flip_table, flip_test
from .studies.search import find_format, load_search
from .studies.study import Study, dry_run, run
from .task import About, Attempt, Case, Entry, Scale, Task
from .version import __version__

__all__ = [
    "FORMATS",
    "About",
    "Attempt",
    "BadInput",
    "Case",
    "Entry",
    "Report",
    "Routing",
    "Scale",
    "Stopped",
    "Study",
    "Task",
    "Template",
    "__version__",
    "compare",
    "design",
    "dry_run",
    "figures",
    "find_format",
    "flip_table",
    "flip_test",
    "import_replies",
    "load",
    "load_search",
    "open_questions",
    "read_log",
    "run",
]
