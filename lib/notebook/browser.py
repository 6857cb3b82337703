"""Reading prompts and raw replies, one call at a time."""

from typing import Any

import ipywidgets as widgets
import pandas as pd

from ..reporting.names import in_order, labels
from .panels import Panel, kept
from .studio import offer

ANY = "any"
OUTCOMES = (ANY, "right", "wrong", "unreadable", "refused", "cut_off", "failed")
NO_ANSWER = {
    "unreadable": "No answer could be read from this reply, so it counts as wrong.",
    "refused": "The model refused to answer, which counts as wrong.",
    "cut_off": "The reply was cut off before an answer, so it counts as wrong.",
    "failed": "The call failed, so it isn't scored.",
}


def reply_browser(table: pd.DataFrame) -> "Browser":
    browser = kept("browser", lambda: Browser(table))
    browser.offer(table)
    return browser


class Browser(Panel):
    def __init__(self, table: pd.DataFrame) -> None:
        super().__init__(
            model=widgets.Dropdown(description="Model"),
            condition=widgets.Dropdown(description="Condition"),
            size=widgets.Dropdown(description="Memory size"),
            outcome=widgets.Dropdown(
                options=[(name.replace("_", " "), name) for name in OUTCOMES], description="Outcome"
            ),
            number=widgets.BoundedIntText(1, min=1, max=10**7, description="Call"),
        )
        self.offer(table)

    def offer(self, table: pd.DataFrame) -> None:
        self._table = table
        conditions, sizes = in_order(table.condition), [*map(str, sorted(table.k.dropna().unique())), "loop"]
        with self.changing():
            offer(
                self.controls["model"],
                [(label, series) for series, label in labels(table).items()],
                table.series.iloc[0],
            )
            offer(self.controls["condition"], [ANY, *conditions], conditions[0])
            offer(self.controls["size"], [ANY, *sizes], "8" if "8" in sizes else ANY)
        self.drawn_from = None

    def adjust(self, name: str) -> None:
        self.controls["number"].value = min(self.number, max(len(self._matches()), 1)) if name == "number" else 1

    def call(self) -> str:
        matches = self._matches()
        if matches.empty:
            return "No call matches these filters."
        number = min(self.number, len(matches))
        row: Any = matches.iloc[number - 1]
        memory = [f"{e.input} → {e.output}" + ("" if e.reward is None else f", reward {e.reward}") for e in row.memory]
        asked = "\n".join(["[The prompt wasn't published. Rebuilt from the seed:]", *memory, f"{row.input} → ?"])
        if row.prompt is not None:
            asked = f"[system]\n{row.system}\n\n[user]\n{row.prompt}"
        reply = f"[raw reply]\n{row.reply}" if row.status != "failed" else f"[error]\n{row.error}"
        if row.probs:
            likeliest = sorted(row.probs.items(), key=lambda item: -item[1])[:8]
            reply = f"[probabilities]\n{', '.join(f'{name} {p:.1%}' for name, p in likeliest)}; drawn: {row.reply}"
        heading = f"Call {number} of {len(matches):,}: seed {row.seed}, {row.condition}, trial {row.trial + 1}"
        outcome = NO_ANSWER.get(row.status) or f"It answered {row.answer}, which is wrong."
        outcome += f" The right answer is {row.gold}."
        if row.status == "ok" and row.answer == row.gold:
            outcome = f"It answered {row.answer}, which is right."
        return "\n\n".join([heading, asked, reply, outcome])

    def _matches(self) -> pd.DataFrame:
        rows: pd.DataFrame = self._table[self._table.series == self.model]
        if self.condition != ANY:
            rows = rows[rows.condition == self.condition]
        if self.size != ANY:
            rows = rows[rows.k.isna() if self.size == "loop" else rows.k.isin([int(self.size)])]
        if self.outcome in ("right", "wrong"):
            right = (rows.status == "ok") & (rows.answer == rows.gold)  # a reply with no answer counts as wrong
            rows = rows[right if self.outcome == "right" else ~right & (rows.status != "failed")]
        elif self.outcome != ANY:
            rows = rows[rows.status == self.outcome]
        return rows
