"""What a search over formats found: can this model learn from its rewards in any of them?"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

from ..analysis.series import each_series, one_series
from ..analysis.verdicts import Judgement, judgements
from ..formats import DEFAULT
from ..prompts import Template
from ..stats import Estimate
from ..storage.manifest import CONFIRMATION, SEARCH
from .comparison import compare
from .search import Search, is_above
from .sentences import Verdict, worded

_UNSETTLED = f"It wasn't shown to read the labels in {DEFAULT}, and of the other formats none was better."
_BLIND = ("negligible", "memory_unused", "opposes_labels")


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
        leads = self.default.verdict == "invalid" or (is_above(self.accuracy) and is_above(self.gap))
        return leads and self.verdict.verdict == "reads_labels"


class FormatSearch(Search):
    """`finding` is "better", "default" or "none"."""

    kind = "format"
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
        winner, default = (self._judged(name, CONFIRMATION) for name in (self.winner, DEFAULT))
        if self.winner == DEFAULT or not winner or not default:
            return None
        new, old = self._confirmed[self.winner], self._confirmed[DEFAULT]
        lead = None if "invalid" in (winner.verdict, default.verdict) else compare(new, old)
        accuracy, gap = (lead.accuracy, lead.gap) if lead else (None, None)
        return FormatConfirmation(self.winner, accuracy, gap, worded(winner), worded(default))

    @cached_property
    def finding(self) -> str | None:
        if not (self.finished and self.ranked):
            return None
        if (check := self.confirmation) and check.better:
            return "better"
        default = check.default if check else self._judged(DEFAULT, SEARCH)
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

    def _ending(self) -> str:
        return self.prompt if self.finding == "better" else ""

    def _lacks_calls(self, name: str) -> bool:
        return self._judged(name, CONFIRMATION) is None

    def _figures(self, name: str) -> dict[str, Any] | None:
        calls = self._searched[name]
        if (judged := self._judged(name, SEARCH)) is None:
            return None
        if judged.flaw and judged.verdict == "invalid":
            return {"status": "invalid", "reason": judged.flaw.cause}
        accuracy = round(100 * calls.score[calls.condition == "true"].mean(), 9)
        return dict(zip(self.columns[1:], ("tried", accuracy, *(judged.gap or ()), ""), strict=True))

    def _judged(self, name: str, stage: str) -> Judgement | None:
        """None while calls are missing, unless the replies were so bad that the run gave up."""
        calls = self._calls.get(stage, {}).get(name)
        if calls is None or (calls.status == "failed").any():
            return None
        every = (judged for series in each_series(calls) for judged in judgements(series, self.margin))
        headline = next((judged for judged in every if judged.role == "headline"), None)
        gave_up = headline and headline.verdict == "invalid" and (calls.status != "ok").any()
        return headline if gave_up or self._is_whole(name, stage) else None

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
            if self.template.hides_failures:
                yield "That format leaves out failures, so its gap doesn't show that the model reads the rewards."
            yield f"Write your memory as in this prompt{begun}:"
        elif check:
            yield "A better format must clearly raise both accuracy and the gap, and earn reads_labels."
