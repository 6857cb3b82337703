"""This module defines `find_format`, which searches for a prompt format, and `load_search`, which reopens a search."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import Any, Literal, overload

import pandas as pd

from ..conditions import TRUE_AND_FLIPPED
from ..conversions import check_whole_number, format_count
from ..errors import BadInput
from ..formats import DEFAULT_FORMAT
from ..models import open_model
from ..prompts import FORMATS, Template, template_for
from ..reporting.format_search import FormatSearch
from ..reporting.memory_search import MemorySearch
from ..reporting.search import saved_manifests
from ..routing import Routing
from ..running.cost_estimate import CostEstimate
from ..running.saved import SavedRuns
from ..schema.designs import DEFAULT_MARGIN, DESIGNS, MAIN_RESULT_SIZE, MAX_MEMORY_SIZE, MAX_SEEDS, MIN_SEEDS, Design
from ..storage.manifest import CONFIRMATION, SEARCH, Candidate, Manifest
from ..storage.table import read_results
from ..task import MAX_CASES_PER_SEED, About, Case, Task
from ..user_data import labelled
from ..user_data.cases import add_notes
from .search_loop import NEEDS_PREFILL, SearchLoop, SearchStage, search_progress
from .study import AnyModel, pop_options

# These lie well beyond the seeds of the named designs, so a search doesn't reuse the cases of an ordinary run.
FIRST_SEARCH_SEED = 30_001
FIRST_CONFIRMATION_SEED = 40_001
FEWEST_ROWS_PER_STAGE = 2  # of each category: one row to remember, and one to test on

Formats = Iterable[str | Template] | Mapping[str, Template]


@overload
def find_format(
    model: AnyModel, out: str | Path | None = None, *, saved_only: Literal[True], **options: Any
) -> FormatSearch | None: ...
@overload
def find_format(
    model: AnyModel, out: str | Path | None = None, *, dry_run: Literal[True], **options: Any
) -> CostEstimate: ...
@overload
def find_format(
    model: AnyModel,
    out: str | Path | None = None,
    *,
    dry_run: Literal[False] = False,
    saved_only: Literal[False] = False,
    **options: Any,
) -> FormatSearch: ...
@overload
def find_format(
    model: AnyModel, out: str | Path | None = None, **options: Any
) -> FormatSearch | CostEstimate | None: ...
def find_format(
    model: AnyModel,
    out: str | Path | None = None,
    *,
    formats: Formats | None = None,
    k: int = MAIN_RESULT_SIZE,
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
    margin: float = DEFAULT_MARGIN,
    **options: Any,
) -> FormatSearch | CostEstimate | None:
    """Find a way of writing the memory into the prompt that lets a language model learn from its rewards.

    Each format gets a short flip test. The most accurate one is then tested against the default on fresh seeds.

    Args:
        model: A language model's spec, such as "hf:HuggingFaceTB/SmolLM3-3B".
        out: The folder in which calls are saved. Without it, nothing is saved.
        formats: The formats to try, as names or as Templates that have a name. The default is all of `FORMATS`. The
            default format, "numbers", is always tried.
        k: The number of past attempts in each memory.
        seeds: The number of seeds on which every format is tried.
        confirm_seeds: The number of fresh seeds on which the winner is tested against the default.
        orders: The number of cases per seed.
        task: What the model is asked. The default is the routing task.
        table: A DataFrame or a file of texts and their categories, to use in place of a task.
        dry_run: Make no call, and return a cost estimate.
        saved_only: Make no call, and return as much of the search as `out` holds.
        ask_again: Repeat the saved calls that gave no usable answer, and retry the formats that the server rejected.
        cap: The spending cap: the most dollars that all runs in `out` may spend together.
        override: The names of checks that should only warn, and not stop the run.
        margin: The largest gap, in points, that counts as too small to matter.
        **options: For a table, `input`, `answer`, `categories`, `hide_names`, `success_rate`, `sheet` and `encoding`,
            as for `flip_table`; and the model's options, such as `base_url`, as for `run`.

    Returns:
        A FormatSearch with the `finding` and the `best` format. With `dry_run`, a cost estimate with `calls` and `usd`.
        With `saved_only`, None if nothing is saved.
    """
    k = check_whole_number("k", k, 1, MAX_MEMORY_SIZE)
    orders = check_whole_number("orders", orders, 1, MAX_CASES_PER_SEED)
    search_design = _stage_design(SEARCH, check_whole_number("seeds", seeds, 1, MAX_SEEDS), orders, k)
    confirm_seeds = check_whole_number("confirm_seeds", confirm_seeds, MIN_SEEDS, MAX_SEEDS)
    confirmation_design = _stage_design(CONFIRMATION, confirm_seeds, orders, k)

    table_options = pop_options(options, "input", "answer", "success_rate", *labelled.READING_OPTIONS)
    if table is None:
        if table_options:
            raise BadInput(f"{next(iter(table_options))}= is for a labelled table, but no table= was given.")
        task = task or Routing()
        search_stage = SearchStage(SEARCH, task, search_design)
        confirmation = SearchStage(CONFIRMATION, task, confirmation_design)
    elif task is None:
        search_stage, confirmation = _stages_on_table(table, search_design, confirmation_design, **table_options)
    else:
        raise BadInput("Give a task or a table, not both.")
    about = search_stage.task.about
    if about.measure != "accuracy":
        raise BadInput("Formats are compared by their accuracy, so the task needs right answers.")

    opened_model = open_model(model, about.choices, search_design.readout, **options)
    if not opened_model.takes_prompt:
        raise BadInput(
            f"{opened_model.name} is a function that writes its own prompt, so no format would reach it. Give a "
            "model's spec, or use find_memory."
        )
    templates, skip_reasons = _usable_templates(formats, about, opened_model.continues_prefill)
    candidates = {name: Candidate() for name in templates}
    candidates |= {name: Candidate(skipped=reason) for name, reason in skip_reasons.items()}

    with SavedRuns.open(out, cap, ask_again, opened_model.name, make_calls=not (dry_run or saved_only)) as saved:
        loop = SearchLoop(
            model=opened_model,
            saved=saved,
            manifest=Manifest("", FormatSearch.kind, opened_model.name, candidates, default=DEFAULT_FORMAT),
            candidate_options={name: {"template": template} for name, template in templates.items()},
            shared_options={"cap": cap, "override": override, "margin": margin},
            result_class=FormatSearch,
            rounds=[search_stage],
            confirmation=confirmation,
        )
        if saved_only:
            return loop.saved_result()
        if dry_run:
            return loop.quote()
        with search_progress(opened_model, saved, len(templates), loop.quote()):
            return loop.run()


def load_search(
    folder: str | Path, model: str | None = None, *, margin: float = DEFAULT_MARGIN
) -> FormatSearch | MemorySearch:
    """Reopen the latest search that is saved in a folder. It needs no model, and makes no call.

    Args:
        folder: The `out` folder of `find_format` or `find_memory`.
        model: The spec of the model whose search you want, if the folder holds searches of several.
        margin: The largest gap or gain, in points, that counts as too small to matter.

    Returns:
        The same kind of result as the function that ran the search. A reopened MemorySearch has no `history`.
    """
    parts = read_results(Path(folder))
    for manifest in reversed(saved_manifests(parts)):
        if model not in (None, manifest.model):
            continue
        result_class = MemorySearch if manifest.kind == MemorySearch.kind else FormatSearch
        if search := result_class.from_saved(manifest, parts, margin):
            return search
    wanted = f"search of {model}" if model else "search"
    raise BadInput(f"{folder} holds no {wanted}. Give the out= folder of find_memory or find_format.")


def _stage_design(stage_name: str, seeds: int, orders: int, k: int) -> Design:
    """Return the design of the search or of the confirmation: a fixed memory with true and flipped labels."""
    first_seed = FIRST_SEARCH_SEED if stage_name == SEARCH else FIRST_CONFIRMATION_SEED
    return replace(
        DESIGNS["balanced"],
        # With the sizes in its name, a larger search counts as a new one, and not as seeds added to a smaller one.
        # It still reuses the smaller one's calls.
        name=f"format {stage_name}, {seeds} × {orders} at k = {k}",
        seeds=range(first_seed, first_seed + seeds),
        loop_seeds=(),
        sizes=(k,),
        conditions=TRUE_AND_FLIPPED,
        orders=orders,
    )


def _requested_templates(formats: Formats | None, about: About) -> list[Template]:
    """Return the default format and the requested ones, as templates in the task's words."""
    requested: list[str | Template]
    if formats is None:
        requested = list(FORMATS)
    elif isinstance(formats, str | Template):
        requested = [formats]
    elif isinstance(formats, Mapping):
        requested = [replace(template_for(about, template), name=name) for name, template in formats.items()]
    else:
        requested = list(formats)
    return [template_for(about, each) for each in (DEFAULT_FORMAT, *requested)]


def _usable_templates(
    formats: Formats | None, about: About, supports_prefill: bool
) -> tuple[dict[str, Template], dict[str, str]]:
    """Return the templates that can be tried, and the reason for skipping each of the others, both by name."""
    templates: dict[str, Template] = {}
    skip_reasons = {}
    for template in _requested_templates(formats, about):
        if not template.name:
            raise BadInput('A template needs a name to be tried, such as Template(name="mine", ...).')
        if template.name in templates:
            if templates[template.name] != template:
                raise BadInput(f"Two formats are named {template.name!r}. Rename one.")
            continue
        duplicates = [name for name, other in templates.items() if other == template]
        if duplicates:
            skip_reasons[template.name] = f"it is the same as {duplicates[0]}"
        elif template.opening and not supports_prefill:
            skip_reasons[template.name] = NEEDS_PREFILL
        else:
            templates[template.name] = template
    if len(templates) < 2:
        reasons = "".join(f" {name} is skipped, since {reason}." for name, reason in skip_reasons.items())
        raise BadInput(
            f"There is no format to try against the default, {DEFAULT_FORMAT}.{reasons} Name another in formats=."
        )
    return templates, skip_reasons


def _stages_on_table(
    source: str | Path | pd.DataFrame,
    search_design: Design,
    confirmation_design: Design,
    input: str | None = None,
    answer: str | None = None,
    success_rate: float = 0.5,
    **reading_options: Any,
) -> tuple[SearchStage, SearchStage]:
    """Return the search stage, on a quarter of each category's rows, and the confirmation, on the other rows."""
    about, cases = labelled.read_cases(source, input, answer, **reading_options)
    about, search_cases, confirmation_cases = _split_each_category(about, cases)
    confirmation_task = labelled.LabelledTableTask(about, confirmation_cases, confirmation_design, success_rate)

    # The finding is based on the confirmation alone, so that uses only the seeds that share no rows with each other.
    independent_seeds = confirmation_task.about.independent_seeds["fixed"]
    orders, k = confirmation_design.orders, confirmation_design.sizes[0]
    if independent_seeds < MIN_SEEDS:
        rows_needed = MIN_SEEDS * (orders + k) * 4 // 3  # the confirmation gets three quarters of them
        raise BadInput(
            f"The table's {len(cases):,} rows are enough for {format_count(independent_seeds, 'independent seed')}, "
            f"and confirming a format needs {MIN_SEEDS}. Give over {rows_needed} rows, spread over the categories, or "
            "lower k (the memory size) or orders (the cases per seed)."
        )
    search_task = labelled.LabelledTableTask(about, search_cases, search_design, success_rate)
    return (
        SearchStage(SEARCH, search_task, search_design),
        SearchStage(CONFIRMATION, confirmation_task, _stage_design(CONFIRMATION, independent_seeds, orders, k)),
    )


def _split_each_category(about: About, cases: list[Case]) -> tuple[About, list[Case], list[Case]]:
    """Split the cases into those to search on and those to confirm on, so that both have the same categories.

    Categories that are too small for that are left out, and the About that is returned says so.
    """
    fewest = 2 * FEWEST_ROWS_PER_STAGE
    by_category = labelled.group_by_category(cases, Random("search rows"), min_cases=fewest)
    if len(by_category) < 2:
        raise BadInput(f"A format search needs at least two categories with {fewest} or more different texts each.")
    if left_out := len(about.choices) - len(by_category):
        about = add_notes(
            about,
            f"Categories with fewer than {fewest} texts were left out: {left_out:,} of the {len(about.choices):,}.",
        )
    search_cases: list[Case] = []
    confirmation_cases: list[Case] = []
    for rows in by_category.values():
        search_count = max(len(rows) // 4, FEWEST_ROWS_PER_STAGE)
        search_cases += rows[:search_count]
        confirmation_cases += rows[search_count:]
    return replace(about, choices=tuple(sorted(by_category))), search_cases, confirmation_cases
