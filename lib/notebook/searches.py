"""A search for a memory format, as far as it is saved."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ..reporting.search import Search
from ..running.budget import Work
from ..studies.search import find_format, load_search
from .choosing import Choices
from .subjects import NOTHING, RUN, Arguments, Runner, Subject
from .views import live_on
from .workspace import SHIPPED_SEARCH


class Progress(NamedTuple):
    search: Search | None
    work: Work


def format_search(choice: Choices, arguments: Arguments, run: Runner) -> "FormatSearch":
    """`arguments` gives those of `lib.find_format`, from the choices. `run(**how)` is what the buttons call."""
    return FormatSearch.on(choice, arguments, run)


class FormatSearch(Subject[Progress]):
    def look(self, **arguments: Any) -> Progress:
        return Progress(find_format(**arguments, saved_only=True), find_format(**arguments, dry_run=True))

    def show(self, draw: Callable[[Search], Any]) -> None:
        """Show `draw(search)` and what it was computed from, now and after every change."""
        live_on(self._search, draw, self.choice)

    def describe(self) -> str:
        search, work = self.state
        if search is None:
            return f"Nothing is saved for these choices: {work}."
        return f"{work}: press “{RUN}”.".capitalize() if work.calls else "The whole search is saved."

    def _search(self) -> tuple[Search | None, str]:
        if (search := self.state.search) is not None:
            return search, f"From your saved results: {search.results.model.iloc[0]}. {self.describe()}"
        if not SHIPPED_SEARCH.exists():  # an installed package has no data
            return None, NOTHING
        ours = load_search(SHIPPED_SEARCH)
        model = ours.results.model.iloc[0]
        return ours, f"{NOTHING} Until then this shows our own search on {model}, which ships with the project."
