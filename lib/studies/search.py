"""Which memory format can a model learn from? Search on some seeds, then confirm the winner on fresh ones."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import Any

import pandas as pd

from ..common.designs import (
    DESIGNS,
    FEWEST_SEEDS,
    HEADLINE_SIZE,
    MARGIN,
    MAX_SEEDS,
    MAX_SIZE,
    Design,
    check_margin,
    whole,
)
from ..common.notices import progress, say
from ..common.rows import as_table
from ..conditions import PAIR
from ..errors import BadInput, Stopped
from ..formats import DEFAULT
from ..models import open_model
from ..own import labelled
from ..plain import counted
from ..prompts import FORMATS, Template, template_for
from ..reporting.search import CONFIRMATION, SEARCH, Search
from ..routing import Routing
from ..running.budget import Work
from ..storage.table import load
from ..task import MOST_ORDERS, Case, Task
from .study import AnyModel, Study

# Clear of every named design's seeds, however many of those are asked for.
FIRST_SEARCH_SEED = 30_001
FIRST_CONFIRMATION_SEED = 40_001
_TABLE_OPTIONS = ("input", "answer", "categories", "hide_names", "success_rate", "sheet", "encoding")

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
    check_margin(margin)
    k, orders = whole("k", k, 1, MAX_SIZE), whole("orders", orders, 1, MOST_ORDERS)
    searching = _design(SEARCH, FIRST_SEARCH_SEED, whole("seeds", seeds, 1, MAX_SEEDS), orders, k)
    fresh = whole("confirm_seeds", confirm_seeds, FEWEST_SEEDS, MAX_SEEDS)
    confirming = _design(CONFIRMATION, FIRST_CONFIRMATION_SEED, fresh, orders, k)
    reading = {name: options.pop(name) for name in _TABLE_OPTIONS if name in options}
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
    templates, skipped = _candidates(formats, stages[0][0], opened.opens_replies)
    trials, checks = (
        {
            template.name: Study(opened, on, plan, template, out=out, cap=cap, override=override, margin=margin)
            for template in templates
        }
        for on, plan in stages
    )

    def saved() -> Search | None:
        rows = _joined([study.saved() for study in (*trials.values(), *checks.values())])
        return Search(rows, skipped, margin, wanted=trials) if len(rows) else None

    if saved_only:
        return saved()
    work = _quote(trials, checks, margin, ask_again)
    if dry_run:
        return work
    if not work.calls and (search := saved()) and search.finished:
        return search
    say(f"{opened.name}: trying {counted(len(trials), 'format')}, then confirming the best; {work}.")
    with nullcontext() if opened.instant and out is None else progress(work.calls, "formats"):
        tables = [_run(study, ask_again) for study in trials.values()]
        winner = Search(_joined(tables), margin=margin).winner
        if winner != DEFAULT:
            tables += [_run(checks[name], ask_again) for name in (DEFAULT, winner)]
    return Search(_joined(tables), skipped, margin)


def load_search(folder: str | Path, model: str | None = None, *, margin: float = MARGIN) -> Search:
    """The latest search that a folder holds, of any model or of this one. It needs no model and makes no call."""
    rows = load(folder)
    rows = rows if model is None else rows[rows.model == model]
    searches = rows[rows.design.str.startswith(SEARCH)]
    if searches.empty:
        raise BadInput(f"{folder} holds no format search{f' of {model}' if model else ''}.")
    subject = ["model", "settings", "readout", "task"]
    rows = rows[(rows[subject] == searches[subject].iloc[-1]).all(axis=1)]
    stages = [rows[rows.design.str.startswith(stage)] for stage in (SEARCH, CONFIRMATION)]
    return Search(_joined([_latest(stage) for stage in stages if len(stage)]), margin=margin)


def _latest(rows: pd.DataFrame) -> pd.DataFrame:
    """Of the runs of one stage, those with the last one's sizes and data."""
    data = rows["info"].map(lambda info: info.about.fingerprint)
    latest: pd.Series[bool] = (rows.design == rows.design.iloc[-1]) & (data == data.iloc[-1])
    return rows[latest]


def _design(stage: str, first: int, seeds: int, orders: int, k: int) -> Design:
    # Its sizes are in its name, so that a larger search is no supplement to a smaller one. Calls are still shared.
    name = f"{stage}, {seeds} × {orders} at k = {k}"
    plan = replace(DESIGNS["balanced"], name=name, seeds=range(first, first + seeds), loop_seeds=())
    return replace(plan, sizes=(k,), conditions=PAIR, orders=orders)


def _candidates(formats: Formats | None, task: Task, opens_replies: bool) -> tuple[list[Template], dict[str, str]]:
    """The default and the others that can be tried, and why each of the rest can't."""
    if isinstance(formats, Mapping):
        given: list[str | Template] = [replace(template_for(task.about, t), name=name) for name, t in formats.items()]
    else:
        given = [formats] if isinstance(formats, str | Template) else list(FORMATS if formats is None else formats)
    templates: dict[str, Template] = {}
    skipped = {}
    for template in (template_for(task.about, each) for each in (DEFAULT, *given)):
        if not template.name:
            raise BadInput('A template needs a name to be tried, such as Template(name="mine", ...).')
        if templates.get(template.name, template) != template:
            raise BadInput(f"Two formats are named {template.name!r}. Rename one.")
        twin = next((name for name, other in templates.items() if other == template), template.name)
        if twin != template.name:
            skipped[template.name] = f"it is the same as {twin}"
        elif template.opening and not opens_replies:
            skipped[template.name] = "it begins the reply, and this model can't go on from a begun reply"
        else:
            templates[template.name] = template
    if len(templates) < 2:
        reasons = "".join(f" {name} is skipped, since {reason}." for name, reason in skipped.items())
        raise BadInput(f"There is no format to try against {DEFAULT}.{reasons}")
    return list(templates.values()), skipped


def _quote(trials: Mapping[str, Study], checks: Mapping[str, Study], margin: float, ask_again: bool) -> Work:
    """Until the winner is known, an upper limit: as if it were the dearest format."""
    work = sum((study.quote(ask_again=ask_again) for study in trials.values()), Work())
    rivals = [name for name in checks if name != DEFAULT]
    if not work.calls:
        rivals = [Search(_joined([study.saved() for study in trials.values()]), margin=margin).winner]
    if rivals == [DEFAULT]:
        return work
    default, *others = (checks[name].quote(ask_again=ask_again) for name in (DEFAULT, *rivals))
    dearest = max(others, key=lambda quote: (quote.usd, quote.calls))
    return replace(work + default + dearest, at_most=bool(work.calls))


def _run(study: Study, ask_again: bool) -> pd.DataFrame:
    """Replies that can't be read rule out one format, not the search. Calls that fail would fail in any."""
    try:
        return study.run(ask_again=ask_again)
    except Stopped as stop:
        if stop.guard != "pilot" or stop.results is None or (stop.results.status == "failed").any():
            raise
        return pd.DataFrame(stop.results)


def _joined(tables: list[pd.DataFrame]) -> pd.DataFrame:
    filled = [table for table in tables if len(table)]
    return pd.concat(filled, ignore_index=True) if filled else as_table([])


def _table_stages(
    source: str | Path | pd.DataFrame,
    searching: Design,
    confirming: Design,
    *,
    input: str | None = None,
    answer: str | None = None,
    categories: Iterable[str] | None = None,
    hide_names: bool = False,
    success_rate: float = 0.5,
    sheet: str | None = None,
    encoding: str | None = None,
) -> list[tuple[Task, Design]]:
    """A quarter of each category's rows to search on, and the rest to confirm on."""
    about, cases = labelled.read_cases(source, input, answer, categories, hide_names, sheet, encoding)
    notes = list(about.notes)
    by_category: dict[str, list[Case]] = defaultdict(list)
    for case in Random("search rows").sample(cases, len(cases)):
        by_category[case.answer].append(case)
    # Both stages must offer the same answers, and each needs a row to remember and a row to test.
    kept = [rows for rows in by_category.values() if len(rows) >= 4]
    if len(kept) < 2:
        raise BadInput("A format search needs at least two categories with four or more different texts each.")
    if rare := len(by_category) - len(kept):
        notes = [*notes, f"Left out the categories with fewer than four texts: {rare:,} of {len(by_category):,}."]
    cuts = [max(len(rows) // 4, 2) for rows in kept]
    early = [case for rows, cut in zip(kept, cuts, strict=True) for case in rows[:cut]]
    late = [case for rows, cut in zip(kept, cuts, strict=True) for case in rows[cut:]]
    about = replace(about, notes=tuple(notes), choices=tuple(sorted(rows[0].answer for rows in kept)))
    trial, check = (
        labelled.Labelled(about, part, plan, success_rate) for part, plan in ((early, searching), (late, confirming))
    )
    # Seeds that share rows would count the same evidence again, and the confirmation is all that is claimed.
    apart = check.about.independent["fixed"]
    if apart < FEWEST_SEEDS:
        needed = FEWEST_SEEDS * (confirming.orders + confirming.sizes[0]) * 4 // 3
        raise BadInput(
            f"These {len(cases):,} rows give {counted(apart, 'confirmation seed')} with rows of their own, and a claim "
            f"needs {FEWEST_SEEDS}. Give over {needed} rows, spread over the categories, or a smaller k or orders."
        )
    confirming = _design(CONFIRMATION, FIRST_CONFIRMATION_SEED, apart, confirming.orders, confirming.sizes[0])
    return [(trial, searching), (check, confirming)]
