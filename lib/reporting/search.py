"""What a search found, from its rows alone."""

import io
import json
from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from html import escape
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from ..analysis import validity
from ..analysis.differences import Difference, scores_of
from ..analysis.series import each_series, one_series
from ..analysis.verdicts import Judgement, judgements
from ..common.calls import hashed_attempt
from ..common.designs import MARGIN
from ..common.secrets import hidden
from ..formats import DEFAULT
from ..memory import Memory
from ..plain import counted
from ..prompts import Template
from ..stats import Estimate, points
from ..task import Attempt
from . import pasting, spelling
from .comparison import compare
from .figures.canvas import Drawing
from .figures.search import search_figure
from .folder import replace_export
from .report import printable
from .sentences import Verdict, who, worded

NOTHING = Memory(keep="nothing")
MOST_UNANSWERED = 0.25  # of a memory's few search cases, where no answer counts as a wrong one
_UNSETTLED = f"It wasn't shown to read the labels in {DEFAULT}, and of the other formats none was better."
_BLIND = ("negligible", "memory_unused", "opposes_labels")
_HEAD = (
    '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
    "<title>Which memory to ship</title><style>body{font:16px/1.45 sans-serif;max-width:52em;margin:2em auto;"
    "padding:0 1em;overflow-wrap:anywhere}img{max-width:100%}pre{background:#8882;padding:.8em;font-size:.8em}"
    "td,th{text-align:left;padding:0 .6em}</style><h1>Which memory to ship</h1>"
)


class Search:
    """`table` has all that was tried, on cases where the best flatters itself; quote only `confirmation`.

    `finding` is "better", "default" or "none"; or None, if the search is unfinished or its test invalid.
    """

    searching: str  # how the names of its two stages' designs begin
    confirming: str
    baseline = ""  # a candidate that is never dropped
    columns: tuple[str, ...]
    finding: Any
    confirmation: Any
    code: Any  # the text to paste, if there is any

    def __init__(
        self,
        results: pd.DataFrame,
        skipped: Mapping[str, str] | None = None,
        margin: float = MARGIN,
        lacking: Iterable[str] = (),
    ) -> None:
        """`lacking` names candidates whose calls are known to be missing."""
        self.results, self.margin, self._lacking = results, margin, list(lacking)
        self.searched = results[results.design.str.startswith(self.searching)]
        self.confirmed = results[results.design.str.startswith(self.confirming)]
        self._searched, self._confirmed = _by_candidate(self.searched), _by_candidate(self.confirmed)
        self.about, (key, _, *figures, size, _) = self.searched["info"].iloc[-1].about, self.columns
        unfinished = {"status": "unfinished", "reason": "some of its calls are missing"}
        rows = [
            {key: name} | ((name in self._searched and self._row(name)) or unfinished)
            for name in dict.fromkeys([*self._searched, *self._lacking])
        ]
        rows += [{key: name, "status": "skipped", "reason": reason} for name, reason in (skipped or {}).items()]
        kinds = dict.fromkeys(figures, "float") | {size: "Int64"}
        self.table = pd.DataFrame(rows, columns=list(self.columns)).astype(kinds)
        self.lacking = "unfinished" in set(self.table.status)
        tried = self.table.query("status == 'tried'").drop(columns=["status", "reason"])
        # The default comes first, and so wins a tie.
        self._ranks = tried.sort_values([size, "accuracy"], ascending=False)
        self.ranked = [name for name in self._ranks[key] if name != self.baseline]

    def _row(self, name: str) -> dict[str, Any] | None:
        """None while calls are missing."""
        raise NotImplementedError

    def _conclusion(self) -> Iterator[str]:
        """The finding, and then its figures."""
        raise NotImplementedError

    @property
    def finished(self) -> bool:
        return not self.lacking and self.confirmation is not None

    def _parts(self) -> tuple[str, list[str], str, str]:
        """The table's heading, the notes on it, the finding, and its figures."""
        first = self.searched.iloc[0].to_dict()
        heading = (
            f"All that {who(first)} tried on the task “{first['task']}”, in points. The best of several looks "
            "better than it is, so quote only the confirmation."
        )
        unranked = self.table[self.table.status != "tried"].groupby(["status", "reason"], sort=False)
        notes = [f"{str(status).title()}, as {why}: {', '.join(rows.iloc[:, 0])}." for (status, why), rows in unranked]
        notes += [note for note in self.about.notes if not note.startswith(pasting.SPELLED)]
        unfinished = ["The search isn't finished. Run it again on this folder, and it goes on from here."]
        finding, *figures = self._conclusion() if self.finished else unfinished
        return heading, [hidden(note) for note in notes], finding, " ".join(figures)

    def __str__(self) -> str:
        heading, notes, finding, figures = self._parts()
        table = self._ranks.to_string(index=False, float_format=points, na_rep="")
        ending = [finding, figures, self.code] if self.code else [figures, finding]
        return printable("\n\n".join(filter(None, [heading, table, "\n".join(notes), *ending])))

    __repr__ = __str__

    def _repr_html_(self, picture: str = "") -> str:
        heading, notes, finding, figures = self._parts()
        table = self._ranks.to_html(index=False, float_format=points, na_rep="", border=0)
        code = f'<pre style="white-space: pre-wrap">{escape(self.code)}</pre>' if self.code else ""
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><strong>{escape(finding)}</strong></p>'
            f"<p>{escape(figures)}</p>{code}{picture}<details><summary>{escape(heading)}</summary>{table}</details>"
            f"{''.join(f'<p>{escape(note)}</p>' for note in notes)}</div>"
        )


class Confirmation(NamedTuple):
    """The search's winner and the default on fresh cases, in points. A figure is None where its test is invalid."""

    winner_lift: Estimate | None  # its accuracy less that with no memory
    default_lift: Estimate | None
    lead: Estimate | None  # the winner's over the default; None if the default won
    unaided: float  # the accuracy with no memory
    cases: int

    @property
    def finding(self) -> str | None:
        """The winner is advised if it beat no memory, unless the default did too and wasn't clearly behind."""
        if _above(self.winner_lift) and (_above(self.lead) or not _above(self.default_lift)):
            return "better"
        return "default" if _above(self.default_lift) else "none" if self.winner_lift else None

    @property
    def lift(self) -> Estimate | None:
        """Of the memory that is advised; or if none is, of the winner."""
        return self.default_lift if self.finding == "default" else self.winner_lift


class MemorySearch(Search):
    searching, confirming, baseline = "memory search", "memory confirmation", repr(NOTHING)
    columns = ("memory", "status", "accuracy", "lift", "cases", "reason")
    history: list[Attempt] | None = None  # as the candidates had it; a reopened search has none

    @cached_property
    def memories(self) -> dict[str, Memory]:
        return {name: pasting.rebuilt(name) for name in self._searched}

    @property
    def winner(self) -> Memory:
        return self.memories[self.ranked[0]] if self.ranked else NOTHING

    @property
    def best(self) -> Memory:
        if self.finding == "default":
            return self.memories[self._default]
        return self.winner if self.finding == "better" else NOTHING

    @cached_property
    def confirmation(self) -> Confirmation | None:
        if self.lacking or not self.ranked:
            return None
        none, winner, default = self.baseline, self.ranked[0], self._default
        if not all(name in self._confirmed and _whole(self._confirmed[name]) for name in (none, winner, default)):
            return None
        valid = {n: scores_of(one_series(calls))[0] for n, calls in self._confirmed.items() if n not in self._invalid}
        lift, default_lift, lead = (
            Difference(valid[new], valid[old]).accuracy if new != old and {new, old} <= valid.keys() else None
            for new, old in ((winner, none), (default, none), (winner, default))
        )
        unaided = self._confirmed[none].score
        return Confirmation(lift, default_lift, lead, 100 * float(unaided.mean()), len(unaided))

    @property
    def finding(self) -> str | None:
        return self.confirmation and self.confirmation.finding

    @property
    def code(self) -> str:
        """The lines that put the best memory into your own program. There are none if no memory helped."""
        speaks = self.searched.template.iloc[0] != "own"
        return "" if self.best == NOTHING else pasting.code(self.best, self.about, speaks)

    def figure(self, **options: Any) -> Drawing:
        """The confirmed lifts, above those of the search. It takes `ax` and `width`, as all figures do."""
        check, first = self.confirmation, self.searched.iloc[0].to_dict()
        fresh = {self.ranked[0]: check.winner_lift, self._default: check.default_lift} if check else {}
        searched = self._ranks[self._ranks.memory.isin(self.ranked)]
        return search_figure(fresh, searched, self.memories, who(first), **options)

    def export(self, folder: str | Path) -> Path:
        """Writes summary.html, with its figure, table, code and history. Returns the folder."""
        folder, chart, png = Path(folder).expanduser(), self.figure(), io.BytesIO()
        chart.savefig(png, format="png", dpi=150)
        image = f'<img alt="{escape(chart.caption)}" src="data:image/png;base64,{b64encode(png.getvalue()).decode()}">'
        texts = {"summary.html": _HEAD + self._repr_html_(image), "search.csv": spelling.csv(self.table)}
        if self.code:
            texts["memory.py"] = self.code + "\n"
        if self.code and self.history:
            saved = f"lib.read_log({str(folder / 'history.jsonl')!r}, 'input', 'output', 'reward')"
            texts["memory.py"] = texts["memory.py"].replace("\nfor attempt in history:", f"\nfor attempt in {saved}:")
            texts["history.jsonl"] = "".join(json.dumps(hidden(hashed_attempt(a))) + "\n" for a in self.history)
        replace_export(folder, {**texts, "search.png": png.getvalue()})
        return folder

    @property
    def _default(self) -> str:
        return next(name for name in self._searched if name != self.baseline)  # it is run first

    @cached_property
    def _invalid(self) -> dict[str, str]:
        """In the confirmation. With no memory a model may well decline to answer, and that counts as wrong."""
        return {
            name: reason
            for name, calls in self._confirmed.items()
            if (reason := _flaw(calls, validity.MOST_UNREADABLE, may_decline=name == self.baseline))
        }

    def _row(self, name: str) -> dict[str, Any] | None:
        calls = self._searched[name]
        if name in self._lacking or self.baseline not in self._searched or not _whole(calls):
            return None
        if reason := _flaw(calls, MOST_UNANSWERED, may_decline=name == self.baseline):
            return {"status": "invalid", "reason": reason}
        scores, unaided = (100 * c.score.fillna(0).set_axis(c.seed) for c in (calls, self._searched[self.baseline]))
        lift = (scores - unaided).mean()
        return {"status": "tried", "accuracy": scores.mean(), "lift": lift, "cases": len(calls), "reason": ""}

    def _conclusion(self) -> Iterator[str]:
        check, winner, default = self.confirmation, self.ranked[0], self._default
        assert check is not None
        rivals = "the default, and than no memory" if _above(check.lead) else "no memory"
        yield {
            "better": f"{winner} is better than {rivals}: its lift is {check.lift} points.",
            "default": f"The default already works: {default} beats no memory by {check.lift} points.",
            "none": "None helps: no memory that was tried could be shown to beat having none.",
            None: "There is no finding, since the confirmation is invalid.",
        }[self.finding]
        yield f"On {counted(check.cases, 'fresh case')}, accuracy with no memory is {points(check.unaided)}%."
        lifts = {winner: ("search's winner", check.winner_lift), default: ("default", check.default_lift)}
        for name, (role, lift) in lifts.items():
            if lift and self.memories[name] != self.best:
                yield f"The {role}, {name}, has a lift of {lift}{', so it hurts' if lift.below_zero else ''}."
        if check.lead:
            unclear = "" if check.lead.above_zero else ", so it wasn't shown to be ahead"
            yield f"The winner's lead over the default is {check.lead}{unclear}."
        for name, reason in self._invalid.items():
            yield hidden(f"With {name}, {reason}. Mend that, and ask again.")
        if self.finding == "none" and (self.results.groupby("seed").reply.nunique(dropna=False) == 1).all():
            yield "Memories changed no answer: check that the agent reads its memory, and has no cache."
        elif self.finding == "none" and check.lift and (check.lift.high or 0) > self.margin:
            yield f"A lift of up to {points(check.lift.high or 0)} isn't ruled out; more cases would tell."


class FormatConfirmation(NamedTuple):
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


class FormatSearch(Search):
    searching, confirming = "format search", "format confirmation"
    columns = ("format", "status", "accuracy", "gap", "gap_low", "gap_high", "seeds", "reason")

    @property
    def winner(self) -> str:
        return self.ranked[0] if self.ranked else DEFAULT

    @property
    def best(self) -> str:
        return self.winner if self.finding == "better" else DEFAULT

    @property
    def finished(self) -> bool:
        return super().finished or (not self.lacking and self.winner == DEFAULT)

    @cached_property
    def confirmation(self) -> FormatConfirmation | None:
        """None where the default won."""
        new, old = (self._confirmed.get(name, self.confirmed[:0]) for name in (self.winner, DEFAULT))
        if self.winner == DEFAULT or not (winner := self._judged(new)) or not (default := self._judged(old)):
            return None
        lead = None if "invalid" in (winner.verdict, default.verdict) else compare(new, old)
        accuracy, gap = (lead.accuracy, lead.gap) if lead else (None, None)
        return FormatConfirmation(self.winner, accuracy, gap, worded(winner), worded(default))

    @cached_property
    def finding(self) -> str | None:
        if not (self.finished and self.ranked):
            return None
        if (check := self.confirmation) and check.better:
            return "better"
        default = check.default if check else self._judged(self._searched[DEFAULT])
        return "default" if default and default.verdict == "reads_labels" else "none"

    @property
    def template(self) -> Template:
        """The best format, in the task's words."""
        return Template(**one_series(self._searched[self.best]).info.headers[-1].parts or {}, name=self.best)

    @property
    def prompt(self) -> str:
        """A whole prompt in the best format, as it was sent."""
        call = self._searched[self.best].query("condition == 'true'").iloc[0]
        return f"[system]\n{call.system}\n\n[user]\n{call.prompt}"

    @property
    def code(self) -> str:
        return "\n\n".join([*pasting.key(self.about), self.prompt]) if self.finding == "better" else ""

    def _row(self, name: str) -> dict[str, Any] | None:
        calls = self._searched[name]
        if (judged := self._judged(calls)) is None:
            return None
        if judged.flaw and judged.verdict == "invalid":
            return {"status": "invalid", "reason": judged.flaw.cause}
        accuracy = round(100 * calls.score[calls.condition == "true"].mean(), 9)
        return dict(zip(self.columns[1:], ("tried", accuracy, *(judged.gap or ()), ""), strict=True))

    def _judged(self, calls: pd.DataFrame) -> Judgement | None:
        """None while calls are missing, unless the replies were so bad that the run gave up."""
        if calls.empty or (calls.status == "failed").any():
            return None
        every = (judged for series in each_series(calls) for judged in judgements(series, self.margin))
        headline = next((judged for judged in every if judged.role == "headline"), None)
        gave_up = headline and headline.verdict == "invalid" and (calls.status != "ok").any()
        return headline if gave_up or _whole(calls) else None

    def _conclusion(self) -> Iterator[str]:
        check = self.confirmation
        blind = check.verdict.verdict in _BLIND if check else (self._ranks.gap_high < self.margin).all()
        yield {
            "better": f"{self.best} is better.",
            "default": f"The default already works: it reads the labels in {DEFAULT}, and none was better.",
            "none": "It learns from none of these formats, so none was better." if blind else _UNSETTLED,
            None: "No format gave a valid test, so none was better.",
        }[self.finding]
        if check and check.gap:
            own = check.verdict
            yield f"On {check.gap.seeds} fresh seeds, {check.format} has a gap of {own.gap}: {own.verdict}."
            yield f"Its lead over {DEFAULT} is {check.accuracy} in accuracy and {check.gap} in gap."
        elif check:
            for name, verdict in ((check.format, check.verdict), (DEFAULT, check.default)):
                yield f"On fresh seeds {name} is {verdict.verdict}. {verdict.sentence}"
        if self.finding == "better":
            begun = ", and begin the model's reply with its last line" if self.template.opening else ""
            yield f"Write your memory as in this prompt{begun}:"
        elif check:
            yield "A better format must clearly raise both accuracy and the gap, and earn reads_labels."


def _by_candidate(rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    names = [info.about.memory or name for info, name in zip(rows["info"], rows.format, strict=True)]
    return {str(name): calls for name, calls in rows.groupby(pd.Series(names, rows.index), sort=False)}


def _whole(calls: pd.DataFrame) -> bool:
    """Whether its last stage has all its calls. A model's failed ones are yet to be made; a function's are answers."""
    header = calls["info"].iloc[-1].headers[-1]
    made = calls.seed.isin(header.design.seeds) & ((calls.status != "failed") | (header.template == "own"))
    return bool(made.sum() >= header.design.calls)


def _flaw(calls: pd.DataFrame, most: float, may_decline: bool) -> str | None:
    bad = calls.status == "failed" if may_decline else calls.status != "ok"
    if bad.mean() > most:
        example = str(calls.error[bad].iloc[0] or calls.reply[bad].iloc[0]).strip().rpartition("\n")[2]
        return f"over {most:.0%} of the calls gave no answer ({example!r:.120})"
    flaw = calls.mass.mean() < validity.LEAST_MASS and validity.broken(one_series(calls), ["true"])
    return flaw.cause if flaw else None


def _above(difference: Estimate | None) -> bool:
    return difference is not None and difference.above_zero
