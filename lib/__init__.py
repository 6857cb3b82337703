"""rewardflip tests whether a model or an agent learns from the rewards in its memory, and finds the best memory for it.

The test asks the same cases with true reward labels in the memory and with flipped ones. The *gap* is the difference in
accuracy, and the *lift* is the gain over having no memory. docs/glossary.md defines the other terms.

Start with one of these:

- `run` repeats the original study (the published test that this project rebuilds) on a model.
- `Report` says what the results mean.
- `flip_test` and `flip_table` test your own agent or your own data.
- `find_memory` searches for the memory that helps most, and `open_store` uses that memory in production.

The modules at this level define the experiments. Read `task` first.

- `task` defines cases, attempts, reward scales and the `Task` base class.
- `routing` is the task of the original study, in which shop orders are sent along routes.
- `conditions` holds the versions of a memory, such as true and flipped reward labels.
- `pipeline` turns a history into the memory that one case is shown.
- `experiments` yields the cases of the fixed-memory experiment and of the agent loop.
- `prompts` and `formats` write a memory and a case into a prompt.
- `scoring` reads the answer from a reply.
- `stats` computes 95% intervals, `significance` holds two exact tests, and `ideal` computes the best possible answers.
- `errors`, `redaction` and `conversions` hold the two exceptions, the redaction of secrets and small helpers.

The sub-packages run, save, analyse and report the experiments, as docs/architecture.md describes. All but `memory` are
imported on first use, so `import lib` loads neither pandas nor torch.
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

# These public names are imported on first use. Each key is the module that holds them.
_LAZY_NAMES = {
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
    "studies.find_memory": ("find_memory",),
    "studies.replay": ("replay",),
    "studies.find_format": ("find_format", "load_search"),
    "studies.serving": ("open_asker",),
    "studies.study": ("Study", "dry_run", "run"),
    "": ("notebook",),  # a sub-package of this package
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
    from .studies.find_format import find_format, load_search
    from .studies.find_memory import find_memory
    from .studies.flip import flip_table, flip_test
    from .studies.learn import learn
    from .studies.replay import replay
    from .studies.serving import open_asker
    from .studies.study import Study, dry_run, run
    from .user_data.logs import read_log
else:

    def __getattr__(name: str) -> object:
        for module_name, names in _LAZY_NAMES.items():
            if name in names:
                module = import_module(f".{module_name}", __name__)
                if name in vars(module):
                    return vars(module)[name]
                return import_module(f".{name}", module.__name__)  # the name is itself a module
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
