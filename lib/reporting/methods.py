"""This module writes the methods section of a paper, and the settings behind it. Both say only what was run.

The functions that describe one run yield clauses: sentences that start in lower case. `RunNames.attribute` then says
each clause once, and names the runs for which it holds if it doesn't hold for all.
"""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import takewhile
from typing import Any

import pandas as pd

from ..analysis.series import Series, each_series
from ..conditions import NO_MEMORY, TRUE_AND_FLIPPED
from ..conversions import format_count
from ..task import About
from . import memory_words
from .citations import KWON_PAPER, ORIGINAL_STUDY
from .names import join_with_and, run_labels, sampling_unit_name, sort_conditions
from .phrases import capitalised
from .run_names import RunNames, format_name, group_by_runs, model_name
from .selection import Selection
from .sentences import Verdict
from .terms import condition_term, displayed_condition, is_routing, is_user_defined

_INTRODUCTION = (
    "We asked whether a model learns from the rewards of past attempts that are held in its memory "
    f"{KWON_PAPER.in_text}. The protocol is adapted from a follow-up to that work, which we call the original study "
    f"{ORIGINAL_STUDY.in_text}, and we analysed the results with the rewardflip package."
)
_TERMS = (
    "We call each test input a case. A past attempt consists of an input, the answer that was given, and the reward "
    "that this answer received. We call the reward that the memory shows for an attempt its label."
)
_FLIP = "Flipped labels show successes as failures and failures as successes."
_REFERENCE_AGENTS = {
    "ref:reader": "makes the best possible use of the labels",
    "ref:copier": "repeats a remembered answer and ignores the labels",
    "ref:random": "answers at random",
}
_FORMATS = {
    "numbers": "gives each attempt a line, with its reward as a number",
    "words": "gives each attempt a line, marked as correct or wrong",
    "apart": "puts the successes in one list and the failures in another",
    "successes": "lists only the successes",
    "tally": "gives the number of tries and the mean reward of each answer to each kind of case",
    "chat": "is a conversation in which each attempt is followed by its outcome",
    "lesson": "gives each attempt a sentence that calls its answer correct or wrong, and starts the model's reply "
    "with the opening words of such a sentence",
    "examples": "shows each success as an ordinary exchange between the user and the model",
}
# By the name of the option of `Routing`. The braces take the option's value.
_ROUTING_OPTIONS = {
    "two_fields": "small and large orders from the same region had different routes.",
    "change_at": "every region's route changed after {} trials of the agent loop.",
    "evidence": "the attempts at orders from the tested region came {} in the memory.",
    "beliefs": "each region's name suggested a route, and the hidden rule {} with that suggestion.",
}
_PAST_TENSE = {"agrees": "agreed", "disagrees": "disagreed"}
# By the name that `override=` takes.
_SAFETY_CHECKS = {
    "pilot": "too many of its first replies are unusable",
    "no-memory": "the model scores well above chance without a memory",
    "swapped-model": "the service starts to answer with a different model",
    "changed-agent": "the agent no longer gives the answers that were saved earlier",
}
# A semicolon before a capital letter only separates the names in a list.
_CLAUSE_BOUNDARY = re.compile(r"(?<=\.) |(?<=;) (?=[a-z])")
# An instruction names an argument, as in "time=False shuffles them", or gives an order, as in "If so, rename them".
_INSTRUCTION = re.compile(r"\b[a-z_]+=|, (so )?(add|fill in|give|rename|sort) ")


def methods(
    table: pd.DataFrame, margin: float, interval: str = "calibrated", published: Collection[str] = ()
) -> list[str]:
    """Return the methods as paragraphs: what was done, what was measured, and any notes on the user's data.

    `published` names the models whose published figures are drawn beside the results.
    """
    names = RunNames(table)
    conditions = _conditions_in(table)
    paragraphs = [
        _what_was_done(names),
        _what_was_measured(names, conditions, margin, interval, published),
        _notes_on_the_data(names),
    ]
    return [" ".join(sentences) for sentences in paragraphs if sentences]


def describe_selection(selection: Selection, table: pd.DataFrame, verdicts: Sequence[Verdict]) -> list[str]:
    """Return a paragraph on what the selection leaves out of the table, or no paragraph if it leaves out nothing."""
    sentences = [f"We leave out {what}." for what in selection.left_out(table)]
    if selection.without:
        noun = "run" if len(selection.without) == 1 else "runs"
        sentences.append(
            f"We leave out the {noun} called {join_with_and(f'“{label}”' for label in selection.without)}."
        )
    names = RunNames(table)
    name_by_id = {run.identity["series"]: names.of([run]) for run in names.runs}
    for caveat in selection.caveats(table, verdicts, name_by_id):
        # A caveat may start with a run's name. A model's own name keeps its case, but "our own run of" must not.
        starts_with_phrase = caveat.startswith(("the ", "our "))
        sentences.append(caveat[0].upper() + caveat[1:] if starts_with_phrase else caveat)
    if not sentences:
        return []
    return [" ".join(["We report a selection of the results.", *sentences])]


def settings_json(table: pd.DataFrame) -> str:
    """Return each run's hashes, settings, software versions, tokens and cost, as JSON."""
    label_of = run_labels(table)
    return json.dumps({label_of[run.identity["series"]]: _settings_of(run) for run in each_series(table)}, indent=1)


def _settings_of(run: Series) -> dict[str, Any]:
    calls = run.table
    facts = run.identity | {"settings": json.loads(run.identity["settings"]), "data": run.about.fingerprint}
    facts |= memory_words.memory_settings(run)
    facts["conditions"] = {experiment: _conditions_in(rows) for experiment, rows in calls.groupby("experiment")}
    facts["calls"] = dict(Counter(calls.status))
    for column in ("tokens_in", "tokens_out"):
        if calls[column].notna().any():
            facts[column] = int(calls[column].sum())
    if run.identity["source"] == "imported":  # its header describes the import, and not the run
        return facts

    header = run.info.headers[-1]
    if cost := calls.usd.sum():
        facts["usd"] = cost
    else:
        facts["usd"] = 0 if header.model_info.free else "not priced"
    return facts | {
        "software": dict(header.versions),
        "device": header.model_info.device,
        "last_run_began": header.started,
    }


def _conditions_in(calls: pd.DataFrame) -> list[str]:
    distinct = calls.drop_duplicates(["condition", "k"])
    return sort_conditions(map(displayed_condition, distinct.condition, distinct.k))


# The first paragraph


def _what_was_done(names: RunNames) -> list[str]:
    sentences = [_INTRODUCTION, *_describe_models(names.runs), _TERMS]
    sentences += names.attribute({run: _describe_task(run) for run in names.runs})
    sentences += _define_experiments(names.runs)
    sentences += names.attribute({run: _describe_experiments(run) for run in names.runs})
    sentences += names.attribute({run: _describe_memory(run) for run in names.runs})
    return [*sentences, *_describe_formats(names), *_describe_flip(names), *_describe_conditions(names)]


def _describe_models(runs: Sequence[Series]) -> Iterator[str]:
    """Yield sentences that name every model, and say whether it was real, simulated or run by the original study."""
    real, simulated, imported = (
        [run for run in runs if run.identity["source"] == source] for source in ("real", "simulated", "imported")
    )
    if real:
        yield f"We tested {join_with_and(map(_introduce_model, real))}."
    if simulated:
        yield f"We simulated {join_with_and(map(_introduce_model, simulated))}, with no language model."
    if imported:
        yield (
            f"We reanalysed the replies of {join_with_and(map(model_name, imported))} that the original study "
            "published. It obtained them with its own prompt, which differs from ours."
        )


def _introduce_model(run: Series) -> str:
    """Return the model's name, with a few words on what it is unless it is a language model."""
    name = model_name(run)
    if name in _REFERENCE_AGENTS:
        return f"an agent that {_REFERENCE_AGENTS[name]} ({name})"
    if run.identity["model"].startswith("agent:"):
        return f"an agent called “{name}” (a Python function)"
    return name


def _describe_task(run: Series) -> Iterator[str]:
    about = run.about
    if is_routing(about):
        yield from _describe_routing(about)
        return
    input_noun, answer_noun = about.nouns
    if about.choices:
        job = f"choose each {input_noun}'s {answer_noun} from {len(about.choices)} options"
    else:
        job = f"answer each {input_noun}"
    yield f"the task (“{about.name}”) was to {job}."
    yield f"rewards ranged from {about.scale.worst:g} (the worst) to {about.scale.best:g} (the best)."


def _describe_routing(about: About) -> Iterator[str]:
    task = (
        f"the task was to send each shop order down one of {len(about.choices)} routes, according to a hidden rule "
        "that assigns a route to each region"
    )
    if about.unguessable:
        task += " and could be learned only from past attempts"
    yield f"{task}."
    yield "an attempt's reward was 1 if its route was right, and 0 if it was wrong."
    if not about.shared_sizes:
        yield "the rule and the orders were generated from a random seed."
    for option, value in re.findall(r"(\w+)=(\S+)", about.name):  # as in "routing change_at=12"
        if option in _ROUTING_OPTIONS:
            yield _ROUTING_OPTIONS[option].format(_PAST_TENSE.get(value, value))


def _define_experiments(runs: Sequence[Series]) -> Iterator[str]:
    if any(row.k for run in runs for row in run.rows):
        yield "A fixed memory consists of attempts that are given in advance."
    if any(row.k is None for run in runs if not run.about.retries for row in run.rows):
        yield "In an agent loop, the memory starts empty, and each answer joins it with its label."


def _who_ran(run: Series) -> str:
    """Return the subject for any sentence on running something. Imported replies were never run by us."""
    return "the original study" if run.identity["source"] == "imported" else "we"


def _describe_experiments(run: Series) -> Iterator[str]:
    who = _who_ran(run)
    fixed = run.where(lambda row: row.k is not None)
    sizes = sorted({row.k for row in fixed.rows if row.k})
    if sizes:
        main_size = fixed.main_size()
        at_main_size = fixed.where(lambda row: row.k == main_size)
        sample = _describe_sample(at_main_size, at_main_size.cases_by_seed(), sampling_unit_name(run.about, main_size))
        if run.info.memory and run.info.memory.keep == "nothing":  # a search saves its baseline under a nominal size
            yield f"{who} tested an empty memory on {sample}."
        elif len(sizes) == 1:
            yield f"{who} tested a fixed memory of {format_count(sizes[0], 'past attempt')} on {sample}."
        else:
            yield f"{who} tested fixed memories of {join_with_and(f'{k:,}' for k in sizes)} past attempts on {sample}."

    loop = run.where(lambda row: row.k is None)
    if loop.rows:
        # Only the seeds that reached the end are counted, since a run may have been stopped part way.
        last_block = loop.last_block()
        ending = loop.where(lambda row: row.block == last_block)
        finished_seeds = ending.cases_by_seed()
        cases_by_seed = loop.where(lambda row: row.seed in finished_seeds).cases_by_seed()
        sample = _describe_sample(ending, cases_by_seed, sampling_unit_name(run.about, None))
        if run.about.retries:
            tries = format_count(max(cases_by_seed.values()), "time")
            yield f"each of {sample} was tried up to {tries}, with the earlier tries in memory."
        else:
            yield f"{who} ran an agent loop on {sample}."


def _describe_sample(calls: Series, cases_by_seed: Counter[int], sampling_unit: str) -> str:
    """Return a phrase such as "24 seeds of 8 cases each", or "200 cases" where the case is the unit."""
    sample = format_count(len(cases_by_seed), sampling_unit)
    if sampling_unit == "seed":
        fewest, most = min(cases_by_seed.values()), max(cases_by_seed.values())
        cases = format_count(most, "case") if fewest == most else f"{fewest} to {format_count(most, 'case')}"
        sample += f" of {cases} each" if len(cases_by_seed) > 1 else f" of {cases}"
    added_seeds = {row.seed for row in calls.rows if row.seed in cases_by_seed and not row.planned}
    if added_seeds:
        sample += f" (including {format_count(len(added_seeds), sampling_unit)} added after the first run)"
    return sample


def _describe_memory(run: Series) -> Iterator[str]:
    yield from memory_words.describe_for_methods(run)
    if run.info.model_info.keeps_state:
        yield "the agent kept the attempts in a store of its own."


def _describe_formats(names: RunNames) -> Iterator[str]:
    """Yield sentences on how the memory was written into the prompt, for the real models that got a prompt of ours."""
    format_of_run = {run: format_name(run) or "custom" for run in names.runs if _got_our_prompt(run)}
    runs_by_formats: dict[tuple[str, ...], list[Series]] = {}
    for model in dict.fromkeys(run.identity["model"] for run in format_of_run):
        model_runs = [run for run in format_of_run if run.identity["model"] == model]
        formats = tuple(sorted({format_of_run[run] for run in model_runs}))
        runs_by_formats.setdefault(formats, []).extend(model_runs)

    for formats, runs in runs_by_formats.items():
        subject = "The memory" if len(runs) == len(names.runs) else f"For {names.of(runs)}, the memory"
        quoted = join_with_and(f"“{name}”" for name in formats)
        if len(formats) == 1:
            yield f"{subject} was written into the prompt in the {quoted} format."
        else:
            yield f"{subject} was written into the prompt in the {quoted} formats, in separate runs."
    used = sorted(set(format_of_run.values()))
    for name in used:
        subject = "That format" if len(used) == 1 else f"The “{name}” format"
        yield f"{subject} {_FORMATS.get(name, 'is a template of our own')}."


def _got_our_prompt(run: Series) -> bool:
    has_template = bool(run.info.headers[-1].template_parts)
    return has_template and run.identity["source"] == "real" and not run.info.model_info.keeps_state


def _describe_flip(names: RunNames) -> list[str]:
    sentences = names.attribute({run: _describe_pairing(run) for run in names.runs})
    return [_FLIP, *sentences] if sentences else []


def _describe_pairing(run: Series) -> Iterator[str]:
    """Yield what the calls with true and with flipped labels have in common, which depends on the experiment."""
    if set(TRUE_AND_FLIPPED) <= {row.condition for row in run.rows if row.k}:
        yield "each case with a fixed memory was asked with true labels, and with the same attempts under flipped ones."
    if set(TRUE_AND_FLIPPED) <= {row.condition for row in run.rows if row.k is None}:
        yield (
            "true and flipped labels had separate loops over the same cases, and each loop remembered its own "
            "answers, so their attempts could differ."
        )


def _describe_conditions(names: RunNames) -> Iterator[str]:
    """Yield a sentence on the other conditions that we tested, and one on those that the original study tested."""
    explained: set[str] = set()
    for who in dict.fromkeys(map(_who_ran, names.runs)):
        of_each_run = [set(_conditions_in(run.table)) for run in names.runs if _who_ran(run) == who]
        conditions = set.union(*of_each_run)
        verb = "tested"
        if set(TRUE_AND_FLIPPED) <= conditions:
            verb = "also tested"
            conditions -= set(TRUE_AND_FLIPPED)
        if not conditions:
            continue
        in_every_run = all(conditions <= of_one_run for of_one_run in of_each_run)
        subject = capitalised(who) if in_every_run else f"In some runs {who}"
        what = "these conditions" if len(conditions) > 1 else "one condition"
        phrases = [
            condition_term(name).name if name in explained else _explain_condition(name)
            for name in sort_conditions(conditions)
        ]
        explained |= conditions
        yield f"{subject} {verb} {what}: {join_with_and(phrases)}."


def _explain_condition(condition: str) -> str:
    name, meaning = condition_term(condition)
    return f"a condition of our own called “{name}”" if is_user_defined(condition) else f"{name} ({meaning})"


# The second paragraph


def _what_was_measured(
    names: RunNames, conditions: Sequence[str], margin: float, interval: str, published: Collection[str]
) -> list[str]:
    runs = names.runs
    sentences = names.attribute({run: _describe_scoring(run) for run in runs})
    sentences += _describe_second_asks(names)
    has_gap = set(TRUE_AND_FLIPPED) <= set(conditions)
    if has_gap:
        sentences += names.attribute({run: [_define_gap(run)] for run in runs})
    if {"true", NO_MEMORY} <= set(conditions) and any(run.graded for run in runs):
        sentences.append("The lift is accuracy with true labels minus accuracy with no memory, on the same cases.")
    sentences += names.attribute({run: [_describe_interval(run, interval)] for run in runs})
    if has_gap:
        sentences.append(f"We call a gap negligible if its interval lies within ±{margin:g} percentage points.")
    sentences += names.attribute({run: _describe_overrides(run) for run in runs})
    if published:
        sentences.append(
            f"The values marked as published are those that the original study {ORIGINAL_STUDY.in_text} reports for "
            f"{join_with_and(published)}. That study used its own prompt and seeds. We quote its values unchanged, "
            "without intervals."
        )
    return sentences


def _describe_scoring(run: Series) -> Iterator[str]:
    if not run.graded:
        return
    if not run.sampled:
        yield "accuracy is the probability of the right answer, with decoding restricted to the allowed answers."
    elif run.about.choices:
        yield "the final answer of each call was scored as right or wrong."
    else:
        yield "the output of each call was scored by the task's grading function."
    statuses = {row.status for row in run.rows}
    if statuses - {"ok", "failed"}:
        yield "a call that ended without an answer was counted as wrong."
    if "failed" in statuses:
        yield (
            "a call that ended in an error was left out, and if it had true or flipped labels, so was the same case "
            "under the opposite labels."
        )


def _describe_second_asks(names: RunNames) -> Iterator[str]:
    """Yield sentences on the calls whose first reply gave no answer, and which were therefore asked again."""
    runs = [run for run in names.runs if any(row.second_reply is not None for row in run.rows)]
    if not runs:
        return
    calls = [row for run in runs for row in run.rows]
    asked_again = [row for row in calls if row.second_reply is not None]
    answered = sum(row.status == "ok" for row in asked_again)
    whose = "" if len(runs) == len(names.runs) else f" of {names.of(runs)}"
    yield (
        f"In {len(asked_again):,} of the {format_count(len(calls), 'call')}{whose}, the first reply held no readable "
        f"answer, so the model was asked once more, for the answer alone. That gave an answer in {answered:,} of "
        "them, which we used as the call's answer."
    )


def _define_gap(run: Series) -> str:
    if run.graded:
        return "the gap is accuracy with true labels minus accuracy with flipped labels, on the same cases."
    return "the answers were not graded, so the gap is how far they move toward the answers labelled as successes."


def _describe_interval(run: Series, interval: str) -> str:
    noun = sampling_unit_name(run.about, run.main_size())
    if interval == "bootstrap":
        return (
            f"we report 95% percentile bootstrap intervals over {noun}s, as the original study did, but based the "
            "verdicts on a more cautious 95% interval, which is not shown."
        )
    if run.info.stop_early:
        return (
            f"{noun}s were run in their planned order until the verdict was clear or none were left, so we report a "
            "95% interval from a sequential betting test, which is valid whenever a run stops (an estimate at an "
            "early stop tends to be too high)."
        )
    return (
        f"we report 95% t intervals over {noun}s, widened where necessary to allow for sampling noise and for rare "
        f"kinds of {noun} that the sample may have missed."
    )


def _describe_overrides(run: Series) -> Iterator[str]:
    for check in run.info.overrides:
        if check in _SAFETY_CHECKS:
            yield f"we turned off the check that stops a run if {_SAFETY_CHECKS[check]}."
        else:
            yield f"we turned off the “{check}” check."


# The third paragraph


def _notes_on_the_data(names: RunNames) -> list[str]:
    """Return the notes that were saved with the runs, such as which rows of a file were used."""
    sentences = []
    for runs, notes in group_by_runs({run: map(_without_advice, run.about.notes) for run in names.runs}).items():
        whose = "" if len(runs) == len(names.runs) else f" for {names.of(runs)}"
        sentences += [f"The following details of the data were recorded{whose}.", *notes]
    return sentences


def _without_advice(note: str) -> str:
    """Return a note without its advice, which runs from the first instruction after its opening clause to its end."""
    opening, *rest = _CLAUSE_BOUNDARY.split(note)
    facts = " ".join([opening, *takewhile(lambda clause: not _INSTRUCTION.search(clause), rest)])
    return f"{facts.rstrip('.;')}."
