"""Cheap checks that stop a run before it wastes time or money."""

import re
from collections import Counter
from dataclasses import replace

import pandas as pd

from ..analysis.validity import LEAST_MASS, MOST_UNREADABLE, above_chance
from ..designs import Design
from ..errors import Stopped
from ..notices import say

GUARDS = ("pilot", "no-memory")

_ADVICE = {
    "refused": "Make the template say more firmly that a guess is wanted.",
    "cut_off": "Raise the token limit in the model's settings, or turn thinking off. If it rambles, a local model can "
    "use the exact readout instead.",
    "empty": "A model that thinks may be using up its tokens: raise the limit, or turn thinking off.",
    "unreadable": "Make the template ask for the name alone, and for a guess when unsure. A local model can use the "
    "exact readout instead.",
}


def pilot(design: Design, wide: bool = False) -> Design:
    """A few calls of the first seed, with no memory and with the largest. The run reuses them.

    A loop's trials wait for one another, so where every seed will be run, a `wide` pilot starts several.
    """
    if not design.seeds:
        seeds, trials = (8, 2) if wide and len(design.loop_seeds) >= 8 else (1, 6)
        return replace(design, loop_seeds=design.loop_seeds[:seeds], trials=min(design.trials, trials))
    sizes = tuple(sorted({min(design.sizes), max(design.sizes)}))
    small = replace(design, seeds=design.seeds[:1], sizes=sizes, loop_seeds=())
    return replace(small, orders=min(design.orders, max(36 // len(small.cells), 4)))


def no_memory(design: Design) -> Design:
    return replace(design, sizes=(0,), loop_seeds=())


def check_replies(table: pd.DataFrame, overridden: bool) -> None:
    answered = table[table.status != "failed"]
    if answered.mass.mean() < LEAST_MASS:
        cue = next(iter(re.findall(r"\w+:$", answered.prompt.iloc[0])), "Answer:")
        say(
            f"Warning: only {answered.mass.mean():.0%} of this model's probability falls on an allowed answer, so "
            f"its verdict may be invalid. Starting its reply often helps: --set reply_start={cue} or, in a notebook, "
            f'the settings {{"reply_start": "{cue}"}}.'
        )
    bad = answered[answered.status != "ok"]
    # One odd reply among a few dozen says little.
    if len(bad) <= MOST_UNREADABLE * len(answered) or (len(bad) == 1 and len(answered) > 4):
        return
    kinds = Counter(
        "empty" if status == "unreadable" and not (reply or "").strip() else status
        for status, reply in zip(bad.status, bad.reply, strict=True)
    )
    examples = [
        f"  {status} under {condition}: {(reply or '')[:160]!r}"
        for status, condition, reply in bad[["status", "condition", "reply"]].drop_duplicates("reply").to_numpy()[:3]
    ]
    counts = ", ".join(f"{n} {kind.replace('_', ' ')}" for kind, n in kinds.most_common())
    found = [f"The pilot could not read {len(bad)} of {len(answered)} replies ({counts}).", *examples]
    _stop("\n".join([*found, " ".join(_ADVICE[kind] for kind in kinds)]), "pilot", overridden)


def check_no_memory(table: pd.DataFrame, chance: float, overridden: bool) -> None:
    if above_chance(table.score, chance):
        _stop(
            f"With no memory the model scores {table.score.mean():.1%}, over 10 points above chance ({chance:.0%}). "
            "Its liking for some names may match these seeds' rules; the balanced design, on a multiple of four "
            "seeds, cancels that.",
            "no-memory",
            overridden,
        )


def _stop(message: str, guard: str, overridden: bool) -> None:
    if not overridden:
        raise Stopped(f"{message}\nTo go on regardless, override the {guard} check (--override {guard}).")
    say(f"{message}\nGoing on, since the {guard} check is overridden.")
