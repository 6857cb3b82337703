"""rewardflip: does this model, or this agent, learn from the rewards in its memory, and which memory should it have?

The modules beside this one are the study. The sub-packages run, save, judge and draw it, and load when first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from . import conditions, experiments, ideal, scoring, stats
from .conditions import Feedback
from .errors import BadInput, Stopped
from .memory import Memory, open_store
from .prompts import FORMATS, Template
from .routing import Routing
from .task import About, Attempt, Case, Entry, Scale, Task

__version__ = "0.4.0"

_ELSEWHERE = {
    "schema.designs": ("design",),
    "user_data.logs": ("read_log",),
    "reporting": ("Report", "compare", "figures"),
    "reporting.comparison": ("save_baseline",),
    "reporting.replay": ("Replay",),
    "running.importing": ("import_replies",),
    "storage.table": ("load",),
    "studies": ("open_questions",),
    "studies.flip": ("flip_table", "flip_test"),
    "studies.learn": ("learn",),
    "studies.memories": ("find_memory",),
    "studies.replay": ("replay",),
    "studies.search": ("find_format", "load_search"),
    "studies.serving": ("open_asker",),
    "studies.study": ("Study", "dry_run", "run"),
    "": ("notebook",),
}
__all__ = [
    "FORMATS", "About", "Attempt", "BadInput", "Case", "Entry", "Feedback", "Memory", "Replay", "Report", "Routing",
    "Scale", "Stopped", "Study", "Task", "Template", "__version__", "compare", "conditions", "design", "dry_run",
    "experiments", "figures", "find_format", "find_memory", "flip_table", "flip_test", "ideal", "import_replies",
    "learn", "load", "load_search", "open_asker", "open_questions", "open_store", "read_log", "replay", "run",
    "save_baseline", "scoring", "stats",
]  # fmt: skip

if TYPE_CHECKING:
    from .reporting import Report, compare, figures
    from .reporting.comparison import save_baseline
    from .reporting.replay import Replay
    from .running.importing import import_replies
    from .schema.designs import design
    from .storage.table import load
    from .studies import open_questions
    from .studies.flip import flip_table, flip_test
    from .studies.learn import learn
    from .studies.memories import find_memory
    from .studies.replay import replay
    from .studies.search import find_format, load_search
    from .studies.serving import open_asker
    from .studies.study import Study, dry_run, run
    from .user_data.logs import read_log
else:

    def __getattr__(name: str) -> object:
        for home, names in _ELSEWHERE.items():
            if name in names:
                module = import_module(f".{home}", __name__)
                return vars(module).get(name) or import_module(f".{name}", module.__name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
