"""What a search over memories found: which one should be shipped, if any?"""

from collections.abc import Iterator
from functools import cached_property
from math import ceil
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from ..analysis import categories, validity
from ..analysis.differences import Difference, scores_of
from ..analysis.series import each_series, one_series
from ..analysis.verdicts import judgements
from ..errors import Stopped
from ..hiding import hidden
from ..memory import NOTHING, Memory
from ..plain import counted
from ..stats import Estimate, points
from ..storage.manifest import CONFIRMATION, FLIP, SEARCH
from ..task import Attempt
from . import shipping
from .memories import in_words
from .names import listed
from .report import Report
from .search import Search, is_above
from .sentences import Verdict, who, worded

if TYPE_CHECKING:
    from .figures.canvas import Drawing

MOST_UNANSWERED = 0.25  # of a memory's few search cases, where no answer counts as a wrong one
CHARACTERS_A_TOKEN = 4  # where no call has a count
RETRY = "Once that is mended, ask again (--ask-again). Or give a function a new version=."


class Result(NamedTuple):
    """One memory on the fresh cases, in points."""

    lift: Estimate  # over the best prompt with no memory
    over_commonest: Estimate | None  # over always giving the commonest answer, where that does better than no memory

    @property
    def weakest(self) -> Estimate:
        """Its lead over the baseline that it is least sure to beat."""
        return min(filter(None, self), key=lambda lead: lead.value if lead.low is None else lead.low)

    @property
    def helps(self) -> bool:
        return all(lead.above_zero for lead in self if lead)


class Confirmation(NamedTuple):
    """The search's winner and the default on fresh cases, in points. A figure is None where its test is invalid."""

    winner: Result | None
    default: Result | None
    lead: Estimate | None  # the winner's over the default; None if the default won
    unaided: float  # the accuracy with no memory
    cases: int
    margin: float
    hidden_repeats: float = 0  # as in the Manifest. Recalling those could gain up to so many points

    @property
    def winner_lift(self) -> Estimate | None:
        return self.winner.lift if self.winner else None

    @property
    def default_lift(self) -> Estimate | None:
        return self.default.lift if self.default else None

    @property
    def lift(self) -> Estimate | None:
        """Of the memory that is advised; or if none is, of the winner."""
        return self.default_lift if self.finding == "default" else self.winner_lift

    @property
    def finding(self) -> str | None:
        """The winner is advised if it helps, unless the default does too and isn't clearly behind."""
        default_helps = self.default is not None and self.default.helps
        if self.winner and self.winner.helps and (is_above(self.lead) or not default_helps):
            return "better"
        if default_helps or self.winner is None:
            return "default" if default_helps else None
        return "inconclusive" if self.open_lead or self.hidden_repeats >= self.margin else "none"

    @property
    def open_lead(self) -> Estimate | None:
        """A lead that is neither shown nor known to lie under the margin. The winner's comes first."""
        leads = (result.weakest for result in (self.winner, self.default) if result)
        return next((lead for lead in leads if lead.high is None or lead.high >= self.margin), None)

    @property
    def cases_needed(self) -> int | None:
        """About how many fresh cases would settle an inconclusive search, if the lead stays where it is."""
        lead = self.open_lead
        if self.finding != "inconclusive" or lead is None or lead.high is None:
            return None
        narrowing = (lead.high - lead.value) / max(lead.value, self.margin - lead.value)
        return 50 * ceil(1.2 * self.cases * max(narrowing, 1) ** 2 / 50)


class MemorySearch(Search):
    """`finding` is "better", "default", "none" or "inconclusive"."""

    kind = "memory"
    columns = ("memory", "status", "accuracy", "lift", "tokens", "cases", "reason")
    history: list[Attempt] | None = None  # the whole of it, with its real rewards; a reopened search has none
    memories: dict[str, Memory]  # by name

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.memories = {name: each.memory for name, each in self.manifest.candidates.items() if each.memory}

    @property
    def winner(self) -> Memory:
        return self.memories[self.ranked[0]] if self.ranked else NOTHING

    @property
    def best(self) -> Memory:
        return self.memories[self._advised] if self._advised else NOTHING

    @cached_property
    def confirmation(self) -> Confirmation | None:
        if self.lacking or not (self.ranked and self.baselines):
            return None
        none, winner, default = self.baselines[0], self.ranked[0], self.manifest.default
        if not all(self._is_whole(name, CONFIRMATION) for name in (none, winner, default)):
            return None
        unaided = self._confirmed[none].score.fillna(0)
        lead = self._lead(winner, default) if winner != default else None
        accuracy = 100 * float(unaided.mean())
        results = (self._result(name) for name in (winner, default))
        return Confirmation(
            next(results), next(results), lead, accuracy, len(unaided), self.margin, self.manifest.hidden_repeats
        )

    @property
    def finding(self) -> str | None:
        return self.confirmation and self.confirmation.finding

    @cached_property
    def verdict(self) -> Verdict | None:
        """Says whether the agent reads the rewards of the default memory, from a flip test on the fresh cases."""
        tested = [series for rows in self._calls.get(FLIP, {}).values() for series in each_series(rows)]
        return next((worded(judged) for series in tested for judged in judgements(series, self.margin)), None)

    def figure(self, **options: Any) -> "Drawing":
        """Draws the confirmed lifts, above those of the search. It takes `ax` and `width`, as all figures do."""
        from .figures.search import search_figure  # only now, since it loads matplotlib

        check, first = self.confirmation, self.searched.iloc[0].to_dict()
        fresh = {self.ranked[0]: check.winner_lift, self.manifest.default: check.default_lift} if check else {}
        searched = self._ranks[self._ranks.memory.isin(self.ranked)]
        return search_figure(fresh, check.cases if check else 0, searched, self.memories, who(first), **options)

    def export(self, folder: str | Path, online: Report | None = None) -> Path:
        """Writes a one-page summary and, if a memory helps, memory.db. Returns the folder.

        `online` is what `learn` gave for the best memory. The page then also says from which trial it pays.
        """
        return shipping.export(self, Path(folder).expanduser(), online)

    def check_round(self) -> None:
        reasons = dict(zip(self.table.memory, self.table.reason, strict=True))
        if not self.baselines:
            raise Stopped(f"A lift is measured from an empty memory, but with one {reasons[repr(NOTHING)]}. {RETRY}")
        if not self.ranked:
            raise Stopped(f"No memory could be tested. With the default, {reasons[self.manifest.default]}. {RETRY}")
        if not (self.about.choices or self.results.score.any()):  # a table has no grader to blame
            row = self.results.iloc[-1]
            raise Stopped(
                f"No answer was graded right, with any memory or none, so check the grader. For {row.input!r:.80} the "
                f"answer was {row.answer!r:.80}, and {row.gold!r:.80} was expected."
            )

    @property
    def _advised(self) -> str | None:
        return {"better": next(iter(self.ranked), None), "default": self.manifest.default}.get(self.finding or "")

    def _figures(self, name: str) -> dict[str, Any] | None:
        calls = self._searched[name]
        if not self._is_whole(name, SEARCH):
            return None
        if reason := self._flaw(name, calls, MOST_UNANSWERED):
            return {"status": "invalid", "reason": reason}
        return {"status": "tried", "accuracy": 100 * calls.score.fillna(0).mean(), "cases": len(calls), "reason": ""}

    def _completed(self, table: pd.DataFrame) -> pd.DataFrame:
        """Adds each memory's lift over the best baseline on the same cases, and the tokens of its prompts."""
        tried = table[table.status == "tried"].sort_values(["cases", "accuracy"], ascending=False).memory
        scores = {name: 100 * self._searched[name].set_index("seed").score.fillna(0) for name in tried}
        unaided = next((scores[name] for name in tried if self.manifest.candidates[name].baseline), float("nan"))
        tokens = {name: self._tokens(self._searched[name]) for name in tried}
        lifts = {name: (own - unaided).mean() for name, own in scores.items()}
        return table.assign(lift=table.memory.map(lifts), tokens=table.memory.map(tokens).astype("Int64"))

    @staticmethod
    def _tokens(calls: pd.DataFrame) -> int | None:
        """A call's input on average: as the model counted it, or else estimated from the length of the text."""
        if calls.tokens_in.notna().any():
            return round(float(calls.tokens_in.mean()))
        if calls.prompt.isna().all():
            return None
        return round(float((calls.system.fillna("") + calls.prompt.fillna("")).str.len().mean()) / CHARACTERS_A_TOKEN)

    def _flaw(self, name: str, calls: pd.DataFrame, most: float) -> str | None:
        """With no memory a model may well decline to answer, and that only counts as wrong."""
        bad = calls.status == "failed" if self.manifest.candidates[name].baseline else calls.status != "ok"
        if bad.mean() > most:
            example = str(calls.error[bad].iloc[0] or calls.reply[bad].iloc[0]).strip().rpartition("\n")[2]
            return f"over {most:.0%} of the calls gave no answer ({example!r:.120})"
        flaw = calls.mass.mean() < validity.LEAST_MASS and validity.broken(one_series(calls), ["true"])
        return flaw.cause if flaw else None

    @cached_property
    def _invalid(self) -> dict[str, str]:
        """Why each memory's confirmation is invalid, for those whose is."""
        flaws = {name: self._flaw(name, calls, validity.MOST_UNREADABLE) for name, calls in self._confirmed.items()}
        return {name: reason for name, reason in flaws.items() if reason}

    def _lead(self, new: str, old: str) -> Estimate | None:
        if new in self._invalid or old in self._invalid:
            return None
        return Difference(*(scores_of(one_series(self._confirmed[name]))[0] for name in (new, old))).accuracy

    @cached_property
    def _commonest(self) -> str | None:
        return categories.commonest(one_series(self._searched[self.baselines[0]]).rows)

    def _result(self, name: str) -> Result | None:
        if (lift := self._lead(name, self.baselines[0])) is None:
            return None
        rows = one_series(self._confirmed[name]).rows
        lead = categories.lead_over(self._commonest, rows) if self._commonest else None
        return Result(lift, lead if lead and lead.value < lift.value else None)

    def _ending(self) -> str:
        return shipping.lines(self) if self._advised else ""

    def _conclusion(self) -> Iterator[str]:
        check = self.confirmation
        assert check is not None
        yield " ".join([self._headline(check), *self._warnings(check)])
        none, winner, default = self.baselines[0], self.ranked[0], self.manifest.default
        prompt = f", in the best prompt for that ({self.memories[none].format})" if self.baselines[1:] else ""
        yield f"On {counted(check.cases, 'fresh case')}, accuracy with no memory is {points(check.unaided)}%{prompt}."
        for name, (role, lift) in {
            winner: ("search's winner", check.winner_lift),
            default: ("default", check.default_lift),
        }.items():
            if lift and name != self._advised:
                hurts = ", so it hurts" if lift.below_zero else ""
                yield f"The {role} ({in_words(self.memories[name], briefly=True)}) has a lift of {lift}{hurts}."
        if lead := check.lead:
            how = "ahead of" if lead.above_zero else "behind" if lead.below_zero else "not clearly different from"
            yield f"The search's winner is {how} the default: {lead} points."
        if self.best.votes and self.manifest.vote_alone is not None and check.lift:
            both = points(check.unaided + check.lift.value)
            yield f"The vote gets {both}% right with the agent, and {points(self.manifest.vote_alone)}% with no model."
        if check.hidden_repeats >= self.margin:
            yield (
                f"{check.hidden_repeats:.0f}% of those cases ask a question that recurs, and none was shown attempts "
                "at its own question. To test recalling those too, give retry=True."
            )
        for name, reason in self._invalid.items():
            yield hidden(f"With {name}, {reason}. Mend that, and ask again.")
        if not self._advised and (self.results.groupby("seed").answer.nunique(dropna=False) == 1).all():
            yield "Memories changed no answer: check that the agent reads its memory, and has no cache."

    def _headline(self, check: Confirmation) -> str:
        if check.finding == "better":
            rivals = "the default, and than having no memory" if is_above(check.lead) else "having no memory"
            return f"Use {in_words(self.best)}. That does better than {rivals}: its lift is {check.lift} points."
        if check.finding == "default":
            return f"The default already works. With {in_words(self.best)}, the lift is {check.lift} points."
        if check.finding == "none":
            return f"None helps: the best memory that was tried gains less than {self.margin:g} points."
        if check.finding is None:
            return "There is no finding, since the confirmation is invalid."
        if not check.open_lead:
            return "The search is inconclusive: no memory helps on a new question, but repeated ones weren't tested."
        more = f"About {2 * check.cases_needed:,} cases to test on" if check.cases_needed else "More different cases"
        return (
            f"The search is inconclusive: no memory was shown to help, but a gain of {self.margin:g} points or more "
            f"isn't ruled out. {more} should tell."
        )

    def _warnings(self, check: Confirmation) -> Iterator[str]:
        """What a rise in accuracy can hide."""
        name = self._advised or self.ranked[0]
        result = check.default if name == self.manifest.default else check.winner
        if result is None or not result.lift.above_zero:
            return
        if result.over_commonest:
            yield (
                f"Always giving the commonest answer, {validity.cited(self._commonest)}, also does better than having "
                f"no memory, and this memory's lead over that is {result.over_commonest} points."
            )
        rows, unaided = (one_series(self._confirmed[each]).rows for each in (name, self.baselines[0]))
        if loss := categories.given_up(rows, unaided):
            named = listed([*map(validity.cited, loss.answers[:5]), *(["others"] if loss.answers[5:] else [])])
            yield (
                f"It wins by giving up rare answers: on the {loss.cases} cases of {named}, it gets "
                f"{loss.accuracy:.0f}% right, against {loss.unaided:.0f}% with no memory."
            )
