"""The methods text, from what was saved with the results. What several series share is said once."""

import json
from collections.abc import Iterator

import pandas as pd

from ..analysis.series import Series, each_series, one_series
from ..plain import counted, dollars
from .names import in_order, labels, listed

_SOURCES = {
    "real": "We tested {}.",
    "simulated": "We simulated {}, with no language model.",
    "imported": "We reanalysed the published replies of {}, made with the original study's prompt wording.",
}
_READOUTS = {
    "exact": "Scores are the probability of the right answer, under decoding constrained to the allowed answers at "
    "temperature 1; in the loop, each move was drawn from that distribution.",
    "sample": "Each call gave one reply. An unreadable reply counts as wrong; a failed call is left out with its pair.",
}
_PLANNED = (
    "Intervals are 95% t intervals over seeds, widened where sampling noise or a rare kind of seed could otherwise be "
    "missed."
)
_STOPPED = (
    "Seeds were run in their planned order until the verdict was settled or none were left. The gap's 95% interval "
    "comes from a betting test, and holds whenever the run stops; an estimate at an early stop leans high."
)


def methods(table: pd.DataFrame, margin: float) -> str:
    """Paragraphs: what holds for every series, then what holds for only some."""
    named = labels(table)
    holds_for: dict[str, list[str]] = {}
    for series in each_series(table):
        for sentence in dict.fromkeys(_sentences(series, margin, alone=len(named) == 1)):
            holds_for.setdefault(sentence, []).append(named[series.identity["series"]])
    opening = [_SOURCES[str(source)].format(listed(models)) for source, models in table.groupby("source").model]
    paragraphs = {tuple(named.values()): opening}
    for sentence, who in sorted(holds_for.items(), key=lambda item: -len(item[1])):
        paragraphs.setdefault(tuple(who), [f"For {listed(who)}:"]).append(sentence)
    return "\n\n".join(" ".join(sentences) for sentences in paragraphs.values())


def _sentences(series: Series, margin: float, alone: bool) -> Iterator[str]:
    rows = series.table
    first, task, header = rows.iloc[0], series.about, series.info.headers[-1]
    yield f"The task was “{task.name}” ({first.design} design)."
    yield from task.notes
    for experiment, calls in rows.groupby("experiment"):
        yield _design(str(experiment), calls)
    if task.measure == "accuracy":
        yield _READOUTS[first.readout]
    else:
        yield "Nothing grades the answers, so the gap is how far they move toward what is shown as rewarded."
    yield f"Contrasts are paired within a seed, and an effect inside ±{margin:g} points counts as negligible."
    yield _STOPPED if series.info.stop_early else _PLANNED
    if settings := {name: value for name, value in json.loads(first.settings).items() if value not in (None, "")}:
        yield f"Settings: {', '.join(f'{name} {value}' for name, value in settings.items())}."
    if header.parts:
        yield f"The prompt template has the hash {first.template}."
    # Said once for several series, a count must not pass for their total.
    yield f"{'The' if alone else 'Per model, the'} results are {_usage(rows, header.card.free)}"
    yield from (f"The {name} check was overridden." for name in series.info.overrides)
    used = [name for name in ("rewardflip", "python", *header.card.software) if name in header.versions]
    device = f", on {header.card.device}" if header.card.device else ""
    yield f"Software: {', '.join(f'{name} {header.versions[name]}' for name in used)}{device}."
    yield f"The last run began on {header.started[:10]}."


def _design(experiment: str, calls: pd.DataFrame) -> str:
    series = one_series(calls)
    # A stopped run may have got no further on a seed than its no-memory calls, or the start of its loop.
    done = calls[calls.k.isin([series.nearest_size() or 0]) | calls.block.isin([series.last_block() or 0])]
    done = done[done.seed.isin(one_series(done).cases_by_seed())]
    whole = done if experiment == "fixed" else calls[calls.seed.isin(done.seed)]
    cases = pd.Series(one_series(whole).cases_by_seed())
    seeds, each = counted(len(cases), "seed"), counted(cases.max(), "case")
    if added := done.seed[~done.planned].nunique():
        seeds += f" ({added} of them added after the first run)"
    if cases.min() < cases.max():
        each = f"{cases.min()} to {each}"
    if experiment == "fixed":
        test = f"tested fixed memories of {listed(map(str, sorted(calls.k.unique())))} attempts on {each} a seed"
    elif series.about.retries:
        test = f"let it try one case a seed up to {counted(cases.max(), 'time')}"
    else:
        test = f"let it build its own memory over {each} a seed"
    return f"On {seeds} we {test}, under the conditions {listed(in_order(calls.condition))}."


def _usage(rows: pd.DataFrame, free: bool) -> str:
    usage = f"{counted(len(rows), 'call')}, of which {(rows.status != 'ok').sum():,} gave no answer"
    if rows.tokens_in.notna().any():
        usage += f", with {rows.tokens_in.sum():,.0f} tokens in and {rows.tokens_out.sum():,.0f} out"
    if rows.usd.sum():
        return f"{usage}; they cost {dollars(rows.usd.sum())}."
    return f"{usage}; they {'cost nothing in fees' if free else 'were not priced'}."
