"""The methods, in paragraphs for a paper, and the settings behind them. Both say only what was run."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

import pandas as pd

from ..analysis.series import Series, each_series
from ..conditions import NO_MEMORY, PAIR
from ..plain import counted
from ..task import About
from . import memories
from .names import format_of, in_order, labels, listed, series_names, short, unit
from .selection import Selection
from .sentences import Verdict
from .sources import PAPER, STUDY
from .terms import explained, is_own, is_routing, shown_as

_ORIGIN = (
    f"We asked whether a model learns from the rewards of past attempts that it is shown {PAPER.mark}. The protocol "
    f"is adapted from a follow-up to that work, which we call the original study {STUDY.mark}, and the analysis is "
    "that of the rewardflip package."
)
_SOURCES = {
    "real": "We tested {}.",
    "simulated": "We simulated {}, with no language model.",
    "imported": "We reanalysed the published replies of {}, made with the original study's prompt wording.",
}
_RUNS = {"real": "our own run of {}", "simulated": "our simulation of {}", "imported": "the published replies of {}"}
_FORMATS = {
    "numbers": "gives each attempt a line, with its reward as a number",
    "words": "gives each attempt a line, marked correct or wrong",
    "apart": "puts the successes in one list and the failures in another",
    "successes": "lists the successes alone",
    "tally": "gives the number of tries and the mean reward of each answer to each kind of case",
    "chat": "is a conversation in which each attempt is followed by how it went",
    "lesson": "gives each attempt a sentence that calls its answer correct or wrong, and begins the reply likewise",
    "examples": "shows each success as a plain turn of the user's and the model's",
}
_VARIATIONS = {
    "two_fields": "small and large orders of a region went different ways.",
    "change_at": "every region's route changed after {} trials of the loop.",
    "evidence": "the attempts on the tested region stood {} in the memory.",
    "beliefs": "the names suggested a route for each region, with which the rule {}.",
}
_GAPS = {
    True: "the gap is accuracy with true labels minus accuracy with flipped ones, on the same cases.",
    False: "nothing graded the answers, so the gap is how far they move toward what is shown as rewarded.",
}
_INTERVALS = {
    "calibrated": "intervals are 95% t intervals over {}s, widened where sampling noise or a rare kind of {} could "
    "otherwise be missed.",
    "bootstrap": "intervals are 95% percentile bootstraps over {}s, as in the original study. Verdicts rest on a "
    "wider, calibrated interval, which is not shown.",
    "stopped": "{}s were run in their planned order until the verdict was settled or none were left. Its 95% interval "
    "comes from a betting test, and holds whenever a run stops; an estimate at an early stop leans high.",
}
# A note is written for the screen, where it may lack a subject and end in advice.
_NO_SUBJECT = re.compile(r"^(?=(Used|Skipped|Read|Left out) )")
_ADVICE = re.compile(
    r"(; \w+=\S+ [\w ]+|; correct it, .*|\. (If they are different|In JSON or|A memory needs|If a missing) .*)\.$"
)


def methods(
    table: pd.DataFrame, margin: float, interval: str = "calibrated", published: Collection[str] = ()
) -> list[str]:
    """Says what was done, and then what was measured. `published` names the models whose figures stand beside ours."""
    every = each_series(table)
    shown = table.drop_duplicates(["condition", "k"])
    conditions = in_order(map(shown_as, shown.condition, shown.k))
    paired = set(PAIR) <= set(conditions)

    done = [_ORIGIN]
    done += [_SOURCES[str(source)].format(listed(map(short, of))) for source, of in table.groupby("source").model]
    done += _said(table, {series: [*_task(series), *_design(series), *_memory(series)] for series in every})
    done += _formats(table, every)
    if paired:
        done.append("Each case was asked with the true rewards, and again with every reward reversed (the flip).")
    if others := [name for name in conditions if name not in PAIR or not paired]:
        everyone = all(set(others) <= {shown_as(row.condition, row.k) for row in series.rows} for series in every)
        who, verb = "We" if everyone else "In some runs we", "also tested" if paired else "tested"
        done.append(f"{who} {verb} with {listed(map(_condition, others))}.")

    measured = []
    if paired:
        measured += _said(table, {series: [_GAPS[series.graded]] for series in every})
        measured.append(f"A gap whose interval lies within ±{margin:g} points counts as negligible.")
    if {"true", NO_MEMORY} <= set(conditions) and any(series.graded for series in every):
        measured.append("The lift is accuracy with true labels minus accuracy with no memory, on the same cases.")
    measured += _said(table, {series: _scoring(series) for series in every})
    measured += _second_asks(table)
    measured += _said(table, {series: _uncertainty(series, interval) for series in every})
    if published:
        measured.append(
            f"The values marked as published are those that the original study {STUDY.mark} reports for "
            f"{listed(published)}. They were made with that study's prompt wording and seeds, and are quoted as "
            "they stand, without intervals."
        )
    return [" ".join(done), " ".join(measured)]


def choices_made(selection: Selection, table: pd.DataFrame, verdicts: Sequence[Verdict]) -> list[str]:
    """Writes a paragraph on what the selection leaves out of the table, if anything."""
    said = [f"We leave out {what}." for what in selection.left_out(table)]
    if runs := [f"“{label}”" for label in selection.without]:
        said.append(f"We leave out the {'run' if len(runs) == 1 else 'runs'} called {listed(runs)}.")
    named = {series: _subject(table, [series]) for series in table.series.unique()}
    said += selection.caveats(table, verdicts, named)
    said = [_capital(sentence) if sentence.startswith(("the ", "our ")) else sentence for sentence in said]
    return [" ".join(["We report a selection of our results.", *said])] if said else []


def settings(table: pd.DataFrame) -> str:
    """Gives the hashes, settings, software and usage of each series, as JSON."""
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
    """Says each sentence once. Those that hold for the same few series are joined, and say which they are."""
    holds_for: dict[str, list[str]] = {}
    for series, own in sentences.items():
        for sentence in dict.fromkeys(own):
            holds_for.setdefault(sentence, []).append(series.identity["series"])
    said: list[str] = []
    for who in dict.fromkeys(map(tuple, holds_for.values())):
        shared = [sentence for sentence, its in holds_for.items() if tuple(its) == who]
        if len(who) == len(sentences):
            said += map(_capital, shared)
        else:
            said.append(f"For {_subject(table, who)}, {'; '.join(sentence.rstrip('.') for sentence in shared)}.")
    return said


def _capital(sentence: str) -> str:
    return sentence[0].upper() + sentence[1:]


def _subject(table: pd.DataFrame, who: Collection[str]) -> str:
    """Names these series by their model, and by as little more as tells them from its other series."""
    setups = table.drop_duplicates("series")
    setups = setups.assign(format=[format_of(setup) or "" for _, setup in setups.iterrows()])
    subjects = []
    for model, own in setups.groupby(setups.model.map(short), sort=False):
        chosen = own[own.series.isin(who)]
        if chosen.empty:
            continue
        if len(chosen) == len(own):
            subjects.append(model)
        elif own.source.isin(chosen.source).sum() == len(chosen):
            subjects += [_RUNS[source].format(model) for source in chosen.source]
        elif all(chosen["format"]) and own["format"].isin(chosen["format"]).sum() == len(chosen):
            subjects.append(f"{model} in {_the_formats(chosen['format'])}")
        else:
            names = series_names(table)
            subjects += [f"the run of {names[series].model} marked “{names[series].kind}”" for series in chosen.series]
    return listed(subjects)


def _the_formats(names: Iterable[str]) -> str:
    quoted = list(dict.fromkeys(f"“{name}”" for name in names))
    return f"the {listed(quoted)} {'format' if len(quoted) == 1 else 'formats'}"


def _condition(name: str) -> str:
    words, meaning = explained(name)
    return f"a condition of our own called “{words}”" if is_own(name) else f"{words} ({meaning})"


def _task(series: Series) -> Iterator[str]:
    about, (case, answer) = series.about, series.about.nouns
    if is_routing(about):
        yield from _routing(about)
    else:
        job = f"give each {case} one {answer} out of {len(about.choices)}" if about.choices else f"answer each {case}"
        yield (
            f"the task (“{about.name}”) was to {job}, given past attempts with rewards from {about.scale.worst:g} "
            f"(the worst) to {about.scale.best:g} (the best)."
        )
    for note in about.notes:
        sentence = _NO_SUBJECT.sub("we ", _ADVICE.sub(".", note))
        yield re.sub(r"^(we )?[A-Z]", lambda opening: opening[0].lower(), sentence)


def _routing(about: About) -> Iterator[str]:
    learnt = ", which could be learned only from past attempts" if about.unguessable else ""
    yield (
        f"the task was to send each order down one of {len(about.choices)} routes, by a hidden rule on its "
        f"region{learnt}."
    )
    yield "an attempt's reward was 1 if its route was right, and 0 if it was wrong."
    if not about.shared_sizes:
        yield "a seed decided the rule and the orders."
    for option, value in re.findall(r"(\w+)=(\S+)", about.name):
        if option in _VARIATIONS:
            yield _VARIATIONS[option].format({"agrees": "agreed", "disagrees": "disagreed"}.get(value, value))


def _design(series: Series) -> Iterator[str]:
    for calls in (series.where(lambda row: row.k is not None), series.where(lambda row: row.k is None)):
        if calls.rows:
            yield from _experiment(calls)


def _experiment(calls: Series) -> Iterator[str]:
    # A stopped run may have got no further on a seed than its no-memory calls, or the start of its loop.
    size, block, looped = calls.nearest_size() or 0, calls.last_block(), calls.rows[0].experiment == "loop"
    done = calls.where(lambda row: row.block == block if looped else row.k == size)
    seeds = done.cases_by_seed()
    cases = (calls.where(lambda row: row.seed in seeds) if looped else done).cases_by_seed().values()
    over = unit(calls.about, None if looped else size)
    extent = counted(len(cases), over)
    if over == "seed":
        fewest = f"{min(cases)} to " if min(cases) < max(cases) else ""
        extent += f" of {fewest}{counted(max(cases), 'case')}"
    if added := len({row.seed for row in done.rows if row.seed in seeds and not row.planned}):
        extent += f" ({added} added after the first run)"
    sizes = sorted({row.k for row in calls.rows if row.k})
    if calls.about.retries:
        yield f"each of {extent} was tried up to {counted(max(cases), 'time')}, with the earlier tries in memory."
    elif looped:
        yield f"in a loop on {extent}, each answer joined the memory with its reward."
    elif len(sizes) == 1:
        yield f"a fixed memory of {counted(sizes[0], 'past attempt')} was tested on {extent}."
    elif sizes:
        yield f"fixed memories of {listed(f'{k:,}' for k in sizes)} past attempts were tested on {extent}."


def _memory(series: Series) -> Iterator[str]:
    yield from memories.in_methods(series)
    if series.info.card.keeps_state:
        yield "the agent kept the attempts in a store of its own."


def _formats(table: pd.DataFrame, every: Sequence[Series]) -> Iterator[str]:
    """Says how the memory was written, where a real model was sent a prompt of ours."""
    written = {
        series.identity["series"]: format_of(pd.Series(series.identity)) or "custom"
        for series in every
        if series.info.headers[-1].parts and series.identity["source"] == "real" and not series.info.card.keeps_state
    }
    by_model: dict[str, list[str]] = {}
    for series in every:
        if series.identity["series"] in written:
            by_model.setdefault(series.identity["model"], []).append(series.identity["series"])
    shown_to: dict[str, list[str]] = {}
    for own in by_model.values():
        shown_to.setdefault(_the_formats(sorted(map(written.__getitem__, own))), []).extend(own)
    for formats, who in shown_to.items():
        opening = "The memory" if len(who) == len(every) else f"For {_subject(table, who)}, the memory"
        apart = ", in separate runs" if len({written[series] for series in who}) > 1 else ""
        yield f"{opening} was written in {formats}{apart}."
    used = sorted(set(written.values()))
    for name in used:
        subject = "That format" if len(used) == 1 else f"The “{name}” format"
        yield f"{subject} {_FORMATS.get(name, 'is a template of our own')}."


def _scoring(series: Series) -> Iterator[str]:
    if not series.graded:
        return
    if not series.sampled:
        yield "accuracy is the probability of the right answer, with decoding held to the allowed answers."
    elif series.about.choices:
        yield "the final answer of each call was scored as right or wrong."
    else:
        yield "the output of each call was scored by the task's grader."
    statuses = {row.status for row in series.rows}
    if statuses - {"ok", "failed"}:
        yield "a call that ended without an answer counts as wrong."
    if "failed" in statuses:
        yield "a call that ended in an error was left out, and with true or flipped labels so was its pair."


def _second_asks(table: pd.DataFrame) -> Iterator[str]:
    again = table[table.second_reply.notna()]
    if again.empty:
        return
    who = set(again.series)
    calls = counted(int(table.series.isin(who).sum()), "call")
    whose = "" if len(who) == table.series.nunique() else f" of {_subject(table, who)}"
    yield (
        f"In {len(again):,} of the {calls}{whose}, no answer could be read in the first reply, so the model was asked "
        f"once more, for the name alone. That gave an answer in {(again.status == 'ok').sum():,} of them, which stands "
        "as the call's answer."
    )


def _uncertainty(series: Series, interval: str) -> Iterator[str]:
    over = unit(series.about, series.nearest_size())
    yield _INTERVALS["stopped" if series.info.stop_early and interval == "calibrated" else interval].format(over, over)
    yield from (f"the {name} check was overridden." for name in series.info.overrides)
