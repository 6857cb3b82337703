"""Which memory format can a model learn from? Search on some seeds, then confirm the winner on fresh ones."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import Any

import pandas as pd

from ..conditions import PAIR
from ..errors import BadInput
from ..formats import DEFAULT
from ..models import open_model
from ..plain import counted, whole
from ..prompts import FORMATS, Template, template_for
from ..reporting.format_search import FormatSearch
from ..reporting.memory_search import MemorySearch
from ..reporting.search import saved_manifests
from ..routing import Routing
from ..running.saved import SavedRuns
from ..schema.designs import DESIGNS, FEWEST_SEEDS, HEADLINE_SIZE, MARGIN, MAX_SEEDS, MAX_SIZE, Design
from ..storage.manifest import CONFIRMATION, SEARCH, Candidate, Manifest
from ..storage.table import parts_in
from ..task import MOST_ORDERS, Task
from ..user_data import labelled
from ..user_data.cases import noted
from .contest import NO_OPENING, Contest, Stage, announced
from .study import AnyModel, take

# Clear of every named design's seeds, however many of those are asked for.
FIRST_SEARCH_SEED = 30_001
FIRST_CONFIRMATION_SEED = 40_001

Formats = Iterable[str | Template] | Mapping[str, Template]


def find_format(
    model: AnyModel,
    out: str | Path | None = None,
    *,
    formats: Formats | None = None,
    k: int = HEADLINE_SIZE,
    seeds: int = 8,
    confirm_seeds: int = 24,
    orders: int = 4,
    task: Task | None = None,
    table: str | Path | pd.DataFrame | None = None,
    dry_run: bool = False,
    saved_only: bool = False,
    ask_again: bool = False,
    cap: float | None = None,
    override: Iterable[str] = (),
    margin: float = MARGIN,
    **options: Any,
) -> Any:
    """Try each format, and test the most accurate against the default on fresh seeds. Returns a Search.

    With `dry_run` it returns only the quote. With `saved_only` it makes no call, and returns as much of this search as
    `out` holds, or None. A `table` takes `input`, `answer`, `categories`, `hide_names`, `success_rate`, `sheet` and
    `encoding`, as in `flip_table`. The other arguments and the model's `options` are as in `run`.
    """
    k, orders = whole("k", k, 1, MAX_SIZE), whole("orders", orders, 1, MOST_ORDERS)
    searching = _design(SEARCH, FIRST_SEARCH_SEED, whole("seeds", seeds, 1, MAX_SEEDS), orders, k)
    fresh = whole("confirm_seeds", confirm_seeds, FEWEST_SEEDS, MAX_SEEDS)
    confirming = _design(CONFIRMATION, FIRST_CONFIRMATION_SEED, fresh, orders, k)
    reading = take(options, "input", "answer", "success_rate", *labelled.READING)
    if table is None and reading:
        raise BadInput(f"{next(iter(reading))} is for a labelled table, and none was given.")
    if table is None:
        stages = [(task or Routing(), searching), (task or Routing(), confirming)]
    elif task is not None:
        raise BadInput("Give a task or a table, not both.")
    else:
        stages = _table_stages(table, searching, confirming, **reading)
    if stages[0][0].about.measure != "accuracy":
        raise BadInput("Formats are chosen by accuracy, so the task needs right answers.")
    opened = open_model(model, stages[0][0].about.choices, searching.readout, **options)
    if not opened.speaks:
        raise BadInput(f"{opened.name} writes its own prompt, so no format of ours would reach it. Give a model.")
    templates, unfit = _candidates(formats, stages[0][0], opened.opens_replies)
    candidates = {each.name: Candidate() for each in templates}
    candidates |= {name: Candidate(skipped=reason) for name, reason in unfit.items()}
    with SavedRuns.opened(out, cap, ask_again, opened.name, calling=not (dry_run or saved_only)) as saved:
        contest = Contest(
            *(opened, saved, Manifest("", FormatSearch.kind, opened.name, candidates, default=DEFAULT)),
            settings={each.name: {"template": each} for each in templates},
            options={"cap": cap, "override": override, "margin": margin},
            kind=FormatSearch,
            rounds=[Stage(SEARCH, *stages[0])],
            confirmation=Stage(CONFIRMATION, *stages[1]),
        )
        if saved_only or dry_run:
            return contest.look() if saved_only else contest.quote()
        with announced(opened, saved, len(templates), contest.quote()):
            return contest.run()


def load_search(folder: str | Path, model: str | None = None, *, margin: float = MARGIN) -> Any:
    """The latest search that a folder holds, of any model or of this one. It needs no model and makes no call."""
    parts = parts_in(Path(folder))
    for manifest in reversed(saved_manifests(parts)):
        kind = MemorySearch if manifest.kind == MemorySearch.kind else FormatSearch
        if model in (None, manifest.model) and (search := kind.of(manifest, parts, margin)):
            return search
    raise BadInput(f"{folder} holds no search{f' of {model}' if model else ''}.")


def _design(stage: str, first: int, seeds: int, orders: int, k: int) -> Design:
    # Its sizes are in its name, so that a larger search is no supplement to a smaller one. Calls are still shared.
    name = f"format {stage}, {seeds} × {orders} at k = {k}"
    plan = replace(DESIGNS["balanced"], name=name, seeds=range(first, first + seeds), loop_seeds=())
    return replace(plan, sizes=(k,), conditions=PAIR, orders=orders)


def _candidates(formats: Formats | None, task: Task, opens_replies: bool) -> tuple[list[Template], dict[str, str]]:
    """The default and the others that can be tried, and why each of the rest can't."""
    if isinstance(formats, Mapping):
        given: list[str | Template] = [replace(template_for(task.about, t), name=name) for name, t in formats.items()]
    else:
        given = [formats] if isinstance(formats, str | Template) else list(FORMATS if formats is None else formats)
    templates: dict[str, Template] = {}
    unfit = {}
    for template in (template_for(task.about, each) for each in (DEFAULT, *given)):
        if not template.name:
            raise BadInput('A template needs a name to be tried, such as Template(name="mine", ...).')
        if templates.get(template.name, template) != template:
            raise BadInput(f"Two formats are named {template.name!r}. Rename one.")
        twin = next((name for name, other in templates.items() if other == template), template.name)
        if twin != template.name:
            unfit[template.name] = f"it is the same as {twin}"
        elif template.opening and not opens_replies:
            unfit[template.name] = NO_OPENING
        else:
            templates[template.name] = template
    if len(templates) < 2:
        reasons = "".join(f" {name} is skipped, since {reason}." for name, reason in unfit.items())
        raise BadInput(f"There is no format to try against {DEFAULT}.{reasons}")
    return list(templates.values()), unfit


def _table_stages(
    source: str | Path | pd.DataFrame, searching: Design, confirming: Design, success_rate: float = 0.5, **reading: Any
) -> list[tuple[Task, Design]]:
    """A quarter of each category's rows to search on, and the rest to confirm on."""
    about, cases = labelled.read_cases(source, reading.pop("input", None), reading.pop("answer", None), **reading)
    # Both stages must offer the same answers, and each needs a row to remember and a row to test.
    kept = labelled.by_category(cases, Random("search rows"), fewest=4)
    if len(kept) < 2:
        raise BadInput("A format search needs at least two categories with four or more different texts each.")
    if rare := len(about.choices) - len(kept):
        about = noted(about, f"Left out the categories with fewer than four texts: {rare:,} of {len(about.choices):,}.")
    about = replace(about, choices=tuple(sorted(kept)))
    early = [case for rows in kept.values() for case in rows[: max(len(rows) // 4, 2)]]
    late = [case for rows in kept.values() for case in rows[max(len(rows) // 4, 2) :]]
    check = labelled.Labelled(about, late, confirming, success_rate)
    # Seeds that share rows would count the same evidence again, and the confirmation is all that is claimed.
    apart, orders, k = check.about.independent["fixed"], confirming.orders, confirming.sizes[0]
    if apart < FEWEST_SEEDS:
        needed = FEWEST_SEEDS * (orders + k) * 4 // 3
        raise BadInput(
            f"These {len(cases):,} rows give {counted(apart, 'confirmation seed')} with rows of their own, and a claim "
            f"needs {FEWEST_SEEDS}. Give over {needed} rows, spread over the categories, or a smaller k or orders."
        )
    confirming = _design(CONFIRMATION, FIRST_CONFIRMATION_SEED, apart, orders, k)
    return [(labelled.Labelled(about, early, searching, success_rate), searching), (check, confirming)]
