"""Reading prompts and raw replies, one call at a time."""

from typing import Any

import ipywidgets as widgets
import pandas as pd

from ..conditions import NO_MEMORY
from ..reporting.names import in_order, labels
from ..reporting.terms import called, shown_as
from .panels import WIDE, Panel

ANY, LOOP = "any", "loop"
NO_ANSWER = {
    "unreadable": "No answer could be read from this reply, so it counts as wrong.",
    "refused": "The model refused to answer, which counts as wrong.",
    "cut_off": "The reply was cut off before an answer, so it counts as wrong.",
    "failed": "The call failed, so it isn't scored.",
}


def reply_browser(table: pd.DataFrame) -> "Browser":
    browser = Browser.named("browser")
    table = table.assign(condition=list(map(shown_as, table.condition, table.k)))  # no memory is a condition here
    browser.table, browser.drawn_from = table, None
    models = [(label, series) for series, label in labels(table).items()]
    conditions = [(called(name), name) for name in in_order(table.condition)]
    sizes = [ANY, *map(str, sorted(set(table.k.dropna()) - {0})), LOOP]
    outcomes = [(name.replace("_", " "), name) for name in (ANY, "right", "wrong", *NO_ANSWER)]
    return browser.lay_out(
        model=widgets.Dropdown(options=models, description="Model", layout=WIDE),
        condition=widgets.Dropdown(options=[*conditions, (ANY, ANY)], description="Condition"),
        size=widgets.Dropdown(options=sizes, value="8" if "8" in sizes else ANY, description="Memory size"),
        outcome=widgets.Dropdown(options=outcomes, description="Outcome"),
        number=widgets.BoundedIntText(1, min=1, max=10**7, description="Call"),
    )


class Browser(Panel):
    table: pd.DataFrame

    def adjust(self, name: str | None) -> None:
        self.controls["number"].value = min(self.number, max(len(self._matches()), 1)) if name == "number" else 1

    def call(self) -> str:
        if (matches := self._matches()).empty:
            return "No call matches these filters."
        row: Any = matches.iloc[self.number - 1]
        memory = [f"{e.input} → {e.output}" + ("" if e.reward is None else f", reward {e.reward}") for e in row.memory]
        asked = "\n".join(["[The prompt wasn't published. Rebuilt from the seed:]", *memory, f"{row.input} → ?"])
        if row.prompt is not None:
            asked = f"[system]\n{row.system}\n\n[user]\n{row.prompt}"
        reply = f"[raw reply]\n{row.reply}" if row.status != "failed" else f"[error]\n{row.error}"
        if row.probs:
            likeliest = sorted(row.probs.items(), key=lambda item: -item[1])[:8]
            reply = f"[probabilities]\n{', '.join(f'{name} {p:.1%}' for name, p in likeliest)}; drawn: {row.reply}"
        if isinstance(row.second_reply, str):
            reply += f"\n\n[second reply, when it was asked for the name alone]\n{row.second_reply}"
        place = f"seed {row.seed}, {called(row.condition)}, trial {row.trial + 1}"
        outcome = f"It answered {row.answer}, which is {'right' if row.answer == row.gold else 'wrong'}."
        outcome = f"{NO_ANSWER.get(row.status, outcome)} The right answer is {row.gold}."
        return "\n\n".join([f"Call {self.number} of {len(matches):,}: {place}", asked, reply, outcome])

    def _matches(self) -> pd.DataFrame:
        rows = self.table[self.table.series == self.model]
        right = (rows.status == "ok") & (rows.answer == rows.gold)  # a reply with no answer counts as wrong
        outcomes = {ANY: True, "right": right, "wrong": ~right & (rows.status != "failed")}
        wanted = (rows.condition == self.condition) | (self.condition == ANY)
        sized = (rows.k.astype("string").fillna(LOOP) == self.size) | (self.size == ANY)
        wanted &= sized | (rows.k.isin([0]) & (self.condition == NO_MEMORY))
        return pd.DataFrame(rows[wanted & outcomes.get(self.outcome, rows.status == self.outcome)])
