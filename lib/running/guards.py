"""Guards are cheap checks that stop a run before it wastes time or money, or mixes the replies of two models."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from statistics import fmean

import pandas as pd

from ..analysis.validity import MAX_UNANSWERED_SHARE, MIN_ANSWER_MASS, above_chance
from ..errors import BadInput, Stopped
from ..io.messages import print_message
from ..schema.calls import Call, Reply
from ..schema.rows import ResultRow

GUARDS = ("pilot", "no-memory", "swapped-model", "changed-agent")  # the names by which a user overrides them

_REPLIES_TO_FORGIVE_ONE = 5  # in a pilot of at least this many replies, a single unusable one is tolerated
_MAX_EXAMPLES = 3
_MAX_EXAMPLE_CHARACTERS = 160

# Each remedy must be one sentence that begins with "Or". A notebook drops it if it has no widget for the flag.
_MORE_TOKENS = "Or raise the token limit in its settings, or turn thinking off, which may be using up its tokens."
_FIRMER_PROMPT = "Or edit the prompt to ask more firmly for the answer alone, and for a guess when unsure (--template)."
_EXACT_READOUT = "Or, on a local model, score the probability of each answer with --readout exact."
_REMEDIES = {
    "refused": [_FIRMER_PROMPT],
    "cut_off": [_MORE_TOKENS, _FIRMER_PROMPT, _EXACT_READOUT],
    "empty": [_MORE_TOKENS],
    "unreadable": [_FIRMER_PROMPT, _EXACT_READOUT],
}


class Guards:
    """This class holds the checks of one series.

    `wanted` names the checks that apply to its model. A check that is named in `overridden` only prints a warning.
    """

    def __init__(self, wanted: Collection[str], overridden: Collection[str], saved_calls: Iterable[Call]) -> None:
        self.wanted = wanted
        self.overridden = overridden
        self._models_seen = {call.reply.served_by for call in saved_calls if call.reply.served_by}

    def check_pilot(self, rows: Sequence[ResultRow], all_reused: bool) -> None:
        """Stop if every call of the pilot failed, or if too many of its replies have no usable answer."""
        answered = [row for row in rows if row.status != "failed"]
        if rows and not answered:
            self.stop(
                "pilot",
                f"A run starts with a few trial calls, the pilot. All {len(rows)} calls of the pilot failed. The first "
                f"error was:\n{rows[0].error}",
            )
        _warn_if_answers_are_improbable(answered)
        unusable = [row for row in answered if row.status != "ok"]
        is_small_share = len(unusable) <= MAX_UNANSWERED_SHARE * len(answered)
        is_one_odd_reply = len(unusable) == 1 and len(answered) >= _REPLIES_TO_FORGIVE_ONE
        if not (is_small_share or is_one_odd_reply):
            self.stop("pilot", _describe_unusable_replies(unusable, len(answered), all_reused))

    def check_no_memory(self, rows: Sequence[ResultRow], chance: float) -> None:
        """Stop if the model does far better than guessing with no memory, on a task where only luck can do that."""
        scores = pd.Series([row.score for row in rows], dtype=float)
        if above_chance(scores, chance):
            self.stop(
                "no-memory",
                f"With no memory the model scores {scores.mean():.1%}, which is over 10 points above chance "
                f"({chance:.0%}). It may favour some answers that happen to be right in these seeds. To cancel that "
                "out, use the balanced design with a multiple of four seeds.",
            )

    def check_same_model(self, reply: Reply) -> None:
        """Stop if the service says that this reply came from a different model than the earlier ones."""
        if "swapped-model" not in self.wanted or not reply.served_by or reply.served_by in self._models_seen:
            return
        if self._models_seen:
            self.stop(
                "swapped-model",
                f"The service now answers with {reply.served_by}, but this run's earlier replies came from "
                f"{' and '.join(sorted(self._models_seen))}. The results of two models must not be mixed. Switch the "
                "service back to the earlier model, or run the new one in another folder.",
            )
        self._models_seen.add(reply.served_by)

    def stop(self, guard: str, message: str, error_class: type[Stopped | BadInput] = Stopped) -> None:
        """Raise an error with this message, or only print the message if the user has overridden the guard.

        Pass BadInput as `error_class` if the fault is in what the user gave, and not in what a model did.
        """
        if guard in self.overridden:
            print_message(f"{message}\nThe run goes on, because the {guard} check is overridden.")
            return
        error = error_class(f"{message}\n{how_to_override(guard)}")
        if isinstance(error, Stopped):
            error.guard = guard
        raise error


def how_to_override(guard: str) -> str:
    """Return the sentence that tells a user how to get past a guard."""
    return f"To go on regardless, override the {guard} check (--override {guard})."


def _describe_unusable_replies(unusable: Sequence[ResultRow], total: int, all_reused: bool) -> str:
    """Return the message for a failed pilot: what went wrong, a few examples, and what to try."""
    faults = Counter(map(_fault_of, unusable))
    counts = ", ".join(f"{count} {fault.replace('_', ' ')}" for fault, count in faults.most_common())
    lines = [
        f"A run starts with a few trial calls, the pilot. {len(unusable)} of its {total} replies had no usable answer "
        f"({counts}). For example:"
    ]
    first_row_by_reply: dict[str | None, ResultRow] = {}
    for row in unusable:
        first_row_by_reply.setdefault(row.reply, row)
    for row in list(first_row_by_reply.values())[:_MAX_EXAMPLES]:
        condition = "with no memory" if row.k == 0 else f"in the condition {row.condition!r}"
        reply = (row.reply or "")[:_MAX_EXAMPLE_CHARACTERS]
        lines.append(f"  {row.status.replace('_', ' ')} {condition}: {reply!r}")
    if all_reused:
        lines.append(
            "These replies were saved by an earlier run. If you have fixed the cause, ask again (--ask-again)."
        )
    remedies = dict.fromkeys(remedy for fault in faults for remedy in _REMEDIES[fault])
    lines.append(" ".join(["Try another model.", *remedies]))
    return "\n".join(lines)


def _fault_of(row: ResultRow) -> str:
    """Return why a reply is unusable, as a key of `_REMEDIES`."""
    if row.status == "unreadable" and not (row.reply or "").strip():
        return "empty"
    return row.status


def _warn_if_answers_are_improbable(rows: Sequence[ResultRow]) -> None:
    """Warn if the model, when it is shown a memory, puts little probability on any of the allowed answers."""
    masses = [row.mass for row in rows if row.mass is not None and row.memory and not row.info.votes]
    if masses and fmean(masses) < MIN_ANSWER_MASS:
        print_message(
            f"Warning: only {fmean(masses):.0%} of this model's probability falls on an allowed answer, so its "
            "verdict may be invalid. Try fewer answers, a larger model or --readout sample."
        )
