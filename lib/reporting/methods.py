"""The methods, in two paragraphs for a paper, and the settings behind them. Both say only what was run."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

import pandas as pd

from ..analysis.series import Series, each_series, one_series
from ..conditions import NO_MEMORY, PAIR
from ..plain import counted
from . import memories
from .names import format_of, in_order, labels, listed, short, unit
from .terms import explained, shown_as

_SOURCES = {
    "real": "We tested {}.",
    "simulated": "We simulated {}, with no language model.",
    "imported": "We reanalysed the published replies of {}, made with the original study's prompt wording.",
}
_FORMATS = {
    "numbers": "a line an attempt, with its reward as a number",
    "words": "a line an attempt, marked correct or wrong",
    "apart": "successes in one list and failures in another",
    "successes": "a list of the successes alone",
    "tally": "the number of tries and the mean reward of each answer to each kind of case",
    "chat": "a conversation in which each attempt is followed by how it went",
    "lesson": "a sentence an attempt, which calls its answer correct or wrong",
}
_GAPS = {
    True: "the gap is accuracy with true labels minus accuracy with flipped ones, on the same cases.",
    False: "nothing graded the answers, so the gap is how far they move toward what is shown as rewarded.",
}
_READOUTS = {
    "exact": "accuracy is the probability of the right answer, with decoding held to the allowed answers.",
    "sample": "each call gave one reply, which counts as wrong if unreadable; a failed call is left out with its pair.",
}
_INTERVALS = {
    "calibrated": "intervals are 95% t intervals over {}s, widened where sampling noise or a rare kind of {} could "
    "otherwise be missed.",
    "bootstrap": "intervals are 95% percentile bootstraps over {}s, as in the original study. Verdicts rest on a "
    "wider, calibrated interval, which is not shown.",
    "stopped": "{}s were run in their planned order until the verdict was settled or none were left. Its 95% interval "
    "comes from a betting test, and holds whenever a run stops; an estimate at an early stop leans high.",
}


def methods(table: pd.DataFrame, margin: float, interval: str = "calibrated") -> list[str]:
    """What was done, and what was measured. What several series share is said once."""
    every = each_series(table)
    shown = table.drop_duplicates(["condition", "k"])
    conditions = in_order(map(shown_as, shown.condition, shown.k))
    done = [_SOURCES[str(source)].format(listed(map(short, of))) for source, of in table.groupby("source").model]
    done += _said(table, {series: [*_task(series), *_design(series), *_memory(series)] for series in every})
    measured = []
    if set(PAIR) <= set(conditions):
        done.append("Each case was asked with the true rewards, and again with every reward reversed (the flip).")
        measured = _said(table, {series: [_GAPS[series.graded]] for series in every})
        measured.append(f"A gap whose interval lies within ±{margin:g} points counts as negligible.")
    if others := [name for name in conditions if name not in PAIR or not measured]:
        kinds = listed(f"{words} ({meaning})" for words, meaning in map(explained, others))
        everyone = all(set(others) <= {shown_as(row.condition, row.k) for row in series.rows} for series in every)
        done.append(f"{'We' if everyone else 'For some of these, we'} {'also ' * bool(measured)}tested with {kinds}.")
    if {"true", NO_MEMORY} <= set(conditions) and any(series.graded for series in every):
        measured.append("The lift is accuracy with true labels minus accuracy with no memory, on the same cases.")
    measured += _said(table, {series: _scoring(series, interval) for series in every})
    return [" ".join(done), " ".join(measured)]


def settings(table: pd.DataFrame) -> str:
    """The hashes, settings, software and usage of each series, as JSON."""
    named, facts = labels(table), {}
    for series in each_series(table):
        rows, header, about = series.table, series.info.headers[-1], series.about
        own = series.identity | {"settings": json.loads(series.identity["settings"]), "data": about.fingerprint}
        own |= memories.in_settings(series)
        own["conditions"] = {at: in_order(map(shown_as, of.condition, of.k)) for at, of in rows.groupby("experiment")}
        own["calls"] = dict(Counter(rows.status))
        own |= {name: int(rows[name].sum()) for name in ("tokens_in", "tokens_out") if rows[name].notna().any()}
        if series.identity["source"] != "imported":  # whose header tells of the import, and not of the run
            own["usd"] = rows.usd.sum() or (0 if header.card.free else "not priced")
            own |= {"software": dict(header.versions), "device": header.card.device, "last_run_began": header.started}
        facts[named[own["series"]]] = own
    return json.dumps(facts, indent=1)


def _said(table: pd.DataFrame, sentences: Mapping[Series, Iterable[str]]) -> list[str]:
    """Each once. Those that hold for the same few series are joined, under their model's name if that says it."""
    holds_for: dict[str, list[str]] = {}
    for series, own in sentences.items():
        for sentence in dict.fromkeys(own):
            holds_for.setdefault(sentence, []).append(series.identity["series"])
    named, said = labels(table), []
    for who in dict.fromkeys(map(tuple, holds_for.values())):
        shared = [sentence for sentence, its in holds_for.items() if tuple(its) == who]
        models = table.model[table.series.isin(who)].unique()
        whole = set(table.series[table.model.isin(models)]) == set(who)
        subject = listed(map(short, models) if whole else map(named.__getitem__, who))
        if len(who) == len(named):
            said += [sentence[0].upper() + sentence[1:] for sentence in shared]
        else:
            said.append(f"For {subject}, {'; '.join(sentence.rstrip('.') for sentence in shared)}.")
    return said


def _task(series: Series) -> Iterator[str]:
    about, (case, answer) = series.about, series.about.nouns
    if about.name.startswith("routing"):
        options = about.name.removeprefix("routing").strip()
        yield (
            f"the task was to send each order down one of {len(about.choices)} routes, by a hidden rule on its region"
            f"{f' (varied by {options})' if options else ''} that could be learned only from past attempts and their "
            "rewards: 1 if the route was right, 0 if it was wrong."
        )
    else:
        job = f"give each {case} one {answer} out of {len(about.choices)}" if about.choices else f"answer each {case}"
        yield (
            f"the task (“{about.name}”) was to {job}, given past attempts with rewards from {about.scale.worst:g} "
            f"(the worst) to {about.scale.best:g} (the best)."
        )
    for note in about.notes:  # less any tip on an option, which is no part of a paper
        yield note[0].lower() + re.sub(r"; \w+=\S+ [\w ]+\.$", ".", note[1:])


def _design(series: Series) -> Iterator[str]:
    for experiment, calls in series.table.groupby("experiment"):
        part = one_series(calls)
        # A stopped run may have got no further on a seed than its no-memory calls, or the start of its loop.
        done = calls[calls.k.isin([part.nearest_size() or 0]) | calls.block.isin([part.last_block() or 0])]
        done = done[done.seed.isin(one_series(done).cases_by_seed())]
        whole = done if experiment == "fixed" else calls[calls.seed.isin(done.seed)]
        cases, over = pd.Series(one_series(whole).cases_by_seed()), unit(series.about, done.k.iloc[0])
        each = f"{cases.min()} to " * int(cases.min() < cases.max()) + counted(cases.max(), "case")
        over = counted(len(cases), over) + f" of {each}" * (over == "seed")
        if added := done.seed[~done.planned].nunique():
            over += f" ({added} added after the first run)"
        if series.about.retries:
            yield f"each of {over} was tried up to {counted(cases.max(), 'time')}, with the earlier tries in memory."
        elif experiment == "loop":
            yield f"in a loop on {over}, each answer joined the memory with its reward."
        elif sizes := [f"{k:,}" for k in sorted(calls.k.unique()) if k]:
            yield f"a fixed memory of {listed(sizes)} past attempts was tested on {over}."


def _memory(series: Series) -> Iterator[str]:
    yield from memories.in_methods(series)
    if series.info.card.keeps_state:
        yield "the agent kept the attempts in a store of its own."
    elif series.info.headers[-1].parts and series.identity["source"] == "real":
        name = format_of(pd.Series(series.identity)) or "custom"
        yield f"the memory was written in the “{name}” format: {_FORMATS.get(name, 'a template of our own')}."


def _scoring(series: Series, interval: str) -> Iterator[str]:
    if series.graded:
        yield _READOUTS[series.identity["readout"]]
    over = unit(series.about, series.nearest_size())
    yield _INTERVALS["stopped" if series.info.stop_early and interval == "calibrated" else interval].format(over, over)
    yield from (f"the {name} check was overridden." for name in series.info.overrides)
