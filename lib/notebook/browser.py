"""This module lets a user read saved calls one at a time, each with its prompt and its raw reply."""

from typing import Any

import ipywidgets as widgets
import pandas as pd

from ..conditions import NO_MEMORY
from ..reporting.names import run_labels, sort_conditions
from ..reporting.terms import condition_in_words, displayed_condition
from .fields import dropdown, number_box
from .panels import Panel
from .run_fields import condition_option

ANY = "any"
LOOP = "loop"
_MOST_PROBABILITIES_SHOWN = 8
_OUTCOMES = [
    ("Any outcome", ANY),
    ("Right", "right"),
    ("Wrong, or gave no answer", "wrong"),
    ("No answer could be read from the reply", "unreadable"),
    ("The model refused to answer", "refused"),
    ("The reply was cut off", "cut_off"),
    ("The call ended in an error", "failed"),
]
_WHY_NO_ANSWER = {
    "unreadable": "No answer could be read from this reply, so it counts as wrong.",
    "refused": "The model refused to answer, which counts as wrong.",
    "cut_off": "The reply was cut off before an answer, so it counts as wrong.",
    "failed": "The call failed, so it isn't scored.",
}


def reply_browser(table: pd.DataFrame) -> "ReplyBrowser":
    """Return a panel that filters the calls in a results table. Its `describe_call` gives the chosen call as text."""
    browser = ReplyBrowser.get_or_create("browser")
    # The saved condition "none" means no labels, or at size 0 no memory at all. The list offers the two separately.
    table = table.assign(condition=list(map(displayed_condition, table.condition, table.k)))
    browser.table = table
    browser.drawn_inputs = None  # The table may be new, so redraw the views.
    models = [(label, series) for series, label in run_labels(table).items()]
    conditions = [*map(condition_option, sort_conditions(table.condition)), ("Any condition", ANY)]
    sizes = [str(size) for size in sorted(set(table.k.dropna()) - {0})]
    size_options = [("Any size", ANY), *((f"{size} past attempts", size) for size in sizes), ("The agent loop", LOOP)]
    return browser.lay_out(
        model=dropdown("Model", models, "The model whose calls you want to read."),
        condition=dropdown("Condition", conditions, "The version of the memory that the model was shown."),
        size=dropdown(
            "Memory size",
            size_options,
            "The size of the fixed memory. In the agent loop, the memory grows with each trial.",
            value="8" if "8" in sizes else ANY,
        ),
        outcome=dropdown("Outcome", _OUTCOMES, "Shows only the calls that ended this way."),
        number=number_box(
            widgets.BoundedIntText(1, min=1, max=10**7, description="Call number"),
            "Steps through the calls that match the filters above.",
        ),
    )


class ReplyBrowser(Panel):
    """This panel picks one call from a results table."""

    reset_label = "Reset the filters"
    table: pd.DataFrame

    def adjust(self, changed: str | None) -> None:
        """Keep the call number within the matching calls, and go back to the first when a filter changes."""
        if changed == "number":
            last = max(len(self._matching_calls()), 1)
            self.widgets["number"].value = min(self.number, last)
        else:
            self.widgets["number"].value = 1

    def describe_call(self) -> str:
        """Return the chosen call's prompt, reply and outcome as text."""
        calls = self._matching_calls()
        if calls.empty:
            return "No call matches these filters."
        call = calls.iloc[self.number - 1]
        place = f"seed {call.seed}, {condition_in_words(call.condition)}, case {call.trial + 1}"
        heading = f"Call {self.number} of {len(calls):,}: {place}"
        return "\n\n".join([heading, _describe_prompt(call), _describe_reply(call), _describe_outcome(call)])

    def _matching_calls(self) -> pd.DataFrame:
        calls = self.table[self.table.series == self.model]
        if self.condition != ANY:
            calls = calls[calls.condition == self.condition]
        if self.size != ANY:
            has_size = calls.k.astype("string").fillna(LOOP) == self.size
            # The no-memory calls have size 0, which isn't in the list, so they match whichever size is chosen.
            is_chosen_baseline = calls.k.isin([0]) & (self.condition == NO_MEMORY)
            calls = calls[has_size | is_chosen_baseline]
        is_right = (calls.status == "ok") & (calls.answer == calls.gold)
        if self.outcome == "right":
            calls = calls[is_right]
        elif self.outcome == "wrong":
            calls = calls[~is_right & (calls.status != "failed")]
        elif self.outcome != ANY:
            calls = calls[calls.status == self.outcome]
        return pd.DataFrame(calls)


def _describe_prompt(call: "pd.Series[Any]") -> str:
    if call.prompt is not None:
        return f"[system]\n{call.system}\n\n[user]\n{call.prompt}"
    lines = ["[The prompt wasn't published. Its memory and its case are rebuilt from the seed.]"]
    for attempt in call.memory:
        reward = "" if attempt.reward is None else f", reward {attempt.reward}"
        lines.append(f"{attempt.input} → {attempt.output}{reward}")
    return "\n".join([*lines, f"{call.input} → ?"])


def _describe_reply(call: "pd.Series[Any]") -> str:
    if call.probs:
        most_likely = sorted(call.probs.items(), key=lambda item: -item[1])[:_MOST_PROBABILITIES_SHOWN]
        probabilities = ", ".join(f"{answer} {probability:.1%}" for answer, probability in most_likely)
        text = f"[probabilities]\n{probabilities}\nThe answer sampled from these was {call.reply}."
    elif call.status == "failed":
        text = f"[error]\n{call.error}"
    else:
        text = f"[raw reply]\n{call.reply}"
    if isinstance(call.second_reply, str):
        text += f"\n\n[second reply, after it was asked for the answer alone]\n{call.second_reply}"
    return text


def _describe_outcome(call: "pd.Series[Any]") -> str:
    if call.status in _WHY_NO_ANSWER:
        outcome = _WHY_NO_ANSWER[call.status]
    else:
        outcome = f"It answered {call.answer}, which is {'right' if call.answer == call.gold else 'wrong'}."
    return f"{outcome} The right answer is {call.gold}."
