"""This module holds the result of `find_format`: whether a model learns from its rewards in any prompt format."""

from functools import cached_property
from typing import NamedTuple

import pandas as pd

from ..analysis.series import each_series, one_series
from ..analysis.verdicts import Judgement, judgements
from ..conversions import format_count
from ..formats import DEFAULT_FORMAT
from ..prompts import FORMATS, Template
from ..schema.designs import MIN_SEEDS
from ..stats import Estimate
from ..storage.manifest import CONFIRMATION, SEARCH
from .comparison import compare
from .phrases import with_interval
from .result_text import ResultText
from .search import Search, TableRow, is_above_zero, standing
from .sentences import Verdict, describe_verdict

_NOT_LEARNING = ("negligible", "memory_unused", "opposes_labels")  # the verdicts that rule out learning from labels
_WHAT_COUNTS_AS_BETTER = (
    "A format counts as better only if, on the fresh seeds, the model reads the labels in it, and both its accuracy "
    "and its gap are clearly higher than in the default format. If the default's test is invalid, reading the labels "
    "is enough."
)


class FormatConfirmation(NamedTuple):
    """A FormatConfirmation compares the search's winner with the default format on fresh seeds, in points."""

    format: str  # the winner's name
    accuracy: Estimate | None  # the winner's minus the default's, with true labels; None if either test is invalid
    gap: Estimate | None  # the winner's minus the default's; None if either test is invalid
    verdict: Verdict  # the flip test of the winner
    default: Verdict  # the flip test of the default format

    @property
    def better(self) -> bool:
        """The winner is better if the model reads the labels in it, and it clearly leads in accuracy and in gap."""
        if self.verdict.verdict != "reads_labels":
            return False
        if self.default.verdict == "invalid":  # there is nothing to compare with, and the winner at least works
            return True
        return is_above_zero(self.accuracy) and is_above_zero(self.gap)


class FormatSearch(Search):
    """A FormatSearch is what `find_format` returns. Print it for the finding, or read `finding` and `best`."""

    kind = "format"
    float_columns = ("accuracy", "gap", "gap_low", "gap_high")
    count_column = "seeds"

    @cached_property
    def finding(self) -> str | None:
        """The finding is "better", "default" (the default already works) or "none" (no format was shown to work).

        It is None while the search is unfinished, or if no format gave a valid test.
        """
        if not (self.finished and self.ranked):
            return None
        if self.confirmation and self.confirmation.better:
            return "better"
        default = self.confirmation.default if self.confirmation else self._judgement(DEFAULT_FORMAT, SEARCH)
        return "default" if default and default.verdict == "reads_labels" else "none"

    @property
    def winner(self) -> str:
        """The winner is the format that was most accurate in the search, before any confirmation."""
        return self.ranked[0] if self.ranked else DEFAULT_FORMAT

    @property
    def best(self) -> str:
        """The best format is the one to use: the winner if it was confirmed as better, and otherwise the default."""
        return self.winner if self.finding == "better" else DEFAULT_FORMAT

    @property
    def finished(self) -> bool:
        """A search is finished once it has made all of its calls. If the default wins, it needs no confirmation."""
        return super().finished or (not self.lacks_calls and self.winner == DEFAULT_FORMAT)

    @cached_property
    def confirmation(self) -> FormatConfirmation | None:
        """The confirmation holds the figures to quote. It is None if the default won, or if calls are missing."""
        if self.winner == DEFAULT_FORMAT:
            return None
        winner = self._judgement(self.winner, CONFIRMATION)
        default = self._judgement(DEFAULT_FORMAT, CONFIRMATION)
        if not winner or not default:
            return None
        if "invalid" in (winner.verdict, default.verdict):
            return FormatConfirmation(self.winner, None, None, describe_verdict(winner), describe_verdict(default))
        lead = compare(self._confirmation_calls[self.winner], self._confirmation_calls[DEFAULT_FORMAT])
        return FormatConfirmation(
            self.winner, lead.accuracy, lead.gap, describe_verdict(winner), describe_verdict(default)
        )

    @property
    def template(self) -> Template:
        """The template is the best format, in the task's own words. Pass it to a run as `template=`."""
        parts = one_series(self._search_calls[self.best]).info.headers[-1].template_parts or {}
        return Template(**parts, name=self.best)

    @property
    def prompt(self) -> str:
        """The prompt is a complete example in the best format, exactly as the model was sent it."""
        call = self._search_calls[self.best].query("condition == 'true'").iloc[0]
        return f"[system]\n{call.system}\n\n[user]\n{call.prompt}"

    def _judgement(self, name: str, stage: str) -> Judgement | None:
        """Return the main result of a format's flip test at a stage, or None while its calls are missing."""
        calls = self._calls.get(stage, {}).get(name)
        if calls is None or (calls.status == "failed").any():
            return None
        all_judgements = (each for series in each_series(calls) for each in judgements(series, self.margin))
        main_result = next((each for each in all_judgements if each.role == "headline"), None)
        if main_result is None:
            return None
        # A run whose first replies are unreadable stops there, and will never make its other calls.
        gave_up = main_result.verdict == "invalid" and (calls.status != "ok").any()
        return main_result if gave_up or self._has_all_calls(name, stage) else None

    def _lacks_confirmation_calls(self, name: str) -> bool:
        return self._judgement(name, CONFIRMATION) is None

    def _measured_row(self, name: str) -> TableRow | None:
        judgement = self._judgement(name, SEARCH)
        if judgement is None:
            return None
        if judgement.flaw and judgement.verdict == "invalid":
            return {"status": "invalid", "reason": judgement.flaw.cause}
        calls, gap = self._search_calls[name], judgement.gap
        assert gap is not None
        return {
            "status": "tried",
            "accuracy": round(100 * calls.score[calls.condition == "true"].mean(), 9),  # so that equal scores tie
            "gap": gap.value,
            "gap_low": gap.low,
            "gap_high": gap.high,
            "seeds": gap.seeds,
            "reason": "",
        }

    # The words

    def _conclusion(self) -> ResultText:
        return ResultText(
            finding=self._finding_sentence(),
            figures=self._figure_sentences(),
            next_steps=self._next_steps(),
            to_copy=self.prompt if self.finding == "better" else "",
            notes=[_WHAT_COUNTS_AS_BETTER] if self.confirmation else [],
        )

    def _finding_sentence(self) -> str:
        agent = self._agent_name
        if self.finding == "better":
            return f"The {self.best} format works better for {agent} than the default format, {DEFAULT_FORMAT}."
        if self.finding == "default":
            return (
                f"The default format already works: {agent} reads the reward labels in the {DEFAULT_FORMAT} format, "
                "and no other was shown to be better."
            )
        if self.finding is None:
            return f"The format search for {agent} has no finding, because no format gave a valid test."
        if self._learning_is_ruled_out:
            return f"No format helps: {agent} learns from its reward labels in none of the formats that were tried."
        return (
            f"The search can't tell which format suits {agent}: it wasn't shown to read the reward labels in the "
            f"default format, {DEFAULT_FORMAT}, and no other format was shown to be better."
        )

    @property
    def _learning_is_ruled_out(self) -> bool:
        """Learning is ruled out if even the winner showed none on fresh seeds, or if no gap can reach the margin."""
        if self.confirmation:
            return self.confirmation.verdict.verdict in _NOT_LEARNING
        has_enough_seeds = (self._ranking.seeds >= MIN_SEEDS).all()
        return bool(has_enough_seeds and (self._ranking.gap_high < self.margin).all())

    def _figure_sentences(self) -> list[str]:
        confirmation = self.confirmation
        if confirmation is None:
            return self._figures_without_confirmation()
        sentences = [f"The {self.winner} format won the search, and was tested against the default on fresh seeds."]
        for name, verdict in ((self.winner, confirmation.verdict), (DEFAULT_FORMAT, confirmation.default)):
            sentences.append(_flip_test_sentence(name, verdict))
        if confirmation.accuracy and confirmation.gap:
            sentences.append(
                f"In accuracy with true labels, the winner is {standing(confirmation.accuracy)} the default: the "
                f"difference is {with_interval(confirmation.accuracy)}, over "
                f"{format_count(confirmation.accuracy.seeds, 'seed')}. The difference between their gaps is "
                f"{with_interval(confirmation.gap)}."
            )
        if self.finding == "better" and self.template.hides_failures:
            sentences.append(
                f"The {self.best} format leaves out failures, so its gap doesn't show that the model reads the rewards."
            )
        return sentences

    def _figures_without_confirmation(self) -> list[str]:
        default = self._judgement(DEFAULT_FORMAT, SEARCH)
        if not (self.ranked and default):
            return []
        return [
            "No format was more accurate than the default in the search, so none was tested on fresh seeds.",
            _flip_test_sentence(DEFAULT_FORMAT, describe_verdict(default)),
        ]

    def _next_steps(self) -> list[str]:
        if self.finding == "better":
            flag = f" (--format {self.best})" if self.best in FORMATS else ""
            prefill = ", and begin the model's reply with its last line" if self.template.opening else ""
            return [
                f"To run other tests in this format, pass the search's .template as template={flag}.",
                f"In your own program, write the memory as in this prompt{prefill}:",
            ]
        if self.finding == "default":
            return ["Keep the default format."]
        if self.finding is None:
            return ["Fix the causes that are listed under Details, and search again with ask_again=True (--ask-again)."]
        other_uses = "find_memory also tries memories that help without being read, such as successes only, or a vote."
        if self._learning_is_ruled_out:
            return [f"Try another model, or another memory: {other_uses}"]
        return [
            "Search once more with more seeds (seeds= and confirm_seeds=). Don't repeat that until a winner appears, "
            "since one then will by luck.",
            f"Or try another memory: {other_uses}",
        ]

    def _describe(self, name: str) -> str:
        return name

    def _shown_table(self) -> pd.DataFrame:
        headings = {"accuracy": "accuracy (%)", "gap": "gap (points)", "gap_low": "95% low", "gap_high": "95% high"}
        return self._ranking.rename(columns=headings)

    def _table_caption(self) -> str:
        return (
            f"These formats were tried on the task “{self.about.name}”. The gap is accuracy with true labels minus "
            "accuracy with flipped ones. The best of several looks better than it is, so don't quote this table."
        )


def _flip_test_sentence(format_name: str, verdict: Verdict) -> str:
    """Say what the flip test of one format found."""
    if verdict.verdict == "invalid" or verdict.gap is None:
        return f"In the {format_name} format: {verdict.finding}"
    return (
        f"In the {format_name} format, the gap in accuracy between true and flipped labels is "
        f"{with_interval(verdict.gap)}, and the verdict is {verdict.verdict}."
    )
