"""This module holds the result of `find_memory`: which memory to ship, if any, and the evidence for it."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from ..analysis import categories, validity
from ..analysis.differences import RunDifference, run_scores
from ..analysis.series import each_series, one_series
from ..analysis.verdicts import judgements
from ..conditions import PERFECT_FEEDBACK
from ..conversions import format_count
from ..errors import Stopped
from ..memory import NOTHING, Memory
from ..stats import Estimate, points
from ..storage.manifest import CONFIRMATION, FLIP, SEARCH, Manifest
from ..task import Attempt
from . import shipping
from .memory_confirmation import MemoryConfirmation, MemoryGain
from .memory_words import describe_memory
from .names import join_with_and
from .phrases import percent, with_interval
from .report import Report
from .result_text import ResultText
from .search import CallsByStage, Search, TableRow, is_above_zero, standing
from .sentences import Verdict, describe_verdict

if TYPE_CHECKING:
    from .figures.canvas import Drawing

# A round has few cases and counts a missing answer as wrong, so it allows more of them than the confirmation does.
MOST_UNANSWERED_IN_ROUNDS = 0.25
CHARACTERS_PER_TOKEN = 4  # for estimating a prompt's length when the model doesn't count its tokens
MOST_ANSWERS_NAMED = 5
HOW_TO_RETRY = "Fix that, and search again with ask_again=True (--ask-again), or with a new version= for a function."


class MemorySearch(Search):
    """A MemorySearch is what `find_memory` returns. Print it for the finding, or read `finding` and `best`.

    Attributes:
        history: All the attempts that the memories picked from, with their real rewards. It is None in a search that
            was reopened with `load_search`.
        memories: The candidates, by the names that `table` uses.
    """

    kind = "memory"
    float_columns = ("accuracy", "lift", "tokens")
    count_column = "cases"

    def __init__(self, manifest: Manifest, calls: CallsByStage, margin: float) -> None:
        super().__init__(manifest, calls, margin)
        self.history: list[Attempt] | None = None
        self.memories = {name: each.memory for name, each in manifest.candidates.items() if each.memory}

    @property
    def finding(self) -> str | None:
        """The finding is "better", "default" (the default already works), "none" (no memory helps) or "inconclusive".

        It is None while the search is unfinished, or if the confirmation is invalid.
        """
        return self.confirmation.finding if self.confirmation else None

    @property
    def winner(self) -> Memory:
        """The winner is the memory that was most accurate in the search, before any confirmation."""
        return self.memories[self.ranked[0]] if self.ranked else NOTHING

    @property
    def best(self) -> Memory:
        """The best memory is the one to ship. If none was shown to help, it is `Memory(keep="nothing")`."""
        return self.memories[self._recommended] if self._recommended else NOTHING

    @cached_property
    def confirmation(self) -> MemoryConfirmation | None:
        """The confirmation holds the figures from the fresh cases. It is None while calls are missing."""
        if self.lacks_calls or not (self.ranked and self.baselines):
            return None
        baseline, winner, default = self.baselines[0], self.ranked[0], self.manifest.default
        if not all(self._has_all_calls(name, CONFIRMATION) for name in (baseline, winner, default)):
            return None
        baseline_scores = self._confirmation_calls[baseline].score.fillna(0)
        return MemoryConfirmation(
            winner=self._gain(winner),
            default=self._gain(default),
            lead=self._lead(winner, default) if winner != default else None,
            unaided=100 * float(baseline_scores.mean()),
            cases=len(baseline_scores),
            margin=self.margin,
            hidden_repeats=self.manifest.hidden_repeats,
        )

    @cached_property
    def verdict(self) -> Verdict | None:
        """The verdict says whether the agent reads the rewards in the default memory, from a flip test."""
        for calls in self._calls.get(FLIP, {}).values():
            for series in each_series(calls):
                for judgement in judgements(series, self.margin):
                    return describe_verdict(judgement)
        return None

    def figure(self, **options: Any) -> "Drawing":
        """Draw the confirmed lifts above those from the search. Like every figure, it takes `ax` and `width`."""
        from .figures.search import draw_search  # imported here because it loads matplotlib, which is slow

        confirmed_lifts: dict[str, Estimate | None] = {}
        case_count = 0
        if self.confirmation:
            confirmed_lifts[self.ranked[0]] = self.confirmation.winner_lift
            confirmed_lifts[self.manifest.default] = self.confirmation.default_lift
            case_count = self.confirmation.cases
        searched = self._ranking[self._ranking.memory.isin(self.ranked)]
        return draw_search(confirmed_lifts, case_count, searched, self.memories, self._agent_name, **options)

    def export(self, folder: str | Path, online: Report | None = None) -> Path:
        """Write summary.html, search.png, search.csv and, if a memory helps, memory.db. Return the folder.

        Args:
            folder: Where to write the files.
            online: What `learn` returned for the best memory. The summary then also says after how many trials the
                memory pays off when it starts empty.
        """
        folder = Path(folder).expanduser()
        shipment = shipping.Shipment(self.best, self.history, self.about, self.verdict, self._tokens_of_best, online)
        shipping.export(folder, shipment, self._text(), self.table, self.figure())
        return folder

    def check_round(self) -> None:
        """Raise Stopped if no baseline or no memory gave usable answers, or if the grader marks every answer wrong."""
        reasons = dict(zip(self.table.memory, self.table.reason, strict=True))
        if not self.baselines:
            raise Stopped(
                "The search compares each memory with an empty memory, but with an empty one, "
                f"{reasons[repr(NOTHING)]}. {HOW_TO_RETRY}"
            )
        if not self.ranked:
            raise Stopped(
                f"None of the memories could be tested. With the default memory, {reasons[self.manifest.default]}. "
                f"{HOW_TO_RETRY}"
            )
        has_user_grader = not self.about.choices  # a table's answers are graded by an exact match
        if has_user_grader and not self.results.score.any():
            call = self.results.iloc[-1]
            raise Stopped(
                f"Every answer was graded wrong, with a memory and without, so check the grader. For "
                f"{call.input!r:.80} the agent answered {call.answer!r:.80}, and {call.gold!r:.80} was expected."
            )

    @property
    def _recommended(self) -> str | None:
        """This is the name of the memory to ship, or None if none was shown to help."""
        if self.finding == "better":
            return self.ranked[0]
        return self.manifest.default if self.finding == "default" else None

    # The table of candidates

    def _build_table(self) -> pd.DataFrame:
        """Add each memory's lift over the best baseline on the same cases, and the tokens in its prompts."""
        table = super()._build_table()
        names = self._rank(table).memory
        scores = {name: 100 * self._search_calls[name].set_index("seed").score.fillna(0) for name in names}
        baselines = [name for name in names if self.manifest.candidates[name].baseline]
        baseline_scores = scores[baselines[0]] if baselines else float("nan")
        lifts = {name: (scores[name] - baseline_scores).mean() for name in names}
        tokens = {name: _mean_input_tokens(self._search_calls[name]) for name in names}
        return table.assign(lift=table.memory.map(lifts), tokens=table.memory.map(tokens).astype("Int64"))

    def _measured_row(self, name: str) -> TableRow | None:
        if not self._has_all_calls(name, SEARCH):
            return None
        calls = self._search_calls[name]
        if reason := self._why_invalid(name, calls, MOST_UNANSWERED_IN_ROUNDS):
            return {"status": "invalid", "reason": reason}
        return {"status": "tried", "accuracy": 100 * calls.score.fillna(0).mean(), "cases": len(calls), "reason": ""}

    def _why_invalid(self, name: str, calls: pd.DataFrame, most_unanswered: float) -> str | None:
        """Return the reason why a candidate's calls can't be trusted, or None if they can."""
        # With no memory a model may well decline to answer. That counts as wrong, and doesn't make the test invalid.
        is_baseline = self.manifest.candidates[name].baseline
        unanswered = calls.status == "failed" if is_baseline else calls.status != "ok"
        if unanswered.mean() > most_unanswered:
            first = calls[unanswered].iloc[0]
            last_line = str(first.error or first.reply).strip().rpartition("\n")[2]
            return f"over {most_unanswered:.0%} of the calls gave no answer (for example, {last_line!r:.120})"
        if calls.mass.mean() < validity.MIN_ANSWER_MASS:  # the model puts little probability on the possible answers
            flaw = validity.check_calls(one_series(calls), ["true"])
            return flaw.cause if flaw else None
        return None

    @property
    def _tokens_of_best(self) -> int | None:
        tokens = self.table.set_index("memory").tokens.dropna().get(repr(self.best))
        return None if tokens is None else int(tokens)

    # The confirmation

    @cached_property
    def _invalid_confirmations(self) -> dict[str, str]:
        """This holds the reason for each finalist whose confirmation is invalid."""
        reasons = {}
        for name, calls in self._confirmation_calls.items():
            if reason := self._why_invalid(name, calls, validity.MAX_UNANSWERED_SHARE):
                reasons[name] = reason
        return reasons

    @cached_property
    def _commonest_answer(self) -> str | None:
        return categories.commonest_answer(one_series(self._search_calls[self.baselines[0]]).rows)

    def _lead(self, name: str, rival: str) -> Estimate | None:
        """Return one finalist's accuracy minus another's on the fresh cases, or None if either test is invalid."""
        if name in self._invalid_confirmations or rival in self._invalid_confirmations:
            return None
        scores = run_scores(one_series(self._confirmation_calls[name]))[0]
        rival_scores = run_scores(one_series(self._confirmation_calls[rival]))[0]
        return RunDifference(scores, rival_scores).accuracy

    def _gain(self, name: str) -> MemoryGain | None:
        lift = self._lead(name, self.baselines[0])
        if lift is None:
            return None
        if self._commonest_answer:
            rows = one_series(self._confirmation_calls[name]).rows
            over_commonest = categories.lead_over_constant_answer(self._commonest_answer, rows)
            if over_commonest.value < lift.value:
                return MemoryGain(lift, over_commonest)
        return MemoryGain(lift, None)

    # The words

    def _conclusion(self) -> ResultText:
        confirmation = self.confirmation
        assert confirmation is not None
        return ResultText(
            finding=self._finding_sentence(confirmation),
            figures=self._figure_sentences(confirmation),
            next_steps=self._next_steps(confirmation),
            to_copy=shipping.usage_code(self.best, self.searched["info"].iloc[0].headers[-1])
            if self._recommended
            else "",
            notes=["The finding holds for this history, and for cases like these."] if self.finding else [],
        )

    def _finding_sentence(self, confirmation: MemoryConfirmation) -> str:
        agent, margin = self._agent_name, f"{self.margin:g} points"
        if self._recommended and confirmation.lift:
            effect = (
                f"with {describe_memory(self.best)}, {agent} is {points(confirmation.lift.value)} points more accurate "
                "than with no memory"
            )
            if self.finding == "default":
                return f"The default memory already works: {effect}."
            if is_above_zero(confirmation.lead):
                return f"The search found a better memory than the default: {effect}."
            return f"The search found a memory that helps: {effect}."
        if self.finding is None:
            return f"The memory search for {agent} has no finding, because its test on fresh cases is invalid."

        baseline = "having no memory"
        if confirmation.winner and confirmation.winner.over_commonest and confirmation.winner.lift.above_zero:
            baseline = "always giving the commonest answer"
        if self.finding == "none":
            return f"None of the memories helps {agent}: even the best gains less than {margin} over {baseline}."
        if confirmation.unsettled_gain:
            return (
                f"The search can't yet tell whether a memory helps {agent}: none clearly did better than {baseline}, "
                f"but a gain of {margin} or more is still possible."
            )
        return (
            f"The search can't yet tell whether a memory helps {agent}: none helps on a new input, but recalling "
            "attempts at the same input wasn't tested."
        )

    def _figure_sentences(self, confirmation: MemoryConfirmation) -> list[str]:
        sentences = [self._baseline_sentence(confirmation), *self._lift_sentences(confirmation)]

        # A rise in accuracy can hide that a constant answer does as well, or that rare answers are given up.
        name = self._recommended or self.ranked[0]
        gain = confirmation.default if name == self.manifest.default else confirmation.winner
        if gain and gain.lift.above_zero:
            subject = "the recommended memory" if self._recommended else "the search's winner"
            if warning := self._warning_on_rare_answers(name, subject):
                sentences.insert(0, warning)
            if gain.over_commonest:
                sentences.append(
                    f"Always giving the commonest answer, {validity.quote_value(self._commonest_answer)}, also does "
                    f"better than having no memory. Compared with that, {subject} gains "
                    f"{with_interval(gain.over_commonest)}."
                )

        if self.best.votes and self.manifest.vote_alone is not None and confirmation.lift:
            sentences.append(
                f"The agent and the vote together get {percent(confirmation.unaided + confirmation.lift.value)} right. "
                f"The vote alone, with no agent, gets {percent(self.manifest.vote_alone)}."
            )
        for invalid_name, reason in self._invalid_confirmations.items():
            sentences.append(f"The test with {self._describe(invalid_name)} is invalid, because {reason}.")
        return sentences

    def _warning_on_rare_answers(self, name: str, subject: str) -> str | None:
        rows = one_series(self._confirmation_calls[name]).rows
        baseline_rows = one_series(self._confirmation_calls[self.baselines[0]]).rows
        loss = categories.find_rare_answer_loss(rows, baseline_rows)
        if loss is None:
            return None
        answers = [validity.quote_value(answer) for answer in loss.answers[:MOST_ANSWERS_NAMED]]
        if len(loss.answers) > MOST_ANSWERS_NAMED:
            answers.append("others")
        return (
            f"Warning: {subject} gains overall by giving up rare answers. On the {loss.cases} cases of "
            f"{join_with_and(answers)}, the agent gets {loss.accuracy:.0f}% right with it, and "
            f"{loss.no_memory_accuracy:.0f}% with no memory."
        )

    def _baseline_sentence(self, confirmation: MemoryConfirmation) -> str:
        sentence = (
            f"These figures come from {format_count(confirmation.cases, 'fresh case')} that the search hadn't used"
        )
        if self.searched["info"].iloc[0].feedback != PERFECT_FEEDBACK:
            sentence += ", with simulated user ratings"
        sentence += f". With no memory, accuracy is {percent(confirmation.unaided)}"
        if len(self.baselines) > 1:
            sentence += f", in the format that does best without one ({self.memories[self.baselines[0]].format})"
        return f"{sentence}."

    def _lift_sentences(self, confirmation: MemoryConfirmation) -> list[str]:
        """Give the lifts of the winner and of the default, and say which of the two is ahead."""
        winner = describe_memory(self.winner, briefly=True)
        default = describe_memory(self.memories[self.manifest.default], briefly=True)
        sentences = []
        if self.ranked[0] == self.manifest.default:
            lifts = {f"The default memory ({default}) won the search, and": confirmation.default_lift}
        else:
            lifts = {
                f"The search's winner ({winner})": confirmation.winner_lift,
                f"The default memory ({default})": confirmation.default_lift,
            }
        for subject, lift in lifts.items():
            if lift:
                harm = ", so it hurts" if lift.below_zero else ""
                sentences.append(f"{subject} has a lift of {with_interval(lift)} over no memory{harm}.")
        if lead := confirmation.lead:
            sentences.append(f"The winner is {standing(lead)} the default: the difference is {with_interval(lead)}.")
        return sentences

    def _next_steps(self, confirmation: MemoryConfirmation) -> list[str]:
        steps = []
        if self._invalid_confirmations:
            steps.append(f"Find out why the test was invalid. {HOW_TO_RETRY}")
        no_answer_changed = (self.results.groupby("seed").answer.nunique(dropna=False) == 1).all()
        if no_answer_changed and not self._recommended:
            steps.append(
                "Check that the agent reads its memory and has no cache, since the memories changed no answer."
            )
        if confirmation.hidden_repeats >= self.margin:
            steps.append(
                f"Search again with retry=True if the agent may recall attempts at the very same input. Those were "
                f"left out here, and {confirmation.hidden_repeats:.0f}% of the cases have an input that recurs."
            )
        if confirmation.cases_needed:
            total = 2 * confirmation.cases_needed  # half of the tested cases go to the search
            steps.append(f"Search again with about {total:,} cases to test on (most_cases=), which should settle it.")
        elif self.finding == "inconclusive" and confirmation.unsettled_gain:
            steps.append("Search again with a larger number of different cases.")
        if self.finding == "none":
            steps.append("Run the agent without a memory, unless you have others to try (memories=, embed=).")
        if self._recommended:
            steps.append(f"To use this memory in other tests, give memory={self._recommended}.")
            steps.append(
                f"To ship it, take the {shipping.MEMORY_FILE} that the search's export(folder) writes, and use it in "
                "your program like this:"
            )
        return steps

    def _describe(self, name: str) -> str:
        memory = self.memories[name]
        baseline_count = sum(candidate.baseline for candidate in self.manifest.candidates.values())
        if self.manifest.candidates[name].baseline and baseline_count > 1:
            return f"no memory, in the {memory.format} format"
        return describe_memory(memory)

    def _shown_table(self) -> pd.DataFrame:
        table = self._ranking.assign(memory=self._ranking.memory.map(self._describe))
        if table.tokens.isna().all():
            table = table.drop(columns="tokens")
        return table.rename(columns={"accuracy": "accuracy (%)", "lift": "lift (points)"})

    def _table_caption(self) -> str:
        return (
            f"These memories were tried on the task “{self.about.name}”. Each round dropped the memories that "
            "were behind, and gave the rest more cases. Compare only rows with the same number of cases: the others "
            "cover different cases, with a different accuracy with no memory. Tokens are the mean input of a call. "
            "The best of several looks better than it is, so quote the figures from the fresh cases, and not "
            "this table."
        )


def _mean_input_tokens(calls: pd.DataFrame) -> int | None:
    """Return the mean input tokens of some calls, as the model counted them or else estimated from the text."""
    if calls.tokens_in.notna().any():
        return round(float(calls.tokens_in.mean()))
    if calls.prompt.isna().all():
        return None
    lengths = (calls.system.fillna("") + calls.prompt.fillna("")).str.len()
    return round(float(lengths.mean()) / CHARACTERS_PER_TOKEN)
