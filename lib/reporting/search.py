"""What a format search found, from its rows alone."""

from collections.abc import Iterable, Mapping
from html import escape
from typing import NamedTuple

import pandas as pd

from ..analysis.metrics import metrics
from ..analysis.series import one_series
from ..common.designs import MARGIN
from ..formats import DEFAULT
from ..plain import counted
from ..prompts import Template
from ..stats import Estimate, points
from .comparison import compare
from .report import printable
from .sentences import Verdict, fault, verdicts

# How the names of the two stages' designs begin.
SEARCH = "format search"
CONFIRMATION = "format confirmation"
COLUMNS = ("format", "status", "accuracy", "gap", "gap_low", "gap_high", "seeds", "reason")


class Confirmation(NamedTuple):
    """The search's winner against the default, on fresh seeds, in points."""

    format: str
    accuracy: Estimate | None  # with true labels, less the default's; None if either test is invalid
    gap: Estimate | None  # less the default's
    verdict: Verdict  # the winner's own
    default: Verdict

    @property
    def better(self) -> bool:
        """It reads labels; and it is more accurate and has the larger gap, unless the default can't even be tested."""
        leads = self.default.verdict == "invalid" or (_above(self.accuracy) and _above(self.gap))
        return leads and self.verdict.verdict == "reads_labels"


class Search:
    """`table` has every format on the search seeds, where the best flatters itself; quote `confirmation`.

    `winner` had the best accuracy there. `best` is the winner if it was confirmed, and else the default.
    `confirmation` is None where the default won. `results` has a row a call.
    """

    def __init__(
        self,
        results: pd.DataFrame,
        skipped: Mapping[str, str] | None = None,
        margin: float = MARGIN,
        wanted: Iterable[str] = (),
    ) -> None:
        """Formats that are `wanted` but have no rows count as unfinished."""
        self.results, self.margin = results, margin
        self.searched = results[results.design.str.startswith(SEARCH)]
        self.confirmed = results[results.design.str.startswith(CONFIRMATION)]
        names = dict.fromkeys([DEFAULT, *wanted, *self.searched.format])
        rows = [self._row(name, self.searched[self.searched.format == name]) for name in names]
        rows += [{"format": name, "status": "skipped", "reason": reason} for name, reason in (skipped or {}).items()]
        self.table = pd.DataFrame(rows, columns=list(COLUMNS)).astype({"seeds": "Int64", "accuracy": float})
        valid = self.table[self.table.status == "tried"]
        # The default comes first, and so wins a tie.
        self.winner = str(valid.set_index("format").accuracy.idxmax()) if len(valid) else DEFAULT
        self.confirmation = self._confirmation()
        self.best = self.winner if self.confirmation and self.confirmation.better else DEFAULT

    @property
    def finished(self) -> bool:
        return "unfinished" not in set(self.table.status) and (self.confirmation is not None or self.winner == DEFAULT)

    @property
    def template(self) -> Template:
        """The best format, in the task's words."""
        parts = one_series(self.searched[self.searched.format == self.best]).info.headers[-1].parts
        return Template(**(parts or {}), name=self.best)

    @property
    def prompt(self) -> str:
        """A whole prompt in the best format, as it was sent."""
        call = self.searched[(self.searched.format == self.best) & (self.searched.condition == "true")].iloc[0]
        return f"[system]\n{call.system}\n\n[user]\n{call.prompt}"

    def __str__(self) -> str:
        before, after, paste = self._prose()
        return printable("\n\n".join([before, self._shown().to_string(index=False), *after, *paste]))

    __repr__ = __str__

    def _repr_html_(self) -> str:
        before, after, paste = self._prose()
        paragraphs = "".join(f"<p>{escape(words)}</p>" for words in after)
        prompt = "".join(f'<pre style="white-space: pre-wrap">{escape(words)}</pre>' for words in paste)
        table = self._shown().to_html(index=False, border=0)
        return f'<div class="tex2jax_ignore mathjax_ignore"><p>{escape(before)}</p>{table}{paragraphs}{prompt}</div>'

    def _row(self, name: str, calls: pd.DataFrame) -> dict[str, object]:
        verdict = self._verdict(calls)
        if verdict is None:
            return {"format": name, "status": "unfinished", "reason": "some of its calls are missing"}
        if verdict.verdict == "invalid" or verdict.gap is None:
            return {"format": name, "status": "invalid", "reason": _cause(calls, verdict)}
        accuracy = metrics(calls, ["accuracy"], bootstrap=False).query("condition == 'true'").value.iloc[0]
        gap = verdict.gap
        return dict(zip(COLUMNS, (name, "tried", accuracy, gap.value, gap.low, gap.high, gap.seeds, ""), strict=True))

    def _verdict(self, calls: pd.DataFrame) -> Verdict | None:
        """None while calls are missing, unless the replies were so bad that the run gave up."""
        if calls.empty:
            return None
        verdict = next((verdict for verdict in verdicts(calls, self.margin) if verdict.role == "headline"), None)
        if verdict is None or (calls.status == "failed").any():
            return None
        complete = len(calls) >= one_series(calls).info.headers[-1].design.calls
        return verdict if complete or (verdict.verdict == "invalid" and (calls.status != "ok").any()) else None

    def _confirmation(self) -> Confirmation | None:
        new, old = (self.confirmed[self.confirmed.format == name] for name in (self.winner, DEFAULT))
        if self.winner == DEFAULT:
            return None
        verdict, default = self._verdict(new), self._verdict(old)
        if verdict is None or default is None:
            return None
        if "invalid" in (verdict.verdict, default.verdict):
            return Confirmation(self.winner, None, None, verdict, default)
        difference = compare(new, old)
        return Confirmation(self.winner, difference.accuracy, difference.gap, verdict, default)

    def _shown(self) -> pd.DataFrame:
        def cells(row: pd.Series) -> tuple[str, str, str]:
            if row.status != "tried":
                return row.format, row.status, ""
            interval = "" if pd.isna(row.gap_low) else f" ({points(row.gap_low)} to {points(row.gap_high)})"
            return row.format, points(row.accuracy), points(row.gap) + interval

        ranked = self.table.sort_values("accuracy", ascending=False, kind="stable")
        columns = ["format", "accuracy, true labels", "gap (95% interval)"]
        return pd.DataFrame([cells(row) for _, row in ranked.iterrows()], columns=columns)

    def _prose(self) -> tuple[str, list[str], list[str]]:
        """What stands above the table, the paragraphs below it, and the text to paste, if there is any."""
        first = self.searched.iloc[0]
        kind = "simulated" if first.source == "simulated" else "real run"
        before = (
            f"{first.model} ({kind}) on {first.task}, k = {first.k}: each format on "
            f"{counted(self.searched.seed.nunique(), 'search seed')}, in points. The best of several looks better "
            "than it is, so quote only the confirmation."
        )
        unranked = self.table[self.table.status != "tried"]
        after = [f"{row.format} is {row.status}: {row.reason}." for row in unranked.itertuples()]
        after += self._conclusion()
        return before, after, [] if self.best == DEFAULT else [self.prompt]

    def _conclusion(self) -> list[str]:
        check, nothing = self.confirmation, f"Of the formats tried against {DEFAULT}, none was better."
        if not self.finished:
            return ["The search isn't finished. Run it again on this folder, and it goes on from here."]
        if "tried" not in set(self.table.status):
            return ["No format gave a valid test, so none was better."]
        if check is None:
            return [f"{DEFAULT} was as accurate as any, so there was nothing to confirm.", nothing]
        if check.verdict.verdict == "invalid" or check.verdict.gap is None:
            return [f"On fresh seeds {self._invalid(check.format, check.verdict)}.", nothing]
        gap = check.verdict.gap
        figures = f"On {gap.seeds} fresh seeds, {check.format} has a gap of {gap}: {check.verdict.verdict}. "
        if check.gap is None:
            figures += f"There, {self._invalid(DEFAULT, check.default)}."
        else:
            figures += f"Its lead over {DEFAULT} is {check.accuracy} in accuracy and {check.gap} in gap."
        if not check.better:
            return [figures, "A better format must clearly raise both, and earn reads_labels.", nothing]
        advice = f"{check.format} is better. Write your memory as in this prompt"
        if self.template.opening:
            advice += ", and begin the model's reply with its last line"
        return [figures, f"{advice}:"]

    def _invalid(self, name: str, verdict: Verdict) -> str:
        return f"the test of {name} is invalid: {_cause(self.confirmed[self.confirmed.format == name], verdict)}"


def _cause(calls: pd.DataFrame, verdict: Verdict) -> str:
    return fault(calls) or verdict.finding.rstrip(".")


def _above(difference: Estimate | None) -> bool:
    return difference is not None and difference.low is not None and difference.low > 0
